"""Prefixes that meet in one routing table or one DHCP server, and so must not overlap. Tenants that never meet may."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from fabric.errors import Problem
from fabric.intent.design import GATEWAY, RELAY_NETWORK
from fabric.intent.inventory import Inventory, Owner
from fabric.model.ip import Ip, Prefix
from fabric.model.prefix_index import PrefixIndex
from fabric.planes.ethernet.intent.layout import Layout
from fabric.planes.ethernet.intent.sharing import Layouts, Meeting
from fabric.yamlfile import Location


class Use(NamedTuple):
    """A prefix that a network has, or with `announced` one that its hosts may announce."""

    prefix: Prefix
    owner: Owner
    layout: Layout
    announced: bool = False

    @property
    def is_written(self) -> bool:
        spec = self.layout.spec
        return self.announced or self.prefix in (spec.ipv4, spec.ipv6, *self.layout.more_prefixes)

    @property
    def location(self) -> Location:
        if self.announced:
            return *self.layout.location, "host_bgp", "accept"
        key = "more_prefixes" if self.prefix in self.layout.more_prefixes else f"ipv{self.prefix.family}"
        return *self.layout.location, key

    def __str__(self) -> str:
        return f"{self.prefix} of {self.owner.name}'s network {self.layout.name}"


# By owner and network.
Subnets = Mapping[tuple[str, str], list[Prefix]]


class Overlaps:
    """Finds the overlaps among all that was allocated, pinned or accepted."""

    def __init__(
        self, inventory: Inventory, layouts: Layouts, subnets: Subnets, met: Mapping[str, list[Meeting]]
    ) -> None:
        self._inventory, self._layouts, self._subnets, self._met = inventory, layouts, subnets, met

    def _uses(self, owner: Owner, layouts: Iterable[Layout] | None = None) -> list[Use]:
        found: list[Use] = []
        chosen = self._layouts[owner.name] if layouts is None else layouts
        for layout in chosen:
            found += (Use(prefix, owner, layout) for prefix in self._subnets[owner.name, layout.name])
            if layout.kind != GATEWAY:
                found += (Use(prefix, owner, layout, True) for prefix in layout.accept)
        return found

    def problems(self) -> Iterator[Problem]:
        """Report each overlap once, at a line that pins one of the two."""
        places: dict[str, list[Use]] = defaultdict(list)
        for name, owner in self._inventory.owners.items():
            own = self._uses(owner)
            places[f"routed in {name}"] += own
            for other, _, theirs, _ in self._met[name]:
                places[f"routed in {name}"] += self._uses(other, None if other.is_service else theirs)
                if other.is_service:
                    # A service tells its users apart by prefix alone.
                    places[f"routed in {other.name}"] += (use for use in own if use.layout.kind != GATEWAY)
            for layout in self._layouts[name]:
                if layout.relay_owner:
                    places[f"served by the DHCP servers of {layout.relay_owner}"] += self._uses(owner, [layout])
            yield from self._of_peers(owner)
            yield from self._of_gateways(owner, own)
            yield from self._of_relays(owner, own)
        seen: set[object] = set()
        for place, uses in places.items():
            for one, another in _overlapping(uses):
                if (pair := frozenset((str(one), str(another)))) not in seen:
                    seen.add(pair)
                    yield _problem(one, another, "" if one.owner is another.owner else f", and both are {place}")

    def _of_peers(self, owner: Owner) -> Iterator[Problem]:
        """A VRF's filter knows its partners' routes by prefix, so none may have a prefix of another, shared or not."""
        met = self._met[owner.name]
        if len(met) < 2:
            return
        shared = [self._uses(meeting.other, meeting.theirs) for meeting in met]
        index = _index(shared)
        for meeting in (meeting for meeting in met if not meeting.other.is_service):
            layouts = [layout for layout in self._layouts[meeting.other.name] if layout not in meeting.theirs]
            unshared = self._uses(meeting.other, layouts)
            for position in sorted(set().union(*(index.overlapping(use.prefix) for use in unshared))):
                if met[position] is not meeting:
                    for one, another in _overlapping([*unshared, *shared[position]]):
                        if one.owner is not another.owner:
                            yield _problem(one, another, f", and {owner.name} shares with both")

    def _of_gateways(self, owner: Owner, own: list[Use]) -> Iterator[Problem]:
        """What lies behind a gateway may cover the tenant's own prefixes, which then win. It may not lie in them."""
        for gateway in self._layouts[owner.name]:
            if gateway.kind != GATEWAY:
                continue
            for prefix in (accepted for accepted in gateway.accept if accepted.length):
                inside = next((use for use in own if use.prefix.covers(prefix)), None)
                if inside:
                    cause, remedy = f"{prefix} lies in {inside}", "accept only what is behind the gateway"
                elif self._met[owner.name] and (foreign := self._foreign(owner, prefix)):
                    cause = f"{prefix} overlaps {foreign}, whose traffic it could draw from a service or a peer"
                    remedy = "list narrower prefixes, or accept the default route in its place"
                else:
                    continue
                yield owner.document.problem((*gateway.location, "accept"), f"{gateway.name}: {cause}", remedy)

    @cached_property
    def _all_owners(self) -> tuple[list[Owner], PrefixIndex]:
        owners = list(self._inventory.owners.values())
        return owners, _index(map(self._uses, owners))

    def _foreign(self, owner: Owner, prefix: Prefix) -> str | None:
        """Name something that overlaps a prefix, and that an owner's services and peers may route to another."""
        pool = self._inventory.settings.pools.addresses(prefix.family)
        if pool.covers(prefix) or prefix.covers(pool):
            return f"the ipv{prefix.family} pool"
        partners = {meeting.other.name for meeting in self._met[owner.name]}
        owners, index = self._all_owners
        for position in sorted(index.overlapping(prefix)):
            other = owners[position]
            near = {other.name, *(meeting.other.name for meeting in self._met[other.name])}
            of_partner = any(meeting.other is other for partner in partners for meeting in self._met[partner])
            if other is not owner and (of_partner or not near.isdisjoint(partners)):
                for use in self._uses(other):
                    if use.prefix.covers(prefix) or prefix.covers(use.prefix):
                        return str(use)
        return None

    def _of_relays(self, owner: Owner, own: list[Use]) -> Iterator[Problem]:
        """Report each DHCP server that the leaves would have no route to, or that would have none back."""
        for layout in self._layouts[owner.name]:
            for server in layout.dhcp_servers:
                if isinstance(server, Ip) and (error := self._why_unreached(owner, layout, server, own)):
                    yield owner.document.problem(
                        (*layout.location, "dhcp_relay"), f"{layout.name}: {error[0]}", error[1]
                    )

    def _why_unreached(self, owner: Owner, layout: Layout, server: Ip, own: list[Use]) -> tuple[str, str] | None:
        if layout.spec.subnet(server.family) is None:
            return f"{server} is a server for IPv{server.family}, which is off", "remove one of the two"
        holder = self._inventory.owners[layout.relay_owner]
        routed = [use for use in (own if holder is owner else self._uses(holder)) if use.layout.kind != "storage"]
        if any(use.prefix.holds(server) for use in routed):
            return None
        if holder is not owner:
            return f"{server} is not in {holder.name}, as the first server is", "relay to the servers of one VRF"
        for meeting in self._met[owner.name]:
            if any(use.prefix.holds(server) for use in self._uses(meeting.other, meeting.theirs)):
                return f"{server} is in {meeting.other.name}", "make it a service with `dhcp: true`, and give its name"
        behind = [gateway for gateway in self._layouts[owner.name] if _lies_behind(gateway, server)]
        if not behind:
            return f"{owner.name} has no route to {server}", "name a service with `dhcp: true`, or add a gateway to it"
        if not any(gateway.announce is None or RELAY_NETWORK in gateway.announce for gateway in behind):
            return f"{server} has no way back to the leaves", f"add {RELAY_NETWORK} to `announce` of {behind[0].name}"
        return None


