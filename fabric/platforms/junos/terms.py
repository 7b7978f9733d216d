"""The terms of policy statements: what each matches, what it sets, and where a route goes next."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.ip import BITS, EVERYTHING, FAMILIES, Ip, Prefix, Span, exactly, or_longer, parse_prefix
from fabric.model.text import canonical_target
from fabric.platforms.junos.tree import Node, Settings

_STANDARD = re.compile(r"([0-9]{1,5}):([0-9]{1,5})")
_TARGET = re.compile(r"target:([0-9.]+L?:[0-9]+)")
_ANY_ADMINISTRATOR = re.compile(r"target:\*:([0-9]+)")
_EVERY_TARGET = ("target:*:*", "target:.*:.*", "^target:.*:.*$")
# Adding one of these changes nothing that the model's route maps match on.
_UNRELATED = re.compile(r"(?:origin|large|bandwidth|color|l2vpn-id|domain-id|rt-import|src-as):[\w.:]+|no-[a-z-]+")
_FAMILIES = {"inet": 4, "inet6": 6}


class Community(NamedTuple):
    """A named community. A route matches if it has all the members; `others` are patterns and further kinds."""

    node: Node
    standard: frozenset[str]
    targets: frozenset[str]
    others: tuple[str, ...]
    inverted: bool

    @property
    def wanted_targets(self) -> frozenset[str]:
        """The import route targets, of which a route that matches has at least one."""
        numbers = [found[1] for member in self.others if (found := _ANY_ADMINISTRATOR.fullmatch(member))]
        return frozenset() if self.inverted else self.targets.union(f"*:{int(number)}" for number in numbers)


@dataclass(slots=True, eq=False)
class Term:
    """A term. A route matches if it meets every kind of condition, and of each kind one."""

    node: Node
    # None stands for any prefix.
    spans: list[Span] | None = None
    communities: list[Community] = field(default_factory=list)
    instances: list[str] = field(default_factory=list)
    to_tables: list[str] = field(default_factory=list)
    subroutines: list[Node] = field(default_factory=list)
    # It has a condition that is not evaluated, so a route that meets the rest may match or not.
    doubtful: bool = False
    rewrites: tuple[f.Rewrite, ...] = ()
    # Out of `accept`, `reject`, `term` and `policy`. With two, either may happen.
    actions: tuple[str, ...] = ("term",)
    accepts_by_default: bool = False
    next_hop: Node | None = None

    @property
    def only_calls(self) -> bool:
        """Whether its subroutines alone decide, and it has one action and sets nothing."""
        matches_more = self.spans is not None or self.communities or self.instances or self.to_tables or self.doubtful
        does_more = self.rewrites or self.next_hop or len(self.actions) > 1
        return bool(self.subroutines) and not (matches_more or does_more)

    @property
    def added_targets(self) -> frozenset[str]:
        """The route targets that it puts on a route."""
        return frozenset[str]().union(*(values or () for kind, values, _ in self.rewrites if kind == "target"))


def route_target(text: str) -> str:
    """Read `target:65000:1` as the model spells it, or raise ValueError."""
    if not (found := _TARGET.fullmatch(text)):
        raise ValueError(f"{text!r} is no route target")
    return canonical_target(found[1])


def prefix_of(text: str) -> Prefix:
    """Read a prefix, which Junos lets one write as `10/8`."""
    address, slash, length = text.partition("/")
    if slash and ":" not in address:
        address += ".0" * (3 - address.count("."))
    return parse_prefix(address + slash + length)


class TermReader:
    """Reads terms, with the lists and communities that they name."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._defined: dict[tuple[str, str], Node] = {}
        for rule in ("community", "prefix-list", "route-filter-list"):
            for node in settings.root.each("policy-options", rule):
                self._defined[rule, node.key] = node
                node.dismiss()

    def read(self, node: Node) -> list[Term]:
        """Return a term, after one more for each of its route filters that has an action of its own."""
        term = Term(node)
        own_actions = self._read_prefixes(term)
        for match in node.each("from", "community"):
            if community := self._community(match):
                term.communities.append(community)
            else:
                term.doubtful = True
        term.instances = [match.key for match in node.each("from", "instance")]
        term.to_tables = [match.key for match in node.each("to", "rib")]
        term.subroutines = node.each("from", "policy")
        term.doubtful |= bool(node.each("from", "other") + node.each("to", "other"))
        earlier = []
        for span, action in own_actions:
            conditions = term.communities, term.instances, term.to_tables, term.subroutines, term.doubtful
            earlier.append(Term(node, [span], *conditions, actions=(action,)))
        self._read_actions(term)
        return [*earlier, term]

    def _named(self, rule: str, user: Node) -> Node | None:
        if (rule, user.key) not in self._defined:
            self._settings.lacks(f"the {rule} {user.key}", user)
        return self._defined.get((rule, user.key))

    def _community(self, user: Node) -> Community | None:
        node = self._named("community", user)
        if node is None:
            return None
        standard, targets, others = set(), set(), []
        for member in node.each("members"):
            if found := _STANDARD.fullmatch(member.key):
                standard.add(f"{int(found[1])}:{int(found[2])}")
            elif _TARGET.fullmatch(member.key):
                targets.add(route_target(member.key))
            else:
                others.append(member.key)
        if not (standard or targets or others):
            return None
        return Community(node, frozenset(standard), frozenset(targets), tuple(others), bool(node.each("invert-match")))

    def _read_prefixes(self, term: Term) -> list[tuple[Span, str]]:
        """Set the term's prefixes, and return the route filters that accept or reject by themselves."""
        filters: list[tuple[Span, str | None]] = []
        kinds = set()
        known = True
        for rule in ("route-filter", "route-filter-list", "prefix-list", "prefix-list-filter"):
            for match in term.node.each("from", rule):
                kinds.add(rule)
                found = self._filters(match)
                filters += found
                known = known and bool(found)
        term.doubtful = not known or len(kinds) > 1 or _shadow_each_other(filters)
        if kinds and known:
            term.spans = [span for span, action in filters if action is None]
        # A route in a VPN or in EVPN is of that family, so `inet` may not match it.
        if families := {family.key for family in term.node.each("from", "family")}:
            term.doubtful = True
            if term.spans is None and families <= _FAMILIES.keys():
                term.spans = [or_longer(EVERYTHING[_FAMILIES[family]]) for family in sorted(families)]
        return [(span, action) for span, action in filters if action]

    def _filters(self, match: Node) -> list[tuple[Span, str | None]]:
        """Return what a condition on the prefix lists, or nothing if that is not known."""
        if match.rule == "route-filter":
            return [_route_filter(match.key.split())]
        if match.rule == "route-filter-list":
            listed = self._named(match.rule, match)
            return [_route_filter(entry.key.split()) for entry in listed.each("entry")] if listed else []
        listed = self._named("prefix-list", match)
        how = "exact" if match.rule == "prefix-list" else match.value("how")
        if how is None:
            return []
        written = how.split()
        if listed is None or listed.each("apply-path"):
            if written[1:]:
                raise ValueError("an action for prefixes that are not known")
            return []
        return [_route_filter([entry.key, *written]) for entry in listed.each("entry")]

    def _read_actions(self, term: Term) -> None:
        node = term.node
        for change in node.each("then", "community"):
            with self._settings.reading(change):
                term.rewrites += self._rewrites(change)
        term.actions = tuple(filter(None, (node.value("then", "verdict"), node.value("then", "next")))) or ("term",)
        term.accepts_by_default = node.value("then", "default-action") == "accept"
        term.next_hop = node.one("then", "next-hop")

    def _rewrites(self, change: Node) -> tuple[f.Rewrite, ...]:
        verb, name = change.key.split()
        community = self._community(Node("community", name, change.statement))
        if community is None:
            raise ValueError("it has no members")
        if verb == "delete":
            return _deleting(community)
        if not all(map(_UNRELATED.fullmatch, community.others)):
            raise ValueError("a member may be a route target")
        adds = verb == "add"
        parts = f.Rewrite("community", community.standard, adds), f.Rewrite("target", community.targets, adds)
        return tuple(part for part in parts if part.values or not adds)


