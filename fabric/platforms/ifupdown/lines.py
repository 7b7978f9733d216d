"""Each file of a device as a tree of lines. Neither ifupdown2 nor FRR goes by indentation, so the keywords decide."""

import re
from collections.abc import Iterator
from functools import partial

from fabric.platforms.common.bundle import File, Role, role
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.grammar import HARMLESS, HARMLESS_SECTION, LineMatch, grammar_beside
from fabric.platforms.ifupdown import frr_order
from fabric.platforms.linux import parse as linux
from fabric.platforms.linux.state import SYSCTLS

grammar = partial(grammar_beside, __file__)

_KEYWORD = re.compile(r"(?:auto|iface|vlan|source|source-directory|allow(?:-\S*)?)(?: |$)")
# Mako runs these in a comment too.
_MAKO = re.compile(r"\$\{|</?%")
_RELEASE = re.compile(r"(?:DISTRIB_)?ID=\"?(?P<name>[\w .-]+)\"?")
_SYSCTL = re.compile(r"-?(?P<key>\S+?) ?= ?(?P<value>[0-9]{1,9})")
_FILTERING = re.compile(r"\[\w+\]|\w+ ?= ?[\w+,.:/ \"$-]*|(?!.*-j .*-j )-.* -j (?:ACCEPT|DROP|POLICE|SETCLASS|LOG)\b.*")
_LEAVES = {"exit-address-family": ("bgp-family", "bgp-evpn"), "exit-vni": ("bgp-vni",), "exit-vrf": ("vrf",)}
# Directly below `router bgp`, FRR takes these for IPv4 unicast.
_IMPLIED_IPV4 = ("activate", "peer_filter", "peer_default", "redistribute", "network", "aggregate", HARMLESS)
_IPV4 = "address-family ipv4 unicast"
_SPELT_OUT = {
    "address-family ipv4": _IPV4,
    "address-family ipv6": "address-family ipv6 unicast",
    "address-family evpn": "address-family l2vpn evpn",
    "advertise-vni": "advertise-all-vni",
}


def unfolded(file: File) -> File:
    """Join ifupdown2's continued lines, even in a comment. Blank rows keep the later lines' numbers."""
    if "\\" not in file.text or role(file.path) not in (Role.INTERFACES, Role.SOURCED):
        return file
    rows: list[str] = []
    pending: list[str] = []
    for row in file.text.split("\n"):
        pending.append(row.replace("\\", " "))
        if not (row.rstrip().endswith("\\") or (len(pending) > 1 and not row.strip())):
            rows += [" ".join(pending), *[""] * (len(pending) - 1)]
            pending = []
    if pending:
        rows += [" ".join(pending), *[""] * (len(pending) - 1)]
    return file._replace(text="\n".join(rows))


def read(file: File) -> list[Line]:
    """Return a file's lines, each marked with the rule that it matches. One with no mark is not understood."""
    match role(file.path):
        case Role.INTERFACES | Role.SOURCED:
            return _stanzas(file)
        case Role.FRR:
            top = _FrrModes(file).top
            frr_order.doubt(top)
            return top
        case Role.RELEASE:
            return list(_settings(file, "release", _RELEASE))
        case Role.SYSCTL:
            # The other keys tune the kernel. A pattern may stand for any key.
            lines = [line for line in _settings(file, "sysctl", _SYSCTL) if _is_read(line)]
            return lines + [line for line, _ in _rows(file, "#;") if "*" in line.text or "?" in line.text]
        case Role.ACL:
            return [
                line for line, _ in _rows(file, "#") if len(line.text) > 1000 or not _FILTERING.fullmatch(line.text)
            ]
    return [line for line, _ in _rows(file, "#")]


def _is_read(line: Line) -> bool:
    return line.reading is not None and line.reading.fields["key"].replace("/", ".") in SYSCTLS


def _rows(file: File, comments: str) -> Iterator[tuple[Line, int]]:
    """Yield each line that is no comment, with its indent."""
    for number, row in enumerate(file.text.split("\n"), file.heading + 1):
        text = " ".join(row.split())
        if text and text[0] not in comments:
            yield Line(number, text, []), len(row) - len(row.lstrip())


