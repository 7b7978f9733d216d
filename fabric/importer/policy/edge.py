"""Hypervisors and gateways for a draft: the shared ports and exits, unless they may lead to a switch that was read.

To trust such a port would be to take on trust what the snapshot can show.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain

from fabric.analysis.parties import STRANGER, UNDERLAY
from fabric.analysis.search import UnionFind
from fabric.importer.policy.descriptions import Named
from fabric.importer.policy.links import tags_taken, unaccounted
from fabric.importer.policy.text import PolicyDraft, cited, written
from fabric.model import facts as f
from fabric.model.device import Port, Source
from fabric.model.ip import Ip, Prefix
from fabric.model.text import listed, natural
from fabric.planes.ethernet.analysis.next_hops import is_link_local
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.analysis.tables import Exit
from fabric.planes.ethernet.checks import blindspots
from fabric.planes.ethernet.checks.audit import EthernetAudit
from fabric.planes.ethernet.checks.audit.gateways import place_of
from fabric.planes.ethernet.checks.audit.links import whole_port
from fabric.planes.ethernet.checks.audit.shared_ports import ONE_TAG, TRUNK

_MOST_PORTS_OF_A_PAIR = 4


def declare(draft: PolicyDraft, audit: EthernetAudit, named: Mapping[Port, Named]) -> None:
    """Add a gateway for each outside router, and a hypervisor for each other port that tenants share."""
    edge = _Edge(audit, named)
    routers = edge.add_gateways(draft)
    edge.add_hypervisors(draft, routers)


class _Edge:
    def __init__(self, audit: EthernetAudit, named: Mapping[Port, Named]) -> None:
        self._audit, self._network, self._parties = audit, audit.network, audit.reach.parties
        switches = self._network.switches
        self._named = {whole_port(switches, port): far for port, far in named.items()}
        self._named_by = {
            whole_port(switches, Port(far.device, far.port)): port for port, far in named.items() if far.port
        }
        # What LLDP sees in a port: a device that the snapshot lacks, or a switch that does not see the port in turn.
        self._neighbours: dict[Port, str] = {}
        for name, ports in self._network.outsiders.items():
            self._neighbours |= {whole_port(switches, port): name for port in ports}
        self._sees_a_switch: set[Port] = set()
        for name, switch in switches.items():
            self._sees_a_switch.update(whole_port(switches, Port(name, port)) for port, _ in switch.device.neighbors)
        self._sees_a_switch.difference_update(self._neighbours)
        self._islands: UnionFind[str] = UnionFind()
        for link in self._network.links:
            if not link.claimed:
                self._islands.join(link.one.device, link.other.device)
        self._adrift = self._switches_adrift()
        self._access_adrift = self._access_ports_adrift()
        self._claimed = self._switches_named_by_loose_ports()
        self._elsewhere = self._tags_on_other_switches()
        self._holders: dict[Ip, list[L3Interface]] = defaultdict(list)
        self._in_subnet: dict[Prefix, list[L3Interface]] = defaultdict(list)
        for l3_interface in self._network.tables.l3_interfaces():
            if not l3_interface.up:
                continue
            for fact in l3_interface.addresses:
                self._holders[fact.address].append(l3_interface)
                self._in_subnet[fact.address.subnet(fact.length)].append(l3_interface)
        # The ports with no address on which a switch with no tunnel waits for a router.
        self._unnumbered = [
            way_out.l3_interface
            for way_out in self._network.exits
            if way_out.l3_interface and not way_out.l3_interface.subnets() and not way_out.table.switch.vtep_interfaces
        ]
        # By the lines of a neighbour or a static route.
        self._far_ends: dict[tuple[Source, ...], f.Neighbor | f.StaticRoute] = {}
        for switch in switches.values():
            self._far_ends |= {switch.cite(neighbor): neighbor for neighbor in switch.all(f.Neighbor)}
            self._far_ends |= {switch.cite(static): static for static in switch.all(f.StaticRoute)}

    def _tags(self, port: Port) -> set[int]:
        return tags_taken(self._network.switches[port.device], port.name)

    def _switches_adrift(self) -> dict[str, set[int]]:
        """The switches that no known links join to a tunnel, with the tags of their trunks. Some trunk leads there."""
        switches = self._network.switches
        anchored = {self._islands.find(name) for name, switch in switches.items() if switch.vtep_interfaces}
        found: dict[str, set[int]] = {}
        for name, ports in unaccounted(self._network).items():
            if self._islands.find(name) not in anchored:
                found[name] = set().union(*map(self._tags, ports))
        return found

    def _access_ports_adrift(self) -> dict[object, Port]:
        """A port of those switches for each VLAN that one of them has with no tag."""
        found: dict[object, Port] = {}
        for name in self._adrift:
            for port, port_vlans in self._network.switches[name].port_vlans.items():
                found |= {node.key: Port(name, port) for tag, node, *_ in port_vlans if not tag}
        return found

    def _switches_named_by_loose_ports(self) -> dict[str, Port]:
        """The switches that a description names, on a switched port with no link of a switch with no tunnel."""
        found: dict[str, Port] = {}
        for port in chain.from_iterable(unaccounted(self._network).values()):
            switch = self._network.switches[port.device]
            is_switched = bool(self._tags(port)) or port.name not in switch.l3_interfaces
            if port in self._named and is_switched and not switch.vtep_interfaces:
                found.setdefault(self._named[port].device, port)
        return found

    def _tags_on_other_switches(self) -> dict[int, dict[int, Port]]:
        """For each tag on a free port of a switch with no tunnel: whose it is there, if anyone's or if it is routed."""
        found: dict[int, dict[int, Port]] = defaultdict(dict)
        for name, ports in unaccounted(self._network).items():
            switch = self._network.switches[name]
            routed = {l3_interface.node for l3_interface in switch.l3_interfaces.values() if l3_interface.active}
            if switch.vtep_interfaces:
                continue
            for port in ports:
                for tag, node, *_ in switch.port_vlans[port.name]:
                    parties = self._audit.reach.speakers(node)
                    # A port also takes frames that are tagged with its untagged VLAN.
                    taken = tag or (node.key if isinstance(node.key, int) else None)
                    if taken and (parties or node in routed):
                        found[taken].setdefault(parties, port)
                    # Two trunks join their native VLANs too, for which 0 stands.
                    if not tag and parties and self._tags(port):
                        found[0].setdefault(parties, port)
        return found

    def _doubt(self, port: Port) -> str | None:
        """Why a port may lead to a switch of the fabric."""
        if port in self._neighbours:
            return None
        if any(mlag.peer_link == port.name for mlag in self._network.switches[port.device].all(f.Mlag)):
            return f"{port} is an MLAG peer link."
        if port in self._sees_a_switch:
            return f"LLDP sees a switch of the snapshot in {port}."
        if port in self._named:
            return f"The description of {port} names {self._named[port]}."
        if port in self._named_by:
            return f"The description of {self._named_by[port]} names {port}."
        if port.device in self._claimed:
            return f"The description of {self._claimed[port.device]} names {port.device}, and no link was found for it."
        for name, tags in self._adrift.items():
            if self._islands.find(name) != self._islands.find(port.device) and tags & self._tags(port):
                return f"{name} has a trunk with a tag of {port}, and no known link to that switch."
        port_vlans = self._network.switches[port.device].vlans_on(port.name)
        if any(not tag and self._audit.reach.speakers(node) for tag, node, *_ in port_vlans):
            # An access port takes frames with its VLAN's tag, and sends them back with none.
            for tag, *_ in port_vlans:
                if (far := self._access_adrift.get(tag)) and far.device != port.device:
                    return f"{far} is in VLAN {tag}, and has no known link. {port} has a tenant with no tag."
        for tag, node, *_ in port_vlans:
            for parties, far in self._elsewhere.get(tag or 0, {}).items():
                # A cable between the two would matter only if it brought a tenant to a new place.
                if far.device != port.device and self._audit.reach.speakers(node) & ~parties:
                    what = f"the tag {tag}" if tag else "a native VLAN"
                    return f"{far} has {what} too, for a router or another party."
        return None

    def _doubt_of_exit(self, way_out: Exit) -> str | None:
        fact = self._far_ends.get(way_out.sources)
        address = fact.address if isinstance(fact, f.Neighbor) else fact.next_hop if fact else None
        if address and not is_link_local(address):
            for holder in self._holders.get(address, ()):
                if self._network.tables.of(holder) is not way_out.table:
                    return f"{holder.switch.name} {holder.name} has the address {address}."
        if way_out.l3_interface and way_out.sources == way_out.l3_interface.sources:
            return f"{place_of(way_out)} has the address of another VRF's next hop."
        ports = sorted(self._audit.gateways.ports_of(way_out))
        if way_out.l3_interface and not (address and not is_link_local(address)):
            router = self._possible_neighbour(way_out.l3_interface)
            if router and not all(port in self._neighbours for port in ports):
                return f"{router.switch.name} {router.name} may be the neighbour of {place_of(way_out)}."
        return next(filter(None, map(self._doubt, ports)), None)

    def _possible_neighbour(self, near: L3Interface) -> L3Interface | None:
        """An IGP, or a route onto a link, names no address. So any router in the subnet may be the one."""
        segment, own = self._network.segments.segment, {fact.address for fact in near.addresses}
        others = [] if near.subnets() else self._unnumbered
        for subnet, _ in near.subnets():
            others += [far for far in self._in_subnet[subnet] if own.isdisjoint(fact.address for fact in far.addresses)]
        for far in others:
            if far.switch is not near.switch and segment(far.node) != segment(near.node):
                return far
        return None

    def _open_exits(self) -> list[Exit]:
        reach, trusted = self._audit.reach, self._audit.gateways.trusted
        if not any(blindspots.exits(reach, trusted)):
            return []
        nobody = self._parties.bit[UNDERLAY] | self._parties.bit[STRANGER]
        return [way_out for way_out in reach.exits if reach.owners(way_out.table) & ~nobody and way_out not in trusted]

    def _router_of(self, way_out: Exit) -> tuple[Port, str]:
        """Where to declare an exit, and a name that the exits to one router have in common."""
        ports = self._audit.gateways.ports_of(way_out)
        place = min(ports) if len(ports) == 1 else place_of(way_out)
        if place in self._neighbours:
            return place, self._neighbours[place]
        # As a firewall pair is, in a VLAN for each tenant.
        neighbor = self._far_ends.get(way_out.sources)
        if 1 < len(ports) <= _MOST_PORTS_OF_A_PAIR and isinstance(neighbor, f.Neighbor) and neighbor.remote_as:
            return place, f"AS {neighbor.remote_as} behind {listed(map(str, ports))}"
        return place, f"behind {place}"

    def add_gateways(self, draft: PolicyDraft) -> set[Port]:
        """Add the gateways, and return their ports."""
        routers: dict[str, dict[Port, list[Exit]]] = defaultdict(lambda: defaultdict(list))
        for way_out in self._open_exits():
            place, name = self._router_of(way_out)
            routers[name][place].append(way_out)
        for name in sorted(routers, key=natural):
            exits = list(chain.from_iterable(routers[name].values()))
            comments, served = [], 0
            for way_out in exits:
                served |= self._audit.reach.owners(way_out.table)
                comments += cited(way_out.sources[:1])
            doubt = next(filter(None, map(self._doubt_of_exit, exits)), None)
            comments = [f"A session or next hop of {self._names(served)}.", *dict.fromkeys(comments[:8])]
            gateway = {"name": name, "at": list(map(written, routers[name]))}
            draft.add("gateways", gateway, [*comments, *_in_doubt(doubt)], active=not doubt)
        return set(chain.from_iterable(routers.values()))

    def add_hypervisors(self, draft: PolicyDraft, routers: set[Port]) -> None:
        """Add each port that has several tenants' tags. Ports that meet only beyond themselves stay comments."""
        done = set(routers)
        for meeting in sorted(self._audit.shared_ports.open, key=lambda meeting: len(meeting.ports) > 1):
            ports = [whole_port(self._network.switches, port) for port in meeting.ports]
            if meeting.cause == ONE_TAG:
                continue
            for port in ports:
                if port in done or port in self._network.linked:
                    continue
                done.add(port)
                if meeting.cause == TRUNK and len(ports) == 1:
                    doubt = self._doubt(port)
                    comments = [f"Carries {self._names(meeting.parties)}.", *cited(meeting.sources), *_in_doubt(doubt)]
                    draft.add("hypervisors", written(port), comments, active=not doubt)
                else:
                    why = f"{self._names(meeting.parties)} meet beyond {listed(map(str, ports), 3)}."
                    draft.add("hypervisors", written(port), [f"{why} {meeting.cause.why}"], active=False)

    def _names(self, parties: int) -> str:
        return listed(("the underlay" if name == UNDERLAY else name for name in self._parties.names(parties)), 12)


def _in_doubt(doubt: str | None) -> list[str]:
    return [f"Not declared: {doubt} If it leads there, add that cable to `links`."] if doubt else []
