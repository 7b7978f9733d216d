"""The routing tables as they were read, in the same terms as the routes that the configs predict."""

from collections import defaultdict
from typing import NamedTuple

from fabric.analysis.peers import Peers
from fabric.analysis.spread import Hop
from fabric.analysis.switch import Leg, Switch
from fabric.analysis.tables import Exit, Recursive, Route, Table, Tables
from fabric.model.device import LiveHop, LiveRoute, Source, Sources
from fabric.model.ip import Ip, Prefix, exactly


class FromOutside(NamedTuple):
    """A route that came in through an exit."""

    table: Table
    prefix: Prefix
    source: Source


class LiveTables:
    def __init__(self, switches: dict[str, Switch], tables: Tables, peers: Peers) -> None:
        self._tables, self._peers = tables, peers
        self.from_outside: list[FromOutside] = []
        self.unknown_vteps: dict[Ip, Sources] = {}
        self._exits: dict[tuple[Table, Leg | None], Exit] = {}
        self._vteps = {address for switch in switches.values() for address in switch.vteps}
        self._by_vni: dict[tuple[Ip, int | None], list[Table]] = defaultdict(list)
        for table in tables.all:
            for address in table.switch.vteps if table.vni else ():
                self._by_vni[address, table.vni.vni if table.vni else None].append(table)
        for switch in switches.values():
            for route in switch.device.routes:
                if holder := tables.get(switch, route.vrf):
                    self._add(holder, route)

    @property
    def exits(self) -> list[Exit]:
        return list(self._exits.values())

    def _add(self, table: Table, live: LiveRoute) -> None:
        path = (Hop("in the routing table", (live.source,)),)
        span = exactly(live.prefix)
        if live.prefix.family == 6 and Ip(6, live.prefix.first).link_local:
            return
        found = [each for hop in live.hops for each in self._follow(table, live, hop)]
        for via, origin in found:
            table.live.setdefault(Route(span, "live", (via,), origin, True), path)
        if not found:
            table.live.setdefault(Route(span, "live", (), table, True), path)

    def _follow(
        self, table: Table, live: LiveRoute, hop: LiveHop
    ) -> list[tuple[Table | Leg | Exit | Recursive, Table | Leg]]:
        if hop.vtep:
            if hop.vtep not in self._vteps:
                self.unknown_vteps.setdefault(hop.vtep, (live.source,))
            return [(remote, remote) for remote in self._by_vni.get((hop.vtep, hop.vni), ())]
        leg = table.switch.legs.get(hop.interface) if hop.interface else None
        if leg is None:
            return [(Recursive(table, hop.next_hop), table)] if hop.next_hop else []
        egress = self._tables.of(leg)
        if hop.next_hop is None or leg.interface.kind == "management":
            return [(leg, leg)]
        routers = self._peers.routers_at(egress, leg, hop.next_hop)
        # A link-local next hop belongs to an unnumbered session, which the config accounts for.
        if routers or hop.next_hop.link_local:
            return [(leg, egress), *((router, router) for router in routers)]
        self.from_outside.append(FromOutside(table, live.prefix, live.source))
        return [(leg, egress), (self._exits.setdefault((table, leg), Exit(table, leg, (live.source,))), table)]
