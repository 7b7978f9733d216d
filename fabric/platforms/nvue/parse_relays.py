"""DHCP relays. One runs in its servers' VRF, and takes requests from each interface that it lists, in any VRF."""

from collections.abc import Iterator
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.model.ip import parse_ip
from fabric.platforms.common.dhcp_relay import ACROSS_VRFS
from fabric.platforms.nvue import names
from fabric.platforms.nvue.nodes import ConfigNode, Settings

_THE_OPERATORS = {f.DEFAULT_VRF, names.MANAGEMENT_VRF}


class _Relayed(NamedTuple):
    """The settings by which one interface relays to one server."""

    port: ConfigNode
    server: ConfigNode
    via: str | None


def crossing(facts: Facts) -> bool:
    """Return whether any of these facts relays from one VRF into another."""
    vrfs = {fact.interface: fact.vrf for fact in facts if isinstance(fact, f.InVrf)}
    relays = (fact for fact in facts if isinstance(fact, f.DhcpRelay))
    return any(_are_apart(relay.server_vrf, vrfs.get(relay.interface, f.DEFAULT_VRF)) for relay in relays)


def _are_apart(vrf: str, other: str | None) -> bool:
    return vrf != other and {vrf, other} != _THE_OPERATORS


def read(settings: Settings, vrfs: dict[str, str | None]) -> None:
    """Add each relay, and a caveat where one spans VRFs. `vrfs` has the VRF of each interface that routes."""
    routing = {fact.interface for fact in settings.device.facts if isinstance(fact, f.Interface)}
    routing = {name for name in routing if vrfs.get(name)}
    for rule, pairs in (("relay", _of_ipv4), ("relay6", _of_ipv6)):
        for relay in settings.root.each(rule):
            stated = set()
            for port, server, via in pairs(relay):
                if port.key not in routing or port.key == via:
                    continue
                with settings.reading(server):
                    settings.imply(f.DhcpRelay(port.key, parse_ip(server.key), relay.key, via), port, server)
                    stated.add(port)
                    if _are_apart(relay.key, vrfs[port.key]):
                        settings.imply(ACROSS_VRFS, port)
            _check_other_interfaces(settings, relay, vrfs, stated)


def _of_ipv4(relay: ConfigNode) -> Iterator[_Relayed]:
    """Up to 5.13 every interface relays to every server. From 5.14 on, each names a group of servers."""
    gateway = relay.one("gateway")
    via = gateway.key if gateway else None
    for port in relay.each("interface"):
        yield from (_Relayed(port, server, via) for server in relay.each("server"))
    for port in relay.each("downstream"):
        if group := relay.children.get("group", {}).get(port.value("group") or ""):
            yield from (_Relayed(port, server, via) for server in group.each("server"))


def _of_ipv6(relay: ConfigNode) -> Iterator[_Relayed]:
    """A server is named on an upstream interface, or on the VRF's own device, which leaves the way to the routes."""
    upstream = relay.each("upstream")
    links = [port.key for port in upstream if port.key != relay.key and not names.L3_VNI_INTERFACE.fullmatch(port.key)]
    only_link = links[0] if len(links) == 1 else None
    for way in upstream:
        via = way.key if way.key in links else only_link
        for server in way.each("server", "address"):
            yield from (_Relayed(port, server, via) for port in relay.each("downstream"))


def _check_other_interfaces(
    settings: Settings, relay: ConfigNode, vrfs: dict[str, str | None], stated: set[ConfigNode]
) -> None:
    """Add a caveat for each interface outside the relay's VRF that no fact covers, such as a port of the bridge."""
    ports = relay.each("interface", "downstream", "upstream", "gateway")
    for group in relay.each("group"):
        ports += group.each("upstream")
    own_vni = _guess_own_vni(settings, relay.key, {port.key for port in ports} - vrfs.keys())
    for port in ports:
        # VRR's device has the name of its VLAN interface, and a suffix.
        name = port.key.removesuffix("-v0")
        is_down = name not in vrfs and names.SWITCH_PORT.fullmatch(name)
        if port in stated or is_down or name == own_vni or not _are_apart(relay.key, vrfs.get(name)):
            continue
        message = f"The DHCP relay of VRF {relay.key} also serves {name}, which is not in that VRF."
        settings.imply(f.Caveat(message, True, "give each VRF a relay of its own interfaces"), port)


def _guess_own_vni(settings: Settings, vrf: str, unknown: set[str]) -> str | None:
    """Return the VLAN interface of the VRF's L3 VNI, if the relay's unknown interfaces tell which it is.

    No setting shows the VLAN that NVUE picks for a VNI. A relay must list its own, so a single one is that.
    """
    node = settings.root.children.get("vrf", {}).get(vrf)
    evpn = node.feature("evpn") if node else None
    candidates = [name for name in unknown if names.L3_VNI_INTERFACE.fullmatch(name)]
    return candidates[0] if evpn and not evpn.value("vlan") and len(candidates) == 1 else None
