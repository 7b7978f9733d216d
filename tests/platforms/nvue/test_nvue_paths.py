"""NVUE's relays, exporters and OSPF, and the settings that are harmless only in their whole form."""

import json
from pathlib import Path

import pytest

from fabric.model import facts as f
from fabric.platforms.common import harmless
from fabric.platforms.nvue import paths, yamlform
from tests.support.cumulus import audit, commands, configs, parse
from tests.support.site import rules, summary

RELAY = "service dhcp-relay red"
OWN_VLANS = "vrf red evpn vlan 3001\nvrf blue evpn vlan 3002"


def outside(settings):
    """The lines that keep a fabric with these settings from passing. Both forms must agree."""
    texts = configs(leaf1=settings)
    report = audit(texts)
    assert rules(report) <= {"external"}
    assert audit({name: yamlform.write(text) for name, text in texts.items()}).verdict == report.verdict
    return [item.text for finding in report.findings if finding.rule == "external" for item in finding.evidence]


@pytest.mark.parametrize(
    ("others", "setting"),
    [
        ("", f"{RELAY} interface vlan20"),
        ("", f"{RELAY} interface vlan10,20"),
        ("", f"{RELAY} interface vlan20-v0"),
        ("", f"{RELAY} interface swp1"),
        ("", f"{RELAY} interface br_default"),
        ("", f"{RELAY} gateway-interface blue"),
        ("", f"{RELAY} downstream-interface vlan20 server-group-name g"),
        ("", f"{RELAY} server-group g upstream-interface swp49"),
        (OWN_VLANS, f"{RELAY} interface vlan3002_l3"),
        ("", "service dhcp-relay default interface vlan10"),
        ("", "service dhcp-relay6 red interface downstream vlan20"),
        ("", "system telemetry export vrf red"),
        ("", "system telemetry export ipfix vrf red"),
        ("", "system sflow collector 10.1.0.9 interface vlan10"),
    ],
)
def test_a_service_that_passes_one_vrfs_traffic_to_another(others, setting):
    assert set(outside(f"{setting}\n{others}".strip())) == {f"nv set {setting}"}


@pytest.mark.parametrize(
    "settings",
    [
        f"{RELAY} interface vlan10\n{RELAY} interface vlan4024_l3\n{RELAY} server 10.1.0.9",
        f"{OWN_VLANS}\n{RELAY} interface vlan3001_l3\n{RELAY} gateway-interface red",
        "service dhcp-relay default interface swp49-52\nservice dhcp-relay default gateway-interface lo",
        "service dhcp-relay mgmt interface swp49",
        "system telemetry export vrf mgmt\nsystem telemetry export otlp grpc destination 192.0.2.99 port 4317",
        "system sflow collector 192.0.2.99 interface eth0\nsystem sflow collector 192.0.2.98 port 6343",
    ],
)
def test_a_service_that_stays_in_its_vrf(settings):
    assert outside(settings) == []


@pytest.mark.parametrize(
    "setting",
    [
        "vrf red router bgp neighbor 10.1.0.9 address-family ipv4-unicast conditional-advertise advertise-map M",
        "vrf red router bgp confederation id 7",
        "vrf red router ospf redistribute table 1002",
        "vrf red router pim extranet vrf blue",
        "system wjh export collector 10.1.0.9",
        "system telemetry hft target influxdb 10.1.0.9",
        "system forwarding mirror-on-drop port swp1",
        "system global shared-vrf red",
        "acl A rule 1 action set vrf blue",
    ],
)
def test_a_setting_is_not_harmless_by_its_section(setting):
    assert f"nv set {setting}" in [line.for_vouching for line in parse(commands(setting)).unparsed]


def test_what_routes_or_exports_is_never_harmless_with_any_words():
    entries = harmless.entries(Path(paths.__file__).with_name("harmless.txt"))

    open_forms = " ".join(entry.form for _, entry in entries if entry.is_open)

    assert "aaa" in open_forms
    for word in ("router", "relay", "telemetry", "sflow", "wjh", "forwarding", "global", "evpn", "bgp", "mirror"):
        assert word not in open_forms


@pytest.mark.parametrize(
    "path",
    [
        "evpn vni",
        "router policy community-list",
        "vrf red router bgp route-import from-evpn route-target",
        "bridge domain br_default vlan 10 vni",
        "interface bond1 bond member",
        "vrf red evpn vni",
        "vrf red router static",
        "vrf red router ospf area",
        "system config snippet",
        "service dhcp-relay",
    ],
)
def test_an_emptied_mapping_sets_nothing(path):
    rows = [f"{'  ' * depth}{word}:" for depth, word in enumerate(path.split(), 2)]

    assert parse("- set:\n" + "\n".join(rows) + " {}\n").unparsed == []


