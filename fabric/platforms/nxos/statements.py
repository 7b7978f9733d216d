"""Facts as the lines that state them."""

from collections.abc import Iterable
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.ip import FAMILIES
from fabric.model.text import format_numbers
from fabric.platforms.common.config_tree import Statement
from fabric.platforms.common.stepwise import Transit, Unfinished
from fabric.platforms.common.syntax import WAY, asn_of, clause, ip, on_one_line, prefix_rule
from fabric.platforms.nxos import acls, addresses, edit_groups, names, relays, route_maps, sessions

_LONGEST_LABEL = 32


class Context(NamedTuple):
    """What the lines of one fact need to know of the others."""

    asn: int
    vnis: dict[f.Subject, int]
    with_vlan: set[f.VrfVni]
    # The interfaces that have IPv6 by their anycast address.
    addressed: set[str]
    switched: set[str]

    @classmethod
    def of(cls, stated: Iterable[f.Fact]) -> "Context":
        """Gathers the context from all the facts of a switch."""
        facts = list(stated)
        anycast = [fact for fact in facts if isinstance(fact, f.Address) and fact.kind == "anycast"]
        return cls(
            asn_of(facts),
            {fact.subject: fact.vni for fact in facts if isinstance(fact, f.VlanVni)},
            {fact.mapping for fact in facts if isinstance(fact, Transit)},
            {fact.interface for fact in anycast if fact.address.family == 6},
            {fact.interface for fact in facts if isinstance(fact, f.Switchport)},
        )


def vrf_path(vrf: str, family: int | None = None) -> tuple[str, ...]:
    """Returns the headers that lead to a VRF's section, or to one of its address families."""
    return (f"vrf context {vrf}", *([f"address-family ipv{family} unicast"] if family else []))


def statements(fact: f.Fact, context: Context) -> list[Statement] | None:
    """Returns the lines that state a fact, or None for one that fabctl reads but never writes."""
    if isinstance(fact, f.InterfaceFact):
        path, texts = (f"interface {fact.interface}",), _interface_lines(fact, context)
        return None if texts is None else [Statement(path), *(Statement(path, text) for text in texts)]
    if isinstance(fact, f.InstanceFact):
        return _of_vrf(fact, context) if fact.instance.kind == "vrf" else _of_vlan(fact, context)
    return _other_statements(fact, context)


def spell(fact: f.Fact) -> str:
    """Returns a fact as one line of NX-OS's words, for messages."""
    match fact:
        case Unfinished():
            return f"{spell(fact.whole)}, in part"
        case f.Shutdown():
            return f"interface {fact.interface} / shutdown"
        case f.RoutedPort():
            return f"interface {fact.interface} / no switchport"
        case f.AclBinding():
            either = acls.binding_line(fact, switched=True).replace(" port ", " [port] ", 1)
            return f"interface {fact.interface} / {either}"
        case f.Selector() | f.Contract() | f.Enforced():
            return edit_groups.spell(fact)
        case f.Neighbor():
            return sessions.spell(fact)
        case f.Caveat():
            return fact.message
        case f.Redistribute(protocol="macs"):
            return f"{names.TUNNEL} / member vni, for VLAN {fact.instance.name}"
    return on_one_line(fact, statements(fact, Context.of(())))


def _interface_lines(fact: f.InterfaceFact, context: Context) -> list[str] | None:
    match fact:
        # How these are printed depends on the device's defaults, which `ports` knows.
        case f.Interface() | f.RoutedPort() | f.Shutdown():
            return []
        # Its lines are the operator's.
        case f.PortQos():
            return []
        case f.Switchport(untagged=untagged, tagged=tagged) if untagged and not tagged:
            return [] if untagged == 1 else [f"switchport access vlan {untagged}"]
        case f.Switchport(untagged=untagged, tagged=tagged):
            # A native VLAN that is not allowed takes no frames.
            allowed = format_numbers(tagged | {untagged} if untagged else tagged) or "none"
            native = [] if untagged in (None, 1) else [f"switchport trunk native vlan {untagged}"]
            return ["switchport mode trunk", *native, f"switchport trunk allowed vlan {allowed}"]
        case f.InVrf():
            return [f"vrf member {fact.vrf}"]
        case f.Address(kind="own" | "anycast"):
            address = addresses.line_of(fact)
            return [address, addresses.ANYCAST] if fact.kind == "anycast" else [address]
        case f.DhcpRelay():
            return relays.lines_of(fact)
        case f.IpEnabled():
            return [] if fact.family == 6 and fact.interface in context.addressed else [f"{ip(fact.family)} forward"]
        case f.Encapsulation():
            return [f"encapsulation dot1q {fact.tag}"]
        case f.Mtu() | f.PortMtu():
            return [f"mtu {fact.size}"]
        case f.AclBinding():
            return [acls.binding_line(fact, fact.interface in context.switched)]
    return None


