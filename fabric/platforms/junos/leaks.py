"""Routes that cross between the instances of one device: `auto-export`, `instance-import` and RIB groups.

Junos copies only a table's primary routes, so a route that one of these has copied crosses no second one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from fabric.model import facts as f
from fabric.model.ip import Span, exactly, or_longer
from fabric.model.text import with_wildcards
from fabric.platforms.junos.instances import MANAGEMENT, Instance, Instances
from fabric.platforms.junos.overlay import Targets, targets_of
from fabric.platforms.junos.policies import Chain, Policies
from fabric.platforms.junos.routing import bgp_levels, tables
from fabric.platforms.junos.tree import Node, Settings

# The master instance's tables for multicast and for labelled next hops. No unicast packet is looked up there.
_NO_FORWARDING = re.compile(r"inet6?\.[23]")
_PEER_CHOOSES = f.Caveat(
    "With `auto-export`, a BGP peer of one VRF may send routes with another VRF's route target, which then takes them.",
    blind=True,
    remedy="vouch for the line if each session's import policy deletes route targets",
)


def read(settings: Settings, instances: Instances, policies: Policies) -> None:
    """State every leak between the device's instances."""
    leaks = _Leaks(settings, instances, policies)
    leaks.read_auto_export()
    for instance in instances.routers.values():
        leaks.read_instance_import(instance)
        leaks.read_rib_groups(instance)


def _junos_name(vrf: str) -> str:
    return "master" if vrf == f.DEFAULT_VRF else vrf


class _Leaks:
    def __init__(self, settings: Settings, instances: Instances, policies: Policies) -> None:
        self._settings, self._instances, self._policies = settings, instances, policies
        self._groups = {group.key: group for group in settings.root.each("routing-options", "rib-groups")}
        for group in self._groups.values():
            group.dismiss()
        facts = settings.device.facts
        vrf_of = {fact.interface: fact.vrf for fact in facts if isinstance(fact, f.InVrf)}
        # The prefixes of each VRF's direct and static routes. None where they are not known.
        self._direct: dict[str, list[Span] | None] = defaultdict(list)
        self._static: dict[str, list[Span]] = defaultdict(list)
        self._in_overlay: set[str] = set()
        self._has_peers: set[str] = set()
        for fact in facts:
            self._index(fact, vrf_of)

    def _index(self, fact: f.Fact, vrf_of: dict[str, str]) -> None:
        match fact:
            case f.Address(interface=interface) if fact.kind == "own":
                subnets = self._direct[vrf_of.get(interface, f.DEFAULT_VRF)]
                if subnets is not None:
                    subnets.append(or_longer(fact.address.subnet(fact.length)))
            case f.LearnedAddress(interface=interface):
                self._direct[vrf_of.get(interface, f.DEFAULT_VRF)] = None
            case f.StaticRoute():
                self._static[fact.vrf].append(exactly(fact.prefix))
            case f.RouteTarget() if fact.instance.kind == "vrf":
                self._in_overlay.add(fact.instance.name)
            case f.Neighbor():
                self._has_peers.add(fact.vrf)

    def _leak(self, taker: str, source: str, route_map: str | None, family: int | None, *nodes: Node) -> None:
        self._settings.state(f.LocalLeak(taker, source, route_map, family, announced=True, final=True), *nodes)

    def read_auto_export(self) -> None:
        """VRFs that both have `auto-export` exchange routes by their route targets, as if over an overlay."""
        joined: dict[str, tuple[Node, Targets]] = {}
        importers: dict[str, list[str]] = defaultdict(list)
        for name, instance in self._instances.routers.items():
            node = instance.node.one("routing-options", "auto-export") if instance.kind == "vrf" else None
            if node and not node.each("disable"):
                joined[name] = node, targets_of(instance.node, self._policies)
                for target in joined[name][1].imports:
                    importers[target].append(name)
        for source, (node, giving) in joined.items():
            carried = self._carried(self._instances.routers[source]).union(giving.plain_exports)
            if source in self._has_peers and len(joined) > 1 and not self._in_overlay.issuperset(joined):
                self._settings.state(_PEER_CHOOSES, node)
            offered = carried.union(giving.exports)
            for target in with_wildcards(offered):
                for taker in importers.get(target, ()):
                    if taker == source:
                        continue
                    own, taking = joined[taker]
                    route_map = self._policies.route_map(
                        Chain(giving.export_policies, True, carried=carried, wanted=frozenset(taking.imports)),
                        taking.import_chain()._replace(carried=offered),
                    )
                    lines = own, taking.imports[target], giving.exports.get(target, node), node
                    self._leak(taker, source, route_map, None, *dict.fromkeys(lines))

    def _carried(self, instance: Instance) -> frozenset[str]:
        """The route targets that the instance's own import policies put on its routes."""
        users = instance.node.each("protocols", "evpn", "ip-prefix-routes", "import")
        for level in bgp_levels(instance):
            users += level.each("import")
        return self._policies.added_targets(users)

    def read_instance_import(self, taker: Instance) -> None:
        """An instance takes routes from those that its policy names, or from all if a term names none."""
        taker.node.each("routing-options", "instance-export")
        users = taker.node.each("routing-options", "instance-import")
        if not users:
            return
        terms = list(self._policies.reached(users))
        named = {name for term in terms for name in term.instances}
        takes_any = any("accept" in term.actions and not term.instances for term in terms) or not named
        for name, source in self._instances.routers.items():
            if source is not taker and (_junos_name(name) in named or (takes_any and name != MANAGEMENT)):
                route_map = self._policies.route_map(
                    Chain(source.node.each("routing-options", "instance-export"), accepts=True),
                    Chain(users, accepts=_junos_name(name) in named or not named, instance=_junos_name(name)),
                )
                self._leak(taker.name, name, route_map, None, *users)

    def read_rib_groups(self, source: Instance) -> None:
        """A protocol that names a RIB group puts its routes into each table of the group."""
        for user, only in self._rib_group_users(source):
            group = self._groups.get(user.key.split()[-1])
            if group is None:
                self._settings.lacks(f"the RIB group {user.key.split()[-1]}", user)
                continue
            for table in group.each("import-rib"):
                with self._settings.reading(table):
                    if not _NO_FORWARDING.fullmatch(table.key):
                        self._read_import_rib(source, user, only, group, table)

    def _read_import_rib(self, source: Instance, user: Node, only: list[Span] | None, group: Node, table: Node) -> None:
        taker, family = self._instances.table(table)
        if taker == source.name:
            return
        chain = Chain(group.each("import-policy"), True, _junos_name(source.name), table.key)
        self._leak(taker, source.name, self._policies.route_map(chain, only=only, user=user), family, user, table)

    def _rib_group_users(self, instance: Instance) -> Iterator[tuple[Node, list[Span] | None]]:
        """Yield each line that names a RIB group, with the prefixes of its protocol if the config tells them."""
        for table in tables(instance):
            for user in table.each("interface-routes"):
                yield user, self._direct[instance.name]
            for user in table.each("static", "rib-group"):
                yield user, self._static[instance.name]
        for level in bgp_levels(instance):
            for user in level.each("family", "rib-group"):
                yield user, None
        for user in instance.node.each("protocols", "igp", "rib-group"):
            yield user, None
