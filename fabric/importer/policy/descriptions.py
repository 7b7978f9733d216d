"""The switches of a snapshot that port descriptions name. The rest of a description is free text, and is not kept."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.device import Capture, Device, Port, of_kind
from fabric.policy.spelling import PortNames

# The ways in which platforms open an interface's section, and describe it inside that or on one line.
_SECTION = re.compile(r"(?:(?:interface|iface) )?(\S+?)(?::| \{| inet.*)?")
_DESCRIPTION = re.compile(r"(?:(?:nv )?set interfaces? (\S+) )?(?:description:?|alias) (.{1,200})")
_WORD = re.compile(r"[A-Za-z0-9]+")
_PORT = re.compile(r"[\s_:,.(\[-]+([A-Za-z][A-Za-z-]*?[0-9][0-9/s]*)(?![A-Za-z0-9])")
_MOST_WORDS = 8


class Named(NamedTuple):
    """The switch that a description names, and the port there if it names one."""

    device: str
    port: str | None

    def __str__(self) -> str:
        return f"{self.device} {self.port}" if self.port else self.device


def named_switches(devices: list[Device], captures: Mapping[str, Capture]) -> dict[Port, Named]:
    """Return, for each port whose description names another switch of the snapshot, what it names."""
    switches = of_kind(devices, "switch")
    interfaces = {switch.name: PortNames(switch) for switch in switches}
    by_words: dict[tuple[str, ...], Device] = {}
    for switch in switches:
        hostnames = [fact.name for fact in switch.facts if isinstance(fact, f.Hostname)]
        for name in (switch.name.partition(".")[0], *hostnames):
            by_words.setdefault(tuple(_WORD.findall(name.lower())), switch)
    by_words |= {tuple(_WORD.findall(switch.name.lower())): switch for switch in switches}
    found = {}
    for switch in switches:
        capture = captures.get(switch.name, Capture(""))
        for port, text in _descriptions(capture.config, interfaces[switch.name]):
            for far, rest in _mentions(text, by_words):
                after = _PORT.match(rest)
                far_port = interfaces[far.name].find(after[1]) if after else None
                # `leaf1-server2` is no mention of leaf1.
                if far is not switch and (far_port or not re.match(r"-[A-Za-z]*[0-9]", rest)):
                    found[Port(switch.name, port)] = Named(far.name, far_port)
    return found


def _descriptions(config: str, interfaces: PortNames) -> Iterator[tuple[str, str]]:
    port, depth = None, 0
    for line in config.splitlines():
        text = line.strip()
        indent = len(line) - len(line.lstrip())
        if described := _DESCRIPTION.fullmatch(text):
            owner = interfaces.find(described[1]) if described[1] else port if indent > depth else None
            if owner:
                yield owner, described[2]
        elif text and (port is None or indent <= depth):
            opened = _SECTION.fullmatch(text)
            port, depth = interfaces.find(opened[1]) if opened else None, indent


def _mentions(text: str, by_words: Mapping[tuple[str, ...], Device]) -> Iterator[tuple[Device, str]]:
    """Yield each switch whose name is in a text, the longest name first, with the text that follows it."""
    words = list(_WORD.finditer(text))
    start = 0
    while start < len(words):
        for end in range(min(len(words), start + _MOST_WORDS), start, -1):
            if switch := by_words.get(tuple(word[0].lower() for word in words[start:end])):
                yield switch, text[words[end - 1].end() :]
                start = end - 1
                break
        start += 1
