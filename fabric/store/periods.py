"""The history as periods: stretches of time with one verdict, and the gaps between them."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, func, select, union

from fabric.store.database import Store, now
from fabric.store.standings import Standing
from fabric.store.tables import from_millis, standings, to_millis, verdicts
from fabric.store.verdicts import REMOVED, UNJUDGED, common_part, own_part


@dataclass(frozen=True, slots=True)
class Period:
    """A stretch of time. In a gap no check was in force, or none judged the tenant.

    It ends at the next check that says something else. The change came at some time after `last_check`.
    """

    start: datetime
    end: datetime
    verdict: Literal["pass", "fail", "unproven", "gap"]
    # The tenant's own. For the whole fabric, and in a gap, it is None.
    standing: Standing | None = None
    checks: int = 0
    last_check: datetime | None = None


def between(
    store: Store, since: datetime, until: datetime, tenant: str | None = None, most: int | None = None
) -> list[Period]:
    """Cover a time with periods, the oldest first: those of the fabric, or of one tenant. The future is left out.

    With `most`, only the first so many are returned. The cost grows with the number of changes, not of checks.
    """
    until = min(until, now())
    periods: list[Period] = []
    reached = since
    with store.read() as connection:
        for period in _checked(connection, since, until, tenant):
            period = replace(period, start=max(period.start, since), end=min(period.end, until))
            # A failure that the next check replaced in the same instant still shows.
            if period.end <= since or period.end < period.start:
                continue
            if reached < period.start:
                periods.append(Period(reached, period.start, "gap"))
            if periods and (periods[-1].verdict, periods[-1].standing) == (period.verdict, period.standing):
                earlier = periods.pop()
                period = replace(period, start=earlier.start, checks=earlier.checks + period.checks)
            periods.append(period)
            reached = period.end
            if most is not None and len(periods) > most:
                break
    if reached < until:
        periods.append(Period(reached, until, "gap"))
    return periods[:most]


def _last_until(connection: Connection, moment: datetime) -> int:
    query = select(verdicts.c.id).where(verdicts.c.time <= to_millis(moment))
    return connection.scalar(query.order_by(verdicts.c.time.desc(), verdicts.c.id.desc()).limit(1)) or 0


def _checked(connection: Connection, since: datetime, until: datetime, tenant: str | None) -> Iterator[Period]:
    first, last = _last_until(connection, since), _last_until(connection, until)
    own = select(standings.c.verdict, standings.c.own).where(standings.c.tenant == tenant)
    changes = connection.execute(own.order_by(standings.c.verdict)).all()
    numbers = [number for number, _ in changes]

    @cache
    def standing_of(common: str, own: str) -> Standing:
        return common_part(connection, common).with_own(own_part(own))

    for opening, closing, end in _runs(connection, first, last, tenant):
        period = Period(from_millis(opening.time), from_millis(end), opening.verdict)
        if tenant is not None:
            position = bisect_right(numbers, opening.id)
            if not position or changes[position - 1].own in (REMOVED, UNJUDGED):
                continue
            standing = standing_of(opening.common, changes[position - 1].own)
            period = replace(period, verdict=standing.verdict, standing=standing)
        yield replace(period, checks=closing.id - opening.id + 1, last_check=from_millis(closing.time))


def _runs(
    connection: Connection, first: int, last: int, tenant: str | None
) -> Iterator[tuple[Row[Any], Row[Any], int]]:
    """Yield the first and the last check of each run that says the same with no gap, and when the run ends."""
    check = verdicts.c
    starts = union(
        select(check.id).where(check.begins == 1, check.id.between(first, last)),
        select(standings.c.verdict).where(standings.c.tenant == tenant, standings.c.verdict.between(first, last)),
        select(func.min(check.id)).where(check.id >= first),
    ).subquery()

    def rows(condition: ColumnElement[bool]) -> list[Row[Any]]:
        columns = select(check.id, check.time, check.expires, check.verdict, check.common)
        return list(connection.execute(columns.where(condition, check.id.between(first, last)).order_by(check.id)))

    openings = rows(check.id.in_(select(starts.c[0])))
    closings = {row.id: row for row in (*rows(check.id.in_(select(starts.c[0] - 1))), *rows(check.id == last))}
    for opening, following in zip(openings, [*openings[1:], None], strict=False):
        # Where the row before is missing, the history was altered, and only the first check counts.
        closing = closings.get(following.id - 1 if following else last, opening)
        yield opening, closing, min(closing.expires, following.time) if following else closing.expires
