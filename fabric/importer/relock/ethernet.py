"""The IDs that the switches show: of VRFs, VLANs, routed ports, shared services and security groups."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import chain

from fabric import platforms
from fabric.importer.relock import gateways, vlans
from fabric.importer.relock.survey import RelockSurvey, only
from fabric.importer.relock.vlans import LiveVlan
from fabric.intent.cabling import ARRAY_ROLE, GATEWAY_ROLE, Nic
from fabric.intent.lock import Key
from fabric.intent.provider import STAGING
from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.device import Device, Port
from fabric.model.ip import BITS, Ip, Prefix
from fabric.planes.ethernet.compile import filters, sharing
from fabric.planes.ethernet.intent import groups


@dataclass
class SeenAddresses:
    """What the switches show of addresses, for `addresses` to sort out."""

    vlans: list[LiveVlan] = field(default_factory=list)
    # By owner and network: each routed NIC, with the switch's address towards it.
    routed: dict[tuple[str, str], list[tuple[Nic, f.Address]]] = field(default_factory=lambda: defaultdict(list))
    # By owner and NIC: the sources that its guards let through, in the order of the networks.
    sources: dict[tuple[str, str], list[Ip]] = field(default_factory=lambda: defaultdict(list))
    # By owner: the prefixes that its guards let through, where they go by prefix.
    admitted: dict[str, set[Prefix]] = field(default_factory=lambda: defaultdict(set))
    # By owner: the DHCP servers in its VRF, to which leaves relay.
    servers: dict[str, set[Ip]] = field(default_factory=lambda: defaultdict(set))
    # By owner: the prefixes that the ACLs of its ports let packets go to.
    reached: dict[str, set[Prefix]] = field(default_factory=lambda: defaultdict(set))
    # By owner: the prefixes that its filters name.
    named: dict[str, set[Prefix]] = field(default_factory=lambda: defaultdict(set))


def read(survey: RelockSurvey) -> SeenAddresses:
    """Add the switches' IDs and ports to the survey, and return what they show of addresses."""
    nics: dict[Port, Nic] = {}
    for nic in survey.inventory.cabling.nics():
        nics |= dict.fromkeys(nic.carriers, nic)
    found = SeenAddresses()
    for switch in survey.switches:
        _routed_ports(survey, switch, nics, found)
    found.vlans = vlans.identify(survey, nics)
    networks: dict[str, dict[f.Subject, tuple[str, str]]] = defaultdict(dict)
    for vlan in found.vlans:
        owner, network = vlan.owner or "", vlan.network or ""
        networks[vlan.switch][f.Subject("vlan", str(vlan.number))] = owner, network
        survey.see(owner, "vlan", f"{network} {vlan.switch}", vlan.number, vlan.guessed)
    tags: dict[str, Counter[tuple[str, int]]] = defaultdict(Counter)
    for switch in survey.switches:
        _instances(survey, switch, networks[switch.name])
        _service_filters(survey, switch, found)
        _guards(survey, switch, nics, found, tags)
        _contracts(survey, switch, found, tags)
        for relay in switch.facts:
            if isinstance(relay, f.DhcpRelay) and relay.via:
                found.servers[survey.owner_of_vrf(relay.server_vrf)].add(relay.server)
    for owner, votes in tags.items():
        _name_tags(survey, owner, votes)
    _empty_staging(survey)
    return found


def _empty_staging(survey: RelockSurvey) -> None:
    """With no host, staging has no VRF. The boot service still imports its route target, which no one exports."""
    staging = survey.inventory.staging
    if staging is None or survey.complete or Key(STAGING, "route-target", "vrf") in survey.seen:
        return
    imported, exported = set(), set()
    for switch in survey.switches:
        for target in (fact for fact in switch.facts if isinstance(fact, f.RouteTarget)):
            if target.direction == "out":
                exported.add(target.value)
            elif target.instance.kind == "vrf" and survey.owner_of_vrf(target.instance.name) == staging.service:
                imported.add(target.value)
    if (value := only(imported - exported)) and not survey.unread:
        survey.see(STAGING, "route-target", "vrf", value)


