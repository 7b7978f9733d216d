"""NAT. A translation belongs to one VRF, and takes packets into it from an outside interface in any other.

The model rewrites no address. A static translation becomes routes that show the path, and what they cannot show is a
blind spot.
"""

import re
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import Ip, Prefix, parse_masked, parse_prefix
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.ios import names
from fabric.platforms.ios.parse_interfaces import Interfaces

_OPTIONS = (
    r"(?P<options>(?: (?:(?:vrf|route-map|redundancy|mapping-id) \S+|overload|extendable|no-alias|no-payload"
    r"|match-in-vrf|add-route|reversible|forced|oer))*)"
)
_DYNAMIC = re.compile(r"(?:list|route-map) \S+ (?:pool|interface) \S+" + _OPTIONS)
_STATIC = (
    re.compile(r"static (?P<local>[0-9.]+) (?:(?P<mapped>[0-9.]+)|interface (?P<port>\S+))" + _OPTIONS),
    re.compile(
        r"static (?:tcp|udp) (?P<local>[0-9.]+) \d+ (?:(?P<mapped>[0-9.]+)|interface (?P<port>\S+)) \d+" + _OPTIONS
    ),
    re.compile(r"static network (?P<local>[0-9.]+) (?P<mapped>[0-9.]+) (?P<mask>/\d+|[0-9.]+)" + _OPTIONS),
)
_BETWEEN_VRFS = f.Caveat(
    "NAT translates between VRFs, so packets cross where no route shows it.",
    blind=True,
    remedy="translate inside one VRF, with `match-in-vrf`; or vouch for the line if these VRFs may meet",
)
_NOT_FOLLOWED = f.Caveat(
    "NAT gives packets a new destination, and where they go from there is not followed.",
    blind=True,
    remedy="check where the translated addresses lead, and vouch for the line",
)


class _Translation(NamedTuple):
    kind: str
    vrf: str
    options: list[str]
    source: Source
    # A static one has the hosts' own addresses, and those that others send to: a prefix, or an interface's.
    local: Prefix | None = None
    mapped: Prefix | str | None = None


class Nat:
    """Reads `ip nat` rules into facts."""

    def __init__(self, reader: Reader, interfaces: Interfaces) -> None:
        self.reader, self._interfaces = reader, interfaces
        self._translations: list[_Translation] = []

    def read(self, fields: Fields, source: Source, line: Line) -> None:
        """Reads one rule. It waits for `finish`, as the interfaces say where it applies."""
        match = next(filter(None, (pattern.fullmatch(fields["rest"]) for pattern in (_DYNAMIC, *_STATIC))), None)
        if match is None:
            raise ValueError("a form of NAT that we do not know")
        found, options = match.groupdict(), match["options"].split()
        named = re.search(r" vrf (\S+)", match["options"])
        translation = _Translation(fields["kind"], names.vrf(named[1]) if named else f.DEFAULT_VRF, options, source)
        if "local" in found:
            mask = found.get("mask") or "/32"
            mapped = _prefix(found["mapped"], mask) if found["mapped"] else names.canonical(found["port"])
            translation = translation._replace(local=_prefix(found["local"], mask), mapped=mapped)
        self._translations.append(translation)

    def finish(self) -> None:
        """States what each rule opens. Call it last, so that its routes are not taken for the config's own."""
        doubts: dict[f.Caveat, list[Source]] = {_BETWEEN_VRFS: [], _NOT_FOLLOWED: []}
        for translation in self._translations:
            entries = self._entries(translation)
            if entries.keys() - {translation.vrf}:
                doubts[_BETWEEN_VRFS].append(translation.source)
            elif entries and not self._is_followed(translation):
                doubts[_NOT_FOLLOWED].append(translation.source)
            if translation.local and translation.kind in ("inside source", "source"):
                for vrf, line in entries.items():
                    self._state_routes(translation, translation.local, vrf, line)
        for caveat, sources in doubts.items():
            if sources:
                self.reader.add(caveat, *sources)

    def _entries(self, translation: _Translation) -> dict[str, Source]:
        """Returns the VRFs in which a packet can meet the rule, each with an interface's line."""
        sides = self._interfaces.nat_sides
        ports = sides["enable"] | sides["outside"]
        entries = {self._interfaces.vrf_of(name): line for name, line in ports.items() if self._interfaces.is_up(name)}
        if "match-in-vrf" in translation.options:
            return {vrf: line for vrf, line in entries.items() if vrf == translation.vrf}
        return entries

    def _is_followed(self, translation: _Translation) -> bool:
        """Says whether a rule lets in only replies, or packets for hosts on a subnet of its own VRF."""
        if translation.kind not in ("inside source", "source"):
            return False
        if translation.local is None:
            return "overload" in translation.options
        return bool(self._interfaces.toward(translation.vrf, Ip(4, translation.local.first)))

    def _state_routes(self, translation: _Translation, local: Prefix, vrf: str, entry: Source) -> None:
        add, facts, sources = self.reader.add, self.reader.device.facts, (translation.source, entry)
        if isinstance(translation.mapped, Prefix):
            mapped = [translation.mapped]
        else:
            mapped = [fact.address.subnet(32) for fact in self._interfaces.addresses(translation.mapped or "")]
        egress = translation.vrf if vrf != translation.vrf else None
        if egress:
            add(f.StaticRoute(vrf, local, egress_vrf=egress, tracked=True), *sources)
        for port in self._interfaces.toward(translation.vrf, Ip(4, local.first)):
            # That ACL sees the translated address, which the model's packets do not have.
            for binding in [fact for fact in facts if isinstance(fact, f.AclBinding)]:
                if (binding.interface, binding.family, binding.direction) == (port, 4, "out"):
                    del facts[binding]
            for prefix in mapped:
                add(f.StaticRoute(vrf, prefix, interface=port, egress_vrf=egress, tracked=True), *sources)


def _prefix(address: str, mask: str) -> Prefix:
    return parse_prefix(address + mask) if mask.startswith("/") else parse_masked(address, mask)
