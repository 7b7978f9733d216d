"""Interfaces, VLANs and the VXLAN maps, with the defaults of EOS applied."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import parse_address, parse_ip
from fabric.model.text import parse_numbers, parse_vlans
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.dhcp_relay import Relay
from fabric.platforms.common.igp import IgpReader
from fabric.platforms.common.interfaces import Draft, InterfaceReader, acl_binding
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.common.switching import MAX_VNI, one_vlan
from fabric.platforms.eos import names, parse_qos

# Many switches state these alike, and then share one fact.
_shared = lru_cache(maxsize=65536)
_vlan, _vlan_vni = _shared(f.Vlan), _shared(f.VlanVni)


@dataclass(slots=True)
class _Draft(Draft):
    groups: tuple[str, ...] = ()
    # The VLAN into which a subinterface is bridged.
    bridged: tuple[int, Source] | None = None


def vlan_vnis(fields: Fields) -> list[tuple[int, int]]:
    """Pair each VLAN of a `vxlan vlan ... vni ...` line with its L2 VNI. The line may have ranges."""
    vnis = [_vni(fields["vnis"])] if "." in fields["vnis"] else parse_numbers(fields["vnis"], MAX_VNI)
    return list(zip(parse_numbers(fields["vlans"], 4094), vnis, strict=True))


@_shared
def _address(interface: str, rule: str, text: str, keyword: str | None) -> f.Address:
    address, length = parse_address(text)
    if rule == "virtual":
        # With a length, a virtual address brings a subnet of its own.
        return f.Address(interface, address, length, "anycast" if "/" in text else "virtual")
    if address.family != (6 if keyword == "ipv6" else 4):
        raise ValueError("an address of the other family")
    return f.Address(interface, address, length, "own" if rule == "address" else "anycast")


def _vni(text: str) -> int:
    vni = int.from_bytes(bytes(map(int, text.split(".")))) if "." in text else int(text)
    if not 1 <= vni <= MAX_VNI:
        raise ValueError(f"{text} is not a VNI")
    return vni


class Interfaces(InterfaceReader[_Draft]):
    """This reads the `interface` and `vlan` sections. `finish` works out which VLANs each port carries."""

    def __init__(self, reader: Reader, igps: IgpReader) -> None:
        super().__init__(reader, igps, names.NAMES)
        self.routed_by_default = False
        # The header of each interface that has lines about QoS, and those lines.
        self.qos: dict[str, tuple[Source, list[Line]]] = {}
        self._groups: dict[str, dict[int, Source]] = defaultdict(dict)

    def read_vlan(self, fields: Fields, header: Source, line: Line) -> None:
        """Read a `vlan` section, which may be for a range of VLANs."""
        vlans = sorted(parse_vlans(fields["vlans"]))

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            for vlan in vlans:
                if rule == "trunk_group":
                    self._groups[fields["group"]][vlan] = source
                elif fields["state"] == "suspend":
                    self.reader.add(f.Suspended(vlan), source)

        for vlan in vlans:
            self.reader.add(_vlan(vlan), header)
        self.reader.visit(line.children, read, header)

    def read_interface(self, fields: Fields, header: Source, line: Line) -> None:
        """Read an `interface` section. One that appears again adds to what it had."""
        if fields["name"].lower().startswith("vx"):
            self.reader.visit(line.children, self._read_vxlan, header)
        else:
            interface = names.interface(fields["name"])
            draft = self._drafts.setdefault(interface.interface, _Draft(interface, header))
            self.reader.add(interface, header)
            self.reader.visit(line.children, partial(self._read, draft), header)
            if qos := [child for child in line.children if child.text.startswith(parse_qos.STARTS)]:
                self.qos.setdefault(interface.interface, (header, []))[1].extend(qos)

    def _read_own(self, draft: _Draft, rule: str, fields: Fields, source: Source, line: Line) -> None:
        name, add = draft.interface.interface, self.reader.add
        match rule:
            case "address" | "anycast" | "virtual":
                add(_address(name, rule, fields["address"], fields.get("ip")), source)
            case "any_mtu":
                if draft.interface.kind == "svi":
                    add(f.Mtu(name, int(fields["size"])), source)
                elif draft.interface.kind in ("port", "bond", "subinterface"):
                    add(f.PortMtu(name, int(fields["size"])), source)
            case "native_tag":
                draft.tag_native = True
                draft.switching.append(source)
            case "trunk_group":
                draft.groups += (fields["group"],)
                draft.switching.append(source)
            case "acl":
                add(acl_binding(name, fields), source)
            case "phone":
                vlan = one_vlan(fields["vlan"])
                add(f.ExtraVlan(name, vlan, vlan), source)
            case "extra_vlan":
                tag = one_vlan(fields["tag"]) if "tag" in fields else None
                add(f.ExtraVlan(name, tag, one_vlan(fields["vlan"])), source)
            case "shared_bond":
                add(f.SharedBond(name, fields.get("number") or fields["identity"], "number" in fields), source)
            case "encapsulation_rules" | "segment":
                self.reader.visit(line.children, partial(self._read, draft), source)
            case "bridged":
                draft.bridged = one_vlan(fields["vlan"]), source
            case "dot1x":
                add(
                    f.Caveat("With 802.1X, a server outside the snapshot may put a port into any VLAN.", blind=True),
                    source,
                )
            case "relay":
                self.relays.append(_relay(name, fields, source))
            case _:
                raise ValueError("a VXLAN line on another interface")

    def _read_vxlan(self, rule: str, fields: Fields, source: Source, line: Line) -> None:
        add = self.reader.add
        match rule:
            case "vtep":
                add(f.VtepSource(names.canonical(fields["name"])), source)
            case "vlan_vni":
                for vlan, vni in vlan_vnis(fields):
                    add(_vlan_vni(vlan, vni), source)
            case "vrf_vni":
                add(f.VrfVni(fields["vrf"], _vni(fields["vni"])), source)
            case "flood" | "flood_any":
                vlan = one_vlan(fields["vlan"]) if "vlan" in fields else f.EVERY_VLAN
                for word in fields.get("vteps", "any").removeprefix("add ").split():
                    add(f.Flood(vlan, None if rule == "flood_any" else parse_ip(word)), source)
            case "shutdown":
                if not fields["no"]:
                    add(f.Shutdown(f.VTEP), source)
            case _:
                raise ValueError("not a line of a VXLAN interface")

    def finish(self) -> None:
        """State each port's mode and VLANs, and what is shut down. Call it once all lines are read."""
        grouped: set[int] = set()
        for members in self._groups.values():
            grouped.update(members)
        for name, draft in self._drafts.items():
            if draft.shutdown:
                self.reader.add(f.Shutdown(name), draft.shutdown)
            if draft.bridged and draft.interface.parent:
                vlan, source = draft.bridged
                self.reader.add(f.ExtraVlan(draft.interface.parent, draft.tag, vlan), source)
            # A member follows its bond, unless the bond lets it fall back to its own config.
            follows_bond = draft.bond is not None and draft.bond not in self._individual
            if draft.interface.kind in ("port", "bond") and not follows_bond:
                self._finish_port(draft, grouped)

    def _finish_port(self, draft: _Draft, grouped: set[int]) -> None:
        name, sources = draft.interface.interface, list(draft.switching or [draft.header])
        if draft.switched is False or (draft.switched is None and self.routed_by_default):
            self.reader.add(f.RoutedPort(name), *sources)
            return
        carried = draft.allowed
        if draft.mode.startswith("trunk"):
            # A VLAN in a trunk group leaves all other trunks, and joins those of its group.
            if grouped:
                carried -= grouped
            if draft.mode == "trunk phone":
                carried &= {draft.native}
            for group in draft.groups:
                carried = carried.union(self._groups[group])
        self.reader.add(draft.switchport(carried, draft.tag_native), *sources)


def _relay(interface: str, fields: Fields, source: Source) -> Relay:
    words = fields["options"].split()
    options = dict(zip(words[::2], words[1::2], strict=True))
    via = options.get("source-interface") or options.get("local-interface")
    server = None
    # A server may be given by name.
    with suppress(ValueError):
        server = parse_ip(fields["address"])
    return Relay(interface, options.get("vrf"), names.canonical(via) if via else None, source, server)
