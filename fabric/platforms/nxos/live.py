"""The RIBs, as `show ip route vrf all` and `show ipv6 route vrf all` print them, in text or JSON."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from fabric.model import facts as f
from fabric.model.device import Device, LiveHop, LiveRoute, Source
from fabric.model.ip import parse_ip, parse_prefix
from fabric.platforms.common import installed_acls
from fabric.platforms.common.grammar import Grammar
from fabric.platforms.common.route_tables import listed_routes, show_file
from fabric.platforms.nxos import live_acls
from fabric.platforms.nxos.names import NAMES

COMMANDS = {f"show_{ip}_route_vrf_all.txt": f"show {ip} route vrf all" for ip in ("ip", "ipv6")}
_ROUTES = re.compile(r"show[_ -]ip(v6)?[_ -]route(?:[_ -]vrf[_ -]\S+?)?[_ |-]*(?:json\S*?)?(?:\.\w+)?$")
# The end of a path, where NX-OS prints it on a line of its own.
_REST_OF_A_PATH = re.compile(
    r"(?:[, ]|tag [0-9]+|segid:? [0-9]+|tunnelid: 0x[0-9a-f]+|encap: VXLAN|\((?:evpn|mpls-vpn|Asymmetric)\)"
    r"|internal|external)+"
)


def parse(device: Device, show: Mapping[str, str], grammar: Grammar) -> None:
    """Adds the live routes and the installed ACLs in the `show` files to the device."""
    vnis = {fact.vrf: fact.vni for fact in device.facts if isinstance(fact, f.VrfVni)}
    vrfs = {fact.interface: fact.vrf for fact in device.facts if isinstance(fact, f.InVrf)}
    links: dict[str, list[f.Address]] = defaultdict(list)
    for address in (fact for fact in device.facts if isinstance(fact, f.Address)):
        links[vrfs.get(address.interface, f.DEFAULT_VRF)].append(address)
    for name, text in sorted(show.items()):
        if not (table := _ROUTES.match(name)):
            continue
        with show_file(device, name) as file:
            if not text.strip():
                raise ValueError("the file is empty")
            is_json = text.lstrip().startswith("{")
            entries = _json(device, file, text) if is_json else _text(device, file, text, grammar)
            for vrf, prefix, paths, source in entries:
                hops = (_onto_a_link(_hop(path, vnis.get(vrf)), links, vrf) for path in paths)
                forwarding = (hop for hop in hops if hop != LiveHop())
                device.routes.append(LiveRoute(vrf, parse_prefix(prefix), tuple(forwarding), source))
            device.live.add(6 if table[1] else 4)
    installed_acls.record(device, live_acls.listing(show))


# A route's VRF, its prefix, its paths with the keys of the JSON form, and its place.
_Entry = tuple[str, str, list[dict[str, Any]], Source]


def _hop(path: dict[str, Any], own_vni: int | None) -> LiveHop:
    written, interface = path.get("ipnexthop") or path.get("ipv6nexthop"), path.get("ifname")
    address, resolver = parse_ip(written.removeprefix("::ffff:")) if written else None, path.get("nexthop-vrf-name")
    if interface and interface.lower().startswith(("null", "sup-eth")):
        return LiveHop()
    if address is None and interface is None:
        raise ValueError("a next hop of an unknown kind")
    # Older releases leave the VNI out of their JSON.
    tunnelled = resolver == f.DEFAULT_VRF and str(path.get("clientname")).startswith("bgp") and not interface
    if vni := path.get("segid") or (own_vni if tunnelled else None):
        return LiveHop(vtep=address, vni=int(vni))
    attached = path.get("clientname") in ("direct", "local", "hmm", "am", "hsrp", "vrrp_engine", "broadcast")
    return LiveHop(interface and NAMES.in_live_state(interface), None if attached else address, egress_vrf=resolver)


def _onto_a_link(hop: LiveHop, links: dict[str, list[f.Address]], vrf: str) -> LiveHop:
    """NX-OS names no interface for the next hop of a BGP or a static route, even one that is a neighbour."""
    if hop.interface or not hop.next_hop:
        return hop
    holding = (
        link.interface for link in links[hop.egress_vrf or vrf] if link.address.subnet(link.length).holds(hop.next_hop)
    )
    return hop._replace(interface=next(holding, None))


def _rows(parent: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """A table of one row is not a list."""
    rows = parent.get(f"TABLE_{name}", {}).get(f"ROW_{name}", [])
    return rows if isinstance(rows, list) else [rows]


def _json(device: Device, file: str, text: str) -> Iterator[_Entry]:
    if not (tables := _rows(json.loads(text), "vrf")):
        raise ValueError("it lists no VRF")
    for table in tables:
        for route in _routes(table):
            vrf, paths = table["vrf-name-out"], _rows(route, "path")
            if not paths:
                raise ValueError(f"the route to {route['ipprefix']} has no path")
            via = ", ".join(filter(None, (paths[0].get(key) for key in ("ipnexthop", "ipv6nexthop", "ifname"))))
            prefix = route["ipprefix"]
            yield vrf, prefix, paths, Source(device.name, file, None, f"VRF {vrf}: {prefix} via {via}")


def _routes(table: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for family in _rows(table, "addrf"):
        yield from _rows(family, "prefix")


def _whole_rows(text: str) -> list[tuple[int, str]]:
    """The rows that are not blank, by line number, with each path on one."""
    rows: list[tuple[int, str]] = []
    in_path = False
    for number, row in enumerate(map(str.strip, text.split("\n")), 1):
        if in_path and _REST_OF_A_PATH.fullmatch(row):
            first, start = rows.pop()
            rows.append((first, start + row if row.startswith(",") else f"{start} {row}"))
            continue
        in_path = row.lstrip("*").startswith("via ")
        if row:
            rows.append((number, row))
    return rows


def _text(device: Device, file: str, text: str, grammar: Grammar) -> list[_Entry]:
    entries: list[_Entry] = []
    for route in listed_routes(device, file, _whole_rows(text), grammar, f.DEFAULT_VRF):
        paths = [_path(fields["way"], fields["rest"]) for fields in route.hops]
        entries.append((route.vrf, route.fields["prefix"], paths, route.source))
    if cut := next((prefix for _, prefix, paths, _ in entries if not paths), None):
        raise ValueError(f"the route to {cut} has no path")
    return entries


def _path(way: str, rest: str) -> dict[str, Any]:
    """As in `10.0.0.2%default, Eth1/1` and `5d16h, bgp-65000, internal, tag 1, segid: 777`."""
    segment = re.search(r"segid:? ([0-9]+)", rest)
    path = {"clientname": [*rest.split(", "), ""][1], "segid": segment and segment[1]}
    for part in way.split(", "):
        word, _, resolver = part.partition("%")
        path["ipnexthop" if ":" in word or word[0].isdigit() else "ifname"] = word
        if resolver:
            path["nexthop-vrf-name"] = re.sub(":IPv[46]$", "", resolver)
    return path
