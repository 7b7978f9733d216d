"""Snapshots: `configs/<device>.cfg`, `show/<device>/` and `manifest.json`."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from os import PathLike
from pathlib import Path

from fabric import platforms
from fabric.collect import filetypes, manifest, parts
from fabric.collect.live_files import LiveFiles, Stowed, left_on_disk, stow
from fabric.collect.manifest import Listed, Manifest, checksum
from fabric.collect.parsing import digest_of, read_ahead
from fabric.collect.parts import Part
from fabric.errors import InputError, Problem
from fabric.files import characters, decode, decode_verbatim, write_text
from fabric.findings.grounds import Skipped
from fabric.model import route_groups
from fabric.model.device import Capture, Device, DeviceKind, Gap, Source
from fabric.model.text import listed as listing
from fabric.model.text import natural
from fabric.platforms.common import bundle, secrets, size_limits, terminal

log = logging.getLogger(__name__)

# A snapshot, or its parts.
Folders = str | PathLike[str] | Sequence[str | PathLike[str]]
# What a switch is called until someone names it.
_FACTORY_NAMES = ("localhost", "switch", "cumulus", "frr")


@dataclass(frozen=True, slots=True)
class Reading:
    """What we have of one device. With no capture, `gaps` says why."""

    name: str
    platform: str | None
    capture: Capture | None
    gaps: tuple[Gap, ...] = ()
    twin: bool = False
    time: str = ""
    file: str = ""

    def parse(self) -> Device:
        """Turn what was read into a device with facts. With no capture, it has only gaps."""
        file = self.file or config_file(self.name)
        if self.capture and self.platform:
            capture = replace(self.capture, modelled=True) if self.twin else self.capture
            device = size_limits.parse(self.platform, platforms.parser(self.platform), self.name, file, capture)
            route_groups.pack(device)
        else:
            device = Device(self.name, self.platform, file, kind=_kind(self.platform))
        device.gaps[:0] = self.gaps
        device.twin = self.twin
        return device

    def digest(self) -> str:
        """Return the SHA-256 of all that `parse` goes by, which leaves out the time."""
        gaps = [(flaw, flaw.source.for_vouching) for flaw in self.gaps]
        return digest_of(self.capture, self.name, self.platform, self.file, self.twin, gaps)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The devices as they were read, and what else lay in their folders."""

    readings: list[Reading]
    skipped: tuple[Skipped, ...] = ()


def _kind(platform: str | None) -> DeviceKind:
    """A device of no known platform counts as a switch that was not read."""
    return platforms.parser(platform).kind if platform and platform in platforms.readable() else "switch"


def config_file(name: str) -> str:
    """Return the path of a device's config within a snapshot."""
    return f"configs/{name}.cfg"


def gap(name: str, cause: str, detail: str, file: str | None = None) -> Gap:
    """Return a gap: a reason why a device was not read whole, which keeps the verdict from being `pass`."""
    return Gap(cause, Source(name, file or config_file(name), None, detail))


def check_writable(folder: Path) -> None:
    """Raise InputError unless the folder is new, empty or a snapshot."""
    if folder.exists() and not manifest.read(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            Problem(str(folder), None, "it is in use, and not as a snapshot", "name a new or empty folder")
        )


