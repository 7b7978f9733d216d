"""`router bgp`: its VRFs, VLANs and bundles, and their route targets."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache, partial

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import EVERYTHING, FAMILIES
from fabric.model.text import canonical_target, parse_asn, parse_vlans
from fabric.platforms.common.bgp import WAYS, Neighbors, announcement, sent_communities
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.eos import names
from fabric.platforms.eos.rcf import ControlFunctions

OVERLAYS: dict[str, f.Overlay] = {"evpn": "evpn", "vpn-ipv4": "vpn4", "vpn-ipv6": "vpn6"}
_FAMILIES: dict[str | None, int] = {"ipv4": 4, "ipv6": 6}
_WITH_FUNCTION = re.compile(r"(.*) rcf (\S+)")
# RFC 8365 marks a route target that is derived from a VXLAN VNI with this bit.
_VXLAN_TARGET_BIT = 1 << 28
# Many switches state these alike, and then share one fact.
_subject, _redistribute = lru_cache(maxsize=65536)(f.Subject), lru_cache(maxsize=65536)(f.Redistribute)


@lru_cache(maxsize=65536)
def _route_targets(
    instance: f.Subject, way: str, value: str, overlay: str | None, family: int | None
) -> tuple[f.RouteTarget, ...]:
    if overlay:
        overlays = [overlay]
    elif instance.kind == "vrf":
        # Releases differ on which address families a VRF's route target serves if it names none.
        overlays = list(OVERLAYS)
    else:
        overlays = ["evpn"]
    targets = []
    for name in overlays:
        for direction in WAYS[way]:
            targets.append(f.RouteTarget(instance, direction, canonical_target(value), OVERLAYS[name], family))
    return tuple(targets)


class Bgp:
    """This reads `router bgp`. `finish` states the neighbours and the automatic route targets."""

    def __init__(self, reader: Reader, functions: ControlFunctions) -> None:
        self.reader, self._functions = reader, functions
        self._asn = 0
        self._has_interface_peers = False
        self._neighbors = Neighbors(reader, names.canonical, communities=set(), shared_groups=True, map_hides_list=True)
        self._automatic: list[tuple[f.Subject, Fields, Source]] = []

    def read(self, fields: Fields, header: Source, line: Line) -> None:
        """Read a `router bgp` section with all that is under it."""
        self._asn = parse_asn(fields["asn"])
        self.reader.add(f.BgpProcess(self._asn), header)
        self.reader.visit(line.children, partial(self._read, f.DEFAULT_VRF, None), header)

    def _read(self, vrf: str, family: str | None, rule: str, fields: Fields, source: Source, line: Line) -> None:
        add, visit = self.reader.add, self.reader.visit
        if "function" in fields:
            route_map = self._functions.route_map(fields["function"], source)
            fields = fields | {"name": route_map, "route_map": route_map}
        match rule:
            case "vrf":
                visit(line.children, partial(self._read, fields["name"], None), source)
            case "family":
                inner = OVERLAYS.get(fields["family"], fields["family"])
                visit(line.children, partial(self._read, vrf, inner), source)
            case "vlan":
                vlan = _subject("vlan", str(int(fields["vlan"])))
                visit(line.children, partial(self._read_instance, vlan), source)
            case "bundle":
                visit(line.children, partial(self._read_instance, f.Subject("bundle", fields["name"])), source)
            case "rd" | "target" | "target_filter":
                self._read_instance(_subject("vrf", vrf), rule, fields, source, line, _FAMILIES.get(family))
            case "gateway" | "reexport":
                add(f.Reexport(), source)
            case "peer_domain":
                add(f.Reexport(), source)
                self._neighbors.read(vrf, family, rule, fields, source)
            case "send_community" if fields["peer"] == "default" and vrf == f.DEFAULT_VRF:
                self._neighbors.overlay_communities = sent_communities(fields)
            case "redistribute" if found := _WITH_FUNCTION.fullmatch(fields["options"]):
                fact = announcement(vrf, family, rule, fields | {"options": found[1]})
                assert isinstance(fact, f.Redistribute)
                add(replace(fact, route_map=self._functions.route_map(found[2], source)), source)
            case "peer_default" if " rcf " in fields["more"]:
                raise ValueError("what a function sets on a default route is not followed")
            case "redistribute" | "network" | "aggregate":
                add(announcement(vrf, family, rule, fields), source)
            case "export_default":
                for version in FAMILIES:
                    add(f.Originate(vrf, EVERYTHING[version], fields.get("route_map"), "default"), source)
            case "peer_interface":
                self._has_interface_peers = True
                for port in names.expand(fields["ports"]):
                    self._neighbors.read(vrf, family, rule, fields | {"peer": port}, source)
            case _:
                self._neighbors.read(vrf, family, rule, fields, source)

    def _read_instance(
        self, instance: f.Subject, rule: str, fields: Fields, source: Source, line: Line, family: int | None = None
    ) -> None:
        add = self.reader.add
        match rule:
            case "rd":
                value = fields["value"]
                add(f.RouteDistinguisher(instance, value if value == "auto" else canonical_target(value)), source)
            case "target":
                for target in _route_targets(instance, fields["way"], fields["value"], fields.get("overlay"), family):
                    add(target, source)
            case "target_filter":
                for way in WAYS[fields["way"]]:
                    add(
                        f.RouteTargetFilter(instance, way, fields["route_map"], OVERLAYS[fields["overlay"]], family),
                        source,
                    )
            case "auto_target":
                self._automatic.append((instance, fields, source))
            case "learned":
                add(_redistribute(instance, "macs"), source)
            case "vlans":
                if fields.get("verb") == "remove":
                    raise ValueError("a command, not a line of a config")
                for vlan in sorted(parse_vlans(fields["vlans"])):
                    add(f.InBundle(vlan, instance.name), source)

    def finish(self) -> None:
        """State what depends on other lines. Call it once the VLANs have their VNIs."""
        self._neighbors.finish()
        if self._has_interface_peers:
            self._drop_peers_without_ipv6()
        if self._automatic:
            self._finish_automatic_targets()

    def _drop_peers_without_ipv6(self) -> None:
        """`neighbor interface` finds its peer by IPv6, and its range may take in ports that have only IPv4."""
        facts = self.reader.device.facts
        families: dict[str, set[int]] = defaultdict(set)
        for fact in facts:
            if isinstance(fact, f.Address):
                families[fact.interface].add(fact.address.family)
            elif isinstance(fact, f.IpEnabled | f.LearnedAddress):
                families[fact.interface].add(fact.family)
        for neighbor in [fact for fact in facts if isinstance(fact, f.Neighbor)]:
            if neighbor.interface and neighbor.address is None and families[neighbor.interface] == {4}:
                del facts[neighbor]

    def _finish_automatic_targets(self) -> None:
        """State `auto` route targets both as `AS:VNI` and as RFC 8365 encodes them, so that neither hides a match."""
        facts = list(self.reader.device.facts)
        vnis = {fact.vlan: fact.vni for fact in facts if isinstance(fact, f.VlanVni)}
        for instance, fields, source in self._automatic:
            asn = parse_asn(fields.get("asn", str(self._asn))) & 0xFFFF
            if instance.kind == "vlan":
                vlans = [int(instance.name)]
            else:
                vlans = [fact.vlan for fact in facts if isinstance(fact, f.InBundle) and fact.bundle == instance.name]
            for vlan in vlans:
                if vlan not in vnis:
                    continue
                for number in (vnis[vlan], vnis[vlan] | _VXLAN_TARGET_BIT):
                    for way in WAYS[fields["way"]]:
                        self.reader.add(f.RouteTarget(instance, way, f"{asn}:{number}"), source)
