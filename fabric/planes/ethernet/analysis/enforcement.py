"""Segmentation inside a tenant: which packets pass between two host ports.

A packet meets the sender's inbound ACL, gets a group tag, meets the VRF's contracts between groups, and last the
receiver's outbound ACL. Each answer has two forms: what `may` pass under some reading of the configs, and what `must`
pass under all of them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.device import Source, Sources
from fabric.model.ip import Ip, Prefix
from fabric.model.packets import Interval
from fabric.planes.ethernet.analysis import first_match, headers
from fabric.planes.ethernet.analysis.headers import ANY_TAG, HeaderSpace
from fabric.planes.ethernet.analysis.switch import L3Interface, SwitchIndex
from fabric.planes.ethernet.analysis.tables import Ribs


class PortEndpoint(NamedTuple):
    """Some addresses behind a port, in one direction.

    `l3_interface` is the L3 interface that routes for them, and `vlan` is the VLAN that bridges them.
    """

    switch: SwitchIndex
    interface: str
    family: int
    direction: f.Direction
    addresses: Interval
    l3_interface: L3Interface | None
    vlan: int | None

    @property
    def vrf(self) -> str:
        """The VRF that routes for these addresses, or "" if none does."""
        return self.l3_interface.vrf if self.l3_interface else ""

    @property
    def address(self) -> Ip | None:
        """The endpoint's address, if it has just one."""
        first, last = self.addresses
        return Ip(self.family, first) if first == last else None


class Contracts(NamedTuple):
    """The contracts of one VRF, and whether it permits what none of them names."""

    permits: bool
    rules: frozenset[f.Contract]

    def between(self, sender: int, receiver: int, family: int) -> list[f.Contract]:
        """Return the contracts that apply from one group to another."""
        found = []
        for rule in self.rules:
            in_family = rule.flow is None or rule.flow.family == family
            if in_family and rule.sender in (None, sender) and rule.receiver in (None, receiver):
                found.append(rule)
        return sorted(found, key=repr)

    def passing(self, sender: int, receiver: int, family: int, must: bool) -> list[HeaderSpace]:
        """Return the packets that may pass from one group to another, or with `must` those that surely do.

        Neither which of a permit and a deny wins is relied on, nor that a deny holds inside a group.
        """
        whole = headers.whole(family)
        if sender == receiver and not must:
            return [whole]
        permits: list[HeaderSpace] = []
        denies: list[HeaderSpace] = []
        for rule in self.between(sender, receiver, family):
            if not rule.flow and rule.permit == must:
                continue
            matched = headers.of_flow(rule.flow) if rule.flow else whole
            if rule.permit:
                permits.append(matched)
            else:
                denies.append(matched)
        default = [whole] if self.permits or sender == receiver else []
        if must:
            return headers.without([*default, *permits], denies)
        return [*headers.without(default, denies), *permits]


class PortPolicy(NamedTuple):
    """What a switch does to the packets of one endpoint.

    It leaves the endpoint's address out, so that endpoints which are treated alike are looked at once.
    """

    may: tuple[HeaderSpace, ...]
    must: tuple[HeaderSpace, ...]
    # The mark that the port sets, and whether the tunnels of its VLAN and of its VRF, if it has them, take it along.
    mark: int = 0
    carried: tuple[bool, bool] = (True, True)
    # The groups that the VRF may put the address in.
    groups: frozenset[int] = frozenset()
    contracts: Contracts | None = None
    # A host on a routed port may get the VRF's own tag instead.
    fallback: frozenset[int] = frozenset()
    # The other groups that a selector on some other switch puts the address in.
    elsewhere: frozenset[int] = frozenset()


