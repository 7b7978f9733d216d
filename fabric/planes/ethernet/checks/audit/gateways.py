"""The exits of a fabric that lead to a gateway of the policy, and whom each gateway is trusted with."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from fabric.analysis.search import bits
from fabric.findings.declarations import Declaration, State
from fabric.model.device import Port
from fabric.model.text import listed
from fabric.planes.ethernet.analysis.reach import EthernetReach
from fabric.planes.ethernet.analysis.switch import L2Node
from fabric.planes.ethernet.analysis.tables import Exit
from fabric.planes.ethernet.checks.audit.excess import users_of
from fabric.planes.ethernet.checks.audit.links import whole_port
from fabric.planes.ethernet.checks.audit.shared_ports import SharedPorts
from fabric.policy.reading import Policy


def place_of(way_out: Exit) -> Port:
    """Return what a policy calls an exit: its interface, or its VRF if the peer is on no connected subnet."""
    name = way_out.l3_interface.name if way_out.l3_interface else f"vrf {way_out.table.vrf}"
    return Port(way_out.table.switch.name, name)


class Gateways:
    """Matches the policy's gateways with the exits. `trusted` has the parties for whom each exit is accounted for."""

    def __init__(self, reach: EthernetReach, policy: Policy) -> None:
        self._reach, self._network, self._policy = reach, reach.network, policy
        # Each gateway by its place in the policy.
        self._at: dict[Port, set[int]] = defaultdict(set)
        for index, gateway in enumerate(policy.spec.gateways):
            for port in gateway.at:
                self._at[whole_port(self._network.switches, port)].add(index)
        self.trusted: dict[Exit, int] = {}
        self._gateways_of: dict[Exit, set[int]] = defaultdict(set)
        self._served: dict[int, int] = defaultdict(int)
        self._matched: set[Port] = set()
        partners: dict[int, int] = defaultdict(int)
        for service, users in users_of(reach.parties, policy).items():
            partners[service] |= users
            for user in bits(users):
                partners[user] |= service
        if not self._at:
            return
        for way_out in reach.exits:
            if places := self._declared_places(way_out):
                self._trust(way_out, places, partners)

    def _trust(self, way_out: Exit, places: set[Port], partners: dict[int, int]) -> None:
        served = owners = self._reach.owners(way_out.table)
        # How far a user may go out through its service is judged by the service's prefixes.
        for owner in bits(owners):
            served |= partners.get(owner, 0) & self._reach.exits[way_out]
        self.trusted[way_out] = served
        self._matched |= places
        for place in places:
            for index in self._at[place]:
                self._gateways_of[way_out].add(index)
                self._served[index] |= served

    def _declared_places(self, way_out: Exit) -> set[Port]:
        """The router may be in any edge port of the exit's segment, so ports count only if all are declared."""
        if (place := place_of(way_out)) in self._at:
            return {place}
        ports = self.ports_of(way_out)
        return ports if all(port in self._at for port in ports) else set()

    def ports_of(self, way_out: Exit) -> set[Port]:
        """Return the edge ports and bonds that an exit may lie behind."""
        if way_out.l3_interface is None:
            return set()
        return self._edge_ports.get(self._network.segments.segment(way_out.l3_interface.node), set())

    @cached_property
    def _edge_ports(self) -> dict[L2Node, set[Port]]:
        network = self._network
        found: dict[L2Node, set[Port]] = defaultdict(set)
        for name, switch in network.switches.items():
            for port, port_vlans in switch.port_vlans.items():
                if Port(name, port) not in network.linked:
                    whole = whole_port(network.switches, Port(name, port))
                    for port_vlan in port_vlans:
                        found[network.segments.segment(port_vlan.node)].add(whole)
        return found

    def trusted_not_to_forge(self, owners: int) -> int:
        """Return the parties whose route targets every outside BGP peer of these owners is trusted with.

        A gateway that has a tenant's packets anyway gains nothing by forging that tenant's target.
        """
        if not self.trusted:
            return 0
        trusted = None
        for way_out in self._bgp_exits.get(owners & -owners, ()):
            victims = -1 if way_out in self.trusted else 0
            for index in self._gateways_of.get(way_out, ()):
                if not self._policy.spec.gateways[index].trust_routes:
                    victims &= self._served[index]
            trusted = victims if trusted is None else trusted & victims
        return trusted or 0

    @cached_property
    def _bgp_exits(self) -> dict[int, list[Exit]]:
        """For each party, the outside BGP peers whose routes it may have."""
        found: dict[int, list[Exit]] = defaultdict(list)
        listening = [way_out for way_out in self._reach.exits if way_out.l3_interface is None]
        for way_out in dict.fromkeys((*(way_out for way_out, _ in self._network.peers.announcing), *listening)):
            for party in bits(self._reach.exits[way_out]):
                found[party].append(way_out)
        return found

    def declarations(self, shared_ports: SharedPorts) -> Iterator[Declaration]:
        """List the gateways, each with the tenants that it is trusted with, and each place that matches nothing."""
        for index, gateway in enumerate(self._policy.spec.gateways):
            served, places = self._served[index], []
            for number, port in enumerate(gateway.at):
                whole = whole_port(self._network.switches, port)
                if whole in self._matched or whole in shared_ports.parties_at:
                    served |= shared_ports.parties_at.get(whole, 0)
                    places.append(str(port))
                else:
                    text = f"The gateway {gateway.name} is at {port}."
                    yield self._policy.declaration("gateways", (index, "at", number), text, State.UNMATCHED)
            if places:
                names = self._reach.parties.names(served)
                routes = ", and announces no route with a target of theirs" if gateway.trust_routes else ""
                text = (
                    f"The gateway {gateway.name}, at {listed(places, len(places))}, is a way out for {listed(names)}. "
                    f"It passes nothing from one tenant to another or to the underlay{routes}."
                )
                concerned = () if gateway.trust_routes else tuple(names)
                yield self._policy.declaration("gateways", (index,), text, State.APPLIED, concerned)
