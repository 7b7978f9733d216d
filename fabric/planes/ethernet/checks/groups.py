"""A tenant's groups, rules and guards, held against what its ports let pass. Each fault comes with one packet."""

from collections.abc import Iterable, Iterator
from itertools import chain, product

from fabric.findings.faults import Detail, Fault, Faults
from fabric.findings.rules import Rule
from fabric.intent.cabling import ARRAY_ROLE
from fabric.intent.design import GATEWAY, Design, Partner, Tenant
from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.ip import Prefix
from fabric.model.packets import Interval
from fabric.model.text import listed
from fabric.planes.ethernet.analysis import enforcement, first_match, headers
from fabric.planes.ethernet.analysis.enforcement import Enforcement, PortEndpoint, PortPolicy
from fabric.planes.ethernet.analysis.headers import HeaderSpace
from fabric.planes.ethernet.analysis.switch import L3Interface, SwitchIndex
from fabric.planes.ethernet.checks import guards
from fabric.planes.ethernet.checks.address_classes import AddressClass, AddressRange, on_link_addresses, outside_classes
from fabric.planes.ethernet.checks.attachment import NicPort
from fabric.planes.ethernet.checks.example_packets import example, oddness

# In the place of a group. All groups reach their tenant's array.
_ARRAY = "(array)"
_DISCOVERY = (p.NEIGHBOR_SOLICITATION, p.NEIGHBOR_ADVERTISEMENT)
# What only a router may send.
_POSING = {4: [], 6: [headers.of_flow(p.icmp(6, kind)) for kind in (p.ROUTER_ADVERTISEMENT, p.REDIRECT)]}


def faults(design: Design, tenant: Tenant, family: int, nic_ports: list[NicPort], switches: Enforcement) -> Faults:
    """Finds where a tenant's ports pass more, or less, than its groups and guards say in one family."""
    check = _Check(tenant, family, switches)
    hosts = [nic_port for nic_port in nic_ports if nic_port.network.kind != GATEWAY]
    guarded = [nic_port for nic_port in hosts if nic_port.member.nic.role != ARRAY_ROLE]
    check.guards(guarded)
    check.gateway([nic_port for nic_port in nic_ports if nic_port.network.kind == GATEWAY])
    senders, receivers = check.classes(hosts, "in"), check.classes(hosts, "out")
    # In staging, no host has to reach another, and `guards` has seen to it that none can.
    receivers = [] if tenant.policy.isolated else receivers
    for sender, receiver in product(senders, [*receivers, *outside_classes(design, tenant, family)]):
        check.pair(sender, receiver)
    if tenant.policy.segmented:
        # Contracts take a neighbour with a service's address for the service, and the report says so.
        served: list[Prefix] = []
        if tenant.policy.segmentation == "contracts":
            served += chain.from_iterable(partner.served(family) for partner in tenant.partners)
        for sender, receiver in product(senders, check.unlisted(guarded, served)):
            check.pair_unlisted(sender, receiver)
    return check.faults


def endpoint_of(nic_port: NicPort, family: int, direction: f.Direction, addresses: Interval) -> PortEndpoint:
    """The endpoint that stands for some addresses behind a NIC's port, or behind its bond."""
    carrier = next(port.name for port in nic_port.member.nic.carriers if port.device == nic_port.switch.name)
    vlan = nic_port.port_vlan.node.key if isinstance(nic_port.port_vlan.node.key, int) else None
    return PortEndpoint(
        nic_port.switch, carrier, family, direction, addresses, nic_port.l3_interfaces.get(family), vlan
    )


def _subinterfaces(nic_port: NicPort) -> Iterator[L3Interface]:
    """The subinterfaces that route what a NIC sends, on its port, its bond or the bond's members."""
    switch = nic_port.switch
    ports = (cable.port for cable in nic_port.member.nic.cables if cable.device == switch.name)
    for carrier in dict.fromkeys(chain.from_iterable(map(switch.carriers, ports))):
        for port_vlan in switch.port_vlans[carrier]:
            l3_interface = switch.l3_interfaces.get(str(port_vlan.node.key)) if port_vlan.node.kind == "wire" else None
            if l3_interface and l3_interface.active and l3_interface.name != carrier:
                yield l3_interface


def _who_may(tenant: Tenant, partner: Partner) -> str:
    is_all = all(network.name in partner.ours for network in tenant.networks if network.shareable)
    limits = "its ports and the rules" if partner.ports else "the rules"
    return f"{'data networks' if is_all else listed(partner.ours)} may, as far as {limits} allow"


