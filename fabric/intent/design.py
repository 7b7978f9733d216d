"""The intent with every ID and address filled in: what the compiler builds and `verify` expects."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, product

from fabric.intent import schema
from fabric.intent.adapters import Hca
from fabric.intent.cabling import ARRAY_ROLE, Nic
from fabric.intent.gpus import NvlinkGpu
from fabric.intent.inventory import Inventory
from fabric.intent.lock import Lock, Release
from fabric.model.ip import BITS, Ip, Prefix
from fabric.model.packets import ECHO, EPHEMERAL, TCP, Flow, Interval, everything, icmp

# The kinds of network that have no hosts: the links to a gateway, and the VLAN from which leaves relay DHCP.
GATEWAY, RELAY = "gateway", "relay"
RELAY_NETWORK = "dhcp-relay"


@dataclass(frozen=True, slots=True)
class NetworkMember:
    """A NIC in a network, with its address in each family."""

    nic: Nic
    addresses: dict[int, Ip]


@dataclass(frozen=True, slots=True)
class Evpn:
    """The VNI, route target and route distinguisher of a VRF or a bridged network."""

    vni: int
    target: str
    # A number, which each switch puts after its router ID, or a whole distinguisher.
    distinguisher: str


@dataclass(frozen=True, slots=True)
class Relay:
    """Where a network's DHCP requests go: to these servers, in the VRF of this tenant or service."""

    owner: str
    servers: tuple[Ip, ...]


@dataclass(frozen=True, slots=True)
class Network:
    """One network of a tenant, with its VLAN on each switch, its prefixes and its NICs."""

    name: str
    kind: str
    routed: bool
    tagged: bool
    has_gateway: bool
    devices: tuple[str, ...]
    vlans: dict[str, int]
    evpn: Evpn | None
    # The first of each family. `subnets` has those that it gained later too.
    prefixes: dict[int, Prefix]
    members: tuple[NetworkMember, ...]
    mtu: int | None
    tagged_on: frozenset[str] = frozenset()
    first_hop: tuple[Ip, ...] = ()
    # Those of its switches that only bridge, and leave the tunnel and the gateway to a leaf.
    access: frozenset[str] = frozenset()
    more_prefixes: tuple[Prefix, ...] = ()
    # Each leaf's own addresses, with which hosts peer and from which it relays.
    leaf_addresses: Mapping[str, tuple[Ip, ...]] = field(default_factory=dict)
    bgp: schema.Bgp | None = None
    # The prefixes that lie behind a gateway, or that the hosts may announce.
    accept: tuple[Prefix, ...] = ()
    # The networks that a gateway serves. None is all that the tenant has.
    announce: tuple[str, ...] | None = None
    relay: Relay | None = None

    @property
    def leaves(self) -> list[str]:
        """Its switches that are VTEPs, which access switches are not."""
        return [device for device in self.devices if device not in self.access]

    @property
    def hosts_only(self) -> "Network":
        """The network without the ports of an array."""
        return replace(self, members=tuple(member for member in self.members if member.nic.role != ARRAY_ROLE))

    def is_tagged_on(self, nic: Nic) -> bool:
        """Say whether a NIC's frames in this network carry a VLAN tag."""
        return self.tagged or nic.role in self.tagged_on

    @property
    def shareable(self) -> bool:
        """Whether shared services see it."""
        return self.kind == "data"

    def subnets(self, family: int | None = None) -> list[Prefix]:
        """List its prefixes, of one family or of both."""
        return [prefix for prefix in (*self.prefixes.values(), *self.more_prefixes) if family in (None, prefix.family)]

    def accepted(self, family: int) -> list[Prefix]:
        """List the prefixes of one family that lie behind its members."""
        return [prefix for prefix in self.accept if prefix.family == family]

    def subnet_of(self, address: Ip) -> Prefix:
        """Return the one of its prefixes that has an address."""
        for prefix in self.more_prefixes:
            if prefix.holds(address):
                return prefix
        return self.prefixes[address.family]

    def subnet_length(self, address: Ip) -> int:
        """Return the prefix length that a host configures: its subnet's, or a routed port's /31 or /127."""
        return BITS[address.family] - 1 if self.routed and not self.first_hop else self.subnet_of(address).length

    def gateway(self, address: Ip) -> Ip:
        """The switch's address, for the host that has this one."""
        subnet = self.subnet_of(address)
        for pinned in self.first_hop:
            if subnet.holds(pinned):
                return pinned
        return Ip(address.family, address.value ^ 1 if self.routed else subnet.first + 1)


