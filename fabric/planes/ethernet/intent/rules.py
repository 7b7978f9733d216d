"""What an inventory may not ask of Ethernet, beyond its schema."""

from collections.abc import Iterator
from itertools import chain

from fabric import platforms
from fabric.errors import Problem, suggest
from fabric.intent import cabling, schema
from fabric.intent.cabling import Nic
from fabric.intent.design import GATEWAY
from fabric.intent.endpoints import Switch
from fabric.intent.inventory import Inventory, Owner
from fabric.model.device import Port
from fabric.model.text import listed
from fabric.planes.ethernet.intent import groups, pins
from fabric.planes.ethernet.intent.layout import Layout

_ONLY_BRIDGED = ("vlan", "vni", "route_target", "rd", "tagged", "tagged_on", "switches")
# With one of these keys refused, two networks may only seem to clash on a NIC.
_DECIDE_SHARING = (("tagged",), ("kind",), ("attach",), ("nics",))


def check(inventory: Inventory, layouts: dict[str, list[Layout]]) -> Iterator[Problem]:
    """Report all that the inventory asks for and may not on Ethernet."""
    yield from _switches(inventory)
    yield from _parking(inventory)
    yield from _bonds(inventory)
    for owner in inventory.owners.values():
        yield from pins.check(inventory, owner, layouts[owner.name])
        yield from groups.check(inventory, owner, layouts[owner.name])
        yield from _platform_limits(inventory, owner, layouts[owner.name])
        is_reported = any(location[-1:] in _DECIDE_SHARING for location in owner.document.refused)
        if not is_reported and not groups.is_staging(inventory, owner):
            yield from _sharing_a_nic(owner, [layout for layout in layouts[owner.name] if layout.kind != GATEWAY])
        for layout in layouts[owner.name]:
            for key, cause, remedy in _network(inventory, layout):
                yield owner.document.problem((*layout.location, key), f"{layout.name}: {cause}", remedy)


def _switches(inventory: Inventory) -> Iterator[Problem]:
    cabled = {cable.device for cable in inventory.cabling.cables()}
    used = cabled.union(*map(pins.switches, inventory.owners.values()))
    router_ids: dict[object, str] = {}
    for name, switch in inventory.switches.items():

        def problem(key: str, cause: str, remedy: str, name: str = name) -> Problem:
            return inventory.document.problem(("devices", name, key), cause, remedy)

        routes = switch.role != "access" and (name in used or switch.mlag_peer)
        if switch.twin or routes:
            for key in ("asn", "router_id"):
                if getattr(switch, key) is None and ("devices", name, key) not in inventory.document.lines:
                    yield problem(key, f"{name} has no {key}", f"add the {key} of its BGP process")
        if switch.router_id and (first := router_ids.setdefault(switch.router_id, name)) != name:
            yield problem("router_id", f"{name} has the router_id of {first}", "give each switch its own")
        if switch.role == "spine" and name in cabled:
            yield problem("role", f"hosts are cabled to the spine {name}", "make it a leaf, or move the cables")
        if switch.mlag_peer and (why := platforms.get(switch.platform).cannot("mlag", name)):
            yield problem("mlag_peer", f"{name} cannot be in an MLAG pair: {why}", "cable each bond to one switch")
        peer = inventory.switches.get(switch.mlag_peer or "")
        if switch.mlag_peer and (peer is None or peer is switch or peer.mlag_peer != name):
            cause = f"{name} names {switch.mlag_peer} as its MLAG peer, and no such device names it back"
            remedy, others = "give each of the two a mlag_peer that names the other", inventory.switches.keys() - {name}
            yield problem("mlag_peer", cause, remedy if peer else suggest(switch.mlag_peer, others, remedy))
        elif peer and not _are_alike(switch, peer):
            yield problem("mlag_peer", f"{name} and {peer.name} are not leaves of one AS", "give an MLAG pair one asn")
    if any(inventory.settings.parking_vlan in part for part in inventory.settings.pools.vlan):
        location = ("parking_vlan",) if ("parking_vlan",) in inventory.document.lines else ("pools", "vlan")
        cause = f"the parking VLAN {inventory.settings.parking_vlan} is inside the VLAN pool"
        yield inventory.document.problem(location, cause, "set parking_vlan to an ID outside the pool")


