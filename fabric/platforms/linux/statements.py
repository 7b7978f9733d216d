"""Facts as FRR's lines, and what FRR and the kernel make of the facts that they are given."""

from dataclasses import replace

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.model.ip import BITS, FAMILIES, Ip, parse_ip
from fabric.model.text import format_numbers
from fabric.platforms.common import dhcp_relay, syntax
from fabric.platforms.common.config_tree import Line, Statement, discard, find, merge, section, starting
from fabric.platforms.common.frr import AUTOMATIC, check_kept, implied_targets
from fabric.platforms.linux import commands, nft, relays, sessions
from fabric.platforms.linux.build import JUMBO, first
from fabric.platforms.linux.parse import implied_by
from fabric.platforms.linux.rules import EVPN
from fabric.platforms.linux.state import DEFAULT_MTU

_IN_FRR = (f.InstanceFact, f.VrfVni, f.StaticRoute, f.Originate, f.IgpAdjacency, f.IgpOriginate, f.PrefixRule, f.Clause)
_MANAGED = ("no ipv6 nd suppress-ra", "ipv6 nd managed-config-flag")


def settle(facts: Facts) -> Facts:
    """Return the facts as they would be read back: without those that leave no trace, and with the implied ones."""
    vnis = {fact.subject: fact.vni for fact in facts if isinstance(fact, f.VlanVni | f.VrfVni)}
    vrfs = [fact for fact in facts if isinstance(fact, f.Vrf)]
    # A VLAN is there for as long as something is in it.
    vlans = {fact.vlan for fact in facts if isinstance(fact, f.VlanVni | f.ExtraVlan)}
    for fact in facts:
        if isinstance(fact, f.Switchport):
            vlans.update(filter(None, (fact.untagged, *fact.tagged)))
    gateways = {fact.interface for fact in facts if isinstance(fact, f.Address) and fact.kind == "anycast"}
    settled: Facts = {}
    for fact, sources in facts.items():
        match fact:
            case f.LocalLeak(family=None):
                settled |= {replace(fact, family=family, announced=True, final=True): sources for family in FAMILIES}
            case f.LocalLeak():
                settled[replace(fact, announced=True, final=True)] = sources
            # The kernel has no kinds of address. Beside a gateway's, a leaf's own is known by being a host address.
            case f.Address(kind="own") if fact.interface in gateways:
                settled[replace(fact, length=BITS[fact.address.family])] = sources
            case f.Redistribute(family=None) if fact.protocol != "macs":
                settled |= {f.Redistribute(fact.instance, fact.protocol, family): sources for family in FAMILIES}
            case f.IpEnabled() | f.Redistribute(protocol="macs"):
                pass
            case f.Mtu() | f.PortMtu() if fact.size == DEFAULT_MTU:
                pass
            case f.Vlan() | f.Suspended() if fact.vlan not in vlans:
                pass
            case f.Incomplete() | f.CarriesTags() | f.InstanceFact(instance=f.Subject(kind="vlan")) if (
                fact.subject not in vnis
            ):
                pass
            case _:
                settled[fact] = sources
    implied: list[f.Fact] = []
    for vrf in vrfs:
        implied += implied_by(vrf)
    implied += map(f.Vlan, sorted(vlans))
    implied += implied_targets(settled)
    _make_room_on_ports(settled)
    if crossing := settled.get(dhcp_relay.ACROSS_VRFS):
        # Our own relays come and go with their facts. Only someone else's keeps the blind spot by itself.
        settled[dhcp_relay.ACROSS_VRFS] = tuple(line for line in crossing if not relays.is_ours(line))
    return dhcp_relay.with_crossings(settled | {fact: () for fact in implied if fact not in settled})


def _make_room_on_ports(facts: Facts) -> None:
    """Give jumbo frames to each port that is too small for one of its subinterfaces, which several tenants may have."""
    sizes = {fact.interface: fact for fact in facts if isinstance(fact, f.PortMtu)}
    for child in [fact for fact in facts if isinstance(fact, f.Interface) and fact.interface in sizes]:
        held = sizes.get(child.parent or "")
        if child.parent and sizes[child.interface].size > (held.size if held else DEFAULT_MTU):
            if held:
                del facts[held]
            sizes[child.parent] = f.PortMtu(child.parent, max(JUMBO, sizes[child.interface].size))
            facts[sizes[child.parent]] = ()


def router_id(frr: Line) -> Ip | None:
    """Return the router ID that the default VRF's BGP is configured with, if any."""
    for router in starting(frr, "router bgp "):
        if " vrf " not in router.text:
            for line in starting(router, "bgp router-id "):
                return parse_ip(line.text.split()[-1])
    return None


