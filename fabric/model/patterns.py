"""The operator's own regular expressions. They are written as for Python's `re`, and run with a time limit."""

import re
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING

from fabric.errors import InputError, Problem

if TYPE_CHECKING:
    import regex

# For one line. A pattern that does not backtrack takes microseconds.
SECONDS = 1.0
# The engine writes a counted repeat out in memory.
_MOST_REPEATS = 100_000
_COUNT = re.compile(r"(\)?)\{([0-9]+)(?:,[0-9]*)?\}")
# To `re` these are plain text. The engine would take `{e}` for a fuzzy match, and `[:alpha:]` for a class.
_PLAIN_IN_RE = re.compile(r"(\\N\{[^}]*\}|\\.)|(\{(?![0-9,]*\})|(?<=\[):)")


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> "regex.Pattern[str]":
    """Compile a pattern, or raise ValueError with the reason."""
    import regex

    counts = _COUNT.findall(pattern)
    try:
        re.compile(pattern)
        of_groups = prod(int(count) or 1 for after_group, count in counts if after_group)
        if of_groups * max((int(count) for after_group, count in counts if not after_group), default=1) > _MOST_REPEATS:
            raise ValueError(f"it asks for more than {_MOST_REPEATS:,} repeats")
        return regex.compile(_PLAIN_IN_RE.sub(lambda found: found[1] or f"\\{found[2]}", pattern), regex.VERSION0)
    except (re.error, regex.error, OverflowError, RecursionError) as error:
        raise ValueError(str(error)) from None


def matches(pattern: str, text: str) -> bool:
    """Say whether the pattern matches the whole text. One that takes too long raises InputError."""
    try:
        return _compiled(pattern).fullmatch(text, timeout=SECONDS) is not None
    except ValueError as error:
        raise InputError(
            Problem("vouch", None, f"the pattern {pattern!r} cannot be used: {error}", "simplify it")
        ) from None
    except TimeoutError:
        cause = f"the pattern {pattern!r} takes more than {SECONDS:g} s on one line"
        remedy = "leave out repeats within repeats: write `[\\w ]+` for `(\\w+ ?)+`"
        raise InputError(Problem("vouch", None, cause, remedy)) from None
