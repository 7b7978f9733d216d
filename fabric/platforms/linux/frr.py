"""FRR's running config: static routes, BGP and EVPN."""

from collections import defaultdict
from functools import partial

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import EVERYTHING, FAMILIES, Ip, parse_ip, parse_prefix
from fabric.model.text import canonical_target, parse_asn
from fabric.platforms.common.bgp import WAYS, Neighbors, announcement
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.frr import AUTOMATIC, automatic_targets, written_targets
from fabric.platforms.common.reader import Fields, Reader, family_of
from fabric.platforms.linux.igp import FrrIgpReader
from fabric.platforms.linux.links import Links

_ROUTE_OPTIONS = ("table", "label", "from", "color", "segments", "onlink", "weight", "metric")

Targets = list[tuple[f.Direction, str, Source]]


def static_route(vrf: str, fields: Fields) -> f.StaticRoute:
    """Read an `ip route` or `ipv6 route` line. One that is not understood in full raises ValueError."""
    words = iter(fields["rest"].split())
    destination = next(words)
    if "/" not in destination:
        raise ValueError("a mask, where FRR shows a length")
    prefix = parse_prefix(destination)
    next_hop: Ip | None = None
    interface = egress = None
    distance, discards, tracked = 1, False, False
    for word in words:
        if word == "vrf":
            vrf = next(words, "")
        elif word == "nexthop-vrf":
            egress = next(words, "")
        elif word in ("tag", "source", "profile"):
            next(words, "")
        elif word.isdigit():
            distance = int(word)
        elif word.lower() in ("blackhole", "reject", "null0"):
            discards = True
        elif word in ("bfd", "multi-hop"):
            tracked = True
        elif ":" in word or word.count(".") == 3:
            if next_hop:
                raise ValueError("a second address")
            next_hop = parse_ip(word)
        elif interface is None and word not in _ROUTE_OPTIONS:
            interface = word
        elif word != "onlink":
            raise ValueError(f"unknown word {word!r}")
    route = f.StaticRoute(vrf, prefix, next_hop, interface, None if egress == vrf else egress, distance, tracked)
    if prefix.family != family_of(fields) or route.discards != discards or "" in (vrf, egress):
        raise ValueError("not a whole static route")
    return route


def _only_picks_prefixes(clause: f.Clause) -> bool:
    by_prefix = all(match.kind in ("ipv4", "ipv6") for match in clause.matches)
    return by_prefix and not clause.rewrites and clause.continues is None


