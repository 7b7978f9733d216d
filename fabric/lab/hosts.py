"""The lab's hosts as the intent has them: their interfaces, their addresses, and who should reach whom."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

from fabric.analysis.parties import UNASSIGNED
from fabric.intent.cabling import ARRAY_ROLE, GATEWAY_ROLE, Nic
from fabric.intent.design import Design, Network, NetworkMember
from fabric.lab.topology import host_interfaces

LINK_LOCAL = "link-local"
# A host answers for an address only on the NIC that has it, and takes packets from any source.
SYSCTLS = {
    "ipv4/conf/all/arp_ignore": "1",
    "ipv4/conf/all/rp_filter": "0",
    "ipv4/conf/default/rp_filter": "0",
    "ipv4/ip_forward": "0",
    "ipv6/conf/all/accept_dad": "0",
    "ipv6/conf/default/accept_dad": "0",
}


@dataclass(frozen=True, slots=True)
class LabNic:
    """One NIC in one network, or the NIC of a host that has no owner."""

    owner: str
    nic: Nic
    # The NIC's own interface, which is a bond if the switch's is one.
    interface: str
    network: Network | None = None
    member: NetworkMember | None = None

    @property
    def tag(self) -> int | None:
        """Its VLAN ID, if its frames are tagged."""
        network = self.network
        return network.vlans[self.nic.cables[0].device] if network and network.is_tagged_on(self.nic) else None

    @property
    def device(self) -> str:
        """The Linux device that has its addresses."""
        return f"{self.interface}.{self.tag}" if self.tag else self.interface

    @property
    def label(self) -> str:
        """Its name in the probe's report."""
        return f"{self.nic.label}.{self.tag}" if self.tag else self.nic.label

    @property
    def addresses(self) -> dict[str, str]:
        """Its address in each family."""
        if self.member is None:
            return {}
        return {f"ipv{family}": str(address) for family, address in self.member.addresses.items()}

    @property
    def gateways(self) -> dict[str, str]:
        """Its default gateway in each family."""
        if self.member is None or self.network is None or not self.network.has_gateway:
            return {}
        return {f"ipv{family}": str(self.network.gateway(own)) for family, own in self.member.addresses.items()}


class Hosts:
    """The NICs of all lab hosts, which are the ends that the probe sends between."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._cables = host_interfaces(design.inventory)
        self.ends: list[LabNic] = []
        for name, tenant in design.tenants.items():
            for network in tenant.networks:
                for member in network.members:
                    if member.nic.cables:
                        self.ends.append(LabNic(name, member.nic, self._interface(member.nic), network, member))
        used = {end.nic for end in self.ends}
        idle = (nic for nic in design.inventory.cabling.nics() if nic not in used and nic.role != GATEWAY_ROLE)
        self.ends += (LabNic(UNASSIGNED, nic, self._interface(nic)) for nic in idle)

    def _interface(self, nic: Nic) -> str:
        first = self._cables[nic.cables[0]]
        return first.replace("eth", "bond") if nic.cables[0].bond else first

    def listeners(self) -> dict[tuple[str, str], LabNic]:
        """Whose each interface of each host is. A gateway is each tenant's only on that tenant's tag."""
        found = {(end.nic.host, end.device): end for end in self.ends}
        for end in self.ends:
            if end.nic.role in (GATEWAY_ROLE, ARRAY_ROLE):
                continue
            for name in (end.interface, *(self._cables[cable] for cable in end.nic.cables)):
                found.setdefault((end.nic.host, name), end)
        return found

    def commands(self, host: str) -> Iterator[str]:
        """Yield the `ip -batch` lines that configure a host which has no bonds and no VLAN devices yet."""
        for nic in self._design.inventory.cabling.hosts[host]:
            interface, members = self._interface(nic), [self._cables[cable] for cable in nic.cables]
            for name in members:
                yield f"link set {name} down"
                yield f"address flush dev {name}"
            if interface not in members:
                yield f"link add {interface} type bond"
                yield from (f"link set {name} master {interface}" for name in members)
            yield f"link set {interface} up"
        for metric, end in enumerate((end for end in self.ends if end.nic.host == host), 1):
            if end.tag:
                yield f"link add link {end.interface} name {end.device} up type vlan id {end.tag}"
            if end.member:
                for family, address in end.member.addresses.items():
                    length = end.network.subnet_length(address) if end.network else 0
                    options = " nodad" if family == 6 else ""
                    yield f"address add {address}/{length} dev {end.device}{options}"
            # Each socket is bound to its interface, so it uses that interface's default.
            for gateway in end.gateways.values():
                yield f"route add default via {gateway} dev {end.device} metric {metric}"

    def expected(self) -> Iterator[tuple[int, str, int]]:
        """The deliveries that the intent asks for, by the numbers of their ends."""
        for (first, one), (second, other) in permutations(enumerate(self.ends), 2):
            if one.network and other.network and one.nic.host != other.nic.host and self._allows_all(one, other):
                bridged = one.network is other.network and not one.network.routed
                if bridged and not self._design.tenants[one.owner].policy.segmented:
                    yield first, LINK_LOCAL, second
                if bridged or (one.gateways and other.gateways and self._routes(one, other)):
                    yield from ((first, family, second) for family in one.addresses if family in other.addresses)

    def _allows_all(self, one: LabNic, other: LabNic) -> bool:
        """Whether no rule limits the traffic between two ends. The probe uses one port, which rules do not name."""
        tenant = self._design.tenants[one.owner]
        policy, partner = tenant.policy, tenant.partner(other.owner)
        groups = {group.name for group in policy.groups if one.nic.host in group.hosts or other.nic.host in group.hosts}
        return len(groups) < 2 and not (partner and tenant.is_limited(partner))

    def _routes(self, one: LabNic, other: LabNic) -> bool:
        assert one.network
        assert other.network
        tenant = self._design.tenants[one.owner]
        if tenant.fabrics.get(one.nic.cables[0].device) != tenant.fabrics.get(other.nic.cables[0].device):
            return False
        if one.owner == other.owner:
            return True
        if partner := tenant.partner(other.owner):
            return one.network.name in partner.ours and other.network.name in partner.theirs
        served = self._design.tenants[other.owner].partner(one.owner)
        # A service that lists its ports only answers.
        return bool(
            served and not served.ports and one.network.name in served.theirs and other.network.name in served.ours
        )
