"""The ACLs that go by prefix: on the ports of hosts that pick their own addresses, of services, and of gateways."""

from collections.abc import Iterable, Iterator
from itertools import product

import netaddr

from fabric.intent.design import Network, Tenant
from fabric.model import packets as p
from fabric.model.ip import Prefix
from fabric.model.packets import Flow

GuardEntries = Iterator[tuple[bool, Flow]]


def sent_from(source: Prefix) -> Flow:
    """The flow of all packets from a prefix."""
    return p.everything(source.family)._replace(source=source)


def sent_to(destination: Prefix) -> Flow:
    """The flow of all packets to a prefix."""
    return p.everything(destination.family)._replace(destination=destination)


def routers_only(family: int) -> GuardEntries:
    """Denies what only a router may send."""
    if family == 6:
        yield from ((False, p.icmp(6, kind)) for kind in (p.ROUTER_ADVERTISEMENT, p.REDIRECT))


def link(family: int, segmented: bool) -> GuardEntries:
    """Permits what a host needs to get an address and to find its neighbours."""
    if family == 4:
        yield True, p.dhcp(4)._replace(source=p.UNSPECIFIED[4], destination=p.BROADCAST)
        return
    yield True, p.icmp(6, p.NEIGHBOR_SOLICITATION)._replace(source=p.UNSPECIFIED[6])
    if not segmented:
        yield True, p.everything(6)._replace(source=p.LINK_LOCAL)
        return
    kinds = (p.ROUTER_SOLICITATION, p.NEIGHBOR_SOLICITATION, p.NEIGHBOR_ADVERTISEMENT, p.LISTENER_REPORT)
    yield from ((True, p.icmp(6, kind)._replace(source=p.LINK_LOCAL)) for kind in kinds)
    yield True, p.dhcp(6)._replace(source=p.LINK_LOCAL, destination=p.DHCP_SERVERS)


def _permits(sources: Iterable[Prefix], flows: Iterable[Flow], destinations: Iterable[Prefix]) -> GuardEntries:
    for source, flow, destination in product(sources, flows, destinations):
        yield True, flow._replace(source=source, destination=destination)


def _deny_partners(tenant: Tenant, family: int) -> GuardEntries:
    for partner in tenant.partners:
        yield from ((False, sent_to(prefix)) for prefix in partner.served(family))


def of_host(tenant: Tenant, networks: set[str], family: int) -> GuardEntries:
    """The guard of a port that is in these networks, where hosts may pick their own addresses."""
    admitted = networks if tenant.policy.per_network else None
    sources = tenant.source_prefixes(family, admitted)
    # The networks that may send anything to every partner need no entries for each.
    free = set() if tenant.policy.per_network else {network.name for network in tenant.networks_named(None)}
    for partner in tenant.partners:
        free &= partner.ours if partner.ports is None else set()
    unlimited = sorted(tenant.subnets(family, free)) if free & networks else []
    yield from routers_only(family)
    # With nothing to keep from the partners, the ACL need not change when they do.
    if tenant.partners and (unlimited != sources or not free & networks):
        yield from ((True, sent_from(prefix)) for prefix in unlimited)
        for partner in tenant.partners:
            senders = tenant.subnets(family, (networks & partner.ours) - free)
            yield from _permits(senders, tenant.flows_to(partner, tenant.name, family), partner.served(family))
        yield from _deny_partners(tenant, family)
    yield from link(family, segmented=False)
    for source in sources:
        if tenant.policy.isolated:
            yield from _permits([source], [p.everything(family)], [source, *p.on_link(family)])
        else:
            yield from within_reach(tenant, source)
    yield False, p.everything(family)


def within_reach(tenant: Tenant, source: Prefix) -> GuardEntries:
    """Permits a source all but what lies behind the gateways that do not serve it."""
    family, serving, others = source.family, set[Prefix](), set[Prefix]()
    for gateway in tenant.gateways:
        (serving if tenant.is_served(gateway, source) else others).update(gateway.accepted(family))
    closed = others - serving
    if not closed:
        yield True, sent_from(source)
        return
    inside = netaddr.cidr_merge([str(prefix) for prefix in (*tenant.source_prefixes(family), *tenant.subnets(family))])
    own = [Prefix(family, merged.first, merged.prefixlen) for merged in inside]
    yield from _permits([source], [p.everything(family)], [*own, *p.on_link(family)])
    for prefix in sorted(serving | closed, key=lambda prefix: (-prefix.length, prefix)):
        if prefix in serving or any(wider.covers(prefix) for wider in serving):
            yield prefix in serving, sent_to(prefix)._replace(source=source)


def of_service(service: Tenant, networks: set[str], family: int) -> GuardEntries:
    """The guard of a service's port. Beyond the service's own networks, it passes only answers from its ports."""
    sources, anything = service.subnets(family, networks), p.everything(family)
    yield from routers_only(family)
    yield from link(family, segmented=False)
    yield from _permits(sources, [anything], [*service.subnets(family), *p.on_link(family)])
    for port in service.policy.ports or ():
        yield from _permits(sources, port.replies(family), [anything.destination])
    yield False, anything


def from_gateway(tenant: Tenant, gateway: Network, family: int) -> GuardEntries:
    """Any source may lie behind a gateway. None of them uses the tenant's partners, or its other gateways."""
    if gateway.announce is not None:
        reached = (*tenant.announced(gateway, family), *gateway.subnets(family), *p.on_link(family))
        yield from ((True, sent_to(prefix)) for prefix in reached)
        yield False, p.everything(family)
    elif denies := list(_deny_partners(tenant, family)):
        yield from denies
        yield True, p.everything(family)


def to_gateway(tenant: Tenant, gateway: Network, family: int) -> GuardEntries:
    """Where a longer route is missing, its packets fall to this gateway, which may not serve their network."""
    if not tenant.may_get_strays(gateway):
        return
    own = [p.LINK_LOCAL, p.UNSPECIFIED[6]] if family == 6 else []
    yield from (
        (True, sent_from(prefix)) for prefix in (*tenant.announced(gateway, family), *gateway.subnets(family), *own)
    )
    yield False, p.everything(family)
