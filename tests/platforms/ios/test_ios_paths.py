"""Each way in which IOS joins two VRFs shows, and a router with none of them passes."""

import pytest

from fabric.model import facts as f
from fabric.model.device import Capture
from fabric.model.ip import parse_prefix
from tests.platforms.ios.routers import audit, parse, paths, router
from tests.support import fabrics
from tests.support.site import EOS

RED, BLUE = (f"vrf definition {vrf} > address-family ipv4 > " for vrf in ("red", "blue"))
IMPORT = RED + "route-target import 65000:2"
BLUE_NET = "ip prefix-list BLUE seq 5 permit 10.2.0.0/24"
NAT_SIDES = ("interface Gi1 > ip nat outside", "interface Gi2 > ip nat inside")
VASI = (
    "interface vasileft1 > vrf forwarding red; ip address 10.9.0.1 255.255.255.252",
    "interface vasiright1 > vrf forwarding blue; ip address 10.9.0.2 255.255.255.252",
)
ONLY_IGP = "router bgp 65000 > address-family ipv4 vrf hub > redistribute {}"
HUB_PORT = "interface Gi3 > vrf forwarding hub; ip address 10.3.0.1 255.255.255.0"
HUB = ("vrf definition hub > rd 1:3; route-target export 1:3", RED + "route-target import 1:3", HUB_PORT)

RED_TO_BLUE = {
    "a route target": [IMPORT],
    "a route target for both families": ["vrf definition red > route-target import 65000:2"],
    "the older form of a VRF": ["ip vrf red > route-target import 65000:2"],
    "an import map that permits": [
        IMPORT,
        RED + "import map IN",
        BLUE_NET,
        "route-map IN permit 10 > match ip address prefix-list BLUE",
    ],
    "an import map that is not defined": [IMPORT, RED + "import map NONE"],
    "an import map by an ACL": [IMPORT, RED + "import map IN", "route-map IN permit 10 > match ip address 5"],
    "an import map with a clause for the other family": [
        IMPORT,
        RED + "import map IN",
        "ip prefix-list V4 seq 5 permit 192.0.2.0/24",
        "ipv6 prefix-list V6 seq 5 permit 2001:DB8::/32",
        "route-map IN permit 10 > match ip address prefix-list V4",
        "route-map IN permit 11 > match ipv6 address prefix-list V6",
    ],
    "an export map that denies": [IMPORT, BLUE + "export map OUT", "route-map OUT deny 10"],
    "an export map that matches nothing": [
        IMPORT,
        BLUE + "export map OUT",
        "ip prefix-list P seq 5 permit 192.0.2.0/24",
        "route-map OUT permit 10 > match ip address prefix-list P",
    ],
    "an export map that sets a target": [
        BLUE + "export map OUT",
        "route-map OUT permit 10 > set extcommunity rt 65000:1 additive",
    ],
    "a network statement that sets a target": [
        "router bgp 65000 > address-family ipv4 vrf blue > network 10.2.0.0 mask 255.255.255.0 route-map M",
        "route-map M permit 10 > set extcommunity rt 65000:1",
    ],
    "replication": [RED + "route-replicate from vrf blue unicast connected"],
    "replication by way of the global table": [
        "global-address-family ipv4 > route-replicate from vrf blue unicast all",
        RED + "route-replicate from vrf global unicast all",
    ],
    "BGP's global table": [
        BLUE + "export ipv4 unicast map ALL",
        RED + "import ipv4 unicast 100 map ALL",
        "route-map ALL permit 10",
    ],
    "a static route to an interface": ["ip route vrf red 10.2.0.0 255.255.255.0 GigabitEthernet2"],
    "a static route to a next hop": ["ip route vrf red 0.0.0.0 0.0.0.0 Gi2 10.2.0.9 permanent name global"],
    "static routes through the global table": [
        "ip route vrf red 10.2.0.0 255.255.255.0 10.2.0.9 global",
        "ip route 10.2.0.0 255.255.255.0 GigabitEthernet2",
    ],
    "a discard route that is never installed": [
        "ip route vrf red 10.2.0.0 255.255.255.128 Null0 255",
        "ip route vrf red 10.2.0.128 255.255.255.128 Null0 255",
        RED + "route-replicate from vrf blue unicast all",
    ],
    "static NAT": [*NAT_SIDES, "ip nat inside source static 10.2.0.5 10.1.0.5 vrf blue"],
    "a forwarded port": [*NAT_SIDES, "ip nat inside source static tcp 10.2.0.5 22 interface Gi1 2222 vrf blue"],
    "NAT behind ACLs on both sides": [
        *NAT_SIDES,
        "ip nat inside source static network 10.2.0.0 192.0.2.0 /24 vrf blue",
        "access-list 101 permit ip any 192.0.2.0 0.0.0.255",
        "access-list 102 permit ip any 10.2.0.0 0.0.0.255",
        "interface Gi1 > ip access-group 101 in",
        "interface Gi2 > ip access-group 102 out",
    ],
    "NAT's virtual interface": [
        "interface Gi1 > ip nat enable",
        "interface Gi2 > ip nat enable",
        "ip nat source static 10.2.0.5 192.0.2.5 vrf blue",
    ],
    "a VASI pair": [*VASI, "ip route vrf red 10.2.0.0 255.255.255.0 vasileft1"],
    "a VASI pair, by its address": [*VASI, "ip route vrf red 10.2.0.0 255.255.255.0 10.9.0.2"],
    "an ACL that is not defined": [IMPORT, "interface Gi1 > ip access-group NONE in"],
    "an ACL with an object group": [
        IMPORT,
        "ip access-list extended A > permit ip any object-group SERVERS; deny ip any any",
        "interface Gi1 > ip access-group A in",
    ],
    "an SGACL, which is not relied on": [
        IMPORT,
        "ip access-list role-based NONE > deny ip",
        "cts role-based permissions default NONE",
        "cts role-based enforcement",
    ],
}


