"""`fabctl --help`."""

from benchmarks.measure import Figure, fabctl, median

HEAVY = ("napalm", "ttp")


def figures(scratch):
    yield Figure("fabctl --help", f"{median(fabctl('--help') for _ in range(5)).cpu:.2f} s")
    rows = fabctl("--help", environment={"PYTHONPROFILEIMPORTTIME": "1"}).output.splitlines()
    packages = {row.rpartition("|")[2].strip().partition(".")[0] for row in rows if row.startswith("import time:")}
    found = [name for name in HEAVY if name in packages]
    reached = "click" in packages and not found
    yield Figure(f"imports, of {' and '.join(HEAVY)}", ", ".join(found) or "neither", "neither", reached)
