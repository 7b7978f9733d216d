"""Interfaces and VLANs."""

from dataclasses import dataclass, field
from typing import Literal

from fabric.model.facts.base import Direction, InterfaceFact, InterfaceKind, InterfaceSetting, VlanFact
from fabric.model.ip import Ip


@dataclass(frozen=True, slots=True)
class Interface(InterfaceFact):
    """The interface exists. A subinterface has a `parent`, and an SVI a `vlan`."""

    kind: InterfaceKind
    parent: str | None = None
    vlan: int | None = None


@dataclass(frozen=True, slots=True)
class Shutdown(InterfaceFact):
    """The interface is administratively down."""


@dataclass(frozen=True, slots=True)
class RoutedPort(InterfaceFact):
    """The port is a layer 3 port, and in no VLAN."""


@dataclass(frozen=True, slots=True)
class TagsOnly(InterfaceFact):
    """The port drops what is not for one of its subinterfaces. Most switches do that of themselves."""


@dataclass(frozen=True, slots=True)
class NotForwarding(InterfaceFact):
    """A family is off here. That may cut a tenant off, and is not relied on to keep one out."""


@dataclass(frozen=True, slots=True)
class Switchport(InterfaceSetting):
    """The port is an access port or a trunk, with these VLANs.

    With `q_in_q`, every frame joins the untagged VLAN and keeps the tags that it came with.
    """

    untagged: int | None
    tagged: frozenset[int] = frozenset()
    q_in_q: bool = False


@dataclass(frozen=True, slots=True)
class ExtraVlan(InterfaceFact):
    """A further way into a VLAN, such as a translated tag or an 802.1X fallback."""

    tag: int | None
    vlan: int


@dataclass(frozen=True, slots=True)
class Encapsulation(InterfaceSetting):
    """The subinterface takes the frames with this 802.1Q tag."""

    tag: int


@dataclass(frozen=True, slots=True)
class Mtu(InterfaceSetting):
    """The SVI has this MTU."""

    size: int


@dataclass(frozen=True, slots=True)
class PortMtu(InterfaceSetting):
    """The port, bond or subinterface is set to this MTU. It is fabctl's only where a routed network asks for one."""

    size: int


@dataclass(frozen=True, slots=True)
class PortQos(InterfaceSetting):
    """The port's lossless settings, with its QoS profile folded in. They are never fabctl's."""

    # The priorities with priority flow control.
    pfc: frozenset[int] = frozenset()
    # The traffic classes that mark with ECN.
    ecn: frozenset[int] = frozenset()


@dataclass(frozen=True, slots=True)
class DhcpRelay(InterfaceFact):
    """The interface relays DHCP to a server in `server_vrf`. With `via`, it does so from that interface's address, and
    names its own link in the request.
    """

    server: Ip
    server_vrf: str
    via: str | None = None


@dataclass(frozen=True, slots=True)
class BondMember(InterfaceSetting):
    """The port is a member of a bond, or port channel."""

    bond: str


@dataclass(frozen=True, slots=True)
class SharedBond(InterfaceFact):
    """Bonds with one `identity` are one bond to the host: on MLAG peers, or on any switches."""

    identity: str
    mlag: bool


@dataclass(frozen=True, slots=True)
class InVrf(InterfaceSetting):
    """The interface routes in this VRF."""

    vrf: str


@dataclass(frozen=True, slots=True)
class Address(InterfaceFact):
    """The interface has an address. An `anycast` one gives a subnet too; a `virtual` one lies in another's subnet."""

    address: Ip
    length: int
    kind: Literal["own", "anycast", "virtual"] = "own"


@dataclass(frozen=True, slots=True)
class IpEnabled(InterfaceFact):
    """The interface routes without an address of its own: link-local or unnumbered."""

    family: int


@dataclass(frozen=True, slots=True)
class LearnedAddress(InterfaceFact):
    """DHCP or SLAAC: someone outside chooses the subnet and maybe the default route."""

    family: int


@dataclass(frozen=True, slots=True)
class AclBinding(InterfaceFact):
    """An ACL filters one family and direction of the interface."""

    family: int
    direction: Direction
    name: str

    @property
    def slot(self) -> object:
        return AclBinding, self.interface, self.family, self.direction


@dataclass(frozen=True, slots=True)
class IgpAdjacency(InterfaceFact):
    """OSPF or IS-IS looks for neighbours here."""


@dataclass(frozen=True, slots=True)
class Mirror(InterfaceFact):
    """The interface is a source or a destination of a mirror session."""

    session: str
    role: Literal["source", "destination"]


@dataclass(frozen=True, slots=True)
class Vlan(VlanFact):
    """The VLAN is declared. Its name is no part of what is compared."""

    label: str | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Suspended(VlanFact):
    """The VLAN is suspended, and carries no frames."""


@dataclass(frozen=True, slots=True)
class VlanVni(VlanFact):
    """The VLAN is mapped to this L2 VNI."""

    vni: int

    @property
    def slot(self) -> object:
        return VlanVni, self.vlan


@dataclass(frozen=True, slots=True)
class Flood(VlanFact):
    """A static flood-list entry: a VTEP, or a multicast group. With neither, any VTEP that sends into the VNI.

    With `learned`, that is only a VTEP whose packets the underlay has brought.
    """

    vtep: Ip | None
    learned: bool = False


@dataclass(frozen=True, slots=True)
class InBundle(VlanFact):
    """The VLAN shares the BGP instance of a VLAN-aware bundle."""

    bundle: str
