"""`vrf definition` and `ip vrf`: route targets, import and export maps, and route replication.

The VRFs of one router import from each other through its VPN table, as they do from other routers. So an import is not
passed on, and the spokes of a hub stay apart. No source says so of EVPN, so there it may be.
"""

from dataclasses import dataclass, field
from functools import partial

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import FAMILIES
from fabric.model.text import canonical_target
from fabric.platforms.common.bgp import WAYS
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.ios import names, parse_maps

_VPN: dict[int, f.Overlay] = {4: "vpn4", 6: "vpn6"}


@dataclass(slots=True)
class _Family:
    """One address family of a VRF."""

    # By direction and value, and whether it is a `stitching` one.
    targets: dict[tuple[f.Direction, str, bool], Source] = field(default_factory=dict)
    maps: dict[f.Direction, tuple[str, Source]] = field(default_factory=dict)


class Vrfs:
    """Reads VRF sections into facts."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._families: dict[tuple[str, int], _Family] = {}

    def read(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads a `vrf definition`. A route target outside its address families is for both."""
        self._read_vrf(names.vrf(fields["name"]), FAMILIES, header, line)

    def read_ipv4_only(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads an `ip vrf`, the older form."""
        self._read_vrf(names.vrf(fields["name"]), (4,), header, line)

    def read_global(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads a `global-address-family`, which replicates routes into the global table."""
        self.reader.visit(line.children, partial(self._read, f.DEFAULT_VRF, (int(fields["version"]),)), header)

    def _read_vrf(self, vrf: str, families: tuple[int, ...], header: Source, line: Line) -> None:
        self.reader.add(f.Vrf(vrf), header)
        for family in FAMILIES:
            self.reader.add(f.Routing(vrf, family), header)
            self._families.setdefault((vrf, family), _Family())
        self.reader.visit(line.children, partial(self._read, vrf, families), header)

    def _read(self, vrf: str, families: tuple[int, ...], rule: str, fields: Fields, source: Source, line: Line) -> None:
        add = self.reader.add
        match rule:
            case "family":
                self.reader.visit(line.children, partial(self._read, vrf, (int(fields["version"]),)), source)
            case "rd":
                add(f.RouteDistinguisher(f.Subject("vrf", vrf), canonical_target(fields["value"])), source)
            case "target":
                value, stitching = canonical_target(fields["value"]), bool(fields["stitching"])
                for family in families:
                    for way in WAYS[fields.get("way", "both")]:
                        self._families[vrf, family].targets[way, value, stitching] = source
            case "target_map":
                self._families[vrf, families[0]].maps[WAYS[fields["way"]][0]] = fields["name"], source
            case "default_leak":
                taker, giver = (vrf, f.DEFAULT_VRF) if fields["way"] == "import" else (f.DEFAULT_VRF, vrf)
                add(f.LocalLeak(taker, giver, fields["name"], int(fields["version"]), announced=True), source)
            case "replicate":
                # The model leaks the routes of every protocol.
                giver = f.DEFAULT_VRF if fields["giver"] == "global" else names.vrf(fields["giver"])
                add(f.LocalLeak(vrf, giver, fields.get("name"), families[0]), source)

    def finish(self) -> None:
        """States the route targets and their maps. Call it once BGP, the overlay and the route maps are stated."""
        facts = self.reader.device.facts
        spoken: set[str] = set()
        for fact in list(facts):
            if isinstance(fact, f.Neighbor):
                spoken |= fact.families
            elif isinstance(fact, f.InVrf) and (fact.vrf, 4) not in self._families:
                # A VRF that is only referred to is taken to work.
                for version in FAMILIES:
                    self.reader.add(f.Routing(fact.vrf, version), *facts[fact])
        if "evpn" in spoken:
            unknown = self.reader.device.absence("a VRF may advertise into EVPN what it imports from another VRF here")
            self.reader.add(f.Reexport(local=True), unknown)
        runs_bgp = any(isinstance(fact, f.BgpProcess) for fact in facts)
        every_route = parse_maps.for_export(self.reader, None)
        for (vrf, version), family in self._families.items():
            # With EVPN, a plain target may be one of that overlay too, and it then serves the leaks on this router.
            plain: list[f.Overlay] = ["evpn"] if "evpn" in spoken else []
            if _VPN[version] in spoken or not plain:
                plain.append(_VPN[version])
            instance, overlays = f.Subject("vrf", vrf), dict.fromkeys(plain)
            for (way, value, stitching), source in family.targets.items():
                own: list[f.Overlay] = ["evpn"] if stitching else plain
                # Which of two tables a router stitches from depends on the release.
                if stitching and _VPN[version] in spoken:
                    own = ["evpn", _VPN[version]]
                for overlay in own:
                    overlays[overlay] = None
                    self.reader.add(f.RouteTarget(instance, way, value, overlay, version), source)
            for overlay in overlays:
                self._state_maps(instance, version, overlay, family)
                # With no target of its own, a VRF still exports those that a route map or a peer has set.
                if runs_bgp and not family.targets and "out" not in family.maps:
                    exporting = f.RouteTargetFilter(instance, "out", every_route, overlay, version)
                    self.reader.add(exporting, *facts[f.Vrf(vrf)])

    def _state_maps(self, instance: f.Subject, version: int, overlay: f.Overlay, family: _Family) -> None:
        for way, (name, source) in family.maps.items():
            if way == "out":
                exporting = parse_maps.for_export(self.reader, name)
                self.reader.add(f.RouteTargetFilter(instance, way, exporting, overlay, version), source)
            elif overlay == "evpn":
                # No source says that an import map stops EVPN routes.
                self.reader.add(f.Rewriter(instance.name, way, name, version), source)
            else:
                self.reader.add(f.RouteTargetFilter(instance, way, name, overlay, version), source)
