"""The EOS parser, which hands each section of a config to the module that reads it."""

from dataclasses import replace

from fabric.model import facts as f
from fabric.model.device import Capture, Device, Gap, Source
from fabric.model.ip import Ip, parse_ip
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.dhcp_relay import Relay, state_crossings
from fabric.platforms.common.filters import FilterReader
from fabric.platforms.common.igp import IgpReader
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.eos import live, names, tree
from fabric.platforms.eos.neighbors import OURS
from fabric.platforms.eos.parse_bgp import Bgp
from fabric.platforms.eos.parse_exports import Exports
from fabric.platforms.eos.parse_interfaces import Interfaces
from fabric.platforms.eos.parse_qos import state_qos
from fabric.platforms.eos.parse_routes import read_general, static_route
from fabric.platforms.eos.rcf import ControlFunctions

_FOREIGN_NEXT_HOP = f.Caveat(
    "A route map sets a next hop that is not the switch's own, and what lies there was not followed.",
    blind=True,
    remedy="use `next-hop-self`, or an address of the switch",
)


def parse(name: str, file: str, capture: Capture) -> Device:
    """Turn an EOS config and its live state into a device with facts, unparsed lines and gaps."""
    device = Device(name, "eos", file)
    reader = Reader(device, capture.config.split("\n"))
    top = reader.whole_sections(tree.annotated(capture.config))
    _Parser(reader).run(top)
    if not device.gaps and f.BgpProcess not in map(type, reversed(device.facts)):
        mappings = (sources[0] for fact, sources in device.facts.items() if isinstance(fact, f.VrfVni))
        if dangling := next(mappings, None):
            device.gaps.append(Gap("a VRF has a VNI and there is no BGP, so part of the config is missing", dangling))
    live.parse(device, capture.show)
    return device


class _Parser:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.igps = IgpReader(reader, names.expand, implicit_vrfs=False)
        self.interfaces = Interfaces(reader, self.igps)
        self.filters = FilterReader(reader)
        self.functions = ControlFunctions(reader)
        self.bgp = Bgp(reader, self.functions)
        self.exports = Exports(reader)
        self._next_hops: list[tuple[Ip, Source]] = []
        # No method of this class is here: that cycle would keep all the drafts until the collector runs.
        self.sections = {
            "interface": self.interfaces.read_interface,
            "vlan": self.interfaces.read_vlan,
            **self.filters.readers(),
            "bgp": self.bgp.read,
            "igp": self.igps.read,
            "mirror": self.exports.read_mirror,
            "collector": self.exports.read_collector,
            "flow_tracking": self.exports.read_section,
            "postcard": self.exports.read_section,
        }

    def run(self, top: list[Line]) -> None:
        self.reader.visit(top, self._read)
        self.interfaces.finish()
        self.filters.finish()
        self.functions.finish()
        self.bgp.finish()
        self.igps.finish()
        self.exports.finish(top)
        self._finish_next_hops()
        if self.interfaces.qos:
            state_qos(self.reader, top, self.interfaces.qos)
        if self.interfaces.relays:
            state_crossings(self.reader, self.interfaces.relays)

    def _read(self, rule: str, fields: Fields, source: Source, line: Line) -> None:
        add = self.reader.add
        match rule:
            case "vrf":
                self._read_vrf(fields, source, line)
            case "mlag":
                self._read_mlag(fields, source, line)
            case "hostname":
                add(f.Hostname(fields["name"]), source)
            case "routing" | "routing6":
                routing = f.Routing(fields.get("vrf", f.DEFAULT_VRF), 4 if rule == "routing" else 6)
                if not fields["no"]:
                    add(routing, source)
                elif "interfaces" not in source.text.split()[:5]:
                    self.reader.device.facts.pop(routing, None)
            case "route":
                add(static_route(fields), source)
            case "anycast_mac":
                add(f.AnycastMac(), source)
            case "default_mode":
                self.interfaces.routed_by_default = fields["mode"] == "routed"
            case "route_map":
                self._read_route_map(fields, source, line)
            case "relay":
                self.interfaces.relays.append(Relay(None, f.DEFAULT_VRF, None, source))
            case "interface_defaults":
                # Only an MTU or a shutdown can be set there, and taking a port for up errs on the safe side.
                self.reader.visit(line.children, self._read, source)
            case "general":
                read_general(self.reader, self.functions, fields, source, line)
            case "end" | "mirror_inside":
                pass
            case _:
                self.sections[rule](fields, source, line)

    def _read_route_map(self, fields: Fields, header: Source, line: Line) -> None:
        """Read a route map clause. Its fact has no room for `set ip next-hop`, so those lines are kept apart."""

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            self._next_hops.append((parse_ip(fields["address"]), source))

        next_hops = [child for child in line.children if child.reading and child.reading.rule == "next_hop"]
        if next_hops:
            self.reader.visit(next_hops, read, header)
            line = replace(line, children=[child for child in line.children if child not in next_hops])
        if fields["name"].startswith(OURS):
            # The order of the matches means nothing, and a switch prints them in its own.
            line = replace(line, children=sorted(line.children, key=lambda child: "extcommunity" in child.text))
        self.filters.read_route_map(fields, header, line)

    def _finish_next_hops(self) -> None:
        if self._next_hops:
            own = {fact.address for fact in self.reader.device.facts if isinstance(fact, f.Address)}
            if foreign := [source for address, source in self._next_hops if address not in own]:
                self.reader.add(_FOREIGN_NEXT_HOP, *foreign)

    def _read_vrf(self, vrf_fields: Fields, header: Source, line: Line) -> None:
        vrf = vrf_fields["name"]
        self.reader.add(f.Vrf(vrf), header)

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            self.reader.add(f.RouteDistinguisher(f.Subject("vrf", vrf), fields["value"]), source)

        self.reader.visit(line.children, read, header)

    def _read_mlag(self, _: Fields, header: Source, line: Line) -> None:
        settings: Fields = {}
        sources = [header]

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            settings.update(fields)
            sources.append(source)

        self.reader.visit(line.children, read, header)
        if settings.keys() >= {"domain", "local", "peer", "link"}:
            local, link = names.canonical(settings["local"]), names.canonical(settings["link"])
            self.reader.add(f.Mlag(settings["domain"], local, parse_ip(settings["peer"]), link), *sources)
