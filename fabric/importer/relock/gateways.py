"""Which of an owner's gateways each subinterface of a gateway's port is a link to."""

from collections.abc import Callable
from dataclasses import dataclass

from fabric.importer.own_filters import sessions_of
from fabric.importer.relock.survey import RelockSurvey, only
from fabric.intent.design import GATEWAY
from fabric.intent.lock import Key
from fabric.model import facts as f
from fabric.model.device import Device, Port
from fabric.model.ip import Ip, Prefix
from fabric.planes.ethernet.intent.layout import Layout


@dataclass(frozen=True)
class LiveLink:
    """One subinterface, and what its switch has for it."""

    owner: str
    port: Port
    tag: int
    subnets: list[Prefix]
    # The gateways that its sessions' filters are named after.
    labels: set[str]
    # The gateway's addresses, and the prefixes that static routes send there.
    far_ends: set[Ip]
    routes: set[Prefix]


def live_link(switch: Device, owner: str, port: Port, place: f.InVrf, tag: int) -> LiveLink:
    """Gather what a switch has for one subinterface."""
    addresses = (fact for fact in switch.facts if isinstance(fact, f.Address) and fact.interface == place.interface)
    link = LiveLink(owner, port, tag, [fact.address.subnet(fact.length) for fact in addresses], set(), set(), set())
    for session in sessions_of(switch.facts):
        neighbor = session.neighbor
        if neighbor.vrf == place.vrf and neighbor.address and any(map(session.is_in, link.subnets)):
            link.labels.add(session.network)
            link.far_ends.add(neighbor.address)
    for route in switch.facts:
        if not (isinstance(route, f.StaticRoute) and route.vrf == place.vrf and route.next_hop):
            continue
        if any(subnet.holds(route.next_hop) for subnet in link.subnets):
            link.routes.add(route.prefix)
            link.far_ends.add(route.next_hop)
    return link


def name_of(survey: RelockSurvey, link: LiveLink) -> str | None:
    """Return the link's gateway. With None, it is not fabctl's, or `survey.undecided` has it."""
    layouts = survey.layouts.get(link.owner, {}).values()
    cabled = [layout for layout in layouts if layout.kind == GATEWAY and link.port in layout.carriers]
    locked = [key for key in survey.keys_for("tag", link.tag) if key.owner == link.owner]
    former = [key.name.split(" ")[0] for key in locked if key.name.partition(" ")[2] == str(link.port)]
    if name := only(link.labels) or (only(former) if survey.complete else None):
        return name
    owner = survey.inventory.owners.get(link.owner)
    # An imported tenant may have links that its file does not.
    if owner and owner.spec.unmanaged and not cabled:
        return None
    # Sessions were told by their filters, so a gateway with `bgp` is left only if the file has changed since.
    left = [layout for layout in cabled if not layout.bgp] or cabled
    signs: tuple[Callable[[Layout], bool], ...] = (
        lambda layout: layout.spec.vlan == link.tag,
        lambda layout: layout.spec.vlan is None,
        lambda layout: any(_is_pinned_to(layout, subnet) for subnet in link.subnets),
        lambda layout: link.routes == {prefix for prefix in layout.accept if _has_family(link, prefix)},
        lambda layout: layout.name in former,
    )
    for sign in signs:
        left = list(filter(sign, left)) or left
    if len(left) > 1:
        survey.undecided[link.owner, link.port, link.tag] = [layout.name for layout in left]
        return None
    if left and Key(link.owner, "tag", f"{left[0].name} {link.port}") not in survey.seen:
        return left[0].name
    # It has left the file. It is held, so that the next push removes it.
    names = (name for name in (*former, GATEWAY) if Key(link.owner, "tag", f"{name} {link.port}") not in survey.seen)
    return next(names, f"{GATEWAY}-{link.tag}")


def _is_pinned_to(layout: Layout, subnet: Prefix) -> bool:
    pinned = layout.spec.subnet(subnet.family)
    return isinstance(pinned, Prefix) and pinned.covers(subnet)


def _has_family(link: LiveLink, prefix: Prefix) -> bool:
    return any(subnet.family == prefix.family for subnet in link.subnets)
