"""Priority flow control and ECN. Their lines cannot join tenants, so the grammar has them as harmless."""

import re
from collections.abc import Iterator

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.platforms.common.config_tree import Line, starting
from fabric.platforms.common.reader import Reader
from fabric.platforms.nxos import names

_POLICY = re.compile(r"policy-map type (network-qos|queuing)(?: match-first)? (\S+)")
_QUEUE = re.compile(r"class (?:type queuing )?c-out-(?:8q-)?q([0-7]|-default)")
_PAUSE = re.compile(r"pause(?: [a-z-]+ [0-9]+)*? pfc-cos ([0-7](?:[,-][0-7])*)(?: receive)?")
_ECN = re.compile(r"(?:(?:random-detect|afd)(?: [a-z-]+| [0-9]+){0,16} )?ecn")
_APPLIED = re.compile(r"service-policy type (network-qos|queuing)(?: output)? (\S+)(?: no-stats)?")
_PFC_MODE = re.compile(r"priority-flow-control mode (on|off|auto)(?: send-tlv)?")
_SECTIONS = ("policy-map type ", "system qos", "interface ")


def lines_read(top: list[Line]) -> Iterator[Line]:
    """Yields the harmless lines that bear on PFC and ECN. None has free text, so a snapshot keeps them."""
    for section in starting(Line(0, "", top), _SECTIONS):
        for line in section.walk():
            if any(form.fullmatch(line.text) for form in (_POLICY, _QUEUE, _PAUSE, _ECN, _APPLIED, _PFC_MODE)):
                yield line


class QosReader:
    """Folds the policies of `system qos`, and a port's own, into the port's PFC priorities and ECN queues."""

    def __init__(self, reader: Reader, top: list[Line]) -> None:
        self._reader, self._root = reader, Line(0, "", top)
        # By type and name: the priorities that a policy pauses or the queues that it marks, each with its line.
        self._policies: dict[tuple[str, str], dict[int, Source]] = {}
        for section in starting(self._root, "policy-map type "):
            if header := _POLICY.fullmatch(section.text):
                self._policies.setdefault((header[1], header[2]), {}).update(self._read_policy(section))

    def _read_policy(self, policy: Line) -> Iterator[tuple[int, Source]]:
        for traffic_class in policy.children:
            queue = _QUEUE.fullmatch(traffic_class.text)
            for line in traffic_class.children:
                source = self._reader.source(line, (policy.text,))
                if pause := _PAUSE.fullmatch(line.text):
                    yield from ((priority, source) for priority in _priorities(pause[1]))
                elif queue and _ECN.fullmatch(line.text):
                    yield int(queue[1].replace("-default", "0")), source

    def _applied(self, section: Line) -> dict[str, dict[int, Source]]:
        """Returns what the policies of a section do, by their type."""
        uses = filter(None, (_APPLIED.fullmatch(line.text) for line in section.children))
        return {use[1]: self._policies.get((use[1], use[2]), {}) for use in uses}

    def finish(self) -> None:
        """States the settings of each port and bond that has any. Call it once the interfaces are read."""
        if not any(self._policies.values()):
            return
        system: dict[str, dict[int, Source]] = {}
        for section in starting(self._root, "system qos"):
            system |= self._applied(section)
        if marked := system.get("queuing"):
            self._reader.add(f.SystemQos(frozenset(marked)), *marked.values())
        sections = self._ports()
        bonds = {fact.interface: fact.bond for fact in self._reader.device.facts if isinstance(fact, f.BondMember)}
        for name, own in sections.items():
            # A member has the settings of its bond, unless it says otherwise.
            inherited = sections[bonds[name]].children if bonds.get(name) in sections else []
            self._add_port(name, Line(0, own.text, inherited + own.children), system)

    def _ports(self) -> dict[str, Line]:
        """Returns one section for each port and bond, with the lines of all that name it."""
        sections: dict[str, Line] = {}
        for section in starting(self._root, "interface "):
            try:
                named = names.expand(section.text.removeprefix("interface "))
            except ValueError:
                continue
            for port in named:
                if port.kind in ("port", "bond"):
                    merged = sections.setdefault(port.interface, Line(0, f"interface {port.interface}"))
                    merged.children += section.children
        return sections

    def _add_port(self, name: str, section: Line, system: dict[str, dict[int, Source]]) -> None:
        marked = (system | self._applied(section)).get("queuing", {})
        sources, paused = list(marked.values()), {}
        modes = [line for line in section.children if _PFC_MODE.fullmatch(line.text)]
        # With `auto`, the host decides whether PFC runs.
        if modes and modes[-1].text.split()[2] == "on":
            paused = system.get("network-qos", {})
            sources += (self._reader.source(modes[-1], (section.text,)), *paused.values())
        if marked or paused:
            self._reader.add(f.PortQos(name, frozenset(paused), frozenset(marked)), *dict.fromkeys(sources))


def _priorities(written: str) -> list[int]:
    """Reads a list such as `3,5-6`. One that a switch would refuse is empty."""
    found: list[int] = []
    for part in written.split(","):
        found += range(int(part[0]), int(part[-1]) + 1)
    return found
