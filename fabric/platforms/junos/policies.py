"""Chains of policy statements as the model's route maps.

A route map is one list of clauses, so a chain is laid out flat. A step that neither accepts nor rejects, such as
`next policy` or the end of a subroutine, is a clause that denies and continues further down.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.ip import FAMILIES, Span
from fabric.model.text import with_wildcards
from fabric.platforms.junos.terms import Community, Term, TermReader
from fabric.platforms.junos.tree import Node, Settings

_MOST_CLAUSES = 20_000
_DEEPEST_SUBROUTINE = 16
_UNKNOWN = f.Match("other")
_FOREIGN_NEXT_HOP = f.Caveat(
    "A policy sets a next hop that is not the switch's own, and what lies there was not followed.",
    blind=True,
    remedy="use `next-hop self`",
)


class Chain(NamedTuple):
    """The policies of one `import` or `export`, and what is known of the routes that meet them."""

    policies: Sequence[Node]
    # What becomes of a route that no policy accepts or rejects.
    accepts: bool
    # The instance that the routes come from, and the table that they go to.
    instance: str | None = None
    table: str | None = None
    # The routes are EVPN's, and releases differ on whether a prefix matches those.
    evpn: bool = False
    # The routes have no route targets but these.
    carried: frozenset[str] | None = None
    # Only a route that gets one of these route targets counts as accepted.
    wanted: frozenset[str] | None = None
    # Each `vrf-target` that accepts what the policies leave undecided, with its route target.
    otherwise: tuple[tuple[str, Node], ...] = ()


@dataclass(slots=True, eq=False)
class _Label:
    """A place in the route map. `position` is set once the layout gets there."""

    position: int = 0


_ACCEPT, _REJECT = _Label(), _Label()


class _Jump(NamedTuple):
    """A clause whose target is not placed yet."""

    matches: tuple[f.Match, ...]
    rewrites: tuple[f.Rewrite, ...]
    to: _Label
    node: Node


class Policies:
    """A device's policy statements. It states a route map for each use of them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._terms: dict[str, list[Term]] = {}
        self._maps: dict[object, str] = {}
        self._names: set[str] = set()
        self._lists: dict[tuple[Span, ...], str] = {}
        reader = TermReader(settings)
        for policy in settings.root.each("policy-options", "policy-statement"):
            terms = self._terms[policy.key] = []
            # A `from` or `then` outside any term is the last term.
            for node in (*policy.each("term"), policy):
                with settings.reading(node):
                    node.each("from")
                    node.each("then")
                    terms += reader.read(node)

    def terms(self, name: str, user: Node) -> list[Term]:
        """Return the terms of the policy that a setting names."""
        if name not in self._terms:
            self.settings.lacks(f"the policy {name}", user)
        return self._terms.get(name, [])

    def reached(self, policies: Sequence[Node]) -> Iterator[Term]:
        """Yield the terms of a chain, and of the subroutines that it calls."""
        pending, seen = list(reversed(policies)), set()
        while pending:
            user = pending.pop()
            names = re.findall(r"[^\s()&|!]+", user.word) if user.word.startswith("(") else [user.key]
            for name in names:
                if name not in seen:
                    seen.add(name)
                    for term in self.terms(name, user):
                        pending += term.subroutines
                        yield term

    def added_targets(self, policies: Sequence[Node]) -> frozenset[str]:
        """Return every route target that a chain may put on a route."""
        return frozenset[str]().union(*(term.added_targets for term in self.reached(policies)))

    def route_map(self, *chains: Chain, only: Sequence[Span] | None = None, user: Node | None = None) -> str | None:
        """State the route map that passes what all these chains accept, one after another, and return its name.

        With `only`, it takes no other prefixes than those. None stands for a map that would pass everything.
        """
        chains = tuple(chain for chain in chains if chain.policies)
        if not chains and only is None:
            return None
        uses = tuple((*(node.key for node in chain.policies), *chain[1:]) for chain in chains)
        meaning = uses, None if only is None else tuple(only)
        user = user or chains[0].policies[0]
        if meaning not in self._maps:
            try:
                jumps = _Layout(self, user).of(chains, only)
            except ValueError:
                self.settings.refuse(user)
                return None
            self._maps[meaning] = self._state(self._free_name(chains, user), jumps)
        return self._maps[meaning]

    def _free_name(self, chains: Sequence[Chain], user: Node) -> str:
        name = ", ".join(" ".join(node.word for node in chain.policies) for chain in chains) or user.key
        if name in self._names:
            name = f"{name} ({len(self._names)})"
        self._names.add(name)
        return name

    def _state(self, name: str, jumps: list[_Jump]) -> str:
        for position, (matches, rewrites, to, node) in enumerate(jumps):
            continues = None if to in (_ACCEPT, _REJECT) else to.position
            self.settings.state(f.Clause(name, position, to is _ACCEPT, matches, rewrites, continues), node)
        return name

    def prefix_matches(self, spans: Sequence[Span], node: Node) -> list[f.Match]:
        """State a prefix list for each family among these prefixes, and return the match on each."""
        matches = []
        for family in FAMILIES:
            listed = tuple(span for span in spans if span.prefix.family == family)
            if listed and listed not in self._lists:
                self._lists[listed] = f"prefixes {len(self._lists) + 1}"
                for sequence, span in enumerate(listed):
                    self.settings.state(f.PrefixRule(self._lists[listed], sequence, True, span), node)
            if listed:
                matches.append(f.Match("ipv4" if family == 4 else "ipv6", (self._lists[listed],)))
        return matches

    def community_matches(self, community: Community) -> tuple[f.Match, ...]:
        """State a community's lists, and return the matches that together stand for it."""
        if community.inverted:
            return (_UNKNOWN,)
        name, matches = community.node.key, []
        for extended, values in ((False, community.standard), (True, community.targets)):
            if values:
                self.settings.state(f.CommunityRule(name, 0, True, extended, values), community.node)
                matches.append(f.Match("target" if extended else "community", (name,)))
        return (*matches, _UNKNOWN) if community.others else tuple(matches)