def write(
    folder: Path,
    readings: Iterable[Reading],
    others: Mapping[str, str] | None = None,
    lock: str | None = None,
    within: int = manifest.USUAL_MINUTES,
) -> Manifest:
    """Save readings as a snapshot, with their secrets masked.

    `others` are the devices that were not read, with their platforms. What the folder has of them stays.
    """
    check_writable(folder)
    old, run = manifest.read(folder), datetime.now(UTC).isoformat()
    files: dict[str, str | Stowed] = {}
    devices = {}
    for name, platform in (others or {}).items():
        kept = old.devices.get(name) if old else None
        devices[name] = kept if kept and kept.platform == platform else manifest.skipped(platform)
    for reading in read_ahead(readings):
        own: dict[str, str] = {}
        if reading.capture and reading.platform:
            own[config_file(reading.name)] = masked_config(reading.platform, reading.capture.config)
            shown = secrets.in_live_state(reading.capture.show)
            own |= {f"show/{reading.name}/{name}": text for name, text in shown.items()}
        files |= {file: stow(text) for file, text in own.items()}
        devices[reading.name] = Listed(
            platform=reading.platform,
            time=reading.time,
            status="failed" if reading.gaps else "ok",
            error="; ".join(flaw.source.text for flaw in reading.gaps) or None,
            twin=reading.twin,
            sha256={file: checksum(text.encode(errors="surrogateescape")) for file, text in own.items()},
            run=run,
            lock=lock,
        )
    return _store(folder, devices, LiveFiles(files), within)


def masked_config(name: str, config: str) -> str:
    """Return a config of the platform `name` as a snapshot has it: with no secret and no free text."""
    platform = platforms.collectable(name)
    scrubbed = platform.scrub(config)
    return platform.without_comments(scrubbed) if isinstance(platform, secrets.KeepsComments) else scrubbed


def _store(folder: Path, devices: dict[str, Listed], files: Mapping[str, str], within: int) -> Manifest:
    old, ordered = manifest.read(folder), {name: devices[name] for name in sorted(devices, key=natural)}
    new = Manifest(format=manifest.FORMAT, within_minutes=within, devices=ordered)
    log.info("Writing the snapshot to %s", folder)
    # The manifest goes first: a snapshot that is cut short then shows what it lacks.
    manifest.write(folder, new)
    stale: set[str] = set()
    if old:
        stale.update(*(listed.sha256 for listed in old.devices.values()))
    stale.difference_update(*(listed.sha256 for listed in devices.values()))
    if stale:
        for path in (*folder.glob("configs/*"), *folder.glob("show/*/*")):
            if path.relative_to(folder).as_posix() in stale:
                path.unlink()
    for file, text in files.items():
        write_text(folder / file, text)
    return new


def join(folder: Path, sources: Sequence[Path], within: int | None = None) -> Manifest:
    """Write parts as one snapshot. Parts that were changed or that disagree are refused, as a join would hide it."""
    check_writable(folder)
    found = parts.find(sources)
    if bare := next((part for part in found if part.names and not part.manifest), None):
        remedy = "join what `fabctl collect` wrote; give other folders to `verify` or `audit` together"
        raise InputError(Problem(str(bare.folder), None, f"it has no {manifest.FILE}", remedy))
    held, files, problems = parts.holders(found), dict[str, str | Stowed](), list[Problem]()
    for name, known in held.items():
        if copies := [part for part in known if name in part.configs or _was_read(part, name)]:
            for flaw in _merged(name, copies, None).gaps:
                cause = f"{flaw.cause}: {flaw.source.text}"
                problems.append(Problem(flaw.source.file, None, cause, f"collect {name} again, in one part only"))
            files |= {file: stow(decode_verbatim(data)) for file, data in known[0].files(name).items()}
    if problems:
        raise InputError(*problems)
    return _store(folder, parts.speakers(held), LiveFiles(files), within or parts.window(found))


def _was_read(part: Part, name: str) -> bool:
    listed = part.listed(name)
    return listed is not None and listed.status == "ok"


def read(folder: Folders, expected: Mapping[str, str] | None = None) -> list[Reading]:
    """Return the devices of a snapshot, for a caller that has no report to name skipped files in."""
    return load(folder, expected).readings