@dataclass(frozen=True, slots=True)
class Group:
    """A security group. The hosts that are in no group make up one that has the tenant's name and tag."""

    name: str
    tag: int
    hosts: frozenset[str]


@dataclass(frozen=True, slots=True)
class Allow:
    """A rule that lets one group send to another, or to a service. With no protocol it is for ping."""

    sender: str
    receiver: str
    protocol: int | None
    ports: Interval
    # Where UDP replies may go.
    reply_ports: tuple[Interval, ...] = (EPHEMERAL,)

    def request(self, family: int) -> Flow:
        """What the sender may send."""
        if self.protocol is None:
            return icmp(family, ECHO[family][0])
        return everything(family)._replace(protocol=self.protocol, ports=self.ports)

    def replies(self, family: int) -> list[Flow]:
        """What may come back. No switch keeps state, so replies go by their ports and flags."""
        if self.protocol is None:
            return [icmp(family, ECHO[family][1])]
        reply = everything(family)._replace(protocol=self.protocol, source_ports=self.ports)
        if self.protocol == TCP:
            return [reply._replace(replies=True)]
        return [reply._replace(ports=ports) for ports in self.reply_ports]


@dataclass(frozen=True, slots=True)
class Policy:
    """A tenant's security groups, the rules between them, and the source guards on its host ports."""

    tag: int = 0
    groups: tuple[Group, ...] = ()
    allows: tuple[Allow, ...] = ()
    # Whether host ports drop forged sources and router advertisements.
    guarded: bool = False
    # Contracts need a tag for all that is outside the tenant, and one for what has none.
    outside_tag: int = 0
    unknown_tag: int = 0
    # For the tenant's addresses that are in no group. No contract names it.
    idle_tag: int = 0
    # Whether a guard admits only its NIC's addresses, and not all of the tenant's prefixes.
    per_nic: bool = False
    # What the guards admit besides the prefixes of the networks.
    sources: tuple[Prefix, ...] = ()
    # How its switches keep groups apart. With no groups it is empty.
    segmentation: str = ""
    # Whether the intent has neither `guards` nor `sources`, and so does not say where its hosts send from.
    by_default: bool = False
    # Whether a guard admits only the prefixes of its port's networks, since a gateway serves some and not others.
    per_network: bool = False
    # Whether its networks reach only its services, and not each other.
    isolated: bool = False
    # What users may send to a service, or None for anything.
    ports: tuple[Allow, ...] | None = None

    @property
    def segmented(self) -> bool:
        """Whether the tenant has several groups to keep apart."""
        return len(self.groups) > 1

    def has_rules_for(self, service: str) -> bool:
        """Whether a rule names a service. If none does, every group may use it."""
        return any(allow.receiver == service for allow in self.allows)

    def flows(self, sender: str, receiver: str, family: int) -> list[Flow]:
        """Return what one group or service may send to another, at any addresses."""
        found = [everything(family)] if sender == receiver else []
        for allow in self.allows:
            if (allow.sender, allow.receiver) == (sender, receiver):
                found.append(allow.request(family))
            elif (allow.receiver, allow.sender) == (sender, receiver):
                found += allow.replies(family)
        return list(dict.fromkeys(found))


@dataclass(frozen=True, slots=True)
class Partner:
    """A service that a tenant uses, or a tenant that it peers with, and which networks of the two meet."""

    name: str
    is_service: bool
    ours: frozenset[str]
    theirs: frozenset[str]
    # The prefixes of their networks.
    prefixes: tuple[Prefix, ...]
    # What the service lets its users send, or None for anything.
    ports: tuple[Allow, ...] | None = None

    def served(self, family: int) -> list[Prefix]:
        """List its prefixes of one family."""
        return [prefix for prefix in self.prefixes if prefix.family == family]


