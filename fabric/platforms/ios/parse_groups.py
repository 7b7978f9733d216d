"""TrustSec: the SGT of each address, and the role-based ACLs (SGACLs) between SGTs.

They can only drop packets, and are never relied on to keep VRFs apart.
"""

import re
from collections import defaultdict
from itertools import product

from fabric.model import facts as f
from fabric.model import packets
from fabric.model.device import Source
from fabric.model.ip import FAMILIES, parse_prefix
from fabric.model.packets import Flow
from fabric.model.text import ALL_VLANS, parse_vlans
from fabric.platforms.common import acl_words
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader, family_of
from fabric.platforms.ios import names
from fabric.platforms.ios.parse_interfaces import Interfaces

_UNKNOWN = 0
_ENTRY = re.compile(r"(\S+)(?: src (.+?))?(?: dst (.+?))?( (?:established|[0-9]+|[a-z-]+))?")
# With any of these, the tags or the SGACLs in force are not those of the config.
_OVERRIDES = ("cts authorization", "cts sxp", "cts role-based monitor", "cts manual", "no cts role-based enforcement")
_NOT_IN_CONFIG = f.Caveat(
    "The SGTs or SGACLs in force may not be those of the config, so none is taken to drop a packet.",
    remedy="check them with `show cts role-based permissions` and `show cts role-based sgt-map all`",
)
# An entry's action, its packets (None if they are not evaluated) and its line.
_Entry = tuple[bool, Flow | None, Source]


class TrustSec:
    """Reads `cts role-based` lines and SGACLs into the facts of security groups."""

    def __init__(self, reader: Reader, top: list[Line]) -> None:
        self.reader, self._top = reader, top
        self._sgacls: dict[tuple[int, str], list[_Entry]] = defaultdict(list)
        # The SGACLs of each family from one SGT to another. The default has None for both.
        self._cells: dict[tuple[int | None, int | None, int], tuple[list[str], Source]] = {}
        self._vlan_tags: list[tuple[frozenset[int], int, Source]] = []
        self._routed: Source | None = None
        self._bridged: frozenset[int] = frozenset()

    def read_sgacl(self, header_fields: Fields, header: Source, line: Line) -> None:
        """Reads a role-based ACL, whose entries have no addresses."""
        family = family_of(header_fields)

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            entry = _ENTRY.fullmatch(fields["rest"].removesuffix(" log"))
            flow = None
            if entry:
                words = f"{entry[1]} any {entry[2] or ''} any {entry[3] or ''} {entry[4] or ''}".split()
                flow = acl_words.read("", 0, True, words, family).flow
            self._sgacls[family, header_fields["name"]].append((fields["action"] == "permit", flow, source))

        self.reader.visit(line.children, read, header)

    def read_binding(self, fields: Fields, source: Source, line: Line) -> None:
        """Reads a `cts role-based sgt-map`, which gives a host, a subnet or the hosts of VLANs their SGT."""
        if "vlans" in fields:
            self._vlan_tags.append((parse_vlans(fields["vlans"]), int(fields["tag"]), source))
            return
        vrf = names.vrf(fields["vrf"]) if "vrf" in fields else f.DEFAULT_VRF
        # It holds on the device's own VLANs and behind its routes alike.
        for routes in (False, True):
            self.reader.add(f.Selector(vrf, int(fields["tag"]), parse_prefix(fields["prefix"]), routes), source)

    def read_permissions(self, fields: Fields, source: Source, line: Line) -> None:
        """Reads a `cts role-based permissions`, which is one cell of the matrix or its default."""
        sgacls = fields["names"].split()
        family = 6 if sgacls[0] == "ipv6" else 4
        if sgacls[0] in ("ipv4", "ipv6"):
            del sgacls[0]
        self._cells[_tag(fields.get("sender")), _tag(fields.get("receiver")), family] = sgacls, source

    def read_enforcement(self, fields: Fields, source: Source, line: Line) -> None:
        """Reads a `cts role-based enforcement`. It is for routed packets or, with VLANs, for those bridged in them."""
        if "vlans" not in fields:
            self._routed = source
        else:
            self._bridged |= ALL_VLANS if fields["vlans"] == "all" else parse_vlans(fields["vlans"])

    def finish(self, interfaces: Interfaces) -> None:
        """States the contracts of each VRF that has SGTs. Call it once the interfaces are stated."""
        facts = self.reader.device.facts
        gateways = [fact for fact in facts if isinstance(fact, f.Interface) and fact.kind == "svi"]
        for (vlans, tag, source), gateway in product(self._vlan_tags, gateways):
            if gateway.vlan in vlans:
                for subnet in interfaces.subnets(gateway.interface):
                    self.reader.add(f.Selector(interfaces.vrf_of(gateway.interface), tag, subnet), source)
        if self._routed is None:
            return
        if any(line.text.startswith(_OVERRIDES) for section in self._top for line in section.walk()):
            self.reader.add(_NOT_IN_CONFIG, self._routed)
            return
        for vrf in dict.fromkeys([fact.vrf for fact in facts if isinstance(fact, f.Selector)]):
            self._state_contracts(vrf)
            if all(svi.vlan in self._bridged for svi in gateways if interfaces.vrf_of(svi.interface) == vrf):
                permits = any(self._lets_all_else_pass(family) for family in FAMILIES)
                self.reader.add(f.Enforced(vrf, _UNKNOWN, permits), self._routed)

    def _entries(self, sgacls: list[str], family: int) -> list[_Entry]:
        """Returns the entries of a cell, up to the first that takes every packet."""
        entries: list[_Entry] = []
        for name in sgacls:
            for entry in self._sgacls.get((family, name), ()):
                entries.append(entry)
                if entry[1] == packets.everything(family):
                    return entries
        return entries

    def _lets_all_else_pass(self, family: int) -> bool:
        sgacls = self._cells[None, None, family][0] if (None, None, family) in self._cells else []
        entries = self._entries(sgacls, family)
        return not entries or entries[-1][:2] != (False, packets.everything(family))

    def _state_contracts(self, vrf: str) -> None:
        for (sender, receiver, family), (sgacls, cell) in self._cells.items():
            for permit, flow, source in self._entries(sgacls, family):
                # The default's denies hold only where no cell does, which `Enforced` says.
                if permit or sender is not None:
                    self.reader.add(f.Contract(vrf, sender, receiver, flow, permit), cell, source)


def _tag(word: str | None) -> int | None:
    if word is None:
        return None
    return _UNKNOWN if word == "unknown" else int(word)
