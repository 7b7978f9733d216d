"""Prefixes for a tenant's networks, where a config has only the addresses in them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from fabric.importer.segments import routable
from fabric.model.ip import BITS, Ip, Prefix

USUAL_LENGTH = {4: 24, 6: 64}


class TenantPrefixes:
    """The prefixes of one tenant, which may not overlap."""

    def __init__(self, known: Iterable[Prefix], in_use: list[Ip], named: Iterable[Prefix] = ()) -> None:
        """`in_use` has the addresses of all switches, sorted."""
        # What a service's filter lists for the tenant, and so must be given again.
        self.known = list(known)
        # Those and all that fabctl's other filters have of the tenant, the longest first.
        self.named = sorted({*self.known, *named}, key=lambda prefix: (-prefix.length, prefix))
        self._in_use = in_use
        self._taken: list[Prefix] = []

    def is_free(self, prefix: Prefix) -> bool:
        """Whether a network can have this prefix: it is routable, and overlaps none of the tenant's."""
        return routable(prefix) and not any(taken.covers(prefix) or prefix.covers(taken) for taken in self._taken)

    def take(self, prefixes: Iterable[Prefix]) -> None:
        """Record that these prefixes are now a network's."""
        self._taken += prefixes

    def name_of(self, address: Ip) -> Prefix | None:
        """Return the prefix of an address, if one of fabctl's filters has it."""
        return next((prefix for prefix in self.named if prefix.holds(address)), None)

    def around(self, addresses: list[Ip], others: list[Ip]) -> Prefix | None:
        """Find a free prefix that has these addresses and none of the others, with room to grow if no one uses it."""
        family, low, high = addresses[0].family, min(addresses), max(addresses)
        longest = min(BITS[family] - 1, BITS[family] - (low.value ^ high.value).bit_length())
        roomy = map(low.subnet, range(USUAL_LENGTH[family], longest))
        unused = (prefix for prefix in roomy if self._inside(prefix) == self._inside(low.subnet(longest)))
        for prefix in (*self.named, *unused, *map(low.subnet, range(longest, max(longest - 8, 0), -1))):
            # The first IPv6 pair holds the subnet's anycast address.
            fits = prefix.holds(low) and prefix.holds(high) and (family == 4 or low.value > prefix.first + 1)
            if fits and not any(map(prefix.holds, others)) and self.is_free(prefix):
                return prefix
        return None

    def _inside(self, prefix: Prefix) -> int:
        first, last = Ip(prefix.family, prefix.first), Ip(prefix.family, prefix.last)
        return bisect_right(self._in_use, last) - bisect_left(self._in_use, first)
