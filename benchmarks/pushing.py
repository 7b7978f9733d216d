"""A new tenant among deployed ones, on twins: 160 leaves and tenants against 16."""

import csv

from benchmarks.fabrics import starter
from benchmarks.measure import Figure, fabctl, growth, passing

LEAVES = 16
TENANT = "acme"


def stamps(inventory):
    """A twin is written by replacing its files, even with the same text."""
    return {x: (x.stat().st_ino, x.stat().st_mtime_ns) for x in (inventory / ".fabctl" / "twins").iterdir()}


def written(inventory, earlier):
    return {path.stem for path, stamp in stamps(inventory).items() if earlier.get(path) != stamp}


def devices_of(inventory, tenant):
    """By the starter's files alone. The subnet manager stands for the InfiniBand switches."""
    first, last = (inventory / f"tenants/{tenant}.yaml").read_text().partition("[")[2].partition("]")[0].split("-")
    with (inventory / "cabling.csv").open() as stream:
        rows = [row for row in csv.DictReader(stream) if f"gpu{first}" <= row["host"] <= f"gpu{last}"]
    return {"sm1" if row["role"] == "infiniband" else row["device"] for row in rows}


def push_one(folder, leaves):
    inventory = starter(folder / "inventory", leaves)
    file = inventory / f"tenants/{TENANT}.yaml"
    aside = file.rename(folder / file.name)
    fabctl("-i", inventory, "push", "--all")
    aside.rename(file)
    before = stamps(inventory)
    cost = fabctl("-i", inventory, "push", "--tenant", TENANT)
    changed = written(inventory, before)
    passing(leaves, "-i", inventory, "verify")
    return cost, changed, devices_of(inventory, TENANT), len({path.stem for path in before})


def figures(scratch):
    (small, *_), (large, changed, own, count) = (push_one(scratch / str(n), n) for n in (LEAVES, 10 * LEAVES))
    yield from growth({"push --tenant": small}, {"push --tenant": large})
    value = f"{len(changed)} of {count}, of which {len(changed - own)} are not the tenant's"
    yield Figure("devices written", value, "just the tenant's", changed == own)
