"""1,024 leaves with their routing tables: memory, growth with the routes, two cores, and the cache."""

import os
import shutil
import sys
import time
from datetime import timedelta
from pathlib import Path

from benchmarks.fabrics import starter
from benchmarks.measure import Figure, at_least, fabctl, growth, passing, require, run

# A quarter as many tenants gives each 128 NICs.
LEAVES = int(os.environ.get("BENCH_LEAVES", 1024))
TENANTS = LEAVES // 4
MOST_MIB = 2048


def with_tables(inventory, out, one_in=1):
    """Write a snapshot, and return how many routes it has."""
    return int(run(sys.executable, "-m", "benchmarks.route_tables", inventory, out, "--one-in", one_in).output)


def report_of(cost):
    return cost.output[cost.output.index("PASS") :]


def change_one_device(snapshot):
    """As a later `collect` would have it, after someone added a VLAN to a spine."""
    from fabric.collect import manifest

    listing, file = manifest.read(snapshot), "configs/spine1.cfg"
    path = snapshot / file
    path.write_text(f"vlan {3000 + path.read_text().count('vlan ')}\n{path.read_text()}")
    listing.devices["spine1"].sha256[file] = manifest.checksum(path.read_bytes())
    manifest.write(snapshot, listing)


def cores_and_cache(name, inventory, snapshot, scratch):
    """Yield the figures of one snapshot, and return the cost of its `verify` on one core with no cache."""
    verify = "-i", inventory, "verify", "--snapshot", snapshot
    one, two = (passing(TENANTS, *verify, "--jobs", jobs) for jobs in (1, 2))
    require(report_of(one) == report_of(two), "two processes gave another report than one")
    yield at_least(f"verify {name}, two cores", one.wall / two.wall, 1.6, f"{one.wall:.1f} s, then {two.wall:.1f} s")
    cached = {"environment": {"XDG_CACHE_HOME": str(scratch / f"cache {name}")}}
    first = passing(TENANTS, *verify, **cached)
    require(report_of(first) == report_of(one), "the cache changed the report")
    change_one_device(snapshot)
    second = passing(TENANTS, *verify, **cached)
    yield at_least(f"verify {name}, again", first.cpu / second.cpu, 5, f"{first.cpu:.1f} s, then {second.cpu:.1f} s")
    return one


def scheduled_checks(inventory, snapshot):
    """Print the CPU seconds of a server's check, of one after no change, and of one after a change to one device."""
    import gc

    from fabric.service import checking, rechecking
    from fabric.store.database import open_store

    # As the server has it.
    gc.set_threshold(100_000, 20, 20)
    store, memory = open_store(inventory), rechecking.Memory()
    for is_changed in (False, False, True):
        if is_changed:
            change_one_device(snapshot)
        start = time.process_time()
        judged = checking.run(store, inventory, "schedule", timedelta(days=1), snapshot, memory=memory)
        print(time.process_time() - start)
        require(judged.report.verdict == "pass", "a scheduled check did not pass")


def server(inventory, snapshot):
    """The snapshot stands in for the devices, so the cost of their connections is left out."""
    first, same, changed = map(float, run(sys.executable, "-m", __name__, inventory, snapshot).output.split())
    yield at_least("scheduled check, no change", first / same, 20, f"{first:.1f} s, then {same:.1f} s")
    yield at_least("scheduled check, one device changed", first / changed, 20, f"{changed:.1f} s")


def figures(scratch):
    inventory, full, tenth = starter(scratch / "inventory", LEAVES, TENANTS), scratch / "full", scratch / "tenth"
    renders = [fabctl("-i", inventory, "render", "--out", scratch / f"out{jobs}", "--jobs", jobs) for jobs in (1, 2)]
    records = {(scratch / f"out{jobs}/.fabctl-render.json").read_text() for jobs in (1, 2)}
    require(len(records) == 1, "two processes rendered other configs than one")
    yield at_least("render, two cores", renders[0].wall / renders[1].wall, 1.6, f"{renders[0].wall:.1f} s on one")

    with_tables(inventory, scratch / "configs", 0)
    yield from cores_and_cache("of configs", inventory, scratch / "configs", scratch)

    with_tables(inventory, tenth, 10)
    small = passing(TENANTS, "-i", inventory, "verify", "--snapshot", tenth)
    shutil.rmtree(tenth)
    routes = with_tables(inventory, full)
    large = yield from cores_and_cache("with tables", inventory, full, scratch)
    yield Figure(f"verify, {routes:,} routes", str(large), f"under {MOST_MIB:,} MiB", large.mib < MOST_MIB)
    name = "against a tenth of the routes"
    yield from growth({name: small}, {name: large})
    yield from server(inventory, full)


if __name__ == "__main__":
    scheduled_checks(*map(Path, sys.argv[1:]))
