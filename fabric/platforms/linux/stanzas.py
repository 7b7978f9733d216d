"""Writing the kernel's state as ifupdown2's stanzas."""

from collections.abc import Iterator
from dataclasses import replace

from fabric.model.text import format_numbers, natural
from fabric.platforms.linux import commands, nft, relays
from fabric.platforms.linux.state import DEFAULT_MTU, L3MDEV_ACCEPT, USUAL_RULES, KernelLink, State

INDENT = "    "
_ORDER = ("loopback", "vrf", "port", "bond", "vxlan", "bridge", "vlan")


def write(state: State) -> str:
    """Return the text of an `interfaces` file that boots into this state."""
    links = sorted(state.links.values(), key=position)
    return "".join(stanza(link.name, list(attributes(state, link))) for link in links)


def position(link: KernelLink) -> tuple[object, ...]:
    """Return the key that sorts links as the file has them: by kind, and then by name."""
    return _ORDER.index(link.kind) if link.kind in _ORDER else len(_ORDER), natural(link.name)


def stanza(name: str, lines: list[str]) -> str:
    """Return an interface's `auto` and `iface` lines, with these lines below them and a blank one after."""
    header = "iface lo inet loopback" if name == "lo" else f"iface {name}"
    return "".join(f"{row}\n" for row in (f"auto {name}", header, *(INDENT + line for line in lines), ""))


def attributes(state: State, link: KernelLink) -> Iterator[str]:
    """Yield the lines of a link's stanza. Those of `lo` also have what holds for the whole switch."""
    master = state.links.get(link.master or "")
    yield from _identity(state, link)
    if link.mac:
        yield f"hwaddress {link.mac}"
    # ifupdown2 would give a VLAN device its parent's.
    if link.mtu != DEFAULT_MTU or link.kind == "vlan":
        yield f"mtu {link.mtu}"
    if link.master and (master is None or master.kind not in ("bridge", "bond")):
        yield f"vrf {link.master}"
    yield from (f"address {address}/{length}" for address, length in sorted(link.addresses))
    if link.vlan_aware or (master and master.vlan_aware):
        yield from _vlans(state, link)
    if not link.up:
        yield "link-down yes"
    if link.tags_only:
        yield f"pre-up {commands.group(link)}"
    if link.name in state.tables:
        yield f"pre-up {nft.command(link.name, state.tables[link.name])}"
    if link.kind == "vlan" and (tuning := commands.tuning(link)):
        yield f"pre-up {tuning}"
    yield from (f"post-up {command}" for command in _relay_commands(state, link))
    if link.name == "lo":
        # `lo` comes up first, so the guards are in place before any port is.
        yield from (f"post-up {command}" for command in _switch_wide(state))


def _relay_commands(state: State, link: KernelLink) -> Iterator[str]:
    """A relay needs two interfaces, which come up in any order. It starts with each, and fails with the first."""
    for relay in sorted(state.relays, key=lambda relay: relay.key):
        if link.name == relay.interface:
            yield relays.stop(relay)
        if link.name in (relay.interface, relay.via):
            yield from relays.preparations(state, relay)
            yield f"{relays.start(relay)} || true"


def _identity(state: State, link: KernelLink) -> Iterator[str]:
    members = " ".join(sorted((member.name for member in state.members(link.name)), key=natural))
    match link.kind:
        case "port" | "loopback":
            pass
        case "vrf":
            yield f"vrf-table {link.number}"
        case "bond" if members:
            yield f"bond-slaves {members}"
        case "bridge":
            yield from (f"bridge-ports {members or 'none'}", "bridge-stp off")
            yield f"bridge-vlan-aware {'yes' if link.vlan_aware else 'no'}"
        case "vlan" if link.number:
            yield f"vlan-id {link.number}"
        case "vxlan" if link.number:
            yield f"vxlan-id {link.number}"
            if link.local:
                yield f"vxlan-local-tunnelip {link.local}"
            if link.gbp:
                yield f"vxlan-port {commands.GBP_PORT}"
            yield from (f"vxlan-remoteip {remote}" for remote in link.floods if remote)
            if None in link.floods:
                yield "vxlan-learning on"
            else:
                yield from ("vxlan-learning off", "bridge-learning off")
        case _:
            yield f"link-type {link.kind}"
    if link.parent:
        key = {"vxlan": "vxlan-physdev", "veth": "veth-peer-name"}.get(link.kind, "vlan-raw-device")
        yield f"{key} {link.parent}"


def _vlans(state: State, link: KernelLink) -> Iterator[str]:
    """What the attributes cannot say follows as commands."""
    if link.kind == "bridge":
        routed = (svi.number for svi in state.of_kind("vlan") if svi.parent == link.name and svi.number)
        said = replace(link, pvid=1, vlans=dict.fromkeys(routed, False) | {1: True})
    else:
        said = replace(link, vlans={vlan: vlan == link.pvid for vlan in link.vlans})
        if link.pvid and len(link.vlans) == 1:
            yield f"bridge-access {link.pvid}"
        else:
            yield f"bridge-pvid {link.pvid}" if link.pvid else "bridge-allow-untagged no"
            if tagged := link.vlans.keys() - {link.pvid}:
                yield f"bridge-vids {format_numbers(tagged).replace(',', ' ')}"
    # A reload runs these again.
    yield from (f"post-up {command} || true" for command in commands.vlans_removed(said, link))
    yield from (f"post-up {command}" for command in commands.vlans_added(said, link))


def _switch_wide(state: State) -> Iterator[str]:
    for key in sorted({L3MDEV_ACCEPT, *state.sysctls}):
        yield commands.sysctl(key, state.setting(key))
    if state.filtered:
        yield commands.ADD_FILTER
    yield from (commands.rule("add", rule) for rule in sorted(state.rules) if rule not in USUAL_RULES)
    yield from (commands.rule("del", rule) for rule in USUAL_RULES if rule not in state.rules)
    # zebra must know a table as a VRF's before it sees a route in it. ifupdown2 takes the device over.
    routed = {route.table for route in state.routes}
    vrfs = sorted((link for link in state.of_kind("vrf") if str(link.number) in routed), key=position)
    # It has no attribute for GBP either.
    tagging = sorted((link for link in state.of_kind("vxlan") if link.gbp), key=position)
    yield from (f"{commands.create(link)} 2>/dev/null || true" for link in (*vrfs, *tagging))
    for route in sorted(state.routes, key=lambda route: (route.table, route.prefix, route.metric)):
        yield commands.route("replace", route)
