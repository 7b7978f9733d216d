"""Which NICs are in which networks: each owner's file, with its defaults filled in from the cabling."""

from dataclasses import dataclass, replace

from fabric.errors import Problem, suggest
from fabric.intent import provider, schema
from fabric.intent.cabling import GATEWAY_ROLE, Nic
from fabric.intent.design import GATEWAY, RELAY
from fabric.intent.inventory import Inventory, Owner
from fabric.model.device import Port
from fabric.model.ip import EVERYTHING, FAMILIES, Ip, Prefix
from fabric.model.text import listed, natural
from fabric.planes.ethernet.intent import array_ports
from fabric.yamlfile import Location

_KIND_OF_ROLE = {"storage": "storage", "management": "management", "mgmt": "management", "bmc": "management"}


@dataclass(frozen=True, slots=True)
class Layout:
    """One network of an owner, before it has IDs. `kind` is data, storage, management, gateway or relay."""

    name: str
    kind: str
    routed: bool
    tagged: bool
    nics: tuple[Nic, ...]
    devices: tuple[str, ...]
    spec: schema.Network | schema.Gateway | schema.NamedGateway
    location: Location
    # The roles that take it tagged, though others do not.
    tagged_on: frozenset[str] = frozenset()
    # The gateway's address in each family where it is not the first.
    first_hop: tuple[Ip, ...] = ()
    reserved: tuple[Ip, ...] = ()
    even_hosts: bool = False
    # Those of its switches that only bridge.
    access: frozenset[str] = frozenset()
    more_prefixes: tuple[Prefix, ...] = ()
    mtu: int | None = None
    uses: tuple[str, ...] = ()
    bgp: schema.Bgp | None = None
    accept: tuple[Prefix, ...] = ()
    announce: tuple[str, ...] | None = None
    dhcp_servers: tuple[Ip | str, ...] = ()
    # The tenant or service in whose VRF those servers are.
    relay_owner: str = ""

    @property
    def addressed_leaves(self) -> list[str]:
        """The leaves that need an address of their own in it, since the anycast gateway's is on all of them."""
        if self.kind == RELAY or (self.bgp and not self.routed):
            return [device for device in self.devices if device not in self.access]
        return []

    def leaf_holders(self, prefixes: list[Prefix]) -> dict[str, tuple[str, list[Prefix]]]:
        """Name each address that a leaf needs in one family, with the leaf and the prefixes that it may be in.

        Hosts peer with an address in their own subnet, so for them a leaf has one in each.
        """
        if self.kind == RELAY:
            return {leaf: (leaf, prefixes) for leaf in self.addressed_leaves}
        found = {}
        for leaf in self.addressed_leaves:
            for prefix in prefixes:
                found[leaf if prefix == prefixes[0] else f"{leaf} {prefix}"] = leaf, [prefix]
        return found

    def is_tagged_on(self, role: str) -> bool:
        """Say whether the NICs of a role take this network with a VLAN tag."""
        return self.tagged or role in self.tagged_on

    @property
    def carriers(self) -> list[Port]:
        """The switch interfaces of all its NICs."""
        return _carriers(self.nics)


def _carriers(nics: tuple[Nic, ...]) -> list[Port]:
    ports: list[Port] = []
    for nic in nics:
        ports += nic.carriers
    return ports


