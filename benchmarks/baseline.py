"""256 leaves and 256 tenants, beside pyavd."""

import sys

from benchmarks.fabrics import like_pyavd
from benchmarks.measure import ROOT, Figure, fabctl, median, passing, require, run

SCRIPT = ROOT.parent / "shared" / "avd_baseline.py"
VERSION = "6.4.0"
LEAVES, TENANTS, TENANTS_PER_LEAF = 256, 256, 8
RUNS = 5
# Both fabrics must have as many of each.
SHAPE = ("\ninterface Ethernet", "\ninterface Vlan", " address virtual ", " route-target ", " vxlan vrf ")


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


def shape(folder):
    text = "".join(path.read_text() for path in folder.glob("*.cfg"))
    return {words: text.count(words) for words in SHAPE}


def figures(scratch):
    inventory, ours = like_pyavd(scratch / "inventory", LEAVES, TENANTS, TENANTS_PER_LEAF), scratch / "ours0"
    render = median(fabctl("-i", inventory, "render", "--out", scratch / f"ours{n}") for n in range(RUNS))
    passing(TENANTS, "-i", inventory, "verify", "--snapshot", ours)
    if not SCRIPT.exists():
        yield Figure("render", str(render))
        yield Figure("pyavd", f"left out: there is no {SCRIPT}")
        return
    theirs = scratch / "theirs"
    pyavd = run(pyavd_python(), SCRIPT, LEAVES, TENANTS, TENANTS_PER_LEAF, theirs)
    require(shape(ours) == shape(theirs), f"the fabrics differ: {shape(ours)} and {shape(theirs)}")
    audit = median(passing(TENANTS, "audit", theirs) for _ in range(RUNS))
    yield Figure(f"pyavd {VERSION}", str(pyavd))
    for name, cost, least in (("render", render, 20), ("audit of pyavd's output", audit, 15)):
        ratio = pyavd.cpu / cost.cpu
        yield Figure(name, f"{ratio:.1f}x as fast ({cost})", f"at least {least}x", ratio >= least)
