"""The RIB of each VRF on each switch, the routes in it, and where a route sends a packet.

A RIB holds every route that the VRF may come to have, and not only the best. Routes that it imports by route target
are kept apart, in a view that all VRFs which import alike share.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from fabric.analysis.search import Hop, Path
from fabric.model import facts as f
from fabric.model.device import Sources
from fabric.model.ip import Ip, Prefix, Span
from fabric.model.quick import from_fields
from fabric.model.text import with_wildcards
from fabric.planes.ethernet.analysis.acls import Acls
from fabric.planes.ethernet.analysis.policy import RouteAttributes, RouteMap, RoutingPolicy, Targets
from fabric.planes.ethernet.analysis.switch import L3Interface, SwitchIndex


@dataclass(slots=True, eq=False)
class Exit:
    """A session or a next hop that is not in the snapshot."""

    table: "VrfRib"
    l3_interface: L3Interface | None
    sources: Sources


@dataclass(slots=True, eq=False)
class Outside:
    """Exits that take the same packets."""

    exits: list[Exit] = field(default_factory=list)


class Recursive(NamedTuple):
    """A next hop that is on no connected subnet: packets go wherever the RIB sends that address."""

    table: "VrfRib"
    next_hop: Ip


class RibRoute(NamedTuple):
    """A route for a range of prefixes. It is `sure` if it is installed under every reading of the configs."""

    span: Span
    protocol: str
    via: "tuple[VrfRib | L3Interface | Exit | Outside | Recursive, ...]"
    # Whose route it is: the hosts on an L3 interface, or those of a RIB.
    origin: "VrfRib | L3Interface"
    sure: bool
    communities: frozenset[str] | None = frozenset()
    targets: Targets = frozenset()
    leaked: bool = False
    # A static route that beats a learned one of the same length.
    preferred: bool = False


route_of = from_fields(RibRoute)


def through(route: RibRoute, *route_maps: RouteMap | None) -> list[RibRoute]:
    """Return everything that these route maps, one after another, may make of a route."""
    routes = [route]
    for route_map in route_maps:
        if route_map is None:
            continue
        outcomes: list[RibRoute] = []
        for before in routes:
            outcomes += _run(route_map, before, before.span)
        routes = outcomes
    return routes


def with_attributes(route: RibRoute, route_map: RouteMap | None, conditional: bool) -> list[RibRoute]:
    """Return what a map that is there to set attributes makes of a route. What it denies is not relied on.

    A `conditional` map may match on other prefixes than this one, such as those in an aggregate.
    """
    if route_map is None:
        return [route]
    outcomes = _run(route_map, route._replace(sure=True), None if conditional else route.span)
    if any(outcome.sure for outcome in outcomes):
        return [outcome._replace(sure=outcome.sure and route.sure) for outcome in outcomes]
    return [*outcomes, route._replace(sure=False)]


def _run(route_map: RouteMap, route: RibRoute, span: Span | None) -> list[RibRoute]:
    attributes = RouteAttributes(span, route.communities, route.targets, route.sure, route.protocol == "bgp")
    return [
        route._replace(span=out.span or route.span, communities=out.communities, targets=out.targets, sure=out.sure)
        for out in route_map.run(attributes)
    ]


# Each route with how it got there, in the order in which a packet would meet the lines.
Routes = dict[RibRoute, Path]
FROM_UNDERLAY = Hop("learned in the underlay", ())


@dataclass(slots=True, eq=False)
class ImportedRoutes:
    """A view: the routes that a set of imports brings in. VRFs that import alike share one, to keep cost linear."""

    routes: Routes = field(default_factory=dict)


class Leak(NamedTuple):
    """A leak from one VRF of a switch to another."""

    source: "VrfRib"
    taker: "VrfRib"
    fact: f.LocalLeak

    @property
    def route_map(self) -> RouteMap | None:
        return self.source.filters.route_map(self.fact.route_map)

    def hops(self, imported: RibRoute | None) -> Path:
        """Return the lines that leak a route, and those that import it. None is a route from the underlay."""
        learned = Hop("imported", self.source.import_lines(imported)) if imported else FROM_UNDERLAY
        return Hop("leaked", self.source.switch.cite(self.fact)), learned


@dataclass(slots=True, eq=False)
class LeakedRoutes(ImportedRoutes):
    """Imported routes that many switches leak alike. The VRFs that take them share this one copy."""

    leaks: "dict[VrfRib, Leak]" = field(default_factory=dict)
    _imported: dict[RibRoute, RibRoute | None] = field(default_factory=dict)

    @property
    def family(self) -> int:
        """The family of all its routes."""
        return next(iter(self.routes)).span.prefix.family

    def add(self, route: RibRoute, imported: RibRoute | None, path: Path) -> None:
        """Add a route, with what it was in the view and how it got there."""
        if not self.routes:
            for taker in self.leaks:
                taker.leaked.append(self)
        if route not in self.routes:
            self.routes[route], self._imported[route] = path, imported

    def path(self, taker: "VrfRib", route: RibRoute) -> Path:
        """Return the lines by which one of the VRFs has a route."""
        return *self.leaks[taker].hops(self._imported[route]), *self.routes[route]


@dataclass(slots=True, eq=False)
class VrfRib:
    """One VRF on one switch: its L3 interfaces (`legs`), its routes, and its import and export config.

    `routes` are those that the configs predict, `live` those that were read from the switch, and `view` has those
    that it imports. `leaked` has more routes of its own, which it shares with VRFs on other switches.
    """

    switch: SwitchIndex
    filters: RoutingPolicy
    acls: Acls
    vrf: str
    l3_interfaces: list[L3Interface] = field(default_factory=list)
    routes: Routes = field(default_factory=dict)
    live: Routes = field(default_factory=dict)
    view: ImportedRoutes | None = None
    leaked: list[LeakedRoutes] = field(default_factory=list)
    forwards: set[int] = field(default_factory=set)
    targets: list[f.RouteTarget] = field(default_factory=list)
    target_filters: list[f.RouteTargetFilter] = field(default_factory=list)
    rewriters: list[f.Rewriter] = field(default_factory=list)
    vni: f.VrfVni | None = None
    # A default VRF, unless it is shown to be apart from the tunnel endpoints.
    underlay: bool = False
    distinguished: bool = False
    incomplete: bool = False
    # A VRF that is only referred to is taken to work, but not surely.
    declared: bool = False
    subnets: dict[Prefix, L3Interface] = field(default_factory=dict)
    _lengths: set[tuple[int, int]] = field(default_factory=set)
    # Where each imported value stands in `targets`. A service imports one for each user.
    _imports: dict[str, list[int]] = field(default_factory=dict)

    @property
    def tunnels(self) -> bool:
        """Whether it has all that symmetric IRB needs."""
        configured = self.declared and self.vni is not None and self.distinguished
        return configured and self.switch.tunnels and not self.incomplete

    def only_manages(self, l3_interface: L3Interface | None) -> bool:
        """Whether a way out through this interface serves the switch's own management, and no tenant."""
        if l3_interface is None or l3_interface.interface.kind != "management":
            return False
        if l3_interface.vrf != self.vrf:
            return False
        if self.vrf == f.DEFAULT_VRF:
            return True
        return all(own.interface.kind in ("management", "loopback") for own in self.l3_interfaces)

    def add_interface(self, l3_interface: L3Interface) -> None:
        """Put an L3 interface in the VRF, with its connected subnets if it is up."""
        self.l3_interfaces.append(l3_interface)
        if not l3_interface.up:
            return
        for subnet, _ in l3_interface.subnets():
            self.subnets[subnet] = l3_interface
            self._lengths.add((subnet.family, subnet.length))

    def interface_toward(self, address: Ip) -> L3Interface | None:
        """Return the L3 interface with the longest connected subnet that holds an address."""
        lengths = sorted((length for family, length in self._lengths if family == address.family), reverse=True)
        return next(filter(None, (self.subnets.get(address.subnet(length)) for length in lengths)), None)

    def session_filters(self, neighbor: f.Neighbor, family: int, direction: f.Direction) -> list[RouteMap | None]:
        """Return a BGP neighbour's route map and prefix list, for one family and direction.

        A filter under the address family replaces one of its kind on the neighbour.
        """
        applying = [
            use for use in neighbor.filters if use.direction == direction and use.family in (None, f"ipv{family}")
        ]
        chosen = {use.kind: use.name for use in sorted(applying, key=lambda use: use.family is not None)}
        return [
            self.filters.route_map(name) if kind == "route-map" else self.filters.prefix_list(name, family)
            for kind, name in chosen.items()
        ]

    def import_lines(self, route: RibRoute) -> Sources:
        """Return the config lines by which the VRF imports a route."""
        if not self._imports:
            for position, target in enumerate(self.targets):
                if target.direction == "in":
                    self._imports.setdefault(target.value, []).append(position)
        positions = chain.from_iterable(self._imports.get(value, ()) for value in with_wildcards(route.targets))
        matching = [self.targets[position] for position in sorted(positions)]
        maps: list[f.RouteTargetFilter | f.Rewriter] = [*self.target_filters, *self.rewriters]
        families = None, route.span.prefix.family
        return self.switch.cite(*matching, *(use for use in maps if use.direction == "in" and use.family in families))


