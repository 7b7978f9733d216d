"""The tables of a view that do more with an imported route than hold it, found without asking each one."""

from collections import defaultdict
from collections.abc import Iterable

from fabric.analysis.policy import Targets
from fabric.analysis.tables import Table


class Relays:
    """Tables that pass on what they import."""

    def __init__(self) -> None:
        self._count = 0
        self._groups: dict[Targets | None, list[tuple[int, Table]]] = defaultdict(list)
        self._found: dict[Targets, list[Table]] = {}

    def add(self, table: Table, idle_with: Targets | None) -> None:
        """The table has nothing to do for a route that has all of `idle_with`."""
        self._groups[idle_with].append((self._count, table))
        self._count += 1

    def of(self, targets: Targets) -> list[Table]:
        """Those that may act on a route with these targets, in the order in which they were added."""
        if targets not in self._found:
            busy = (members for idle, members in self._groups.items() if idle is None or not idle <= targets)
            self._found[targets] = [table for _, table in sorted(x for members in busy for x in members)]
        return self._found[targets]


class Keepers:
    """Tables that tunnel with their own VNI, whichever the route names."""

    def __init__(self) -> None:
        self._by_vni: dict[int, tuple[int, list[Table]]] = {}

    def add(self, table: Table, vni: int) -> None:
        self._by_vni.setdefault(vni, (len(self._by_vni), []))[1].append(table)

    def among(self, vnis: Iterable[int]) -> list[tuple[int, list[Table]]]:
        """The tables for each of these VNIs that has any, in the order in which they were added."""
        return [(x, self._by_vni[x][1]) for x in sorted(self._by_vni.keys() & vnis, key=lambda x: self._by_vni[x][0])]
