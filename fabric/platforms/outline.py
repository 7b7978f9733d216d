"""An indented config as a tree of lines."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from fabric.platforms.grammar import Line

MAX_DEPTH = 16

# What a terminal adds around a pasted config.
_ECHO = re.compile(r"[\w.-]+[#>] ?(?:(?:sh|term|en)[\w -]*)?")
_PAGER = re.compile(r" ?--More-- ?(?:\x1b\[[0-9;]*[A-Za-z]|\x08+(?: +\x08+)?)*")


OpensText = Callable[[list[str], int], bool]


def read(config: str, opens_text: OpensText | None = None, comments: str = "!") -> list[Line]:
    """The top-level lines. Comments and blank lines are left out.

    `opens_text` says, by its words and indent, whether a line is followed by free text up to `EOF`.
    """
    top: list[Line] = []
    # The indent and the children of each line that is open, below an entry for the top.
    indents, levels = [-1], [top]
    read_row = _row_reader(opens_text, comments)
    rows = enumerate(config.split("\n"), 1)
    for number, row in rows:
        if (found := read_row(row)) is None:
            continue
        text, indent, has_body = found
        line = Line(number, text, [])
        if has_body:
            body = []
            for _, text in rows:
                body.append(text)
                if text.strip() == "EOF":
                    break
            line.body = tuple(body)
        while indents[-1] >= indent or len(indents) > MAX_DEPTH + 1:
            indents.pop()
            levels.pop()
        levels[-1].append(line)
        indents.append(indent)
        levels.append(line.children)
    return top


@cache
def _row_reader(opens_text: OpensText | None, comments: str) -> Callable[[str], tuple[str, int, bool] | None]:
    """Most rows are on many devices, and these then share one text."""

    @lru_cache(maxsize=65536)
    def read_row(row: str) -> tuple[str, int, bool] | None:
        """The text, the indent, and whether free text follows."""
        if "--More--" in row:
            row = _PAGER.sub("", row)
        words = row.split()
        if not words or words[0][0] in comments:
            return None
        text, indent = " ".join(words), len(row) - len(row.lstrip())
        if opens_text and opens_text(words, indent):
            return text, indent, True
        if indent == 0 and ("#" in words[0] or ">" in words[0]) and _ECHO.fullmatch(text):
            return None
        return text, indent, False

    return read_row


class Statement(NamedTuple):
    """A line inside the sections of `path`. With no text, the innermost section itself."""

    path: tuple[str, ...]
    text: str | None = None


def script(ordered: Iterable[Statement], indent: str = "   ") -> list[str]:
    """Every section is left with `exit`: `vlan 10` means one thing under `router bgp` and another outside."""
    commands: list[str] = []
    inside: tuple[str, ...] = ()
    for path, text in [*ordered, Statement(())]:
        while inside != path[: len(inside)]:
            commands.append(f"{indent * len(inside)}exit")
            inside = inside[:-1]
        commands += (f"{indent * depth}{path[depth]}" for depth in range(len(inside), len(path)))
        inside = path
        if text:
            commands.append(f"{indent * len(path)}{text}")
    return commands