def _deleting(community: Community) -> tuple[f.Rewrite, ...]:
    patterns = [member for member in community.others if not _UNRELATED.fullmatch(member)]
    of_targets = [member for member in patterns if "target" in member or member.count(":") > 1]
    if community.inverted or not set(of_targets).issubset(_EVERY_TARGET):
        raise ValueError("which route targets it leaves is not known")
    rewrites = []
    if community.standard or len(patterns) > len(of_targets):
        rewrites.append(f.Rewrite("community", None, False))
    if of_targets:
        rewrites.append(f.Rewrite("no-targets", None, False))
    elif community.targets:
        rewrites.append(f.Rewrite("drop-target", community.targets, False))
    return tuple(rewrites)


def _route_filter(words: list[str]) -> tuple[Span, str | None]:
    action = words.pop() if words[-1] in ("accept", "reject") else None
    prefix = prefix_of(words[0])
    match words[1:]:
        case ["exact"]:
            span = exactly(prefix)
        case ["orlonger"]:
            span = or_longer(prefix)
        case ["longer"]:
            span = Span(prefix, prefix.length + 1, BITS[prefix.family])
        case ["upto", longest]:
            span = Span(prefix, prefix.length, int(longest.removeprefix("/")))
        case ["prefix-length-range", lengths]:
            low, high = lengths.replace("/", "").split("-")
            span = Span(prefix, max(int(low), prefix.length), int(high))
        case _:
            raise ValueError("no match type that is modelled")
    return span, action


def _shadow_each_other(filters: list[tuple[Span, str | None]]) -> bool:
    """Junos tries only the filter with the longest prefix, so a route that fails it does not match a wider one."""
    by_prefix: dict[Prefix, list[tuple[Span, str | None]]] = defaultdict(list)
    for span, action in filters:
        by_prefix[span.prefix].append((span, action))
    lengths = {family: {prefix.length for prefix in by_prefix if prefix.family == family} for family in FAMILIES}
    for inner, action in filters:
        family, first, length = inner.prefix
        for wider in lengths[family]:
            if wider > length:
                continue
            for outer, its_action in by_prefix.get(Ip(family, first).subnet(wider), ()):
                hidden = outer.meet(or_longer(inner.prefix))
                if hidden and (its_action != action or (wider < length and hidden.meet(inner) != hidden)):
                    return True
    return False
