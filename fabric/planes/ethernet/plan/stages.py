"""Splitting one device's change in two: first all that takes away, then all that gives."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.model.ip import Span
from fabric.model.packets import Flow
from fabric.planes.ethernet.compile.layer import parked
from fabric.planes.ethernet.compile.sharing import is_partners_list
from fabric.planes.ethernet.plan import acls
from fabric.platforms.common.stepwise import Unfinished

# These grant nothing by themselves, and are replaced in one go or handled on their own below.
_NO_GRANT = (f.Mtu, f.PortMtu, f.RouteDistinguisher, f.FilterRule, f.Switchport, f.RoutedPort, f.Tagged, f.CarriesTags)
_ROUTE_FILTERS = (f.PrefixRule, f.CommunityRule, f.Clause)


def after_taking(current: Facts, final: Facts, parking_vlan: int) -> Facts:
    """Return a switch's state between the stages. It grants only what both the current and the final state grant."""
    gone = [fact for fact in current if fact not in final]
    new = [fact for fact in final if fact not in current]
    between = dict(current)

    def replace(old: Iterable[f.Fact], fresh: Iterable[f.Fact] = ()) -> None:
        for fact in old:
            between.pop(fact, None)
        between.update(dict.fromkeys(fresh, ()))

    vanishing = {fact.subject for fact in gone if isinstance(fact, f.Interface | f.Vlan | f.Vrf)}
    # Where groups end, all that they let pass stays allowed.
    freed = {fact.subject for fact in gone if isinstance(fact, f.Enforced)}
    freed -= {fact.subject for fact in new if isinstance(fact, f.Enforced)}
    policy = (fact for fact in gone if isinstance(fact, f.Selector | f.Contract))
    staying: set[f.Fact] = {fact for fact in policy if fact.subject in freed}
    staying |= {fact for fact in gone if is_guard(fact) or isinstance(fact, _NO_GRANT)}
    staying |= _gateways_that_stay(gone, new)
    replace(fact for fact in gone if fact.subject in vanishing or fact not in staying)
    replace(*acls.narrowed(current, final))
    replace((), _narrower_contracts(gone, new))

    # A filter with some of its rules removed may let more through, so filters change whole.
    vrfs = {fact.subject for fact in between if isinstance(fact, f.Vrf)}
    bindings = [fact for fact in new if isinstance(fact, f.RouteTargetFilter) and fact.subject in vrfs]
    if bindings or any(isinstance(fact, _ROUTE_FILTERS) for fact in gone):
        slots = {binding.slot for binding in bindings}
        in_use = _unbound_later(between, final, slots)
        old = [fact for fact in gone if fact.slot in slots]
        old += (fact for fact in gone if isinstance(fact, _ROUTE_FILTERS) and fact.name not in in_use)
        replace(old, [*bindings, *_without_new_shares(current, new)])

    changed = {fact.interface for fact in (*gone, *new) if isinstance(fact, f.InterfaceFact)}
    now, then = _by_interface(current, changed), _by_interface(final, changed)
    for name in sorted(changed):
        replace(*_narrow_interface(name, now[name], then[name], parking_vlan))
    replace((), acls.early(current, between, final))
    return between


def _without_new_shares(current: Facts, new: list[f.Fact]) -> Iterator[f.Fact]:
    """The new entries of route filters. A partner's further prefix stays denied until every guard knows of it."""
    shared: dict[str, list[Span]] = defaultdict(list)
    for fact in current:
        if isinstance(fact, f.PrefixRule) and fact.permit and is_partners_list(fact.name):
            shared[fact.name].append(fact.span)
    for fact in new:
        if isinstance(fact, f.PrefixRule) and fact.name in shared:
            common = next(filter(None, map(fact.span.meet, shared[fact.name])), None)
            yield f.PrefixRule(fact.name, fact.sequence, common is not None, common or fact.span)
        elif isinstance(fact, _ROUTE_FILTERS):
            yield fact


