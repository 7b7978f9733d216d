"""Writing facts as the EOS config lines that state them."""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat

from fabric.model import facts as f
from fabric.model.text import format_numbers
from fabric.platforms.common import acl_words
from fabric.platforms.common.config_tree import Line, Statement, merge
from fabric.platforms.common.syntax import WAY, asn_of, clause, ip, on_one_line, prefix_rule, target_rule
from fabric.platforms.eos import addressing, neighbors, tree

VXLAN = "interface Vxlan1"
_ICMPV6_TYPES = {135: "neighbor-solicitation", 136: "neighbor-advertisement", 137: "redirect-message"}
_OVERLAY_WORDS = {"evpn": "evpn", "vpn4": "vpn-ipv4", "vpn6": "vpn-ipv6"}


def instance_path(instance: f.Subject, asn: int) -> tuple[str, str]:
    """Return the path of a VRF's, a VLAN's or a bundle's section under `router bgp`."""
    return f"router bgp {asn}", f"{instance.kind} {instance.name}"


def statements(fact: f.Fact, asn: int) -> list[Statement] | None:
    """Return the lines that state a fact, or None for a fact that fabctl reads but never writes."""
    path: tuple[str, ...]
    if isinstance(fact, f.InterfaceFact):
        path = (f"interface {fact.interface}",)
        if isinstance(fact, f.Interface):
            return [Statement(path)]
        texts = _interface_lines(fact)
    elif isinstance(fact, f.InstanceFact):
        path, texts = instance_path(fact.instance, asn), _instance_lines(fact)
    elif isinstance(fact, f.Neighbor):
        return neighbors.statements(fact, asn)
    else:
        return _other_statements(fact)
    return None if texts is None else [Statement(path, text) for text in texts]


def spell(fact: f.Fact) -> str:
    """Write a fact on one line, for a report of what a config lacks."""
    return on_one_line(fact, statements(fact, 0))


def _interface_lines(fact: f.InterfaceFact) -> list[str] | None:
    match fact:
        case f.Switchport(untagged=untagged, tagged=tagged) if untagged and not tagged:
            return [f"switchport access vlan {untagged}"]
        case f.Switchport(untagged=untagged, tagged=tagged):
            allowed = format_numbers(tagged | {untagged} if untagged else tagged) or "none"
            return [
                f"switchport trunk native vlan {untagged or 'tag'}",
                f"switchport trunk allowed vlan {allowed}",
                "switchport mode trunk",
            ]
        case f.RoutedPort():
            return ["no switchport"]
        case f.Shutdown():
            return ["shutdown"]
        case f.InVrf():
            return [f"vrf {fact.vrf}"]
        case f.Address() | f.DhcpRelay():
            return [addressing.line(fact)]
        case f.IpEnabled(family=6):
            return ["ipv6 enable"]
        case f.Encapsulation():
            return [f"encapsulation dot1q vlan {fact.tag}"]
        case f.Mtu() | f.PortMtu():
            return [f"mtu {fact.size}"]
        case f.AclBinding():
            return [f"{ip(fact.family)} access-group {fact.name} {fact.direction}"]
    return None


def _instance_lines(fact: f.InstanceFact) -> list[str] | None:
    match fact:
        case f.RouteDistinguisher():
            return [f"rd {fact.value}"]
        case f.RouteTarget():
            overlay = f" {_OVERLAY_WORDS[fact.overlay]}" if fact.instance.kind == "vrf" else ""
            return [f"route-target {WAY[fact.direction]}{overlay} {fact.value}"]
        case f.RouteTargetFilter():
            return [f"route-target {WAY[fact.direction]} {_OVERLAY_WORDS[fact.overlay]} route-map {fact.route_map}"]
        case f.Redistribute(protocol="macs"):
            return ["redistribute learned"]
        case f.Redistribute(protocol="connected" | "static", family=None, route_map=None, leaked=False):
            return [f"redistribute {fact.protocol}"]
    return None


def _other_statements(fact: f.Fact) -> list[Statement] | None:
    match fact:
        case f.Vlan():
            return [Statement((f"vlan {fact.vlan}",), fact.label and f"name {fact.label[:32]}")]
        case f.VlanVni():
            return [Statement((VXLAN,), f"vxlan vlan {fact.vlan} vni {fact.vni}")]
        case f.Vrf():
            return [Statement((f"vrf instance {fact.vrf}",))]
        case f.VrfVni():
            return [Statement((VXLAN,), f"vxlan vrf {fact.vrf} vni {fact.vni}")]
        case f.Routing():
            return [Statement((), f"{'ip routing' if fact.family == 4 else 'ipv6 unicast-routing'} vrf {fact.vrf}")]
        case f.StaticRoute(egress_vrf=None, distance=1, tracked=False) if not fact.discards:
            via = " ".join(str(part) for part in (fact.interface, fact.next_hop) if part)
            return [Statement((), f"{ip(fact.prefix.family)} route vrf {fact.vrf} {fact.prefix} {via}")]
        case f.PrefixRule():
            return [Statement((f"{ip(fact.span.prefix.family)} prefix-list {fact.name}",), prefix_rule(fact))]
        case f.AclRule() if fact.flow:
            header = f"{ip(fact.flow.family)} access-list {fact.name}"
            return [Statement((header,), acl_words.write(fact, "icmpv6", _ICMPV6_TYPES))]
        case f.Clause():
            return clause(fact)
        case f.CommunityRule() if entry := target_rule(fact):
            return [Statement((), f"ip extcommunity-list {fact.name} {entry}")]
        case f.BgpProcess() | f.Caveat():
            return []
    return None


def written(fact: f.Fact, asn: int) -> list[Statement]:
    """Return the lines that state a fact which fabctl must be able to write."""
    stated = statements(fact, asn)
    if stated is None:
        raise TypeError(f"EOS has no rendering of {fact}")
    return stated


def _joint_statements(facts: list[f.Fact], asn: int) -> Iterator[Statement]:
    """Yield the lines that depend on several facts, or that several share, as listen ranges do their peer group."""
    yield from addressing.rendered(facts)
    sessions = [written(fact, asn) for fact in facts if isinstance(fact, f.Neighbor)]
    yield from dict.fromkeys(chain.from_iterable(sessions))


def render(facts: Iterable[f.Fact], base: str = "") -> str:
    """Write a whole config: `base`, with the lines that state these facts merged into it."""
    facts = list(facts)
    asn = asn_of(facts)
    root = Line(0, "", tree.read(base))
    plain = [fact for fact in facts if not isinstance(fact, addressing.Addressing | f.Neighbor)]
    merge(root, chain(chain.from_iterable(map(written, plain, repeat(asn))), _joint_statements(facts, asn)))
    return tree.write(root)
