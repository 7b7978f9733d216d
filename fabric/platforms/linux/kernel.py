"""What the kernel holds, from the JSON of iproute2. It can hold what no config shows."""

import json
import re
from itertools import product
from typing import Any

from fabric.model import facts as f
from fabric.model.device import LiveHop, LiveRoute, Source
from fabric.model.ip import BITS, EVERYTHING, FAMILIES, Ip, Prefix, parse_address, parse_ip, parse_prefix
from fabric.model.text import format_numbers
from fabric.platforms.linux.links import Link, Links
from fabric.platforms.reader import Reader

COMMANDS = {
    "link.json": "ip -d -j link",
    "addr.json": "ip -j addr",
    "bridge-vlan.json": "bridge -j vlan",
    "route4.json": "ip -4 -N -j route show table all",
    "route6.json": "ip -6 -N -j route show table all",
    "rule4.json": "ip -4 -N -j rule",
    "rule6.json": "ip -6 -N -j rule",
    "sysctl.txt": "sysctl net.ipv4.udp_l3mdev_accept",
}
_MAIN, _LOCAL, _DEFAULT = "254", "255", "253"
# The RTN_ constants of rtnetlink.h, which `ip -N` prints in place of names.
_UNICAST, _THROW = "1", "9"
_FOR_THE_SWITCH = ("2", "3", "4", "5")
_DISCARDING = ("6", "7", "8")
_ROUTE_KEYS = {
    *("type", "dst", "table", "protocol", "scope", "metric", "flags", "prefsrc", "pref", "metrics", "expires"),
    *("nhid", "dev", "gateway", "via", "nexthops", "weight", "error"),
}
_V4_MAPPED = 0xFFFF


