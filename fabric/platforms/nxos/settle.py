"""The facts that a Nexus states once it is given some."""

from dataclasses import replace

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.model.ip import FAMILIES
from fabric.platforms.common.dhcp_relay import with_crossings
from fabric.platforms.common.stepwise import Transit, Unfinished
from fabric.platforms.nxos import edit_groups, names, parse_maps, release, route_maps
from fabric.platforms.nxos.statements import Context

# The default pool leaves these out.
TRANSIT_VLANS = range(1000, 1200)
_DEFAULT_MTU, _JUMBO = 1500, 9216


def settle(facts: Facts) -> Facts:
    """Returns the facts that a Nexus would state after it was given these, with all that NX-OS implies."""
    settled = _respelled(facts)
    for step in (_follow_bonds, _leave_overlay, _carry_vnis, _pair_replies, _inherit_qos):
        step(settled)
    settled = with_crossings(settled)
    return {fact: lines for fact, lines in settled.items() if not isinstance(fact, Unfinished) or fact.whole in settled}


def _respelled(facts: Facts) -> Facts:
    # What an export map denies is not relied on, so routes are filtered where they enter BGP.
    exports = {
        fact.instance: fact.route_map
        for fact in facts
        if isinstance(fact, f.RouteTargetFilter) and fact.direction == "out"
    }
    in_shut_bond = {
        fact.interface for fact in facts if isinstance(fact, f.BondMember) and f.Shutdown(fact.bond) in facts
    }
    in_use = {fact.route_map for fact in facts if isinstance(fact, f.RouteTargetFilter)}
    addressed = Context.of(facts).addressed
    numbered = {fact.interface for fact in facts if isinstance(fact, f.Address) and fact.address.family == 6}
    numbered -= addressed
    settled: Facts = {}
    for fact, sources in facts.items():
        match fact:
            case f.Redistribute(family=None) if fact.protocol != "macs":
                settled |= {
                    replace(fact, family=family, route_map=exports.get(fact.instance)): sources for family in FAMILIES
                }
            case f.Vrf():
                implied = (fact, *(f.Routing(fact.vrf, family) for family in FAMILIES))
                settled |= {part: facts.get(part, sources) for part in implied}
            case f.TagsOnly() | f.RouteTargetFilter(direction="out"):
                pass
            case f.Clause() if parse_maps.OR in fact.name and fact.name not in in_use:
                pass
            case f.Clause():
                settled[route_maps.as_printed(fact)] = sources
            case f.Neighbor() if not sources:
                settled[replace(fact, sends_targets=False, sends_communities=False)] = sources
            case f.IpEnabled(family=6) if fact.interface in numbered and not sources:
                pass
            case f.Mtu() | f.PortMtu() if fact.size == _DEFAULT_MTU and not sources:
                pass
            case f.Shutdown() if fact.interface in in_shut_bond:
                pass
            case f.IpEnabled(family=6) if fact.interface not in addressed and sources and "/" in sources[0].text:
                pass
            case _:
                settled[fact] = sources
    return settled


def _follow_bonds(facts: Facts) -> None:
    """A member that may fall back to its own config has a mode, and that is its bond's."""
    modes = {fact.interface: fact for fact in facts if isinstance(fact, f.Switchport | f.RoutedPort)}
    members = [fact for fact in facts if isinstance(fact, f.BondMember)]
    for member in members:
        if member.interface in modes and member.bond in modes and not facts[modes[member.bond]]:
            del facts[modes[member.interface]]
            facts[replace(modes[member.bond], interface=member.interface)] = ()


def _inherit_qos(facts: Facts) -> None:
    """A port that the config names for the first time has the queues of the whole switch."""
    for system in [fact for fact in facts if isinstance(fact, f.SystemQos)]:
        known = {fact.interface for fact in facts if isinstance(fact, f.PortQos)}
        for port in [fact for fact in facts if isinstance(fact, f.Interface) and fact.kind in ("port", "bond")]:
            if port.interface not in known and not facts[port]:
                facts[f.PortQos(port.interface, ecn=system.ecn)] = ()


def _pair_replies(facts: Facts) -> None:
    """Only `stateful` lets replies alone pass, and it states the request too. That is free if a wider rule has it."""
    contracts = [fact for fact in facts if isinstance(fact, f.Contract)]
    for reply in contracts:
        if not (reply.flow and reply.flow.replies) or edit_groups.opposite(reply) in facts:
            continue
        request = edit_groups.opposite(reply)
        alike = (other.flow for other in contracts if other.flow and replace(other, flow=request.flow) == request)
        if request.flow and any(flow.meet(request.flow) == request.flow for flow in alike):
            facts[request] = ()
        else:
            del facts[reply]


def _leave_overlay(facts: Facts) -> None:
    """A VNI with no route target has `auto`. So what loses its last one in either direction loses its VNI."""
    ways = {(fact.subject, fact.direction) for fact in facts if isinstance(fact, f.RouteTarget)}
    has_bgp = any(isinstance(fact, f.BgpProcess) for fact in facts)
    mappings = [fact for fact in facts if isinstance(fact, f.VlanVni | f.VrfVni)] if has_bgp else []
    for fact in mappings:
        in_evpn = isinstance(fact, f.VrfVni) or f.Redistribute(fact.subject, "macs") in facts
        if in_evpn and not {(fact.subject, "in"), (fact.subject, "out")} <= ways:
            del facts[fact]
    with_l2_vni = {fact.subject for fact in facts if isinstance(fact, f.VlanVni)}
    for setting in [fact for fact in facts if isinstance(fact, f.InstanceFact) and fact.instance.kind == "vlan"]:
        if setting.instance not in with_l2_vni:
            del facts[setting]


def _carry_vnis(facts: Facts) -> None:
    """A new VRF follows the switch: it gets a VLAN if the release needs one, or if another VRF has one."""
    transits = {fact.mapping: fact for fact in facts if isinstance(fact, Transit)}
    classic = bool(transits) or release.NeedsTransit() in facts
    idle = [transit for mapping, transit in transits.items() if mapping not in facts]
    subjects: set[object] = set()
    for transit_vlan in idle:
        subjects.update(part.subject for part in transit_vlan.parts())
    for gone in [*idle, *(fact for fact in facts if fact.subject in subjects)]:
        del facts[gone]
    whole = (fact for fact in facts if isinstance(fact, f.VrfVni) and Unfinished(fact) not in facts)
    for mapping in sorted(whole, key=lambda mapping: mapping.vni):
        needs_one = not release.has_no_vlan(facts[mapping]) if facts[mapping] else classic
        if transit := transits.get(mapping) or (_new_transit(mapping, facts) if needs_one else None):
            wide = [] if transit in facts else [f.Mtu(transit.svi.interface, _JUMBO)]
            facts |= {fact: () for fact in (transit, *transit.parts(), *wide) if fact not in facts}


def _new_transit(mapping: f.VrfVni, facts: Facts) -> Transit | None:
    """The VLAN follows from the VNI, so that vPC peers choose alike."""
    used = {fact.vlan for fact in facts if isinstance(fact, f.VlanFact | f.Interface | f.ExtraVlan)}
    used |= {fact.untagged for fact in facts if isinstance(fact, f.Switchport)}
    tried = (TRANSIT_VLANS[(mapping.vni + step) % len(TRANSIT_VLANS)] for step in range(len(TRANSIT_VLANS)))
    return next((Transit(mapping, names.svi(vlan)) for vlan in tried if vlan not in used), None)
