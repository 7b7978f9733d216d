"""Imports and leaks between parties that no filter guards, and that no route is seen to cross.

All that keeps such a join closed is that one side announces nothing. That is too little to rest a pass on: one
origin of routes that we do not know of would open it.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from fabric.analysis.search import bits
from fabric.model.device import Sources
from fabric.model.ip import EVERYTHING, FAMILIES, or_longer
from fabric.planes.ethernet.analysis.overlay import TargetPolicy
from fabric.planes.ethernet.analysis.policy import RouteAttributes, RouteMap
from fabric.planes.ethernet.analysis.reach import EthernetReach
from fabric.planes.ethernet.analysis.tables import ImportedRoutes, RibRoute, VrfRib


class Join(NamedTuple):
    """An unfiltered import or leak: the taker would hold any route that the giver came to announce."""

    taker: int
    giver: int
    sources: Sources


def open_joins(reach: EthernetReach) -> list[Join]:
    """Return the unfiltered imports and leaks that no route crosses yet, one for each pair of parties."""
    crossed: dict[int, int] = defaultdict(int)
    for family in FAMILIES:
        for giver, takers in reach.holds[f"ipv{family}"].senders_to_each().items():
            crossed[giver] |= takers
    found: list[Join] = []
    for takers, givers, sources in (*_imports(reach), *_local_leaks(reach)):
        for giver in bits(givers):
            new = takers & ~givers & ~crossed[giver]
            found += (Join(taker, giver, sources) for taker in bits(new))
            crossed[giver] |= new
    return found


def _imports(reach: EthernetReach) -> Iterator[tuple[int, int, Sources]]:
    exchange = reach.network.exchange
    # RIBs that have the same owners, and import or export alike, are judged once.
    viewers: dict[ImportedRoutes, dict[int, VrfRib]] = defaultdict(dict)
    exporters: dict[tuple[int, TargetPolicy, int], tuple[VrfRib, Sources]] = {}
    for rib in reach.network.tables.all:
        if not (owners := reach.owners(rib)):
            continue
        if rib.view:
            viewers[rib.view].setdefault(owners, rib)
        for policy, hop in exchange.exports[rib]:
            for family in _families(rib).intersection(policy.families):
                exporters.setdefault((owners, policy, family), (rib, hop.sources))
    for (givers, export, family), (giver, lines) in exporters.items():
        for view, policy in exchange.takers(export.overlay, export.targets):
            if family in policy.families and _pass_anything(giver, family, *export.filters, *policy.filters):
                anything = _anything(giver, family)._replace(targets=export.targets)
                for takers, taker in viewers[view].items():
                    if takers != givers:
                        yield takers, givers, taker.import_lines(anything) + lines


def _local_leaks(reach: EthernetReach) -> Iterator[tuple[int, int, Sources]]:
    leaks = reach.network.leaks
    for giver, takers in (*leaks.of_rib.items(), *leaks.of_bgp.items()):
        for taker, leak in takers:
            route_map = giver.filters.route_map(leak.route_map)
            families = [family for family in _families(giver) if leak.family in (None, family)]
            if any(_pass_anything(giver, family, route_map) for family in families):
                yield reach.owners(taker), reach.owners(giver), giver.switch.cite(leak)


def _families(rib: VrfRib) -> set[int]:
    return {subnet.family for subnet in rib.subnets}


def _anything(rib: VrfRib, family: int) -> RibRoute:
    return RibRoute(or_longer(EVERYTHING[family]), "bgp", (rib,), rib, True)


def _pass_anything(rib: VrfRib, family: int, *route_maps: RouteMap | None) -> bool:
    anything = _anything(rib, family)
    passing = [RouteAttributes(anything.span, anything.communities, anything.targets, sure=True)]
    for route_map in filter(None, route_maps):
        passing = list(chain.from_iterable(map(route_map.surely_whole, passing)))
    return bool(passing)
