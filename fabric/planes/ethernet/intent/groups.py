"""A tenant's guards, security groups and `allow` rules, and whether its switches can enforce them."""

from collections.abc import Iterator
from itertools import product

from fabric import platforms
from fabric.errors import Problem, suggest
from fabric.intent import design, schema
from fabric.intent.cabling import ARRAY_ROLE
from fabric.intent.design import GATEWAY
from fabric.intent.inventory import Inventory, Owner
from fabric.intent.provider import STAGING
from fabric.intent.values import BY_PREFIX
from fabric.model.ip import FAMILIES, Prefix
from fabric.model.packets import EPHEMERAL, TCP, TUNNEL_PORTS, UDP, Interval
from fabric.model.text import listed
from fabric.planes.ethernet.intent.layout import Layout
from fabric.platforms.base import Segmentation

# The names in the lock of the tags that are no group's. No group can have such a name.
OWN, OUTSIDE, UNKNOWN, IDLE = "(tenant)", "(outside)", "(unknown)", "(idle)"
_HOW: dict[Segmentation, str] = {"addresses": "ACLs", "marks": "VXLAN-GBP", "contracts": "contracts"}


def spec_of(owner: Owner) -> schema.Tenant:
    """Return an owner's settings as a tenant's. A service has no groups, rules or guards, so it gets the defaults."""
    return owner.spec if isinstance(owner.spec, schema.Tenant) else _NONE


_NONE = schema.Tenant()


def is_staging(inventory: Inventory, owner: Owner) -> bool:
    """Whether an owner is the provider's staging, and not a tenant that has its name."""
    return inventory.staging is not None and owner.name == STAGING


def mechanisms(inventory: Inventory, layouts: list[Layout]) -> dict[Segmentation, str]:
    """Return each way in which a tenant's switches keep groups apart, with one switch that uses it."""
    ways = {}
    for layout in layouts:
        if layout.kind != GATEWAY:
            for device in layout.devices:
                ways[platforms.get(inventory.switches[device].platform).segmentation] = device
    return ways


def tag_names(inventory: Inventory, owner: Owner, layouts: list[Layout]) -> list[str]:
    """List the security group tags that an owner needs, by their names in the lock."""
    groups = list(spec_of(owner).groups)
    if groups and "contracts" in mechanisms(inventory, layouts):
        return [OWN, *groups, OUTSIDE, UNKNOWN, IDLE]
    return [OWN, *groups]


def is_trusted_by_source(spec: schema.Tenant) -> bool:
    """Whether something that serves several tenants tells this one from the others by its source addresses."""
    shares = spec.uses or spec.peers or any(network.uses for network in spec.networks.values())
    return bool(shares or spec.gateway or spec.gateways or (spec.storage and spec.storage.boot))


def _reply_ports(rule: schema.Allow | schema.ServicePorts) -> tuple[Interval, ...]:
    """The ports that a rule names for replies, or else the ephemeral ones, less the ports of tunnels."""
    found: list[Interval] = []
    for first, last in [(span.start, span.stop - 1) for span in rule.reply_ports] or [EPHEMERAL]:
        for start, end in TUNNEL_PORTS:
            if start <= last and end >= first:
                found.append((first, start - 1))
                first = end + 1
        found.append((first, last))
    return tuple((first, last) for first, last in found if first <= last)


def _allows(rule: schema.Allow, tenant: str, groups: list[design.Group]) -> Iterator[design.Allow]:
    """Expand a rule to one for each range of ports, sender and receiver. The tenant's name means all its groups."""

    def expanded(names: tuple[str, ...]) -> list[str]:
        found = []
        for name in names:
            found += [group.name for group in groups] if name == tenant else [name]
        return found

    pairs = list(product(expanded(rule.sender or (tenant,)), expanded(rule.to)))
    ping = (range(1),) if rule.ping else ()
    reply_ports = _reply_ports(rule)
    for protocol, spans in ((TCP, rule.tcp), (UDP, rule.udp), (None, ping)):
        for span, (sender, receiver) in product(spans, pairs):
            if sender != receiver:
                yield design.Allow(sender, receiver, protocol, (span.start, span.stop - 1), reply_ports)


