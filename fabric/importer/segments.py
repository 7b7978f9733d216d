"""The VLANs of all switches, gathered into the bridged networks of tenants."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from fabric.importer.devices import is_leaf, platform_of
from fabric.importer.draft import Draft, DraftOwner, accepts, commonest
from fabric.intent import values
from fabric.model import facts as f
from fabric.model.ip import FAMILIES, Ip, Prefix
from fabric.model.source import Source
from fabric.model.text import natural
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.switch import L2Node, L3Interface, SwitchIndex
from fabric.platforms.common.stepwise import in_transit


@dataclass(slots=True, eq=False)
class Segment:
    """One network: a VNI within one VRF or none, or else a VLAN that is not stretched."""

    owner: DraftOwner | None
    vni: int | None
    lines: tuple[Source, ...]
    vlans: dict[str, int] = field(default_factory=dict)
    l3_interfaces: list[L3Interface] = field(default_factory=list)
    name: str = ""

    def gateways(self) -> dict[int, tuple[Ip, Prefix]]:
        """Return, for each family, the default gateway and subnet that most switches offer."""
        found = {}
        for family in FAMILIES:
            offered = []
            for l3_interface in self.l3_interfaces:
                if l3_interface.up:
                    offered += first_hop(l3_interface, family)
            if hop := commonest(offered):
                found[family] = hop
        return found

    def further_gateways(self) -> list[tuple[Ip, Prefix]]:
        """Return the secondary subnets that the intent can have: all switches offer the first address of each."""
        first = {subnet for _, subnet in self.gateways().values()}
        offered: list[set[tuple[Ip, Prefix]]] = []
        for l3_interface in self.l3_interfaces:
            subnets = {subnet for subnet, _ in l3_interface.subnets()} - first
            shared = {fact.address for fact in l3_interface.addresses if fact.kind != "own"}
            hops = ((Ip(subnet.family, subnet.first + 1), subnet) for subnet in subnets)
            offered.append({(address, subnet) for address, subnet in hops if address in shared})
        return sorted(set.intersection(*offered)) if offered else []


def first_hop(l3_interface: L3Interface, family: int) -> list[tuple[Ip, Prefix]]:
    """Return the default gateway that an interface offers its hosts, with its subnet, as a list of one or none.

    An anycast address goes before a virtual one, and that before the interface's own.
    """
    subnets = [(subnet, fact) for subnet, fact in l3_interface.subnets() if subnet.family == family]
    hops = [(fact.address, subnet) for subnet, fact in subnets if fact.kind == "anycast"]
    for virtual in l3_interface.addresses:
        if virtual.kind == "virtual":
            hops += ((virtual.address, subnet) for subnet, _ in subnets if subnet.holds(virtual.address))
    hops += ((fact.address, subnet) for subnet, fact in subnets)
    for address, subnet in hops:
        # IPv6 has no broadcast address.
        last = subnet.last if family == 6 else subnet.last - 1
        if subnet.first < address.value <= last and routable(subnet):
            return [(address, subnet)]
    return []


def routable(prefix: Prefix) -> bool:
    """Whether the intent accepts this prefix for a network."""
    return accepts(lambda text: values.prefix(text, prefix.family), str(prefix))


def add_vrfs(draft: Draft, network: EthernetFabric) -> dict[str, DraftOwner]:
    """Add a tenant for each VRF that does more than manage its switch. Returns them by VRF."""
    kinds: dict[str, set[str]] = defaultdict(set)
    for switch in network.switches.values():
        for l3_interface in switch.l3_interfaces.values():
            kinds[l3_interface.vrf].add(l3_interface.interface.kind)
        for mapping in switch.all(f.VrfVni):
            kinds[mapping.vrf].add("tunnel")
    vrfs = [vrf for vrf, own in kinds.items() if vrf != f.DEFAULT_VRF and own - {"management", "loopback"}]
    # A name that is safe as it is must not lose its place to one that was made safe.
    vrfs.sort(key=lambda vrf: (not accepts(values.vrf_name, vrf), natural(vrf)))
    lines: dict[str, tuple[Source, ...]] = {}
    for switch in reversed(network.switches.values()):
        lines |= {fact.vrf: switch.cite(fact)[:1] for fact in switch.all(f.Vrf)}
    return {vrf: draft.add_owner(vrf, lines.get(vrf, ()), vrf) for vrf in vrfs}


def find(draft: Draft, network: EthernetFabric, owners: dict[str, DraftOwner]) -> dict[L2Node, Segment]:
    """Return the network that each VLAN of each leaf and access switch belongs to."""
    vlans: list[tuple[SwitchIndex, int, L3Interface | None]] = []
    for name, switch in network.switches.items():
        if is_leaf(draft, name):
            vlans += _vlans(draft, switch, owners)
    routed_in: dict[tuple[int, L2Node], set[DraftOwner]] = defaultdict(set)
    for switch, vlan, l3_interface in vlans:
        if l3_interface and vlan in switch.vnis:
            routed_in[switch.vnis[vlan].vni, network.segments.segment(switch.vlan(vlan))].add(owners[l3_interface.vrf])
    segments: dict[object, Segment] = {}
    found = {}
    for switch, vlan, l3_interface in sorted(vlans, key=lambda entry: (entry[2] is None, entry[1])):
        joined = network.segments.segment(switch.vlan(vlan))
        vni = switch.vnis[vlan].vni if vlan in switch.vnis else None
        elsewhere = routed_in[vni, joined] if vni else set()
        owner = None
        if l3_interface:
            owner = owners[l3_interface.vrf]
        elif len(elsewhere) == 1:
            (owner,) = elsewhere
        fresh = Segment(owner, vni, switch.cite(switch.vnis.get(vlan)))
        # One subnet of a tenant is one network, though a fault may keep its VLANs apart.
        hops = []
        if l3_interface:
            for family in FAMILIES:
                hops += first_hop(l3_interface, family)
        subnet = (owner, hops[0][1]) if hops else switch.vlan(vlan)
        segment = segments.setdefault((owner, vni or joined), segments.get(subnet, fresh))
        segments.setdefault(subnet, segment)
        if segment.vlans.setdefault(switch.name, vlan) == vlan:
            if l3_interface:
                segment.l3_interfaces.append(l3_interface)
            found[switch.vlan(vlan)] = segment
    return found | dict(_on_access_switches(draft, network, found))


def _on_access_switches(
    draft: Draft, network: EthernetFabric, found: dict[L2Node, Segment]
) -> Iterator[tuple[L2Node, Segment]]:
    """Their VLANs that cables join to just one network."""
    joined: dict[L2Node, set[Segment]] = defaultdict(set)
    for node, segment in found.items():
        joined[network.segments.segment(node)].add(segment)
    for name, switch in network.switches.items():
        if draft.devices[name].get("role") != "access":
            continue
        for vlan in (fact.vlan for fact in switch.all(f.Vlan) if _can_have(switch, fact.vlan)):
            segments = list(joined.get(network.segments.segment(switch.vlan(vlan)), ()))
            if len(segments) == 1 and segments[0].vlans.setdefault(switch.name, vlan) == vlan:
                yield switch.vlan(vlan), segments[0]


def _can_have(switch: SwitchIndex, vlan: int) -> bool:
    return accepts(values.vlan_id, vlan) and not platform_of(switch).cannot("vlan", str(vlan))


def _vlans(
    draft: Draft, switch: SwitchIndex, owners: dict[str, DraftOwner]
) -> Iterator[tuple[SwitchIndex, int, L3Interface | None]]:
    """The VLANs that have an L2 VNI or an SVI in a tenant's VRF, each with that SVI."""
    svis = {
        l3_interface.interface.vlan: l3_interface
        for l3_interface in switch.l3_interfaces.values()
        if l3_interface.interface.vlan
    }
    transit = in_transit(switch.device.facts)
    for vlan in sorted({*switch.vnis, *(vlan for vlan, svi in svis.items() if svi.vrf in owners)}):
        l3_interface = svis.get(vlan)
        lines = switch.cite(switch.vnis.get(vlan), l3_interface.interface if l3_interface else None)
        if f.Vlan(vlan) in transit:
            continue
        if l3_interface and l3_interface.active and l3_interface.vrf not in owners:
            draft.note("left-out", "These VLANs have a VNI, and are routed in the underlay.", lines)
        elif not _can_have(switch, vlan):
            draft.note("left-out", "fabctl gives no tenant a VLAN with such an ID.", lines)
        else:
            yield switch, vlan, l3_interface if l3_interface and l3_interface.vrf in owners else None