@pytest.mark.parametrize(
    ("setting", "prefixes"),
    [
        ("ospf default-originate always on", ["0.0.0.0/0"]),
        ("ospf default-originate enable off", []),
        ("ospf area 1 type totally-stub", ["0.0.0.0/0"]),
        ("ospf area 1 type normal", []),
        ("ospf6 area 1 area-type stub", ["::/0"]),
        ("ospf area 1 range 10.0.0.0/8", ["10.0.0.0/8"]),
        ("ospf area 1 range 10.0.0.0/8 suppress on", []),
        ("ospf6 area 1 range fd00::/16 cost 5", ["fd00::/16"]),
    ],
)
def test_what_ospf_announces_by_itself(setting, prefixes):
    device = parse(commands(f"vrf red router {setting}"))

    originated = [(fact.vrf, str(fact.prefix)) for fact in device.facts if isinstance(fact, f.IgpOriginate)]
    assert (originated, device.unparsed) == ([("red", prefix) for prefix in prefixes], [])


@pytest.mark.parametrize(
    ("address", "vrf", "adjacent"),
    [
        ("10.1.0.1/32", "red", True),
        ("dhcp", "red", True),
        ("11.1.0.1/24", "red", False),
        ("10.1.0.1/24", "blue", False),
    ],
)
def test_an_ospf_network_takes_the_interfaces_that_it_may_cover(address, vrf, adjacent):
    port = f"interface swp1 ip address {address}\ninterface swp1 ip vrf {vrf}"

    device = parse(commands(port, "vrf red router ospf area 0 network 10.0.0.0/8"))

    assert (f.IgpAdjacency("swp1") in device.facts) == adjacent


def test_a_veth_that_was_put_into_the_bridge_by_hand():
    links = [
        {"ifname": "swp1", "flags": ["UP"], "master": "br_default"},
        {"ifname": "vxlan48", "flags": ["UP"], "master": "br_default"},
        {"ifname": "v0", "flags": ["UP"], "master": "br_default", "link": "v1"},
    ]

    device = parse(configs()["leaf1"], **{"link.json": json.dumps(links)})

    assert [line.text.split()[0] for line in device.unparsed] == ["v0"]


@pytest.mark.parametrize(("native", "leaks"), [(10, True), (999, False)])
def test_a_second_tag_picks_the_vlan_beyond_a_native_one(native, leaks):
    pair = f"""interface peerlink bond member swp50
interface peerlink bridge domain br_default untagged {native}
nve vxlan mlag shared-address 192.0.2.12
mlag mac-address 44:38:39:ff:00:01"""

    found = summary(audit(configs(leaf1=pair, leaf2=pair)))

    assert (("leak", "red", "blue", "l2") in found) == leaks
    assert ("leak", "blue", "red", "l2") not in found


GROUP = "bridge domain br_default vlan 10 vni 1010 flooding multicast-group 239.1.1.10"


@pytest.mark.parametrize(
    ("beyond", "verdict"),
    [
        ("", "pass"),
        ("vrf default router bgp neighbor 198.51.100.1 remote-as 64999", "unproven"),
        ("vrf default router static 0.0.0.0/0 via 198.51.100.1", "unproven"),
    ],
)
def test_a_multicast_group_goes_as_far_as_the_underlay(beyond, verdict):
    spine = f"interface swp9 ip address 198.51.100.0/31\n{beyond}"

    assert audit(configs(spine=spine)).verdict == "pass"
    assert audit(configs(leaf1=GROUP, leaf2=GROUP, spine=spine)).verdict == verdict


def test_a_multicast_group_joins_the_vlans_of_a_vni_whatever_their_route_targets():
    swapped = """nv unset bridge domain br_default vlan 10 vni
        bridge domain br_default vlan 20 vni 1010
        evpn vni 1010 route-target both 65002:77
        evpn vni 1010 rd 65002:77"""
    own = "evpn vni 1010 route-target both 65001:76"
    leak = ("leak", "red", "blue", "l2")

    assert leak not in summary(audit(configs(leaf1=own, leaf2=swapped)))
    assert leak in summary(audit(configs(leaf1=f"{own}\n{GROUP}", leaf2=swapped)))
