"""Which of a VRF's live routes the configs predict, so that following them would add no path.

Such a route leads to a VRF that an imported route for its prefix leads to as well. Live routes still count where the
configs would forward otherwise, and where they hide a live route that is not predicted.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from fabric.model.device import LiveHop, LiveRoute, RouteGroup, Source
from fabric.model.ip import BITS, Ip, Prefix
from fabric.model.route_groups import LINK_LOCAL
from fabric.planes.ethernet.analysis.own_vni import fixed_vni, usable_routes
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.analysis.tables import ImportedRoutes, RibRoute, VrfRib

Landings = tuple[VrfRib | L3Interface, ...]


class Tunnelled(NamedTuple):
    """Live routes of one file, all of whose hops come out of a tunnel at `landings`."""

    place: Source
    group: RouteGroup
    landings: Landings


class _Imports:
    """The routes of one view, by where they lead."""

    def __init__(self, view: ImportedRoutes) -> None:
        self.hiding = _hiding(view.routes)
        self._toward: dict[object, dict[Prefix, list[RibRoute]]] = defaultdict(lambda: defaultdict(list))
        self._lengths: dict[object, set[int]] = defaultdict(set)
        self._lacking: dict[tuple[tuple[Prefix, ...], Landings], list[Prefix]] = {}
        for route in view.routes:
            for landing in route.via:
                self._toward[landing][route.span.prefix].append(route)
                self._lengths[landing].add(route.span.prefix.length)

    def lacking(self, prefixes: tuple[Prefix, ...], landings: Landings) -> list[Prefix]:
        """Return those of the prefixes for which some landing has no route here."""
        found = self._lacking.get((prefixes, landings))
        if found is None:
            found = [prefix for prefix in prefixes if not all(self._has(prefix, landing) for landing in landings)]
            self._lacking[prefixes, landings] = found
        return found

    def _has(self, prefix: Prefix, landing: VrfRib | L3Interface) -> bool:
        for outer in _around(prefix, self._lengths[landing]):
            for route in self._toward[landing].get(outer, ()):
                if route.span.shortest <= prefix.length <= route.span.longest:
                    return True
        return False


class Predictions:
    """Holds live routes against the imported routes of their VRF. VRFs that share a view share the work."""

    def __init__(self) -> None:
        self._imports: dict[tuple[ImportedRoutes, int | None], _Imports] = {}

    def unpredicted(self, rib: VrfRib, tunnelled: list[Tunnelled], others: list[LiveRoute]) -> Iterator[LiveRoute]:
        """Yield the part of `tunnelled` that must be followed. `others` is the rest of the table, which all is."""
        others = [route for route in others if not route.by_rule and not LINK_LOCAL.covers(route.prefix)]
        table: dict[Prefix, Tunnelled | None] = dict.fromkeys(route.prefix for route in others)
        count = len(table)
        for entry in tunnelled:
            table.update(dict.fromkeys(entry.group.prefixes, entry))
            count += len(entry.group.prefixes)
        # With two routes for one prefix, neither says alone where its packets go.
        if rib.view is None or count != len(table):
            for place, group, _ in tunnelled:
                yield from group.routes(place)
            return
        imports = self._imports_of(rib.view, fixed_vni(rib))
        own = _hiding(chain(rib.routes, *(leaked.routes for leaked in rib.leaked)))
        kept = {prefix for prefix in own if table.get(prefix)}
        for _, group, landings in tunnelled:
            kept.update(imports.lacking(group.prefixes, landings))
        exposed = list(_exposed(sorted((own | imports.hiding).difference(table)), table))
        yield from exposed
        covering = [route.prefix for route in (*others, *exposed) if route.hops and not _is_connected(rib, route)]
        kept.update(_inside([*covering, *kept], table))
        if not kept:
            return
        for place, group, _ in tunnelled:
            if not kept.isdisjoint(group.prefixes):
                yield from (route for route in group.routes(place) if route.prefix in kept)

    def _imports_of(self, view: ImportedRoutes, vni: int | None) -> _Imports:
        if (view, vni) not in self._imports:
            self._imports[view, vni] = _Imports(view if vni is None else usable_routes(view, vni))
        return self._imports[view, vni]


def _hiding(routes: Iterable[RibRoute]) -> set[Prefix]:
    """The prefixes whose routes are surely installed, going by the configs, and so hide shorter ones."""
    return {route.span.prefix for route in routes if route.sure and route.span.exact}


def _around(prefix: Prefix, lengths: Iterable[int]) -> Iterator[Prefix]:
    address = Ip(prefix.family, prefix.first)
    return (address.subnet(length) for length in lengths if length <= prefix.length)


def _exposed(missing: list[Prefix], table: dict[Prefix, Tunnelled | None]) -> Iterator[LiveRoute]:
    """The switch lacks these routes of its config, so a shorter live route takes their packets."""
    lengths = sorted({prefix.length for prefix in table}, reverse=True) if missing else []
    for prefix in missing:
        longest = next((outer for outer in _around(prefix, lengths) if outer in table), None)
        if longest and (entry := table[longest]):
            yield entry.group.route(entry.place, entry.group.prefixes.index(longest))._replace(prefix=prefix)


def _is_connected(rib: VrfRib, route: LiveRoute) -> bool:
    """The config's own route for a subnet is followed whatever is imported, so to hide the live one changes nothing."""
    l3_interface = rib.subnets.get(route.prefix)
    return l3_interface is not None and route.hops == (LiveHop(l3_interface.name),)


def _inside(outer: list[Prefix], table: dict[Prefix, Tunnelled | None]) -> set[Prefix]:
    """The prefixes of a table that lie in any of `outer`."""
    wide = [prefix for prefix in outer if prefix.length < BITS[prefix.family]]
    ordered = sorted(table) if wide else []
    found: set[Prefix] = set()
    for prefix in wide:
        end = bisect_left(ordered, Prefix(prefix.family, prefix.last + 1, 0))
        found.update(ordered[bisect_left(ordered, prefix) : end])
    return found
