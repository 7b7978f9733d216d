"""VLANs and their L2 VNIs, L3 VNIs, the VTEP, route targets, MLAG and SPAN sessions."""

from fabric.model import facts as f
from fabric.model.ip import BITS, FAMILIES, parse_ip
from fabric.model.text import canonical_target, parse_asn, parse_numbers
from fabric.platforms.common import frr
from fabric.platforms.common.bgp import WAYS
from fabric.platforms.common.switching import MAX_VNI
from fabric.platforms.nvue import names
from fabric.platforms.nvue.nodes import ConfigNode, Settings
from fabric.platforms.nvue.parse_vrfs import asn_of, bgp_of

_UNKNOWN_AS = "The AS number comes from the switch's MAC address, so its automatic route targets are not known."


def read(settings: Settings, bridge: ConfigNode | None) -> None:
    """Add the facts of the overlay. `bridge` is the one that is modelled, and the interfaces must have been read."""
    root = settings.root
    vlans = [vlan for vlan in bridge.each("vlan") if vlan.key != "all"] if bridge else []
    if bridge:
        # The bridge has VLAN 1 until it is given others.
        if not vlans:
            settings.add(f.Vlan(1), settings.device.absence("a bridge has VLAN 1 by default"))
        for vlan in bridge.each("vlan"):
            with settings.reading(vlan):
                _read_vlan(settings, vlan, int(bridge.value("offset") or 0))
    tables: set[str] = set()
    for vrf in root.each("vrf"):
        with settings.reading(vrf):
            _read_l3_vni(settings, vrf, {vlan.key for vlan in vlans})
        if table := vrf.given("table"):
            # Two VRFs on one table are one.
            if table.key in tables or int(table.key) < 256:
                settings.doubt(table)
            tables.add(table.key)
    for rule, read_one in (("vxlan", _read_vtep), ("mlag", _read_mlag), ("session", _read_mirror)):
        for node in root.features(rule):
            with settings.reading(node):
                read_one(settings, node)


def _read_vlan(settings: Settings, vlan: ConfigNode, offset: int) -> None:
    number = int(vlan.key)
    settings.state(f.Vlan(number), vlan)
    if (mapping := vlan.one("vni")) is None:
        return
    vni = parse_numbers(str(number + offset) if mapping.key == "auto" else mapping.key, MAX_VNI)[0]
    evpn = settings.root.feature("evpn")
    instance = evpn.children.get("vni", {}).get(str(vni)) if evpn else None
    settings.state(f.VlanVni(number, vni), mapping, instance)
    _read_flooding(settings, mapping, number)
    if evpn:
        default = settings.root.children.get("vrf", {}).get(f.DEFAULT_VRF)
        _read_targets(settings, f.Subject("vlan", vlan.key), instance, mapping, vni, [default])


def _read_l3_vni(settings: Settings, vrf: ConfigNode, vlans: set[str]) -> None:
    root, evpn, bgp = settings.root, vrf.feature("evpn"), bgp_of(settings, vrf)
    mapping, subject = evpn and evpn.one("vni"), f.Subject("vrf", vrf.key)
    vni = parse_numbers(mapping.key, MAX_VNI)[0] if mapping else None
    default = root.children["vrf"].get(f.DEFAULT_VRF)
    _read_targets(settings, subject, bgp, mapping, vni, [vrf, default])
    if evpn is None or mapping is None or vni is None:
        return
    settings.add(f.VrfVni(vrf.key, vni), settings.cite(mapping))
    settings.paths[f.VrfVni(vrf.key, vni)].append(evpn.path)
    # The hosts of that VLAN would be inside the VRF's tunnel.
    if (vlan := evpn.given("vlan")) and vlan.key in vlans:
        settings.doubt(vlan)
    exporting = [family for family in bgp.features("family") if family.feature("to_evpn")] if bgp else []
    if not root.feature("evpn") or len(exporting) < len(FAMILIES):
        lacking = f"VRF {vrf.key} does not export both families to EVPN"
        settings.add(f.Incomplete(vrf.key), settings.device.absence(lacking))


