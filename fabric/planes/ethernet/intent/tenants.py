"""Each owner's VRF, networks and partners, once the ledger has a value for all that they need."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from fabric.intent import design
from fabric.intent.design import Tenant
from fabric.intent.inventory import Inventory, Owner
from fabric.intent.lock import Key
from fabric.model.ip import FAMILIES, Ip, Prefix, parse_ip, parse_prefix
from fabric.planes.ethernet.intent import groups, needs
from fabric.planes.ethernet.intent.layout import Layout
from fabric.planes.ethernet.intent.overlaps import Subnets
from fabric.planes.ethernet.intent.sharing import Layouts, Meeting

Values = Mapping[Key, str]


@dataclass(frozen=True)
class Tenants:
    """Fills in what each tenant and service has on Ethernet."""

    inventory: Inventory
    layouts: Layouts
    subnets: Subnets
    meetings: Mapping[str, list[Meeting]]
    transit: Mapping[str, list[str]]
    fabrics: Mapping[str, str]

    def filled_in(self, tenant: Tenant, values: Values) -> Tenant:
        """Return the tenant with its VRF, its networks, its partners and its policy."""
        owner, layouts = self.inventory.owners[tenant.name], self.layouts[tenant.name]
        index = values.get(Key(owner.name, "index", "vrf"))
        tag_names = groups.tag_names(self.inventory, owner, layouts)
        tags = {name: int(values[Key(owner.name, "sgt", name)]) for name in tag_names}
        return replace(
            tenant,
            vrf=values[Key(owner.name, "vrf", "vrf")],
            evpn=_evpn(values, owner, "vrf"),
            networks=tuple(self._network(values, owner, layout) for layout in layouts),
            index=int(index) if index else None,
            policy=groups.policy(self.inventory, owner, layouts, tags),
            switches=owner.spec.switches,
            partners=tuple(map(self._partner, self.meetings[owner.name])),
            transit=tuple(self.transit.get(owner.name, ())),
            fabrics=self.fabrics,
        )

    def _partner(self, meeting: Meeting) -> design.Partner:
        prefixes: list[Prefix] = []
        for layout in meeting.theirs:
            prefixes += self.subnets[meeting.other.name, layout.name]
        return design.Partner(
            meeting.other.name,
            meeting.other.is_service,
            ours=frozenset(layout.name for layout in meeting.ours),
            theirs=frozenset(layout.name for layout in meeting.theirs),
            prefixes=tuple(sorted(prefixes)),
            ports=groups.service_ports(meeting.other),
        )

    def _network(self, values: Values, owner: Owner, layout: Layout) -> design.Network:
        keys = {family: needs.prefix_key(owner, layout, family) for family in FAMILIES}
        prefixes = {family: parse_prefix(values[key]) for family, key in keys.items() if key in values}

        def addresses(holder: str) -> dict[int, Ip]:
            return {family: parse_ip(values[needs.address_key(owner, layout, holder, family)]) for family in prefixes}

        subnets = self.subnets[owner.name, layout.name]
        return design.Network(
            name=layout.name,
            kind=layout.kind,
            routed=layout.routed,
            tagged=layout.tagged,
            has_gateway=needs.can_grow(owner, layout),
            devices=layout.devices,
            vlans={key.name.split(" ")[1]: int(values[key]) for key in needs.vlan_keys(owner, layout)},
            evpn=None if layout.routed else _evpn(values, owner, layout.name),
            prefixes=prefixes,
            members=tuple(design.NetworkMember(nic, addresses(nic.label)) for nic in layout.nics),
            mtu=layout.mtu,
            tagged_on=layout.tagged_on,
            first_hop=layout.first_hop,
            access=layout.access,
            more_prefixes=tuple(prefix for prefix in subnets if prefix not in prefixes.values()),
            leaf_addresses=_leaf_addresses(values, owner, layout, subnets),
            bgp=layout.bgp,
            accept=tuple(prefix for prefix in layout.accept if prefix.family in prefixes),
            announce=layout.announce,
            relay=self._relay(values, layout, prefixes) if layout.relay_owner else None,
        )

    def _relay(self, values: Values, layout: Layout, prefixes: dict[int, Prefix]) -> design.Relay:
        servers = [server for server in layout.dhcp_servers if isinstance(server, Ip)]
        if not servers:
            service = self.inventory.owners[layout.relay_owner]
            served = next(other for other in self.layouts[service.name] if other.kind == "data")
            for nic in served.nics:
                keys = (needs.address_key(service, served, nic.label, family) for family in prefixes)
                servers += (parse_ip(values[key]) for key in keys if key in values)
        return design.Relay(layout.relay_owner, tuple(sorted(servers)))


def _leaf_addresses(values: Values, owner: Owner, layout: Layout, subnets: list[Prefix]) -> dict[str, tuple[Ip, ...]]:
    found: dict[str, tuple[Ip, ...]] = dict.fromkeys(layout.addressed_leaves, ())
    for family in FAMILIES:
        if prefixes := [subnet for subnet in subnets if subnet.family == family]:
            for holder, (leaf, _) in layout.leaf_holders(prefixes).items():
                found[leaf] += (parse_ip(values[needs.address_key(owner, layout, holder, family)]),)
    return found


def _evpn(values: Values, owner: Owner, name: str) -> design.Evpn:
    key = Key(owner.name, "vni", name)
    target, distinguisher = (values[key._replace(kind="route-target")], values[key._replace(kind="rd")])
    return design.Evpn(int(values[key]), target, distinguisher)
