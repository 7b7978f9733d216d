"""Prefix lists, route maps, and what uses them in a tenant's VRF: BGP sessions, leaks and the export to EVPN."""

from collections.abc import Iterator

from fabric.model import facts as f
from fabric.model.ip import FAMILIES
from fabric.platforms.common import passwords
from fabric.platforms.nvue import names
from fabric.platforms.nvue.config import Config
from fabric.platforms.nvue.dialect import NEW, Dialect
from fabric.platforms.nvue.text import Words

Policy = f.PrefixRule | f.Clause | f.Neighbor | f.LocalLeak | f.RouteTargetFilter

_NO_TARGETS = ("router", "policy", "ext-community-list", names.NO_TARGETS)
# FRR takes 100 by default, and a leaf may have more hosts, each with a session in both families.
_DYNAMIC_NEIGHBORS = 1000


def settings_of(fact: Policy, words: Dialect) -> Iterator[str]:
    """Yield the settings that state a fact, each without its `nv set`."""
    match fact:
        case f.PrefixRule():
            yield from _of_prefix_rule(fact)
        case f.Clause():
            yield from _of_clause(fact)
        case f.Neighbor():
            yield from (f"vrf {fact.vrf} router bgp {setting}" for setting in _of_session(fact, words))
        case f.LocalLeak():
            leak = " ".join(_from_vrf(fact))
            yield f"{leak} list {fact.source_vrf}"
            if fact.route_map:
                yield f"{leak} route-map {names.policy(fact.route_map)}"
            yield f"{leak} {words.on}"
        case f.RouteTargetFilter(direction="out"):
            family = f"vrf {fact.instance.name} router bgp address-family ipv{fact.family}-unicast"
            yield f"{family} route-export to-evpn route-map {names.policy(fact.route_map)}"


def _from_vrf(leak: f.LocalLeak) -> Words:
    return "vrf", leak.vrf, "router", "bgp", "address-family", f"ipv{leak.family}-unicast", "route-import", "from-vrf"


def _action(rule: f.FilterRule) -> str:
    return f"action {'permit' if rule.permit else 'deny'}"


def _of_prefix_rule(fact: f.PrefixRule) -> Iterator[str]:
    prefix, shortest, longest = fact.span
    prefix_list = f"router policy prefix-list {names.policy(fact.name, prefix.family)}"
    rule = f"{prefix_list} rule {fact.sequence}"
    yield f"{rule} match {prefix}" + (f" max-prefix-len {longest}" if longest > prefix.length else "")
    yield f"{rule} {_action(fact)}"
    if shortest > prefix.length:
        yield f"{rule} match {prefix} min-prefix-len {shortest}"
    if prefix.family == 6:
        yield f"{prefix_list} type ipv6"


def _of_clause(clause: f.Clause) -> Iterator[str]:
    rule = f"router policy route-map {names.policy(clause.name)} rule {clause.sequence}"
    yield f"{rule} {_action(clause)}"
    for kind, lists in clause.matches:
        if kind in ("ipv4", "ipv6"):
            yield f"{rule} match ip-prefix-list {names.policy(lists[0], int(kind[-1]))}"
            yield f"{rule} match type {kind}"
    # NVUE cannot strip route targets, so the clause takes only routes that have none.
    if _stops_targets(clause):
        yield f"{rule} match ext-community-list {names.NO_TARGETS}"


def _stops_targets(fact: f.Fact) -> bool:
    return isinstance(fact, f.Clause) and any(rewrite.kind == "no-targets" for rewrite in fact.rewrites)


def _group(session: f.Neighbor) -> str:
    """Name the peer group of a listen range after its inbound route map."""
    inbound = (use.name for use in session.filters if use.direction == "in")
    return names.policy(next(inbound, f"fabctl.{session.vrf}.{'.'.join(sorted(session.families))}"))


