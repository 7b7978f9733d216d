"""The parties: the tenants and services, the underlay, the unassigned hosts, and whatever is in an unknown port."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from fabric.analysis.search import bits
from fabric.model import facts as f
from fabric.model.text import natural

UNDERLAY = f.DEFAULT_VRF
# No tenant or VRF can have these names.
STRANGER = "(unknown port)"
UNASSIGNED = "(unassigned hosts)"
NO_TENANTS = ("", UNDERLAY, STRANGER, UNASSIGNED)


class Occupant(NamedTuple):
    """Whose a port is, and what to call it in a path."""

    party: str
    label: str
    # For each tag, or None for untagged frames: which of the party's services and peers may deliver there.
    open_to: tuple[tuple[int | None, frozenset[str] | None], ...] = ()
    # The tags on which it is declared to speak BGP, or to be a gateway.
    routes_on: frozenset[int | None] = frozenset()

    def open_at(self, tag: int | None) -> frozenset[str] | None:
        """Return who may deliver to a tag, or None for all. A tag that is not listed is as open as the whole port."""
        listed = dict(self.open_to)
        if tag in listed:
            return listed[tag]
        limits = [names for names in listed.values() if names is not None]
        return frozenset().union(*limits) if limits and len(limits) == len(listed) else None


@dataclass(slots=True)
class Parties:
    """All parties of one analysis. Each party is one bit, so that a set of them is an integer."""

    bit: dict[str, int] = field(default_factory=dict)
    _names: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in (UNDERLAY, STRANGER, UNASSIGNED):
            self.add(name)

    def add(self, name: str) -> int:
        """Return a party's bit, and give it one if it is new."""
        if name not in self.bit:
            self._names[len(self.bit) + 1] = name
            self.bit[name] = 1 << len(self.bit)
        return self.bit[name]

    def name(self, bit: int) -> str:
        """Return the name of the party that has this bit."""
        return self._names[bit.bit_length()]

    def names(self, mask: int) -> list[str]:
        """Return the names of a set of parties, in natural order."""
        return sorted(map(self.name, bits(mask)), key=natural)

    @property
    def tenants(self) -> int:
        """The bits of all parties but the underlay, unknown ports and unassigned hosts."""
        return (1 << len(self.bit)) - 1 & ~(self.bit[UNDERLAY] | self.bit[STRANGER] | self.bit[UNASSIGNED])


def parties_named(names: Iterable[str]) -> Parties:
    """Make the parties of an analysis from their names."""
    parties = Parties()
    for name in names:
        parties.add(name)
    return parties
