"""IP forwarding, hop by hop, for whole ranges of destinations at a time.

Packets enter a VRF at an L3 interface, pass its inbound ACL, and follow the longest match among the VRF's own and
imported routes, until they leave by an L3 interface or an exit. Routes that were read from a switch are followed as
well as those that its config predicts.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from fabric.analysis.search import Hop, Path, ReachabilitySearch
from fabric.model.packets import Interval
from fabric.model.quick import from_fields
from fabric.planes.ethernet.analysis.acls import whole_family
from fabric.planes.ethernet.analysis.fib import Fib, Part, Piece
from fabric.planes.ethernet.analysis.own_vni import fixed_vni, usable_routes
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.analysis.tables import (
    Exit,
    ImportedRoutes,
    LeakedRoutes,
    Outside,
    Recursive,
    RibRoute,
    Ribs,
    VrfRib,
)

# A RIB's FIB has a copy of each table of leaked routes that is no longer than this.
MOST_COPIED = 16


class PacketRange(NamedTuple):
    """Packets for a range of addresses, at one place on their way.

    At an L3 interface they leave the switch, and at a view the routes shorter than `floor` lose.

    At an `Outside` they leave by each of its exits, which get no state of their own.
    """

    at: VrfRib | ImportedRoutes | L3Interface | Exit | Outside | Recursive
    first: int
    last: int
    floor: int = 0


_packets = from_fields(PacketRange)
# A RIB, or its view, had this route for the packets.
Choice = tuple[VrfRib | ImportedRoutes, RibRoute]
# Packets start at an L3 interface, pass from a RIB into its view, or follow a route.
Why = L3Interface | VrfRib | Choice
Steps = list[tuple[PacketRange, Why]]


class Forwarding:
    """The data plane of the fabric, for one address family."""

    def __init__(self, ribs: Ribs, family: int) -> None:
        self._ribs = ribs
        self.family = family
        self._fibs: dict[VrfRib | ImportedRoutes, Fib] = {}
        self._live_fibs: dict[VrfRib, Fib] = {}
        self._views: dict[VrfRib, ImportedRoutes] = {}
        self._apart: dict[VrfRib, list[LeakedRoutes]] = {}
        self._overlap = cache(Fib.overlaps)
        self._views_by_vni: dict[tuple[ImportedRoutes, int], ImportedRoutes] = {}

    def send(
        self, senders: Iterable[tuple[L3Interface, int, Interval]], sure: bool = False, past_ports: bool = False
    ) -> ReachabilitySearch[PacketRange, Why]:
        """Follow the packets that hosts hand to these L3 interfaces. With `sure`, only by what must work.

        With `past_ports` they are taken to have passed the ACL of a routed port.
        """
        seeds: list[tuple[PacketRange, int, Why]] = []
        for l3_interface, mask, destinations in senders:
            rib = self._ribs.of(l3_interface)
            if past_ports and l3_interface.node.kind == "wire":
                admitted = [destinations]
            else:
                admitted = rib.acls.passing(l3_interface.name, self.family, "in", destinations, sure)
            for passing in admitted:
                seeds.append((_packets((rib, *passing, 0)), mask, l3_interface))
        # A RIB that a sender hands every address has nothing new to do when some of them come back to it.
        everything, unlimited = whole_family(self.family), defaultdict[object, int](int)
        for packets, mask, _ in seeds:
            if packets[1:3] == everything:
                unlimited[packets.at] |= mask

        def covered(packets: PacketRange) -> int:
            mask = unlimited.get(packets.at, 0)
            return mask if mask and packets[1:3] != everything else 0

        return ReachabilitySearch[PacketRange, Why](seeds, partial(self._step, sure), covered if unlimited else None)

    def _fib(self, holder: VrfRib | ImportedRoutes) -> Fib:
        if (fib := self._fibs.get(holder)) is None:
            routes: Iterable[RibRoute] = holder.routes
            if isinstance(holder, VrfRib) and holder.leaked:
                routes = _with_leaked(holder, self.family, set(self._tables_apart(holder)))
            fib = self._fibs[holder] = Fib(_bundled(routes, self.family), self.family)
        return fib

    def _tables_apart(self, rib: VrfRib) -> list[LeakedRoutes]:
        """The RIB's long tables of leaked routes that overlap no other, nor its view, and so need no copy."""
        if rib not in self._apart:
            long = (table for table in rib.leaked if len(table.routes) > MOST_COPIED)
            fibs = {table: self._fib(table) for table in long if table.family == self.family}
            copied = {table for table, fib in fibs.items() if rib.view and self._overlap(fib, self._fib(rib.view))}
            before: list[LeakedRoutes] = []
            for table in sorted(fibs, key=lambda table: fibs[table].hull):
                before = [other for other in before if fibs[other].hull[1] >= fibs[table].hull[0]]
                if table in copied or any(self._overlap(fibs[table], fibs[other]) for other in before):
                    copied.add(table)
                else:
                    before.append(table)
            self._apart[rib] = [table for table in fibs if table not in copied]
        return self._apart[rib]

    def _view(self, rib: VrfRib) -> ImportedRoutes | None:
        """The imported routes that the RIB can forward by."""
        if rib.view is None:
            return None
        if rib not in self._views:
            view, vni = rib.view, fixed_vni(rib)
            if vni is not None:
                if (view, vni) not in self._views_by_vni:
                    self._views_by_vni[view, vni] = usable_routes(view, vni)
                view = self._views_by_vni[view, vni]
            self._views[rib] = view
        return self._views[rib]

    def _step(self, sure: bool, packets: PacketRange) -> Steps:
        """Return where packets go next, each with the reason."""
        at, first, last, floor = packets
        steps: Steps = []
        if isinstance(at, VrfRib):
            if self.family in at.forwards:
                self._look_up(steps, at, first, last, sure)
                if at.live and not sure:
                    self._look_up_live(steps, at, first, last)
        elif isinstance(at, ImportedRoutes):
            for start, end, piece in self._fib(at).within(first, last):
                for route in piece.routes:
                    if route.span.longest >= floor and (route.sure or not sure):
                        self._follow(steps, at, route, start, end, sure)
        elif isinstance(at, Recursive) and not sure:
            for holder, route in self._resolve(at):
                self._follow(steps, holder, route, first, last, sure)
        return steps

    def _resolve(self, recursive: Recursive) -> list[Choice]:
        """Return the routes by which a recursive next hop may be reached."""
        rib, (family, value) = recursive
        view = self._view(rib)
        holders: list[VrfRib | ImportedRoutes] = [rib, view] if view else [rib]
        # An IPv4 route may have an IPv6 next hop.
        if family == self.family:
            fibs = [(holder, self._fib(holder)) for holder in holders]
            fibs += ((rib, self._fib(table)) for table in self._tables_apart(rib))
        else:
            fibs = [(rib, Fib(_with_leaked(rib, family), family))]
            fibs += [(view, Fib(view.routes, family))] if view else []
        pieces: list[tuple[VrfRib | ImportedRoutes, Piece]] = []
        for holder, fib in fibs:
            pieces += [(holder, piece) for _, _, piece in fib.within(value, value)]
        floor = max((piece.best.span.longest for _, piece in pieces if piece.best), default=0)
        choices: list[Choice] = []
        for holder, piece in pieces:
            choices += [(holder, route) for route in piece.routes if route.span.longest >= floor]
        return choices

    def _look_up(self, steps: Steps, rib: VrfRib, first: int, last: int, sure: bool) -> None:
        """Follow the RIB's own routes, and hand the range on to its imported routes wherever those may win."""
        view = self._view(rib) if not sure or rib.tunnels else None
        imported = self._fib(view) if view else None
        # From here on, no route of the RIB's own has hidden anything in the view.
        unhindered = first
        own = self._fib(rib).within(first, last)
        if rib.leaked:
            own = self._look_up_leaked(steps, rib, own, first, last)
        for start, end, piece in own:
            for route in piece.routes:
                if sure and not route.sure:
                    continue
                if imported and route.protocol != "connected":
                    for part in imported.not_hidden(start, end, route.span.longest):
                        self._follow(steps, rib, route, *part, sure)
                else:
                    self._follow(steps, rib, route, start, end, sure)
            if view and imported and (floor := _floor(piece)) and imported.has_shorter(start, end, floor):
                if unhindered < start:
                    steps.append((_packets((view, unhindered, start - 1, 0)), rib))
                steps.append((_packets((view, start, end, floor)), rib))
                unhindered = end + 1
        if view and unhindered <= last:
            steps.append((_packets((view, unhindered, last, 0)), rib))

    def _look_up_leaked(self, steps: Steps, rib: VrfRib, own: list[Part], first: int, last: int) -> list[Part]:
        """Hand the range on to each table that the RIB shares, and return what those leave of the RIB's own routes."""
        left = own
        for table in self._tables_apart(rib):
            fib, unhindered = self._fib(table), first
            if fib.hull[0] > last or fib.hull[1] < first:
                continue
            for start, end, piece in own:
                if piece.best and fib.has_shorter(start, end, floor := piece.best.span.longest):
                    if unhindered < start:
                        steps.append((_packets((table, unhindered, start - 1, 0)), rib))
                    steps.append((_packets((table, start, end, floor)), rib))
                    unhindered = end + 1
            if unhindered <= last:
                steps.append((_packets((table, unhindered, last, 0)), rib))
            left = list(fib.hide(left))
        return left

    def _look_up_live(self, steps: Steps, rib: VrfRib, first: int, last: int) -> None:
        if rib not in self._live_fibs:
            self._live_fibs[rib] = Fib(rib.live, self.family)
        for start, end, piece in self._live_fibs[rib].within(first, last):
            for route in piece.routes:
                self._follow(steps, rib, route, start, end, sure=False)

    def _follow(
        self, steps: Steps, holder: VrfRib | ImportedRoutes, route: RibRoute, first: int, last: int, sure: bool
    ) -> None:
        choice = holder, route
        for target in route.via:
            if isinstance(target, L3Interface) and (acls := self._ribs.acls[target.switch.name]).bindings:
                for passing in acls.passing(target.name, self.family, "out", (first, last), sure):
                    steps.append((PacketRange(target, *passing), choice))
            else:
                steps.append((_packets((target, first, last, 0)), choice))


