"""Lines that several platforms write alike."""

from collections.abc import Iterable

from fabric.model import facts as f
from fabric.model.ip import BITS, Ip
from fabric.model.underlay import Underlay
from fabric.platforms.common.config_tree import Statement

WAY = {"in": "import", "out": "export"}


def asn_of(facts: Iterable[f.Fact]) -> int:
    """Return the AS number of a device's BGP process, or 0 if it has none."""
    return next((fact.asn for fact in facts if isinstance(fact, f.BgpProcess)), 0)


def underlay_peers(underlay: Underlay) -> dict[Ip, tuple[str, int]]:
    """Return the BGP neighbours of a day-0 config, each with its peer group and its AS."""
    peers = {uplink.peer_router_id: ("OVERLAY", uplink.peer_asn) for uplink in underlay.uplinks}
    return peers | {uplink.peer_address: ("UNDERLAY", uplink.peer_asn) for uplink in underlay.uplinks}


def ip(family: int) -> str:
    """Return the keyword that begins a command for this IP version."""
    return "ip" if family == 4 else "ipv6"


def prefix_rule(rule: f.PrefixRule) -> str:
    """Write an entry of a prefix list, from `seq` on, with only the `ge` and `le` that it needs."""
    prefix, shortest, longest = rule.span
    limits = f" ge {shortest}" if shortest > prefix.length else ""
    if longest > prefix.length and not (limits and longest == BITS[prefix.family]):
        limits += f" le {longest}"
    return f"seq {rule.sequence} {'permit' if rule.permit else 'deny'} {prefix}{limits}"


def clause(fact: f.Clause) -> list[Statement] | None:
    """Write a route map clause that matches prefix lists or route targets, and may strip them. Any other gives None."""
    if fact.continues is not None or any(rewrite.kind != "no-targets" for rewrite in fact.rewrites):
        return None
    if any(match.kind not in ("ipv4", "ipv6", "target") for match in fact.matches):
        return None
    path = (f"route-map {fact.name} {'permit' if fact.permit else 'deny'} {fact.sequence}",)
    stated = [Statement(path)]
    for match in fact.matches:
        what = "extcommunity" if match.kind == "target" else f"{ip(int(match.kind[-1]))} address prefix-list"
        stated.append(Statement(path, f"match {what} {match.names[0]}"))
    if fact.rewrites:
        stated.append(Statement(path, "set extcommunity none"))
    return stated


def target_rule(rule: f.CommunityRule) -> str | None:
    """Write an entry of a list of route targets, from its action on. An entry of any other list gives None."""
    if not (rule.extended and rule.values):
        return None
    return " ".join(["permit" if rule.permit else "deny", *(f"rt {target}" for target in sorted(rule.values))])


def on_one_line(fact: f.Fact, stated: list[Statement] | None) -> str:
    """Join a fact's statements into one line for a report, as far as they are in the section of the first.

    They are written for AS 0, which is left out.
    """
    stated = stated or [Statement((), str(fact))]
    path = [part.removesuffix(" 0") if part.startswith("router bgp") else part for part in stated[0].path]
    texts = (statement.text for statement in stated if statement.text and statement.path == stated[0].path)
    return " / ".join(filter(None, (*path, ", ".join(texts))))
