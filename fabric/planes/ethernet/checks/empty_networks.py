"""Networks and tenants that have no host yet. A path to them is a leak all the same, and must not go unseen."""

from collections.abc import Iterator

from fabric.analysis.search import Hop
from fabric.intent.design import Design, Tenant
from fabric.planes.ethernet.analysis.attachments import Attachments
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.switch import SwitchIndex


def attach(design: Design, network: EthernetFabric, attached: Attachments) -> Attachments:
    """Attaches each tenant to the VLANs and L3 interfaces of its empty networks, which stand in for hosts."""
    for name, tenant in design.tenants.items():
        for vacant in tenant.networks:
            if vacant.bgp and not vacant.routed:
                # Its leaves listen even while every host of it is withheld.
                for switch in _read(network, vacant.devices):
                    attached.trusted[switch.vlan(vacant.vlans[switch.name])] = attached.parties.bit[name]
            if vacant.members:
                continue
            for switch in _read(network, vacant.devices):
                vlan = vacant.vlans[switch.name]
                lines = switch.cite(switch.vnis.get(vlan)) or (switch.device.absence(f"VLAN {vlan}"),)
                attached.attach(name, switch.vlan(vlan), Hop(f"{vacant.name} of {name}", lines), tenant.open_to(vacant))
        if not _routes_no_host(tenant):
            continue
        for switch in _read(network, tenant.switches):
            for l3_interface in switch.l3_interfaces.values():
                if l3_interface.vrf == tenant.vrf and l3_interface.active:
                    attached.attach(name, l3_interface.node, Hop(f"the VRF of {name}", l3_interface.sources))
    return attached


def _read(network: EthernetFabric, names: tuple[str, ...]) -> Iterator[SwitchIndex]:
    return (network.switches[name] for name in names if name in network.switches)


def _routes_no_host(tenant: Tenant) -> bool:
    return not any(network.members and network.has_gateway for network in tenant.networks)
