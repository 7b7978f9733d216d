"""What a server keeps from one check to the next, so that the work follows what has changed.

Every check still reads every device and every file of the inventory. Only their content decides what is reused.
"""

import hashlib
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from pathlib import Path

from fabric import api
from fabric.collect import provenance
from fabric.collect.parsing import parse_all
from fabric.collect.snapshot import Reading, Snapshot
from fabric.errors import InputError
from fabric.files import read_bytes
from fabric.findings.report import Report
from fabric.intent.design import Design
from fabric.model.device import Device
from fabric.verifier import verdict


@dataclass(slots=True)
class _Parsed:
    digest: str
    config: str
    device: Device


@dataclass(slots=True)
class Memory:
    """The design, the parsed devices and the verdict of the last check."""

    _loaded: tuple[str, Design] | None = None
    _parsed: dict[str, _Parsed] = field(default_factory=dict)
    _judged: tuple[Design, Report] | None = None

    def load(self, root: Path) -> Design:
        """Return the design, and load it anew if a file or the day is another. Raises InputError."""
        files = _digest_of_inventory(root)
        if self._loaded and self._loaded[0] == files:
            return self._loaded[1]
        self._loaded, design = None, api.load(root)
        if files and files == _digest_of_inventory(root):
            self._loaded = files, design
        return design

    def judge(self, design: Design, snapshot: Snapshot) -> Report:
        """Return what `api.judge` would. The analysis runs only if the design or a parsed device is another."""
        devices = self._devices(snapshot.readings)
        if not (self._judged and self._judged[0] is design and _same_objects(self._judged[1].devices, devices)):
            self._judged = None
            self._judged = design, verdict.verify(design, devices)
        return provenance.stamp(self._judged[1], snapshot, design.inventory)

    def _devices(self, readings: list[Reading]) -> list[Device]:
        digests = {reading.name: reading.digest() for reading in readings}
        earlier = self._parsed
        parsed = {name: earlier[name] for name in digests if name in earlier and earlier[name].digest == digests[name]}
        changed = [reading for reading in readings if reading.name not in parsed]
        for reading, device in zip(changed, parse_all(changed), strict=True):
            config, old = reading.capture.config if reading.capture else "", earlier.get(reading.name)
            # Live state has ages and counters, which parsing drops.
            if old and old.config == config and _same_switch(old.device, device):
                device = old.device
            parsed[reading.name] = _Parsed(digests[reading.name], config, device)
        self._parsed = parsed
        return [parsed[reading.name].device for reading in readings]


def _same_objects(old: list[Device], new: list[Device]) -> bool:
    return list(map(id, old)) == list(map(id, new))


def _same_switch(old: Device, new: Device) -> bool:
    return old.kind == "switch" and old == new and _unmasked(old) == _unmasked(new)


def _unmasked(device: Device) -> list[str]:
    """Lines compare by what a report may quote, and `vouch` goes by all of them."""
    return [source.for_vouching for source in chain(device.unparsed, *device.facts.values())]


def _digest_of_inventory(root: Path) -> str | None:
    """Of the files that loading may read, and of the day, by which IDs rest. None if a file cannot be read."""
    digest = hashlib.sha256(date.today().isoformat().encode())
    patterns = ("*", "tenants/*", "tenants/*/*", "services/*", "services/*/*")
    for path in sorted(chain.from_iterable(map(root.glob, patterns)), key=str):
        if path.suffix.lower() in (".yaml", ".yml", ".csv", ".lock") and not path.name.startswith("."):
            try:
                data = read_bytes(path)
            except InputError:
                return None
            digest.update(ascii((str(path), len(data))).encode() + data)
    return digest.hexdigest()