def _settings(file: File, rule: str, pattern: re.Pattern[str]) -> Iterator[Line]:
    for line, _ in _rows(file, "#;"):
        if found := pattern.fullmatch(line.text):
            line.reading = LineMatch(rule, found.groupdict())
            yield line


def _stanzas(file: File) -> list[Line]:
    top: list[Line] = []
    templated: list[Line] = []
    below = top
    for line, _ in _rows(file, ""):
        if _MAKO.search(line.text) or line.text[0] == "%":
            templated.append(line)
            if line.text.startswith("iface "):
                below = line.children
        elif _KEYWORD.match(line.text):
            top.append(line)
            below = line.children if line.text.startswith(("iface ", "vlan ")) else top
        elif line.text[0] != "#":
            key, space, value = line.text.partition(" ")
            line.text = key.replace("_", "-") + space + value
            below.append(line)
    grammar().annotate(top, "top")
    return sorted(top + templated, key=lambda line: line.number)


class _FrrModes:
    """This puts each line where vtysh would: in the innermost open mode that knows it, which closes those within."""

    def __init__(self, file: File) -> None:
        rows = list(_rows(file, "!#"))
        for line, _ in rows:
            line.text = _SPELT_OUT.get(line.text, line.text)
        self._texts = [line.text for line, _ in rows]
        self._readings: dict[str, dict[str, LineMatch | None]] = {}
        self.top: list[Line] = []
        self._open = [("top", self.top)]
        # The last line whose own mode is not known, with its indent. Only that can tell what is in it.
        opaque: tuple[Line, int] | None = None
        for line, indent in rows:
            if not self._open:
                self.top.append(line)
            elif opaque and indent > opaque[1] and not self._escapes(opaque[0], line):
                opaque[0].children.append(line)
            else:
                self._place(line, indent)
                is_opaque = line.reading is None or line.reading == LineMatch(HARMLESS_SECTION, {})
                opaque = (line, indent) if is_opaque else None

    def _reading(self, mode: str, text: str) -> LineMatch | None:
        if mode not in self._readings:
            known = linux.grammar().read(mode, self._texts)
            own = grammar().read("frr-interface", self._texts) if mode == "interface" else {}
            self._readings[mode] = {text: own.get(text) or known[text] for text in self._texts}
        return self._readings[mode][text]

    def _escapes(self, header: Line, line: Line) -> bool:
        """Under a harmless header, a command of the top mode is still that."""
        reading = self._reading("top", line.text)
        return header.reading is not None and reading is not None and reading.rule not in (HARMLESS, HARMLESS_SECTION)

    def _place(self, line: Line, indent: int) -> None:
        if line.text in ("exit", "quit", "end", *_LEAVES):
            self._leave(line)
            return
        for depth, (mode, lines) in reversed(list(enumerate(self._open))):
            reading = self._reading(mode, line.text)
            # These are the other file's, which linux/config.ttp knows too.
            if line.text.startswith(("iface ", "auto ")):
                break
            if reading is None and mode == "bgp" and depth == len(self._open) - 1 and self._imply_ipv4(line, lines):
                return
            if reading is None:
                continue
            # With no `exit-vrf` above it, newer releases put such a route into the VRF, and older ones do not.
            if mode == "vrf" and reading.rule == "route" and not indent and " vrf " not in line.text:
                break
            line.reading = reading
            lines.append(line)
            del self._open[depth + 1 :]
            if reading.opens:
                self._open.append((reading.opens, line.children))
            return
        self._open[-1][1].append(line)

    def _imply_ipv4(self, line: Line, lines: list[Line]) -> bool:
        reading = self._reading("bgp-family", line.text)
        if reading is None or reading.rule not in _IMPLIED_IPV4:
            return False
        family = Line(line.number, _IPV4, [line])
        family.reading, line.reading = LineMatch("family", {"family": "ipv4"}, "bgp-family"), reading
        lines.append(family)
        return True

    def _leave(self, line: Line) -> None:
        line.reading = LineMatch(HARMLESS, {})
        self._open[-1][1].append(line)
        if line.text == "end":
            self._open.clear()
        elif line.text in _LEAVES:
            modes = [mode for mode, _ in self._open]
            closed = [depth for depth, mode in enumerate(modes) if mode in _LEAVES[line.text]]
            del self._open[min(closed, default=len(modes)) :]
        elif len(self._open) > 1:
            self._open.pop()
