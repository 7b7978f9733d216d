"""BGP with gateways and with a tenant's hosts. What they say is not trusted.

Each session takes only the declared prefixes, strips their route targets, and has a limit. A gateway is told only of
the networks that it serves, and a host of none.
"""

from collections.abc import Iterator
from dataclasses import replace

from fabric.intent import schema
from fabric.intent.design import GATEWAY, Network, Tenant
from fabric.model import facts as f
from fabric.model.ip import BITS, Span, exactly, or_longer
from fabric.planes.ethernet.compile.filters import LAST_CLAUSE, filter_name, matches, prefix_list

_STRIP_TARGETS = f.Rewrite("no-targets", None, False)


def of(tenant: Tenant, network: Network) -> Iterator[tuple[str, f.Fact]]:
    """Yields the sessions of one network and their filters, each with the name of its switch."""
    if network.bgp is None:
        return
    for family in network.prefixes:
        inward, outward = (filter_name(tenant.name, network.name, f"{way}{family}") for way in ("in", "out"))
        filters = [*_inbound(tenant, network, family, inward), *_outbound(tenant, network, family, outward)]
        session = _session(tenant, network.bgp, family, inward, outward)
        for device, neighbors in _neighbors(network, family, session).items():
            yield from ((device, fact) for fact in (*filters, *neighbors))


def _session(tenant: Tenant, bgp: schema.Bgp, family: int, inward: str, outward: str) -> f.Neighbor:
    word = f"ipv{family}"
    return f.Neighbor(
        tenant.vrf,
        frozenset([word]),
        remote_as=bgp.asn,
        filters=(f.SessionFilter(word, "in", "route-map", inward), f.SessionFilter(word, "out", "route-map", outward)),
        prefix_limit=bgp.max_prefixes,
        bfd=bgp.bfd,
        password_env=bgp.password_env,
    )


def _neighbors(network: Network, family: int, session: f.Neighbor) -> dict[str, list[f.Neighbor]]:
    """A leaf calls each gateway that is cabled to it, and listens for any host of the network."""
    found: dict[str, list[f.Neighbor]] = {}
    listeners = [replace(session, listen=prefix) for prefix in network.subnets(family)]
    if network.kind != GATEWAY and not network.accepted(family):
        return found
    if not network.routed:
        return dict.fromkeys(network.leaves, listeners)
    for member in network.members:
        for port in member.nic.carriers:
            if network.kind == GATEWAY:
                found.setdefault(port.device, []).append(replace(session, address=member.addresses[family]))
            else:
                found[port.device] = listeners
    return found


def _inbound(tenant: Tenant, network: Network, family: int, name: str) -> Iterator[f.Fact]:
    accepted = network.accepted(family)
    # A longer prefix would draw away the traffic for these.
    inside = tenant.partner_prefixes(family)
    for other in tenant.networks:
        inside += other.subnets(family)
        if network.kind == GATEWAY and other.kind != GATEWAY:
            inside += other.accepted(family)
    covered = [own for own in inside if any(prefix.length and prefix.covers(own) for prefix in accepted)]
    spans = [or_longer(prefix) if prefix.length else exactly(prefix) for prefix in accepted]
    yield from _route_map(name, prefix_list(name, spans, map(or_longer, covered)), (_STRIP_TARGETS,))


def _outbound(tenant: Tenant, network: Network, family: int, name: str) -> Iterator[f.Fact]:
    spans: list[Span] = []
    for served in tenant.networks_named(network.announce or ()):
        # A routed network has no route but those of its ports.
        spans += (
            Span(own, own.length, BITS[family] - 1) if served.routed else exactly(own) for own in served.subnets(family)
        )
        spans += map(or_longer, served.accepted(family))
    yield from _route_map(name, prefix_list(name, spans), ())


def _route_map(name: str, rules: list[f.PrefixRule], rewrites: tuple[f.Rewrite, ...]) -> Iterator[f.Fact]:
    yield from rules
    for _, match in matches(rules):
        yield f.Clause(name, 10, True, (match,), rewrites)
    yield f.Clause(name, LAST_CLAUSE, False)