def test_vrf_lite_passes():
    report = audit(router())

    assert (report.verdict, report.tenants) == ("pass", ["blue", "red"])


@pytest.mark.parametrize("lines", RED_TO_BLUE.values(), ids=RED_TO_BLUE)
def test_a_way_from_red_to_blue(lines):
    report = audit(router(*lines))

    assert parse(router(*lines)).unparsed == []
    assert ("leak", "red", "blue", "ipv4") in {(x.rule, x.sender, x.receiver, x.plane) for x in report.findings}


@pytest.mark.parametrize(
    "line",
    [
        "vrf definition red > route-target import 1:1",
        "ipv6 route vrf red FD00:2::/64 GigabitEthernet2 nexthop-vrf blue",
        "vrf definition red > address-family ipv6 > route-replicate from vrf blue unicast all",
    ],
)
def test_a_way_in_ipv6_alone(line):
    report = audit(router(line, "vrf definition blue > address-family ipv6 > route-target export 1:1"))

    assert ("red", "blue", "ipv6") in paths(report)
    assert "ipv4" not in {plane for _, _, plane in paths(report)}


def test_an_import_map_that_denies_keeps_routes_out():
    lines = IMPORT, RED + "import map IN", BLUE_NET, "route-map IN deny 10 > match ip address prefix-list BLUE"

    assert paths(audit(router(*lines, "route-map IN permit 20"))) == set()


def test_the_spokes_of_a_hub_stay_apart():
    hub = "vrf definition hub > address-family ipv4 > route-target import 65000:1; route-target import 65000:2"
    spokes = (spoke + "route-target import 65000:3" for spoke in (RED, BLUE))

    found = paths(audit(router(hub, *spokes, vrfs=("red", "blue", "hub"))))

    assert {pair[:2] for pair in found} == {("red", "hub"), ("hub", "red"), ("blue", "hub"), ("hub", "blue")}


@pytest.mark.parametrize(("family", "options"), [(" > export map OUT", ""), ("", " route-map OUT")])
def test_a_route_map_exports_for_a_vrf_with_no_target(family, options):
    lines = [
        f"vrf definition hub > rd 1:3; address-family ipv4{family}",
        "route-map OUT permit 10 > set extcommunity rt 65000:1",
        ONLY_IGP.format(f"connected{options}"),
    ]

    assert ("red", "hub", "ipv4") in paths(audit(router(HUB_PORT, *lines)))


@pytest.mark.parametrize(
    ("source", "igp"),
    [
        ("ospf 3", ["router ospf 3 vrf hub > passive-interface default; network 10.3.0.0 0.0.0.255 area 0"]),
        (
            "ospf 3 match internal",
            ["router ospf 3 vrf hub > passive-interface Gi3", "interface Gi3 > ip ospf 3 area 0"],
        ),
        ("eigrp 3", ["router eigrp 3 > address-family ipv4 vrf hub > network 10.0.0.0; passive-interface default"]),
        ("eigrp 3", ["router eigrp E > address-family ipv4 unicast vrf hub autonomous-system 3 > network 0.0.0.0"]),
    ],
)
def test_redistribution_takes_the_subnets_that_an_igp_runs_on(source, igp):
    assert ("red", "hub", "ipv4") in paths(audit(router(*HUB, *igp, ONLY_IGP.format(source))))
    assert paths(audit(router(*HUB, *igp))) == set()


