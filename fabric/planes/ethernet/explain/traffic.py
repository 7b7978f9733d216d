"""Which packets the filters between two ports let pass, and which the intent wants to, in words."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from fabric.analysis.search import Hop, Path
from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.ip import Ip
from fabric.model.packets import Flow, Interval
from fabric.model.text import listed
from fabric.planes.ethernet.analysis import enforcement, first_match, headers
from fabric.planes.ethernet.analysis.enforcement import Enforcement, PortEndpoint
from fabric.planes.ethernet.analysis.headers import HeaderSpace
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.explain.nics import CabledVlan, NicInNetwork

# Guards stop what only routers send, and let the rest of neighbour discovery by. Neither is talk between hosts.
_HOUSEKEEPING = {
    4: [],
    6: [
        headers.of_flow(p.icmp(6, kind)) for kind in (*range(p.ROUTER_SOLICITATION, p.REDIRECT + 1), p.LISTENER_REPORT)
    ],
}


class IntendedTraffic(NamedTuple):
    """What the intent says: the packets that may pass, and whether they must."""

    text: str
    allowed: list[HeaderSpace]
    needed: bool = False


class PassingTraffic(NamedTuple):
    """The packets that may pass the filters between two ports, those that must, and the lines that decide."""

    may: list[HeaderSpace]
    must: list[HeaderSpace]
    lines: Path


def related(one: NicInNetwork, other: NicInNetwork) -> bool:
    """Whether they are of one tenant, or of two that share on purpose. Between any others, no filter is relied on."""
    ours, theirs = one.tenant, other.tenant
    return bool(ours and theirs and (ours is theirs or ours.partner(theirs.name) or theirs.partner(ours.name)))


def past_ports(one: NicInNetwork, other: NicInNetwork) -> bool:
    """Whether `passing` sees to the ACL of the sender's routed port. That of a gateway's counts on the route."""
    return related(one, other) and not one.is_gateway


def intended_traffic(one: NicInNetwork, other: NicInNetwork, family: int | None) -> IntendedTraffic:
    """Return what the intent wants to pass from one port to the other: packets of a family, or with None frames."""
    intended = _in_one_fabric(one, other, family)
    if family and one.network and other.network and in_different_fabrics(one, other):
        # Nothing forbids a path that would be allowed in one fabric.
        text = f"apart, as {one.network.name} and {other.network.name} are in different fabrics"
        return IntendedTraffic(text, intended.allowed)
    return intended


def in_different_fabrics(one: NicInNetwork, other: NicInNetwork) -> bool:
    """Whether two related NICs are cabled to different Ethernet fabrics. A routed network may have NICs in both."""
    if not (one.tenant and related(one, other)):
        return False
    near, far = ({one.tenant.fabrics.get(cable.device) for cable in end.nic.cables} for end in (one, other))
    return bool(near and far) and near.isdisjoint(far)


def _in_one_fabric(one: NicInNetwork, other: NicInNetwork, family: int | None) -> IntendedTraffic:
    ours, theirs, near, far = one.tenant, other.tenant, one.network, other.network
    if not (ours and theirs):
        return IntendedTraffic("apart, as a port with no tenant reaches no one", [])
    if not related(one, other):
        relayed = any(
            end and end.relay and end.relay.owner == far_end.name for end, far_end in ((near, theirs), (far, ours))
        )
        but = " but DHCP, which the leaves relay" if relayed else ""
        return IntendedTraffic(f"apart, as {ours.name} and {theirs.name} share nothing{but}", [])
    if not (near and far):
        return IntendedTraffic("apart, as the port has a VLAN that is not in the intent", [])
    bridged, whole = near is far and not near.routed, [headers.whole(family or 4)]
    if family is None:
        if bridged:
            return IntendedTraffic(f"one segment, {near.name}", whole, True)
        return IntendedTraffic("no shared segment", [])
    addressed, same_tenant = family in one.addresses and family in other.addresses, ours is theirs
    if not bridged and not (near.has_gateway and far.has_gateway):
        return IntendedTraffic(f"apart, as {(far if near.has_gateway else near).name} is never routed", [])
    if not same_tenant:
        return _with_partner(one, other, family, addressed)
    if ours.policy.isolated:
        return IntendedTraffic("apart, as a host in staging reaches only the boot service", [])
    if one.is_gateway or other.is_gateway:
        gateway, served = (near, far) if one.is_gateway else (far, near)
        if gateway.announce is not None and served is not gateway and served.name not in gateway.announce:
            return IntendedTraffic(f"apart, as {gateway.name} does not serve {served.name}", [])
        if gateway.announce is None:
            return IntendedTraffic(f"all traffic, through the gateway of {ours.name}", whole, addressed)
        if served is gateway:
            return IntendedTraffic(f"either, as both are links to {gateway.name}", whole)
        if behind := listed(map(str, gateway.accepted(family))):
            return IntendedTraffic(
                f"all traffic, as {gateway.name} serves {served.name} with {behind}", whole, addressed
            )
        return IntendedTraffic(f"no IPv{family} prefix lies behind {gateway.name}", whole)
    if one.is_array or other.is_array:
        return IntendedTraffic(f"all traffic, as the array serves all of {ours.name}", whole, addressed)
    if one.group != other.group:
        return _limited_to(ours.policy.flows(one.group, other.group, family), one.group, other.group, family, addressed)
    text = f"all traffic, as both are in {name_of(one)}" if addressed else f"no IPv{family} address is given"
    return IntendedTraffic(text, whole, addressed)


def _with_partner(one: NicInNetwork, other: NicInNetwork, family: int, addressed: bool) -> IntendedTraffic:
    """What may pass between a service and its user, or between peers."""
    ours, theirs, near, far = one.tenant, other.tenant, one.network, other.network
    assert ours and theirs and near and far
    used = ours.partner(theirs.name)
    partner = used or theirs.partner(ours.name)
    assert partner
    sending, receiving = (partner.ours, partner.theirs) if used else (partner.theirs, partner.ours)
    if other.is_gateway or (one.is_gateway and ours.policy.guarded):
        return IntendedTraffic(
            f"apart, as this link of the gateway is {(theirs if other.is_gateway else ours).name}'s alone", []
        )
    if far.name not in receiving:
        return IntendedTraffic(f"apart, as {theirs.name} does not share its network {far.name}", [])
    if used and ours.policy.guarded and near.name not in sending:
        if not near.shareable:
            return IntendedTraffic(f"apart, as only the data networks of {ours.name} use {theirs.name}", [])
        return IntendedTraffic(f"apart, as {ours.name} shares only {listed(sending)} with {theirs.name}", [])
    if one.is_gateway:
        return IntendedTraffic(f"all traffic, through the gateway of {ours.name}", [headers.whole(family)], False)
    if used and ours.is_limited(used):
        return _limited_to(ours.flows_to(used, one.group, family), one.group, theirs.name, family, addressed)
    if partner.ports is not None:
        answers = [flow for port in partner.ports for flow in port.replies(family)]
        return _limited_to(answers, ours.name, theirs.name, family, addressed)
    user, service = (ours, theirs) if used else (theirs, ours)
    why = f"{user.name} {'uses' if partner.is_service else 'peers with'} {service.name}"
    text = f"all traffic, as {why}" if addressed else f"no IPv{family} address is given"
    return IntendedTraffic(text, [headers.whole(family)], addressed)


def name_of(nic_end: NicInNetwork) -> str:
    """Return the name that findings give the NIC's group: `tenant/group`, or the tenant's alone."""
    tenant = nic_end.tenant.name if nic_end.tenant else "no tenant"
    return tenant if nic_end.group in ("", tenant) else f"{tenant}/{nic_end.group}"


def _limited_to(flows: list[Flow], sender: str, receiver: str, family: int, addressed: bool) -> IntendedTraffic:
    allowed = [headers.of_flow(flow) for flow in flows]
    if not allowed:
        return IntendedTraffic(f"nothing, as no rule allows {sender} to {receiver}", [])
    return IntendedTraffic(f"{', '.join(describe(allowed, family))}, from {sender} to {receiver}", allowed, addressed)


def passing(
    switches: Enforcement,
    one: NicInNetwork,
    other: NicInNetwork,
    family: int,
    bridged: bool,
    l3_interfaces: list[L3Interface],
) -> PassingTraffic:
    """Return what the filters pass between two NICs' intended addresses, and on one segment their link-local ones."""
    whole, on_link = headers.whole(family), headers.span(p.LINK_LOCAL)
    unknown = on_link if family == 6 and bridged else whole.source
    own = [(end.addresses[family].value,) * 2 if family in end.addresses else unknown for end in (one, other)]
    address_pairs = [(own[0], own[1])]
    if family == 6 and bridged:
        address_pairs.append((on_link, on_link))
    may: list[HeaderSpace] = []
    must, lines = [whole], []
    for near, far in product(one.cabled_vlans, other.cabled_vlans):
        for source, destination in dict.fromkeys(address_pairs):
            inbound = _endpoint(near, family, "in", source, l3_interfaces)
            outbound = _endpoint(far, family, "out", destination, l3_interfaces)
            sender, receiver = switches.port_policy(inbound), switches.port_policy(outbound)
            pair = [whole._replace(source=source, destination=destination)]
            if family == 6 and not bridged and source == unknown:
                # No router forwards what has such a source.
                pair = headers.without(pair, [whole._replace(source=span) for span in (on_link, (0, 0))])
            passed = headers.both(enforcement.between(sender, receiver, family, bridged, must=False), pair)
            may += _any_address(passed, family)
            if [source, destination] != own:
                continue
            surely = headers.both(enforcement.between(sender, receiver, family, bridged, must=True), pair)
            must = headers.both(must, _any_address(surely, family))
            # The rules that pass something, or else the first that meets what is stopped.
            talk = headers.without(passed, _HOUSEKEEPING[family])
            for space in talk[:4] or [pair[0]._replace(protocol=(p.TCP,) * 2)]:
                marked = space._replace(tag=(sender.mark,) * 2)
                lines.append(Hop(f"the filters of {one.label}", tuple(switches.explain(inbound, space, receiver))))
                lines.append(Hop(f"the filters of {other.label}", tuple(switches.explain(outbound, marked, sender))))
    # A mirror's port has no endpoint.
    may = may if one.cabled_vlans and other.cabled_vlans else [whole]
    return PassingTraffic(may, must, tuple(sorted(lines, key=lambda hop: hop.note != lines[0].note)))


