"""The run that a report file speaks for: which command, on what, and when."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from fabric.errors import InputError
from fabric.files import read_text

# Every report file has this near its start, so that a run can tell one from a file that is someone's own.
MARK = "fabctl report, format 1"


@dataclass(frozen=True, slots=True)
class Run:
    command: str
    # What the operator calls the fabric.
    name: str = ""
    scope: tuple[str, ...] = ()
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    from_files: bool = False
    # When the first device was read, if that is known.
    read: datetime | None = None

    @property
    def audited(self) -> bool:
        return self.command == "audit"

    @property
    def program(self) -> str:
        return f"fabctl {version('fabctl')}"


def collected(snapshot: Path) -> datetime | None:
    """A new verdict on an old snapshot must not look fresh, so reports carry the manifest's oldest time."""
    try:
        devices = json.loads(read_text(snapshot / "manifest.json"))["devices"].values()
        return min(datetime.fromisoformat(device["time"]).astimezone(UTC) for device in devices if device["time"])
    except (InputError, LookupError, TypeError, ValueError, OverflowError):
        return None
