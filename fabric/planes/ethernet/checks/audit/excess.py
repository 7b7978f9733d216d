"""What a service and its users share beyond the prefixes and families that the policy declares."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from netaddr import IPAddress, IPSet, iprange_to_cidrs

from fabric.analysis.parties import Parties
from fabric.analysis.search import bits
from fabric.findings.finding import Finding, quote_path
from fabric.findings.rules import Rule
from fabric.model.ip import FAMILIES, Prefix
from fabric.model.packets import Interval
from fabric.model.text import listed
from fabric.planes.ethernet.analysis.acls import whole_family
from fabric.planes.ethernet.analysis.destinations import Destinations, Reached
from fabric.policy.reading import Policy

# For each receiver and sender, the addresses that the one may reach of the other.
_Allowed = dict[int, dict[int, list[Interval]]]


def users_of(parties: Parties, policy: Policy) -> dict[int, int]:
    """Return the users of each service that the snapshot has, as bits."""
    found = {}
    for name, service in policy.spec.services.items():
        if name in parties.bit:
            found[parties.bit[name]] = sum({parties.bit.get(user, 0) for user in service.users})
    return found


def findings(reach: Destinations, policy: Policy) -> Iterator[Finding]:
    """Report each pair's deliveries beyond the policy, or with none of those, its routes."""
    for family in FAMILIES:
        allowed = _allowed(reach.parties, policy, family)
        pairs = {receiver: sum(senders) for receiver, senders in allowed.items()}
        delivered = _beyond(reach.deliveries(family, pairs), allowed)
        held = _beyond(reach.routes_held(family, pairs), allowed)
        for pair, parts in (held | delivered).items():
            rule = Rule.LEAK if pair in delivered else Rule.FOREIGN_ROUTE
            yield _finding(rule, reach.parties, family, parts, bool(allowed[parts[0].receiver][parts[0].sender]))


def _allowed(parties: Parties, policy: Policy, family: int) -> _Allowed:
    """A service may answer any address of its users, in a family in which it has a prefix."""
    allowed: _Allowed = defaultdict(dict)
    declared = {}
    for service, users in users_of(parties, policy).items():
        declared[service] = _ranges(policy.spec.services[parties.name(service)].prefixes, family)
        for user in bits(users):
            allowed[user][service] = [whole_family(family)] if declared[service] else []
    # Where two services use each other, the prefixes of each still hold.
    for service, users in users_of(parties, policy).items():
        allowed[service] |= dict.fromkeys(bits(users), declared[service])
    return allowed


def _ranges(prefixes: Iterable[Prefix], family: int) -> list[Interval]:
    return sorted((prefix.first, prefix.last) for prefix in prefixes if prefix.family == family)


def _beyond(reached: Iterable[Reached], allowed: _Allowed) -> dict[tuple[int, int], list[Reached]]:
    found: dict[tuple[int, int], list[Reached]] = defaultdict(list)
    for part in reached:
        for addresses in _outside(part.addresses, allowed[part.receiver][part.sender]):
            found[part.sender, part.receiver].append(part._replace(addresses=addresses))
    return found


def _outside(addresses: Interval, allowed: list[Interval]) -> Iterator[Interval]:
    """Yield the parts of a range that none of some sorted ranges has."""
    first, last = addresses
    for start, end in allowed:
        if first < start and first <= last:
            yield first, min(start - 1, last)
        first = max(first, end + 1)
    if first <= last:
        yield first, last


def _finding(rule: Rule, parties: Parties, family: int, parts: list[Reached], has_family: bool) -> Finding:
    sender, receiver = parties.name(parts[0].sender), parties.name(parts[0].receiver)
    excess, address = IPSet(), partial(IPAddress, version=4 if family == 4 else 6)
    for first, last in {part.addresses for part in parts}:
        excess.update(iprange_to_cidrs(address(first), address(last)))
    prefixes = listed(map(str, excess.iter_cidrs()))
    does = f"can deliver IPv{family} packets to" if rule == Rule.LEAK else f"holds IPv{family} routes of"
    why = f"which {receiver} is not declared to have" if has_family else f"and their service has no IPv{family} prefix"
    return Finding(
        rule,
        f"{sender} {does} {receiver} for {prefixes}, {why}.",
        "filter the routes between them, or add what is meant to the service's `prefixes`",
        quote_path(parts[0].path()),
        f"ipv{family}",
        sender,
        receiver,
    )
