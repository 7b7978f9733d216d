"""NX-OS configs, written by hand, with one fault each."""

import json

import pytest

from fabric import platforms
from fabric.model.device import Capture
from fabric.verifier import verdict
from tests.support import fabrics
from tests.support.damage import passed_over
from tests.support.site import EOS, rules, summary

NXOS = platforms.parser("nxos")


def tenant(vrf, n, classic):
    """As in `fabrics`. The classic form gives the VRF's VNI a VLAN."""
    transit = f"vlan 90{n}\n  vn-segment 500{n}\ninterface Vlan90{n}\n  vrf member {vrf}\n  ip forward\n"
    families = "".join(
        f"  address-family ipv{x} unicast\n    route-target both auto\n    route-target both {n}:{n} evpn\n"
        for x in (4, 6)
    )
    exports = "".join(f"    address-family ipv{x} unicast\n      redistribute direct route-map all\n" for x in (4, 6))
    return f"""vlan {n}0
  vn-segment 10{n}0
vrf context {vrf}
  vni 500{n}{"" if classic else " l3"}
  rd auto
{families}{transit * classic}interface Vlan{n}0
  no shutdown
  vrf member {vrf}
  ip address 10.{n}.0.1/24
  ipv6 address fd00:{n}::1/64
  fabric forwarding mode anycast-gateway
interface nve1
  member vni 10{n}0
    ingress-replication protocol bgp
  member vni 500{n} associate-vrf
interface Ethernet1/{n}
  switchport access vlan {n}0
evpn
  vni 10{n}0 l2
    route-target both 10{n}0:1
router bgp 65002
  vrf {vrf}
{exports}"""


def leaf(classic=False):
    return """feature bgp
hostname leaf2
route-map all permit 10
interface nve1
  host-reachability protocol bgp
  source-interface loopback0
interface Ethernet1/49
  no switchport
  ip address 100.64.2.1/31
interface loopback0
  ip address 192.0.2.2/32
router bgp 65002
  template peer SPINE
    remote-as 65000
    address-family l2vpn evpn
      send-community
      send-community extended
  neighbor 100.64.2.0
    inherit peer SPINE
""" + "".join(tenant(vrf, n, classic) for vrf, n in (("red", 1), ("blue", 2)))


def audit(added="", config=None, **show):
    """leaf2 is a Nexus, in a fabric of EOS."""
    others = (EOS.parse(name, name, Capture(text)) for name, text in fabrics.configs().items() if name != "leaf2")
    files = {f"{name}.txt": text for name, text in show.items()}
    return verdict.audit([*others, NXOS.parse("leaf2", "leaf2", Capture((config or leaf()) + added, files))], {})


def paths(report):
    return {x[1:] for x in summary(report) if x[0] in ("leak", "foreign-route", "underlay")}


def in_red(*lines, family=None):
    inside = f"  address-family ipv{family} unicast\n" * bool(family)
    return "vrf context red\n" + inside + "".join(f"{'    ' if family else '  '}{line}\n" for line in lines)


RED_TO_BLUE = {("red", "blue", "ipv4"), ("red", "blue", "ipv6")}
# napalm takes the first of these off.
HEADS = ("Command: show running-config", "Running configuration last done at: Fri")
BRIDGED = {("red", "blue", "l2"), ("blue", "red", "l2")}


@pytest.mark.parametrize("classic", [False, True])
def test_a_clean_fabric_of_two_vendors(classic):
    assert (audit(config=leaf(classic)).findings, platforms.detect(leaf(classic))) == ([], "nxos")
    assert audit(config=leaf(classic).replace("10.2.0.1", "10.1.0.1")).verdict == "pass"


@pytest.mark.parametrize(
    ("added", "found"),
    [
        (in_red("ipv6 route fd00:2::/64 fd00:2::10 vrf blue"), {("red", "blue", "ipv6")}),
        (in_red("ip route 10.2.0.0/24 Vlan20 10.2.0.9 name x"), {("red", "blue", "ipv4")}),
        (in_red("ip route 10.2.0.0 255.255.255.0 Null0 200"), set()),
        (in_red("route-target import 2:2 evpn", family=4), RED_TO_BLUE),
        (in_red("route-target import 65002:5002", family=6), {("red", "blue", "ipv6")}),
        (in_red("route-target import 2:2", family=4), set()),
        (in_red("route-target import 65002:5002", "import map none", family=4) + "route-map none deny 10\n", set()),
        (
            in_red("route-target import 2:2 evpn", "import map none evpn", family=4) + "route-map none deny 10\n",
            RED_TO_BLUE,
        ),
        (in_red("import vrf default map all", family=4), {("red", "default", "ipv4")}),
        (
            "route-map to-red permit 10\n  set extcommunity rt 1:1 additive\n"
            "vrf context blue\n  address-family ipv4 unicast\n    export map to-red\n",
            RED_TO_BLUE,
        ),
        (
            "monitor session 1\n  source interface Ethernet1/1 both\n  destination interface Ethernet1/2\n  no shut\n",
            {("red", "blue", "l2"), *RED_TO_BLUE},
        ),
        ("banner motd ^\n" + in_red("ip route 10.2.0.0/24 10.2.0.9 vrf blue") + "^\n", set()),
    ],
)
def test_routes_between_vrfs(added, found):
    report = audit(added)

    assert (paths(report), "unparsed" in rules(report)) == (found, False)