def lay_out(inventory: Inventory, owner: Owner, problems: list[Problem]) -> list[Layout]:
    """List an owner's networks: those that its file names, one for each other role of NIC, and its gateway's."""
    if inventory.staging and owner.name == provider.STAGING:
        return _staging(inventory, inventory.staging)
    nics = inventory.nics(owner)
    roles = list(dict.fromkeys(nic.role for nic in nics))
    # A host or a key that is already reported would only show up here again.
    complete = all(host in inventory.cabling.hosts for host in owner.hosts)
    layouts: list[Layout] = []
    named: set[str] = set()
    for name, spec in owner.spec.networks.items():
        # `nics: []` is for a VLAN that is ready on some switches, and has no host yet.
        usual = () if spec.tagged_on or (spec.nics == () and spec.switches) else (name,)
        wanted = [role.lower() for role in (*(spec.nics or usual), *spec.tagged_on)]
        named.update(wanted)
        if unknown := [role for role in wanted if role not in roles]:
            if any(hca.role == unknown[0] for hca in inventory.hcas(owner)):
                cause = f"the NICs with the role {unknown[0]!r} are InfiniBand, and a network is Ethernet"
                remedy = "remove the network: they get the tenant's partition with no further words"
                problems.append(owner.document.problem(("networks", name), cause, remedy))
            elif complete and nics:
                remedy = suggest(unknown[0], roles, f"set nics to a role of its hosts: {listed(roles)}")
                cause = f"no host of {owner.name} has a NIC with the role {unknown[0]!r}"
                problems.append(owner.document.problem(("networks", name, "nics"), cause, remedy))
        else:
            layouts.append(_layout(inventory, name, spec, [nic for nic in nics if nic.role in wanted], wanted))
    for role in roles:
        if role in named or role == GATEWAY_ROLE:
            continue
        if role in owner.spec.networks:
            cause = f"the NICs with the role {role!r} need a network of that name, and this one is for others"
            remedy = "rename it, or give those NICs a network"
            problems.append(owner.document.problem(("networks", role), cause, remedy))
        else:
            members = [nic for nic in nics if nic.role == role]
            controllers = [nic for nic in members if provider.is_controller(nic.host)]
            spec = _up_to_leaves(inventory, schema.Network(), controllers)
            layouts.append(_layout(inventory, role, spec, members, [role]))
    for name, gateway in owner.gateways.items():
        layouts += _gateway(inventory, owner, name, gateway, problems)
    return _with_array(inventory, owner, layouts)


def _staging(inventory: Inventory, staging: schema.Staging) -> list[Layout]:
    """Each host has a network of its own, so that not even a frame passes between two."""
    service = inventory.owners.get(staging.service)
    serves_dhcp = service is not None and isinstance(service.spec, schema.Service) and service.spec.dhcp
    servers = staging.dhcp_relay or ((staging.service,) if serves_dhcp else ())
    spec = schema.Network().model_copy(update={"kind": "data", "ipv4": 29, "dhcp_relay": servers})
    return [
        _layout(inventory, nic.host, _up_to_leaves(inventory, spec, [nic]), [nic], [nic.role])
        for nic in inventory.staged
    ]


def _up_to_leaves(inventory: Inventory, spec: schema.Network, nics: list[Nic]) -> schema.Network:
    """No file names the `switches` of a network that the provider has by default, so the cabling must."""
    found: set[str] = set()
    for device in {cable.device for nic in nics for cable in nic.cables}:
        if inventory.switches[device].role == "access":
            found.update(_way_up(inventory, device))
    return spec.model_copy(update={"switches": tuple(sorted(found, key=natural))}) if found else spec


def _way_up(inventory: Inventory, access: str) -> set[str]:
    """The nearest leaves above an access switch, and the access switches on the way."""
    seen, ways = {access}, {access: {access}}
    while ways:
        further: dict[str, set[str]] = {}
        for link in inventory.cabling.links:
            for near, far in (link, link[::-1]):
                if near.device in ways and far.device not in seen and far.device in inventory.switches:
                    further.setdefault(far.device, {far.device}).update(ways[near.device])
        if to_leaves := [way for name, way in further.items() if inventory.switches[name].role == "leaf"]:
            return set[str]().union(*to_leaves)
        seen.update(further)
        ways = {name: way for name, way in further.items() if inventory.switches[name].role == "access"}
    return set()


def usual_kind(role: str) -> str:
    """Return the kind of network that NICs of a role get, where the intent does not say."""
    return _KIND_OF_ROLE.get(role, "data")


