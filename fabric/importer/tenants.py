"""Each tenant's Ethernet keys and rows, from its VRF, its VLANs and its ports."""

from collections import defaultdict

from fabric.importer import routed
from fabric.importer.devices import is_leaf, platform_of
from fabric.importer.draft import Draft, DraftOwner, Keys, accepts, commonest, fresh_name
from fabric.importer.edge_ports import EdgePort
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
from fabric.planes.ethernet.intent import layout

# A role is called after its network, and these mean more than a name.
_KEPT_NAMES = {"vrf", GATEWAY, RELAY_NETWORK}
_MTUS = range(1280, 9217)


class Builder:
    """Writes each tenant's VRF, networks and rows of the cabling into the draft."""

    def __init__(self, draft: Draft, network: EthernetFabric, pins: Pins, edges: list[EdgePort]) -> None:
        self._draft, self._switches, self._pins = draft, network.switches, pins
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
        names = set(_KEPT_NAMES)
        for segment in segments:
            segment.name = fresh_name(self._wanted_name(owner, segment), names, "net")
            names.add(segment.name.lower())
        roles = _roles(edges, names)
        for segment in segments:
            ports = {roles[edge]: edge.segments[segment] for edge in members[segment]}
            keys = _membership(segment.name, ports) | self._bridged(owner, segment, members[segment], space)
            owner.networks[segment.name] = _with_kind(segment.name, keys, space)
        for group, keys in routed.networks(self._draft, [edge for edge in edges if edge.l3_interfaces], space):
            name = fresh_name("routed", names, "")
            names.add(name)
            roles |= dict.fromkeys(group, name)
            owner.networks[name] = _with_kind(name, keys, space)
        for edge, role in roles.items():
            owner.rows += edge.rows(role)
        if own_name:
            self._place_vrf(owner, segments, [edge for edge in roles if edge.l3_interfaces])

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
        gateways = {
            family: (address, prefix)
            for family, (address, prefix) in segment.gateways().items()
            if space.is_free(prefix) and prefix.last - prefix.first - 1 - (family == 4) >= len(members)
        }
        space.take(prefix for _, prefix in gateways.values())
        keys |= {f"ipv{family}": str(gateways[family][1]) if family in gateways else "none" for family in FAMILIES}
        if moved := [str(address) for address, prefix in gateways.values() if address.value != prefix.first + 1]:
            keys["first_hop"] = moved
        if reserved := _switch_addresses(segment, list(gateways.values())):
            keys["reserved"] = list(map(str, reserved))
        mtu = commonest(
            self._mtus.get(Port(l3_interface.switch.name, l3_interface.name)) for l3_interface in segment.l3_interfaces
        )
        if gateways and mtu and mtu in _MTUS:
            keys["mtu"] = mtu
        with_hosts: set[str] = set()
        for edge in members:
            with_hosts.update(port.device for port in edge.carriers)
        with_hosts |= {self._draft.devices[name].get("mlag_peer", name) for name in with_hosts}
        needed = {name for name, vlan in segment.vlans.items() if self._switches[name].vlan(vlan) in self._needed}
        if more := segment.vlans.keys() - with_hosts | needed:
            keys["switches"] = sorted(more, key=natural)
        return keys

    def _place_vrf(self, owner: DraftOwner, segments: list[Segment], routed_edges: list[EdgePort]) -> None:
        """Name the switches whose VRF does not follow from a network, or serves more than the networks."""
        known: set[L3Interface] = set()
        implied: set[str] = set()
        for segment in segments:
            if owner.networks[segment.name].get("kind") != "storage":
                known.update(segment.l3_interfaces)
                implied.update(segment.vlans)
        for edge in routed_edges:
            known.update(edge.l3_interfaces)
        implied.update(l3_interface.switch.name for l3_interface in known)
        more = []
        for switch in self._vrfs[owner.vrf or ""]:
            if not is_leaf(self._draft, switch.name):
                continue
            if switch.name not in implied or _does_more(switch, owner.vrf, known):
                more.append(switch.name)
        if more:
            owner.keys["switches"] = more


def _does_more(switch: SwitchIndex, vrf: str | None, known: set[L3Interface]) -> bool:
    """Whether the VRF has a static route, a BGP neighbour, or an address that is none of the known interfaces'."""
    if any(
        l3_interface.vrf == vrf and l3_interface.addresses and l3_interface not in known
        for l3_interface in switch.l3_interfaces.values()
    ):
        return True
    return any(fact.vrf == vrf for fact in (*switch.all(f.StaticRoute), *switch.all(f.Neighbor)))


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
    prefixes = {keys["ipv4"], keys["ipv6"]} - {"none"}
    if not prefixes:
        return keys | {"kind": "storage", "tagged": keys.get("tagged", False)}
    # A service's filter lists the data networks of its users.
    if space.known and prefixes.isdisjoint(map(str, space.known)):
        return keys | {"kind": "management"}
    roles = keys.get("nics", [name.lower()])
    if layout.usual_kind(roles[0] if roles else "") != "data":
        return keys | {"kind": "data"}
    return keys
