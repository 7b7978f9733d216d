"""`router bgp`: neighbours with their peer groups folded in, route targets and what is announced."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import EVERYTHING, FAMILIES, parse_ip, parse_prefix
from fabric.model.text import canonical_target, parse_asn, parse_vlans
from fabric.platforms.eos import names
from fabric.platforms.eos.parse_routes import masked
from fabric.platforms.eos.reader import Fields, Reader
from fabric.platforms.grammar import Line

OVERLAYS: dict[str, f.Overlay] = {"evpn": "evpn", "vpn-ipv4": "vpn4", "vpn-ipv6": "vpn6"}
_WAYS: dict[str, tuple[f.Direction, ...]] = {
    "import": ("in",),
    "export": ("out",),
    "both": ("in", "out"),
    "import export": ("in", "out"),
}
_PROTOCOLS: dict[str, Literal["connected", "static", "igp", "bgp", "hosts"]] = {
    "connected": "connected",
    "static": "static",
    "bgp": "bgp",
    "attached-host": "hosts",
    **dict.fromkeys(("ospf", "ospfv3", "ospf3", "isis", "rip"), "igp"),
}
_IS_ADDRESS = re.compile(r"\d+\.\d+\.\d+\.\d+$|.*:")
# RFC 8365 marks a target that is derived from a VXLAN VNI with this bit.
_VXLAN_TARGET_BIT = 1 << 28


@dataclass(slots=True)
class _Peer:
    """A neighbour or a peer group. None means that the setting is inherited."""

    sources: list[Source] = field(default_factory=list)
    identity: f.Neighbor | None = None
    group: str | None = None
    remote_as: int | None = None
    local_as: int | None = None
    shutdown: bool | None = None
    communities: set[str] | None = None
    sends_default: bool = False
    active: dict[str, bool] = field(default_factory=dict)
    filters: dict[tuple[str | None, str, str], f.SessionFilter] = field(default_factory=dict)


class Bgp:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._asn = 0
        self._peers: dict[tuple[str, str], _Peer] = defaultdict(_Peer)
        self._default_families: dict[str, dict[str, bool]] = defaultdict(dict)
        self._local_as: dict[str, int] = {}
        self._shut: set[str] = set()
        self._automatic: list[tuple[f.Subject, Fields, Source]] = []

    def read(self, fields: Fields, header: Source, line: Line) -> None:
        self._asn = parse_asn(fields["asn"])
        self.reader.add(f.BgpProcess(self._asn), header)
        self.reader.visit(line.children, partial(self._read, f.DEFAULT_VRF, None), header)

    def _read(self, vrf: str, family: str | None, rule: str, fields: Fields, source: Source, line: Line) -> None:
        add, visit = self.reader.add, self.reader.visit
        instance = f.Subject("vrf", vrf)
        match rule:
            case "vrf":
                visit(line.children, partial(self._read, fields["name"], None), source)
            case "family":
                inner = OVERLAYS.get(fields["family"], fields["family"])
                visit(line.children, partial(self._read, vrf, inner), source)
            case "vlan":
                vlan = f.Subject("vlan", str(int(fields["vlan"])))
                visit(line.children, partial(self._read_instance, vlan), source)
            case "bundle":
                visit(line.children, partial(self._read_instance, f.Subject("bundle", fields["name"])), source)
            case "rd" | "target" | "target_filter":
                self._read_instance(instance, rule, fields, source, line)
            case "gateway" | "reexport":
                add(f.Reexport(), source)
            case "redistribute":
                add(_redistribute(instance, family, fields), source)
            case "network":
                text = fields["prefix"]
                prefix = masked(text, fields["mask"]) if "mask" in fields else parse_prefix(text)
                add(f.Originate(vrf, prefix, fields.get("route_map")), source)
            case "aggregate":
                route_map = re.search(r" attribute-map (\S+)", fields["options"])
                add(f.Originate(vrf, parse_prefix(fields["prefix"]), route_map and route_map[1]), source)
            case "export_default":
                for each in FAMILIES:
                    add(f.Originate(vrf, EVERYTHING[each], fields.get("route_map")), source)
            case "default_family":
                if not (fields["no"] and "transport" in source.text):
                    self._default_families[vrf][fields["family"]] = not fields["no"]
            case "shutdown":
                (self._shut.discard if fields["no"] else self._shut.add)(vrf)
            case "local_as" if "peer" not in fields:
                self._local_as[vrf] = parse_asn(fields["asn"])
            case "peer_interface":
                for port in names.expand(fields["ports"]):
                    self._join(f.Neighbor(vrf, frozenset(), interface=port), port, fields, source)
            case "listen":
                listener = f.Neighbor(vrf, frozenset(), listen=parse_prefix(fields["prefix"]))
                self._join(listener, fields["prefix"], fields, source)
            case _:
                _read_peer(self._peer(vrf, fields["peer"]), family, rule, fields, source)

    def _peer(self, vrf: str, name: str) -> _Peer:
        if not _IS_ADDRESS.match(name):
            return self._peers[vrf, name]
        text, _, zone = name.partition("%")
        identity = f.Neighbor(vrf, frozenset(), parse_ip(text), names.canonical(zone) if zone else None)
        peer = self._peers[vrf, f"{identity.address} {identity.interface}"]
        peer.identity = identity
        return peer

    def _join(self, identity: f.Neighbor, key: str, fields: Fields, source: Source) -> None:
        peer = self._peers[identity.vrf, f" {key}"]
        peer.identity, peer.group = identity, fields["group"]
        peer.remote_as = parse_asn(fields["asn"]) if "asn" in fields else None
        peer.sources.append(source)

    def _read_instance(self, instance: f.Subject, rule: str, fields: Fields, source: Source, line: Line) -> None:
        add = self.reader.add
        match rule:
            case "rd":
                value = fields["value"]
                add(f.Distinguisher(instance, value if value == "auto" else canonical_target(value)), source)
            case "target":
                # Releases differ on which tables a VRF's target serves if it names none.
                unnamed = list(OVERLAYS) if instance.kind == "vrf" else ["evpn"]
                for overlay in [fields["overlay"]] if "overlay" in fields else unnamed:
                    for way in _WAYS[fields["way"]]:
                        add(f.Target(instance, way, canonical_target(fields["value"]), OVERLAYS[overlay]), source)
            case "target_filter":
                for way in _WAYS[fields["way"]]:
                    add(f.TargetFilter(instance, way, fields["route_map"], OVERLAYS[fields["overlay"]]), source)
            case "auto_target":
                self._automatic.append((instance, fields, source))
            case "learned":
                add(f.Redistribute(instance, "macs"), source)
            case "vlans":
                if fields.get("verb") == "remove":
                    raise ValueError("a command, not a line of a config")
                for vlan in sorted(parse_vlans(fields["vlans"])):
                    add(f.InBundle(vlan, instance.name), source)

    def finish(self) -> None:
        for (vrf, _), peer in self._peers.items():
            if peer.identity and not self._shut & {vrf, f.DEFAULT_VRF}:
                self._finish_neighbor(peer.identity, peer)
        if self._automatic:
            self._finish_automatic_targets()

    def _finish_neighbor(self, identity: f.Neighbor, peer: _Peer) -> None:
        vrf = identity.vrf
        scopes = dict.fromkeys((vrf, f.DEFAULT_VRF))
        chain = [peer, *filter(None, (self._peers.get((scope, peer.group or "")) for scope in scopes))]
        if next((each.shutdown for each in chain if each.shutdown is not None), False):
            return
        active = {"ipv4": True, **self._default_families[f.DEFAULT_VRF], **self._default_families[vrf]}
        filters: dict[tuple[str | None, str, str], f.SessionFilter] = {}
        for each in reversed(chain):
            active |= each.active
            filters |= each.filters
        communities = next((each.communities for each in chain if each.communities is not None), set())
        neighbor = f.Neighbor(
            vrf,
            frozenset(family for family, on in active.items() if on),
            identity.address,
            identity.interface,
            identity.listen,
            remote_as=next((each.remote_as for each in chain if each.remote_as), None),
            local_as=next((each.local_as for each in chain if each.local_as), self._local_as.get(vrf)),
            filters=tuple(filters.values()),
            sends_default=any(each.sends_default for each in chain),
            sends_targets="extended" in communities,
            sends_communities="standard" in communities,
        )
        self.reader.add(neighbor, *peer.sources)

    def _finish_automatic_targets(self) -> None:
        """Both `AS:VNI` and the encoding of RFC 8365 are taken, so that neither hides a match."""
        facts = list(self.reader.device.facts)
        vnis = {fact.vlan: fact.vni for fact in facts if isinstance(fact, f.VlanVni)}
        for instance, fields, source in self._automatic:
            bundled = [x.vlan for x in facts if isinstance(x, f.InBundle) and x.bundle == instance.name]
            asn = parse_asn(fields.get("asn", str(self._asn))) & 0xFFFF
            for vlan in [int(instance.name)] if instance.kind == "vlan" else bundled:
                for number in (vnis[vlan], vnis[vlan] | _VXLAN_TARGET_BIT) if vlan in vnis else ():
                    for way in _WAYS[fields["way"]]:
                        self.reader.add(f.Target(instance, way, f"{asn}:{number}"), source)


def _read_peer(peer: _Peer, family: str | None, rule: str, fields: Fields, source: Source) -> None:
    match rule:
        case "peer_group":
            peer.group = fields.get("group")
        case "remote_as":
            peer.remote_as = parse_asn(fields["asn"])
        case "local_as":
            peer.local_as = parse_asn(fields["asn"])
        case "peer_shutdown":
            peer.shutdown = not fields["no"]
        case "send_community":
            kinds = set(fields["kinds"].split()) & {"standard", "extended", "large"}
            peer.communities = set() if fields["no"] else kinds or {"standard", "extended"}
        case "peer_default":
            peer.sends_default = True
        case "activate":
            peer.active[family or "ipv4"] = not fields["no"]
        case "peer_filter":
            direction: f.Direction = "in" if fields["direction"] == "in" else "out"
            peer.filters[family, direction, fields["kind"]] = f.SessionFilter(
                family, direction, "route-map" if fields["kind"] == "route-map" else "prefix-list", fields["name"]
            )
    peer.sources.append(source)


def _redistribute(instance: f.Subject, family: str | None, fields: Fields) -> f.Redistribute:
    if fields["protocol"] not in _PROTOCOLS:
        raise ValueError("routes from a source that no config shows")
    options = fields["options"]
    route_map = re.search(r" route-map (\S+)", options)
    known = r" (?:route-map \S+|include|leaked|match|internal|external|nssa-external|[12]|level-[12-]+)(?= |$)"
    if re.sub(known, "", options):
        raise ValueError("an option that we do not know")
    only = {"ipv4": 4, "ipv6": 6}.get(family or "")
    leaked = "leaked" in options.split()
    return f.Redistribute(instance, _PROTOCOLS[fields["protocol"]], only, route_map and route_map[1], leaked)
