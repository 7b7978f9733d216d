"""The twin's kernel: it runs the `ip`, `bridge`, `sysctl` and `nft` commands that fabctl writes, as Linux would."""

import re
import shlex
from collections.abc import Callable, Collection

from fabric.model.device import Source
from fabric.model.ip import EVERYTHING, parse_address, parse_ip, parse_prefix
from fabric.model.text import parse_vlans
from fabric.platforms.linux import commands, names, nft, relays
from fabric.platforms.linux import state as s
from fabric.platforms.linux.state import NOWHERE, IpRule, KernelLink, KernelTableRoute, NextHop, State

_TUNING = re.compile(
    r"net/ipv[46]/conf/[\w.-]+/(?:accept_dad|accept_untracked_na|arp_accept|disable_ipv6|forwarding)=[01]"
)
_TABLES = {name: number for number, name in commands.TABLE_NAMES.items()}
_KINDS = ("vrf", "vlan", "bridge", "vxlan", "bond", "dummy")
_FILTERING = [shlex.split(command) for command in (commands.ADD_FILTER, commands.REMOVE_FILTER)]
# Plain words, of which the last may be in single quotes.
_SIMPLE = re.compile(r"""((?:[!#-&(-\[\]-~]++ )*+)(?:'([^']*+)'|([!#-&(-\[\]-~]++))""")


def _words(command: str) -> list[str]:
    """As `shlex.split`, which is slow on the long scripts of `nft`."""
    simple = _SIMPLE.fullmatch(command)
    return [*simple[1].split(), simple[3] or simple[2]] if simple else shlex.split(command)


def run(state: State, command: str, source: Source = NOWHERE) -> None:
    """Apply one command to the state. It raises ValueError if it would fail, or is not one that the twin knows."""
    words = _words(command)
    if words in _FILTERING:
        state.filtered = words[1] != "delete"
        return
    if relays.run(state, words, source):
        return
    match words:
        case ["nft", script]:
            port, table = nft.read_command(script, source)
            state.tables[_port(state, port).name] = table
        case ["nft", "delete", "table", "netdev", name] if name.removeprefix(nft.PREFIX) in state.tables:
            del state.tables[name.removeprefix(nft.PREFIX)]
        case ["ip", "link", "add", "name", name, *rest]:
            _create(state, name, rest, source)
        case ["ip", "link", "del", "dev", name]:
            _delete(state, _link(state, name))
        case ["ip", "link", "set", "dev", name, *rest]:
            _set(state, _port(state, name), rest)
        case ["ip", "address", "add" | "del" as verb, address, "dev", name, *rest] if rest in ([], ["nodad"]):
            _change(_link(state, name).addresses, verb, parse_address(address), source)
        case ["ip", "address", "flush", "dev", name]:
            _link(state, name).addresses.clear()
        case ["bridge", "vlan", "add" | "del" as verb, "dev", name, "vid", vlans, *flags]:
            _vlans(state, _link(state, name), verb, parse_vlans(vlans), set(flags), source)
        case ["bridge", "link", "set", "dev", name, "learning", "off"]:
            _link(state, name)
        case ["ip", "-4" | "-6" as family, "route", "add" | "replace" | "del" as verb, *rest]:
            _change(state.routes, verb, _route(state, int(family[1]), rest), source)
        case ["ip", "-4" | "-6" as family, "rule", "add" | "del" as verb, "pref", priority, *rest]:
            _change(state.rules, verb, IpRule(int(family[1]), int(priority), _looked_up(rest)), source)
        case ["sysctl", "-qw" | "-w", setting] if setting.partition("=")[0] in s.SYSCTLS:
            key, _, value = setting.partition("=")
            state.sysctls[key] = int(value), source
        case ["sysctl", "-qew", *settings] if all(map(_TUNING.fullmatch, settings)):
            pass
        case _:
            raise ValueError("not a command that fabctl knows")


def _link(state: State, name: str) -> KernelLink:
    if name not in state.links:
        raise ValueError(f"there is no device {name}")
    return state.links[name]