@pytest.mark.parametrize(
    ("line", "seeks"),
    [
        ("router eigrp 1 > address-family ipv4 vrf red autonomous-system 1 > network 10.0.0.0", True),
        ("router eigrp 1 > passive-interface default; address-family ipv4 vrf red > network 10.0.0.0", True),
        ("router eigrp 1 > address-family ipv4 vrf red > network 10.0.0.0; passive-interface default", False),
        ("router eigrp 1 > network 10.0.0.0", False),
        ("router eigrp E > address-family ipv6 unicast vrf red autonomous-system 1", True),
        (
            "router eigrp E > address-family ipv6 vrf red autonomous-system 1 > af-interface Gi1 > passive-interface",
            False,
        ),
        ("router rip > address-family ipv4 vrf red > network 10.0.0.0; passive-interface default", True),
        ("router ospf 1 vrf red > network 10.2.0.0 0.0.255.255 area 0", False),
        ("interface Gi1 > ospfv3 1 ipv6 area 0", True),
        ("interface Gi1 > ip router isis", True),
    ],
)
def test_where_an_igp_seeks_neighbours(line, seeks):
    device = parse(router(line))

    assert (f.IgpAdjacency("GigabitEthernet1") in device.facts, device.unparsed) == (seeks, [])


def test_a_router_with_no_vrfs_joins_those_that_peer_with_it():
    lines = [f"interface Gi{n} > ip address 10.{n}.0.2 255.255.255.0" for n in (1, 2)]
    lines.append("router bgp 65001 > neighbor 10.1.0.1 remote-as 65000; neighbor 10.2.0.1 remote-as 65000")
    peers = [
        f"router bgp 65000 > address-family ipv4 vrf {vrf} > neighbor 10.{n}.0.2 remote-as 65001"
        for n, vrf in ((1, "red"), (2, "blue"))
    ]

    assert ("red", "blue", "ipv4") in paths(audit(router(*peers), router(*lines, vrfs=(), name="fusion")))


def neighbor(*lines):
    device = parse(router(*lines))
    assert device.unparsed == []
    return next(fact for fact in device.facts if isinstance(fact, f.Neighbor))


def test_a_filter_outside_any_family_is_for_ipv4_alone():
    found = neighbor(
        "router bgp 65000 > neighbor 192.0.2.1 remote-as 1; neighbor 192.0.2.1 route-map IN in",
        "router bgp 65000 > address-family ipv6 > neighbor 192.0.2.1 activate",
    )

    assert (found.families, [use.family for use in found.filters]) == ({"ipv4", "ipv6"}, ["ipv4"])


def test_a_neighbours_own_filter_beats_its_templates():
    found = neighbor(
        "router bgp 65000 > template peer-policy P > route-map TIGHT in; default-originate",
        "router bgp 65000 > address-family ipv4 vrf red > neighbor 10.1.0.2 route-map WIDE in",
        "router bgp 65000 > address-family ipv4 vrf red > neighbor 10.1.0.2 inherit peer-policy P",
    )

    assert ([use.name for use in found.filters], found.sends_default, found.families) == (["WIDE"], True, {"ipv4"})


def test_a_range_listens_in_the_vrf_of_its_peer_group():
    device = parse(
        router(
            "router bgp 65000 > bgp listen range 10.1.0.0/24 peer-group HOSTS",
            "router bgp 65000 > address-family ipv4 vrf red > neighbor HOSTS peer-group; neighbor HOSTS remote-as 1",
        )
    )

    assert any(isinstance(fact, f.Neighbor) and fact.vrf == "red" and fact.families for fact in device.facts)


