"""What an owner's file may not say of its gateways and of BGP from its hosts."""

from collections.abc import Iterator, Mapping

from fabric.errors import Problem, suggest
from fabric.intent import schema
from fabric.intent.design import GATEWAY, RELAY
from fabric.intent.endpoints import Switch
from fabric.intent.inventory import Inventory, Owner
from fabric.model.text import listed
from fabric.planes.ethernet.intent import fabrics, groups
from fabric.planes.ethernet.intent.layout import Layout

# A session's route maps are named after both, and NX-OS takes 63 characters.
_LONGEST_NAMES = 48
# The key, the cause and the remedy.
Errors = Iterator[tuple[str, str, str]]


def check(inventory: Inventory, fabric_of: Mapping[str, str], owner: Owner, layouts: list[Layout]) -> Iterator[Problem]:
    """Report the gateways and sessions that cannot be built, or whose limits could not be enforced."""
    spec = groups.spec_of(owner)
    if spec.gateways and spec.guards is False:
        cause = "only the guards keep a gateway to the networks that it is announced"
        yield owner.document.problem(("guards",), cause, "remove `guards: false`")
    if spec.gateway and spec.gateways:
        cause = "`gateway` serves every network, and `gateways` say whom each serves"
        yield owner.document.problem((GATEWAY,), cause, "move it under `gateways`, with the name gateway")
    for layout in layouts:
        errors = list(_session(_on_the_way(inventory, fabric_of, layout, layouts), owner, layout))
        if isinstance(layout.spec, schema.NamedGateway):
            errors += (*_gateway(fabric_of, owner, layout, layouts), *_shadowed(fabric_of, layout, layouts))
        elif layout.bgp:
            errors += _host_bgp(owner, layout)
        for key, cause, remedy in errors:
            yield owner.document.problem((*layout.location, key), f"{layout.name}: {cause}", remedy)


def _on_the_way(
    inventory: Inventory, fabric_of: Mapping[str, str], layout: Layout, layouts: list[Layout]
) -> list[Switch]:
    """The switches that must take a session's routes. Each drops a route that has its own AS in the path."""
    if layout.bgp is None:
        return []
    near, leaves = fabrics.of(fabric_of, [layout]), set[str]()
    for other in layouts:
        leaves.update(set(other.devices) - other.access)
    in_fabric = (switch for switch in inventory.switches.values() if fabric_of.get(switch.name, "") in near)
    return [switch for switch in in_fabric if switch.role == "spine" or switch.name in leaves]


def _session(switches: list[Switch], owner: Owner, layout: Layout) -> Errors:
    key = "bgp" if layout.kind == GATEWAY else "host_bgp"
    for prefix in layout.accept:
        if prefix.length and layout.spec.subnet(prefix.family) is None:
            yield "accept", f"{prefix} is accepted, and IPv{prefix.family} is off", "remove one of the two"
    if layout.bgp is None:
        return
    if len(owner.name) + len(layout.name) > _LONGEST_NAMES:
        yield key, "its name is too long for a route map", f"keep it and the tenant's to {_LONGEST_NAMES} characters"
    if same := [switch.name for switch in switches if switch.asn == layout.bgp.asn]:
        yield key, f"AS {layout.bgp.asn} is that of {listed(same)}", "give the other side an AS of its own"


def _gateway(fabric_of: Mapping[str, str], owner: Owner, gateway: Layout, layouts: list[Layout]) -> Errors:
    routed = {layout.name: layout for layout in layouts if layout.kind not in (GATEWAY, "storage")}
    if sum(layout.name == gateway.name for layout in layouts) > 1 or gateway.name == "vrf":
        yield "hosts", "a network has this name too", "rename the gateway"
    for name in gateway.announce or ():
        if name not in routed:
            if not owner.document.refused:
                remedy = suggest(name, routed, f"use one of: {', '.join(routed)}")
                yield "announce", f"{owner.name} has no routed network {name!r}", remedy
        elif routed[name].devices and fabrics.of(fabric_of, [routed[name]]).isdisjoint(
            fabrics.of(fabric_of, [gateway])
        ):
            yield "announce", f"{name} is in another fabric than the gateway", "leave it out, or cable a gateway there"


def _shadowed(fabric_of: Mapping[str, str], gateway: Layout, layouts: list[Layout]) -> Errors:
    """A VRF routes by destination alone, so a static route also takes the packets that are for another gateway."""
    if gateway.bgp is not None:
        return
    for other in layouts:
        lacking = set(other.announce or ()) - set(gateway.announce or ())
        same = [prefix for prefix in gateway.accept if prefix in other.accept]
        if lacking and same and fabrics.of(fabric_of, [gateway]) & fabrics.of(fabric_of, [other]):
            cause = f"its route to {same[0]} would take the packets of {listed(lacking)}, which are for {other.name}"
            yield "accept", cause, "let the two accept different prefixes, or announce the same networks"


def _host_bgp(owner: Owner, layout: Layout) -> Errors:
    spec = groups.spec_of(owner)
    if owner.is_service:
        yield "host_bgp", "users reach only a service's own networks", "remove host_bgp"
    elif layout.kind in ("storage", RELAY):
        yield "host_bgp", "a storage network is never routed", "remove host_bgp"
    elif spec.guards is True or spec.groups or spec.allow:
        cause = "with groups, rules or `guards: true`, a host cannot send from what it announces"
        yield "host_bgp", cause, "remove those keys, or host_bgp"
