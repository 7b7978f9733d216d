"""The journal: a record of each change, to which a line is added before each step.

Until a change has ended, what undoing needs is kept beside it. `journal_storage` has where both are kept.
"""

import getpass
import json
import logging
import os
import secrets
import socket
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from fabric.deploy import journal_storage
from fabric.deploy.journal_storage import Storage
from fabric.errors import InputError, Problem
from fabric.model.text import listed

log = logging.getLogger(__name__)

FORMAT = 1
Action = Literal["push", "rollback", "quarantine", "sanitised"]
# All but `kept` and `undone` are written before the devices are asked.
Mark = Literal["load", "commit", "confirm", "kept", "save", "undo", "undone"]
_STANDING = {
    "commit": "may have stage {}, unconfirmed",
    "confirm": "may have stage {}",
    "kept": "has stage {}",
    "undo": "may still have stage {}",
}
# For whom this thread works, while it holds the push lock across several steps.
_acting_for: ContextVar[str | None] = ContextVar("acting_for", default=None)


class Record(BaseModel):
    """One line of a journal: the beginning of an attempt, a step on some devices, or the end."""

    format: int = FORMAT
    event: Literal["begin", "end"] | Mark
    time: str
    # Stages count on from one attempt to the next, so those that take away are even.
    stage: int = 0
    devices: list[str] = []
    token: str = ""
    # Of `begin`, which each command that works on the change writes.
    action: Action | None = None
    by: str = ""
    revision: str = ""
    # Of the lock that a push writes.
    serial: int = 0
    owners: list[str] = []
    # Those of the owners that the push removes.
    removes: list[str] = []
    hosts: list[str] = []
    text: str = ""
    plan: str = ""
    gains: list[str] = []
    losses: list[str] = []
    commands: list[dict[str, list[str]]] = []
    # Of `end`.
    status: str = ""
    reasons: list[str] = []


@dataclass(frozen=True, slots=True)
class Journal:
    """The record of one change, from which another process can finish or undo it."""

    storage: Storage
    number: int
    records: list[Record]

    @property
    def first(self) -> Record:
        return self.records[0]

    @property
    def begins(self) -> list[Record]:
        """The first record of each attempt."""
        return [record for record in self.records if record.event == "begin"]

    @property
    def owners(self) -> set[str]:
        """The tenants and services of every attempt."""
        return set(chain.from_iterable(record.owners for record in self.begins))

    @property
    def removes(self) -> set[str]:
        """The owners that the change removes."""
        return set(chain.from_iterable(record.removes for record in self.begins))

    @property
    def status(self) -> str | None:
        """How the change ended, or None until it has."""
        return self.records[-1].status or None

    @property
    def undo_text(self) -> str | None:
        """What undoing needs. It is kept while the change is half done."""
        return self.storage.undo(self.number)

    def keep_for_undoing(self, text: str) -> None:
        """Store what undoing needs, by which the change counts as half done until it ends."""
        self.storage.keep_undo(self.number, text)

    def marks(self) -> dict[tuple[int, str], Mark]:
        """Return the last step that was written for each stage and device."""
        marks: dict[tuple[int, str], Mark] = {}
        for record in self.records:
            if record.event != "begin" and record.event != "end" and record.event != "save":
                for name in record.devices:
                    marks[record.stage, name] = record.event
        return marks

    def standing(self) -> dict[str, str]:
        """Say in words where each device that has changed, or may have, stands."""
        marks = sorted(self.marks().items())
        return {name: _STANDING[mark].format(stage % 2 + 1) for (stage, name), mark in marks if mark in _STANDING}

    def had(self, *events: Mark, stage: int | None = None) -> set[str]:
        """Return the devices for which one of these steps was written, in one stage or in any."""
        devices: set[str] = set()
        for record in self.records:
            if record.event in events and stage in (None, record.stage):
                devices.update(record.devices)
        return devices

    def tokens(self, device: str) -> list[str]:
        """Return the names of the commits that this change may have made on a device."""
        return [record.token for record in self.records if record.token and device in record.devices]

    def mark(self, event: Mark, stage: int, devices: Iterable[str]) -> str:
        """Write a step for some devices, and return the name of the commit that may follow."""
        token = secrets.token_hex(8) if event in ("load", "undo") else ""
        if names := list(devices):
            self.add(Record(event=event, time=now(), stage=stage, devices=names, token=token))
        return token

    def end(self, status: str, reasons: Iterable[str] = ()) -> None:
        """Write how the change ended, after which it is no longer half done."""
        self.add(Record(event="end", time=now(), status=status, reasons=list(reasons)))
        self.storage.keep_undo(self.number, None)

    def add(self, record: Record) -> None:
        """Write a record through to the disk."""
        line = json.dumps({"format": FORMAT, **record.model_dump(exclude_defaults=True)})
        self.storage.add(self.number, len(self.records), line)
        self.records.append(record)
        log.info(
            "Journal %s: %s %s", self.number, record.event, record.action or record.status or listed(record.devices)
        )


