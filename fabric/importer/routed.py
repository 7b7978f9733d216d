"""Routed host ports, and the subinterfaces on which a gateway serves its tenants."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import filterfalse, pairwise

from fabric.importer.devices import is_leaf, platform_of
from fabric.importer.draft import Draft, DraftOwner, Keys
from fabric.importer.edge_ports import EdgePort, leave_out
from fabric.importer.segments import first_hop, routable
from fabric.importer.tenant_prefixes import TenantPrefixes
from fabric.intent.cabling import GATEWAY_ROLE
from fabric.intent.design import GATEWAY
from fabric.intent.lock import Key
from fabric.model import facts as f
from fabric.model.ip import BITS, EVERYTHING, FAMILIES, Ip, Prefix
from fabric.planes.ethernet.analysis.switch import L3Interface

MTUS = range(1280, 9217)
_OVERLAP = "their addresses overlap others of their tenant"


def far_ends(l3_interface: L3Interface) -> dict[int, Ip]:
    """Return the host's address in each family where the interface has one /31 or /127."""
    found = {}
    for family in FAMILIES:
        own = [fact for subnet, fact in l3_interface.subnets() if subnet.family == family]
        if len(own) == 1 and own[0].length == BITS[family] - 1:
            found[family] = Ip(family, own[0].address.value ^ 1)
    return found


def routes_over(l3_interface: L3Interface) -> list[f.StaticRoute]:
    """Return the static routes whose next hop is on an interface. Not every platform names the interface."""
    found = []
    for route in l3_interface.switch.all(f.StaticRoute):
        is_on_link = route.next_hop and any(subnet.holds(route.next_hop) for subnet, _ in l3_interface.subnets())
        if route.vrf == l3_interface.vrf and is_on_link:
            found.append(route)
    return found


def is_host_port(draft: Draft, edge: EdgePort) -> bool:
    """Whether a routed network can have this NIC. If not, a note says why."""
    if not is_leaf(draft, edge.carriers[0].device):
        leave_out(draft, edge, "they are routed, on a switch that is no EVPN leaf")
    elif len(edge.carriers) > 1 or "mlag_peer" in draft.devices[edge.carriers[0].device]:
        leave_out(draft, edge, "they are routed, and share their tunnel endpoint or their bond with another switch")
    elif not (_has_pairs(edge) or _subnets(edge)):
        leave_out(draft, edge, "they are routed, and have no subnet that a host could be routed in")
    else:
        return True
    return False


def _has_pairs(edge: EdgePort) -> bool:
    """Whether it has a /31 or a /127, or both with the host on the same side."""
    ends = far_ends(edge.l3_interfaces[0]).values()
    if len({end.value % 2 for end in ends}) != 1:
        return False
    return all(routable(end.subnet(BITS[end.family] - 1)) for end in ends)


def _subnets(edge: EdgePort) -> dict[int, tuple[Ip, Prefix]]:
    found = {}
    for family in FAMILIES:
        for hop in first_hop(edge.l3_interfaces[0], family):
            found[family] = hop
    return found


def _first_address(edge: EdgePort) -> Ip:
    return min(far_ends(edge.l3_interfaces[0]).values())


def has_subinterfaces(edge: EdgePort) -> bool:
    """Whether a tenant's VRF is on a subinterface of this NIC, as at a gateway."""
    return any(l3_interface.interface.kind == "subinterface" for l3_interface in edge.l3_interfaces)


def networks(draft: Draft, edges: list[EdgePort], space: TenantPrefixes) -> Iterator[tuple[list[EdgePort], Keys]]:
    """Gather one tenant's routed ports into as few networks as there can be, each with its keys."""
    alike: dict[object, list[EdgePort]] = defaultdict(list)
    for edge in filterfalse(_has_pairs, edges):
        if hops := {family: hop for family, hop in _subnets(edge).items() if space.is_free(hop[1])}:
            space.take(prefix for _, prefix in hops.values())
            subnets = {f"ipv{family}": str(hops[family][1]) if family in hops else "none" for family in FAMILIES}
            yield [edge], {"attach": "routed", **subnets, "first_hop": [str(address) for address, _ in hops.values()]}
        else:
            leave_out(draft, edge, _OVERLAP)
    for edge in filter(_has_pairs, edges):
        ends = far_ends(edge.l3_interfaces[0])
        # A network that has grown in IPv4 still has its one IPv6 prefix.
        alike[tuple(ends), min(ends.values()).value % 2, space.name_of(max(ends.values()))].append(edge)
    waiting = [sorted(group, key=_first_address) for group in alike.values()]
    while waiting:
        group = waiting.pop(0)
        others: list[Ip] = []
        for rest in waiting:
            for edge in rest:
                others += far_ends(edge.l3_interfaces[0]).values()
        if keys := _addressing({edge.label: edge.l3_interfaces[0] for edge in group}, others, space):
            side = {"host_side": "even"} if _first_address(group[0]).value % 2 == 0 else {}
            yield group, {"attach": "routed", **side, **keys}
        elif len(group) > 1:
            waiting[:0] = _halves(group)
        else:
            leave_out(draft, group[0], _OVERLAP)


def _halves(group: list[EdgePort]) -> list[list[EdgePort]]:
    """Cut where the addresses differ most."""
    firsts = [_first_address(edge).value for edge in group]
    cut = max(range(1, len(group)), key=lambda n: firsts[n - 1] ^ firsts[n])
    return [group[:cut], group[cut:]]


