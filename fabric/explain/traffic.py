"""Which packets the filters between two ports let pass, and which the intent wants to, in words."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from fabric.analysis import boxes, enforcement
from fabric.analysis.boxes import Box
from fabric.analysis.enforcement import Door, Enforcement
from fabric.analysis.spread import Hop, Path
from fabric.analysis.switch import Leg
from fabric.explain.hosts import Plug, Spot
from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.packets import Interval

# Guards stop what only routers send, and let the rest of neighbour discovery by. Neither is talk between hosts.
_HOUSEKEEPING = {
    4: [],
    6: [boxes.box(p.icmp(6, x)) for x in (*range(p.ROUTER_SOLICITATION, p.REDIRECT + 1), p.LISTENER_REPORT)],
}


class Wish(NamedTuple):
    """What the intent says: the packets that may pass, and whether they must."""

    text: str
    allowed: list[Box]
    needed: bool = False


class Passing(NamedTuple):
    may: list[Box]
    must: list[Box]
    lines: Path


def related(one: Spot, other: Spot) -> bool:
    """Whether they are of one tenant, or of a service and its user. Between any others, no filter is relied on."""
    a, b = one.tenant, other.tenant
    return bool(a and b and (a is b or a.name in b.uses or b.name in a.uses))


def wish(one: Spot, other: Spot, family: int | None) -> Wish:
    """With no family, for frames."""
    a, b, near, far = one.tenant, other.tenant, one.network, other.network
    if not (a and b):
        return Wish("apart, as a port with no tenant reaches no one", [])
    if not related(one, other):
        return Wish(f"apart, as {a.name} and {b.name} share nothing", [])
    if not (near and far):
        return Wish("apart, as the port has a VLAN that is not in the intent", [])
    bridged, whole = near is far and not near.routed, [boxes.whole(family or 4)]
    if family is None:
        return Wish(f"one segment, {near.name}", whole, True) if bridged else Wish("no shared segment", [])
    addressed = family in one.addresses and family in other.addresses
    if not bridged and not (near.has_gateway and far.has_gateway):
        return Wish(f"apart, as {(far if near.has_gateway else near).name} is never routed", [])
    if a is not b and not far.shareable:
        return Wish(f"apart, as {b.name} does not share its network {far.name}", [])
    if one.is_gateway or other.is_gateway:
        return Wish(f"all traffic, through the gateway of {a.name}", whole, addressed and a is b)
    if a is b and (one.is_array or other.is_array):
        return Wish(f"all traffic, as the array serves all of {a.name}", whole, addressed)
    if a is b and one.group != other.group:
        return _by_rules(one, other.group, family, addressed)
    if a is not b and b.name in a.policy.limited(a.uses):
        return _by_rules(one, b.name, family, addressed)
    user, service = (a, b) if b.name in a.uses else (b, a)
    why = f"{user.name} uses {service.name}" if a is not b else f"both are in {name_of(one)}"
    return Wish(f"all traffic, as {why}" if addressed else f"no IPv{family} address is given", whole, addressed)


def name_of(spot: Spot) -> str:
    tenant = spot.tenant.name if spot.tenant else "no tenant"
    return tenant if spot.group in ("", tenant) else f"{tenant}/{spot.group}"


def _by_rules(one: Spot, receiver: str, family: int, addressed: bool) -> Wish:
    assert one.tenant
    allowed = [boxes.box(flow) for flow in one.tenant.policy.flows(one.group, receiver, family)]
    if not allowed:
        return Wish(f"nothing, as no rule allows {one.group} to {receiver}", [])
    return Wish(f"{', '.join(describe(allowed, family))}, from {one.group} to {receiver}", allowed, addressed)


def passing(switches: Enforcement, one: Spot, other: Spot, family: int, bridged: bool, legs: list[Leg]) -> Passing:
    """For the addresses that the intent gives the two; on one segment, for their link-local ones too."""
    whole, on_link = boxes.whole(family), boxes.span(p.LINK_LOCAL)
    unknown = on_link if family == 6 and bridged else whole.source
    own = [(x.addresses[family].value,) * 2 if family in x.addresses else unknown for x in (one, other)]
    may: list[Box] = []
    must, lines = [whole], []
    for near, far in product(one.plugs, other.plugs):
        for source, destination in dict.fromkeys([(own[0], own[1]), *[(on_link, on_link)] * (family == 6 and bridged)]):
            doors = _door(near, family, "in", source, legs), _door(far, family, "out", destination, legs)
            sender, receiver = map(switches.conduct, doors)
            pair = [whole._replace(source=source, destination=destination)]
            passed = boxes.both(enforcement.between(sender, receiver, family, bridged, sure=False), pair)
            may += _any_address(passed, family)
            if [source, destination] != own:
                continue
            surely = boxes.both(enforcement.between(sender, receiver, family, bridged, sure=True), pair)
            must = boxes.both(must, _any_address(surely, family))
            # The rules that pass something, or else the first that meets what is stopped.
            for box in boxes.without(passed, _HOUSEKEEPING[family])[:4] or [pair[0]._replace(protocol=(p.TCP,) * 2)]:
                marked = box._replace(tag=(sender.mark,) * 2)
                lines.append(Hop(f"the filters of {one.label}", tuple(switches.explain(doors[0], box, receiver))))
                lines.append(Hop(f"the filters of {other.label}", tuple(switches.explain(doors[1], marked, sender))))
    # A mirror's port has no door.
    may = may if one.plugs and other.plugs else [whole]
    return Passing(may, must, tuple(sorted(lines, key=lambda hop: hop.note != lines[0].note)))


def _door(plug: Plug, family: int, direction: f.Direction, addresses: Interval, legs: list[Leg]) -> Door:
    leg = next((leg for leg in legs if leg.node == plug.lane.node), None)
    vlan = plug.lane.node.key if isinstance(plug.lane.node.key, int) else None
    return Door(plug.switch, plug.interface, family, direction, addresses, leg, vlan)


def _any_address(found: Iterable[Box], family: int) -> list[Box]:
    whole = boxes.whole(family)
    return [box._replace(source=whole.source, destination=whole.destination, tag=whole.tag) for box in found]


def beyond(found: Iterable[Box], known: Iterable[Box], family: int) -> list[Box]:
    return boxes.without(found, [*known, *_HOUSEKEEPING[family]])


def describe(found: list[Box], family: int) -> list[str]:
    if not beyond([boxes.whole(family)], found, family):
        return ["all traffic"]
    kept: list[Box] = []
    for box in sorted(found, key=lambda box: [first - last for first, last in box]):
        kept += [box] * bool(beyond([box], kept, family))
    return list(dict.fromkeys(_words(box, family) for box in sorted(kept, key=lambda x: (x.protocol, x.source_port))))


def _span(interval: Interval) -> str:
    return "-".join(dict.fromkeys(map(str, interval)))


def _words(box: Box, family: int) -> str:
    if box.protocol == (p.ICMP[family],) * 2:
        named = dict(zip(((x, x) for x in p.ECHO[family]), ("ping", "answers to ping"), strict=True))
        return "icmp" if box.port == p.ANY_PORT else named.get(box.port, f"icmp type {_span(box.port)}")
    name = {(p.TCP, p.TCP): "tcp", (p.UDP, p.UDP): "udp"}.get(box.protocol, f"IP protocol {_span(box.protocol)}")
    parts = [name, *[_span(box.port)] * (box.port != p.ANY_PORT), *["replies"] * (box.opens == (0, 0))]
    return " ".join(parts + [f"from port {_span(box.source_port)}"] * (box.source_port != p.ANY_PORT))
