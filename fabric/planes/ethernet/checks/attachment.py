"""Whether each NIC is in its network: on the right segment, with a gateway that works."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain

from fabric.analysis.search import Hop, ReachabilitySearch
from fabric.findings.faults import Detail, Faults, within
from fabric.findings.rules import Rule
from fabric.intent.cabling import ARRAY_ROLE, Cable
from fabric.intent.design import GATEWAY, Network, NetworkMember, Tenant
from fabric.model import facts as f
from fabric.model import storage
from fabric.model.device import Port, Source
from fabric.model.ip import Ip
from fabric.planes.ethernet.analysis.network import EthernetFabric as Fabric
from fabric.planes.ethernet.analysis.switch import L2Node, L3Interface, PortVlan, SwitchIndex


@dataclass(frozen=True, slots=True, eq=False)
class NicPort:
    """One port of a NIC, as the switch really has it, with its working gateway in each family."""

    network: Network
    member: NetworkMember
    switch: SwitchIndex
    port_vlan: PortVlan
    l3_interfaces: dict[int, L3Interface]


class NicAttachments:
    """Finds each NIC on its switch ports, and adds to `faults` whatever keeps it out of its network."""

    def __init__(self, fabric: Fabric, faults: Faults) -> None:
        self._fabric, self._faults = fabric, faults
        self._l3_interfaces: dict[L2Node, list[L3Interface]] = defaultdict(list)
        for rib in fabric.tables.all:
            for l3_interface in rib.l3_interfaces:
                if l3_interface.active:
                    self._l3_interfaces[l3_interface.node].append(l3_interface)
        self._bond_of: dict[Port, int] = {}
        for number, ports in enumerate(fabric.shared_bonds):
            self._bond_of |= dict.fromkeys(ports, number)
        self._at_vtep: dict[Ip, list[SwitchIndex]] = defaultdict(list)
        for switch in fabric.switches.values():
            for address in switch.vteps:
                self._at_vtep[address].append(switch)

    def check(self, tenant: Tenant) -> list[NicPort]:
        """Records the faults of a tenant's networks, and returns the ports that are in them."""
        found = []
        for network in tenant.networks:
            nic_ports = self._find_ports(tenant.name, network)
            if not network.routed:
                self._check_segment(tenant.name, network, nic_ports)
            if network.has_gateway:
                for nic_port in nic_ports:
                    self._find_gateways(tenant.name, nic_port)
            self._check_pairs(tenant.name, network, nic_ports)
            found += nic_ports
        if tenant.policy.isolated:
            self._check_apart(tenant.name, found)
        return found

    def _check_apart(self, tenant: str, nic_ports: list[NicPort]) -> None:
        """Hosts in staging are one party, so a segment that two of them share is no leak by itself."""
        first: dict[L2Node, NicPort] = {}
        for nic_port in nic_ports:
            nic, switch = nic_port.member.nic, nic_port.switch
            ports = (cable.port for cable in nic.cables if cable.device == switch.name)
            for carrier in chain.from_iterable(map(switch.carriers, ports)):
                for port_vlan in switch.port_vlans[carrier]:
                    other = first.setdefault(self._fabric.segments.segment(port_vlan.node), nic_port)
                    if other.network is not nic_port.network:
                        what = f"{nic.label} and {other.member.nic.label} can exchange frames"
                        lines = port_vlan.sources + other.port_vlan.sources
                        self._faults[within(tenant, "l2", what, Rule.POLICY)] = Detail(lines)

    def _check_pairs(self, tenant: str, network: Network, nic_ports: list[NicPort]) -> None:
        """Switches that share a VTEP address each get the other's traffic, and must agree on their bonds."""
        behind_one = network.routed and network.kind != GATEWAY
        for switch in dict.fromkeys(nic_port.switch for nic_port in nic_ports):
            for peer in chain.from_iterable(self._at_vtep[address] for address in switch.vteps):
                if peer is not switch and (peer.name not in network.devices or behind_one):
                    what = f"{switch.name} shares its tunnel endpoint with {peer.name}, which is not its mlag_peer"
                    self._faults[within(tenant, "l2", what)] = Detail(peer.cite(*peer.all(f.VtepSource)))
        attached = {(nic_port.member.nic.label, nic_port.switch.name) for nic_port in nic_ports}
        for nic_port in nic_ports:
            nic = nic_port.member.nic
            bonds = {self._bond_of.get(port, port) for port in nic.carriers if (nic.label, port.device) in attached}
            if len(bonds) > 1:
                fault = within(tenant, "l2", f"the ports of {nic.label} are not one bond across their switches")
                self._faults[fault] = Detail(nic_port.port_vlan.sources)

    def _find_ports(self, tenant: str, network: Network) -> list[NicPort]:
        nic_ports = []
        for member in network.members:
            for cable in member.nic.cables:
                switch = self._fabric.switches.get(cable.device)
                # A device that was not read whole is reported as that, and not as lacking things.
                if switch is None or switch.device.gaps:
                    continue
                if port_vlan := _port_vlan(switch, network, member, cable):
                    nic_ports.append(NicPort(network, member, switch, port_vlan, {}))
                else:
                    fault = within(tenant, "l2", f"{member.nic.label} on {cable.end} is not in {network.name}")
                    self._faults[fault] = Detail(tuple(_port_lines(switch, cable.end, cable.carrier.name)))
        return nic_ports

    def _check_segment(self, tenant: str, network: Network, nic_ports: list[NicPort]) -> None:
        by_node = {nic_port.port_vlan.node: nic_port for nic_port in nic_ports}
        senders = {1 << index: node for index, node in enumerate(by_node)}
        seeds = ((node, bit, Hop("", ())) for bit, node in senders.items())
        reached = ReachabilitySearch[L2Node, Hop](seeds, self._fabric.segments.surely_forward).reached
        for node, nic_port in by_node.items():
            if reached[node].bit_count() < len(senders):
                cut_off = [sender for bit, sender in senders.items() if not reached[node] & bit]
                origins = (f"{sender.device} VLAN {sender.key}" for sender in cut_off)
                l2_vni = self._fabric.segments.l2_vnis.get(node)
                lines = nic_port.port_vlan.sources + nic_port.switch.cite(l2_vni.mapping if l2_vni else None)
                fault = within(tenant, "l2", f"{network.name} in VLAN {node.key} of {node.device} gets no frames")
                self._faults[fault] = Detail(lines, frozenset(origins))
            for mlag in nic_port.switch.all(f.Mlag):
                if not any(port_vlan.node == node for port_vlan in nic_port.switch.port_vlans.get(mlag.peer_link, ())):
                    fault = within(tenant, "l2", f"the MLAG peer link of {node.device} does not carry {network.name}")
                    self._faults[fault] = Detail(tuple(_port_lines(nic_port.switch, Port(node.device, mlag.peer_link))))
            if network.has_gateway:
                continue
            for l3_interface in self._l3_interfaces.get(node, ()):
                what = f"{network.name} must stay unrouted, and has a gateway on {node.device}"
                plane = storage.STORAGE if any(member.nic.role == ARRAY_ROLE for member in network.members) else None
                self._faults[within(tenant, plane, what, Rule.POLICY)] = Detail(l3_interface.sources)

    def _find_gateways(self, tenant: str, nic_port: NicPort) -> None:
        network, nodes = nic_port.network, [nic_port.port_vlan.node]
        if nic_port.switch.name in network.access:
            seeds = [(nic_port.port_vlan.node, 1, Hop("", ()))]
            nodes = list(ReachabilitySearch[L2Node, Hop](seeds, self._fabric.segments.surely_forward).reached)
        l3_interfaces = list(chain.from_iterable(self._l3_interfaces.get(node, ()) for node in nodes))
        for family, address in nic_port.member.addresses.items():
            gateway, length = network.gateway(address), network.subnet_length(address)
            l3_interface = next((candidate for candidate in l3_interfaces if _serves(candidate, gateway, length)), None)
            if l3_interface and (rib := self._fabric.tables.of(l3_interface)).declared and family in rib.forwards:
                nic_port.l3_interfaces[family] = l3_interface
            else:
                what = f"{network.name} has no working gateway {gateway}/{length} on {nic_port.switch.name}"
                self._faults[within(tenant, f"ipv{family}", what)] = Detail(
                    l3_interface.sources if l3_interface else nic_port.port_vlan.sources
                )