def _are_alike(switch: Switch, peer: Switch) -> bool:
    if "access" in (switch.role, peer.role):
        return switch.role == peer.role
    return (peer.asn, peer.role) == (switch.asn, "leaf") or None in (peer.asn, switch.asn)


def _parking(inventory: Inventory) -> Iterator[Problem]:
    vlan = inventory.settings.parking_vlan
    cabled = {cable.device for cable in inventory.cabling.cables()}
    examples = {switch.platform: name for name, switch in inventory.switches.items() if name in cabled}
    for platform, name in examples.items():
        if why := platforms.get(platform).cannot("vlan", str(vlan)):
            cause = f"{name} cannot have the parking VLAN {vlan}: {why}"
            yield inventory.document.problem(("parking_vlan",), cause, f"write `parking_vlan: {schema.PARKING_VLAN}`")


def _bonds(inventory: Inventory) -> Iterator[Problem]:
    users: dict[Port, Nic] = {}
    for nic in inventory.cabling.nics():
        last = nic.cables[-1]
        for cable in nic.cables:
            other = users.setdefault(cable.carrier, nic)
            if other is not nic:
                cause = f"{cable.carrier} is the bond of both {other.label} and {nic.label}"
                yield Problem(cabling.FILE, cable.line, cause, "give the rows of one bond the same host and nic")
        if len(nic.cables) == 1:
            continue
        devices = [port.device for port in nic.carriers]
        switch = inventory.switches[devices[0]]
        ports = (platforms.get(inventory.switches[end.device].platform).port(end.name) for end in nic.carriers)
        if not all(port and port.kind == "bond" for port in ports) or len(set(devices)) < len(devices):
            cause = f"{nic.label} is cabled on line {nic.cables[0].line} already"
            yield Problem(cabling.FILE, last.line, cause, "rename the NIC, or name one bond in the column `bond`")
        elif devices[1:] not in ([], [switch.mlag_peer]) and (why := _why_no_segment(inventory, devices)):
            cause = f"the bond {nic.label} spans {listed(devices)}, which are no MLAG pair, and {why}"
            yield Problem(cabling.FILE, last.line, cause, "set mlag_peer on both in fabric.yaml")
        elif any(cable.role != nic.role for cable in nic.cables):
            yield Problem(cabling.FILE, last.line, f"the rows of {nic.label} differ in role", "give them one role")


def _why_no_segment(inventory: Inventory, devices: list[str]) -> str | None:
    """Why EVPN multihoming cannot make one bond of ports on these switches."""
    for switch in (inventory.switches[device] for device in devices):
        if switch.mlag_peer:
            return f"{switch.name} cannot have both MLAG and EVPN multihoming"
        if why := platforms.get(switch.platform).cannot("multihoming", switch.name):
            return why
    return None


def _platform_limits(inventory: Inventory, owner: Owner, layouts: list[Layout]) -> Iterator[Problem]:
    # One switch of each platform that the owner is on.
    examples: dict[str, str] = {}
    for layout in layouts:
        examples |= {inventory.switches[device].platform: device for device in layout.devices}
    for device in owner.spec.switches:
        if device in inventory.switches:
            examples[inventory.switches[device].platform] = device
    vrf = owner.spec.vrf or owner.name
    for layout in layouts:
        if layout.kind != GATEWAY:
            continue
        for port in layout.carriers:
            if why := platforms.get(inventory.switches[port.device].platform).cannot("subinterface", port.name):
                yield owner.document.problem(
                    layout.location, f"{port} cannot serve a gateway: {why}", "rename the port"
                )
    for name, device in examples.items():
        platform = platforms.get(name)
        if why := platform.cannot("vrf", vrf):
            yield owner.document.problem(("vrf",), f"{device} cannot have a VRF {vrf!r}: {why}", "set another `vrf:`")
        if (owner.is_service or owner.services) and (why := platform.cannot("service", owner.name)):
            yield owner.document.problem(("uses",), f"{device} cannot carry a shared service: {why}", "rename the file")


