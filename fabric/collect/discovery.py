"""Finding the configs in a folder and below it, as `collect`, Oxidized, RANCID or a person left them.

Each entry ends up as a device's file, as a flaw that makes the verdict unproven, or in the list of what was skipped.
"""

import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fabric.collect import filetypes, manifest
from fabric.collect.filetypes import CAPTURE_SUFFIXES, CONFIG_SUFFIXES, FilePlace
from fabric.errors import InputError
from fabric.files import is_report, read_text
from fabric.findings.grounds import Skipped
from fabric.platforms.common import bundle

_VERSION_CONTROL = ("CVS", "CVSROOT", "RCS")
_RANCID_STATE = re.compile(r"routers?\.db|routers\.(?:all|up|down|single)(?:\.new)?|runcount|rancid\.conf")
# RANCID writes these while it reads a device, and leaves them where that fails.
_UNFINISHED = (".new", ".raw")
# Every device has a file of such a name, so its folder says whose it is.
_COMMON_NAME = re.compile(
    r"show.*|(?:running|startup)[-_]config.*|config(?:\.\w+)?|(?:frr|partitions)\.conf|startup\.yaml"
)
# A folder that has one of these is a Linux device's, with its config in several files.
_INTERFACES = ("interfaces", "network/interfaces", "etc/network/interfaces")
_NVUE = "etc/nvue.d/startup.yaml"
_IMEX_PEERS = "nodes_config.cfg"
_ROUTER_DB = re.compile(r"^([\w.:-]+);[^;\n]*;([^;\s]*)", re.MULTILINE)


class UnreadableFile(NamedTuple):
    """Why a device's file, or a folder that may hold some, cannot be relied on."""

    cause: str
    file: str
    detail: str


class _Listing(NamedTuple):
    """One folder's entries. `render` leaves thousands of folders, so the disk is asked about each only once."""

    folders: list[Path]
    files: list[Path]
    links: set[str]
    # In lower case, as a file system may ignore it.
    names: set[str]

    def has_file(self, folder: Path, below: str) -> bool:
        """Whether the folder that was listed has a file at this path."""
        return below.partition("/")[0] in self.names and filetypes.is_file(folder / below)


@dataclass(slots=True)
class Contents:
    """What one folder holds. The dictionaries go by device."""

    configs: dict[str, Path] = field(default_factory=dict)
    # Further files that are called after the same device.
    copies: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    # Where a config is a device's folder: the files in it that are read, and the folder interfaces.d.
    bundles: dict[Path, list[Path]] = field(default_factory=dict)
    shown: dict[str, Path] = field(default_factory=dict)
    flaws: dict[str, list[UnreadableFile]] = field(default_factory=lambda: defaultdict(list))
    skipped: list[Skipped] = field(default_factory=list)
    # Folders below that have a manifest of their own.
    snapshots: list[Path] = field(default_factory=list)


def search(folder: Path, devices: Collection[str] = (), addresses: Mapping[str, str] | None = None) -> Contents:
    """Find the devices' files in and below a folder.

    `devices` are those of an inventory. A file may add a domain to such a name, or have other letter case.
    It may also be called after the address that `addresses` has for a device, if no other device has that.
    """
    return _Search(folder, devices, addresses or {}).run()


def _is_there(folder: Path, name: str) -> bool:
    return os.path.lexists(f"{folder}/{name}")


