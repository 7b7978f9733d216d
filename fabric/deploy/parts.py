"""The folders of a snapshot, which is one folder or several parts, and which part speaks for each device."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fabric import platforms
from fabric.deploy import manifest
from fabric.deploy.manifest import Listed, Manifest
from fabric.errors import InputError, Problem
from fabric.files import characters, read_bytes
from fabric.intent.hostlist import MAX_HOSTS
from fabric.model.text import counted
from fabric.platforms import terminal

_CONFIG_SUFFIXES = (".cfg", ".conf", ".config")
_NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Part:
    folder: Path
    manifest: Manifest | None
    configs: dict[str, Path]
    shown: dict[str, Path]

    @property
    def names(self) -> set[str]:
        return {*self.configs, *(self.manifest.devices if self.manifest else ())}

    def listed(self, name: str) -> Listed | None:
        return self.manifest.devices.get(name) if self.manifest else None

    def files(self, name: str) -> dict[str, bytes]:
        """A device's files by their path in the folder, with its config first."""
        config, show = self.configs.get(name), self.shown.get(name)
        paths = [config] if config else []
        paths += sorted(x for x in show.iterdir() if x.is_file() and x.name[0] != ".") if show else ()
        return {"/".join(path.parts[len(self.folder.parts) :]): read_bytes(path) for path in paths}

    def rank(self, name: str) -> tuple[bool, bool, datetime, str]:
        """The part that has the device's config ranks highest, and of several such the latest."""
        if listed := self.listed(name):
            return name in self.configs, not listed.skipped, listed.moment or _NEVER, listed.run or ""
        return name in self.configs, True, _NEVER, ""


def find(folders: Sequence[Path]) -> list[Part]:
    """A folder that holds snapshots, and is none itself, stands for all of them."""
    if not folders:
        raise InputError(Problem("snapshot", None, "no folder is named", "name a snapshot, or its parts"))
    found: dict[Path, Part] = {}
    for folder in folders:
        if not folder.is_dir():
            remedy = "name a snapshot or a folder of configs"
            raise InputError(Problem(str(folder), None, "there is no such folder", remedy))
        own, inner = _open(folder), _inner(folder)
        for part in [*inner, own] if own.names or not inner else inner:
            if not part.names:
                remedy = "put one config for each device in configs/<device>.cfg, or use `fabctl collect --out DIR`"
                raise InputError(Problem(str(part.folder), None, "the folder holds no configs", remedy))
            found.setdefault(part.folder.resolve(), part)
    return list(found.values())


def _inner(folder: Path) -> list[Part]:
    """A config that lies beside the parts is one more part, and must not stand for them all."""
    if (folder / manifest.FILE).exists() or (folder / "configs").is_dir():
        return []
    folders = [x for x in sorted(folder.iterdir()) if x.is_dir() and x.name[0] != "." and x.name != "show"]
    return list(map(_open, folders)) if any((x / manifest.FILE).exists() for x in folders) else []


def holders(parts: Sequence[Part]) -> dict[str, list[Part]]:
    """For each device, the parts that know of it. The first speaks for it."""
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
    return min((x.manifest.within_minutes for x in parts if x.manifest), default=manifest.USUAL_MINUTES)


def speakers(held: Mapping[str, list[Part]]) -> dict[str, Listed]:
    """Each device's entry. An older manifest names no run, and all its devices are of one."""
    entries = {}
    for name, (part, *_) in held.items():
        if listed := part.listed(name):
            entries[name] = listed if listed.run or listed.skipped else listed.model_copy(update={"run": _run(part)})
    return entries


def _run(part: Part) -> str:
    return manifest.checksum(os.fsencode(part.folder.resolve()))[:12]


def stale(entries: Mapping[str, Listed], minutes: int) -> Iterator[tuple[str, str]]:
    """The devices that may never have been as they are here while the others were, each with the reason."""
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


def _open(folder: Path) -> Part:
    shown = {path.name: path for path in folder.glob("show/*") if path.is_dir()}
    configs = _find_configs(folder)
    # Live state that people saved as show/LEAF1 would be passed over, and with it the leaks that only it shows.
    strays = {name.lower(): path for name, path in shown.items() if name not in configs}
    shown = {name: strays[name.lower()] for name in configs if name.lower() in strays} | shown
    return Part(folder, manifest.read(folder), configs, shown)


def _reads_as_config(path: Path) -> bool:
    return path.suffix != ".md" and bool(platforms.detect(terminal.clean(characters(read_bytes(path))).text))


def _find_configs(folder: Path) -> dict[str, Path]:
    if (folder / "configs").is_dir():
        # A link that leads nowhere is kept, to be reported and not passed over.
        paths = [path for path in (folder / "configs").rglob("*") if not path.is_dir()]
    else:
        # A flat folder may hold notes too, so a file of another suffix counts only if it reads as a config.
        files = (path for path in folder.iterdir() if not path.is_dir() and path.name != manifest.FILE)
        paths = [x for x in files if x.suffix.lower() in _CONFIG_SUFFIXES or (x.is_file() and _reads_as_config(x))]
    found: dict[str, Path] = {}
    for path in sorted(paths, key=lambda path: path.parts):
        if any(part.startswith(".") for part in path.parts[len(folder.parts) :]):
            continue
        if path.name.startswith("show") and path.parent.name != "configs" and path.parent != folder:
            name = path.parent.name
        else:
            name = path.stem if path.suffix.lower() in (*_CONFIG_SUFFIXES, ".txt", ".log") else path.name
        if name in found:
            cause = f"{found[name].name} and {path.name} are both the config of {name}"
            raise InputError(Problem(str(path), None, cause, "keep one file for each device"))
        found[name] = path
    return found
