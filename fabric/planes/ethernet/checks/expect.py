"""The intent in the analysis's terms: who is in which port. It comes from the cabling, not the compiler."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from fabric.analysis.parties import UNASSIGNED, Occupant, Parties
from fabric.intent.cabling import ARRAY_ROLE, GATEWAY_ROLE
from fabric.intent.design import Design, Tenant
from fabric.model.device import Device, Port
from fabric.model.ip import parse_prefix
from fabric.planes.ethernet import PLANE
from fabric.planes.ethernet.analysis.attachments import Attachments, by_ports
from fabric.planes.ethernet.analysis.envelope import Envelope
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.reach import EthernetReach
from fabric.planes.ethernet.checks import empty_networks


def network_of(design: Design, devices: Iterable[Device]) -> EthernetFabric:
    """Analyses the switches, with the links and the host ports of the cabling."""
    return EthernetFabric(PLANE.devices(devices), design.inventory.cabling.links, _host_ports(design))


def reach_in(design: Design, network: EthernetFabric, parties: Parties, apart: Mapping[Port, str]) -> EthernetReach:
    """Works out who reaches whom, with each port given to the owner of its host, or to its party in `apart`."""
    attached = by_ports(network, parties, *_occupants(design, apart))
    return EthernetReach(network, _with_sharing(design, empty_networks.attach(design, network, attached)))


def reach_of_any_mix(
    design: Design, old: EthernetFabric, new: EthernetFabric, parties: Parties, apart: Mapping[Port, str]
) -> EthernetReach:
    """Works out who may reach whom during a push, while each switch has either its old or its new config."""
    envelope = Envelope(old, new)
    network = envelope.network(design.inventory.cabling.links, _host_ports(design))
    ports, handoffs = _occupants(design, apart)
    port_copies, handoff_copies = {}, {}
    for port, occupant in ports.items():
        for copy in envelope.copies(port):
            port_copies[copy] = occupant
    for (port, tag), occupant in handoffs.items():
        for copy in envelope.copies(port):
            handoff_copies[copy, tag] = occupant
    return EthernetReach(network, _with_sharing(design, by_ports(network, parties, port_copies, handoff_copies)))


def _with_sharing(design: Design, attached: Attachments) -> Attachments:
    for name, tenant in design.tenants.items():
        for partner in tenant.partners:
            attached.sharing.append((name, partner.name))
            _offer(attached, tenant, partner.ours, partner.name)
            _offer(attached, design.tenants[partner.name], partner.theirs, name)
    # Until its push, an owner has the prefixes that it gives up, and nobody else can get them.
    for key, value in design.lock.retiring:
        if key.kind == "prefix" and (offered := attached.offered.get(key.owner)):
            offered[parse_prefix(value)] = set().union(*offered.values())
    return attached


def _offer(attached: Attachments, owner: Tenant, networks: frozenset[str], partner: str) -> None:
    offered = attached.offered.setdefault(owner.name, {})
    prefixes = list(owner.policy.sources)
    for network in owner.networks_named(networks):
        prefixes += network.subnets()
    for prefix in prefixes:
        offered.setdefault(prefix, set()).add(partner)


def _host_ports(design: Design) -> list[Port]:
    ports: list[Port] = []
    for nic in design.inventory.cabling.nics():
        ports += (cable.end for cable in nic.cables)
    return ports


def _occupants(
    design: Design, apart: Mapping[Port, str]
) -> tuple[dict[Port, Occupant], dict[tuple[Port, int], Occupant]]:
    """Who is in each host port, and who is behind each tag on the ports of gateways and arrays."""
    cabling = design.inventory.cabling
    holders = design.inventory.holders
    open_to: dict[Port, dict[int | None, frozenset[str] | None]] = defaultdict(dict)
    routes_on: dict[Port, set[int | None]] = defaultdict(set)
    handoffs: dict[tuple[Port, int], Occupant] = {}
    for name, tenant in design.tenants.items():
        for network in tenant.networks:
            allowed = tenant.open_to(network)
            for member in network.members:
                for cable in member.nic.cables:
                    tag = network.vlans[cable.device] if network.is_tagged_on(member.nic) else None
                    open_to[cable.end][tag] = allowed
                    if network.bgp:
                        routes_on[cable.end].add(tag)
                    # Any other tag on the port of a gateway or an array is no tenant's.
                    if tag and member.nic.role in (GATEWAY_ROLE, ARRAY_ROLE):
                        label = f"{cable.host}, the {member.nic.role} of {name}"
                        handoffs[cable.end, tag] = Occupant(name, label, ((tag, frozenset()),), frozenset([tag]))
    ports = {}
    for nic in cabling.nics():
        if nic.role == GATEWAY_ROLE:
            continue
        label = f"{nic.label} of {holders.get(nic.label, 'no tenant')}"
        for cable in nic.cables:
            party = (apart and apart.get(cable.carrier)) or holders.get(nic.label, UNASSIGNED)
            tags = open_to[cable.end] if any(names is not None for names in open_to[cable.end].values()) else {}
            ports[cable.end] = Occupant(party, label, tuple(tags.items()), frozenset(routes_on.get(cable.end, ())))
    return ports, handoffs
