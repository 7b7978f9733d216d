"""Which ports of the snapshot's switches are cabled to each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fabric.analysis.switch import Leg, Switch
from fabric.model import facts as f
from fabric.model.device import Port
from fabric.model.ip import BITS, Ip, Prefix


class Link(NamedTuple):
    one: Port
    other: Port
    mlag: bool = False


def find_links(switches: dict[str, Switch], cabled: Iterable[tuple[Port, Port]]) -> list[Link]:
    """Links between interfaces that have lanes, so a bond stands for its members."""
    links: dict[frozenset[Port], Link] = {}
    for link in _peer_links(switches):
        links[frozenset(link[:2])] = link
    for one, other in (*cabled, *_seen_by_lldp(switches)):
        if one.device in switches and other.device in switches:
            for near in switches[one.device].carriers(one.name):
                for far in switches[other.device].carriers(other.name):
                    ends = Port(one.device, near), Port(other.device, far)
                    links.setdefault(frozenset(ends), Link(*ends))
    known = {end for ends in links for end in ends}
    for link in _point_to_point(switches):
        if link.one not in known and link.other not in known:
            links.setdefault(frozenset(link[:2]), link)
    return list(links.values())


def host_names(switches: dict[str, Switch]) -> dict[str, str]:
    names = {name: name for name in switches}
    names |= {fact.name: switch.name for switch in switches.values() for fact in switch.all(f.Hostname)}
    return names


def _seen_by_lldp(switches: dict[str, Switch]) -> Iterator[tuple[Port, Port]]:
    names = host_names(switches)

    def resolve(seen: Port | None) -> Port | None:
        device = seen and (names.get(seen.device) or names.get(seen.device.partition(".")[0]))
        return Port(device, seen.name) if seen and device else None

    for switch in switches.values():
        for port, seen in switch.device.neighbors.items():
            # A host can claim any name, so the switch that it names must agree.
            here, there = Port(switch.name, port), resolve(seen)
            if there and resolve(switches[there.device].device.neighbors.get(there.name)) == here:
                yield here, there


def _peer_links(switches: dict[str, Switch]) -> Iterator[Link]:
    """MLAG peers share a domain and point at each other. Pairs often reuse both, but never a VTEP."""
    by_address: dict[tuple[str, Ip], list[tuple[Switch, f.Mlag]]] = defaultdict(list)
    pairs = [(switch, mlag) for switch in switches.values() for mlag in switch.all(f.Mlag)]
    for switch, mlag in pairs:
        leg = switch.legs.get(mlag.local_interface)
        for each in leg.addresses if leg else ():
            by_address[mlag.domain, each.address].append((switch, mlag))
    for switch, mlag in pairs:
        peers = [peer for peer in by_address[mlag.domain, mlag.peer_address] if peer[0] is not switch]
        sharing = [peer for peer in peers if set(peer[0].vteps) & set(switch.vteps)]
        for peer, theirs in sharing or [peer for peer in peers if not (peer[0].vteps and switch.vteps)]:
            if mlag.peer_link in switch.lanes and theirs.peer_link in peer.lanes:
                yield Link(Port(switch.name, mlag.peer_link), Port(peer.name, theirs.peer_link), mlag=True)


def _point_to_point(switches: dict[str, Switch]) -> Iterator[Link]:
    """The only two ends of a /31 or /30 in VRFs of one name."""
    ends: dict[tuple[str, Prefix], list[tuple[Leg, Ip]]] = defaultdict(list)
    for switch in switches.values():
        for leg in switch.legs.values():
            if leg.up and leg.interface.kind in ("port", "bond", "subinterface"):
                for subnet, address in leg.subnets():
                    if subnet.length >= BITS[subnet.family] - 2:
                        ends[leg.vrf, subnet].append((leg, address.address))
    for found in ends.values():
        if len(found) == 2 and found[0][1] != found[1][1]:
            one, other = (Port(leg.switch.name, leg.interface.parent or leg.name) for leg, _ in found)
            yield Link(one, other)
