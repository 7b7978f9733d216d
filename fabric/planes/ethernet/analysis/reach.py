"""Who reaches whom on Ethernet, who holds whose routes, and the path behind each answer.

This joins the fabric to the parties that are plugged into it. Each of the planes `l2`, `ipv4` and `ipv6` takes one
search for all parties, and a path is built only when a finding asks for it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from operator import or_

from fabric.analysis.flows import Flows
from fabric.analysis.parties import STRANGER, UNDERLAY
from fabric.analysis.search import Hop, Path, ReachabilitySearch, bits
from fabric.model.ip import FAMILIES, Prefix
from fabric.model.packets import Interval
from fabric.planes.ethernet.analysis.acls import whole_family
from fabric.planes.ethernet.analysis.attachments import Attachments
from fabric.planes.ethernet.analysis.forwarding import PacketRange, Why, describe, explain
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.switch import L2Node, L3Interface
from fabric.planes.ethernet.analysis.tables import Exit, ImportedRoutes, Outside, RibRoute, VrfRib

ETHERNET = ("l2", "ipv4", "ipv6")


class EthernetReach:
    """Sends every party's frames and packets through the fabric.

    For each plane, `delivers` says whose traffic gets to whom, and `holds` says who has a route to whom. `exits` has
    the parties whose packets get to each router outside the snapshot.
    """

    def __init__(self, network: EthernetFabric, attached: Attachments) -> None:
        self.network, self.attached, self.parties = network, attached, attached.parties
        seeds = [(at.node, at.party, at.hop) for at in attached.all]
        # Each party's places that only some of its partners may deliver to, with those partners. Each has a bit.
        zones: dict[tuple[int, int], int] = {}
        closed = []
        for party, node, hop, open_to in attached.all:
            if open_to is not None:
                allowed = party | self._mask(open_to)
                closed.append((node, zones.setdefault((party, allowed), 1 << len(zones)), hop))
        self._zones = {bit: zone for zone, bit in zones.items()}
        self._offered: dict[int, list[tuple[Prefix, int]]] = {}
        for name, prefixes in attached.offered.items():
            offers = [(prefix, self._mask(partners)) for prefix, partners in prefixes.items()]
            self._offered[self.parties.bit[name]] = offers
        self._offering = sum(self._offered)
        backward = network.segments.reversed_edges()
        # For each node: the parties whose frames get there, and those that its frames get to.
        self._speaks = ReachabilitySearch[L2Node, Hop](seeds, network.segments.forward)
        self._hears = ReachabilitySearch[L2Node, Hop](seeds, lambda node: backward.get(node, ()))
        self._zones_hearing = ReachabilitySearch[L2Node, Hop](closed, lambda node: backward.get(node, ()))
        self._owners = {rib: self._on_interfaces(rib, self.speakers) for rib in network.tables.all}
        self._served = {rib: self._on_interfaces(rib, self.hearers) for rib in network.tables.all}
        self._trusted_links = self._find_trusted_links()
        self.exits: dict[Exit, int] = {way_out: self._owners[way_out.table] for way_out in network.exits}
        self.delivers = {plane: Flows() for plane in ETHERNET}
        # The deliveries that end in a network, or at an address, which is not shared with the sender.
        self.intrudes = {plane: Flows() for plane in ETHERNET}
        self.holds = {plane: Flows() for plane in ETHERNET}
        self._bridge()
        for family in FAMILIES:
            self._route(family)
        self._find_foreign_routes()
        self._find_foreign_tunnels()
        self._find_routes_from_outside()
        for way_out, link in self._trusted_links.items():
            if way_out.l3_interface is None:
                self.exits[way_out] &= ~attached.trusted[link.node]

    def _mask(self, names: Iterable[str]) -> int:
        return sum(self.parties.bit.get(name, 0) for name in names)

    def speakers(self, node: L2Node) -> int:
        """Return the parties whose frames get to a node."""
        return self._speaks.reached.get(node, 0)

    def hearers(self, node: L2Node) -> int:
        """Return the parties that a node's frames get to."""
        return self._hears.reached.get(node, 0)

    def owners(self, rib: VrfRib) -> int:
        """Return the parties whose packets the RIB gets first-hand."""
        return self._owners[rib]

    def _find_trusted_links(self) -> dict[Exit, L3Interface]:
        """The exits that lead to a trusted gateway, or to a tenant's own hosts, each with a link that it is on."""
        trusted, found = self.attached.trusted, {}
        if not trusted:
            return {}
        for way_out in self.network.exits:
            if way_out.l3_interface and way_out.l3_interface.node in trusted:
                found[way_out] = way_out.l3_interface
        for way_out, neighbor in self.network.peers.announcing:
            if neighbor.listen and way_out.l3_interface is None:
                links = [link for link in way_out.table.l3_interfaces if _overlaps(link, neighbor.listen)]
                parties = {trusted.get(link.node) for link in links if link.active}
                if len(parties) == 1 and None not in parties:
                    found[way_out] = next(link for link in links if link.active)
        return found

    def _on_interfaces(self, rib: VrfRib, parties_at: Callable[[L2Node], int]) -> int:
        owners = self.attached.named_tables.get(rib, 0)
        for l3_interface in rib.l3_interfaces:
            if l3_interface.active:
                owners |= parties_at(l3_interface.node)
        return owners

    def _from(self, sender: int, node: L2Node) -> Path:
        return tuple(self._speaks.trace(node, sender)) if self.speakers(node) & sender else ()

    def _bridge(self) -> None:
        for party, node, hop, _ in self.attached.all:
            self.delivers["l2"].add(self.speakers(node), party, partial(self._bridged_path, node, hop))

    def _bridged_path(self, node: L2Node, last: Hop, sender: int, receiver: int) -> Path:
        return (*self._from(sender, node), last)

    def _senders(self, family: int) -> Iterator[tuple[L3Interface, int, Interval]]:
        """Yield each L3 interface with the parties that can hand it packets, for any destination."""
        stranger, underlay = self.parties.bit[STRANGER], self.parties.bit[UNDERLAY]
        for rib, owners in self._owners.items():
            # An unknown port that is in the underlay already, such as an uplink, is part of it.
            ignored = stranger if owners & underlay else 0
            for l3_interface in rib.l3_interfaces:
                if l3_interface.active:
                    yield l3_interface, self.speakers(l3_interface.node) & ~ignored, whole_family(family)

    def _route(self, family: int) -> None:
        sent = self.network.forwarding[family].send(self._senders(family))
        delivers = self.delivers[f"ipv{family}"]
        leaving: dict[Outside, int] = defaultdict(int)
        for packets, senders in sent.reached.items():
            at = packets.at
            if isinstance(at, Exit):
                self.exits[at] |= senders
                if link := self._trusted_links.get(at):
                    self._deliver(family, sent, packets, senders, link.node)
            elif isinstance(at, Outside):
                if senders & ~leaving[at]:
                    for link in filter(None, map(self._trusted_links.get, at.exits)):
                        self._deliver(family, sent, packets, senders, link.node)
                leaving[at] |= senders
            elif isinstance(at, L3Interface):
                self._deliver(family, sent, packets, senders, at.node)
            # Entering the underlay's RIB is enough: it knows every tunnel endpoint.
            elif isinstance(at, VrfRib) and at.underlay:
                delivers.add(
                    senders, self.attached.named_tables[at], partial(self._routed_path, sent, packets, None, 0)
                )
        for outside, senders in leaving.items():
            for way_out in outside.exits:
                self.exits[way_out] |= senders

    def _deliver(
        self, family: int, sent: ReachabilitySearch[PacketRange, Why], packets: PacketRange, senders: int, node: L2Node
    ) -> None:
        """Record that packets leave a switch at a node, and get to whoever hears that."""
        delivers, intrudes = self.delivers[f"ipv{family}"], self.intrudes[f"ipv{family}"]
        if delivers.is_new(senders, receivers := self.hearers(node)):
            delivers.add(senders, receivers, partial(self._routed_path, sent, packets, node, 0))
        for zone in bits(self._zones_hearing.reached.get(node, 0)):
            party, allowed = self._zones[zone]
            if senders & ~allowed:
                intrudes.add(senders & ~allowed, party, partial(self._routed_path, sent, packets, node, zone))
        # Packets for an address that the receiver does not share may be meant for a third party.
        for party in bits(receivers & self._offering):
            unasked = senders & ~party
            for prefix, allowed in self._offered[party]:
                if prefix.family == family and prefix.first <= packets.first and packets.last <= prefix.last:
                    unasked &= ~allowed
            intrudes.add(unasked, party, partial(self._routed_path, sent, packets, node, 0))

    def _routed_path(
        self,
        sent: ReachabilitySearch[PacketRange, Why],
        packets: PacketRange,
        node: L2Node | None,
        zone: int,
        sender: int,
        receiver: int,
    ) -> Path:
        whys = sent.trace(packets, sender)
        start = self._from(sender, whys[0].node) if isinstance(whys[0], L3Interface) else ()
        hears = self._zones_hearing if zone else self._hears
        end = reversed(hears.trace(node, zone or receiver)) if node else ()
        return (*start, *describe(whys), *end)

    def _whose(self, origin: VrfRib | L3Interface) -> int:
        if isinstance(origin, VrfRib):
            return self._served[origin]
        return self.hearers(origin.node) or self._served[self.network.tables.of(origin)]

    def _holdings(self) -> Iterator[tuple[int, list[VrfRib], VrfRib | ImportedRoutes, RibRoute]]:
        viewers: dict[ImportedRoutes, list[VrfRib]] = defaultdict(list)
        for rib, owners in self._owners.items():
            if owners:
                yield from ((owners, [rib], rib, route) for route in (*rib.routes, *rib.live))
                if rib.view:
                    viewers[rib.view].append(rib)
                for table in rib.leaked:
                    viewers[table].append(rib)
        for view, ribs in viewers.items():
            owners = reduce(or_, (self._owners[rib] for rib in ribs))
            yield from ((owners, ribs, view, route) for route in view.routes)

    def _find_foreign_routes(self) -> None:
        for owners, ribs, holder, route in self._holdings():
            flows, origin = self.holds[f"ipv{route.span.prefix.family}"], self._whose(route.origin)
            if flows.is_new(owners, origin):
                flows.add(owners, origin, partial(self._holding_path, ribs, holder, route))

    def _find_foreign_tunnels(self) -> None:
        """A live route that the configs predict is in no RIB. It leads to a whole VRF, whoever else is in that."""
        for rib, entries in self.network.live.tunnelled.items():
            owners = self._owners[rib]
            if not owners:
                continue
            for place, group, landings in entries:
                flows = self.holds[f"ipv{group.prefixes[0].family}"]
                for origin in map(self._whose, landings):
                    if flows.is_new(owners, origin):
                        path = (Hop("in the routing table", (group.route(place, 0).source,)),)
                        flows.add(owners, origin, partial(_fixed, path))

    def _holding_path(
        self, ribs: list[VrfRib], holder: VrfRib | ImportedRoutes, route: RibRoute, sender: int, _: int
    ) -> Path:
        rib = next(viewer for viewer in ribs if self._owners[viewer] & sender)
        return explain(rib, holder, route)

    def _find_routes_from_outside(self) -> None:
        """Another party's subnet that arrives through an exit shows that the two meet out there."""
        arrived = self.network.live.from_outside
        if not arrived:
            return
        with_exits = reduce(or_, self.exits.values(), 0)
        connected: dict[Prefix, list[L3Interface]] = defaultdict(list)
        for rib in self.network.tables.all:
            for subnet, l3_interface in rib.subnets.items():
                connected[subnet].append(l3_interface)
        for rib, prefix, source in arrived:
            l3_interfaces = connected.get(prefix, [])
            # Tenants may overlap, so a subnet that the RIB's own party has too shows nothing.
            if not any(self._whose(l3_interface) & self._owners[rib] for l3_interface in l3_interfaces):
                for l3_interface in l3_interfaces:
                    path = Hop("in the routing table, from outside", (source,)), Hop("connected", l3_interface.sources)
                    self.holds[f"ipv{prefix.family}"].add(
                        self._owners[rib], self._whose(l3_interface) & with_exits, partial(_fixed, path)
                    )


def _overlaps(l3_interface: L3Interface, prefix: Prefix) -> bool:
    return any(subnet.covers(prefix) or prefix.covers(subnet) for subnet, _ in l3_interface.subnets())


def _fixed(path: Path, sender: int, receiver: int) -> Path:
    return path
