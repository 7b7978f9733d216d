"""The keys for what lies beyond a tenant's own networks: gateways, BGP, peers, and a service's terms."""

from typing import Annotated, Literal

from pydantic import Field

from fabric.intent import values as v
from fabric.intent.schema.section import Section
from fabric.model.ip import Prefix

# A subnet that nobody sized: the allocator makes it fit.
AUTOMATIC = 0


class Subnets(Section):
    """The VLAN, prefixes and addresses that a network or a gateway may pin."""

    vlan: v.VlanId | None = Field(default=None, description="Pins the VLAN ID.")
    ipv4: v.Subnet4 = Field(
        default=AUTOMATIC,
        description="A prefix pins the subnet, a length such as /24 reserves room, and none leaves IPv4 out.",
    )
    ipv6: v.Subnet6 = Field(
        default=AUTOMATIC,
        description="A prefix pins the subnet, a length such as /64 reserves room, and none leaves IPv6 out.",
    )
    addresses: dict[str, v.Addresses] = Field(
        default={}, description="Pins the addresses of NICs, each named as host:nic."
    )

    def subnet(self, family: int) -> Prefix | int | None:
        """Return what is asked for in a family: a prefix, a length, AUTOMATIC, or None for no subnet."""
        return self.ipv4 if family == 4 else self.ipv6


class Bgp(Section):
    """The BGP sessions with a gateway."""

    asn: v.Asn = Field(description="The AS number of the other side.")
    password_env: v.Variable | None = Field(
        default=None, description="The environment variable that has the sessions' password when fabctl pushes."
    )
    bfd: bool = Field(default=False, description="Watch each session with BFD.")
    max_prefixes: Annotated[int, Field(ge=1, le=1_000_000)] = Field(
        default=1000, description="The most routes that one session may bring."
    )


class HostBgp(Bgp):
    """The BGP sessions that a network's hosts may open with their leaves."""

    accept: Annotated[v.Prefixes, Field(min_length=1)] = Field(
        description="The prefixes that the hosts may announce, whole or in parts."
    )


class Gateway(Subnets):
    """The tenant's routed links to one firewall or router, which gets all of its networks and its default route."""

    host: v.HostName


class NamedGateway(Subnets):
    """The tenant's routed links to firewalls or routers, with the routes that pass in each direction."""

    hosts: Annotated[v.Hosts, Field(min_length=1)] = Field(description="Hosts whose ports have the role gateway.")
    nics: v.OneOrMore[str] = Field(default=(), description="The names of the NICs to use. The default is all.")
    accept: v.Accepted = Field(description="default, or the prefixes that lie behind the gateway, or both.")
    announce: Annotated[v.Names, Field(min_length=1)] = Field(
        description="The networks that reach the gateway, and that it reaches."
    )
    bgp: Bgp | None = Field(default=None, description="Without this, the routes are static.")
    ipv4: v.Transfer4 = Field(
        default=AUTOMATIC, description="The prefix of the links, which may be in 169.254.0.0/16; a length; or none."
    )
    first_hop: v.Addresses = Field(
        default=(), description="Pins the switch's address in each family. The one link then has the whole prefix."
    )
    host_side: Literal["odd", "even"] = Field(
        default="odd", description="Which address of a link's /31 or /127 is the gateway's."
    )
    mtu: v.Mtu | None = Field(default=None, description="The MTU of the links.")


class Peering(Section):
    """The networks of two tenants that reach each other. The other tenant's file must say the same."""

    ours: Annotated[v.Names, Field(min_length=1)] = Field(description="Networks of this tenant.")
    theirs: Annotated[v.Names, Field(min_length=1)] = Field(description="Networks of the other.")


class ServicePorts(Section):
    """What users may send to a service. Its hosts may send them only the answers."""

    tcp: v.Ports = Field(default=(), description="Ports, ranges, or all.")
    udp: v.Ports = Field(default=(), description="Ports, ranges, or all.")
    reply_ports: v.Ports = Field(
        default=(), description="Where UDP replies may go, if not to 32768-65535. Never to the ports of VXLAN and RoCE."
    )
    ping: bool = False


class Acceptance(Section):
    """The record that someone accepts the risk of one service: a broken host of it is next to all its users."""

    by: Annotated[str, Field(min_length=1, max_length=200)] = Field(description="Who decided.")
    reason: Annotated[str, Field(min_length=1, max_length=1000)] = Field(description="Why the risk is worth it.")
