"""What runs on the device, which can differ from NVUE's config: routes, ports, FRR's config and ACLs."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from fabric.model import facts as f
from fabric.model.device import Device, Gap, LiveRoute, Source
from fabric.model.text import format_numbers
from fabric.platforms.common import installed_acls
from fabric.platforms.common.reader import MALFORMED, why_malformed
from fabric.platforms.nvue import live_acls, live_frr, live_routes, names

_RIBS = {4: "ip-route.json", 6: "ipv6-route.json"}
_RULES = {4: "iptables.txt", 6: "ip6tables.txt"}
_VNIS, _LINKS, _VLANS, _FRR, _OFFLOAD = "vrf-vni.json", "link.json", "bridge-vlan.json", "frr.conf", "nl2doca.txt"
COMMANDS = {
    _RIBS[4]: "vtysh -c 'show ip route vrf all json'",
    _RIBS[6]: "vtysh -c 'show ipv6 route vrf all json'",
    _VNIS: "vtysh -c 'show vrf vni json'",
    _FRR: "vtysh -c 'show running-config'",
    _LINKS: "ip -j link",
    _VLANS: "bridge -j vlan",
    # A table that cannot be listed has no rule, which shows if the config has one.
    _RULES[4]: "for table in mangle filter; do iptables -w -t $table -S || true; done",
    _RULES[6]: "for table in mangle filter; do ip6tables -w -t $table -S || true; done",
}
# supervisorctl exits with 3 for a service that does not run.
DPU_COMMANDS = COMMANDS | {_OFFLOAD: "supervisorctl status nl2doca 2>&1 || true"}


def without_free_text(show: Mapping[str, str]) -> dict[str, str]:
    """Cut the `show` files down to the lines that are compared, as only those may go into a snapshot."""
    filters = {_FRR: live_frr.compared_lines} | dict.fromkeys(_RULES.values(), live_acls.compared_lines)
    return {file: filters[file](text) if file in filters else text for file, text in show.items()}


def read(device: Device, show: Mapping[str, str]) -> None:
    """Add the RIBs to the device, and report what runs otherwise than the config says.

    A difference in an ACL goes to `uninstalled`, and any other to `unparsed`.
    """
    file = ""

    def source(text: str) -> Source:
        return Source(device.name, f"show/{device.name}/{file}", None, text)

    if not show:
        return
    try:
        file = _VNIS
        reader = live_routes.RouteReader(device, show.get(file, ""))
        routes: list[LiveRoute] = []
        for family, file in _RIBS.items():
            if file in show:
                routes += reader.read(show[file], family, source(""))
                device.live.add(family)
        device.routes += live_routes.without_management(device, routes)
        for file, text in show.items():
            device.unparsed += map(source, _differences(device, file, text))
        for family, file in _RULES.items():
            if file in show:
                device.acls_read.add(family)
                device.uninstalled += map(source, live_acls.differences(device, show[file], family))
            else:
                device.uninstalled += map(source, installed_acls.unlisted(device, family))
    except MALFORMED as error:
        device.gaps.append(Gap("its live state cannot be read", source(why_malformed(error))))


def _differences(device: Device, file: str, text: str) -> Iterator[str]:
    if file == _LINKS:
        yield from _misplaced(device, json.loads(text))
    elif file == _VLANS:
        yield from _in_other_vlans(device, json.loads(text))
    elif file == _FRR:
        yield from live_frr.differences(device, text)
    elif file == _OFFLOAD and text.split()[:2] != ["nl2doca", "RUNNING"]:
        yield "nl2doca is not running, so the DPU's hardware may forward by an older config"


def _misplaced(device: Device, links: list[dict[str, Any]]) -> Iterator[str]:
    """Describe each port and VLAN interface that is up, and is not where the config puts it."""
    kinds = {fact.interface: fact.kind for fact in device.facts if isinstance(fact, f.Interface)}
    masters = {fact.interface: fact.vrf for fact in device.facts if isinstance(fact, f.InVrf)}
    masters |= {fact.interface: fact.bond for fact in device.facts if isinstance(fact, f.BondMember)}
    masters |= {fact.interface: names.DEAD_END for fact in device.facts if isinstance(fact, f.TagsOnly)}
    bridged = {fact.interface for fact in device.facts if isinstance(fact, f.Switchport)}
    others = {None, *masters.values(), *(fact.vrf for fact in device.facts if isinstance(fact, f.Vrf))}
    bridges = {link.get("master") for link in links if link["ifname"] in bridged} - others
    gateways = live_routes.vrr_parents(device)
    for link in links:
        if "UP" not in link["flags"]:
            continue
        name, master = link["ifname"], link.get("master")
        astray = master in others if name in bridged else master != masters.get(name)
        idle = name not in kinds and (names.SWITCH_PORT.fullmatch(name) or names.DPU_PORT.fullmatch(name))
        if f.Shutdown(name) in device.facts or idle:
            yield f"{name} is up, and the config has it down"
        elif name in gateways:
            if master != (vrf := masters.get(gateways[name])):
                yield f"{name} is in {master or 'the default VRF'}, and the config has it in {vrf or 'the default VRF'}"
        elif name not in kinds:
            # NVUE names its own bridges, tunnels and VRR devices. None of those sits on a port.
            if kinds.get(link.get("link") or "") in ("port", "bond"):
                yield f"{name} is on {link['link']}, and the config has no such interface"
            elif master in bridges and (link.get("link") or "link_index" in link):
                yield f"{name} joins {master} to another device, and the config has no such interface"
        elif kinds[name] not in ("loopback", "management") and astray:
            wanted = "the bridge" if name in bridged else masters.get(name, "the default VRF")
            yield f"{name} is in {master or 'the default VRF'}, and the config has it in {wanted}"


def _in_other_vlans(device: Device, ports: list[dict[str, Any]]) -> Iterator[str]:
    configured = {fact.interface: fact for fact in device.facts if isinstance(fact, f.Switchport)}
    for port in ports:
        if wanted := configured.get(port["ifname"]):
            extra: set[int] = set()
            for entry in port["vlans"]:
                first = entry["vlan"]
                vlans = range(first, entry.get("vlanEnd", first) + 1)[:4096]
                extra |= set(vlans) - wanted.tagged - {wanted.untagged}
                if "PVID" in entry.get("flags", ()) and first != wanted.untagged:
                    extra.add(first)
            if extra:
                yield f"{wanted.interface} is in VLAN {format_numbers(extra)}, which the config does not say"
