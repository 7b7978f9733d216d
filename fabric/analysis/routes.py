"""Route propagation, to a fixed point: what each table may come to hold."""

from collections import defaultdict, deque
from collections.abc import Callable

from fabric.analysis.origins import Origins
from fabric.analysis.overlay import export_lines, rules_of
from fabric.analysis.overlay import overlay_rewriters as overlay_rewriters
from fabric.analysis.peers import OVERLAYS, Peers, Speaker
from fabric.analysis.policy import RouteMap, Targets
from fabric.analysis.relays import Echo, Keepers, Relays
from fabric.analysis.segments import Segments
from fabric.analysis.spread import Hop, Path
from fabric.analysis.switch import Leg, Switch
from fabric.analysis.tables import Import, Route, Table, Tables, View, route_of, through
from fabric.model import facts as f
from fabric.model.device import Sources
from fabric.model.ip import EVERYTHING, FAMILIES, exactly
from fabric.model.text import with_wildcards

# The underlay is modelled as a whole: each of its tables is taken to learn the routes of all others.
_UNDERLAY = "underlay"
_CARRIES = {"evpn": FAMILIES, "vpn4": (4,), "vpn6": (6,), _UNDERLAY: FAMILIES}


def _exported(route: Route, via: tuple[object, ...], sure: bool, targets: Targets) -> Route:
    return route_of((route.span, "bgp", via, route.origin, sure, route.communities, targets, False, False))


def _added(routes: set[Route], route: Route) -> bool:
    """Whether it is new. A route is costly to hash, so that is done once."""
    before = len(routes)
    routes.add(route)
    return len(routes) > before


