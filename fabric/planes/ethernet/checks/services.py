"""Which faults on a shared service's Ethernet ports cost the tenants that use it."""

from dataclasses import replace

from fabric.findings.faults import Faults
from fabric.findings.finding import Finding
from fabric.findings.rules import Rule
from fabric.intent.design import Design, Tenant
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.checks.attachment import NicAttachments, NicPort


class ServicePorts:
    """The ports of the shared services that have users. They are judged once, and count for all who use them."""

    def __init__(self, design: Design, network: EthernetFabric) -> None:
        self._filtered: set[str] = set()
        faults: Faults = {}
        attachment = NicAttachments(network, faults)
        for name in dict.fromkeys(service for _, service in design.service_users):
            # A fault in the service's management or storage network costs its users nothing.
            service = design.tenants[name]
            served = tuple(part for part in service.networks if part.shareable)
            nic_ports = attachment.check(replace(service, networks=served))
            if not service.policy.guarded and any(_is_filtered(network, nic_port) for nic_port in nic_ports):
                self._filtered.add(name)
        self._detached = {(fault.owner, fault.plane) for fault in faults}

    def cut_off_by(self, finding: Finding) -> bool:
        """Whether a finding takes a service's host out of its users' reach, or is drift that may drop their packets.

        Unless a service lists its ports, the intent gives it no ACL, so its users feel such drift.
        """
        if finding.rule == Rule.DRIFT:
            return finding.sender in self._filtered
        own = finding.rule == Rule.MISSING and finding.sender == finding.receiver
        return own and (finding.sender, finding.plane) in self._detached


def serves(user: Tenant, plane: str) -> bool:
    """Whether a tenant has a network that reaches its services on `l2`, `ipv4` or `ipv6`."""
    planes: set[str] = set()
    for network in user.networks:
        if any(partner.is_service and network.name in partner.ours for partner in user.partners):
            planes.update(f"ipv{family}" for family in network.prefixes)
    return plane in planes or (plane == "l2" and bool(planes))


def _is_filtered(network: EthernetFabric, nic_port: NicPort) -> bool:
    """Whether an ACL on the host's port or gateway does anything but permit all."""
    acls = network.tables.acls[nic_port.switch.name]
    ports = [port.name for port in nic_port.member.nic.carriers if port.device == nic_port.switch.name]
    for family, l3_interface in nic_port.l3_interfaces.items():
        for interface in (*ports, l3_interface.name):
            for first, *_ in (acls.acl(interface, family, "in"), acls.acl(interface, family, "out")):
                if not (first.permit and first.whole and first.destination.length == 0):
                    return True
    return False