def _port(state: State, name: str) -> KernelLink:
    """A twin gets a port when it is first configured."""
    if name not in state.links and (port := names.port(name)) and port.kind == "port":
        state.links[name] = KernelLink(name, up=False)
    return _link(state, name)


def _change(held: dict[s.AnyKey, Source], verb: str, key: s.AnyKey, source: Source) -> None:
    if verb != "replace" and (key in held) == (verb == "add"):
        raise ValueError("it exists already" if verb == "add" else "it does not exist")
    if verb == "del":
        del held[key]
    else:
        held[key] = source


def _options(words: list[str], valued: Collection[str], flags: Collection[str] = ()) -> dict[str, str]:
    found, rest = {}, iter(words)
    for word in rest:
        value = None
        if word in valued:
            value = next(rest, None)
        elif word in flags:
            value = ""
        if value is None:
            raise ValueError(f"{word!r} is not known here, or lacks its value")
        found[word] = value
    return found


def _create(state: State, name: str, words: list[str], source: Source) -> None:
    valued = ("link", "address", "mtu", "type", "table", "id", "vlan_filtering", "local", "remote", "dstport")
    given = _options(words, valued, ("nolearning", "gbp"))
    if name in state.links or not re.fullmatch(rf"[\w.-]{{1,{names.LONGEST}}}", name):
        raise ValueError(f"the name is taken, or is not one of at most {names.LONGEST} plain characters")
    if given.get("type") not in _KINDS:
        raise ValueError("not a kind of device that fabctl makes")
    link = KernelLink(name, source, given["type"], up=False, mac=given.get("address"))
    link.parent = _link(state, given["link"]).name if "link" in given else None
    link.mtu = int(given.get("mtu", s.DEFAULT_MTU))
    if link.kind in ("vrf", "vlan", "vxlan"):
        link.number = int(given.get("table" if link.kind == "vrf" else "id", ""))
        if any((other.number, other.parent) == (link.number, link.parent) for other in state.of_kind(link.kind)):
            raise ValueError(f"another {link.kind} device has the number {link.number}")
    if link.kind == "vxlan":
        link.local = parse_ip(given["local"]) if "local" in given else None
        if "remote" in given:
            link.floods.append(parse_ip(given["remote"]))
        if "nolearning" not in given:
            link.floods.append(None)
        link.gbp = "gbp" in given
        if given.get("dstport") != str(commands.udp_port(link)):
            raise ValueError("not the UDP port of such a tunnel")
    if given.get("vlan_filtering") == "1":
        if other := next((bridge for bridge in state.of_kind("bridge") if bridge.vlan_aware), None):
            raise ValueError(f"{other.name} is a VLAN-aware bridge already, and ifupdown2 allows one")
        link.vlan_aware, link.pvid, link.vlans = True, 1, {1: True}
    state.links[name] = link


def _delete(state: State, link: KernelLink) -> None:
    if link.kind in ("port", "loopback"):
        raise ValueError("a port cannot be deleted")
    del state.links[link.name]
    _forget_routes(state, lambda hop: hop.device == link.name)
    for member in state.members(link.name):
        _enslave(state, member, None)
    for child in [other for other in state.links.values() if other.parent == link.name]:
        _delete(state, child)


def _set(state: State, link: KernelLink, words: list[str]) -> None:
    match words:
        case ["up"]:
            link.up = True
        case ["down"]:
            _reset(state, link)
            link.up = False
        case ["nomaster"]:
            _enslave(state, link, None)
        case ["master", master]:
            _enslave(state, link, _link(state, master))
        case ["mtu", size]:
            _set_mtu(state, link, int(size))
        case ["group", group] if group in ("default", str(commands.TAGS_ONLY_GROUP)):
            link.tags_only = group != "default"
        case ["address", mac]:
            link.mac = mac
        case _:
            raise ValueError("not a setting that fabctl knows")


