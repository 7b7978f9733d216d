"""Live state: the routing tables, as JSON or as text, and LLDP neighbours."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from fabric.model.device import Device, Gap, LiveHop, LiveRoute, Port, Source
from fabric.model.ip import parse_ip, parse_prefix
from fabric.model.quick import from_fields
from fabric.platforms.common import installed_acls
from fabric.platforms.common.reader import MALFORMED, why_malformed
from fabric.platforms.common.route_tables import listed_routes, show_file
from fabric.platforms.eos import live_acls, names, tree

# What `collect` asks for. Batfish names its files in the same way.
COMMANDS = {
    "show_ip_route_vrf_all_json.txt": "show ip route vrf all",
    "show_ipv6_route_vrf_all_json.txt": "show ipv6 route vrf all",
    "show_lldp_neighbors_json.txt": "show lldp neighbors",
}
_NOWHERE = LiveHop()
_ROUTES = re.compile(r"show[_ -]ip(v6)?[_ -]route(?:[_ -]vrf[_ -](\S+?))?[_ |-]*(?:json)?(?:\.\w+)?$")
_LLDP = re.compile(r"show[_ -]lldp[_ -]neighbors[_ |-]*(?:json\.txt|\.json)$")
_route, _source = from_fields(LiveRoute), from_fields(Source)
_prefix = lru_cache(maxsize=1 << 17)(parse_prefix)


def parse(device: Device, show: Mapping[str, str]) -> None:
    """Add the routes, LLDP neighbours and installed ACLs of the `show` files to a device. A bad file gives a gap."""
    for name, text in sorted(show.items()):
        with show_file(device, name) as file:
            if routes := _ROUTES.match(name):
                read: Callable[..., Iterator[LiveRoute]] = _text_routes
                if "json" in name or text.lstrip().startswith("{"):
                    read = _json_routes
                if not text.strip():
                    raise ValueError("the file is empty")
                device.routes += read(device, file, text, "default" if routes[2] in (None, "all") else routes[2])
                device.live.add(6 if routes[1] else 4)
            elif _LLDP.match(name):
                for seen in json.loads(text)["lldpNeighbors"]:
                    neighbor = Port(str(seen["neighborDevice"]), str(seen["neighborPort"]))
                    device.neighbors.append((str(seen["port"]), neighbor))
    try:
        installed_acls.record(device, live_acls.listing(show))
    except MALFORMED as error:
        where = Source(device.name, f"show/{device.name}/", None, why_malformed(error))
        device.gaps.append(Gap("the summary of its ACLs cannot be read", where))


def _interface(name: str | None) -> str | None:
    return names.NAMES.in_live_state(name) if name and not name.startswith(("Null", "Vxlan")) else None


def _json_routes(device: Device, file: str, text: str, vrf: str) -> Iterator[LiveRoute]:
    document = json.loads(text)
    tables = document["vrfs"] if "vrfs" in document else {vrf: {"routes": document["routes"]}}
    for vrf, table in tables.items():
        # Routes next to each other mostly have the same next hops.
        last: object = []
        hops, described = _json_hops(last)
        for prefix, route in table["routes"].items():
            vias = [] if route.get("routeAction") == "drop" else route["vias"]
            if vias != last:
                last, (hops, described) = vias, _json_hops(vias)
            evidence = f"VRF {vrf}: {route.get('routeType', 'route')} {prefix}{described}"
            yield _route((vrf, _prefix(prefix), hops, _source((device.name, file, None, evidence, ())), False))


def _json_hops(vias: Any) -> tuple[tuple[LiveHop, ...], str]:
    """The next hops of a route that lead somewhere, and the first of all in words."""
    hops = list(map(_json_hop, vias))
    return tuple([hop for hop in hops if hop != _NOWHERE]), _describe(hops[0]) if hops else ""


def _json_hop(via: dict[str, Any]) -> LiveHop:
    if "vtepAddr" in via:
        return LiveHop(vtep=parse_ip(via["vtepAddr"]), vni=int(via["vni"]))
    if "interface" not in via and "nexthopAddr" not in via:
        raise ValueError(f"a next hop of an unknown kind: {', '.join(via)}")
    address = parse_ip(via["nexthopAddr"]) if via.get("nexthopAddr") else None
    return LiveHop(_interface(via.get("interface")), address if address and address.value else None)


@lru_cache(maxsize=1 << 14)
def _describe(hop: LiveHop) -> str:
    if hop.vtep:
        return f" via VTEP {hop.vtep} VNI {hop.vni}"
    return " via " + ", ".join(str(part) for part in (hop.next_hop, hop.interface) if part)


def _text_routes(device: Device, file: str, text: str, vrf: str) -> Iterator[LiveRoute]:
    for route in listed_routes(device, file, enumerate(text.split("\n"), 1), tree.grammar(), vrf):
        prefix, ways = route.fields["prefix"], [fields["hop"] for fields in (route.fields, *route.hops)]
        if not any(re.search("via .|connected.*, .", way) for way in ways):
            raise ValueError(f"the route to {prefix} has no next hop")
        hops = tuple(hop for hop in map(_text_hop, ways) if hop != _NOWHERE)
        yield LiveRoute(route.vrf, parse_prefix(prefix), hops, route.source)


def _text_hop(text: str) -> LiveHop:
    egress = re.search(r"\(egress VRF (\S+)\)", text)
    text = re.sub(r"(?<=\d), Static Interface .* tunnel index .*", "", text)
    text = re.sub(r"\[\d+/\d+\]|\((?:source|egress) VRF \S+\)|(?:is )?directly connected|,", " ", text)
    words = text.split()
    if words[:2] == ["via", "VTEP"] and len(words) > 4 and words[3] == "VNI":
        return LiveHop(vtep=parse_ip(words[2]), vni=int(words[4]))
    words = [word for word in words if word != "via"]
    address = parse_ip(words.pop(0)) if words and (":" in words[0] or words[0][0].isdigit()) else None
    if len(words) > 1:
        raise ValueError(f"a next hop of an unknown kind: {' '.join(words)}")
    return LiveHop(_interface(words[0] if words else None), address, egress_vrf=egress and egress[1])
