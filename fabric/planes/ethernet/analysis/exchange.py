"""Route exchange over EVPN and MPLS VPNs: VRFs export routes, and others import them by route target.

All speakers of an overlay are taken to hear each other. The underlay is modelled as one more overlay, in which each
default VRF learns the routes of all the others.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain

from fabric.analysis.search import Hop, Path
from fabric.model import facts as f
from fabric.model.device import Sources
from fabric.model.ip import FAMILIES
from fabric.model.text import with_wildcards
from fabric.planes.ethernet.analysis.asn_rewrite import AsnRewrites
from fabric.planes.ethernet.analysis.overlay import TargetPolicy, export_lines, policies_of, rewritten
from fabric.planes.ethernet.analysis.policy import FORGED, INEXACT, UNKNOWN_TARGETS, RouteMap, Targets
from fabric.planes.ethernet.analysis.switch import SwitchIndex
from fabric.planes.ethernet.analysis.tables import ImportedRoutes, RibRoute, Ribs, VrfRib, route_of, with_attributes

# The name of the underlay's overlay, and the target that its routes have there.
UNDERLAY_ROUTES = "(underlay)"
_FROM_UNDERLAY = TargetPolicy(UNDERLAY_ROUTES, FAMILIES, frozenset([UNDERLAY_ROUTES]))
_NO_TARGETS: Targets = frozenset()
# Sessions that each add a target would otherwise make every subset of them.
_MOST_TARGETS = 2

Taker = tuple[ImportedRoutes, TargetPolicy]


def added(routes: set[RibRoute], route: RibRoute) -> bool:
    """Add a route to a set, and return whether it was new. A route is costly to hash, so that is done once."""
    before = len(routes)
    routes.add(route)
    return len(routes) > before


def one_by_one(targets: Targets) -> list[Targets]:
    """Split a set of route targets into sets that each name one of them.

    Whole sets could double in number with every VRF that adds a target of its own.
    """
    named = targets - UNKNOWN_TARGETS
    if len(named) < 2:
        return [targets]
    unknown = targets - named | {INEXACT}
    return [unknown | {target} for target in sorted(named)]


def _exported(route: RibRoute, rib: VrfRib, sure: bool, targets: Targets) -> RibRoute:
    return route_of((route.span, "bgp", (rib,), route.origin, sure, route.communities, targets, False, False))


class Exchange:
    """Carries routes from the VRFs that export them to those that import them.

    It gives each RIB its view of imported routes, and calls `arrived` for each route that is new to a view.
    """

    def __init__(
        self,
        switches: dict[str, SwitchIndex],
        ribs: Ribs,
        rewriters: dict[RouteMap, Sources],
        arrived: Callable[[ImportedRoutes, RibRoute, Path], None],
    ) -> None:
        self._rewriters, self._arrived = rewriters, arrived
        self._asn_rewrites = AsnRewrites(switches.values())
        # By alias, the targets that each policy imports, and those that VRFs of one switch take from each other.
        self._aliased: dict[TargetPolicy, dict[str, list[str]]] = {}
        local = chain.from_iterable(switch.all(f.LocalImport) for switch in switches.values())
        self._aliased_locally = self._asn_rewrites.by_alias({rule.target for rule in local})
        self._published: dict[str, set[RibRoute]] = defaultdict(set)
        self._sent: set[tuple[RibRoute, TargetPolicy, bool]] = set()
        self._subscribed: dict[tuple[str, str], list[Taker]] = defaultdict(list)
        self._taking: dict[tuple[str, Targets], list[Taker]] = {}
        self.imports: dict[ImportedRoutes, tuple[TargetPolicy, ...]] = {}
        self.exports: dict[VrfRib, list[tuple[TargetPolicy, Hop]]] = {}
        # RIBs that export routes with whichever targets an outside speaker gave them, and how they get those.
        self.forged: dict[tuple[VrfRib, str], Path] = {}
        # What the fabric's route maps go by.
        self.matched: set[str] = set()
        # Whether routes go with any communities, to have fewer forms. It costs nothing where no map goes by them.
        self.blurs_communities = False
        self._drops_communities = False
        for switch in switches.values():
            for clause in switch.all(f.Clause):
                self.matched.update(match.kind for match in clause.matches)
            for neighbor in switch.all(f.Neighbor):
                if neighbor.families - {"ipv4", "ipv6"} and not neighbor.sends_communities:
                    self._drops_communities = True
        self._share_views(ribs)

    def _share_views(self, ribs: Ribs) -> None:
        views: dict[tuple[TargetPolicy, ...], ImportedRoutes] = {}
        for rib in ribs.all:
            exports = policies_of(rib, "out")
            self.exports[rib] = [(policy, Hop("exported", export_lines(rib, policy))) for policy in exports]
            imports = policies_of(rib, "in")
            if rib.underlay:
                imports += (_FROM_UNDERLAY,)
            if imports and imports not in views:
                view = views[imports] = ImportedRoutes()
                self.imports[view] = imports
                for policy in imports:
                    self._aliased[policy] = self._aliases(policy.overlay, policy.targets)
                    for target in (*policy.targets, *self._aliased[policy]):
                        self._subscribed[policy.overlay, target].append((view, policy))
            rib.view = views.get(imports)

    def _aliases(self, overlay: str, targets: Targets) -> dict[str, list[str]]:
        return self._asn_rewrites.by_alias(targets) if overlay == "evpn" else {}

    def takers(self, overlay: str, targets: Targets) -> list[Taker]:
        """Return the views, each with its import policy, that import one of these route targets."""
        if (overlay, targets) not in self._taking:
            found: dict[Taker, None] = {}
            for target in (*with_wildcards(targets), *self._aliases(overlay, targets)):
                found.update(dict.fromkeys(self._subscribed.get((overlay, target), ())))
            self._taking[overlay, targets] = list(found)
        return self._taking[overlay, targets]

    def widens(self, policy: TargetPolicy, carried: Targets) -> bool:
        """Whether the targets that a route brings along may get it further than the policy's own."""
        if carried <= policy.targets:
            return False
        if FORGED in carried or "target" in self.matched:
            return True
        with_carried = self.takers(policy.overlay, policy.targets | carried)
        return len(with_carried) > len(self.takers(policy.overlay, policy.targets))

    def export(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        """Send a route of a VRF's BGP table to each overlay that the VRF exports to."""
        for policy, hop in self.exports[rib]:
            if route.span.prefix.family not in policy.families:
                continue
            plain = not (policy.filters or policy.rewriters)
            if plain and not route.targets:
                self.publish(
                    policy.overlay, _exported(route, rib, route.sure and rib.tunnels, policy.targets), (hop, *path)
                )
                continue
            known = plain and self._is_known(policy, route)
            # Routes that differ only in their next hops leave as one.
            if (sent := (_exported(route, rib, route.sure, route.targets), policy, known)) not in self._sent:
                self._sent.add(sent)
                for exported in self._with_targets(rib, policy, route, known):
                    self.publish(policy.overlay, exported, (hop, *path))

    def _with_targets(self, rib: VrfRib, policy: TargetPolicy, route: RibRoute, known: bool) -> Iterator[RibRoute]:
        """Yield the route with each set of route targets that it may be exported with.

        FRR keeps the targets that a route has, and adds the VRF's. Others may replace them, so both count.
        """
        if not known:
            yield from policy.apply(_exported(route, rib, route.sure and rib.tunnels, policy.targets))
        if self.widens(policy, route.targets):
            for carried in one_by_one(route.targets - policy.targets):
                yield from policy.apply(_exported(route, rib, False, policy.targets | carried))
        # A map that runs before the VRF adds its targets does not see them, and cannot take them away.
        if any(route_map.retargets or "target" in route_map.matched for route_map in policy.route_maps):
            for carried in (_NO_TARGETS, *one_by_one(route.targets)):
                for outcome in policy.apply(_exported(route, rib, False, carried)):
                    yield outcome._replace(targets=outcome.targets | policy.targets)

    def export_unfiltered(self, rib: VrfRib, route: RibRoute, targets: Targets, path: Path) -> None:
        """Export a host route or an originated default, which an export map may change and may fail to stop."""
        for policy, hop in self.exports[rib]:
            if route.span.prefix.family in policy.families:
                exported = _exported(route, rib, False, policy.targets | targets)
                changing = tuple(route_map for route_map in policy.route_maps if route_map.rewrites)
                outcomes = rewritten(exported, changing) if changing else [exported]
                for outcome in outcomes:
                    self.publish(policy.overlay, outcome, (hop, *path))

    def _is_known(self, policy: TargetPolicy, route: RibRoute) -> bool:
        """Whether all who would import a route that is exported again have it as it first came."""
        if not policy.targets <= route.targets:
            return False
        forms = route, route._replace(sure=True)
        announced = not self._published[policy.overlay].isdisjoint(forms)
        if announced and (policy.targets == route.targets or "target" not in self.matched):
            return True
        takers = self.takers(policy.overlay, policy.targets)
        return not self._rewriters and all(not view.routes.keys().isdisjoint(forms) for view, _ in takers)

    def share_in_underlay(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        """Hand a route to every default VRF of the underlay.

        The sessions and IGPs between the underlay's tables are not followed, so its attributes become unknown.
        """
        targets = route.targets | {UNDERLAY_ROUTES, INEXACT}
        self.publish(UNDERLAY_ROUTES, RibRoute(route.span, "bgp", (rib,), route.origin, False, None, targets), path)

    def publish(self, overlay: str, route: RibRoute, path: Path) -> None:
        """Hand a route to all who import it."""
        if self.blurs_communities and route.communities is not None:
            route = route._replace(communities=None)
        if aliases := self._aliases(overlay, route.targets):
            route = route._replace(sure=False, targets=route.targets | {INEXACT})
        if not added(self._published[overlay], route):
            return
        for view, policy in self.takers(overlay, route.targets):
            if route.span.prefix.family in policy.families:
                received, way = self._as_received(policy, route, aliases, path) if aliases else (route, path)
                for imported in policy.apply(received):
                    if imported not in view.routes:
                        view.routes[imported] = way
                        self._arrived(view, imported, way)
        if overlay != UNDERLAY_ROUTES:
            self._in_transit(overlay, route, path)

    def _as_received(
        self, policy: TargetPolicy, route: RibRoute, aliases: dict[str, list[str]], path: Path
    ) -> tuple[RibRoute, Path]:
        """Add to a route the targets that its own may have become, as far as the importing switch may go by them."""
        gained: list[str] = []
        for alias in aliases:
            gained += (*self._aliased[policy].get(alias, ()), *self._aliased_locally.get(alias, ()))
        if gained and route.targets.isdisjoint(policy.targets):
            path = (Hop("with the AS in its route target rewritten", self._asn_rewrites.lines(gained[0])), *path)
        return route._replace(targets=route.targets.union(gained)), path

    def _in_transit(self, overlay: str, route: RibRoute, path: Path) -> None:
        """What the overlay's sessions may make of a route."""
        if FORGED in route.targets and isinstance(exporter := route.via[0], VrfRib):
            self.forged.setdefault((exporter, overlay), path)
        for rewriter, lines in self._rewriters.items():
            # Releases differ on whether a prefix list matches an EVPN route at all.
            for outcome in with_attributes(route, rewriter, conditional=True):
                if outcome.targets != route.targets or outcome.communities != route.communities:
                    communities = route.communities if outcome.communities == route.communities else None
                    hop = Hop("changed on a session of the overlay", lines)
                    too_many = len(outcome.targets) > _MOST_TARGETS
                    target_sets = one_by_one(outcome.targets) if too_many else [outcome.targets]
                    for targets in target_sets:
                        changed = outcome._replace(sure=False, communities=communities, targets=targets)
                        self.publish(overlay, changed, (hop, *path))
        if route.communities and self._drops_communities:
            self.publish(overlay, route._replace(sure=False, communities=frozenset()), path)
