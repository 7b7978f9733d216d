"""What a stanza says beyond its device: shared addresses, routes, and MLAG or multihoming."""

import re

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import BITS, EVERYTHING, parse_ip, parse_prefix
from fabric.platforms.common.reader import Reader
from fabric.platforms.ifupdown.boot import address_of, understanding
from fabric.platforms.ifupdown.stanzas import Attribute, Stanza, Stanzas
from fabric.platforms.linux.links import Links
from fabric.platforms.linux.state import DISCARDING

_ROUTE_OPTIONS = {"via", "dev", "vrf", "table", "metric", "src", "proto", "mtu"}


def add(reader: Reader, stanzas: Stanzas, links: Links) -> None:
    """Add these facts for every interface."""
    for name, stanza in stanzas.by_name.items():
        if name not in links.links:
            for route in stanza.routes:
                reader.refuse(route.source)
            continue
        _add_addresses(reader, stanza)
        _add_routes(reader, stanza, links)
        if (number := stanza.one("clag-id")) and number.value != "0":
            reader.add(f.SharedBond(name, number.value, mlag=True), number.source)
        # Only the older ifupdown acts on this, so it must agree with the bond's own list.
        if (bond := stanza.one("bond-master")) and bond.value != links.links[name].master:
            reader.refuse(bond.source)
        if (peer := stanza.one("clagd-peer-ip")) and stanza.says("clagd-enable") is not False:
            with understanding(reader, peer.source):
                _add_mlag(reader, stanzas, stanza, peer, links.links[name].parent or name)


def _add_addresses(reader: Reader, stanza: Stanza) -> None:
    name = stanza.name
    for value, source in stanza.each("address-virtual", "vrrp"):
        with understanding(reader, source):
            # The MAC address or the group comes first.
            for word in value.split()[1:]:
                reader.add(f.Address(name, *address_of(word), "anycast"), source)
    for value, source in stanza.each("clagd-vxlan-anycast-ip"):
        with understanding(reader, source):
            address = parse_ip(value)
            reader.add(f.Address(name, address, BITS[address.family], "anycast"), source)
    for family, source in stanza.learned.items():
        reader.add(f.LearnedAddress(name, family), source)
    for value, source in stanza.each("autoconf", "accept-ra"):
        if value not in ("0", "no", "off"):
            reader.add(f.LearnedAddress(name, 6), source)
    for value, source in stanza.each("ip-forward", "ip6-forward"):
        # The switch's own addresses still answer there, so the interface is taken to route.
        if value in ("0", "no", "off"):
            reader.add(f.NotForwarding(name), source)


def _add_routes(reader: Reader, stanza: Stanza, links: Links) -> None:
    vrf = links.vrf_of(stanza.name)
    for value, source in stanza.each("gateway"):
        with understanding(reader, source):
            gateway = parse_ip(value)
            reader.add(f.StaticRoute(vrf, EVERYTHING[gateway.family], gateway, stanza.name, tracked=True), source)
    for value, source in stanza.routes:
        with understanding(reader, source):
            route = _route(value.split(), links)
            # In any other stanza, the command may run before the VRF is there, or never.
            if route.discards and not (stanza.automatic and route.vrf == vrf and links.links[stanza.name].up):
                raise ValueError("a guard that may not be in place")
            reader.add(route, source)


def _route(words: list[str], links: Links) -> f.StaticRoute:
    """Read what follows `ip route add`. The command may fail, so the route hides no other, as a tracked one."""
    is_ipv6 = words[0] == "-6" or any(":" in word for word in words)
    words = [word for word in words if word not in ("-6", "onlink")]
    # `ip` takes the table before the destination too.
    if words[:1] in (["vrf"], ["table"]):
        words = words[2:] + words[:2]
    discards = bool(words) and words[0] in DISCARDING
    destination, *rest = words[1:] if discards else words
    options = dict(zip(rest[::2], rest[1::2], strict=True))
    prefix = EVERYTHING[6 if is_ipv6 else 4] if destination == "default" else parse_prefix(destination)
    if options.keys() - _ROUTE_OPTIONS or 2 * len(options) < len(rest) or {"vrf", "table"} <= options.keys():
        raise ValueError("an option that is not modelled")
    if not 0 <= int(options.get("metric", 0)) < 2**32 or (discards and options.keys() - {"vrf", "table", "metric"}):
        raise ValueError("`ip` may refuse it")
    vrf, device = options.get("vrf") or options.get("table") or f.DEFAULT_VRF, options.get("dev")
    if options.keys() & {"vrf", "table"} and (vrf not in links.links or links.links[vrf].kind != "vrf"):
        raise ValueError("a table that is not named after a VRF")
    if (device and device not in links.links) or not (discards or device or "via" in options):
        raise ValueError("no way out that is known")
    egress = links.vrf_of(device) if device else vrf
    if device and links.links[device].kind == "vrf":
        device = None
    gateway = parse_ip(options["via"]) if "via" in options else None
    route = f.StaticRoute(vrf, prefix, gateway, device, None if egress == vrf else egress, tracked=True)
    if route.discards != discards:
        raise ValueError("a route into its own VRF")
    return route


def _add_mlag(reader: Reader, stanzas: Stanzas, stanza: Stanza, peer: Attribute, peer_link: str) -> None:
    """Peers that talk over link-local addresses are known by their shared VTEP, or else by the backup address."""
    mac, backup = stanza.one("clagd-sys-mac"), stanza.one("clagd-backup-ip")
    shared = stanzas.by_name.get("lo", Stanza("lo")).one("clagd-vxlan-anycast-ip")
    if mac is None:
        raise ValueError("clagd does not start without a MAC address")
    local, address = stanza.name, peer
    if peer.value == "linklocal":
        if (named := shared or backup) is None:
            return
        local, address = "eth0" if " vrf " in named.value else "lo", named
    mlag = f.Mlag(mac.value.lower(), local, parse_ip(address.value.split()[0]), peer_link)
    reader.add(mlag, *dict.fromkeys((peer.source, mac.source, address.source)))


def add_segment(reader: Reader, bond: str, identifier: str, mac: str | None, source: Source) -> None:
    """Add an EVPN Ethernet segment, whose identifier is written out, or made of a number and a MAC address."""
    if identifier.isdecimal() and len(identifier) < 9:
        if mac is None:
            return
        identifier = f"03{mac}{int(identifier):06x}"
    digits = re.sub(r"[^0-9a-f]", "", identifier.lower())
    reader.add(f.SharedBond(bond, ":".join(re.findall(".{1,4}", digits)), mlag=False), source)
