"""Whether what the intent connects is connected, by the same analysis, counting only what must work."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fabric.analysis.forwarding import Packets, Why
from fabric.analysis.network import Network as Fabric
from fabric.analysis.spread import Hop, Spread, bits
from fabric.analysis.switch import Lane, Leg, Node, Switch
from fabric.intent.design import Design, Member, Network, Tenant
from fabric.intent.layout import GATEWAY
from fabric.judge.findings import MOST_EVIDENCE, Finding, quote
from fabric.model import facts as f
from fabric.model.device import Port, Source
from fabric.model.ip import FAMILIES, Ip, parse_ip
from fabric.model.text import counted, listed

# The two ends of what a default route must cover. Nothing is sent to them.
_FAR_AWAY = {4: ("1.0.0.0", "223.255.255.255"), 6: ("2000::", "3fff:ffff::")}


class Fault(NamedTuple):
    """`owner` is who loses by it. `sender` and `receiver` differ where a service is involved."""

    owner: str
    sender: str
    receiver: str
    plane: str | None
    what: str
    rule: str = "missing"


class Detail(NamedTuple):
    sources: tuple[Source, ...]
    # The switches from which it fails, where it does not fail from all.
    origins: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True, eq=False)
class _End:
    """One port of a NIC, as the switch really has it."""

    network: Network
    member: Member
    switch: Switch
    lane: Lane
    legs: dict[int, Leg]


class Connectivity:
    def __init__(self, design: Design, fabric: Fabric) -> None:
        self._design, self._fabric = design, fabric
        self.faults: dict[Fault, Detail] = {}
        self._legs: dict[Node, list[Leg]] = defaultdict(list)
        for leg in (leg for table in fabric.tables.all for leg in table.legs if leg.active):
            self._legs[leg.node].append(leg)
        self._ends = {
            name: [x for net in t.networks for x in self._attach(t, net)] for name, t in design.tenants.items()
        }
        self._check_routing()

    def attached(self, tenant: str) -> set[tuple[str, str]]:
        """The NICs that are in their networks, as (network, NIC)."""
        return {(end.network.name, end.member.nic.label) for end in self._ends.get(tenant, ())}

    def _fault(self, tenant: Tenant, plane: str | None, what: str, sources: Iterable[Source]) -> None:
        self.faults[Fault(tenant.name, tenant.name, tenant.name, plane, what)] = Detail(tuple(sources))

    def _attach(self, tenant: Tenant, network: Network) -> list[_End]:
        ends = []
        for member in network.members:
            for cable in member.nic.cables:
                switch = self._fabric.switches.get(cable.device)
                # A device that was not read whole is reported as that, and not as lacking things.
                if switch is None or switch.device.gaps:
                    continue
                tag = network.vlans[cable.device] if network.tagged else None
                kind = "wire" if network.routed else "vlan"
                carrier = cable.carrier.name
                lanes = switch.lanes.get(carrier, []) if carrier in switch.carriers(cable.port) else []
                if lane := next((x for x in lanes if x.sure and x.tag == tag and x.node.kind == kind), None):
                    ends.append(_End(network, member, switch, lane, {}))
                else:
                    what = f"{member.nic.label} on {cable.end} is not in {network.name}"
                    self._fault(tenant, "l2", what, _port_lines(switch, cable.end, carrier))
        if not network.routed:
            self._check_segment(tenant, network, ends)
        for end in ends:
            self._find_gateway(tenant, end)
        return ends

    def _check_segment(self, tenant: Tenant, network: Network, ends: list[_End]) -> None:
        by_node = {end.lane.node: end for end in ends}
        nodes = list(by_node)
        seeds = ((node, 1 << index, Hop("", ())) for index, node in enumerate(nodes))
        reached = Spread[Node, Hop](seeds, self._fabric.segments.surely_forward).reached
        for node, end in by_node.items():
            stretch = self._fabric.segments.stretches.get(node)
            sources = end.lane.sources + (end.switch.cite(stretch.mapping) if stretch else ())
            if lacking := ((1 << len(nodes)) - 1) & ~reached[node]:
                origins = frozenset(
                    f"{nodes[x.bit_length() - 1].device} VLAN {nodes[x.bit_length() - 1].key}" for x in bits(lacking)
                )
                what = f"{network.name} in VLAN {node.key} of {node.device} gets no frames"
                self.faults[Fault(tenant.name, tenant.name, tenant.name, "l2", what)] = Detail(sources, origins)
            for mlag in end.switch.all(f.Mlag):
                if not any(lane.node == node for lane in end.switch.lanes.get(mlag.peer_link, ())):
                    what = f"the MLAG peer link of {node.device} does not carry {network.name}"
                    self._fault(tenant, "l2", what, _port_lines(end.switch, Port(node.device, mlag.peer_link)))
            for leg in self._legs.get(node, ()) if not network.has_gateway else ():
                what = f"{network.name} must stay unrouted, and has a gateway on {node.device}"
                self.faults[Fault(tenant.name, tenant.name, tenant.name, None, what, "policy")] = Detail(leg.sources)

    def _find_gateway(self, tenant: Tenant, end: _End) -> None:
        network = end.network
        for family, address in end.member.addresses.items() if network.has_gateway else ():
            gateway, length = network.gateway(address), network.subnet_length(family)
            leg = next((x for x in self._legs.get(end.lane.node, ()) if _serves(x, gateway, length)), None)
            if leg and (table := self._fabric.tables.of(leg)).declared and family in table.forwards:
                end.legs[family] = leg
            else:
                what = f"{network.name} has no working gateway {gateway}/{length} on {end.switch.name}"
                self._fault(tenant, f"ipv{family}", what, leg.sources if leg else end.lane.sources)

    def _check_routing(self) -> None:
        tenants = self._design.tenants
        users: dict[str, list[str]] = defaultdict(list)
        for name, tenant in tenants.items():
            for service in tenant.uses:
                users[service].append(name)
        for name, tenant in tenants.items():
            for family in FAMILIES:
                self._check_delivery(tenant, family, [name], name, shared=False)
                for service in tenant.uses:
                    self._check_delivery(tenant, family, [service], name, shared=True)
                self._check_delivery(tenant, family, users[name], None, shared=True)
            self._check_overlay(tenant)

    def _check_overlay(self, tenant: Tenant) -> None:
        switches = {end.switch.name: end.switch for name in (tenant.name, *tenant.uses) for end in self._ends[name]}
        groups: dict[str, list[str]] = defaultdict(list)
        for name, switch in switches.items():
            groups[self._fabric.peers.evpn_group(switch)].append(name)
        for name in (name for group in sorted(groups.values(), key=len)[:-1] for name in group):
            absence = switches[name].device.absence("no EVPN session, with extended communities, to the others")
            self._fault(tenant, None, f"{name} exchanges no EVPN routes with the tenant's other switches", [absence])

    def _check_delivery(
        self, sender: Tenant, family: int, receivers: list[str], owner: str | None, shared: bool
    ) -> None:
        def routed(name: str) -> list[_End]:
            return [end for end in self._ends[name] if family in end.legs]

        targets = [(name, end) for name in receivers for end in routed(name) if end.network.shareable or not shared]
        # Hosts on one table are routed alike, unless an ACL on their interface tells them apart.
        entries: dict[object, Leg] = {}
        for leg in (end.legs[family] for end in routed(sender.name)) if targets else ():
            table = self._fabric.tables.of(leg)
            entries.setdefault(leg if (leg.name, family, "in") in table.filters.bindings else table, leg)
        legs = list(entries.values())
        ranges = {(x.first, x.last) for _, end in targets for x in [end.network.prefixes[family]]}
        gateways = [end for _, end in targets if end.network.kind == GATEWAY]
        far = [parse_ip(text).value for text in _FAR_AWAY[family]] if gateways else []
        ranges |= {(value, value) for value in far}
        senders = ((leg, 1 << index, each) for index, leg in enumerate(legs) for each in sorted(ranges))
        arrivals = _arrivals(self._fabric.forwarding[family].send(senders, sure=True), self._fabric)

        def check(name: str, what: str, ends: list[_End], values: list[int]) -> None:
            lacking = 0
            for value in values:
                places = {self._fabric.segments.segment(end.lane.node) for end in ends}
                got = 0
                for first, last, mask in (x for place in places for x in arrivals.get(place, ())):
                    got |= mask if first <= value <= last else 0
                lacking |= ((1 << len(legs)) - 1) & ~got
            if lacking:
                origins = frozenset(legs[bit.bit_length() - 1].switch.name for bit in bits(lacking))
                fault = Fault(owner or name, sender.name, name, f"ipv{family}", what)
                self.faults[fault] = Detail(ends[0].legs[family].sources, origins)

        for name, end in targets:
            address = end.member.addresses[family]
            check(name, f"no route leads to {end.member.nic.label} ({address})", [end], [address.value])
        if gateways and not shared:
            check(sender.name, "no default route leads to the gateway", gateways, far)
            self._check_next_hops(sender, family, gateways)

    def _check_next_hops(self, tenant: Tenant, family: int, gateways: list[_End]) -> None:
        for end in gateways:
            address, leg = end.member.addresses[family], end.legs[family]
            statics = (x for x in end.switch.all(f.StaticRoute) if x.vrf == leg.vrf and x.prefix.length == 0)
            if not any(static.next_hop == address for static in statics):
                what = f"{end.switch.name} has no default route via {end.member.nic.label} ({address})"
                self._fault(tenant, f"ipv{family}", what, leg.sources)


def _arrivals(sent: Spread[Packets, Why], fabric: Fabric) -> dict[Node, list[tuple[int, int, int]]]:
    found: dict[Node, dict[tuple[int, int], int]] = defaultdict(lambda: defaultdict(int))
    for (at, first, last, _), mask in sent.reached.items():
        if isinstance(at, Leg):
            found[fabric.segments.segment(at.node)][first, last] |= mask
    return {node: [(first, last, mask) for (first, last), mask in ranges.items()] for node, ranges in found.items()}


def _serves(leg: Leg, gateway: Ip, length: int) -> bool:
    for each in leg.addresses:
        if each.address == gateway and each.length == length:
            if each.kind == "own":
                return True
            # An anycast gateway answers with the shared MAC, and in IPv6 from a link-local address.
            linked = gateway.family == 4 or f.IpEnabled(leg.name, 6) in leg.switch.device.facts
            return linked and bool(leg.switch.all(f.AnycastMac))
    return False


def _port_lines(switch: Switch, port: Port, carrier: str | None = None) -> list[Source]:
    names = {port.name, carrier}
    facts = [switch.interfaces.get(name or "") for name in sorted(names, key=str)]
    modes = (*switch.all(f.Shutdown), *switch.all(f.Switchport), *switch.all(f.RoutedPort))
    lines = switch.cite(*facts, *(fact for fact in modes if fact.interface in names))
    return list(lines) or [switch.device.absence(f"no interface {port.name}")]


def findings(faults: dict[Fault, Detail]) -> Iterator[Finding]:
    grouped: dict[tuple[str, str, str, str | None], list[Fault]] = defaultdict(list)
    for fault in faults:
        grouped[fault.rule, fault.sender, fault.receiver, fault.plane].append(fault)
    for (rule, sender, receiver, plane), group in grouped.items():
        first, more = describe(group[0], faults[group[0]]), len(group) - 1
        evidence = tuple(x for fault in group[:8] for x in quote(faults[fault].sources, describe(fault, faults[fault])))
        rest = f", and {counted(more, 'more fault')}" if more else ""
        subject = sender if sender == receiver else f"{sender} to {receiver}"
        yield Finding(
            rule,
            f"{subject}: {first}{rest}.",
            f"run `fabctl push --tenant {group[0].owner}`; if it has nothing to change, look at the underlay",
            evidence[:MOST_EVIDENCE],
            plane,
            sender,
            receiver,
        )


def describe(fault: Fault, detail: Detail) -> str:
    return fault.what + (f" from {listed(detail.origins, 4)}" if detail.origins else "")
