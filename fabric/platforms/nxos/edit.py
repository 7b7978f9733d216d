"""A config's tree, edited to state other facts. `order` makes commands of the difference."""

from collections import defaultdict
from collections.abc import Iterable

from fabric.model import facts as f
from fabric.model.device import Facts, Source
from fabric.model.ip import FAMILIES
from fabric.model.text import canonical_target
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common.config_tree import Line, discard, find, remove, section, starting
from fabric.platforms.common.stepwise import Transit, Unfinished
from fabric.platforms.common.syntax import WAY
from fabric.platforms.nxos import (
    acls,
    addresses,
    edit_groups,
    names,
    parse_maps,
    ports,
    relays,
    route_maps,
    sessions,
    tree,
)
from fabric.platforms.nxos.parse_overlay import AUTO
from fabric.platforms.nxos.statements import Context, statements, vrf_path

_FALLBACK = "no lacp suspend-individual"


def edit(root: Line, before: Facts, after: Facts) -> None:
    """Edits the tree in place, so that it states `after` where it stated `before`."""
    edit_groups.edit(root, before, after)
    gone = [fact for fact in before if fact not in after and not isinstance(fact, edit_groups.GroupFact)]
    new = [fact for fact in after if fact not in before and not isinstance(fact, edit_groups.GroupFact)]
    defaults, old, context = ports.Defaults.of(root), Context.of(before), Context.of(after)
    readdressed = {fact.interface for fact in (*gone, *new) if isinstance(fact, f.Address)}
    primaries = {name: addresses.primary_of(section) for name, section in _interfaces(root, readdressed).items()}
    for fact in gone:
        _drop(root, fact, before[fact][0], old)
    sessions.edit(root, before, after)
    relays.edit(root, before, after)
    # A change of layer erases a binding, so those come last.
    for fact in sorted((*new, *_restated(gone, before, after)), key=lambda fact: isinstance(fact, f.AclBinding)):
        _state(root, fact, context, defaults)
    emptied = {acls.header(fact) for fact in gone if isinstance(fact, f.AclRule)}
    discard(root, *emptied - {acls.header(fact) for fact in after if isinstance(fact, f.AclRule)})

    changed = (fact.whole if isinstance(fact, Unfinished) else fact for fact in (*gone, *new))
    for name in dict.fromkeys(fact.interface for fact in changed if isinstance(fact, f.InterfaceFact)):
        interface = find(root, f"interface {name}")
        if interface and not ports.bond_of(interface):
            shut = (f.Shutdown(name), Unfinished(f.RoutedPort(name)), Unfinished(names.interface(name)))
            up = not any(fact in after for fact in shut)
            if flips := up != defaults.is_up(interface):
                defaults.set_up(interface, up)
            if ports.kind_of(interface) == "bond":
                defaults.pass_on(root, interface, up if flips else None)
    held: dict[str, list[f.Address]] = defaultdict(list)
    for fact in after:
        if isinstance(fact, f.Address):
            held[fact.interface].append(fact)
    for name, interface in _interfaces(root, readdressed).items():
        addresses.arrange(interface, held[name], primaries.get(name))
    sessions.stop_redirects(root, before, after)
    _drop_unused(root)


def _interfaces(root: Line, wanted: set[str]) -> dict[str, Line]:
    sections = {line.text.removeprefix("interface "): line for line in starting(root, "interface ")}
    return {name: line for name, line in sections.items() if name in wanted}


def _drop_unused(root: Line) -> None:
    """The filters that all tenants share go with their last use."""
    texts = [line.text for line in root.walk()]
    if not any(text.endswith(f" {names.EVERYTHING.name}") for text in texts):
        remove(root, f"route-map {names.EVERYTHING.name}")
    if route_maps.STRIP not in texts:
        discard(root, route_maps.ANY_COMMUNITY_LINE)


def _restated(gone: list[f.Fact], before: Facts, after: Facts) -> Iterable[f.Fact]:
    """The facts that stay, and lack lines: they did before, or a default or a flood list stood in for them."""
    mended = [fact.whole for fact in gone if isinstance(fact, Unfinished)]
    flooded = {fact.subject for fact in gone if isinstance(fact, f.Flood)}
    dropped_targets = (fact for fact in gone if isinstance(fact, f.RouteTarget))
    implied = {(fact.subject, fact.direction) for fact in dropped_targets if before[fact][0].text[:4] == "vni "}
    mended += (fact for fact in after if isinstance(fact, f.VlanVni) and fact.subject in flooded)
    mended += (fact for fact in after if isinstance(fact, f.RouteTarget) and (fact.subject, fact.direction) in implied)
    moved = {fact.subject for fact in gone if isinstance(fact, f.Switchport | f.RoutedPort)}
    mended += (fact for fact in after if isinstance(fact, f.AclBinding) and fact.subject in moved)
    return (fact for fact in mended if fact in after and Unfinished(fact) not in after)


