"""Facts as the devices and the FRR lines that state them: one VLAN-aware bridge, and one tunnel for each VNI."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

from fabric.model import facts as f
from fabric.model.device import Facts, Source
from fabric.model.ip import BITS, FAMILIES, Ip
from fabric.platforms.linux import names, relays
from fabric.platforms.linux import state as s
from fabric.platforms.linux.links import routed_tunnel
from fabric.platforms.linux.state import NOWHERE, IpRule, KernelLink, KernelTableRoute, State

AnyFact = TypeVar("AnyFact", bound=f.Fact)
# The bridges and tunnels are never what limits a frame's size. The ports and the underlay do that.
JUMBO = 9216


def first(kind: type[AnyFact], facts: Iterable[f.Fact]) -> AnyFact | None:
    """Return the first fact of a type, if there is one."""
    return next((fact for fact in facts if isinstance(fact, kind)), None)


def edit(state: State, before: Facts, after: Facts, router_id: Ip | None) -> None:
    """Rebuild each VRF, VLAN and interface that a changed fact is about, and touch no other."""
    gone = [fact for fact in before if fact not in after]
    changed = gone + [fact for fact in after if fact not in before]
    wanted: dict[f.Subject, list[f.Fact]] = defaultdict(list)
    for fact in after:
        wanted[fact.subject].append(fact)
    builder = _Builder(state, router_id)
    for fact in gone:
        builder.remove(fact)
    subjects = dict.fromkeys(fact.subject for fact in changed)
    for kind, build in (("vrf", builder.vrf), ("vlan", builder.vlan), ("interface", builder.interface)):
        for subject in subjects:
            if subject.kind == kind:
                build(subject.name, wanted[subject])
    if any(isinstance(fact, f.AclRule | f.AclBinding | f.Tagged) for fact in changed):
        state.tables = _tables(state, wanted)
    for subject in subjects:
        if subject.kind == "interface":
            _set_relays(state, subject.name, wanted[subject], before)


def _set_relays(state: State, interface: str, facts: list[f.Fact], before: Facts) -> None:
    """Give an interface the relays of its facts. One that someone else started is theirs, and is left to run."""
    running = {relay.family for relay in state.relays if relay.interface == interface}
    if running:
        state.relays = {relay: source for relay, source in state.relays.items() if relay.interface != interface}
    for family in FAMILIES:
        wanted = [fact for fact in facts if isinstance(fact, f.DhcpRelay) and fact.server.family == family]
        if family not in running:
            wanted = [fact for fact in wanted if fact not in before]
        if wanted and interface in state.links:
            state.relays[relays.of_facts(state, wanted)] = NOWHERE


def _tables(state: State, wanted: dict[f.Subject, list[f.Fact]]) -> dict[str, dict[f.Fact, Source]]:
    """Return each port's nftables table. It has the ACLs that are bound to the port, and keeps those that it has."""
    tables = {}
    # The ACLs of a subinterface that has gone may outlast it by a stage. Its port keeps them.
    held: dict[str, list[f.Fact]] = defaultdict(list)
    for name, table in state.tables.items():
        held[name if name in state.links else name.rpartition(".")[0]] += table
    for port in state.links:
        of_port = wanted.get(f.Subject("interface", port), ())
        facts: list[f.Fact] = [fact for fact in of_port if isinstance(fact, f.AclBinding | f.Tagged)]
        naming = [*facts, *held.get(port, ())]
        for acl in dict.fromkeys(fact.name for fact in naming if isinstance(fact, f.AclBinding | f.AclRule)):
            facts += (fact for fact in wanted.get(f.Subject("filter", acl), ()) if isinstance(fact, f.AclRule))
        if facts:
            tables[port] = dict.fromkeys(facts, NOWHERE)
    return tables


