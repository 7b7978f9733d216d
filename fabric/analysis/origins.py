"""Where routes begin: on interfaces, in static routes and network statements, and outside the snapshot."""

from fabric.analysis.peers import Peers
from fabric.analysis.spread import Hop, Path
from fabric.analysis.switch import Leg, Switch
from fabric.analysis.tables import Exit, Recursive, Route, Table, Tables, route_of, through
from fabric.model import facts as f
from fabric.model.ip import BITS, EVERYTHING, FAMILIES, Span, exactly, or_longer

Seeds = list[tuple[Table, Route, Path]]
_PLAIN = tuple(Route._field_defaults.values())


class Origins:
    def __init__(self, switches: dict[str, Switch], tables: Tables, peers: Peers) -> None:
        self._tables, self._peers = tables, peers
        # Routes that start in a table, those that start in its BGP, and those to the hosts on its subnets.
        self.installed: Seeds = []
        self.announced: Seeds = []
        self.hosts: Seeds = []
        self.exits: list[Exit] = []
        for table in tables.all:
            self._connected(table)
        for switch in switches.values():
            self._configured(switch)
        for way_out, neighbor in peers.announcing:
            self._from_outside(way_out, neighbor)

    def _connected(self, table: Table) -> None:
        for leg in (leg for leg in table.legs if leg.up):
            for subnet, address in leg.subnets():
                path, length = (Hop("connected", leg.sources + table.switch.cite(address)),), BITS[subnet.family]
                connected = route_of((exactly(subnet), "connected", (leg,), leg, True, *_PLAIN))
                hosts = route_of((Span(subnet, length, length), "hosts", (table,), leg, False, *_PLAIN))
                self.installed.append((table, connected, path))
                self.hosts.append((table, hosts, path))

    def _configured(self, switch: Switch) -> None:
        for static in switch.all(f.StaticRoute):
            if table := self._tables.get(switch, static.vrf):
                self._static(table, static)
        holes: list[tuple[str, f.Fallthrough | f.OpenVrfs]] = [(x.vrf, x) for x in switch.all(f.Fallthrough)]
        holes += ((vrf.vrf, hole) for hole in switch.all(f.OpenVrfs) for vrf in switch.all(f.Vrf))
        for vrf, hole in holes:
            table, underlay = self._tables.get(switch, vrf), self._tables.get(switch, f.DEFAULT_VRF)
            if table and underlay and table is not underlay:
                # It is no route that the table could pass on, so it is only put there.
                span = or_longer(hole.prefix) if isinstance(hole, f.OpenVrfs) else exactly(hole.prefix)
                route = Route(span, "fallthrough", (underlay,), underlay, False)
                table.routes[route] = (Hop("out of the VRF", switch.cite(hole)),)
        for fact in switch.all(f.Originate):
            if table := self._tables.get(switch, fact.vrf):
                route = Route(exactly(fact.prefix), "bgp", (table,), table, fact.prefix in table.subnets)
                for each in through(route, table.filters.route_map(fact.route_map)):
                    self.announced.append((table, each, (Hop("announced", switch.cite(fact)),)))
        for learned in switch.all(f.LearnedAddress):
            leg = switch.legs.get(learned.interface)
            if leg and leg.up and not self._tables.of(leg).only_manages(leg):
                self.exits.append(way_out := Exit(self._tables.of(leg), leg, leg.sources + switch.cite(learned)))
                route = Route(or_longer(EVERYTHING[learned.family]), "connected", (leg, way_out), leg, False)
                self.installed.append((way_out.table, route, (Hop("learned from outside", way_out.sources),)))

    def _static(self, table: Table, static: f.StaticRoute) -> None:
        switch, next_hop = table.switch, static.next_hop
        egress = self._tables.get(switch, static.egress_vrf) if static.egress_vrf else table
        leg = switch.legs.get(static.interface) if static.interface else None
        if egress is None or (static.interface and not (leg and leg.up)):
            return
        # The next hop may hand a packet straight back, so the egress VRF's own routes count too.
        via: list[Table | Leg | Exit | Recursive] = [egress] if egress is not table else []
        if next_hop:
            leg = leg or egress.leg_toward(next_hop)
            routers = self._peers.routers_at(egress, leg, next_hop)
            via += [leg or Recursive(egress, next_hop), *routers]
            via += self._peers.lookalikes_at(leg, next_hop) if leg and not routers else ()
            leaves = not routers
            usable = leg is not None and any(subnet.holds(next_hop) for subnet, _ in leg.subnets())
        else:
            via += [leg] if leg else ()
            # A route onto a VLAN is for its hosts, and one onto a port for whatever is behind it.
            leaves = leg is not None and leg.interface.kind not in ("loopback", "svi")
            usable = leg is not None or static.discards
        if leaves and not table.only_manages(leg):
            self.exits.append(way_out := Exit(table, leg, switch.cite(static)))
            via.append(way_out)
        origin, sure = self._tables.of(leg) if leg else egress, usable and not static.tracked
        route = Route(exactly(static.prefix), "static", tuple(via), origin, sure, preferred=static.distance == 1)
        self.installed.append((table, route, (Hop("static route", switch.cite(static)),)))

    def _from_outside(self, way_out: Exit, neighbor: f.Neighbor | None) -> None:
        """A peer that we cannot see may announce anything that the session's filters let in."""
        self.exits.append(way_out)
        table, path = way_out.table, (Hop("learned from outside", way_out.sources),)
        for family in (x for x in FAMILIES if neighbor is None or f"ipv{x}" in neighbor.families):
            route = Route(or_longer(EVERYTHING[family]), "bgp" if neighbor else "igp", (way_out,), table, False, None)
            filters = table.session_filters(neighbor, family, "in") if neighbor else []
            self.installed += ((table, each, path) for each in through(route, *filters))
