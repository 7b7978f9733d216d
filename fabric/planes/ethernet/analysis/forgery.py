"""Which route targets a BGP peer outside the snapshot can put on its routes, to any effect.

Route targets are extended communities, so such a peer may attach any, and a VRF that exports the route may keep them.
Unless the session's inbound route map stops that, the route can be imported into any other VRF.
"""

from collections.abc import Collection
from functools import cached_property

from fabric.model import facts as f
from fabric.planes.ethernet.analysis.asn_rewrite import AsnRewrites
from fabric.planes.ethernet.analysis.policy import FORGED, INEXACT, RouteMap, Targets
from fabric.planes.ethernet.analysis.switch import SwitchIndex
from fabric.planes.ethernet.analysis.tables import Ribs, VrfRib


class Forgery:
    """Works out the route targets that an outside peer can get past a session's inbound filters.

    A session whose filter denies every target that a VRF imports is as good as one that strips them.
    """

    def __init__(self, switches: Collection[SwitchIndex], ribs: Ribs) -> None:
        self._switches, self._ribs = switches, ribs
        self._rewrites = AsnRewrites(switches)
        self._let_in: dict[RouteMap | None, Targets] = {}

    @cached_property
    def _imported(self) -> Targets:
        found: set[str] = set()
        for rib in self._ribs.all:
            found.update(target.value for target in rib.targets if target.direction == "in")
        for switch in self._switches:
            found.update(rule.target for rule in switch.all(f.LocalImport))
        return self._rewrites.forms(found)

    def targets(self, rib: VrfRib, filters: list[RouteMap | None]) -> Targets:
        """Return what a route of the peer may carry as it meets the session's inbound filters."""
        # The VRF's routes have these in any case, so they are followed as any other route's.
        own = self._rewrites.forms([target.value for target in rib.targets if target.direction == "out"])
        for route_map in filters:
            if route_map and (denied := denied_targets(route_map)):
                if route_map not in self._let_in:
                    self._let_in[route_map] = self._imported - denied
                if self._let_in[route_map] <= own:
                    return self._let_in[route_map] | {INEXACT}
        return frozenset([FORGED])


def denied_targets(route_map: RouteMap) -> Targets:
    """Return the route targets of which any one gets a route denied, whatever else the route has."""
    denied: set[str] = set()
    for clause in route_map.clauses:
        if clause.permit or clause.continues is not None:
            break
        if [match.kind for match in clause.matches] != ["target"]:
            continue
        for rule in route_map.community_lists["target", clause.matches[0].names[0]]:
            # The peer would add the targets of a `deny` entry, and so match none of the entries after it.
            if not rule.permit:
                break
            if rule.values and len(rule.values) == 1:
                denied |= rule.values
    return frozenset(denied)
