"""Route maps, where NX-OS can say more than the model has room for."""

from collections import defaultdict
from dataclasses import replace

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.matcher import LineMatch
from fabric.platforms.nxos import route_maps

# No name of a real map has a space.
OR = " or "
_PREFIXES = ("ipv4", "ipv6")


def catch_all_lists(top: list[Line]) -> set[str]:
    """Returns the extended community lists that match every community: they permit `.*`, and deny nothing."""
    permitting, denying = set(), set()
    for line in top:
        fields = line.reading.fields if line.reading else {}
        if fields.get("kind") != "extcommunity-list":
            continue
        if fields["action"] == "deny":
            denying.add(fields["name"])
        elif fields.get("pattern") in ('".*"', ".*"):
            permitting.add(fields["name"])
    return permitting - denying


def with_deletions(clause: Line, catch_all: set[str]) -> Line:
    """Returns a clause in which deleting a catch-all list reads as `set extcommunity none`. Any other is unparsed."""
    children = []
    for line in clause.children:
        if line.reading and line.reading.rule == "delete_listed":
            strips = line.reading.fields["name"] in catch_all
            line = replace(line, reading=LineMatch("set_target", {"values": "none"}, None) if strips else None)
        children.append(line)
    return replace(clause, children=children)


def tidy(facts: Facts) -> None:
    """Puts each clause's matches in one order, and leaves out the list that only serves our `set extcomm-list`."""
    for clause in [fact for fact in facts if isinstance(fact, f.Clause) and len(fact.matches) > 1]:
        sources = facts.pop(clause)
        facts[route_maps.as_printed(clause)] = sources
    ours = facts.get(route_maps.ANY_COMMUNITY)
    if ours and ours[0].text == route_maps.ANY_COMMUNITY_LINE:
        del facts[route_maps.ANY_COMMUNITY]


def loosen_clauses(facts: Facts) -> None:
    """Replaces several prefix lists in one clause with a match that may or may not hold.

    The model wants every match of a clause to hold. Of several prefix lists, one may be enough here.
    """
    for clause in [fact for fact in facts if isinstance(fact, f.Clause)]:
        others = [match for match in clause.matches if match.kind not in _PREFIXES]
        if len(clause.matches) - len(others) > 1:
            facts[replace(clause, matches=(*others, f.Match("other")))] = facts.pop(clause)


def join(facts: Facts, names: list[str]) -> str | None:
    """Adds one map that may permit what any of these does, and surely permits what all do. Returns its name.

    None unless each map is a list of permitted prefixes.
    """
    lists: dict[f.Match, list[object]] = defaultdict(list)
    rules = (fact for fact in facts if isinstance(fact, f.PrefixRule))
    for rule in sorted(rules, key=lambda rule: rule.sequence):
        kind = f.Match("ipv4" if rule.span.prefix.family == 4 else "ipv6", (rule.name,))
        lists[kind].append((rule.permit, rule.span))
    permits: list[dict[object, f.Clause]] = []
    for name in names:
        permitted = _permits_by_meaning(facts, name, lists)
        if permitted is None:
            return None
        permits.append(permitted)
    meanings: dict[object, f.Clause] = {}
    for permitted in permits:
        meanings |= permitted
    joined = OR.join(names)
    for sequence, (meaning, clause) in enumerate(meanings.items()):
        doubt = () if all(meaning in permitted for permitted in permits) else (f.Match("other"),)
        facts[f.Clause(joined, sequence, True, (*clause.matches, *doubt))] = facts[clause]
    return joined if meanings else None


def _permits_by_meaning(facts: Facts, name: str, lists: dict[f.Match, list[object]]) -> dict[object, f.Clause] | None:
    """Returns a map's permit clauses by the entries of their prefix lists, or None if it does more than that."""
    clauses = [fact for fact in facts if isinstance(fact, f.Clause) and fact.name == name]
    clauses.sort(key=lambda clause: clause.sequence)
    if not clauses or not all(clause.permit for clause in clauses[:-1]):
        return None
    permitted: dict[object, f.Clause] = {}
    for clause in clauses:
        if clause.rewrites or clause.continues or not all(match in lists for match in clause.matches):
            return None
        if clause.permit:
            permitted[tuple(tuple(lists[match]) for match in clause.matches)] = clause
    return permitted
