"""EVPN and MPLS VPNs: the VNIs and route targets of VRFs and MAC-VRFs."""

from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.ip import FAMILIES, parse_ip
from fabric.model.text import canonical_target, parse_asn
from fabric.platforms.junos.bridging import Bridging, Domain
from fabric.platforms.junos.instances import Instance, Instances
from fabric.platforms.junos.interfaces import Interfaces
from fabric.platforms.junos.policies import Chain, Policies
from fabric.platforms.junos.terms import route_target
from fabric.platforms.junos.tree import Node, Settings

# An automatic route target has the VNI under this bit, which stands for VXLAN (RFC 8365, 5.1.2.1).
_VXLAN_TARGET = 1 << 28
_HIGHEST_VNI = 2**24 - 1


class Targets(NamedTuple):
    """The route targets that an instance may import or export by, and its `vrf-import` and `vrf-export` policies."""

    imports: dict[str, Node]
    exports: dict[str, Node]
    import_policies: list[Node]
    export_policies: list[Node]
    # The route targets of `vrf-target`. No manual says that a policy replaces them, so they count beside it.
    plain_imports: dict[str, Node]
    plain_exports: dict[str, Node]

    def import_chain(self) -> Chain:
        """The `vrf-import` policies, and after them what `vrf-target` stands for."""
        return Chain(self.import_policies, accepts=False, otherwise=tuple(self.plain_imports.items()))


def targets_of(node: Node, policies: Policies) -> Targets:
    """Read the route targets of an instance. With a policy, they are all that it may accept or add."""
    found = Targets({}, {}, node.each("vrf-import"), node.each("vrf-export"), {}, {})
    for rule, side in (("import-target", found.plain_imports), ("export-target", found.plain_exports)):
        for target in filter(None, (node.one("vrf-target"), node.one(rule))):
            with policies.settings.reading(target):
                side[route_target(target.key)] = target
    found.imports.update(found.plain_imports)
    found.exports.update(found.plain_exports)
    for user in found.export_policies:
        found.exports.update(dict.fromkeys(sorted(policies.added_targets([user])), user))
    for user in found.import_policies:
        found.imports.update(dict.fromkeys(sorted(_accepted_targets(user, policies)), user))
    return found


def _accepted_targets(user: Node, policies: Policies) -> set[str]:
    """The model imports by named route targets, so a policy that may accept a route with none of them is refused."""
    targets: set[str] = set()
    for term in policies.reached([user]):
        wanted = [community.wanted_targets for community in term.communities]
        if "accept" in term.actions or term.accepts_by_default:
            targets.update(*wanted)
            if term.subroutines or not (wanted and all(wanted)):
                policies.settings.refuse(user)
    if user.word.startswith("("):
        policies.settings.refuse(user)
    return targets


def read(
    settings: Settings, instances: Instances, interfaces: Interfaces, policies: Policies, bridging: Bridging
) -> None:
    """State what each instance exchanges with other devices."""
    overlay = _Overlay(settings, interfaces, policies)
    for instance in instances.routers.values():
        if instance.kind == "vrf":
            with settings.reading(instance.node):
                overlay.read_vrf(instance)
    for instance in instances.switches.values():
        overlay.read_switch(instance, list(bridging.domains[instance.name].values()))


def _vni(node: Node) -> int:
    if not 1 <= int(node.key) <= _HIGHEST_VNI:
        raise ValueError(f"{node.key} is no VNI")
    return int(node.key)