def _layout(inventory: Inventory, name: str, spec: schema.Network, nics: list[Nic], roles: list[str]) -> Layout:
    routed = spec.attach == "routed"
    kind = spec.kind or ("data" if routed or not roles else usual_kind(roles[0]))
    if not spec.kind and any(provider.is_controller(nic.host) for nic in nics):
        kind = "management"
    devices = inventory.switches.keys() & spec.switches
    for nic in nics:
        for cable in nic.cables:
            devices.add(cable.device)
    # MLAG peers share a VTEP, so either may get the other's traffic.
    devices |= {peer for name in devices if (peer := inventory.switches[name].mlag_peer) in inventory.switches and peer}
    tagged = kind == "storage" if spec.tagged is None else spec.tagged
    return Layout(
        name,
        kind,
        routed,
        tagged,
        tuple(nics),
        tuple(sorted(devices, key=natural)),
        spec,
        ("networks", name),
        tagged_on=frozenset(role.lower() for role in spec.tagged_on),
        first_hop=spec.first_hop,
        reserved=spec.reserved,
        even_hosts=spec.host_side == "even",
        access=frozenset(device for device in devices if inventory.switches[device].role == "access"),
        more_prefixes=spec.more_prefixes,
        mtu=spec.mtu,
        uses=spec.uses,
        bgp=spec.host_bgp,
        accept=tuple(sorted(set(spec.host_bgp.accept))) if spec.host_bgp else (),
        dhcp_servers=tuple(dict.fromkeys(spec.dhcp_relay)),
    )


def _gateway(
    inventory: Inventory, owner: Owner, name: str, spec: schema.Gateway | schema.NamedGateway, problems: list[Problem]
) -> list[Layout]:
    """The links to a gateway, if it is cabled."""
    is_named = isinstance(spec, schema.NamedGateway)
    location = ("gateways", name) if is_named else (GATEWAY,)
    nics = _gateway_nics(inventory, owner, spec, location, problems)
    if not nics:
        return []
    devices = tuple(dict.fromkeys(port.device for port in _carriers(nics)))
    layout = Layout(name, GATEWAY, True, True, nics, devices, spec, location, accept=tuple(EVERYTHING.values()))
    if not isinstance(spec, schema.NamedGateway):
        return [layout]
    # A family in which nothing is accepted needs no link.
    idle = {f"ipv{family}" for family in set(FAMILIES) - {prefix.family for prefix in spec.accept}}
    return [
        replace(
            layout,
            spec=spec.model_copy(update=dict.fromkeys(idle - spec.model_fields_set)),
            first_hop=spec.first_hop,
            even_hosts=spec.host_side == "even",
            mtu=spec.mtu,
            bgp=spec.bgp,
            accept=spec.accept,
            announce=spec.announce,
        )
    ]


def _gateway_nics(
    inventory: Inventory,
    owner: Owner,
    spec: schema.Gateway | schema.NamedGateway,
    location: Location,
    problems: list[Problem],
) -> tuple[Nic, ...]:
    hosts, names = (spec.hosts, spec.nics) if isinstance(spec, schema.NamedGateway) else ((spec.host,), ())
    found: list[Nic] = []
    for host in hosts:
        nics = [nic for nic in inventory.cabling.hosts.get(host, ()) if nic.role == GATEWAY_ROLE]
        if not nics and host not in inventory.cabling.refused:
            gateways = {nic.host for nic in inventory.cabling.nics() if nic.role == GATEWAY_ROLE}
            remedy = suggest(host, gateways, f"add its ports to cabling.csv with the role {GATEWAY_ROLE}")
            problems.append(owner.document.problem(location, f"{host!r} is not a cabled gateway", remedy))
        found += nics
    cabled = [nic.name for nic in found]
    if found:
        for unknown in sorted(set(names) - set(cabled)):
            remedy = suggest(unknown, cabled, f"use one of: {listed(set(cabled))}")
            problems.append(owner.document.problem((*location, "nics"), f"the gateway has no NIC {unknown!r}", remedy))
    return tuple(nic for nic in found if not names or nic.name in names)


def _with_array(inventory: Inventory, owner: Owner, layouts: list[Layout]) -> list[Layout]:
    """The layouts, with the array's ports in those that it serves."""
    spec = owner.storage
    if spec is None or not (nics := array_ports.ports(inventory, spec.array)):
        return layouts
    leaves = {port.device for _, port in array_ports.cables(inventory, spec.array)}
    leaves |= {peer for name in leaves if (peer := inventory.switches[name].mlag_peer) in inventory.switches and peer}

    def joined(layout: Layout) -> Layout:
        named = spec.networks is None or layout.name in (*spec.networks, spec.boot)
        if not (named and layout.kind == "storage" and layout.tagged and not layout.routed):
            return layout
        devices = tuple(sorted({*layout.devices, *leaves}, key=natural))
        return replace(layout, nics=(*layout.nics, *nics), devices=devices)

    return list(map(joined, layouts))