def service_ports(owner: Owner) -> tuple[design.Allow, ...] | None:
    """Return what a service lets its users send, or None where it does not say."""
    ports = owner.spec.ports if isinstance(owner.spec, schema.Service) else None
    if ports is None:
        return None
    found = []
    for protocol, spans in ((TCP, ports.tcp), (UDP, ports.udp), (None, (range(1),) if ports.ping else ())):
        for span in spans:
            found.append(design.Allow("", owner.name, protocol, (span.start, span.stop - 1), _reply_ports(ports)))
    return tuple(dict.fromkeys(found))


def policy(inventory: Inventory, owner: Owner, layouts: list[Layout], tags: dict[str, int]) -> design.Policy:
    """The owner's groups, rules and guards, with the defaults filled in."""
    spec = spec_of(owner)
    groups = [design.Group(name, tags[name], frozenset(group.hosts)) for name, group in spec.groups.items()]
    isolated = is_staging(inventory, owner)
    hosts = [nic.host for nic in inventory.staged] if isolated else owner.hosts
    rest = frozenset(hosts).difference(*(group.hosts for group in groups))
    if rest:
        groups.append(design.Group(owner.name, tags[OWN], rest))
    allows: list[design.Allow] = []
    for rule in spec.allow:
        allows += _allows(rule, owner.name, groups)
    ports = service_ports(owner)
    per_nic = bool(spec.guards is True or spec.groups or spec.allow)
    by_prefix = spec.guards == BY_PREFIX or (spec.guards is None and (is_trusted_by_source(spec) or bool(spec.sources)))
    return design.Policy(
        tag=tags[OWN],
        groups=tuple(groups),
        allows=tuple(dict.fromkeys(allows)),
        guarded=per_nic or by_prefix or ports is not None,
        per_network=isolated or bool(spec.gateways),
        isolated=isolated,
        ports=ports,
        outside_tag=tags.get(OUTSIDE, 0),
        unknown_tag=tags.get(UNKNOWN, 0),
        idle_tag=tags.get(IDLE, 0),
        per_nic=per_nic,
        sources=spec.sources,
        by_default=spec.guards is None
        and not spec.sources
        and not any(layout.bgp for layout in layouts if layout.kind != GATEWAY),
        segmentation=next(iter(mechanisms(inventory, layouts)), "") if len(groups) > 1 else "",
    )


def check(inventory: Inventory, owner: Owner, layouts: list[Layout]) -> Iterator[Problem]:
    """Report groups, rules and guards that are wrong, or that the tenant's switches cannot enforce."""
    spec, problem = spec_of(owner), owner.document.problem
    yield from _members(inventory, owner, spec)
    yield from _rules(owner, spec)
    yield from _sources(inventory, owner, spec)
    if spec.guards in (False, BY_PREFIX) and (spec.groups or spec.allow):
        cause = "groups and rules need the guards of each NIC: without them a host can take another's address"
        yield problem(("guards",), cause, f"remove `guards: {str(spec.guards).lower()}`")
    if not spec.groups:
        return
    if len(ways := mechanisms(inventory, layouts)) > 1:
        told = listed(f"{device} by {_HOW[way]}" for way, device in ways.items())
        cause = f"the switches of {owner.name} would enforce groups in ways that do not work together: {told}"
        yield problem(("groups",), cause, "cable the tenant to switches of one kind, or make each group a tenant")
    elif "addresses" not in ways and (access := set().union(*(layout.access for layout in layouts))):
        cause = f"groups go with the tunnel on this platform, and {listed(access)} would only bridge"
        yield problem(("groups",), cause, "cable the tenant to leaves, or make each group a tenant")
    elif "contracts" in ways:
        yield from _contract_limits(owner, spec, layouts, ways["contracts"])


def _contract_limits(owner: Owner, spec: schema.Tenant, layouts: list[Layout], switch: str) -> Iterator[Problem]:
    problem = owner.document.problem
    for index, rule in enumerate(spec.allow):
        if rule.ping and set(rule.to) - set(owner.services):
            cause = f"{switch} uses contracts, and fabctl knows none that tells a ping from its answer"
            yield problem(("allow", index, "ping"), cause, "remove `ping`, and allow a TCP port to test with")
    group_of: dict[str, str] = {}
    for name, group in spec.groups.items():
        group_of |= dict.fromkeys(group.hosts, name)
    for layout in layouts:
        groups = {group_of.get(nic.host) for nic in layout.nics if nic.role != ARRAY_ROLE}
        if layout.kind == "storage" and len(groups) > 1:
            cause = f"{switch} enforces groups inside a VRF, and the storage network {layout.name} is in none"
            yield problem(layout.location, cause, "make it `kind: data`, or give it to the hosts of one group")