@dataclass(frozen=True, slots=True)
class Tenant:
    """A tenant or a shared service. Each plane fills in what it has allocated."""

    name: str
    is_service: bool = False
    uses: tuple[str, ...] = ()
    vrf: str = ""
    evpn: Evpn = Evpn(0, "", "")
    networks: tuple[Network, ...] = ()
    # Numbers the tenant's entries in the filters of a service.
    index: int | None = None
    # One key serves all of its InfiniBand fabrics. With no adapters it is 0.
    pkey: int = 0
    adapters: tuple[Hca, ...] = ()
    ipoib: bool = True
    # One ID serves all of its NVLink domains. With no GPU in one it is 0.
    partition: int = 0
    links: tuple[NvlinkGpu, ...] = ()
    policy: Policy = Policy()
    # The switches that have its VRF, whether or not they have a network of it.
    switches: tuple[str, ...] = ()
    partners: tuple[Partner, ...] = ()
    # More switches that have its VRF, only so that its partners can leak routes from it.
    transit: tuple[str, ...] = ()
    # The Ethernet fabric of each switch. It is empty where there is only one.
    fabrics: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    _partners: dict[str, Partner] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        self._partners.update((partner.name, partner) for partner in reversed(self.partners))

    @property
    def services(self) -> list[str]:
        """The services that it uses, with all of its networks or with some."""
        return [partner.name for partner in self.partners if partner.is_service]

    @property
    def gateways(self) -> list[Network]:
        """The links to each of its gateways."""
        return [network for network in self.networks if network.kind == GATEWAY]

    def partner(self, name: str) -> Partner | None:
        """Return the service or peer of this name."""
        return self._partners.get(name)

    def fabrics_of(self, network: Network) -> set[str | None]:
        """Return the Ethernet fabrics that a network is in."""
        return {self.fabrics.get(device) for device in network.devices}

    def open_to(self, network: Network) -> frozenset[str] | None:
        """Return the services and peers that may deliver to a network, or None for all that it shares with."""
        names = frozenset(partner.name for partner in self.partners if network.name in partner.ours)
        return None if network.shareable and len(names) == len(self.partners) else names

    def partner_prefixes(self, family: int) -> list[Prefix]:
        """List the prefixes that its services and peers share with it."""
        return list(chain.from_iterable(partner.served(family) for partner in self.partners))

    def leaves_of(self, names: Collection[str]) -> list[str]:
        """List the leaves of some of its networks. One may come several times."""
        return list(chain.from_iterable(network.leaves for network in self.networks_named(names)))

    def networks_named(self, names: Collection[str] | None) -> list[Network]:
        """List some of its networks or, with None, all but the links to gateways."""
        if names is None:
            return [network for network in self.networks if network.kind != GATEWAY]
        return [network for network in self.networks if network.name in names]

    def subnets(self, family: int, names: Collection[str] | None = None) -> list[Prefix]:
        """List the prefixes of some of its networks or, with None, of all but the links to gateways."""
        found: list[Prefix] = []
        for network in self.networks_named(names):
            found += network.subnets(family)
        return found

    def has_way_out(self, family: int) -> bool:
        """Whether a gateway of it routes this family."""
        return any(family in gateway.prefixes for gateway in self.gateways)

    def sends_beyond(self, family: int) -> bool:
        """Whether its hosts may send past its own prefixes: through a gateway, or to a service or a peer."""
        return self.has_way_out(family) or any(self.subnets(family, partner.ours) for partner in self.partners)

    def shared_prefixes(self, family: int) -> list[Prefix]:
        """Return the prefixes of its data networks. Those of a service are routed to its users."""
        return self.subnets(family, [network.name for network in self.networks if network.shareable])

    def source_prefixes(self, family: int, names: Collection[str] | None = None) -> list[Prefix]:
        """Return the prefixes from which its hosts, or those in some networks, may send where guards go by prefix."""
        found = {prefix for prefix in self.policy.sources if prefix.family == family}
        for network in self.networks_named(names):
            if network.kind != RELAY:
                found.update(network.subnets(family), network.accepted(family))
        return sorted(found)

    def announced(self, gateway: Network, family: int) -> list[Prefix]:
        """List the prefixes that a gateway serves: those of its networks, and what their hosts may announce."""
        found: list[Prefix] = []
        for network in self.networks_named(gateway.announce):
            found += (*network.subnets(family), *network.accepted(family))
        return sorted(found)

    def is_served(self, gateway: Network, source: Prefix) -> bool:
        """Whether a gateway serves these addresses."""
        return gateway.announce is None or any(own.covers(source) for own in self.announced(gateway, source.family))

    def may_get_strays(self, gateway: Network) -> bool:
        """Whether packets from a network that a gateway does not serve fall to it where a longer route is missing.

        That route may be another gateway's. It may also be one to the tenant or a partner: a routed network has none
        for its spare addresses, nor has a prefix that no host announces.
        """
        if gateway.announce is None:
            return False
        senders = [own for own in self.networks_named(None) if own.has_gateway and own.name not in gateway.announce]
        senders = [own for own in senders if own.members and self.fabrics_of(own) & self.fabrics_of(gateway)]
        if senders or self.policy.sources:
            for family in gateway.prefixes:
                inside = self.source_prefixes(family)
                inside += self.partner_prefixes(family)
                if any(behind.covers(own) for behind, own in product(gateway.accepted(family), inside)):
                    return True
        for other in self.gateways:
            pairs = product(gateway.accept, other.accept)
            overlap = any(one.covers(another) or another.covers(one) for one, another in pairs)
            if overlap and set(other.announce or ()) - set(gateway.announce or ()):
                return True
        return False

    def flows_to(self, partner: Partner, group: str, family: int) -> list[Flow]:
        """Return what a group may send to a partner, at any addresses: what both its rules and the service allow."""
        has_rules = self.policy.has_rules_for(partner.name)
        flows = self.policy.flows(group, partner.name, family) if has_rules else [everything(family)]
        if partner.ports is None:
            return flows
        common = (flow.meet(port.request(family)) for flow, port in product(flows, partner.ports))
        return list(dict.fromkeys(filter(None, common)))

    def is_limited(self, partner: Partner) -> bool:
        """Whether only some packets may go to a partner."""
        return partner.ports is not None or self.policy.has_rules_for(partner.name)

    @property
    def own_devices(self) -> list[str]:
        """The switches that have its VRF for its hosts or its gateways, or because its file names them."""
        routing: list[str] = []
        for network in self.networks:
            if network.has_gateway and network.kind != RELAY:
                routing += network.leaves
        return list(dict.fromkeys((*routing, *self.switches)))

    @property
    def vrf_devices(self) -> list[str]:
        """All switches that have its VRF."""
        relaying = self.leaves_of([RELAY_NETWORK])
        return list(dict.fromkeys((*self.own_devices, *relaying, *self.transit)))


