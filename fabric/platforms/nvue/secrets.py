"""Keeping passwords, keys and SNMP communities out of snapshots and reports, in both forms of a config."""

import re
from collections.abc import Iterable

from fabric.platforms.nvue import paths, text
from fabric.platforms.nvue.text import Statement, Words
from fabric.platforms.secrets import REMOVED, before_secret

_SECRET_FOLLOWS = re.compile(
    r"(?:[\w-]*-)?(?:secret|password|passphrase|key|token|psk)s?|readonly-community(?:-v6)?|auth-(?:md5|sha\w*)"
    r"|encrypt-\w+"
)
_REMARK = re.compile(r"""(?:[^'"#]++|'[^']*+'|"[^"]*+")*+(?=#)""")


def public(words: Words, understood: int) -> int:
    """How many words may be shown. Those that are understood all may, so a tenant can be called `secret`."""
    for index in range(understood, len(words)):
        # A snippet is free text for any file.
        if _SECRET_FOLLOWS.fullmatch(words[index]) or (index == 3 and words[:3] == ("system", "config", "snippet")):
            return index + 1
        if re.search(r"://[^/\s]*@", words[index]):
            return index
    return len(words)


def scrub(config: str) -> str:
    rows, read = config.split("\n"), text.read(config)
    shapes = paths.shapes(statement.words for statement in read.statements)
    unread = range(read.broken[1] if not read.is_yaml else 1, len(rows) + 1) if read.broken else ()
    _scrub_below_secrets(rows, unread if read.is_yaml else ())
    quoted = {number for each in read.statements for number in range(each.lines[0] + 1, each.last + 1)}
    remarks = ((number, _REMARK.match(row)) for number, row in enumerate(rows, 1) if "#" in row)
    starts = {number: found.end() for number, found in remarks if found and (read.is_yaml or number not in quoted)}
    for number, start in (starts | dict.fromkeys((*read.strays, *unread), 0)).items():
        row = rows[number - 1]
        if (kept := row[:start] + _before_secret(row[start:])) != row and not row.endswith(REMOVED):
            rows[number - 1] = f"{kept} {REMOVED}"
    for statement in read.statements:
        shown = public(statement.words, shapes[statement.words].end)
        if shown < len(statement.words):
            (_scrub_yaml if read.is_yaml else _scrub_command)(rows, statement, shown)
    return "\n".join(rows)


def _scrub_below_secrets(rows: list[str], numbers: Iterable[int]) -> None:
    """For YAML that cannot be read: all that is indented under the key of a secret."""
    depth = None
    for number in numbers:
        row = rows[number - 1]
        indent = len(row) - len(row.lstrip())
        if depth is not None and (indent > depth or not row.strip()):
            rows[number - 1] = ""
        else:
            key = row.strip().partition(":")[0]
            depth = indent if _SECRET_FOLLOWS.fullmatch(key) or key == "snippet" else None


def _before_secret(row: str) -> str:
    """For text whose structure is not known."""
    found = re.search(rf"(?<![\w-])(?:{_SECRET_FOLLOWS.pattern}):?(?= )", row)
    return before_secret(row[: found.end()] if found else row)


def shown_row(row: str) -> str:
    return _before_secret(row.strip())


def _scrub_command(rows: list[str], statement: Statement, shown: int) -> None:
    first = statement.lines[0]
    rows[first - 1] = f"{text.command(statement.verb, statement.words[:shown])} {REMOVED}"
    rows[first : statement.last] = [""] * (statement.last - first)


def _scrub_yaml(rows: list[str], statement: Statement, shown: int) -> None:
    """The last key that may be shown gets a placeholder for its value, and the lines of that value are emptied."""
    first = statement.lines[shown - 1]
    key = re.search(rf"""{re.escape(statement.words[shown - 1])}['"]?\s*:""", rows[first - 1])
    head = rows[first - 1][: key.end()] if key else rows[first - 1].partition(":")[0] + ":"
    rows[first - 1] = f"{head} {REMOVED}" + "}" * (head.count("{") - head.count("}"))
    rows[first : statement.last] = [""] * (statement.last - first)