def passing_out(switches: Enforcement, one: NicInNetwork, gateway: NicInNetwork, address: Ip) -> PassingTraffic:
    """Return what a NIC's guard, and then the ACL of a gateway's link, pass toward an address behind the gateway."""
    family, whole = address.family, headers.whole(address.family)
    own = one.addresses.get(family)
    sent = whole._replace(source=(own.value,) * 2 if own else whole.source, destination=(address.value,) * 2)
    may: list[HeaderSpace] = []
    must, lines = [whole], []
    for near, far in product(one.cabled_vlans, gateway.cabled_vlans):
        inbound = _endpoint(near, family, "in", sent.source, [])
        outbound = _endpoint(far, family, "out", sent.destination, [])._replace(interface=str(far.port_vlan.node.key))
        acls = switches.rules(inbound), switches.rules_past_tunnels(outbound)
        may += _any_address(headers.both(*(first_match.passing(acl, sent, must=False) for acl in acls)), family)
        surely = headers.both(*(first_match.passing(acl, sent, must=True) for acl in acls))
        must = headers.both(must, _any_address(surely, family))
        for end, endpoint in ((one, inbound), (gateway, outbound)):
            example = sent._replace(protocol=(p.TCP,) * 2)
            lines.append(Hop(f"the filters of {end.label}", tuple(switches.explain(endpoint, example, None))))
    return PassingTraffic(may, must, tuple(lines))


