"""256 leaves and 256 tenants, beside pyavd."""

import sys

from benchmarks.fabrics import starter
from benchmarks.measure import ROOT, Figure, fabctl, median, run

SCRIPT = ROOT.parent / "shared" / "avd_baseline.py"
VERSION = "6.4.0"
LEAVES, TENANTS, TENANTS_PER_LEAF = 256, 256, 8
RUNS = 3


def pyavd_python():
    """An environment of its own, byte-compiled as ours is."""
    home = ROOT / "build" / f"pyavd-{VERSION}"
    python = home / "bin" / "python"
    if not (home / ".ready").exists():
        run(sys.executable, "-m", "venv", "--clear", home)
        run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", f"pyavd=={VERSION}")
        run(python, "-m", "compileall", "-q", home / "lib")
        (home / ".ready").touch()
    return python


def figures(scratch):
    inventory = starter(scratch / "inventory", LEAVES, TENANTS)
    render = median(fabctl("-i", inventory, "render", "--out", scratch / f"ours{n}") for n in range(RUNS))
    if not SCRIPT.exists():
        yield Figure("render", str(render))
        yield Figure("pyavd", f"left out: there is no {SCRIPT}")
        return
    pyavd = run(pyavd_python(), SCRIPT, LEAVES, TENANTS, TENANTS_PER_LEAF, scratch / "theirs")
    audit = median(fabctl("audit", scratch / "theirs") for _ in range(RUNS))
    yield Figure(f"pyavd {VERSION}", str(pyavd))
    for name, cost, least in (("render", render, 20), ("audit of pyavd's output", audit, 15)):
        ratio = pyavd.cpu / cost.cpu
        yield Figure(name, f"{ratio:.1f}x as fast ({cost})", f"at least {least}x", ratio >= least)
