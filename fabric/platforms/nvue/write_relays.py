"""DHCP relays as NVUE's settings. The interfaces of a relay share most of them, so it is edited as a whole."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.model.ip import Ip
from fabric.platforms.base import RejectedCommand
from fabric.platforms.nvue import names
from fabric.platforms.nvue.config import Config
from fabric.platforms.nvue.dialect import NEW, Dialect
from fabric.platforms.nvue.text import Words

_SERVICES = {4: "dhcp-relay", 6: "dhcp-relay6"}
_GROUP_PREFIX = "fabctl-"
_L3_VNI_VLANS = names.RESERVED_VLANS[1]


class _Relay:
    """What the relay of one VRF and family does."""

    def __init__(self) -> None:
        self.servers_of: dict[str, set[Ip]] = defaultdict(set)
        self.vias: set[str | None] = set()

    @property
    def servers(self) -> set[Ip]:
        return set[Ip]().union(*self.servers_of.values())


def spell(relay: f.DhcpRelay) -> str:
    """Return a relay on one line, for a message."""
    start = f"nv set service {_SERVICES[relay.server.family]} {relay.server_vrf}"
    return f"{start}: {relay.interface} to the server {relay.server}" + (f", from {relay.via}" if relay.via else "")


def edit(config: Config, before: Facts, after: Facts, words: Dialect) -> None:
    """Edit the config's relays so that they state those of `after`. The other facts must have been written."""
    old, new = _relays(before), _relays(after)
    # The form goes by the config as it was: removing a relay may remove its only server group.
    relays = config.under("service", "dhcp-relay")
    grouped = words is NEW or any(config.has("service", "dhcp-relay", vrf, "server-group") for vrf in relays)
    for vrf, family in sorted(old.keys() | new.keys()):
        was, wanted = old[vrf, family], new[vrf, family]
        if (was.servers_of, was.vias) == (wanted.servers_of, wanted.vias):
            continue
        at = ("service", _SERVICES[family], vrf)
        if not wanted.servers_of:
            config.edit("unset", [at])
            continue
        _check(vrf, family, wanted, by_interface=grouped and family == 4)
        config.edit("unset", [(*at, *path) for path in _dropped(config, at, was, wanted)])
        settings = _settings(config, at, was, wanted, grouped)
        _set(config, [f"{' '.join(at)} {setting}" for setting in settings])
        config.edit("unset", list(_unused_groups(config, at)))
    _edit_ipv6_links(config, before, after, words)


def _relays(facts: Facts) -> dict[tuple[str, int], _Relay]:
    relays: dict[tuple[str, int], _Relay] = defaultdict(_Relay)
    for fact in facts:
        if isinstance(fact, f.DhcpRelay):
            relay = relays[fact.server_vrf, fact.server.family]
            relay.servers_of[fact.interface].add(fact.server)
            relay.vias.add(fact.via)
    return relays


def _set(config: Config, settings: Iterable[str]) -> None:
    config.edit("set", [tuple(setting.split()) for setting in settings])


def _check(vrf: str, family: int, relay: _Relay, by_interface: bool) -> None:
    """Refuse what one relay cannot do, as it would change where another interface's requests go."""
    start = f"service {_SERVICES[family]} {vrf}"
    if len(relay.vias) > 1:
        raise RejectedCommand(f"{start}: a VRF's relay sends from one interface", "remove the relay that is there")
    if not by_interface and any(servers != relay.servers for servers in relay.servers_of.values()):
        raise RejectedCommand(
            f"{start}: this relay sends the requests of all its interfaces to the same servers",
            f"give the same IPv{family} servers to every network that relays into VRF {vrf}",
        )


def _dropped(config: Config, at: Words, was: _Relay, wanted: _Relay) -> Iterator[Words]:
    """Yield the relay's settings that go, in whichever form it has them."""
    for name, servers in was.servers_of.items():
        if name not in wanted.servers_of:
            yield from _present(config, at, ("interface", name), ("interface", "downstream", name))
        if servers != wanted.servers_of.get(name) or was.vias != wanted.vias:
            yield from _present(config, at, ("downstream-interface", name))
    for server in map(str, was.servers - wanted.servers):
        yield from _present(config, at, ("server", server))
        for way in config.under(*at, "interface", "upstream"):
            yield from _present(config, at, ("interface", "upstream", way, "server-address", server))
    for via in filter(None, was.vias - wanted.vias):
        yield from _present(config, at, ("gateway-interface", via), ("interface", via), ("interface", "upstream", via))


def _present(config: Config, at: Words, *paths: Words) -> Iterator[Words]:
    return (path for path in paths if config.has(*at, *path))


