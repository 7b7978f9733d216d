"""One search for all senders at once.

Each sender is a bit of an integer. Senders that meet travel on together, so the cost grows with the
graph and not with the number of pairs.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from fabric.model.device import Sources

State = TypeVar("State", bound=Hashable)
Why = TypeVar("Why")


class Hop(NamedTuple):
    """A step of a path, and the lines that make it possible."""

    note: str
    sources: Sources


Path = tuple[Hop, ...]


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest
        mask ^= lowest


class Spread(Generic[State, Why]):
    def __init__(
        self, seeds: Iterable[tuple[State, int, Why]], step: Callable[[State], Iterable[tuple[State, Why]]]
    ) -> None:
        self.reached: dict[State, int] = {}
        self._arrivals: dict[State, list[tuple[int, State | None, Why]]] = {}
        reached, arrivals = self.reached, self._arrivals
        waiting: dict[State, int] = {}
        queue: deque[State] = deque()

        def arrive(state: State, mask: int, previous: State | None, why: Why) -> None:
            known = reached.get(state, 0)
            if new := mask & ~known if known else mask:
                reached[state] = known | new if known else new
                arrivals.setdefault(state, []).append((new, previous, why))
                if state in waiting:
                    waiting[state] |= new
                else:
                    waiting[state] = new
                    queue.append(state)

        for state, mask, why in seeds:
            arrive(state, mask, None, why)
        while queue:
            state = queue.popleft()
            mask = waiting.pop(state)
            for following, why in step(state):
                arrive(following, mask, state, why)

    def trace(self, state: State, bit: int) -> list[Why]:
        """The reasons by which one sender got to a state, from its seed on."""
        whys = []
        at: State | None = state
        while at is not None:
            _, at, why = next(arrival for arrival in self._arrivals[at] if arrival[0] & bit)
            whys.append(why)
        return whys[::-1]


class Groups(Generic[State]):
    """Disjoint sets."""

    def __init__(self) -> None:
        self._parent: dict[State, State] = {}

    def find(self, member: State) -> State:
        parent = self._parent
        while (above := parent.get(member, member)) != member:
            parent[member] = parent.get(above, above)
            member = above
        return member

    def join(self, one: State, other: State) -> None:
        self._parent[self.find(one)] = self.find(other)
