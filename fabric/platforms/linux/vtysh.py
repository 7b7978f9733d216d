"""FRR's config as a tree of lines: reading and writing it, and the commands between two trees."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from fabric.platforms.common import differ
from fabric.platforms.common.config_tree import Line, Statement, by_text, starting
from fabric.platforms.linux.rules import LAYOUT, RULES

# In a list of commands, what stands between these two goes to one `vtysh`, in its configuration mode.
OPEN, CLOSE = "vtysh", "end"
_NOT_CONFIG = ("auto", "iface", "exit", "exit-vrf", "exit-address-family", "exit-vni", "end", "Building", "Current")


def load(top: Iterable[Line]) -> Line:
    """Return FRR's part of a config as a tree, without ifupdown2's stanzas and the lines that only end a section."""
    sections: dict[str, Line] = {}
    for line in top:
        if line.text.split()[0] in _NOT_CONFIG:
            continue
        section = sections.setdefault(line.text, Line(0, line.text))
        if line.children:
            section.children = load([*section.children, *line.children]).children
    return Line(0, "", list(sections.values()))


def write(root: Line) -> str:
    """Return a tree as the text of `frr.conf`."""
    rows: list[str] = []
    for line in LAYOUT.ordered(root):
        LAYOUT.write(line, rows)
        if line.children:
            rows.append("!")
    return "\n".join([*rows, CLOSE, ""])


def additions(old: Line, new: Line) -> list[str]:
    """Return the commands that add what only `new` has, which is put into FRR's order on the way."""
    LAYOUT.sort(new)
    return _in_phases(differ.additions(old, new, RULES))


def removals(old: Line, new: Line) -> list[str]:
    """Return the commands that remove what only `old` has. A BGP neighbour that goes takes one, after all others."""
    kept, folded = by_text(new), Line(0, "")
    for section in old.children:
        gone = _neighbors(section) - _neighbors(kept.get(section.text))
        # The differ removes a section's first lines last.
        whole = [Line(0, f"neighbor {name}") for name in sorted(gone, reverse=True)]
        folded.children.append(Line(0, section.text, [*whole, *without_neighbors(section, gone)]))
    return _in_phases(differ.removals(folded, new, RULES))


def _in_phases(edits: Iterable[differ.Edit]) -> list[str]:
    return block(edit.statement for edit in sorted(edits, key=lambda edit: edit.phase))


def _neighbors(section: Line | None) -> set[str]:
    return {line.text.split()[1] for line in starting(section, "neighbor ")}


def without_neighbors(section: Line, names: set[str]) -> list[Line]:
    """Return a section's lines without any about these BGP neighbours, as `no neighbor NAME` leaves them."""
    if not names:
        return section.children
    starts = (*(f"neighbor {name} " for name in names), *(f"no neighbor {name} " for name in names))
    kept = [line for line in section.children if not line.text.startswith(starts)]
    return [Line(0, line.text, without_neighbors(line, names)) for line in kept]


def block(statements: Iterable[Statement]) -> list[str]:
    """Return the commands that run the statements in one `vtysh`, or none if there is no statement."""
    lines = LAYOUT.script(statements)
    return [OPEN, *(f" {line}" for line in lines), CLOSE] if lines else []


def split(commands: Iterable[str]) -> Iterator[str | list[str]]:
    """Yield each shell command as a string, and each `vtysh` block as a list of its lines."""
    rows = (row for row in map(str.strip, commands) if row)
    for row in rows:
        if row == OPEN:
            yield list(takewhile(lambda line: line != CLOSE, rows))
        else:
            yield row