class Enforcement:
    """The filters of a fabric's host ports."""

    def __init__(self, ribs: Ribs) -> None:
        self._ribs = ribs
        self._indexes: dict[SwitchIndex, _Index] = {}

    def _index(self, switch: SwitchIndex) -> "_Index":
        if switch not in self._indexes:
            self._indexes[switch] = _Index(switch)
        return self._indexes[switch]

    @cached_property
    def _all_selectors(self) -> "_Selectors":
        return _Selectors(dict.fromkeys(rib.switch for rib in self._ribs.all))

    def rules(self, endpoint: PortEndpoint) -> list[f.AclRule]:
        """Return the rules of the ACL that is in force at an endpoint."""
        return self._ribs.acls[endpoint.switch.name].acl(endpoint.interface, endpoint.family, endpoint.direction)

    def rules_past_tunnels(self, endpoint: PortEndpoint) -> list[f.AclRule]:
        """Return the outbound rules, on the assumption that they see what leaves a tunnel."""
        return self._ribs.acls[endpoint.switch.name].past_tunnels(endpoint.interface, endpoint.family)

    def port_policy(self, endpoint: PortEndpoint) -> PortPolicy:
        """Return what the switch does to the packets of an endpoint."""
        index, vrf, facts = self._index(endpoint.switch), endpoint.vrf, endpoint.switch.device.facts
        mark, enforced = index.marks.get(endpoint.interface), index.enforced.get(vrf)
        bridged = endpoint.vlan is None or f.CarriesTags(f.Subject("vlan", str(endpoint.vlan))) in facts
        routed = endpoint.l3_interface is None or f.CarriesTags(f.Subject("vrf", vrf)) in facts
        return PortPolicy(
            may=self._passing(endpoint, must=False),
            must=self._passing(endpoint, must=True),
            mark=mark.tag if mark else 0,
            carried=(bridged, routed),
            groups=frozenset(fact.tag for fact in self._classes(endpoint)),
            contracts=index.contracts.get(vrf),
            fallback=frozenset([enforced.tag] if enforced and endpoint.vlan is None else ()),
            elsewhere=frozenset(selector.tag for selector in self._rivals(endpoint)),
        )

    def admitting(self, endpoint: PortEndpoint, unlisted: list[Interval], past_tunnels: bool) -> PortPolicy:
        """Return what may leave by a port for addresses that no host is known to have. See `Acls.past_tunnels`."""
        rules = self.rules_past_tunnels(endpoint) if past_tunnels else self.rules(endpoint)
        passed = first_match.passing(rules, headers.whole(endpoint.family), must=False)
        may = tuple(space for space in passed if first_match.clipped(unlisted, space.destination))
        return self.port_policy(endpoint)._replace(may=may, must=())

    def groups_of(self, endpoint: PortEndpoint, addresses: list[Interval]) -> frozenset[int]:
        """Return every group that a VRF may put one of these addresses in, if it lay behind the port."""
        if endpoint.vrf not in self._index(endpoint.switch).enforced:
            return frozenset()
        # The group changes only where a selector begins or ends.
        edges = {first for first, _ in addresses}
        edges.update(self._all_selectors.edges[endpoint.vrf, endpoint.family])
        found: set[int] = set()
        for edge in edges:
            if first_match.clipped(addresses, (edge, edge)):
                single = endpoint._replace(addresses=(edge, edge))
                found.update(fact.tag for fact in (*self._classes(single), *self._rivals(single)))
        return frozenset(found)

    def _passing(self, endpoint: PortEndpoint, must: bool) -> tuple[HeaderSpace, ...]:
        whole, side = headers.whole(endpoint.family), "source" if endpoint.direction == "in" else "destination"
        passed = first_match.passing(self.rules(endpoint), whole._replace(**{side: endpoint.addresses}), must)
        if endpoint.address is None:
            return tuple(passed)
        # A single address is left out again, so that it does not tell endpoints apart.
        return tuple(space._replace(**{side: getattr(whole, side)}) for space in passed)

    def _classes(self, endpoint: PortEndpoint) -> Sequence[f.Selector | f.Enforced]:
        """Return the facts that put the endpoint's address in a group.

        A host on a VLAN that no selector names may be taken for what lies behind a route.
        """
        index, vrf, address = self._index(endpoint.switch), endpoint.vrf, endpoint.address
        if address is None:
            return []
        default = [index.enforced[vrf]] if vrf in index.enforced else []
        behind_route = index.selectors.longest(vrf, address, routes=True)
        if endpoint.vlan is None:
            return behind_route or default
        fallback: list[f.Selector | f.Enforced] = [*default, *behind_route]
        return index.selectors.longest(vrf, address, routes=False) or fallback

    def _rivals(self, endpoint: PortEndpoint) -> list[f.Selector]:
        """Selectors for another group, at least as long as the endpoint's own. A switch may go by its own selector."""
        own, address = self._classes(endpoint), endpoint.address
        if not own or address is None:
            return []
        length = max(fact.prefix.length if isinstance(fact, f.Selector) else 0 for fact in own)
        tags = {fact.tag for fact in own}
        found = self._all_selectors.holding(endpoint.vrf, address)
        return [selector for selector in found if selector.prefix.length >= length and selector.tag not in tags]

    def explain(self, endpoint: PortEndpoint, packet: HeaderSpace, far: PortPolicy | None) -> Iterator[Source]:
        """Yield the lines that decide about one packet here. `far` is the policy of the endpoint at the other end."""
        switch, own = endpoint.switch, self.port_policy(endpoint)
        yield from self._explain_acl(endpoint, packet, bool(own.mark or (far and far.mark)))
        mark = self._index(switch).marks.get(endpoint.interface) if endpoint.direction == "in" else None
        yield from switch.cite(mark, *self._classes(endpoint))
        for selector in self._rivals(endpoint):
            yield from self._all_selectors.lines[selector]
        if far and (own.mark or far.mark) and not all(own.carried):
            yield switch.device.absence(f"a tunnel of {endpoint.interface} carries no tags")
        if endpoint.l3_interface and far and (own.groups or far.groups):
            yield from self._explain_contracts(endpoint, packet, own, far)

    def _explain_acl(self, endpoint: PortEndpoint, packet: HeaderSpace, marked: bool) -> Iterator[Source]:
        switch, interface, family, direction = endpoint[:4]
        acls = self._ribs.acls[switch.name]
        binding = acls.bindings.get((interface, family, direction))
        if binding is None:
            if direction == "in" or marked:
                yield switch.device.absence(f"{interface} has no IPv{family} ACL {direction}bound")
            return
        yield from switch.cite(binding)
        if doubt := acls.doubt(binding):
            yield switch.device.absence(f"{binding.name} is not relied on, as {doubt}")
        matching = (rule for rule in self.rules(endpoint) if rule.name and headers.of_flow(rule.widest).meet(packet))
        yield from switch.cite(next(matching, None)) or [switch.device.absence(f"no rule of {binding.name} matches")]

    def _explain_contracts(
        self, endpoint: PortEndpoint, packet: HeaderSpace, own: PortPolicy, far: PortPolicy
    ) -> Iterator[Source]:
        switch = endpoint.switch
        if own.contracts is None:
            yield switch.device.absence(f"VRF {endpoint.vrf} enforces no groups")
            return
        yield from switch.cite(self._index(switch).enforced[endpoint.vrf])
        sender, receiver = (own, far) if endpoint.direction == "in" else (far, own)
        for tags in product(sender.groups, receiver.groups):
            for contract in own.contracts.between(*tags, endpoint.family):
                if contract.flow is None or headers.of_flow(contract.flow).meet(packet):
                    yield from switch.cite(contract)