def _of_vlan(fact: f.InstanceFact, context: Context) -> list[Statement] | None:
    path = ("evpn", f"vni {context.vnis.get(fact.instance, f'of VLAN {fact.instance.name}')} l2")
    match fact:
        case f.RouteDistinguisher():
            return [Statement(path, f"rd {fact.value}")]
        case f.RouteTarget():
            return [Statement(path, f"route-target {WAY[fact.direction]} {fact.value}")]
        case f.Redistribute(protocol="macs"):
            return []
    return None


def _of_vrf(fact: f.InstanceFact, context: Context) -> list[Statement] | None:
    vrf = fact.instance.name

    def everywhere(text: str) -> list[Statement]:
        """With `evpn` a line serves the overlay, and without it the other VRFs of this switch."""
        lines = []
        for family in FAMILIES:
            lines += [Statement(vrf_path(vrf, family), text), Statement(vrf_path(vrf, family), f"{text} evpn")]
        return lines

    match fact:
        case f.RouteDistinguisher():
            return [Statement(vrf_path(vrf), f"rd {fact.value}")]
        case f.RouteTarget(overlay="evpn"):
            return everywhere(f"route-target {WAY[fact.direction]} {fact.value}")
        case f.RouteTargetFilter(direction="in", overlay="evpn"):
            return everywhere(f"import map {fact.route_map}")
        case f.Redistribute(protocol="connected" | "static", family=int()):
            path = (f"router bgp {context.asn}", f"vrf {vrf}", vrf_path(vrf, fact.family)[1])
            source = "direct" if fact.protocol == "connected" else "static"
            stated = [Statement(path, f"redistribute {source} route-map {fact.route_map or names.EVERYTHING.name}")]
            # BGP leaves a static default route out unless it is told.
            if source == "static":
                stated.append(Statement(path, "default-information originate"))
            if fact.route_map is None:
                stated += clause(names.EVERYTHING) or []
            return stated
    return None


def _other_statements(fact: f.Fact, context: Context) -> list[Statement] | None:
    match fact:
        case f.Vlan():
            return [Statement((f"vlan {fact.vlan}",), fact.label and f"name {_label(fact.label, fact.vlan)}")]
        case f.VlanVni():
            return [
                Statement((f"vlan {fact.vlan}",), f"vn-segment {fact.vni}"),
                Statement((names.TUNNEL, f"member vni {fact.vni}"), "ingress-replication protocol bgp"),
            ]
        case Transit():
            return [Statement((f"vlan {fact.svi.vlan}",), f"vn-segment {fact.mapping.vni}")]
        case f.Vrf() | f.Routing():
            return [Statement(vrf_path(fact.vrf))]
        case f.VrfVni():
            return [
                Statement(vrf_path(fact.vrf), f"vni {fact.vni}{'' if fact in context.with_vlan else ' l3'}"),
                Statement((names.TUNNEL, f"member vni {fact.vni} associate-vrf")),
            ]
        case f.StaticRoute(egress_vrf=None, distance=1, tracked=False) if not fact.discards:
            via = " ".join(str(part) for part in (fact.interface, fact.next_hop) if part)
            prefix = f"0{fact.prefix}" if str(fact.prefix).startswith(":") else fact.prefix
            return [Statement(vrf_path(fact.vrf), f"{ip(fact.prefix.family)} route {prefix} {via}")]
        case f.PrefixRule():
            return [Statement((), f"{ip(fact.span.prefix.family)} prefix-list {fact.name} {prefix_rule(fact)}")]
        case f.AclRule():
            return [Statement((acls.header(fact),), acls.entry(fact))]
        case f.Clause():
            return route_maps.clause(fact)
        case f.CommunityRule():
            return route_maps.target_rule(fact)
        case f.Neighbor():
            return sessions.statements(fact, context.asn)
        case f.BgpProcess() | f.Caveat() | f.SystemQos():
            return []
    return None


def _label(label: str, vlan: int) -> str:
    """Two VLANs cannot have one name, so one that is cut ends in its number."""
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 5]}-{vlan}"