def _set_mtu(state: State, link: KernelLink, size: int) -> None:
    """A subinterface's MTU is at most its port's, and a bond gives its own to its members."""
    parent = state.links.get(link.parent or "")
    if link.kind == "vlan" and parent and parent.kind != "bridge" and size > parent.mtu:
        raise ValueError(f"the MTU of {parent.name} is only {parent.mtu}")
    link.mtu = size
    if link.kind in ("port", "bond"):
        for other in state.links.values():
            if other.master == link.name or (other.kind == "vlan" and other.parent == link.name and other.mtu > size):
                other.mtu = size


def _reset(state: State, link: KernelLink) -> None:
    """A link that goes down loses its IPv6 addresses and its routes."""
    if link.up:
        link.addresses = {key: source for key, source in link.addresses.items() if key[0].family == 4}
        _forget_routes(state, lambda hop: hop.device == link.name)


def _forget_routes(state: State, through: Callable[[NextHop], bool]) -> None:
    state.routes = {route: source for route, source in state.routes.items() if not any(map(through, route.hops))}


def _enslave(state: State, link: KernelLink, master: KernelLink | None) -> None:
    if master and master.kind not in ("vrf", "bridge", "bond"):
        raise ValueError(f"{master.name} takes no members")
    old = state.links.get(link.master or "")
    if old is master and master:
        return
    # A change of VRF takes the link down and up again.
    if "vrf" in (old and old.kind, master and master.kind):
        _reset(state, link)
    link.master = master.name if master else None
    if link.kind != "bridge":
        link.pvid, link.vlans = (1, {1: True}) if master and master.vlan_aware else (None, {})


def _vlans(state: State, link: KernelLink, verb: str, vlans: frozenset[int], flags: set[str], source: Source) -> None:
    bridge = link if "self" in flags else state.links.get(link.master or "")
    if bridge is None or not bridge.vlan_aware or flags - {"self", "pvid", "untagged"}:
        raise ValueError(f"{link.name} is in no VLAN-aware bridge, or a flag is not known")
    for vlan in vlans:
        if link.pvid == vlan:
            link.pvid = None
        if verb == "del":
            link.vlans.pop(vlan, None)
        else:
            link.vlans[vlan] = "untagged" in flags
            if "pvid" in flags:
                link.pvid = vlan
    if verb == "add" and source is not NOWHERE:
        link.vlan_source = source


def _route(state: State, family: int, words: list[str]) -> KernelTableRoute:
    kind = words.pop(0) if words and words[0] in (*s.DISCARDING, "throw") else "unicast"
    if not words:
        raise ValueError("the route has no destination")
    prefix = EVERYTHING[family] if words[0] == "default" else parse_prefix(words[0])
    head, *more = " ".join(word for word in words[1:] if word != "inet6").split("nexthop ")
    given = _options(head.split(), ("table", "vrf", "metric", "via", "dev"), ("onlink",))
    paths = [_options(path.split(), ("via", "dev"), ("onlink",)) for path in more] or [given]
    hops = tuple(_next_hop(state, path) for path in paths) if kind == "unicast" else ()
    vrf = _link(state, given["vrf"]) if "vrf" in given else None
    if prefix.family != family or (vrf and vrf.kind != "vrf"):
        raise ValueError("a destination of the other family, or a device that is no VRF")
    table = str(vrf.number) if vrf else _table(given.get("table", s.MAIN))
    return KernelTableRoute(prefix, table, kind, int(given.get("metric", 0 if family == 4 else 1024)), hops)


def _next_hop(state: State, path: dict[str, str]) -> NextHop:
    device = _link(state, path.get("dev", ""))
    gateway = parse_ip(path["via"]) if "via" in path else None
    return NextHop(device.name, gateway, "onlink" in path)


def _table(word: str) -> str:
    return _TABLES.get(word) or str(int(word))


def _looked_up(words: list[str]) -> str:
    match words:
        case [s.VRFS]:
            return s.VRFS
        case ["table" | "lookup", table] if _table(table) in s.UNDERLAY_TABLES:
            return _table(table)
    raise ValueError("not one of the usual rules")
