"""What a switch's kernel holds. iproute2's JSON, ifupdown2's stanzas and the twin all describe it in these terms."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from fabric.model.device import Source
from fabric.model.facts import DEFAULT_VRF, Fact
from fabric.model.ip import EVERYTHING, Ip, Prefix

NOWHERE = Source("", "", None, "")
DEFAULT_MTU = 1500
MAIN, LOCAL, DEFAULT, VRFS = "254", "255", "253", "l3mdev"
UNDERLAY_TABLES = (MAIN, LOCAL, DEFAULT)
DISCARDING = ("blackhole", "unreachable", "prohibit")
# FRR takes the top byte for a distance of 255, so any default of its own wins.
LAST_METRIC = 4278198272
L3MDEV_ACCEPT = "net.ipv4.udp_l3mdev_accept"
TCP_L3MDEV_ACCEPT = "net.ipv4.tcp_l3mdev_accept"
FORWARDING = ("net.ipv4.ip_forward", "net.ipv6.conf.all.forwarding")
SYSCTLS = (L3MDEV_ACCEPT, TCP_L3MDEV_ACCEPT, *FORWARDING)
# The tables that ifupdown2 lets a VRF have.
VRF_TABLES = range(1001, 5000)

AnyKey = TypeVar("AnyKey")


@dataclass(slots=True)
class KernelLink:
    """A link is one network device. `kind` is the kernel's word for it, or `port` for a NIC."""

    name: str
    source: Source = NOWHERE
    kind: str = "port"
    up: bool = True
    master: str | None = None
    parent: str | None = None
    # The tag of a VLAN device, the VNI of a VXLAN device, or the table of a VRF.
    number: int | None = None
    addresses: dict[tuple[Ip, int], Source] = field(default_factory=dict)
    # The far ends of point-to-point addresses.
    peers: list[Ip] = field(default_factory=list)
    mtu: int = DEFAULT_MTU
    mac: str | None = None
    tags_only: bool = False
    vlan_aware: bool = False
    pvid: int | None = None
    # Each VLAN that the link is in, and whether it leaves untagged.
    vlans: dict[int, bool] = field(default_factory=dict)
    vlan_source: Source | None = None
    local: Ip | None = None
    udp_port: int | None = None
    # Whether the tunnel takes each packet's mark along.
    gbp: bool = False
    # None stands for any endpoint: the device learns, or floods to a multicast group.
    floods: list[Ip | None] = field(default_factory=list)
    # Whether it learns from packets, on a switch that is only read.
    learns: bool = False


class NextHop(NamedTuple):
    """A next hop is one path of a route: out of a device, and through a gateway if it has one."""

    device: str
    gateway: Ip | None = None
    onlink: bool = False


class KernelTableRoute(NamedTuple):
    """A route in one of the kernel's tables, which is named by its number. `kind` is the route's type."""

    prefix: Prefix
    table: str
    kind: str = "unicast"
    metric: int = 0
    hops: tuple[NextHop, ...] = ()

    @property
    def closes(self) -> bool:
        """Whether it ends every lookup in its table. Without one, the kernel goes on to the underlay's."""
        return self.kind in DISCARDING and self.prefix.length == 0


class IpRule(NamedTuple):
    """A rule that sends every packet to one table."""

    family: int
    priority: int
    table: str


class PolicyRule(NamedTuple):
    """A rule that sends some packets to a table. What else it asks of a packet is taken to hold."""

    prefix: Prefix
    arriving_on: str | None
    table: str
    source: Source


class RelayProcess(NamedTuple):
    """A DHCP relay that fabctl runs for one interface, in the VRF of its servers."""

    interface: str
    vrf: str
    servers: tuple[Ip, ...]
    # The relay VLAN's interface. In IPv4 the servers answer to its address.
    via: str | None = None
    # The interface's address that names its link, in IPv6.
    link_address: Ip | None = None

    @property
    def family(self) -> int:
        return self.servers[0].family

    @property
    def key(self) -> tuple[str, int]:
        """What no two relays of a switch share."""
        return self.interface, self.family


def last_resort(family: int, table: str) -> KernelTableRoute:
    """Return the unreachable default route that keeps a VRF's lookups from going on to the underlay's table."""
    return KernelTableRoute(EVERYTHING[family], table, "unreachable", LAST_METRIC)


# As they are once ifupdown2 has made a VRF.
USUAL_RULES = (
    IpRule(4, 1000, VRFS),
    IpRule(4, 32765, LOCAL),
    IpRule(4, 32766, MAIN),
    IpRule(6, 1000, VRFS),
    IpRule(6, 32765, LOCAL),
    IpRule(6, 32766, MAIN),
    IpRule(4, 32767, DEFAULT),
)


@dataclass(slots=True)
class State:
    """The state is all that fabctl reads or changes in one switch's kernel."""

    links: dict[str, KernelLink] = field(default_factory=dict)
    # The routes that neither the kernel nor a routing daemon made.
    routes: dict[KernelTableRoute, Source] = field(default_factory=dict)
    rules: dict[IpRule, Source] = field(default_factory=lambda: dict.fromkeys(USUAL_RULES, NOWHERE))
    policy_rules: list[PolicyRule] = field(default_factory=list)
    sysctls: dict[str, tuple[int, Source]] = field(default_factory=dict)
    # Whether fabctl's nftables table is there. None if that was not read.
    filtered: bool | None = False
    # The ACLs and the tag of each port that has an nftables table of fabctl's.
    tables: dict[str, dict[Fact, Source]] = field(default_factory=dict)
    relays: dict[RelayProcess, Source] = field(default_factory=dict)

    def of_kind(self, kind: str) -> list[KernelLink]:
        """Return the links of one kind, such as `vrf` or `vxlan`."""
        return [link for link in self.links.values() if link.kind == kind]

    def members(self, master: str) -> list[KernelLink]:
        """Return the links that are enslaved to a VRF, a bridge or a bond."""
        return [link for link in self.links.values() if link.master == master]

    def setting(self, key: str) -> int:
        """Return a sysctl's value. A switch is taken to forward, unless it is known not to."""
        return self.sysctls[key][0] if key in self.sysctls else int(key in FORWARDING)

    def vrf_of_table(self) -> dict[str, str]:
        """Map each routing table's number to its VRF. The kernel's own tables are the default VRF's."""
        vrfs = {str(link.number): link.name for link in self.of_kind("vrf")}
        return dict.fromkeys(UNDERLAY_TABLES, DEFAULT_VRF) | vrfs

    def free_table(self) -> int:
        """Return the lowest table number that a new VRF can have, or raise ValueError if none is left."""
        used = {str(link.number) for link in self.of_kind("vrf")} | {route.table for route in self.routes}
        for table in VRF_TABLES:
            if str(table) not in used:
                return table
        raise ValueError("no routing table is left for a VRF")

    def early_rules(self, family: int) -> list[IpRule]:
        """Return the rules that put a table of the underlay before the VRFs' own."""
        rules = [rule for rule in self.rules if rule.family == family]
        vrfs = min((rule.priority for rule in rules if rule.table == VRFS), default=2**32)
        return sorted(rule for rule in rules if rule.table != VRFS and rule.priority <= vrfs)
