"""The day-0 underlay of twins and lab switches, made up from the cabling. A real underlay is not fabctl's."""

from collections import defaultdict

from fabric import platforms
from fabric.intent.inventory import Inventory
from fabric.model.device import Port
from fabric.model.ip import Ip, parse_prefix
from fabric.model.underlay import Pairing, Underlay, Uplink

# RFC 6598 and RFC 2544 space, which tenants are unlikely to want.
_LINKS = parse_prefix("100.64.0.0/10")
_VTEPS = parse_prefix("198.18.0.0/15")


def underlays(inventory: Inventory, everywhere: bool = False) -> dict[str, Underlay]:
    """Makes up an eBGP underlay from the cabling for each twin or, with `everywhere`, for each switch."""
    switches = inventory.switches
    uplinks: dict[str, list[Uplink]] = defaultdict(list)
    peer_ports: dict[str, list[str]] = defaultdict(list)
    for number, ends in enumerate(inventory.cabling.links):
        if any(end.device in inventory.read_only for end in ends):
            continue
        addresses = [Ip(4, _LINKS.first + 2 * number + side) for side in (0, 1)]
        for side in (0, 1):
            here, peer = ends[side], switches[ends[1 - side].device]
            if peer.mlag_peer == here.device:
                peer_ports[here.device].append(here.name)
            elif peer.asn and peer.router_id:
                uplinks[here.device].append(
                    Uplink(here.name, addresses[side], addresses[1 - side], peer.asn, peer.router_id)
                )
    bonds = _bonds(inventory)
    shared: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for number, nic in enumerate((nic for nic in inventory.cabling.nics() if len(nic.carriers) > 1), 1):
        for port in nic.carriers:
            shared[port.device].append((port.name, number))
    position = {name: index for index, name in enumerate(switches)}
    found = {}
    for name, switch in switches.items():
        if (switch.twin or everywhere) and switch.asn and switch.router_id:
            first = min(name, switch.mlag_peer or name, key=position.__getitem__)
            vtep = Ip(4, _VTEPS.first + 1 + position[first]) if switch.role == "leaf" else None
            other = switches.get(switch.mlag_peer or "")
            pairing = Pairing(first, first == name, tuple(peer_ports[name]), other.router_id) if other else None
            own_bonds = tuple((bond, tuple(members)) for bond, members in bonds[name].items())
            found[name] = Underlay(
                name, switch.asn, switch.router_id, vtep, tuple(uplinks[name]), own_bonds, pairing, tuple(shared[name])
            )
    return found


def _bonds(inventory: Inventory) -> dict[str, dict[str, list[str]]]:
    bonds: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for nic in inventory.cabling.nics():
        for cable in nic.cables:
            if cable.bond:
                bonds[cable.device].setdefault(cable.bond, []).append(cable.port)
            elif _is_bond(inventory, cable.end):
                bonds[cable.device].setdefault(cable.port, [])
    return bonds


def _is_bond(inventory: Inventory, port: Port) -> bool:
    interface = platforms.get(inventory.switches[port.device].platform).port(port.name)
    return interface is not None and interface.kind == "bond"
