"""What the kernel holds, from the JSON of iproute2. It can hold what no config shows."""

import json
import re
from collections.abc import Mapping
from typing import Any

from fabric.model.device import Device, Source
from fabric.model.facts import DEFAULT_VRF
from fabric.model.ip import BITS, EVERYTHING, FAMILIES, Ip, parse_address, parse_ip, parse_prefix
from fabric.model.text import format_numbers
from fabric.platforms.linux import commands, link_options
from fabric.platforms.linux import state as s
from fabric.platforms.linux.state import IpRule, KernelLink, KernelTableRoute, NextHop, PolicyRule, State

COMMANDS = {
    "link.json": "ip -d -j link",
    "addr.json": "ip -j addr",
    "bridge-vlan.json": "bridge -j vlan",
    "route4.json": "ip -4 -N -j route show table all",
    "route6.json": "ip -6 -N -j route show table all",
    "rule4.json": "ip -4 -N -j rule",
    "rule6.json": "ip -6 -N -j rule",
    "sysctl.txt": f"sysctl {' '.join(s.SYSCTLS)}",
}
# The RTN_ and RTPROT_ constants of rtnetlink.h, which `ip -N` prints in place of names.
_KINDS = {"1": "unicast", "6": "blackhole", "7": "unreachable", "8": "prohibit", "9": "throw"}
_FOR_THE_SWITCH = {"2": "local", "3": "broadcast", "4": "anycast", "5": "multicast"}
_MULTICAST = parse_prefix("ff00::/8")
_BY_HAND = ("3", "4")
_BY_THE_KERNEL = "2"
_ROUTE_KEYS = {
    *("type", "dst", "table", "protocol", "scope", "metric", "flags", "prefsrc", "pref", "metrics", "expires"),
    *("nhid", "dev", "gateway", "via", "nexthops", "weight", "error"),
}


class ShowFiles:
    """One device's `show` files. `file` is the one that was opened last, and is to blame for an error."""

    def __init__(self, device: Device, show: Mapping[str, str]) -> None:
        self.device, self.show = device, show
        self.file = ""

    def source(self, text: str) -> Source:
        """Return evidence with this text, which cites the file that was opened last."""
        return Source(self.device.name, f"show/{self.device.name}/{self.file}", None, text)

    def text(self, file: str) -> str:
        """Open a file, and return its text."""
        self.file = file
        return self.show[file]

    def rows(self, file: str, may_be_empty: bool = False) -> list[dict[str, Any]]:
        """Open a file that holds a JSON list, and return the rows that are not empty."""
        rows = [row for row in json.loads(self.text(file)) if row]
        if not rows and not may_be_empty:
            raise ValueError("the list is empty")
        return rows

    def refuse(self, text: str) -> None:
        """Report something in the open file as unparsed."""
        self.device.unparsed.append(self.source(text))


def read_links(files: ShowFiles) -> State:
    """Return a state with the devices, their addresses and their VLANs. Bad output raises one of `reader.MALFORMED`."""
    state = State({str(row["ifname"]): _link(files, row) for row in files.rows("link.json")}, filtered=None)
    tables = [link.number for link in state.of_kind("vrf")]
    if len(set(tables)) < len(tables) or {*map(str, tables)} & {*s.UNDERLAY_TABLES}:
        raise ValueError("a VRF shares its table")
    if any(link.name == DEFAULT_VRF for link in state.of_kind("vrf")):
        raise ValueError(f"a VRF device is called {DEFAULT_VRF}, as the underlay is")
    for row in files.rows("addr.json"):
        for entry in row["addr_info"]:
            address, length = parse_address(f"{entry['local']}/{entry['prefixlen']}")
            if not _automatic(address, entry):
                source = files.source(f"{row['ifname']} has {address}/{length}")
                state.links[row["ifname"]].addresses[address, length] = source
            if "address" in entry:
                state.links[row["ifname"]].peers.append(parse_ip(entry["address"]))
    for row in files.rows("bridge-vlan.json", may_be_empty=True):
        link = state.links[row["ifname"]]
        bridge = link if link.kind == "bridge" else state.links.get(link.master or "")
        if bridge and bridge.vlan_aware:
            for entry in row["vlans"]:
                flags = entry.get("flags", [])
                vlans = range(entry["vlan"], min(entry.get("vlanEnd", entry["vlan"]), 4094) + 1)
                link.vlans |= dict.fromkeys(vlans, "Egress Untagged" in flags)
                if "PVID" in flags:
                    link.pvid = entry["vlan"]
        if link.vlans:
            link.vlan_source = files.source(f"{link.name} is in VLAN {format_numbers(link.vlans)}")
    return state


def _automatic(address: Ip, entry: dict[str, Any]) -> bool:
    """Addresses that come and go with a link, and that no config chose."""
    if address.link_local:
        return address.value >> 24 & 0xFFFF == 0xFFFE or "stable-privacy" in entry
    return address == Ip(6, 1) or (address.family == 4 and address.value >> 24 == 127)