def _gateways_that_stay(gone: list[f.Fact], new: list[f.Fact]) -> set[f.Fact]:
    """The addresses of each SVI whose gateway only takes another form, as when hosts begin or cease to speak BGP."""
    old = [fact for fact in gone if isinstance(fact, f.Address)]
    kinds = {(fact.interface, fact.address): fact.kind for fact in new if isinstance(fact, f.Address)}
    changing = {fact.interface for fact in old if kinds.get((fact.interface, fact.address), fact.kind) != fact.kind}
    return {fact for fact in old if fact.interface in changing}


def _unbound_later(between: Facts, final: Facts, rebound: set[object]) -> set[str]:
    """The route maps that the second stage unbinds and removes, with their lists. Until then they must be defined."""
    staying = {fact.name for fact in final if isinstance(fact, _ROUTE_FILTERS)}
    bindings = (fact for fact in between if isinstance(fact, f.RouteTargetFilter) and fact.slot not in rebound)
    names = {binding.route_map for binding in bindings if binding not in final} - staying
    for fact in between:
        if isinstance(fact, f.Clause) and fact.name in names:
            for match in fact.matches:
                names.update(match.names)
    return names - staying


def _narrower_contracts(gone: list[f.Fact], new: list[f.Fact]) -> list[f.Contract]:
    """New permits that lie within one that goes. What they pass must not stop between the stages."""
    wider: dict[tuple[str, int | None, int | None], list[Flow]] = defaultdict(list)
    for fact in gone:
        if isinstance(fact, f.Contract) and fact.permit and fact.flow:
            wider[fact.vrf, fact.sender, fact.receiver].append(fact.flow)
    found = []
    for fact in new:
        if isinstance(fact, f.Contract) and fact.permit and fact.flow:
            outer = wider[fact.vrf, fact.sender, fact.receiver]
            if any(flow.meet(fact.flow) == fact.flow for flow in outer):
                found.append(fact)
    return found


def is_guard(fact: f.Fact) -> bool:
    """Whether removing the fact lets more through."""
    guards = (
        f.Shutdown
        | f.Suspended
        | f.Incomplete
        | f.TagsOnly
        | f.AclBinding
        | f.RouteTargetFilter
        | f.Enforced
        | Unfinished
    )
    denies = (isinstance(fact, f.StaticRoute) and fact.discards) or (isinstance(fact, f.Contract) and not fact.permit)
    return isinstance(fact, guards) or denies


def _by_interface(facts: Facts, names: set[str]) -> dict[str, list[f.InterfaceFact]]:
    found: dict[str, list[f.InterfaceFact]] = defaultdict(list)
    for fact in facts:
        if isinstance(fact, f.InterfaceFact) and fact.interface in names:
            found[fact.interface].append(fact)
    return found


def _narrow_interface(
    name: str, now: list[f.InterfaceFact], then: list[f.InterfaceFact], parking_vlan: int
) -> tuple[list[f.InterfaceFact], list[f.Fact]]:
    """The facts to drop and to add, so that the interface keeps only what it has in both states."""
    old, new = _port_mode(now), _port_mode(then)
    moves = {fact for fact in now if isinstance(fact, f.InVrf)} != {fact for fact in then if isinstance(fact, f.InVrf)}
    if old is None:
        # Out of its VRF, a logical interface would be in the underlay.
        return (now if moves and new is None else []), []
    if isinstance(old, f.Switchport) and isinstance(new, f.Switchport):
        kept = f.Switchport(name, old.untagged if old.untagged == new.untagged else None, old.tagged & new.tagged)
        if (kept.untagged or kept.tagged) and f.Shutdown(name) not in then:
            return [old], [kept]
    elif isinstance(old, f.RoutedPort) and isinstance(new, f.RoutedPort) and not moves:
        return [], []
    if f.Shutdown(name) in now and f.Shutdown(name) not in then:
        return [], []
    routing = (f.Switchport, f.RoutedPort, f.InVrf, f.Address, f.IpEnabled)
    return [fact for fact in now if isinstance(fact, routing)], parked(name, parking_vlan)


def _port_mode(facts: list[f.InterfaceFact]) -> f.Switchport | f.RoutedPort | None:
    return next((fact for fact in facts if isinstance(fact, f.Switchport | f.RoutedPort)), None)
