"""The network devices that ifupdown2 makes of the stanzas."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from ipaddress import ip_interface

from fabric.model.device import Source
from fabric.model.ip import Ip, parse_ip
from fabric.model.text import parse_numbers, parse_vlans
from fabric.platforms.common.reader import Reader
from fabric.platforms.common.switching import MAX_VNI, one_vlan
from fabric.platforms.ifupdown.stanzas import Attribute, Stanza, Stanzas
from fabric.platforms.linux.state import VRF_TABLES, KernelLink, State

_KINDS = {
    "vrf-table": "vrf",
    "bond-slaves": "bond",
    "bridge-ports": "bridge",
    "bridge-vlan-aware": "bridge",
    "vxlan-id": "vxlan",
    "bridge-vlan-vni-map": "vxlan",
    "vlan-raw-device": "vlan",
    "vlan-id": "vlan",
}
_MOST_MEMBERSHIPS = 1_100_000
_TAGGED = re.compile(r"(?:(.+)\.|vlan)([0-9]{1,4})")


@contextmanager
def understanding(reader: Reader, source: Source) -> Iterator[None]:
    """Report the line as unparsed if what is made of it raises ValueError."""
    try:
        yield
    except ValueError:
        reader.refuse(source)


def address_of(word: str) -> tuple[Ip, int]:
    """Read an address with a length, a netmask or neither."""
    parsed = ip_interface(word)
    return parse_ip(str(parsed.ip)), parsed.network.prefixlen


class Boot:
    """Making this works out `state`. A stanza with no `auto` counts too, as anyone may bring it up."""

    def __init__(self, stanzas: Stanzas) -> None:
        self._reader, self._stanzas = stanzas.reader, stanzas
        self.state = State(filtered=None)
        self.has_single_vxlan = False
        self._memberships = 0
        for stanza in stanzas.by_name.values():
            self._create(stanza)
        for stanza in stanzas.by_name.values():
            self._enslave(stanza)
        self._number_vrfs()
        self._doubt_idle_masters()
        for link in list(self.state.links.values()):
            bridge = self.state.links.get(link.master or "")
            if bridge and bridge.vlan_aware:
                self._add_vlans(link, bridge)
            parent = self.state.links.get(link.parent or "")
            if link.kind == "vlan" and link.number and parent and parent.vlan_aware:
                parent.vlans[link.number] = False
        for link in self.state.of_kind("vxlan"):
            self._set_up_tunnel(link)
        self._split_tunnel_bridges()

    def _stanza(self, name: str) -> Stanza:
        return self._stanzas.by_name.get(name) or Stanza(name)

    def _link(self, name: str, source: Source) -> KernelLink:
        """A port or a VLAN device needs no stanza of its own."""
        if name not in self.state.links:
            link = self.state.links[name] = KernelLink(name, source, "loopback" if name == "lo" else "port")
            stanza = self._stanza(name)
            link.source = stanza.headers[0] if stanza.headers else source
            tagged, raw = _TAGGED.fullmatch(name), stanza.one("vlan-raw-device")
            if tagged and (tagged[1] or raw):
                link.kind, link.number = "vlan", int(tagged[2])
            if parent := raw.value if raw else tagged and tagged[1]:
                link.parent = parent
                if parent not in self._stanzas.by_name:
                    self._link(parent, source)
        return self.state.links[name]

    def _create(self, stanza: Stanza) -> None:
        link = self._link(stanza.name, stanza.headers[0])
        kinds = {kind for key, kind in _KINDS.items() if stanza.one(key)} | ({link.kind} - {"port"})
        kinds.update(kind.value for kind in stanza.each("link-type"))
        link.kind = " and ".join(sorted(kinds)) or "port"
        # To the model a VLAN whose tunnel is down carries nothing, but its ports still reach each other.
        link.up = link.kind == "vxlan" or not stanza.says("link-down")
        link.vlan_aware = bool(stanza.says("bridge-vlan-aware"))
        for key, attributes in stanza.attributes.items():
            for value, source in attributes:
                with understanding(self._reader, source):
                    _set(link, key, value, source)

    def _enslave(self, stanza: Stanza) -> None:
        for value, source in stanza.each("bond-slaves", "bridge-ports"):
            with understanding(self._reader, source):
                for name in self._stanzas.names(value.split()):
                    member = self._link(name, source)
                    if member.master not in (None, stanza.name):
                        self._reader.refuse(source)
                    member.master = stanza.name

    def _doubt_idle_masters(self) -> None:
        """A port that comes up without its bridge or bond is a routed port of the underlay."""
        lower: dict[str, list[str]] = defaultdict(list)
        for link in self.state.links.values():
            lower[link.name] += filter(None, [link.parent])
            if (master := self.state.links.get(link.master or "")) and master.kind != "vrf":
                lower[master.name].append(link.name)
        waiting = [name for name, stanza in self._stanzas.by_name.items() if stanza.automatic]
        started = set(waiting)
        while waiting:
            needed = set(lower[waiting.pop()]) - started
            started |= needed
            waiting += needed
        for link in self.state.links.values():
            if (
                link.kind in ("bridge", "bond")
                and link.name not in started
                and not started.isdisjoint(lower[link.name])
            ):
                self._reader.refuse(link.source)

    def _number_vrfs(self) -> None:
        """Two VRFs on one table would be one. ifupdown2 refuses that, and leaves their interfaces in no VRF."""
        taken: set[int] = set()
        for link in self.state.of_kind("vrf"):
            is_taken = link.number is not None and (link.number in taken or link.number not in VRF_TABLES)
            if is_taken or link.name == "default" or link.master:
                self._reader.refuse((self._stanza(link.name).one("vrf-table") or link).source)
                link.number = None
            taken.add(link.number or 0)
        free = (table for table in range(VRF_TABLES.start, 2**31) if table not in taken)
        for link in self.state.of_kind("vrf"):
            link.number = link.number or next(free)

    def _add_vlans(self, port: KernelLink, bridge: KernelLink) -> None:
        """A port has the bridge's tagged VLANs and its untagged one, unless it names its own."""
        own, inherited = self._stanza(port.name), self._stanza(bridge.name)
        # Each stanza of a port is applied in turn, and one that names no VLAN gives it all of the bridge's.
        for header in own.headers[1:]:
            self._reader.refuse(header)
        if port.kind == "vxlan" and own.one("bridge-vlan-vni-map"):
            return
        access = own.one("bridge-access")
        tagged = None if access else own.one("bridge-vids") or inherited.one("bridge-vids")
        untagged = access or own.one("bridge-pvid") or inherited.one("bridge-pvid")
        if tagged:
            port.vlan_source = tagged.source
            with understanding(self._reader, tagged.source):
                if self._memberships > _MOST_MEMBERSHIPS:
                    raise ValueError("more VLANs on more ports than a switch has")
                port.vlans = dict.fromkeys(parse_vlans(",".join(tagged.value.replace(",", " ").split())), False)
        self._memberships += len(port.vlans)
        if access or own.says("bridge-allow-untagged") is not False:
            port.pvid = 1
            if untagged:
                port.vlan_source = port.vlan_source or untagged.source
                with understanding(self._reader, untagged.source):
                    port.pvid = one_vlan(untagged.value)
            port.vlans[port.pvid] = True

    def _set_up_tunnel(self, link: KernelLink) -> None:
        stanza, loopback = self._stanza(link.name), self.state.links.get("lo")
        link.local = link.local or (loopback.local if loopback else None)
        # Turning the bridge port's learning off turns the device's off too.
        learns = stanza.says("vxlan-learning")
        if learns or (learns is None and stanza.says("bridge-learning") is not False):
            link.learns = True
        if stanza.one("bridge-vlan-vni-map"):
            self._split_single_vxlan(link, stanza)

    def _split_single_vxlan(self, link: KernelLink, stanza: Stanza) -> None:
        """Stand one device for each VNI in the place of a single VXLAN device."""
        bridge = self.state.links.get(link.master or "")
        if link.number or not (bridge and bridge.vlan_aware):
            link.number = None
            return
        self.has_single_vxlan = True
        del self.state.links[link.name]
        by_vni: dict[int, KernelLink] = {}
        for value, source in stanza.each("bridge-vlan-vni-map"):
            with understanding(self._reader, source):
                for vlan, vni in _pairs(value):
                    if vni in by_vni:
                        raise ValueError("a VNI of two VLANs")
                    one = replace(link, name=f"{link.name} VNI {vni}", number=vni, floods=list(link.floods))
                    one.pvid, one.vlans, one.vlan_source = vlan, {vlan: True}, source
                    self.state.links[one.name] = by_vni[vni] = one
        for key in ("vxlan-remoteip-map", "vxlan-mcastgrp-map"):
            for entry in stanza.each(key):
                with understanding(self._reader, entry.source):
                    _add_floods(by_vni, entry)

    def _split_tunnel_bridges(self) -> None:
        """NVUE keeps the L3 VNIs in a second VLAN-aware bridge. Each of its VLANs is as a bridge of its own."""
        bridges = [link for link in self.state.of_kind("bridge") if link.vlan_aware]
        if len(bridges) <= 1:
            return
        for bridge in bridges:
            members = self.state.members(bridge.name)
            svis = [link for link in self.state.of_kind("vlan") if link.parent == bridge.name]
            by_vlan = {svi.number: svi for svi in svis}
            routed = all(port.kind == "vxlan" and len(port.vlans) == 1 and port.pvid in by_vlan for port in members)
            if not routed or bridge.addresses or bridge.master or len(by_vlan) < len(svis):
                continue
            del self.state.links[bridge.name]
            for port in members:
                port.master, port.pvid, port.vlans = by_vlan[port.pvid].name, None, {}
            for svi in svis:
                svi.kind, svi.parent, svi.number = "bridge", None, None