class _Check:
    """Holds one tenant's ports against its policy in one family, and collects the `faults`."""

    def __init__(self, tenant: Tenant, family: int, switches: Enforcement) -> None:
        self.tenant, self.policy, self.family, self.switches = tenant, tenant.policy, family, switches
        self.group_of: dict[str, str] = {}
        for group in self.policy.groups:
            self.group_of |= dict.fromkeys(group.hosts, group.name)
        self.faults: Faults = {}
        self._reported: set[tuple[Rule, str, str]] = set()

    def _endpoints(self, nic_port: NicPort, direction: f.Direction, addresses: Interval) -> Iterator[PortEndpoint]:
        """Every way into a NIC's port. A bond's member that falls back to its own config lacks the bond's ACL.

        Nor is a port's ACL relied on for its subinterfaces, which a host gets into by tagging its frames.
        """
        endpoint = endpoint_of(nic_port, self.family, direction, addresses)
        yield endpoint
        if direction == "in":
            for l3_interface in _subinterfaces(nic_port):
                yield endpoint._replace(interface=l3_interface.name, vlan=None)
        for cable in nic_port.member.nic.cables:
            is_member = cable.device == nic_port.switch.name and cable.port != endpoint.interface
            if is_member and self._leads_into_tenant(nic_port.switch, cable.port):
                yield endpoint._replace(interface=cable.port)

    def _leads_into_tenant(self, switch: SwitchIndex, port: str) -> bool:
        vlans = {network.vlans.get(switch.name) for network in self.tenant.networks}
        for port_vlan in switch.port_vlans.get(port, ()):
            l3_interface = switch.l3_interfaces.get(str(port_vlan.node.key))
            if port_vlan.node.key in vlans or (l3_interface and l3_interface.vrf == self.tenant.vrf):
                return True
        return False

    def guards(self, nic_ports: list[NicPort]) -> None:
        """Each host port drops what its NIC may not send, and passes what a host needs to come up."""
        family, whole = self.family, headers.whole(self.family)
        by_port: dict[tuple[str, str], NicPort] = {}
        for nic_port in nic_ports:
            by_port.setdefault((nic_port.switch.name, nic_port.member.nic.label), nic_port)
        sources = guards.AllowedSources(self.tenant, family)
        limited = (gateway for gateway in self.tenant.gateways if gateway.announce is not None)
        unserved = {gateway.name: sources.unserved(gateway) for gateway in limited}
        for (_, label), nic_port in by_port.items():
            for endpoint in self._endpoints(nic_port, "in", whole.source):
                passed = first_match.passing(self.switches.rules(endpoint), whole, must=False)
                if forged := headers.without(passed, sources.honest(label)):
                    self._report_guard(nic_port, endpoint, forged[0], "can forge its source")
                if posing := headers.both(passed, _POSING[family]):
                    self._report_guard(nic_port, endpoint, posing[0], "can pose as a router")
                # A forged source is reported as that.
                honest = headers.both(passed, sources.honest(label))
                for partner in self.tenant.partners:
                    allowed = sources.to_partner(label, self.group_of[nic_port.member.nic.host], partner)
                    sent = headers.both(honest, guards.towards(partner.served(family)))
                    self._report_partner(nic_port, endpoint, partner, headers.without(sent, allowed))
                for name, spaces in unserved.items():
                    if sent := headers.both(honest, spaces):
                        what = f"can send to {name} from a network that it does not serve"
                        self._report_guard(nic_port, endpoint, min(sent, key=oddness), what)
                if self.policy.isolated and (astray := headers.without(honest, sources.of_isolated(label))):
                    self._report_guard(nic_port, endpoint, min(astray, key=oddness), "can send beyond its boot service")
                if self.policy.ports is not None and (unasked := headers.without(honest, sources.of_service())):
                    self._report_guard(
                        nic_port, endpoint, min(unasked, key=oddness), "can send its users more than answers"
                    )
        for nic_port in nic_ports:
            self._check_admitted(nic_port, sources.needed(nic_port), "cannot send what its guard must admit")
            what = "may send from a subnet that the switch routes to it, and that `sources` lacks"
            self._check_admitted(nic_port, sources.undeclared(nic_port), what)
            what = "may announce prefixes by BGP. List them under `sources`, or set `guards: prefixes`. It cannot send"
            self._check_admitted(nic_port, sources.announced(nic_port), what)

    def _check_admitted(self, nic_port: NicPort, needed: list[HeaderSpace], what: str) -> None:
        endpoint = endpoint_of(nic_port, self.family, "in", headers.whole(self.family).source)
        for space in needed:
            passed = first_match.passing(self.switches.rules(endpoint), space, must=True)
            if dropped := headers.without([space], [*passed, *_POSING[self.family]]):
                self._report_guard(nic_port, endpoint, min(dropped, key=oddness), what, Rule.MISSING)
                return

    def gateway(self, nic_ports: list[NicPort]) -> None:
        """Nothing that comes from a gateway may be for a partner, and it meets only the networks that it serves."""
        whole = headers.whole(self.family)
        for nic_port in nic_ports:
            # Its link may route a family that the intent does not give it.
            for l3_interface in dict.fromkeys(nic_port.l3_interfaces.values()):
                endpoint = endpoint_of(nic_port, self.family, "in", whole.source)._replace(interface=l3_interface.name)
                passed = first_match.passing(self.switches.rules(endpoint), whole, must=False)
                for partner in self.tenant.partners:
                    sent = headers.both(passed, guards.towards(partner.served(self.family)))
                    self._report_partner(nic_port, endpoint, partner, sent)
                if nic_port.network.announce is not None:
                    self._check_link(nic_port, endpoint)
                if self.tenant.may_get_strays(nic_port.network):
                    self._check_link(nic_port, endpoint._replace(direction="out"))

    def _check_link(self, nic_port: NicPort, endpoint: PortEndpoint) -> None:
        gateway, whole = nic_port.network, headers.whole(self.family)
        rules = (
            self.switches.rules_past_tunnels(endpoint) if endpoint.direction == "out" else self.switches.rules(endpoint)
        )
        served = [*self.tenant.announced(gateway, self.family), *gateway.subnets(self.family)]
        needed, spare = guards.through_gateway(served, self.family, endpoint.direction)
        verb = "send to" if endpoint.direction == "in" else "be sent packets from"
        if excess := headers.without(first_match.passing(rules, whole, must=False), [*needed, *spare]):
            what = f"can {verb} more than the networks that {gateway.name} serves"
            self._report_guard(nic_port, endpoint, min(excess, key=oddness), what)
        if dropped := headers.without(needed, first_match.passing(rules, whole, must=True)):
            what = f"cannot {verb} a network that {gateway.name} serves"
            self._report_guard(nic_port, endpoint, min(dropped, key=oddness), what, Rule.MISSING)

    def _report_partner(
        self, nic_port: NicPort, endpoint: PortEndpoint, partner: Partner, found: list[HeaderSpace]
    ) -> None:
        nic, name = nic_port.member.nic, partner.name
        sender = self._name(self.group_of.get(nic.host, self.tenant.name))
        if found and (Rule.POLICY, sender, name) not in self._reported:
            packet, point = example(self._likely(min(found, key=oddness), nic_port), self.family)
            what = f"{nic.label} can reach {name}, which only {_who_may(self.tenant, partner)}: {packet}"
            fault = Fault(self.tenant.name, sender, name, f"ipv{self.family}", what, Rule.POLICY)
            self.faults[fault] = Detail(tuple(self.switches.explain(endpoint, point, None)), packet=packet)
            self._reported.add((Rule.POLICY, sender, name))

    def _report_guard(
        self, nic_port: NicPort, endpoint: PortEndpoint, found: HeaderSpace, what: str, rule: Rule = Rule.POLICY
    ) -> None:
        nic = nic_port.member.nic
        sender = self._name(self.group_of.get(nic.host, self.tenant.name))
        packet, point = example(self._likely(found, nic_port), self.family)
        fault = Fault(self.tenant.name, sender, sender, f"ipv{self.family}", f"{nic.label} {what}: {packet}", rule)
        self.faults[fault] = Detail(tuple(self.switches.explain(endpoint, point, None)), packet=packet)

    def _likely(self, found: HeaderSpace, nic_port: NicPort) -> HeaderSpace:
        """Narrows a header space to addresses of the host's network, if it has any, for a likelier example."""
        prefix = nic_port.network.prefixes.get(self.family)
        near = (prefix.first + 1, prefix.last) if prefix else found.source
        source = p.overlap(found.source, near) or found.source
        destination = p.overlap(found.destination, near) or found.destination
        if source[0] == destination[0]:
            source = source[1], source[1]
        return found._replace(source=source, destination=destination)

    def classes(self, nic_ports: list[NicPort], direction: f.Direction) -> list[AddressClass]:
        """Sorts the hosts' addresses into classes that the switches treat alike, so that each is checked once."""
        found: dict[object, AddressClass] = {}
        for nic_port in nic_ports:
            address, network = nic_port.member.addresses.get(self.family), nic_port.network
            spans = [((address.value, address.value), False)] if address else []
            if self.policy.segmented:
                spans += ((span, True) for span in on_link_addresses(network, self.family, direction))
            group = self.group_of.get(nic_port.member.nic.host, _ARRAY)
            for addresses, on_link in spans:
                for endpoint in self._endpoints(nic_port, direction, addresses):
                    port_policy = self.switches.port_policy(endpoint)
                    if any(l3_interface.name == endpoint.interface for l3_interface in _subinterfaces(nic_port)):
                        # The intent needs nothing to pass there.
                        port_policy = port_policy._replace(must=(headers.whole(self.family),))
                    if on_link:
                        # Contracts know only the addresses of hosts.
                        port_policy = port_policy._replace(groups=frozenset())
                    key = group, network.name, on_link and addresses, port_policy
                    alike = found.setdefault(key, AddressClass(group, network, on_link, port_policy))
                    alike.ranges.append(AddressRange(addresses, nic_port.member.nic.label, endpoint))
        for alike in found.values():
            alike.ranges.sort(key=lambda address_range: address_range.addresses)
        return list(found.values())

    def unlisted(self, nic_ports: list[NicPort], served: list[Prefix]) -> list[AddressClass]:
        """The addresses that the intent gives to no one. Any host on a VLAN can take one, for a container, say."""
        found: dict[object, AddressClass] = {}
        bridged = {nic_port.network.name: nic_port.network for nic_port in nic_ports if not nic_port.network.routed}
        for network in bridged.values():
            inside, outside = guards.unlisted(self.tenant, network, self.family, served)
            # Contracts take these for the outside, and the report says so.
            if self.policy.segmentation == "contracts" and self.tenant.has_way_out(self.family):
                outside = []
            for addresses, on_link in ((inside, False), (outside, True)):
                on_vlan = [nic_port for nic_port in nic_ports if nic_port.network is network] if addresses else []
                for nic_port, endpoint, port_policy in self._admitting(on_vlan, addresses, on_link):
                    group = self.group_of[nic_port.member.nic.host]
                    if (key := (group, network.name, on_link, port_policy)) not in found:
                        label = f"an unlisted address on {nic_port.member.nic.label}"
                        ranges = [AddressRange(interval, label, endpoint) for interval in addresses]
                        found[key] = AddressClass(group, network, on_link, port_policy, ranges)
        return list(found.values())

    def _admitting(
        self, nic_ports: list[NicPort], addresses: list[Interval], on_link: bool
    ) -> Iterator[tuple[NicPort, PortEndpoint, PortPolicy]]:
        # Where the sender's port must pass all that may be for the outside, only the receiver's can decide.
        past_tunnels = on_link and self.tenant.sends_beyond(self.family)
        groups: dict[SwitchIndex, frozenset[int]] = {}
        for nic_port in nic_ports:
            for endpoint in self._endpoints(nic_port, "out", headers.whole(self.family).destination):
                if nic_port.switch not in groups:
                    groups[nic_port.switch] = self.switches.groups_of(endpoint, addresses)
                port_policy = self.switches.admitting(endpoint, addresses, past_tunnels)
                yield nic_port, endpoint, port_policy._replace(groups=groups[nic_port.switch])

    def pair_unlisted(self, sender: AddressClass, receiver: AddressClass) -> None:
        """Nothing has to reach such an address, and only what the rules allow may."""
        near, far = sender.network, receiver.network
        on_link = sender.on_link or receiver.on_link
        routed = bool(near and far and near.has_gateway and far.has_gateway) and not on_link
        if sender.group in (receiver.group, _ARRAY) or not (near is far or routed):
            return
        allowed = [headers.of_flow(flow) for flow in self.policy.flows(sender.group, receiver.group, self.family)]
        passed = enforcement.between(sender.port_policy, receiver.port_policy, self.family, near is far, must=False)
        reaching = [space for space in passed if receiver.first_in(space.destination)]
        housekeeping = self._housekeeping(on_link)
        self._report(Rule.POLICY, sender, receiver, headers.without(reaching, [*allowed, *housekeeping]))

    def pair(self, sender: AddressClass, receiver: AddressClass) -> None:
        """Between two classes, nothing may pass but what the rules allow, and all that they allow must pass."""
        near, far = sender.network, receiver.network
        bridged = near is far and not (near and near.routed)
        on_link = sender.on_link or receiver.on_link
        if on_link and not bridged:
            return
        partner = self.tenant.partner(receiver.group) if far is None else None
        # `guards` has seen to it that these send nothing to a partner.
        if partner and not (near and near.name in partner.ours):
            return
        if receiver.served is not None and not (near and near.name in receiver.served):
            return
        if partner:
            allowed = [headers.of_flow(flow) for flow in self.tenant.flows_to(partner, sender.group, self.family)]
        elif far is not None and _ARRAY not in (sender.group, receiver.group):
            allowed = [headers.of_flow(flow) for flow in self.policy.flows(sender.group, receiver.group, self.family)]
        else:
            allowed = [headers.whole(self.family)]
        housekeeping = self._housekeeping(on_link)
        if allowed != [headers.whole(self.family)]:
            passed = enforcement.between(sender.port_policy, receiver.port_policy, self.family, bridged, must=False)
            reaching = [space for space in passed if receiver.first_in(space.destination)]
            self._report(Rule.POLICY, sender, receiver, headers.without(reaching, [*allowed, *housekeeping]))
        if not (bridged or (near and near.has_gateway and (far is None or far.has_gateway))):
            return
        discovery = [headers.of_flow(p.icmp(6, kind)) for kind in _DISCOVERY if self.family == 6 and bridged]
        if on_link:
            needed = discovery
        elif sender.port_policy.contracts:
            # Contracts leave neighbour discovery alone.
            needed = allowed
        else:
            needed = [*allowed, *discovery]
        if needed:
            passed = enforcement.between(sender.port_policy, receiver.port_policy, self.family, bridged, must=True)
            self._report(Rule.MISSING, sender, receiver, self._unmet(needed, passed, sender, receiver))

    def _unmet(
        self, needed: list[HeaderSpace], passed: list[HeaderSpace], sender: AddressClass, receiver: AddressClass
    ) -> list[HeaderSpace]:
        hull = headers.whole(self.family)._replace(source=sender.hull, destination=receiver.hull)
        left = headers.both(needed, [hull])
        for hole in (*passed, *_POSING[self.family]):
            left = [space for space in headers.without(left, [hole]) if receiver.first_in(space.destination)]
        return left

    def _housekeeping(self, on_link: bool) -> list[HeaderSpace]:
        """What any host may send to any other."""
        flows: list[p.Flow] = []
        if self.family == 6:
            flows += [p.icmp(6, kind) for kind in _DISCOVERY]
            if on_link:
                flows += [p.icmp(6, p.ROUTER_SOLICITATION), p.icmp(6, p.LISTENER_REPORT)]
        if on_link:
            flows.append(p.dhcp(self.family))
        return [headers.of_flow(flow) for flow in flows]

    def _name(self, group: str) -> str:
        return group if group == self.tenant.name or self.tenant.partner(group) else f"{self.tenant.name}/{group}"

    def _report(self, rule: Rule, sender: AddressClass, receiver: AddressClass, found: Iterable[HeaderSpace]) -> None:
        """Records one fault for two groups, with one packet that stands for all that were `found`."""
        names = self._name(sender.group), self._name(receiver.group)
        if (rule, *names) in self._reported:
            return
        for space in sorted(found, key=oddness):
            one, other = sender.first_in(space.source), receiver.first_in(space.destination)
            narrow = one and other and space.meet(space._replace(source=one.addresses, destination=other.addresses))
            if one and one.endpoint and other and narrow:
                packet, point = example(narrow, self.family)
                marked = point._replace(tag=(sender.port_policy.mark,) * 2)
                lines = [*self.switches.explain(one.endpoint, point, receiver.port_policy if other.endpoint else None)]
                if other.endpoint:
                    lines += self.switches.explain(other.endpoint, marked, sender.port_policy)
                verb = "can reach {}, which no rule allows" if rule == Rule.POLICY else "cannot reach {}"
                what = f"{one.label} {verb.format(other.label)}: {packet}"
                fault = Fault(self.tenant.name, *names, f"ipv{self.family}", what, rule)
                self.faults[fault] = Detail(tuple(lines), packet=packet)
                self._reported.add((rule, *names))
                return
