"""Settings of the device as a whole."""

from dataclasses import dataclass

from fabric.model.facts.base import Fact
from fabric.model.ip import Ip, Prefix


@dataclass(frozen=True, slots=True)
class DeviceSetting(Fact):
    """A fact of which a device has at most one of each class."""

    @property
    def slot(self) -> object:
        return type(self)


@dataclass(frozen=True, slots=True)
class Hostname(DeviceSetting):
    """The device calls itself this, as its neighbours see in LLDP."""

    name: str


@dataclass(frozen=True, slots=True)
class BgpProcess(DeviceSetting):
    """The device runs BGP with this AS number."""

    asn: int


@dataclass(frozen=True, slots=True)
class VtepSource(Fact):
    """VXLAN tunnels take their source address from this interface."""

    interface: str


@dataclass(frozen=True, slots=True)
class AnycastMac(DeviceSetting):
    """The device has the shared MAC address that anycast gateways answer with."""


@dataclass(frozen=True, slots=True)
class SystemQos(DeviceSetting):
    """A port with no queuing policy of its own marks these traffic classes with ECN."""

    ecn: frozenset[int]


@dataclass(frozen=True, slots=True)
class AlwaysRoutes(DeviceSetting):
    """Every interface that is not switched routes both families, with or without an address."""


@dataclass(frozen=True, slots=True)
class AclsPermit(DeviceSetting):
    """What no rule of an ACL matches passes."""


@dataclass(frozen=True, slots=True)
class KeepsOwnVni(DeviceSetting):
    """A VRF may tunnel with its own VNI, whichever the route names."""


@dataclass(frozen=True, slots=True)
class OneVniPerDevice(DeviceSetting):
    """Each VXLAN device has one VNI, so nothing is ever sent with the VNI that a route names."""


@dataclass(frozen=True, slots=True)
class PassesInnerTags(DeviceSetting):
    """A port looks at a frame's first VLAN tag alone, so a host can send a second one through any VLAN of its own."""


@dataclass(frozen=True, slots=True)
class HooksUnread(DeviceSetting):
    """The snapshot has a kernel's links and routes, and not its filters or forwarding entries."""


@dataclass(frozen=True, slots=True)
class HostInControl(DeviceSetting):
    """The device is a DPU that its host can reconfigure."""


@dataclass(frozen=True, slots=True)
class Flaw(Fact):
    """Something broken, that a push mends and no command can bring back."""


@dataclass(frozen=True, slots=True)
class Hole(Flaw):
    """A setting of the whole switch that lets tenants into the underlay. A push for any of them closes it."""


@dataclass(frozen=True, slots=True)
class OpenVrfs(Hole):
    """A `Fallthrough` in every VRF."""

    prefix: Prefix


@dataclass(frozen=True, slots=True)
class OpenPorts(Hole):
    """Frames from any switched port can get to the tunnel endpoint."""


@dataclass(frozen=True, slots=True)
class Mlag(DeviceSetting):
    """The switch is one of an MLAG pair."""

    domain: str
    local_interface: str
    peer_address: Ip
    peer_link: str


@dataclass(frozen=True, slots=True)
class Caveat(Fact):
    """A line that is understood, and that an auditor should know of. With `blind`, it leaves a decision
    about tenants to something outside the snapshot."""

    message: str
    blind: bool = False
    remedy: str | None = None
