"""A port's ACL between the stages of a push: it passes only what both the old one and the new one pass."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.model.packets import MULTICAST, Flow, everything
from fabric.planes.ethernet.compile.filters import PREFIX

AclRules = list[f.AclRule]


def narrowed(current: Facts, final: Facts) -> tuple[AclRules, AclRules]:
    """Return the ACL rules that the first stage drops, and those that it adds.

    An ACL that goes with no successor stays as it is until the second stage.
    """
    now, then = _by_name(current), _by_name(final)
    successors = {fact.slot: fact.name for fact in final if isinstance(fact, f.AclBinding)}
    dropped: AclRules = []
    added: AclRules = []
    for binding in current:
        if not (isinstance(binding, f.AclBinding) and binding.name.startswith(f"{PREFIX}.")):
            continue
        old, name = now[binding.name, binding.family], successors.get(binding.slot)
        new = then[name or "", binding.family]
        if name and not _same_party(binding.name, name, old, new):
            new = []
        if name and old and old != new:
            rules = list(_common(old, new))
            if rules != [(rule.permit, rule.flow) for rule in old]:
                deny_all = False, everything(binding.family)
                permits_any = any(permit for permit, _ in rules)
                dropped += old
                added += f.acl(binding.name, [*rules, deny_all] if permits_any else [deny_all])
    return dropped, added


def early(current: Facts, between: Facts, final: Facts) -> list[f.Fact]:
    """Return the new ACLs of interfaces that forward all along.

    They must hold on every switch before any gives a path.
    """
    bound = {fact.slot for fact in current if isinstance(fact, f.AclBinding)}
    fresh = [fact for fact in final if isinstance(fact, f.AclBinding) and fact.slot not in bound]
    if not fresh:
        return []
    modes = f.Switchport | f.RoutedPort | f.Encapsulation
    forwarding = {fact.interface for fact in between if isinstance(fact, modes)}
    then = _by_name(final)
    found: list[f.Fact] = []
    for binding in fresh:
        rules = then[binding.name, binding.family]
        # Tags arrive only in the second stage.
        needs_tags = any(rule.widest.tag is not None for rule in rules)
        if binding.interface in forwarding and f.Shutdown(binding.interface) not in between and not needs_tags:
            found += (binding, *rules)
    return found


def _same_party(name: str, successor: str, old: AclRules, new: AclRules) -> bool:
    """Under another name, the host has another group or tenant, unless its tenant gets groups or is rid of them."""
    if name == successor:
        return True
    one_tenant = name.split(".")[1] == successor.split(".")[1]
    return one_tenant and _has_groups(old) != _has_groups(new)


def _has_groups(rules: AclRules) -> bool:
    return any(not rule.permit and rule.destination in MULTICAST.values() for rule in rules)


def _by_name(facts: Facts) -> dict[tuple[str, int], AclRules]:
    found: dict[tuple[str, int], AclRules] = defaultdict(list)
    for rule in sorted((fact for fact in facts if isinstance(fact, f.AclRule)), key=lambda rule: rule.sequence):
        found[rule.name, rule.destination.family].append(rule)
    return found


def _common(old: AclRules, new: AclRules) -> Iterator[tuple[bool, Flow]]:
    """Each old permit, cut down to what the new ACL permits. One that both have stays, behind what is new to deny."""
    places = {rule.flow: place for place, rule in enumerate(new) if rule.permit}
    denied: set[Flow | None] = set()
    for rule in old:
        if not rule.permit:
            denied.add(rule.flow)
            yield False, rule.widest
        elif rule.flow and rule.flow in places:
            yield from _closed_first(rule.flow, new[: places[rule.flow]], denied)
            yield True, rule.flow
        elif rule.flow:
            yield from _cut_down(rule.flow, new)


def _closed_first(flow: Flow, earlier: AclRules, denied: Collection[Flow | None]) -> Iterator[tuple[bool, Flow]]:
    """A prefix that the second stage brings into being, such as a new network's, must be closed everywhere before."""
    parts = [(rule, part) for rule in earlier if rule.flow and (part := flow.meet(rule.flow))]
    closing = [part for rule, part in parts if not rule.permit and rule.flow not in denied]
    return ((rule.permit, part) for rule, part in parts if any(map(part.meet, closing)))


def _cut_down(flow: Flow, rules: AclRules) -> list[tuple[bool, Flow]]:
    """What the rules do within a flow, less the denies that hide no permit."""
    parts: list[tuple[bool, Flow]] = []
    for rule in rules:
        if rule.flow and (part := flow.meet(rule.flow)):
            # The guards that name a protocol are in both ACLs.
            if rule.permit or rule.flow.protocol is None:
                parts.append((rule.permit, part))
            if part == flow:
                break
    kept: list[tuple[bool, Flow]] = []
    for place, (permit, part) in enumerate(parts):
        if permit or any(later_permit and part.meet(later) for later_permit, later in parts[place + 1 :]):
            kept.append((permit, part))
    return kept