class Ribs:
    """The RIBs of all VRFs on all switches, with each switch's routing policy and ACLs."""

    def __init__(self, switches: dict[str, SwitchIndex]) -> None:
        self._by_name: dict[tuple[str, str], VrfRib] = {}
        self.filters: dict[str, RoutingPolicy] = {}
        self.acls = {name: Acls(switch) for name, switch in switches.items()}
        route_maps: dict[object, RouteMap] = {}
        for switch in switches.values():
            self.filters[switch.name] = RoutingPolicy(switch, route_maps)
            self._add_switch(switch)
        self.all = list(self._by_name.values())

    def get(self, switch: SwitchIndex, vrf: str) -> VrfRib | None:
        """Return the RIB of a VRF on a switch, if the switch has that VRF."""
        return self._by_name.get((switch.name, vrf))

    def of(self, l3_interface: L3Interface) -> VrfRib:
        """Return the RIB that an L3 interface belongs to."""
        return self._by_name[l3_interface.switch.name, l3_interface.vrf]

    def l3_interfaces(self) -> Iterator[L3Interface]:
        """Yield the L3 interfaces of every VRF."""
        for rib in self.all:
            yield from rib.l3_interfaces

    def _add_switch(self, switch: SwitchIndex) -> None:
        l3_interfaces: dict[str, list[L3Interface]] = defaultdict(list)
        for l3_interface in switch.l3_interfaces.values():
            l3_interfaces[l3_interface.vrf].append(l3_interface)
        declared = dict.fromkeys((f.DEFAULT_VRF, *(fact.vrf for fact in switch.all(f.Vrf))))
        filters, acls = self.filters[switch.name], self.acls[switch.name]
        ribs = {
            vrf: VrfRib(switch, filters, acls, vrf, declared=vrf in declared) for vrf in (*declared, *l3_interfaces)
        }
        ribs[f.DEFAULT_VRF].underlay = True
        for vrf, rib in ribs.items():
            self._by_name[switch.name, vrf] = rib
            for l3_interface in l3_interfaces[vrf]:
                rib.add_interface(l3_interface)
        for routing in switch.all(f.Routing):
            if routing.vrf in ribs:
                ribs[routing.vrf].forwards.add(routing.family)
        for vni in switch.all(f.VrfVni):
            if vni.vrf in ribs:
                ribs[vni.vrf].vni = vni
        for rewriter in switch.all(f.Rewriter):
            if rewriter.vrf in ribs:
                ribs[rewriter.vrf].rewriters.append(rewriter)
        for lacking in switch.all(f.Incomplete):
            if lacking.vrf in ribs:
                ribs[lacking.vrf].incomplete = True
        for fact in (*switch.all(f.RouteTarget), *switch.all(f.RouteTargetFilter), *switch.all(f.RouteDistinguisher)):
            if fact.instance.kind == "vrf" and (owner := ribs.get(fact.instance.name)):
                if isinstance(fact, f.RouteTarget):
                    owner.targets.append(fact)
                elif isinstance(fact, f.RouteTargetFilter):
                    owner.target_filters.append(fact)
                else:
                    owner.distinguished = True
