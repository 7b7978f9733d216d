"""DHCP relays: whose VRF each network's servers are in, and the VLAN from which the leaves relay there.

An anycast gateway's address is on every leaf, so no server could answer it. Each leaf relays from an address of its
own, in a VLAN of the servers' VRF. A relay into a service's VRF therefore needs no route between the two VRFs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from fabric import platforms
from fabric.errors import Problem, suggest
from fabric.intent import owners, schema
from fabric.intent.design import RELAY, RELAY_NETWORK
from fabric.intent.inventory import Inventory, Owner
from fabric.intent.lock import Lock
from fabric.model.ip import Ip, Prefix, parse_prefix
from fabric.model.text import listed, natural
from fabric.planes.ethernet.intent import fabrics
from fabric.planes.ethernet.intent.layout import Layout


def serves_dhcp(owner: Owner) -> bool:
    """Whether an owner is a service to which others may relay."""
    return isinstance(owner.spec, schema.Service) and owner.spec.dhcp


def added(
    inventory: Inventory, stored: Lock, fabric_of: Mapping[str, str], layouts: dict[str, list[Layout]]
) -> dict[str, list[Layout]]:
    """Return the layouts with the owner of each relay's servers, and with a relay VLAN for each such owner."""
    served = _prefixes_of_servers(inventory, stored)
    found = {}
    for name, owner in inventory.owners.items():
        own = [_with_relay_owner(layout, name, served) for layout in layouts[name]]
        leaves: set[str] = set()
        for layout in own:
            if layout.relay_owner == name:
                leaves.update(set(layout.devices) - layout.access)
        # A service is on every leaf, so that it need not change when a tenant grows.
        if serves_dhcp(owner):
            reached = fabrics.of(fabric_of, [layout for layout in own if layout.kind == "data"])
            switches = (switch for switch in inventory.switches.values() if switch.role == "leaf")
            leaves.update(switch.name for switch in switches if fabric_of.get(switch.name, "") in reached)
        if leaves:
            devices, location = tuple(sorted(leaves, key=natural)), ("dhcp" if owner.is_service else "networks",)
            own.append(Layout(RELAY_NETWORK, RELAY, False, False, (), devices, schema.Network(), location))
        found[name] = own
    return found


def _prefixes_of_servers(inventory: Inventory, stored: Lock) -> list[tuple[Prefix, str]]:
    """The pinned and locked prefixes of each DHCP service. An address in no such prefix cannot be meant for one."""
    services = {name for name, owner in inventory.owners.items() if serves_dhcp(owner)}
    found = []
    for name in sorted(services):
        for network in inventory.owners[name].spec.networks.values():
            subnets = (network.ipv4, network.ipv6, *network.more_prefixes)
            found += [(subnet, name) for subnet in subnets if isinstance(subnet, Prefix)]
    if services:
        for key, value in stored.held.items():
            if key.kind == "prefix" and key.owner in services:
                found.append((parse_prefix(value), key.owner))
    return found


def _with_relay_owner(layout: Layout, tenant: str, served: list[tuple[Prefix, str]]) -> Layout:
    if not layout.dhcp_servers:
        return layout
    server = layout.dhcp_servers[0]
    if isinstance(server, str):
        return replace(layout, relay_owner=server)
    return replace(layout, relay_owner=next((name for prefix, name in served if prefix.holds(server)), tenant))


def check(inventory: Inventory, layouts: Mapping[str, list[Layout]], owner: Owner) -> Iterator[Problem]:
    """Report relays to something that is no DHCP service, and from networks or switches that cannot relay."""
    for layout in layouts[owner.name]:
        if layout.name == RELAY_NETWORK and layout.kind != RELAY:
            yield owner.document.problem(layout.location, f"the name {RELAY_NETWORK} is kept", "rename the network")
        if not layout.relay_owner:
            continue
        at = (*layout.location, "dhcp_relay")
        for cause, remedy in _errors(inventory, layouts, owner, layout):
            yield owner.document.problem(at, f"{layout.name}: {cause}", remedy)
        if layout.relay_owner != owner.name and layout.relay_owner in inventory.owners:
            yield from owners.unaccepted(inventory, owner, layout.relay_owner, at)


def _errors(
    inventory: Inventory, layouts: Mapping[str, list[Layout]], owner: Owner, layout: Layout
) -> Iterator[tuple[str, str]]:
    name, leaves = layout.relay_owner, set(layout.devices) - layout.access
    if layout.kind == "storage" or (owner.is_service and layout.kind == "management"):
        yield "it has no gateway to relay", "remove dhcp_relay"
    if len(layout.dhcp_servers) > 1 and not all(isinstance(server, Ip) for server in layout.dhcp_servers):
        yield "dhcp_relay has one service, or addresses", "keep one of the two"
    by_name = isinstance(layout.dhcp_servers[0], str) and layout.spec.ipv6 is not None
    in_ipv6 = any(isinstance(server, Ip) and server.family == 6 for server in layout.dhcp_servers)
    if by_name:
        in_ipv6 = any(other.kind == "data" and other.spec.ipv6 is not None for other in layouts.get(name, ()))
    for platform, leaf in {inventory.switches[leaf].platform: leaf for leaf in sorted(leaves)}.items():
        if in_ipv6 and name != owner.name and (why := platforms.get(platform).cannot("relay6-across-vrfs", leaf)):
            yield f"{leaf} cannot relay DHCPv6 to {name}: {why}", "list only the servers' IPv4 addresses"
    if name in inventory.refused or (name == owner.name and isinstance(layout.dhcp_servers[0], Ip)):
        return
    if name not in inventory.owners or not serves_dhcp(inventory.owners[name]):
        known = [other.name for other in inventory.owners.values() if serves_dhcp(other)]
        remedy = suggest(name, known, f"write `dhcp: true` in services/{name}.yaml")
        yield f"there is no DHCP service {name!r}", remedy
        return
    if not any(other.kind == "data" and other.nics for other in layouts[name]):
        yield f"{name} has no host in a data network", "give the service a DHCP server"
    relaying = next((other.devices for other in layouts[name] if other.kind == RELAY), ())
    if apart := leaves.difference(relaying):
        yield f"{listed(apart)} is in another fabric than {name}", "cable a host of the service to that fabric"
