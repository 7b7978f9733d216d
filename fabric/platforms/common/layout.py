"""How a platform prints a config, as data: its indent, the order of its lines, and what stands around a section."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from fabric.model.text import natural
from fabric.platforms.common.config_tree import Line, Statement


class Order:
    """An order is a list of regular expressions for the starts of lines, first to last. None has a capturing group.

    A line that is not listed comes first and keeps its place. Lines of one rank go by the numbers in them, or keep
    their places too if the order is not `numbered`.
    """

    def __init__(self, *starts: str, numbered: bool = True) -> None:
        self._match = re.compile("|".join(f"({start})" for start in starts)).match
        self._numbered = numbered
        # Most lines are on many devices.
        self.rank = lru_cache(maxsize=4096)(self._rank)
        self._position = lru_cache(maxsize=4096)(self._position_of)

    def _rank(self, text: str) -> int:
        """Return the place of the first entry that a line matches, from 1, or 0 if it is not listed."""
        match = self._match(text)
        return (match.lastindex or 0) if match else 0

    def sorted(self, lines: list[Line]) -> list[Line]:
        """Return the lines in this order."""
        # Most sections have one line of each rank, and then no numbers need comparing. This is a hot path.
        by_rank = {self.rank(line.text): line for line in lines[:8]}
        if len(by_rank) == len(lines):
            return [by_rank[rank] for rank in sorted(by_rank)]
        return sorted(lines, key=lambda line: self._position(line.text))

    def _position_of(self, text: str) -> tuple[int, tuple[str, ...]]:
        rank = self._rank(text)
        if not (rank and self._numbered):
            return rank, ()
        # Clauses of a route map go by number, whatever their action.
        return rank, natural(text.replace(" deny ", " permit "))


class Layout:
    """A layout prints a tree as the device does, and writes statements as commands with the same indent."""

    def __init__(
        self,
        indent: str,
        orders: Mapping[str, Order],
        separator: str | None = None,
        endings: Mapping[str, str] | None = None,
    ) -> None:
        """`orders` has the order below each header, by a regular expression for its start. `$` is the top.

        A `separator` is printed above each section that is inside another. With `endings`, each section is closed by
        the line for its header's first word, or else by `exit`.
        """
        self._indent, self._separator, self._endings = indent, separator, endings
        self._headers, self._orders = Order(*orders), (None, *orders.values())

    def ordered(self, parent: Line) -> list[Line]:
        """Return the lines directly under a section in the order in which they are printed."""
        if len(parent.children) < 2:
            return parent.children
        order = self._orders[self._headers.rank(parent.text)]
        return order.sorted(parent.children) if order else parent.children

    def sort(self, root: Line) -> None:
        """Put a whole tree into the order in which it is printed."""
        for line in root.walk():
            if line.children:
                line.children = self.ordered(line)

    def write(self, line: Line, rows: list[str], depth: int = 0) -> None:
        """Append the rows of a line and of all below it."""
        rows.append(self._indent * depth + line.text)
        rows += line.body
        if not line.children:
            return
        indent = self._indent * (depth + 1)
        for child in self.ordered(line):
            if not (child.children or child.body):
                rows.append(indent + child.text)
                continue
            if child.children and self._separator:
                rows.append(indent + self._separator)
            self.write(child, rows, depth + 1)
        if self._endings is not None:
            rows.append(self._indent * depth + self._endings.get(line.text.split()[0], "exit"))

    def script(self, statements: Iterable[Statement]) -> list[str]:
        """Turn statements into commands, entering and leaving their sections on the way.

        Every section is left with `exit`, as `vlan 10` means one thing under `router bgp` and another outside.
        """
        indent = self._indent
        commands: list[str] = []
        inside: tuple[str, ...] = ()
        for path, text in [*statements, Statement(())]:
            while inside != path[: len(inside)]:
                commands.append(f"{indent * len(inside)}exit")
                inside = inside[:-1]
            commands += (f"{indent * depth}{path[depth]}" for depth in range(len(inside), len(path)))
            inside = path
            if text:
                commands.append(f"{indent * len(path)}{text}")
        return commands
