"""A device's live state by file name. Routing tables are most of a snapshot, so large files are not held as text."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fabric.collect.manifest import checksum
from fabric.errors import InputError, Problem
from fabric.files import decode, read_bytes

# In characters.
LARGE = 8192


class Stowed(NamedTuple):
    """A large text: the checksum and the length of its bytes, and how to get it back."""

    checksum: str
    size: int
    load: Callable[[], str]


class LiveFiles(Mapping[str, str]):
    """Texts by name. A large one is unpacked, or read from its file, each time that it is asked for."""

    def __init__(self, held: Mapping[str, str | Stowed]) -> None:
        self.held = {name: stow(text) if isinstance(text, str) else text for name, text in held.items()}

    def __getitem__(self, name: str) -> str:
        text = self.held[name]
        return text if isinstance(text, str) else text.load()

    def __contains__(self, name: object) -> bool:
        return name in self.held

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)


def stow(text: str) -> str | Stowed:
    """Compress a text if it is large."""
    if len(text) < LARGE:
        return text
    data = text.encode(errors="surrogatepass")
    return Stowed(checksum(data), len(data), partial(_unpack, zlib.compress(data, 1)))


def left_on_disk(path: Path, data: bytes, known_checksum: str) -> str | Stowed:
    """Return the text of a file that holds `data`, or if that is large, how to read it again."""
    if len(data) < LARGE:
        return decode(data)
    return Stowed(known_checksum, len(data), partial(_read_again, path.absolute(), known_checksum))


def checksums(show: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return each file's name and checksum, without unpacking any."""
    return [
        (name, checksum(text.encode(errors="surrogatepass")) if isinstance(text, str) else text.checksum)
        for name, text in _held(show).items()
    ]


def size(show: Mapping[str, str]) -> int:
    """Return the length of all the files together."""
    return sum(len(text) if isinstance(text, str) else text.size for text in _held(show).values())


def _held(show: Mapping[str, str]) -> Mapping[str, str | Stowed]:
    return show.held if isinstance(show, LiveFiles) else show


def _unpack(packed: bytes) -> str:
    return zlib.decompress(packed).decode(errors="surrogatepass")


def _read_again(path: Path, expected: str) -> str:
    data = read_bytes(path)
    if checksum(data) != expected:
        raise InputError(Problem(str(path), None, "it changed while it was read", "wait until `collect` has ended"))
    return decode(data)
