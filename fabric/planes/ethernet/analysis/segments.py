"""Layer 2: where a frame can go, over cables, EVPN, flood lists and mirror sessions.

The fabric is a directed graph. Its nodes are each switch's VLANs and routed interfaces, and junctions that stand for
a route target or a flood list. An edge is `sure` if frames cross it under every reading of the configs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from operator import itemgetter
from typing import NamedTuple

from fabric.analysis.search import Hop, UnionFind
from fabric.model import facts as f
from fabric.model.device import Port, Sources
from fabric.model.ip import Ip
from fabric.model.packets import MULTICAST
from fabric.model.quick import from_fields
from fabric.model.text import with_wildcards
from fabric.planes.ethernet.analysis.asn_rewrite import AsnRewrites
from fabric.planes.ethernet.analysis.l2_vnis import L2Vni, find_l2_vnis, rewritten_targets, vrf_exports
from fabric.planes.ethernet.analysis.links import SwitchLink, linked_ports
from fabric.planes.ethernet.analysis.policy import INEXACT, RouteMap
from fabric.planes.ethernet.analysis.switch import L2Node, PortVlan, SwitchIndex, vtep_addresses


class Edge(NamedTuple):
    """One way that a frame can leave a node."""

    to: L2Node
    hop: Hop
    sure: bool


_edge = from_fields(Edge)
_to_and_hop = itemgetter(0, 1)


class Segments:
    """The layer 2 graph of a fabric. `stretches` has the L2 VNI of each VLAN that has one."""

    def __init__(self, switches: dict[str, SwitchIndex], links: list[SwitchLink], rewriters: list[RouteMap]) -> None:
        self.edges: dict[L2Node, list[Edge]] = defaultdict(list)
        self.l2_vnis: dict[L2Node, L2Vni] = {}
        for switch in switches.values():
            for l2_vni in find_l2_vnis(switch):
                self.l2_vnis[l2_vni.node] = l2_vni
        # Flood-list entries that name a VTEP which no switch of the snapshot has, or that let any join.
        self.outside: list[Sources] = []
        # The lines that flood to a multicast group or to learned VTEPs. Any router of the underlay can be one.
        self.multicast: list[Sources] = []
        # Each VLAN that enters a link untagged, with the VLANs that a tag left in its frames would pick.
        self.native_trunks: list[tuple[PortVlan, list[PortVlan]]] = []
        for link in links:
            one, other = switches[link.one.device], switches[link.other.device]
            # Between VTEPs, a peer link does not stand in for a tunnel that is missing.
            sure = not link.claimed and not (link.mlag and one.all(f.VtepSource))
            self._cable(
                one.port_vlans[link.one.name], other.port_vlans[link.other.name], sure, link.other.name in other.q_in_q
            )
            self._cable(
                other.port_vlans[link.other.name], one.port_vlans[link.one.name], sure, link.one.name in one.q_in_q
            )
        # Imports of a VLAN that cannot send with the VNI of the routes: its node, where they would lead, and why.
        self.unusable_imports: list[tuple[L2Node, L2Node, Hop]] = []
        self._evpn(switches, rewriters)
        self._flood_lists(switches)
        self._groups: UnionFind[L2Node] = UnionFind()
        for node, edges in self.edges.items():
            for edge in edges:
                self._groups.join(node, edge.to)
        if self.native_trunks:
            self._inner_tags(switches, links)
        for switch in switches.values():
            self._mirrors(switch)
            self._open_ports(switch)

    def segment(self, node: L2Node) -> L2Node:
        """Return the node that stands for a broadcast domain: the same for all that are joined, in either direction."""
        return self._groups.find(node)

    def forward(self, node: L2Node) -> Iterator[tuple[L2Node, Hop]]:
        """Yield each node that a frame may go to next."""
        return map(_to_and_hop, self.edges.get(node, ()))

    def surely_forward(self, node: L2Node) -> Iterator[tuple[L2Node, Hop]]:
        """Yield each node that a frame surely goes to next."""
        return ((edge.to, edge.hop) for edge in self.edges.get(node, ()) if edge.sure)

    def reversed_edges(self) -> dict[L2Node, list[tuple[L2Node, Hop]]]:
        """Return, for each node, the nodes that its frames may come from."""
        backward: dict[L2Node, list[tuple[L2Node, Hop]]] = defaultdict(list)
        for node, edges in self.edges.items():
            for edge in edges:
                backward[edge.to].append((node, edge.hop))
        return backward

    def _add(self, source: L2Node, to: L2Node, hop: Hop, sure: bool = False) -> None:
        self.edges[source].append(_edge((to, hop, sure)))

    def _cable(self, near: list[PortVlan], far: list[PortVlan], sure: bool, into_q_in_q: bool) -> None:
        by_tag: dict[object, list[PortVlan]] = defaultdict(list)
        for port_vlan in far:
            by_tag[port_vlan.tag].append(port_vlan)
            # A port also takes frames that are tagged with its untagged VLAN.
            if port_vlan.tag is None and port_vlan.node.kind == "vlan":
                by_tag[port_vlan.node.key].append(port_vlan._replace(sure=False))
        for out in near:
            takers = by_tag.get(out.tag, [])
            if into_q_in_q and out.tag is not None:
                takers = takers + by_tag.get(None, [])
            for into in takers:
                hop = Hop("over the link between the switches", out.sources + into.sources)
                self._add(out.node, into.node, hop, sure and out.sure and into.sure and out.tag == into.tag)
        if tagged := [port_vlan for port_vlan in far if port_vlan.tag is not None]:
            self.native_trunks += ((out, tagged) for out in near if out.tag is None and out.node.kind == "vlan")

    def _inner_tags(self, switches: dict[str, SwitchIndex], links: list[SwitchLink]) -> None:
        """Some ports pass a host's tags on. Where the outer one comes off, the next picks the VLAN."""
        linked = linked_ports(links)
        pending: list[tuple[L2Node, Sources]] = []
        for switch in switches.values():
            pending += _double_tagged(switch, linked)
        trunks: dict[L2Node, list[tuple[PortVlan, list[PortVlan]]]] = defaultdict(list)
        for native, tagged in self.native_trunks:
            trunks[native.node].append((native, tagged))
        seen: set[L2Node] = set()
        while pending:
            node, port_lines = pending.pop()
            if node in seen:
                continue
            seen.add(node)
            for native, tagged in trunks[node]:
                for port_vlan in tagged:
                    lines = port_lines + native.sources + port_vlan.sources
                    self._add(
                        node, port_vlan.node, Hop("over a native VLAN, by the inner tag of a frame with two", lines)
                    )
            pending += ((edge.to, port_lines) for edge in self.edges.get(node, ()))

    def _evpn(self, switches: dict[str, SwitchIndex], rewriters: list[RouteMap]) -> None:
        """A VLAN sends to those whose targets it imports. All EVPN speakers are taken to hear each other."""
        announcers: dict[str, list[tuple[L2Vni, Sources, bool]]] = defaultdict(list)
        by_vni: dict[tuple[str, int], list[L2Vni]] = defaultdict(list)
        vrf_targets = {name: vrf_exports(switch) for name, switch in switches.items()}
        asn_rewrites = AsnRewrites(switches.values())
        # Once an AS is rewritten, a route map that matches on targets may go either way.
        inexact: dict[str, Sources] = {INEXACT: ()} if asn_rewrites else {}
        for l2_vni in self.l2_vnis.values():
            by_vni[l2_vni.switch.name, l2_vni.mapping.vni].append(l2_vni)
            # The route to a host carries the targets of its gateway's VRF too.
            further = vrf_targets[l2_vni.switch.name].get(l2_vni.mapping.vlan, {}) if l2_vni.exports else {}
            if rewriters and l2_vni.exports:
                further = further | rewritten_targets(l2_vni.exports | inexact, rewriters)
            for target, sources in (further | l2_vni.exports).items():
                if alias := asn_rewrites.alias(target):
                    announcers[alias].append((l2_vni, sources + asn_rewrites.lines(target), False))
                for taking in with_wildcards(frozenset([target])):
                    announcers[taking].append((l2_vni, sources, target in l2_vni.exports and not alias))

        junctions: set[L2Node] = set()
        for sender in self.l2_vnis.values():
            vni = sender.mapping.vni
            for imported, sources in sender.imports.items():
                target = asn_rewrites.alias(imported) or imported
                junction = L2Node("evpn", target, vni)
                into = sender.hop("into VXLAN, by EVPN", sources)
                self._add(sender.node, junction, into, sender.complete)
                if junction not in junctions:
                    junctions.add(junction)
                    self._fan_out(junction, vni, announcers[target], by_vni)
                # In a bundle the VNI tells the VLANs apart. Otherwise the receiver may choose the VNI.
                if not sender.bundled:
                    anywhere = L2Node("evpn", target, None)
                    if sender.switch.all(f.OneVniPerDevice):
                        self.unusable_imports.append((sender.node, anywhere, into))
                    else:
                        self._add(sender.node, anywhere, into)
                    if anywhere not in junctions:
                        junctions.add(anywhere)
                        for receiver, cited, _ in announcers[target]:
                            if not receiver.bundled:
                                self._add(anywhere, receiver.node, receiver.hop("out of VXLAN", cited))

    def _fan_out(
        self,
        junction: L2Node,
        vni: int,
        announcers: Iterable[tuple[L2Vni, Sources, bool]],
        by_vni: dict[tuple[str, int], list[L2Vni]],
    ) -> None:
        """A frame that keeps its sender's VNI lands in whatever VLAN the announcing switch maps to it."""
        done: set[tuple[L2Node, bool]] = set()
        visited: set[SwitchIndex] = set()
        for announcer, sources, own in announcers:
            receivers = by_vni.get((announcer.switch.name, vni), [])
            # Each further VLAN of a switch can add only its own edge, as a sure one.
            if announcer.switch in visited:
                receivers = [announcer] if announcer.mapping.vni == vni else []
            visited.add(announcer.switch)
            for receiver in receivers:
                sure = own and receiver is announcer and receiver.complete
                if (receiver.node, sure) not in done:
                    done.add((receiver.node, sure))
                    self._add(junction, receiver.node, receiver.hop("out of VXLAN", sources), sure)

    def _flood_lists(self, switches: dict[str, SwitchIndex]) -> None:
        """Add the edges of static flood lists, and of the forwarding entries that were read from the switches."""
        vteps = vtep_addresses(switches.values())
        wanted: set[L2Node] = set()
        for switch in switches.values():
            lists: dict[int, list[f.Flood]] = defaultdict(list)
            for flood in switch.all(f.Flood):
                lists[flood.vlan].append(flood)
                if _is_multicast(flood) or flood.learned:
                    self.multicast.append(switch.cite(flood))
                elif flood.vtep not in vteps:
                    self.outside.append(switch.cite(flood))
            flooding_vlans = switch.vnis if lists else ()
            for vlan in flooding_vlans:
                sender = self.l2_vnis[switch.vlan(vlan)]
                for flood in (*lists.get(vlan, ()), *lists.get(f.EVERY_VLAN, ())):
                    # A group may reach every VTEP with the VNI. That it does is up to PIM, which is not modelled.
                    to_group = _is_multicast(flood)
                    wanted.add(junction := _flooded(None if to_group else flood.vtep, sender.mapping.vni))
                    note = f"into VXLAN, by a {'multicast group' if to_group else 'flood list'}"
                    hop = sender.hop(note, switch.cite(flood))
                    self._add(sender.node, junction, hop, switch.tunnels and not to_group)
            for entry in switch.device.floods:
                if entry.vtep not in vteps:
                    self.outside.append((entry.source,))
                elif entry.vlan in switch.vnis and entry.vlan:
                    sender = self.l2_vnis[switch.vlan(entry.vlan)]
                    wanted.add(junction := _flooded(entry.vtep, entry.vni))
                    self._add(sender.node, junction, sender.hop("into VXLAN, by a forwarding entry", (entry.source,)))
        if not wanted:
            return
        for receiver in self.l2_vnis.values():
            for vtep in (None, *receiver.switch.vteps):
                if (junction := _flooded(vtep, receiver.mapping.vni)) in wanted:
                    self._add(junction, receiver.node, receiver.hop("out of VXLAN"), receiver.switch.tunnels)

    def _open_ports(self, switch: SwitchIndex) -> None:
        """Add the edges by which a host gets past the bridge, or past its DPU, to the underlay."""
        for hole in switch.all(f.OpenPorts):
            hop = Hop("past the bridge", switch.cite(hole))
            vlans = {node for node in switch.port_nodes() if node.kind == "vlan"}
            for node, l3_interface in product(sorted(vlans), switch.vtep_interfaces):
                self._add(node, l3_interface.node, hop)
        for control in switch.all(f.HostInControl):
            hop = Hop("by reconfiguring the DPU", switch.cite(control))
            nodes = dict.fromkeys(switch.port_nodes())
            underlay = [
                l3_interface
                for l3_interface in switch.l3_interfaces.values()
                if l3_interface.vrf == f.DEFAULT_VRF and l3_interface.up
            ]
            for node, l3_interface in product(
                nodes.keys() - {l3_interface.node for l3_interface in underlay}, switch.vtep_interfaces or underlay
            ):
                self._add(node, l3_interface.node, hop)

    def _mirrors(self, switch: SwitchIndex) -> None:
        for mirror in switch.all(f.Mirror):
            session = L2Node("mirror", switch.name, mirror.session)
            hop = Hop("copied by a mirror session", switch.cite(mirror))
            if mirror.role == "destination":
                self._add(session, tap(switch, mirror.interface), hop)
                continue
            mirrored = {port_vlan.node for port_vlan in switch.vlans_on(mirror.interface)}
            if l3_interface := switch.l3_interfaces.get(mirror.interface):
                mirrored.add(l3_interface.node)
            for node in mirrored:
                self._add(node, session, hop)


def _double_tagged(switch: SwitchIndex, linked: set[Port]) -> Iterator[tuple[L2Node, Sources]]:
    """The VLANs that a port puts frames into with a tag still in them, and the lines that say so."""
    for name, port in switch.q_in_q.items():
        if port.untagged and name in switch.port_vlans:
            yield switch.vlan(port.untagged), switch.cite(port)
    for habit in switch.all(f.PassesInnerTags):
        for name, port_vlans in switch.port_vlans.items():
            if Port(switch.name, name) not in linked:
                for port_vlan in port_vlans:
                    if port_vlan.node.kind == "vlan":
                        yield port_vlan.node, port_vlan.sources + switch.cite(habit)


def tap(switch: SwitchIndex, port: str) -> L2Node:
    """Return the node for what is plugged into a mirror's destination, which hears and cannot send."""
    return L2Node("tap", switch.name, port)


def _is_multicast(flood: f.Flood) -> bool:
    return flood.vtep is not None and MULTICAST[flood.vtep.family].holds(flood.vtep)


def _flooded(vtep: Ip | None, vni: int) -> L2Node:
    return L2Node("flood", str(vtep), vni)
