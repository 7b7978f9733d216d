"""256 leaves and 256 tenants, beside pyavd."""

import sys

from benchmarks.fabrics import like_pyavd
from benchmarks.measure import ROOT, Figure, at_least, fabctl, median, passing, require, run

SCRIPT = ROOT / "benchmarks" / "avd_fabric.py"
REFERENCE = ROOT.parent / "shared" / "avd_baseline.py"
VERSION = "6.4.0"
LEAVES, TENANTS, TENANTS_PER_LEAF = 256, 256, 8
RUNS = 5
# Both fabrics must have as many of each.
SHAPE = ("\ninterface Ethernet", "\ninterface Vlan", " address virtual ", " route-target ", " vxlan vrf ")
_measured = {}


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
    text = "".join(texts(folder).values())
    return {words: text.count(words) for words in SHAPE}


def texts(folder):
    return {path.name: path.read_text() for path in folder.glob("*.cfg")}


def run_pyavd(out):
    """Return the cost of pyavd's run, which later parts compare with too."""
    _measured["pyavd"] = run(pyavd_python(), SCRIPT, LEAVES, TENANTS, TENANTS_PER_LEAF, out)
    return _measured["pyavd"]


def pyavd_cost(scratch):
    return _measured.get("pyavd") or run_pyavd(scratch / "pyavd")


def agreement(scratch):
    """Our script must ask no more of pyavd than the reference does. Their configs are compared, on a small fabric."""
    if not REFERENCE.exists():
        return Figure("our pyavd script", f"not compared: there is no {REFERENCE}")
    for script in (SCRIPT, REFERENCE):
        run(pyavd_python(), script, 12, 20, TENANTS_PER_LEAF, scratch / script.stem)
    ours, theirs = texts(scratch / SCRIPT.stem), texts(scratch / REFERENCE.stem)
    require(ours and ours == theirs, f"{SCRIPT} and {REFERENCE} write different configs")
    return Figure("our pyavd script", f"writes the same {len(ours)} configs as {REFERENCE.name}")


def figures(scratch):
    yield agreement(scratch)
    inventory, ours = like_pyavd(scratch / "inventory", LEAVES, TENANTS, TENANTS_PER_LEAF), scratch / "ours0"
    render = median(fabctl("-i", inventory, "render", "--out", scratch / f"ours{n}") for n in range(RUNS))
    passing(TENANTS, "-i", inventory, "verify", "--snapshot", ours)
    theirs = scratch / "theirs"
    pyavd = run_pyavd(theirs)
    require(shape(ours) == shape(theirs), f"the fabrics differ: {shape(ours)} and {shape(theirs)}")
    audit = median(passing(TENANTS, "audit", theirs) for _ in range(RUNS))
    yield Figure(f"pyavd {VERSION}", str(pyavd))
    yield at_least("render", pyavd.cpu / render.cpu, 30, render)
    yield at_least("audit of pyavd's output", pyavd.cpu / audit.cpu, 25, audit)