def close_holes(state: State) -> None:
    """Set the nftables filter, the sysctl and the `ip rule` order that keep tenants out of the underlay."""
    state.filtered = True
    state.sysctls[s.L3MDEV_ACCEPT] = 0, NOWHERE
    for family in FAMILIES:
        if not any(rule.family == family and rule.table == s.VRFS for rule in state.rules):
            state.rules[IpRule(family, s.USUAL_RULES[0].priority, s.VRFS)] = NOWHERE
        for rule in state.early_rules(family):
            del state.rules[rule]
    present = {(rule.family, rule.table) for rule in state.rules}
    state.rules |= {rule: NOWHERE for rule in s.USUAL_RULES if (rule.family, rule.table) not in present}


def _vtep_address(state: State, router_id: Ip | None) -> Ip | None:
    """Choose among the loopback's IPv4 addresses: one that a tunnel uses, else the router ID, else the first."""
    own: list[Ip] = []
    for link in state.of_kind("loopback"):
        own += (address for address, _ in link.addresses if address.family == 4)
    for link in state.of_kind("vxlan"):
        if link.local in own:
            return link.local
    if router_id in own:
        return router_id
    return next(iter(own), None)


class _Builder:
    def __init__(self, state: State, router_id: Ip | None) -> None:
        self.state, self.links = state, state.links
        self.vtep = _vtep_address(state, router_id)
        # FRR loses neighbour entries when the VRFs of one leaf have different router MACs.
        self.router_mac = f"02:fb:{self.vtep.value.to_bytes(4).hex(':')}" if self.vtep else None

    def remove(self, fact: f.Fact) -> None:
        match fact:
            case f.Hole():
                close_holes(self.state)
            case f.KernelRoute(route=KernelTableRoute() as route):
                self.state.routes.pop(route, None)
            case f.VlanVni() | f.VrfVni():
                for tunnel in [link for link in self.state.of_kind("vxlan") if link.number == fact.vni]:
                    bridge = self.links.get(tunnel.master or "")
                    folded = isinstance(fact, f.VrfVni) and bridge and bridge.master == fact.vrf
                    if bridge and folded and routed_tunnel(self.state, bridge):
                        self._delete(bridge.name)
                    if folded or isinstance(fact, f.VlanVni):
                        self._delete(tunnel.name)

    def _delete(self, name: str) -> None:
        link = self.links.pop(name, None)
        if link is None:
            return
        for member in self.state.members(name):
            member.master = None
        table = str(link.number) if link.kind == "vrf" else None
        kept = {}
        for route, source in self.state.routes.items():
            if route.table != table and all(hop.device != name for hop in route.hops):
                kept[route] = source
        self.state.routes = kept
        if link.kind == "vlan" and link.number and link.parent in self.links and self.links[link.parent].vlan_aware:
            self.links[link.parent].vlans.pop(link.number, None)

    def _bridge(self) -> KernelLink:
        new = KernelLink(names.BRIDGE, kind="bridge", mtu=JUMBO, mac=names.ANYCAST_MAC, vlan_aware=True)
        bridge = self.links.setdefault(new.name, new)
        bridge.up = True
        return bridge

    def _tunnel(self, vni: int, bridge: str) -> KernelLink:
        existing = next((link for link in self.state.of_kind("vxlan") if link.number == vni), None)
        name = existing.name if existing else names.tunnel(vni)
        self.links[name] = KernelLink(name, kind="vxlan", master=bridge, number=vni, mtu=JUMBO, local=self.vtep)
        return self.links[name]

    def vrf(self, name: str, facts: list[f.Fact]) -> None:
        if f.Vrf(name) not in facts:
            self._delete(name)
            return
        if name not in self.links:
            self.links[name] = KernelLink(name, kind="vrf", number=self.state.free_table())
        if self.links[name].kind != "vrf":
            raise ValueError(f"ip link add name {name} type vrf: another kind of device has that name")
        table = str(self.links[name].number)
        closed = {route.prefix.family for route in self.state.routes if route.closes and route.table == table}
        closed |= {fact.prefix.family for fact in facts if isinstance(fact, f.Fallthrough)}
        self.state.routes |= {s.last_resort(family, table): NOWHERE for family in FAMILIES if family not in closed}
        if (routed := first(f.VrfVni, facts)) and not first(f.Incomplete, facts):
            bridge = names.tunnel_bridge(routed.vni)
            self.links[bridge] = KernelLink(bridge, kind="bridge", master=name, mtu=JUMBO, mac=self.router_mac)
            self._tunnel(routed.vni, bridge).gbp = bool(first(f.CarriesTags, facts))

    def vlan(self, name: str, facts: list[f.Fact]) -> None:
        if mapping := first(f.VlanVni, facts):
            tunnel = self._tunnel(mapping.vni, self._bridge().name)
            tunnel.pvid, tunnel.vlans = mapping.vlan, {mapping.vlan: True}
            tunnel.up, tunnel.gbp = not first(f.Suspended, facts), bool(first(f.CarriesTags, facts))

    def interface(self, name: str, facts: list[f.Fact]) -> None:
        link = self.links.get(name) or self._new_interface(name, facts)
        if link is None or (not facts and link.kind not in ("port", "bond")):
            self._delete(name)
            return
        bridge = self.links.get(link.master or "")
        if bridge and bridge.kind == "bridge" and bridge.name != names.BRIDGE:
            raise ValueError(f"ip link set dev {name} nomaster: the port is in {bridge.name}, which is not fabctl's")
        self.links[name] = link
        link.tags_only = f.TagsOnly(name) in facts
        link.up = f.Shutdown(name) not in facts
        link.addresses = {(fact.address, fact.length): NOWHERE for fact in facts if isinstance(fact, f.Address)}
        if link.kind == "vlan" and link.parent == names.BRIDGE and link.number:
            self._bridge().vlans.setdefault(link.number, False)
            mtu = first(f.Mtu, facts)
            link.mtu = mtu.size if mtu else s.DEFAULT_MTU
            if any(isinstance(fact, f.Address) and fact.kind == "anycast" for fact in facts):
                link.mac = names.ANYCAST_MAC
            elif link.mac == names.ANYCAST_MAC and any(length < BITS[own.family] for own, length in link.addresses):
                # The leaves reach each other over such a VLAN, so each needs a MAC of its own.
                link.mac = self.router_mac
        elif link.kind == "vlan" and (tag := first(f.Encapsulation, facts)):
            link.number = tag.tag
        if link.parent != names.BRIDGE and link.kind in ("port", "bond", "vlan") and not first(f.BondMember, facts):
            self._resize(link, first(f.PortMtu, facts))
        if port := first(f.Switchport, facts):
            link.master, link.pvid = self._bridge().name, port.untagged
            link.vlans = ({port.untagged: True} if port.untagged else {}) | dict.fromkeys(port.tagged, False)
        elif link.kind != "vrf" and not first(f.BondMember, facts):
            vrf = first(f.InVrf, facts)
            link.master, link.pvid, link.vlans = vrf.vrf if vrf else None, None, {}

    def _resize(self, link: KernelLink, mtu: f.PortMtu | None) -> None:
        parent = self.links.get(link.parent or "")
        if (parent and parent.kind == "bridge") or (link.name == names.MANAGEMENT_PORT):
            return
        link.mtu = mtu.size if mtu else s.DEFAULT_MTU
        if link.kind != "bond":
            return
        for member in self.state.members(link.name):
            member.mtu = link.mtu

    def _new_interface(self, name: str, facts: list[f.Fact]) -> KernelLink | None:
        interface = first(f.Interface, facts) or names.port(name)
        if interface is None or not facts:
            return None
        if interface.kind == "svi":
            return KernelLink(name, kind="vlan", parent=names.BRIDGE, number=interface.vlan, mac=names.ANYCAST_MAC)
        if interface.parent:
            parent = self.links.setdefault(interface.parent, KernelLink(interface.parent))
            return KernelLink(name, kind="vlan", parent=parent.name)
        return KernelLink(name)
