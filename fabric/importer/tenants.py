"""Each tenant's Ethernet keys and rows, from its VRF, its VLANs and its ports."""

from collections import defaultdict
from itertools import product

from fabric.importer import routed
from fabric.importer.devices import is_leaf, platform_of
from fabric.importer.draft import Draft, DraftOwner, Keys, accepts, commonest, fresh_name, prefixes_of
from fabric.importer.edge_ports import EdgePort
from fabric.importer.own_filters import OwnFilters, OwnSession, bgp_keys, sessions_of
from fabric.importer.pins import Pins
from fabric.importer.segments import Segment
from fabric.importer.tenant_prefixes import TenantPrefixes
from fabric.intent import values
from fabric.intent.design import GATEWAY, RELAY_NETWORK
from fabric.intent.lock import Key
from fabric.model import facts as f
from fabric.model.device import Port, Source
from fabric.model.ip import FAMILIES, Ip, Prefix
from fabric.model.text import natural
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.switch import L2Node, L3Interface, SwitchIndex
from fabric.planes.ethernet.compile.filters import PREFIX
from fabric.planes.ethernet.intent import layout

# A role is called after its network, and these mean more than a name.
_KEPT_NAMES = {"vrf", GATEWAY, RELAY_NETWORK}


class Builder:
    """Writes each tenant's VRF, networks and rows of the cabling into the draft."""

    def __init__(
        self, draft: Draft, network: EthernetFabric, pins: Pins, filters: OwnFilters, edges: list[EdgePort]
    ) -> None:
        self._draft, self._switches, self._pins, self._filters = draft, network.switches, pins, filters
        # The owners whose VRF the intent can have, each with the switches that its bridged networks put it on.
        self._implied: dict[DraftOwner, set[str]] = {}
        self._vrfs: dict[str, list[SwitchIndex]] = defaultdict(list)
        self._mtus: dict[Port, int] = {}
        cabled: set[Port] = set()
        for edge in edges:
            cabled.update(edge.carriers)
        # These must stay when their last host goes, as ports that are not in the cabling have them too.
        self._needed: set[L2Node] = set()
        for name, switch in self._switches.items():
            self._mtus |= {Port(name, mtu.interface): mtu.size for mtu in switch.all(f.Mtu)}
            cabled.update(Port(name, mlag.peer_link) for mlag in switch.all(f.Mlag))
            for port, vlans in switch.port_vlans.items():
                if Port(name, switch.bond_of.get(port, port)) not in cabled:
                    self._needed.update(vlan.node for vlan in vlans)
            for vrf in switch.all(f.Vrf):
                self._vrfs[vrf.vrf].append(switch)

    def add(self, owner: DraftOwner, segments: list[Segment], edges: list[EdgePort], space: TenantPrefixes) -> None:
        """Add one owner's VRF, its bridged and routed networks, and its hosts."""
        switches: list[SwitchIndex] = []
        for segment in segments:
            switches += (self._switches[name] for name in segment.vlans)
        own_name = self._name_vrf(owner, switches)
        if own_name:
            owner.keys |= self._pins.of([(switch.name, f.Subject("vrf", own_name)) for switch in self._vrfs[own_name]])
        members: dict[Segment, list[EdgePort]] = defaultdict(list)
        for edge in edges:
            for segment in edge.segments:
                members[segment].append(edge)
        # A VLAN that is not stretched, and has no host, serves the switches themselves.
        segments = [segment for segment in segments if segment.vni or members[segment]]
        # A session's filters have the name of its network.
        names = _KEPT_NAMES | self._filters.session_names(owner.name)
        sessions: dict[Segment, list[OwnSession]] = {}
        for segment in segments:
            own = sessions[segment] = self._host_sessions(owner, segment.l3_interfaces)
            segment.name = own[0].network if own else fresh_name(self._wanted_name(owner, segment), names, "net")
            names.add(segment.name.lower())
            owner.l3_interfaces[segment.name] = segment.l3_interfaces
        roles = _roles(edges, names)
        for segment in segments:
            tagging = {roles[edge]: edge.segments[segment] for edge in members[segment]}
            keys = _membership(segment.name, tagging) | self._bridged(owner, segment, members[segment], space)
            if sessions[segment]:
                keys |= self._host_bgp(sessions[segment])
                _hold_leaf_addresses(owner, segment, keys)
            owner.networks[segment.name] = _with_kind(segment.name, keys, space)
        for group, keys in routed.networks(self._draft, [edge for edge in edges if edge.l3_interfaces], space):
            ports = [edge.l3_interfaces[0] for edge in group]
            own = self._host_sessions(owner, ports)
            name = own[0].network if own else fresh_name("routed", names, "")
            names.add(name.lower())
            owner.l3_interfaces[name] = ports
            roles |= dict.fromkeys(group, name.lower())
            keys |= routed.common_mtu(ports) | (self._host_bgp(own) if own else {})
            owner.networks[name] = _with_kind(name, keys, space)
        for edge, role in roles.items():
            owner.rows += edge.rows(role)
        if own_name:
            self._implied[owner] = set()
            for segment in segments:
                if owner.networks[segment.name].get("kind") != "storage":
                    self._implied[owner].update(segment.vlans)

    def _host_sessions(self, owner: DraftOwner, l3_interfaces: list[L3Interface]) -> list[OwnSession]:
        """fabctl's sessions with the hosts of a network, unless another network has their name already."""
        found = [session for session in self._filters.sessions(owner.name, l3_interfaces) if session.neighbor.listen]
        is_usable = self._filters.accepted(found) and found[0].network not in owner.l3_interfaces
        return found if is_usable and not owner.is_service else []

    def _host_bgp(self, sessions: list[OwnSession]) -> Keys:
        accept = list(map(str, self._filters.accepted(sessions)))
        return {"host_bgp": bgp_keys(sessions[0].neighbor) | {"accept": accept}}

    def _name_vrf(self, owner: DraftOwner, more: list[SwitchIndex]) -> str | None:
        """The VRF's name, if the intent can have it. If not, the tenant gets one that no switch has."""
        kinds = {platform_of(switch) for switch in (*self._vrfs.get(owner.vrf or "", ()), *more)}

        def fits(name: str) -> bool:
            return accepts(values.vrf_name, name) and not any(kind.cannot("vrf", name) for kind in kinds)

        if owner.vrf and fits(owner.vrf):
            if owner.vrf != owner.name:
                owner.keys["vrf"] = owner.vrf
            return owner.vrf
        if owner.name in self._vrfs or not fits(owner.name):
            taken = {name.lower() for name in (*self._vrfs, *self._draft.owners)}
            owner.keys["vrf"] = fresh_name("tenant", taken, "")
            self._vrfs[owner.keys["vrf"]] = []
        if owner.vrf:
            lines: list[Source] = []
            for switch in self._vrfs.get(owner.vrf, ()):
                lines += switch.cite(f.Vrf(owner.vrf))[:1]
            message = f"fabctl gives no VRF the name {owner.vrf!r}, so it manages only the VLANs of {owner.name}."
            self._draft.note("left-out", message, lines)
        return None

    def _wanted_name(self, owner: DraftOwner, segment: Segment) -> str:
        label = segment.name
        for start in (f"{owner.name}-", f"{owner.name}_"):
            label = label.removeprefix(start) or label
        return label if label[:1].isalpha() else f"vlan{commonest(segment.vlans.values())}"

    def _bridged(self, owner: DraftOwner, segment: Segment, members: list[EdgePort], space: TenantPrefixes) -> Keys:
        keys: Keys = {}
        for device, vlan in segment.vlans.items():
            owner.held[Key(owner.name, "vlan", f"{segment.name} {device}")] = str(vlan)
        if len(vlans := set(segment.vlans.values())) == 1:
            keys["vlan"] = vlans.pop()
        keys |= self._pins.of([(device, f.Subject("vlan", str(vlan))) for device, vlan in segment.vlans.items()])
        further_room = dict.fromkeys(FAMILIES, 0)
        for _, prefix in segment.further_gateways():
            further_room[prefix.family] += _room(prefix)
        gateways = {
            family: (address, prefix)
            for family, (address, prefix) in segment.gateways().items()
            if space.is_free(prefix) and _room(prefix) + further_room[family] >= len(members)
        }
        space.take(prefix for _, prefix in gateways.values())
        keys |= {f"ipv{family}": str(gateways[family][1]) if family in gateways else "none" for family in FAMILIES}
        if moved := [str(address) for address, prefix in gateways.values() if address.value != prefix.first + 1]:
            keys["first_hop"] = moved
        further = [(address, prefix) for address, prefix in segment.further_gateways() if prefix.family in gateways]
        subnets = list(gateways.values())
        for address, prefix in further:
            if space.is_free(prefix):
                space.take([prefix])
                subnets.append((address, prefix))
                keys.setdefault("more_prefixes", []).append(str(prefix))
        if reserved := _switch_addresses(segment, subnets):
            keys["reserved"] = list(map(str, reserved))
        mtu = commonest(
            self._mtus.get(Port(l3_interface.switch.name, l3_interface.name)) for l3_interface in segment.l3_interfaces
        )
        if gateways and mtu and mtu in routed.MTUS:
            keys["mtu"] = mtu
        with_hosts: set[str] = set()
        for edge in members:
            with_hosts.update(port.device for port in edge.carriers)
        with_hosts |= {self._draft.devices[name].get("mlag_peer", name) for name in with_hosts}
        needed = {name for name, vlan in segment.vlans.items() if self._switches[name].vlan(vlan) in self._needed}
        if more := segment.vlans.keys() - with_hosts | needed:
            keys["switches"] = sorted(more, key=natural)
        return keys

    def place_vrf(self, owner: DraftOwner) -> None:
        """Name the switches whose VRF does not follow from a network, or serves more than the networks."""
        if owner not in self._implied:
            return
        known: set[L3Interface] = set()
        for name, l3_interfaces in owner.l3_interfaces.items():
            if owner.networks.get(name, {}).get("kind") != "storage":
                known.update(l3_interfaces)
        implied = self._implied[owner] | {l3_interface.switch.name for l3_interface in known}
        more = []
        for switch in self._vrfs[owner.vrf or ""]:
            if not is_leaf(self._draft, switch.name):
                continue
            is_implied = switch.name in implied or _is_there_to_leak(switch, owner)
            if not is_implied or _does_more(switch, owner, known):
                more.append(switch.name)
        if more:
            owner.keys["switches"] = more