def _addressing(l3_interfaces: dict[str, L3Interface], others: list[Ip], space: TenantPrefixes) -> Keys | None:
    ends = {label: far_ends(l3_interface) for label, l3_interface in l3_interfaces.items()}
    prefixes: dict[int, Prefix | None] = {}
    more: list[Prefix] = []
    for family in set[int]().union(*ends.values()):
        addresses = [own[family] for own in ends.values() if family in own]
        foreign = [address for address in others if address.family == family]
        named = {space.name_of(address) for address in addresses}
        free = sorted(prefix for prefix in named if prefix and space.is_free(prefix))
        if len(set(addresses)) != len(ends):
            prefixes[family] = None
        elif len(free) == len(named) > 1 and not any(one.covers(other) for one, other in pairwise(free)):
            prefixes[family] = free[0]
            more += free[1:]
        else:
            prefixes[family] = space.around(addresses, foreign)
    # A lone port keeps the family that fits, and the other is unmanaged.
    if not any(prefixes.values()) or (None in prefixes.values() and len(l3_interfaces) > 1):
        return None
    space.take([*filter(None, prefixes.values()), *more])
    keys: Keys = {f"ipv{family}": str(prefixes.get(family) or "none") for family in FAMILIES}
    if more:
        keys["more_prefixes"] = list(map(str, more))
    pins = {}
    for label, own in ends.items():
        pins[label] = [str(address) for address in own.values() if prefixes[address.family]]
    return keys | {"addresses": pins}


def common_mtu(l3_interfaces: list[L3Interface]) -> Keys:
    """Return the key `mtu`, if all of these ports or subinterfaces are set to one that the intent takes."""
    sizes = set()
    for l3_interface in l3_interfaces:
        settings = l3_interface.switch.all(f.PortMtu)
        sizes.add(next((fact.size for fact in settings if fact.interface == l3_interface.name), 0))
    return {"mtu": min(sizes)} if len(sizes) == 1 and min(sizes) in MTUS else {}


def is_gateway(edge: EdgePort, named: Collection[L3Interface]) -> bool:
    """Whether each subinterface is as fabctl makes one: a named gateway's, or a tenant's only one, with its default."""
    switch, port = edge.l3_interfaces[0].switch, edge.carriers[0]
    tags = {fact.interface: fact.tag for fact in switch.all(f.Encapsulation)}
    platform = platform_of(switch)
    routes = {(route.vrf, route.prefix, route.next_hop) for route in switch.all(f.StaticRoute)}

    def fits(l3_interface: L3Interface) -> bool:
        ends = far_ends(l3_interface).values()
        tag = tags.get(l3_interface.name)
        if tag is None or platform.subinterface(port.name, tag) != l3_interface.interface:
            return False
        has_defaults = all(end.value % 2 and (l3_interface.vrf, EVERYTHING[end.family], end) in routes for end in ends)
        return l3_interface in named or (bool(ends) and has_defaults)

    vrfs = {l3_interface.vrf for l3_interface in edge.l3_interfaces if l3_interface not in named}
    only = len(vrfs) + len(named) == len(edge.l3_interfaces) == len(switch.port_vlans[port.name]) - 1
    in_underlay = port.name not in switch.l3_interfaces or switch.l3_interfaces[port.name].addresses
    return len(edge.carriers) == 1 and only and not in_underlay and all(map(fits, edge.l3_interfaces))


def add_gateways(
    draft: Draft, edges: list[EdgePort], owners: dict[str, DraftOwner], spaces: dict[str, TenantPrefixes]
) -> None:
    """Add the trusted gateways to their tenants. The ports that serve the same tenants are one gateway's."""
    groups: dict[frozenset[str], list[EdgePort]] = defaultdict(list)
    for edge in edges:
        groups[frozenset(l3_interface.vrf for l3_interface in edge.l3_interfaces)].append(edge)
    for vrfs, group in groups.items():
        if len({edge.host for edge in group}) > 1:
            for number, edge in enumerate(group):
                edge.host, edge.nic = group[0].host, f"eth{number}"
        l3_interfaces: dict[str, dict[str, L3Interface]] = {vrf: {} for vrf in sorted(vrfs)}
        for edge in group:
            for l3_interface in edge.l3_interfaces:
                l3_interfaces[l3_interface.vrf][edge.label] = l3_interface
        free = not any(GATEWAY in owners[vrf].keys or owners[vrf].is_service for vrf in vrfs)
        found = (
            {vrf: _addressing(l3_interfaces[vrf], [], spaces[owners[vrf].name]) for vrf in l3_interfaces}
            if free
            else {}
        )
        if not found or not all(found.values()):
            for edge in group:
                leave_out(draft, edge, "a tenant of theirs has another gateway, or addresses that overlap")
            continue
        for edge in group:
            draft.rows += edge.rows(GATEWAY_ROLE)
        for vrf, keys in found.items():
            owner = owners[vrf]
            owner.keys[GATEWAY] = {"host": group[0].host, **(keys or {})}
            for l3_interface in l3_interfaces[vrf].values():
                key = Key(owner.name, "tag", f"{GATEWAY} {l3_interface.switch.name} {l3_interface.interface.parent}")
                owner.held[key] = l3_interface.name.rpartition(".")[2]
        for edge in group:
            note_trust(draft, edge)


def note_trust(draft: Draft, edge: EdgePort) -> None:
    """Tell the operator that a NIC is now a trusted gateway's."""
    draft.note("assumed", f"{edge.host} is trusted to keep its tenants apart, as --trust-gateways says.", edge.lines)