@pytest.mark.parametrize(
    "lines",
    [
        [*NAT_SIDES, "ip nat inside source list 1 interface GigabitEthernet1 vrf blue overload"],
        [*NAT_SIDES, "ip nat outside source static 192.0.2.1 10.2.0.99 vrf blue"],
        ["interface Gi1 > ip nat outside", "ip nat inside source static 172.16.0.5 10.1.0.5 vrf red match-in-vrf"],
        ["interface Gi1 > ip helper-address vrf blue 10.2.0.5"],
        ["flow exporter E > destination 10.1.0.5 vrf red"],
        ["interface Gi1 > ip address dhcp", "interface Gi2 > ip address dhcp"],
        ["interface Gi1 > ip policy route-map P"],
        ["interface Gi1 > ip vrf receive blue"],
        ["interface Gi1 > mpls ip"],
        ["interface Gi1 > bridge-group 1"],
        ["interface Gi1 > xconnect 192.0.2.1 7 encapsulation mpls"],
        ["interface Gi1.5 > encapsulation dot1Q 5 second-dot1q 7"],
        ["interface Gi7 > authentication port-control auto"],
        ["interface Tunnel1 > vrf forwarding red; tunnel vrf blue"],
        ["route-map M permit 10 > set vrf blue"],
        ["route-map M permit 10 > set ip next-hop 10.2.0.9"],
        ["policy-map P > class C > redirect interface Gi2"],
        ["ip dhcp pool P > relay destination vrf blue 10.2.0.5"],
        ["router bgp 65000 > address-family ipv4 vrf red > neighbor 10.1.0.2 unsuppress-map M"],
        ["router bgp 65000 > address-family ipv4 vrf red > redistribute connected route-map OTHER"],
        ["router lisp > instance-id 1"],
        ["vrf definition default > rd 1:1"],
        ["monitor session 1 source vlan 10"],
        ["monitor session 1 source interface Gi1", "monitor session 01 destination interface Gi2"],
        ["control-plane > interface Gi1 > ip policy route-map P"],
        ["banner motd ^Chello^C and", "ip default-network 10.0.0.0", "! ^C"],
        [
            "interface Po1 > vrf forwarding red; ip address 10.1.1.1 255.255.255.0",
            "interface Gi2 > channel-group 1 mode active",
        ],
        ["line vty 5 15 > ip route vrf red 10.2.0.0 255.255.255.0 GigabitEthernet2"],
        ["ip route vrf red 10.2.0.0 255.255.255.0 dhcp"],
        ["banner motd ^C", "ip route vrf red 10.2.0.0 255.255.255.0 GigabitEthernet2", "banner exec ^C hello ^C"],
    ],
    ids=lambda lines: lines[-1][-40:],
)
def test_what_may_join_vrfs_does_not_pass(lines):
    assert audit(router(*lines)).verdict != "pass"


@pytest.mark.parametrize(
    "rule", ["list 1 interface GigabitEthernet1 vrf red overload", "static 10.1.0.9 192.0.2.9 vrf red match-in-vrf"]
)
def test_nat_inside_one_vrf_passes(rule):
    assert audit(router("interface Gi1 > ip nat outside", f"ip nat inside source {rule}")).verdict == "pass"


SVIS = [
    f"interface Vlan{n}0 > vrf forwarding {vrf}; ip address 10.{n}.1.1 255.255.255.0"
    for n, vrf in ((1, "red"), (2, "blue"))
]


@pytest.mark.parametrize(
    ("port", "verdict"),
    [
        ("switchport access vlan 10; switchport mode access", "pass"),
        ("switchport access vlan 10", "unproven"),
        ("description no mode, so DTP makes it a trunk", "unproven"),
        ("switchport access vlan 10; switchport mode access; switchport voice vlan 20", "unproven"),
        ("switchport mode trunk; switchport trunk allowed vlan 10; switchport trunk allowed vlan add 20", "unproven"),
        ("switchport mode trunk; switchport trunk allowed vlan 10", "pass"),
        ("switchport mode trunk; shutdown", "pass"),
        ("no ip address", "unproven"),
        ("no switchport; no ip address", "pass"),
    ],
)
def test_the_vlans_that_a_port_can_get(port, verdict):
    assert audit(router(*SVIS, f"interface Gi1/0/1 > {port}")).verdict == verdict


def test_vlans_that_vtp_keeps_outside_the_config():
    trunks = [f"interface Gi1/0/{n} > switchport mode trunk; switchport trunk allowed vlan 7,{n}0" for n in (1, 2)]

    assert f.Vlan(7) in parse(router(*trunks)).facts
    assert f.Vlan(7) not in parse(router("vtp mode transparent", *trunks)).facts


def test_a_native_subinterface_takes_untagged_frames():
    facts = parse(router("interface Gi5.7 > encapsulation dot1Q 7 native; vrf forwarding red")).facts
    inner = next(fact.vlan for fact in facts if isinstance(fact, f.Interface) and fact.parent)

    assert {f.ExtraVlan("GigabitEthernet5", None, inner), f.Encapsulation("GigabitEthernet5.7", 7)} <= facts.keys()


