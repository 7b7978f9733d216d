"""What an EOS switch does with config commands, as far as we know it."""

import re
from collections.abc import Sequence

from fabric.model.text import format_numbers, parse_vlans
from fabric.platforms.common.config_tree import Line, discard, find, remove, section, starting
from fabric.platforms.common.grammar import HARMLESS, HARMLESS_SECTION, LineMatch
from fabric.platforms.common.session import Session
from fabric.platforms.common.switching import allow, allowed_after
from fabric.platforms.eos import names, neighbors, tree, vni_map
from fabric.platforms.eos.parse_interfaces import vlan_vnis
from fabric.platforms.eos.parse_routes import static_route
from fabric.platforms.eos.rules import ADDRESS_LINES, PRIMARY, RULES
from fabric.platforms.eos.statements import VXLAN

# `no` with these is a setting of its own, which the config shows.
_SHOWN_NEGATED = re.compile(
    r"switchport$|autostate$|neighbor \S+ activate$|bgp default |passive-interface |spanning-tree vlan-id "
)
_WHOLE_NEIGHBOR = re.compile(r"neighbor (\S+)( peer group)?")
_DEFAULTS = {"switchport mode access", "switchport access vlan 1", "switchport trunk native vlan 1"}


def apply(config: str, commands: Sequence[str]) -> str:
    """Return the config that a switch has after these commands, or raise RejectedCommand."""
    session = _Session(tree.grammar(), tree.load(config), commands)
    session.range_syntax = vni_map.has_ranges(config)
    root = session.finish()
    if session.range_syntax and (vxlan := find(root, VXLAN)):
        _join_vni_map(vxlan)
    return tree.write(root)


def _join_vni_map(vxlan: Line) -> None:
    mappings = [line.text.split() for line in vxlan.children if vni_map.is_plain(line.text)]
    if mappings and all(words[-1].isdigit() for words in mappings):
        vxlan.children[:] = [line for line in vxlan.children if not vni_map.is_plain(line.text)]
        vxlan.children.append(Line(0, vni_map.one_line({int(words[2]): int(words[4]) for words in mappings})))