class _Overlay:
    def __init__(self, settings: Settings, interfaces: Interfaces, policies: Policies) -> None:
        self._settings, self._interfaces, self._policies = settings, interfaces, policies
        self._families: set[str] = set()
        for fact in settings.device.facts:
            if isinstance(fact, f.Neighbor):
                self._families |= fact.families
        self._automatic = settings.root.one("routing-options", "route-distinguisher-id")

    def read_vrf(self, instance: Instance) -> None:
        """State a VRF's L3 VNI, and its route targets in each overlay that it is in."""
        node, subject = instance.node, f.Subject("vrf", instance.name)
        targets = targets_of(node, self._policies)
        if not (targets.imports or targets.exports or targets.import_policies or targets.export_policies):
            self._settings.lacks(f"a route target for {instance.name}", node)
        self._state_distinguisher(subject, node)
        evpn = node.one("protocols", "evpn")
        if evpn:
            self._read_type_5(instance, evpn, targets)
        vpns: tuple[f.Overlay, ...] = ("vpn4", "vpn6")
        for overlay in vpns:
            # With no BGP at all, the config may have been cut before it.
            if overlay in self._families or not (evpn or self._families or node.each("routing-options", "auto-export")):
                self._state_targets(subject, overlay, targets, None)

    def _read_type_5(self, instance: Instance, evpn: Node, targets: Targets) -> None:
        state, subject = self._settings.state, f.Subject("vrf", instance.name)
        self._need_sessions(evpn)
        prefixes = evpn.one("ip-prefix-routes")
        vnis = list(filter(None, (evpn.one("ip-prefix-routes", "vni"), evpn.one("symmetric-vni"))))
        if len({vni.key for vni in vnis}) > 1:
            self._settings.refuse(vnis[1])
        if vnis:
            state(f.VrfVni(instance.name, _vni(vnis[0])), vnis[0])
            if loopback := self._interfaces.routed.get("lo0.0"):
                self._settings.imply(f.VtepSource(loopback[0]), "tunnels for type 5 routes start at lo0.0")
        if gateway := evpn.one("interconnect"):
            state(f.Reexport(), gateway)
            self._state_targets(subject, "evpn", self._with_interconnect(targets, evpn), None)
            self._state_rewriters(instance.name, *self._type_5_chains(prefixes))
        elif evpn.each("symmetric-vni"):
            # Type 2 routes to hosts meet `vrf-import` and `vrf-export`, and not the policies of type 5 routes.
            inward, outward = self._type_5_chains(prefixes)
            self._state_targets(subject, "evpn", targets, (Chain((), True), outward))
            self._state_rewriters(instance.name, inward, Chain(targets.export_policies, True, evpn=True))
        else:
            self._state_targets(subject, "evpn", targets, self._type_5_chains(prefixes))

    def _type_5_chains(self, prefixes: Node | None) -> tuple[Chain, Chain]:
        """The policies between a VRF's table and its type 5 routes, inward and outward."""
        imports, exports = (prefixes.each(rule) if prefixes else [] for rule in ("import", "export"))
        return Chain(imports, accepts=True), Chain(exports, accepts=True)

    def _state_rewriters(self, vrf: str, inward: Chain, outward: Chain) -> None:
        """State policies that only some of a VRF's routes meet. What they set counts, and what they reject does not."""
        ways: dict[f.Direction, Chain] = {"in": inward, "out": outward}
        for direction, chain in ways.items():
            terms = list(self._policies.reached(chain.policies))
            if any(term.rewrites or term.next_hop for term in terms) and (name := self._policies.route_map(chain)):
                for family in FAMILIES:
                    self._settings.state(f.Rewriter(vrf, direction, name, family), *chain.policies)

    def _state_targets(
        self, subject: f.Subject, overlay: f.Overlay, targets: Targets, nearer: tuple[Chain, Chain] | None
    ) -> None:
        """The `nearer` policies, inward and outward, lie between the VRF's table and those of its targets."""
        is_evpn = overlay == "evpn"
        # An export policy adds its route targets itself, each to the routes of its own term.
        self._state_plain(subject, overlay, targets.imports, targets.plain_exports)
        inward = [targets.import_chain()._replace(evpn=is_evpn)]
        outward = [Chain(targets.export_policies, accepts=True, evpn=is_evpn)]
        if nearer:
            inward.append(nearer[0])
            outward.insert(0, nearer[1])
        ways: dict[f.Direction, list[Chain]] = {"in": inward, "out": outward}
        for direction, chains in ways.items():
            if route_map := self._policies.route_map(*chains):
                users = [chain.policies[0] for chain in chains if chain.policies]
                self._settings.state(f.RouteTargetFilter(subject, direction, route_map, overlay), *users)

    def _state_plain(
        self, subject: f.Subject, overlay: f.Overlay, imports: dict[str, Node], exports: dict[str, Node]
    ) -> None:
        for target, node in imports.items():
            self._settings.state(f.RouteTarget(subject, "in", target, overlay), node)
        for target, node in exports.items():
            self._settings.state(f.RouteTarget(subject, "out", target, overlay), node)

    def _state_distinguisher(self, subject: f.Subject, holder: Node) -> None:
        if node := holder.one("route-distinguisher"):
            with self._settings.reading(node):
                self._settings.state(f.RouteDistinguisher(subject, canonical_target(node.key)), node)
        elif self._automatic:
            self._settings.state(f.RouteDistinguisher(subject, "auto"), self._automatic)

    def _need_sessions(self, node: Node) -> None:
        if "evpn" not in self._families and not self._settings.root.each("protocols", "bgp", "group", "family"):
            self._settings.lacks("the BGP sessions that EVPN needs", node)

    def read_switch(self, instance: Instance, domains: list[Domain]) -> None:
        """State the VNIs and route targets of the default switch, a MAC-VRF or a virtual switch."""
        settings, options = self._settings, instance.options
        evpn = instance.node.one("protocols", "evpn")
        stretched = [domain for domain in domains if domain.node.each("vni")]
        is_vxlan = evpn is not None and evpn.value("encapsulation") == "vxlan"
        source = options and options.one("vtep-source-interface")
        if (stretched or is_vxlan) and not source:
            settings.lacks("the source of its tunnels", evpn or stretched[0].node)
        elif source and not domains:
            settings.lacks("the VLANs that its tunnels are for", source)
        if not (options and source):
            return
        with settings.reading(source):
            if interface := self._interfaces.name_of(source):
                settings.state(f.VtepSource(interface), source)
        if evpn and is_vxlan:
            self._need_sessions(evpn)
        elif evpn or options.each("route-distinguisher"):
            # EVPN over MPLS stretches VLANs that have no VNI.
            settings.refuse(evpn or source)
        targets = self._with_interconnect(targets_of(options, self._policies), evpn)
        own_options = {node.key: node for node in evpn.each("vni-options")} if evpn else {}
        for node in own_options.values():
            node.dismiss()
        for domain in stretched:
            with settings.reading(domain.node):
                self._read_stretched(domain, options, targets, own_options)
        options.each("route-distinguisher")
        options.each("service-type")
        options.each("automatic-target")

    def _with_interconnect(self, own: Targets, evpn: Node | None) -> Targets:
        """Add the route targets toward other fabrics. Policies then count only by the route targets that they name."""
        imports, exports = dict(own.imports), dict(own.exports)
        if evpn:
            for gateway in evpn.each("interconnect"):
                gateway.each("route-distinguisher")
                outer = targets_of(gateway, self._policies)
                imports.update(outer.imports)
                exports.update(outer.exports)
        return Targets(imports, exports, [], [], imports, exports)

    def _read_stretched(self, domain: Domain, options: Node, targets: Targets, own_options: dict[str, Node]) -> None:
        state = self._settings.state
        node = min(domain.node.each("vni"), key=lambda vni: vni.precedence)
        vni = _vni(node)
        state(f.VlanVni(domain.vlan, vni), node)
        for group in domain.node.each("multicast-group"):
            state(f.Flood(domain.vlan, parse_ip(group.key)), group)
        own: dict[str, Node] = {}
        if node.key in own_options and (target := own_options[node.key].one("vrf-target")):
            own[route_target(target.key)] = target
        elif automatic := options.one("automatic-target"):
            asn = self._settings.root.value("routing-options", "autonomous-system") or "0"
            own[f"{parse_asn(asn)}:{_VXLAN_TARGET + vni}"] = automatic
        subject = f.Subject("vlan", str(domain.vlan))
        if options.value("service-type") != "vlan-based":
            # In a VLAN-aware instance the VNI tells the VLANs apart, though each may have a route target of its own.
            subject = f.Subject("bundle", f"VNI {vni} of VLAN {domain.vlan}")
            state(f.InBundle(domain.vlan, subject.name), node)
        self._state_distinguisher(subject, options)
        self._state_plain(subject, "evpn", targets.imports | own, targets.exports | own)