def edit(frr: Line, before: Facts, after: Facts) -> None:
    """Change FRR's config in place, so that it states `after` and no longer `before`."""
    process = first(f.BgpProcess, after)
    router = f"router bgp {process.asn if process else 0}"
    for fact in before:
        if fact not in after:
            _remove(frr, fact, before, router)
    vnis = {fact.subject: fact.vni for fact in after if isinstance(fact, f.VlanVni)}
    new = [fact for fact in after if fact not in before]
    for fact in new:
        if isinstance(fact, f.VlanVni):
            # Lines that were left for a VNI with no device would come to life with it.
            discard(find(frr, router, EVPN), f"vni {fact.vni}")
        elif isinstance(fact, f.RouteTarget) and fact.direction == "in" and process and fact.subject in vnis:
            check_kept(fact.value, vnis[fact.subject], process.asn)
    mended = {fact.subject for fact in before if isinstance(fact, f.Incomplete) and fact not in after}
    remade = {fact.subject for fact in new if isinstance(fact, f.VlanVni)}
    # Unchanged facts are written again for an L3 VNI that is completed, and for an L2 VNI that is made anew.
    for fact in after:
        rewritten = mended if isinstance(fact, f.VrfVni) else remade
        if fact in before and fact.subject in rewritten:
            new.append(fact)
    _make_room(frr, router, new, before, after)
    identifier = router_id(frr)
    stated: list[Statement] = []
    for fact in new:
        if not _is_automatic(fact, after):
            stated += _statements(fact, router, vnis, identifier)
    # As a section, a line is added only if it is not there yet.
    merge(frr, (Statement((*path, text) if text else path) for path, text in stated))
    _drop_unfiltered_exports(frr)
    _announce_dhcpv6(frr, before, after)


def _make_room(frr: Line, router: str, new: list[f.Fact], before: Facts, after: Facts) -> None:
    """Clear the lines that new facts replace."""
    for fact in new:
        if isinstance(fact, f.Neighbor):
            others = (other for other in after if isinstance(other, f.Neighbor) and other.vrf == fact.vrf)
            staying = [other for other in others if other in before]
            sessions.prepare(section(frr, f"{router} vrf {fact.vrf}"), fact, staying)
        elif isinstance(fact, f.RouteTargetFilter):
            evpn = find(frr, f"{router} vrf {fact.subject.name}", EVPN)
            discard(evpn, *(line.text for line in starting(evpn, _exports(fact))))


def _exports(binding: f.RouteTargetFilter) -> tuple[str, ...]:
    return tuple(f"advertise ipv{family} unicast" for family in FAMILIES if binding.family in (None, family))


def _drop_unfiltered_exports(frr: Line) -> None:
    """A family has one `advertise` line, and that with a route map is the one that is meant."""
    for instance in starting(frr, "router bgp "):
        evpn = find(instance, EVPN)
        filtered = [line.text for line in starting(evpn, "advertise ipv") if " route-map " in line.text]
        discard(evpn, *(text.partition(" route-map ")[0] for text in filtered))


def _announce_dhcpv6(frr: Line, before: Facts, after: Facts) -> None:
    """Have router advertisements send the hosts of each interface with an IPv6 relay to DHCP for their addresses."""
    old, new = _advertisements(before), _advertisements(after)
    for interface, lines in old.items():
        discard(find(frr, f"interface {interface}"), *(line for line in lines if line not in new.get(interface, ())))
    for interface, lines in new.items():
        if lines == old.get(interface):
            continue
        for line in lines:
            section(frr, f"interface {interface}", line)
    discard(frr, *(line.text for line in starting(frr, "interface ") if not line.children))


def _advertisements(facts: Facts) -> dict[str, list[str]]:
    relaying = (fact for fact in facts if isinstance(fact, f.DhcpRelay) and fact.server.family == 6)
    lines = {relay.interface: [*_MANAGED] for relay in relaying}
    for fact in facts:
        if isinstance(fact, f.Address) and fact.interface in lines and fact.address.family == 6 and fact.length == 64:
            lines[fact.interface].append(f"ipv6 nd prefix {fact.address.subnet(64)} no-autoconfig")
    return lines


def _is_automatic(fact: f.Fact, facts: Facts) -> bool:
    if isinstance(fact, f.RouteTarget) and fact.value.startswith("*"):
        return True
    if isinstance(fact, f.RouteTarget) and (sources := facts[fact]):
        return not sources[0].text.startswith("route-target ")
    return isinstance(fact, f.RouteDistinguisher) and fact.value == AUTOMATIC


def _remove(frr: Line, fact: f.Fact, before: Facts, router: str) -> None:
    if isinstance(fact, f.Vrf):
        instances = [line.text for line in frr.children if line.text.endswith(f" vrf {fact.vrf}")]
        discard(frr, f"vrf {fact.vrf}", *instances)
    elif isinstance(fact, f.VlanVni):
        discard(find(frr, router, EVPN), f"vni {fact.vni}")
    elif isinstance(fact, f.Neighbor):
        sessions.remove(frr, before[fact])
    elif isinstance(fact, f.LocalLeak):
        sessions.remove_leak(frr, fact, before[fact])
    elif isinstance(fact, f.RouteTargetFilter):
        for line in starting(find(frr, f"{router} vrf {fact.subject.name}", EVPN), _exports(fact)):
            line.text = line.text.partition(" route-map ")[0]
    if not isinstance(fact, _IN_FRR):
        return
    for source in before[fact]:
        text = " ".join(source.for_vouching.split())
        # An automatic target or distinguisher cites the line that implies it.
        if not isinstance(fact, f.RouteTarget | f.RouteDistinguisher) or text.startswith(("route-target ", "rd ")):
            discard(find(frr, *(" ".join(parent.split()) for parent in source.parents)), text)


