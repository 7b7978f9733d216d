"""`router bgp`. NX-OS gives each neighbour and template a section, with its address families inside."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import parse_ip
from fabric.model.text import parse_asn
from fabric.platforms.common.bgp import Neighbors, announcement
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.common.stepwise import Unfinished
from fabric.platforms.nxos import names

_PROTOCOLS = {"direct": "connected", "hmm": "attached-host", "am": "attached-host", "eigrp": "ospf"}
# An AS of four bytes leaves no room for the VNI, so `auto` takes AS_TRANS.
_AS_TRANS = 23456


class Bgp:
    """Reads `router bgp` into facts: neighbours, redistribution and announced networks."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._asn: int | None = None
        self._neighbors = Neighbors(reader, names.canonical, communities=set(), shared_groups=True)
        self._communities: dict[tuple[str, str, str | None], set[str]] = defaultdict(set)
        self._sends_default: set[tuple[str, str | None]] = set()

    def automatic(self, vni: int) -> list[str]:
        """Returns the route target that `auto` means for a VNI, or none on a switch without BGP."""
        if not self._asn:
            return []
        asn = self._asn if self._asn < 2**16 else _AS_TRANS
        return [f"{asn}:{vni}"]

    def read(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads a `router bgp` section."""
        self._asn = parse_asn(fields["asn"])
        self.reader.add(f.BgpProcess(self._asn), header)
        # No source says what NX-OS makes of `match ip address` for an IPv6 route.
        self.reader.add(f.IgnoresOtherFamily(), header)
        self._read_vrf(f.DEFAULT_VRF, header, line)

    def _read_vrf(self, vrf: str, header: Source, line: Line) -> None:
        # A neighbour has only the families that it names.
        self._neighbors.read(vrf, None, "default_family", {"no": "no ", "family": "ipv4"}, header._replace(text=""))
        self.reader.visit(line.children, partial(self._read, vrf, None), header)

    def _read(self, vrf: str, family: str | None, rule: str, fields: Fields, source: Source, line: Line) -> None:
        match rule:
            case "vrf":
                self._read_vrf(fields["name"], source, line)
            case "family":
                self.reader.visit(line.children, partial(self._read, vrf, fields["family"]), source)
            case "neighbor" | "template":
                peer = fields["peer"] if rule == "template" else self._introduce(vrf, fields, source)
                self.reader.visit(line.children, partial(self._read_peer, vrf, peer, None), source)
            case "redistribute":
                protocol = _PROTOCOLS.get(fields["protocol"], fields["protocol"])
                written = {"protocol": protocol, "options": f" route-map {fields['route_map']}"}
                self.reader.add(announcement(vrf, family, rule, written), source)
            case "default_route":
                self._sends_default.add((vrf, family))
            case "network" | "aggregate":
                self.reader.add(announcement(vrf, family, rule, fields), source)
            case _:
                self._neighbors.read(vrf, family, rule, fields, source)

    def _introduce(self, vrf: str, fields: Fields, source: Source) -> str:
        """Returns the name by which the neighbour is known."""
        peer = fields["peer"]
        if peer[0].isalpha() and ":" not in peer:
            peer = names.canonical(peer)
            self._neighbors.read(vrf, None, "peer_interface", fields | {"peer": peer}, source)
        elif "/" in peer:
            self._neighbors.read(vrf, None, "listen", fields | {"prefix": peer}, source)
        else:
            # What is no address would be taken for the name of a template, and the neighbour would be lost.
            parse_ip(peer)
            self._neighbors.read(vrf, None, "remote_as" if "asn" in fields else "neighbor", fields, source)
        return peer

    def _read_peer(
        self, vrf: str, peer: str, family: str | None, rule: str, fields: Fields, source: Source, line: Line
    ) -> None:
        fields = fields | {"peer": peer}
        if rule == "family":
            self._neighbors.read(vrf, fields["family"], "activate", fields | {"no": ""}, source)
            self.reader.visit(line.children, partial(self._read_peer, vrf, peer, fields["family"]), source)
            return
        if rule == "peer_group" and source.parents[-1].startswith("template "):
            raise ValueError("a template that inherits another")
        if rule == "peer_domain":
            self.reader.add(f.Reexport(), source)
        if rule == "send_community":
            # Each line adds a kind.
            kind = fields["kind"].strip() or "standard"
            self._communities[vrf, peer, family] |= {"standard", "extended"} if kind == "both" else {kind}
            fields |= {"no": "", "kinds": " ".join(self._communities[vrf, peer, family])}
        self._neighbors.read(vrf, family, rule, fields, source)

    def finish(self) -> None:
        """States the neighbours and completes the redistributions. Call it once the route maps are read."""
        self._neighbors.finish()
        device = self.reader.device
        clauses = [fact for fact in device.facts if isinstance(fact, f.Clause) and fact.name == names.EVERYTHING.name]
        # `redistribute` must name a route map. Ours, as long as it is as we wrote it, is the same as none.
        if unfiltered := clauses == [names.EVERYTHING]:
            del device.facts[names.EVERYTHING]
        for fact in [fact for fact in device.facts if isinstance(fact, f.Redistribute)]:
            if unfiltered and fact.route_map == names.EVERYTHING.name:
                sources, fact = device.facts.pop(fact), replace(fact, route_map=None)
                device.facts[fact] = sources
            if fact.protocol == "static" and (fact.instance.name, f"ipv{fact.family}") not in self._sends_default:
                lacking = f"vrf {fact.instance.name} / address-family ipv{fact.family} / default-information originate"
                self.reader.add(Unfinished(fact), device.absence(lacking))
