"""What the intent lets each NIC of a guarded tenant send, as header spaces. `groups` holds the ports against it."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from fabric.intent.design import Network, Partner, Tenant
from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.ip import Ip, Prefix, parse_prefix
from fabric.model.packets import Interval
from fabric.planes.ethernet.analysis import headers
from fabric.planes.ethernet.analysis.headers import HeaderSpace
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.checks.attachment import NicPort
from fabric.planes.ethernet.checks.sessions import is_on_link

# These stand for any prefix that the intent does not have. Nothing is sent to them.
_ANNOUNCED = {4: parse_prefix("203.0.113.0/24"), 6: parse_prefix("2001:db8:fffe::/48")}


def towards(prefixes: Iterable[Prefix]) -> list[HeaderSpace]:
    """The header spaces of every packet to these prefixes."""
    return [headers.whole(prefix.family)._replace(destination=headers.span(prefix)) for prefix in prefixes]


def through_gateway(
    served: list[Prefix], family: int, direction: f.Direction
) -> tuple[list[HeaderSpace], list[HeaderSpace]]:
    """What must pass a gateway's link, to or from the prefixes that it serves, and what may since it is not routed."""
    whole = headers.whole(family)
    if direction == "in":
        return towards(served), towards(p.on_link(family))
    unrouted = [p.LINK_LOCAL, p.UNSPECIFIED[6]] if family == 6 else []
    needed, spare = ([whole._replace(source=headers.span(prefix)) for prefix in some] for some in (served, unrouted))
    return needed, spare


