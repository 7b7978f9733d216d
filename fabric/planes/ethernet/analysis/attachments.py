"""Where each party is plugged into Ethernet.

`verify` places them by the ports that the intent names, and `audit` by the names of VRFs.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fabric.analysis.parties import STRANGER, UNASSIGNED, UNDERLAY, Occupant, Parties
from fabric.analysis.search import Hop
from fabric.model import facts as f
from fabric.model.device import Port
from fabric.model.ip import Prefix
from fabric.model.text import natural
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.segments import tap
from fabric.planes.ethernet.analysis.switch import L2Node, L3Interface, SwitchIndex
from fabric.planes.ethernet.analysis.tables import VrfRib

# In an audit, only its name tells a VRF for in-band management from a tenant's that has a management port.
_MANAGEMENT_VRF = re.compile(r"mgmt|manage|oob", re.IGNORECASE)


class PartyAttachment(NamedTuple):
    """A place where a party's frames enter the fabric and leave it."""

    party: int
    node: L2Node
    hop: Hop
    # Which of those that its party shares with may deliver here. None is all of them.
    open_to: frozenset[str] | None = None


@dataclass(slots=True)
class Attachments:
    """The places where the parties' frames enter the fabric, and the RIBs and wires that are theirs."""

    parties: Parties
    all: list[PartyAttachment] = field(default_factory=list)
    # RIBs that are a party's by their name alone.
    named_tables: dict[VrfRib, int] = field(default_factory=dict)
    # The wires to gateways that are trusted to keep tenants apart, and to hosts that speak BGP, each with its tenant.
    trusted: dict[L2Node, int] = field(default_factory=dict)
    # The parties that may exchange routed packets, in pairs.
    sharing: list[tuple[str, str]] = field(default_factory=list)
    # For a party that shares only some prefixes: each of them, with the parties that may deliver to it.
    offered: dict[str, dict[Prefix, set[str]]] = field(default_factory=dict)

    def attach(self, party: str, node: L2Node, hop: Hop, open_to: frozenset[str] | None = None) -> None:
        """Plug a party in at an L2 node."""
        self.all.append(PartyAttachment(self.parties.add(party), node, hop, open_to))


def by_ports(
    network: EthernetFabric,
    parties: Parties,
    ports: Mapping[Port, Occupant],
    handoffs: Mapping[tuple[Port, int], Occupant],
) -> Attachments:
    """Place each party by the switch ports that the intent gives it.

    `handoffs` are the tags on which a trusted gateway serves one tenant each.
    """
    attached = Attachments(parties)
    handoff_ports = {port for port, _ in handoffs}
    for switch in network.switches.values():
        for name, port_vlans in switch.port_vlans.items():
            cables = _cables(switch, name)
            occupants = _occupants(network, switch, name, cables, ports)
            for port_vlan in port_vlans:
                served = [
                    handoffs[port, port_vlan.tag]
                    for port in cables
                    if port_vlan.tag and (port, port_vlan.tag) in handoffs
                ]
                for occupant in served or occupants:
                    hop = Hop(occupant.label, port_vlan.sources)
                    attached.attach(occupant.party, port_vlan.node, hop, occupant.open_at(port_vlan.tag))
                    if port_vlan.tag in occupant.routes_on:
                        attached.trusted[port_vlan.node] = parties.bit[occupant.party]
        _attach_open_gateway_ports(attached, network, switch, handoff_ports)
        for l3_interface in switch.l3_interfaces.values():
            if l3_interface.active and (
                network.tables.of(l3_interface).underlay or l3_interface.interface.kind == "management"
            ):
                attached.attach(UNDERLAY, l3_interface.node, Hop("the underlay", l3_interface.sources))
        for mirror in _taps(switch):
            cables = _cables(switch, mirror.interface)
            for party, label, *_ in _occupants(network, switch, mirror.interface, cables, ports) or [_stranger(cables)]:
                attached.attach(party, tap(switch, mirror.interface), Hop(label, switch.cite(mirror)))
        _attach_vteps(attached, switch)
    trust_segments(attached, network)
    attached.named_tables = {rib: parties.bit[UNDERLAY] for rib in network.tables.all if rib.underlay}
    return attached


def trust_segments(attached: Attachments, network: EthernetFabric) -> None:
    """A host that speaks BGP in a VLAN may peer with any leaf of that VLAN."""
    vlans = {network.segments.segment(node): party for node, party in attached.trusted.items() if node.kind == "vlan"}
    if not vlans:
        return
    for l3_interface in network.tables.l3_interfaces():
        if party := vlans.get(network.segments.segment(l3_interface.node)):
            attached.trusted[l3_interface.node] = party


