"""The defaults of `show running-config all` change nothing, and one that undoes another line is not passed over."""

import pytest

from fabric import platforms
from fabric.model.device import Capture

HEADS = {"eos": "! Command: show running-config all\n", "nxos": "!Command: show running-config all\nline vty\n"}


def parse(platform, *paths):
    """Each path is a line with the headers above it, as `a > b`."""
    rows = ["   " * depth + text for path in paths for depth, text in enumerate(path.split(" > "))]
    return platforms.parser(platform).parse("a", "a.cfg", Capture(HEADS[platform] + "\n".join([*rows, "end", ""])))


PORT, BGP = "interface Ethernet1", "router bgp 1"


@pytest.mark.parametrize(
    ("platform", "config", "default"),
    [
        ("eos", [f"{PORT} > switchport access vlan 10"], f"{PORT} > no channel-group"),
        ("eos", [f"{PORT} > channel-group 1 mode on", "interface Ethernet2"], "interface Ethernet2 > no channel-group"),
        ("eos", [PORT], f"{PORT} > switchport tap allowed vlan 1-4094"),
        ("eos", ["interface Vlan10 > ip address virtual 10.0.0.1/24"], "interface Vlan10 > no ip address"),
        ("eos", [f"{BGP} > neighbor 10.0.0.1 route-map A out"], f"{BGP} > no neighbor 10.0.0.1 route-map in"),
        ("eos", [BGP], f"{BGP} > address-family ipv4 labeled-unicast > default neighbor A activate"),
        ("eos", [], "directflow > shutdown"),
        ("nxos", ["interface Ethernet1/1 > switchport"], "interface Ethernet1/1 > no switchport dot1q ethertype"),
    ],
)
def test_a_default_changes_nothing(platform, config, default):
    device = parse(platform, *config, default)

    assert (device.facts.keys(), device.unparsed) == (parse(platform, *config).facts.keys(), [])


@pytest.mark.parametrize(
    "config",
    [
        [f"{PORT} > channel-group 1 mode on", f"{PORT} > no channel-group"],
        ["interface Ethernet1-2 > channel-group 1 mode on", f"{PORT} > no channel-group"],
        [f"{PORT} > channel-group 1 mode on", "interface Et1 > no channel-group"],
        [f"{BGP} > neighbor 10.0.0.1 route-map A in", f"{BGP} > no neighbor 10.0.0.1 route-map in"],
        [f"{BGP} > neighbor 10.0.0.1 peer group A", f"{BGP} > no neighbor 10.0.0.1 route-map in"],
        [f"{BGP} > address-family ipv4 > {line} neighbor 10.0.0.1 activate" for line in ("no", "default")],
        [f"{BGP} > address-family ipv4 labeled-unicast > neighbor A activate"],
        ["directflow > no shutdown"],
        [f"{PORT} > switchport mode tap"],
    ],
)
def test_a_line_that_undoes_another_or_turns_a_feature_on_stays_unparsed(config):
    assert config[-1].rpartition(" > ")[2] in [source.for_vouching for source in parse("eos", *config).unparsed]