def _is_there_to_leak(switch: SwitchIndex, owner: DraftOwner) -> bool:
    """A switch that leaks between its own VRFs has those of all services, and of its tenants' partners."""
    if platform_of(switch).leaking != "local":
        return False
    leaks = (leak for leak in switch.all(f.LocalLeak) if (leak.route_map or "").startswith(f"{PREFIX}."))
    return owner.has_own_filters or any(leak.source_vrf == owner.vrf for leak in leaks)


def _does_more(switch: SwitchIndex, owner: DraftOwner, known: set[L3Interface]) -> bool:
    """Whether the VRF has a static route, a BGP neighbour or an address that is no network's or named gateway's."""
    l3_interfaces = [l3_interface for l3_interface in switch.l3_interfaces.values() if l3_interface.vrf == owner.vrf]
    if any(l3_interface.addresses and l3_interface not in known for l3_interface in l3_interfaces):
        return True
    links = (link for link in l3_interfaces if link in known and link.interface.kind == "subinterface")
    to_gateways = set[f.StaticRoute]().union(*map(routed.routes_over, links))
    if any(route.vrf == owner.vrf and route not in to_gateways for route in switch.all(f.StaticRoute)):
        return True
    own = {session.neighbor for session in sessions_of(switch.all(f.Neighbor))}
    return any(neighbor.vrf == owner.vrf and neighbor not in own for neighbor in switch.all(f.Neighbor))