def _statements(fact: f.Fact, router: str, vnis: dict[f.Subject, int], identifier: Ip | None) -> list[Statement]:
    subject = fact.subject
    instance = f"{router} vrf {subject.name}"
    evpn = (instance, EVPN) if subject.kind == "vrf" else (router, EVPN, f"vni {vnis.get(subject, '')}".strip())
    match fact:
        case f.VrfVni():
            return [
                Statement((f"vrf {fact.vrf}",), f"vni {fact.vni}"),
                Statement((instance,), f"bgp router-id {identifier}" if identifier else None),
                *(Statement(evpn, f"advertise ipv{family} unicast") for family in FAMILIES),
            ]
        case f.RouteDistinguisher():
            return [Statement(evpn, f"rd {fact.value}")]
        case f.RouteTarget():
            return [Statement(evpn, f"route-target {'import' if fact.direction == 'in' else 'export'} {fact.value}")]
        case f.RouteTargetFilter(direction="out"):
            return [Statement(evpn, f"{export} route-map {fact.route_map}") for export in _exports(fact)]
        case f.Neighbor():
            return sessions.statements(fact, instance)
        case f.LocalLeak():
            return sessions.leak_statements(fact, instance)
        case f.Clause():
            return syntax.clause(fact) or []
        case f.Redistribute():
            return [Statement((instance, f"address-family ipv{fact.family} unicast"), f"redistribute {fact.protocol}")]
        case f.PrefixRule():
            keyword = syntax.ip(fact.span.prefix.family)
            return [Statement((), f"{keyword} prefix-list {fact.name} {syntax.prefix_rule(fact)}")]
        case f.StaticRoute():
            via = " ".join(str(part) for part in (fact.next_hop, fact.interface) if part)
            keyword = "ipv6" if fact.prefix.family == 6 else "ip"
            return [Statement((f"vrf {fact.vrf}",), f"{keyword} route {fact.prefix} {via}")]
    return []


def spell(fact: f.Fact) -> str:
    """Return a fact as one short line in the words of FRR, ifupdown2 or nftables, for a message."""
    if isinstance(fact, f.Neighbor | f.LocalLeak | f.Clause):
        stated = _statements(fact, "router bgp", {}, None)
        lines = [statement.text for statement in stated if statement.text and " password " not in statement.text]
        return " / ".join(filter(None, (*stated[0].path, ", ".join(lines)))) if stated else str(fact)
    if stated := _statements(fact, "router bgp", {}, None):
        where = [f"VLAN {fact.subject.name}"] if fact.subject.kind == "vlan" else []
        return " / ".join((*where, *stated[0].path, stated[0].text or ""))
    iface = f"iface {fact.subject.name}"
    match fact:
        case f.Vlan():
            return f"a port or a tunnel in VLAN {fact.vlan}"
        case f.VlanVni():
            return f"iface vni{fact.vni} / vxlan-id {fact.vni}, bridge-access {fact.vlan}"
        case f.Vrf() | f.Routing():
            return f"{iface} / vrf-table"
        case f.Switchport(tagged=tagged) if tagged:
            return f"{iface} / bridge-pvid {fact.untagged or 'none'}, bridge-vids {format_numbers(tagged)}"
        case f.Switchport():
            return f"{iface} / bridge-access {fact.untagged}"
        case f.RoutedPort():
            return f"{iface}, out of the bridge"
        case f.TagsOnly():
            return f"{iface} / pre-up ip link set dev {fact.interface} group {commands.TAGS_ONLY_GROUP}"
        case f.Shutdown():
            return f"{iface} / link-down yes"
        case f.InVrf() if fact.vrf != fact.interface:
            return f"{iface} / vrf {fact.vrf}"
        case f.Address():
            return f"{iface} / address {fact.address}/{fact.length}"
        case f.DhcpRelay():
            return f"{iface} / {relays.PROGRAMS[fact.server.family]} to {fact.server} in VRF {fact.server_vrf}"
        case f.Mtu() | f.PortMtu():
            return f"{iface} / mtu {fact.size}"
        case f.Encapsulation():
            return f"{iface} / vlan-id {fact.tag}"
        case f.Tagged():
            return f"nft netdev {nft.PREFIX}{fact.interface} / meta mark set {fact.tag}"
        case f.AclBinding():
            return f"nft netdev {nft.PREFIX}{fact.interface} / {fact.direction}bound / goto {fact.name}"
        case f.AclRule() if fact.flow:
            return f"nft chain {fact.name} / {nft.text(fact.permit, fact.flow)}"
        case f.CarriesTags():
            return f"gbp on the tunnel of {' '.join(fact.owner)}"
    return iface if fact.subject.kind == "interface" else str(fact)
