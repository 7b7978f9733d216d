"""The text of an NX-OS config as a tree of lines, and back."""

import re
from contextlib import suppress
from functools import partial

from fabric.model.text import format_numbers, parse_numbers
from fabric.platforms.common import defaults, outline
from fabric.platforms.common.config_tree import Line, one_vlan_each, one_way_each, starting
from fabric.platforms.common.grammar import grammar_beside
from fabric.platforms.common.switching import ALLOWED, MAX_VNI, allow
from fabric.platforms.nxos import names
from fabric.platforms.nxos.rules import LAYOUT, RULES

_BANNER = re.compile(r"^banner (?:motd|exec) ([^\s\u0100-\U0010ffff]).*?\1", re.MULTILINE | re.DOTALL)
_VLAN = re.compile(r"vlan [0-9]+")
grammar = partial(grammar_beside, __file__)


def without_banners(config: str) -> str:
    """Blanks the banners, whose text may look like config. Their lines stay, so that all others keep their numbers."""
    return _BANNER.sub(lambda banner: "\n" * banner[0].count("\n"), config)


def read(config: str) -> list[Line]:
    """Returns the top-level lines of a config, each with its children and the grammar's reading of it."""
    top = outline.read(without_banners(config), comments="!#")
    grammar().annotate(top, "top")
    # Signs of `show running-config all`, whose heading a backup may lack.
    if "running-config all" in config or "no switchport priority extend" in config:
        defaults.mark(__file__, top)
    return top


def store(parent: Line, text: str) -> None:
    """Adds a line to a section, in place of the one that has its slot."""
    slot = RULES.slot(text)
    # Lines of one slot begin alike, which is quicker to see.
    for line in starting(parent, text if slot == text else slot.partition(" ")[0]):
        if line.text == text or (slot != text and RULES.slot(line.text) == slot):
            line.text = text
            return
    parent.children.append(Line(0, text))


def load(config: str) -> Line:
    """Returns the config as a tree with one line for each thing that a command can name."""
    return Line(0, "", _merged(read(config)))


def _merged(lines: list[Line]) -> list[Line]:
    merged: dict[object, Line] = {}
    for line in lines:
        for part in _split(line):
            # The lines of a trunk's list add up in their order.
            key = part if part.text.startswith(ALLOWED) else part.text
            merged.setdefault(key, Line(0, part.text, reading=part.reading)).children += part.children
    for line in (line for line in merged.values() if line.children):
        line.children = _merged(line.children)
        if len(starting(line, ALLOWED)) > 1:
            allow(grammar(), line)
    return list(merged.values())


def _split(line: Line) -> list[Line]:
    rule, fields = line.reading[:2] if line.reading else ("", {})
    if rule == "contract":
        return [Line(0, as_printed(line.text), reading=line.reading)]
    with suppress(ValueError):
        if rule == "interface":
            headers = [f"interface {interface.interface}" for interface in names.expand(fields["names"])]
            return [Line(0, header, line.children, line.reading) for header in headers]
        if rule == "member":
            suffix = " associate-vrf" if "routed" in fields else ""
            vnis = parse_numbers(fields["vnis"], MAX_VNI)
            return [Line(0, f"member vni {vni}{suffix}", line.children, line.reading) for vni in vnis]
    return one_vlan_each(line) if rule == "vlan" else one_way_each(line)


def as_printed(contract: str) -> str:
    """Returns a contract line as NX-OS prints it, without the default `bidir`."""
    return contract if contract.endswith(" policy bidir") else contract.removesuffix(" bidir")


def write(root: Line) -> str:
    """Returns a tree as the text of a running config."""
    rows: list[str] = []
    # One line lists all VLANs, and only those with settings have a section.
    top = LAYOUT.ordered(root)
    vlans = [line for line in top if _VLAN.fullmatch(line.text)]
    for line in top:
        if vlans and line is vlans[0] and (len(vlans) > 1 or not line.children):
            rows.append(f"vlan {format_numbers(int(vlan.text.split()[1]) for vlan in vlans)}")
        if line.children or not (line.text == "evpn" or _VLAN.fullmatch(line.text)):
            if rows and line.text.startswith(("interface ", "router ", "evpn")):
                rows.append("")
            LAYOUT.write(line, rows)
    return "".join(f"{row}\n" for row in rows)
