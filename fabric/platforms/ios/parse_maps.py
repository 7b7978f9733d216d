"""Route maps, where IOS differs from what the model takes a clause to mean."""

from dataclasses import replace

from fabric.model import facts as f
from fabric.model.ip import EVERYTHING, or_longer
from fabric.platforms.common.reader import Reader

# No name of a real list or map has a space.
_EVERY_ROUTE = "every route"


def open_to_other_family(reader: Reader) -> None:
    """Follows each clause that has prefix lists of one family with one that may match any route of the other.

    IOS skips a match that is not for the route's family. The clauses are renumbered to make room.
    """
    facts = reader.device.facts
    clauses = {fact: facts.pop(fact) for fact in list(facts) if isinstance(fact, f.Clause)}
    for written, sources in clauses.items():
        onward = None if written.continues is None else 2 * written.continues
        clause = replace(written, sequence=2 * written.sequence, continues=onward)
        reader.add(clause, *sources)
        listed = {match.kind for match in clause.matches} & {"ipv4", "ipv6"}
        if len(listed) == 1:
            family = 6 if "ipv4" in listed else 4
            others = [match for match in clause.matches if match.kind not in listed]
            every = f.Match("ipv6" if family == 6 else "ipv4", (_EVERY_ROUTE,))
            reader.add(f.PrefixRule(_EVERY_ROUTE, 0, True, or_longer(EVERYTHING[family])), *sources[:1])
            matches = (*others, every, f.Match("other"))
            reader.add(replace(clause, sequence=clause.sequence + 1, matches=matches), *sources)


def for_export(reader: Reader, name: str | None) -> str:
    """Returns a copy of a map that denies nothing. What an export map passes over keeps the VRF's own targets."""
    facts = reader.device.facts
    clauses = [fact for fact in facts if isinstance(fact, f.Clause) and fact.name == name]
    if name and not clauses:
        return name
    copy = f"{name or 'no map'} on export"
    for clause in clauses:
        reader.add(replace(clause, name=copy, permit=True), *facts[clause])
    # No `continue` jumps past this one.
    last = max((max(clause.sequence, clause.continues or 0) for clause in clauses), default=0) + 1
    reader.add(f.Clause(copy, last, True), reader.device.absence("an export map stops no route"))
    return copy