def _routed_ports(survey: RelockSurvey, switch: Device, nics: dict[Port, Nic], found: SeenAddresses) -> None:
    parents = {fact.interface: fact.parent for fact in switch.facts if isinstance(fact, f.Interface)}
    tags = {fact.interface: fact.tag for fact in switch.facts if isinstance(fact, f.Encapsulation)}
    networks: dict[str, tuple[str, str, Nic]] = {}
    for fact in switch.facts:
        if not isinstance(fact, f.InVrf) or fact.vrf == f.DEFAULT_VRF:
            continue
        port = Port(switch.name, parents.get(fact.interface) or fact.interface)
        owner, nic = survey.owner_of_vrf(fact.vrf), nics.get(port)
        if nic is None or nic.role == ARRAY_ROLE:
            continue
        if nic.role != GATEWAY_ROLE:
            survey.see_port(owner, str(port))
            if port.name == fact.interface:
                networks[fact.interface] = owner, _routed_network(survey, owner, nic), nic
        elif fact.interface in tags:
            link = gateways.live_link(switch, owner, port, fact, tags[fact.interface])
            if name := gateways.name_of(survey, link):
                survey.see(owner, "tag", f"{name} {port}", link.tag)
                networks[fact.interface] = owner, name, nic
                for address in link.far_ends:
                    survey.see(owner, "address", f"{name} {nic.label} ipv{address.family}", address)
    for fact in switch.facts:
        if isinstance(fact, f.Address) and fact.interface in networks:
            owner, network, nic = networks[fact.interface]
            found.routed[owner, network].append((nic, fact))


def _routed_network(survey: RelockSurvey, owner: str, nic: Nic) -> str:
    """A NIC that no file lists is in the network of its role."""
    for layout in survey.layouts.get(owner, {}).values():
        if layout.routed and any(other.role == nic.role for other in layout.nics):
            return layout.name
    return nic.role


def _instances(survey: RelockSurvey, switch: Device, networks: dict[f.Subject, tuple[str, str]]) -> None:
    """The VNI, the route target and the distinguisher of each VRF and each network."""
    instances = dict(networks)
    for fact in switch.facts:
        if isinstance(fact, f.Vrf) and fact.vrf != f.DEFAULT_VRF:
            instances[fact.subject] = survey.owner_of_vrf(fact.vrf), "vrf"
            survey.see(instances[fact.subject][0], "vrf", "vrf", fact.vrf)
    for fact in switch.facts:
        if not isinstance(fact, f.VrfVni | f.VlanVni | f.RouteTarget | f.RouteDistinguisher):
            continue
        if fact.subject not in instances:
            continue
        owner, name = instances[fact.subject]
        if isinstance(fact, f.RouteDistinguisher):
            for value in _distinguishers(survey, switch.name, fact.value):
                survey.see(owner, "rd", name, value)
        elif not isinstance(fact, f.RouteTarget):
            survey.see(owner, "vni", name, fact.vni)
        elif fact.direction == "out" and fact.overlay == "evpn":
            survey.see(owner, "route-target", name, fact.value)


def _distinguishers(survey: RelockSurvey, name: str, value: str) -> list[str]:
    """The ways in which a lock may have it: as the number after the switch's router ID, or whole."""
    switch, number = survey.inventory.switches[name], value.rpartition(":")[2]
    if not (switch.router_id and number.isdecimal()):
        return [value]
    numbered = platforms.get(switch.platform).distinguisher(switch.router_id, int(number))
    return [number, value] if numbered == value else [value]