class AllowedSources:
    """Says which source addresses each NIC of a tenant may use in one family. A NIC is named by its label."""

    def __init__(self, tenant: Tenant, family: int) -> None:
        self._tenant, self._family, self._whole = tenant, family, headers.whole(family)
        # A NIC has the addresses of all its networks, whether or not its port carries them yet.
        self._own: dict[str, list[HeaderSpace]] = defaultdict(list)
        self._addresses: dict[str, dict[str, list[HeaderSpace]]] = defaultdict(dict)
        for network in tenant.networks:
            for member in network.members:
                address = member.addresses.get(family)
                own = [self._whole._replace(source=(address.value, address.value))] if address else []
                self._own[member.nic.label] += own
                self._addresses[member.nic.label][network.name] = own
        self._prefixes = self._from(tenant.source_prefixes(family))
        # A host that has no address yet asks for one, or whether one is free.
        asking = p.dhcp(4) if family == 4 else p.icmp(6, p.NEIGHBOR_SOLICITATION)
        self._asking = headers.of_flow(asking._replace(source=p.UNSPECIFIED[family]))
        self._link_scope = [self._asking, *self._from([p.LINK_LOCAL] if family == 6 else [])]

    def _from(self, prefixes: Iterable[Prefix]) -> list[HeaderSpace]:
        return [self._whole._replace(source=headers.span(prefix)) for prefix in prefixes]

    def honest(self, nic: str) -> list[HeaderSpace]:
        """The packets from a NIC whose source is not forged."""
        if self._tenant.policy.per_nic:
            return [*self._own[nic], *self._link_scope]
        if self._tenant.policy.per_network:
            return [*self._from(self._tenant.source_prefixes(self._family, self._addresses[nic])), *self._link_scope]
        return [*self._prefixes, *self._link_scope]

    def to_partner(self, nic: str, group: str, partner: Partner) -> list[HeaderSpace]:
        """What the NIC may send to a service or a peer: from a network that shares with it, and what is allowed."""
        tenant, networks = self._tenant, partner.ours & self._addresses[nic].keys()
        if not networks:
            return []
        if tenant.policy.per_nic:
            sources = list(chain.from_iterable(self._addresses[nic][name] for name in sorted(networks)))
        else:
            sources = self._from(tenant.subnets(self._family, partner.ours))
        if not tenant.is_limited(partner):
            return [*sources, *self._link_scope]
        return headers.both(sources, map(headers.of_flow, tenant.flows_to(partner, group, self._family)))

    def unserved(self, gateway: Network) -> list[HeaderSpace]:
        """The packets that would leave by a gateway, and are from a network that it does not serve."""
        tenant, family = self._tenant, self._family
        inside = [*tenant.subnets(family), *tenant.source_prefixes(family), *p.on_link(family)]
        inside += tenant.partner_prefixes(family)
        exempt = [*towards(inside), *self._from(tenant.announced(gateway, family)), *self._link_scope]
        found: list[HeaderSpace] = []
        for prefix in gateway.accepted(family):
            # Another gateway takes what it has a longer route for, or one as long.
            taken: list[HeaderSpace] = []
            for other in tenant.gateways:
                longer = [own for own in other.accepted(family) if prefix.covers(own)]
                taken += headers.both(self._from(tenant.announced(other, family)), towards(longer))
            found += headers.without(towards([prefix]), [*exempt, *taken])
        return found

    def of_isolated(self, nic: str) -> list[HeaderSpace]:
        """What a host in staging may send: to its own link, and to the services as far as `to_partner` allows."""
        reached = [*self._tenant.subnets(self._family, self._addresses[nic]), *p.on_link(self._family)]
        reached += self._tenant.partner_prefixes(self._family)
        return [*towards(reached), *self._link_scope]

    def of_service(self) -> list[HeaderSpace]:
        """What a host of a service that lists its ports may send: anything inside it, and beyond it only answers."""
        return [
            *towards([*self._tenant.subnets(self._family), *p.on_link(self._family)]),
            *self._link_scope,
            *self.answers(),
        ]

    def answers(self) -> list[HeaderSpace]:
        """What a service sends back from its ports."""
        ports = self._tenant.policy.ports or ()
        return list(map(headers.of_flow, chain.from_iterable(port.replies(self._family) for port in ports)))

    def needed(self, nic_port: NicPort) -> list[HeaderSpace]:
        """What a guard must pass for a host to come up, with an address of its own choice where it has that."""
        family, network = self._family, nic_port.network
        if family not in network.prefixes:
            return []
        everyone = p.BROADCAST if family == 4 else p.MULTICAST[6]
        found = [self._asking._replace(destination=headers.span(everyone))]
        if family == 6:
            request = p.dhcp(6)._replace(source=p.LINK_LOCAL, destination=p.DHCP_SERVERS)
            found.append(headers.of_flow(request))
        if not self._tenant.policy.per_nic:
            own = network.subnets(family)
            found += headers.both(self._from(self._tenant.source_prefixes(family, [network.name])), towards(own))
            if network.shareable:
                found += headers.both(self._from(own), self.answers())
        return found

    def undeclared(self, nic_port: NicPort) -> list[HeaderSpace]:
        """What a host sends from further subnets that the switch routes to it, which the intent may leave unmanaged."""
        family, policy = self._family, self._tenant.policy
        if policy.per_nic:
            return []
        subnets: list[Prefix] = []
        # An L3 interface may route a family that the intent does not give the network.
        for l3_interface in dict.fromkeys(nic_port.l3_interfaces.values()):
            subnets += (subnet for subnet, _ in l3_interface.subnets())
            for static in l3_interface.switch.all(f.StaticRoute):
                in_vrf = (static.egress_vrf or static.vrf) == l3_interface.vrf
                if (in_vrf or static.interface) and _is_behind(l3_interface, static.next_hop, static.interface):
                    subnets.append(static.prefix)
        others = headers.without(self._from(subnet for subnet in subnets if subnet.family == family), self._prefixes)
        return headers.both(others, towards([nic_port.network.prefixes.get(family, _ANNOUNCED[family])]))

    def announced(self, nic_port: NicPort) -> list[HeaderSpace]:
        """A packet from a prefix that the host may announce by BGP, if the switch peers with it.

        No config says which prefixes those are, so the intent has to.
        """
        family, policy = self._family, self._tenant.policy
        if not policy.by_default or policy.per_nic:
            return []
        for l3_interface in nic_port.l3_interfaces.values():
            peers = (peer for peer in l3_interface.switch.all(f.Neighbor) if f"ipv{family}" in peer.families)
            if any(is_on_link(l3_interface, peer) for peer in peers):
                return self._from([_ANNOUNCED[family]])
        return []


def _is_behind(l3_interface: L3Interface, address: Ip | None, interface: str | None) -> bool:
    """Whether a next hop or a peer is on the link of an L3 interface."""
    if interface:
        return interface == l3_interface.name
    return address is not None and any(subnet.holds(address) for subnet, _ in l3_interface.subnets())


def unlisted(
    tenant: Tenant, network: Network, family: int, served: list[Prefix]
) -> tuple[list[Interval], list[Interval]]:
    """The unicast addresses that the intent gives to no one: those in a bridged network's prefix, and those beyond."""
    own = tenant.subnets(family, [other.name for other in tenant.networks])
    beyond = _gaps(headers.whole(family).destination, map(headers.span, (*own, *served, *p.on_link(family))))
    listed = [member.addresses[family] for member in network.members if family in member.addresses]
    inside: list[Interval] = []
    for prefix in sorted(network.subnets(family)):
        taken = [address.value for address in listed if prefix.holds(address)]
        if listed and network.has_gateway:
            taken.append(network.gateway(Ip(family, prefix.first)).value)
        if family == 4:
            taken.append(prefix.last)
        inside += _gaps(headers.span(prefix), ((value, value) for value in taken))
    return inside, beyond


def _gaps(within: Interval, taken: Iterable[Interval]) -> list[Interval]:
    found = []
    start, stop = within
    for first, last in sorted(taken):
        if start < first:
            found.append((start, first - 1))
        start = max(start, last + 1)
    return [*found, (start, stop)] if start <= stop else found