def _attach_open_gateway_ports(
    attached: Attachments, network: EthernetFabric, switch: SwitchIndex, handoff_ports: set[Port]
) -> None:
    """A gateway is trusted with its tenants' tags. Linux also routes what it sends untagged, in the underlay."""
    meant = {fact.interface for fact in switch.all(f.TagsOnly)}
    meant.update(fact.interface for fact in switch.all(f.Neighbor) if fact.interface)
    for l3_interface in switch.l3_interfaces.values():
        if (
            l3_interface.interface.kind not in ("port", "bond")
            or not l3_interface.active
            or l3_interface.addresses
            or l3_interface.name in meant
        ):
            continue
        if network.tables.of(l3_interface).underlay and not handoff_ports.isdisjoint(
            _cables(switch, l3_interface.name)
        ):
            attached.attach(
                UNASSIGNED, l3_interface.node, Hop("untagged, from a gateway or an array", l3_interface.sources)
            )


def _cables(switch: SwitchIndex, name: str) -> list[Port]:
    members = (member for member in switch.members.get(name, ()) if member not in switch.shut)
    return [Port(switch.name, port) for port in (name, *members)]


def _stranger(cables: list[Port]) -> Occupant:
    return Occupant(STRANGER, f"{cables[0].name} is not in the cabling")


def _occupants(
    network: EthernetFabric, switch: SwitchIndex, name: str, cables: list[Port], ports: Mapping[Port, Occupant]
) -> list[Occupant]:
    known = list(dict.fromkeys(ports[port] for port in cables if port in ports))
    if cables[0] in network.linked or cables[0] in ports:
        return known
    # A bond with no member that is up leads nowhere.
    members = cables[1:] if switch.interfaces.get(name, f.Interface(name, "port")).kind == "bond" else cables
    unknown = [port for port in members if port not in ports]
    return [*known, _stranger(unknown)] if unknown else known


def _taps(switch: SwitchIndex) -> Iterator[f.Mirror]:
    """Yield the destinations of mirror sessions whose ports are up."""
    for mirror in switch.all(f.Mirror):
        if mirror.role == "destination" and mirror.interface not in switch.shut:
            yield mirror


def _attach_vteps(attached: Attachments, switch: SwitchIndex) -> None:
    for l3_interface in switch.vtep_interfaces:
        if l3_interface.active:
            sources = l3_interface.sources + switch.cite(f.VtepSource(l3_interface.name))
            attached.attach(UNDERLAY, l3_interface.node, Hop("a tunnel endpoint", sources))


def by_vrf_names(network: EthernetFabric, parties: Parties) -> Attachments:
    """Place the parties for an audit, which has no intent: VRFs of one name are one tenant."""
    attached = Attachments(parties)
    kinds: dict[str, set[str]] = defaultdict(set)
    for rib in network.tables.all:
        kinds[rib.vrf] |= {l3_interface.interface.kind for l3_interface in rib.l3_interfaces} - {"loopback"}
    party_of = {vrf: UNDERLAY if kinds[vrf] == {"management"} else vrf for vrf in sorted(kinds, key=natural)}
    for party in party_of.values():
        parties.add(party)
    for rib in network.tables.all:
        # The default VRF of a router that is apart from the underlay is whoever's is plugged into it.
        if rib.underlay or rib.vrf != f.DEFAULT_VRF:
            attached.named_tables[rib] = parties.bit[party_of[rib.vrf]]

    labels: dict[L2Node, list[str]] = defaultdict(list)
    for l3_interface in filter(_names_its_segment, network.tables.l3_interfaces()):
        if l3_interface.interface.kind == "management" and not _MANAGEMENT_VRF.search(l3_interface.vrf):
            labels[l3_interface.node].append(UNDERLAY)
            attached.attach(UNDERLAY, l3_interface.node, Hop("a management port", l3_interface.sources))
        elif network.tables.of(l3_interface) in attached.named_tables:
            labels[l3_interface.node].append(party_of[l3_interface.vrf])
            attached.attach(
                party_of[l3_interface.vrf],
                l3_interface.node,
                Hop(f"hosts of VRF {l3_interface.vrf}", l3_interface.sources),
            )
    # A VLAN with no gateway on this switch belongs to the VRF that routes its VNI elsewhere, if one does.
    l2_vnis = network.segments.l2_vnis
    routed = {
        (l2_vni.mapping.vni, network.segments.segment(node)) for node, l2_vni in l2_vnis.items() if node in labels
    }
    for node, l2_vni in l2_vnis.items():
        if node not in labels and (l2_vni.mapping.vni, network.segments.segment(node)) not in routed:
            labels[node].append(f"vni:{l2_vni.mapping.vni}")
            attached.attach(labels[node][0], node, l2_vni.hop(f"hosts of VLAN {l2_vni.mapping.vlan}"))
    for switch in network.switches.values():
        for mirror in _taps(switch):
            own: list[str] = []
            for port_vlan in switch.port_vlans.get(mirror.interface, ()):
                own += labels.get(port_vlan.node, ())
            for party in own or [STRANGER]:
                attached.attach(party, tap(switch, mirror.interface), Hop("the mirror's port", switch.cite(mirror)))
        _attach_vteps(attached, switch)
    return attached


def _names_its_segment(l3_interface: L3Interface) -> bool:
    """Every interface is in the default VRF until it is moved, so there it must route to count."""
    return (
        l3_interface.active
        if l3_interface.vrf == f.DEFAULT_VRF
        else l3_interface.up or l3_interface.interface.kind == "svi"
    )
