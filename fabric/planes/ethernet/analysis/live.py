"""The routing tables as they were read, in the same terms as the routes that the configs predict.

A live route may show a path that no config line explains. Its next hops are followed like those of any other route,
and one that leads out of the snapshot is an exit.

Large tables come as groups of routes. Of those, what the configs predict is checked and gets no place in the RIB.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, product
from typing import NamedTuple

from fabric.analysis.search import Hop
from fabric.model.device import LiveHop, LiveRoute, RouteGroup, Source, Sources
from fabric.model.ip import BITS, Ip, Prefix, Span, exactly, or_longer
from fabric.model.route_groups import LINK_LOCAL
from fabric.planes.ethernet.analysis.live_predicted import Landings, Predictions, Tunnelled
from fabric.planes.ethernet.analysis.next_hops import NextHops
from fabric.planes.ethernet.analysis.origins import is_for_hosts
from fabric.planes.ethernet.analysis.switch import L3Interface, SwitchIndex, vtep_addresses
from fabric.planes.ethernet.analysis.tables import Exit, Recursive, RibRoute, Ribs, VrfRib

# Where a next hop takes a packet, and whose route that makes it.
_Way = tuple[VrfRib | L3Interface | Exit | Recursive, VrfRib | L3Interface]


class FromOutside(NamedTuple):
    """A route that came in through an exit."""

    table: VrfRib
    prefix: Prefix
    source: Source


class LiveTables:
    """Puts the routes that were read from each switch into its RIBs, and notes those that lead out of the snapshot."""

    def __init__(self, switches: dict[str, SwitchIndex], ribs: Ribs, next_hops: NextHops) -> None:
        self._ribs, self._next_hops = ribs, next_hops
        self.from_outside: list[FromOutside] = []
        self.unknown_vteps: dict[Ip, Sources] = {}
        self._exits: dict[tuple[VrfRib, L3Interface | None], Exit] = {}
        self._vteps = vtep_addresses(switches.values())
        # Routes through a VRF or an interface that the config does not have.
        self.strays: list[Source] = []
        self._by_vni: dict[tuple[Ip, int | None], list[VrfRib | L3Interface]] = defaultdict(list)
        for rib in ribs.all:
            vnis = rib.switch.vnis
            landings: list[tuple[int, VrfRib | L3Interface]] = [(rib.vni.vni, rib)] if rib.vni else []
            for l3_interface in rib.l3_interfaces:
                if l3_interface.interface.vlan in vnis and l3_interface.interface.vlan:
                    landings.append((vnis[l3_interface.interface.vlan].vni, l3_interface))
            for address, (vni, landing) in product(rib.switch.vteps, landings):
                self._by_vni[address, vni].append(landing)
        self._bridged: set[tuple[Ip, int]] = set()
        for switch in switches.values():
            for vtep in switch.vteps:
                self._bridged.update((vtep, mapping.vni) for mapping in switch.vnis.values())
        # The groups of each VRF that lead through tunnels. Few of their routes are in the RIB.
        self.tunnelled: dict[VrfRib, list[Tunnelled]] = {}
        self._landings: dict[tuple[LiveHop, ...], Landings] = {}
        predictions = Predictions()
        for switch in switches.values():
            self._add_switch(switch, predictions)

    @property
    def exits(self) -> list[Exit]:
        """The next hops of these routes that are not in the snapshot."""
        return list(self._exits.values())

    def _add_switch(self, switch: SwitchIndex, predictions: Predictions) -> None:
        routes = list(switch.device.routes)
        tunnelled: dict[VrfRib, list[Tunnelled]] = defaultdict(list)
        for place, groups in switch.device.route_groups.items():
            for group in groups:
                rib = self._ribs.get(switch, group.vrf)
                if rib and rib.underlay:
                    self._add_to_underlay(rib, place, group)
                elif rib and (landings := self._landings_of(group.hops)):
                    tunnelled[rib].append(Tunnelled(place, group, landings))
                else:
                    routes += group.routes(place)
        by_vrf: dict[str, list[LiveRoute]] = defaultdict(list)
        if tunnelled:
            for route in routes:
                by_vrf[route.vrf].append(route)
        for rib, entries in tunnelled.items():
            routes += predictions.unpredicted(rib, entries, by_vrf[rib.vrf])
        self.tunnelled |= tunnelled
        for route in routes:
            if holder := self._ribs.get(switch, route.vrf):
                self._add(holder, route)
            elif route.hops:
                self.strays.append(route.source)

    def _landings_of(self, hops: tuple[LiveHop, ...]) -> Landings:
        """Where these hops come out, if each is a tunnel to a VRF or an L3 interface of the snapshot."""
        landings = self._landings.get(hops)
        if landings is None:
            ends = [self._by_vni.get((hop.vtep, hop.vni)) if hop.vtep in self._vteps else None for hop in hops]
            landings = tuple(chain.from_iterable(filter(None, ends))) if all(ends) else ()
            self._landings[hops] = landings
        return landings

    def _add_to_underlay(self, rib: VrfRib, place: Source, group: RouteGroup) -> None:
        """Each switch has a route to every other. Those for prefixes that fill a block are followed as one."""
        noted = len(self.strays), len(self.from_outside)
        ways = self._add(rib, group.route(place, 0))
        if not ways or noted != (len(self.strays), len(self.from_outside)):
            for route in islice(group.routes(place), 1, None):
                self._add(rib, route)
            return
        via, origin = tuple(dict.fromkeys(target for target, _ in ways)), ways[0][1]
        if len(group.prefixes) <= 1:
            return
        for span, ends in _blocks(group.prefixes):
            path = (Hop("in the routing table", tuple([group.route(place, index).source for index in ends])),)
            rib.live.setdefault(RibRoute(span, "live", via, origin, True), path)
            if not span.exact:
                # Only an exact route hides a shorter one.
                rib.live.setdefault(RibRoute(exactly(span.prefix), "live", (), origin, True), path)

    def _add(self, rib: VrfRib, live: LiveRoute) -> list[_Way]:
        path = (Hop("in the routing table", (live.source,)),)
        span = or_longer(live.prefix) if live.by_rule else exactly(live.prefix)
        if LINK_LOCAL.covers(live.prefix):
            return []
        found: list[_Way] = []
        for hop in live.hops:
            found += self._follow(rib, live, hop)
        for via, origin in found:
            rib.live.setdefault(RibRoute(span, "live", (via,), origin, not live.by_rule), path)
        if not found:
            rib.live.setdefault(RibRoute(span, "live", (), rib, not live.by_rule), path)
        return found

    def _follow(self, rib: VrfRib, live: LiveRoute, hop: LiveHop) -> list[_Way]:
        if hop.vtep:
            if hop.vtep not in self._vteps:
                self.unknown_vteps.setdefault(hop.vtep, (live.source,))
            elif (hop.vtep, hop.vni) in self._bridged and (hop.vtep, hop.vni) not in self._by_vni:
                self.strays.append(live.source)
            return [(remote, remote) for remote in self._by_vni.get((hop.vtep, hop.vni), ())]
        l3_interface = rib.switch.l3_interfaces.get(hop.interface) if hop.interface else None
        if l3_interface is None:
            resolver = self._ribs.get(rib.switch, hop.egress_vrf or rib.vrf)
            if resolver is None or hop.interface:
                self.strays.append(live.source)
                return []
            return [(Recursive(resolver, hop.next_hop) if hop.next_hop else resolver, resolver)]
        egress = self._ribs.of(l3_interface)
        found: list[_Way] = [(l3_interface, egress)]
        if hop.next_hop is None:
            if is_for_hosts(live.prefix, l3_interface) or rib.underlay:
                return [(l3_interface, l3_interface)]
        else:
            routers, proven = self._next_hops.routers_at(egress, l3_interface, hop.next_hop)
            found += ((router, router) for router in routers)
            if proven:
                return found
        # In the underlay, a link-local next hop belongs to an unnumbered session, which the config accounts for.
        if rib.only_manages(l3_interface) or (rib.underlay and hop.next_hop and hop.next_hop.link_local):
            return [(l3_interface, l3_interface)]
        self.from_outside.append(FromOutside(rib, live.prefix, live.source))
        return [*found, (self._exits.setdefault((rib, l3_interface), Exit(rib, l3_interface, (live.source,))), rib)]


def _blocks(prefixes: tuple[Prefix, ...]) -> Iterator[tuple[Span, tuple[int, ...]]]:
    """Join prefixes of one family into blocks that they fill. Each comes with the indices of its first and its last."""
    family, bits = prefixes[0].family, BITS[prefixes[0].family]
    by_length: dict[int, dict[int, int]] = defaultdict(dict)
    for index, (_, first, length) in enumerate(prefixes):
        by_length[length][first >> bits - length] = index
    for length, indices in by_length.items():
        numbers, start = sorted(indices), 0
        while start < len(numbers):
            first, spare = numbers[start], 0
            # The numbers are distinct, so a block is full if its last one is in its place.
            while first % (size := 2 << spare) == 0 and numbers[start + size - 1 : start + size] == [first + size - 1]:
                spare += 1
            block, count = Prefix(family, first << bits - length, length - spare), 1 << spare
            yield Span(block, length, length), tuple(dict.fromkeys((indices[first], indices[first + count - 1])))
            start += count
