"""Named gateways: the subinterfaces whose ACLs, sessions and routes are those that fabctl writes for one."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from fabric.importer import routed
from fabric.importer.draft import Draft, DraftOwner, Keys, fresh_name, prefixes_of
from fabric.importer.edge_ports import EdgePort
from fabric.importer.own_filters import OwnFilters, OwnSession, bgp_keys
from fabric.intent.cabling import GATEWAY_ROLE
from fabric.intent.design import RELAY_NETWORK
from fabric.intent.lock import Key
from fabric.model import facts as f
from fabric.model.device import Port
from fabric.model.ip import BITS, FAMILIES, Ip, Prefix
from fabric.planes.ethernet.analysis.switch import L3Interface


@dataclass(frozen=True, slots=True)
class GatewayLink:
    """One subinterface toward a named gateway."""

    edge: EdgePort
    owner: DraftOwner
    l3_interface: L3Interface
    # What its ACL lets the gateway reach.
    reached: list[Prefix]
    sessions: list[OwnSession]

    @property
    def prefixes(self) -> tuple[Prefix, ...]:
        """The prefixes of all of the gateway's links."""
        own = [fact.address for _, fact in self.l3_interface.subnets()]
        return tuple(prefix for prefix in self.reached if any(map(prefix.holds, own)))

    @property
    def routes(self) -> list[f.StaticRoute]:
        """The static routes that lead over it."""
        return routed.routes_over(self.l3_interface)

    @property
    def far_ends(self) -> list[Ip]:
        """The gateway's address in each family."""
        found = {}
        for address in (*(route.next_hop for route in self.routes), *(own.neighbor.address for own in self.sessions)):
            if address:
                found[address.family] = address
        return sorted((found | routed.far_ends(self.l3_interface)).values())


def links(edge: EdgePort, owners: Mapping[str, DraftOwner], filters: OwnFilters) -> list[GatewayLink]:
    """Return the subinterfaces of a NIC that are links to named gateways. Only the ACL of such a one ends in a deny."""
    found = []
    for l3_interface in edge.l3_interfaces:
        owner = owners[l3_interface.vrf]
        rules = filters.guard(owner.name, Port(l3_interface.switch.name, l3_interface.name))
        if not rules or rules[-1].permit or owner.is_service:
            continue
        reached = [rule.destination for rule in rules if rule.permit and rule.destination.length]
        link = GatewayLink(edge, owner, l3_interface, reached, filters.sessions(owner.name, [l3_interface]))
        if link.prefixes and (link.sessions or link.routes):
            found.append(link)
    return found


def add(draft: Draft, found: list[GatewayLink], filters: OwnFilters) -> None:
    """Write each tenant's `gateways`. The links with one prefix are one gateway's."""
    cabled = {Port(row.device, row.port) for row in draft.rows}
    groups: dict[object, list[GatewayLink]] = defaultdict(list)
    for link in found:
        is_cabled = link.edge.cables[0][0] in cabled
        # The port was left out, for the sake of its other subinterfaces.
        if link.edge.l3_interfaces and not is_cabled:
            continue
        if not is_cabled:
            draft.rows += link.edge.rows(GATEWAY_ROLE)
            cabled.add(link.edge.cables[0][0])
            routed.note_trust(draft, link.edge)
        groups[link.owner, link.prefixes].append(link)
    for group in groups.values():
        first, owner = group[0], group[0].owner
        taken = {*map(str.lower, owner.l3_interfaces), *filters.session_names(owner.name), "vrf"}
        name = first.sessions[0].network if first.sessions else fresh_name(first.edge.host, taken, "gateway")
        keys = _ends(draft, group) | _routes(group, filters) | _addresses(group)
        tags = {link.edge.carriers[0]: link.l3_interface.name.rpartition(".")[2] for link in group}
        owner.held |= {Key(owner.name, "tag", f"{name} {port}"): tag for port, tag in tags.items()}
        if len(set(tags.values())) == 1:
            keys["vlan"] = int(tags[first.edge.carriers[0]])
        owner.l3_interfaces[name] = [link.l3_interface for link in group]
        owner.keys.setdefault("gateways", {})[name] = keys | routed.common_mtu(owner.l3_interfaces[name])


def _ends(draft: Draft, group: list[GatewayLink]) -> Keys:
    hosts = list(dict.fromkeys(link.edge.host for link in group))
    used = {(link.edge.host, link.edge.nic) for link in group}
    if all((row.host, row.nic) in used for row in draft.rows if row.host in hosts):
        return {"hosts": hosts}
    return {"hosts": hosts, "nics": sorted({nic for _, nic in used})}


def _routes(group: list[GatewayLink], filters: OwnFilters) -> Keys:
    """What passes in each direction, and whether by BGP."""
    first = group[0]
    accepted = filters.accepted(first.sessions) if first.sessions else sorted({route.prefix for route in first.routes})
    accept = dict.fromkeys(str(prefix) if prefix.length else "default" for prefix in accepted)
    networks = first.owner.networks
    announce = [name for name in networks if not set(prefixes_of(networks[name])).isdisjoint(first.reached)]
    if _relay_prefixes(first.owner).intersection(map(str, first.reached)):
        announce.append(RELAY_NETWORK)
    keys: Keys = {"accept": list(accept), "announce": announce}
    return {"bgp": bgp_keys(first.sessions[0].neighbor), **keys} if first.sessions else keys


def _relay_prefixes(owner: DraftOwner) -> set[str]:
    return {
        value for key, value in owner.held.items() if key.kind == "prefix" and key.name.split(" ")[0] == RELAY_NETWORK
    }


def _addresses(group: list[GatewayLink]) -> Keys:
    first = group[0]
    keys: Keys = {f"ipv{family}": "none" for family in FAMILIES}
    keys |= {f"ipv{prefix.family}": str(prefix) for prefix in first.prefixes}
    own = [fact for _, fact in first.l3_interface.subnets()]
    if any(fact.length != BITS[fact.address.family] - 1 for fact in own):
        keys["first_hop"] = [str(fact.address) for fact in own]
    elif first.far_ends[0].value % 2 == 0:
        keys["host_side"] = "even"
    return keys | {"addresses": {link.edge.label: list(map(str, link.far_ends)) for link in group}}