def load(
    folder: Folders, expected: Mapping[str, str] | None = None, addresses: Mapping[str, str] | None = None
) -> Snapshot:
    """Read a snapshot, its parts, or any folder of configs.

    `expected` are the devices of an inventory, with their platforms. A file may be called after one of `addresses`.
    """
    folders = [folder] if isinstance(folder, str | PathLike) else folder
    expected = expected or {}

    found = parts.find(list(map(Path, folders)), expected, addresses)
    held = parts.holders(found)
    log.info("Reading the configs in %s", ", ".join(str(part.folder) for part in found))
    stale = dict(parts.stale(parts.speakers(held), parts.window(found)))
    readings = []
    for name in sorted({*held, *expected}, key=natural):
        first, *rest = held.get(name) or found[:1]
        copies = [first, *(part for part in rest if name in part.configs or _was_read(part, name))]
        reading = _merged(name, copies, expected.get(name))
        if name in stale:
            reading = replace(reading, gaps=(*reading.gaps, gap(name, "its part is stale", stale[name])))
        readings.append(reading)
    return Snapshot(_with_hostname_clashes(readings), parts.skipped(found))


def _with_hostname_clashes(readings: list[Reading]) -> list[Reading]:
    """Of two files with one hostname, one may be an old copy that supplies a peer or a filter which is gone."""
    by_hostname: dict[str | None, list[Reading]] = defaultdict(list)
    for reading in readings:
        # A manifest, which gives the time, says which devices there are.
        if reading.capture and not reading.time:
            by_hostname[filetypes.hostname(reading.capture.config)].append(reading)
    doubts: dict[str, Gap] = {}
    for hostname, group in by_hostname.items():
        if (
            hostname
            and hostname not in _FACTORY_NAMES
            and any(_comparable(group[0]) != _comparable(other) for other in group[1:])
        ):
            detail = f"{listing(other.file for other in group)} are all {hostname}; keep the one that runs"
            doubts |= {
                other.name: gap(other.name, "two files have its hostname", detail, other.file) for other in group
            }
    return [replace(one, gaps=(*one.gaps, doubts[one.name])) if one.name in doubts else one for one in readings]


def _merged(name: str, copies: Sequence[Part], platform: str | None) -> Reading:
    """The first copy, with the gaps of all. Live state changes by the second, so only the configs must agree."""
    first, *rest = chain.from_iterable(part.copies(name) for part in copies)
    reading = _read_device(first, name, platform)
    for part in rest:
        other = _read_device(part, name, platform)
        gaps = [*reading.gaps, *other.gaps]
        if reading.capture and other.capture and _comparable(reading) != _comparable(other):
            if part.folder == first.folder:
                detail = f"{reading.file} and {other.file} differ; keep the one that runs, or audit each folder alone"
                gaps.append(gap(name, "two files disagree", detail, other.file))
            else:
                gaps.append(gap(name, "two parts disagree", f"{first.folder} and {part.folder} have other configs"))
        reading = replace(reading, gaps=tuple(dict.fromkeys(gaps)))
    return reading


def _comparable(reading: Reading) -> tuple[object, ...]:
    """NX-OS puts the time of day into a comment."""
    rows = reading.capture.config.split("\n") if reading.capture else []
    return reading.platform, reading.twin, [row for row in rows if row and not row.startswith("!Time:")]


