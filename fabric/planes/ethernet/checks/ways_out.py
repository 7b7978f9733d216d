"""Routes and sessions that lead out of a tenant's VRF, and that the intent does not have."""

from collections import defaultdict
from collections.abc import Iterator

from fabric.findings.faults import Detail, Faults, within
from fabric.findings.rules import Rule
from fabric.intent.design import GATEWAY, Network, Tenant
from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import BITS, Ip, Prefix, or_longer
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.policy import FORGED
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.analysis.tables import Exit, Recursive, RibRoute, VrfRib, through
from fabric.planes.ethernet.checks.attachment import NicPort


class WaysOut:
    """Adds to `faults` each route to a gateway beyond its `accept`, and each session that is told a peer's routes."""

    def __init__(self, fabric: EthernetFabric, faults: Faults) -> None:
        self._fabric, self._faults = fabric, faults
        self._ribs: dict[str, list[VrfRib]] = defaultdict(list)
        for rib in fabric.tables.all:
            self._ribs[rib.vrf].append(rib)
        self._sessions: dict[VrfRib, list[f.Neighbor]] = defaultdict(list)
        for way_out, neighbor in fabric.peers.announcing:
            self._sessions[way_out.table].append(neighbor)

    def sessions(self, nic_ports: list[NicPort]) -> Iterator[tuple[VrfRib, f.Neighbor]]:
        """Yields the sessions with outside routers, on any switch, of the VRFs that these ports are in."""
        for rib in self._ribs_of(nic_ports):
            yield from ((rib, neighbor) for neighbor in self._sessions.get(rib, ()))

    def _ribs_of(self, nic_ports: list[NicPort]) -> Iterator[VrfRib]:
        vrfs: set[str] = set()
        for nic_port in nic_ports:
            vrfs.update(l3_interface.vrf for l3_interface in nic_port.l3_interfaces.values())
        for vrf in sorted(vrfs):
            yield from self._ribs[vrf]

    def check(self, tenant: Tenant, nic_ports: list[NicPort]) -> None:
        """Checks the VRFs that a tenant's ports are in."""
        links: dict[L3Interface, Network] = {}
        for nic_port in nic_ports:
            if nic_port.network.announce is not None:
                links |= dict.fromkeys(nic_port.l3_interfaces.values(), nic_port.network)
        if links:
            for rib in self._ribs_of(nic_ports):
                self._check_routes(tenant, rib, links)
        if any(not partner.is_service for partner in tenant.partners):
            for rib, neighbor in self.sessions(nic_ports):
                self._check_told(tenant, rib, neighbor)

    def _check_routes(self, tenant: Tenant, rib: VrfRib, links: dict[L3Interface, Network]) -> None:
        for route, path in rib.routes.items():
            # What a session brings is judged by its filters.
            gateway = None if route.protocol == "bgp" else _gateway_of(tenant, route, links)
            prefix = route.span.prefix
            if gateway is None or _may_route(tenant, gateway, prefix):
                continue
            lines: list[Source] = []
            for hop in path:
                lines += hop.sources
            what = f"{rib.switch.name} routes {prefix} to {gateway.name}, whose `accept` does not list it"
            self._faults[within(tenant.name, f"ipv{prefix.family}", what, Rule.POLICY)] = Detail(tuple(lines))

    def _check_told(self, tenant: Tenant, rib: VrfRib, neighbor: f.Neighbor) -> None:
        for peer in (partner for partner in tenant.partners if not partner.is_service):
            for prefix in peer.prefixes:
                plane = f"ipv{prefix.family}"
                route = RibRoute(or_longer(prefix), "bgp", (), rib, False, None, frozenset([FORGED]))
                if plane in neighbor.families and through(route, *rib.session_filters(neighbor, prefix.family, "out")):
                    far_end = neighbor.address or neighbor.listen or neighbor.interface
                    what = f"the BGP session with {far_end} on {rib.switch.name} announces {prefix} of {peer.name}"
                    self._faults[within(tenant.name, plane, what, Rule.POLICY)] = Detail(rib.switch.cite(neighbor))


def gateway_before(tenant: Tenant, address: Ip) -> Network | None:
    """Returns the named gateway behind which the intent has an address, by the longest match."""
    best = _longest_match(tenant, Prefix(address.family, address.value, BITS[address.family]))
    return best if best and best.announce is not None else None


def _longest_match(tenant: Tenant, wanted: Prefix) -> Network | None:
    best, longest = None, -1
    for network in tenant.networks:
        behind = network.accept if network.kind == GATEWAY else (*network.accept, *network.subnets())
        for prefix in behind:
            if prefix.covers(wanted) and prefix.length > longest:
                best, longest = network, prefix.length
    return best


def gateways_of(tenant: Tenant, rib: VrfRib, neighbor: f.Neighbor) -> list[Network]:
    """Returns the named gateways behind which the peer of a session may be, if that is not on a link of the switch."""
    far = neighbor.listen
    if far is None and neighbor.address and not neighbor.interface and not rib.interface_toward(neighbor.address):
        far = Prefix(neighbor.address.family, neighbor.address.value, BITS[neighbor.address.family])
    if far is None:
        return []
    if neighbor.listen:
        for l3_interface in rib.l3_interfaces:
            if any(subnet.covers(far) for subnet, _ in l3_interface.subnets()):
                return []
    around = _longest_match(tenant, far)
    inside = (gateway for gateway in tenant.gateways if any(map(far.covers, gateway.accept)))
    return [network for network in (around, *inside) if network and network.announce is not None]


def _may_route(tenant: Tenant, gateway: Network, prefix: Prefix) -> bool:
    """A default route stands only for what the intent has nowhere else, and none for the tenant's own prefixes."""
    if prefix in gateway.accept or any(own.covers(prefix) for own in gateway.subnets()):
        return True
    holder = _longest_match(tenant, prefix)
    if holder is None or holder.kind != GATEWAY:
        return False
    is_listed = any(own.length and own.covers(prefix) for own in holder.accept)
    return any(own.covers(prefix) and (own.length or not is_listed) for own in gateway.accept)


def _gateway_of(tenant: Tenant, route: RibRoute, links: dict[L3Interface, Network]) -> Network | None:
    for target in route.via:
        link = target.l3_interface if isinstance(target, Exit) else target
        if isinstance(link, L3Interface) and link in links:
            return links[link]
        if isinstance(target, Recursive):
            return gateway_before(tenant, target.next_hop)
    return None
