"""An NVUE config, in either form, as facts."""

import re

from fabric.model import facts as f
from fabric.model.device import Capture, Device, Gap, Source
from fabric.model.ip import FAMILIES
from fabric.platforms.nvue import (
    acls,
    dpu,
    live,
    names,
    parse_overlay,
    parse_policy,
    parse_qos,
    parse_services,
    parse_vrfs,
    paths,
    secrets,
    text,
)
from fabric.platforms.nvue.config import MOST_SETTINGS, Config
from fabric.platforms.nvue.nodes import Settings
from fabric.platforms.nvue.parse_interfaces import Interfaces

# A config has only the ports that are configured, so the driver lists all that the switch has in this comment.
PORTS = "# ports: "


def parse(name: str, file: str, capture: Capture) -> Device:
    """Read a device's config and live state into the model. What cannot be read becomes a gap or `unparsed`."""
    device = Device(name, "nvue", file)
    rows, read = capture.config.split("\n"), text.read(capture.config)
    config = Config(row for _, row in read.comments)
    config.run(read.statements)
    if config.excess:
        cause = f"its config is too large: its ranges stand for more than {MOST_SETTINGS:,} settings"
        device.gaps.append(Gap(cause, device.absence(f"at line {config.excess.lines[-1]}")))
        return device
    read_settings(device, config, rows, read.is_yaml)
    device.unparsed += (Source(name, file, number, secrets.shown_row(rows[number - 1])) for number in read.strays)
    if read.broken:
        cause, number = read.broken
        device.gaps.append(Gap("the config cannot be read to its end", device.absence(f"line {number}: {cause}")))
    elif not read.statements:
        device.gaps.append(Gap("the config is cut short", device.absence("it has no setting")))
    dpu.read(device, capture)
    live.read(device, capture.show)
    return device


def read_settings(device: Device, config: Config, rows: list[str], is_yaml: bool = False) -> Settings:
    """Add the config's facts to the device, and return the reader, which knows the settings behind each."""
    settings = Settings(device, rows, config, is_yaml)
    if hostname := settings.root.one("hostname"):
        settings.state(f.Hostname(hostname.key), hostname)
    interfaces = Interfaces(settings)
    interfaces.read()
    parse_vrfs.read(settings, interfaces.dead_end)
    parse_overlay.read(settings, interfaces.bridge)
    parse_policy.read(settings)
    parse_services.read(settings)
    acls.read(settings)
    _add_idle_ports(settings, config.comments)
    parse_qos.read(settings)
    _add_platform_behaviour(settings)
    _check_truncation(settings)
    return settings


def _add_idle_ports(settings: Settings, comments: list[str]) -> None:
    """Add the ports that the driver listed and no setting names. Such a port is down."""
    known = {fact.interface for fact in settings.device.facts if isinstance(fact, f.Interface)}
    for comment in comments:
        if not comment.startswith(PORTS):
            continue
        for port in re.findall(r"[\w.]+", comment.removeprefix(PORTS))[: paths.MOST_NAMES]:
            if port not in known:
                idle = settings.device.absence(f"{port} has no setting, so it is down")
                settings.add(f.Interface(port, "port"), idle)
                settings.add(f.Shutdown(port), idle)


def _add_platform_behaviour(settings: Settings) -> None:
    absence = settings.device.absence
    settings.add(f.AlwaysRoutes(), absence("Linux routes on every interface"))
    settings.add(f.AclsPermit(), absence("what no rule of an ACL matches passes"))
    settings.add(f.PassesInnerTags(), absence("a Linux bridge passes a second VLAN tag on"))
    settings.add(f.KeepsOwnVni(), absence("not every ASIC tunnels with the VNI of the route"))
    for family in FAMILIES:
        settings.add(f.Routing(f.DEFAULT_VRF, family), absence("forwarding is on"))
    if not any(vrr.is_off for vrr in settings.root.each("vrr")):
        settings.add(f.AnycastMac(), absence("VRR has a MAC address by default"))


def _check_truncation(settings: Settings) -> None:
    """Add a gap if the config seems to be cut short.

    No line ends a config. But the VRFs come last, and NVUE applies none that lacks a VRF which it refers to.
    """
    device, root = settings.device, settings.root
    declared = {f.DEFAULT_VRF, names.MANAGEMENT_VRF, *(vrf.key for vrf in root.each("vrf"))}
    for fact, sources in device.facts.items():
        match fact:
            case f.InVrf(vrf=vrf) | f.LocalLeak(source_vrf=vrf) if vrf not in declared:
                device.gaps.append(Gap(f"the config is cut short, as it lacks the VRF {vrf}", sources[-1]))
                return
    if (bgp := root.feature("bgp")) and not any(vrf.one("bgp") for vrf in root.each("vrf")):
        device.gaps.append(Gap("the config is cut short, as no VRF runs its BGP", settings.cite(bgp)))