def _read_targets(
    settings: Settings,
    subject: f.Subject,
    owner: ConfigNode | None,
    mapping: ConfigNode | None,
    vni: int | None,
    vrfs: list[ConfigNode | None],
) -> None:
    """Add the route distinguisher and the route targets of a VLAN or a VRF.

    A written route target replaces the automatic one, unless `auto` stands beside it.
    """
    if rd := owner and owner.given("rd"):
        settings.state(f.RouteDistinguisher(subject, canonical_target(rd.key)), rd)
    elif vni:
        settings.imply(f.RouteDistinguisher(subject, frr.AUTOMATIC), mapping)
    asns = [asn_of(settings, vrf) for vrf in vrfs]
    known = [parse_asn(asn) for asn in asns if asn and asn[0].isdigit()]
    for direction in WAYS["both"]:
        written: list[ConfigNode | None] = []
        if owner:
            written += owner.each("import" if direction == "in" else "export", "both")
        for node in written or [None]:
            word = node.key.replace("ANY:", "*:") if node else frr.AUTOMATIC
            values = [] if word == frr.AUTOMATIC else frr.written_targets(direction, word)
            # FRR takes a VLAN's import that equals its automatic one for that.
            same = (
                direction == "in"
                and subject.kind == "vlan"
                and vni
                and word in frr.automatic_targets("out", vni, known)
            )
            if vni and (word == frr.AUTOMATIC or same):
                values += frr.automatic_targets(direction, vni, known)
                if direction == "out" and "leaf" in asns:
                    settings.imply(f.Caveat(_UNKNOWN_AS, True, "write the route targets, or the AS number"), mapping)
            for value in values:
                settings.state(f.RouteTarget(subject, direction, value), node, also=[] if node else [mapping])


def _read_flooding(settings: Settings, node: ConfigNode, vlan: int) -> None:
    for vtep in node.each("replicate"):
        if vtep.key != "evpn":
            settings.state(f.Flood(vlan, parse_ip(vtep.key)), vtep)
    if group := node.given("multicast"):
        settings.state(f.Flood(vlan, parse_ip(group.key)), group)


def _read_vtep(settings: Settings, vxlan: ConfigNode) -> None:
    _read_flooding(settings, vxlan, f.EVERY_VLAN)
    for node in filter(None, (vxlan.given("source"), vxlan.given("shared"))):
        address = parse_ip(node.key)
        own = f.Address(names.LOOPBACK, address, BITS[address.family])
        if own not in settings.device.facts:
            settings.imply(f.Address(own.interface, address, own.length, "anycast"), node)
    if f.Interface(names.LOOPBACK, "loopback") in settings.device.facts:
        settings.imply(f.VtepSource(names.LOOPBACK), vxlan.one("source") or vxlan)


def _read_mlag(settings: Settings, mlag: ConfigNode) -> None:
    """Add the MLAG pair. Peers talk over link-local addresses, so their shared VTEP or the backup names them."""
    shared = next((vxlan.given("shared") for vxlan in settings.root.each("vxlan")), None)
    if (peer := shared or mlag.one("backup")) is None:
        return
    domain = shared.key if shared else (mlag.value("mac") or "").lower()
    settings.imply(f.Mlag(domain, names.LOOPBACK, parse_ip(peer.key), names.PEER_LINK), mlag, peer)


def _read_mirror(settings: Settings, session: ConfigNode) -> None:
    for span in session.features("span"):
        for port in span.each("source"):
            settings.check_interface(port.key)
            settings.state(f.Mirror(port.key, session.key, "source"), port)
        for port in span.each("destination"):
            if port.key != "cpu":
                settings.state(f.Mirror(port.key, session.key, "destination"), port)
