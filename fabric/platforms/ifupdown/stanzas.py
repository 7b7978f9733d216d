"""The `iface` stanzas of a device, gathered by interface, through the files that `source` brings in."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple

from fabric.model.device import Source
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader

_SYNONYMS = {"bond-ports": "bond-slaves", "bridge-trunk": "bridge-vids"}
_REPEATABLE = (
    *("address", "netmask", "address-virtual", "vrrp", "gateway", "bridge-ports", "bridge-vlan-vni-map"),
    *("vxlan-remoteip", "vxlan-remoteip-map", "vxlan-mcastgrp-map"),
)
_SOURCED = re.compile(r"(?:/etc/network/|\./)?interfaces\.d(?:/([^/]*))?")
_RANGE = re.compile(r"([\w.]*?)\[([0-9]{1,4})-([0-9]{1,4})\]([\w.]*)")
_GLOB = re.compile(r"([\w.]*?)([0-9]{1,4})-([0-9]{1,4})([\w.]*)")
_MOST_INTERFACES = 30_000


class Attribute(NamedTuple):
    """The value of one line of a stanza."""

    value: str
    source: Source


@dataclass(slots=True)
class Stanza:
    """All that the files say of one interface."""

    name: str
    headers: list[Source] = field(default_factory=list)
    # Whether an `auto` line above it names it.
    automatic: bool = False
    attributes: dict[str, list[Attribute]] = field(default_factory=lambda: defaultdict(list))
    # The families in which it takes an address from DHCP or a router.
    learned: dict[int, Source] = field(default_factory=dict)
    # What follows `ip route add` in its commands.
    routes: list[Attribute] = field(default_factory=list)

    def each(self, *keys: str) -> Iterator[Attribute]:
        """Yield the lines with these keys."""
        for key in keys:
            yield from self.attributes.get(key, ())

    def one(self, key: str) -> Attribute | None:
        """Return the line with this key, if there is one."""
        return next(self.each(key), None)

    def says(self, key: str) -> bool | None:
        """Return whether a switch is on, or None if it is left to its default."""
        found = self.one(key)
        return None if found is None or found.value == "auto" else found.value in ("yes", "on", "1")


def expand(name: str, glob: bool = False) -> list[str]:
    """Return the names that `swp[1-4]` stands for, or after the word `glob` those of `swp1-4` too."""
    found = _RANGE.fullmatch(name) or (_GLOB.fullmatch(name) if glob else None)
    if found and int(found[2]) <= int(found[3]) and found[2] == str(int(found[2])):
        return [f"{found[1]}{number}{found[4]}" for number in range(int(found[2]), int(found[3]) + 1)]
    if glob or not re.fullmatch(r"[\w.-]{1,64}", name):
        raise ValueError("not a name, or a range of names")
    return [name]


class Stanzas:
    """This reader follows ifupdown2 through its files. `sourced` has the lines of each file in interfaces.d."""

    def __init__(self, reader: Reader, sourced: dict[str, list[Line]] | None) -> None:
        self.reader = reader
        self.by_name: dict[str, Stanza] = {}
        self.automatic: dict[str, Source] = {}
        self.unread = dict(sourced or {})
        self._has_folder = sourced is not None
        self._expanded = 0

    def read(self, lines: list[Line]) -> None:
        """Read the main file, and each file that it sources."""
        self.reader.visit(lines, partial(self._read, False))

    def names(self, words: list[str]) -> list[str]:
        """Return the interfaces of a list such as that of `bridge-ports`. A `regex` raises ValueError."""
        if "regex" in words:
            raise ValueError("which ports match depends on the hardware")
        names = []
        for before, word in zip(["", *words], words, strict=False):
            if word not in ("glob", "none"):
                names += expand(word, glob=before == "glob")
            if self._expanded + len(names) > _MOST_INTERFACES:
                raise ValueError("more interfaces than a switch has")
        self._expanded += len(names)
        return names

    def _read(self, is_sourced: bool, rule: str, fields: Fields, source: Source, line: Line) -> None:
        match rule:
            case "auto" if fields["keyword"] in ("auto", "allow-auto"):
                self.automatic |= dict.fromkeys(self.names(re.sub(r":\S*", "", fields["names"]).split()), source)
            case "source" if is_sourced:
                raise ValueError("a sourced file that sources another")
            case "source":
                self._source(fields)
            case "iface":
                # eth1:0 is a further address of eth1.
                for name in self.names([fields["name"].partition(":")[0]]):
                    stanza = self.by_name.setdefault(name, Stanza(name))
                    stanza.headers.append(source)
                    stanza.automatic |= name in self.automatic or "all" in self.automatic
                    if fields.get("method") in ("dhcp", "dhcp6", "auto"):
                        stanza.learned[6 if "6" in fields["version"] + fields["method"] else 4] = source
                    self.reader.visit(line.children, partial(self._read_attribute, stanza), source)

    def _source(self, fields: Fields) -> None:
        found = _SOURCED.fullmatch(fields["pattern"])
        if not (found and self._has_folder):
            raise ValueError("its files are not there")
        pattern = found[1] or ""
        if fields["keyword"] == "source-directory" and not pattern:
            pattern = "*"
        names = sorted(name for name in self.unread if fnmatchcase(name, pattern) and not name.startswith("."))
        if not names and "*" not in pattern:
            raise ValueError("its file is not there")
        for name in names:
            self.reader.visit(self.unread.pop(name), partial(self._read, True))

    def _read_attribute(self, stanza: Stanza, rule: str, fields: Fields, source: Source, line: Line) -> None:
        if rule == "route":
            family = "-6 " if fields["ip"].endswith("-6") else ""
            stanza.routes.append(Attribute(family + fields["command"], source))
        elif rule == "attribute":
            key, value = _SYNONYMS.get(fields["key"], fields["key"]), fields["value"].replace("$IFACE", stanza.name)
            earlier = stanza.attributes[key]
            if key == "netmask":
                _add_netmask(stanza, value)
            elif key in _REPEATABLE or not earlier:
                earlier.append(Attribute(value, source))
            elif earlier[0].value != value:
                raise ValueError("the first value counts within a stanza, and the last between two")


def _add_netmask(stanza: Stanza, mask: str) -> None:
    """A netmask belongs to the address above it."""
    addresses = stanza.attributes["address"]
    if not addresses or "/" in addresses[-1].value:
        raise ValueError("a netmask of no address")
    addresses[-1] = addresses[-1]._replace(value=f"{addresses[-1].value}/{mask}")