def _service_filters(survey: RelockSurvey, switch: Device, found: SeenAddresses) -> None:
    for fact in switch.facts:
        if isinstance(fact, f.PrefixRule) and (owner := _owner_of_list(fact.name)):
            found.named[owner].add(fact.span.prefix)
        elif isinstance(fact, f.Clause) and fact.name.endswith(".in") and sharing.index_of(fact):
            lists = chain.from_iterable(match.names for match in fact.matches)
            if user := only(filter(None, map(_owner_of_list, lists))):
                survey.see(user, "index", "vrf", sharing.index_of(fact))


def _owner_of_list(name: str) -> str | None:
    match name.split("."):
        case [filters.PREFIX, owner, "nets"] | [filters.PREFIX, _, "from", owner]:
            return owner
    return None


def _guards(
    survey: RelockSurvey,
    switch: Device,
    nics: dict[Port, Nic],
    found: SeenAddresses,
    tags: dict[str, Counter[tuple[str, int]]],
) -> None:
    """The name of a port's ACL has its tenant and the tag of its host's group."""
    rules: dict[str, list[f.AclRule]] = defaultdict(list)
    for fact in switch.facts:
        if isinstance(fact, f.AclRule):
            rules[fact.name].append(fact)
    for fact in switch.facts:
        if not isinstance(fact, f.AclBinding):
            continue
        prefix, owner, tag, *_ = [*fact.name.split("."), "", ""]
        if prefix != filters.PREFIX or not tag.isdecimal():
            continue
        found.reached[owner].update(rule.destination for rule in rules[fact.name] if rule.permit)
        nic = nics.get(Port(switch.name, fact.interface))
        if nic is None:
            # That of a gateway's link has the tenant's own tag, which no host's has if all are in groups.
            tags[owner][groups.OWN, int(tag)] += 1
            continue
        tags[owner][_group_of(survey, owner, nic.host), int(tag)] += 1
        for rule in sorted(rules[fact.name], key=lambda rule: rule.sequence):
            source = rule.widest.source
            if not rule.permit:
                found.named[owner].update((source, rule.destination))
            elif fact.direction == "out" or source in (p.UNSPECIFIED[source.family], p.LINK_LOCAL):
                continue
            elif source.length == BITS[source.family]:
                found.sources[owner, nic.label].append(Ip(source.family, source.first))
            else:
                found.named[owner].add(source)
                found.admitted[owner].add(source)


def _group_of(survey: RelockSurvey, owner: str, host: str) -> str:
    if owner in survey.inventory.owners:
        for name, group in groups.spec_of(survey.inventory.owners[owner]).groups.items():
            if host in group.hosts:
                return name
    return groups.OWN


def _contracts(
    survey: RelockSurvey, switch: Device, found: SeenAddresses, tags: dict[str, Counter[tuple[str, int]]]
) -> None:
    for fact in switch.facts:
        if isinstance(fact, f.Enforced) and fact.tag:
            tags[survey.owner_of_vrf(fact.vrf)][groups.UNKNOWN, fact.tag] += 1
        elif isinstance(fact, f.Selector) and fact.routes and fact.prefix.length < BITS[fact.prefix.family] - 1:
            owner = survey.owner_of_vrf(fact.vrf)
            tags[owner][groups.IDLE if fact.prefix.length else groups.OUTSIDE, fact.tag] += 1
            found.named[owner].add(fact.prefix)


def _name_tags(survey: RelockSurvey, owner: str, votes: Counter[tuple[str, int]]) -> None:
    """A host may have changed groups in the file since. A tag that no group is left for keeps its number as a name."""
    live = sorted({tag for _, tag in votes})
    locked: list[tuple[str, int]] = []
    for tag in live:
        locked += ((key.name, tag) for key in survey.keys_for("sgt", tag) if key.owner == owner)
    voted = [pair for pair, _ in votes.most_common()]
    named: set[int] = set()
    for name, tag in (*locked, *voted, *((f"({tag})", tag) for tag in live)):
        if tag not in named and Key(owner, "sgt", name) not in survey.seen:
            survey.see(owner, "sgt", name, tag)
            named.add(tag)