def between(sender: PortPolicy, receiver: PortPolicy, family: int, bridged: bool, must: bool) -> list[HeaderSpace]:
    """Return what may pass from one endpoint to the other, or what `must`. They may be on one switch or on two."""
    sent, admitted = (sender.must, receiver.must) if must else (sender.may, receiver.may)
    in_vlan, in_vrf = (near and far for near, far in zip(sender.carried, receiver.carried, strict=True))
    # A host can also hand its gateway what is for its own VLAN.
    carried = (in_vlan and (must or in_vrf)) if bridged else in_vrf
    readings = [_with_mark(admitted, mark) for mark in {sender.mark, sender.mark if carried else 0}]
    passed = headers.both(_with_mark(sent, sender.mark), _combine(readings, must))
    if not (sender.contracts and receiver.contracts and receiver.groups and sender.groups):
        return passed
    # A contract is applied on the sender's switch if that knows the receiver's group, and else on the receiver's.
    cases = product({sender.contracts, receiver.contracts}, _tag_pairs(sender, receiver, must))
    return headers.both(passed, _combine([contracts.passing(*tags, family, must) for contracts, tags in cases], must))


def _tag_pairs(sender: PortPolicy, receiver: PortPolicy, must: bool) -> set[tuple[int, int]]:
    if must:
        return set(product(sender.groups, receiver.groups))
    senders, receivers = sender.groups | sender.fallback, receiver.groups | receiver.fallback
    return {*product(senders, receivers | receiver.elsewhere), *product(sender.elsewhere, receivers)}


