"""One device as it was read: its facts, where each came from, and what could not be read."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, NewType

from fabric.model.cluster import Cluster
from fabric.model.facts import Fact
from fabric.model.infiniband import Subnet
from fabric.model.ip import Ip, Prefix
from fabric.model.server import Server
from fabric.model.source import Source as Source

Sources = tuple[Source, ...]
Facts = dict[Fact, Sources]
# A kind of device, or of entry in the lock, that a plane declares for itself.
AddedKind = NewType("AddedKind", str)
# An Ethernet switch, a subnet manager, an NVLink domain's controller, a GPU server, a storage array, or Kubernetes.
DeviceKind = Literal["switch", "manager", "domain", "server", "array", "cluster"] | AddedKind


class Port(NamedTuple):
    """An interface of a device, by both their names."""

    device: str
    name: str

    def __str__(self) -> str:
        return f"{self.device} {self.name}"


class LiveHop(NamedTuple):
    """One next hop of a route in a live RIB. A route over VXLAN has a VTEP and a VNI."""

    interface: str | None = None
    next_hop: Ip | None = None
    vtep: Ip | None = None
    vni: int | None = None
    egress_vrf: str | None = None


class LiveRoute(NamedTuple):
    """An entry of a routing table. With no hops it discards."""

    vrf: str
    prefix: Prefix
    hops: tuple[LiveHop, ...]
    source: Source
    # Policy routing: it takes some packets past every other route, however long, and hides none.
    by_rule: bool = False


class RouteGroup(NamedTuple):
    """Routes of one VRF, family and file that differ only in their prefix. Switches that have the same share one."""

    vrf: str
    hops: tuple[LiveHop, ...]
    prefixes: tuple[Prefix, ...]
    # A route's evidence is its prefix between these two texts.
    before: str
    after: str
    # The line of each route, unless the file is structured output.
    lines: tuple[int, ...]

    def route(self, place: Source, index: int) -> LiveRoute:
        """Returns one of the routes, as it was read from the file that `place` names."""
        prefix, line = self.prefixes[index], self.lines[index] if self.lines else None
        source = Source(place.device, place.file, line, f"{self.before}{prefix}{self.after}", place.parents)
        return LiveRoute(self.vrf, prefix, self.hops, source)

    def routes(self, place: Source) -> Iterator[LiveRoute]:
        """Yields all the routes."""
        return (self.route(place, index) for index in range(len(self.prefixes)))


class Outage(NamedTuple):
    """A VRF, by its name, or a VLAN, by its number, drops what its config and its routes would carry."""

    place: str | int
    remedy: str
    source: Source


class LiveFlood(NamedTuple):
    """A forwarding entry that sends a VLAN's frames, or with None a VRF's, to a tunnel endpoint."""

    vlan: int | None
    vtep: Ip
    vni: int
    source: Source


class Gap(NamedTuple):
    """Something that keeps us from knowing the device's whole state."""

    cause: str
    source: Source


@dataclass(slots=True)
class Device:
    """What a parser makes of one device: its facts, its live tables, and what was not understood or not read."""

    name: str
    platform: str | None
    file: str
    facts: Facts = field(default_factory=dict)
    unparsed: list[Source] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    routes: list[LiveRoute] = field(default_factory=list)
    # Most routes of a large table are here, by their file, and not in `routes`.
    route_groups: dict[Source, list[RouteGroup]] = field(default_factory=dict)
    floods: list[LiveFlood] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    # The families whose routing tables were read.
    live: set[int] = field(default_factory=set)
    # The families whose installed ACLs were read, and where those differ from the config or are unknown.
    acls_read: set[int] = field(default_factory=set)
    uninstalled: list[Source] = field(default_factory=list)
    # What LLDP saw on each port: the neighbour's host name and port.
    neighbors: list[tuple[str, Port]] = field(default_factory=list)
    twin: bool = False
    kind: DeviceKind = "switch"
    # Each of these only where the device is of that kind.
    subnet: Subnet | None = None
    server: Server | None = None
    cluster: Cluster | None = None

    def absence(self, text: str) -> Source:
        """Makes the evidence for something that has no line to quote, as when the device lacks it."""
        return Source(self.name, self.file, None, text)


def of_kind(devices: Iterable[Device], kind: DeviceKind) -> list[Device]:
    """Keeps the devices of one kind, in their order."""
    return [device for device in devices if device.kind == kind]


@dataclass(frozen=True, slots=True)
class Capture:
    """The raw text read from one device: its config, and live state by file name."""

    config: str
    show: Mapping[str, str] = field(default_factory=dict)
    # A twin's or a prediction's: there is no state but what the config says.
    modelled: bool = False
