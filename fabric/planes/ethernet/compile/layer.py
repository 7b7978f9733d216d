"""The tenant layer of each switch: symmetric-IRB EVPN, in both families."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from fabric import platforms
from fabric.intent.cabling import GATEWAY_ROLE
from fabric.intent.design import GATEWAY, RELAY, Design, Evpn, Network, Tenant
from fabric.intent.endpoints import Switch
from fabric.model import facts as f
from fabric.model.device import Facts, Port
from fabric.model.ip import Ip
from fabric.planes.ethernet.compile import groups, sessions, sharing
from fabric.planes.ethernet.compile.claims import Claims

Placed = Iterator[tuple[str, f.Fact]]


def compile_layers(design: Design) -> dict[str, Facts]:
    """The facts that the intent asks of each switch, by its name, without those that are `unmanaged`."""
    layers: dict[str, Facts] = {name: {} for name in design.inventory.switches}
    placed: list[Placed] = [_ports(design), sharing.leaks(design), groups.compile_groups(design)]
    placed += (_tenant(design, tenant) for tenant in design.tenants.values())
    for device, fact in chain.from_iterable(placed):
        layers[device][fact] = ()
    for name, switch in design.inventory.switches.items():
        layers[name] = platforms.get(switch.platform).settle(layers[name])
    if any(owner.spec.unmanaged for owner in design.inventory.owners.values()):
        claims = Claims(design)
        for name, layer in layers.items():
            for fact in claims.unmanaged(name, layer):
                del layer[fact]
    return layers


def parked(port: str, parking_vlan: int) -> list[f.Fact]:
    """The facts of a port with no tenant: shut, and out of VLAN 1, so that it leads nowhere even if brought up."""
    return [f.Vlan(parking_vlan, "parked"), f.Switchport(port, parking_vlan), f.Shutdown(port)]


def _on(device: str, facts: Iterable[f.Fact]) -> Placed:
    return ((device, fact) for fact in facts)


def _ports(design: Design) -> Placed:
    untagged: dict[Port, int] = {}
    tagged: dict[Port, set[int]] = defaultdict(set)
    routed: set[Port] = set()
    for network in chain.from_iterable(tenant.networks for tenant in design.tenants.values()):
        for member in network.members:
            for port in member.nic.carriers:
                if network.routed:
                    routed.add(port)
                elif network.is_tagged_on(member.nic):
                    tagged[port].add(network.vlans[port.device])
                else:
                    untagged[port] = network.vlans[port.device]
    for nic in design.inventory.cabling.nics():
        for port in nic.carriers:
            if port in routed or nic.role == GATEWAY_ROLE:
                yield port.device, f.RoutedPort(port.name)
                if nic.role == GATEWAY_ROLE:
                    yield port.device, f.TagsOnly(port.name)
            elif port in untagged or port in tagged:
                yield (port.device, f.Switchport(port.name, untagged.get(port), frozenset(tagged.get(port, ()))))
            else:
                yield from _on(port.device, parked(port.name, design.inventory.settings.parking_vlan))


def _tenant(design: Design, tenant: Tenant) -> Placed:
    switches = design.inventory.switches
    instance = f.Subject("vrf", tenant.vrf)
    families = sorted(set(chain.from_iterable(network.prefixes for network in tenant.networks if network.has_gateway)))
    for device in tenant.vrf_devices:
        yield from _on(device, (f.Vrf(tenant.vrf), f.VrfVni(tenant.vrf, tenant.evpn.vni)))
        yield from _on(device, (f.Routing(tenant.vrf, family) for family in families))
        yield from _on(device, (*_evpn(switches[device], instance, tenant.evpn), f.Redistribute(instance, "connected")))
    for network in tenant.networks:
        if network.routed:
            yield from _routed(design, tenant, network)
        elif network.evpn:
            for device in network.devices:
                yield from _on(device, _bridged(switches[device], tenant, network, network.evpn))
                if network.relay and device not in network.access:
                    svi = platforms.get(switches[device].platform).svi(network.vlans[device])
                    yield from _relays(design, network, device, svi.interface)
        yield from sessions.of(tenant, network)


def _relays(design: Design, network: Network, device: str, interface: str) -> Placed:
    if network.relay is None:
        return
    owner = design.tenants[network.relay.owner]
    vlan = next(own.vlans[device] for own in owner.networks if own.kind == RELAY)
    via = platforms.get(design.inventory.switches[device].platform).svi(vlan).interface
    yield from ((device, f.DhcpRelay(interface, server, owner.vrf, via)) for server in network.relay.servers)


def _evpn(switch: Switch, instance: f.Subject, evpn: Evpn) -> Iterator[f.Fact]:
    distinguisher = evpn.distinguisher
    if ":" not in distinguisher and switch.router_id:
        distinguisher = platforms.get(switch.platform).distinguisher(switch.router_id, int(distinguisher))
    yield f.RouteDistinguisher(instance, distinguisher)
    yield f.RouteTarget(instance, "in", evpn.target)
    yield f.RouteTarget(instance, "out", evpn.target)


def _bridged(switch: Switch, tenant: Tenant, network: Network, evpn: Evpn) -> Iterator[f.Fact]:
    vlan = f.Vlan(network.vlans[switch.name], f"{tenant.name}-{network.name}")
    yield vlan
    if switch.name in network.access:
        return
    yield from (f.VlanVni(vlan.vlan, evpn.vni), f.Redistribute(vlan.subject, "macs"))
    yield from _evpn(switch, vlan.subject, evpn)
    if network.has_gateway:
        svi = platforms.get(switch.platform).svi(vlan.vlan)
        yield from (svi, f.InVrf(svi.interface, tenant.vrf))
        anycast = [] if network.kind == RELAY else network.subnets()
        for prefix in anycast:
            yield f.Address(svi.interface, network.gateway(Ip(prefix.family, prefix.first)), prefix.length, "anycast")
        for own in network.leaf_addresses.get(switch.name, ()):
            yield f.Address(svi.interface, own, network.subnet_length(own))
        if 6 in network.prefixes:
            yield f.IpEnabled(svi.interface, 6)
        if network.mtu:
            yield f.Mtu(svi.interface, network.mtu)


def _routed(design: Design, tenant: Tenant, network: Network) -> Placed:
    for member in network.members:
        for device, name in member.nic.carriers:
            if network.kind == GATEWAY:
                platform = platforms.get(design.inventory.switches[device].platform)
                subinterface = platform.subinterface(name, network.vlans[device])
                name = subinterface.interface
                yield from _on(device, (subinterface, f.Encapsulation(name, network.vlans[device])))
            yield device, f.InVrf(name, tenant.vrf)
            for address in member.addresses.values():
                yield device, f.Address(name, network.gateway(address), network.subnet_length(address))
                if network.kind == GATEWAY and not network.bgp:
                    yield device, f.Redistribute(f.Subject("vrf", tenant.vrf), "static")
                    for prefix in network.accepted(address.family):
                        yield device, f.StaticRoute(tenant.vrf, prefix, address, name)
            if network.mtu:
                yield device, f.PortMtu(name, network.mtu)
            yield from _relays(design, network, device, name)
