"""An indented config as a tree of lines."""

import re
from collections.abc import Callable

from fabric.platforms.grammar import Line

MAX_DEPTH = 16

# What a terminal adds around a pasted config.
_ECHO = re.compile(r"[\w.-]+[#>] ?(?:(?:sh|term|en)[\w -]*)?")
_PAGER = re.compile(r" ?--More-- ?(?:\x1b\[[0-9;]*[A-Za-z]|\x08+(?: +\x08+)?)*")


def read(config: str, opens_text: Callable[[list[str], int], bool] | None = None, comments: str = "!") -> list[Line]:
    """The top-level lines. Comments and blank lines are left out.

    `opens_text` says, by its words and indent, whether a line is followed by free text up to `EOF`.
    """
    top: list[Line] = []
    open_lines: list[tuple[int, Line]] = []
    rows = enumerate(config.split("\n"), 1)
    for number, row in rows:
        if "--More--" in row:
            row = _PAGER.sub("", row)
        words = row.split()
        if not words or words[0][0] in comments:
            continue
        line = Line(number, " ".join(words))
        indent = len(row) - len(row.lstrip())
        if opens_text and opens_text(words, indent):
            body = []
            for _, text in rows:
                body.append(text)
                if text.strip() == "EOF":
                    break
            line.body = tuple(body)
        elif indent == 0 and ("#" in words[0] or ">" in words[0]) and _ECHO.fullmatch(line.text):
            continue
        while open_lines and (open_lines[-1][0] >= indent or len(open_lines) > MAX_DEPTH):
            open_lines.pop()
        (open_lines[-1][1].children if open_lines else top).append(line)
        open_lines.append((indent, line))
    return top