def _sources(inventory: Inventory, owner: Owner, spec: schema.Tenant) -> Iterator[Problem]:
    """Report `sources` that overlap what others may have: a guard that admits another's prefix guards nothing."""
    if not spec.sources:
        return
    problem = owner.document.problem
    if isinstance(spec.guards, bool) or spec.groups or spec.allow:
        cause = "sources are for guards that go by prefix, and not for `guards: true` or `false`, groups or rules"
        yield problem(("sources",), cause, "remove `sources`, or those keys")
    foreign = [(inventory.settings.pools.addresses(family), f"the ipv{family} pool") for family in FAMILIES]
    for other in inventory.owners.values():
        if other is not owner:
            foreign += ((prefix, f"{prefix} of {other.name}") for prefix in _pinned_prefixes(other))
    for source in spec.sources:
        for prefix, what in foreign:
            if source.family == prefix.family and (source.covers(prefix) or prefix.covers(source)):
                cause = f"sources: {source} overlaps {what}, so a host could send as another tenant"
                yield problem(("sources",), cause, "list only prefixes that are this tenant's alone")
                break


def _pinned_prefixes(owner: Owner) -> Iterator[Prefix]:
    yield from spec_of(owner).sources
    for network in (*owner.spec.networks.values(), *owner.gateways.values()):
        yield from (subnet for subnet in (network.ipv4, network.ipv6) if isinstance(subnet, Prefix))
    for network in owner.spec.networks.values():
        yield from (*network.more_prefixes, *(network.host_bgp.accept if network.host_bgp else ()))


def _members(inventory: Inventory, owner: Owner, spec: schema.Tenant) -> Iterator[Problem]:
    problem, first = owner.document.problem, dict[str, str]()
    own = set(owner.hosts)
    for name, group in spec.groups.items():
        at = ("groups", name, "hosts")
        if name == owner.name or name in owner.services:
            yield problem(at[:2], f"the group {name} has the name of the tenant or of a service", "rename the group")
        if not group.hosts:
            yield problem(at, f"the group {name} has no hosts", "list some, or remove the group")
        if (foreign := [host for host in group.hosts if host not in own]) and ("hosts",) not in owner.document.refused:
            remedy = suggest(foreign[0], own, f"add them to the hosts of {owner.name}")
            yield problem(at, f"{name}: {listed(foreign)} is no host of {owner.name}", remedy)
        if twice := [host for host in group.hosts if first.setdefault(host, name) != name]:
            cause = f"{name}: {listed(twice)} is in the group {first[twice[0]]} already"
            yield problem(at, cause, "a host is in one group; give it a group of its own, with the rules of both")


def _rules(owner: Owner, spec: schema.Tenant) -> Iterator[Problem]:
    problem, senders = owner.document.problem, [owner.name, *spec.groups]
    excused = {place[1] for place in owner.document.refused if place[:1] == ("groups",) and len(place) > 1}
    for index, rule in enumerate(spec.allow):
        if not (rule.tcp or rule.udp or rule.ping):
            yield problem(("allow", index), "the rule allows nothing", "add `tcp:`, `udp:` or `ping: true`")
        if rule.reply_ports and not rule.udp:
            yield problem(("allow", index, "reply_ports"), "reply_ports are for UDP", "add `udp:`, or remove them")
        elif not _reply_ports(rule):
            cause = "no reply may go to a port of VXLAN or RoCE"
            yield problem(("allow", index, "reply_ports"), cause, "allow that port with a rule in each direction")
        for key, names, known in (("from", rule.sender, senders), ("to", rule.to, [*senders, *owner.services])):
            for name in names:
                if name in known or name in excused:
                    continue
                cause = f"{key}: {owner.name} has no group {name!r}"
                if name in owner.services:
                    cause = f"from: a rule limits what is sent to a service, and not what {name} sends"
                elif key == "to":
                    cause += ", and uses no such service"
                yield problem(("allow", index, key), cause, suggest(name, known, f"use one of: {', '.join(known)}"))