def _of_session(session: f.Neighbor, words: Dialect) -> Iterator[str]:
    if session.listen:
        peer = f"peer-group {_group(session)}"
        yield f"dynamic-neighbor listen-range {session.listen} {peer}"
    else:
        peer = f"neighbor {session.address or session.interface}"
    yield f"{peer} remote-as {session.remote_as or 'external'}"
    if not session.listen:
        yield f"{peer} type {'numbered' if session.address else 'unnumbered'}"
    if session.bfd:
        yield f"{peer} bfd " + (f"profile {names.BFD_PROFILE}" if words is NEW else words.on)
    if session.password_env:
        yield f"{peer} password {passwords.placeholder(session.password_env)}"
        yield f"{peer} description {passwords.description(session.password_env)}"
    for version in FAMILIES:
        family = f"{peer} address-family ipv{version}-unicast"
        yield from (f"{family} {setting}" for setting in _of_session_family(session, version, words))


def _of_session_family(session: f.Neighbor, version: int, words: Dialect) -> Iterator[str]:
    if f"ipv{version}" not in session.families:
        # Only IPv4 is on by default.
        if version == 4:
            yield words.off
        return
    yield words.on
    for use in session.filters:
        if use.family == f"ipv{version}":
            name = names.policy(use.name, version if use.kind == "prefix-list" else None)
            yield f"policy {use.direction}bound {use.kind} {name}"
    if session.prefix_limit:
        yield f"prefix-limits inbound maximum {session.prefix_limit}"
    yield from (f"community-advertise {kind} {words.no}" for kind in ("regular", "extended", "large"))


def replaced(new: list[f.Fact]) -> Iterator[Words]:
    """Yield the paths that the new facts write anew, so that nothing of an older form stays in them."""
    for fact in new:
        if isinstance(fact, f.LocalLeak):
            yield *_from_vrf(fact), "route-map"
        elif isinstance(fact, f.Neighbor) and fact.listen:
            yield "vrf", fact.vrf, "router", "bgp", "peer-group", _group(fact)


def device_wide(config: Config, new: list[f.Fact], words: Dialect) -> Iterator[str]:
    """Yield the settings that the new facts share with others, where the config lacks them."""
    if any(map(_stops_targets, new)):
        rule = f"{' '.join(_NO_TARGETS)} rule 10"
        yield from (f"{rule} action permit", f"{rule} ext-community rt {names.NOTHING}")
    sessions = [fact for fact in new if isinstance(fact, f.Neighbor)]
    if words is NEW and any(session.bfd for session in sessions):
        yield f"router bfd {words.on}"
        if not config.has("router", "bfd", "profile", names.BFD_PROFILE):
            yield f"router bfd profile {names.BFD_PROFILE} detect-multiplier 3"
    for session in sessions:
        limit = ("vrf", session.vrf, "router", "bgp", "dynamic-neighbor", "limit")
        if session.listen and not config.has(*limit):
            yield f"{' '.join(limit)} {_DYNAMIC_NEIGHBORS}"


def remove_unused(config: Config, gone: list[f.Fact]) -> None:
    """Unset what only served the facts that are gone."""
    unused: list[Words] = []
    for fact in gone:
        if isinstance(fact, f.LocalLeak) and not config.under(*_from_vrf(fact), "list"):
            unused.append(_from_vrf(fact))
        elif isinstance(fact, f.Neighbor) and fact.listen:
            unused += _unused_by_listeners(config, fact)
    if any(map(_stops_targets, gone)):
        matched = (setting.words[-2:] for setting in config.settings() if setting.words[2:3] == ("route-map",))
        if _NO_TARGETS[-2:] not in matched:
            unused.append(_NO_TARGETS)
    config.edit("unset", unused)


def _unused_by_listeners(config: Config, session: f.Neighbor) -> Iterator[Words]:
    bgp = ("vrf", session.vrf, "router", "bgp")
    ranges = (*bgp, "dynamic-neighbor", "listen-range")
    if not config.under(*ranges):
        yield *bgp, "dynamic-neighbor"
    used: set[str] = set()
    for members in (ranges, (*bgp, "neighbor")):
        for member in config.under(*members):
            used.update(config.under(*members, member, "peer-group"))
    if _group(session) not in used:
        yield *bgp, "peer-group", _group(session)


def from_environment(password: Words, config: Config) -> Words:
    """Return a password's setting with the placeholder of its variable, if it has one. NVUE shows no password."""
    for description in config.under(*password[:-2], "description"):
        if variable := passwords.variable_in(description):
            return *password[:-1], passwords.placeholder(variable)
    return password
