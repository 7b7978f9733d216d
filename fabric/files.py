"""Reading text as people save it, and writing it so that a crash loses nothing."""

import codecs
import json
import os
import re
import stat
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from fabric.errors import InputError, Problem

MAX_FILE_BYTES = 256 * 2**20
# Every report file has this near its start, so that a run can tell one from a file that is someone's own.
MARK = "fabctl report, format 1"

_MARKED = re.compile(rb"(?:<[!?][^\n]*\n<!--|#) " + MARK.encode())
_ESCAPE = re.compile(r"(?P<whole>\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


def read_bytes(path: Path, shown_as: str | None = None) -> bytes:
    """Read a regular file of bounded size, or raise InputError. `shown_as` is the file's name in the error."""
    try:
        status = path.stat()
        if status.st_size > MAX_FILE_BYTES:
            cause, remedy = f"the file is larger than {MAX_FILE_BYTES >> 20} MiB", "check the path"
        elif not stat.S_ISREG(status.st_mode):
            # Reading a pipe or a device may never end.
            cause, remedy = "cannot read the file: it is a folder, a pipe or a device", "check the path"
        else:
            return path.read_bytes()
    except OSError as error:
        cause, remedy = f"cannot read the file: {error.strerror}", "check the path and its rights"
    raise InputError(Problem(shown_as or str(path), None, cause, remedy))


def is_report(path: Path) -> bool:
    """Whether fabctl wrote this file as a page, JUnit or metrics."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return _MARKED.match(stream.read(200)) is not None
    return False


def characters(data: bytes) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or, failing those, Windows-1252. Line ends stay as they are."""
    # This tells the Unicode encodings apart by a BOM, or by the zero bytes of a first character in ASCII.
    # charset-normalizer would guess by language instead, and has no answer for a capture that is cut short.
    encoding = json.detect_encoding(data)
    if not encoding.startswith("utf-8"):
        return data.decode(encoding, errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")


def decode(data: bytes) -> str:
    """Decode a file, and end each line with a plain newline. A CRLF that was converted twice is still one."""
    text = characters(data)
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def decode_verbatim(data: bytes) -> str:
    """Decode a file whose every byte matters, so that writing the text gives the same bytes again."""
    return data.decode(errors="surrogateescape")


def read_text(path: Path, shown_as: str | None = None) -> str:
    """Read a text file in any encoding that `decode` takes, or raise InputError."""
    return decode(read_bytes(path, shown_as))


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, and raise ValueError for a repeated key. `json.loads` alone would keep the last."""
    if len(unique := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"{key!r} is listed twice")
    return unique


def whole_characters(document: str) -> str:
    """Replace each lone surrogate in a JSON text with U+FFFD, as no report could print it."""
    return _ESCAPE.sub(lambda found: found["whole"] or "\\ufffd", document) if "\\u" in document else document


def stored_json(text: str, file: str, version: int, remedy: str) -> Any:
    """Parse a JSON file that fabctl wrote, in format `version` or earlier. A repeated key raises ValueError."""
    try:
        data = json.loads(whole_characters(text), object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise InputError(Problem(file, error.lineno, f"not valid JSON: {error.msg}", remedy)) from None
    if isinstance(data, dict) and data.get("format", version) not in range(1, version + 1):
        cause = f"format {str(data['format'])[:20]} is not one that this release reads"
        raise InputError(Problem(file, None, cause, "upgrade fabctl"))
    return data


def write_text(path: Path, text: str) -> None:
    """Write an output that can simply be made again."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogateescape"))
    except OSError as error:
        raise _unwritable(path, error) from None


def write_atomically(path: Path, text: str, sync_folder: bool = True) -> None:
    """Replace `path` so that a reader, or a crash, sees the old content or the new.

    Without `sync_folder`, a power cut may bring the old content back.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handle, scratch = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(handle, "wb") as stream:
                stream.write(text.encode(errors="surrogateescape"))
                stream.flush()
                os.fsync(stream.fileno())
            os.chmod(scratch, path.stat().st_mode if path.exists() else 0o644)
            os.replace(scratch, path)
        except BaseException:
            os.unlink(scratch)
            raise
        if not sync_folder:
            return
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> InputError:
    cause = f"cannot write the file: {error.strerror}"
    return InputError(Problem(str(path), None, cause, "check the folder, its rights and its free space"))
