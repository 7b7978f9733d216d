"""Routing policy: route maps, prefix lists and community lists, evaluated over sets of routes.

A route here stands for a range of prefixes, so a clause may match only a part of it. Where platforms differ on what a
clause does, every outcome is kept, and none of them is `sure`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.ip import FAMILIES, Prefix, Span
from fabric.model.prefix_index import PrefixIndex
from fabric.planes.ethernet.analysis.switch import SwitchIndex

# Past this many, the outcomes that are still on their way through a route map are merged.
_MOST_OUTCOMES = 32
# A list with more entries gets an index.
_SHORT_LIST = 16

Targets = frozenset[str]
# Among a route's targets: it may have others, or have lost some, so a match on them may go either way.
INEXACT = "(inexact)"
# Among a route's targets: it has whichever a speaker outside the snapshot gave it.
FORGED = "(any)"
UNKNOWN_TARGETS = frozenset((INEXACT, FORGED))


class RouteAttributes(NamedTuple):
    """What a route map sees. `communities` of None may be anything; with no `span`, a prefix list may match or not."""

    span: Span | None
    communities: frozenset[str] | None
    targets: Targets
    sure: bool
    # Platforms differ on what a match on BGP's attributes makes of a route from elsewhere.
    bgp: bool = True


class RouteMap:
    """A route map with its lists. It gives every outcome that any platform might."""

    def __init__(
        self,
        clauses: tuple[f.Clause, ...],
        prefix_lists: dict[tuple[str, str], tuple[f.PrefixRule, ...]],
        community_lists: dict[tuple[str, str], tuple[f.CommunityRule, ...]],
        ignores_other_family: bool = False,
    ) -> None:
        self.clauses, self.prefix_lists, self.community_lists = clauses, prefix_lists, community_lists
        self.rewrites = any(clause.rewrites for clause in clauses)
        self.retargets = any(rewrite.kind != "community" for rewrite in _rewrites_of(clauses))
        matches = chain.from_iterable(clause.matches for clause in clauses)
        self.matched = frozenset[str](match.kind for match in matches)
        listed = {family for family in FAMILIES if f"ipv{family}" in self.matched}
        self._blind_to = set(FAMILIES) - listed if listed and ignores_other_family else set()
        self._results: dict[RouteAttributes, list[RouteAttributes]] = {}
        self._whole: dict[RouteAttributes, list[RouteAttributes]] = {}
        # A service's map has clauses for every tenant, so a route looks up those that name its addresses.
        self._general: list[int] = []
        listed_prefixes: list[tuple[int, Prefix]] = []
        for position, clause in enumerate(clauses):
            lists = _prefix_matches(clause)
            rules = prefix_lists[lists[0].kind, lists[0].names[0]] if len(lists) == 1 else ()
            listed_prefixes += ((position, rule.span.prefix) for rule in rules)
            if not rules:
                self._general.append(position)
        self._index = PrefixIndex(listed_prefixes)
        # Whether a route that overlaps no prefix of its lists may get through.
        self.permits_unlisted = bool(self._blind_to) or any(clauses[position].permit for position in self._general)
        self._list_indexes = {
            key: PrefixIndex(enumerate(rule.span.prefix for rule in rules))
            for key, rules in prefix_lists.items()
            if len(rules) > _SHORT_LIST
        }
        self._value_indexes = {
            key: _by_value(rules) for key, rules in community_lists.items() if len(rules) > _SHORT_LIST
        }

    def _candidates(self, span: Span | None) -> Sequence[f.Clause]:
        """Return the clauses, in order, that a route for these prefixes may match."""
        if span is None:
            return self.clauses
        positions = self._index.meeting(span).union(self._general)
        return [self.clauses[position] for position in sorted(positions)]

    def _entries(self, key: tuple[str, str], span: Span) -> Sequence[f.PrefixRule]:
        """Return the entries of a prefix list, in order, that a route for these prefixes may match."""
        rules = self.prefix_lists[key]
        if key not in self._list_indexes:
            return rules
        return [rules[position] for position in sorted(self._list_indexes[key].meeting(span))]

    def narrowed(self, span: Span) -> Hashable:
        """Return all of the map that a route for these prefixes meets. Maps that agree in it treat the route alike."""
        if span.prefix.family in self._blind_to:
            return self
        met: list[Hashable] = []
        for clause in self._candidates(span):
            met.append(clause)
            for key in ((str(kind), names[0]) for kind, names in clause.matches if names):
                met += (bool(self.prefix_lists[key]), tuple(self._entries(key, span)), self.community_lists[key])
        return tuple(met)

    def may_permit(self, span: Span) -> bool:
        """Whether some route for these prefixes gets through, whatever its attributes are."""
        return bool(self.run(RouteAttributes(span, None, UNKNOWN_TARGETS, sure=False, bgp=False)))

    def run(self, attributes: RouteAttributes) -> list[RouteAttributes]:
        """Return everything that the map may make of a route. A result is `sure` only if nothing was in doubt."""
        if attributes.span and attributes.span.prefix.family in self._blind_to:
            attributes = attributes._replace(span=None)
        if attributes not in self._results:
            self._results[attributes] = self._run(attributes)
        return self._results[attributes]

    def surely_whole(self, attributes: RouteAttributes) -> list[RouteAttributes]:
        """Return the outcomes in which all the prefixes of a route surely get through."""
        if attributes not in self._whole:
            outcomes = (outcome._replace(span=outcome.span or attributes.span) for outcome in self.run(attributes))
            self._whole[attributes] = [out for out in outcomes if out.sure and out.span == attributes.span]
        return self._whole[attributes]

    def _run(self, first: RouteAttributes) -> list[RouteAttributes]:
        results: dict[RouteAttributes, None] = {}
        # Each outcome that is still on its way, with the lowest clause that it may meet next.
        going = {(first, 0): None}
        for clause in self._candidates(first.span):
            onward: dict[tuple[RouteAttributes, int], None] = {}
            for attributes, lowest in going:
                spans, always = self._match(clause, attributes, first) if clause.sequence >= lowest else ([], False)
                for span in spans:
                    matched = attributes._replace(
                        span=span, sure=attributes.sure and always and clause.continues is None
                    )
                    _apply(clause, matched, results, onward)
                if not always:
                    onward[attributes._replace(sure=False) if spans else attributes, lowest] = None
            going = _merged(onward) if len(onward) > _MOST_OUTCOMES else onward
        return list(results)

    def _match(
        self, clause: f.Clause, attributes: RouteAttributes, first: RouteAttributes
    ) -> tuple[list[Span | None], bool]:
        """Return the parts of the route that may match a clause, and whether all of it surely does."""
        spans, always = self._match_prefixes(clause, attributes.span)
        kinds = [match.kind for match in clause.matches]
        for kind, names in clause.matches:
            if kind in ("ipv4", "ipv6"):
                continue
            verdict = None
            # A second line of one kind replaces the first on some platforms, and adds to it on others.
            if kind != "other" and attributes.bgp and kinds.count(kind) == 1:
                verdict = self._match_attribute(kind, names[0], attributes, first)
            if verdict is False:
                return [], False
            always = always and verdict is True
        return spans, always

    def _match_prefixes(self, clause: f.Clause, span: Span | None) -> tuple[list[Span | None], bool]:
        matches = _prefix_matches(clause)
        if not matches:
            return [span], True
        lists = [self.prefix_lists[kind, names[0]] for kind, names in matches]
        # Platforms differ on a list that is empty or not defined, so it may go either way.
        if span is None or not all(lists):
            return [span], False
        outcomes = [_permitted(self._entries((kind, names[0]), span), span) for kind, names in matches]
        # Of several lists, one may be enough, or all may be needed.
        spans: list[Span | None] = []
        for permitted, _ in outcomes:
            spans += permitted
        return spans, all(whole for _, whole in outcomes)

    def _match_attribute(
        self, kind: str, name: str, attributes: RouteAttributes, first: RouteAttributes
    ) -> bool | None:
        """Whether a community list or a list of route targets matches, or None if it may go either way.

        After `continue`, some platforms match on what earlier clauses have set, and some on what came in.
        """
        rules = self.community_lists[kind, name]
        if index := self._value_indexes.get((kind, name)):
            held = *attributes.targets, *first.targets, *(attributes.communities or ()), *(first.communities or ())
            positions = index[None].union(*(index.get(value, ()) for value in held))
            rules = tuple(rules[position] for position in sorted(positions))
        if kind == "community":
            now, before = _has_communities(rules, attributes.communities), _has_communities(rules, first.communities)
        else:
            now, before = _has_targets(rules, attributes.targets), _has_targets(rules, first.targets)
        return now if now == before else None


def _by_value(rules: tuple[f.CommunityRule, ...]) -> dict[str | None, set[int]]:
    """The positions of the entries that name each value. Under None are those that any route must meet."""
    # With the first among those, no list is taken for an empty one.
    positions: dict[str | None, set[int]] = {None: {0}}
    for position, rule in enumerate(rules):
        for value in rule.values or [None]:
            positions.setdefault(value, set()).add(position)
    return positions


def _rewrites_of(clauses: Iterable[f.Clause]) -> Iterator[f.Rewrite]:
    for clause in clauses:
        yield from clause.rewrites


def _prefix_matches(clause: f.Clause) -> list[f.Match]:
    return [match for match in clause.matches if match.kind in ("ipv4", "ipv6")]


def _apply(
    clause: f.Clause,
    attributes: RouteAttributes,
    results: dict[RouteAttributes, None],
    onward: dict[tuple[RouteAttributes, int], None],
) -> None:
    """Carry out a clause that matches."""
    if not clause.permit and clause.continues is None:
        return
    outcomes = _rewrite(attributes, clause.rewrites)
    if clause.permit:
        results.update(dict.fromkeys(outcomes))
    else:
        # On EOS a later clause overrules a deny that continues. What the deny sets may count, or not.
        outcomes = [*outcomes, attributes]
    if clause.continues is not None:
        lowest = clause.continues if clause.continues > clause.sequence + 1 else 0
        onward.update(((outcome, lowest), None) for outcome in outcomes)


def _merged(going: dict[tuple[RouteAttributes, int], None]) -> dict[tuple[RouteAttributes, int], None]:
    """Merge outcomes, since clauses that each add a community or a target and continue would double them every time."""
    targets = Targets().union(*(attributes.targets for attributes, _ in going))
    if any(attributes.targets != targets for attributes, _ in going):
        targets |= {INEXACT}
    return {
        (attributes._replace(communities=None, targets=targets, sure=False), lowest): None
        for attributes, lowest in going
    }


def _permitted(rules: Sequence[f.PrefixRule], span: Span) -> tuple[list[Span], bool]:
    """Return the parts of a span that a prefix list may permit, and whether it surely permits all of it."""
    permitted = []
    partly_denied = False
    for rule in rules:
        if common := span.meet(rule.span):
            if rule.permit:
                permitted.append(common)
            if common == span:
                return permitted, rule.permit and not partly_denied
            partly_denied |= not rule.permit
    return permitted, False


def _has_communities(rules: tuple[f.CommunityRule, ...], held: frozenset[str] | None) -> bool | None:
    if not rules or held is None:
        return None
    for rule in rules:
        if rule.values is None:
            return None
        if rule.values <= held:
            return rule.permit
    return False


def _has_targets(rules: tuple[f.CommunityRule, ...], held: Targets) -> bool | None:
    # Of the targets in one entry, some platforms want all and some want one.
    partly = any(rule.values and rule.values & held and not rule.values <= held for rule in rules)
    if partly or held & UNKNOWN_TARGETS:
        return None
    return _has_communities(rules, held)


def _rewrite(first: RouteAttributes, rewrites: tuple[f.Rewrite, ...]) -> list[RouteAttributes]:
    outcomes = [first]
    for rewrite in rewrites:
        changed: list[RouteAttributes] = []
        for before in outcomes:
            changed += _set(before, rewrite)
        outcomes = changed
    return outcomes


def _set(attributes: RouteAttributes, rewrite: f.Rewrite) -> list[RouteAttributes]:
    kind, values, additive = rewrite
    if kind == "community":
        return [attributes._replace(communities=_communities(attributes.communities, values, additive))]
    if kind == "no-targets":
        return [attributes._replace(targets=frozenset())]
    named = values or frozenset()
    if kind == "target" and additive:
        return [attributes._replace(targets=attributes.targets | named)]
    # FRR always adds a target, where others replace. A VRF may add its own before its map runs, or after.
    outcomes = (
        (attributes.targets | named, named) if kind == "target" else (attributes.targets, attributes.targets - named)
    )
    return [attributes._replace(targets=targets, sure=False) for targets in outcomes]


def _communities(held: frozenset[str] | None, values: frozenset[str] | None, additive: bool) -> frozenset[str] | None:
    if values is None or not additive:
        return values
    return None if held is None else held | values


class RoutingPolicy:
    """One switch's filters. Route maps that mean the same are one object across the fabric."""

    def __init__(self, switch: SwitchIndex, shared: dict[object, RouteMap]) -> None:
        self._shared = shared
        self._ignores_other_family = bool(switch.all(f.IgnoresOtherFamily))
        self._maps: dict[str, RouteMap | None] = {}
        self._list_maps: dict[tuple[str, int], RouteMap] = {}
        self._clauses: dict[str, list[f.Clause]] = defaultdict(list)
        self._prefixes: dict[tuple[str, str], list[f.PrefixRule]] = defaultdict(list)
        self._communities: dict[tuple[str, str], list[f.CommunityRule]] = defaultdict(list)
        for clause in sorted(switch.all(f.Clause), key=_sequence):
            self._clauses[clause.name].append(clause)
        for prefix in sorted(switch.all(f.PrefixRule), key=_sequence):
            self._prefixes[f"ipv{prefix.span.prefix.family}", prefix.name].append(prefix)
        for community in sorted(switch.all(f.CommunityRule), key=_sequence):
            self._communities["target" if community.extended else "community", community.name].append(community)

    def route_map(self, name: str | None) -> RouteMap | None:
        """Return the route map of this name. None lets everything through, as a map that is not defined may."""
        if name is None:
            return None
        if name not in self._maps:
            self._maps[name] = self._build(tuple(self._clauses[name])) if name in self._clauses else None
        return self._maps[name]

    def prefix_list(self, name: str, family: int) -> RouteMap:
        """Return a prefix list used as a filter, as the route map that means the same."""
        if (name, family) not in self._list_maps:
            match = f.Match("ipv4" if family == 4 else "ipv6", (name,))
            self._list_maps[name, family] = self._build((f.Clause(name, 0, True, (match,)),))
        return self._list_maps[name, family]

    def targets_set(self, names: Iterable[str | None]) -> Targets:
        """Return every target that one of these route maps may set."""
        targets: set[str] = set()
        for name in filter(None, names):
            for rewrite in _rewrites_of(self._clauses.get(name, ())):
                if rewrite.kind == "target":
                    targets.update(rewrite.values or ())
        return frozenset(targets)

    def _build(self, clauses: tuple[f.Clause, ...]) -> RouteMap:
        used: list[tuple[str, str]] = []
        for clause in clauses:
            used += [(str(kind), names[0]) for kind, names in clause.matches if names]
        prefixes = {key: tuple(self._prefixes.get(key, ())) for key in used}
        communities = {key: tuple(self._communities.get(key, ())) for key in used}
        meaning = clauses, tuple(prefixes.values()), tuple(communities.values()), self._ignores_other_family
        if meaning not in self._shared:
            self._shared[meaning] = RouteMap(clauses, prefixes, communities, self._ignores_other_family)
        return self._shared[meaning]


def _sequence(rule: f.FilterRule) -> int:
    return rule.sequence
