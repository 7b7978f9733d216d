"""An IOS or IOS-XE config as a device of the model."""

from collections.abc import Callable

from fabric.model import facts as f
from fabric.model.device import Capture, Device, Gap, Source
from fabric.model.ip import FAMILIES
from fabric.platforms.common import masking
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.dhcp_relay import state_crossings
from fabric.platforms.common.filters import FilterReader
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.ios import names, parse_maps, tree
from fabric.platforms.ios.parse_acls import Acls
from fabric.platforms.ios.parse_bgp import Bgp
from fabric.platforms.ios.parse_groups import TrustSec
from fabric.platforms.ios.parse_igp import Igps
from fabric.platforms.ios.parse_interfaces import Interfaces
from fabric.platforms.ios.parse_nat import Nat
from fabric.platforms.ios.parse_overlay import Overlay
from fabric.platforms.ios.parse_routes import StaticRoutes
from fabric.platforms.ios.parse_vrfs import Vrfs


def parse(name: str, file: str, capture: Capture) -> Device:
    """Reads a running config into a device's facts."""
    device = Device(name, "ios", file)
    config = tree.without_banners(capture.config)
    if tree.is_look_alike(config):
        device.gaps.append(Gap("the config is not of IOS", device.absence("it has lines of an ASA or another system")))
        return device
    reader = Reader(device, config.split("\n"))
    top = reader.whole_sections(tree.read(config))
    _Parser(reader, top).run()
    if not device.gaps and (sign := _part_only(device, top)):
        device.gaps.append(Gap("the config is cut short", device.absence(sign)))
    return device


def scrub(config: str) -> str:
    """Masks the secrets of a config. A banner leaves only its empty lines."""
    bare = tree.without_banners(config)
    return masking.scrub(bare, tree.read(bare), lambda: parse("", "", Capture(config)))


def _part_only(device: Device, top: list[Line]) -> str | None:
    """Says why a text with an `end` is no whole config. `show running-config vrf` and its like print one too."""
    if top[-1].text != "end":
        return f"it goes on after `end`, and stops at line {top[-1].number}"
    if not any(isinstance(fact, f.Hostname) for fact in device.facts):
        return "it has no `hostname` line, which IOS prints at the top"
    return None


class _Parser:
    def __init__(self, reader: Reader, top: list[Line]) -> None:
        self.reader, self.top = reader, top
        self.filters, self.acls, self.igps = FilterReader(reader), Acls(reader), Igps(reader)
        self.interfaces, self.overlay = Interfaces(reader, self.igps), Overlay(reader)
        self.vrfs, self.bgp, self.groups = Vrfs(reader), Bgp(reader), TrustSec(reader, top)
        self.routes, self.nat = StaticRoutes(reader, self.interfaces), Nat(reader, self.interfaces)
        self.sections: dict[str, Callable[[Fields, Source, Line], None]] = {
            **self.filters.readers(),
            "acl": self.acls.read_named,
            "numbered_acl": self.acls.read_numbered,
            "interface": self.interfaces.read,
            "tunnel": self.overlay.read_tunnel,
            "vlan": self.overlay.read_vlan,
            "vlan_member": self.overlay.read_members,
            "evpn": self.overlay.read_evpn,
            "evi": self.overlay.read_instance,
            "vrf": self.vrfs.read,
            "old_vrf": self.vrfs.read_ipv4_only,
            "global_family": self.vrfs.read_global,
            "bgp": self.bgp.read,
            "igp": self.igps.read,
            "route": self.routes.read,
            "nat": self.nat.read,
            "sgacl": self.groups.read_sgacl,
            "sgt_map": self.groups.read_binding,
            "permissions": self.groups.read_permissions,
            "enforcement": self.groups.read_enforcement,
        }

    def run(self) -> None:
        self.reader.visit(self.top, self._read)
        for family in FAMILIES:
            self.reader.add(f.Routing(f.DEFAULT_VRF, family), self.reader.device.absence("IOS is taken to route"))
        self.interfaces.finish()
        if self.interfaces.relays:
            state_crossings(self.reader, self.interfaces.relays)
        self.filters.finish()
        parse_maps.open_to_other_family(self.reader)
        self.bgp.finish()
        self.overlay.finish(self.interfaces)
        self.vrfs.finish()
        self.routes.finish()
        self.igps.finish()
        self.nat.finish()
        self.groups.finish(self.interfaces)

    def _read(self, rule: str, fields: Fields, source: Source, line: Line) -> None:
        match rule:
            case "hostname":
                self.reader.add(f.Hostname(fields["name"]), source)
            case "vtp":
                self.interfaces.vlans_listed = True
            case "tag_native":
                self.interfaces.tag_native = True
            case "mirror":
                for port in names.expand(fields["ports"]):
                    session, sends = str(int(fields["session"])), fields["role"] == "source"
                    self.reader.add(f.Mirror(port, session, "source" if sends else "destination"), source)
            case "exporter":
                self.reader.visit(line.children, self._read, source)
            case "collector":
                self.reader.add(f.Collector(fields.get("vrf", f.DEFAULT_VRF), fields["address"]), source)
            case _:
                self.sections[rule](fields, source, line)
