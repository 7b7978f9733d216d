"""The entries that an owner needs in the lock for Ethernet."""

from collections import defaultdict
from collections.abc import Iterator

from fabric.intent import schema
from fabric.intent.design import GATEWAY
from fabric.intent.inventory import Inventory, Owner
from fabric.intent.ledger import Need
from fabric.intent.lock import Key, Lock
from fabric.model.ip import FAMILIES, Prefix, parse_prefix
from fabric.planes.ethernet.intent import groups
from fabric.planes.ethernet.intent.layout import Layout
from fabric.yamlfile import Location


class Held:
    """The prefixes that the lock has for each network."""

    def __init__(self, lock: Lock) -> None:
        self.first: dict[Key, Prefix] = {}
        self.further: dict[tuple[str, str], list[Prefix]] = defaultdict(list)
        for key, value in lock.held.items():
            if key.kind != "prefix":
                continue
            network, *rest = key.name.split(" ")
            if len(rest) > 1:
                self.further[key.owner, network].append(parse_prefix(value))
            else:
                self.first[key] = parse_prefix(value)


def of(inventory: Inventory, held: Held, owner: Owner, layouts: list[Layout]) -> Iterator[Need]:
    """Yield the IDs of an owner's VRF, groups and networks."""
    # A network cannot be called `vrf`, so the name is free for the VRF's own IDs.
    yield Need(Key(owner.name, "vrf", "vrf"), owner.spec.vrf or owner.name, owner, ("vrf",))
    yield from _evpn_needs(owner, "vrf", owner.spec, ())
    written = groups.spec_of(owner).groups
    for name in groups.tag_names(inventory, owner, layouts):
        tag = owner.spec.sgt if name == groups.OWN else None
        place: Location = ("sgt",)
        if name in written:
            tag, place = written[name].sgt, ("groups", name, "sgt")
        yield Need(Key(owner.name, "sgt", name), str(tag) if tag else None, owner, place)
    if owner.services:
        yield Need(Key(owner.name, "index", "vrf"), None, owner, ("uses",))
    for layout in layouts:
        spec, location = layout.spec, layout.location
        if isinstance(spec, schema.Network) and not layout.routed:
            yield from _evpn_needs(owner, layout.name, spec, location)
        for key in vlan_keys(owner, layout):
            yield Need(key, str(spec.vlan) if spec.vlan else None, owner, (*location, "vlan"))
        for family in FAMILIES:
            yield from _prefix_needs(held, owner, layout, family)


def _prefix_needs(held: Held, owner: Owner, layout: Layout, family: int) -> Iterator[Need]:
    """A routed network keeps its prefixes, whatever size it asks for. Only another pin renumbers it."""
    key, asked = prefix_key(owner, layout, family), layout.spec.subnet(family)
    first = held.first.get(key)
    if asked is None:
        return
    if isinstance(asked, Prefix):
        yield Need(key, str(asked), owner, layout.location)
    elif asked == schema.AUTOMATIC or (first and (first.length == asked or can_grow(owner, layout))):
        yield Need(key, None, owner, layout.location)
    gained = held.further.get((owner.name, layout.name), []) if can_grow(owner, layout) else []
    if isinstance(asked, Prefix) and asked != first:
        gained = []
    pinned = layout.more_prefixes
    for prefix in dict.fromkeys((*gained, *pinned)):
        is_replaced = any(other != prefix and other.covers(prefix) for other in pinned)
        if prefix.family == family and (prefix in pinned or not is_replaced):
            yield Need(further_key(owner, layout, prefix), str(prefix), owner, layout.location)


def _evpn_needs(owner: Owner, name: str, spec: schema.Identifiers, location: Location) -> Iterator[Need]:
    yield Need(Key(owner.name, "vni", name), str(spec.vni) if spec.vni else None, owner, (*location, "vni"))
    yield Need(Key(owner.name, "route-target", name), spec.route_target, owner, (*location, "route_target"))
    yield Need(Key(owner.name, "rd", name), spec.rd, owner, (*location, "rd"))


def vlan_keys(owner: Owner, layout: Layout) -> list[Key]:
    """Name the entries for a network's VLAN on each switch, or for a gateway's tag on each port."""
    if layout.kind == GATEWAY:
        return [Key(owner.name, "tag", f"{layout.name} {port}") for port in layout.carriers]
    return [] if layout.routed else [Key(owner.name, "vlan", f"{layout.name} {device}") for device in layout.devices]


def prefix_key(owner: Owner, layout: Layout, family: int) -> Key:
    """Name the entry for the prefix that a network has in one family."""
    return Key(owner.name, "prefix", f"{layout.name} ipv{family}")


def further_key(owner: Owner, layout: Layout, prefix: Prefix) -> Key:
    """Name the entry for a prefix that a network has beside its first."""
    return Key(owner.name, "prefix", f"{layout.name} {prefix} ipv{prefix.family}")


def address_key(owner: Owner, layout: Layout, holder: str, family: int) -> Key:
    """Name the entry for the address of a NIC, by its label, or of a leaf."""
    return Key(owner.name, "address", f"{layout.name} {holder} ipv{family}")


def can_grow(owner: Owner, layout: Layout) -> bool:
    """Whether a network is routed, so that hosts in two of its prefixes reach each other."""
    # All that a service routes, its users reach, so its management network is left unrouted.
    return layout.kind != "storage" and not (owner.is_service and layout.kind == "management")
