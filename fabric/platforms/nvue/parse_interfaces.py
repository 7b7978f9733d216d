"""Ports, bonds, VLAN interfaces and the bridge."""

import re

from fabric.model import facts as f
from fabric.model.ip import EVERYTHING, parse_address, parse_ip
from fabric.model.text import ALL_VLANS
from fabric.platforms.common.switching import one_vlan
from fabric.platforms.nvue import names
from fabric.platforms.nvue.nodes import ConfigNode, Settings

_KINDS: dict[str, f.InterfaceKind] = {
    "swp": "port",
    "eth": "management",
    "bond": "bond",
    "peerlink": "bond",
    "loopback": "loopback",
    "svi": "svi",
    "sub": "subinterface",
}
_BY_NAME = {r".+\.[0-9]+": "sub", r"vlan[0-9]+": "svi", "lo": "loopback", r"eth[0-9]+": "eth", "peerlink": "peerlink"}
_ROUTING = ("vrf", "address", "vrr", "vrr6", "virtual", "gateway", "dhcp4", "dhcp6", "ospf", "ospf6")


def _type(node: ConfigNode) -> str:
    by_name = (kind for pattern, kind in _BY_NAME.items() if re.fullmatch(pattern, node.key))
    return node.value("type") or next(by_name, "bond" if node.one("member") else "swp")


