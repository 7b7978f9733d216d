"""ACLs, read and written. NVUE permits what no rule matches, and binds any number of them to a port."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, product

from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.ip import EVERYTHING, FAMILIES, Prefix, parse_prefix
from fabric.model.packets import Flow, Interval
from fabric.platforms.nvue import names
from fabric.platforms.nvue.nodes import ConfigNode, Settings

# The name of several ACLs on one port, taken as one.
JOINED = " and "
_TYPES = {
    4: {"echo-reply": 0, "dest-unreachable": 3, "echo-request": 8, "time-exceeded": 11},
    6: {
        "router-solicitation": p.ROUTER_SOLICITATION,
        "router-advertisement": p.ROUTER_ADVERTISEMENT,
        "neighbor-solicitation": p.NEIGHBOR_SOLICITATION,
        "neighbor-advertisement": p.NEIGHBOR_ADVERTISEMENT,
    },
}
_MATCHES = ("source", "destination", "protocol")
# A subinterface has its tag after an underscore.
_INTERFACE = rf"(?:{names.SWITCH_PORT.pattern}|{names.DPU_PORT.pattern})(?:_[0-9]+)?|bond\w+"
_OURS = re.compile(rf"fabctl_(.+?)_([0-9]+)_({_INTERFACE})_((?:in|out)[46])")


def spelled(name: str) -> str:
    """Return an ACL's name as NVUE has it. Dots become underscores, as NVIDIA's examples have no dot in a name."""
    return name.replace(".", "_")


def _model_name(name: str) -> str:
    """Undo `spelled` for the name of an ACL that fabctl made."""
    ours = _OURS.fullmatch(name)
    return ".".join(("fabctl", *ours.groups())) if ours else name


def read(settings: Settings) -> None:
    """State the rules of each IP ACL, and where each ACL is bound."""
    settings.add(f.AclsShareChain(), settings.device.absence("all ACLs are rules of one chain"))
    rules: dict[str, list[tuple[f.AclRule, ConfigNode]]] = {}
    for acl in settings.root.each("acl"):
        rules[acl.key] = []
        # It would be taken for one of ours, whose names are spelled otherwise.
        if acl.key.startswith("fabctl."):
            settings.doubt(acl)
        if acl.value("type") not in ("ipv4", "ipv6"):
            continue
        family = 4 if acl.value("type") == "ipv4" else 6
        for rule in acl.each("rule"):
            with settings.reading(rule):
                fact = _rule(_model_name(acl.key), family, rule)
                settings.state(fact, rule, also=rule.leaves())
                rules[acl.key].append((fact, rule))
    kinds = {acl.key: acl.value("type") for acl in settings.root.each("acl")}
    for interface in settings.root.each("interface"):
        _read_bindings(settings, interface, kinds, rules)


def _read_bindings(
    settings: Settings,
    interface: ConfigNode,
    kinds: dict[str, str | None],
    rules: dict[str, list[tuple[f.AclRule, ConfigNode]]],
) -> None:
    directions: tuple[f.Direction, ...] = ("in", "out")
    for family, direction in product(FAMILIES, directions):
        bound = _bound_acls(interface, kinds, family, direction)
        if not bound:
            continue
        # An ACL of another type, such as `mac`, is not evaluated, and its place among the others is not known either.
        opaque = any(kinds[key] != f"ipv{family}" for key in bound)
        mixed = len(bound) > 1 or opaque
        name = JOINED.join(map(_model_name, bound))
        if mixed:
            name += f"{JOINED}the default"
        settings.state(f.AclBinding(interface.key, family, direction, name), *bound.values())
        if not mixed:
            continue
        # NVIDIA does not say in which order several apply. So any may drop a packet, and no deny hides a permit.
        joined = [(f.unevaluated(name, 0, False, p.everything(family)), side) for side in bound.values()]
        if opaque:
            joined += [(f.unevaluated(name, 0, True, p.everything(family)), side) for side in bound.values()]
        configured = chain.from_iterable(rules[key] for key in bound)
        joined += sorted(configured, key=lambda pair: not pair[0].permit)
        for sequence, (rule, node) in enumerate(joined):
            settings.imply(replace(rule, name=name, sequence=sequence), node)


def _bound_acls(
    interface: ConfigNode, kinds: dict[str, str | None], family: int, direction: f.Direction
) -> dict[str, ConfigNode]:
    """Map each ACL that may filter this family in this direction to the setting that binds it."""
    other_family = "ipv6" if family == 4 else "ipv4"
    bound = {}
    for acl in interface.each("acl"):
        if acl.key in kinds and kinds[acl.key] != other_family:
            for side in acl.each("direction"):
                if side.key == f"{direction}bound":
                    bound[acl.key] = side
    return bound


def _rule(name: str, family: int, rule: ConfigNode) -> f.AclRule:
    permit, sequence = rule.value("action") != "deny", int(rule.key)
    widest = Flow(_addresses(rule.value("source"), family), _addresses(rule.value("destination"), family))
    flow = _flow(rule, widest)
    # Other actions may go on to the next rule, one that is not in the ASIC may never see a packet,
    # and one with no match is ignored.
    elsewhere = any(setting.says_off for setting in rule.each("in_software"))
    if flow is None or elsewhere or not rule.one("action") or not any(map(rule.given, _MATCHES)):
        return f.unevaluated(name, sequence, permit, widest)
    return f.acl_rule(name, sequence, permit, flow)


def _flow(rule: ConfigNode, addresses: Flow) -> Flow | None:
    """Return the packets that a rule matches, or None if it has a condition that we do not evaluate."""
    word = rule.value("protocol")
    protocol = p.PROTOCOLS.get(word or "", int(word) if word and word.isdigit() else None)
    # iptables takes protocol 0 for any. NVIDIA does not say which segments `state established` matches.
    if rule.one("condition") or rule.one("established") or (word and not 0 < (protocol or 0) < 256):
        return None
    flags, mask = ({node.key for node in rule.each(setting)} for setting in ("flag", "mask"))
    replies = protocol == p.TCP and flags == mask == {"ack"}
    if (flags or mask) and not replies:
        return None
    source_ports, ports = (_ports(rule.each(setting), protocol) for setting in ("source_port", "port"))
    if ports and (message := rule.given("icmp")):
        ports = _icmp_type(message, protocol, addresses.family)
    if source_ports is None or ports is None:
        return None
    return addresses._replace(protocol=protocol, source_ports=source_ports, ports=ports, replies=replies)


def _ports(nodes: list[ConfigNode], protocol: int | None) -> Interval | None:
    if not nodes:
        return p.ANY_PORT
    # From 5.7 on, the word before the setting names a protocol too.
    named = p.PROTOCOLS.get(nodes[0].path[-3], protocol)
    if len(nodes) > 1 or protocol not in (p.TCP, p.UDP) or named != protocol:
        return None
    if nodes[0].key == "ANY":
        return p.ANY_PORT
    found = re.fullmatch(r"([0-9]{1,5})(?::([0-9]{1,5}))?", nodes[0].key)
    if found is None:
        return None
    first, last = int(found[1]), int(found[2] or found[1])
    # A range of all ports would pass for a rule with none, which also matches fragments.
    return (first, last) if first <= last <= p.ANY_PORT[1] and (first, last) != p.ANY_PORT else None


def _icmp_type(message: ConfigNode, protocol: int | None, family: int) -> Interval | None:
    number = int(message.key) if message.key.isdigit() else _TYPES[family].get(message.key)
    own_setting = "icmp-type" if family == 4 else "icmpv6-type"
    # iptables takes type 255 for any.
    if number is None or number >= 255 or protocol != p.ICMP[family] or message.path[-2] != own_setting:
        return None
    return number, number


def _addresses(text: str | None, family: int) -> Prefix:
    prefix = EVERYTHING[family] if text in (None, "ANY") else parse_prefix(str(text))
    if prefix.family != family:
        raise ValueError("an address of the other family")
    return prefix


def settings_of(rule: f.AclRule, on_a_dpu: bool) -> Iterator[str]:
    """Yield the settings that configure one ACL rule: its action, its matches and the ACL's type."""
    acl, flow = f"acl {spelled(rule.name)}", rule.flow
    yield f"{acl} rule {rule.sequence} action {'permit' if rule.permit else 'deny'}"
    if flow:
        for match in _matches(flow, on_a_dpu):
            yield f"{acl} rule {rule.sequence} match ip {match}"
    yield f"{acl} type ipv{rule.destination.family}"


def _matches(flow: Flow, on_a_dpu: bool) -> Iterator[str]:
    yield f"source-ip {flow.source if flow.source.length else 'ANY'}"
    if flow.destination.length:
        yield f"dest-ip {flow.destination}"
    protocol = next((word for word, number in p.PROTOCOLS.items() if number == flow.protocol), flow.protocol)
    if protocol is not None:
        yield f"protocol {protocol}"
    if flow.protocol == p.ICMP[flow.family] and flow.ports != p.ANY_PORT:
        named = (word for word, number in _TYPES[flow.family].items() if number == flow.ports[0])
        yield f"{protocol}-type {next(named, flow.ports[0])}"
    elif flow.protocol in (p.TCP, p.UDP):
        for key, (first, last) in (("source-port", flow.source_ports), ("dest-port", flow.ports)):
            if (first, last) == p.ANY_PORT:
                continue
            setting = f"{key} {first}" if first == last else f"{key} {first}:{last}"
            # From Cumulus Linux 5.7 on, and not in HBN, a port belongs to its protocol.
            yield setting if on_a_dpu else f"{protocol} {setting}"
    if flow.replies:
        yield from ("tcp flags ack", "tcp mask ack")
