"""Route propagation, to a fixed point: what each RIB may come to hold.

A route is at one of three stages, and each stage has one method that lists every way onward:

    RIB        -> a RIB leak, an IGP neighbour, redistribution into BGP
    BGP table  -> an aggregate, a BGP leak, a BGP neighbour, export to an overlay
    imported   -> all of the above but redistribution; export only on a gateway
"""

from collections import defaultdict, deque
from collections.abc import Callable
from itertools import chain

from fabric.analysis.search import Hop, Path
from fabric.model import facts as f
from fabric.model.device import Sources
from fabric.model.ip import EVERYTHING, FAMILIES, exactly, or_longer
from fabric.planes.ethernet.analysis.exchange import UNDERLAY_ROUTES, Exchange, added
from fabric.planes.ethernet.analysis.leaks import Leaks
from fabric.planes.ethernet.analysis.misdelivery import Misdelivery
from fabric.planes.ethernet.analysis.origins import Origins, originated
from fabric.planes.ethernet.analysis.own_vni import fixed_vni
from fabric.planes.ethernet.analysis.peers import Peers, Speaker
from fabric.planes.ethernet.analysis.policy import INEXACT, RouteMap, Targets
from fabric.planes.ethernet.analysis.relays import Echo, Relays
from fabric.planes.ethernet.analysis.segments import Segments
from fabric.planes.ethernet.analysis.sessions import Session, session_of
from fabric.planes.ethernet.analysis.shared_leaks import Filters, SharedLeaks
from fabric.planes.ethernet.analysis.switch import L3Interface, SwitchIndex
from fabric.planes.ethernet.analysis.tables import (
    FROM_UNDERLAY,
    ImportedRoutes,
    RibRoute,
    Ribs,
    VrfRib,
    route_of,
    through,
)

RouteStage = Callable[[VrfRib, RibRoute, Path], None]


