"""EVPN sessions that rewrite the AS in route targets, as NX-OS does with `rewrite-evpn-rt-asn`.

Such a session puts its own AS in the place of its peer's, and keeps the number. Which sessions a route crosses is not
followed, so ASes that a chain of them joins form one group, and a target may take any AS of its group on the way.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from fabric.analysis.search import UnionFind
from fabric.model import facts as f
from fabric.model.device import Sources
from fabric.planes.ethernet.analysis.switch import SwitchIndex

# An AS of four bytes leaves no room for a VNI, so automatic targets have this in its place.
_AS_TRANS = 23456


class AsnRewrites:
    """Tells which route targets may become equal on their way. It is false in a fabric that rewrites none."""

    def __init__(self, switches: Collection[SwitchIndex]) -> None:
        groups: UnionFind[str] = UnionFind()
        # A session that rewrites each AS.
        self._lines: dict[str, Sources] = {}
        for switch in switches:
            for neighbor in switch.all(f.Neighbor):
                asns = _asns(neighbor, switch, switches) if neighbor.rewrites_asn else []
                for asn in asns:
                    groups.join(asn, asns[0])
                    self._lines.setdefault(asn, switch.cite(neighbor))
        self._group = {asn: groups.find(asn) for asn in self._lines}
        self._members: dict[str, list[str]] = defaultdict(list)
        for asn, group in self._group.items():
            self._members[group].append(asn)

    def __bool__(self) -> bool:
        return bool(self._group)

    def alias(self, target: str) -> str | None:
        """Return a name that targets share if one may become the other, or None for one that no session rewrites."""
        asn, _, number = target.partition(":")
        return f"(like {self._group[asn]}):{number}" if asn in self._group else None

    def by_alias(self, targets: Iterable[str]) -> dict[str, list[str]]:
        """Return those of the targets that may be rewritten, by their alias."""
        found: dict[str, list[str]] = {}
        if self._group:
            for target in sorted(targets):
                if alias := self.alias(target):
                    found.setdefault(alias, []).append(target)
        return found

    def forms(self, targets: Collection[str]) -> frozenset[str]:
        """Return the targets, and all that they may become or have been."""
        found = set(targets)
        for alike in self.by_alias(targets).values():
            asn, _, number = alike[0].partition(":")
            found.update(f"{other}:{number}" for other in self._members[self._group[asn]])
        return frozenset(found)

    def lines(self, target: str) -> Sources:
        """Return the lines of a session that rewrites this target's AS."""
        return self._lines[target.partition(":")[0]]


def _asns(neighbor: f.Neighbor, switch: SwitchIndex, switches: Collection[SwitchIndex]) -> list[str]:
    """The ASes at both ends of a session. A peer that may have any AS may have that of any switch."""
    remote = [neighbor.remote_as] if neighbor.remote_as else [other.asn for other in switches]
    asns = [asn for asn in (switch.asn, neighbor.local_as, *remote) if asn]
    if any(asn >= 2**16 for asn in asns):
        asns.append(_AS_TRANS)
    return [str(asn) for asn in asns]