def _room(prefix: Prefix) -> int:
    return prefix.last - prefix.first - 1 - (prefix.family == 4)


def _hold_leaf_addresses(owner: DraftOwner, segment: Segment, keys: Keys) -> None:
    """With `host_bgp`, the addresses with which hosts peer are fabctl's, and so need not be reserved."""
    prefixes, held = prefixes_of(keys), set()
    for svi in segment.l3_interfaces:
        for fact, subnet in product(svi.addresses, prefixes):
            if fact.kind == "own" and subnet.holds(fact.address):
                family = f"ipv{subnet.family}"
                holder = svi.switch.name if keys[family] == str(subnet) else f"{svi.switch.name} {subnet}"
                owner.held[Key(owner.name, "address", f"{segment.name} {holder} {family}")] = str(fact.address)
                held.add(str(fact.address))
    if reserved := [address for address in keys.pop("reserved", ()) if address not in held]:
        keys["reserved"] = reserved


def _switch_addresses(segment: Segment, gateways: list[tuple[Ip, Prefix]]) -> list[Ip]:
    """The addresses that switches have in a network's subnets, besides the default gateway."""
    found = set()
    for l3_interface in segment.l3_interfaces:
        for fact in l3_interface.addresses:
            if any(fact.address != hop and prefix.holds(fact.address) for hop, prefix in gateways):
                found.add(fact.address)
    return sorted(found)


def _roles(edges: list[EdgePort], names: set[str]) -> dict[EdgePort, str]:
    """NICs that have the same networks in the same way have one role. An access port's is its network's name."""
    roles: dict[frozenset[tuple[Segment, bool]], str] = {}
    for edge in edges:
        networks = frozenset(edge.segments.items())
        if networks and networks not in roles:
            alone = list(edge.segments.values()) == [False]
            roles[networks] = next(iter(edge.segments)).name.lower() if alone else fresh_name("trunk", names, "")
            names.add(roles[networks])
    return {edge: roles[frozenset(edge.segments.items())] for edge in edges if edge.segments}


def _membership(name: str, roles: dict[str, bool]) -> Keys:
    """`roles` says for each role whether it has the network tagged."""
    untagged = [role for role, is_tagged in roles.items() if not is_tagged]
    tagged = [role for role, is_tagged in roles.items() if is_tagged]
    if not untagged:
        return {"nics": tagged, "tagged": True} if tagged else {"nics": []}
    if tagged:
        return {"nics": untagged, "tagged_on": tagged}
    return {} if untagged == [name.lower()] else {"nics": untagged}


def _with_kind(name: str, keys: Keys, space: TenantPrefixes) -> Keys:
    prefixes = set(prefixes_of(keys))
    if not prefixes:
        return keys | {"kind": "storage", "tagged": keys.get("tagged", False)}
    # A service's filter lists the data networks of its users.
    set_kind(name, keys, "management" if space.known and prefixes.isdisjoint(space.known) else "data")
    return keys


def set_kind(name: str, keys: Keys, kind: str) -> None:
    """Give a network its kind. `data` is left unsaid, unless the role of its NICs would make it another."""
    roles = keys.get("nics", [name.lower()])
    keys["kind"] = kind
    if kind == layout.usual_kind(roles[0] if roles else "") == "data":
        del keys["kind"]
