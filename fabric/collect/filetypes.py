"""Which files of a folder are configs. In doubt a file is one, so that it is read or makes the verdict unproven."""

import os
import re
from enum import Enum, auto
from pathlib import Path

from fabric import platforms
from fabric.errors import InputError
from fabric.files import characters, read_bytes
from fabric.platforms.common import terminal
from fabric.policy.schema import PolicyFile

CONFIG_SUFFIXES = (".cfg", ".conf", ".config")
CAPTURE_SUFFIXES = (".txt", ".log")
# Oxidized and RANCID call a file after its device, so any other ending may be part of a domain name or an address.
_NEVER_CONFIG = re.compile(
    r"\.(?:md|rst|html?|pdf|docx?|xlsx?|pptx?|vsdx?|drawio|png|jpe?g|gif|svg|pcap(?:ng)?|j2|pyc)"
)
_SELDOM_CONFIG = re.compile(r"\.(?:txt|log|json|ya?ml|xml|csv|tsv|toml|ini|lock|prom|sh|py|rb|pl|dot|iptables)")
_SCRIPTS = (".sh", ".py", ".rb", ".pl")
_NOTE = re.compile(r"(?:readme|licen[cs]e|copying|changelog|todo|notes?|makefile|dockerfile)(?:[-_.].*)?")
NOTE_FOLDERS = ("doc", "docs", "documentation", "notes", "logs")
_OF_A_SERVICE = re.compile(
    r"(?:daemons|hostname|hosts|motd|vtysh|ports|resolv|ntp|chrony|snmpd|lldpd?|hsflowd|rsyslog|sshd_config|switchd|traffic)"
    r"(?:\..*)?"
)
_TOP_KEY = re.compile(r"^[^\s#-][^\s:]*", re.MULTILINE)
_HOSTNAME = re.compile(
    r"^[ \t]*+(?:(?:nv )?set (?:system )?)?(?:host-?name|switchname|sysname):? +\"?([\w.-]+)|^.RANCID-CONTENT-TYPE: ",
    re.MULTILINE,
)


class FilePlace(Enum):
    """Where a file lies, which decides how much it takes to count as a config."""

    # Under configs/: every file.
    CONFIGS = auto()
    # A folder of configs that may hold notes too.
    FLAT = auto()
    # A folder beside configs/, where Oxidized keeps a group.
    GROUP = auto()
    # In a Linux device's folder.
    DEVICE = auto()
    # In its copy of /etc, where most files are of other services.
    ETC = auto()
    # Loose beside configs/, or in a folder of notes.
    NOTES = auto()


def place_of(folder: Path, parent: FilePlace) -> FilePlace:
    """The place of a subfolder's files. `parent` is that of the files beside it."""
    if parent is FilePlace.CONFIGS or folder.name == "configs":
        return FilePlace.CONFIGS
    return FilePlace.NOTES if folder.name.lower() in NOTE_FOLDERS else parent


def configs_among(files: list[Path], place: FilePlace) -> set[Path]:
    """Pick the configs among one folder's files.

    Where leaf1.txt is a config, so is border1.txt, whether or not it can be read.
    """
    found = {path for path in files if _is_config(path, place)}
    if place not in (FilePlace.NOTES, FilePlace.DEVICE, FilePlace.ETC):
        suffixes = {path.suffix.lower() for path in found}
        found.update(path for path in files if path.suffix.lower() in suffixes and not _is_note(path))
    return found


def hostname(config: str) -> str | None:
    """The name that a config gives its device."""
    return next((found[1] for found in _HOSTNAME.finditer(config) if found[1]), None)


def is_file(path: Path) -> bool:
    """Say whether there is an entry that is no folder. A broken link is one, so that it is reported."""
    return os.path.lexists(path) and not os.path.isdir(path)


def is_policy(path: Path) -> bool:
    """Whether a file is an audit's policy: YAML with a format, and no key at its top that a policy does not have."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return False
    try:
        keys = set(_TOP_KEY.findall(characters(read_bytes(path))))
    except InputError:
        return False
    return "format" in keys and keys <= PolicyFile.model_fields.keys()


def _is_note(path: Path) -> bool:
    return bool(_NOTE.fullmatch(path.name.lower()))


def _is_config(path: Path, place: FilePlace) -> bool:
    suffix = path.suffix.lower()
    if place is FilePlace.CONFIGS:
        return True
    if place is FilePlace.ETC:
        return _is_switch_config(path)
    if place is FilePlace.NOTES:
        return suffix in CONFIG_SUFFIXES and not _is_note(path) and _reads_as_config(path, place)
    if _NEVER_CONFIG.fullmatch(suffix):
        return False
    if place is FilePlace.DEVICE and (not suffix or _OF_A_SERVICE.fullmatch(path.name)):
        return _reads_as_config(path, place)
    if suffix in CONFIG_SUFFIXES or not (_is_note(path) or _SELDOM_CONFIG.fullmatch(suffix)):
        return True
    return _reads_as_config(path, place)


def _is_switch_config(path: Path) -> bool:
    """NVUE's startup.yaml has ACLs and mirror sessions, which the files that it writes for ifupdown2 and FRR lack."""
    return path.name == "startup.yaml" and _reads_as_config(path, FilePlace.ETC)


def _reads_as_config(path: Path, place: FilePlace) -> bool:
    try:
        text = terminal.clean(characters(read_bytes(path))).text
    except InputError:
        return not _is_note(path)
    is_capture = path.suffix.lower() in CAPTURE_SUFFIXES
    # A device's folder may hold its variables, in YAML, which name its host too.
    if place is FilePlace.DEVICE and not path.suffix and not text.startswith("---"):
        is_capture = True
    if is_capture and not _is_note(path) and _HOSTNAME.search(text):
        return True
    # Notes quote config lines too.
    if place is FilePlace.GROUP and (is_capture or _is_note(path)):
        return False
    platform = platforms.detect(text)
    # Any `name = 0x10:` reads as a partition.
    return platform is not None and not (path.suffix.lower() in _SCRIPTS and platforms.parser(platform).verbatim)
