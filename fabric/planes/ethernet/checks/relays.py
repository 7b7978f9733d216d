"""Whether each network relays DHCP to its servers, from the VLAN that the servers' owner has for that."""

from collections.abc import Iterator

from fabric.findings.faults import Detail, Fault, Faults, within
from fabric.findings.rules import Rule
from fabric.intent.design import GATEWAY, RELAY, Design, Network, Partner, Tenant
from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import Ip
from fabric.model.packets import dhcp
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.switch import L3Interface, SwitchIndex
from fabric.planes.ethernet.checks.attachment import NicPort
from fabric.planes.ethernet.checks.ways_out import gateway_before


def _declared(design: Design, network: Network, switch: SwitchIndex) -> Iterator[f.DhcpRelay]:
    """The relays of a switch that go to a network's servers, from the leaf's own address in the relay VLAN."""
    assert network.relay
    vlan = next(own for own in design.tenants[network.relay.owner].networks if own.kind == RELAY)
    addresses = vlan.leaf_addresses.get(switch.name, ())
    for relay in switch.all(f.DhcpRelay):
        via = switch.l3_interfaces.get(relay.via or "")
        if relay.server not in network.relay.servers or not (via and via.active and via.vrf == relay.server_vrf):
            continue
        has_address = any(
            own.address in addresses and own.address.family == relay.server.family for own in via.addresses
        )
        if has_address and via.interface.vlan == vlan.vlans[switch.name]:
            yield relay


def faults(design: Design, tenant: Tenant, nic_ports: list[NicPort]) -> Faults:
    """Finds the gateway interfaces that do not relay to each of their network's servers."""
    found: Faults = {}
    gateways: dict[L3Interface, Network] = {}
    for nic_port in nic_ports:
        if nic_port.network.relay:
            gateways |= dict.fromkeys(nic_port.l3_interfaces.values(), nic_port.network)
    for l3_interface, network in gateways.items():
        assert network.relay
        switch = l3_interface.switch
        served = {relay.server for relay in _declared(design, network, switch) if relay.interface == l3_interface.name}
        for server in network.relay.servers:
            if server not in served:
                what = f"{switch.name} does not relay DHCP from {network.name} to {server}"
                found[within(tenant.name, f"ipv{server.family}", what)] = Detail(l3_interface.sources)
    return found


def past_guards(design: Design, tenant: Tenant, nic_ports: list[NicPort], users: list[tuple[str, Partner]]) -> Faults:
    """Finds the relays that take requests where the guards would not: the switch sends those itself.

    `users` has the owner's partners or, for a service, its users.
    """
    found: Faults = {}
    gateways: dict[L3Interface, Network] = {}
    if users or tenant.policy.per_network:
        for nic_port in nic_ports:
            gateways |= dict.fromkeys(nic_port.l3_interfaces.values(), nic_port.network)
    for l3_interface, network in gateways.items():
        for relay in l3_interface.switch.all(f.DhcpRelay):
            if (relay.interface, relay.server_vrf) != (l3_interface.name, l3_interface.vrf):
                continue
            family = relay.server.family
            if closed := _kept_from(tenant, network, relay.server):
                what = f"{l3_interface.switch.name} relays DHCP from {network.name} to {relay.server} of {closed.name}"
                found[within(tenant.name, f"ipv{family}", what, Rule.POLICY)] = Detail(l3_interface.switch.cite(relay))
            for name, partner in users:
                is_theirs = any(own.holds(relay.server) for own in design.tenants[name].subnets(family, partner.theirs))
                if is_theirs and not (network.name in partner.ours and _offers_dhcp(tenant, partner, family)):
                    what = f"{l3_interface.switch.name} relays DHCP from {network.name} to {relay.server} of {name}"
                    fault = Fault(tenant.name, tenant.name, name, f"ipv{family}", what, Rule.POLICY)
                    found[fault] = Detail(l3_interface.switch.cite(relay))
    return found


def _kept_from(tenant: Tenant, network: Network, server: Ip) -> Network | None:
    """The tenant's own network or gateway that has a server, if the network may neither reach it nor relay to it."""
    if network.relay and server in network.relay.servers:
        return None
    if any(prefix.holds(server) for prefix in tenant.partner_prefixes(server.family)):
        return None
    holders = (own for own in tenant.networks if any(prefix.holds(server) for prefix in own.subnets()))
    holder = next(holders, None) or gateway_before(tenant, server)
    if holder is None or holder.name == network.name:
        return None
    for one, other in ((network, holder), (holder, network)):
        if one.kind == GATEWAY and one.announce is not None and other.name not in one.announce:
            return holder
    return holder if tenant.policy.isolated else None


def _offers_dhcp(owner: Tenant, partner: Partner, family: int) -> bool:
    """A service that lists its ports sends only answers, and gets only what it lists."""
    if partner.ports is None:
        return True
    return not owner.is_service and any(port.request(family).meet(dhcp(family)) for port in partner.ports)


def declared_lines(design: Design, fabric: EthernetFabric) -> set[Source]:
    """Returns the lines of the relays that the intent declares. They cross VRFs on purpose."""
    declared: set[tuple[SwitchIndex, f.DhcpRelay]] = set()
    for tenant in design.tenants.values():
        for network in (own for own in tenant.networks if own.relay):
            for switch in (fabric.switches[name] for name in network.leaves if name in fabric.switches):
                for relay in _declared(design, network, switch):
                    client = switch.l3_interfaces.get(relay.interface)
                    subnets = [subnet for subnet, _ in client.subnets()] if client and client.vrf == tenant.vrf else []
                    if any(own.covers(subnet) for own in network.subnets() for subnet in subnets):
                        declared.add((switch, relay))
    lines: set[Source] = set()
    others: set[Source] = set()
    for switch in {switch for switch, _ in declared}:
        for relay in switch.all(f.DhcpRelay):
            (lines if (switch, relay) in declared else others).update(switch.cite(relay))
    # One line may stand for the relays to several servers.
    return lines - others
