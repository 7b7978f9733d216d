"""Whether what the intent connects is connected, by the same analysis, counting only what must work."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, product

from fabric.findings.faults import Detail, Fault, Faults, within
from fabric.findings.finding import MOST_EVIDENCE, Finding, quote
from fabric.findings.rules import Rule
from fabric.intent.design import Design, Network, Partner, Tenant
from fabric.model import facts as f
from fabric.model.device import Outage
from fabric.model.ip import FAMILIES, Prefix
from fabric.model.text import listed
from fabric.planes.ethernet.analysis.enforcement import Enforcement
from fabric.planes.ethernet.analysis.headers import span
from fabric.planes.ethernet.analysis.network import EthernetFabric as Fabric
from fabric.planes.ethernet.analysis.switch import SwitchIndex
from fabric.planes.ethernet.checks import groups, relays
from fabric.planes.ethernet.checks.address_classes import behind
from fabric.planes.ethernet.checks.attachment import NicAttachments, NicPort
from fabric.planes.ethernet.checks.delivery import Delivery
from fabric.planes.ethernet.checks.sessions import Sessions


class Connectivity:
    """Checks every tenant's ports, routes, gateway, groups and EVPN sessions, and keeps the `faults`."""

    def __init__(self, design: Design, fabric: Fabric) -> None:
        self._fabric = fabric
        self.faults: Faults = {}
        attachment = NicAttachments(fabric, self.faults)
        self._nic_ports = {name: attachment.check(tenant) for name, tenant in design.tenants.items()}
        # Each owner's partners, with the networks of its own and of theirs that meet.
        self._partners: dict[str, list[tuple[str, Partner]]] = defaultdict(list)
        for name, tenant in design.tenants.items():
            for partner in tenant.partners:
                self._partners[name].append((partner.name, partner))
                if partner.is_service:
                    self._partners[partner.name].append(
                        (name, replace(partner, ours=partner.theirs, theirs=partner.ours))
                    )
        switches, sessions = Enforcement(fabric.tables), Sessions(fabric, self.faults)
        for name, tenant in design.tenants.items():
            for family in FAMILIES:
                self._check_routes(tenant, family)
                for gateway in tenant.gateways:
                    self._check_gateway(tenant, gateway, family)
                if tenant.policy.guarded:
                    self.faults |= groups.faults(design, tenant, family, self._nic_ports[name], switches)
            sessions.check(tenant, self._nic_ports[name])
            self.faults |= relays.faults(design, tenant, self._nic_ports[name])
            self.faults |= relays.past_guards(design, tenant, self._nic_ports[name], self._partners[name])
            self._check_overlay(tenant)

    def attached(self, tenant: str) -> set[tuple[str, str]]:
        """The NICs that are in their networks, as (network, NIC)."""
        return {(nic_port.network.name, nic_port.member.nic.label) for nic_port in self._nic_ports.get(tenant, ())}

    def outages(self) -> Iterator[Finding]:
        """Reports the VRFs and VLANs that drop packets though their config is right.

        These end by themselves or have a cure that is no push, so a push's proof leaves them out.
        """
        for name, nic_ports in self._nic_ports.items():
            if found := _outages(nic_ports):
                message = f"{name}: packets are dropped on {listed({outage.source.device for outage in found})}."
                evidence = quote(outage.source for outage in found[:MOST_EVIDENCE])
                yield Finding(Rule.MISSING, message, found[0].remedy, evidence, None, name, name)

    def _routed(self, name: str, family: int, networks: Collection[str] | None = None) -> list[NicPort]:
        routed = (nic_port for nic_port in self._nic_ports[name] if family in nic_port.l3_interfaces)
        return [nic_port for nic_port in routed if networks is None or nic_port.network.name in networks]

    def _check_routes(self, sender: Tenant, family: int) -> None:
        # A gateway that serves only some networks is checked against those.
        own = [nic_port for nic_port in self._routed(sender.name, family) if nic_port.network.announce is None]
        self._check_fabrics(sender, family, own, [(sender.name, nic_port) for nic_port in own])
        shared: dict[frozenset[str], list[tuple[str, NicPort]]] = defaultdict(list)
        for name, partner in self._partners[sender.name]:
            shared[partner.ours] += ((name, nic_port) for nic_port in self._routed(name, family, partner.theirs))
        for ours, targets in shared.items():
            self._check_fabrics(sender, family, self._routed(sender.name, family, ours), targets)

    def _check_fabrics(
        self, sender: Tenant, family: int, senders: list[NicPort], targets: list[tuple[str, NicPort]]
    ) -> None:
        """Hosts reach each other only inside one fabric."""
        for fabric, near in _by_fabric(sender, senders).items():
            if far := [target for target in targets if sender.fabrics.get(target[1].switch.name) == fabric]:
                self._check_targets(sender, family, near, far)

    def _check_targets(
        self, sender: Tenant, family: int, senders: list[NicPort], targets: list[tuple[str, NicPort]]
    ) -> None:
        prefixes = {nic_port.network.subnet_of(nic_port.member.addresses[family]) for _, nic_port in targets}
        delivery = Delivery(self._fabric, family, senders, map(span, prefixes), sender.policy.guarded)
        for name, nic_port in targets:
            address = nic_port.member.addresses[family]
            if origins := delivery.failing(address.value, [nic_port]):
                # Between a service and its user, it is the user who loses.
                owner = name if sender.is_service else sender.name
                what = f"{nic_port.member.nic.label} ({address})"
                fault = Fault(owner, sender.name, name, f"ipv{family}", f"no route leads to {what}")
                self.faults[fault] = Detail(nic_port.l3_interfaces[family].sources, origins)

    def _check_gateway(self, tenant: Tenant, gateway: Network, family: int) -> None:
        """Packets for what lies behind a gateway get to it, and its own get to the networks that it serves."""
        links = self._routed(tenant.name, family, [gateway.name])
        served = self._routed(tenant.name, family, gateway.announce)
        if gateway.announce is not None:
            self._check_fabrics(tenant, family, links, [(tenant.name, nic_port) for nic_port in served])
        for fabric, near in _by_fabric(tenant, links).items():
            hosts = _by_fabric(tenant, served).get(fabric, [])
            for prefix in gateway.accepted(family):
                # Gateways with the same route stand in for each other.
                alike = [other.name for other in tenant.gateways if prefix in other.accept]
                if origins := self._cut_off(tenant, gateway, prefix, hosts, self._routed(tenant.name, family, alike)):
                    route = f"route to {prefix}" if prefix.length else "default route"
                    name = "the gateway" if gateway.announce is None else gateway.name
                    fault = within(tenant.name, f"ipv{family}", f"no {route} leads to {name}")
                    self.faults[fault] = Detail(near[0].l3_interfaces[family].sources, origins)
        if not gateway.bgp:
            for nic_port, prefix in product(links, gateway.accepted(family)):
                self._check_static(tenant.name, nic_port, prefix)

    def _cut_off(
        self, tenant: Tenant, gateway: Network, prefix: Prefix, hosts: list[NicPort], links: list[NicPort]
    ) -> frozenset[str]:
        """The switches from which packets for a prefix do not get to a gateway's links."""
        family, origins = prefix.family, set[str]()
        # What a peer announces is not in the config, so a route from it is never sure.
        shared = any(other.bgp and prefix in other.accept for other in tenant.gateways)
        for value in behind(tenant, gateway, family):
            if prefix.first <= value <= prefix.last:
                delivery = Delivery(self._fabric, family, hosts, [(value, value)], tenant.policy.guarded, not shared)
                origins |= delivery.failing(value, links)
        return frozenset(origins)

    def _check_static(self, tenant: str, nic_port: NicPort, prefix: Prefix) -> None:
        address, l3_interface = nic_port.member.addresses[prefix.family], nic_port.l3_interfaces[prefix.family]
        statics = nic_port.switch.all(f.StaticRoute)
        if not any(
            (route.vrf, route.prefix, route.next_hop) == (l3_interface.vrf, prefix, address) for route in statics
        ):
            route = f"route to {prefix}" if prefix.length else "default route"
            what = f"{nic_port.switch.name} has no {route} via {nic_port.member.nic.label} ({address})"
            self.faults[within(tenant, f"ipv{prefix.family}", what)] = Detail(l3_interface.sources)

    def _check_overlay(self, tenant: Tenant) -> None:
        names: dict[str | None, list[str]] = defaultdict(list)
        nic_ports = list(self._nic_ports[tenant.name])
        for partner in tenant.partners:
            nic_ports += self._nic_ports[partner.name]
        for nic_port in nic_ports:
            # Some leaves of its network tunnel for an access switch.
            is_access = nic_port.switch.name in nic_port.network.access
            leaves = nic_port.network.leaves if is_access else [nic_port.switch.name]
            names[tenant.fabrics.get(nic_port.switch.name)] += leaves
        for leaves in names.values():
            self._check_sessions(tenant, leaves)

    def _check_sessions(self, tenant: Tenant, names: list[str]) -> None:
        switches = {name: self._fabric.switches[name] for name in names if name in self._fabric.switches}
        groups: dict[str, list[str]] = defaultdict(list)
        for name, switch in switches.items():
            groups[self._fabric.peers.evpn_group(switch)].append(name)
        # The switches outside the largest group are taken to be the ones at fault.
        for name in chain.from_iterable(sorted(groups.values(), key=len)[:-1]):
            absence = switches[name].device.absence("no EVPN session, with extended communities, to the others")
            fault = within(tenant.name, None, f"{name} exchanges no EVPN routes with the tenant's other switches")
            self.faults[fault] = Detail((absence,))


def _by_fabric(tenant: Tenant, nic_ports: list[NicPort]) -> dict[str | None, list[NicPort]]:
    found: dict[str | None, list[NicPort]] = defaultdict(list)
    for nic_port in nic_ports:
        found[tenant.fabrics.get(nic_port.switch.name)].append(nic_port)
    return found


def _outages(nic_ports: list[NicPort]) -> list[Outage]:
    """The outages of the VLANs and VRFs that these ports are in."""
    places: dict[tuple[SwitchIndex, str | int | None], None] = {}
    for nic_port in nic_ports:
        if nic_port.switch.device.outages:
            places[nic_port.switch, nic_port.network.vlans.get(nic_port.switch.name)] = None
            for l3_interface in nic_port.l3_interfaces.values():
                places[nic_port.switch, l3_interface.vrf] = None
    found: list[Outage] = []
    for switch, place in places:
        found += (outage for outage in switch.device.outages if outage.place == place)
    return found
