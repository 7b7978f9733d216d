"""The keys that describe a fabric which others built: where a VLAN is, its gateway, and what stays unmanaged."""

from collections.abc import Iterator

from fabric.errors import Problem, suggest
from fabric.intent import hostlist, schema
from fabric.intent.inventory import Inventory, Owner
from fabric.model.ip import FAMILIES, Prefix
from fabric.model.text import listed
from fabric.planes.ethernet.intent.layout import Layout


def switches(owner: Owner) -> set[str]:
    """Return the switches that an owner's file names, for its VRF or for a network."""
    return set(owner.spec.switches).union(*(network.switches for network in owner.spec.networks.values()))


def check(inventory: Inventory, owner: Owner, layouts: list[Layout]) -> Iterator[Problem]:
    """Report switches, unmanaged entries and gateway addresses that an owner's file names wrongly."""
    problem = owner.document.problem
    named = {("networks", name, "switches"): network.switches for name, network in owner.spec.networks.items()}
    for location, names in (*named.items(), (("switches",), owner.spec.switches)):
        roles = ("leaf",) if location == ("switches",) else ("leaf", "access")
        for name in names:
            if name in inventory.refused_devices:
                continue
            if name not in inventory.switches or inventory.switches[name].role not in roles:
                leaves = (switch.name for switch in inventory.switches.values() if switch.role in roles)
                yield problem(location, f"{name} is no leaf", suggest(name, leaves, "name a leaf of fabric.yaml"))
    for written in owner.spec.unmanaged:
        places = {*inventory.switches, *inventory.pkey_capacities, *inventory.refused_devices}
        for name in hostlist.expand(written):
            if name not in places:
                remedy = suggest(name, places, "name one of fabric.yaml, or remove the entries")
                yield problem(("unmanaged", written), f"{name} is no switch or InfiniBand fabric", remedy)
    for layout in layouts:
        access = [name for name in layout.devices if inventory.switches[name].role == "access"]
        if layout.routed and access:
            cause = f"{layout.name}: {listed(access)} is an access switch, which does not route"
            yield problem(layout.location, cause, "cable it to a leaf")
        if not isinstance(layout.spec, schema.Gateway):
            for key, cause, remedy in _network(layout, layout.spec):
                yield problem((*layout.location, key), f"{layout.name}: {cause}", remedy)


def _network(layout: Layout, spec: schema.Network | schema.NamedGateway) -> Iterator[tuple[str, str, str]]:
    if layout.even_hosts and not layout.routed:
        yield "host_side", "a bridged network has no host_side", "remove it, or pin the gateway with `first_hop`"
    if spec.first_hop and layout.kind == "storage":
        yield "first_hop", "a storage network has no gateway", "remove first_hop"
    if len({address.family for address in spec.first_hop}) < len(spec.first_hop):
        yield "first_hop", "a network has one gateway in each family", "keep one IPv4 and one IPv6 address"
    families = {family for family in FAMILIES if spec.subnet(family) is not None}
    lacking = families - {address.family for address in spec.first_hop}
    if layout.routed and spec.first_hop and (lacking or len(layout.nics) > 1):
        cause = "a routed network with a first_hop is the whole subnet of one port"
        yield "first_hop", cause, "give it one NIC, and an address in each of its families; or remove first_hop"
    for address in spec.first_hop:
        prefix = spec.subnet(address.family)
        if not isinstance(prefix, Prefix) or not prefix.first < address.value < prefix.last + (address.family == 6):
            cause = f"the gateway {address} is no host address in a pinned prefix"
            yield "first_hop", cause, f"set ipv{address.family} to the prefix around it"