class Propagation:
    """Spreads routes through the fabric, and fills each RIB and its view of imported routes."""

    def __init__(
        self,
        switches: dict[str, SwitchIndex],
        ribs: Ribs,
        segments: Segments,
        peers: Peers,
        adjacencies: list[tuple[L3Interface, L3Interface]],
        rewriters: dict[RouteMap, Sources],
    ) -> None:
        self._ribs, self._segments, self._peers = ribs, segments, peers
        self._work: deque[tuple[RouteStage, VrfRib, RibRoute, Path]] = deque()
        self._bgp: dict[VrfRib, set[RibRoute]] = defaultdict(set)
        self.exchange = Exchange(switches, ribs, rewriters, self._arrived)
        self.leaks = Leaks(switches, ribs)
        self._shared_leaks = SharedLeaks(ribs, self.leaks, self._onward_filters)
        self._misdelivery = Misdelivery(ribs)
        self._redistributes: dict[VrfRib, list[tuple[f.Redistribute, Hop]]] = defaultdict(list)
        self._aggregates: dict[VrfRib, list[f.Originate]] = defaultdict(list)
        self._echoes: dict[VrfRib, list[Echo | None]] = defaultdict(list)
        self._sessions: dict[tuple[VrfRib, int], dict[tuple[Session, Echo | None], Hop]] = defaultdict(dict)
        self._advertised: set[tuple[object, ...]] = set()
        self._adjacent: dict[VrfRib, list[tuple[L3Interface, L3Interface]]] = defaultdict(list)
        self._relays: dict[ImportedRoutes, Relays] = defaultdict(Relays)
        self._gateways: set[VrfRib] = set()
        self._local_gateways: set[VrfRib] = set()
        self._local_relays: dict[tuple[ImportedRoutes, SwitchIndex], list[VrfRib]] = defaultdict(list)
        # The underlay's RIBs that are in an overlay too. Of those that are alike one is enough: it is a whole.
        self._underlay_gateways: set[VrfRib] = set()
        self._underlay_targets: Targets = frozenset()
        for switch in switches.values():
            self._wire_switch(switch)
        self._wire_peers(adjacencies)
        self._wire_relays()
        followed = [route_map for route_map in (*rewriters, *self._route_maps()) if route_map]
        if not any("community" in route_map.matched for route_map in followed):
            self.exchange.blurs_communities = any(route_map.rewrites for route_map in followed)

    def run(self, origins: Origins) -> None:
        """Start from where routes begin, and go on until nothing is new."""
        for rib, route, path in origins.installed:
            self._install(rib, route, path)
        for rib, route, path in origins.originated["network"]:
            self._announce(rib, route, path)
        for rib, route, path in origins.originated["aggregate"]:
            self._announce(rib, route, path)
            self._from_rib(rib, route, path)
        for rib, route, path in origins.originated["default"]:
            self.exchange.export_unfiltered(rib, route, route.targets, path)
        for rib, route, path in origins.hosts:
            self._hosts(rib, route, path)
        self._originate_defaults()
        while self._work:
            stage, rib, route, path = self._work.popleft()
            stage(rib, route, path)

    # What is joined to what

    def _wire_switch(self, switch: SwitchIndex) -> None:
        for rule in switch.all(f.Redistribute):
            if rule.instance.kind == "vrf" and (rib := self._ribs.get(switch, rule.instance.name)):
                self._redistributes[rib].append((rule, Hop("redistributed", switch.cite(rule))))
                # What the underlay's IGP brings is not told apart from what its BGP does.
                if rib.underlay and rule.protocol == "igp":
                    self._underlay_targets |= rib.filters.targets_set([rule.route_map])
        for fact in switch.all(f.Originate):
            if fact.kind == "aggregate" and (rib := self._ribs.get(switch, fact.vrf)):
                self._aggregates[rib].append(fact)

    def _wire_peers(self, adjacencies: list[tuple[L3Interface, L3Interface]]) -> None:
        for sender, receiver in self._peers.sessions:
            self._echoes[sender.table].append(echo := self._echo(sender, receiver))
            for family in FAMILIES:
                if session := session_of(sender, receiver, family):
                    self._sessions[sender.table, family].setdefault((session, echo), _learned(sender, receiver))
        for near, far in adjacencies:
            self._adjacent[self._ribs.of(near)].append((near, far))
        for speaker in self._peers.in_underlay:
            self._underlay_targets |= speaker.table.filters.targets_set(use.name for use in speaker.neighbor.filters)

    def _wire_relays(self) -> None:
        kinds: set[object] = set()
        for rib in self._ribs.all:
            if not rib.view:
                continue
            exports = tuple(policy for policy, _ in self.exchange.exports[rib])
            if rib.underlay and exports and (rib.view, exports) not in kinds:
                kinds.add((rib.view, exports))
                self._underlay_gateways.add(rib)
            if _is_gateway(rib):
                self._gateways.add(rib)
            elif rib.vni and rib.switch.all(f.Reexport):
                self._local_gateways.add(rib)
                self._local_relays[rib.view, rib.switch].append(rib)
            if echoes := self._ways_for_imports(rib):
                self._relays[rib.view].add(rib, echoes)

    def _route_maps(self) -> set[RouteMap | None]:
        """The route maps that routes pass here. Those between the tables of the underlay are not among them."""
        found: set[RouteMap | None] = set()
        for rib in self._ribs.all:
            names = [rule.route_map for rule, _ in self._redistributes.get(rib, ())]
            names += (fact.route_map for fact in (*self._aggregates.get(rib, ()), *rib.target_filters, *rib.rewriters))
            found.update(map(rib.filters.route_map, names))
        for session, _ in chain.from_iterable(self._sessions.values()):
            found.update(session.outward, session.inward)
        return found | self.leaks.route_maps

    def _ways_for_imports(self, rib: VrfRib) -> list[Echo | None]:
        """The ways by which a RIB passes on what it imports: an echo, or None for any other."""
        echoes = list(self._echoes.get(rib, ()))
        leaks = (rib in self.leaks.of_rib or rib in self.leaks.of_bgp) and rib.view not in self._shared_leaks
        neighbors = [self._ribs.of(far) for _, far in self._adjacent.get(rib, ())]
        if leaks or rib in self._underlay_gateways or any(self._learns_more(far, rib) for far in neighbors):
            echoes.append(None)
        if rib in self._gateways:
            # `Exchange` leaves out the copy of a route that was published as it is, in the same overlay.
            policies = self.exchange.imports[rib.view] if rib.view else ()
            is_plain = len({target.overlay for target in rib.targets}) == 1 and all(
                policy.overlay == "evpn" and not policy.route_maps for policy in policies
            )
            echoes.append(self._exported_again(rib) if is_plain else None)
        if rib in self._aggregates:
            echoes.append(None if "community" in self.exchange.matched else self._exported_again(rib))
        return echoes

    def _learns_more(self, far: VrfRib, near: VrfRib) -> bool:
        """Whether an IGP's copy of what `near` imports may take a packet of its neighbour anywhere new.

        It does not if the neighbour imports alike and keeps the copy to itself: the IGP brings `near`'s own routes too.
        """
        alike = far.view is near.view and fixed_vni(far) == fixed_vni(near) and not near.underlay
        redistributes = any(rule.protocol == "igp" for rule, _ in self._redistributes.get(far, ()))
        has_live_routes = bool(near.switch.device.routes or near.switch.device.route_groups)
        return not alike or redistributes or far in self.leaks.of_rib or has_live_routes

    def _onward_filters(self, rib: VrfRib, leak: f.LocalLeak) -> Filters:
        """The route maps on all the ways by which the stages below may pass on what a leak brings to a RIB."""
        speaks = rib in self._echoes or rib in self._aggregates
        if rib.underlay or rib in self._adjacent or (leak.announced and speaks):
            return frozenset([None])
        found = set(self.leaks.filters_on(rib, leak.announced))
        for rule, _ in self._redistributes.get(rib, ()):
            if rule.leaked:
                found.add(rib.filters.route_map(rule.route_map))
        if leak.announced:
            for policy, _ in self.exchange.exports[rib]:
                found.update(policy.filters or [None])
        return frozenset(found)

    def _echo(self, sender: Speaker, receiver: Speaker) -> Echo | None:
        """None where the peer may do something new with any imported route."""
        if receiver.table.view is not sender.table.view:
            return None
        route_maps: list[RouteMap | None] = []
        for family in FAMILIES:
            route_maps += sender.table.session_filters(sender.neighbor, family, "out")
            route_maps += receiver.table.session_filters(receiver.neighbor, family, "in")
        if any(route_map and route_map.retargets for route_map in route_maps):
            return None
        return self._exported_again(receiver.table, any(route_map and route_map.rewrites for route_map in route_maps))

    def _exported_again(self, rib: VrfRib, marked: bool = False) -> Echo | None:
        exports = tuple(policy for policy, _ in self.exchange.exports[rib])
        imports = self.exchange.imports[rib.view] if rib.view else ()
        # What an import map sets, nobody has announced the route with.
        for policy in imports:
            for route_map in policy.route_maps:
                if route_map.retargets or (route_map.rewrites and "community" in self.exchange.matched):
                    return None
        if any(policy.route_maps for policy in exports):
            return None
        return Echo(self.exchange, exports, marked)

    # The three stages

    def _install(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        if route not in rib.routes:
            rib.routes[route] = path
            self._work.append((self._in_rib, rib, route, path))

    def _in_rib(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        self._from_rib(rib, route, path)
        self._redistribute(rib, route, path)
        if route.protocol == "bgp" and not route.leaked:
            self._announce(rib, route, path)
        elif rib.underlay:
            self._share(rib, route, path)

    def _announce(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        if added(self._bgp[rib], route):
            self._work.append((self._in_bgp, rib, route, path))

    def _in_bgp(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        self.exchange.export(rib, route, path)
        self._from_bgp(rib, route, path)
        if rib in self._echoes:
            self._advertise(rib, route, path, imported=False)
        if route.targets:
            for taker, leaked, hop in self.leaks.by_carried_target(rib, route):
                self._take_into_bgp(taker, leaked, (hop, *path))
        if rib.underlay:
            self._share(rib, route, path)

    def _arrived(self, view: ImportedRoutes, route: RibRoute, path: Path) -> None:
        relays = self._relays[view].of(route) if view in self._relays else []
        if self._local_relays and isinstance(exporter := route.via[0], VrfRib):
            relays = list(dict.fromkeys((*relays, *self._local_relays.get((view, exporter.switch), ()))))
        for rib in relays:
            # A VTEP drops its own routes. In the underlay one may come back, changed, with `allowas-in`.
            if route.via != (rib,) or UNDERLAY_ROUTES in route.targets:
                self._work.append((self._imported, rib, route, path))
        if view in self._shared_leaks:
            for leak, leaked, way in self._shared_leaks.spread(view, route, path):
                take = self._take_into_bgp if leak.fact.announced else self._install
                take(leak.taker, leaked, way)
        for rib, astray, hop in self._misdelivery.astray(view, route):
            way = (hop, Hop("imported", rib.import_lines(route)), *path)
            self._install(rib, astray._replace(leaked=True), way)
            self._work.append((self._from_bgp, rib, astray, way))

    def _imported(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        if from_underlay := UNDERLAY_ROUTES in route.targets:
            route = route._replace(targets=route.targets - {UNDERLAY_ROUTES})
            path = (FROM_UNDERLAY, *path)
        else:
            path = (Hop("imported", rib.import_lines(route)), *path)
        if rib.view in self._shared_leaks:
            self._to_igp_neighbors(rib, route, path)
            self._aggregate(rib, route, path)
        else:
            self._from_rib(rib, route, path)
            self._from_bgp(rib, route, path)
        self._advertise(rib, route, path, imported=True)
        leaked_here = rib in self._local_gateways and _is_of_switch(route, rib.switch)
        if rib in self._gateways or leaked_here or (from_underlay and rib in self._underlay_gateways):
            # Gateways that each add a community would double the sets of them, one after another.
            marks = self._rewrites_on_export(rib)
            communities = None if marks and route.communities else route.communities
            self.exchange.export(rib, route._replace(sure=False, communities=communities), path)
        if rib in self._underlay_gateways and not from_underlay:
            self._share(rib, route, path)

    def _rewrites_on_export(self, rib: VrfRib) -> bool:
        for policy, _ in self.exchange.exports[rib]:
            if any(route_map.rewrites for route_map in policy.route_maps):
                return True
        return False

    # The ways onward

    def _from_rib(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        if rib in self.leaks.of_rib:
            for taker, leaked, hop in self.leaks.from_rib(rib, route):
                self._install(taker, leaked, (hop, *path))
        if rib in self._adjacent:
            self._to_igp_neighbors(rib, route, path)

    def _to_igp_neighbors(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        learned = RibRoute(route.span, "igp", (rib,), route.origin, False)
        for near, far in self._adjacent.get(rib, ()):
            neighbor = self._ribs.of(far)
            if route.via != (neighbor,) and learned not in neighbor.routes:
                lines = [end.switch.cite(end.interface, f.IgpAdjacency(end.name)) for end in (far, near)]
                self._install(neighbor, learned, (Hop("learned by an IGP", lines[0] + lines[1]), *path))

    def _from_bgp(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        if rib in self.leaks.of_bgp:
            for taker, leaked, hop in self.leaks.from_bgp(rib, route):
                self._take_into_bgp(taker, leaked, (hop, *path))
        if rib in self._aggregates:
            self._aggregate(rib, route, path)

    def _take_into_bgp(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        self._install(rib, route, path)
        # FRR exports no leaked EVPN route again, so nothing may rely on the copy.
        self._announce(rib, route._replace(sure=False), path)

    def _aggregate(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        """With `as-set`, an aggregate has the communities and targets of all the routes in it."""
        if not route.targets and route.communities == frozenset():
            return
        for fact in self._aggregates.get(rib, ()):
            if route.span.meet(or_longer(fact.prefix)):
                targets = route.targets | {INEXACT} if route.targets else route.targets
                communities = None if route.communities else route.communities
                for aggregate in originated(rib, fact, communities, targets):
                    self._announce(rib, aggregate, (Hop("aggregated", rib.switch.cite(fact)), *path))

    def _redistribute(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        for rule, hop in self._redistributes.get(rib, ()):
            applies = rule.protocol == route.protocol and rule.family in (None, route.span.prefix.family)
            # `redistribute bgp` is only for what was leaked in.
            if applies and (rule.leaked if route.leaked else route.protocol != "bgp"):
                for outcome in through(route, rib.filters.route_map(rule.route_map)):
                    self._announce(rib, route_of((outcome.span, "bgp", *outcome[2:])), (hop, *path))

    def _share(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        self.exchange.share_in_underlay(rib, route._replace(targets=route.targets | self._underlay_targets), path)

    def _hosts(self, rib: VrfRib, route: RibRoute, path: Path) -> None:
        """Pass on the routes to the hosts of a subnet.

        A type 2 route has the targets of the VLAN and of the VRF.
        """
        self._from_rib(rib, route, path)
        self._redistribute(rib, route, path)
        l2_vni = self._segments.l2_vnis.get(route.origin.node) if isinstance(route.origin, L3Interface) else None
        if rib.vni and l2_vni and l2_vni.exports:
            hop = Hop("exported as host routes", sum(l2_vni.exports.values(), ()))
            self.exchange.export_unfiltered(rib, route, frozenset(l2_vni.exports), (hop, *path))

    def _originate_defaults(self) -> None:
        for sender, receiver in self._peers.sessions:
            for default in _defaults(sender):
                if session := session_of(sender, receiver, default.span.prefix.family):
                    for learned in session.receive(default):
                        self._install(receiver.table, learned, (_learned(sender, receiver),))
        for speaker in self._peers.in_underlay:
            for default in _defaults(speaker):
                self._share(speaker.table, default, (Hop("announced", speaker.sources),))

    def _advertise(self, rib: VrfRib, route: RibRoute, path: Path, imported: bool) -> None:
        """Send a route to each BGP neighbour, even the one it came from, which may take it back with what was set."""
        # Routes that differ only in their next hops leave as one.
        seen = rib, route.span, route.origin, route.communities, route.targets, route.protocol == "bgp", imported
        if rib not in self._echoes or seen in self._advertised:
            return
        self._advertised.add(seen)
        for (session, echo), hop in self._sessions[rib, route.span.prefix.family].items():
            if not (imported and echo and echo.adds_nothing(route)):
                for learned in session.carry(route):
                    if self.exchange.blurs_communities and learned.communities is not None:
                        learned = learned._replace(communities=None)
                    self._install(session.receiver, learned, (hop, *path))


def _learned(sender: Speaker, receiver: Speaker) -> Hop:
    return Hop("learned over BGP", receiver.sources + sender.sources)


def _is_gateway(rib: VrfRib) -> bool:
    """A gateway announces what it imports again, and so does a VRF that joins EVPN to an MPLS VPN."""
    overlays = {target.overlay for target in rib.targets}
    reexports = any(not fact.local for fact in rib.switch.all(f.Reexport))
    return bool(overlays and reexports) or ("evpn" in overlays and len(overlays) > 1)


def _is_of_switch(route: RibRoute, switch: SwitchIndex) -> bool:
    return any(isinstance(step, VrfRib) and step.switch is switch for step in route.via)


def _defaults(speaker: Speaker) -> list[RibRoute]:
    """What `default-originate` sends. Its route map goes by other routes, so it may set whatever any clause sets."""
    if not speaker.neighbor.sends_default:
        return []
    rib, defaults = speaker.table, []
    targets = rib.filters.targets_set([*speaker.neighbor.default_maps, *(use.name for use in speaker.neighbor.filters)])
    for family in FAMILIES:
        if f"ipv{family}" in speaker.neighbor.families:
            defaults.append(RibRoute(exactly(EVERYTHING[family]), "bgp", (rib,), rib, False, None, targets))
    return defaults