class Kernel:
    """Malformed output raises one of `reader.MALFORMED`."""

    def __init__(self, reader: Reader, show: dict[str, str]) -> None:
        self.reader, self._show = reader, show
        self._vrfs = {_MAIN: f.DEFAULT_VRF, _DEFAULT: f.DEFAULT_VRF}
        self.file = ""

    def _source(self, text: str) -> Source:
        device = self.reader.device.name
        return Source(device, f"show/{device}/{self.file}", None, text)

    def _load(self, file: str) -> list[dict[str, Any]]:
        self.file = file
        rows = [row for row in json.loads(self._show[file]) if row]
        if not rows and file != "bridge-vlan.json":
            raise ValueError("the list is empty")
        return rows

    def links(self) -> dict[str, Link]:
        links = {str(row["ifname"]): self._link(row) for row in self._load("link.json")}
        for row in self._load("addr.json"):
            for entry in row["addr_info"]:
                address, length = parse_address(f"{entry['local']}/{entry['prefixlen']}")
                source = self._source(f"{row['ifname']} has {address}/{length}")
                links[row["ifname"]].addresses.append((address, length, source))
        for row in self._load("bridge-vlan.json"):
            link = links[row["ifname"]]
            for entry in row["vlans"]:
                flags = entry.get("flags", [])
                vlans = range(entry["vlan"], min(entry.get("vlanEnd", entry["vlan"]), 4094) + 1)
                link.vlans |= dict.fromkeys(vlans, "Egress Untagged" in flags)
                link.pvid = entry["vlan"] if "PVID" in flags else link.pvid
            link.vlan_source = self._source(f"{link.name} is in VLAN {format_numbers(link.vlans)}")
        return links

    def _link(self, row: dict[str, Any]) -> Link:
        info = row.get("linkinfo", {})
        data = info.get("info_data", {})
        kind = info.get("info_kind") or ("loopback" if "LOOPBACK" in row["flags"] else "port")
        number = int(data["id"]) if "id" in data and not data.get("external") else None
        said = f"{row['ifname']}: {kind}{f' {number}' if number else ''}"
        source = self._source(said + (f", master {row['master']}" if "master" in row else ""))
        link = Link(row["ifname"], source, kind, "UP" in row["flags"], row.get("master"), row.get("link"), number)
        link.vlan_aware = bool(data.get("vlan_filtering"))
        if "xdp" in row or data.get("vlan_protocol", data.get("protocol", "802.1Q")) != "802.1Q":
            link.kind = f"{kind} with {'XDP' if 'xdp' in row else 'stacked VLANs'}"
        elif kind == "vrf":
            if self._vrfs.setdefault(str(data["table"]), link.name) != link.name:
                raise ValueError(f"VRF {link.name} shares the table {data['table']}")
        elif kind == "vxlan":
            link.parent = data.get("link")
            local = data.get("local") or data.get("local6")
            link.local = parse_ip(local) if local else None
            link.floods += (parse_ip(data[key]) for key in ("remote", "remote6") if key in data)
            if data.get("learning") or "group" in data or "group6" in data:
                link.floods.append(None)
        return link

    def routing(self, links: Links, routed_vnis: set[int]) -> None:
        tunnels = {vlan: vni for vni, vlan in links.vlan_of_vni.items() if vni in routed_vnis}
        vrfs = [name for name, link in links.links.items() if link.kind == "vrf"]
        vteps = [x.local.subnet(BITS[x.local.family]) for x in links.links.values() if x.kind == "vxlan" and x.local]
        for family in FAMILIES:
            closed = self._routes(family, links, tunnels)
            for vrf in (vrf for vrf in vrfs if vrf not in closed):
                self._open([vrf], [EVERYTHING[family]], f"VRF {vrf} has no unreachable default")
            if fault := self._rules(family, bool(vrfs)):
                self._open(vrfs, [x for x in vteps if x.family == family] or [EVERYTHING[family]], fault)
            self.reader.device.live.add(family)
        unread = "On Linux, rules of nftables and tc, and static flood entries, are not read."
        self.reader.add(f.Caveat(unread), self.reader.device.absence("not read: nft, tc, bridge fdb"))
        self.file = "sysctl.txt"
        setting = re.search(r"^net\.ipv4\.udp_l3mdev_accept *= *(\d+)", self._show[self.file], re.MULTILINE)
        if setting is None:
            raise ValueError("net.ipv4.udp_l3mdev_accept is not listed")
        if int(setting[1]):
            self._open(
                vrfs, vteps or [EVERYTHING[4]], f"{setting[0]}: VXLAN that is sent to a VRF's own address is accepted"
            )

    def _open(self, vrfs: list[str], prefixes: list[Prefix], cause: str) -> None:
        for vrf, prefix in product(vrfs, prefixes):
            self.reader.add(f.Fallthrough(vrf, prefix), self._source(cause))

    def _routes(self, family: int, links: Links, tunnels: dict[int, int]) -> set[str]:
        """Returns the VRFs that end in a default which discards."""
        closed = set()
        for row in self._load(f"route{family}.json"):
            table, kind = str(row.get("table", _MAIN)), str(row.get("type", _UNICAST))
            if not (table + kind).isdigit():
                raise ValueError("tables and types have names; print their numbers with `ip -N`")
            vrf = self._vrfs.get(table)
            # A table of no VRF is reached only by a rule, and such a rule is reported.
            if vrf is None or kind in _FOR_THE_SWITCH:
                continue
            prefix = EVERYTHING[family] if row["dst"] == "default" else parse_prefix(row["dst"])
            paths = row.get("nexthops") or [row] if kind == _UNICAST else []
            words = [f"{key} {path[key]}" for path in paths[:1] for key in ("gateway", "dev") if key in path]
            source = self._source(" ".join([f"VRF {vrf}:", *["throw"] * (kind == _THROW), row["dst"], *words]))
            if kind not in (_UNICAST, _THROW, *_DISCARDING) or any(x.keys() - _ROUTE_KEYS for x in (row, *paths)):
                self.reader.device.unparsed.append(source)
                continue
            hops = [LiveHop(egress_vrf=f.DEFAULT_VRF)] if kind == _THROW else [_hop(x, links, tunnels) for x in paths]
            self.reader.device.routes.append(LiveRoute(vrf, prefix, tuple(hops), source))
            if kind in _DISCARDING and prefix.length == 0:
                closed.add(vrf)
        return closed

    def _rules(self, family: int, has_vrfs: bool) -> str | None:
        """Reports each rule that is not one of the usual ones. Returns what puts the underlay before the VRFs."""
        early = None
        seen_vrfs = False
        for row in sorted(self._load(f"rule{family}.json"), key=lambda row: int(row["priority"])):
            text = "rule " + " ".join(f"{key} {'' if value is None else value}".strip() for key, value in row.items())
            rest = {key: value for key, value in row.items() if key not in ("priority", "protocol")}
            if rest == {"src": "all", "l3mdev": None}:
                seen_vrfs = True
            elif rest not in ({"src": "all", "table": table} for table in (_MAIN, _LOCAL, _DEFAULT)):
                self.reader.device.unparsed.append(self._source(text))
            elif has_vrfs and not seen_vrfs:
                early = early or f"{text} comes before the rule for VRFs"
        return early


def _hop(path: dict[str, Any], links: Links, tunnels: dict[int, int]) -> LiveHop:
    name, text = path["dev"], path.get("gateway") or path.get("via", {}).get("host")
    gateway = parse_ip(text) if text else None
    if gateway and (vni := tunnels.get(links.vlan_of.get(name, 0))):
        mapped = gateway.family == 6 and gateway.value >> 32 == _V4_MAPPED
        return LiveHop(vtep=Ip(4, gateway.value & 0xFFFFFFFF) if mapped else gateway, vni=vni)
    # A route to a VRF's own device looks the packet up again in that VRF.
    return LiveHop(next_hop=gateway, egress_vrf=name) if links.links[name].kind == "vrf" else LiveHop(name, gateway)