def catalyst(*lines):
    """A third leaf for the small EOS fabric, with red alone."""
    text = router(
        "vrf definition red > rd 1:1; address-family ipv4 > route-target both 1:1 stitching",
        "l2vpn evpn > replication-type ingress; router-id Loopback0",
        "l2vpn evpn instance 10 vlan-based > encapsulation vxlan; route-target 1010:1; no auto-route-target",
        "vlan configuration 10 > member evpn-instance 10 vni 1010",
        "vlan configuration 901 > member vni 5001",
        "interface Loopback0 > ip address 192.0.2.3 255.255.255.255",
        "interface Te1/1/1 > no switchport; ip address 100.64.3.1 255.255.255.254",
        "interface Gi1/0/1 > switchport mode access; switchport access vlan 10",
        "interface Vlan10 > vrf forwarding red; ip address 10.1.0.1 255.255.255.0",
        "interface Vlan901 > vrf forwarding red; ip unnumbered Loopback0; no autostate",
        "interface nve1 > no ip address; source-interface Loopback0; host-reachability protocol bgp",
        "interface nve1 > member vni 1010 ingress-replication; member vni 5001 vrf red",
        "router bgp 65003 > neighbor 100.64.3.0 remote-as 65000",
        "router bgp 65003 > address-family l2vpn evpn > neighbor 100.64.3.0 activate",
        "router bgp 65003 > address-family l2vpn evpn > neighbor 100.64.3.0 send-community both",
        "router bgp 65003 > address-family ipv4 vrf red > advertise l2vpn evpn; redistribute connected",
        *lines,
        vrfs=(),
    )
    spine = [
        "interface Ethernet3 > no switchport; ip address 100.64.3.0/31",
        "router bgp 65000 > neighbor 100.64.3.1 remote-as 65003; neighbor 100.64.3.1 send-community",
        "router bgp 65000 > address-family evpn > neighbor 100.64.3.1 activate",
    ]
    others = [EOS.parse(name, name, Capture(config)) for name, config in fabrics.configs(spine=spine).items()]
    return audit(text, others=others)


def test_an_evpn_leaf_beside_eos_passes():
    assert catalyst().verdict == "pass"


@pytest.mark.parametrize(
    "lines",
    [
        [RED + "route-target import 2:2 stitching"],
        [RED + "route-target import 2:2"],
        [RED + "export map M", "route-map M permit 10 > set extcommunity rt 2:2 additive"],
        [
            "l2vpn evpn instance 10 vlan-based > route-target 1020:1",
            "vlan configuration 10 > member evpn-instance 10 vni 1020",
        ],
    ],
    ids=lambda lines: lines[0][-30:],
)
def test_an_evpn_leaf_that_joins_two_tenants(lines):
    assert {("red", "blue"), ("blue", "red")} & {pair[:2] for pair in paths(catalyst(*lines))}


def test_multicast_flooding_stays_within_a_whole_snapshot():
    group = "interface nve1 > member vni {} mcast-group 239.1.1.1"
    assert catalyst(group.format(1010)).verdict == "pass"
    assert ("red", "blue", "l2") in paths(catalyst(group.format(1020), "vlan configuration 10 > member vni 1020"))


def test_a_target_whose_as_is_rewritten_may_be_another_tenants():
    imports = RED + "route-target import 65003:2 stitching"
    exports = ["vrf definition blue > rd 2:2; address-family ipv4 > route-target export 65000:2 stitching"]
    exports.append("interface Gi1/0/2 > no switchport; vrf forwarding blue; ip address 10.2.3.1 255.255.255.0")
    exports.append("router bgp 65003 > address-family ipv4 vrf blue > redistribute connected")
    rewrite = "router bgp 65003 > address-family l2vpn evpn > rewrite-evpn-rt-asn"

    assert catalyst(rewrite).verdict == catalyst(imports, *exports).verdict == "pass"
    assert ("red", "blue", "ipv4") in paths(catalyst(imports, *exports, rewrite))


@pytest.mark.parametrize(("source", "verdict"), [("Vlan901", "pass"), ("Loopback0", "unproven")])
def test_a_relay_may_send_only_from_its_own_vrf(source, verdict):
    defaults = ["service-template DEFAULT_CRITICAL_VOICE_TEMPLATE > voice vlan", "gatekeeper > shutdown"]
    relay = f"interface Vlan10 > ip helper-address 10.1.0.9; ip dhcp relay source-interface {source}"

    assert catalyst(*defaults, relay).verdict == verdict


