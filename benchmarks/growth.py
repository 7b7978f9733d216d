"""Ten times the input, along each axis that could be quadratic."""

from benchmarks import axes
from benchmarks.measure import fabctl, growth, median, passing

SMALL_RUNS = 3


def audited(write, **expected):
    def costs(folder, size):
        write(folder, size)
        policy = ["--policy", folder / "policy.yaml"] if (folder / "policy.yaml").exists() else []
        return fabctl("audit", folder, *policy, **expected)

    return costs


def verified(write):
    """`verify` compiles the intent too, so it covers `render`."""

    def costs(folder, size):
        write(folder, size)
        fabctl("-i", folder, "render", "--out", folder / "out")
        return fabctl("-i", folder, "verify", "--snapshot", folder / "out", says=["PASS"])

    return costs


def pushed(write):
    def costs(folder, size):
        write(folder, size)
        return fabctl("-i", folder, "push", "--all", says=["PUSHED", "PASS"])

    return costs


def apart(write):
    def costs(folder, size):
        write(folder, size)
        return passing(size, "audit", folder)

    return costs


PASSES, LEAKS = {"says": ["PASS"]}, {"expect": 1, "says": ["leak"]}
# What grows, its smaller size, and what it costs.
AXES = {
    "partitions that share ports": (300, audited(axes.partitions, **LEAKS)),
    "hosts in odd and even groups": (24, pushed(axes.interleaved_groups)),
    "static routes behind a list": (500, audited(axes.listed_routes, **PASSES)),
    "leaves that leak imports": (100, audited(axes.leaking, **LEAKS)),
    "leaves with an IGP in a VRF": (100, audited(axes.igp_pairs, **PASSES)),
    "leaves that re-export": (100, audited(axes.reexporting, **PASSES)),
    "NVUE leaves with a service": (20, verified(axes.local_service)),
    "NVUE leaves of two peers": (20, verified(axes.local_peers)),
    "users of a service with ports": (50, verified(axes.service_users)),
    "tenants with two peers": (50, verified(axes.ring_of_peers)),
    "peers of one tenant": (20, verified(axes.hub_of_peers)),
    "BGP sessions of gateways": (50, verified(axes.gateway_sessions)),
    "BGP sessions of hosts": (50, verified(axes.host_sessions)),
    "DHCP relays": (50, verified(axes.relays)),
    "policy entries": (100, audited(axes.policy_entries, **PASSES)),
    "VRFs on Junos": (200, apart(axes.junos)),
    "VRFs on IOS-XE": (200, apart(axes.ios)),
    "VRFs on ifupdown2": (200, apart(axes.ifupdown)),
}


def figures(scratch):
    for number, (name, (size, costs)) in enumerate(AXES.items()):
        small = median(costs(scratch / f"{number}-{run}", size) for run in range(SMALL_RUNS))
        label = f"{10 * size:,} {name}"
        yield from growth({label: small}, {label: costs(scratch / f"{number}-large", 10 * size)})
