"""Route map clauses and lists of route targets, as the lines that state them."""

from dataclasses import replace

from fabric.model import facts as f
from fabric.platforms.common import syntax
from fabric.platforms.common.config_tree import Statement

NO_TARGETS = f.Rewrite("no-targets", None, False)
# NX-OS has no `set extcommunity none`. It deletes what a list matches, and this list matches everything.
ANY_COMMUNITY = f.CommunityRule("fabctl-any", 10, True, True, None)
ANY_COMMUNITY_LINE = f'ip extcommunity-list expanded {ANY_COMMUNITY.name} seq 10 permit ".*"'
STRIP = f"set extcomm-list {ANY_COMMUNITY.name} delete"


def as_printed(clause: f.Clause) -> f.Clause:
    """Returns a clause of prefix lists and route targets in the order in which NX-OS prints it: targets last."""
    if any(match.kind in ("community", "other") for match in clause.matches):
        return clause
    return replace(clause, matches=tuple(sorted(clause.matches, key=lambda match: match.kind == "target")))


def clause(fact: f.Clause) -> list[Statement] | None:
    """Returns the lines of a clause, or None if it does more than match lists and strip route targets."""
    rewrites = tuple(rewrite for rewrite in fact.rewrites if rewrite != NO_TARGETS)
    stated = syntax.clause(replace(fact, rewrites=rewrites))
    if stated and NO_TARGETS in fact.rewrites:
        stated += (Statement(stated[0].path, STRIP), Statement((), ANY_COMMUNITY_LINE))
    return stated


def target_rule(rule: f.CommunityRule) -> list[Statement] | None:
    """Returns the line of an entry in a list of route targets, or None for any other community list."""
    entry = syntax.target_rule(rule)
    return [Statement((), f"ip extcommunity-list standard {rule.name} seq {rule.sequence} {entry}")] if entry else None
