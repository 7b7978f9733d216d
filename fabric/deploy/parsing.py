"""Parsing a whole fabric. Each call of ttp costs as much as some dozen lines, so devices share their calls."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from fabric import platforms
from fabric.deploy.snapshot import Reading
from fabric.model.device import Device

_BATCH = 32
# In characters. A larger config gains nothing, and may be beyond what is parsed at all.
_LARGEST = 200_000


@runtime_checkable
class ReadsAhead(Protocol):
    def read_ahead(self, configs: Sequence[str]) -> None:
        """These are parsed next. It changes no result."""


def parse_all(readings: Sequence[Reading]) -> list[Device]:
    devices: list[Device] = []
    for start in range(0, len(readings), _BATCH):
        batch = readings[start : start + _BATCH]
        configs = defaultdict(list)
        for reading in batch:
            if reading.platform and reading.capture and len(reading.capture.config) <= _LARGEST:
                configs[reading.platform].append(reading.capture.config)
        for platform, texts in configs.items():
            if isinstance(parser := platforms.parser(platform), ReadsAhead):
                parser.read_ahead(texts)
        devices += (reading.parse() for reading in batch)
    return devices
