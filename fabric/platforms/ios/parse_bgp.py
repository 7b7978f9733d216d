"""`router bgp`. A VRF's lines are in its address families, and a policy outside any family is for IPv4."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.text import parse_asn
from fabric.platforms.common.bgp import Neighbors, announcement
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.ios import names
from fabric.platforms.ios.parse_routes import classful

_OVERLAYS = {"vpnv4": "vpn4", "vpnv6": "vpn6", "l2vpn evpn": "evpn"}
_KINDS = {"": "standard", "both": "standard extended"}
# These only choose among the routes of an IGP.
_CHOICES = re.compile(r" (?:vrf \S+|include-connected|ip)(?= |$)")


class _PeerLine(NamedTuple):
    vrf: str
    family: str
    rule: str
    fields: Fields
    source: Source


class Bgp:
    """Reads `router bgp` into facts: neighbours, redistribution and announced networks."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._neighbors = Neighbors(reader, names.canonical, communities=set(), shared_groups=False)
        self._lines: list[_PeerLine] = []
        self._templates: dict[tuple[str, str], list[tuple[str, Fields, Source]]] = defaultdict(list)
        self._redistributed: dict[object, f.Fact] = {}
        self._rewrite: Source | None = None

    def read(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads a `router bgp` section."""
        self.reader.add(f.BgpProcess(parse_asn(fields["asn"])), header)
        self.reader.visit(line.children, partial(self._read, f.DEFAULT_VRF, None), header)

    def _read(self, vrf: str, family: str | None, rule: str, fields: Fields, source: Source, line: Line) -> None:
        match rule:
            case "family":
                self._read_family(fields, source, line)
            case "template":
                lines = self._templates[fields["kind"], fields["name"]]
                self.reader.visit(line.children, lambda *found: lines.append(found[:3]), source)
            case "rewrite":
                self._rewrite = source
            case "default_family":
                self._neighbors.read(vrf, None, rule, fields, source)
            case "network" | "aggregate" | "redistribute" if family in _OVERLAYS.values():
                raise ValueError("only a unicast family has routes of its own")
            case "redistribute":
                self._redistribute(vrf, family or "ipv4", fields, source)
            case "network" if "mask" not in fields and "/" not in fields["prefix"]:
                self.reader.add(f.Originate(vrf, classful(fields["prefix"]), fields.get("route_map")), source)
            case "network" | "aggregate":
                self.reader.add(announcement(vrf, family, rule, fields), source)
            case _:
                self._read_peer(vrf, family, rule, fields, source)

    def _read_family(self, fields: Fields, header: Source, line: Line) -> None:
        vrf = names.vrf(fields["vrf"]) if "vrf" in fields else f.DEFAULT_VRF
        family = _OVERLAYS[fields["overlay"]] if "overlay" in fields else f"ipv{fields['version']}"
        if "vrf" in fields:
            self._neighbors.read(vrf, None, "default_family", {"no": "no ", "family": "ipv4"}, header._replace(text=""))
        self.reader.visit(line.children, partial(self._read, vrf, family), header)

    def _read_peer(self, vrf: str, family: str | None, rule: str, fields: Fields, source: Source) -> None:
        is_group = "peer" in fields and not re.search(r"^[0-9.]+$|:", fields["peer"])
        # Each member of a peer group is activated by itself.
        if rule == "activate" and fields["no"] and is_group:
            return
        # To name a neighbour in a family activates it there, unless a line says otherwise.
        if family and rule in ("remote_as", "peer_group", "inherit"):
            self._lines.insert(0, _PeerLine(vrf, family, "activate", {"peer": fields["peer"], "no": ""}, source))
        self._lines.append(_PeerLine(vrf, family or "ipv4", rule, fields, source))

    def _redistribute(self, vrf: str, family: str, fields: Fields, source: Source) -> None:
        protocol = fields["protocol"].split()[0].replace("eigrp", "ospf")
        written = {"protocol": protocol, "options": _CHOICES.sub("", fields["options"])}
        # Some releases redistribute replicated routes without `redistribute vrf`.
        fact = announcement(vrf, family, "redistribute", written)
        if isinstance(fact, f.Redistribute):
            fact = replace(fact, leaked=True)
        if self._redistributed.setdefault(fact.slot, fact) != fact:
            raise ValueError("the model has one route map for each source")
        self.reader.add(fact, source)

    def finish(self) -> None:
        """States the neighbours. What they inherit from templates goes first, so that their own lines win."""
        inherited, own = [], []
        groups = {(entry.vrf, entry.fields.get("peer")) for entry in self._lines}
        for entry in self._lines:
            if entry.rule == "inherit":
                for rule, fields, source in self._templates[entry.fields["kind"], entry.fields["name"]]:
                    named = fields | {"peer": entry.fields["peer"]}
                    inherited.append(entry._replace(rule=rule, fields=named, source=source))
            elif entry.rule == "listen":
                # A range listens in the VRFs that have its peer group.
                vrfs = {entry.vrf, *(vrf for vrf, name in groups if name == entry.fields["group"])}
                own += [entry._replace(vrf=vrf) for vrf in sorted(vrfs)]
                continue
            own.append(entry)
            # One line is for all the sessions of the family.
            if self._rewrite and (entry.family, entry.rule) == ("evpn", "activate"):
                own.append(entry._replace(rule="peer_rewrite", source=self._rewrite))
        for vrf, family, rule, fields, source in (*inherited, *own):
            if rule == "send_community":
                kind = fields["kinds"].strip()
                fields = fields | {"no": "", "kinds": _KINDS.get(kind, kind)}
            try:
                self._neighbors.read(vrf, family, rule, fields, source)
            except ValueError:
                self.reader.refuse(source)
        self._neighbors.finish()
