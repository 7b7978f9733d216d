"""Where the journal and the push lock are kept: in the inventory's folder, or in the database that machines share."""

import fcntl
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fabric.errors import InputError, Problem
from fabric.files import read_bytes, read_text, write_atomically, write_text
from fabric.intent.location import STATE
from fabric.store import Busy, shared_url


class Storage(Protocol):
    """Keeps each change's lines by its number and, until the change has ended, what undoing it needs."""

    def place(self, number: int, of_undo: bool = False) -> str:
        """Say, for an error, where a change's lines are, or what undoing needs."""

    def numbers(self) -> list[int]:
        """List the changes that have a line, in order."""

    def with_undo(self) -> list[int]:
        """List those of them for which undoing is kept, in order."""

    def lines(self, numbers: Sequence[int]) -> Iterator[tuple[int, list[bytes]]]:
        """Yield each of these changes with its whole lines."""

    def add(self, number: int, position: int, line: str) -> None:
        """Write a line through to the disk."""

    def undo(self, number: int) -> str | None:
        """Return what undoing needs, if it is kept."""

    def keep_undo(self, number: int, text: str | None) -> None:
        """Replace what undoing needs, or with None drop it."""

    def alone(self) -> AbstractContextManager[None]:
        """Hold the push lock, or raise Busy. It is freed when its process ends, however that happens."""


@dataclass(frozen=True, slots=True)
class Folder:
    """One file for each change. A change that has not ended has a second beside it, `.open`."""

    root: Path

    def path(self, number: int, of_undo: bool = False) -> Path:
        """Return the file of a change's lines, or of what undoing needs."""
        return self.root / STATE / "journal" / f"{number:06}.{'open' if of_undo else 'jsonl'}"

    def place(self, number: int, of_undo: bool = False) -> str:
        return str(self.path(number, of_undo))

    def _numbers(self, suffix: str) -> list[int]:
        paths = (self.root / STATE / "journal").glob(f"*.{suffix}")
        return sorted(int(path.stem) for path in paths if path.stem.isdecimal())

    def numbers(self) -> list[int]:
        return self._numbers("jsonl")

    def with_undo(self) -> list[int]:
        return [number for number in self._numbers("open") if self.path(number).exists()]

    def lines(self, numbers: Sequence[int]) -> Iterator[tuple[int, list[bytes]]]:
        for number in numbers:
            yield number, read_bytes(self.path(number)).split(b"\n")[:-1]

    def add(self, number: int, position: int, line: str) -> None:
        if position:
            _append(self.path(number), f"{line}\n".encode())
        else:
            write_atomically(self.path(number), f"{line}\n")

    def undo(self, number: int) -> str | None:
        path = self.path(number, of_undo=True)
        return read_text(path) if path.exists() else None

    def keep_undo(self, number: int, text: str | None) -> None:
        if text is None:
            self.path(number, of_undo=True).unlink(missing_ok=True)
        else:
            write_atomically(self.path(number, of_undo=True), text)

    @contextmanager
    def alone(self) -> Iterator[None]:
        path = self.root / STATE / "push.lock"
        with locked_file(path) as is_ours:
            if not is_ours:
                remedy = "wait for it; `fabctl history` shows whose it is"
                raise Busy(Problem(str(path), None, "another push runs from this folder", remedy))
            yield


@contextmanager
def locked_file(path: Path) -> Iterator[bool]:
    """Try to lock a file, and give whether that worked."""
    if not path.exists():
        write_text(path, "")
    with path.open("a") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = True
        except BlockingIOError:
            is_ours = False
        yield is_ours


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


def of(root: Path) -> Storage:
    """Return an inventory's storage. A shared database first takes over the journals that the folder has."""
    folder = Folder(root)
    if not (url := shared_url()):
        return folder
    from fabric.store import journals

    shared = journals.at(url)
    if folder.numbers():
        with folder.alone(), shared.alone():
            for number, lines in folder.lines(folder.numbers()):
                origin = hashlib.sha256(b"\n".join([b"%d" % number, *lines])).hexdigest()
                texts = [line.decode(errors="replace").replace("\0", "\ufffd") for line in lines or [b""]]
                _set_aside(folder, number, shared.take_over(origin, texts, folder.undo(number)))
    return shared


def _set_aside(folder: Folder, number: int, new_number: int) -> None:
    path = folder.path(number)
    (path.parent / "moved").mkdir(exist_ok=True)
    path.rename(path.parent / "moved" / folder.path(new_number).name)
    folder.keep_undo(number, None)
