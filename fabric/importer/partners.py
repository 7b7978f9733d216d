"""Peers, and the services that only some of a tenant's networks use. Only fabctl's own filters show either."""

from collections import defaultdict
from collections.abc import Iterable

from fabric.importer.draft import Draft, DraftOwner, prefixes_of
from fabric.importer.own_filters import OwnFilters
from fabric.importer.services import Imports
from fabric.importer.tenants import set_kind
from fabric.model import facts as f
from fabric.model.device import Port
from fabric.model.ip import Prefix
from fabric.model.text import natural
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.compile.filters import filter_name


def add(draft: Draft, network: EthernetFabric, filters: OwnFilters, imports: Imports) -> None:
    """Write `peers`, and move `uses` to the networks where it is not the whole tenant's."""
    tenants = [owner for owner in draft.owners.values() if not owner.is_service]
    places: dict[tuple[str, str], int] = {}
    for switch in network.switches.values():
        for rule in switch.all(f.CommunityRule):
            places |= {(rule.name, target): rule.sequence for target in rule.values or ()}
    taking = [owner for owner in tenants if filters.listed(owner.name, "partners")]
    peers: dict[DraftOwner, dict[str, dict[str, list[str]]]] = defaultdict(dict)
    for owner in taking:
        for other in taking:
            if other is owner or not imports.both_ways(owner, other):
                continue
            ours = _networks_in(owner, filters.listed(other.name, "partners"))
            theirs = _networks_in(other, filters.listed(owner.name, "partners"))
            if ours and theirs:
                peers[owner][other.name] = {"ours": ours, "theirs": theirs}
                message = "These tenants are peers, as both have the filters that fabctl gives to peers."
                draft.note("assumed", message, owner.lines[:1])
    for owner in tenants:
        order = _in_order(draft, owner, [*owner.keys.get("uses", ()), *peers[owner]], places, filters)
        if peers[owner]:
            owner.keys["peers"] = {name: peers[owner][name] for name in order if name in peers[owner]}
        _place_services(draft, owner, [name for name in order if name not in peers[owner]], filters, imports)


def _networks_in(owner: DraftOwner, prefixes: Iterable[Prefix]) -> list[str]:
    listed = set(prefixes)
    return [name for name, keys in owner.networks.items() if listed.intersection(prefixes_of(keys))]


def _in_order(
    draft: Draft, owner: DraftOwner, partners: list[str], places: dict[tuple[str, str], int], filters: OwnFilters
) -> list[str]:
    """A tenant's list of route targets and its guards have its partners in the order of its file."""
    if len(partners) < 2:
        return partners
    denied: list[Prefix] = []
    for row in owner.rows:
        guard = filters.guard(owner.name, Port(row.device, row.bond or row.port))
        if denied := [rule.destination for rule in guard if not rule.permit and rule.destination.length]:
            break

    def place(name: str) -> tuple[int, int, object]:
        other = draft.owners[name]
        in_list = places.get((filter_name(owner.name, "targets"), other.keys.get("route_target", "")), 0)
        in_guard = next((index for index, prefix in enumerate(denied) if _networks_in(other, [prefix])), 0)
        return in_list, in_guard, natural(name)

    return sorted(partners, key=place)


def _place_services(
    draft: Draft, owner: DraftOwner, services: list[str], filters: OwnFilters, imports: Imports
) -> None:
    """A service of the whole tenant sees just its data networks, so the kinds of network follow from this too."""
    using = {name: _networks_in(owner, filters.listed(name, "from", owner.name)) for name in services}
    shared = set[str]().union(*using.values(), *(peering["ours"] for peering in owner.keys.get("peers", {}).values()))
    whole = []
    for name, networks in using.items():
        is_partial = set(networks) != shared or _stops_at(owner, networks, draft.owners[name], imports)
        if networks and is_partial and "guards" in owner.keys:
            for network in networks:
                owner.networks[network].setdefault("uses", []).append(name)
        else:
            whole.append(name)
    if services:
        owner.keys["uses"] = whole
    if not whole:
        owner.keys.pop("uses", None)
    for network, keys in owner.networks.items():
        if keys.get("kind") == "management" and (network in shared or not whole):
            set_kind(network, keys, "data")


def _stops_at(owner: DraftOwner, networks: list[str], service: DraftOwner, imports: Imports) -> bool:
    """Whether the service's routes get only to the leaves of these networks, though the tenant routes others too."""
    if all(name in networks for name in owner.networks if owner.l3_interfaces[name]):
        return False
    taking = imports.switches(owner, service)
    # Where both forms give the same config, a service with ports is taken to be used by network.
    return taking <= owner.leaves(networks) and ("ports" in service.keys or taking != owner.leaves())
