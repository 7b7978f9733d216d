"""VLANs and bridge domains, and the ports that are in them."""

from collections import defaultdict
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.text import parse_numbers
from fabric.platforms.junos.instances import Instance, Instances, unit_name
from fabric.platforms.junos.interfaces import Interfaces, Unit, is_disabled, vlan_id
from fabric.platforms.junos.tree import Node, Settings


class Domain(NamedTuple):
    """A VLAN or a bridge domain. `vlan` is the model's number for it, which is its `tag` unless that is taken."""

    vlan: int
    tag: int | None
    node: Node


class Membership(NamedTuple):
    """Frames with this tag on a port, or with none, belong to a VLAN."""

    tag: int | None
    vlan: int
    node: Node


class Bridging:
    """A device's layer 2. Each instance has VLAN IDs of its own."""

    def __init__(self, settings: Settings, instances: Instances, interfaces: Interfaces) -> None:
        self._settings, self._instances, self._interfaces = settings, instances, interfaces
        # By instance, and then by name.
        self.domains: dict[str, dict[str, Domain]] = defaultdict(dict)
        # The VLAN of each IRB unit.
        self.gateways: dict[str, tuple[int, Node]] = {}
        self._by_tag: dict[tuple[str, int], Domain] = {}
        self._numbers: set[int] = set()
        self._ports: dict[str, list[Membership]] = defaultdict(list)
        for instance in instances.switches.values():
            for node in instance.node.each("vlan"):
                with settings.reading(node):
                    self._read_domain(instance, node)
        for unit in interfaces.units.values():
            for family in unit.node.each("switching"):
                with settings.reading(family):
                    self._read_switched(unit, family)
        for port, memberships in self._ports.items():
            self._state_port(port, memberships)

    def _read_domain(self, instance: Instance, node: Node) -> None:
        written = node.value("vlan-id") or ("1" if node.key == "default" else "none")
        tag = None if written == "none" else vlan_id(written)
        if tag and (instance.name, tag) in self._by_tag:
            raise ValueError("its VLAN ID is in use")
        is_free = tag is not None and tag not in self._numbers
        vlan = tag if tag and is_free else self._interfaces.internal_vlan(node)
        self._numbers.add(vlan)
        domain = self.domains[instance.name][node.key] = Domain(vlan, tag, node)
        if tag:
            self._by_tag[instance.name, tag] = domain
        self._settings.state(f.Vlan(vlan, node.key), node)
        for gateway in node.each("gateway"):
            if self.gateways.setdefault(unit_name(gateway.key), (vlan, gateway))[0] != vlan:
                self._settings.refuse(gateway)
        for member in node.each("interface"):
            with self._settings.reading(member):
                self._read_member(domain, member)

    def _read_member(self, domain: Domain, member: Node) -> None:
        """Read a unit that the VLAN itself lists, as in the service provider style."""
        unit = self._interfaces.units.get(unit_name(member.key))
        if unit is None or unit.kind not in ("port", "bond"):
            raise ValueError("no port")
        tag = unit.node.value("vlan-id")
        unit.node.each("encapsulation")
        if is_disabled(unit.node):
            return
        if not (tag or unit.node.each("switching")):
            raise ValueError("it takes frames with any tag, and keeps the tag")
        on_trunk = domain.tag if unit.node.value("switching", "mode") == "trunk" else None
        self._join(unit, Membership(vlan_id(tag) if tag else on_trunk, domain.vlan, member))

    def _read_switched(self, unit: Unit, family: Node) -> None:
        if unit.kind not in ("port", "bond") or "vlan-id" in unit.node.below:
            raise ValueError("no plain port")
        self._interfaces.filtered += family.each("filter")
        is_trunk = family.value("mode") == "trunk"
        members = family.each("members")
        native = unit.port.one("native-vlan-id")
        if is_disabled(unit.node):
            return
        instance, _ = self._instances.switched.get(unit.name, (self._instances.master, None))
        for member in members:
            for domain in self._named(instance, member):
                if is_trunk and domain.tag is None:
                    raise ValueError("a VLAN with no ID is on a trunk")
                self._join(unit, Membership(domain.tag if is_trunk else None, domain.vlan, member))
        # The native VLAN is taken to pass, even if the trunk does not list it.
        if native and (untagged := self._by_tag.get((instance.name, vlan_id(native.key)))):
            self._join(unit, Membership(None, untagged.vlan, native))
        if not members and not is_trunk and unit.port.key not in self._ports:
            default = self.domains[instance.name].get("default")
            self._join(unit, Membership(None, default.vlan if default else 1, family))

    def _named(self, instance: Instance, member: Node) -> list[Domain]:
        """Return the VLANs that a port names. One that its own instance lacks is looked for in all the others."""
        for names in ([instance.name], list(self._instances.switches)):
            found: list[Domain] = []
            for name in names:
                found += self._named_in(name, member.key)
            if found:
                return found
        if member.key == "default":
            return [Domain(1, 1, member)]
        if member.key != "all" or not any(self.domains.values()):
            self._settings.lacks(f"the VLAN {member.key}", member)
        return []

    def _named_in(self, instance: str, key: str) -> list[Domain]:
        domains = self.domains[instance]
        if key in domains:
            return [domains[key]]
        if key == "all":
            return [domain for domain in domains.values() if domain.tag]
        if not key.replace("-", "").isdigit():
            return []
        return [self._by_tag[instance, tag] for tag in parse_numbers(key, 4094) if (instance, tag) in self._by_tag]

    def _join(self, unit: Unit, membership: Membership) -> None:
        memberships = self._ports[unit.port.key]
        memberships.append(membership)
        native = unit.port.one("native-vlan-id")
        if native and membership.tag == vlan_id(native.key):
            memberships.append(Membership(None, membership.vlan, native))

    def _state_port(self, port: str, memberships: list[Membership]) -> None:
        self._interfaces.switched.add(port)
        untagged = next((vlan for tag, vlan, _ in memberships if tag is None), None)
        tagged, lines = set(), []
        for tag, vlan, node in memberships:
            if tag == vlan:
                tagged.add(vlan)
            elif (tag, vlan) != (None, untagged):
                self._settings.state(f.ExtraVlan(port, tag, vlan), node)
                continue
            lines.append(node)
        self._settings.state(f.Switchport(port, untagged, frozenset(tagged)), *dict.fromkeys(lines))
