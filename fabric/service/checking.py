"""One check of the whole fabric, recorded. The server's schedule and `verify --record` both come here."""

import hashlib
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from fabric import api
from fabric.collect.parallel import Progress, silent
from fabric.collect.parsing import digest_of
from fabric.collect.snapshot import Folders, Snapshot
from fabric.errors import InputError, Problem
from fabric.findings.report import Report
from fabric.findings.rules import Rule
from fabric.intent.design import Design
from fabric.report import grid
from fabric.service import holdings
from fabric.service.rechecking import Memory
from fabric.store import verdicts
from fabric.store.database import Store, now
from fabric.store.verdicts import Check, Observation

# These differ from check to check, or grow with the tenants, and the history has them in other places.
_NOT_IN_THE_DOCUMENT = ("snapshot", "intent", "tenants", "services", "scope")


class Judged(NamedTuple):
    """A check with all that it worked out, of which the history keeps only a part."""

    design: Design
    report: Report
    # None for a pass that a later check had overtaken.
    check: Check | None


def run(
    store: Store,
    root: Path,
    trigger: str,
    max_age: timedelta,
    snapshot: Folders | None = None,
    progress: Progress = silent,
    memory: Memory | None = None,
) -> Judged:
    """Verify the devices, or a snapshot, and record the verdict. `memory` has what the last check worked out.

    If the devices cannot be judged, as when the intent has errors, that is recorded as unproven and raised.
    """
    began = now()
    try:
        design = memory.load(root) if memory else api.load(root)
        read = api.read(design, snapshot, progress)
        report = memory.judge(design, read) if memory else api.judge(design, read)
    except Exception as error:
        if snapshot is None:
            verdicts.append(store, _no_verdict(began, trigger, error), max_age)
        raise
    time = began if snapshot is None else _time_of(store, report)
    document = {key: value for key, value in report.to_json().items() if key not in _NOT_IN_THE_DOCUMENT}
    # What the pages draw the matrices from.
    document["grids"] = grid.grids(report)
    grounds = _digest(read), str(report.provenance.intent)
    seen = Observation(time, report.verdict, trigger, *grounds, document, *holdings.standings_of(design, report))
    # A checkout that is behind lacks the newer tenants, in its lock too.
    is_behind = any(finding.rule == Rule.STALE_LOCK for finding in report.findings)
    seen = seen._replace(unjudged=None if is_behind else design.departed)
    return Judged(design, report, verdicts.append(store, seen, max_age))


def _no_verdict(began: datetime, trigger: str, error: Exception) -> Observation:
    # The text of any other error might quote a device.
    cause = str(error) if isinstance(error, InputError) else f"an unexpected {type(error).__name__}"
    document = {"verdict": "unproven", "planes": {}, "findings": [], "error": cause}
    return Observation(began, "unproven", trigger, "", "", document, verdicts.UNKNOWN, None)


def _time_of(store: Store, report: Report) -> datetime:
    """A verdict on a snapshot counts from when its devices were read."""
    time, last = report.provenance.first_read, verdicts.latest(store)
    if time is None or time > now():
        cause = "the snapshot does not say when its devices were read, or names a time to come"
    # A manifest's times are whole seconds.
    elif last and time < last.time.replace(microsecond=0):
        cause = "the history has a newer verdict than this snapshot"
    else:
        return max(time, last.time) if last else time
    raise InputError(Problem("--record", None, cause, "record a fresh snapshot from `fabctl collect`"))


def _digest(snapshot: Snapshot) -> str:
    """The SHA-256 of what was read from each device."""
    digest = hashlib.sha256()
    for reading in sorted(snapshot.readings, key=lambda reading: reading.name):
        digest.update(digest_of(reading.capture, reading.name).encode())
    return digest.hexdigest()
