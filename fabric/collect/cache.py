"""Parsed switches on disk, so that one whose capture has not changed is not parsed again.

Whoever can write an entry can forge a pass. So the cache is in a folder that is the user's alone, and never in an
inventory or a snapshot, which others hand in.
"""

import hashlib
import logging
import os
import re
import stat
import sys
import tempfile
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from fabric.errors import InputError
from fabric.files import read_bytes

log = logging.getLogger(__name__)

FORMAT = 1
_KEPT_SECONDS = 30 * 24 * 3600
_OURS = re.compile(r"[0-9a-f]{32}\.parsed.*")
_SEAL_BYTES = hashlib.sha256().digest_size


class ParseCache:
    """One entry for each switch of an inventory. It counts only if its seal fits the capture, the code and itself."""

    def __init__(self, folder: Path, inventory: Path) -> None:
        self._folder, self._inventory = folder, inventory

    def get(self, name: str, digest: str) -> str | None:
        """Return the text that was stored for a capture with this digest, or None."""
        try:
            entry = read_bytes(self._path(name))
        except InputError:
            return None
        seal, packed = entry[:_SEAL_BYTES], entry[_SEAL_BYTES:]
        return zlib.decompress(packed).decode() if seal == _seal(digest, packed) else None

    def put(self, name: str, digest: str, text: str) -> None:
        """Store a text in place of the switch's last. A disk that is full or read-only only costs time."""
        path, packed = self._path(name), zlib.compress(text.encode(), 1)
        with suppress(OSError):
            handle, scratch = tempfile.mkstemp(dir=self._folder, prefix=path.name)
            try:
                with os.fdopen(handle, "wb") as stream:
                    stream.write(_seal(digest, packed) + packed)
                os.replace(scratch, path)
            except BaseException:
                os.unlink(scratch)
                raise

    def _path(self, name: str) -> Path:
        whose = ascii((str(self._inventory), name)).encode()
        return self._folder / f"{hashlib.sha256(whose).hexdigest()[:32]}.parsed"


def open_for(inventory: Path, snapshots: Iterable[Path] = ()) -> ParseCache | None:
    """Return the user's cache for an inventory, or None if there is no safe place for it."""
    try:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        named = home / "fabctl" / f"parsed-{FORMAT}"
        folder = named.resolve()
        for given in (inventory, *snapshots):
            if (
                not home.is_absolute()
                or folder.is_relative_to(given.resolve())
                or named.is_relative_to(given.absolute())
            ):
                log.info("Using no cache, as %s may lie in a folder that is being judged", named)
                return None
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if status.st_uid != os.getuid() or stat.S_IMODE(status.st_mode) & 0o077:
            log.warning("Using no cache, as others have rights to %s. Delete that folder.", folder)
            return None
        _remove_old(folder)
    except (OSError, RuntimeError) as error:
        log.info("Using no cache: %s", error)
        return None
    return ParseCache(folder, inventory.resolve())


def _remove_old(folder: Path) -> None:
    oldest = time.time() - _KEPT_SECONDS
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if _OURS.fullmatch(entry.name) and entry.stat().st_mtime < oldest:
                    os.unlink(entry)


def _seal(digest: str, packed: bytes) -> bytes:
    return hashlib.sha256(code_digest() + digest.encode() + packed).digest()


@cache
def code_digest() -> bytes:
    """The SHA-256 of all that a parser's answer depends on but its input: fabctl's files, and the versions in use."""
    versions = [FORMAT, sys.version, *map(metadata.version, ("fabctl", "ttp", "PyYAML"))]
    digest, package = hashlib.sha256(ascii(versions).encode()), Path(__file__).parents[1]
    for folder, below, names in os.walk(package):
        below[:] = sorted(name for name in below if name != "__pycache__")
        for name in sorted(names):
            data = Path(folder, name).read_bytes()
            digest.update(ascii((name, len(data))).encode() + data)
    return digest.digest()
