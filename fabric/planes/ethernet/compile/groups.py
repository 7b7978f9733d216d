"""Security groups and guards: an ACL on each host port in each family, and the tags that a platform needs.

With ACLs alone, the sender's port decides by the receiver's address. With marks, the receiver's port decides by the
sender's tag. With contracts, the VRF decides by both tags. The sender's port always holds the guards,
which admit the tenant's prefixes or just the NIC's addresses, and keep services and peers to their networks.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, product

import netaddr

from fabric import platforms
from fabric.intent.design import GATEWAY, RELAY, Design, Group, Network, NetworkMember, Tenant
from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.device import Port
from fabric.model.ip import BITS, EVERYTHING, FAMILIES, Ip, Prefix
from fabric.model.packets import Flow
from fabric.planes.ethernet.compile import guards
from fabric.planes.ethernet.compile.filters import filter_name
from fabric.planes.ethernet.compile.guards import GuardEntries, sent_to
from fabric.planes.ethernet.intent import array_ports

# The networks that a NIC is in.
Memberships = list[tuple[Network, NetworkMember]]
# A NIC's address in each of its networks, in one family.
Addresses = list[tuple[Network, Ip]]
# With the rest, a name then fits into the 64 characters of NX-OS.
_LONGEST_PORT = 14


def compile_groups(design: Design) -> Iterator[tuple[str, f.Fact]]:
    """Yields the ACLs, tags and contracts of every guarded tenant, each with the name of its switch."""
    for tenant in design.tenants.values():
        if tenant.policy.guarded:
            yield from _Compiler(design, tenant).facts()


def _alone(address: Ip) -> Prefix:
    return address.subnet(BITS[address.family])


def _place(network: Network, address: Ip) -> Prefix:
    """A routed port's whole /31, as those of neighbours then merge."""
    return address.subnet(network.subnet_length(address)) if network.routed else _alone(address)


def _is_among(network: Network, networks: list[Network]) -> bool:
    return any(other is network for other in networks)


def _acl_name(tenant: Tenant, tag: int, port: str, suffix: str) -> str:
    """Names a port's ACL. With the group's tag in it, a host that changes groups gets another ACL, and is silent in
    between.
    """
    short = port if len(port) <= _LONGEST_PORT else re.sub(r"(?<=..)[A-Za-z-]+", "", port, count=1)
    return filter_name(tenant.name, str(tag), short.replace("/", "-"), suffix)


