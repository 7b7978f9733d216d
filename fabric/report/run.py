"""The run that a report file speaks for: which command, on what, and when."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from fabric.deploy import manifest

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


def collected(parts: Iterable[Path]) -> datetime | None:
    """A new verdict on an old snapshot must not look fresh, so reports carry the manifests' oldest time."""
    manifests = [manifest.read(folder) for folder in parts]
    if not all(manifests):
        return None
    moments = (device.moment for found in manifests if found for device in found.devices.values())
    try:
        return min((moment.astimezone(UTC) for moment in moments if moment), default=None)
    except OverflowError:
        return None
