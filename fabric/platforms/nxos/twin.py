"""What a Nexus 9000 does with config commands, as far as we know it."""

import re
from collections.abc import Sequence

from fabric.platforms.base import RejectedCommand
from fabric.platforms.common.config_tree import Line, discard, find, one_way_each, remove, section, starting
from fabric.platforms.common.grammar import HARMLESS, HARMLESS_SECTION, LineMatch
from fabric.platforms.common.session import Session
from fabric.platforms.common.switching import allow, one_vlan
from fabric.platforms.nxos import addresses, contracts, names, ports, relays, release, sessions, tree
from fabric.platforms.nxos.parse_vrfs import static_route
from fabric.platforms.nxos.rules import RULES

# What must be switched on before the device knows a command.
_GATES = {
    "interface Vlan": "feature interface-vlan",
    "interface nve": "feature nv overlay",
    "vn-segment": "feature vn-segment-vlan-based",
    "router bgp": "feature bgp",
    "evpn": "nv overlay evpn",
    "address-family l2vpn": "nv overlay evpn",
    "vpc": "feature vpc",
    "channel-group": "feature lacp",
    "bfd": sessions.BFD_FEATURE,
    **dict.fromkeys(("service dhcp", "ip dhcp relay", "ipv6 dhcp relay"), relays.FEATURE),
    contracts.FEATURE: contracts.TEMPLATE,
    **dict.fromkeys((contracts.GROUP, contracts.CLASS, contracts.POLICY, "security "), contracts.FEATURE),
}
_DEFAULTS = {"switchport mode access", "switchport access vlan 1", "switchport trunk native vlan 1", "state active"}
_DEFAULT_MTU = 1500
_HIDDEN = {*_DEFAULTS, f"mtu {_DEFAULT_MTU}"}
_WHOLE_FILTER = re.compile(r"(?:route-map|ip(?:v6)? prefix-list|ip extcommunity-list \S+) \S+")
_LONGEST_FILTER_NAME = 63
# NX-API would take what follows these for another command, or for a file or a program to send the output to.
NOT_TEXT = re.compile(r"[;|>]")


def apply(config: str, commands: Sequence[str]) -> str:
    """Returns the config after these commands, or raises RejectedCommand where a Nexus would refuse one."""
    return tree.write(Console(tree.load(config), commands).finish())


def _check_address(interface: Line, command: str) -> None:
    if addresses.is_secondary(command) and not addresses.primary_of(interface):
        raise ValueError("The primary address must be configured before a secondary one")
    for line in starting(interface, f"ip address {command.split()[2]}"):
        same = line.text.split()[2] == command.split()[2]
        if same and addresses.is_secondary(line.text) != addresses.is_secondary(command):
            raise ValueError("The interface has this address already")