def _endpoint(
    cabled_vlan: CabledVlan, family: int, direction: f.Direction, addresses: Interval, l3_interfaces: list[L3Interface]
) -> PortEndpoint:
    l3_interface = next(
        (l3_interface for l3_interface in l3_interfaces if l3_interface.node == cabled_vlan.port_vlan.node), None
    )
    vlan = cabled_vlan.port_vlan.node.key if isinstance(cabled_vlan.port_vlan.node.key, int) else None
    return PortEndpoint(cabled_vlan.switch, cabled_vlan.interface, family, direction, addresses, l3_interface, vlan)


def _any_address(found: Iterable[HeaderSpace], family: int) -> list[HeaderSpace]:
    whole = headers.whole(family)
    return [space._replace(source=whole.source, destination=whole.destination, tag=whole.tag) for space in found]


def beyond(found: Iterable[HeaderSpace], known: Iterable[HeaderSpace], family: int) -> list[HeaderSpace]:
    """Return the packets of `found` that are not in `known`, and are not neighbour discovery or the like."""
    return headers.without(found, [*known, *_HOUSEKEEPING[family]])


def describe(found: list[HeaderSpace], family: int) -> list[str]:
    """Put a set of packets into words, such as `tcp 443` or `ping`."""
    if not beyond([headers.whole(family)], found, family):
        return ["all traffic"]
    kept: list[HeaderSpace] = []
    for space in sorted(found, key=lambda space: [first - last for first, last in space]):
        if beyond([space], kept, family):
            kept.append(space)
    kept.sort(key=lambda space: (space.protocol, space.source_port))
    return list(dict.fromkeys(_words(space, family) for space in kept))


def _span(interval: Interval) -> str:
    return "-".join(dict.fromkeys(map(str, interval)))


def _words(space: HeaderSpace, family: int) -> str:
    if space.protocol == (p.ICMP[family],) * 2:
        named = dict(zip(((kind, kind) for kind in p.ECHO[family]), ("ping", "answers to ping"), strict=True))
        return "icmp" if space.port == p.ANY_PORT else named.get(space.port, f"icmp type {_span(space.port)}")
    name = {(p.TCP, p.TCP): "tcp", (p.UDP, p.UDP): "udp"}.get(space.protocol, f"IP protocol {_span(space.protocol)}")
    parts = [name]
    if space.port != p.ANY_PORT:
        parts.append(_span(space.port))
    if space.opens == (0, 0):
        parts.append("replies")
    if space.source_port != p.ANY_PORT:
        parts.append(f"from port {_span(space.source_port)}")
    return " ".join(parts)
