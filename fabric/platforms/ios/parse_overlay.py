"""VLANs and EVPN on Catalyst 9000: a VLAN's VNI, its EVPN instance and its flooding are in three sections."""

from collections import defaultdict
from dataclasses import dataclass, field

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import Ip, parse_ip
from fabric.model.text import canonical_target, parse_numbers, parse_vlans
from fabric.platforms.common.bgp import WAYS
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.common.switching import MAX_VNI
from fabric.platforms.common.syntax import asn_of
from fabric.platforms.ios import names
from fabric.platforms.ios.parse_interfaces import Interfaces

# It stands for an AS of four bytes.
_AS_TRANS = 23456


@dataclass(slots=True)
class _Instance:
    distinguisher: str = "auto"
    automatic: bool = True
    targets: list[tuple[f.Direction, str, Source]] = field(default_factory=list)


class Overlay:
    """Reads VLANs, EVPN instances and the NVE interface into the facts of L2 and L3 VNIs."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._instances: dict[int, _Instance] = defaultdict(_Instance)
        # Each VLAN's VNI and EVPN instance.
        self._members: dict[int, tuple[int, int | None, Source]] = {}
        self._multicast: dict[int, tuple[Ip, Source]] = {}
        self._routed: dict[int, str] = {}
        self._by_vni = False
        self._over_bgp: Source | None = None

    def read_vlan(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads a `vlan` section, which may name a range."""
        vlans = sorted(parse_vlans(fields["vlans"]))

        def suspend(rule: str, fields: Fields, source: Source, line: Line) -> None:
            for vlan in vlans:
                self.reader.add(f.Suspended(vlan), source)

        for vlan in vlans:
            self.reader.add(f.Vlan(vlan), header)
        self.reader.visit(line.children, suspend, header)

    def read_members(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads a `vlan configuration` section."""
        vlans = parse_vlans(fields["vlans"])

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            instance = int(fields["instance"]) if "instance" in fields else None
            self._members |= dict.fromkeys(sorted(vlans), (parse_numbers(fields["vni"], MAX_VNI)[0], instance, source))

        self.reader.visit(line.children, read, header)

    def read_evpn(self, _: Fields, header: Source, line: Line) -> None:
        """Reads `l2vpn evpn`, which may have automatic route targets go by the VNI."""

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            self._by_vni = True

        self.reader.visit(line.children, read, header)

    def read_instance(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads an `l2vpn evpn instance`."""
        instance = self._instances[int(fields["number"])]

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            if rule == "not_automatic":
                instance.automatic = False
            elif rule == "rd":
                instance.distinguisher = canonical_target(fields["value"])
            else:
                value = canonical_target(fields["value"])
                instance.targets += ((way, value, source) for way in WAYS[fields.get("way", "both")])

        self.reader.visit(line.children, read, header)

    def read_tunnel(self, _: Fields, header: Source, line: Line) -> None:
        """Reads `interface nve1`: the VTEP's source and its member VNIs."""
        self.reader.visit(line.children, self._read_tunnel, header)

    def _read_tunnel(self, rule: str, fields: Fields, source: Source, line: Line) -> None:
        match rule:
            case "vtep":
                self.reader.add(f.VtepSource(names.canonical(fields["name"])), source)
            case "shutdown" if fields["no"]:
                self.reader.device.facts.pop(f.Shutdown(f.VTEP), None)
            case "shutdown":
                self.reader.add(f.Shutdown(f.VTEP), source)
            case "over_bgp":
                self._over_bgp = source
            case "routed":
                vni, vrf = parse_numbers(fields["vni"], MAX_VNI)[0], names.vrf(fields["vrf"])
                if vrf in self._routed.values() or vni in self._routed:
                    raise ValueError("the model has one L3 VNI for each VRF")
                self._routed[vni] = vrf
                self.reader.add(f.VrfVni(vrf, vni), source)
            case "bridged" if "group" in fields:
                group = parse_ip(fields["group"])
                self._multicast |= dict.fromkeys(parse_numbers(fields["vnis"], MAX_VNI), (group, source))

    def finish(self, interfaces: Interfaces) -> None:
        """Joins the three sections. Call it once the interfaces and BGP are stated."""
        asn = asn_of(self.reader.device.facts)
        for vlan, (vni, number, source) in self._members.items():
            if vni not in self._routed:
                self._state_l2_vni(vlan, vni, number, asn, source)
            # What arrives with an L3 VNI is routed where its VLAN's interface is.
            elif number is not None or interfaces.vrf_of(f"Vlan{vlan}") != self._routed[vni]:
                self.reader.refuse(source)

    def _state_l2_vni(self, vlan: int, vni: int, number: int | None, asn: int, source: Source) -> None:
        add, subject = self.reader.add, f.Subject("vlan", str(vlan))
        add(f.VlanVni(vlan, vni), source)
        if vni in self._multicast:
            group, line = self._multicast[vni]
            add(f.Flood(vlan, group), line)
        elif number is None or not self._over_bgp:
            add(f.Flood(vlan, None), source)
        if number is None:
            return
        instance = self._instances[number]
        add(f.Redistribute(subject, "macs"), self._over_bgp or source)
        add(f.RouteDistinguisher(subject, instance.distinguisher), source)
        for way, value, line in instance.targets:
            add(f.RouteTarget(subject, way, value), line)
        # The automatic target stays beside those that are written.
        if instance.automatic and asn:
            administrators = (asn,) if asn < 2**16 else (asn, _AS_TRANS)
            for administrator in administrators:
                for way in WAYS["both"]:
                    add(f.RouteTarget(subject, way, f"{administrator}:{vni if self._by_vni else number}"), source)