def test_a_vrf_that_names_no_target_has_automatic_ones():
    bare = "vrf context green\n  vni 5003 l3\ninterface Ethernet1/3\n  vrf member green\n  ip address 10.3.0.1/24\n"
    bare += "router bgp 65002\n  vrf green\n    address-family ipv4 unicast\n      redistribute direct route-map all\n"

    assert paths(audit(bare)) == set()
    assert ("red", "green", "ipv4") in paths(audit(bare + in_red("route-target import 65002:5003 evpn", family=4)))


def test_a_clause_that_matches_both_families_may_let_each_through():
    lists = "ip prefix-list p seq 5 permit 10.2.0.0/24\nipv6 prefix-list p seq 5 permit fd00:2::/64\n"
    clause = "route-map m permit 10\n  match ip address prefix-list p\n  match ipv6 address prefix-list p\n"

    report = audit(lists + clause + in_red("route-target import 65002:5002", "import map m", family=4))

    assert paths(report) == {("red", "blue", "ipv4")}


@pytest.mark.parametrize(("second", "found"), [("10.9.0.0/24", set()), ("10.2.0.0/24", {("red", "blue", "ipv4")})])
def test_import_maps_that_differ_let_through_what_any_does(second, found):
    text = "".join(
        f"{ip} prefix-list p{x} seq 5 permit {prefix}\nroute-map m{x} permit 10\n"
        f"  match {ip} address prefix-list p{x}\n"
        + in_red("route-target import 2:2 evpn", f"import map m{x} evpn", family=x)
        for x, ip, prefix in ((6, "ipv6", "fd00:8::/64"), (4, "ip", second))
    )

    assert paths(audit(text)) == found


def test_a_vlan_with_the_vni_and_the_target_of_another_vendors():
    report = audit("vlan 20\n  vn-segment 1010\nvlan 10\n  vn-segment 1099\n")

    assert paths(report) >= BRIDGED
    assert {"leaf1", "leaf2"} == {item.device for item in report.findings[0].evidence}


@pytest.mark.parametrize(("asn", "target"), [("65002", "65002:1077"), ("4200000002", "23456:1077")])
def test_a_vni_that_evpn_does_not_name_has_automatic_targets(asn, target):
    config = leaf().replace("bgp 65002", f"bgp {asn}") + "vlan 77\n  vn-segment 1077\n"

    facts = NXOS.parse("x", "x", Capture(config)).facts

    assert [x.direction for x in facts if getattr(x, "value", None) == target] == ["in", "out"]


@pytest.mark.parametrize(
    ("added", "rule"),
    [
        (in_red("route-share peer-vrf blue"), "unparsed"),
        ("interface Vlan10\n  ip policy route-map all\n", "unparsed"),
        ("ip access-list x\n  10 permit ip any any redirect Ethernet1/2\n", "unparsed"),
        ("policy-map type security x\n  class y\n    service-chain z\n", "unparsed"),
        ("vlan 901\n  vn-segment 5001\ninterface Vlan901\n  vrf member blue\n  ip forward\n", "unparsed"),
        ("interface nve1\n  member vni 5001\n    ingress-replication protocol bgp\n", "unparsed"),
        ("interface Ethernet1/7-8, Eth1/9\n  switchport mode trunk\n", "shared-port"),
        (
            "interface nve1\n  member vni 1010\n    ingress-replication protocol static\n      peer-ip 192.0.2.99\n",
            "external",
        ),
    ],
)
def test_blind_spots(added, rule):
    assert (audit(added).verdict, rules(audit(added))) == ("unproven", {rule})


@pytest.mark.parametrize("config", [leaf().partition("router bgp")[0], *(f"!{head}\n{leaf()}" for head in HEADS)])
def test_a_config_that_is_cut_short(config):
    assert "unreadable" in rules(audit(config=config))


def as_json(**path):
    route = {"ipprefix": "10.2.0.0/24", "TABLE_path": {"ROW_path": path}}
    table = {"vrf-name-out": "red", "TABLE_addrf": {"ROW_addrf": {"TABLE_prefix": {"ROW_prefix": route}}}}
    return json.dumps({"TABLE_vrf": {"ROW_vrf": table}})


def as_text(path):
    return f'IP Route Table for VRF "red"\n10.2.0.0/24, ubest/mbest: 1/0\n    *via {path}\n'


@pytest.mark.parametrize(
    "table",
    [
        as_text(
            "192.0.2.1%default, [200/0], 1d, bgp-65002, external, tag 1 (evpn) segid: 5002 tunnelid: 0x1 encap: VXLAN"
        ),
        as_text("10.2.0.1%blue, Vlan20, [20/0], 00:01:02, bgp-65002, external, tag 65002"),
        as_json(ipnexthop="192.0.2.1", clientname="bgp-65002", segid=5002, **{"nexthop-vrf-name": "default"}),
        as_json(ipnexthop="10.2.0.9", clientname="static", **{"nexthop-vrf-name": "blue"}),
    ],
)
def test_a_leak_that_only_the_table_shows(table):
    assert paths(audit(show_ip_route_vrf_all=table)) == {("red", "blue", "ipv4")}


@pytest.mark.parametrize("table", ["", "{}", as_text("x")[:-11], as_json(), "% Invalid command"])
def test_a_table_that_cannot_be_read_is_no_pass(table):
    assert audit(show_ip_route_vrf_all=table).verdict == "unproven"


@pytest.mark.slow
def test_a_damaged_line_is_read_or_reported():
    config, damages = leaf(classic=True), []
    for index, row in enumerate(config.split("\n")):
        forms = row[:-1], row + "99999999", row.strip(), row.rpartition(" ")[0]
        damages += [(index, damaged) for damaged in forms if damaged.strip()]

    assert passed_over(lambda text: NXOS.parse("x", "x", Capture(text)), config, damages) == []
