"""Ports, bonds and their logical units, and the units that route."""

import re
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.ip import parse_address, parse_ip
from fabric.platforms.junos.instances import MANAGEMENT, Instances, unit_name
from fabric.platforms.junos.tree import Node, Settings

_KINDS: dict[f.InterfaceKind, str] = {
    "management": r"fxp0|em[01]|me0|vme|re[01]:mgmt-[0-9]",
    "port": r"(?:fe|ge|mge|xe|xle|fte|et)-[0-9]+/[0-9]+/[0-9]+(?::[0-9]+)?|em[0-9]+",
    "bond": r"(?:ae|reth)[0-9]+",
    "loopback": r"lo0",
    "svi": r"irb|vlan|lt-[0-9]+/[0-9]+/[0-9]+",
}
# Broadcast domains with no VLAN ID of their own are numbered from here.
_FIRST_INTERNAL_VLAN = 5000


class Unit(NamedTuple):
    """A logical interface, and the physical one that it is on."""

    port: Node
    kind: f.InterfaceKind
    node: Node

    @property
    def name(self) -> str:
        return f"{self.port.key}.{self.node.key}"


def vlan_id(text: str) -> int:
    """Read a VLAN ID, or raise ValueError."""
    if not 1 <= int(text) <= 4094:
        raise ValueError(f"{text} is no VLAN ID")
    return int(text)


def is_disabled(node: Node) -> bool:
    """Say whether an interface, a unit or a protocol is turned off."""
    return node.value("state") == "disable"


