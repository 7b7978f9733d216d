"""Which default VRFs are the underlay: those that are connected to the tunnel endpoints, or may be.

Each default VRF is taken for the underlay until it is shown to be apart from it, as that of a tenant's own router may
be.
"""

from collections import defaultdict
from itertools import chain

from fabric.analysis.search import UnionFind
from fabric.model import facts as f
from fabric.model.ip import BITS, Ip, Prefix
from fabric.planes.ethernet.analysis.next_hops import NextHops
from fabric.planes.ethernet.analysis.segments import Segments
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.analysis.tables import Ribs, VrfRib

_VTEPS = "the tunnel endpoints"
# A subnet with more host bits than this is taken for a LAN, and not for a link between routers.
_LINK_BITS = 3


def set_apart_routers(ribs: Ribs, segments: Segments, next_hops: NextHops) -> None:
    """Clear `underlay` on each default VRF that is shown to have no link, session or route to a tunnel endpoint."""
    defaults = [rib for rib in ribs.all if rib.underlay]
    if not any(rib.switch.vtep_interfaces for rib in defaults):
        return
    doubtful = [rib for rib in defaults if not _is_or_may_be_underlay(rib, next_hops)]
    if not doubtful:
        return
    groups: UnionFind[object] = UnionFind()
    for rib in set(defaults).difference(doubtful):
        groups.join(rib, _VTEPS)
    for rib in defaults:
        for l3_interface in filter(_routes, rib.l3_interfaces):
            groups.join(rib, segments.segment(l3_interface.node))
        for address in _addresses_named(rib):
            for owner in next_hops.owners(address):
                if owner.underlay:
                    groups.join(rib, owner)
    subnets = _open_subnets(defaults, next_hops)
    lengths = {(subnet.family, subnet.length) for subnet in subnets}
    for rib, address in chain.from_iterable(subnets.values()):
        # Masks may differ. Two ends with one address are no neighbours.
        for family, length in lengths:
            if family != address.family:
                continue
            for other, theirs in subnets.get(address.subnet(length), ()):
                if theirs != address:
                    groups.join(rib, other)
    for rib in doubtful:
        rib.underlay = groups.find(rib) == groups.find(_VTEPS)
    if any(_may_lease_an_address(rib, next_hops) for rib in doubtful if not rib.underlay):
        # Such a port is more likely a way to the Internet, but it may be in any open LAN of the underlay.
        for rib in defaults:
            lans = filter(_is_lan, rib.l3_interfaces) if rib.underlay else ()
            next_hops.suspects |= dict.fromkeys(filter(next_hops.is_open, lans))


def _may_lease_an_address(rib: VrfRib, next_hops: NextHops) -> bool:
    """Whether it gets an address by DHCP or SLAAC, on a port whose cable is not known."""
    learning = {fact.interface for fact in rib.switch.all(f.LearnedAddress)}
    return any(
        l3_interface.name in learning and _routes(l3_interface) and next_hops.is_open(l3_interface)
        for l3_interface in rib.l3_interfaces
    )


def _open_subnets(defaults: list[VrfRib], next_hops: NextHops) -> dict[Prefix, list[tuple[VrfRib, Ip]]]:
    """Return the subnets of the default VRFs' interfaces that may lead anywhere, with the ends of each.

    MLAG pairs all use one subnet, so a subnet says something only of ports whose cables we do not know.
    """
    found: dict[Prefix, list[tuple[VrfRib, Ip]]] = defaultdict(list)
    for rib in defaults:
        for l3_interface in rib.l3_interfaces:
            if _routes(l3_interface) and next_hops.is_open(l3_interface):
                for subnet, fact in l3_interface.subnets():
                    found[subnet].append((rib, fact.address))
    return found


def _routes(l3_interface: L3Interface) -> bool:
    return l3_interface.active and l3_interface.interface.kind != "management"


def _addresses_named(rib: VrfRib) -> list[Ip]:
    """Its neighbours and next hops that are more than one hop away."""
    neighbors = [fact.address for fact in rib.switch.all(f.Neighbor) if fact.vrf == rib.vrf]
    next_hops = [fact.next_hop for fact in rib.switch.all(f.StaticRoute) if fact.vrf == rib.vrf]
    return [address for address in (*neighbors, *next_hops) if address and not rib.interface_toward(address)]


def _is_or_may_be_underlay(rib: VrfRib, next_hops: NextHops) -> bool:
    switch = rib.switch
    # What a config that is cut short may hide is a blind spot already, and must not make a fault.
    if switch.vtep_interfaces or switch.vnis:
        return True
    if any(neighbor.families - {"ipv4", "ipv6"} for neighbor in switch.all(f.Neighbor)):
        return True
    unnumbered = {fact.interface for fact in switch.all(f.StaticRoute) if fact.interface}
    unnumbered.difference_update(fact.interface for fact in switch.all(f.LearnedAddress))
    unnumbered.update(fact.interface for fact in switch.all(f.IgpAdjacency))
    unnumbered.update(fact.interface for fact in switch.all(f.Neighbor) if fact.interface)
    for l3_interface in filter(_routes, rib.l3_interfaces):
        if l3_interface.name in unnumbered and not l3_interface.subnets() and not next_hops.is_linked(l3_interface):
            return True
    # Beside tenants' VRFs, the hosts of the default VRF are the operator's.
    has_tenants = any(
        l3_interface.vrf != rib.vrf and l3_interface.interface.kind not in ("management", "loopback")
        for l3_interface in switch.l3_interfaces.values()
    )
    return has_tenants and any(_is_lan(l3_interface) for l3_interface in rib.l3_interfaces)


def _is_lan(l3_interface: L3Interface) -> bool:
    if not _routes(l3_interface) or l3_interface.interface.kind == "loopback":
        return False
    return any(BITS[subnet.family] - subnet.length > _LINK_BITS for subnet, _ in l3_interface.subnets())
