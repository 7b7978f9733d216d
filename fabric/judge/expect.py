"""The intent in the analysis's terms: who is in which port. It comes from the cabling, not the compiler."""

from collections.abc import Iterable

from fabric.analysis.network import Network
from fabric.analysis.parties import UNASSIGNED, Occupant, by_ports
from fabric.analysis.reach import Reach
from fabric.intent.cabling import GATEWAY_ROLE
from fabric.intent.design import Design
from fabric.intent.layout import GATEWAY
from fabric.model.device import Device, Port


def reach_of(design: Design, devices: Iterable[Device]) -> Reach:
    cabling = design.inventory.cabling
    holders = {host: name for name, owner in design.inventory.owners.items() for host in owner.spec.hosts}
    ports = {
        cable.end: Occupant(holders.get(nic.host, UNASSIGNED), f"{nic.label} of {holders.get(nic.host, 'no tenant')}")
        for nic in cabling.nics()
        if nic.role != GATEWAY_ROLE
        for cable in nic.cables
    }
    handoffs: dict[tuple[Port, int], Occupant] = {
        (cable.end, network.vlans[cable.device]): Occupant(name, f"{member.nic.host}, the gateway of {name}")
        for name, tenant in design.tenants.items()
        for network in tenant.networks
        if network.kind == GATEWAY
        for member in network.members
        for cable in member.nic.cables
    }
    edge = [cable.end for nic in cabling.nics() for cable in nic.cables]
    network = Network(devices, cabling.links, edge)
    return Reach(network, by_ports(network, design.tenants, ports, handoffs))


def sharing(design: Design) -> list[tuple[str, str]]:
    return [(name, service) for name, tenant in design.tenants.items() for service in tenant.uses]
