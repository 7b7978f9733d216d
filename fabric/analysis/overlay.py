"""What the config says of routes on their way into the overlay and out of it."""

from collections.abc import Iterable, Iterator

from fabric.analysis.peers import OVERLAYS
from fabric.analysis.policy import RouteMap, Targets
from fabric.analysis.switch import Switch
from fabric.analysis.tables import Import, Table, Tables
from fabric.model import facts as f
from fabric.model.device import Sources


def overlay_rewriters(switches: dict[str, Switch], tables: Tables) -> list[RouteMap]:
    """Route maps on EVPN sessions that set targets or communities. What such maps filter out is not relied on."""
    found = (
        tables.filters[switch.name].route_map(each.name)
        for switch in switches.values()
        for neighbor in switch.all(f.Neighbor)
        if neighbor.families & OVERLAYS
        for each in neighbor.filters
        if each.kind == "route-map" and each.family not in ("ipv4", "ipv6")
    )
    stated = (
        tables.filters[name].route_map(x.route_map) for name, each in switches.items() for x in each.all(f.Rewriter)
    )
    return [route_map for route_map in dict.fromkeys((*found, *stated)) if route_map and route_map.rewrites]


def rules_of(table: Table, direction: f.Direction) -> tuple[Import, ...]:
    def values(overlay: str) -> Targets:
        return frozenset(x.value for x in table.targets if (x.direction, x.overlay) == (direction, overlay))

    maps: dict[str, str] = {x.overlay: x.route_map for x in table.target_filters if x.direction == direction}
    # An export map can set targets where the VRF has none.
    overlays = {x.overlay for x in table.targets if x.direction == direction} | (
        maps.keys() if direction == "out" else set()
    )
    return tuple(Import(each, values(each), table.filters.route_map(maps.get(each))) for each in sorted(overlays))


def export_lines(table: Table, overlay: str) -> Sources:
    facts: Iterable[f.Target | f.TargetFilter] = (*table.targets, *table.target_filters)
    chosen: Iterator[f.Fact] = (x for x in facts if x.direction == "out" and x.overlay == overlay)
    return table.switch.cite(*chosen)
