"""The Ethernet fabric as a whole, before anyone says which port is whose."""

from collections.abc import Iterable, Mapping

from fabric.analysis.forwarding import Forwarding
from fabric.analysis.links import Link, find_links, outsiders, shared_bonds
from fabric.analysis.live import LiveTables
from fabric.analysis.origins import Origins
from fabric.analysis.peers import Peers
from fabric.analysis.routes import Propagation, overlay_rewriters
from fabric.analysis.segments import Segments
from fabric.analysis.switch import Switch
from fabric.analysis.tables import Tables
from fabric.model.device import Device, Port
from fabric.model.ip import FAMILIES


class Network:
    def __init__(
        self,
        devices: Iterable[Device],
        cables: Iterable[tuple[Port, Port] | Link] = (),
        host_ports: Iterable[Port] = (),
        others: Mapping[str, str] | None = None,
    ) -> None:
        """In an envelope, `others` names the other copy of each switch that is there twice."""
        self.switches = switches = {device.name: Switch(device) for device in devices}
        self.outsiders = outsiders(switches)
        edge = {*host_ports, *(port for ports in self.outsiders.values() for port in ports)}
        self.links = find_links(switches, cables, edge)
        self.linked = {end for link in self.links if not link.claimed for end in (link.one, link.other)}
        self.shared_bonds = shared_bonds(switches, self.links)
        self.tables = tables = Tables(switches)
        rewriters = overlay_rewriters(switches, tables)
        self.segments = Segments(switches, self.links, rewriters)
        self.peers = Peers(switches, tables, self.segments, edge, self.linked, others or {})
        origins = Origins(switches, tables, self.peers)
        Propagation(switches, tables, self.segments, self.peers, rewriters).run(origins)
        self.live = LiveTables(switches, tables, self.peers)
        self.exits = [*origins.exits, *self.live.exits]
        # EVPN peers and VTEPs that the snapshot lacks. They can join any tenants.
        self.overlay_exits = [*self.peers.overlay_exits, *self.segments.outside, *self.live.unknown_vteps.values()]
        self.forwarding = {family: Forwarding(tables, family) for family in FAMILIES}
