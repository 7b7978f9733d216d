"""The FIB: longest prefix match, for a whole range of addresses at a time.

Only a route that is surely installed hides a shorter one. Where the longer route is in doubt, both may forward.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from fabric.model.ip import Prefix
from fabric.model.quick import from_fields
from fabric.planes.ethernet.analysis.tables import RibRoute

_PAST_ANY_LENGTH = 129


class Piece(NamedTuple):
    """Addresses that the same routes may serve."""

    first: int
    last: int
    routes: tuple[RibRoute, ...]
    # The longest route that is surely there. Nothing shorter can win, and nothing else hides a route.
    best: RibRoute | None
    shortest: int


_piece = from_fields(Piece)
# The first and last address of a part of a piece, and the piece.
Part = tuple[int, int, Piece]


class Fib:
    """The routes of one family, cut into ranges of addresses that do not overlap."""

    def __init__(self, routes: Iterable[RibRoute], family: int) -> None:
        by_prefix: dict[Prefix, list[RibRoute]] = defaultdict(list)
        for route in routes:
            if (prefix := route.span.prefix).family == family:
                by_prefix[prefix].append(route)
        self._pieces: list[Piece] = []
        # Prefixes nest, so a stack of those that are open gives the pieces in order.
        stack: list[Piece] = []
        cursor = 0
        for prefix in sorted(by_prefix):
            cursor = self._close(stack, cursor, prefix.first)
            stack.append(_narrow(stack[-1] if stack else None, prefix, by_prefix[prefix]))
        if stack:
            self._close(stack, cursor, stack[0].last + 1)
        self._lasts = [piece.last for piece in self._pieces]

    def _close(self, stack: list[Piece], cursor: int, before: int) -> int:
        """Add the pieces from `cursor` up to `before`, and pop the prefixes that end there. Return the new cursor."""
        while stack:
            top = stack[-1]
            last = top.last if top.last < before else before - 1
            if cursor <= last:
                whole = cursor == top.first and last == top.last
                self._pieces.append(top if whole else Piece(cursor, last, top.routes, top.best, top.shortest))
                cursor = last + 1
            if top.last >= before:
                break
            stack.pop()
        return before

    def within(self, first: int, last: int) -> list[Part]:
        """Return the first and last address of each part of a range that has routes, with its piece."""
        found = []
        for index in range(bisect_left(self._lasts, first), len(self._lasts)):
            piece = self._pieces[index]
            start, end = piece.first, piece.last
            if start > last:
                break
            # This runs for every lookup, and `max` and `min` are slower.
            found.append((start if start > first else first, end if end < last else last, piece))
        return found

    def has_shorter(self, first: int, last: int, length: int) -> bool:
        """Whether a route shorter than `length` may serve some of a range."""
        for index in range(bisect_left(self._lasts, first), len(self._lasts)):
            piece = self._pieces[index]
            if piece.first > last:
                break
            if piece.shortest < length:
                return True
        return False

    def overlaps(self, other: "Fib") -> bool:
        """Whether both have routes for some address."""
        fewer, more = sorted((self, other), key=lambda fib: len(fib._pieces))
        return any(more.has_shorter(piece.first, piece.last, _PAST_ANY_LENGTH) for piece in fewer._pieces)

    @property
    def hull(self) -> tuple[int, int]:
        """The first and the last address that has a route. There must be one."""
        return self._pieces[0].first, self._lasts[-1]

    @cached_property
    def _longest_sure(self) -> int:
        return max((piece.best.span.longest for piece in self._pieces if piece.best), default=0)

    def hide(self, parts: Iterable[Part]) -> Iterator[Part]:
        """Yield the parts of another FIB, without the routes that are shorter than a sure one of this FIB."""
        for first, last, piece in parts:
            if self._longest_sure > piece.shortest:
                for start, end, over in self.within(first, last):
                    if over.best and (floor := over.best.span.longest) > piece.shortest:
                        if first < start:
                            yield first, start - 1, piece
                        left = tuple(route for route in piece.routes if route.span.longest >= floor)
                        yield start, end, piece._replace(routes=left)
                        first = end + 1
            if first <= last:
                yield first, last, piece

    def not_hidden(self, first: int, last: int, length: int) -> Iterator[tuple[int, int]]:
        """Yield the parts of a range where this FIB has no sure route longer than `length`."""
        for start, end, piece in self.within(first, last):
            if piece.best and piece.best.span.longest > length:
                if first < start:
                    yield first, start - 1
                first = end + 1
        if first <= last:
            yield first, last


def _narrow(outer: Piece | None, prefix: Prefix, routes: list[RibRoute]) -> Piece:
    """Return the piece for a prefix, given the piece of the prefix around it."""
    if outer is None and len(routes) == 1:
        (route,) = routes
        only = route if route.sure and route.span.exact else None
        return _piece((prefix.first, prefix.last, (route,), only, route.span.longest))
    certain = [route for route in routes if route.sure and route.span.exact]
    best = outer.best if outer else None
    if certain:
        best = max(certain, key=lambda route: route.preferred)
    floor = best.span.longest if best else 0
    winners = tuple(routes)
    if outer:
        winners += tuple([route for route in outer.routes if route.span.longest >= floor])
    return Piece(prefix.first, prefix.last, winners, best, min([route.span.longest for route in winners]))
