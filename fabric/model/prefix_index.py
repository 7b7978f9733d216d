"""A long list of prefixes, looked up by prefix instead of read from the top."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from fabric.model.ip import Ip, Prefix, Span


class PrefixIndex:
    """The positions at which prefixes stand in a list."""

    def __init__(self, entries: Iterable[tuple[int, Prefix]]) -> None:
        self._positions: dict[Prefix, list[int]] = defaultdict(list)
        for position, prefix in entries:
            self._positions[prefix].append(position)
        self._prefixes = sorted(self._positions)
        self._lengths = sorted({(prefix.family, prefix.length) for prefix in self._prefixes})

    def around(self, prefix: Prefix) -> list[Prefix]:
        """Return the listed prefixes that cover a prefix, the shortest first."""
        address, found = Ip(prefix.family, prefix.first), []
        for family, length in self._lengths:
            if family == prefix.family and length <= prefix.length and address.subnet(length) in self._positions:
                found.append(address.subnet(length))
        return found

    def inside(self, prefix: Prefix) -> list[Prefix]:
        """Return the listed prefixes that are longer than a prefix, and in it."""
        start = bisect_left(self._prefixes, (prefix.family, prefix.first, prefix.length + 1))
        return self._prefixes[start : bisect_left(self._prefixes, (prefix.family, prefix.last + 1, 0))]

    def overlapping(self, prefix: Prefix) -> set[int]:
        """Return the positions of the prefixes that have an address in common with this one."""
        return self._at((*self.around(prefix), *self.inside(prefix)))

    def meeting(self, span: Span) -> set[int]:
        """Return the positions of the prefixes that may cover a route of this span."""
        return self._at(self.around(span.prefix)) if span.exact else self.overlapping(span.prefix)

    def _at(self, prefixes: Iterable[Prefix]) -> set[int]:
        positions: set[int] = set()
        for prefix in prefixes:
            positions.update(self._positions[prefix])
        return positions