class Console(Session):
    """The config mode of a Nexus, which carries commands out on a config's tree."""

    unknown = "Invalid command"

    def __init__(self, root: Line, commands: Sequence[str]) -> None:
        super().__init__(tree.grammar(), root, commands)

    def _run(self, command: str) -> None:
        if NOT_TEXT.search(command):
            raise ValueError("fabctl sends no command with ; | or >")
        super()._run(command)

    def _store(self, parent: Line, command: str) -> None:
        if find(parent, f"no {command}"):
            discard(parent, f"no {command}")
        else:
            tree.store(parent, command)
            discard(parent, *_HIDDEN & {command})

    def _negate(self, context: str, parent: Line, command: str) -> bool:
        stem, whole = command.removeprefix("no "), self._reading(context, command)
        if stem.startswith(contracts.CONTRACT):
            stem = tree.as_printed(stem)
        if context == "top" and stem.startswith((contracts.CLASS, contracts.POLICY)) and self._is_named(stem):
            raise ValueError("It is in use")
        if whole and whole.rule not in (HARMLESS, HARMLESS_SECTION):
            return False
        reading, bare = self._reading(context, stem), RULES.is_setting(stem)
        if context == "top" and _WHOLE_FILTER.fullmatch(stem):
            remove(parent, stem)
            return True
        held = [line.text for line in parent.children if (RULES.slot(line.text) if bare else line.text) == stem]
        if reading is None and not bare and not held:
            return False
        if context == "top" and reading and reading.rule == "interface":
            self._remove_interface(reading)
        elif held and context == "interface":
            self._check_layer(parent, stem)
            if addresses.is_primary(stem) and any(addresses.is_secondary(line.text) for line in parent.children):
                raise ValueError("Delete the secondary addresses before the primary one")
            if stem.startswith("vrf member"):
                ports.wipe(parent, 3)
            discard(parent, *held)
            ports.Defaults.of(self.root).pass_on(self.root, parent)
        elif held or bare or not whole or stem == "shutdown":
            discard(parent, *held, *(line.text for line in one_way_each(Line(0, stem))))
        else:
            # A harmless setting that is on by default.
            tree.store(parent, command)
        return True

    def _is_named(self, header: str) -> bool:
        is_class = header.startswith(contracts.CLASS)
        users, use = (contracts.POLICY, "class ") if is_class else ("vrf context ", contracts.CONTRACT)
        for user in starting(self.root, users):
            for line in starting(user, use):
                if line.text.removesuffix(" unidir").split()[-1] == header.split()[-1]:
                    return True
        return False

    def _remove_interface(self, reading: LineMatch) -> None:
        for interface in names.expand(reading.fields["names"]):
            if interface.kind in ("port", "management"):
                raise ValueError("Removal of physical interfaces is not permitted")
            discard(self.root, f"interface {interface.interface}")

    def _set(self, context: str, parent: Line, command: str) -> bool:
        reading = self._reading(context, command)
        if reading is None:
            return False
        if context == "top" and reading.rule == "interface":
            command = f"interface {names.canonical(reading.fields['names'])}"
        for gate in (gate for start, gate in _GATES.items() if command.startswith(start)):
            if not find(self.root, gate):
                remedy = f"configure `{gate}`: features are not fabctl's"
                raise RejectedCommand(f"{command}: % Invalid command, as `{gate}` is missing", remedy)
        self._check(context, parent, command, reading)
        if reading.opens or reading.rule == HARMLESS_SECTION:
            self._enter(context, parent, command, reading)
        elif context == "interface":
            self._set_interface(parent, command, reading)
        elif reading.rule in ("shutdown", "peer_shutdown"):
            discard(parent, *ports.STATES)
            # The tunnel starts shut, and BGP up.
            if (context == "tunnel") == bool(reading.fields["no"]):
                tree.store(parent, command)
        elif reading.rule in ("default_mode", "default_state"):
            discard(parent, command.removeprefix("no "), f"no {command}")
            tree.store(parent, command)
        elif reading.rule == "contract":
            tree.store(parent, tree.as_printed(command))
        elif reading.rule == "action":
            discard(parent, "permit", "deny")
            tree.store(parent, command)
        elif reading.rule == "acl_rule" and "sequence" not in reading.fields:
            last = max((int(entry.text.split()[0]) for entry in parent.children if entry.text[0].isdigit()), default=0)
            tree.store(parent, f"{last + 10} {command}")
        else:
            for line in one_way_each(Line(0, command)):
                self._store(parent, line.text)
        return True

    def _check(self, context: str, parent: Line, command: str, reading: LineMatch) -> None:
        fields = reading.fields
        match context, reading.rule:
            case "top", "vlan" if one_vlan(fields["vlans"]) in names.RESERVED_VLANS:
                raise ValueError("The VLAN is reserved for internal use")
            case "top", "vlan" if not fields["vlans"].isdigit():
                raise ValueError("the twin takes one VLAN at a time")
            case "top", "interface" if owner := names.interface(fields["names"]).parent:
                if not ports.Defaults.of(self.root).is_routed(section(self.root, f"interface {owner}")):
                    raise ValueError("A subinterface needs a routed parent")
            case "top", "route_map" | "prefix_rule" | "community_rule" if len(fields["name"]) > _LONGEST_FILTER_NAME:
                cause = f"{command}: % A name has at most {_LONGEST_FILTER_NAME} characters"
                raise RejectedCommand(cause, "give the tenant, or its network or gateway, a shorter name")
            case "interface", "address" if fields["ip"] == "ip":
                _check_address(parent, command)
            case "interface", "mtu" if ports.kind_of(parent) == "subinterface":
                self._check_mtu(parent, command, int(fields["size"]))
            case "top", "prefix_rule" if "sequence" in fields:
                if any(entry.text != command for entry in starting(parent, " ".join(command.split()[:5]) + " ")):
                    raise ValueError("The list has another entry with this number")
            case "acl", "acl_rule" if "sequence" in fields:
                if any(entry.text != command for entry in starting(parent, f"{fields['sequence']} ")):
                    raise ValueError("Duplicate sequence number")
            case "vrf", "contract" if not find(self.root, f"{contracts.POLICY}{fields['policy']}"):
                raise ValueError("The policy is not defined")
            case "policy", "policy":
                if not any(line.text.endswith(f" {fields['name']}") for line in starting(self.root, contracts.CLASS)):
                    raise ValueError("The class is not defined")
            case "group", "selector":
                if any(find(group, command) for group in starting(self.root, contracts.GROUP) if group is not parent):
                    raise ValueError("Another group has this selector")
            case _, "route":
                static_route("", fields)
            case ("vlan", "segment") | ("vrf", "vni"):
                self._check_vni(parent, command, fields["vni"])

    def _check_mtu(self, subinterface: Line, command: str, size: int) -> None:
        port = subinterface.text.rpartition(".")[0]
        stated = [
            int(line.text.split()[1]) for line in starting(find(self.root, port), "mtu ") if line.text[4:].isdigit()
        ]
        if size > max(stated, default=_DEFAULT_MTU):
            cause = f"{command}: % The MTU of {subinterface.text} would exceed that of its port"
            raise RejectedCommand(cause, f"configure `{command}` or more under `{port}`, which all its users share")

    def _check_vni(self, parent: Line, command: str, vni: str) -> None:
        word = command.split()[0]
        if any(line.text != command for line in starting(parent, f"{word} ")):
            raise ValueError(f"Remove the {word} that is configured first")
        for other in self.root.children:
            if other is parent:
                continue
            if any(line.text in (f"{word} {vni}", f"{word} {vni} l3") for line in starting(other, f"{word} ")):
                raise ValueError("The VNI is already mapped")
        if command.endswith(" l3") and release.is_old(self.root.children):
            raise ValueError("Invalid command")

    def _check_layer(self, interface: Line, command: str) -> None:
        if ports.from_its_bond(command) and ports.bond_of(interface):
            raise ValueError("The port is a member of a port channel")
        layer = ports.layer_of(command)
        if layer and (layer == 3) != ports.Defaults.of(self.root).is_routed(interface):
            raise ValueError("Invalid command")

    def _set_interface(self, interface: Line, command: str, reading: LineMatch) -> None:
        defaults, fields, up = ports.Defaults.of(self.root), reading.fields, None
        self._check_layer(interface, command)
        match reading.rule:
            case "shutdown":
                defaults.set_up(interface, up := bool(fields["no"]))
            case "switchport":
                if ports.kind_of(interface) not in ("port", "bond"):
                    raise ValueError("Invalid command")
                if defaults.is_routed(interface) != bool(fields["no"]):
                    defaults.set_routed(interface, bool(fields["no"]))
                    remove(interface, "mtu")
                    discard(self.root, *(line.text for line in starting(self.root, f"{interface.text}.")))
            case "allowed":
                allow(tree.grammar(), interface, command)
            case "vrf" if not find(interface, command):
                ports.wipe(interface, 3)
                tree.store(interface, command)
            case "anycast" if not starting(self.root, "fabric forwarding anycast-gateway-mac"):
                raise ValueError("The anycast gateway MAC is not configured")
            case "bond":
                tree.store(interface, command.replace(" force", ""))
                defaults.follow(interface, section(self.root, f"interface port-channel{int(fields['number'])}"))
            case _:
                self._store(interface, command)
        if ports.kind_of(interface) == "bond":
            defaults.pass_on(self.root, interface, up)
