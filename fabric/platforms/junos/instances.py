"""Routing instances: which there are, what kind each is, and which interfaces are in it."""

import re
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.ip import FAMILIES
from fabric.platforms.junos.tree import Node, Settings

MANAGEMENT = "mgmt_junos"
_ROUTING = ("vrf", "virtual-router", "forwarding")
_SWITCHING = ("mac-vrf", "virtual-switch")
_TABLE = re.compile(r"(?:(.+)\.)?inet(6?)\.0")


class Instance(NamedTuple):
    """A routing instance. The master instance is the top of the config, and both routes and switches."""

    name: str
    kind: str
    node: Node

    @property
    def options(self) -> Node | None:
        """Where its route targets and its tunnel source are set."""
        return self.node.one("switch-options") if self.kind == "master" else self.node


class Instances:
    """A device's instances, by name. `routers` have routing tables, and `switches` have VLANs."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.master = Instance(f.DEFAULT_VRF, "master", settings.root)
        self.routers = {f.DEFAULT_VRF: self.master}
        self.switches = {f.DEFAULT_VRF: self.master}
        # By logical interface, the instance that routes it or switches it, and the line that says so.
        self.routed: dict[str, tuple[Instance, Node]] = {}
        self.switched: dict[str, tuple[Instance, Node]] = {}
        for node in settings.root.each("instance"):
            with settings.reading(node):
                self._read(node)
        self.management = settings.root.one("management-instance")
        for name in self.routers:
            for family in FAMILIES:
                settings.imply(f.Routing(name, family), "Junos routes both families")

    def _read(self, node: Node) -> None:
        kind = node.value("instance-type") or ""
        instance = Instance(node.key, kind, node)
        if node.key in (f.DEFAULT_VRF, "master") or kind not in (*_ROUTING, *_SWITCHING, ""):
            raise ValueError("no kind of instance that is modelled")
        # With no type, its interfaces would still forward in the master instance.
        if not kind and node.key != MANAGEMENT:
            raise ValueError("it has no type")
        if kind in _SWITCHING:
            self.switches[node.key] = instance
        else:
            self.routers[node.key] = instance
            # With no interface, the management instance would look like a tenant's.
            if node.key != MANAGEMENT:
                self._settings.state(f.Vrf(node.key), node)
        members = self.switched if kind in _SWITCHING else self.routed
        for member in node.each("interface"):
            # `all`, or the name of a range, may stand for any port.
            is_named = re.search(r"[./]|^(?:ae|lo|reth|em|fxp)[0-9]+$", member.key)
            if not is_named or members.setdefault(unit_name(member.key), (instance, member))[0] is not instance:
                self._settings.refuse(member)

    def table(self, node: Node) -> tuple[str, int]:
        """Return the VRF and family of the unicast table that a setting names, or raise ValueError."""
        named = _TABLE.fullmatch(node.key)
        if not named:
            raise ValueError("no unicast table")
        vrf = named[1] or f.DEFAULT_VRF
        if vrf not in self.routers and vrf != MANAGEMENT:
            self._settings.lacks(f"the instance {vrf}", node)
        return vrf, 6 if named[2] else 4


def unit_name(name: str) -> str:
    """Return the full name of a logical interface. With no unit, it is unit 0."""
    return name if "." in name else f"{name}.0"
