"""What a BGP session between two RIBs of the snapshot makes of a route."""

from collections.abc import Iterator
from typing import NamedTuple

from fabric.planes.ethernet.analysis.exchange import one_by_one
from fabric.planes.ethernet.analysis.peers import Speaker
from fabric.planes.ethernet.analysis.policy import INEXACT, RouteMap
from fabric.planes.ethernet.analysis.tables import RibRoute, VrfRib, through


class Session(NamedTuple):
    """One direction of a session, in one family. Sessions that are equal carry the same routes."""

    sender: VrfRib
    receiver: VrfRib
    outward: tuple[RouteMap | None, ...]
    inward: tuple[RouteMap | None, ...]

    def carry(self, route: RibRoute) -> Iterator[RibRoute]:
        """Yield all that the receiver may learn of a route in the sender's BGP table."""
        for sent in through(route, *self.outward):
            yield from self.receive(sent)

    def receive(self, route: RibRoute) -> Iterator[RibRoute]:
        """Yield all that the receiver may learn of a route that is past the sender's filters."""
        # Communities and targets may or may not be sent.
        communities = None if route.communities else route.communities
        target_sets = one_by_one(route.targets | {INEXACT}) if route.targets else [route.targets]
        for targets in target_sets:
            learned = RibRoute(route.span, "bgp", (self.sender,), route.origin, False, communities, targets)
            yield from through(learned, *self.inward)


def session_of(sender: Speaker, receiver: Speaker, family: int) -> Session | None:
    """Return the session of two neighbours, if both have the family."""
    if f"ipv{family}" not in sender.neighbor.families & receiver.neighbor.families:
        return None
    outward = sender.table.session_filters(sender.neighbor, family, "out")
    inward = receiver.table.session_filters(receiver.neighbor, family, "in")
    return Session(sender.table, receiver.table, tuple(outward), tuple(inward))
