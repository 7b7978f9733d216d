"""Where one port's frames and packets get to, by the same search that `verify` runs for whole tenants."""

from functools import cached_property
from typing import NamedTuple

from fabric.analysis.search import Hop, Path, ReachabilitySearch
from fabric.model import facts as f
from fabric.model.ip import Ip
from fabric.model.packets import Interval
from fabric.planes.ethernet.analysis.acls import whole_family
from fabric.planes.ethernet.analysis.forwarding import PacketRange, Why, describe
from fabric.planes.ethernet.analysis.network import EthernetFabric as Fabric
from fabric.planes.ethernet.analysis.switch import L2Node, L3Interface
from fabric.planes.ethernet.analysis.tables import Exit, Outside, VrfRib
from fabric.planes.ethernet.checks.delivery import links_out
from fabric.planes.ethernet.explain.nics import NicInNetwork


class PacketPath(NamedTuple):
    """A routed path: its hops, the L3 interfaces at its two ends, and the destinations that take it."""

    path: Path
    first: L3Interface
    last: L3Interface
    destinations: Interval


class PathSearch:
    """Follows the frames and packets of one NIC. With `sure`, it goes only by what must work."""

    def __init__(
        self, fabric: Fabric, backward: dict[L2Node, list[tuple[L2Node, Hop]]], nic_end: NicInNetwork, sure: bool
    ) -> None:
        self._fabric, self._backward, self.nic_end, self._sure = fabric, backward, nic_end, sure
        self._seeds = [
            (cabled_vlan.port_vlan.node, 1, nic_end.hop(cabled_vlan))
            for cabled_vlan in nic_end.cabled_vlans
            if cabled_vlan.port_vlan.sure or not sure
        ]
        self._speaks = ReachabilitySearch[L2Node, Hop](
            self._seeds, fabric.segments.surely_forward if sure else fabric.segments.forward
        )
        self._sent: dict[tuple[int, bool], ReachabilitySearch[PacketRange, Why]] = {}

    @cached_property
    def _hears(self) -> ReachabilitySearch[L2Node, Hop]:
        taps = [] if self._sure else [(node, 1, hop) for node, hop in self.nic_end.taps]
        return ReachabilitySearch[L2Node, Hop]([*self._seeds, *taps], lambda node: self._backward.get(node, ()))

    @cached_property
    def l3_interfaces(self) -> list[L3Interface]:
        """The L3 interfaces that route the NIC's packets, those of its own switches first."""
        found = (l3_interface for l3_interface in self._fabric.tables.l3_interfaces() if l3_interface.active)
        order = {node: index for index, node in enumerate(self._speaks.reached)}
        return sorted(
            (l3_interface for l3_interface in found if l3_interface.node in order),
            key=lambda l3_interface: order[l3_interface.node],
        )

    def bridged(self, other: "PathSearch") -> Path:
        """Return the layer 2 path to the other's port, or an empty one if there is none."""
        ends = [(node, hop) for node, _, hop in other._seeds]
        if not self._sure:
            ends += other.nic_end.taps
        for node, hop in ends:
            if node in self._speaks.reached:
                return (*self._speaks.trace(node, 1), hop)
        return ()

    def _send(self, family: int, past_ports: bool) -> ReachabilitySearch[PacketRange, Why]:
        if (family, past_ports) not in self._sent:
            # A host can hand packets to any gateway on its segment, and surely gets only to that of its own switch.
            own = {node for node, _, _ in self._seeds}
            seeds = (
                (l3_interface, 1, whole_family(family))
                for l3_interface in self.l3_interfaces
                if l3_interface.node in own or not self._sure
            )
            self._sent[family, past_ports] = self._fabric.forwarding[family].send(seeds, self._sure, past_ports)
        return self._sent[family, past_ports]

    def _arrivals(self, family: int, address: Ip | None, past_ports: bool) -> list[PacketRange]:
        reached = self._send(family, past_ports).reached
        return [packets for packets in reached if address is None or packets.first <= address.value <= packets.last]

    def _path(self, family: int, packets: PacketRange, past_ports: bool) -> tuple[Path, L3Interface]:
        first, *rest = self._send(family, past_ports).trace(packets, 1)
        assert isinstance(first, L3Interface)
        return (*self._speaks.trace(first.node, 1), *describe([first, *rest])), first

    def routed(self, other: "PathSearch", family: int, address: Ip | None, past_ports: bool) -> PacketPath | None:
        """Return the shortest way of packets for an address, or with None for any, to the other's port."""
        found = []
        for packets in self._arrivals(family, address, past_ports):
            if isinstance(packets.at, L3Interface) and packets.at.node in other._hears.reached:
                path, first = self._path(family, packets, past_ports)
                path += tuple(reversed(other._hears.trace(packets.at.node, 1)))
                found.append(PacketPath(path, first, packets.at, (packets.first, packets.last)))
        return min(found, key=lambda route: len(route.path), default=None)

    def routed_out(self, gateway: "PathSearch", address: Ip) -> Path:
        """Return the shortest way by which packets for an address leave over a gateway's link, or an empty one."""
        found = []
        for packets in self._arrivals(address.family, address, past_ports=True):
            for link in links_out(packets.at):
                if link.node in gateway._hears.reached:
                    path, _ = self._path(address.family, packets, past_ports=True)
                    found.append((*path, *reversed(gateway._hears.trace(link.node, 1))))
        return min(found, key=len, default=())

    def astray(
        self, family: int, address: Ip | None, past_ports: bool
    ) -> tuple[VrfRib | L3Interface | Exit | None, Path]:
        """Return where packets for an address get furthest, with the way there."""
        arrivals = self._arrivals(family, address, past_ports)
        kinds = (Exit, L3Interface, VrfRib) if address else (VrfRib,)
        for kind in kinds:
            for packets in arrivals:
                at = packets.at.exits[0] if isinstance(packets.at, Outside) else packets.at
                if isinstance(at, Exit | L3Interface | VrfRib) and isinstance(at, kind):
                    return at, self._path(family, packets, past_ports)[0]
        return None, ()

    def port_lines(self) -> Path:
        """Return the config lines of the NIC's VLANs; or, where its ports carry none, the lines of the ports."""
        if self._seeds:
            return tuple(hop for _, _, hop in self._seeds[:2])
        found = []
        for cable in self.nic_end.nic.cables:
            if switch := self._fabric.switches.get(cable.device):
                names = cable.port, cable.carrier.name
                modes = (*switch.all(f.Shutdown), *switch.all(f.Switchport), *switch.all(f.RoutedPort))
                stated = [fact for fact in modes if fact.interface in names]
                lines = switch.cite(switch.interfaces.get(cable.port), *stated)
                found.append(Hop(self.nic_end.label, lines or (switch.device.absence(f"no interface {cable.port}"),)))
        return tuple(found)