def _settings(config: Config, at: Words, was: _Relay, wanted: _Relay, grouped: bool) -> Iterator[str]:
    vrf, via = at[-1], next(iter(wanted.vias))
    # A reply from another leaf comes in by the relay VLAN, or by the VRF's L3 VNI.
    upstream = list(filter(None, (via, _l3_vni_interface(config, vrf))))
    if at[1] == _SERVICES[6]:
        yield from (f"interface downstream {name}" for name in wanted.servers_of)
        yield from (f"interface upstream {name}" for name in upstream)
        if (was.servers, was.vias) != (wanted.servers, wanted.vias):
            yield f"interface upstream {vrf} server-address {_only_server(vrf, wanted)}"
        return
    if via:
        yield f"gateway-interface {via}"
    if not grouped:
        yield from (f"interface {name}" for name in (*wanted.servers_of, *upstream))
        yield from (f"server {server}" for server in wanted.servers)
        return
    for name, servers in wanted.servers_of.items():
        if not config.has(*at, "downstream-interface", name):
            group = _group_name(servers, via)
            yield f"downstream-interface {name} server-group-name {group}"
            yield from (f"server-group {group} server {server}" for server in servers)
            yield from (f"server-group {group} upstream-interface {way}" for way in upstream or [vrf])


def _only_server(vrf: str, relay: _Relay) -> Ip:
    """An upstream interface has one DHCPv6 server, and only the VRF's own device leads to wherever that is."""
    if len(relay.servers) > 1:
        raise RejectedCommand(
            f"service dhcp-relay6 {vrf}: NVUE relays to one DHCPv6 server in a VRF",
            "name one IPv6 server, which may be an anycast address of several",
        )
    return min(relay.servers)


def _group_name(servers: set[Ip], via: str | None) -> str:
    content = " ".join([*map(str, sorted(servers)), via or ""])
    return _GROUP_PREFIX + hashlib.sha256(content.encode()).hexdigest()[:8]


def _unused_groups(config: Config, at: Words) -> Iterator[Words]:
    used: set[str] = set()
    for name in config.under(*at, "downstream-interface"):
        used.update(config.under(*at, "downstream-interface", name, "server-group-name"))
    for group in config.under(*at, "server-group"):
        if group.startswith(_GROUP_PREFIX) and group not in used:
            yield *at, "server-group", group


def _l3_vni_interface(config: Config, vrf: str) -> str | None:
    """Return the VLAN interface of a VRF's L3 VNI. No setting shows the VLAN that NVUE picks, so one is set here."""
    vnis = config.under("vrf", vrf, "evpn", "vni")
    if not vnis:
        return None
    if pinned := [vlan for vlan in config.under("vrf", vrf, "evpn", "vlan") if vlan.isdigit()]:
        return f"vlan{pinned[0]}_l3"
    taken: set[str] = set()
    for other in config.under("vrf"):
        taken.update(config.under("vrf", other, "evpn", "vlan"))
    for bridge in config.under("bridge", "domain"):
        taken.update(config.under("bridge", "domain", bridge, "vlan"))
    # The search starts from the VNI, so that the switches of an MLAG pair come to the same VLAN.
    for step in range(len(_L3_VNI_VLANS)):
        vlan = str(_L3_VNI_VLANS[(int(vnis[0]) + step) % len(_L3_VNI_VLANS)])
        if vlan not in taken:
            _set(config, [f"vrf {vrf} evpn vlan {vlan}"])
            return f"vlan{vlan}_l3"
    raise RejectedCommand(
        f"VRF {vrf} relays DHCP, and VLANs 4000 to 4064 are all in use for L3 VNIs",
        f"give it a free VLAN with `nv set vrf {vrf} evpn vlan`",
    )


def _ipv6_clients(facts: Facts) -> set[tuple[str, str]]:
    relays = (fact for fact in facts if isinstance(fact, f.DhcpRelay) and fact.server.family == 6)
    return {(relay.interface, relay.server_vrf) for relay in relays}


def _edit_ipv6_links(config: Config, before: Facts, after: Facts, words: Dialect) -> None:
    """Tell the hosts of each link to ask for DHCPv6, and the relay which address names the link."""
    old, new = _ipv6_clients(before), _ipv6_clients(after)
    advertising = f"{words.ip(6)} neighbor-discovery router-advertisement"
    settings = (f"{advertising} {words.on}", f"{advertising} managed-config {words.yes}")
    for name, _ in old - new:
        config.edit("unset", [("interface", name, *setting.split()[:-1]) for setting in settings])
    for name, _ in new - old:
        _set(config, (f"interface {name} {setting}" for setting in settings))
    gateways_before, gateways = _gateways(before), _gateways(after)
    for name, vrf in new:
        if (name, vrf) in old and gateways_before[name] == gateways[name]:
            continue
        # VRR's addresses are on a device of their own, where the relay does not look.
        link = ("service", _SERVICES[6], vrf, "interface", "downstream", name, "link-address")
        if set(config.under(*link)).isdisjoint(gateways[name]):
            config.edit("unset", [link])
            config.edit("set", [(*link, address) for address in gateways[name][:1]])


def _gateways(facts: Facts) -> dict[str, list[str]]:
    gateways = defaultdict(list)
    for fact in facts:
        if isinstance(fact, f.Address) and (fact.kind, fact.address.family) == ("anycast", 6):
            gateways[fact.interface].append(str(fact.address))
    return gateways
