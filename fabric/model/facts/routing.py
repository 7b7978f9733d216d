"""VRFs, static routes and BGP."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from fabric.model.facts.base import Direction, Fact, InstanceFact, Overlay, VrfFact
from fabric.model.ip import Ip, Prefix


@dataclass(frozen=True, slots=True)
class Vrf(VrfFact):
    """The VRF is declared."""


@dataclass(frozen=True, slots=True)
class Routing(VrfFact):
    """The VRF routes this address family."""

    family: int


@dataclass(frozen=True, slots=True)
class VrfVni(VrfFact):
    """The VRF has this L3 VNI."""

    vni: int

    @property
    def slot(self) -> object:
        return VrfVni, self.vrf


@dataclass(frozen=True, slots=True)
class Incomplete(VrfFact):
    """The VRF has a VNI, and lacks something else that it needs to tunnel."""


@dataclass(frozen=True, slots=True)
class StaticRoute(VrfFact):
    """The VRF has a static route. With no next hop, interface or egress VRF, the route discards."""

    prefix: Prefix
    next_hop: Ip | None = None
    interface: str | None = None
    egress_vrf: str | None = None
    distance: int = 1
    tracked: bool = False

    @property
    def discards(self) -> bool:
        return self.next_hop is None and self.interface is None and self.egress_vrf is None


@dataclass(frozen=True, slots=True)
class Fallthrough(VrfFact):
    """Packets for the prefix may be handled by the underlay, though the VRF has no such route."""

    prefix: Prefix


@dataclass(frozen=True, slots=True)
class KernelRoute(VrfFact):
    """A route that was put into a VRF by hand. The analysis sees it in the table; as a fact it is drift too."""

    # In the platform's own terms.
    route: tuple[object, ...]


@dataclass(frozen=True, slots=True)
class LocalLeak(VrfFact):
    """Routes go from one VRF's RIB to another's or, with `announced`, from BGP table to BGP table.

    With `final` they lose their route targets, and cross no second leak on this switch.
    """

    source_vrf: str
    route_map: str | None
    family: int | None = None
    announced: bool = False
    final: bool = False


@dataclass(frozen=True, slots=True)
class LocalImport(VrfFact):
    """The VRF takes routes with this target from the other VRFs of the switch, and not from the overlay."""

    target: str
    route_map: str | None
    family: int


@dataclass(frozen=True, slots=True)
class Collector(VrfFact):
    """Samples of all the switch's traffic go to an address in this VRF."""

    address: str


@dataclass(frozen=True, slots=True)
class Originate(VrfFact):
    """BGP announces a prefix by itself. A `default` goes straight into the overlay."""

    prefix: Prefix
    route_map: str | None = None
    kind: Literal["network", "aggregate", "default"] = "network"


@dataclass(frozen=True, slots=True)
class IgpOriginate(VrfFact):
    """An IGP announces a prefix by itself: a default, a summary, an area range or a stub area's default."""

    prefix: Prefix


@dataclass(frozen=True, slots=True)
class Redistribute(InstanceFact):
    """BGP announces the routes of another source or, with `macs`, a VLAN's MAC addresses."""

    protocol: Literal["connected", "static", "igp", "bgp", "hosts", "macs"]
    family: int | None = None
    route_map: str | None = None
    leaked: bool = False

    @property
    def slot(self) -> object:
        # Several sources share each of these names, and none of their lines replaces another.
        if self.protocol in ("igp", "hosts"):
            return self
        return Redistribute, self.instance, self.protocol, self.family


@dataclass(frozen=True, slots=True)
class RouteDistinguisher(InstanceFact):
    """The BGP instance has this route distinguisher."""

    value: str

    @property
    def slot(self) -> object:
        return RouteDistinguisher, self.instance


@dataclass(frozen=True, slots=True)
class RouteTarget(InstanceFact):
    """The BGP instance imports or exports a route target. An import of `*:7` takes every one with the number 7."""

    direction: Direction
    value: str
    overlay: Overlay = "evpn"
    family: int | None = None


@dataclass(frozen=True, slots=True)
class RouteTargetFilter(InstanceFact):
    """What the BGP instance imports or exports by route target passes this route map."""

    direction: Direction
    route_map: str
    overlay: Overlay = "evpn"
    family: int | None = None

    @property
    def slot(self) -> object:
        return RouteTargetFilter, self.instance, self.direction, self.overlay, self.family


@dataclass(frozen=True, slots=True)
class Reexport(Fact):
    """The device is a gateway: its VRFs announce what they import again, under their own targets.

    With `local`, that is only what they import from the device's other VRFs, and only those with an L3 VNI do.
    """

    local: bool = False


@dataclass(frozen=True, slots=True)
class Rewriter(Fact):
    """A route map that a VRF's exports or imports may pass. What it sets counts; what it denies is not relied on."""

    vrf: str
    direction: Direction
    route_map: str
    family: int


class SessionFilter(NamedTuple):
    """A route map or a prefix list on one direction of a BGP session."""

    family: str | None
    direction: Direction
    kind: Literal["route-map", "prefix-list"]
    name: str


@dataclass(frozen=True, slots=True)
class Neighbor(VrfFact):
    """An enabled BGP neighbour, with its peer group folded in.

    It has an address, an interface (unnumbered), both (link-local) or a range to listen to.
    `families` are out of `ipv4`, `ipv6` and the overlays.
    """

    families: frozenset[str]
    address: Ip | None = None
    interface: str | None = None
    listen: Prefix | None = None
    remote_as: int | None = None
    local_as: int | None = None
    filters: tuple[SessionFilter, ...] = ()
    sends_default: bool = False
    sends_targets: bool = True
    sends_communities: bool = True
    # The session leads into another EVPN domain, and carries only what this gateway has itself.
    between_domains: bool = False
    # The peer may have any AS but the speaker's own.
    other_as: bool = False
    # The route maps of `default-originate`.
    default_maps: tuple[str, ...] = ()
    # The most routes that it takes in a family. A limit that only warns is none.
    prefix_limit: int | None = None
    bfd: bool = False
    # The environment variable that its password came from. Empty for a password that someone else set.
    password_env: str | None = None
    # In the route targets of EVPN routes, the session puts its own AS in the place of the peer's.
    rewrites_asn: bool = False
