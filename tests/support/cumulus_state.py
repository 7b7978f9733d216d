"""What Cumulus Linux makes of a config, in the forms that NVIDIA's manuals and FRR print. It uses no fact."""

import ipaddress
import json
import re
from pathlib import Path

from fabric.platforms.nvue import config, text, twin

_ICMP_TYPES = {"echo-reply": 0, "dest-unreachable": 3, "echo-request": 8, "time-exceeded": 11}
_ICMP_TYPES |= {"router-solicitation": 133, "neighbor-solicitation": 135, "neighbor-advertisement": 136}
_ICMP_TYPES |= {"router-advertisement": 134}
_CONTAINERS = ("vni", "acl", "domain", "static", "address", "vlan", "rule", "import", "export")


def applied(before, commands):
    """NVUE keeps a mapping that has lost its last key, and prints it as a bare line."""
    after = twin.apply(before, commands)
    left = config.load(after)
    for statement in text.read("\n".join(commands)).statements:
        parent = statement.words[:-1]
        if statement.verb == "unset" and parent and parent[-1] in _CONTAINERS and not left.has(*parent):
            after += text.command("set", parent) + "\n"
    return after


def _all(pattern, settings):
    return re.findall(f"^nv set {pattern}$", settings, re.MULTILINE)


def _sessions(bgp, settings):
    peer = rf"{bgp} (?:neighbor|peer-group) (\S+)"
    rows = [f" neighbor {group} peer-group" for group in _all(rf"{bgp} peer-group (\S+) remote-as \S+", settings)]
    rows += [f" neighbor {name} remote-as {asn}" for name, asn in _all(rf"{peer} remote-as (\S+)", settings)]
    for prefix, group in _all(rf"{bgp} dynamic-neighbor listen-range (\S+) peer-group (\S+)", settings):
        rows.append(f" bgp listen range {prefix} peer-group {group}")
    for name, family, way, route_map in _all(
        rf"{peer} address-family (ipv\d)-unicast policy (in|out)bound route-map (\S+)", settings
    ):
        rows += [f" address-family {family} unicast", f"  neighbor {name} route-map {route_map} {way}"]
        rows.append(" exit-address-family")
    return rows


def frr_config(settings, sessions=True):
    asn = next(iter(_all(r"router bgp autonomous-system (\d+)", settings)))
    rows = ["Building configuration...", "", "frr defaults datacenter", "!"]
    vrfs = dict(_all(r"vrf (\S+) evpn vni (\d+)", settings))
    for vrf, vni in vrfs.items():
        rows += [f"vrf {vrf}", f" vni {vni}", "exit-vrf", "!"]
    rows += [f"router bgp {asn}", " neighbor swp49 password S3CRET", " address-family l2vpn evpn"]
    rows += ["  advertise-all-vni"] * bool(_all(r"evpn (?:enable on|state enabled)", settings))
    for vni, way, target in _all(r"evpn vni (\d+) route-target (\w+) (\S+)", settings):
        rows += [f"  vni {vni}", f"   route-target {way} {target}", "  exit-vni"]
    rows += [" exit-address-family", "exit", "!"]
    for vrf in vrfs:
        bgp = f"vrf {vrf} router bgp"
        rows.append(f"router bgp {asn} vrf {vrf}")
        for family, other in _all(rf"{bgp} address-family (ipv\d)-unicast route-import from-vrf list (\S+)", settings):
            rows += [f" address-family {family} unicast", f"  import vrf {other}", " exit-address-family"]
        for family, name in _all(
            rf"{bgp} address-family (ipv\d)-unicast route-import from-vrf route-map (\S+)", settings
        ):
            rows += [f" address-family {family} unicast", f"  import vrf route-map {name}", " exit-address-family"]
        rows += _sessions(bgp, settings) if sessions else []
        rows.append(" address-family l2vpn evpn")
        maps = dict(_all(rf"{bgp} address-family (ipv\d)-unicast route-export to-evpn( route-map \S+)", settings))
        exported = _all(rf"{bgp} address-family (ipv\d)-unicast route-export to-evpn \w+ (?:on|enabled)", settings)
        rows += [f"  advertise {family} unicast{maps.get(family, '')}" for family in exported]
        for way, target in _all(rf"{bgp} route-(\w+) \w+-evpn route-target (\S+:\d+)", settings):
            rows.append(f"  route-target {way} {target.replace('ANY', '*')}")
        rows += [" exit-address-family", "exit", "!"]
    return "\n".join([*rows, "end", ""])