def _sharing_a_nic(owner: Owner, layouts: list[Layout]) -> Iterator[Problem]:
    for index, layout in enumerate(layouts):
        roles = {nic.role for nic in layout.nics}
        for earlier in layouts[:index]:
            if not (common := roles & {nic.role for nic in earlier.nics}):
                continue
            both = f"{earlier.name} and {layout.name} share NICs"
            if earlier.routed or layout.routed:
                yield owner.document.problem(
                    layout.location, f"{both}, and a routed port carries one network", "bridge both"
                )
            elif any(not (earlier.is_tagged_on(role) or layout.is_tagged_on(role)) for role in common):
                yield owner.document.problem(
                    layout.location, f"{both}, and both are untagged", "set `tagged: true` on one"
                )


def _network(inventory: Inventory, layout: Layout) -> Iterator[tuple[str, str, str]]:
    spec = layout.spec
    if layout.name in (GATEWAY, "vrf") and layout.kind != GATEWAY:
        yield "nics", f"the name is kept for the tenant's {layout.name}", "rename the network"
    if spec.ipv4 is None and spec.ipv6 is None and layout.kind != "storage":
        yield "ipv6", "both address families are off", "keep at least one"
    if spec.vlan == inventory.settings.parking_vlan:
        yield "vlan", f"VLAN {spec.vlan} is the parking VLAN", "pin another, or change parking_vlan"
    for platform in dict.fromkeys(inventory.switches[device].platform for device in layout.devices if spec.vlan):
        if why := platforms.get(platform).cannot("vlan", str(spec.vlan)):
            yield "vlan", why, "pin another"
    labels = {nic.label for nic in layout.nics} if spec.addresses else set()
    for label in spec.addresses:
        if label not in labels:
            yield "addresses", f"{label!r} is not in this network", suggest(label, labels, "write it as host:nic")
    for address in chain.from_iterable(spec.addresses.values()):
        if spec.subnet(address.family) is None:
            yield "addresses", f"{address} is pinned, and IPv{address.family} is off", "remove one of the two"
    if isinstance(spec, schema.Network):
        for key in _ONLY_BRIDGED:
            if layout.routed and getattr(spec, key):
                yield key, f"a routed network has no {key}", f"remove {key}, or bridge the network"
        if layout.routed and layout.kind == "storage":
            yield "attach", "a storage network is never routed", "remove `attach: routed`"
        for prefix in spec.more_prefixes:
            if spec.subnet(prefix.family) is None:
                yield "more_prefixes", f"{prefix} is pinned, and IPv{prefix.family} is off", "remove one of the two"
        if spec.more_prefixes and (layout.kind == "storage" or (layout.routed and layout.first_hop)):
            yield "more_prefixes", "hosts in two prefixes could not reach each other here", "pin one wider prefix"
    if layout.routed:
        yield from _routed_ports(inventory, layout)


def _routed_ports(inventory: Inventory, layout: Layout) -> Iterator[tuple[str, str, str]]:
    """A routed port is on one switch, and that switch must have its VTEP to itself."""
    for nic in layout.nics:
        if len(nic.carriers) > 1 and not inventory.switches[nic.carriers[0].device].mlag_peer:
            yield "attach", f"the bond {nic.label} spans switches, so it cannot be routed", "bridge the network"
            break
    for device in layout.devices:
        peer = inventory.switches[device].mlag_peer
        gateway_on_both = layout.kind == GATEWAY and peer in layout.devices
        if peer and not (gateway_on_both and all(len(nic.carriers) == 1 for nic in layout.nics)):
            cause = f"{device} shares its tunnel endpoint with {peer}, which would get traffic for its routed ports"
            remedy = "cable the gateway to both, without MLAG" if layout.kind == GATEWAY else "bridge the network"
            yield "attach", cause, remedy
            break