class _Session(Session):
    unknown = "Invalid input"
    range_syntax = False

    def _run(self, command: str) -> None:
        if self.range_syntax and vni_map.is_plain(command):
            raise ValueError("The map is in range syntax; use `vxlan vlan add` or `vxlan vlan remove`")
        if not vni_map.has_ranges(command):
            super()._run(command)
            return
        self.range_syntax = True
        if not command.startswith("vxlan vlan remove "):
            super()._run(command)
            return
        context, vxlan = self.modes[-1]
        reading = self._reading(context, command.replace(" remove ", " add "))
        if reading is None:
            raise ValueError(self.unknown)
        for vlan, vni in vlan_vnis(reading.fields):
            remove(vxlan, f"vxlan vlan {vlan} vni {vni}")

    def _negate(self, context: str, parent: Line, command: str) -> bool:
        stem = command.removeprefix("no ")
        if stem.startswith("no "):
            raise ValueError(self.unknown)
        reading = self._reading(context, stem)
        if _SHOWN_NEGATED.match(stem) and reading:
            discard(parent, stem, command)
            parent.children.append(Line(0, command))
            return True
        if context == "top" and reading:
            stem = self._forget(reading, stem)
        if context == "interface" and stem.split()[0] == "vrf" and remove(parent, "vrf"):
            self._erase_addresses(parent)
            return True
        # On an address, `no neighbor ... peer group` only leaves the group.
        if (found := _WHOLE_NEIGHBOR.fullmatch(stem)) and (not found[2] or find(parent, stem)):
            neighbors.forget(parent, found[1])
            return context.startswith("bgp")
        if context == "interface" and PRIMARY.match(stem) and find(parent, stem):
            addresses = starting(parent, stem.rpartition(" ")[0])
            if any(line.text.endswith(" secondary") for line in addresses):
                raise ValueError("Primary address cannot be deleted before secondary")
        removed = [remove(parent, line.text) for line in tree.split(Line(0, stem))]
        return any(removed) or reading is not None or RULES.is_setting(stem)

    def _forget(self, reading: LineMatch, stem: str) -> str:
        """Remove what EOS removes along with an interface or a VRF, and return the line as the config spells it."""
        if reading.rule == "interface" and not reading.fields["name"].startswith("Vx"):
            interface = names.interface(reading.fields["name"])
            if interface.kind in ("port", "management"):
                raise ValueError("Removal of physical interfaces is not permitted")
            return f"interface {interface.interface}"
        if reading.rule == "vrf":
            vrf = reading.fields["name"]
            for line in self.root.children:
                if line.text.startswith("interface ") and find(line, f"vrf {vrf}"):
                    remove(line, "vrf")
                    self._erase_addresses(line)
            for start in ("ip routing", "no ip routing", "ipv6 unicast-routing", "ip route", "ipv6 route"):
                remove(self.root, f"{start} vrf {vrf}")
        return stem

    @staticmethod
    def _erase_addresses(interface: Line) -> None:
        interface.children[:] = [line for line in interface.children if not line.text.startswith(ADDRESS_LINES)]

    def _set(self, context: str, parent: Line, command: str) -> bool:
        reading = self._reading(context, command)
        if reading is None:
            return False
        if reading.opens or reading.rule == HARMLESS_SECTION:
            self._enter(context, parent, command, reading)
        elif context == "interface" and reading.rule != HARMLESS:
            self._set_interface(parent, command, reading)
        elif context == "top" and reading.rule == "prefix_rule":
            (listed,) = tree.split_top(Line(0, command, reading=reading))
            self._store(section(parent, listed.text), listed.children[0].text)
        elif context == "bgp-bundle" and command.startswith("vlan "):
            self._set_bundle(parent, reading.fields)
        else:
            if reading.rule == "route":
                static_route(reading.fields)
            for line in tree.split(Line(0, command)):
                self._store(parent, line.text)
        return True

    def _enter(self, context: str, parent: Line, command: str, reading: LineMatch) -> None:
        if context == "top" and reading.rule == "interface" and not reading.fields["name"].startswith("Vx"):
            command = f"interface {names.canonical(reading.fields['name'])}"
        super()._enter(context, parent, command, reading)

    def _store(self, parent: Line, command: str) -> None:
        if setting := RULES.setting(command):
            parent.children[:] = [
                line for line in parent.children if line.children or RULES.setting(line.text) != setting
            ]
        discard(parent, f"no {command}")
        if command not in _DEFAULTS and not find(parent, command):
            parent.children.append(Line(0, command))

    def _set_interface(self, interface: Line, command: str, reading: LineMatch) -> None:
        fields = reading.fields
        match reading.rule:
            case "switchport" if not find(self.root, "switchport default mode routed"):
                discard(interface, "no switchport")
                return
            case "vrf" if not find(interface, command):
                self._erase_addresses(interface)
            case "address" | "anycast" if command.endswith(" secondary"):
                if not any(PRIMARY.match(line.text) for line in interface.children):
                    raise ValueError("Primary address must be assigned before secondary")
            case "access" if int(fields["vlan"]) != 1:
                section(self.root, f"vlan {min(parse_vlans(fields['vlan']))}")
            case "allowed":
                allow(tree.grammar(), interface, command)
                return
        for line in tree.split(Line(0, command, reading=reading)):
            if reading.rule in ("vlan_vni", "vrf_vni"):
                vni = f" vni {line.text.split()[-1]}"
                if any(other.text.endswith(vni) and other.text != line.text for other in interface.children):
                    raise ValueError("The VNI is already mapped")
            self._store(interface, line.text)

    @staticmethod
    def _set_bundle(bundle: Line, fields: dict[str, str]) -> None:
        lists = [line.text.split()[-1] for line in bundle.children if line.text.startswith("vlan ")]
        vlans = allowed_after(frozenset[int]().union(*map(parse_vlans, lists)), fields)
        remove(bundle, "vlan")
        if vlans:
            bundle.children.append(Line(0, f"vlan {format_numbers(vlans)}"))
