"""The default lines that `show running-config all` prints. A platform lists them in `defaults.txt`.

That list has the form of `harmless.txt`. Its lines are not harmless wherever they stand: `no channel-group` undoes
a `channel-group` above it. So one is passed over only where no other line sets the same thing.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.harmless import HARMLESS, HarmlessLines
from fabric.platforms.common.matcher import LineMatch

_NEGATIONS = ("no", "default")
_AS_PRINTED = re.compile(
    r"interface (?:Ethernet|Port-Channel|port-channel|Vlan|Vxlan|nve|[Ll]oopback|Management|mgmt)[0-9/.]+"
)
# These only start as `ip address` and `ip virtual-router mac-address` do.
_OWN_SETTING = re.compile(" address virtual | mac-address advertisement-interval ")
# Beyond this many lines that start alike, none is compared, and a default among them stays unparsed.
_MOST_ALIKE = 200


def mark(module: str, top: list[Line]) -> None:
    """Mark the defaults in an annotated config as harmless, by the list in the folder of a platform's module."""
    # A device prints each interface once and by its whole name. Otherwise two headers may mean one interface.
    if all(_AS_PRINTED.fullmatch(line.text) for line in top if line.reading and line.reading.opens == "interface"):
        _mark(_listed(module), "top", top, {})


@cache
def _listed(module: str) -> HarmlessLines:
    return HarmlessLines(Path(module).with_name("defaults.txt"))


def _mark(listed: HarmlessLines, mode: str, lines: list[Line], groups: dict[str, str]) -> None:
    """`lines` are those of all sections with one header. `groups` has the peer group of each BGP neighbour."""
    alike: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    below: dict[tuple[str, str], list[Line]] = defaultdict(list)
    groups = groups | _peer_groups(lines)
    for line in lines:
        alike[_start(_setting(line.text))][line.text] = None
        if line.reading and line.reading.opens:
            below[line.reading.opens, line.text] += line.children
    for line in lines:
        if line.reading is None and _is_listed(listed, mode, line) and not _is_set(line.text, alike, groups):
            _pass_over(listed, mode, line)
    for (opened, _), children in below.items():
        _mark(listed, opened, children, groups)


def _peer_groups(lines: Iterable[Line]) -> dict[str, str]:
    members = (line.text.split() for line in lines if line.text.startswith("neighbor ") and " peer" in line.text)
    return {words[1]: words[-1] for words in members if words[2:-1] in (["peer", "group"], ["peer-group"])}


def _setting(text: str) -> list[str]:
    words = text.split()
    return words[1:] if words[0] in _NEGATIONS else words


def _start(words: list[str]) -> tuple[str, ...]:
    return tuple(words[: 2 if words[:1] in (["neighbor"], ["ip"], ["ipv6"]) else 1])


def _is_listed(listed: HarmlessLines, mode: str, line: Line) -> bool:
    """A section is a default only with all that it holds."""
    reading = listed.reading(mode, line.text)
    return reading is not None and all(_is_listed(listed, reading.opens or "", child) for child in line.children)


def _is_set(text: str, alike: dict[tuple[str, ...], dict[str, None]], groups: dict[str, str]) -> bool:
    """Say whether a negated line could undo another, which has all of its words in their order."""
    words = _setting(text)
    if text.split()[0] not in _NEGATIONS:
        return False
    # `no` may turn the filter of a peer group off for one of its members.
    if text.startswith("no neighbor ") and words[1] in groups and words[-1] in ("in", "out"):
        return True
    others = alike[_start(words)]
    if len(others) > _MOST_ALIKE:
        return True
    for other in others:
        rest = iter(_setting(other))
        is_off = other.startswith("default ") or (other.startswith("no ") and text.startswith("no "))
        if other != text and not (is_off or _OWN_SETTING.search(other)) and all(word in rest for word in words):
            return True
    return False


def _pass_over(listed: HarmlessLines, mode: str, line: Line) -> None:
    reading = listed.reading(mode, line.text)
    line.reading = reading if line.children else LineMatch(HARMLESS, {})
    for child in line.children:
        _pass_over(listed, (reading and reading.opens) or "", child)