def _with_leaked(rib: VrfRib, family: int, but: Container[LeakedRoutes] = ()) -> Iterable[RibRoute]:
    """The RIB's own routes, and those of the tables that it shares."""
    tables = (table.routes for table in rib.leaked if table.family == family and table not in but)
    return dict.fromkeys(chain(rib.routes, *tables))


def _bundled(routes: Iterable[RibRoute], family: int) -> Iterator[RibRoute]:
    """Each unseen peer may announce anything. One route stands for all that differ only in their exit."""
    bundles: dict[RibRoute, Outside] = {}
    for route in routes:
        if route.span.prefix.family != family:
            continue
        if route.sure or len(route.via) != 1 or not isinstance(route.via[0], Exit):
            yield route
        else:
            bundles.setdefault(route._replace(via=()), Outside()).exits.append(route.via[0])
    yield from (route._replace(via=(outside,)) for route, outside in bundles.items())


def _floor(piece: Piece) -> int:
    """The length that an imported route needs to stand a chance against the RIB's own."""
    return piece.best.span.longest + piece.best.preferred if piece.best else 0


def explain(rib: VrfRib | None, holder: VrfRib | ImportedRoutes, route: RibRoute) -> Path:
    """Return the lines by which a RIB, itself or through its view, has a route."""
    if route.via and isinstance(bundle := route.via[0], Outside):
        route = route._replace(via=(bundle.exits[0],))
    if isinstance(holder, VrfRib):
        own = holder.live if route.protocol == "live" else holder.routes
        if route in own:
            return own[route]
        return next(table.path(holder, route) for table in holder.leaked if route in table.routes)
    if rib and isinstance(holder, LeakedRoutes):
        return holder.path(rib, route)
    lines = rib.import_lines(route) if rib else ()
    return (Hop("imported", lines), *holder.routes[route])


def describe(whys: Iterable[Why]) -> Path:
    """Turn the steps of a forwarding search into a path with its config lines."""
    path: Path = ()
    rib = None
    for why in whys:
        if isinstance(why, L3Interface):
            path += (Hop(f"into VRF {why.vrf}", why.sources),)
        elif isinstance(why, VrfRib):
            rib = why
        else:
            path += explain(rib, *why)
    return path
