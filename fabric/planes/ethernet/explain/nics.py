"""A host's NICs, each in its networks and on the VLANs that its switch port really carries."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fabric.analysis.search import Hop
from fabric.explain.hosts import AskedHost, owner
from fabric.intent.cabling import ARRAY_ROLE, Cable, Nic
from fabric.intent.design import GATEWAY, Design, Network, NetworkMember, Tenant
from fabric.model import facts as f
from fabric.model.ip import Ip
from fabric.planes.ethernet.analysis.network import EthernetFabric as Fabric
from fabric.planes.ethernet.analysis.segments import tap
from fabric.planes.ethernet.analysis.switch import L2Node, PortVlan, SwitchIndex


class CabledVlan(NamedTuple):
    """A VLAN or a routed interface that a cable really gets on its switch."""

    switch: SwitchIndex
    interface: str
    port_vlan: PortVlan


@dataclass(frozen=True, slots=True, eq=False)
class NicInNetwork:
    """A NIC in one network of the intent; or, with no network, on the VLANs that the intent does not give it."""

    label: str
    nic: Nic
    tenant: Tenant | None
    network: Network | None
    addresses: dict[int, Ip]
    cabled_vlans: list[CabledVlan]
    # The mirror sessions that it hears.
    taps: list[tuple[L2Node, Hop]]

    @property
    def is_gateway(self) -> bool:
        """Whether the NIC is a gateway's."""
        return bool(self.network and self.network.kind == GATEWAY)

    @property
    def is_array(self) -> bool:
        """Whether the NIC is a storage array's."""
        return self.nic.role == ARRAY_ROLE

    @property
    def group(self) -> str:
        """The host's group in its tenant, or "" if it has no tenant."""
        return group_of(self.tenant, self.nic.host) if self.tenant else ""

    def hop(self, cabled_vlan: CabledVlan) -> Hop:
        """Return the step of a path between the NIC and one of its VLANs."""
        return Hop(self.label, cabled_vlan.port_vlan.sources)


def group_of(tenant: Tenant, host: str) -> str:
    """Return the name of a host's group, or the tenant's name if the host is in none."""
    return next((group.name for group in tenant.policy.groups if host in group.hosts), tenant.name)


def nics_in_networks(design: Design, fabric: Fabric, host: AskedHost) -> list[NicInNetwork]:
    """Return each NIC of a host once for each of its networks, and once more if its ports carry other VLANs."""
    memberships = list(_memberships(design, host))
    found = []
    for nic in host.nics:
        own = [(tenant, network, member) for tenant, network, member in memberships if member.nic.label == nic.label]
        left: list[CabledVlan] = []
        taps: list[tuple[L2Node, Hop]] = []
        for cable in nic.cables:
            left += _cabled_vlans(fabric, cable)
            taps += _taps(fabric, cable)
        for tenant, network, member in own:
            cabled_vlans = [vlan for vlan in left if vlan.port_vlan.tag == _tag(network, nic, vlan.switch)]
            left = [cabled_vlan for cabled_vlan in left if cabled_vlan not in cabled_vlans]
            label = f"{nic.label} ({_which(tenant, network, nic)})" if len(own) > 1 else nic.label
            found.append(NicInNetwork(label, nic, tenant, network, member.addresses, cabled_vlans, taps))
        if left or not own:
            label = f"{nic.label} (other VLANs)" if own else nic.label
            found.append(NicInNetwork(label, nic, owner(design, nic.label), None, {}, left, taps))
    return found


def _memberships(design: Design, host: AskedHost) -> Iterator[tuple[Tenant, Network, NetworkMember]]:
    for tenant in design.tenants.values():
        for network in tenant.networks:
            for member in network.members:
                # A host that is kept from its tenant stays a member, with no cables.
                if member.nic.host == host.name and member.nic.cables:
                    yield tenant, network, member


def _which(tenant: Tenant, network: Network, nic: Nic) -> str:
    """A gateway or an array serves several tenants, whose networks may have the same names."""
    if network.kind == GATEWAY and network.announce is None:
        return tenant.name
    return f"{tenant.name}/{network.name}" if network.kind == GATEWAY or nic.role == ARRAY_ROLE else network.name


def _tag(network: Network, nic: Nic, switch: SwitchIndex) -> int | None:
    return network.vlans[switch.name] if network.is_tagged_on(nic) else None


def _cabled_vlans(fabric: Fabric, cable: Cable) -> list[CabledVlan]:
    switch = fabric.switches.get(cable.device)
    if switch is None:
        return []
    found = []
    for interface in switch.carriers(cable.port):
        found += [CabledVlan(switch, interface, port_vlan) for port_vlan in switch.port_vlans[interface]]
    return found


def _taps(fabric: Fabric, cable: Cable) -> list[tuple[L2Node, Hop]]:
    switch = fabric.switches.get(cable.device)
    if switch is None or cable.port in switch.shut:
        return []
    names = cable.port, switch.bond_of.get(cable.port)
    found = []
    for mirror in switch.all(f.Mirror):
        if mirror.role == "destination" and mirror.interface in names:
            found.append((tap(switch, mirror.interface), Hop(f"{cable.host}:{cable.nic}", switch.cite(mirror))))
    return found