class _Layout:
    """Lays chains out as jumps, which all lead forward."""

    def __init__(self, policies: Policies, user: Node) -> None:
        self._policies, self._user = policies, user
        self._jumps: list[_Jump] = []
        self._depth = self._steps = 0
        self._chain = Chain((), True)
        # The route targets that a route of this chain may get from a term that does not end it.
        self._picked_up: frozenset[str] = frozenset()

    def of(self, chains: Sequence[Chain], only: Sequence[Span] | None) -> list[_Jump]:
        if only is not None:
            start = _Label() if chains else _ACCEPT
            for match in self._policies.prefix_matches(only, self._user):
                self._jumps.append(_Jump((match,), (), start, self._user))
            self._go(_REJECT)
            if chains:
                self._place(start)
        for chain in chains[:-1]:
            self._lay_chain(chain, passed := _Label())
            self._place(passed)
        if chains:
            self._lay_chain(chains[-1], _ACCEPT)
        return self._jumps

    def _place(self, label: _Label) -> None:
        label.position = len(self._jumps)

    def _go(self, *labels: _Label) -> None:
        """Send every route on to one of these places. Which of them is not known."""
        for label in labels[:-1]:
            self._jumps.append(_Jump((_UNKNOWN,), (), label, self._user))
        self._jumps.append(_Jump((), (), labels[-1], self._user))

    def _lay_chain(self, chain: Chain, accept: _Label) -> None:
        self._chain = chain
        terms = list(self._policies.reached(chain.policies))
        is_plain = not any(term.subroutines for term in terms) and all(node.key[0] != "(" for node in chain.policies)
        passing = [term for term in terms if not (is_plain and term.actions == ("accept",))]
        self._picked_up = frozenset[str]().union(chain.carried or (), *(term.added_targets for term in passing))
        for node in chain.policies:
            self._lay_expression(node, accept, _REJECT)
        for target, node in chain.otherwise:
            community = Community(node, frozenset(), frozenset([target]), (), False)
            if self._may_have(community):
                self._jumps.append(_Jump(self._policies.community_matches(community), (), accept, node))
        if not self._is_wanted(frozenset()):
            self._go(_REJECT)
        elif chain.accepts:
            self._go(accept)
        else:
            self._go(*[accept] * any(term.accepts_by_default for term in terms), _REJECT)

    def _is_wanted(self, added: frozenset[str]) -> bool:
        wanted = self._chain.wanted
        return wanted is None or not wanted.isdisjoint(with_wildcards(added | self._picked_up))

    def _lay_expression(self, node: Node, accept: _Label, reject: _Label) -> None:
        """Lay out a policy, or `( A && B )` or `( A || B )`. A route that it does not decide on falls through.

        In an expression, a policy that does not decide counts as true.
        """
        if not node.word.startswith("("):
            self._lay_policy(node.key, node, accept, reject)
            return
        inner = node.word[1:-1]
        either = "||" in inner
        *names, last = [name.strip() for name in inner.split("||" if either else "&&")]
        if any(re.search(r"[\s()&|!]", name) for name in (*names, last)):
            raise ValueError("no plain expression")
        end = _Label()
        for name in names:
            following = _Label()
            self._lay_policy(name, node, *((accept, following) if either else (following, reject)))
            if either:
                self._go(accept, end)
            self._place(following)
        self._lay_policy(last, node, accept, reject)
        self._go(accept, end)
        self._place(end)

    def _lay_policy(self, name: str, user: Node, accept: _Label, reject: _Label) -> None:
        end = _Label()
        for term in self._policies.terms(name, user):
            self._steps += 1
            if max(self._steps, len(self._jumps)) > _MOST_CLAUSES or self._depth > _DEEPEST_SUBROUTINE:
                raise ValueError("its subroutines do not end")
            following = _Label()
            taken = accept if self._is_wanted(term.added_targets) else reject
            places = {"accept": taken, "reject": reject, "policy": end, "term": following}
            if term.only_calls:
                self._lay_subroutines(term, places[term.actions[0]], following)
            else:
                if term.subroutines:
                    self._lay_subroutines(term, matched := _Label(), following)
                    self._place(matched)
                self._lay_term(term, places)
            self._place(following)
        self._place(end)

    def _lay_subroutines(self, term: Term, matched: _Label, unmatched: _Label) -> None:
        """What a subroutine sets stays set. If it does not decide, the protocol's default does."""
        self._depth += 1
        for node in term.subroutines:
            self._lay_expression(node, matched, unmatched)
        self._depth -= 1
        self._go(unmatched, matched)

    def _lay_term(self, term: Term, places: dict[str, _Label]) -> None:
        if term.next_hop:
            self._policies.settings.state(_FOREIGN_NEXT_HOP, term.next_hop)
        if term.actions == ("term",) and not term.rewrites:
            return
        for matches in self._alternatives(term):
            for action in term.actions[:-1]:
                self._jumps.append(_Jump((*matches, _UNKNOWN), term.rewrites, places[action], term.node))
            self._jumps.append(_Jump(matches, term.rewrites, places[term.actions[-1]], term.node))

    def _alternatives(self, term: Term) -> Iterator[tuple[f.Match, ...]]:
        """Yield the sets of matches, of which a route must meet one."""
        chain, doubtful = self._chain, term.doubtful
        for named, actual in ((term.instances, chain.instance), (term.to_tables, chain.table)):
            if named and actual and actual not in named:
                return
            doubtful |= bool(named) and not actual
        prefixes: list[tuple[f.Match, ...]] = [()]
        if term.spans is not None:
            prefixes = [(match,) for match in self._policies.prefix_matches(term.spans, term.node)]
            doubtful |= chain.evpn
        # Not every release copies an IP route's communities to its EVPN route.
        doubtful |= chain.evpn and any(named.standard for named in term.communities)
        communities = [self._policies.community_matches(named) for named in term.communities if self._may_have(named)]
        for by_prefix, by_community in product(prefixes, communities if term.communities else [()]):
            yield tuple(dict.fromkeys((*by_prefix, *by_community, *[_UNKNOWN] * doubtful)))

    def _may_have(self, community: Community) -> bool:
        return self._chain.carried is None or community.inverted or community.targets <= self._picked_up
