"""The tables of a view that do more with an imported route than hold it, found without asking each one."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from fabric.analysis.policy import Targets
from fabric.analysis.tables import Route, Table


class Echo(NamedTuple):
    """What becomes of an imported route that is advertised to a peer which imports it too, as MLAG peers do."""

    # Those that the peer exports it with.
    targets: Targets
    # Whether a map of the session sets communities.
    marked: bool
    # What the fabric's route maps go by. By that, one may take the copy and not the route.
    matched: frozenset[str]

    def adds_nothing(self, route: Route) -> bool:
        # A session may also drop communities. None stands for any already.
        if "community" in self.matched and route.communities is not None and (route.communities or self.marked):
            return False
        if "target" in self.matched and self.targets:
            return self.targets == route.targets
        return self.targets <= route.targets


class Relays:
    """Tables that pass on what they import."""

    def __init__(self) -> None:
        self._count = 0
        self._groups: dict[frozenset[Echo | None], list[tuple[int, Table]]] = defaultdict(list)
        self._found: dict[tuple[Targets, frozenset[str] | None], list[Table]] = {}

    def add(self, table: Table, echoes: Iterable[Echo | None]) -> None:
        """One for each way in which the table passes routes on, and None for a way that is no mere echo."""
        self._groups[frozenset(echoes)].append((self._count, table))
        self._count += 1

    def of(self, route: Route) -> list[Table]:
        """Those that may act on a route, in the order in which they were added."""
        key = route.targets, route.communities
        if key not in self._found:
            busy = (y for x, y in self._groups.items() if not all(echo and echo.adds_nothing(route) for echo in x))
            self._found[key] = [table for _, table in sorted(x for members in busy for x in members)]
        return self._found[key]


class Keepers:
    """Tables that tunnel with their own VNI, whichever the route names."""

    def __init__(self) -> None:
        self._by_vni: dict[int, tuple[int, list[Table]]] = {}

    def add(self, table: Table, vni: int) -> None:
        self._by_vni.setdefault(vni, (len(self._by_vni), []))[1].append(table)

    def among(self, vnis: Iterable[int]) -> list[tuple[int, list[Table]]]:
        """The tables for each of these VNIs that has any, in the order in which they were added."""
        return [(x, self._by_vni[x][1]) for x in sorted(self._by_vni.keys() & vnis, key=lambda x: self._by_vni[x][0])]