def _port_vlan(switch: SwitchIndex, network: Network, member: NetworkMember, cable: Cable) -> PortVlan | None:
    """The VLAN or routed link that a cable is sure to lead into, with the tag that the intent gives it."""
    tag = network.vlans[cable.device] if network.is_tagged_on(member.nic) else None
    kind = "wire" if network.routed else "vlan"
    if cable.carrier.name not in switch.carriers(cable.port):
        return None
    for port_vlan in switch.port_vlans[cable.carrier.name]:
        if port_vlan.sure and port_vlan.tag == tag and port_vlan.node.kind == kind:
            return port_vlan
    return None


def _serves(l3_interface: L3Interface, gateway: Ip, length: int) -> bool:
    for own in l3_interface.addresses:
        # A first-hop address has no subnet of its own, and lies in that of the interface.
        if own.address == gateway and own.kind == "virtual":
            return any(subnet == gateway.subnet(length) for subnet, _ in l3_interface.subnets())
        if own.address == gateway and own.length == length:
            if own.kind == "own":
                return True
            # An anycast gateway answers with the shared MAC, and in IPv6 from a link-local address.
            facts = l3_interface.switch.device.facts
            linked = gateway.family == 4 or f.IpEnabled(l3_interface.name, 6) in facts or f.AlwaysRoutes() in facts
            return linked and bool(l3_interface.switch.all(f.AnycastMac))
    return False


def _port_lines(switch: SwitchIndex, port: Port, carrier: str | None = None) -> list[Source]:
    names = {port.name, carrier}
    facts = [switch.interfaces.get(name or "") for name in sorted(names, key=str)]
    modes = (*switch.all(f.Shutdown), *switch.all(f.Switchport), *switch.all(f.RoutedPort))
    lines = switch.cite(*facts, *(fact for fact in modes if fact.interface in names))
    return list(lines) or [switch.device.absence(f"no interface {port.name}")]