def _read_device(part: Part, name: str, platform: str | None) -> Reading:
    listed = part.listed(name)
    twin, time = (listed.twin, listed.time) if listed else (False, "")
    if platform and listed and listed.platform and _kind(listed.platform) != _kind(platform):
        # Read as what it is, it would leave the inventory's device of that name unjudged.
        detail = f"the manifest says {listed.platform}, and fabric.yaml {platform}"
        return Reading(
            name, platform, None, (gap(name, "the snapshot has another kind of device", detail),), twin, time
        )
    platform = (listed.platform if listed else None) or platform
    gaps = [gap(name, flaw.cause, flaw.detail, flaw.file) for flaw in part.contents.flaws.get(name, ())]
    try:
        data = part.files(name)
    except InputError as error:
        problem = error.problems[0]
        gaps.append(gap(name, "a file of it cannot be read", f"{problem.file}: {problem.cause}", problem.file))
        return Reading(name, platform, None, tuple(gaps), twin, time, problem.file)
    changed = dict(_changes(listed, data)) if part.manifest else {}
    if listed and listed.skipped and name in part.configs:
        gaps.append(gap(name, "its files are of another part than the manifest", "put parts together with `join`"))
    elif listed and listed.skipped:
        gaps.append(gap(name, "no part of the snapshot has it", listed.error or ""))
    elif listed and listed.status == "failed":
        gaps.append(gap(name, "it did not answer", listed.error or "no cause was recorded"))
    elif name not in part.configs:
        gaps = gaps or [gap(name, "its config is not in the snapshot", "no such file")]
    else:
        gaps += (gap(name, cause, f"{manifest.FILE} does not match it", file) for file, cause in changed.items())
    if name not in part.configs:
        return Reading(name, platform, None, tuple(gaps), twin, time)

    def text(file: str, is_config: bool) -> str:
        # What `collect` wrote never was on a screen.
        if part.manifest and file not in changed:
            return decode(data[file])
        cleaned = terminal.clean(characters(data[file]), is_config)
        for cause, line, quoted in cleaned.flaws:
            gaps.append(Gap(cause, Source(name, file, line if quoted else None, quoted or f"at line {line}")))
        return cleaned.text

    def live_state(files: Iterable[str]) -> LiveFiles:
        held: dict[str, str | Stowed] = {}
        for file in files:
            if listed and file in listed.sha256 and file not in changed:
                held[file.rpartition("/")[2]] = left_on_disk(part.folder / file, data[file], listed.sha256[file])
            else:
                held[file.rpartition("/")[2]] = text(file, False)
        return LiveFiles(held)

    if folder := part.bundle(name):
        file, own = folder[0], list(data)[: folder[1]]
        config = bundle.join((path.removeprefix(file), text(path, True)) for path in own)
        show = live_state(path for path in data if path not in own)
        return Reading(name, platforms.OF_BUNDLES, Capture(config, show), tuple(gaps), twin, time, file)
    file, *shown = data
    known = len(gaps)
    config = text(file, True)
    platform = platform or platforms.detect(config)
    if platform is None or _kind(platform) != "switch":
        # A controller's config is the answer to some request, which any command may have made.
        del gaps[known:]
        config = text(file, False)
        platform = platform or platforms.detect(config)
    if platform is None or platform not in platforms.readable():
        detail = f"{file} is not recognised as any of: {', '.join(platforms.readable())}"
        gaps.append(gap(name, "its platform is not one that fabctl reads", detail, file))
        return Reading(name, None, None, tuple(gaps), twin, time, file)
    if platforms.parser(platform).verbatim:
        del gaps[known:]
        config = decode_verbatim(data[file])
        # Read byte for byte, a prompt would be an error in the file, and a fault of the fabric.
        if (not part.manifest or file in changed) and (line := terminal.first_prompt(characters(data[file]))):
            detail = f"line {line} is of the terminal; copy the file itself, as it is read byte for byte"
            gaps.append(gap(name, "its file is a terminal log", detail, file))
            return Reading(name, platform, None, tuple(gaps), twin, time, file)
    capture = Capture(config, live_state(shown))
    return Reading(name, platform, capture, tuple(gaps), twin, time, file)


def _changes(listed: Listed | None, data: Mapping[str, bytes]) -> Iterator[tuple[str, str]]:
    sums = listed.sha256 if listed else {}
    for file in sorted(sums.keys() | data.keys()):
        if file not in data or file not in sums:
            yield file, f"a file was {'added' if file in data else 'removed'} since collection"
        elif sums[file] != checksum(data[file]):
            cause = "a file was changed since collection"
            if sums[file] == checksum(decode(data[file]).encode()):
                cause += ", in its line ends or its encoding"
            yield file, cause
