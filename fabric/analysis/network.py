"""The Ethernet fabric as a whole, before anyone says which port is whose."""

from collections.abc import Iterable

from fabric.analysis.forwarding import Forwarding
from fabric.analysis.links import find_links, host_names
from fabric.analysis.live import LiveTables
from fabric.analysis.peers import Peers
from fabric.analysis.routes import Propagation, overlay_rewriters
from fabric.analysis.segments import Segments
from fabric.analysis.switch import Switch
from fabric.analysis.tables import Tables
from fabric.model.device import Device, Port
from fabric.model.ip import FAMILIES


class Network:
    def __init__(
        self, devices: Iterable[Device], cables: Iterable[tuple[Port, Port]] = (), host_ports: Iterable[Port] = ()
    ) -> None:
        self.switches = switches = {device.name: Switch(device) for device in devices}
        self.links = find_links(switches, cables)
        self.linked = {end for link in self.links for end in (link.one, link.other)}
        self.tables = tables = Tables(switches)
        rewriters = overlay_rewriters(switches, tables)
        self.segments = Segments(switches, self.links, rewriters)
        self.peers = Peers(switches, tables, self.segments, {*host_ports, *_facing_others(switches)})
        propagation = Propagation(switches, tables, self.segments, self.peers, rewriters)
        self.live = LiveTables(switches, tables, self.peers)
        self.exits = [*propagation.exits, *self.live.exits]
        # EVPN peers and VTEPs that the snapshot lacks. They can join any tenants.
        self.overlay_exits = [*self.peers.overlay_exits, *self.segments.outside, *self.live.unknown_vteps.values()]
        self.forwarding = {family: Forwarding(tables, family) for family in FAMILIES}


def _facing_others(switches: dict[str, Switch]) -> list[Port]:
    names = host_names(switches)
    return [
        Port(switch.name, port)
        for switch in switches.values()
        for port, seen in switch.device.neighbors.items()
        if seen.device not in names and seen.device.partition(".")[0] not in names
    ]
