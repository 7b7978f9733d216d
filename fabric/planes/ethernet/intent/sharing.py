"""Which networks meet across owners: those that use a service, and those that two tenants agree to peer."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

from fabric import platforms
from fabric.errors import Problem, suggest
from fabric.intent import provider, schema
from fabric.intent.inventory import Inventory, Owner
from fabric.model.text import listed
from fabric.planes.ethernet.intent import fabrics, groups
from fabric.planes.ethernet.intent.layout import Layout
from fabric.yamlfile import Location

Layouts = Mapping[str, list[Layout]]


class Meeting(NamedTuple):
    """The networks of a tenant and of one service or peer that reach each other, and where its file says so."""

    other: Owner
    ours: list[Layout]
    theirs: list[Layout]
    location: Location


def meetings(inventory: Inventory, layouts: Layouts, owner: Owner) -> list[Meeting]:
    """List the services and peers of an owner. What `check` refuses is left out."""
    own, found = _data(layouts[owner.name]), []
    for name in owner.services:
        service = inventory.owners.get(name)
        if service is None or not service.is_service or owner.is_service:
            continue
        using = [layout for layout in own if name in owner.uses or name in layout.uses]
        location = ("uses",) if name in owner.uses or not using else (*using[0].location, "uses")
        found.append(Meeting(service, using, _data(layouts[name]), location))
    for name, peering in groups.spec_of(owner).peers.items():
        peer = inventory.owners.get(name)
        if peer and not peer.is_service and peer is not owner:
            ours = [layout for layout in own if layout.name in peering.ours]
            theirs = [layout for layout in _data(layouts[name]) if layout.name in peering.theirs]
            found.append(Meeting(peer, ours, theirs, ("peers", name)))
    return found


def _data(layouts: list[Layout]) -> list[Layout]:
    return [layout for layout in layouts if layout.kind == "data"]


def transit(
    inventory: Inventory, layouts: Layouts, fabric_of: Mapping[str, str], met: Mapping[str, list[Meeting]]
) -> dict[str, list[str]]:
    """Return the further switches that need each owner's VRF, because they leak only between their own VRFs.

    A service is on all such leaves of its fabrics, so that it need not change when a user grows.
    """
    leaves = {name for name, switch in inventory.switches.items() if switch.role == "leaf"}
    local = {name for name in leaves if platforms.get(inventory.switches[name].platform).leaking == "local"}
    found: dict[str, set[str]] = {name: set() for name in inventory.owners}
    if not local:
        return {}
    for name, owner in inventory.owners.items():
        if owner.is_service:
            served = fabrics.of(fabric_of, _data(layouts[name]))
            found[name].update(leaf for leaf in local if fabric_of.get(leaf, "") in served)
        for meeting in met[name]:
            for layout in meeting.theirs:
                found[name].update(local.intersection(layout.devices))
    return {name: sorted(switches) for name, switches in found.items()}


def check(
    inventory: Inventory, layouts: Layouts, fabric_of: Mapping[str, str], owner: Owner, met: list[Meeting]
) -> Iterator[Problem]:
    """Report the services and peers of an owner that cannot be had as its file asks."""
    problem, spec = owner.document.problem, groups.spec_of(owner)
    if isinstance(owner.spec, schema.Service):
        yield from _terms(owner, owner.spec)
    for layout in layouts[owner.name]:
        if layout.uses and layout.kind != "data":
            cause = f"{layout.name} is a {layout.kind} network, and only data networks use services"
            yield problem((*layout.location, "uses"), cause, "set `kind: data`, or remove `uses`")
    for name in spec.peers:
        yield from _peering(inventory, layouts, owner, name)
    for other, ours, theirs, location in met:
        ports = other.spec.ports if isinstance(other.spec, schema.Service) else None
        is_limited = ports is not None or location != ("uses",)
        if spec.guards is False and is_limited:
            cause = f"only the guards keep {owner.name} to what it may send to {other.name}"
            yield problem(("guards",), cause, "remove `guards: false`")
        if ours and theirs and fabrics.of(fabric_of, ours).isdisjoint(fabrics.of(fabric_of, theirs)):
            cause = f"no network that {owner.name} shares with {other.name} is in a fabric where {other.name} is"
            yield problem(location, cause, "name other networks; or, if the fabrics are one, give them one `fabric:`")
        if other.is_service and theirs and ports is None and _needs_ports(inventory, other):
            cause = f"under the gpu-cloud posture a service lists its ports, and {other.name} does not"
            yield problem(location, cause, f"write `ports: {{tcp: [443]}}`, with its own, in {other.document.file}")
        if ports:
            yield from _rules_within(owner, spec, other.name, ports)


def _needs_ports(inventory: Inventory, service: Owner) -> bool:
    is_reported = any(location[:1] == ("ports",) for location in service.document.refused)
    return inventory.settings.posture == "gpu-cloud" and not is_reported and not inventory.document.refused


def _terms(service: Owner, spec: schema.Service) -> Iterator[Problem]:
    if spec.ports and not (spec.ports.tcp or spec.ports.udp or spec.ports.ping or service.document.refused):
        yield service.document.problem(("ports",), "ports allows nothing", "add `tcp:`, `udp:` or `ping: true`")


def _rules_within(owner: Owner, spec: schema.Tenant, service: str, ports: schema.ServicePorts) -> Iterator[Problem]:
    """Report the rules that allow nothing, because the service offers none of what they name."""
    for index, rule in enumerate(spec.allow):
        if service not in rule.to or (rule.ping and ports.ping):
            continue
        pairs = (*product(rule.tcp, ports.tcp), *product(rule.udp, ports.udp))
        if not any(span.start < other.stop and other.start < span.stop for span, other in pairs):
            cause = f"{service} offers none of what this rule allows"
            yield owner.document.problem(("allow", index), cause, f"name one of the `ports` of {service}")


def _peering(inventory: Inventory, layouts: Layouts, owner: Owner, name: str) -> Iterator[Problem]:
    problem, at = owner.document.problem, ("peers", name)
    peer, peering = inventory.owners.get(name), groups.spec_of(owner).peers[name]
    if peer and peer.document.file == provider.FILE:
        yield problem(at, f"{name} is the provider's own, and no tenant reaches it", "remove the peering")
        return
    if peer is None or peer.is_service or peer is owner:
        if name not in inventory.refused:
            tenants = [other.name for other in inventory.owners.values() if not other.is_service and other is not owner]
            remedy = (
                f"write `uses: {name}`" if peer and peer.is_service else suggest(name, tenants, "remove the peering")
            )
            yield problem(at, f"{name!r} is no other tenant", remedy)
        return
    for key, holder, names in (("ours", owner, peering.ours), ("theirs", peer, peering.theirs)):
        known = [layout.name for layout in _data(layouts[holder.name])]
        for unknown in sorted(set(names) - set(known)):
            remedy = suggest(unknown, known, f"use one of: {', '.join(known)}")
            yield problem((*at, key), f"{holder.name} has no data network {unknown!r}", remedy)
    answer = groups.spec_of(peer).peers.get(owner.name)
    if answer is None or (set(answer.ours), set(answer.theirs)) != (set(peering.theirs), set(peering.ours)):
        mirror = f"{owner.name}: {{ours: [{', '.join(peering.theirs)}], theirs: [{', '.join(peering.ours)}]}}"
        cause = f"a peering needs both tenants' word, and {peer.document.file} does not say the same"
        yield problem(at, cause, f"write `{mirror}` under `peers:` there, or remove this")
    ways = groups.mechanisms(inventory, layouts[owner.name])
    if groups.spec_of(owner).groups and groups.spec_of(peer).groups and set(ways) != {"addresses"}:
        cause = f"both tenants have groups, and {listed(ways.values())} would drop the tags of the other's"
        yield problem(at, cause, "remove the groups of one, or join the two through a gateway")
