"""1,280 leaves and tenants against 128."""

from benchmarks.fabrics import join_all, share_a_service, starter
from benchmarks.measure import fabctl, growth

LEAVES = 128


def costs(folder, leaves):
    inventory, plain, shared = starter(folder / "inventory", leaves), folder / "plain", folder / "shared"
    found = {"render": fabctl("-i", inventory, "render", "--out", plain)}

    def check(case, configs, audit, verify):
        found[f"audit{case}"] = fabctl("audit", configs, expect=audit)
        found[f"verify{case}"] = fabctl("-i", inventory, "verify", "--snapshot", configs, expect=verify)

    check("", plain, 0, 0)
    join_all(plain)
    check(", one leak joins all", plain, 1, 1)
    share_a_service(inventory)
    found["render, all use one service"] = fabctl("-i", inventory, "render", "--out", shared)
    # With no intent, a service is a leak.
    check(", all use one service", shared, 1, 0)
    return found


def figures(scratch):
    return growth(*(costs(scratch / str(leaves), leaves) for leaves in (LEAVES, 10 * LEAVES)))