@pytest.mark.parametrize("with_a_vni", [True, False])
def test_what_a_vrf_imports_from_its_own_switch_may_go_on_into_evpn(with_a_vni):
    hub = [
        "vrf definition hub > rd 3:3; address-family ipv4 > route-target import 1:1; route-target export 2:2",
        "interface Gi1/0/3 > no switchport; vrf forwarding hub; ip address 10.3.0.1 255.255.255.0",
    ]
    tunnel = ["vlan configuration 903 > member vni 5003", "interface nve1 > member vni 5003 vrf hub"]
    tunnel.append("interface Vlan903 > vrf forwarding hub; ip unnumbered Loopback0")

    assert (("blue", "red", "ipv4") in paths(catalyst(*hub, *(tunnel if with_a_vni else ())))) == with_a_vni


@pytest.mark.parametrize(
    ("lan", "verdict"), [([], "pass"), (["interface Ethernet21 > no switchport; ip address 10.8.0.1/24"], "unproven")]
)
def test_a_tenants_router_with_a_dhcp_port_is_not_the_underlay(lan, verdict):
    handoff = ["interface Ethernet20 > no switchport; vrf red; ip address 10.9.0.0/31"]
    texts = fabrics.configs(leaf1=[*handoff, "ip route vrf red 0.0.0.0/0 10.9.0.1", *lan])
    own = router(
        "interface Gi1 > ip address 10.9.0.1 255.255.255.254",
        "interface Gi2 > ip address dhcp",
        "ip route 0.0.0.0 0.0.0.0 Gi2",
        vrfs=(),
    )

    assert audit(own, others=[EOS.parse(name, name, Capture(text)) for name, text in texts.items()]).verdict == verdict


def test_a_tenants_router_whose_config_is_cut_short_is_not_the_underlay():
    texts = fabrics.configs(leaf1=["interface Ethernet20 > no switchport; vrf red; ip address 10.9.0.0/31"])
    own = router("interface Gi1 > ip address 10.9.0.1 255.255.255.254", vrfs=()).removesuffix("end\n")

    report = audit(own, others=[EOS.parse(name, name, Capture(text)) for name, text in texts.items()])

    assert {finding.rule for finding in report.findings} == {"unreadable"}


def test_an_l3_vni_whose_vlan_is_in_another_vrf_is_not_understood():
    assert "unparsed" in {finding.rule for finding in catalyst("interface Vlan901 > vrf forwarding blue").findings}


@pytest.mark.parametrize(
    ("line", "target"), [("l2vpn evpn", "65000:7"), ("l2vpn evpn > route-target auto vni", "65000:99")]
)
def test_the_automatic_target_of_an_evpn_instance(line, target):
    facts = parse(router(line, "vlan configuration 5 > member evpn-instance 7 vni 99")).facts

    assert {x.value for x in facts if isinstance(x, f.RouteTarget) and x.instance.kind == "vlan"} == {target}


TRUSTSEC = (
    *SVIS,
    "cts role-based sgt-map vrf red 10.1.0.5 sgt 10",
    "cts role-based sgt-map vlan-list 10 sgt 20",
    "ip access-list role-based WEB > 10 permit tcp dst eq 443; 20 deny ip log; 30 permit udp",
    "cts role-based permissions from 10 to 20 WEB",
    "cts role-based enforcement",
)
IN_VLANS = "cts role-based enforcement vlan-list 10"


def test_sgts_and_their_role_based_acls():
    device = parse(router(*TRUSTSEC, IN_VLANS))
    contracts = [fact for fact in device.facts if isinstance(fact, f.Contract)]

    assert device.unparsed == []
    assert f.Selector("red", 10, parse_prefix("10.1.0.5/32")) in device.facts
    assert f.Selector("red", 20, parse_prefix("10.1.1.0/24")) in device.facts
    assert [(x.sender, x.receiver, x.permit, x.flow.protocol, x.flow.ports) for x in contracts] == [
        (10, 20, True, 6, (443, 443)),
        (10, 20, False, None, (0, 65535)),
    ]
    assert f.Enforced("red", 0, permits=True) in device.facts


@pytest.mark.parametrize(
    "lines", [[], [IN_VLANS, "cts authorization list ISE"], [IN_VLANS, "cts role-based monitor all"]]
)
def test_sgacls_that_may_not_be_in_force(lines):
    assert not any(isinstance(fact, f.Enforced) for fact in parse(router(*TRUSTSEC, *lines)).facts)
