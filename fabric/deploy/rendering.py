"""Writing rendered configs into a folder that may also have files of someone's own."""

import hashlib
import json
import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from fabric.errors import InputError, Problem
from fabric.files import read_bytes, read_text, stored_json, write_atomically

RECORD = ".fabctl-render.json"
FORMAT = 1


class _Record(BaseModel):
    """A mark inside each file would not do: some are JSON, and an edit would leave it there."""

    model_config = ConfigDict(extra="forbid")

    format: int
    # By path. A file has two digests while it is being replaced.
    sha256: dict[str, list[str]]


def write(folder: Path, files: dict[str, str]) -> None:
    """Write all files, by path, or none: each must be new, as it would be written, or as an earlier run left it."""
    known = _read_record(folder / RECORD)
    wanted = {name: _digest(text.encode(errors="surrogateescape")) for name, text in files.items()}
    present = {name: _digest_of(folder / name) for name in files if os.path.lexists(folder / name)}
    problems = []
    for name, digest in present.items():
        if digest != wanted[name] and digest not in known.get(name, ()):
            cause = "it was changed since `render` wrote it" if name in known else "`render` has no record of it"
            remedy = "move it away, or name another folder; nothing was written"
            problems.append(Problem(str(folder / name), None, f"it would be overwritten, and {cause}", remedy))
    if problems:
        raise InputError(*problems)
    # A run that is killed must not leave files that the next one takes for a stranger's.
    _write_record(folder, known | {name: [*known.get(name, ()), wanted[name]] for name in files})
    for name, text in files.items():
        if present.get(name) != wanted[name]:
            # The last record syncs the folder of the configs once for all of them.
            write_atomically(folder / name, text, sync_folder="/" in name)
    _write_record(folder, known | {name: [wanted[name]] for name in files})


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _digest_of(path: Path) -> str | None:
    """None for a link, a folder or a device, which `render` never makes."""
    return _digest(read_bytes(path)) if path.is_file() and not path.is_symlink() else None


def _read_record(path: Path) -> dict[str, list[str]]:
    if not os.path.lexists(path):
        return {}
    remedy = "delete it and the rendered files, or name another folder"
    try:
        return _Record.model_validate(stored_json(read_text(path), str(path), FORMAT, remedy)).sha256
    except (ValueError, RecursionError):
        raise InputError(Problem(str(path), None, "this is not a file that `render` wrote", remedy)) from None


def _write_record(folder: Path, digests: dict[str, list[str]]) -> None:
    write_atomically(
        folder / RECORD, json.dumps({"format": FORMAT, "sha256": digests}, indent=1, sort_keys=True) + "\n"
    )
