"""The history of verdicts: one row for each check, chained to the one before by a hash."""

import hashlib
import json
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, and_, func, insert, select

from fabric.errors import Problem
from fabric.findings.rules import Verdict
from fabric.store.database import Store, Unavailable, now
from fabric.store.standings import Standing
from fabric.store.tables import documents, from_millis, standings, to_millis, verdicts

# Stands for a standing whose document is missing or damaged, and for a check that ended with no report.
UNKNOWN = Standing(verdict="unproven")
# What a row of `standings` has in place of a tenant's own part: it is gone; or it is not, and was not judged.
REMOVED, UNJUDGED = "", "-"
# How far the clocks of two machines that record checks may differ.
_SKEW = timedelta(minutes=1)


class Observation(NamedTuple):
    """What one check found, before it is recorded."""

    # When it began to read the devices.
    time: datetime
    verdict: Verdict
    trigger: str
    snapshot: str
    intent: str
    report: dict[str, Any]
    common: Standing
    # None where it could not tell which tenants there are.
    own: Mapping[str, Standing] | None
    # Those that `own` lacks though they were not removed, as when only the file is gone. None stands for all.
    unjudged: Collection[str] | None = ()


@dataclass(frozen=True, slots=True)
class Check:
    """One recorded check. `report` and `common` are the digests of its documents."""

    id: int
    time: datetime
    expires: datetime
    verdict: Verdict
    trigger: str
    snapshot: str
    intent: str
    report: str
    common: str
    hash: str

    @property
    def is_stale(self) -> bool:
        """Whether it is too old to count, or is dated ahead by a clock that was wrong."""
        return not self.time - _SKEW <= now() < self.expires


def shown(verdict: Verdict, stale: bool) -> Verdict:
    """A pass that has grown old proves nothing. A failure stands until a check clears it."""
    return "unproven" if stale and verdict == "pass" else verdict


def _check(row: Row[Any]) -> Check:
    times = from_millis(row.time), from_millis(row.expires)
    return Check(row.id, *times, row.verdict, row.trigger, row.snapshot, row.intent, row.report, row.common, row.hash)


def link(previous: str, values: Sequence[Any]) -> str:
    """Return the hash of a row of `verdicts`, from the hash of the row before and its other columns."""
    return hashlib.sha256((previous + "\n%s" * len(values) % tuple(values)).encode(errors="replace")).hexdigest()


def digest_of_changes(changes: Iterable[tuple[str, str]]) -> str:
    """Return what a row of `verdicts` keeps of its rows in `standings`, which are given as tenant and own part."""
    rows = sorted(changes)
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest() if rows else ""


def keep(connection: Connection, document: Any) -> str:
    """Store a document unless it is there, and return its digest."""
    content = zlib.compress(json.dumps(document).encode())
    digest = hashlib.sha256(content).hexdigest()
    if connection.scalar(select(documents.c.digest).where(documents.c.digest == digest)) is None:
        connection.execute(insert(documents).values(digest=digest, content=content))
    return digest


def _document(connection: Connection, digest: str) -> Any:
    content = connection.scalar(select(documents.c.content).where(documents.c.digest == digest))
    if not isinstance(content, bytes) or hashlib.sha256(content).hexdigest() != digest:
        return None
    return json.loads(zlib.decompress(content))


def common_part(connection: Connection, digest: str) -> Standing:
    """Return what held for every tenant in a check."""
    document = _document(connection, digest)
    return UNKNOWN if document is None else own_part(json.dumps(document))


@lru_cache(maxsize=16384)
def own_part(text: str) -> Standing:
    """Parse a row of `standings`."""
    try:
        return Standing.model_validate_json(text)
    except ValueError:
        return UNKNOWN


def _own_parts(connection: Connection, check: int, tenant: str | None = None) -> dict[str, str]:
    rows = standings.c
    last = select(rows.tenant, func.max(rows.verdict).label("verdict")).where(rows.verdict <= check)
    if tenant is not None:
        last = last.where(rows.tenant == tenant)
    newest = last.group_by(rows.tenant).subquery()
    same = and_(rows.tenant == newest.c.tenant, rows.verdict == newest.c.verdict)
    found = connection.execute(select(rows.tenant, rows.own).join(newest, same).where(rows.own != REMOVED))
    return dict(found.all())


def _changes(connection: Connection, last: int, seen: Observation) -> dict[str, str]:
    if seen.own is None:
        return {}
    before = _own_parts(connection, last)
    texts = {name: standing.model_dump_json(exclude_defaults=True) for name, standing in seen.own.items()}
    for name in before.keys() - texts.keys():
        texts[name] = UNJUDGED if seen.unjudged is None or name in seen.unjudged else REMOVED
    return {name: text for name, text in texts.items() if before.get(name) != text}


