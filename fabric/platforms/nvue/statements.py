"""Facts as NVUE's settings, and what NVUE makes of the facts that it is given."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.model.ip import FAMILIES
from fabric.model.text import format_numbers
from fabric.platforms.common import frr
from fabric.platforms.common.dhcp_relay import ACROSS_VRFS
from fabric.platforms.nvue import acls, names, parse_relays, write_policy, write_relays
from fabric.platforms.nvue.dialect import Dialect

_TYPES = {"port": "swp", "bond": "bond", "svi": "svi", "subinterface": "sub"}


def settle(facts: Facts) -> Facts:
    """Return the facts as they would be read back: without those that NVUE drops, and with those that it implies."""
    vnis = {fact.subject for fact in facts if isinstance(fact, f.VlanVni | f.VrfVni)}
    bound = {(fact.name, fact.family) for fact in facts if isinstance(fact, f.AclBinding)}
    routed = {fact.interface for fact in facts if isinstance(fact, f.RoutedPort)}
    crossing = parse_relays.crossing(facts)
    settled: Facts = {}
    for fact, sources in facts.items():
        match fact:
            case f.Redistribute(family=None) if fact.protocol != "macs":
                settled |= {replace(fact, family=family): sources for family in FAMILIES}
            case f.LocalLeak():
                families = (fact.family,) if fact.family else FAMILIES
                for family in families:
                    settled[replace(fact, family=family, announced=True, final=True)] = sources
            case f.RouteTargetFilter(family=None):
                settled |= {replace(fact, family=family): sources for family in FAMILIES}
            case f.Caveat() if fact == ACROSS_VRFS and not crossing:
                pass
            case f.StaticRoute() if fact.next_hop and not sources:
                settled[replace(fact, interface=None)] = sources
            case f.IpEnabled() | f.Redistribute(protocol="macs") | f.Mtu(size=names.DEFAULT_MTU):
                pass
            case f.Incomplete() | f.InstanceFact(instance=f.Subject(kind="vlan")) if fact.subject not in vnis:
                pass
            case f.RouteDistinguisher(value=frr.AUTOMATIC) if fact.subject not in vnis:
                pass
            case f.AclRule() if acls.JOINED in fact.name and (fact.name, fact.destination.family) not in bound:
                pass
            case f.TagsOnly() if fact.interface not in routed:
                pass
            case _:
                settled[fact] = sources
    implied: list[f.Fact] = [ACROSS_VRFS] if crossing else []
    for fact in facts:
        if isinstance(fact, f.Vrf):
            implied += (f.Routing(fact.vrf, family) for family in FAMILIES)
    implied += frr.implied_targets(settled)
    return settled | {fact: () for fact in implied if fact not in settled}


@dataclass(frozen=True, slots=True)
class Speller:
    """A speller writes facts as NVUE's settings, in the dialect and with the bridge of one switch."""

    dialect: Dialect
    bridge: str = names.BRIDGE
    vnis: dict[f.Subject, int] = field(default_factory=dict)
    # What a VRF's BGP takes over from the underlay's, where the switch has no such global setting.
    inherited: tuple[str, ...] = ()
    on_a_dpu: bool = False

    def settings(self, fact: f.Fact) -> Iterator[str]:
        """Yield the settings that state a fact, each without its `nv set`."""
        if isinstance(fact, f.AclRule):
            return acls.settings_of(fact, self.on_a_dpu)
        if isinstance(fact, f.PrefixRule | f.Clause | f.Neighbor | f.LocalLeak | f.RouteTargetFilter):
            return write_policy.settings_of(fact, self.dialect)
        if isinstance(fact, f.InterfaceFact):
            return (f"interface {fact.interface} {setting}" for setting in self._of_interface(fact))
        return self._of_vlan(fact) if fact.subject.kind == "vlan" else self._of_vrf(fact)

    def spell(self, fact: f.Fact) -> str:
        """Return a fact as one short line of NVUE's commands, for a message."""
        if isinstance(fact, f.DhcpRelay):
            return write_relays.spell(fact)
        said = [f"nv set {setting}" for setting in self.settings(fact)]
        if isinstance(fact, f.AclRule):
            matches = [command.partition(" match ip ")[2] for command in said[1:-1]]
            return ", ".join([said[0], *matches])
        return "; ".join(said[:2]) if said else f"nv set {' '.join(fact.subject)}"

    def _of_interface(self, fact: f.InterfaceFact) -> Iterator[str]:
        dialect, port = self.dialect, f"bridge domain {self.bridge}"
        match fact:
            case f.Interface() if fact.kind in _TYPES:
                yield f"type {_TYPES[fact.kind]}"
                if fact.vlan:
                    yield f"vlan {fact.vlan}"
                    if self.bridge != names.BRIDGE:
                        yield f"base-interface {self.bridge}"
                if fact.parent:
                    yield f"base-interface {fact.parent}"
            case f.Encapsulation():
                yield f"vlan {fact.tag}"
            case f.Shutdown():
                yield "link state down"
            case f.Switchport() if fact.tagged:
                # Without `untagged none`, the port would be in VLAN 1 too.
                yield f"{port} untagged {fact.untagged or 'none'}"
                yield f"{port} vlan {format_numbers(fact.tagged | {fact.untagged} if fact.untagged else fact.tagged)}"
            case f.Switchport():
                yield f"{port} access {fact.untagged}"
            case f.AclBinding():
                yield f"acl {acls.spelled(fact.name)} {fact.direction}bound"
            case f.TagsOnly():
                yield f"{dialect.vrf} {names.DEAD_END}"
            case f.InVrf():
                yield f"{dialect.vrf} {fact.vrf}"
            case f.Mtu() | f.PortMtu():
                yield f"link mtu {fact.size}"
            case f.Address(kind="anycast"):
                vrr = f"{dialect.ip(fact.address.family)} vrr"
                yield from (
                    f"{vrr} address {fact.address}/{fact.length}",
                    f"{vrr} {dialect.on}",
                    f"{vrr} {dialect.vrr_up}",
                )
            case f.Address():
                yield f"{dialect.ip(fact.address.family)} address {fact.address}/{fact.length}"

    def _of_vlan(self, fact: f.Fact) -> Iterator[str]:
        vlan = f"bridge domain {self.bridge} vlan {fact.subject.name}"
        instance = f"evpn vni {self.vnis.get(fact.subject, f'<of VLAN {fact.subject.name}>')}"
        match fact:
            case f.Vlan():
                yield vlan
            case f.VlanVni():
                yield f"{vlan} vni {fact.vni}"
            case f.RouteDistinguisher():
                yield f"{instance} rd {fact.value}"
            case f.RouteTarget():
                yield f"{instance} route-target {'import' if fact.direction == 'in' else 'export'} {fact.value}"

    def _of_vrf(self, fact: f.Fact) -> Iterator[str]:
        on, vrf = self.dialect.on, f"vrf {fact.subject.name}"
        bgp = f"{vrf} router bgp"
        match fact:
            case f.Vrf():
                yield vrf
            case f.VrfVni():
                yield from (f"{vrf} evpn vni {fact.vni}", f"{vrf} evpn {on}", f"{bgp} {on}")
                yield from (f"{bgp} {setting}" for setting in self.inherited)
                for version in FAMILIES:
                    family = f"{bgp} address-family ipv{version}-unicast"
                    yield from (f"{family} {on}", f"{family} route-export to-evpn {on}")
            case f.RouteDistinguisher():
                yield f"{bgp} rd {fact.value}"
            case f.RouteTarget():
                way = "route-import from-evpn" if fact.direction == "in" else "route-export to-evpn"
                yield f"{bgp} {way} route-target {fact.value}"
            case f.Redistribute():
                family = f"{bgp} address-family ipv{fact.family}-unicast"
                yield from (f"{family} redistribute {fact.protocol} {on}", f"{family} {on}")
            case f.StaticRoute() if fact.next_hop:
                route = f"{vrf} router static {fact.prefix}"
                yield f"{route} via {fact.next_hop} type ipv{fact.next_hop.family}-address"
                yield f"{route} address-family ipv{fact.prefix.family}-unicast"
