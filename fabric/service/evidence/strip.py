"""Verdicts over time, as bars in one lane for each state. Its size does not grow with the history."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

WIDTH = 1000
# However short a failure or a gap was, it can be seen.
_NARROWEST = 8


class Bar(NamedTuple):
    """A part of the strip, in thousandths of its width."""

    left: int
    width: int
    state: str


def bars(since: datetime, until: datetime, periods: Iterable[tuple[datetime, datetime, str]]) -> list[Bar]:
    """Lay periods out. Short ones that lie close together become one bar."""
    scale = WIDTH / max((until - since).total_seconds(), 0.001)
    found = set()
    for start, end, state in periods:
        left, right = (round((time - since).total_seconds() * scale) for time in (start, end))
        if right - left > _NARROWEST:
            found.add(Bar(left, right - left, state))
        else:
            found.add(Bar(min(left - left % _NARROWEST, WIDTH - _NARROWEST), _NARROWEST, state))
    return sorted(found)