class Frr:
    """This reader turns FRR's lines into facts. What depends on the kernel's devices waits for `finish`."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._neighbors = Neighbors(reader, str, communities={"standard", "extended"}, shared_groups=False)
        self.routed_vnis: dict[int, tuple[str, Source]] = {}
        self._evpn: Source | None = None
        self._targets: dict[str | int, Targets] = defaultdict(list)
        self._distinguishers: dict[str | int, tuple[str, Source]] = {}
        self._advertised: dict[str, set[str]] = defaultdict(set)
        self._imports: dict[tuple[str, str], list[tuple[str, Source]]] = defaultdict(list)
        self._import_maps: dict[tuple[str, str], tuple[str, Source]] = {}
        self._export_maps: dict[str, dict[int, tuple[str, Source]]] = defaultdict(dict)
        self._igps = FrrIgpReader(reader)

    def read(self, vrf: str, rule: str, fields: Fields, source: Source, line: Line) -> None:
        """Read one line at the top of the config or in a `vrf` section, with the lines below it."""
        add, visit = self.reader.add, self.reader.visit
        match rule:
            case "vrf":
                add(f.Vrf(fields["name"]), source)
                visit(line.children, partial(self.read, fields["name"]), source)
            case "route":
                add(static_route(vrf, fields), source)
            case "vni":
                self.routed_vnis[int(fields["vni"])] = vrf, source
            case "bgp":
                vrf = fields.get("vrf", vrf)
                self._neighbors.local_as[vrf] = parse_asn(fields["asn"])
                if vrf == f.DEFAULT_VRF:
                    add(f.BgpProcess(self._neighbors.local_as[vrf]), source)
                visit(line.children, partial(self._read_bgp, vrf, None), source)
            case _:
                self._igps.read(vrf, rule, fields, source, line)

    def _read_bgp(self, vrf: str, family: str | None, rule: str, fields: Fields, source: Source, line: Line) -> None:
        add, visit = self.reader.add, self.reader.visit
        match rule:
            case "family" | "evpn":
                visit(line.children, partial(self._read_bgp, vrf, fields.get("family", "evpn")), source)
            case "redistribute" | "network" | "aggregate":
                add(announcement(vrf, family, rule, fields), source)
            case "import":
                self._imports[vrf, str(family)].append((fields["source"], source))
            case "import_filter":
                self._import_maps[vrf, str(family)] = fields["route_map"], source
            case "all_vnis":
                self._evpn = source
            case "advertise":
                self._advertised[vrf].add(fields["family"])
                if "route_map" in fields:
                    self._export_maps[vrf][int(fields["family"][-1])] = fields["route_map"], source
            case "export_default":
                add(f.Originate(vrf, EVERYTHING[int(fields["family"][-1])], kind="default"), source)
            case "vni":
                visit(line.children, partial(self._read_target, int(fields["vni"])), source)
            case "target" | "rd":
                self._read_target(vrf, rule, fields, source, line)
            case _:
                self._neighbors.read(vrf, family, rule, fields, source)

    def _read_target(self, owner: str | int, rule: str, fields: Fields, source: Source, line: Line) -> None:
        if rule == "rd":
            self._distinguishers[owner] = canonical_target(fields["value"]), source
        for word in fields.get("values", "").split():
            for direction in WAYS[fields["way"]]:
                self._targets[owner] += ((direction, value, source) for value in written_targets(direction, word))

    def finish(self, links: Links) -> None:
        """Add the facts that need the whole config and the kernel's devices: leaks, L3 VNIs and route targets."""
        # A session has an AS of its own only where that is not the switch's.
        asns = self._neighbors.local_as
        for vrf in [vrf for vrf, asn in asns.items() if vrf != f.DEFAULT_VRF and asn == asns.get(f.DEFAULT_VRF)]:
            del asns[vrf]
        self._neighbors.finish()
        self._add_export_maps()
        for (vrf, family), imports in self._imports.items():
            route_map, *lines = self._import_maps.get((vrf, family), (None,))
            for other, source in imports:
                leak = f.LocalLeak(vrf, other, route_map, int(family[-1]), announced=True, final=True)
                self.reader.add(leak, source, *lines)
        for vni, (vrf, source) in self.routed_vnis.items():
            self.reader.add(f.VrfVni(vrf, vni), source)
            self._add_targets(f.Subject("vrf", vrf), vrf, vni, source)
            if not (self._evpn and vrf in links.tunnelled and len(self._advertised[vrf]) == len(FAMILIES)):
                lacking = f"VRF {vrf} lacks a device of VNI {vni} that is up, or does not advertise both families"
                self.reader.add(f.Incomplete(vrf), self.reader.device.absence(lacking))
        for owner, targets in self._targets.items():
            if isinstance(owner, str):
                for direction, value, source in targets:
                    self.reader.add(f.RouteTarget(f.Subject("vrf", owner), direction, value), source)
        for owner, (value, source) in self._distinguishers.items():
            if isinstance(owner, str):
                self.reader.add(f.RouteDistinguisher(f.Subject("vrf", owner), value), source)
        if self._evpn and "lo" in links.links and links.links["lo"].addresses:
            self.reader.add(f.VtepSource("lo"), self._evpn)
        for vni, vlan in links.vlan_of_vni.items():
            if self._evpn and vni not in self.routed_vnis:
                self._add_targets(f.Subject("vlan", str(vlan)), vni, vni, self._evpn)
        self._igps.finish(links)

    def _add_export_maps(self) -> None:
        """State the maps of `advertise`. What one denies is relied on only if it goes by prefixes, and sets nothing."""
        clauses = (fact for fact in self.reader.device.facts if isinstance(fact, f.Clause))
        elaborate = {clause.name for clause in clauses if not _only_picks_prefixes(clause)}
        for vrf, maps in self._export_maps.items():
            instance, names = f.Subject("vrf", vrf), {name for name, _ in maps.values()}
            if len(maps) == len(FAMILIES) and len(names) == 1 and not names & elaborate:
                self.reader.add(f.RouteTargetFilter(instance, "out", min(names)), *(line for _, line in maps.values()))
                continue
            for family, (name, source) in maps.items():
                if name in elaborate:
                    self.reader.add(f.Rewriter(vrf, "out", name, family), source)
                else:
                    self.reader.add(f.RouteTargetFilter(instance, "out", name, family=family), source)

    def _add_targets(self, instance: f.Subject, owner: str | int, vni: int, fallback: Source) -> None:
        """Add a VNI's route distinguisher and route targets. A written route target replaces the automatic one."""
        written = self._targets.pop(owner, [])
        distinguisher, line = self._distinguishers.pop(owner, (AUTOMATIC, fallback))
        self.reader.add(f.RouteDistinguisher(instance, distinguisher), line)
        asns = self._neighbors.local_as.values()
        for direction in WAYS["both"]:
            own = [(value, source) for written_for, value, source in written if written_for == direction]
            for value, source in own or [(AUTOMATIC, fallback)]:
                targets = automatic_targets(direction, vni, asns) if value == AUTOMATIC else [value]
                for target in targets:
                    self.reader.add(f.RouteTarget(instance, direction, target), source)