def now() -> str:
    """Return the time as a journal writes it, in UTC."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def operator() -> str:
    """Return who runs this command: the author of a server's job, FABCTL_OPERATOR, or else user@host."""
    if named := _acting_for.get() or os.environ.get("FABCTL_OPERATOR"):
        return named
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"


def _revision(root: Path) -> str:
    """The inventory's commit, if it is in git."""
    if any((folder / ".git").exists() for folder in (root.resolve(), *root.resolve().parents)):
        with suppress(OSError, subprocess.SubprocessError):
            asked = ["git", "-C", str(root), "rev-parse", "--short=12", "HEAD"]
            return subprocess.run(asked, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    return ""


def beginning(
    root: Path, action: Action, owners: Iterable[str] = (), text: str = "", hosts: Iterable[str] = ()
) -> Record:
    """Return the record that begins an attempt, with who makes it and from which commit."""
    record = Record(event="begin", time=now(), action=action, by=operator(), revision=_revision(root))
    record.owners, record.hosts, record.text = sorted(set(owners)), list(hosts), text
    return record


def new(root: Path) -> Journal:
    """Return the journal for the next change. Nothing is stored until its first record."""
    storage = journal_storage.of(root)
    return Journal(storage, max(storage.numbers(), default=0) + 1, [])


def _read(storage: Storage, numbers: Sequence[int]) -> list[Journal]:
    return [Journal(storage, number, _parse(lines, storage.place(number))) for number, lines in storage.lines(numbers)]


def _parse(lines: list[bytes], place: str) -> list[Record]:
    records = []
    remedy = "restore the file; or move it away, run `fabctl verify`, and push what that shows"
    for number, line in enumerate(lines, 1):
        try:
            data = json.loads(line)
            if data["format"] != FORMAT:
                cause = f"format {data['format']} is not one that this release reads"
                raise InputError(Problem(place, number, cause, "upgrade fabctl"))
            records.append(Record.model_validate(data))
        except (ValueError, ValidationError, KeyError, TypeError, RecursionError):
            raise InputError(Problem(place, number, "this is not a line that fabctl wrote", remedy)) from None
    if not records or not records[0].action:
        raise InputError(Problem(place, 1, "the journal lacks its first line", remedy))
    return records


def history(root: Path, after: int = 0) -> list[Journal]:
    """Read the journals whose number is above `after`, the oldest first."""
    storage = journal_storage.of(root)
    return _read(storage, [number for number in storage.numbers() if number > after])


def newest(root: Path, limit: int, before: int | None = None) -> list[Journal]:
    """Read the last journals whose number is below `before`, the newest first."""
    storage = journal_storage.of(root)
    numbers = [number for number in reversed(storage.numbers()) if before is None or number < before]
    return _read(storage, numbers[:limit])


def unfinished(root: Path) -> list[Journal]:
    """Read the journals of the changes that are half done."""
    storage = journal_storage.of(root)
    return [journal for journal in _read(storage, storage.with_undo()) if journal.status is None]


def unfinished_push(root: Path) -> Journal | None:
    """Return the journal of the push that is half done, if there is one."""
    return next((journal for journal in unfinished(root) if journal.first.action == "push"), None)


def end_quarantines(root: Path, superseded: Callable[[str], bool], apart_from: int | None = None) -> None:
    """End the quarantines that are half done, and whose hosts a later change has dealt with."""
    for journal in unfinished(root):
        if (
            journal.first.action == "quarantine"
            and journal.number != apart_from
            and all(map(superseded, journal.first.hosts))
        ):
            journal.end("superseded")


@contextmanager
def alone(root: Path) -> Iterator[None]:
    """Keep other changes out: those from this folder or, with a shared database, from any machine. Raises Busy."""
    if _acting_for.get():
        yield
        return
    with journal_storage.of(root).alone():
        yield


@contextmanager
def on_behalf_of(root: Path, author: str) -> Iterator[None]:
    """Hold the push lock across all that this thread does in the block, and record that as the author's."""
    with alone(root):
        earlier = _acting_for.set(author)
        try:
            yield
        finally:
            _acting_for.reset(earlier)


def is_busy(root: Path) -> bool:
    """Return whether a change may be running now."""
    try:
        with alone(root):
            return False
    except (InputError, OSError):
        return True