def _match(settings):
    """One rule's conditions, as `iptables -S` prints them."""
    options = {"source-ip": "-s", "dest-ip": "-d", "protocol": "-p", "source-port": "--sport", "dest-port": "--dport"}
    words = []
    for *_, key, value in settings:
        if key in options and value != "ANY":
            words += [options[key], value.replace("icmpv6", "ipv6-icmp")]
        elif key.endswith("-type"):
            words += [f"--{key}", str(_ICMP_TYPES.get(value, value))]
        elif key == "flags":
            words += ["--tcp-flags", "ACK", "ACK"]
    return " ".join(words)


def iptables(settings, family):
    rows = ["-P PREROUTING ACCEPT", "-A INPUT -s 240.0.0.0/5 -i swp+ -j DROP"]
    for port, acl, direction in _all(r"interface (\S+) acl (\S+) (inbound|outbound)", settings):
        place = "PREROUTING -i" if direction == "inbound" else "POSTROUTING -o"
        if not _all(f"acl {acl} type ipv{family}", settings):
            continue
        for number, action in _all(rf"acl {acl} rule (\d+) action (\w+)", settings):
            match = _match(map(str.split, _all(f"acl {acl} rule {number} match ip (.*)", settings)))
            comment = f'-m comment --comment "rule_id:{number},acl_name:{acl},dir:{direction},interface_id:{port}"'
            rows.append(f"-A {place} {port} {comment} {match} -j {'DROP' if action == 'deny' else 'ACCEPT'}")
    return "\n".join([*rows, ""])


def route(protocol="connected", **hop):
    return {"protocol": protocol, "selected": True, "installed": True, "nexthops": [hop | {"active": True}]}


def routes(settings, family):
    """A switch's own routes: those of its gateways, its VRFs' devices and its management port."""
    own, default = ("127.0.0.0/8", "0.0.0.0/0") if family == 4 else ("::1/128", "::/0")
    tables = {vrf: {} for vrf in ("default", "mgmt", *_all(r"vrf (\S+)(?: .*)?", settings))}
    for vrf in tables.keys() - {"default"}:
        tables[vrf] = {own: [route(interfaceName=vrf)], default: [route("kernel", unreachable=True)]}
    vrf_of = dict(_all(r"interface (\S+) (?:ip )?vrf (\S+)", settings))
    for name, gateway, address in _all(r"interface (\S+) ip(?:v[46])? (vrr )?address (\S+/\d+)", settings):
        interface, device = ipaddress.ip_interface(address), name + "-v0" * bool(gateway)
        if interface.version == family:
            table = tables[vrf_of.get(name, "default")]
            table[str(interface.network)] = [route(interfaceName=device)]
            table.setdefault(str(ipaddress.ip_network(interface.ip)), [route("local", interfaceName=device)])
    if family == 4:
        tables["mgmt"]["198.51.100.0/24"] = [route(interfaceName="eth0")]
        tables["mgmt"][default].append(route("kernel", ip="198.51.100.1", interfaceName="eth0"))
        return tables
    for name, vrf in (vrf_of | {"eth0": "mgmt"}).items():
        for prefix in ("fe80::/64", "ff00::/8"):
            tables[vrf].setdefault(prefix, []).append(route(interfaceName=name))
    return tables


def show(settings):
    """The files of a snapshot, for a switch that runs all of its config."""
    settings = str(config.load(settings))
    return {
        "ip-route.json": json.dumps(routes(settings, 4)),
        "ipv6-route.json": json.dumps(routes(settings, 6)),
        "frr.conf": frr_config(settings),
        "iptables.txt": iptables(settings, 4),
        "ip6tables.txt": iptables(settings, 6),
    }


def write_revision(folder, settings):
    for file, content in ({"config": settings} | show(settings)).items():
        Path(folder, file).write_text(content)
