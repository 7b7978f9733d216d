"""The BGP sessions with gateways and hosts, held against what the intent lets each say and hear."""

from collections import defaultdict
from collections.abc import Iterator

from fabric.findings.faults import Detail, Faults, within
from fabric.findings.rules import Rule
from fabric.intent.design import GATEWAY, Network, Tenant
from fabric.model import facts as f
from fabric.model.ip import EVERYTHING, Prefix, Span, exactly, or_longer
from fabric.planes.ethernet.analysis.forgery import Forgery
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.policy import FORGED
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.analysis.tables import RibRoute, VrfRib, through
from fabric.planes.ethernet.checks.attachment import NicPort
from fabric.planes.ethernet.checks.ways_out import WaysOut, gateways_of


class Sessions:
    """Adds to `faults` each declared session that is missing, and each on its links whose filters pass too much."""

    def __init__(self, fabric: EthernetFabric, faults: Faults) -> None:
        self._fabric, self._faults = fabric, faults
        self._forgery = Forgery(fabric.switches.values(), fabric.tables)
        self._ways_out = WaysOut(fabric, faults)
        self._neighbors: dict[tuple[str, str], list[f.Neighbor]] = defaultdict(list)
        for switch in fabric.switches.values():
            for neighbor in switch.all(f.Neighbor):
                self._neighbors[switch.name, neighbor.vrf].append(neighbor)

    def check(self, tenant: Tenant, nic_ports: list[NicPort]) -> None:
        """Checks the sessions of a tenant's named gateways, and of its networks that have BGP."""
        self._ways_out.check(tenant, nic_ports)
        # One listen range may take in several networks.
        found: dict[tuple[VrfRib, f.Neighbor, str], Network] = {}
        # A session over several hops is on no link.
        for rib, neighbor in self._ways_out.sessions(nic_ports):
            found |= {(rib, neighbor, gateway.name): gateway for gateway in gateways_of(tenant, rib, neighbor)}
        for nic_port in nic_ports:
            network = nic_port.network
            if network.bgp is None and network.announce is None:
                continue
            for family, l3_interface in nic_port.l3_interfaces.items():
                rib = self._fabric.tables.of(l3_interface)
                in_vrf = self._neighbors[rib.switch.name, rib.vrf]
                neighbors = [peer for peer in in_vrf if is_on_link(l3_interface, peer)]
                found |= {(rib, neighbor, network.name): network for neighbor in neighbors}
                if network.bgp and (network.kind == GATEWAY or network.accepted(family)):
                    self._check_present(tenant, nic_port, family, neighbors)
        for (rib, neighbor, _), network in found.items():
            for family in (4, 6):
                if f"ipv{family}" not in neighbor.families:
                    continue
                far_end = neighbor.address or neighbor.listen or neighbor.interface
                for rule, what in self._errors(tenant, network, rib, neighbor, family):
                    text = f"the BGP session of {network.name} with {far_end} on {rib.switch.name} {what}"
                    self._faults[within(tenant.name, f"ipv{family}", text, rule)] = Detail(rib.switch.cite(neighbor))

    def _check_present(self, tenant: Tenant, nic_port: NicPort, family: int, neighbors: list[f.Neighbor]) -> None:
        network, l3_interface, address = (
            nic_port.network,
            nic_port.l3_interfaces[family],
            nic_port.member.addresses[family],
        )
        assert network.bgp
        wanted = [peer for peer in neighbors if f"ipv{family}" in peer.families and peer.remote_as == network.bgp.asn]
        own = next(
            filter(network.subnet_of(address).holds, network.leaf_addresses.get(l3_interface.switch.name, ())), None
        )
        if not any(peer.address == address or (peer.listen and peer.listen.holds(address)) for peer in wanted):
            what = f"{l3_interface.switch.name} has no BGP session for {nic_port.member.nic.label} ({address})"
        elif own and not any(fact.address == own for fact in l3_interface.addresses):
            what = f"{l3_interface.switch.name} lacks {own}, with which the hosts of {network.name} peer"
        else:
            return
        self._faults[within(tenant.name, f"ipv{family}", what)] = Detail(l3_interface.sources)

    def _errors(
        self, tenant: Tenant, network: Network, rib: VrfRib, neighbor: f.Neighbor, family: int
    ) -> Iterator[tuple[Rule, str]]:
        inward, outward = (rib.session_filters(neighbor, family, way) for way in ("in", "out"))
        anything = RibRoute(or_longer(EVERYTHING[family]), "bgp", (), rib, False, None)
        taken = through(anything._replace(targets=self._forgery.targets(rib, inward)), *inward)
        accepted = [or_longer(prefix) if prefix.length else exactly(prefix) for prefix in network.accepted(family)]
        if excess := _excess(taken, accepted):
            yield Rule.POLICY, f"accepts {excess}, which `accept` does not list"
        elif own := _displaced(tenant, network, family, taken):
            yield Rule.POLICY, f"accepts routes inside {own}, and so can draw that traffic away"
        if any(FORGED in route.targets for route in taken):
            yield Rule.POLICY, "keeps the route targets that the peer sends"
        if network.bgp and (neighbor.prefix_limit is None or neighbor.prefix_limit > network.bgp.max_prefixes):
            yield Rule.POLICY, f"takes more than {network.bgp.max_prefixes} prefixes"
        announced = tenant.announced(network, family) if network.kind == GATEWAY else []
        told = through(anything._replace(targets=frozenset([FORGED])), *outward)
        defaults = [anything._replace(span=exactly(EVERYTHING[family]))] if neighbor.sends_default else []
        if excess := _excess([*defaults, *told], [*map(or_longer, announced)]):
            yield Rule.POLICY, f"announces {excess}, which `announce` does not have"
        if network.bgp is None:
            return
        for prefix in network.accepted(family):
            if not through(anything._replace(span=exactly(prefix), communities=frozenset()), *inward):
                yield Rule.MISSING, f"does not accept {prefix}"
        for prefix in announced:
            if not any(route.span.meet(or_longer(prefix)) for route in told):
                yield Rule.MISSING, f"does not announce {prefix}"


def is_on_link(l3_interface: L3Interface, peer: f.Neighbor) -> bool:
    """Whether a neighbour, or some of the range that it listens to, is on the link of an L3 interface."""
    if peer.vrf != l3_interface.vrf:
        return False
    if peer.interface:
        return peer.interface == l3_interface.name
    return any(
        (peer.address and subnet.holds(peer.address))
        or (peer.listen and (subnet.covers(peer.listen) or peer.listen.covers(subnet)))
        for subnet, _ in l3_interface.subnets()
    )


def _excess(routes: list[RibRoute], allowed: list[Span]) -> Span | None:
    """The first range of prefixes that is not inside one of those allowed."""
    for route in routes:
        if not any(route.span.meet(span) == route.span for span in allowed):
            return route.span
    return None


def _displaced(tenant: Tenant, network: Network, family: int, taken: list[RibRoute]) -> Prefix | None:
    """The first of the tenant's and its partners' prefixes for which the session takes a route as long, or longer."""
    inside = tenant.subnets(family)
    if network.kind == GATEWAY:
        for other in tenant.networks_named(None):
            inside += other.accepted(family)
    inside += tenant.partner_prefixes(family)
    for prefix in inside:
        if any(route.span.meet(or_longer(prefix)) for route in taken):
            return prefix
    return None