class Interfaces:
    """A device's interfaces. `routed` has the model's name and the VRF of each unit that routes."""

    def __init__(self, settings: Settings, instances: Instances) -> None:
        self._settings, self._instances = settings, instances
        self.units: dict[str, Unit] = {}
        self.routed: dict[str, tuple[str, str]] = {}
        # The firewall filters on units that carry tenants' packets.
        self.filtered: list[Node] = []
        # The ports that are in some VLAN.
        self.switched: set[str] = set()
        # Junos allows each instance one.
        self._loopbacks: dict[str, Unit] = {}
        self._internal_vlans: dict[object, int] = {}
        for port in settings.root.each("interface"):
            with settings.reading(port):
                self._read_port(port)

    def internal_vlan(self, owner: object) -> int:
        """Number a broadcast domain that has no VLAN ID, or one that another instance uses too."""
        return self._internal_vlans.setdefault(owner, _FIRST_INTERNAL_VLAN + len(self._internal_vlans))

    def name_of(self, node: Node) -> str | None:
        """Return the model's name for the routed unit that a setting names, if the device has that."""
        if not any(re.fullmatch(pattern, node.key.partition(".")[0]) for pattern in _KINDS.values()):
            raise ValueError("no interface that is modelled")
        name, _ = self.routed.get(unit_name(node.key), (None, None))
        return name

    def _read_port(self, port: Node) -> None:
        state = self._settings.state
        kind = next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, port.key)), None)
        if kind is None:
            raise ValueError("no interface that is modelled")
        # Virtual devices use such names for data ports too. A real management port can be in no other instance.
        if kind == "management" and any(self._is_tenants(f"{port.key}.{node.key}") for node in port.each("unit")):
            kind = "port"
        for node in port.each("unit"):
            unit = Unit(port, kind, node)
            self.units[unit.name] = unit
        disabled = is_disabled(port)
        if kind not in ("port", "bond"):
            return
        state(f.Interface(port.key, kind), port)
        if disabled:
            state(f.Shutdown(port.key), port.one("state"))
        if bond := port.one("bond"):
            state(f.BondMember(port.key, bond.key), bond)
        for node in (port, *port.each("unit")):
            if esi := node.one("esi"):
                state(f.SharedBond(port.key, esi.key.lower(), mlag=False), esi)

    def _is_tenants(self, unit: str) -> bool:
        return unit in self._instances.routed and self._instances.routed[unit][0].name != MANAGEMENT

    def read_routed(self, gateways: dict[str, tuple[int, Node]]) -> None:
        """State the units that route. `gateways` has the VLAN of each IRB unit."""
        for unit in self.units.values():
            with self._settings.reading(unit.node):
                if unit.kind == "svi" or unit.node.each("inet"):
                    self._read_unit(unit, gateways)
                elif is_disabled(unit.node) or not (unit.node.below.keys() - {"state", "vlan-id"}):
                    unit.node.dismiss()

    def _read_unit(self, unit: Unit, gateways: dict[str, tuple[int, Node]]) -> None:
        state, instances = self._settings.state, self._instances
        if unit.kind == "svi":
            name = self._read_irb(unit, gateways)
        elif unit.kind in ("port", "bond"):
            name = self._read_wired(unit)
        else:
            state(f.Interface(name := unit.name, unit.kind), unit.node)
        for node in (unit.node, unit.port):
            if is_disabled(node):
                state(f.Shutdown(name), node.one("state"))
        instance, member = instances.routed.get(unit.name, (instances.master, None))
        vrf = instance.name
        if unit.kind == "management" and instances.management and not member:
            vrf, member = MANAGEMENT, instances.management
        if member:
            state(f.InVrf(name, vrf), member)
        else:
            # From a tenant's interface, a labelled packet could get into any VRF.
            unit.node.each("mpls")
        self.routed[unit.name] = name, vrf
        if unit.kind == "loopback" and self._loopbacks.setdefault(vrf, unit) != unit:
            self._settings.lacks(f"an instance for {unit.name}", unit.node)
        for family in unit.node.each("inet"):
            self._read_family(name, family)
            if (filters := family.each("filter")) and unit.kind not in ("loopback", "management"):
                self.filtered += filters

    def _read_irb(self, unit: Unit, gateways: dict[str, tuple[int, Node]]) -> str:
        """Read an IRB unit, or an end of a logical tunnel. The two ends are alone on a wire, as on a VLAN."""
        vlan, joining = gateways.get(unit.name, (None, None))
        if unit.port.key.startswith("lt-"):
            joining = unit.node.one("peer-unit")
            if not (joining and unit.node.each("inet")):
                raise ValueError("no routed tunnel")
            unit.node.each("vlan-id")
            unit.node.each("encapsulation")
            peer = self.units.get(f"{unit.port.key}.{joining.key}")
            if not peer or peer.node.value("peer-unit") != unit.node.key:
                raise ValueError("its peer is not in this system")
            vlan = self.internal_vlan(frozenset((unit.name, peer.name)))
        self._settings.state(f.Interface(unit.name, "svi", vlan=vlan), unit.node, joining)
        if vlan is None:
            # The VLANs come last, and nothing else shows a cut among `set` lines.
            if self._is_tenants(unit.name) and not self._settings.cite(unit.node).parents:
                self._settings.lacks(f"a VLAN for {unit.name}", unit.node)
            self._settings.imply(f.Shutdown(unit.name), f"no VLAN has {unit.name}, so it is down")
        return unit.name

    def _read_wired(self, unit: Unit) -> str:
        """An untagged unit is the port itself, and a tagged one a subinterface."""
        state, port = self._settings.state, unit.port
        tag = unit.node.one("vlan-id")
        is_switched = port.key in self.switched
        if tag is None or tag.key == "0":
            # Shutting the unit would shut the port, and the other units with it.
            if is_switched or unit.node.key != "0" or (is_disabled(unit.node) and len(port.each("unit")) > 1):
                raise ValueError("it cannot stand for the port")
            state(f.RoutedPort(port.key), unit.node)
            return port.key
        if tag.key == port.value("native-vlan-id"):
            raise ValueError("it takes untagged frames too")
        if not is_switched:
            state(f.RoutedPort(port.key), port)
        state(f.Encapsulation(unit.name, vlan_id(tag.key)), tag)
        state(f.Interface(unit.name, "subinterface", parent=port.key), unit.node)
        return unit.name

    def _read_family(self, name: str, family: Node) -> None:
        state, version = self._settings.state, 6 if family.key == "inet6" else 4
        addresses = family.each("address")
        if not addresses:
            state(f.IpEnabled(name, version), family)
        for learned in family.each("dhcp"):
            state(f.LearnedAddress(name, version), learned)
        for node in addresses:
            with self._settings.reading(node):
                address, length = parse_address(node.key)
                state(f.Address(name, address, length), node)
                for virtual in node.each("virtual"):
                    state(f.Address(name, parse_ip(virtual.key), length, "virtual"), virtual)
