"""Changing a route map that is in use.

A new clause permits everything until its `match` arrives, and so does a prefix list between two entries. So a copy
of the old map filters while the map is edited, and one command for each use switches over to the new one.
"""

import re
from collections.abc import Iterator
from itertools import chain, count, product

from fabric.platforms.common.config_tree import Line, Statement, starting

USE = re.compile(r"(?:(?:im|ex)port map|(?:redistribute \S+ )?route-map) (\S+)(?: evpn| in| out)?")
MATCH = re.compile(r"match (ip(?:v6)? address prefix-list|extcommunity) (\S+)")
# How the entries of the lists that each `match` may name begin.
_LISTS = {
    "ip address prefix-list": ("ip prefix-list",),
    "ipv6 address prefix-list": ("ipv6 prefix-list",),
    "extcommunity": ("ip extcommunity-list standard", "ip extcommunity-list expanded"),
}


def uses(parent: Line, path: tuple[str, ...] = ()) -> Iterator[tuple[str, tuple[str, ...], Line]]:
    """Yields each line that applies a route map: the map's name, the line's place, and the line."""
    lines = parent.children if path else starting(parent, ("vrf context ", "router bgp "))
    for line in lines:
        if use := USE.fullmatch(line.text):
            yield use[1], path, line
        yield from uses(line, (*path, line.text))


def clauses(root: Line, name: str) -> dict[str, list[str]]:
    """Returns the lines of each clause of a route map, by the clause's header."""
    return {clause.text: [line.text for line in clause.children] for clause in starting(root, f"route-map {name} ")}


def entries(root: Line, match: re.Match[str]) -> list[str]:
    """Returns the entries of the list that a `match` line names."""
    starts = tuple(f"{kind} {match[2]} " for kind in _LISTS[match[1]])
    return sorted(line.text for line in starting(root, starts))


def _changing_lists(now: Line, then: Line, name: str) -> list[re.Match[str]]:
    """A list that goes altogether is removed last, when nothing names it."""
    matches: list[re.Match[str]] = []
    for texts in clauses(now, name).values():
        matches += filter(None, map(MATCH.fullmatch, texts))
    return [match for match in matches if entries(then, match) not in ([], entries(now, match))]


def _only_loses_permits(old: dict[str, list[str]], new: dict[str, list[str]]) -> bool:
    kept = all(old.get(header) == lines for header, lines in new.items())
    return kept and all(" permit " in header for header in old.keys() - new.keys())


def use_copies(now: Line, then: Line) -> tuple[list[Statement], list[Statement]]:
    """Returns the commands that copy each route map that is in use and must change, and those that apply the copies.

    `now` is edited to match.
    """
    copies: list[Statement] = []
    switches: list[Statement] = []
    used = list(uses(now))
    for name in dict.fromkeys(name for name, _, _ in used):
        old, new, lists = clauses(now, name), clauses(then, name), _changing_lists(now, then, name)
        if not old or (not lists and (not new or _only_loses_permits(old, new))):
            continue
        used_words = set(" ".join(line.text for line in now.children).split())
        renamed = {original: _spare(original, used_words) for original in (name, *(match[2] for match in lists))}
        # A list of another kind may have the same name, and is renamed with it.
        starts = tuple(f"{kind} {match[2]} " for match, kind in product(lists, chain(*_LISTS.values())))
        for text in [_renamed(line.text, renamed) for line in starting(now, starts)]:
            copies.append(Statement((), text))
            now.children.append(Line(0, text))
        for header, texts in old.items():
            copy = Line(0, _renamed(header, renamed), [Line(0, _renamed(text, renamed)) for text in texts])
            copies += (Statement((copy.text,)), *(Statement((copy.text,), line.text) for line in copy.children))
            now.children.append(copy)
        for _, path, line in (use for use in used if use[0] == name):
            line.text = _renamed(line.text, renamed)
            switches.append(Statement(path, line.text))
    return copies, switches


def _spare(name: str, used_words: set[str]) -> str:
    return next(spare for spare in (f"{name}.{number}" for number in count(1)) if spare not in used_words)


def _renamed(text: str, names: dict[str, str]) -> str:
    return " ".join(names.get(word, word) for word in text.split())