class _Search:
    def __init__(self, root: Path, devices: Collection[str], addresses: Mapping[str, str]) -> None:
        self._root, self._found = root, Contents()
        self._has_manifest = os.path.lexists(root / manifest.FILE)
        uses = Counter(address.lower() for address in addresses.values())
        self._spellings = {address.lower(): name for name, address in addresses.items() if uses[address.lower()] == 1}
        self._spellings |= {name.lower(): name for name in devices} | {name: name for name in devices}
        self._waiting = deque([(root, os.path.realpath(root), FilePlace.FLAT)])
        # A link to a folder above would bring in all that lies beside this one.
        self._seen = set(map(str, root.resolve().parents))
        self._shows: list[Path] = []
        self._lists: list[Path] = []
        # The device's folder that each folder is or lies in, if any.
        self._homes: dict[Path, Path] = {}

    def run(self) -> Contents:
        while self._waiting:
            self._visit(*self._waiting.popleft())
        for folder in self._shows:
            self._add_live_state(folder)
        for path in self._lists:
            self._check_router_db(path)
        self._found.skipped.sort()
        return self._found

    def _parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self._root.parts) :]

    def _relative(self, path: Path) -> str:
        return "/".join(self._parts(path))

    def _skip(self, path: Path, reason: str) -> None:
        slash = "/" if os.path.isdir(path) else ""
        self._found.skipped.append(Skipped(self._relative(path) + slash, reason))

    def _flaw(self, name: str, cause: str, path: Path, detail: str) -> None:
        self._found.flaws[name].append(UnreadableFile(cause, self._relative(path), detail))

    def _list(self, folder: Path) -> _Listing:
        """What a folder holds, but for what is hidden."""
        listing = _Listing([], [], set(), set())
        try:
            with os.scandir(folder) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except OSError as error:
            if folder == self._root:
                raise
            self._flaw(self._relative(folder), "the folder cannot be read", folder, error.strerror or "")
            return listing
        for entry in entries:
            path = folder / entry.name
            if entry.name.startswith("."):
                self._skip(path, "hidden")
                continue
            listing.names.add(entry.name.lower())
            try:
                is_folder = entry.is_dir()
                if entry.is_symlink():
                    listing.links.add(entry.name)
            except OSError:
                # As a file, it is reported if it cannot be read.
                is_folder = False
            (listing.folders if is_folder else listing.files).append(path)
        return listing

    def _visit(self, folder: Path, real_path: str, place: FilePlace) -> None:
        if real_path in self._seen:
            self._skip(folder, "a link to a folder that is read already, or that lies above")
            return
        self._seen.add(real_path)
        listing = self._list(folder)
        folders, files = listing.folders, listing.files
        if home := self._home_of(folder, listing):
            files = self._add_to_bundle(home, folder, files)
            place = FilePlace.ETC if folder.is_relative_to(home / "etc") else FilePlace.DEVICE
        beside_configs = place is not FilePlace.CONFIGS and any(path.name == "configs" for path in folders)
        # The last is visited first, so of two files for one device, that under configs/ is analysed.
        for path in sorted(folders, key=lambda path: (path.name != "configs", path.name), reverse=True):
            real = None if path.name in listing.links else os.path.join(real_path, path.name)
            self._add_folder(path, real, FilePlace.GROUP if beside_configs and place is FilePlace.FLAT else place)
        if place is FilePlace.FLAT and listing.has_file(folder, _NVUE):
            place = FilePlace.DEVICE
        self._add_files(files, FilePlace.NOTES if beside_configs else place)

    def _home_of(self, folder: Path, listing: _Listing) -> Path | None:
        """The folder of the Linux device that this one is or lies in. One with its own `interfaces` is another."""
        has_interfaces = any(listing.has_file(folder, name) for name in _INTERFACES)
        if not (has_interfaces or self._homes):
            return None
        home = None if folder.name == "configs" else self._homes.get(folder.parent)
        is_inner = home is not None and folder.name in ("etc", "network")
        is_kept = self._has_manifest or any(part.lower() in filetypes.NOTE_FOLDERS for part in self._parts(folder))
        if has_interfaces and not (is_inner or is_kept):
            home = folder
            self._found.bundles[home] = []
            self._add_config(home)
        if home:
            self._homes[folder] = home
        return home

    def _add_to_bundle(self, home: Path, folder: Path, files: list[Path]) -> list[Path]:
        """Take the files that are part of the device's config, and return the others."""
        if folder.name == "interfaces.d":
            self._found.bundles[home].append(folder)
        others = []
        for path in files:
            if bundle.role(path.relative_to(home).as_posix()):
                self._found.bundles[home].append(path)
            else:
                others.append(path)
        return others

    def _add_folder(self, folder: Path, real_path: str | None, parent: FilePlace) -> None:
        """`real_path` is None for a link."""
        outside = parent is not FilePlace.CONFIGS
        if folder.name in _VERSION_CONTROL:
            self._skip(folder, "version control")
        elif outside and folder.name == "show":
            self._shows.append(folder)
        elif outside and self._has_manifest and folder.name != "configs":
            self._skip(folder, "no part of the snapshot")
        elif outside and _is_there(folder, manifest.FILE) and parent is not FilePlace.NOTES:
            self._found.snapshots.append(folder)
        elif _is_there(folder, "HEAD") and os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "objects"):
            detail = "check its files out with `git clone`, and name that folder"
            self._flaw(self._relative(folder), "it is a bare git repository", folder, detail)
        elif real_path is None:
            # Links go last, so that a file is known by its own path.
            self._waiting.append((folder, os.path.realpath(folder), filetypes.place_of(folder, parent)))
        else:
            self._waiting.appendleft((folder, real_path, filetypes.place_of(folder, parent)))

    def _add_files(self, files: list[Path], place: FilePlace) -> None:
        present, candidates = {path.name for path in files}, []
        for path in files:
            if self._has_manifest and path == self._root / manifest.FILE:
                continue
            if self._has_manifest and place is FilePlace.NOTES:
                self._skip(path, "no part of the snapshot")
            elif self._has_manifest and path.suffix == ".cfg":
                candidates.append(path)
            elif _RANCID_STATE.fullmatch(path.name):
                self._skip(path, "a collector's own file")
                if path.name == "router.db" and path.with_name("configs").is_dir():
                    self._lists.append(path)
            elif path.suffix in _UNFINISHED and path.stem in present:
                self._skip(path, "left by a collector that did not finish")
            elif path.name == _IMEX_PEERS:
                self._skip(path, "a list of IMEX peers, as `render` writes it")
            elif path.name == "daemons" and path.parent.name != "configs":
                self._skip(path, "FRR's list of daemons")
            elif is_report(path):
                self._skip(path, "a report of fabctl")
            elif filetypes.is_policy(path):
                self._skip(path, "a policy, which counts only if --policy names it")
            else:
                candidates.append(path)
        configs = filetypes.configs_among(candidates, place)
        for path in candidates:
            if path in configs:
                self._add_config(path)
            else:
                self._skip(path, "not a config")

    def _add_config(self, path: Path) -> None:
        name = self._device_of(path)
        if path.suffix in _UNFINISHED:
            self._flaw(name, "its collector did not finish", path, "there is no finished file beside it")
        first = self._found.configs.setdefault(name, path)
        if first == path:
            return
        if first.parent == path.parent:
            cause = f"{first.name} and {path.name} are both the config of {name}"
            self._flaw(name, "it has two files", path, f"{cause}; keep one")
        else:
            self._found.copies[name].append(path)

    def _device_of(self, path: Path) -> str:
        if path in self._found.bundles:
            return self._spelt(path.resolve().name if path == self._root else path.name)
        *folders, name = self._parts(path)
        # As in leaf1/etc/frr/frr.conf.
        folders = folders[: folders.index("etc")] if "etc" in folders else folders
        if folders and folders[-1] != "configs" and _COMMON_NAME.fullmatch(name):
            name = folders[-1]
        elif path.suffix.lower() in (*CONFIG_SUFFIXES, *CAPTURE_SUFFIXES, *_UNFINISHED):
            name = path.stem
        return self._spelt(name)

    def _spelt(self, name: str) -> str:
        if self._has_manifest:
            return name
        for spelling in (name, name.lower(), name.lower().partition(".")[0]):
            if spelling in self._spellings:
                return self._spellings[spelling]
        return name

    def _add_live_state(self, show: Path) -> None:
        """Live state that people saved as show/LEAF1 would be passed over, and with it the leaks that only it shows."""
        found = self._found
        by_lower_case = {name.lower(): name for name in found.configs}
        listing = self._list(show)
        for path in listing.files:
            self._skip(path, "not in a device's folder")
        for path in listing.folders:
            name = path.name if path.name in found.configs else by_lower_case.get(self._spelt(path.name).lower())
            if name is None:
                self._skip(path, "live state of a device with no config")
                found.shown[path.name] = path
            elif found.shown.setdefault(name, path) != path:
                self._flaw(name, "it has two folders of live state", path, "keep one")
            else:
                for inner in self._list(path).folders:
                    self._skip(inner, "a folder within live state")

    def _check_router_db(self, path: Path) -> None:
        """RANCID's list of devices, as name;type;state. It is never quoted, as Oxidized's may have passwords."""
        try:
            rows = _ROUTER_DB.findall(read_text(path))
        except InputError as error:
            self._flaw(self._relative(path), "the list of devices cannot be read", path, error.problems[0].cause)
            return
        for written, state in rows:
            name = self._spelt(written if written in self._found.configs else written.lower())
            if state.lower() == "up" and name not in self._found.configs:
                self._flaw(name, "its config is not in the snapshot", path, "router.db lists it as up")
            elif state.lower() != "up" and name in self._found.configs:
                self._flaw(name, "its config is no longer collected", path, "router.db does not list it as up")
