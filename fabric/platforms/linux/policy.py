"""The commands that change route maps and their prefix lists while sessions and leaks use them.

FRR applies each line at once, and a `permit` clause matches every route until it has its `match`. So a clause is a
`deny` for as long as it, or anything before it, is being changed.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fabric.platforms.common import differ
from fabric.platforms.common.config_tree import Line, Statement, by_text
from fabric.platforms.linux.rules import RULES

_LISTS = ("ip prefix-list ", "ipv6 prefix-list ")
_MATCHES = ("match ip address prefix-list ", "match ipv6 address prefix-list ")


class _Policy(NamedTuple):
    """One config's route maps, with their clauses by number, and the entries of the prefix lists that they name."""

    maps: dict[str, dict[str, Line]]
    lists: dict[str, list[str]]
    # The config without them.
    rest: Line


class PolicyChange:
    """This splits the route maps and their prefix lists off two FRR configs, and orders the changes to them."""

    def __init__(self, old: Line, new: Line) -> None:
        named: set[str] = set()
        for line in (*old.children, *new.children):
            named.update(_lists_of(line))
        self._old, self._new = _split(old, named), _split(new, named)
        # What is left for the differ.
        self.old_rest, self.new_rest = self._old.rest, self._new.rest
        self._in_use = set(self._old.maps)
        for line in self.old_rest.walk():
            if "route-map " in line.text:
                self._in_use.add(line.text.partition("route-map ")[2].split()[0])

    def updates(self) -> Iterator[Statement]:
        """Yield what makes the new maps and lists. It goes into one `vtysh`, before anything is bound to them."""
        closed = {name: self._to_close(name) for name in self._new.maps}
        for name, clauses in closed.items():
            yield from (Statement((_header(name, "deny", sequence),)) for sequence in clauses)
        for name, entries in self._new.lists.items():
            had = self._old.lists.get(name, [])
            kept = set(had).intersection(entries)
            # FRR ignores an entry that its list has under another number, so the old ones go first.
            yield from (Statement((), f"no {entry}") for entry in had if entry not in kept)
            yield from (Statement((), entry) for entry in entries if entry not in kept)
        for name, clauses in closed.items():
            yield from self._rewrite(name, clauses)

    def deletions(self) -> Iterator[Statement]:
        """Yield what deletes the maps and lists that are gone, once nothing is bound to them."""
        yield from (Statement((), f"no route-map {name}") for name in self._old.maps if name not in self._new.maps)
        for name, entries in self._old.lists.items():
            if name not in self._new.lists:
                yield from (Statement((), f"no {entry}") for entry in reversed(entries))

    def _to_close(self, name: str) -> list[str]:
        """Number the `permit` clauses that could, half-way through, pass what neither the old nor the new map does."""
        old, new = self._old.maps.get(name, {}), self._new.maps[name]
        differing = {sequence for sequence in old if not _same(old[sequence], new.get(sequence))}
        doubtful = differing | {sequence for sequence, clause in old.items() if self._lists_may_open(clause)}
        new_denies = any(not _permits(new[sequence]) for sequence in new.keys() - old.keys())
        # Whatever a `deny` lets go of meets the later clauses.
        whole = new_denies or any(not _permits(old[sequence]) or sequence in new for sequence in doubtful)
        return [sequence for sequence, clause in old.items() if _permits(clause) and (whole or sequence in doubtful)]

    def _lists_may_open(self, clause: Line) -> bool:
        """A list is safe to change in place if only its permits change, and it is never empty."""
        for name in _lists_of(clause):
            old, new = set(self._old.lists.get(name, ())), set(self._new.lists.get(name, ()))
            denies = any(" deny " in entry for entry in old ^ new)
            kept_families = {entry.split()[0] for entry in old & new}
            emptied = any(entry.split()[0] not in kept_families for entry in old)
            if old != new and (denies or emptied or not _permits(clause)):
                return True
        return False

    def _rewrite(self, name: str, closed: list[str]) -> Iterator[Statement]:
        old, new = self._old.maps.get(name, {}), self._new.maps[name]
        reopened = []
        for sequence, clause in new.items():
            was = old.get(sequence, Line(0, ""))
            header = _header(name, "deny", sequence) if name in self._in_use else clause.text
            if not _same(was, clause):
                yield Statement((header,))
                for differences in (differ.removals, differ.additions):
                    yield from (edit.statement for edit in differences(was, clause, RULES, (header,)))
            if header != clause.text and (sequence in closed or not _same(was, clause)):
                reopened.append(Statement((clause.text,)))
        for sequence in old:
            if sequence not in new:
                yield Statement((), f"no {_header(name, 'deny', sequence)}")
        yield from reopened


def _split(config: Line, named: set[str]) -> _Policy:
    policy = _Policy(defaultdict(dict), defaultdict(list), Line(0, ""))
    for line in config.children:
        words = line.text.split()
        if words[0] == "route-map" and len(words) == 4:
            policy.maps[words[1]][words[3]] = line
        elif line.text.startswith(_LISTS) and words[2] in named:
            policy.lists[words[2]].append(line.text)
        else:
            policy.rest.children.append(line)
    return policy


def _lists_of(clause: Line) -> list[str]:
    return [line.text.split()[-1] for line in clause.children if line.text.startswith(_MATCHES)]


def _header(name: str, action: str, sequence: str) -> str:
    return f"route-map {name} {action} {sequence}"


def _permits(clause: Line) -> bool:
    return clause.text.split()[2] == "permit"


def _same(one: Line, other: Line | None) -> bool:
    return other is not None and one.text == other.text and by_text(one).keys() == by_text(other).keys()
