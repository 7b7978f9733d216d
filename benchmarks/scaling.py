"""1,000 leaves and tenants against 100."""

from benchmarks.fabrics import join_all, share_a_service, starter
from benchmarks.measure import fabctl, growth, joined, median, passing

LEAVES, SMALL_RUNS = 100, 3


def costs(folder, leaves):
    inventory, plain, shared = starter(folder / "inventory", leaves), folder / "plain", folder / "shared"
    found = {"render": fabctl("-i", inventory, "render", "--out", plain)}
    verify = "-i", inventory, "verify", "--snapshot"
    found["audit"], found["verify"] = passing(leaves, "audit", plain), passing(leaves, *verify, plain)
    join_all(plain)
    found["audit, one leak joins all"] = joined(leaves, "audit", plain)
    found["verify, one leak joins all"] = joined(leaves, *verify, plain)
    share_a_service(inventory)
    found["render, all use one service"] = fabctl("-i", inventory, "render", "--out", shared)
    # With no intent, a service is a leak.
    found["audit, all use one service"] = joined(leaves, "audit", shared)
    found["verify, all use one service"] = passing(leaves - 1, *verify, shared)
    return found


def figures(scratch):
    # A short run is the easier to disturb.
    runs = [costs(scratch / f"small{n}", LEAVES) for n in range(SMALL_RUNS)]
    small = {name: median(run[name] for run in runs) for name in runs[0]}
    return growth(small, costs(scratch / "large", 10 * LEAVES))
