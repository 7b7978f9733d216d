"""The marks of a masked config, and keeping secrets out of errors, commands and live state. See also `masking.py`."""

import re
from collections.abc import Iterable, Mapping
from typing import Protocol, runtime_checkable

REMOVED = "<removed>"
# It ends a masked line that was not understood, which then cannot come to look like one that is.
UNPARSED = "<unparsed>"

# All after such a word is dropped. Scripts and agents take secrets as arguments of any name.
_SECRET_FOLLOWS = re.compile(
    r"^\s*(?:no |default )?(?:action bash|exec|alias \S+|schedule \S+|option \S+"
    r"|snmp-server (?:community|host \S+|user \S+))(?= )"
    r"|(?<![\w-])[\w-]*(?:secret|password|passwd|passphrase|key|key-string|token|psk|credential)s?(?=[ =:])"
    r"|(?<= )(?:authentication (?:text|string|ietf-md5|ipsec)|nhrp authentication|encryption|md5|ah-md5|sha\d+)(?= )"
    r"|://(?=[^/\s]*@)",
    re.IGNORECASE,
)
_VERB = re.compile(r"\s*(?:no |nv (?:un)?set )?")
# A route or a shutdown holds without its label.
_MASKED_LABEL = re.compile(rf"(?<=\S) (?:name |reason |message |[!#] ?){REMOVED}")
_FREE_IN_JSON = re.compile(r"""("(?:ifalias|comment|log"\s*:\s*\{\s*"prefix)"\s*:\s*)"(?:[^"\\]++|\\.)*+\"""")
# The free text in a line that states a fact: a route's name, the reason for a shutdown, and a comment at the end.
_ROUTE_NAME = re.compile(r"\s*ip(?:v6)? +route +(?:vrf +\S+ +)?(?!vrf )(?:\S+ +)+?(?<!vrf )name +(\S+)")
_REASON = re.compile(r"shutdown +(?:reason|message) +(.+)| (?:#|!(?!=)) *(.+)")
# A BGP password, on a neighbour's line or in its section.
_PASSWORD = re.compile(r"\s*(?:neighbor +\S+ +)?password +(.+)")
_DEVICE_AND_PORT = re.compile(
    r"[\w.-]{1,100}[_ :](?:(?:et|eth|ethernet|swp|en[ospx]|em|ib|bond|pci|nic|rdma|mlx|port)[0-9][\w/.-]{0,20}"
    r"|(?:ilo|idrac|bmc|ipmi|mgmt)[0-9]?)",
    re.IGNORECASE | re.ASCII,
)


@runtime_checkable
class KeepsComments(Protocol):
    """Such a platform's `scrub` leaves the comments in, because a change is undone by writing a whole file."""

    def without_comments(self, config: str) -> str:
        """Mask the comments for a snapshot, and keep the config's meaning and line numbers."""


def before_secret(text: str) -> str:
    """Cut the text after a word that announces a secret. Many secrets have no such word, so this is not enough."""
    match = _SECRET_FOLLOWS.search(text)
    return text[: match.end()] if match else text


def labels(row: str) -> list[tuple[int, int]]:
    """Return the spans of free text, such as a route's name or a password, in a line that states a fact."""
    if "password " in row and (password := _PASSWORD.match(row)):
        return [password.span(1)]
    if not ("name " in row or "shutdown " in row or "#" in row or "!" in row):
        return []
    reason = _REASON.search(row)
    name = _ROUTE_NAME.match(row[: reason.start()] if reason else row)
    return [found.span(found.lastindex or 0) for found in (name, reason) if found]


def names_a_port(description: str) -> bool:
    """Say whether a description is a device and its port, as `SERVER_gpu01_eth0` is. `fabctl import` reads those."""
    return _DEVICE_AND_PORT.fullmatch(description) is not None


def in_message(text: str) -> str:
    """Mask an error that may quote a command. It is prose, so it is cut only where a word announces a secret."""
    kept = before_secret(text)
    return text if kept == text else f"{kept} {REMOVED}"


def in_commands(commands: Iterable[str], config: str, scrubbed: str) -> list[str]:
    """Mask commands as `scrubbed` masks the lines of `config`.

    fabctl writes no secret of its own. A command has one only where it repeats or negates a line of the config.
    """
    masks = {}
    for row, shown in zip(config.split("\n"), scrubbed.split("\n"), strict=False):
        if row != shown and REMOVED in shown:
            masks[_without_verb(row)] = _without_verb(shown).removesuffix(f" {UNPARSED}")
    masked = []
    for command in commands:
        line = _without_verb(command)
        verb = _VERB.match(command)
        masked.append(verb[0] + masks[line] if verb and line in masks else command)
    return masked


def _without_verb(line: str) -> str:
    return " ".join(_VERB.sub("", line, count=1).split())


def restorable(commands: Iterable[str]) -> tuple[list[str], list[str]]:
    """Split commands that come from scrubbed configs into those that can be sent, and the lines that are lost."""
    sent, lost = [], []
    # The indent of a section whose header is masked. Without it, its lines would land in the section around it.
    skipped: int | None = None
    for command in commands:
        indent = len(command) - len(command.lstrip())
        if skipped is not None and indent > skipped:
            continue
        skipped = None
        if REMOVED in command and not command.lstrip().startswith("no "):
            lost.append(command.strip())
        plain = _MASKED_LABEL.sub("", command).removesuffix(f" {UNPARSED}")
        if REMOVED in plain:
            skipped = indent
        else:
            sent.append(plain)
    return sent, lost


def in_live_state(show: Mapping[str, str]) -> dict[str, str]:
    """Mask the free text that live state repeats from the config: descriptions, and nftables comments."""
    return {file: _FREE_IN_JSON.sub(rf'\1"{REMOVED}"', text) for file, text in show.items()}
