"""An NX-OS capture as a device of the model."""

import re

from fabric.model import facts as f
from fabric.model.device import Capture, Device, Gap, Source
from fabric.model.ip import FAMILIES, parse_ip
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.dhcp_relay import state_crossings
from fabric.platforms.common.filters import FilterReader
from fabric.platforms.common.igp import IgpReader
from fabric.platforms.common.reader import Fields, Reader, family_of
from fabric.platforms.common.stepwise import Unfinished
from fabric.platforms.nxos import live, names, parse_maps, relays, release, tree
from fabric.platforms.nxos.parse_bgp import Bgp
from fabric.platforms.nxos.parse_exports import Exports
from fabric.platforms.nxos.parse_groups import SecurityGroupReader
from fabric.platforms.nxos.parse_interfaces import Interfaces
from fabric.platforms.nxos.parse_overlay import Overlay
from fabric.platforms.nxos.parse_qos import QosReader
from fabric.platforms.nxos.parse_vrfs import Vrfs, static_route


def parse(name: str, file: str, capture: Capture) -> Device:
    """Reads a running config and its `show` files into a device's facts."""
    device = Device(name, "nxos", file)
    config = tree.without_banners(capture.config)
    top = tree.read(config)
    _Parser(Reader(device, config.split("\n")), top).run()
    if release.is_old(top):
        device.facts[release.NeedsTransit()] = (device.absence("the release is older than 10.2(3)"),)
    if cut := _cut(device, config):
        device.gaps.append(Gap("the config is cut short", cut))
    live.parse(device, capture.show, tree.grammar())
    return device


def _cut(device: Device, config: str) -> Source | None:
    """Returns the sign that a config is cut short, if any.

    NX-OS prints no end marker. It prints `line vty` after the interfaces, and BGP after that.
    """
    head = re.search(r"^!(?:Command: show (?:running|startup)|Running configuration last)", config, re.MULTILINE)
    if head and "\nline vty" not in config:
        return device.absence("it has the head of a whole config, and no `line vty`")
    needs_bgp = re.search(r"^feature bgp|^ +host-reachability protocol bgp", config, re.MULTILINE)
    if needs_bgp and not any(isinstance(fact, f.BgpProcess) for fact in device.facts):
        return device.absence(f"it has `{needs_bgp[0].strip()}`, and no `router bgp`")
    return None


def _interface_names(written: str) -> list[str]:
    return [interface.interface for interface in names.expand(written)]


class _Parser:
    def __init__(self, reader: Reader, top: list[Line]) -> None:
        self.top, self.groups = top, SecurityGroupReader(reader, top)
        self.reader, self.filters = reader, FilterReader(reader)
        self.igps, self.exports = IgpReader(reader, _interface_names, implicit_vrfs=True), Exports(reader)
        self.interfaces, self.overlay = Interfaces(reader, self.igps), Overlay(reader)
        self.vrfs, self.bgp = Vrfs(reader, self.groups), Bgp(reader)
        self._pairing: tuple[Fields, list[Source]] = {}, []
        self._catch_all = parse_maps.catch_all_lists(top)
        self.sections = {
            "interface": self.interfaces.read,
            "tunnel": self.overlay.read_tunnel,
            "vlan": self.overlay.read_vlan,
            "evpn": self.overlay.read_evpn,
            "vrf": self.vrfs.read,
            "bgp": self.bgp.read,
            **self.filters.readers(),
            "group": self.groups.read_group,
            "class": self.groups.read_map,
            "policy": self.groups.read_map,
            "igp": self.igps.read,
            "session": self.exports.read_session,
            "collector": self.exports.read_collector,
            "exporter": self.exports.read_exporter,
        }

    def run(self) -> None:
        self.reader.visit(self.top, self._read)
        for family in FAMILIES:
            self.reader.add(f.Routing(f.DEFAULT_VRF, family), self.reader.device.absence("NX-OS always routes"))
        self.interfaces.finish()
        QosReader(self.reader, self.top).finish()
        self.igps.finish()
        self.exports.finish()
        if self.interfaces.relays:
            self._finish_relays()
        self.groups.finish()
        self.filters.finish()
        parse_maps.tidy(self.reader.device.facts)
        parse_maps.loosen_clauses(self.reader.device.facts)
        self.bgp.finish()
        self.vrfs.finish(self.bgp.automatic)
        self.overlay.finish(self.bgp.automatic)
        self._finish_pairing()
        # It comes last, as it tells nothing of a vPC pair.
        if self.overlay.site_vtep:
            self.reader.add(*self.overlay.site_vtep)

    def _read(self, rule: str, fields: Fields, source: Source, line: Line) -> None:
        add = self.reader.add
        match rule:
            case "hostname":
                add(f.Hostname(fields["name"]), source)
            case "route":
                add(static_route(f.DEFAULT_VRF, fields), source)
            case "anycast_mac":
                add(f.AnycastMac(), source)
            case "default_mode":
                self.interfaces.switched_by_default = not fields["no"]
            case "default_state":
                self.interfaces.shut_by_default = None if fields["no"] else source
            case "tag_native":
                self.interfaces.tag_native = True
            case "route_map":
                self.filters.read_route_map(fields, source, parse_maps.with_deletions(line, self._catch_all))
            case "relay_source":
                self.interfaces.relay_sources[None, family_of(fields)] = names.canonical(fields["via"])
            case "border_gateway":
                # It announces what it imports again, to its own site and to the others.
                add(f.Reexport(), source)
                self.reader.visit(line.children, self._read, source)
            case "vpc":
                self._pairing[0].update(fields)
                self._pairing[1].append(source)
                self.reader.visit(line.children, self._read, source)
            case _:
                self.sections[rule](fields, source, line)

    def _finish_relays(self) -> None:
        """A server is in the interface's own VRF, unless its line names a VRF or an interface to reach it by."""
        device, sending = self.reader.device, self.interfaces.relay_sources
        vrfs = {fact.interface: fact.vrf for fact in device.facts if isinstance(fact, f.InVrf)}
        whole = []
        for relay in self.interfaces.relays:
            family = relay.server.family if relay.server else 4
            vrf = relay.vrf or vrfs.get(relay.via or relay.interface or "", f.DEFAULT_VRF)
            via = sending.get((relay.interface, family)) or sending.get((None, family))
            whole.append(relay._replace(vrf=vrf, via=via))
        state_crossings(self.reader, whole)
        top = {line.text for line in self.top}
        for fact in [fact for fact in device.facts if isinstance(fact, f.DhcpRelay)]:
            if missing := relays.lacking(top, fact):
                self.reader.add(Unfinished(fact), *map(device.absence, missing))

    def _finish_pairing(self) -> None:
        """vPC peers share the second address of their tunnel's loopback. Failing that, the keepalive tells."""
        (settings, sources), link, facts = self._pairing, self.interfaces.peer_link, self.reader.device.facts
        if not link or "peer" not in settings:
            return
        addresses = [fact for fact in facts if isinstance(fact, f.Address)]
        own = (fact.interface for fact in addresses if f" source {fact.address} " in f"{settings['more']} ")
        try:
            local, peer = next(own, names.MANAGEMENT), parse_ip(settings["peer"])
        except ValueError:
            self.reader.refuse(sources[-1])
            return
        on_vtep = [fact for fact in addresses if f.VtepSource(fact.interface) in facts and fact.address.family == 4]
        if len(on_vtep) > 1:
            local, peer = on_vtep[1].interface, on_vtep[1].address
        self.reader.add(f.Mlag(settings["domain"], local, peer, link), *sources)
