"""Sets of packets, as the rules of filters name them."""

from typing import NamedTuple

from fabric.model.ip import EVERYTHING, Ip, Prefix, parse_prefix

Interval = tuple[int, int]

TCP, UDP = 6, 17
ICMP = {4: 1, 6: 58}
PROTOCOLS = {"tcp": TCP, "udp": UDP, "icmp": ICMP[4], "icmpv6": ICMP[6]}
ANY_PORT = (0, 65535)
# The ICMP types of a ping and of its answer.
ECHO = {4: (8, 0), 6: (128, 129)}
ROUTER_SOLICITATION, ROUTER_ADVERTISEMENT, NEIGHBOR_SOLICITATION, NEIGHBOR_ADVERTISEMENT, REDIRECT = range(133, 138)
LISTENER_REPORT = 143
# The client's port and the server's.
DHCP = {4: (68, 67), 6: (546, 547)}
# Linux takes a client's port from 32768-60999, and RFC 6335 and Windows from 49152-65535.
EPHEMERAL = (32768, 65535)
# VXLAN, VXLAN-GPE and RoCEv2; and Linux's own port for VXLAN. These take any source port, and carry any packet.
TUNNEL_PORTS = ((4789, 4791), (8472, 8472))

UNSPECIFIED = {4: parse_prefix("0.0.0.0"), 6: parse_prefix("::")}
MULTICAST = {4: parse_prefix("224.0.0.0/4"), 6: parse_prefix("ff00::/8")}
BROADCAST, LINK_LOCAL = parse_prefix("255.255.255.255"), parse_prefix("fe80::/10")
DHCP_SERVERS = parse_prefix("ff02::1:2")


class Flow(NamedTuple):
    """The packets that one ACL entry or one rule matches."""

    source: Prefix
    destination: Prefix
    protocol: int | None = None
    source_ports: Interval = ANY_PORT
    # The destination's ports, or the types of ICMP.
    ports: Interval = ANY_PORT
    # Only TCP segments that open no connection.
    replies: bool = False
    # The sender's security group, on a switch that matches on it. 0 is none.
    tag: int | None = None

    @property
    def family(self) -> int:
        return self.destination.family

    def meet(self, other: "Flow") -> "Flow | None":
        """The packets that are in both."""
        source, destination = _inner(self.source, other.source), _inner(self.destination, other.destination)
        source_ports, ports = overlap(self.source_ports, other.source_ports), overlap(self.ports, other.ports)
        protocols, tags = {self.protocol, other.protocol} - {None}, {self.tag, other.tag} - {None}
        if not (source and destination and source_ports and ports) or len(protocols) > 1 or len(tags) > 1:
            return None
        protocol, tag = next(iter(protocols), None), next(iter(tags), None)
        return Flow(source, destination, protocol, source_ports, ports, self.replies or other.replies, tag)


def everything(family: int) -> Flow:
    """The flow of all packets of a family."""
    return Flow(EVERYTHING[family], EVERYTHING[family])


def on_link(family: int) -> list[Prefix]:
    """The destinations that are for neighbours on a link, whatever its subnet."""
    return [MULTICAST[family], BROADCAST if family == 4 else LINK_LOCAL]


def icmp(family: int, kind: int) -> Flow:
    """The flow of one type of ICMP or ICMPv6 message."""
    return everything(family)._replace(protocol=ICMP[family], ports=(kind, kind))


def dhcp(family: int) -> Flow:
    """The flow of what a DHCP client sends to a server."""
    client, server = DHCP[family]
    return everything(family)._replace(protocol=UDP, source_ports=(client, client), ports=(server, server))


def overlap(one: Interval, other: Interval) -> Interval | None:
    """The part that two inclusive ranges have in common, or None."""
    first, last = max(one[0], other[0]), min(one[1], other[1])
    return (first, last) if first <= last else None


def _inner(one: Prefix, other: Prefix) -> Prefix | None:
    if one.covers(other):
        return other
    return one if other.covers(one) else None


class Packet(NamedTuple):
    """One packet, as a finding shows it for an example. For ICMP, `port` is the type."""

    source: Ip
    destination: Ip
    protocol: int
    source_port: int
    port: int
    # For TCP: whether it opens a connection.
    opens: bool = True

    @property
    def protocol_name(self) -> str:
        return {TCP: "tcp", UDP: "udp", ICMP[self.source.family]: "icmp"}.get(self.protocol, str(self.protocol))

    def __str__(self) -> str:
        if self.protocol in (TCP, UDP):
            kind = "UDP"
            if self.protocol == TCP:
                kind = "TCP SYN" if self.opens else "TCP ACK"
            return f"{kind} from {self.source} port {self.source_port} to {self.destination} port {self.port}"
        kind = f"ICMP type {self.port}" if self.protocol_name == "icmp" else f"IP protocol {self.protocol}"
        return f"{kind} from {self.source} to {self.destination}"

    def to_json(self) -> dict[str, str | int | bool]:
        """The packet as the JSON report has it, with only the fields that its protocol has."""
        details: dict[str, dict[str, str | int | bool]] = {
            "tcp": {"source_port": self.source_port, "port": self.port, "syn": self.opens},
            "udp": {"source_port": self.source_port, "port": self.port},
            "icmp": {"type": self.port},
        }
        ends = {"source": str(self.source), "destination": str(self.destination), "protocol": self.protocol_name}
        return ends | details.get(self.protocol_name, {})
