"""The tree of an indented config, and finding and editing its lines.

`outline.py` reads a tree from text, `layout.py` prints it, and `differ.py` gives the commands between two of them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fabric.model.text import parse_vlans
from fabric.platforms.common.matcher import LineMatch

# The headers of the sections around a line, outermost first.
Headers = tuple[str, ...]


@dataclass(slots=True, eq=False)
class Line:
    """A config line holds the lines that are indented under it, and its `reading` once a grammar has matched it.

    The root of a config is a line with no text. A line that is in no file has the number 0.
    """

    number: int
    text: str
    children: list["Line"] = field(default_factory=list)
    reading: LineMatch | None = None
    # Lines inside a harmless section that a device would take for commands of a mode around it.
    strays: tuple["Line", ...] = ()
    # Free text that belongs to the line, such as a banner's.
    body: tuple[str, ...] = ()

    def walk(self) -> Iterator["Line"]:
        """Yield this line and all below it, in the order of the config."""
        pending = [self]
        while pending:
            line = pending.pop()
            yield line
            pending += reversed(line.children)


class Statement(NamedTuple):
    """A statement is a line inside the sections of `path`. With no text, it is the innermost section itself."""

    path: Headers
    text: str | None = None


def by_text(parent: Line | None) -> dict[str, Line]:
    """Return the lines directly under a section, by their text."""
    return {line.text: line for line in parent.children} if parent else {}


def find(parent: Line, *path: str) -> Line | None:
    """Return the line that a path of exact texts leads to, or None."""
    for text in path:
        for line in parent.children:
            if line.text == text:
                parent = line
                break
        else:
            return None
    return parent


def starting(parent: Line | None, start: str | tuple[str, ...]) -> list[Line]:
    """Return the lines directly under a section that begin with this text."""
    return [line for line in parent.children if line.text.startswith(start)] if parent else []


def section(parent: Line, *path: str) -> Line:
    """Return the line at the path, and create it if it is not there."""
    for text in path:
        found = find(parent, text)
        if found is None:
            parent.children.append(found := Line(0, text))
        parent = found
    return parent


def merge(root: Line, statements: Iterable[Statement]) -> None:
    """Append each statement's line to its section, which is created if it is not there."""
    sections: dict[Headers, Line] = {}

    def note(path: Headers, header: Line) -> None:
        sections[path] = header
        for line in header.children:
            note((*path, line.text), line)

    def reach(path: Headers) -> Line:
        if path not in sections:
            sections[path] = Line(0, path[-1])
            reach(path[:-1]).children.append(sections[path])
        return sections[path]

    note((), root)
    for path, text in statements:
        parent = sections.get(path) or reach(path)
        if text:
            parent.children.append(Line(0, text, []))


def remove(parent: Line, stem: str) -> bool:
    """Remove the lines that begin with these words, and say whether there were any."""
    kept = [line for line in parent.children if line.text != stem and not line.text.startswith(f"{stem} ")]
    removed = len(kept) < len(parent.children)
    parent.children[:] = kept
    return removed


def discard(parent: Line | None, *texts: str) -> None:
    """Remove the lines that are exactly one of these texts, if they are there."""
    if parent:
        parent.children[:] = [line for line in parent.children if line.text not in texts]


def one_way_each(line: Line) -> list[Line]:
    """Split `route-target both` into an import and an export. Any other line stays as it is."""
    if line.text.startswith("route-target both "):
        return [Line(0, line.text.replace("both", way, 1)) for way in ("import", "export")]
    return [line]


def one_vlan_each(line: Line) -> list[Line]:
    """Split a section such as `vlan 10-12` into one for each VLAN. Any other line stays as it is."""
    if not line.reading or line.reading.rule != "vlan" or line.reading.fields["vlans"].isdigit():
        return [line]
    try:
        vlans = sorted(parse_vlans(line.reading.fields["vlans"]))
    except ValueError:
        return [line]
    sections = []
    for vlan in vlans:
        children = [Line(0, child.text) for child in line.children]
        sections.append(Line(0, f"vlan {vlan}", children, line.reading))
    return sections
