"""ifupdown2's stanzas, for a snapshot that has them and not the kernel's own state."""

import re
from collections import defaultdict

from fabric.model.device import Source
from fabric.model.ip import parse_address, parse_ip
from fabric.model.text import parse_vlans
from fabric.platforms.grammar import Line
from fabric.platforms.linux.links import Link
from fabric.platforms.reader import Fields, Reader

_KINDS = {"vrf-table": "vrf", "bond-slaves": "bond", "bridge-ports": "bridge", "vxlan-id": "vxlan", "vlan-id": "vlan"}


class Stanzas:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._links: dict[str, Link] = {}
        self._masters: dict[str, str] = {}
        self._vlans: dict[str, dict[str, frozenset[int]]] = defaultdict(dict)

    def _link(self, name: str, source: Source) -> Link:
        if name not in self._links:
            link = self._links[name] = Link(name, source, "loopback" if name == "lo" else "port")
            if dotted := re.fullmatch(r"(.+)\.([0-9]{1,4})", name):
                link.kind, link.parent, link.number = "vlan", self._link(dotted[1], source).name, int(dotted[2])
        return self._links[name]

    def read(self, header_fields: Fields, header: Source, line: Line) -> None:
        link = self._link(header_fields["name"], header)
        link.source = header

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            self._attribute(link, fields["key"], fields["value"].split(), source)

        self.reader.visit(line.children, read, header)

    def _attribute(self, link: Link, key: str, words: list[str], source: Source) -> None:
        link.kind = _KINDS.get(key, link.kind)
        match key:
            case "address" | "address-virtual" | "clagd-vxlan-anycast-ip":
                link.addresses += [(*parse_address(word), source) for word in words[key == "address-virtual" :]]
            case "vrf":
                link.master = words[0]
            case "vlan-id" | "vxlan-id":
                link.number = int(words[0])
            case "vlan-raw-device":
                link.parent = words[0]
            case "bond-slaves" | "bridge-ports":
                if {"glob", "regex"} & set(words):
                    raise ValueError("ports that are named by a pattern")
                self._masters |= {self._link(word, source).name: link.name for word in words}
            case "bridge-vlan-aware":
                link.vlan_aware = words[0] in ("yes", "on", "1")
            case "bridge-vids" | "bridge-pvid" | "bridge-access":
                self._vlans[link.name][key] = parse_vlans(",".join(words))
                link.vlan_source = source
            case "vxlan-local-tunnelip":
                link.local = parse_ip(words[0])
            case "vxlan-remoteip":
                link.floods += map(parse_ip, words)

    def links(self) -> dict[str, Link]:
        for name, master in self._masters.items():
            link = self._links[name]
            link.master = master
            if self._links[master].vlan_aware:
                # A port that says nothing has the bridge's VLANs.
                settings = {"bridge-pvid": frozenset([1])} | self._vlans[master] | self._vlans[name]
                access = settings.get("bridge-access")
                link.pvid = min(access or settings["bridge-pvid"])
                link.vlans = dict.fromkeys(() if access else settings.get("bridge-vids", ()), False) | {link.pvid: True}
        return self._links
