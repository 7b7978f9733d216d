"""Route leaks between the VRFs of one switch.

A leak copies routes from one VRF to another with no overlay between them. It names its source VRF, or goes by a route
target that the route carries. A route map may filter it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fabric.analysis.search import Hop
from fabric.model import facts as f
from fabric.planes.ethernet.analysis.exchange import one_by_one
from fabric.planes.ethernet.analysis.overlay import rewriters_of, rewritten
from fabric.planes.ethernet.analysis.policy import FORGED, INEXACT, RouteMap
from fabric.planes.ethernet.analysis.switch import L3Interface, SwitchIndex
from fabric.planes.ethernet.analysis.tables import RibRoute, Ribs, VrfRib, through

# The RIB that takes a route, the route as it gets there, and the lines that leak it.
Leaked = Iterator[tuple[VrfRib, RibRoute, Hop]]


class Leaks:
    """The leaks that each switch is configured with, by the VRF that they take routes from.

    EOS leaks from the RIB. FRR and NX-OS leak from the BGP table, after redistribution has set attributes.
    """

    def __init__(self, switches: dict[str, SwitchIndex], ribs: Ribs) -> None:
        self.of_rib: dict[VrfRib, list[tuple[VrfRib, f.LocalLeak]]] = defaultdict(list)
        self.of_bgp: dict[VrfRib, list[tuple[VrfRib, f.LocalLeak]]] = defaultdict(list)
        # Those of `of_bgp` that take what was leaked in, too.
        self._chained: dict[VrfRib, list[tuple[VrfRib, f.LocalLeak]]] = defaultdict(list)
        self._by_target: dict[SwitchIndex, list[tuple[VrfRib, f.LocalImport]]] = defaultdict(list)
        self.route_maps: set[RouteMap | None] = set()
        for switch in switches.values():
            rules: list[f.LocalLeak | f.LocalImport] = [*switch.all(f.LocalLeak), *switch.all(f.LocalImport)]
            self.route_maps.update(ribs.filters[switch.name].route_map(rule.route_map) for rule in rules)
            for leak in switch.all(f.LocalLeak):
                source, taker = ribs.get(switch, leak.source_vrf), ribs.get(switch, leak.vrf)
                if source and taker and source is not taker:
                    leaks = self.of_bgp if leak.announced else self.of_rib
                    leaks[source].append((taker, leak))
                    if leak.announced and not leak.final:
                        self._chained[source].append((taker, leak))
            for rule in switch.all(f.LocalImport):
                if taker := ribs.get(switch, rule.vrf):
                    self._by_target[switch].append((taker, rule))

    def from_rib(self, rib: VrfRib, route: RibRoute) -> Leaked:
        """Yield each VRF that a route in this RIB is leaked to, with the route as it gets there."""
        return _to_each(rib, self.of_rib.get(rib, ()), route)

    def from_bgp(self, rib: VrfRib, route: RibRoute) -> Leaked:
        """Yield each VRF that a route in this VRF's BGP table is leaked to, with the route as it gets there."""
        return _to_each(rib, (self._chained if route.leaked else self.of_bgp).get(rib, ()), route)

    def filters_on(self, rib: VrfRib, announced: bool) -> Iterator[RouteMap | None]:
        """Yield the route map of each leak that may take a route which was leaked into a RIB, or into BGP too."""
        leaks = [*self.of_rib.get(rib, ()), *(self._chained.get(rib, ()) if announced else ())]
        yield from (rib.filters.route_map(leak.route_map) for _, leak in leaks)
        if announced:
            yield from (rib.filters.route_map(rule.route_map) for _, rule in self._by_target.get(rib.switch, ()))

    def by_carried_target(self, rib: VrfRib, route: RibRoute) -> Leaked:
        """Yield each VRF of the switch that imports a route by a route target that a route map or a peer gave it."""
        for taker, rule in self._by_target.get(rib.switch, ()):
            wanted = rule.target in route.targets or FORGED in route.targets
            if wanted and taker is not rib and rule.family == route.span.prefix.family:
                for leaked in _from_bgp(rib, rule, route):
                    yield taker, leaked, Hop("leaked", rib.switch.cite(rule))


def _to_each(rib: VrfRib, leaks: Iterable[tuple[VrfRib, f.LocalLeak]], route: RibRoute) -> Leaked:
    for taker, leak in leaks:
        for leaked in carried(rib, leak, route):
            yield taker, leaked, Hop("leaked", rib.switch.cite(leak))


def carried(rib: VrfRib, leak: f.LocalLeak, route: RibRoute) -> Iterable[RibRoute]:
    """Return all that a leak from this RIB may make of a route."""
    if leak.family not in (None, route.span.prefix.family):
        return ()
    if not leak.announced:
        return through(_leaving(route), rib.filters.route_map(leak.route_map))
    return _from_bgp(rib, leak, route._replace(targets=frozenset()) if leak.final else route)


def _from_bgp(rib: VrfRib, leak: f.LocalLeak | f.LocalImport, route: RibRoute) -> Iterator[RibRoute]:
    route = _leaving(route)._replace(sure=_is_surely_leaked(rib, leak, route))
    # A route with no next hop points at the source VRF, which looks the packet up again.
    if all(isinstance(step, L3Interface) for step in route.via):
        route = route._replace(via=(*route.via, rib))
    # The leak goes by targets of its own, which a map may see.
    for targets in one_by_one(route.targets | {INEXACT}):
        exporting = rewriters_of(rib, "out", route.span.prefix.family)
        if isinstance(leak, f.LocalLeak) and leak.final:
            exporting = ()
        for exported in rewritten(route._replace(targets=targets), exporting):
            yield from through(exported, rib.filters.route_map(leak.route_map))


def _is_surely_leaked(rib: VrfRib, leak: f.LocalLeak | f.LocalImport, route: RibRoute) -> bool:
    """FRR's `import vrf` takes the source VRF's subnets: its own, and those that it tunnels to with its own VNI."""
    if not (isinstance(leak, f.LocalLeak) and leak.final and route.sure and isinstance(route.origin, L3Interface)):
        return False
    # FRR takes nothing through a map that is not defined.
    if leak.route_map and rib.filters.route_map(leak.route_map) is None:
        return False
    for step in route.via:
        if not isinstance(step, VrfRib) or step is rib:
            continue
        if not (rib.tunnels and rib.vni and step.vni and rib.vni.vni == step.vni.vni):
            return False
    return True


def _leaving(route: RibRoute) -> RibRoute:
    # Around a ring of leaks that each add a community, the sets of them would double at every VRF.
    communities = None if route.leaked and route.communities else route.communities
    return route._replace(leaked=True, sure=False, preferred=False, communities=communities)
