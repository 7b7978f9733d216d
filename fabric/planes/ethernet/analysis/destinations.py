"""Which addresses one party reaches of another, and which of its routes it holds. `reach` says only whether."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from fabric.analysis.search import Hop, Path, ReachabilitySearch, bits
from fabric.model.ip import Prefix
from fabric.model.packets import Interval
from fabric.planes.ethernet.analysis.forwarding import PacketRange, Why, describe
from fabric.planes.ethernet.analysis.reach import EthernetReach
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.analysis.tables import Exit, Outside


class Reached(NamedTuple):
    """A range of a receiver's addresses that a sender gets to, or has a route for."""

    sender: int
    receiver: int
    addresses: Interval
    path: Callable[[], Path]


class Destinations(EthernetReach):
    """The reach of a fabric, and in detail that of some pairs. `pairs` has the senders for each receiver."""

    def deliveries(self, family: int, pairs: Mapping[int, int]) -> Iterator[Reached]:
        """Yield the ranges that are delivered to a receiver's hosts, or leave by its exits."""
        if not pairs:
            return
        sent = self.network.forwarding[family].send(self._senders(family))
        for packets, senders in sent.reached.items():
            for sender, receiver in _among(pairs, senders, self._takers(packets)):
                path = partial(self._delivery_path, sent, packets, sender)
                yield Reached(sender, receiver, (packets.first, packets.last), path)

    def _takers(self, packets: PacketRange) -> int:
        if isinstance(packets.at, L3Interface):
            return self.hearers(packets.at.node)
        if isinstance(packets.at, Exit):
            return self.owners(packets.at.table)
        takers = 0
        if isinstance(packets.at, Outside):
            for way_out in packets.at.exits:
                takers |= self.owners(way_out.table)
        return takers

    def _delivery_path(self, sent: ReachabilitySearch[PacketRange, Why], packets: PacketRange, sender: int) -> Path:
        whys = sent.trace(packets, sender)
        start = self._from(sender, whys[0].node) if isinstance(whys[0], L3Interface) else ()
        return (*start, *describe(whys))

    def routes_held(self, family: int, pairs: Mapping[int, int]) -> Iterator[Reached]:
        """Yield the prefix of each route that a sender has to a receiver."""
        if not pairs:
            return
        for owners, ribs, holder, route in self._holdings():
            if (prefix := route.span.prefix).family == family:
                for sender, receiver in _among(pairs, owners, self._whose(route.origin)):
                    path = partial(self._holding_path, ribs, holder, route, sender, receiver)
                    yield Reached(sender, receiver, (prefix.first, prefix.last), path)
        yield from self._routes_from_outside(family, pairs)

    def _routes_from_outside(self, family: int, pairs: Mapping[int, int]) -> Iterator[Reached]:
        whose: dict[Prefix, int] = defaultdict(int)
        for rib in self.network.tables.all:
            for subnet, l3_interface in rib.subnets.items():
                whose[subnet] |= self._whose(l3_interface)
        for rib, prefix, source in self.network.live.from_outside:
            # Tenants may overlap, so a subnet that the RIB's own party has too shows nothing.
            if prefix.family == family and not whose[prefix] & self.owners(rib):
                path = partial(tuple, [Hop("in the routing table, from outside", (source,))])
                for sender, receiver in _among(pairs, self.owners(rib), whose[prefix]):
                    yield Reached(sender, receiver, (prefix.first, prefix.last), path)


def _among(pairs: Mapping[int, int], senders: int, receivers: int) -> Iterator[tuple[int, int]]:
    for receiver in bits(receivers):
        for sender in bits(senders & pairs.get(receiver, 0)):
            yield sender, receiver
