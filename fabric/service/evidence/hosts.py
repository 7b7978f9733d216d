"""The journal's records of sanitising that belong in one tenant's evidence."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from fabric.deploy.journal import Journal, Record
from fabric.intent.custody import REMOVED
from fabric.intent.lock import CHORES, Chore
from fabric.model.text import natural
from fabric.service.evidence.document import Sanitising
from fabric.store.periods import Period


class _Entry(NamedTuple):
    time: datetime
    record: Record
    done: list[Chore]
    powered_off: bool
    note: str


def arrivals(periods: Iterable[Period]) -> dict[str, list[datetime]]:
    """Return each host that the tenant had, with the times at which a check first found it there."""
    found: dict[str, list[datetime]] = defaultdict(list)
    had: tuple[str, ...] = ()
    for period in periods:
        if period.standing and period.standing.hosts != had:
            for host in set(period.standing.hosts).difference(had):
                found[host].append(period.start)
            had = period.standing.hosts
    return found


def records(
    journals: Iterable[Journal], tenant: str, periods: list[Period], masked: Callable[[str], str]
) -> list[Sanitising]:
    """List what was done to each host before the tenant got it, and in the time of `periods` after it gave it up."""
    if not periods:
        return []
    came, entries = arrivals(periods), list(_entries(journals))
    # The journal's times are whole seconds.
    since, until = periods[0].start.replace(microsecond=0), periods[-1].end
    last_check = max((period.last_check for period in periods if period.last_check), default=since)
    found: list[Sanitising] = []
    earlier: dict[str, list[_Entry]] = defaultdict(list)
    for entry in entries:
        # A removed tenant of this name is this one only if no check has seen it since.
        names = {tenant, tenant + REMOVED} if entry.time >= last_check.replace(microsecond=0) else {tenant}
        is_alone = names.issuperset(entry.record.owners)
        for host in entry.record.hosts:
            if host in came and not is_alone:
                earlier[host].append(entry)
            is_own = not names.isdisjoint(entry.record.owners) and (is_alone or host in came)
            if is_own and since <= entry.time <= until and not _comes_after(came.get(host, []), entry, is_alone):
                found.append(_shown(entry, host, masked, after=True, with_note=is_alone))
    for host, of_host in earlier.items():
        wanted = {id(entry): entry for entry in _last_before(of_host, came[host])}
        found += (_shown(entry, host, masked, after=False, with_note=False) for entry in wanted.values())
    return sorted(found, key=lambda record: (record.time, natural(record.host)))


def _comes_after(times: list[datetime], entry: _Entry, is_alone: bool) -> bool:
    """One record may be for hosts that two tenants swap. It does not say which was whose."""
    return not is_alone and all(time >= entry.time for time in times)


def _entries(journals: Iterable[Journal]) -> Iterator[_Entry]:
    for journal in journals:
        if journal.first.action == "sanitised" and journal.status == "recorded":
            what, _, note = journal.first.text.partition(": ")
            remarks = what.split(", ")
            done = [chore for chore in CHORES if chore in remarks]
            time = datetime.fromisoformat(journal.first.time)
            yield _Entry(time, journal.first, done, "while powered off" in remarks, note)


def _last_before(entries: list[_Entry], times: list[datetime]) -> Iterator[_Entry]:
    """Older records of a host are about tenants before the last, and would tell how often it changed hands."""
    for time in times:
        last: dict[Chore, _Entry] = {}
        for entry in entries:
            if entry.time <= time:
                last |= dict.fromkeys(entry.done, entry)
        yield from last.values()


def _shown(entry: _Entry, host: str, masked: Callable[[str], str], after: bool, with_note: bool) -> Sanitising:
    return Sanitising(
        host=masked(host),
        when="after" if after else "before",
        time=entry.time,
        done=entry.done,
        powered_off=entry.powered_off,
        by=masked(entry.record.by),
        note=masked(entry.note) if with_note else "",
    )