class Propagation:
    def __init__(
        self, switches: dict[str, Switch], tables: Tables, segments: Segments, peers: Peers, rewriters: list[RouteMap]
    ) -> None:
        self._tables, self._segments, self._peers, self._rewriters = tables, segments, peers, rewriters
        self._work: deque[tuple[Callable[[Table, Route, Path], None], Table, Route, Path]] = deque()
        self._in_bgp: dict[Table, set[Route]] = defaultdict(set)
        self._published: dict[str, set[Route]] = defaultdict(set)
        self._subscribed: dict[tuple[str, str], list[tuple[View, Import]]] = defaultdict(list)
        self._taking: dict[tuple[str, Targets], list[tuple[View, Import]]] = {}
        self._exports: dict[Table, list[tuple[Import, Hop]]] = {}
        self._host_exports: dict[Leg, tuple[Targets, Hop] | None] = {}
        self._leaks: dict[Table, list[tuple[Table, f.LocalLeak]]] = defaultdict(list)
        self._redistributes: dict[Table, list[tuple[f.Redistribute, Hop]]] = defaultdict(list)
        self._sessions: dict[Table, list[tuple[Speaker, Speaker]]] = defaultdict(list)
        self._adjacent: dict[Table, list[tuple[Leg, Leg]]] = defaultdict(list)
        self._by_vni: dict[Switch, dict[int, Table]] = defaultdict(dict)
        self._relays: dict[View, Relays] = defaultdict(Relays)
        self._keepers: dict[View, Keepers] = defaultdict(Keepers)
        self._drops_communities = any(
            neighbor.families & OVERLAYS and not neighbor.sends_communities
            for switch in switches.values()
            for neighbor in switch.all(f.Neighbor)
        )
        self._matched = frozenset[str](
            match.kind for switch in switches.values() for clause in switch.all(f.Clause) for match in clause.matches
        )
        # Their routes may have targets that nobody has announced them with.
        self._retargeted: set[View] = set()
        self._wire(switches)
        self._share_views()

    def run(self, origins: Origins) -> None:
        """Fill the tables and their views."""
        self._seed(origins)
        while self._work:
            step, table, route, path = self._work.popleft()
            step(table, route, path)

    def _wire(self, switches: dict[str, Switch]) -> None:
        for switch in switches.values():
            for leak in switch.all(f.LocalLeak):
                source, taker = self._tables.get(switch, leak.source_vrf), self._tables.get(switch, leak.vrf)
                if source and taker and source is not taker:
                    self._leaks[source].append((taker, leak))
            for rule in switch.all(f.Redistribute):
                if rule.instance.kind == "vrf" and (table := self._tables.get(switch, rule.instance.name)):
                    self._redistributes[table].append((rule, Hop("redistributed", switch.cite(rule))))
        for sender, receiver in self._peers.sessions:
            self._sessions[sender.table].append((sender, receiver))
        for near, far in self._peers.adjacencies:
            self._adjacent[self._tables.of(near)].append((near, far))

    def _share_views(self) -> None:
        views: dict[tuple[Import, ...], View] = {}
        for table in self._tables.all:
            self._exports[table] = [
                (each, Hop("exported", export_lines(table, each.overlay))) for each in rules_of(table, "out")
            ]
            imports = rules_of(table, "in")
            if table.underlay:
                imports += (Import(_UNDERLAY, frozenset([_UNDERLAY]), None),)
            if imports and imports not in views:
                views[imports] = View()
                for each in imports:
                    if each.route_map and each.route_map.retargets:
                        self._retargeted.add(views[imports])
                    for target in each.targets:
                        self._subscribed[each.overlay, target].append((views[imports], each))
            table.view = views.get(imports)
            if table.vni:
                self._by_vni[table.switch][table.vni.vni] = table
                if table.view and table.switch.all(f.KeepsOwnVni):
                    self._keepers[table.view].add(table, table.vni.vni)
        for table in self._tables.all:
            if table.view and (table in self._leaks or table in self._adjacent or self._reexports(table)):
                self._relays[table.view].add(table, [None])
            elif table.view and table in self._sessions:
                self._relays[table.view].add(table, (self._echo(*session) for session in self._sessions[table]))

    def _echo(self, sender: Speaker, receiver: Speaker) -> Echo | None:
        """None where the peer may do something new with any imported route."""
        view, exports = sender.table.view, [each for each, _ in self._exports[receiver.table]]
        if receiver.table.view is not view or view in self._retargeted or any(each.route_map for each in exports):
            return None
        ways: tuple[tuple[Speaker, f.Direction], ...] = (sender, "out"), (receiver, "in")
        maps = (
            route_map
            for speaker, way in (ways if "community" in self._matched else ())
            for family in FAMILIES
            for route_map in speaker.table.session_filters(speaker.neighbor, family, way)
        )
        marked = any(route_map and route_map.rewrites for route_map in maps)
        return Echo(Targets().union(*(each.targets for each in exports)), marked, self._matched)

    def _reexports(self, table: Table) -> bool:
        """A gateway announces what it imports again, and so does a VRF that joins EVPN to an MPLS VPN."""
        overlays = {target.overlay for target in table.targets}
        return bool(overlays and table.switch.all(f.Reexport)) or ("evpn" in overlays and len(overlays) > 1)

    def _seed(self, origins: Origins) -> None:
        for table, route, path in origins.installed:
            self._install(table, route, path)
        for table, route, path in origins.announced:
            self._announce(table, route, path)
        for table, route, path in origins.hosts:
            self._redistribute(table, route, path)
            self._export_hosts(table, route, path)
        for sender, receiver in self._peers.sessions:
            for family in FAMILIES if sender.neighbor.sends_default else ():
                default = Route(exactly(EVERYTHING[family]), "bgp", (sender.table,), sender.table, False, None)
                self._receive(sender, receiver, default, ())

    def _export_hosts(self, table: Table, route: Route, path: Path) -> None:
        """A type 2 route has the targets of the VLAN and of the VRF, and no export map sees it."""
        leg = route.origin
        if isinstance(leg, Leg) and table.vni:
            if leg not in self._host_exports:
                self._host_exports[leg] = self._host_export(table, leg)
            if found := self._host_exports[leg]:
                targets, hop = found
                self._publish("evpn", _exported(route, route.via, route.sure, targets), (hop, *path))

    def _host_export(self, table: Table, leg: Leg) -> tuple[Targets, Hop] | None:
        stretch = self._segments.stretches.get(leg.node)
        if not (stretch and stretch.exports):
            return None
        targets = frozenset(stretch.exports)
        lines: Sources = ()
        for each, hop in self._exports[table]:
            if each.overlay == "evpn":
                targets, lines = targets | each.targets, hop.sources
        return targets, Hop("exported as host routes", sum(stretch.exports.values(), lines))

    def _install(self, table: Table, route: Route, path: Path) -> None:
        if route not in table.routes:
            table.routes[route] = path
            self._work.append((self._installed, table, route, path))

    def _installed(self, table: Table, route: Route, path: Path) -> None:
        if table in self._leaks or table in self._adjacent:
            self._pass_on(table, route, path)
        if route.protocol == "bgp" and not route.leaked:
            self._announce(table, route, path)
        else:
            self._redistribute(table, route, path)
        if table.underlay:
            shared = route._replace(via=(table,), protocol="bgp", sure=False, targets=frozenset([_UNDERLAY]))
            self._publish(_UNDERLAY, shared._replace(communities=None, leaked=False, preferred=False), path)

    def _imported(self, table: Table, route: Route, path: Path) -> None:
        path = (Hop("imported", table.import_lines(route)), *path)
        self._pass_on(table, route, path)
        self._advertise(table, route, path, imported=True)
        if self._reexports(table):
            self._export(table, route._replace(sure=False), path)

    def _pass_on(self, table: Table, route: Route, path: Path) -> None:
        for taker, leak in self._leaks.get(table, ()):
            hop = Hop("leaked", table.switch.cite(leak))
            taken = leak.family in (None, route.span.prefix.family)
            for each in through(route, table.filters.route_map(leak.route_map)) if taken else ():
                leaked = each._replace(leaked=True, sure=False, preferred=False)
                self._install(taker, leaked, (hop, *path))
                if leak.announced:
                    self._announce(taker, leaked._replace(targets=frozenset()), (hop, *path))
        for near, far in self._adjacent.get(table, ()):
            if route.via != (self._tables.of(far),):
                lines = [leg.switch.cite(leg.interface, f.IgpAdjacency(leg.name)) for leg in (far, near)]
                learned = Route(route.span, "igp", (table,), route.origin, False)
                self._install(self._tables.of(far), learned, (Hop("learned by an IGP", lines[0] + lines[1]), *path))

    def _redistribute(self, table: Table, route: Route, path: Path) -> None:
        for rule, hop in self._redistributes.get(table, ()):
            applies = rule.protocol == route.protocol and rule.family in (None, route.span.prefix.family)
            if applies and (rule.leaked or not route.leaked):
                for each in through(route, table.filters.route_map(rule.route_map)):
                    self._announce(table, each, (hop, *path))

    def _announce(self, table: Table, route: Route, path: Path) -> None:
        """The route is in the table's BGP."""
        if _added(self._in_bgp[table], route):
            self._export(table, route, path)
            if table in self._sessions:
                self._advertise(table, route, path)

    def _export(self, table: Table, route: Route, path: Path) -> None:
        for (overlay, targets, route_map), hop in self._exports[table]:
            known = route_map is None and route.targets and self._is_known(overlay, targets, route)
            if route.span.prefix.family in _CARRIES[overlay] and not known:
                sure = route.sure and table.tunnels
                exported = _exported(route, (table,), sure, targets)
                for each in through(exported, route_map):
                    self._publish(overlay, each, (hop, *path))

    def _is_known(self, overlay: str, targets: Targets, route: Route) -> bool:
        """Whether all who would import a route that is exported again have it as it first came."""
        if route.protocol != "bgp" or not targets <= route.targets:
            return False
        forms = route, route._replace(sure=True)
        announced = not self._published[overlay].isdisjoint(forms)
        if announced and (targets == route.targets or "target" not in self._matched):
            return True
        takers = self._takers(overlay, targets)
        return not self._rewriters and all(not view.routes.keys().isdisjoint(forms) for view, _ in takers)

    def _publish(self, overlay: str, route: Route, path: Path) -> None:
        if not _added(self._published[overlay], route):
            return
        for view, rule in self._takers(overlay, route.targets):
            for each in through(route, rule.route_map):
                if each not in view.routes:
                    view.routes[each] = path
                    for relay in self._relays[view].of(each) if view in self._relays else ():
                        if each.via != (relay,):
                            self._work.append((self._imported, relay, each, path))
                    if view in self._keepers:
                        self._misdeliver(view, each, path)
        for rewriter in self._rewriters if overlay != _UNDERLAY else ():
            for each in through(route, rewriter):
                if each.targets != route.targets or each.communities != route.communities:
                    communities = route.communities if each.communities == route.communities else None
                    self._publish(overlay, each._replace(sure=False, communities=communities), path)
        if route.communities and self._drops_communities:
            self._publish(overlay, route._replace(sure=False, communities=frozenset()), path)

    def _takers(self, overlay: str, targets: Targets) -> list[tuple[View, Import]]:
        if (overlay, targets) not in self._taking:
            found = (x for target in with_wildcards(targets) for x in self._subscribed.get((overlay, target), ()))
            self._taking[overlay, targets] = list(dict.fromkeys(found))
        return self._taking[overlay, targets]

    def _misdeliver(self, view: View, route: Route, path: Path) -> None:
        """A packet that keeps its sender's VNI lands in whichever VRF has that VNI on the route's switch."""
        exporters = [each for each in route.via if isinstance(each, Table)]
        for vni, tables in self._keepers[view].among(vni for x in exporters for vni in self._by_vni[x.switch]):
            for exporter in exporters:
                landing = self._by_vni[exporter.switch].get(vni, exporter)
                for table in (x for x in tables if x is not landing) if landing is not exporter else ():
                    lines = table.switch.cite(table.vni) + landing.switch.cite(landing.vni)
                    astray = route._replace(via=(landing,), sure=False, leaked=True)
                    self._install(table, astray, (Hop("tunnelled with the sender's VNI", lines), *path))

    def _advertise(self, table: Table, route: Route, path: Path, imported: bool = False) -> None:
        family = route.span.prefix.family
        for sender, receiver in self._sessions.get(table, ()):
            peer = receiver.table
            echo = self._echo(sender, receiver) if imported else None
            if route.via != (peer,) and not (echo and echo.adds_nothing(route)):
                for each in through(route, *table.session_filters(sender.neighbor, family, "out")):
                    self._receive(sender, receiver, each, path)

    def _receive(self, sender: Speaker, receiver: Speaker, route: Route, path: Path) -> None:
        family = route.span.prefix.family
        if f"ipv{family}" not in sender.neighbor.families & receiver.neighbor.families:
            return
        hop = Hop("learned over BGP", receiver.sources + sender.sources)
        # Communities may or may not be sent, so a route that has some arrives with any.
        communities = None if route.communities else route.communities
        learned = Route(route.span, "bgp", (sender.table,), route.origin, False, communities)
        for each in through(learned, *receiver.table.session_filters(receiver.neighbor, family, "in")):
            self._install(receiver.table, each, (hop, *path))
