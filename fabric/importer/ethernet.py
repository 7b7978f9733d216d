"""The Ethernet fabric of a snapshot as tenants, networks and cabling."""

from collections import defaultdict
from typing import NamedTuple

from fabric.importer import edge_ports, gateways, partners, provider, routed, segments, services, tenants
from fabric.importer.draft import SPARE_ROLE, Draft, DraftOwner, commonest, fresh_name
from fabric.importer.edge_ports import EdgePort
from fabric.importer.guards import Guards, leave_off
from fabric.importer.own_filters import OwnFilters
from fabric.importer.pins import Pins
from fabric.importer.relays import Relays
from fabric.importer.tenant_prefixes import TenantPrefixes
from fabric.intent.cabling import Cabling
from fabric.model import facts as f
from fabric.model.device import Port
from fabric.model.ip import Ip, Prefix
from fabric.planes.ethernet.analysis.network import EthernetFabric


class Sharing(NamedTuple):
    """What the operator says is shared on purpose, by options or by a policy."""

    # By the VRF of each service, the VRFs that may use it. With None, any may.
    services: dict[str, set[str] | None]
    all_gateways: bool
    gateways: set[Port]


def add(
    draft: Draft,
    network: EthernetFabric,
    pins: Pins,
    far_ends: dict[Port, Port],
    vlan_names: dict[tuple[str, int], str],
    sharing: Sharing,
    given: Cabling,
) -> None:
    """Add the tenants that the switches show, with their networks, hosts and gateways."""
    vrfs = segments.add_vrfs(draft, network)
    vlans = segments.find(draft, network, vrfs)
    networks = list(dict.fromkeys(vlans.values()))
    for segment in networks:
        segment.name = commonest(vlan_names[place] for place in segment.vlans.items() if place in vlan_names) or ""
    found, idle = edge_ports.find(draft, network, vlans, vrfs)
    spare = edge_ports.parked(draft, network)
    idle = [edge for edge in idle if _has_one_named_host(edge, far_ends)]
    edge_ports.give_names(draft, [*found, *spare, *idle], far_ends)
    draft.servers = provider.part_from_servers(draft, [*found, *spare, *idle], given, vrfs)
    filters, imports = OwnFilters(network.switches), services.Imports(network)
    known = services.add(draft, network, vrfs, sharing.services, filters, imports)
    hosts, trusted, links = _hosts_and_gateways(draft, found, sharing, vrfs, filters)
    hosts = edge_ports.assign(draft, hosts, networks, vrfs)
    relays = Relays(network.switches, networks, found)
    parts: dict[DraftOwner | None, tuple[list[segments.Segment], list[EdgePort]]] = defaultdict(lambda: ([], []))
    for segment in networks:
        if segment not in relays.vlans.values():
            parts[segment.owner][0].append(segment)
    for edge in hosts:
        parts[edge.owner][1].append(edge)
    spaces = _spaces(draft, network, hosts, known, filters)
    builder = tenants.Builder(draft, network, pins, filters, hosts)
    guards = Guards(network.switches, pins, spaces)
    for name, owner in draft.owners.items():
        builder.add(owner, *parts[owner], spaces[name])
        guards.add(owner, parts[owner][1])
    relays.add(draft, pins, filters)
    owned = draft.owners_by_host()
    # A gateway serves all tenants, so it is no host of one.
    for edge in trusted:
        if edge.host in owned:
            edge.host += "-gateway"
    routed.add_gateways(draft, [edge for edge in trusted if edge.l3_interfaces], vrfs, spaces)
    gateways.add(draft, links, filters)
    for owner in draft.owners.values():
        builder.place_vrf(owner)
    provider.add_staging(draft, filters)
    partners.add(draft, network, filters, imports)
    owned = draft.owners_by_host()
    _add_other_nics(network, [(owned[edge.host], edge) for edge in idle if edge.host in owned])
    leave_off(draft)
    for edge in spare:
        draft.rows += edge.rows(SPARE_ROLE)


def _spaces(
    draft: Draft, network: EthernetFabric, hosts: list[EdgePort], known: dict[str, list[Prefix]], filters: OwnFilters
) -> dict[str, TenantPrefixes]:
    addresses: set[Ip] = set()
    for switch in network.switches.values():
        addresses.update(fact.address for fact in switch.all(f.Address))
    in_use = sorted(addresses)
    routed_ports: dict[DraftOwner | None, list[Port]] = defaultdict(list)
    for edge in hosts:
        if edge.l3_interfaces:
            routed_ports[edge.owner] += edge.carriers
    spaces = {}
    for name, owner in draft.owners.items():
        spaces[name] = TenantPrefixes(known.get(name, ()), in_use, filters.admitted(name, routed_ports[owner]))
    return spaces


def _has_one_named_host(edge: EdgePort, far_ends: dict[Port, Port]) -> bool:
    return len({far_ends[port].device for port, _ in edge.cables if port in far_ends}) == 1


def _hosts_and_gateways(
    draft: Draft, found: list[EdgePort], sharing: Sharing, owners: dict[str, DraftOwner], filters: OwnFilters
) -> tuple[list[EdgePort], list[EdgePort], list[gateways.GatewayLink]]:
    """A NIC that can be neither is left out, with a note. The links to named gateways are taken out of their NICs."""
    hosts, trusted, links = [], [], list[gateways.GatewayLink]()
    for edge in found:
        if not routed.has_subinterfaces(edge):
            if edge.segments or routed.is_host_port(draft, edge):
                hosts.append(edge)
            continue
        named = {link.l3_interface: link for link in gateways.links(edge, owners, filters)}
        if not routed.is_gateway(edge, named):
            edge_ports.leave_out(draft, edge, "their subinterfaces are not those that fabctl gives to a gateway")
        elif sharing.all_gateways or not sharing.gateways.isdisjoint(edge.carriers):
            trusted.append(edge)
            links += named.values()
            edge.l3_interfaces = [l3_interface for l3_interface in edge.l3_interfaces if l3_interface not in named]
        else:
            edge_ports.leave_out(
                draft, edge, "they lead to a gateway, which only --trust-gateways or a policy makes a trusted one"
            )
    return hosts, trusted, links


def _add_other_nics(network: EthernetFabric, nics: list[tuple[DraftOwner, EdgePort]]) -> None:
    """A tenant's host may have a NIC in no tenant's VLAN, such as VLAN 1. Whom it meets there counts too."""
    names: dict[object, str] = {}
    for owner, edge in nics:
        device, port = edge.carriers[-1]
        place = owner, network.segments.segment(network.switches[device].port_vlans[port][0].node)
        if place not in names:
            taken = {*map(str.lower, owner.networks), *(row.role for row in owner.rows)}
            names[place] = fresh_name("other", taken, "")
            owner.networks[names[place]] = {"ipv4": "none", "ipv6": "none", "kind": "storage", "tagged": False}
        owner.rows += edge.rows(names[place])
