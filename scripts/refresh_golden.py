"""Write golden/ and labs/topologies/ again from the example inventories, and the configs of the demo's twins."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import fabric
from fabric.compiler import configs
from fabric.files import write_text
from fabric.intent import lock
from fabric.lab import life

ROOT = Path(__file__).resolve().parent.parent
DEMO = ROOT / "inventories" / "demo"
WAITING = "acme"


def refresh_demo():
    """Every tenant but one is pushed. That one's IDs are in the lock."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(DEMO, Path(scratch) / "demo", ignore=shutil.ignore_patterns(".fabctl", "twins"))
        # The twins start blank, so the serial does too.
        lock.write(copy, replace(lock.read(copy), written={}))
        design = fabric.load(copy)
        assert fabric.push(fabric.plan(design, design.tenants.keys() - {WAITING})).ok
        lock.write(DEMO, replace(lock.read(copy), held=design.lock.held))
        shutil.rmtree(DEMO / "twins", ignore_errors=True)
        shutil.copytree(copy / ".fabctl" / "twins", DEMO / "twins", ignore=shutil.ignore_patterns("*.json"))


def refresh_golden():
    shutil.rmtree(ROOT / "golden", ignore_errors=True)
    examples = sorted(path.parent for path in ROOT.glob("inventories/*/fabric.yaml"))
    for inventory in (*examples, ROOT / "labs" / "evpn", ROOT / "labs" / "infiniband"):
        folder = ROOT / "golden" / inventory.name
        design = fabric.load(inventory)
        files = {f"{name}.cfg": config for name, config in configs.render(design).items()}
        for path, text in (files | configs.host_files(design)).items():
            write_text(folder / path, text)


def refresh_topologies():
    for inventory in (ROOT / "labs" / "evpn", DEMO, ROOT / "inventories" / "spectrum", ROOT / "inventories" / "nexus"):
        folder = ROOT / "labs" / "topologies" / inventory.name
        shutil.rmtree(folder, ignore_errors=True)
        life.write(fabric.load(inventory).inventory, folder)


if __name__ == "__main__":
    refresh_demo()
    refresh_golden()
    refresh_topologies()
