"""Ports, bonds and routed interfaces, with the defaults of IOS applied."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import partial

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import Ip, Prefix, parse_address, parse_ip, parse_masked
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.dhcp_relay import Relay
from fabric.platforms.common.igp import IgpReader
from fabric.platforms.common.interfaces import Draft, InterfaceReader, acl_binding
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.common.switching import one_vlan
from fabric.platforms.ios import names

_ROUTING_RULES = ("vrf", "address", "link_local", "enabled", "learned")
# No real VLAN has such a number.
_FIRST_INNER_VLAN = 5000


@dataclass(slots=True)
class _Draft(Draft):
    # Until it is given a mode, a port becomes a trunk for any neighbour that asks by DTP.
    mode: str = "dynamic auto"
    vrf: str = f.DEFAULT_VRF
    routes: bool = False
    no_address: bool = False
    untagged: Source | None = None
    labels: Source | None = None
    acls: list[tuple[f.AclBinding, Source]] = field(default_factory=list)
    addresses: list[f.Address] = field(default_factory=list)


class Interfaces(InterfaceReader[_Draft]):
    """Reads `interface` sections into facts, and answers what the other parts ask about them."""

    def __init__(self, reader: Reader, igps: IgpReader) -> None:
        super().__init__(reader, igps, names.NAMES)
        self.tag_native = False
        # Only in VTP's transparent and off modes does the config list the VLANs.
        self.vlans_listed = False
        self._has_vlans = False
        # The interfaces of each `ip nat` side, with their lines.
        self.nat_sides: dict[str, dict[str, Source]] = defaultdict(dict)

    def read(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads one section."""
        interface = names.interface(fields["name"])
        draft = self._drafts.setdefault(interface.interface, _Draft(interface, header))
        self.reader.visit(line.children, partial(self._read, draft), header)

    def vrf_of(self, name: str) -> str:
        """Returns the VRF that an interface is in."""
        return self._drafts[name].vrf if name in self._drafts else f.DEFAULT_VRF

    def is_up(self, name: str) -> bool:
        """Says whether the config has an interface, and does not shut it."""
        return name in self._drafts and not self._drafts[name].shutdown

    def addresses(self, name: str) -> list[f.Address]:
        """Returns an interface's own addresses."""
        return self._drafts[name].addresses if name in self._drafts else []

    def subnets(self, name: str) -> list[Prefix]:
        """Returns an interface's connected subnets."""
        return [fact.address.subnet(fact.length) for fact in self.addresses(name)]

    def toward(self, vrf: str, address: Ip) -> list[str]:
        """Returns the interfaces of a VRF that are up and have an address in one of their subnets."""
        own = (name for name, draft in self._drafts.items() if draft.vrf == vrf and not draft.shutdown)
        return [name for name in own if any(subnet.holds(address) for subnet in self.subnets(name))]

    def _read(self, draft: _Draft, rule: str, fields: Fields, source: Source, line: Line) -> None:
        draft.routes |= rule in _ROUTING_RULES
        if rule == "vrf":
            draft.vrf = names.vrf(fields["name"])
        elif rule == "encapsulation" and not draft.interface.parent:
            raise ValueError("only a subinterface has a tag")
        elif rule == "encapsulation" and (fields["native"] or int(fields["tag"]) == 1):
            draft.untagged = source
        super()._read(draft, rule, fields, source, line)

    def _read_own(self, draft: _Draft, rule: str, fields: Fields, source: Source, line: Line) -> None:
        name, add = draft.interface.interface, self.reader.add
        match rule:
            case "address":
                address, length = parse_address(fields["address"])
                if "mask" in fields:
                    length = parse_masked("0.0.0.0", fields["mask"]).length
                draft.addresses.append(f.Address(name, address, length))
                add(draft.addresses[-1], source)
            case "no_address":
                draft.no_address = True
            case "link_local":
                add(f.Address(name, parse_ip(fields["address"]), 64), source)
            case "first_hop":
                self.reader.visit(line.children, partial(self._read, draft), source)
            case "virtual":
                add(f.Address(name, *parse_address(fields["address"]), "virtual"), source)
            case "voice":
                add(f.ExtraVlan(name, one_vlan(fields["vlan"]), one_vlan(fields["vlan"])), source)
            case "acl":
                draft.acls.append((acl_binding(name, fields), source))
            case "nat_side":
                self.nat_sides[fields["side"]][name] = source
            case "labels":
                draft.labels = source
            case "relay":
                via = names.canonical(fields["via"]) if "via" in fields else None
                self.relays.append(Relay(name, f.DEFAULT_VRF if "global" in fields else fields.get("vrf"), via, source))

    def finish(self) -> None:
        """States each interface with its mode, state and ACLs, which depend on all its lines."""
        parents = {draft.interface.parent: draft for draft in self._drafts.values() if draft.interface.parent}
        for name, child in parents.items():
            self._drafts.setdefault(name, _Draft(names.interface(name), child.header)).routes = True
        self._has_vlans = any(draft.switching or draft.interface.kind == "svi" for draft in self._drafts.values())
        for number, (name, draft) in enumerate(self._drafts.items(), _FIRST_INNER_VLAN):
            self._state_interface(draft, number)
            if draft.shutdown:
                self.reader.add(f.Shutdown(name), draft.shutdown)
            # A neighbour that may send labels picks the VRF that its packets go to.
            if draft.labels and draft.vrf != f.DEFAULT_VRF:
                self.reader.refuse(draft.labels)
            # What a port ACL drops is not relied on, nor the ACL of a bond's member.
            if not self._is_switched(draft) and not draft.bond:
                for binding, source in draft.acls:
                    self.reader.add(binding, source)
        if not self.vlans_listed:
            self._state_unlisted_vlans()

    def _is_switched(self, draft: _Draft) -> bool:
        """A router prints `no ip address` on a bare port, and so do some switches and a router's switch module."""
        if draft.interface.kind not in ("port", "bond") or names.other_end(draft.interface.interface):
            return False
        if draft.switched is not None:
            return draft.switched
        if draft.switching or draft.routes:
            return bool(draft.switching)
        return self._has_vlans or not draft.no_address

    def _state_interface(self, draft: _Draft, inner_vlan: int) -> None:
        interface, name, add = draft.interface, draft.interface.interface, self.reader.add
        if name in names.MANAGEMENT_PORTS and draft.vrf in names.MANAGEMENT_VRFS:
            interface = replace(interface, kind="management")
        elif draft.untagged and interface.parent and not draft.shutdown:
            # The model has one tag for a subinterface. A VLAN of its own lets it take untagged frames too.
            add(f.ExtraVlan(interface.parent, None, inner_vlan), draft.untagged)
            interface = replace(interface, vlan=inner_vlan)
        add(interface, draft.header)
        # A member that has lines of its own may run by them, once it falls out of its bond.
        follows = draft.bond in self._drafts and not (draft.switching or draft.routes)
        if interface.kind not in ("port", "bond") or follows:
            return
        sources = draft.switching or [draft.header]
        if not self._is_switched(draft):
            add(f.RoutedPort(name), *sources)
        elif draft.mode.startswith("dynamic"):
            add(f.Switchport(name, draft.access, draft.allowed - {draft.access}), *sources)
            if draft.native != draft.access and draft.native in draft.allowed:
                add(f.ExtraVlan(name, None, draft.native), *sources)
        else:
            add(draft.switchport(draft.allowed, self.tag_native), *sources)
            if draft.mode == "trunk" and draft.native in draft.allowed and not self.tag_native:
                # A trunk takes its native VLAN with a tag too.
                add(f.ExtraVlan(name, draft.native, draft.native), *sources)

    def _state_unlisted_vlans(self) -> None:
        """VTP keeps its VLANs outside the config, so any VLAN that two trunks allow may pass between them."""
        carried: Counter[int] = Counter()
        for draft in self._drafts.values():
            if draft.mode == "trunk" and not draft.shutdown and self._is_switched(draft):
                carried.update(draft.allowed)
        unlisted = self.reader.device.absence("with VTP, the config does not list the VLANs")
        for vlan, trunks in sorted(carried.items()):
            if trunks > 1:
                self.reader.add(f.Vlan(vlan), unlisted)
