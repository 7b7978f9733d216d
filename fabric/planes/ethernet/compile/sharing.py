"""Services and peers, by route leaking that cannot carry one tenant to a third.

A service exports only its own prefixes, so what it imported, and any default route, goes no further. It takes only the
prefixes of the networks that use it, so a tenant cannot draw another's traffic to itself. A peer gives only the
networks that are named.

A switch with `route-targets` imports the other VRF's target, and tunnels with that VRF's VNI. A switch with `local`
leaking has both VRFs, leaks between the two, and keeps what it leaked out of the overlay.
"""

from collections.abc import Iterator

from fabric import platforms
from fabric.intent.design import Design, Partner, Tenant
from fabric.model import facts as f
from fabric.model.ip import EVERYTHING, FAMILIES, Prefix, Span, or_longer
from fabric.planes.ethernet.compile.filters import LAST_CLAUSE, PREFIX, filter_name, matches, prefix_list

Placed = Iterator[tuple[str, f.Fact]]


def leaks(design: Design) -> Placed:
    """Yields the route targets, leaks and filters that join owners to their partners, each with its switch's name."""
    for tenant in design.tenants.values():
        if tenant.is_service:
            yield from _of_service(design, tenant)
        taken: dict[str, list[Partner]] = {}
        for partner in tenant.partners:
            other = design.tenants[partner.name]
            for device in _meeting_leaves(tenant, partner.ours, other, partner.theirs):
                taken.setdefault(device, []).append(partner)
            if partner.is_service:
                for device in _meeting_leaves(other, partner.theirs, tenant, partner.ours):
                    yield from ((device, fact) for fact in _entries(other, tenant, partner, _is_local(design, device)))
        for device, partners in taken.items():
            take = _leak_locally if _is_local(design, device) else _import_targets
            yield from ((device, fact) for fact in take(design, tenant, partners))


def _is_local(design: Design, device: str) -> bool:
    return platforms.get(design.inventory.switches[device].platform).leaking == "local"


def _meeting_leaves(taker: Tenant, ours: frozenset[str], giver: Tenant, theirs: frozenset[str]) -> list[str]:
    """The switches on which one owner's VRF takes the other's routes: those of its networks, in a common fabric."""
    leaves = taker.leaves_of(ours)
    if all(network.name in ours for network in taker.networks if network.shareable):
        leaves = taker.own_devices
    if not taker.fabrics:
        return list(dict.fromkeys(leaves))
    fabrics = {taker.fabrics[leaf] for leaf in giver.leaves_of(theirs)}
    return [leaf for leaf in dict.fromkeys(leaves) if taker.fabrics[leaf] in fabrics]


def _of_service(design: Design, service: Tenant) -> Placed:
    instance = f.Subject("vrf", service.vrf)
    nets, inward, outward = (filter_name(service.name, part) for part in ("nets", "in", "out"))
    rules = prefix_list(nets, map(or_longer, (*service.shared_prefixes(4), *service.shared_prefixes(6))))
    facts: list[f.Fact] = [*rules, f.RouteTargetFilter(instance, "out", outward)]
    for name in (inward, outward):
        facts += (*_permits(name, 0, rules), f.Clause(name, LAST_CLAUSE, False))
    for device in service.vrf_devices:
        yield from ((device, fact) for fact in facts)
        if not _is_local(design, device):
            yield device, f.RouteTargetFilter(instance, "in", inward)


def _entries(service: Tenant, user: Tenant, partner: Partner, is_local: bool) -> Iterator[f.Fact]:
    """What a service's VRF needs to take one user's routes."""
    prefixes = [*user.subnets(4, partner.ours), *user.subnets(6, partner.ours)]
    unshared = [] if is_local else _kept_back(user, prefixes)
    rules = prefix_list(filter_name(service.name, "from", user.name), map(or_longer, prefixes), unshared)
    inward = filter_name(service.name, "in")
    yield from rules
    yield from _permits(inward, user.index or 0, rules)
    if not is_local:
        yield f.RouteTarget(f.Subject("vrf", service.vrf), "in", user.evpn.target)
    elif rules:
        yield f.LocalLeak(service.vrf, user.vrf, inward)


