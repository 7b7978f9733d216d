"""The journal: one file for each change, to which a line is added before each step.

A change that has not ended has a second file beside it, `.open`, with what undoing needs.
"""

import fcntl
import getpass
import json
import logging
import os
import secrets
import socket
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from fabric.errors import InputError, Problem
from fabric.files import read_bytes, write_atomically, write_text
from fabric.intent.location import STATE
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

    path: Path
    records: list[Record]

    @property
    def number(self) -> int:
        return int(self.path.stem)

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
    def companion(self) -> Path:
        """The file that exists while the change is half done."""
        return self.path.with_suffix(".open")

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
        self.companion.unlink(missing_ok=True)

    def add(self, record: Record) -> None:
        """Write a record through to the disk."""
        line = json.dumps({"format": FORMAT, **record.model_dump(exclude_defaults=True)}) + "\n"
        if not self.records:
            write_atomically(self.path, line)
        else:
            _append(self.path, line.encode())
        self.records.append(record)
        log.info(
            "Journal %s: %s %s", self.number, record.event, record.action or record.status or listed(record.devices)
        )


def _append(path: Path, line: bytes) -> None:
    try:
        with path.open("r+b") as stream:
            # A line that a full disk or a crash cut short was never acted on.
            stream.seek(stream.read().rfind(b"\n") + 1)
            stream.truncate()
            stream.write(line)
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        cause = f"cannot write the journal: {error.strerror}"
        raise InputError(Problem(str(path), None, cause, "check the folder's rights and its free space")) from None


def now() -> str:
    """Return the time as a journal writes it, in UTC."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def operator() -> str:
    """Return who runs this command: FABCTL_OPERATOR, or else user@host."""
    if named := os.environ.get("FABCTL_OPERATOR"):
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


def _paths(root: Path, suffix: str) -> list[Path]:
    found = (path for path in (root / STATE / "journal").glob(f"*{suffix}") if path.stem.isdecimal())
    return sorted(found, key=lambda path: int(path.stem))


def new(root: Path) -> Journal:
    """Return the journal for the next change. It has no file until its first record."""
    last = max((int(path.stem) for path in _paths(root, ".jsonl")), default=0)
    return Journal(root / STATE / "journal" / f"{last + 1:06}.jsonl", [])


def _read(path: Path) -> Journal:
    records = []
    remedy = "restore the file; or move it away, run `fabctl verify`, and push what that shows"
    for number, line in enumerate(read_bytes(path).split(b"\n")[:-1], 1):
        try:
            data = json.loads(line)
            if data["format"] != FORMAT:
                cause = f"format {data['format']} is not one that this release reads"
                raise InputError(Problem(str(path), number, cause, "upgrade fabctl"))
            records.append(Record.model_validate(data))
        except (ValueError, ValidationError, KeyError, TypeError, RecursionError):
            raise InputError(Problem(str(path), number, "this is not a line that fabctl wrote", remedy)) from None
    if not records or not records[0].action:
        raise InputError(Problem(str(path), 1, "the journal lacks its first line", remedy))
    return Journal(path, records)


def history(root: Path, after: int = 0) -> list[Journal]:
    """Read the journals whose number is above `after`, the oldest first."""
    return [_read(path) for path in _paths(root, ".jsonl") if int(path.stem) > after]


def newest(root: Path, limit: int, before: int | None = None) -> list[Journal]:
    """Read the last journals whose number is below `before`, the newest first."""
    paths = [path for path in _paths(root, ".jsonl") if before is None or int(path.stem) < before]
    return [_read(path) for path in reversed(paths[-limit:])]


def unfinished(root: Path) -> list[Journal]:
    """Read the journals of the changes that are half done."""
    paths = (path.with_suffix(".jsonl") for path in _paths(root, ".open"))
    return [journal for journal in map(_read, filter(Path.exists, paths)) if journal.status is None]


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
    """Keep other changes out of this inventory's folder.

    The system frees the lock when its process ends, however that happens.
    """
    path = root / STATE / "push.lock"
    if not path.exists():
        write_text(path, "")
    with path.open("a") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            remedy = "wait for it; `fabctl history` shows whose it is"
            raise InputError(Problem(str(path), None, "another push runs from this folder", remedy)) from None
        yield


def is_busy(root: Path) -> bool:
    """Return whether a change may be running from this folder now."""
    try:
        with alone(root):
            return False
    except (InputError, OSError):
        return True
