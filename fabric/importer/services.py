"""Shared services. Routes between two VRFs are a leak, unless the operator, or fabctl's own filters, say otherwise."""

from collections import defaultdict
from collections.abc import Mapping

from fabric.importer.draft import Draft, DraftOwner
from fabric.intent.lock import Key
from fabric.model import facts as f
from fabric.model.ip import Prefix
from fabric.model.source import Source
from fabric.model.text import listed, natural
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.compile import filters, sharing


def add(
    draft: Draft, network: EthernetFabric, owners: dict[str, DraftOwner], named: Mapping[str, set[str] | None]
) -> dict[str, list[Prefix]]:
    """Mark the services, and the tenants that use each. Returns the prefixes that fabctl's filters list for each."""
    imports: dict[str, set[str]] = defaultdict(set)
    exports: dict[str, set[str]] = defaultdict(set)
    lists: dict[str, dict[Prefix, None]] = defaultdict(dict)
    bindings: dict[f.RouteTargetFilter, tuple[Source, ...]] = {}
    # By the name of a prefix list: the route map's clause that matches it.
    clauses: dict[str, f.Clause] = {}
    for switch in network.switches.values():
        for target in switch.all(f.RouteTarget):
            if target.instance.kind == "vrf":
                targets = imports if target.direction == "in" else exports
                targets[target.instance.name].add(target.value)
        for rule in switch.all(f.PrefixRule):
            lists[rule.name][rule.span.prefix] = None
        bindings |= {binding: switch.cite(binding) for binding in switch.all(f.RouteTargetFilter)}
        for clause in switch.all(f.Clause):
            for match in clause.matches:
                clauses |= dict.fromkeys(match.names, clause)
    known: dict[str, list[Prefix]] = {}
    for vrf, service in owners.items():
        own = bindings.get(f.RouteTargetFilter(f.Subject("vrf", vrf), "in", filters.filter_name(service.name, "in")))
        if own is None and vrf not in named:
            continue
        service.is_service = True
        known[service.name] = list(lists[filters.filter_name(service.name, "nets")])
        users = []
        for other, user in owners.items():
            name = filters.filter_name(service.name, "from", user.name)
            both_ways = imports[other] & exports[vrf] and imports[vrf] & exports[other]
            allowed = named.get(vrf)
            if allowed is not None and other not in allowed:
                continue
            if both_ways and other != vrf and other not in named and (vrf in named or name in clauses):
                users.append(user.name)
                user.keys["uses"] = sorted((*user.keys.get("uses", ()), service.name), key=natural)
                if name in clauses and (index := sharing.index_of(clauses[name])) > 0:
                    known[user.name] = list(lists[name])
                    user.held[Key(user.name, "index", "vrf")] = str(index)
        why = "as it has the filters that fabctl gives to one"
        if vrf in named:
            why = "as --service says" if named[vrf] is None else "as the policy says"
        draft.note("assumed", f"{service.name} is a shared service for {listed(users) or 'no one'}, {why}.", own or ())
    for owner in owners.values():
        if owner.is_service:
            owner.keys.pop("uses", None)
    return known