def _state(root: Line, fact: f.Fact, context: Context, defaults: ports.Defaults) -> None:
    stated = statements(fact, context)
    if stated is None:
        raise TypeError(f"NX-OS has no rendering of {fact}")
    if isinstance(fact, f.AclBinding) and find(root, f"interface {fact.interface}", _FALLBACK):
        cause = f"{stated[-1].text}: a member of {fact.interface} that falls back might not be guarded"
        raise RejectedCommand(cause, f"remove `{_FALLBACK}` from the port channel")
    if isinstance(fact, f.Address):
        # A new address must not take the primary one's place.
        addresses.add(section(root, f"interface {fact.interface}"), fact)
        return
    if isinstance(fact, f.Switchport | f.RoutedPort):
        port = section(root, f"interface {fact.interface}")
        discard(port, *(line.text for line in starting(port, ports.MODE_LINES)))
        defaults.set_routed(port, isinstance(fact, f.RoutedPort))
    for path, text in stated:
        parent = section(root, *path)
        if text:
            tree.store(parent, text)


def _drop(root: Line, fact: f.Fact, source: Source, context: Context) -> None:
    # The line is found by all its words, a route's name among them.
    text = " ".join(source.for_vouching.split())
    match fact:
        # These have no line of their own, or one that `edit` sees to.
        case Unfinished() | f.Routing() | f.Switchport() | f.RoutedPort() | f.Shutdown() | f.Neighbor():
            pass
        # These follow from lines that are another fact's, or the operator's.
        case f.Caveat() | f.PortQos() | f.SystemQos():
            pass
        case f.IpEnabled() if " address " in text and "/" in text:
            pass
        case f.Clause() if parse_maps.OR in fact.name:
            pass
        case f.Interface():
            discard(root, f"interface {fact.interface}")
        case f.InterfaceFact():
            discard(find(root, f"interface {fact.interface}", *source.parents[1:]), text)
        case f.Vlan():
            discard(root, f"vlan {fact.vlan}")
        case f.Suspended():
            discard(find(root, f"vlan {fact.vlan}"), "state suspend", "shutdown")
        case Transit():
            discard(find(root, f"vlan {fact.svi.vlan}"), f"vn-segment {fact.mapping.vni}")
        case f.VlanVni():
            discard(find(root, f"vlan {fact.vlan}"), text)
            discard(find(root, names.TUNNEL), f"member vni {fact.vni}")
            discard(find(root, "evpn"), f"vni {fact.vni} l2")
        case f.Flood():
            member = find(root, names.TUNNEL, f"member vni {context.vnis[fact.subject]}")
            discard(member, text, "ingress-replication protocol static")
        case f.Vrf():
            discard(root, *vrf_path(fact.vrf))
            discard(find(root, f"router bgp {context.asn}"), f"vrf {fact.vrf}")
        case f.VrfVni():
            discard(find(root, *vrf_path(fact.vrf)), text)
            discard(find(root, names.TUNNEL), f"member vni {fact.vni} associate-vrf")
        case f.InstanceFact(instance=f.Subject(kind="vlan")):
            _drop_from(find(root, "evpn", f"vni {context.vnis[fact.subject]} l2"), fact, text)
        case f.RouteTarget() | f.RouteTargetFilter():
            for family in FAMILIES:
                _drop_from(find(root, *vrf_path(fact.instance.name, family)), fact, text)
        case f.Redistribute(protocol="static"):
            discard(find(root, *source.parents), text, "default-information originate")
        case _:
            parent = find(root, *source.parents) if source.parents else root
            discard(parent, text.replace("route-target both", "route-target import"))


def _drop_from(parent: Line | None, fact: f.InstanceFact, text: str) -> None:
    """A route target may stand in each family, with and without `evpn`, in several spellings."""
    if isinstance(fact, f.RouteTarget):
        for line in starting(parent, f"route-target {WAY[fact.direction]} "):
            value = line.text.split()[2]
            same = AUTO in text.split() if value == AUTO else canonical_target(value) == fact.value
            if same:
                discard(parent, line.text)
    if isinstance(fact, f.RouteTargetFilter):
        discard(parent, *(line.text for line in starting(parent, "import map ")))
    elif not text.startswith("route-target"):
        discard(parent, text)