def _kept_back(user: Tenant, shared: list[Prefix]) -> list[Span]:
    """All of a family that only the user's other networks have. On NX-OS, a map must name a family to filter it."""
    families = {family for family in FAMILIES if user.shared_prefixes(family)}
    return [or_longer(EVERYTHING[family]) for family in sorted(families - {prefix.family for prefix in shared})]


def _permits(name: str, index: int, rules: list[f.PrefixRule]) -> Iterator[f.Clause]:
    for number, match in matches(rules):
        yield f.Clause(name, 2 * index + number, True, (match,))


def index_of(clause: f.FilterRule) -> int:
    """The index of the user that a clause of a service's import map is for."""
    return (clause.sequence - 1) // 2


def is_partners_list(name: str) -> bool:
    """Whether a prefix list is the one with the prefixes that some tenant takes from its services and peers."""
    return name.split(".")[::2] == [PREFIX, "partners"] and name.count(".") == 2


def _partners_list(tenant: Tenant, partners: list[Partner]) -> list[f.PrefixRule]:
    prefixes: list[Prefix] = []
    for partner in partners:
        prefixes += partner.prefixes
    return prefix_list(filter_name(tenant.name, "partners"), map(or_longer, prefixes))


def _import_targets(design: Design, tenant: Tenant, partners: list[Partner]) -> Iterator[f.Fact]:
    instance, others = f.Subject("vrf", tenant.vrf), [design.tenants[partner.name] for partner in partners]
    for other in others:
        yield f.RouteTarget(instance, "in", other.evpn.target)
    if all(map(_shares_all_it_exports, others)):
        return
    name, targets = filter_name(tenant.name, "import"), filter_name(tenant.name, "targets")
    rules, foreign = _partners_list(tenant, partners), f.Match("target", (targets,))
    yield from rules
    for number, other in enumerate(others, 1):
        yield f.CommunityRule(targets, 10 * number, True, True, frozenset([other.evpn.target]))
    for number, match in matches(rules):
        yield f.Clause(name, number, True, (match, foreign))
    # On NX-OS a clause for one family may match every route of the other, so a family with no share goes first.
    if len(families := {rule.span.prefix.family for rule in rules}) == 1:
        unshared = [or_longer(EVERYTHING[family]) for family in FAMILIES if family not in families]
        everything = prefix_list(filter_name(tenant.name, "unshared"), unshared)
        yield from everything
        yield from (f.Clause(name, 0, False, (match, foreign)) for _, match in matches(everything))
    yield f.Clause(name, 3, False, (foreign,))
    yield f.Clause(name, 4, True)
    yield f.RouteTargetFilter(instance, "in", name)


def _shares_all_it_exports(owner: Tenant) -> bool:
    """A service's export map sees to that, but the routes to a VLAN's hosts may not pass that map."""
    return owner.is_service and all(network.shareable for network in owner.networks if network.has_gateway)


def _leak_locally(design: Design, tenant: Tenant, partners: list[Partner]) -> Iterator[f.Fact]:
    rules = _partners_list(tenant, partners)
    if not rules:
        return
    inward, outward = filter_name(tenant.name, "import"), filter_name(tenant.name, "export")
    yield from rules
    for number, match in matches(rules):
        yield f.Clause(inward, number, True, (match,))
        yield f.Clause(outward, number, False, (match,))
    yield f.Clause(inward, LAST_CLAUSE, False)
    yield f.Clause(outward, LAST_CLAUSE, True)
    yield f.RouteTargetFilter(f.Subject("vrf", tenant.vrf), "out", outward)
    for partner in partners:
        if partner.prefixes:
            yield f.LocalLeak(tenant.vrf, design.tenants[partner.name].vrf, inward)
