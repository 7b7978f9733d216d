"""The routes and sessions of each routing instance: static routes, aggregates, BGP, OSPF and IS-IS."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from fabric.model import facts as f
from fabric.model.ip import EVERYTHING, FAMILIES, parse_ip
from fabric.model.text import parse_asn
from fabric.platforms.junos.instances import Instance, Instances
from fabric.platforms.junos.interfaces import Interfaces, is_disabled
from fabric.platforms.junos.policies import Chain, Policies
from fabric.platforms.junos.terms import Term, prefix_of
from fabric.platforms.junos.tree import Node, Settings

_FAMILIES = {"inet": "ipv4", "inet6": "ipv6", "evpn": "evpn", "inet-vpn": "vpn4", "inet6-vpn": "vpn6"}
_SOURCES: tuple[Literal["connected", "static", "igp", "hosts"], ...] = ("connected", "static", "igp", "hosts")
_DEFAULT_PREFERENCE = "5"
_WITH_COMMUNITIES = "communities of static routes"


def read(settings: Settings, instances: Instances, interfaces: Interfaces, policies: Policies) -> None:
    """State how each instance routes."""
    if asn := settings.root.one("routing-options", "autonomous-system"):
        with settings.reading(asn):
            settings.state(f.BgpProcess(parse_asn(asn.key)), asn)
    for collector in settings.root.each("protocols", "collector"):
        vrf = settings.root.value("protocols", "sflow-instance") or f.DEFAULT_VRF
        settings.state(f.Collector(vrf, collector.key), collector)
    settings.root.each("protocols", "sflow-instance")
    for instance in instances.routers.values():
        router = _Router(settings, instances, interfaces, policies, instance)
        router.read_routes()
        router.read_bgp()
        router.read_igps()


def tables(instance: Instance) -> list[Node]:
    """Return the places where an instance's routes are set: its routing options, and each `rib` in them."""
    return [*instance.node.each("routing-options"), *instance.node.each("routing-options", "rib")]


def bgp_levels(instance: Instance) -> Iterator[Node]:
    """Yield an instance's BGP, its groups and their neighbours."""
    for path in ((), ("group",), ("group", "neighbor")):
        yield from instance.node.each("protocols", "bgp", *path)