class Interfaces:
    """This reader finds the one bridge that is modelled, and turns the `interface` settings into facts."""

    def __init__(self, settings: Settings) -> None:
        self._settings, root = settings, settings.root
        self._nodes = {node.key: node for node in root.each("interface")}
        bridges = {node.key: node for node in root.each("bridge")}
        self._bridge_name = self._choose_bridge(bridges)
        self.bridge = bridges.pop(self._bridge_name, None)
        # Each bridge has VLANs of its own, and the model has one set.
        for other in bridges.values():
            settings.doubt(other)
        self._members: set[str] = set()
        for node in self._nodes.values():
            self._members.update(member.key for member in node.each("member"))
        self.dead_end = self._is_dead_end()

    def _choose_bridge(self, bridges: dict[str, ConfigNode]) -> str:
        """Prefer the default bridge, then the first that is configured, then the first that a port names."""
        if names.BRIDGE in bridges:
            return names.BRIDGE
        if bridges:
            return next(iter(bridges))
        for node in self._nodes.values():
            if bridge := node.one("bridge"):
                return bridge.key
        return names.BRIDGE

    def _is_dead_end(self) -> bool:
        """Return whether the VRF `names.DEAD_END` has only ports with no address, and so no route."""
        vrf = self._settings.root.children.get("vrf", {}).get(names.DEAD_END)
        inside = [node for node in self._nodes.values() if node.value("vrf") == names.DEAD_END]
        bare = all(len(node.each(*_ROUTING)) == 1 and _type(node) in ("swp", "bond") for node in inside)
        return vrf is not None and bare and vrf.children.keys() <= {"table"} and not vrf.given("table")

    def read(self) -> None:
        """Add the facts of every interface. One that cannot be modelled is reported as unparsed."""
        for node in self._nodes.values():
            with self._settings.reading(node):
                self._read(node)

    def _read(self, node: ConfigNode) -> None:
        settings, name = self._settings, node.key
        interface = self._interface(node)
        settings.state(interface, node)
        if (link := node.one("link")) and link.key == "down":
            settings.state(f.Shutdown(name), link)
        for member in node.each("member"):
            if member.key not in self._nodes:
                settings.imply(f.Interface(member.key, "port"), member)
            settings.state(f.BondMember(member.key, name), member)
        self._read_sharing(node)
        if interface.kind in ("port", "bond", "subinterface") and (mtu := node.one("mtu")):
            settings.state(f.PortMtu(name, int(mtu.key)), mtu)
        if _type(node) == "peerlink" and (inner := f"{name}.4094") not in self._nodes:
            settings.imply(f.Interface(inner, "subinterface", parent=name), node)
            settings.imply(f.Encapsulation(inner, 4094), node)
        bridged = node.each("bridge") or _type(node) == "peerlink"
        if bridged:
            self._read_bridged(node, interface)
        if node.each(*_ROUTING) or not (bridged or name in self._members):
            self._read_routed(node, interface)

    def _interface(self, node: ConfigNode) -> f.Interface:
        name, kind, base = node.key, _KINDS[_type(node)], node.value("base")
        if kind not in ("svi", "subinterface"):
            return f.Interface(name, kind)
        number = one_vlan(node.value("vlan") or re.split(r"[^0-9]", name)[-1])
        if kind == "svi":
            if base not in (None, self._bridge_name):
                raise ValueError("an interface of another bridge")
            return f.Interface(name, kind, vlan=number)
        parent = base or name.rpartition(".")[0]
        if parent == self._bridge_name:
            return f.Interface(name, "svi", vlan=number)
        if not parent or "." in parent:
            raise ValueError("no port, or two tags")
        self._settings.imply(f.Encapsulation(name, number), node.one("vlan") or node)
        if parent not in self._nodes:
            self._settings.imply(f.Interface(parent, "port"), node)
            self._settings.imply(f.RoutedPort(parent), node)
        return f.Interface(name, kind, parent=parent)

    def _read_sharing(self, node: ConfigNode) -> None:
        """Add that a bond is shared with other switches, by MLAG or by EVPN multihoming."""
        settings = self._settings
        if (mlag := node.feature("mlag")) and (number := mlag.one("id")):
            settings.state(f.SharedBond(node.key, number.key, mlag=True), mlag)
        if segment := node.feature("segment"):
            mac, number = segment.given("mac") or self._global_segment_mac(), segment.one("id")
            if identifier := segment.one("identifier"):
                settings.state(f.SharedBond(node.key, _segment(identifier.key), mlag=False), identifier)
            elif mac and number:
                identity = _segment(f"03{mac.key}{int(number.key):06x}")
                settings.state(f.SharedBond(node.key, identity, mlag=False), number, also=[mac])

    def _global_segment_mac(self) -> ConfigNode | None:
        for evpn in self._settings.root.each("evpn"):
            if multihoming := evpn.one("multihoming"):
                return multihoming.given("mac")
        return None

    def _native_vlan(self, port: ConfigNode) -> int | None:
        """The port's own `untagged` comes first, then the bridge's, and then VLAN 1."""
        for native in (port.one("untagged"), self.bridge and self.bridge.one("untagged")):
            if native and native.key != "auto":
                return None if native.key == "none" else one_vlan(native.key)
        return 1

    def _read_bridged(self, node: ConfigNode, interface: f.Interface) -> None:
        """Add a switchport. It has all of the bridge's VLANs, and its untagged one, unless it says otherwise."""
        ports = node.each("bridge")
        if interface.kind not in ("port", "bond") or any(port.key != self._bridge_name for port in ports):
            raise ValueError("a port of another bridge, or a VLAN device inside one")
        port = ports[0] if ports else ConfigNode(node.path, node.statement, node.understood)
        access, listed = port.given("access"), port.each("vlan")
        untagged = self._native_vlan(port)
        everything = any(vlan.key == "all" for vlan in listed) or not (listed or access)
        tagged = ALL_VLANS if everything else frozenset(int(vlan.key) for vlan in listed)
        if access:
            # NVIDIA does not say which wins beside `access`, so all count.
            if untagged and (extra := port.given("untagged")) and untagged != one_vlan(access.key):
                self._settings.state(f.ExtraVlan(node.key, None, untagged), extra)
            untagged = one_vlan(access.key)
        fact = f.Switchport(node.key, untagged, tagged if everything else tagged - {untagged})
        own = port.each("access", "untagged", "vlan")
        self._settings.state(fact, *own, also=[] if own else [port])

    def _read_routed(self, node: ConfigNode, interface: f.Interface) -> None:
        settings, name = self._settings, node.key
        if interface.kind in ("port", "bond"):
            settings.imply(f.RoutedPort(name), node)
        placed = node.one("vrf")
        unplaced = names.MANAGEMENT_VRF if interface.kind == "management" else f.DEFAULT_VRF
        vrf = placed.key if placed else unplaced
        if vrf == names.DEAD_END and self.dead_end:
            settings.state(f.TagsOnly(name), placed)
        elif vrf != f.DEFAULT_VRF:
            settings.state(f.InVrf(name, vrf), placed, also=[] if placed else [node])
        if interface.kind == "svi" and (mtu := node.one("mtu")) and int(mtu.key) != names.DEFAULT_MTU:
            settings.state(f.Mtu(name, int(mtu.key)), mtu)
        self._read_addresses(node)
        for gateway in node.each("gateway"):
            address = parse_ip(gateway.key)
            settings.state(f.StaticRoute(vrf, EVERYTHING[address.family], address, name), gateway)
        if protocols := node.features("ospf", "ospf6"):
            settings.state(f.IgpAdjacency(name), *protocols)
        if off := [setting for setting in node.each("forward4", "forward6", "ipv6") if setting.says_off]:
            # The switch's own addresses still answer there, so the interface is taken to route.
            settings.state(f.NotForwarding(name), *off)

    def _read_addresses(self, node: ConfigNode) -> None:
        settings, name = self._settings, node.key
        for address in node.each("address"):
            if address.key in ("dhcp", "dhcp6"):
                settings.state(f.LearnedAddress(name, 6 if address.key == "dhcp6" else 4), address)
            else:
                settings.state(f.Address(name, *parse_address(address.key)), address)
        for rule, family in (("dhcp4", 4), ("dhcp6", 6), ("autoconf", 6)):
            if (learning := node.feature(rule)) and not learning.says_off:
                settings.state(f.LearnedAddress(name, family), learning)
        for vrr in node.features("vrr", "vrr6"):
            if vrr.value("link") != "down":
                for address in vrr.each("address"):
                    settings.state(f.Address(name, *parse_address(address.key), "anycast"), address)
        for address in node.each("virtual"):
            settings.state(f.Address(name, *parse_address(address.key), "virtual"), address)


def _segment(text: str) -> str:
    """Return an Ethernet segment identifier with its digits grouped in fours."""
    digits = re.sub(r"[^0-9a-f]", "", text.lower())
    return ":".join(digits[n : n + 4] for n in range(0, len(digits), 4))
