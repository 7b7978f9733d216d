"""Who is at the other end of a BGP session, an IGP adjacency or a next hop; or that nobody we see is."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from fabric.analysis.segments import Segments
from fabric.analysis.spread import Groups
from fabric.analysis.switch import Leg, Node, Switch
from fabric.analysis.tables import Exit, Table, Tables
from fabric.model import facts as f
from fabric.model.device import Port, Sources
from fabric.model.ip import Ip, Prefix

OVERLAYS = frozenset(("evpn", "vpn4", "vpn6"))
UNICAST = frozenset(("ipv4", "ipv6"))
# Stands for all EVPN speakers that we cannot see.
_OUTSIDE = ""


class Speaker(NamedTuple):
    table: Table
    neighbor: f.Neighbor

    @property
    def asn(self) -> int | None:
        return self.neighbor.local_as or self.table.switch.asn

    @property
    def sources(self) -> Sources:
        return self.table.switch.cite(self.neighbor)

    def accepts(self, other: "Speaker") -> bool:
        own = self.neighbor.other_as and self.asn is not None and self.asn == other.asn
        return self.neighbor.remote_as in (None, other.asn) and not own


class Peers:
    def __init__(
        self,
        switches: dict[str, Switch],
        tables: Tables,
        segments: Segments,
        edge: set[Port],
        linked: set[Port],
        others: Mapping[str, str],
    ) -> None:
        """`linked` ports are known to lead to a switch of the snapshot, and `edge` ports to something else."""
        self._switches, self._tables, self._segments = switches, tables, segments
        self._edge, self._linked, self._others = edge, linked, others
        # Sessions between the underlay's own tables are left out: it is modelled as a whole.
        self.sessions: dict[tuple[Speaker, Speaker], None] = {}
        self.adjacencies: list[tuple[Leg, Leg]] = []
        # Each exit that may bring routes in, with its session if it is BGP.
        self.announcing: list[tuple[Exit, f.Neighbor | None]] = []
        self.overlay_exits: list[Sources] = []
        self.guessed: list[Sources] = []
        self.listening: list[Sources] = []
        self._evpn: Groups[str] = Groups()
        self._index()
        self._resolve_bgp()
        self._resolve_igp()

    def evpn_group(self, switch: Switch) -> str:
        """The same for switches that surely exchange EVPN routes, or whose peers we cannot see."""
        return self._evpn.find(switch.name)

    def routers_at(self, table: Table, leg: Leg | None, address: Ip) -> list[Table]:
        """The tables that may own a next hop: on the leg's segment, or else in a VRF of the same name."""
        legs = self._on_segment.get((self._segments.segment(leg.node), address), []) if leg else []
        if not self._surely(legs) and not (leg and self._faces_edge(leg)):
            owners = (each for each in self._owners.get(address, ()) if each.vrf == table.vrf)
            # Many interfaces of one switch, and all anycast gateways, may share a link-local address.
            legs = legs + [
                x for x in owners if not address.link_local or (x.switch is not table.switch and x.node.kind == "wire")
            ]
        lookalikes = self.lookalikes_at(leg, address) if leg and legs and not self._surely(legs) else []
        return list(dict.fromkeys((*map(self._tables.of, legs), *lookalikes)))

    def _surely(self, found: Iterable[Leg | Table]) -> bool:
        """Whether one of them is there in every mix. If not, what stands in for them counts too."""
        names = {each.switch.name for each in found}
        return any(self._others.get(name, name) in names for name in names)

    def lookalikes_at(self, leg: Leg, address: Ip) -> list[Table]:
        """Tables of other VRFs that have this address in the leg's own subnet: a cable that we do not know of."""
        subnets = {subnet for subnet, _ in leg.subnets()} if not self._faces_edge(leg) else set()
        owners = (x for x in self._owners.get(address, ()) if any(subnet in subnets for subnet, _ in x.subnets()))
        return [self._tables.of(each) for each in owners if each.vrf != leg.vrf]

    def _faces_edge(self, leg: Leg) -> bool:
        port = leg.interface.parent or leg.name
        return any(Port(leg.switch.name, name) in self._edge for name in (port, *leg.switch.members.get(port, ())))

    def _index(self) -> None:
        self._owners: dict[Ip, list[Leg]] = defaultdict(list)
        self._on_segment: dict[tuple[Node, Ip], list[Leg]] = defaultdict(list)
        self._own_addresses: dict[Table, set[Ip]] = defaultdict(set)
        self._speakers: list[Speaker] = []
        self._by_address: dict[Table, dict[Ip, Speaker]] = defaultdict(dict)
        self._listeners: dict[Table, list[Speaker]] = defaultdict(list)
        self._unnumbered: dict[Node, list[Speaker]] = defaultdict(list)
        for table in self._tables.all:
            for leg in (leg for leg in table.legs if leg.up):
                for each in leg.addresses:
                    self._on_segment[self._segments.segment(leg.node), each.address].append(leg)
                    if each.kind == "own":
                        self._owners[each.address].append(leg)
                    # Linux opens sessions from an anycast address too.
                    if each.kind == "own" or leg.switch.all(f.AlwaysRoutes):
                        self._own_addresses[table].add(each.address)
        for switch in self._switches.values():
            if switch.device.gaps:
                self._evpn.join(switch.name, _OUTSIDE)
            for neighbor in switch.all(f.Neighbor):
                home = self._tables.get(switch, neighbor.vrf)
                if home is None or not neighbor.families:
                    continue
                self._speakers.append(speaker := Speaker(home, neighbor))
                if neighbor.listen:
                    self._listeners[home].append(speaker)
                elif neighbor.address:
                    self._by_address[home][neighbor.address] = speaker
                if neighbor.interface and (link := switch.legs.get(neighbor.interface)):
                    self._unnumbered[self._segments.segment(link.node)].append(speaker)

    def _resolve_bgp(self) -> None:
        self._answered: set[Speaker] = set()
        unresolved: list[tuple[Speaker, Leg]] = []
        for speaker in self._speakers:
            neighbor = speaker.neighbor
            if neighbor.interface:
                leg = speaker.table.switch.legs.get(neighbor.interface)
                if leg and leg.up and not self._resolve_unnumbered(speaker, leg):
                    unresolved.append((speaker, leg))
            elif neighbor.address:
                self._resolve_numbered(speaker, neighbor.address)
        self._guess(unresolved)
        for listeners in self._listeners.values():
            for speaker in listeners:
                if speaker.table.underlay and speaker in self._answered:
                    self.listening.append(speaker.sources)
                else:
                    self._leave(speaker, None)

    def _answering(self, table: Table, caller: Speaker) -> list[Speaker]:
        addresses, neighbors = self._own_addresses[caller.table], self._by_address[table]
        found = [neighbors[address] for address in sorted(neighbors.keys() & addresses)]
        return found or [
            each
            for each in self._listeners.get(table, ())
            if each.neighbor.listen and any(map(each.neighbor.listen.holds, addresses))
        ]

    def _resolve_numbered(self, speaker: Speaker, address: Ip) -> None:
        table = speaker.table
        leg = table.leg_toward(address)
        adjacent = self._on_segment.get((self._segments.segment(leg.node), address), []) if leg else []
        near = [each for each in self.routers_at(table, leg, address) if each is not table]
        peers = [peer for each in near for peer in self._answering(each, speaker)]
        if not self._surely(x.table for x in peers) and not self._surely(adjacent):
            # A session between VRFs, over a loop cable or a link that we do not know of.
            others = dict.fromkeys(map(self._tables.of, self._owners.get(address, ())))
            answering = (peer for each in others if each is not table for peer in self._answering(each, speaker))
            peers += [peer for peer in answering if peer.accepts(speaker) and speaker.accepts(peer)]
        for peer in peers:
            self._connect(speaker, peer)
        if near and not peers and (adjacent or table.underlay):
            # The peer is here and does not answer, so the session is down; unless we lack its lines.
            if any(each.switch.device.gaps for each in near):
                self._evpn.join(table.switch.name, _OUTSIDE)
        elif not peers:
            self._leave(speaker, leg)

    def _resolve_unnumbered(self, speaker: Speaker, leg: Leg) -> bool:
        peers = [x for x in self._unnumbered[self._segments.segment(leg.node)] if x.table is not speaker.table]
        if not self._surely(x.table for x in peers) and speaker.neighbor.address:
            owners = dict.fromkeys(map(self._tables.of, self._owners.get(speaker.neighbor.address, ())))
            peers += [x for each in owners if each is not speaker.table for x in self._answering(each, speaker)]
        for peer in peers:
            self._connect(speaker, peer)
        if not peers and self._faces_edge(leg):
            self._leave(speaker, leg)
            return True
        return bool(peers) or (leg.node.kind == "wire" and leg.node in self._segments.edges)

    def _guess(self, unresolved: list[tuple[Speaker, Leg]]) -> None:
        """With no cabling and no LLDP, take an unnumbered peer for any of ours that would fit."""
        candidates: dict[tuple[str, int | None], dict[object, Speaker]] = defaultdict(dict)
        for speaker, _ in unresolved:
            alike = speaker.table, replace(speaker.neighbor, address=None, interface=None)
            for asn in (speaker.asn, None):
                candidates[speaker.table.vrf, asn].setdefault(alike, speaker)
        for speaker, leg in unresolved:
            fitting = candidates[speaker.table.vrf, speaker.neighbor.remote_as].values()
            peers = [x for x in fitting if x.table.switch is not speaker.table.switch and x.accepts(speaker)]
            peers = [x for x in peers if speaker.accepts(x)]
            for peer in peers:
                self._connect(speaker, peer)
            if peers:
                self.guessed.append(speaker.sources)
            else:
                self._leave(speaker, leg)

    def _connect(self, one: Speaker, other: Speaker) -> None:
        self._answered.add(other)
        if not (one.table.underlay and other.table.underlay):
            self.sessions[one, other] = self.sessions[other, one] = None
        agree = all(x.accepts(y) and not x.neighbor.between_domains for x, y in ((one, other), (other, one)))
        if agree and all("evpn" in x.neighbor.families and x.neighbor.sends_targets for x in (one, other)):
            self._evpn.join(one.table.switch.name, other.table.switch.name)

    def _leave(self, speaker: Speaker, leg: Leg | None) -> None:
        if speaker.neighbor.families & OVERLAYS:
            self.overlay_exits.append(speaker.sources)
            self._evpn.join(speaker.table.switch.name, _OUTSIDE)
        if speaker.neighbor.families & UNICAST and not speaker.table.only_manages(leg):
            self.announcing.append((Exit(speaker.table, leg, speaker.sources), speaker.neighbor))

    def _resolve_igp(self) -> None:
        legs = [
            leg
            for switch in self._switches.values()
            for adjacency in switch.all(f.IgpAdjacency)
            if (leg := switch.legs.get(adjacency.interface)) and leg.active and leg.interface.kind != "management"
        ]
        meeting: dict[object, list[Leg]] = defaultdict(list)
        for leg in legs:
            for place in self._places(leg):
                meeting[place].append(leg)
        # Whatever is in a port that leads to no switch of ours may speak the IGP too.
        open_segments = {
            self._segments.segment(lane.node)
            for switch in (self._switches.values() if legs else ())
            for port, lanes in switch.lanes.items()
            for lane in lanes
            if Port(switch.name, port) not in self._linked
        }
        for leg in legs:
            table, segment = self._tables.of(leg), self._segments.segment(leg.node)
            places = list(self._places(leg))
            alone = not any(self._tables.of(x) is not table for place in places for x in meeting[place])
            unnumbered_underlay = table.underlay and not leg.subnets()
            if alone or (segment in open_segments and not unnumbered_underlay):
                sources = leg.sources + leg.switch.cite(f.IgpAdjacency(leg.name))
                self.announcing.append((Exit(table, leg, sources), None))
            peers = dict.fromkeys(x for place in ([segment] if table.underlay else places) for x in meeting[place])
            self.adjacencies += (
                (leg, x) for x in peers if self._tables.of(x) is not table and (not table.underlay or x.vrf != leg.vrf)
            )

    def _places(self, leg: Leg) -> Iterable[Node | tuple[str, Prefix | None]]:
        """Where a leg may meet others: its segment, and its subnets, or else any unnumbered link."""
        yield self._segments.segment(leg.node)
        if not self._faces_edge(leg):
            yield from ((leg.vrf, subnet) for subnet, _ in leg.subnets())
            if leg.vrf == f.DEFAULT_VRF and not leg.subnets():
                yield leg.vrf, None
