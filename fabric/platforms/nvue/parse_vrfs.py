"""VRFs: their static routes, what their BGP announces and imports, and its neighbours."""

from dataclasses import replace
from functools import partial

from fabric.model import facts as f
from fabric.model.ip import EVERYTHING, FAMILIES, Prefix, parse_address, parse_ip, parse_prefix
from fabric.model.text import parse_asn
from fabric.platforms.common.bgp import Neighbors, announcement
from fabric.platforms.nvue import names, parse_igp
from fabric.platforms.nvue.nodes import ConfigNode, Settings

_FAMILIES = {"ipv4-unicast": "ipv4", "ipv6-unicast": "ipv6", "l2vpn-evpn": "evpn"}
_SPINE_AS = "4200000000"


def bgp_of(settings: Settings, vrf: ConfigNode) -> ConfigNode | None:
    """Return a VRF's `router bgp`, or None if it has none, or BGP is off there or on the whole switch."""
    return None if any(bgp.is_off for bgp in settings.root.each("bgp")) else vrf.feature("bgp")


def _asn_node(settings: Settings, vrf: ConfigNode | None) -> ConfigNode | None:
    scopes = (*(vrf.each("bgp") if vrf else ()), *settings.root.each("bgp"))
    return next(filter(None, (scope.given("asn") for scope in scopes)), None)


def asn_of(settings: Settings, vrf: ConfigNode | None) -> str | None:
    """Return the AS number of a VRF's BGP, or `leaf` for one that the switch makes up."""
    node = _asn_node(settings, vrf)
    return node.key.replace("spine", _SPINE_AS) if node else None


def read(settings: Settings, dead_end: bool) -> None:
    """Add the facts of every VRF. With `dead_end`, the VRF `names.DEAD_END` is fabctl's own and counts as none."""
    neighbors = Neighbors(settings, str, communities={"standard", "extended"}, shared_groups=False)
    peers: dict[tuple[str, str], ConfigNode] = {}
    for vrf in settings.root.each("vrf"):
        if vrf.key != f.DEFAULT_VRF and not (dead_end and vrf.key == names.DEAD_END):
            _read_vrf(settings, vrf)
        for static in vrf.each("static"):
            with settings.reading(static):
                _read_static(settings, vrf.key, static)
        parse_igp.read(settings, vrf)
        if bgp := bgp_of(settings, vrf):
            _read_bgp(settings, neighbors, vrf, bgp)
            peers |= {(vrf.key, names.peer(peer.key)): peer for peer in bgp.each("neighbor", "listen")}
    neighbors.finish()
    for fact in settings.device.facts:
        if isinstance(fact, f.Neighbor):
            peer = peers.get((fact.vrf, str(fact.address or fact.interface or fact.listen)))
            settings.paths[fact].extend([peer.path] if peer else [])


def _read_vrf(settings: Settings, vrf: ConfigNode) -> None:
    settings.state(f.Vrf(vrf.key), vrf)
    for family in FAMILIES:
        settings.imply(f.Routing(vrf.key, family), vrf)
    for address in vrf.each("address"):
        with settings.reading(address):
            settings.state(f.Address(vrf.key, *parse_address(address.key)), address)
            settings.imply(f.Interface(vrf.key, "loopback"), address)
            settings.imply(f.InVrf(vrf.key, vrf.key), address)


def _read_static(settings: Settings, vrf: str, static: ConfigNode) -> None:
    prefix = parse_prefix(static.key)
    by_distance = [(1, static)] + [(int(node.key), node) for node in static.each("distance")]
    for distance, holder in by_distance:
        for via in holder.each("via"):
            for route in _routes_via(vrf, prefix, distance, via):
                settings.state(_through_a_vrf(settings, route), via, also=via.each("vrf"))


def _routes_via(vrf: str, prefix: Prefix, distance: int, via: ConfigNode) -> list[f.StaticRoute]:
    """A `via` is a discard, an interface, or a next hop with any number of interfaces."""
    if via.key in ("blackhole", "reject"):
        return [f.StaticRoute(vrf, prefix, distance=distance)]
    egress = None if via.value("vrf") == vrf else via.value("vrf")
    if via.value("type") == "interface" or not (":" in via.key or via.key.count(".") == 3):
        return [f.StaticRoute(vrf, prefix, None, via.key, egress, distance)]
    next_hop = parse_ip(via.key)
    if interfaces := via.each("interface"):
        return [f.StaticRoute(vrf, prefix, next_hop, interface.key, egress, distance) for interface in interfaces]
    return [f.StaticRoute(vrf, prefix, next_hop, None, egress, distance)]


def _through_a_vrf(settings: Settings, route: f.StaticRoute) -> f.StaticRoute:
    """A VRF is a device too, and a route out of it is looked up again in there."""
    if route.interface in settings.root.children["vrf"]:
        return replace(route, interface=None, egress_vrf=route.interface)
    if route.interface:
        settings.check_interface(route.interface)
    return route