def _link(files: ShowFiles, row: dict[str, Any]) -> KernelLink:
    info = row.get("linkinfo", {})
    data = info.get("info_data", {})
    kind = info.get("info_kind") or ("loopback" if "LOOPBACK" in row["flags"] else "port")
    if kind == "veth" and not row.get("link"):
        kind = "port"
    number = int(data["id"]) if "id" in data and not data.get("external") else None
    said = f"{row['ifname']}: {kind}"
    if number:
        said += f" {number}"
    source = files.source(said + (f", master {row['master']}" if "master" in row else ""))
    link = KernelLink(row["ifname"], source, kind, "UP" in row["flags"], row.get("master"), row.get("link"), number)
    if link.up and (options := list(link_options.not_modelled(row))):
        files.refuse(f"{said} with {', '.join(options)}")
    link.vlan_aware = bool(data.get("vlan_filtering"))
    link.tags_only = str(row.get("group")) == str(commands.TAGS_ONLY_GROUP)
    if kind not in ("loopback", "vrf"):
        link.mtu = int(row.get("mtu", link.mtu))
    if kind in ("bridge", "vlan"):
        link.mac = row.get("address")
    if "xdp" in row or data.get("vlan_protocol", data.get("protocol", "802.1Q")) != "802.1Q":
        link.kind = f"{kind} with {'XDP' if 'xdp' in row else 'stacked VLANs'}"
    elif kind == "vrf":
        link.number = int(data["table"])
    elif kind == "vxlan":
        link.parent, link.udp_port = data.get("link"), data.get("port")
        link.gbp = bool(data.get("gbp"))
        local = data.get("local") or data.get("local6")
        link.local = parse_ip(local) if local else None
        link.floods += (parse_ip(data[key]) for key in ("remote", "remote6") if key in data)
        if data.get("learning") or "group" in data or "group6" in data:
            link.floods.append(None)
    return link


def read_routing(files: ShowFiles, state: State) -> dict[KernelTableRoute, Source]:
    """Fill in the state's rules, routes and sysctls, and return the routes that the kernel and the daemons made."""
    learned: dict[KernelTableRoute, Source] = {}
    state.rules.clear()
    for family in FAMILIES:
        _read_rules(files, family, state)
        _read_routes(files, family, state, learned)
    for key, value in re.findall(r"^(\S+) *= *(\d+)", files.text("sysctl.txt"), re.MULTILINE):
        if key in s.SYSCTLS:
            state.sysctls[key] = int(value), files.source(f"{key} = {value}")
    for key in (s.L3MDEV_ACCEPT, s.TCP_L3MDEV_ACCEPT):
        if key not in state.sysctls:
            raise ValueError(f"{key} is not listed")
    return learned


def _read_routes(files: ShowFiles, family: int, state: State, learned: dict[KernelTableRoute, Source]) -> None:
    vrfs = state.vrf_of_table()
    for row in files.rows(f"route{family}.json"):
        table, kind = str(row.get("table", s.MAIN)), str(row.get("type", 1))
        if not (table + kind).isdigit():
            raise ValueError("tables and types have names; print their numbers with `ip -N`")
        prefix = EVERYTHING[family] if row["dst"] == "default" else parse_prefix(row["dst"])
        # IPv6 forwards on a route of the type broadcast or multicast, if its addresses are unicast.
        if family == 6 and kind in ("3", "5") and not _MULTICAST.covers(prefix):
            kind = "1"
        if kind in _FOR_THE_SWITCH:
            # One that was added by hand can name a device of any VRF, and `bc_forwarding` sends broadcasts out of it.
            in_a_vrf = vrfs.get(table, DEFAULT_VRF) != DEFAULT_VRF
            if in_a_vrf and str(row.get("protocol")) != _BY_THE_KERNEL:
                files.refuse(f"VRF {vrfs[table]}: {_FOR_THE_SWITCH[kind]} {row['dst']} dev {row.get('dev')}")
            continue
        paths = (row.get("nexthops") or [row]) if _KINDS.get(kind) == "unicast" else []
        words = [f"VRF {vrfs[table]}:" if table in vrfs else f"table {table}:"]
        if _KINDS.get(kind) == "throw":
            words.append("throw")
        words.append(row["dst"])
        for path in paths[:1]:
            words += (f"{key} {path[key]}" for key in ("gateway", "dev") if key in path)
        text = " ".join(words)
        if kind not in _KINDS or any(part.keys() - _ROUTE_KEYS for part in (row, *paths)):
            if table in vrfs or any(policy_rule.table == table for policy_rule in state.policy_rules):
                files.refuse(text)
            continue
        route = KernelTableRoute(prefix, table, _KINDS[kind], int(row.get("metric", 0)), tuple(map(_next_hop, paths)))
        # A guard that runs out leaves the VRF open, with no change that anyone makes.
        if route.closes and "expires" in row:
            continue
        by_hand = str(row.get("protocol", _BY_HAND[0])) in _BY_HAND or table not in vrfs
        routes = state.routes if by_hand else learned
        routes[route] = files.source(text)


def _next_hop(path: dict[str, Any]) -> NextHop:
    gateway = path.get("gateway") or path.get("via", {}).get("host")
    return NextHop(path["dev"], parse_ip(gateway) if gateway else None, "onlink" in path.get("flags", ()))


def _read_rules(files: ShowFiles, family: int, state: State) -> None:
    """Each rule that is not one of the usual ones is reported, as it may also keep a tenant from itself."""
    for row in files.rows(f"rule{family}.json"):
        text = "rule " + " ".join(f"{key} {'' if value is None else value}".strip() for key, value in row.items())
        rest = {key: value for key, value in row.items() if key not in ("priority", "protocol")}
        if rest == {"src": "all", s.VRFS: None}:
            state.rules[IpRule(family, int(row["priority"]), s.VRFS)] = files.source(text)
        elif rest in ({"src": "all", "table": table} for table in s.UNDERLAY_TABLES):
            rule = IpRule(family, int(row["priority"]), row["table"])
            state.rules[rule] = files.source(f"{text} comes before the rule for VRFs")
        else:
            files.refuse(text)
            if "table" in row:
                selects = "not" not in row
                length = row.get("dstlen", BITS[family])
                prefix = parse_prefix(f"{row['dst']}/{length}") if selects and "dst" in row else EVERYTHING[family]
                arriving_on = row.get("iif") if selects else None
                state.policy_rules.append(PolicyRule(prefix, arriving_on, str(row["table"]), files.source(text)))
