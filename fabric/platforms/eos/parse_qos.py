"""The lossless settings of ports: priority flow control and ECN, set on the port or through a QoS profile.

None of these lines bears on isolation, so the grammar takes them as harmless, and they are picked out here.
"""

import re

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Reader

STARTS = ("priority-flow-control", "no priority-flow-control", "tx-queue", "uc-tx-queue", "service-profile")
_SWITCH = re.compile(r"priority-flow-control (?:mode )?(on|off)|no priority-flow-control")
_PRIORITY = re.compile(r"priority-flow-control priority ([0-7]) (no-drop|drop)")
_QUEUE = re.compile(r"(?:uc-)?tx-queue ([0-9]{1,2})")


def state_qos(reader: Reader, top: list[Line], ports: dict[str, tuple[Source, list[Line]]]) -> None:
    """State the settings of each port that has any. `ports` has a port's header, and its lines about QoS."""
    profiles = {line.text.split()[2]: line.children for line in top if line.text.startswith("qos profile ")}
    allowed = all(line.text != "priority-flow-control all off" for line in top)
    for name, (header, own) in ports.items():
        lines: list[Line] = []
        for line in own:
            if line.text.startswith("service-profile "):
                lines += profiles.get(line.text.split()[1], ())
        # The port's own lines overrule its profile's.
        lines += own
        pfc, ecn = _lossless(lines) if allowed else frozenset[int](), _marking(lines)
        if pfc or ecn:
            reader.add(f.PortQos(name, pfc, ecn), header)


def _lossless(lines: list[Line]) -> frozenset[int]:
    on = False
    priorities: set[int] = set()
    for line in lines:
        if found := _SWITCH.fullmatch(line.text):
            on = found[1] == "on"
        elif found := _PRIORITY.fullmatch(line.text):
            (priorities.add if found[2] == "no-drop" else priorities.discard)(int(found[1]))
    return frozenset(priorities if on else ())


def _marking(lines: list[Line]) -> frozenset[int]:
    queues = set()
    for line in lines:
        found = _QUEUE.fullmatch(line.text)
        if found and any(child.text.startswith("random-detect ecn minimum-threshold") for child in line.children):
            queues.add(int(found[1]))
    return frozenset(queues)
