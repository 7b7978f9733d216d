"""Prefix lists, community lists and route maps."""

import re
from collections.abc import Callable, Iterator

from fabric.model import facts as f
from fabric.model.ip import BITS, EVERYTHING, Span, parse_prefix
from fabric.model.text import canonical_target
from fabric.platforms.common.filters import communities
from fabric.platforms.nvue import names
from fabric.platforms.nvue.nodes import ConfigNode, Settings

_ROUTE_TARGET = re.compile(r"[0-9.]+L?:[0-9]+")


def read(settings: Settings) -> None:
    """Add a fact for each rule of every prefix list, community list and route map."""
    readers: dict[str, Callable[[Settings, ConfigNode, ConfigNode], f.Fact]] = {
        "prefix_list": _prefix_rule,
        "community_list": _community_rule,
        "target_list": _community_rule,
        "route_map": _clause,
    }
    for kind, make in readers.items():
        for owner in settings.root.each(kind):
            if kind == "target_list" and _takes_no_target(owner):
                continue
            for rule in owner.each("rule"):
                with settings.reading(rule):
                    settings.state(make(settings, owner, rule), rule, also=rule.leaves())


def _takes_no_target(target_list: ConfigNode) -> bool:
    """Return whether an extended community list matches only the routes that have no extended community."""
    rules = target_list.each("rule")
    if len(rules) != 1 or rules[0].value("action") != "permit" or rules[0].one("origin"):
        return False
    return [value.key for value in rules[0].each("community")] == [names.NOTHING]


def _asks_for_no_target(settings: Settings, clause: ConfigNode) -> bool:
    target_list = settings.root.children.get("target_list", {}).get(clause.value("targets") or "")
    return target_list is not None and _takes_no_target(target_list)


def _stops_targets(settings: Settings, route_map: ConfigNode) -> bool:
    """Return whether no route that has a route target gets through the map.

    NVUE cannot strip route targets. A map whose every permit asks for a route with none does as much.
    """
    for clause in route_map.each("rule"):
        action = clause.one("action")
        if action is None or action.one("next") or action.one("goto"):
            return False
        if action.key == "permit" and not _asks_for_no_target(settings, clause):
            return False
    # A leak gives routes a target of its own, so there such a map would pass none.
    leaks = (fact for fact in settings.device.facts if isinstance(fact, f.LocalLeak))
    return names.model_policy(route_map.key) not in {leak.route_map for leak in leaks}


def _permits(rule: ConfigNode) -> bool:
    if (action := rule.one("action")) is None:
        raise ValueError("a rule with no action")
    return action.key == "permit"


def _prefix_rule(settings: Settings, owner: ConfigNode, rule: ConfigNode) -> f.PrefixRule:
    family = 6 if owner.value("type") == "ipv6" else 4
    if (match := rule.one("match")) is None:
        raise ValueError("a rule with no prefix")
    prefix = EVERYTHING[family] if match.key == "any" else parse_prefix(match.key)
    if prefix.family != family:
        raise ValueError("a prefix of the other family")
    shortest, longest = match.value("shortest"), match.value("longest")
    highest = int(longest or (BITS[family] if shortest or match.key == "any" else prefix.length))
    span = Span(prefix, max(int(shortest or 0), prefix.length), min(highest, BITS[family]))
    return f.PrefixRule(names.model_policy(owner.key, family), int(rule.key), _permits(rule), span)


def _community_rule(settings: Settings, owner: ConfigNode, rule: ConfigNode) -> f.CommunityRule:
    words = [community.key for community in rule.each("community")]
    extended = owner.path[-2] == "ext-community-list"
    values = _targets(words) if extended else communities(words)
    return f.CommunityRule(owner.key, int(rule.key), _permits(rule), extended, None if rule.one("origin") else values)


def _targets(words: list[str]) -> frozenset[str] | None:
    """Return the route targets of a list's rule, or None if it has a pattern, such as `*:5001`."""
    targets = ",".join(words).split(",")
    return frozenset(map(canonical_target, targets)) if all(map(_ROUTE_TARGET.fullmatch, targets)) else None


def _clause(settings: Settings, owner: ConfigNode, rule: ConfigNode) -> f.Clause:
    permit, sequence = _permits(rule), int(rule.key)
    action = rule.each("action")[0]
    onward = None
    if action.one("next"):
        onward = sequence + 1
    elif goto := action.value("goto"):
        onward = int(goto)
    matches, rewrites = list(_matches(settings, rule)), list(_rewrites(rule))
    if permit and _asks_for_no_target(settings, rule) and _stops_targets(settings, owner):
        matches = [match for match in matches if match.kind != "target"]
        rewrites.insert(0, f.Rewrite("no-targets", None, False))
    return f.Clause(names.model_policy(owner.key), sequence, permit, tuple(matches), tuple(rewrites), onward)


def _matches(settings: Settings, rule: ConfigNode) -> Iterator[f.Match]:
    if name := rule.value("prefixes"):
        # `match type` only says which family's list is meant.
        own = settings.root.children.get("prefix_list", {}).get(name)
        if (rule.value("type") or (own and own.value("type"))) == "ipv6":
            yield f.Match("ipv6", (names.model_policy(name, 6),))
        else:
            yield f.Match("ipv4", (names.model_policy(name, 4),))
    if name := rule.value("communities"):
        yield f.Match("community", (name,))
    if name := rule.value("targets"):
        yield f.Match("target", (name,))
    if rule.one("other"):
        yield f.Match("other")


def _rewrites(rule: ConfigNode) -> Iterator[f.Rewrite]:
    if words := [community.key for community in rule.each("set_community")]:
        values = [word for word in words if word != "additive"]
        yield f.Rewrite("community", frozenset() if values == ["none"] else communities(values), "additive" in words)
    if rule.one("drop_community"):
        yield f.Rewrite("community", None, False)
    if target := rule.value("set_target"):
        yield f.Rewrite("target", frozenset(map(canonical_target, target.split())), False)