def _read_bgp(settings: Settings, neighbors: Neighbors, vrf: ConfigNode, bgp: ConfigNode) -> None:
    asn = asn_of(settings, vrf) or ""
    if asn[:1].isdigit():
        default = settings.root.children["vrf"].get(f.DEFAULT_VRF)
        # A session has the switch's AS unless it says otherwise.
        if not (default and bgp_of(settings, default) and asn == asn_of(settings, default)):
            neighbors.local_as[vrf.key] = parse_asn(asn)
        if vrf.key == f.DEFAULT_VRF:
            settings.imply(f.BgpProcess(parse_asn(asn)), _asn_node(settings, vrf))
    for family in bgp.features("family"):
        for node in family.features("redistribute", "network", "aggregate", "to_evpn", "from_vrf"):
            with settings.reading(node):
                _read_announcement(settings, vrf.key, _FAMILIES[family.key], node)
    for rule in ("group", "neighbor", "listen"):
        for peer in bgp.each(rule):
            with settings.reading(peer):
                _read_peer(settings, neighbors, vrf.key, rule, peer)


def _read_announcement(settings: Settings, vrf: str, family: str, node: ConfigNode) -> None:
    if family == "evpn":
        raise ValueError("not a setting of that family")
    number, route_map = int(family[-1]), node.given("route_map")
    name = names.model_policy(route_map.key) if route_map else None
    if node.key == "from-vrf":
        for other in node.each("vrf"):
            leak = f.LocalLeak(vrf, other.key, name, number, announced=True, final=True)
            settings.state(leak, other, also=[route_map])
    elif node.key == "to-evpn":
        if name:
            settings.state(f.RouteTargetFilter(f.Subject("vrf", vrf), "out", name, family=number), route_map)
        if (default := node.one("default")) and not default.says_off:
            settings.state(f.Originate(vrf, EVERYTHING[number], kind="default"), default)
    elif node.path[-2] == "redistribute":
        fields = {"protocol": node.key, "options": f" route-map {name}" if name else ""}
        settings.state(announcement(vrf, family, "redistribute", fields), node, also=[route_map])
    elif node.path[-2] == "aggregate-route":
        settings.state(f.Originate(vrf, parse_prefix(node.key), name, "aggregate"), node, also=[route_map])
    else:
        settings.state(f.Originate(vrf, parse_prefix(node.key), name), node, also=[route_map])


def _read_peer(settings: Settings, neighbors: Neighbors, vrf: str, kind: str, peer: ConfigNode) -> None:
    def tell(family: str | None, rule: str, node: ConfigNode, **fields: str) -> None:
        neighbors.read(vrf, family, rule, {"peer": peer.key, "no": ""} | fields, settings.cite(node))

    say = partial(tell, None)
    group = peer.given("group")
    joined = {"group": group.key} if group else {}
    if kind == "listen":
        say("listen", peer, prefix=peer.key, **joined)
    elif kind == "neighbor":
        numbered = ":" in peer.key or peer.key.count(".") == 3
        if not numbered:
            settings.check_interface(peer.key)
        say("peer_group" if numbered else "peer_interface", group or peer, **joined)
    if remote := peer.given("remote_as"):
        say("remote_as", remote, asn=remote.key)
    if (local := peer.feature("local_as")) and (asn := local.one("asn")):
        say("local_as", asn, asn=asn.key)
    if peer.is_off:
        say("peer_shutdown", peer)
    elif shutdown := peer.one("shutdown"):
        say("peer_shutdown", shutdown, no="no" if shutdown.says_off else "")
    # An emptied mapping sets nothing.
    if (bfd := peer.one("bfd")) and bfd.statement.words[-1] != "bfd":
        say("peer_bfd", bfd, no="no" if bfd.is_off or (bfd.one("profile") and not bfd.given("profile")) else "")
    if password := peer.one("password"):
        say("peer_password", password, no="no" if password.statement.words[-1] in ("password", "none") else "")
    if variable := peer.one("variable"):
        say("peer_description", variable, text=variable.key)
    for family in peer.each("family"):
        _read_peer_family(partial(tell, _FAMILIES[family.key]), family)


def _read_peer_family(say: partial[None], family: ConfigNode) -> None:
    say("activate", family.one("state") or family, no="no" if family.is_off else "")
    if default := family.feature("default"):
        route_map = default.given("route_map")
        say("peer_default", default, more=f"route-map {names.model_policy(route_map.key)}" if route_map else "")
    if (communities := family.one("communities")) and communities.says_off:
        say("send_community", communities, kinds="extended")
    if limit := family.one("limit"):
        warns = any(not setting.says_off for setting in family.each("warning_only"))
        say("peer_limit", limit, limit=limit.key, no="no" if warns or not family.given("limit") else "")
    for policy in family.each("policy"):
        direction = policy.key.removesuffix("bound")
        for rule in ("route_map", "prefix_list"):
            if name := policy.given(rule):
                version = None if rule == "route_map" else 6 if family.key == "ipv6-unicast" else 4
                known_as = names.model_policy(name.key, version)
                say("peer_filter", name, direction=direction, kind=rule.replace("_", "-"), name=known_as)
