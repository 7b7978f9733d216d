"""The names of fabctl's prefix lists, route maps and ACLs, and the parts that its route maps are made of."""

from collections.abc import Iterable, Iterator

from fabric.model import facts as f
from fabric.model.ip import FAMILIES, Span

# Owners have no dot in their names, so a filter's name says whose it is.
PREFIX = "fabctl"
# A route map with no clause is not defined, and then lets everything through.
LAST_CLAUSE = 65_535


def filter_name(owner: str, *parts: str) -> str:
    """The name of one of an owner's prefix lists, route maps or ACLs, such as `fabctl.storage.in`."""
    return ".".join((PREFIX, owner, *parts))


def prefix_list(name: str, permitted: Iterable[Span], denied: Iterable[Span] = ()) -> list[f.PrefixRule]:
    """Make the entries of a prefix list, numbered in tens for each family. The denies come first."""
    entries = [*((False, span) for span in sorted(set(denied))), *((True, span) for span in sorted(set(permitted)))]
    rules = []
    for family in FAMILIES:
        of_family = [entry for entry in entries if entry[1].prefix.family == family]
        rules += [f.PrefixRule(name, 10 * number, *entry) for number, entry in enumerate(of_family, 1)]
    return rules


def matches(rules: list[f.PrefixRule]) -> Iterator[tuple[int, f.Match]]:
    """Yield 1 with a list's match for IPv4, and 2 with that for IPv6.

    An empty prefix list may match everything, so a family with no entry gets no match.
    """
    for family in sorted({rule.span.prefix.family for rule in rules}):
        yield (1, f.Match("ipv4", (rules[0].name,))) if family == 4 else (2, f.Match("ipv6", (rules[0].name,)))