def _set(link: KernelLink, key: str, value: str, source: Source) -> None:
    match key:
        case "address":
            for address, length in list(map(address_of, value.split())):
                # The kernel keeps these to the switch itself.
                if not ip_interface(str(address)).is_loopback:
                    link.addresses[address, length] = source
        case "vrf" if value != "default":
            link.master = value
        case "vlan-id":
            link.number = one_vlan(value)
        case "vxlan-id":
            (link.number,) = parse_numbers(value, MAX_VNI)
        case "vrf-table" if value != "auto":
            link.number = int(value)
        case "vxlan-physdev" | "veth-peer-name":
            link.parent = value
        case "mtu":
            link.mtu = int(value)
        case "vxlan-local-tunnelip":
            link.local = parse_ip(value)
        case "vxlan-port":
            link.udp_port = int(value)
        case "vxlan-remoteip" | "vxlan-mcastgrp":
            link.floods += map(parse_ip, value.split())
        case "vxlan-svcnodeip":
            link.floods.append(None)


def _pairs(text: str) -> Iterator[tuple[int, int]]:
    """Yield each VLAN and its VNI from `10=1010 20-29=1020-1029`."""
    for entry in text.split():
        if not re.fullmatch(r"[0-9]+(?:-[0-9]+)?=[0-9]+(?:-[0-9]+)?", entry):
            raise ValueError("not VLANS=VNIS")
        vlans, vnis = entry.split("=")
        yield from zip(sorted(parse_vlans(vlans)), parse_numbers(vnis, MAX_VNI), strict=True)


def _add_floods(by_vni: dict[int, KernelLink], entry: Attribute) -> None:
    for mapping in entry.value.split():
        vnis, targets = mapping.split("=")
        floods = [parse_ip(target) for target in targets.split(",")]
        for vni in parse_numbers(vnis, MAX_VNI):
            if vni in by_vni:
                by_vni[vni].floods += floods