def _lies_behind(gateway: Layout, address: Ip) -> bool:
    has_family = gateway.kind == GATEWAY and gateway.spec.subnet(address.family) is not None
    return has_family and any(prefix.holds(address) for prefix in gateway.accept)


def _index(lists: Iterable[list[Use]]) -> PrefixIndex:
    """Gives the position of each list that has a prefix."""
    entries: list[tuple[int, Prefix]] = []
    for position, uses in enumerate(lists):
        entries += ((position, use.prefix) for use in uses)
    return PrefixIndex(entries)


def _overlapping(uses: list[Use]) -> Iterator[tuple[Use, Use]]:
    """Pair each prefix with the widest that covers it. The one that a file pins comes first."""
    distinct = {(use.prefix, use.owner.name, use.layout.name, use.announced): use for use in uses}
    outer = None
    for _, use in sorted(distinct.items(), key=lambda item: item[0]):
        if outer is None or not outer.prefix.covers(use.prefix):
            outer = use
        elif not (use.announced and outer.announced and use.owner is outer.owner):
            yield (use, outer) if use.is_written or not outer.is_written else (outer, use)


def _problem(one: Use, other: Use, why: str) -> Problem:
    remedy = "list only prefixes that no network has" if one.announced else "pin another prefix, or none"
    return one.owner.document.problem(one.location, f"{one.prefix} overlaps {other}{why}", remedy)
