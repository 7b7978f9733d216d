"""The Ethernet fabric as a whole, before anyone says which port is whose.

`EthernetFabric` runs the stages of the analysis in order: cables, RIBs, layer 2, next hops, the underlay, BGP and IGP
neighbours, route origins, propagation, and last the routes that were read from the switches.
"""

from collections.abc import Iterable, Mapping
from itertools import chain

from fabric.model.device import Device, Port
from fabric.model.ip import FAMILIES
from fabric.planes.ethernet.analysis.forwarding import Forwarding
from fabric.planes.ethernet.analysis.igp import IgpAdjacencies
from fabric.planes.ethernet.analysis.links import SwitchLink, find_links, outsiders, shared_bonds
from fabric.planes.ethernet.analysis.listeners import open_listeners
from fabric.planes.ethernet.analysis.live import LiveTables
from fabric.planes.ethernet.analysis.next_hops import NextHops
from fabric.planes.ethernet.analysis.origins import Origins
from fabric.planes.ethernet.analysis.overlay import session_rewriters
from fabric.planes.ethernet.analysis.peers import OVERLAYS, UNICAST, Peers
from fabric.planes.ethernet.analysis.routes import Propagation
from fabric.planes.ethernet.analysis.segments import Segments
from fabric.planes.ethernet.analysis.switch import SwitchIndex
from fabric.planes.ethernet.analysis.tables import Exit, Ribs
from fabric.planes.ethernet.analysis.underlay import set_apart_routers


class EthernetFabric:
    """The links, L2 segments, sessions and routes of a fabric, each worked out from those before."""

    def __init__(
        self,
        devices: Iterable[Device],
        cables: Iterable[tuple[Port, Port] | SwitchLink] = (),
        host_ports: Iterable[Port] = (),
        others: Mapping[str, str] | None = None,
    ) -> None:
        """In an envelope, `others` names the other copy of each switch that is there twice."""
        self.switches = switches = {device.name: SwitchIndex(device) for device in devices}
        self.outsiders = outsiders(switches)
        edge = {*host_ports, *chain.from_iterable(self.outsiders.values())}
        self.links = find_links(switches, cables, edge)
        self.shared_bonds = shared_bonds(switches, self.links)
        self.tables = ribs = Ribs(switches)
        rewriters = session_rewriters(switches, ribs)
        self.segments = segments = Segments(switches, self.links, list(rewriters))
        next_hops = NextHops(switches, ribs, segments, self.links, edge, others or {})
        self.linked = next_hops.linked
        set_apart_routers(ribs, segments, next_hops)
        self.peers = Peers(switches, ribs, segments, next_hops)
        igps = IgpAdjacencies(switches, ribs, segments, next_hops)
        # Unnumbered ports of the underlay that were taken to lead to each other.
        self.guessed = [*self.peers.guessed, *igps.guessed]

        origins = Origins(switches, ribs, next_hops)
        for way_out, neighbor in self.peers.announcing:
            origins.from_outside(way_out, neighbor)
        for way_out in igps.exits:
            origins.from_outside(way_out, None)
        # Ranges from which a switch that the snapshot lacks could open a session.
        listeners = open_listeners(self.peers.listening, ribs, next_hops, origins.exits)
        for listener in listeners:
            if listener.neighbor.families & UNICAST:
                origins.from_outside(Exit(listener.table, None, listener.sources), listener.neighbor)
        self.open_listeners = [listener for listener in listeners if listener.neighbor.families & OVERLAYS]
        propagation = Propagation(switches, ribs, segments, self.peers, igps.adjacencies, rewriters)
        propagation.run(origins)
        self.exchange, self.leaks = propagation.exchange, propagation.leaks
        self.forged = self.exchange.forged

        self.live = LiveTables(switches, ribs, next_hops)
        self.exits = [*origins.exits, *self.live.exits]
        self.exits += (
            Exit(ribs.of(l3_interface), l3_interface, l3_interface.sources) for l3_interface in next_hops.suspects
        )
        # EVPN peers and VTEPs that the snapshot lacks. They can join any tenants.
        self.overlay_exits = [*self.peers.overlay_exits, *segments.outside, *self.live.unknown_vteps.values()]
        # A multicast group stays among the switches that were read unless the underlay goes on beyond them.
        if segments.multicast and (beyond := [way_out.sources for way_out in self.exits if way_out.table.underlay]):
            self.overlay_exits += (*beyond, *segments.multicast)
        self.forwarding = {family: Forwarding(ribs, family) for family in FAMILIES}