def _with_mark(spaces: tuple[HeaderSpace, ...], mark: int) -> list[HeaderSpace]:
    return [space._replace(tag=ANY_TAG) for space in spaces if space.tag[0] <= mark <= space.tag[1]]


def _combine(readings: list[list[HeaderSpace]], must: bool) -> list[HeaderSpace]:
    """What passes in every reading, or in some."""
    found = readings[0]
    for reading in readings[1:]:
        found = headers.both(found, reading) if must else [*found, *reading]
    return sorted(found)


class _Selectors:
    """The selectors of some switches, by the addresses that they hold."""

    def __init__(self, switches: Iterable[SwitchIndex]) -> None:
        self.lines: dict[f.Selector, Sources] = {}
        for switch in switches:
            for selector in switch.all(f.Selector):
                self.lines[selector] = switch.cite(selector)
        self._lengths: dict[tuple[str, int], set[int]] = defaultdict(set)
        self._by_prefix: dict[tuple[str, Prefix], list[f.Selector]] = defaultdict(list)
        self.edges: dict[tuple[str, int], set[int]] = defaultdict(set)
        for selector in self.lines:
            self.edges[selector.vrf, selector.prefix.family] |= {selector.prefix.first, selector.prefix.last + 1}
            self._lengths[selector.vrf, selector.prefix.family].add(selector.prefix.length)
            self._by_prefix[selector.vrf, selector.prefix].append(selector)

    def holding(self, vrf: str, address: Ip) -> Iterator[f.Selector]:
        """Yield the selectors whose prefix holds an address, the longest first."""
        for length in sorted(self._lengths.get((vrf, address.family), ()), reverse=True):
            yield from self._by_prefix.get((vrf, address.subnet(length)), ())

    def longest(self, vrf: str, address: Ip, routes: bool) -> list[f.Selector]:
        found = [selector for selector in self.holding(vrf, address) if selector.routes == routes]
        return [selector for selector in found if selector.prefix == found[0].prefix]


class _Index:
    """One switch's tags, selectors and contracts, by interface and by VRF."""

    def __init__(self, switch: SwitchIndex) -> None:
        self.marks = {fact.interface: fact for fact in switch.all(f.Tagged)}
        self.enforced = {fact.vrf: fact for fact in switch.all(f.Enforced)}
        self.selectors = _Selectors([switch])
        rules: dict[str, list[f.Contract]] = defaultdict(list)
        for contract in switch.all(f.Contract):
            rules[contract.vrf].append(contract)
        self.contracts = {vrf: Contracts(fact.permits, frozenset(rules[vrf])) for vrf, fact in self.enforced.items()}
