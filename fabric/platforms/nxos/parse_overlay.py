"""VLANs and their VNIs. NX-OS states a VLAN's flooding and route targets by the VNI, in sections of their own."""

from collections import defaultdict
from collections.abc import Callable

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import Ip, parse_ip
from fabric.model.text import canonical_target, parse_numbers, parse_vlans
from fabric.platforms.common.bgp import WAYS
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.common.stepwise import Transit, Unfinished
from fabric.platforms.common.switching import MAX_VNI
from fabric.platforms.nxos import names, release

AUTO = "auto"
# Gives the route target that `auto` means for a VNI, if the switch has BGP.
Automatic = Callable[[int], list[str]]


def _flooded_to(fields: Fields) -> Ip:
    """Returns the VTEP or the multicast group that a line floods to. Of a range of groups, it is the first."""
    return parse_ip(fields["vtep"] if "vtep" in fields else fields["group"].split()[0])


class Overlay:
    """Reads VLANs, the NVE interface and `evpn` into the facts of L2 and L3 VNIs."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._segments: dict[int, tuple[int, Source]] = {}
        self._floods: dict[int, list[tuple[Ip, Source]]] = defaultdict(list)
        self._targets: dict[int, list[tuple[f.Direction, str, Source]]] = defaultdict(list)
        self._distinguishers: dict[int, tuple[str, Source]] = {}
        self._over_bgp: Source | None = None
        # The tunnel endpoint that the border gateways of a site share.
        self.site_vtep: tuple[f.VtepSource, Source] | None = None
        # The tunnel's members, by VNI and by whether they are for a VRF.
        self._members: dict[tuple[int, bool], Source] = {}
        # None stands for every VNI.
        self._replicated: set[int | None] = set()

    def read_vlan(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads a `vlan` section, which may name a range."""
        vlans = sorted(parse_vlans(fields["vlans"]))

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            for vlan in vlans:
                if rule == "segment":
                    self._segments[vlan] = parse_numbers(fields["vni"], MAX_VNI)[0], source
                else:
                    self.reader.add(f.Suspended(vlan), source)

        for vlan in vlans:
            self.reader.add(f.Vlan(vlan), header)
        self.reader.visit(line.children, read, header)

    def read_tunnel(self, _: Fields, header: Source, line: Line) -> None:
        """Reads `interface nve1`: the VTEP's source, its member VNIs and how they flood."""
        vnis: list[int] = []

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            match rule:
                case "vtep":
                    self.reader.add(f.VtepSource(names.canonical(fields["name"])), source)
                case "site_vtep":
                    self.site_vtep = f.VtepSource(names.canonical(fields["name"])), source
                case "shutdown" if fields["no"]:
                    self.reader.device.facts.pop(f.Shutdown(f.VTEP), None)
                case "shutdown":
                    self.reader.add(f.Shutdown(f.VTEP), source)
                case "over_bgp":
                    self._over_bgp = source
                case "flood_all":
                    self.reader.add(f.Flood(f.EVERY_VLAN, _flooded_to(fields)), source)
                    self._replicated.add(None)
                case "replicate_all":
                    self._replicated.add(None)
                case "replicate":
                    self._replicated.update(vnis)
                case "member":
                    vnis[:] = parse_numbers(fields["vnis"], MAX_VNI)
                    self._members |= {(vni, "routed" in fields): source for vni in vnis}
                    self.reader.visit(line.children, read, source)
                case "static":
                    self.reader.visit(line.children, read, source)
                case "flood":
                    for vni in vnis:
                        self._floods[vni].append((_flooded_to(fields), source))

        self.reader.visit(line.children, read, header)

    def read_evpn(self, _: Fields, header: Source, line: Line) -> None:
        """Reads the `evpn` section: the route distinguisher and route targets of each L2 VNI."""

        def read_vni(rule: str, vni_fields: Fields, vni_header: Source, line: Line) -> None:
            vni = int(vni_fields["vni"])

            def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
                value = fields["value"] if fields["value"] == AUTO else canonical_target(fields["value"])
                if rule == "rd":
                    self._distinguishers[vni] = value, source
                else:
                    self._targets[vni] += ((way, value, source) for way in WAYS[fields["way"]])

            self.reader.visit(line.children, read, vni_header)

        self.reader.visit(line.children, read_vni, header)

    def finish(self, automatic: Automatic) -> None:
        """Joins the three sections by VNI. Call it once the VRFs and interfaces are read."""
        facts = self.reader.device.facts
        l3_vnis = {fact.vni: fact for fact in facts if isinstance(fact, f.VrfVni)}
        vrfs = {fact.interface: fact.vrf for fact in facts if isinstance(fact, f.InVrf)}
        transits: dict[f.VrfVni, Transit] = {}
        for vlan, (vni, source) in self._segments.items():
            gateway = names.svi(vlan)
            if vni not in l3_vnis:
                self._add_l2_vni(vlan, vni, source, automatic)
            # The VLAN of a VRF's L3 VNI. What arrives with it may be routed where its interface is.
            elif vrfs.get(gateway.interface) != l3_vnis[vni].vrf and self._has_ip(gateway.interface, vrfs):
                self.reader.refuse(source)
            else:
                transits[l3_vnis[vni]] = Transit(l3_vnis[vni], gateway)
                self.reader.add(transits[l3_vnis[vni]], source)
        for mapping in [fact for fact in facts if isinstance(fact, f.VrfVni)]:
            self._finish_l3_vni(mapping, transits.get(mapping))

    def _has_ip(self, name: str, vrfs: dict[str, str]) -> bool:
        kinds = f.Address | f.IpEnabled | f.LearnedAddress
        return name in vrfs or any(
            isinstance(fact, kinds) and fact.interface == name for fact in self.reader.device.facts
        )

    def _finish_l3_vni(self, mapping: f.VrfVni, transit: Transit | None) -> None:
        device, lacking = self.reader.device, []
        # Such a member would bridge the VLAN that is taken to be routed.
        if bridged := self._members.get((mapping.vni, False)):
            self.reader.refuse(bridged)
        if (mapping.vni, True) not in self._members:
            lacking.append(f"{names.TUNNEL} / member vni {mapping.vni} associate-vrf")
        if transit and not all(part in device.facts for part in transit.parts()):
            lacking.append(f"interface {transit.svi.interface} / vrf member {mapping.vrf}, ip forward, ipv6 forward")
        elif not transit and not release.has_no_vlan(device.facts[mapping]):
            lacking.append(f"a VLAN with vn-segment {mapping.vni}")
        if lacking:
            self.reader.add(Unfinished(mapping), *map(device.absence, lacking))

    def _add_l2_vni(self, vlan: int, vni: int, source: Source, automatic: Automatic) -> None:
        add, instance = self.reader.add, f.Subject("vlan", str(vlan))
        add(f.VlanVni(vlan, vni), source)
        for vtep, line in self._floods[vni]:
            add(f.Flood(vlan, vtep), line)
        if self._over_bgp is None:
            return
        if (vni, False) not in self._members or not (self._floods[vni] or self._replicated & {vni, None}):
            lacking = f"{names.TUNNEL} / member vni {vni} / ingress-replication protocol bgp"
            add(Unfinished(f.VlanVni(vlan, vni)), self.reader.device.absence(lacking))
        # A VNI that `evpn` does not name has `auto` for everything.
        add(f.Redistribute(instance, "macs"), self._over_bgp)
        value, line = self._distinguishers.get(vni, (AUTO, source))
        add(f.RouteDistinguisher(instance, value), line)
        for way in WAYS["both"]:
            written = [(value, line) for direction, value, line in self._targets[vni] if direction == way]
            for value, line in written or [(AUTO, source)]:
                targets = automatic(vni) if value == AUTO else [value]
                for target in targets:
                    add(f.RouteTarget(instance, way, target), line)