class _Compiler:
    def __init__(self, design: Design, tenant: Tenant) -> None:
        self.design, self.tenant, self.policy = design, tenant, tenant.policy
        self.networks = [network.hosts_only for network in tenant.networks if network.kind not in (GATEWAY, RELAY)]
        self.group_of: dict[str, Group] = {}
        for group in self.policy.groups:
            self.group_of |= dict.fromkeys(group.hosts, group)
        self._prefixes = cache(self._merge)

    def facts(self) -> Iterator[tuple[str, f.Fact]]:
        ports: dict[Port, Memberships] = defaultdict(list)
        for network in self.networks:
            for member in network.members:
                for port in member.nic.carriers:
                    ports[port].append((network, member))
        for port, memberships in ports.items():
            yield from ((port.device, fact) for fact in self._on_port(port, memberships))
        for device in dict.fromkeys(chain.from_iterable(network.devices for network in self.tenant.networks)):
            yield from ((device, fact) for fact in self._on_switch(device))
        for gateway in self.tenant.gateways:
            for port in chain.from_iterable(member.nic.carriers for member in gateway.members):
                yield from ((port.device, fact) for fact in self._on_gateway(port, gateway))

    def _on_port(self, port: Port, memberships: Memberships) -> Iterator[f.Fact]:
        group, segmentation = self.group_of[memberships[0][1].nic.host], self.policy.segmentation
        for family in FAMILIES:
            own = [(network, member.addresses[family]) for network, member in memberships if family in member.addresses]
            lists: dict[f.Direction, GuardEntries] = {}
            if self.policy.per_nic:
                lists["in"] = self._sending(group, own, family, self._by_address(segmentation, memberships[0][0]))
            else:
                guard = guards.of_service if self.tenant.is_service else guards.of_host
                lists["in"] = guard(self.tenant, {network.name for network, _ in memberships}, family)
            if segmentation == "marks":
                lists["out"] = self._receiving(group, own, family)
            elif segmentation == "addresses" and self.tenant.sends_beyond(family) and not memberships[0][0].routed:
                lists["out"] = self._only_to(own, family)
            for direction, rules in lists.items():
                name = _acl_name(self.tenant, group.tag, port.name, f"{direction}{family}")
                yield f.AclBinding(port.name, family, direction, name)
                yield from f.acl(name, rules)
        if segmentation == "marks":
            yield f.Tagged(port.name, group.tag)

    def _on_gateway(self, port: Port, gateway: Network) -> Iterator[f.Fact]:
        platform = platforms.get(self.design.inventory.switches[port.device].platform)
        subinterface = platform.subinterface(port.name, gateway.vlans[port.device]).interface
        # A port may have the links of several of the tenant's gateways.
        label = port.name if gateway.announce is None else subinterface.replace(".", "_")
        lists: dict[f.Direction, Callable[[Tenant, Network, int], GuardEntries]]
        lists = {"in": guards.from_gateway, "out": guards.to_gateway}
        for family, (direction, guard) in product(FAMILIES, lists.items()):
            if rules := list(guard(self.tenant, gateway, family)):
                name = _acl_name(self.tenant, self.policy.tag, label, f"{direction}{family}")
                yield f.AclBinding(subinterface, family, direction, name)
                yield from f.acl(name, rules)

    def _by_address(self, segmentation: str, own: Network) -> list[Network]:
        """The networks to which the sender's ACL decides. No source says that contracts see hosts on routed ports."""
        if segmentation == "addresses":
            return list(self.networks)
        if segmentation == "contracts":
            return [network for network in self.networks if own.routed or network.routed]
        return []

    def _sending(self, group: Group, own: Addresses, family: int, by_address: list[Network]) -> GuardEntries:
        """The guard of one NIC, with the rules that its port decides."""
        segmented = self.policy.segmented
        yield from guards.routers_only(family)
        yield from self._to_partners(group, own, family)
        yield from guards.link(family, segmented)
        closed = self.tenant.subnets(family, [network.name for network in by_address])
        for network, address in own:
            flows = self._let_through(group, network, address, by_address)
            yield from ((True, flow._replace(source=_alone(address))) for flow in flows)
            if segmented and family == 4 and not (network.routed or _is_among(network, by_address)):
                closed += (_alone(Ip(4, subnet.last)) for subnet in network.subnets(4))
        if segmented:
            # What is for all on a link would reach other groups there.
            closed += p.on_link(family)
        yield from ((False, sent_to(prefix)) for prefix in closed if own)
        for _, address in own:
            if self.policy.segmentation in ("", "marks") or self.tenant.has_way_out(family):
                yield from guards.within_reach(self.tenant, _alone(address))
                continue
            for prefix in self._left_open(family, by_address):
                yield True, sent_to(prefix)._replace(source=_alone(address))
        yield False, p.everything(family)

    def _left_open(self, family: int, by_address: list[Network]) -> list[Prefix]:
        """The prefixes for which the sender's port leaves the decision to others."""
        decided = {network.name for network in by_address}
        return self.tenant.subnets(family, [network.name for network in self.networks if network.name not in decided])

    def _to_partners(self, group: Group, own: Addresses, family: int) -> GuardEntries:
        """Only an address in a network that shares with a service or a peer may send there."""
        for partner in self.tenant.partners:
            users = [address for network, address in own if network.name in partner.ours]
            if not self.tenant.is_limited(partner) and not self.policy.segmented and own and len(users) == len(own):
                continue
            flows, served = self.tenant.flows_to(partner, group.name, family), partner.served(family)
            for address, flow, prefix in product(users, flows, served):
                yield True, flow._replace(source=_alone(address), destination=prefix)
            yield from ((False, sent_to(prefix)) for prefix in served)

    def _let_through(self, group: Group, network: Network, address: Ip, by_address: list[Network]) -> Iterator[Flow]:
        """The exceptions, for one address, to what is closed."""
        family = address.family
        if self.policy.segmented and family == 6:
            # A switch routes these like any packet, also to a gateway that does not serve the network.
            near = [*network.subnets(6), *p.on_link(6)] if self.policy.per_network else [EVERYTHING[6]]
            for kind, prefix in product((p.NEIGHBOR_SOLICITATION, p.NEIGHBOR_ADVERTISEMENT), near):
                yield p.icmp(6, kind)._replace(destination=prefix)
        if network.has_gateway and not network.routed and _is_among(network, by_address):
            yield p.everything(family)._replace(destination=_alone(network.gateway(address)))
        if self.policy.segmented:
            for served in array_ports.addresses(self.tenant, network.name, family):
                yield p.everything(family)._replace(destination=_alone(served))
        reached = [far for far in by_address if far is network or (far.has_gateway and network.has_gateway)]
        for other in self.policy.groups:
            prefixes: list[Prefix] = []
            for far in reached:
                prefixes += self._prefixes(other.name, far.name, family)
            for flow in self.policy.flows(group.name, other.name, family):
                yield from (flow._replace(destination=prefix) for prefix in prefixes)

    def _merge(self, group: str, name: str, family: int) -> list[Prefix]:
        """The fewest prefixes that hold just the group's addresses in a network."""
        network = next(network for network in self.networks if network.name == name)
        places = []
        for member in network.members:
            if self.group_of[member.nic.host].name == group and family in member.addresses:
                places.append(netaddr.IPNetwork(str(_place(network, member.addresses[family]))))
        return [Prefix(family, merged.first, merged.prefixlen) for merged in netaddr.cidr_merge(places)]

    def _only_to(self, own: Addresses, family: int) -> GuardEntries:
        """The sender's port cannot tell a packet for the outside from one for a neighbour that has such an address."""
        yield from ((True, sent_to(_alone(address))) for _, address in own)
        yield from ((True, sent_to(prefix)) for prefix in p.on_link(family))
        yield False, p.everything(family)

    def _receiving(self, group: Group, own: Addresses, family: int) -> GuardEntries:
        """The outbound ACL of a port on a platform with marks, which decides by the sender's tag."""
        anything, untagged = p.everything(family), p.everything(family)._replace(tag=0)
        if family == 6:
            yield from ((True, p.icmp(6, kind)) for kind in (p.NEIGHBOR_SOLICITATION, p.NEIGHBOR_ADVERTISEMENT))
        for other in self.policy.groups:
            for flow in self.policy.flows(other.name, group.name, family):
                yield True, flow._replace(tag=other.tag)
        # The switch itself and the gateway have no tag. A host of the tenant has none only by a fault.
        for network, address in own:
            if network.has_gateway:
                yield True, untagged._replace(source=_alone(network.gateway(address)))
        for network, _ in own:
            for array in array_ports.addresses(self.tenant, network.name, family):
                yield True, untagged._replace(source=_alone(array))
        for network in self.networks:
            yield from ((False, anything._replace(source=prefix)) for prefix in network.subnets(family))
        yield True, untagged
        yield False, anything

    def _on_switch(self, device: str) -> Iterator[f.Fact]:
        segmentation, has_vrf = self.policy.segmentation, device in self.tenant.own_devices
        if segmentation == "marks":
            for network in self.networks:
                if not network.routed and device in network.vlans:
                    yield f.CarriesTags(f.Subject("vlan", str(network.vlans[device])))
            if has_vrf:
                yield f.CarriesTags(f.Subject("vrf", self.tenant.vrf))
        elif segmentation == "contracts" and has_vrf:
            yield from self._selectors(device)
            yield from self._contracts()

    def _selectors(self, device: str) -> Iterator[f.Fact]:
        """Turns enforcement on in the VRF, and puts the switch's hosts into their groups."""
        vrf, policy = self.tenant.vrf, self.policy
        yield f.Enforced(vrf, policy.unknown_tag)
        # MLAG peers learn each other's hosts.
        near = {device, self.design.inventory.switches[device].mlag_peer}
        for network in self.networks:
            if not network.has_gateway:
                continue
            # A host that is between two groups must not be taken for the outside, which every group may reach.
            for prefix in network.subnets():
                yield f.Selector(vrf, policy.idle_tag, prefix, True)
            for member in network.members:
                if any(port.device in near for port in member.nic.carriers):
                    tag = self.group_of[member.nic.host].tag
                    for address in member.addresses.values():
                        yield f.Selector(vrf, tag, _place(network, address), network.routed)

    def _contracts(self) -> Iterator[f.Fact]:
        """What may pass between the groups, and between each group and the outside."""
        vrf, policy = self.tenant.vrf, self.policy
        has_outside = bool(self.tenant.partners) or len(self.networks) < len(self.tenant.networks)
        for family in FAMILIES:
            if has_outside:
                yield f.Selector(vrf, policy.outside_tag, EVERYTHING[family], True)
            for group in policy.groups:
                for other in policy.groups:
                    if other is not group:
                        for flow in policy.flows(group.name, other.name, family):
                            yield f.Contract(vrf, group.tag, other.tag, flow)
                if has_outside:
                    yield f.Contract(vrf, group.tag, policy.outside_tag, p.everything(family))
                    yield f.Contract(vrf, policy.outside_tag, group.tag, p.everything(family))
