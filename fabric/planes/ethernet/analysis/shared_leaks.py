"""Leaks of imported routes, worked out once for all the switches that leak alike.

A VRF on many leaves imports routes from each of them. If every leaf leaked a copy of its own, the cost would be the
square of the leaves. So the VRFs that take the same routes share one `LeakedRoutes`, and a VRF gets its own copy of a
route only if it may pass that route on.

A shared table also has what a switch's own source VRF exports, which that switch does not import. So a VRF may be found
to reach what the same VRF on the other switches reaches. That can add a path, and hides none.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import chain
from typing import NamedTuple

from fabric.analysis.search import Path
from fabric.model import facts as f
from fabric.model.ip import Prefix, Span
from fabric.model.prefix_index import PrefixIndex
from fabric.planes.ethernet.analysis.exchange import UNDERLAY_ROUTES
from fabric.planes.ethernet.analysis.leaks import Leaks, carried
from fabric.planes.ethernet.analysis.overlay import rewriters_of
from fabric.planes.ethernet.analysis.policy import RouteMap
from fabric.planes.ethernet.analysis.tables import ImportedRoutes, Leak, LeakedRoutes, RibRoute, Ribs, VrfRib

# With fewer leaks than this from the VRFs of one view, copies cost less.
FEWEST_SHARED = 8

# The route maps on a VRF's ways onward for a leaked route. None stands for a way with no filter.
Filters = frozenset[RouteMap | None]
_UNFILTERED: Filters = frozenset([None])


class _Group(NamedTuple):
    """Leaks that make the same of a route."""

    leaks: list[Leak]
    by_filters: dict[Filters, list[Leak]]
    # None if each VRF gets its own copy anyway.
    table: LeakedRoutes | None


class SharedLeaks:
    """Leaks the routes of the views that many VRFs leak from."""

    def __init__(self, ribs: Ribs, leaks: Leaks, onward: Callable[[VrfRib, f.LocalLeak], Filters]) -> None:
        """`onward` gives the ways by which a VRF may pass on what a leak brings it."""
        self._onward = onward
        found: dict[ImportedRoutes, list[Leak]] = defaultdict(list)
        for rib in ribs.all:
            for taker, fact in (*leaks.of_rib.get(rib, ()), *leaks.of_bgp.get(rib, ())):
                if rib.view:
                    found[rib.view].append(Leak(rib, taker, fact))
        # Route maps go by number here, and 0 is for none.
        numbers: dict[RouteMap | None, int] = {None: 0}
        self._leaks: dict[ImportedRoutes, dict[int, list[Leak]]] = {}
        for view, of_view in found.items():
            if len(of_view) < FEWEST_SHARED:
                continue
            for leak in of_view:
                number = numbers.setdefault(leak.route_map, len(numbers))
                self._leaks.setdefault(view, {}).setdefault(number, []).append(leak)
        listed: list[tuple[int, Prefix]] = []
        for route_map, number in numbers.items():
            if not route_map:
                continue
            for rule in chain.from_iterable(route_map.prefix_lists.values()):
                listed.append((number, rule.span.prefix))
        self._listed = PrefixIndex(listed)
        self._open = {number for route_map, number in numbers.items() if not route_map or route_map.permits_unlisted}
        self._groups: dict[tuple[ImportedRoutes, int, Prefix | None, bool], list[_Group]] = {}

    def __contains__(self, view: ImportedRoutes | None) -> bool:
        return view in self._leaks

    def spread(self, view: ImportedRoutes, route: RibRoute, path: Path) -> Iterator[tuple[Leak, RibRoute, Path]]:
        """Leak a route that is new to a view. Yield it for each VRF that needs a copy of its own."""
        imported = None if UNDERLAY_ROUTES in route.targets else route
        route = route._replace(targets=route.targets - {UNDERLAY_ROUTES})
        for group in self._groups_for(view, route.span):
            for leaked in carried(group.leaks[0].source, group.leaks[0].fact, route):
                if group.table:
                    group.table.add(leaked, imported, path)
                for leak in _passing_on(group, leaked.span):
                    # A VTEP drops its own routes.
                    if not imported or route.via != (leak.source,):
                        yield leak, leaked, (*leak.hops(imported), *path)

    def _groups_for(self, view: ImportedRoutes, span: Span) -> list[_Group]:
        # Routes that meet the same listed prefixes meet the same clauses and entries.
        prefix = span.prefix
        is_cut = not span.exact and bool(self._listed.inside(prefix))
        nearest = prefix if is_cut else next(reversed(self._listed.around(prefix)), None)
        if (key := (view, prefix.family, nearest, is_cut)) not in self._groups:
            self._groups[key] = [self._group(leaks) for leaks in self._alike(self._leaks[view], span)]
        return self._groups[key]

    def _alike(self, by_map: dict[int, list[Leak]], span: Span) -> list[list[Leak]]:
        """Sort the leaks that may take a route by all that decides what becomes of it."""
        alike: dict[Hashable, list[Leak]] = defaultdict(list)
        family, numbers = span.prefix.family, by_map.keys()
        for number in sorted(numbers & self._open | numbers & self._listed.meeting(span)):
            route_map, by_kind = by_map[number][0].route_map, defaultdict(list)
            for leak in by_map[number]:
                if leak.fact.family in (None, family):
                    by_kind[_kind(leak, family)].append(leak)
            narrowed = route_map.narrowed(span) if route_map else None
            for kind, leaks in by_kind.items():
                alike[kind, narrowed] += leaks
        return list(alike.values())

    def _group(self, leaks: list[Leak]) -> _Group:
        by_filters: dict[Filters, list[Leak]] = defaultdict(list)
        sharing: dict[VrfRib, Leak] = {}
        for leak in leaks:
            filters = self._onward(leak.taker, leak.fact) if len(leaks) > 1 else _UNFILTERED
            by_filters[filters].append(leak)
            if None not in filters:
                sharing.setdefault(leak.taker, leak)
        return _Group(leaks, by_filters, LeakedRoutes(leaks=sharing) if sharing else None)


def _kind(leak: Leak, family: int) -> Hashable:
    """All that `carried` goes by for an imported route, but for the route map."""
    source, fact, route_map = leak.source, leak.fact, leak.route_map
    if not fact.announced:
        return None
    if not fact.final:
        return rewriters_of(source, "out", family)
    # A shared table has the source's own exports too. Its map may treat those otherwise before they are exported.
    if route_map and not route_map.matched <= {"ipv4", "ipv6"}:
        return leak
    return fact.route_map is None, source.tunnels, source.vni.vni if source.vni else None


def _passing_on(group: _Group, span: Span) -> Iterator[Leak]:
    for filters, leaks in group.by_filters.items():
        if any(route_map is None or route_map.may_permit(span) for route_map in filters):
            yield from leaks
