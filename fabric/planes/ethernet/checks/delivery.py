"""Where the packets of some hosts get to, counting only what must work."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product

from fabric.intent.design import GATEWAY
from fabric.model.packets import Interval
from fabric.planes.ethernet.analysis.network import EthernetFabric as Fabric
from fabric.planes.ethernet.analysis.switch import L2Node, L3Interface
from fabric.planes.ethernet.analysis.tables import Exit, Outside
from fabric.planes.ethernet.checks.attachment import NicPort


class Delivery:
    """Where the packets of some hosts surely get to, for some destinations."""

    def __init__(
        self,
        fabric: Fabric,
        family: int,
        senders: list[NicPort],
        destinations: Iterable[Interval],
        guarded: bool,
        sure: bool = True,
    ) -> None:
        """The ACLs on a guarded tenant's host ports are held against its policy, and not here.

        Without `sure`, a route that an outside BGP peer may announce counts too.
        """
        self._segments = fabric.segments
        # Hosts in one VRF of a switch are routed alike, unless an ACL on their interface tells them apart.
        entries: dict[object, L3Interface] = {}
        for nic_port in senders:
            l3_interface = nic_port.l3_interfaces[family]
            rib = fabric.tables.of(l3_interface)
            guard = guarded and l3_interface.node.kind == "wire" and nic_port.network.kind != GATEWAY
            apart = (l3_interface.name, family, "in") in rib.acls.bindings and not guard
            entries.setdefault(l3_interface if apart else rib, l3_interface)
        self._l3_interfaces = {1 << index: l3_interface for index, l3_interface in enumerate(entries.values())}
        seeds: list[tuple[L3Interface, int, Interval]] = []
        for interval, (bit, l3_interface) in product(sorted(destinations), self._l3_interfaces.items()):
            acls = fabric.tables.of(l3_interface).acls
            passing = (
                acls.passing(l3_interface.name, family, "in", interval, sure=True)
                if l3_interface in entries
                else [interval]
            )
            seeds += ((l3_interface, bit, part) for part in passing)
        self._arrivals: dict[L2Node, dict[Interval, int]] = defaultdict(lambda: defaultdict(int))
        for (at, first, last, _), mask in fabric.forwarding[family].send(seeds, sure, True).reached.items():
            for link in links_out(at):
                self._arrivals[fabric.segments.segment(link.node)][first, last] |= mask

    def failing(self, address: int, receivers: list[NicPort]) -> frozenset[str]:
        """The switches from which a packet to this address gets to none of the receivers."""
        arrived = 0
        for nic_port in receivers:
            for (first, last), mask in self._arrivals[self._segments.segment(nic_port.port_vlan.node)].items():
                if first <= address <= last:
                    arrived |= mask
        if arrived.bit_count() == len(self._l3_interfaces):
            return frozenset()
        return frozenset(
            l3_interface.switch.name for bit, l3_interface in self._l3_interfaces.items() if not arrived & bit
        )


def links_out(at: object) -> list[L3Interface]:
    """The L3 interfaces by which packets that are at some place leave their switch."""
    if isinstance(at, Outside):
        return [way_out.l3_interface for way_out in at.exits if way_out.l3_interface]
    if isinstance(at, Exit) and at.l3_interface:
        return [at.l3_interface]
    return [at] if isinstance(at, L3Interface) else []