@dataclass(frozen=True, slots=True)
class Design:
    """An inventory together with all that is allocated to its tenants and services."""

    inventory: Inventory
    tenants: dict[str, Tenant]
    # The lock as it is on disk, and as it would be with all of the intent allocated.
    stored: Lock
    lock: Lock
    # The hosts that a tenant's file names, and that `inventory` and `tenants` leave out until they are sanitised.
    unsanitised: dict[str, Release] = field(default_factory=dict)
    before_withholding: Inventory | None = None

    @property
    def written(self) -> Inventory:
        """The inventory as its files have it, with the hosts that are withheld."""
        return self.before_withholding or self.inventory

    @property
    def services(self) -> set[str]:
        """The names of the shared services."""
        return {name for name, tenant in self.tenants.items() if tenant.is_service}

    @property
    def sharing(self) -> list[tuple[str, str]]:
        """Pairs each tenant with each shared service that it uses on every plane."""
        pairs: list[tuple[str, str]] = []
        for name, tenant in self.tenants.items():
            pairs += ((name, service) for service in tenant.uses)
        return pairs

    @property
    def service_users(self) -> list[tuple[str, str]]:
        """Pairs each tenant with each shared service that any of its networks uses."""
        pairs: list[tuple[str, str]] = []
        for name, tenant in self.tenants.items():
            pairs += ((name, service) for service in tenant.services)
        return pairs

    @property
    def departed(self) -> set[str]:
        """Owners that the lock knows and whose file is gone."""
        return self.stored.owners - self.tenants.keys()

    @property
    def provisional(self) -> set[str]:
        """Owners with IDs that are not in the lock yet, and so may still change."""
        return {key.owner for key, value in self.lock.held.items() if self.stored.held.get(key) != value}