class _Router:
    def __init__(
        self, settings: Settings, instances: Instances, interfaces: Interfaces, policies: Policies, instance: Instance
    ) -> None:
        self._settings, self._instances, self._interfaces = settings, instances, interfaces
        self._policies, self._instance, self._vrf = policies, instance, instance.name

    def read_routes(self) -> None:
        """State the static routes and aggregates, and that any route may be announced."""
        settings, marked = self._settings, []
        # The forwarding table's policy may keep a route out, which then hides no other.
        installing = self._only_filtering(settings.root.each("routing-options", "forwarding-export"))
        filtered = any("reject" in term.actions for term in installing)
        for table in tables(self._instance):
            with settings.reading(table):
                if table.rule == "rib" and table.below and self._instances.table(table)[0] != self._vrf:
                    raise ValueError("the table of another instance")
                for section in ("static", "aggregate"):
                    marked += table.each(section, "defaults", "community") + table.each(section, "route", "community")
                defaults = table.one("static", "defaults")
                for route in table.each("static", "route"):
                    with settings.reading(route):
                        self._read_static(route, defaults, filtered)
        route_map = _WITH_COMMUNITIES if marked else None
        if marked:
            settings.state(f.Clause(_WITH_COMMUNITIES, 0, True, (), (f.Rewrite("community", None, False),)), marked[0])
        for table in tables(self._instance):
            for route in table.each("aggregate", "route"):
                self._only_filtering(route.each("policy"))
                with settings.reading(route):
                    settings.state(f.Originate(self._vrf, prefix_of(route.key), route_map, "aggregate"), route)
        for source in _SOURCES:
            fact = f.Redistribute(f.Subject("vrf", self._vrf), source, None, route_map if source == "static" else None)
            settings.imply(fact, "on Junos, an export policy may take any active route")

    def _only_filtering(self, users: list[Node]) -> list[Term]:
        """Return the terms of policies that are not followed. One that does more than filter is refused."""
        terms = list(self._policies.reached(users))
        if any(term.rewrites or term.next_hop for term in terms):
            self._settings.refuse(users[0])
        return terms

    def _read_static(self, route: Node, defaults: Node | None, filtered: bool) -> None:
        levels = [route, defaults] if defaults else [route]
        preferences = [level.value("preference") for level in levels]
        is_preferred = next(filter(None, preferences), _DEFAULT_PREFERENCE) == _DEFAULT_PREFERENCE
        conditions = [node for level in levels for node in level.each("conditional")]
        plain = f.StaticRoute(
            self._vrf, prefix_of(route.key), distance=1 if is_preferred else 2, tracked=filtered or bool(conditions)
        )
        for node in route.each("discard"):
            self._settings.state(plain, node)
        for node in route.each("next-table"):
            self._settings.state(replace(plain, egress_vrf=self._instances.table(node)[0]), node)
        for node in route.each("next-hop"):
            self._read_next_hop(plain, node)
        for node in route.each("qualified-next-hop"):
            self._read_next_hop(replace(plain, distance=2, tracked=True), node)

    def _read_next_hop(self, route: f.StaticRoute, node: Node) -> None:
        is_address = node.key[0].isdigit() or "::" in node.key or node.key.count(":") == 7
        port = node.one("interface") if is_address else node
        interface = self._interfaces.name_of(port) if port else None
        if interface or not port:
            next_hop = parse_ip(node.key) if is_address else None
            self._settings.state(replace(route, next_hop=next_hop, interface=interface), node)

    def read_bgp(self) -> None:
        """State each neighbour, with what it inherits from its group and from BGP as a whole."""
        for bgp in self._instance.node.each("protocols", "bgp"):
            for group in bgp.each("group"):
                for peer in (*group.each("neighbor"), *group.each("allow"), *group.each("dynamic", "peer")):
                    with self._settings.reading(peer):
                        self._read_peer(peer, group, bgp)
        # What a level sets has no effect where every neighbour sets its own.
        for level in bgp_levels(self._instance):
            for rule in ("type", "peer-as", "local-as", "import", "export", "family", "state"):
                level.each(rule)
        self._instance.node.each("routing-options", "autonomous-system")

    def _read_peer(self, peer: Node, *above: Node) -> None:
        levels = (peer, *above)
        if any(map(is_disabled, levels)) and not any(level.value("state") == "enable" for level in levels):
            return

        def inherited(rule: str) -> Node:
            return next((level for level in levels if rule in level.below), peer)

        own_as = inherited("local-as").value("local-as")
        for holder in (self._instance.node, self._settings.root):
            own_as = own_as or holder.value("routing-options", "autonomous-system")
        is_internal = inherited("type").value("type") == "internal"
        peer_as = inherited("peer-as").value("peer-as") or (own_as if is_internal else None)
        families = inherited("family").each("family")
        filters = []
        ways: dict[f.Direction, str] = {"in": "import", "out": "export"}
        for direction, rule in ways.items():
            if route_map := self._policies.route_map(Chain(inherited(rule).each(rule), accepts=True)):
                filters.append(f.SessionFilter(None, direction, "route-map", route_map))
        neighbor = f.Neighbor(
            self._vrf,
            frozenset(_FAMILIES[family.key.split()[0]] for family in families),
            remote_as=parse_asn(peer_as) if peer_as else None,
            local_as=parse_asn(own_as) if own_as else None,
            filters=tuple(filters),
        )
        for placed in self._placed(neighbor, peer):
            is_ipv4 = placed.address is not None and placed.address.family == 4
            default = frozenset(["ipv4"] if is_ipv4 else ["ipv4", "ipv6"])
            self._settings.state(replace(placed, families=placed.families or default), peer)

    def _placed(self, neighbor: f.Neighbor, peer: Node) -> Iterator[f.Neighbor]:
        """Yield the neighbour with its address, its range or its interface."""
        if peer.rule == "neighbor":
            port = peer.one("local-interface")
            interface = self._interfaces.name_of(port) if port else None
            yield replace(neighbor, address=parse_ip(peer.key), interface=interface)
        elif peer.key == "all":
            yield from (replace(neighbor, listen=EVERYTHING[family]) for family in FAMILIES)
        elif peer.statement.words[-2] == "allow":
            yield replace(neighbor, listen=prefix_of(peer.key))
        elif interface := self._interfaces.name_of(peer):
            yield replace(neighbor, interface=interface)

    def read_igps(self) -> None:
        """State where OSPF and IS-IS look for neighbours, and what they announce by themselves."""
        settings = self._settings
        for igp in self._instance.node.each("protocols", "igp"):
            self._only_filtering(igp.each("import"))
            for export in igp.each("export"):
                # With `auto-export`, such a policy imports from the instance that it names.
                if any(term.instances for term in list(self._policies.reached([export]))):
                    settings.refuse(export)
            named = [*igp.each("interface"), *igp.each("area", "interface")]
            for node in named:
                with settings.reading(node):
                    self._read_igp_interface(node, named)
            for summary in igp.each("area", "area-range"):
                with settings.reading(summary):
                    settings.state(f.IgpOriginate(self._vrf, prefix_of(summary.key)), summary)
            for stub in igp.each("area", "stub"):
                settings.state(f.IgpOriginate(self._vrf, EVERYTHING[6 if igp.key == "ospf3" else 4]), stub)

    def _read_igp_interface(self, node: Node, named: list[Node]) -> None:
        if node.each("silent"):
            return
        if node.key == "all" or "." not in node.key:
            # A unit that has a statement of its own goes by that.
            own = {other.key for other in named}
            for unit, (name, vrf) in self._interfaces.routed.items():
                if vrf == self._vrf and unit not in own and node.key in ("all", unit.partition(".")[0]):
                    self._settings.state(f.IgpAdjacency(name), node)
        if node.key != "all" and (interface := self._interfaces.name_of(node)):
            self._settings.state(f.IgpAdjacency(interface), node)
