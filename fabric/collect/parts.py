"""The folders of a snapshot, which is one folder or several parts, and which part speaks for each device."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fabric.collect import discovery, manifest
from fabric.collect.discovery import Contents
from fabric.collect.manifest import Listed, Manifest
from fabric.errors import InputError, Problem
from fabric.files import read_bytes
from fabric.findings.grounds import Skipped
from fabric.intent.hostlist import MAX_HOSTS
from fabric.model.text import counted

_NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Part:
    """One folder of a snapshot, with its manifest if it has one."""

    folder: Path
    manifest: Manifest | None
    contents: Contents

    @property
    def configs(self) -> dict[str, Path]:
        return self.contents.configs

    @property
    def names(self) -> set[str]:
        """The devices that it has a file, a flaw or an entry of."""
        return {*self.configs, *self.contents.flaws, *(self.manifest.devices if self.manifest else ())}

    def listed(self, name: str) -> Listed | None:
        """Return a device's entry in the manifest, if there is one."""
        return self.manifest.devices.get(name) if self.manifest else None

    def files(self, name: str) -> dict[str, bytes]:
        """A device's files by their path in the folder, with its config first. A folder is as an empty file."""
        config, show = self.configs.get(name), self.contents.shown.get(name)
        paths = self.contents.bundles.get(config, [config]) if config else []
        if show:
            paths = paths + sorted(path for path in show.glob("[!.]*") if not os.path.isdir(path))
        files = {}
        for path in paths:
            if path.name == "interfaces.d" and os.path.isdir(path):
                files[f"{self.relative(path)}/"] = b""
            else:
                files[self.relative(path)] = read_bytes(path, self.relative(path))
        return files

    def bundle(self, name: str) -> tuple[str, int] | None:
        """Where a device's config is a folder, return its path with a slash, and how many of the files are its."""
        config = self.configs[name]
        if config not in self.contents.bundles:
            return None
        return f"{self.relative(config) or '.'}/", len(self.contents.bundles[config])

    def relative(self, path: Path) -> str:
        """A file's path as evidence gives it."""
        return "/".join(path.parts[len(self.folder.parts) :])

    def copies(self, name: str) -> list["Part"]:
        """Return this part, and for each further file of the device a part with that file as its only config."""
        others, bundles = self.contents.copies.get(name, ()), self.contents.bundles
        return [self, *(replace(self, contents=Contents({name: path}, bundles=bundles)) for path in others)]

    def rank(self, name: str) -> tuple[bool, bool, datetime, str]:
        """Return a sort key: the part that has the device's config ranks highest, and of several such the latest."""
        if listed := self.listed(name):
            return name in self.configs, not listed.skipped, listed.moment or _NEVER, listed.run or ""
        return name in self.configs, True, _NEVER, ""


def find(
    folders: Sequence[Path], devices: Collection[str] = (), addresses: Mapping[str, str] | None = None
) -> list[Part]:
    """Return the parts that these folders hold.

    A folder stands for its own configs, and for each snapshot in it. `devices` are those of an inventory,
    and `addresses` has what each is reached by.
    """
    if not folders:
        raise InputError(Problem("snapshot", None, "no folder is named", "name a snapshot, or its parts"))
    found: dict[Path, Part] = {}
    for folder in folders:
        if not folder.is_dir():
            remedy = "name a snapshot or a folder of configs"
            raise InputError(Problem(str(folder), None, "there is no such folder", remedy))
        own = _open(folder, devices, addresses)
        inner = [_open(path, devices, addresses) for path in sorted(own.contents.snapshots)]
        for part in inner or [own]:
            if not part.names:
                remedy = "put one config for each device in configs/<device>.cfg, or use `fabctl collect --out DIR`"
                raise InputError(Problem(str(part.folder), None, "the folder holds no configs", remedy))
        for part in (*inner, own):
            found.setdefault(part.folder.resolve(), part)
    return list(found.values())


def _open(folder: Path, devices: Collection[str], addresses: Mapping[str, str] | None) -> Part:
    return Part(folder, manifest.read(folder), discovery.search(folder, devices, addresses))


def skipped(parts: Sequence[Part]) -> tuple[Skipped, ...]:
    """Return the files that were not read. With several parts, each path starts with its part's folder."""
    if len(parts) == 1:
        return tuple(parts[0].contents.skipped)
    found: list[Skipped] = []
    for part in parts:
        found += (Skipped(f"{part.folder}/{path}", reason) for path, reason in part.contents.skipped)
    return tuple(found)


def holders(parts: Sequence[Part]) -> dict[str, list[Part]]:
    """Return, for each device, the parts that know of it. The first speaks for it."""
    found: dict[str, list[Part]] = {}
    for part in parts:
        for name in part.names:
            found.setdefault(name, []).append(part)
    if len(found) > MAX_HOSTS:
        cause = f"the snapshot has more than {MAX_HOSTS:,} devices"
        raise InputError(Problem(str(parts[0].folder), None, cause, "check the path"))
    if len(parts) > 1:
        for name, known in found.items():
            known.sort(key=lambda part: part.rank(name), reverse=True)
    return found


def window(parts: Sequence[Part]) -> int:
    """Return how many minutes apart the parts may have been read, by the strictest of their manifests."""
    return min((part.manifest.within_minutes for part in parts if part.manifest), default=manifest.USUAL_MINUTES)


def speakers(held: Mapping[str, list[Part]]) -> dict[str, Listed]:
    """Return each device's entry from the part that speaks for it.

    An older manifest names no run, and all its devices are of one.
    """
    entries = {}
    for name, (part, *_) in held.items():
        if listed := part.listed(name):
            entries[name] = listed if listed.run or listed.skipped else listed.model_copy(update={"run": _run(part)})
    return entries


def _run(part: Part) -> str:
    return manifest.checksum(os.fsencode(part.folder.resolve()))[:12]


def stale(entries: Mapping[str, Listed], minutes: int) -> Iterator[tuple[str, str]]:
    """Yield the devices that were read too long before the others, or under another lock, each with the reason."""
    read = {name: listed for name, listed in entries.items() if listed.status == "ok"}
    if len({listed.run for listed in read.values()}) < 2:
        return
    moments = {name: listed.moment or _NEVER for name, listed in read.items()}
    last = max(read, key=lambda name: (moments[name], read[name].run or "", name))
    newest = read[last]
    for name, listed in read.items():
        if listed.run == newest.run:
            continue
        if moments[last] - moments[name] > timedelta(minutes=minutes) or moments[name] is _NEVER:
            yield name, f"read at {listed.time}, more than {counted(minutes, 'minute')} before {last} at {newest.time}"
        elif listed.lock and newest.lock and listed.lock != newest.lock:
            yield name, f"read under another allocations.lock than {last}: a push came between, or a checkout is behind"