def append(store: Store, seen: Observation, max_age: timedelta) -> Check | None:
    """Record a check, which counts for `max_age` at most.

    Time never runs back in the history. If a check that began later was recorded first, a pass is dropped, and None
    is returned; any other verdict takes the later time.
    """
    with store.write() as connection:
        last = connection.execute(select(verdicts).order_by(verdicts.c.id.desc()).limit(1)).first()
        time, expires = to_millis(seen.time), to_millis(seen.time + max_age)
        if last and time < last.time:
            if seen.verdict == "pass":
                return None
            time, expires = last.time, max(expires, last.expires)
        number = last.id + 1 if last else 1
        report, common = keep(connection, seen.report), keep(connection, seen.common.model_dump(mode="json"))
        changes = _changes(connection, number, seen)
        begins = not last or last.expires < time or (last.verdict, last.common) != (seen.verdict, common)
        values = [number, time, expires, seen.verdict, seen.trigger, seen.snapshot, seen.intent, report, common]
        values += digest_of_changes(changes.items()), int(begins)
        row = (*values, link(last.hash if last else "", values))
        if changes:
            rows = [{"tenant": name, "verdict": number, "own": own} for name, own in changes.items()]
            connection.execute(insert(standings), rows)
        return _check(connection.execute(insert(verdicts).values(row).returning(*verdicts.c)).one())


def newest(store: Store, limit: int, before: int | None = None) -> list[Check]:
    """List checks, the newest first."""
    query = select(verdicts).order_by(verdicts.c.id.desc()).limit(limit)
    with store.read() as connection:
        rows = connection.execute(query if before is None else query.where(verdicts.c.id < before))
        return [_check(row) for row in rows.all()]


def latest(store: Store) -> Check | None:
    """Return the last check, which may be stale."""
    return next(iter(newest(store, 1)), None)


def get(store: Store, number: int) -> Check | None:
    """Return a check by its number."""
    return next((check for check in newest(store, 1, number + 1) if check.id == number), None)


def at(store: Store, moment: datetime) -> Check | None:
    """Return the last check that had begun by some time."""
    query = select(verdicts).where(verdicts.c.time <= to_millis(moment))
    with store.read() as connection:
        row = connection.execute(query.order_by(verdicts.c.time.desc(), verdicts.c.id.desc()).limit(1)).first()
    return _check(row) if row else None


def report_of(store: Store, check: Check) -> dict[str, Any]:
    """Return a check's findings and grounds, with the keys of `verify --json`. They name every tenant."""
    with store.read() as connection:
        report: dict[str, Any] | None = _document(connection, check.report)
    if report is None:
        cause = f"the findings of check {check.id} are missing, or were altered"
        raise Unavailable(Problem(store.name, None, cause, "restore the database from a backup"))
    return report


def standings_at(store: Store, check: Check, tenant: str | None = None) -> dict[str, Standing]:
    """Return the standing of each tenant and service in a check, or of one. Those that it did not judge are lacking."""
    with store.read() as connection:
        common, parts = common_part(connection, check.common), _own_parts(connection, check.id, tenant)
    whole = {text: common.with_own(own_part(text)) for text in set(parts.values())}
    return {name: whole[text] for name, text in parts.items() if text != UNJUDGED}


@lru_cache(maxsize=2)
def verdicts_at(store: Store, check: Check) -> Mapping[str, Verdict]:
    """Return each tenant's verdict in a check. Lists and metrics ask for the last one again and again."""
    return {name: standing.verdict for name, standing in standings_at(store, check).items()}


def has_judged(store: Store, tenant: str) -> bool:
    """Return whether any check has had a tenant of this name."""
    with store.read() as connection:
        return connection.scalar(select(standings.c.verdict).where(standings.c.tenant == tenant).limit(1)) is not None


def last_removed(store: Store, tenant: str, before: datetime | None = None) -> datetime | None:
    """Return when a check last found a tenant of this name gone. All before that is another tenant's."""
    gone = select(standings.c.verdict).where(standings.c.tenant == tenant, standings.c.own == REMOVED)
    query = select(func.max(verdicts.c.time)).where(verdicts.c.id.in_(gone))
    with store.read() as connection:
        time = connection.scalar(query if before is None else query.where(verdicts.c.time <= to_millis(before)))
    return None if time is None else from_millis(time)
