"""Sets of packets as boxes: one interval for each field of the header, and one for the sender's tag."""

from collections.abc import Iterable
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.ip import Prefix
from fabric.model.packets import Flow, Interval, everything

ANY_TAG = (0, 65535)


class Box(NamedTuple):
    source: Interval
    destination: Interval
    protocol: Interval
    source_port: Interval
    port: Interval
    # 1 for a TCP segment that opens a connection, and 0 for any other.
    opens: Interval
    tag: Interval

    def meet(self, other: "Box") -> "Box | None":
        fields = []
        for (first, last), (start, end) in zip(self, other, strict=True):
            if first > end or start > last:
                return None
            fields.append((first if first > start else start, last if last < end else end))
        return Box._make(fields)


def span(prefix: Prefix) -> Interval:
    return prefix.first, prefix.last


def box(flow: Flow) -> Box:
    return Box(
        span(flow.source),
        span(flow.destination),
        (0, 255) if flow.protocol is None else (flow.protocol, flow.protocol),
        flow.source_ports,
        flow.ports,
        (0, 0) if flow.replies else (0, 1),
        ANY_TAG if flow.tag is None else (flow.tag, flow.tag),
    )


def whole(family: int) -> Box:
    return box(everything(family))


def both(ones: Iterable[Box], others: Iterable[Box]) -> list[Box]:
    others = list(others)
    return list(dict.fromkeys(common for one in ones for other in others if (common := one.meet(other))))


def without(boxes: Iterable[Box], holes: Iterable[Box]) -> list[Box]:
    left = list(boxes)
    for hole in holes:
        left = [piece for each in left for piece in _cut(each, hole)]
    return left


def _cut(one: Box, hole: Box) -> list[Box]:
    if (common := one.meet(hole)) is None:
        return [one]
    pieces, rest = [], list(one)
    for index, ((first, last), (start, end)) in enumerate(zip(one, common, strict=True)):
        for part in ((first, start - 1), (end + 1, last)):
            if part[0] <= part[1]:
                pieces.append(Box._make([*rest[:index], part, *rest[index + 1 :]]))
        rest[index] = start, end
    return pieces


def passing(rules: Iterable[f.AclRule], within: Box, sure: bool) -> list[Box]:
    """What an ACL may let through, or with `sure` what it must."""
    passed: list[Box] = []
    denied: list[Box] = []
    for rule in rules:
        counts = rule.flow is not None or rule.permit != sure
        if counts and (common := box(rule.widest).meet(within)):
            if rule.permit:
                passed += without([common], denied)
            else:
                denied.append(common)
    return passed
