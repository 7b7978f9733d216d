"""Shared services. Routes between two VRFs are a leak, unless the operator, or fabctl's own filters, say otherwise."""

from collections import defaultdict
from collections.abc import Mapping

from fabric.importer.draft import Draft, DraftOwner
from fabric.importer.own_filters import OwnFilters
from fabric.intent.lock import Key
from fabric.model import facts as f
from fabric.model.ip import Prefix
from fabric.model.source import Source
from fabric.model.text import listed, natural
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.compile import sharing
from fabric.planes.ethernet.compile.filters import filter_name


class Imports:
    """Which VRFs take routes of which others, by route targets or by leaks on one switch."""

    def __init__(self, network: EthernetFabric) -> None:
        # By the VRF that takes, and the target or the VRF that it takes from: the switches on which it does.
        self._by_target: dict[tuple[str | None, str], set[str]] = defaultdict(set)
        self._by_leak: dict[tuple[str | None, str | None], set[str]] = defaultdict(set)
        self._exports: dict[str | None, set[str]] = defaultdict(set)
        for name, switch in network.switches.items():
            for target in switch.all(f.RouteTarget):
                if target.instance.kind == "vrf" and target.direction == "in":
                    self._by_target[target.instance.name, target.value].add(name)
                elif target.instance.kind == "vrf":
                    self._exports[target.instance.name].add(target.value)
            for leak in switch.all(f.LocalLeak):
                self._by_leak[leak.vrf, leak.source_vrf].add(name)

    def switches(self, taker: DraftOwner, giver: DraftOwner) -> set[str]:
        """Return the switches on which one owner takes the other's routes."""
        found = set(self._by_leak.get((taker.vrf, giver.vrf), ()))
        for target in self._exports[giver.vrf]:
            found.update(self._by_target.get((taker.vrf, target), ()))
        return found

    def both_ways(self, one: DraftOwner, other: DraftOwner) -> bool:
        """Whether each takes the other's routes."""
        return bool(self.switches(one, other) and self.switches(other, one))


def add(
    draft: Draft,
    network: EthernetFabric,
    owners: dict[str, DraftOwner],
    named: Mapping[str, set[str] | None],
    filters: OwnFilters,
    imports: Imports,
) -> dict[str, list[Prefix]]:
    """Mark the services, and the tenants that use each. Returns the prefixes that fabctl's filters list for each."""
    bindings: dict[tuple[str, str], tuple[Source, ...]] = {}
    # By the name of a prefix list: the route map's clause that matches it.
    clauses: dict[str, f.Clause] = {}
    for switch in network.switches.values():
        for binding in switch.all(f.RouteTargetFilter):
            bindings[binding.subject.name, binding.route_map] = switch.cite(binding)
        for clause in switch.all(f.Clause):
            for match in clause.matches:
                clauses |= dict.fromkeys(match.names, clause)
    known: dict[str, list[Prefix]] = defaultdict(list)
    for vrf, service in owners.items():
        # A switch that leaks between its own VRFs has no import map.
        own = bindings.get(
            (vrf, filter_name(service.name, "in")), bindings.get((vrf, filter_name(service.name, "out")))
        )
        if own is None and vrf not in named:
            continue
        service.is_service, service.has_own_filters = True, own is not None
        known[service.name] = filters.listed(service.name, "nets")
        users, allowed = [], named.get(vrf)
        for other, user in owners.items():
            name = filter_name(service.name, "from", user.name)
            if other == vrf or other in named or (allowed is not None and other not in allowed):
                continue
            if (vrf in named or name in clauses) and imports.both_ways(service, user):
                users.append(user.name)
                user.keys["uses"] = sorted((*user.keys.get("uses", ()), service.name), key=natural)
                if name in clauses and (index := sharing.index_of(clauses[name])) > 0:
                    known[user.name] += filters.listed(service.name, "from", user.name)
                    user.held[Key(user.name, "index", "vrf")] = str(index)
        why = "as it has the filters that fabctl gives to one"
        if vrf in named:
            why = "as --service says" if named[vrf] is None else "as the policy says"
        draft.note("assumed", f"{service.name} is a shared service for {listed(users) or 'no one'}, {why}.", own or ())
    for owner in owners.values():
        if owner.is_service:
            owner.keys.pop("uses", None)
    return known
