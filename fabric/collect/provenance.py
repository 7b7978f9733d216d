"""Saying in a report when its devices were read, which intent it was held against, and what was skipped."""

import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from fabric.collect.manifest import moment_of
from fabric.collect.snapshot import Snapshot
from fabric.findings.grounds import Assumption, Provenance, Revision, Trust
from fabric.findings.report import Report
from fabric.intent import cabling, inventory, lock, provider

_INTENT = (inventory.FILE, cabling.FILE, lock.FILE, provider.FILE, "tenants", "services")
_COMMIT = "# branch.oid "


def stamp(report: Report, snapshot: Snapshot, intent: inventory.Inventory | None = None) -> Report:
    """Add to a report when its devices were read, and which intent they were held against.

    A new verdict on an old snapshot must not look fresh, so it carries the times of the devices and not its own.
    """
    read = [reading for reading in snapshot.readings if reading.capture]
    moments = [_in_utc(reading.time) for reading in read]
    known = sorted(filter(None, moments))
    first, last = (known[0], known[-1]) if known and all(moments) else (None, None)
    assumptions = list(report.assumptions)
    if undated := tuple(reading.name for reading in read if not reading.time):
        assumptions.append(Assumption(Trust.NO_MANIFEST, undated))
    revision = Revision(intent.digest, *_commit(intent.root)) if intent else None
    return replace(report, assumptions=assumptions, provenance=Provenance(first, last, revision, snapshot.skipped))


def _in_utc(time: str) -> datetime | None:
    moment = moment_of(time)
    try:
        return moment and moment.astimezone(UTC)
    except OverflowError:
        return None


def _commit(root: Path) -> tuple[str | None, bool]:
    """The commit that an inventory is checked out from, if any, and whether the intent differs from it."""
    if not any((folder / ".git").exists() for folder in (root.resolve(), *root.resolve().parents)):
        return None, False
    status = ["status", "--porcelain=v2", "--branch", "--untracked-files=normal", "--ignored", "--", *_INTENT]
    try:
        done = subprocess.run(["git", "--no-optional-locks", *status], cwd=root, capture_output=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return None, False
    first, *rest = done.stdout.decode(errors="replace").splitlines() or [""]
    if not first.startswith(_COMMIT) or first.endswith("(initial)"):
        return None, False
    return first.removeprefix(_COMMIT), any(not line.startswith("#") for line in rest)
