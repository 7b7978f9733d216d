"""Ports, bonds and routed interfaces, with the defaults of NX-OS applied.

Which routed interfaces start shut differs by model. One that says neither `shutdown` nor `no shutdown` counts as up
for the analysis, and as unfinished for a push.
"""

from dataclasses import dataclass, field
from functools import partial

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import Ip, parse_address, parse_ip, parse_masked
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.dhcp_relay import Relay
from fabric.platforms.common.igp import IgpReader
from fabric.platforms.common.interfaces import SWITCHING_RULES, Draft, InterfaceReader, acl_binding
from fabric.platforms.common.reader import Fields, Reader, family_of
from fabric.platforms.common.stepwise import Unfinished
from fabric.platforms.common.switching import one_vlan
from fabric.platforms.nxos import names


@dataclass(slots=True)
class _Draft(Draft):
    # Whether it has lines that only a switched port takes, or only a routed one.
    implied: bool | None = None
    addresses: list[tuple[Ip, int, Source]] = field(default_factory=list)
    anycast: bool = False
    # Each binding, and whether it is in the words for a switched port.
    acls: list[tuple[f.AclBinding, bool, Source]] = field(default_factory=list)


class Interfaces(InterfaceReader[_Draft]):
    """Reads `interface` sections into facts."""

    def __init__(self, reader: Reader, igps: IgpReader) -> None:
        super().__init__(reader, igps, names.NAMES)
        self.tag_native = False
        # Where the config does not say, the reading that joins more ports is taken.
        self.switched_by_default = True
        self.shut_by_default: Source | None = None
        self.peer_link: str | None = None
        # The interface that relays send from, by their own interface and their family. None stands for all.
        self.relay_sources: dict[tuple[str | None, int], str] = {}

    def read(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads one section, which may name a range of interfaces."""
        drafts = [
            self._drafts.setdefault(port.interface, _Draft(port, header)) for port in names.expand(fields["names"])
        ]

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            for draft in drafts:
                self._read(draft, rule, fields, source, line)

        for draft in drafts:
            self.reader.add(draft.interface, header)
        self.reader.visit(line.children, read, header)

    def _read(self, draft: _Draft, rule: str, fields: Fields, source: Source, line: Line) -> None:
        if rule in SWITCHING_RULES:
            draft.implied = True
        elif rule in ("vrf", "address", "enabled", "learned", "igp"):
            draft.implied = False
        elif rule == "mtu" and draft.interface.kind in ("port", "bond", "subinterface"):
            self.reader.add(f.PortMtu(draft.interface.interface, int(fields["size"])), source)
        super()._read(draft, rule, fields, source, line)

    def _read_own(self, draft: _Draft, rule: str, fields: Fields, source: Source, line: Line) -> None:
        name, add = draft.interface.interface, self.reader.add
        match rule:
            case "address":
                address, length = parse_address(fields["address"])
                if address.family != family_of(fields):
                    raise ValueError("an address of the other family")
                if "mask" in fields:
                    length = parse_masked("0.0.0.0", fields["mask"]).length
                draft.addresses.append((address, length, source))
            case "anycast":
                draft.anycast = True
            case "first_hop":
                self.reader.visit(line.children, partial(self._read, draft), source)
            case "virtual":
                add(f.Address(name, *parse_address(fields["address"]), "virtual"), source)
            case "link_local":
                add(f.Address(name, parse_ip(fields["address"]), 64), source)
            case "acl" | "port_acl":
                draft.acls.append((acl_binding(name, fields), rule == "port_acl", source))
            case "extra_vlan":
                add(f.ExtraVlan(name, one_vlan(fields.get("tag", fields["vlan"])), one_vlan(fields["vlan"])), source)
            case "shared_bond":
                add(f.SharedBond(name, fields.get("number", name.removeprefix("port-channel")), True), source)
            case "peer_link":
                self.peer_link = name
            case "relay":
                toward = names.canonical(fields["via"]) if "via" in fields else None
                self.relays.append(Relay(name, fields.get("vrf"), toward, source, parse_ip(fields["address"])))
            case "relay_source":
                self.relay_sources[name, family_of(fields)] = names.canonical(fields["via"])

    def finish(self) -> None:
        """States each interface's mode, state, addresses and ACLs, which depend on defaults and on its bond."""
        add = self.reader.add
        for name, draft in self._drafts.items():
            self._finish_state(draft)
            self._finish_acls(draft)
            for address, length, source in draft.addresses:
                shared = draft.anycast and "use-bia" not in source.text.split()
                add(f.Address(name, address, length, "anycast" if shared else "own"), source)
                if shared and address.family == 6:
                    add(f.IpEnabled(name, 6), source)
            if draft.interface.kind in ("port", "bond") and not self._followed(draft):
                add(self._mode(draft), *(draft.switching or [draft.header]))

    def _followed(self, draft: _Draft) -> _Draft | None:
        """A member follows its bond, unless the bond lets it fall back to its own config."""
        return None if draft.bond in self._individual else self._drafts.get(draft.bond or "")

    def _finish_acls(self, draft: _Draft) -> None:
        """An ACL of the other layer filters nothing. Nor is a bond's known to hold for a member that falls back."""
        if draft.interface.interface in self._individual or self._followed(draft):
            return
        switched = draft.interface.kind in ("port", "bond") and isinstance(self._mode(draft), f.Switchport)
        for binding, for_switched, source in draft.acls:
            if for_switched == switched:
                self.reader.add(binding, source)

    def _finish_state(self, draft: _Draft) -> None:
        name, kind, bond = draft.interface.interface, draft.interface.kind, self._drafts.get(draft.bond or "")
        # Releases differ on whether the members of a shut bond say so too.
        if draft.brought_up or (bond and bond.shutdown):
            return
        mode = self._mode(self._followed(draft) or draft) if kind == "port" else draft.interface
        if shutdown := draft.shutdown or (self.shut_by_default if isinstance(mode, f.Switchport) else None):
            self.reader.add(f.Shutdown(name), shutdown)
        elif kind in ("svi", "subinterface") or mode == f.RoutedPort(name):
            self.reader.add(Unfinished(mode), self.reader.device.absence(f"interface {name} / no shutdown"))

    def _mode(self, draft: _Draft) -> f.Fact:
        switched = next(said for said in (draft.switched, draft.implied, self.switched_by_default) if said is not None)
        return draft.switchport(draft.allowed, self.tag_native) if switched else f.RoutedPort(draft.interface.interface)
