"""Routers of the snapshot whose cables are not known, and whose addresses put them between tenants."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from operator import and_, or_

from fabric.analysis.parties import STRANGER, UNDERLAY
from fabric.findings.finding import MANY, MOST_EVIDENCE, Finding, quote
from fabric.findings.rules import Rule
from fabric.model.device import Port
from fabric.model.ip import Prefix
from fabric.model.text import listed
from fabric.planes.ethernet.analysis.next_hops import is_link_local
from fabric.planes.ethernet.analysis.reach import EthernetReach
from fabric.planes.ethernet.analysis.switch import L2Node, L3Interface
from fabric.planes.ethernet.analysis.tables import VrfRib


def findings(reach: EthernetReach) -> Iterator[Finding]:
    """Report each VRF of a device with no tunnel that has addresses in the subnets of several tenants.

    Tenants may use the same subnets, so it is passed over if one tenant has them all.
    """
    routers = [rib for rib in reach.network.tables.all if not rib.switch.vtep_interfaces]
    routers = [rib for rib in routers if len(rib.l3_interfaces) > 1]
    if not routers:
        return
    subnets = _Subnets(reach)
    for rib in routers:
        guessed = {leg: parties for leg in rib.l3_interfaces if (parties := subnets.may_face(leg))}
        known = reach.owners(rib) & subnets.tenants
        sides = [*guessed.values(), *([known] if known else [])]
        if guessed and not reduce(and_, sides):
            yield _finding(rib, list(guessed), reach.parties.names(reduce(or_, sides)))


class _Subnets:
    """The tenants' subnets on segments that have a port with no known cable."""

    def __init__(self, reach: EthernetReach) -> None:
        network, self._reach = reach.network, reach
        self._segment = network.segments.segment
        self.tenants = ~(reach.parties.bit[STRANGER] | reach.parties.bit[UNDERLAY])
        seen = {Port(name, port) for name, switch in network.switches.items() for port, _ in switch.device.neighbors}
        self._open: set[L2Node] = set()
        for name, switch in network.switches.items():
            for port, port_vlans in switch.port_vlans.items():
                cables = {Port(name, cable) for cable in switch.members.get(port) or [port]}
                if Port(name, port) not in network.linked and not cables <= seen:
                    self._open.update(self._segment(port_vlan.node) for port_vlan in port_vlans)
        # For each subnet, its segments with their tenants.
        self._places: dict[Prefix, dict[L2Node, int]] = defaultdict(dict)
        for l3_interface in network.tables.l3_interfaces():
            if owners := reach.speakers(l3_interface.node) & self.tenants:
                for subnet in self._open_subnets(l3_interface):
                    self._places[subnet][self._segment(l3_interface.node)] = owners

    def _open_subnets(self, l3_interface: L3Interface) -> list[Prefix]:
        routes = l3_interface.active and l3_interface.interface.kind != "management"
        if not routes or self._segment(l3_interface.node) not in self._open:
            return []
        return [subnet for subnet, fact in l3_interface.subnets() if not is_link_local(fact.address)]

    def may_face(self, leg: L3Interface) -> int:
        """Return the tenants that have a subnet of this interface, unless it is known whose it is."""
        if self._reach.speakers(leg.node) & self.tenants:
            return 0
        parties = 0
        for subnet in self._open_subnets(leg):
            parties = reduce(or_, self._places[subnet].values(), parties)
        return parties


def _finding(rib: VrfRib, legs: list[L3Interface], names: list[str]) -> Finding:
    sources = [source for leg in legs for source in rib.switch.cite(leg.interface, *leg.addresses)]
    return Finding(
        Rule.EXTERNAL,
        f"{rib.switch.name} routes between subnets of {listed(names)}, and it is not known where it is plugged in.",
        "add its cables to `links` in a policy. If it is cabled to none of these switches, audit it apart from them",
        quote(sources[:MOST_EVIDENCE]),
        sender=names[0] if len(names) == 2 else MANY,
        receiver=names[1] if len(names) == 2 else MANY,
        senders=tuple(names),
        receivers=tuple(names),
    )
