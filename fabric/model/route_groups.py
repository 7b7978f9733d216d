"""Large routing tables, in little memory. Nothing is lost: each route, with its evidence, can be made again."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

from fabric.model.device import Device, LiveHop, LiveRoute, RouteGroup, Source
from fabric.model.ip import Prefix, parse_prefix

# A switch with fewer routes keeps them as they are.
FEWEST = 200
LINK_LOCAL = parse_prefix("fe80::/10")


def pack(device: Device) -> None:
    """Move the routes of a large table that lead to other routers from `routes` to `route_groups`."""
    if len(device.routes) < FEWEST:
        return
    members: dict[tuple[Any, ...], tuple[list[Prefix], list[int | None]]] = defaultdict(lambda: ([], []))
    others: list[LiveRoute] = []
    last: tuple[Any, ...] = ()
    # This runs for millions of routes, most of which belong where the one before does.
    for route in device.routes:
        vrf, prefix, hops, (name, file, line, text, parents), by_rule = route
        prefix, spelt, is_link_local = _spelt(prefix)
        before, found, after = text.partition(spelt)
        kind = hops, vrf, before, after, name, file, parents, prefix.family, line is None
        is_same = kind == last
        if not found or by_rule or is_link_local or not (is_same or _leads_to_routers(hops)):
            others.append(route)
            continue
        if not is_same:
            last, (prefixes, lines) = kind, members[kind]
        prefixes.append(prefix)
        lines.append(line)
    device.routes, device.route_groups = others, {}
    for (hops, vrf, before, after, name, file, parents, _, has_no_lines), (prefixes, lines) in members.items():
        numbers = () if has_no_lines else tuple([line or 0 for line in lines])
        group = _shared(RouteGroup(vrf, hops, tuple(prefixes), before, after, numbers))
        device.route_groups.setdefault(Source(name, file, None, "", parents), []).append(group)


@lru_cache(maxsize=1 << 17)
def _spelt(prefix: Prefix) -> tuple[Prefix, str, bool]:
    """One object for a prefix that many switches have, its text, and whether it is link-local."""
    return prefix, str(prefix), LINK_LOCAL.covers(prefix)


@lru_cache(maxsize=1 << 16)
def _shared(group: RouteGroup) -> RouteGroup:
    return group


@lru_cache(maxsize=1 << 14)
def _leads_to_routers(hops: tuple[LiveHop, ...]) -> bool:
    """Where such hops lead does not depend on the prefix, so the analysis follows them once for a group."""
    return bool(hops) and all(hop.vtep or hop.next_hop for hop in hops)
