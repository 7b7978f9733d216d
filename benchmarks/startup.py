"""`fabctl --help`."""

from benchmarks.measure import Figure, fabctl, median, require

HEAVY = ("napalm", "ttp")


def imported_by(*words):
    """The packages that a run of fabctl imports."""
    rows = fabctl(*words, environment={"PYTHONPROFILEIMPORTTIME": "1"}).output.splitlines()
    return {row.rpartition("|")[2].strip().partition(".")[0] for row in rows if row.startswith("import time:")}


def figures(scratch):
    yield Figure("fabctl --help", f"{median(fabctl('--help') for _ in range(5)).cpu:.2f} s")
    packages = imported_by("--help")
    require("click" in packages, "Python listed no imports")
    found = [name for name in HEAVY if name in packages]
    yield Figure(f"imports, of {' and '.join(HEAVY)}", ", ".join(found) or "neither", "neither", not found)
