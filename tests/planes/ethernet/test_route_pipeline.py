"""Routes keep their attributes from origin to import. Each row has a healthy fabric, and the lines that open it."""

import pytest

from fabric import platforms
from fabric.model.device import Capture
from fabric.model.facts import Neighbor
from fabric.verifier import verdict
from tests.support.fabrics import audit, configs, indented

RED, BLUE = "router bgp 65001 > vrf red > ", "router bgp 65001 > vrf blue > "
FAR_BLUE = "router bgp 65002 > vrf blue > "
CROSSING = ("leak", "foreign-route", "underlay")


def crossings(report):
    """Who holds whose routes, in which family. Nothing may hide behind a line that was not read."""
    assert not {finding.rule for finding in report.findings} & {"unparsed", "unreadable"}
    return {(found.sender, found.receiver, found.plane) for found in report.findings if found.rule in CROSSING}


def only(prefix, name="ONLY"):
    ip = "ipv6" if ":" in prefix else "ip"
    rule = f"ipv6 prefix-list {name} > seq 10 permit" if ip == "ipv6" else f"ip prefix-list {name} seq 10 permit"
    return [f"{rule} {prefix}", f"route-map {name} permit 10 > match {ip} address prefix-list {name}"]


def leaks_from(source, route_map="ONLY"):
    return [f"router general > vrf red > leak routes source-vrf {source} subscribe-policy {route_map}"]


V4, V6 = {("red", "blue", "ipv4")}, {("red", "blue", "ipv6")}
UNDERLAY = {("red", "default", "ipv4")}
IMPORTS = [RED + "route-target import evpn 2:2; route-target import evpn route-map ONLY"]
BY_COMMUNITY = ["ip community-list SHARED permit 7:7", "route-map ONLY permit 10 > match community SHARED"]
TAG = "route-map TAG permit 10 > set community 7:7"
ADD_RED = "route-map ADD permit 10 > set extcommunity rt 1:1 additive"
AGGREGATE = BLUE + "aggregate-address 10.2.0.0/16"
NEIGHBOR = "router bgp 65000 > neighbor 100.64.1.1 "

# The lines of a healthy fabric, the further lines, and what crosses with them.
EOS = {
    "a deny that continues is overruled": (
        {"leaf1": [*only("10.2.0.0/24"), "route-map ONLY deny 5", *leaks_from("blue")]},
        {"leaf1": ["route-map ONLY deny 5 > continue"]},
        V4,
    ),
    "an aggregate crosses a leak": ({"leaf1": only("10.2.0.0/16") + leaks_from("blue")}, {"leaf1": [AGGREGATE]}, V4),
    "an aggregate has the communities of what is in it": (
        {
            "leaf1": [
                *only("10.2.0.0/16"),
                *BY_COMMUNITY,
                *IMPORTS,
                "route-map ONLY permit 10",
                TAG,
                AGGREGATE + " as-set",
            ]
        },
        {"leaf1": [BLUE + "redistribute connected route-map TAG"]},
        V4,
    ),
    "an aggregate has the unknown communities of what it imports": (
        {
            "leaf1": [
                *only("10.2.0.0/16"),
                *BY_COMMUNITY,
                *IMPORTS,
                "route-map NAMED permit 10 > set community 7:7 GSHUT",
            ],
            "leaf2": [FAR_BLUE + "aggregate-address 10.2.0.0/16 as-set"],
        },
        {"leaf1": [BLUE + "redistribute connected route-map NAMED"]},
        V4,
    ),
    "the underlay's IGP is redistributed with a target": (
        {"leaf2": [ADD_RED, "router bgp 65002 > vrf default > route-target export evpn 9:9"]},
        {"leaf2": ["router bgp 65002 > redistribute ospf route-map ADD"]},
        UNDERLAY,
    ),
    "redistribution sets a target": (
        {"leaf2": [ADD_RED]},
        {"leaf2": [FAR_BLUE + "redistribute connected route-map ADD"]},
        V4 | V6,
    ),
    "a network statement sets a target": (
        {"leaf2": [ADD_RED]},
        {"leaf2": [FAR_BLUE + "network 10.2.0.0/24 route-map ADD"]},
        V4,
    ),
    "an aggregate's map matches on other routes": (
        {"leaf2": [*only("10.2.0.0/24", "ADD"), ADD_RED]},
        {"leaf2": [FAR_BLUE + "aggregate-address 10.2.0.0/16 attribute-map ADD"]},
        V4,
    ),
    "an export map does not stop an exported default": (
        {
            "leaf1": only("0.0.0.0/0") + IMPORTS,
            "leaf2": [*only("10.2.0.0/24"), FAR_BLUE + "route-target export evpn route-map ONLY"],
        },
        {"leaf2": [FAR_BLUE + "default-route export evpn always"]},
        V4,
    ),
    "an export map marks host routes": (
        {"leaf1": [*only("10.2.0.0/24 ge 32"), *BY_COMMUNITY, *IMPORTS], "leaf2": [TAG]},
        {"leaf2": [FAR_BLUE + "route-target export evpn route-map TAG"]},
        V4,
    ),
    "a map filters one family": (
        {
            "leaf1": [
                *only("10.1.0.0/16 le 32"),
                RED + "address-family ipv4 > route-target import evpn 2:2; route-target import evpn route-map ONLY",
            ]
        },
        {"leaf1": [RED + "route-target import evpn 2:2"]},
        V6,
    ),
    "the family's map may replace the VRF's": (
        {"leaf1": [*only("10.1.0.0/16 le 32"), *IMPORTS, "route-map ALL permit 10"]},
        {"leaf1": [RED + "address-family ipv4 > route-target import evpn route-map ALL"]},
        V4,
    ),
    "a match on communities may hold for a route that is not BGP's": (
        {"leaf1": BY_COMMUNITY},
        {"leaf1": leaks_from("blue")},
        V4 | V6,
    ),
    "after continue, a match may see what came in": (
        {
            "leaf1": [
                *IMPORTS,
                "ip community-list SHARED permit 7:7",
                "route-map ONLY permit 20 > match community SHARED",
                "route-map ONLY deny 10 > set community 8:8; continue",
            ],
            "leaf2": [TAG],
        },
        {"leaf2": [FAR_BLUE + "network 10.2.0.0/24 route-map TAG"]},
        V4,
    ),
    "a spine originates a default": (
        {"leaf1": only("0.0.0.0/0") + leaks_from("default")},
        {"spine": [NEIGHBOR + "default-originate always"]},
        UNDERLAY,
    ),
    "a spine aggregates the loopbacks": (
        {"leaf1": only("192.0.2.0/24") + leaks_from("default")},
        {"spine": ["router bgp 65000 > aggregate-address 192.0.2.0/24"]},
        UNDERLAY,
    ),
    "a spine has a network statement": (
        {"leaf1": only("192.0.2.0/24") + leaks_from("default")},
        {"spine": ["router bgp 65000 > network 192.0.2.0/24"]},
        UNDERLAY,
    ),
    "one leaf exports what the underlay has": (
        {
            "leaf1": [
                *only("100.64.2.0/31"),
                RED + "route-target import evpn 9:9; route-target import evpn route-map ONLY",
            ]
        },
        {"leaf1": ["router bgp 65001 > vrf default > route-target export evpn 9:9"]},
        UNDERLAY,
    ),
}


@pytest.mark.parametrize("name", EOS)
def test_eos(name):
    healthy, opening, expected = EOS[name]
    opened = {device: [*healthy.get(device, []), *opening.get(device, [])] for device in healthy | opening}

    assert audit(configs(**healthy)).verdict == "pass"
    assert crossings(audit(configs(**opened))) == expected


def test_a_prefix_list_on_an_evpn_session_may_match_nothing():
    spine = [*only("0.0.0.0/0 le 32", "ANY"), "route-map ADD deny 5 > match ip address prefix-list ANY", ADD_RED]
    spine.append("router bgp 65000 > address-family evpn > neighbor 100.64.1.1 route-map ADD out")

    assert crossings(audit(configs(spine=spine))) >= V4


def test_a_route_may_come_back_from_a_peer_with_a_community():
    link = "interface Ethernet8 > no switchport; vrf {}; ip address 172.16.1.{}/31"
    leaf1 = [*BY_COMMUNITY, *IMPORTS, link.format("blue", 0), BLUE + "neighbor 172.16.1.1 remote-as 64999"]
    peer = ["service routing protocols model multi-agent", "ip routing", TAG, link.format("default", 1)]
    peer.append("router bgp 64999 > neighbor 172.16.1.0 remote-as 65001")
    leaf1.append("ip prefix-list OWN seq 10 permit 10.2.0.0/24")
    leaf1.append("route-map ONLY permit 10 > match ip address prefix-list OWN")

    assert crossings(audit(configs(leaf1=leaf1, peer=peer))) == set()
    peer.append("router bgp 64999 > neighbor 172.16.1.0 route-map TAG out")
    assert crossings(audit(configs(leaf1=leaf1, peer=peer))) == V4


@pytest.mark.parametrize(("named", "expected"), [("", set()), (" route-map ADD", {("blue", "red", "ipv4")})])
def test_an_originated_default_has_the_targets_of_its_own_map(named, expected):
    link = "interface Ethernet8 > no switchport; vrf red; ip address 172.16.1.{}/31"
    leaf1 = [link.format(0), "route-map ADD permit 10 > set extcommunity rt 2:2 additive"]
    leaf1.append(RED + f"neighbor 172.16.1.1 remote-as 65002; neighbor 172.16.1.1 default-originate{named}")
    leaf2 = [link.format(1), "router bgp 65002 > vrf red > neighbor 172.16.1.0 remote-as 65001"]

    assert crossings(audit(configs(leaf1=leaf1, leaf2=leaf2))) == expected


def test_nvue_names_the_map_of_an_originated_default():
    setting = "nv set vrf red router bgp neighbor 10.1.0.9 address-family ipv4-unicast default-route-origination"
    config = f"nv set vrf red router bgp enable on\n{setting} enable on\n{setting} policy ADD\n"

    device = platforms.parser("nvue").parse("leaf", "leaf.cfg", Capture(config))

    assert [fact.default_maps for fact in device.facts if isinstance(fact, Neighbor)] == [("ADD",)]


@pytest.mark.parametrize(
    "lines",
    [
        ["ip prefix-list L permit 10.2.0.0/24", "ip prefix-list L seq 8 deny 0.0.0.0/0 le 32"],
        [
            "router bgp 65001 > neighbor OUT peer group; address-family ipv4 > neighbor OUT route-map NO in",
            RED + "neighbor 10.1.0.9 peer group OUT; neighbor 10.1.0.9 route-map YES in",
        ],
    ],
    ids=["entries with and without numbers", "a neighbour's map and its group's for one family"],
)
def test_an_order_that_no_source_gives_is_not_understood(lines):
    assert "unparsed" in {finding.rule for finding in audit(configs(leaf1=lines)).findings}


def test_a_jump_backward_is_not_understood():
    report = audit(configs(leaf1=["route-map LOOP permit 20 > continue 10"]))

    assert [finding.rule for finding in report.findings] == ["unparsed"]


def test_an_import_with_no_filter_is_unproven_though_nothing_is_announced():
    silent = ["vrf instance quiet", "interface Ethernet7 > no switchport; vrf quiet; ip address 10.7.0.1/24"]
    silent.append("router bgp 65001 > vrf quiet > route-target export evpn 7:7")

    report = audit(configs(leaf1=[*silent, RED + "route-target import evpn 7:7"]))

    assert audit(configs(leaf1=silent)).verdict == "pass"
    assert [(found.rule, found.sender, found.receiver) for found in report.findings] == [("open-join", "red", "quiet")]
    assert "route-target import evpn 7:7" in [item.text for item in report.findings[0].evidence]
    assert report.verdict == "unproven"


@pytest.mark.parametrize(
    ("inbound", "expected"),
    [
        ("description nothing", "unproven"),
        ("set extcommunity rt 9:9", "unproven"),
        ("set extcommunity none", "pass"),
        ("set extcommunity rt 2:2 additive", "fail"),
    ],
)
def test_an_outside_peer_may_send_any_target(inbound, expected):
    session = RED + "neighbor 10.1.0.9 remote-as 64999; neighbor 10.1.0.9 route-map IN in"

    assert audit(configs(leaf1=[f"route-map IN permit 10 > {inbound}", session])).verdict == expected


@pytest.mark.slow
def test_targets_that_ring_round_many_vrfs_do_not_multiply():
    lines = []
    for number in range(20, 44):
        lines += [
            f"vrf instance v{number}",
            f"interface Ethernet{number} > no switchport; vrf v{number}; ip address 10.{number}.0.1/24",
            f"router bgp 65001 > vrf v{number} > redistribute connected; route-target import evpn 9:9; "
            f"route-target export evpn 9:9; route-target export evpn 9:{number}; "
            "route-target export evpn imported-route",
        ]

    assert audit(configs(leaf1=lines)).verdict == "fail"


def one_switch(platform, lines):
    device = platforms.parser(platform).parse("leaf", "leaf.cfg", Capture(lines, modelled=True))
    return verdict.audit([device], {})


def frr(*lines):
    kernel = "iface lo inet loopback\n  post-up sysctl -qw net.ipv4.ip_forward=1\n"
    for number, vrf in enumerate(("red", "blue", "hub"), 1):
        kernel += f"iface {vrf}\n  vrf-table 100{number}\n"
        for family, everything in (("4", "0.0.0.0/0"), ("6", "::/0")):
            route = f"unreachable {everything} table 100{number} metric 4278198272"
            kernel += f"  post-up ip -{family} route replace {route}\n"
        kernel += f"iface swp{number}\n  vrf {vrf}\n  address 10.{number}.0.1/24\n"
    return one_switch("linux", kernel + "frr version 8.4\n" + indented(lines) + "end\n")


def in_frr(vrf, lines):
    return f"router bgp 1 vrf {vrf} > address-family ipv4 unicast > {lines}"


FRR_IMPORT = in_frr("red", "import vrf blue; import vrf route-map ONLY")
FRR_BY_COMMUNITY = ["bgp community-list standard SHARED seq 5 permit 7:7", BY_COMMUNITY[1], TAG, FRR_IMPORT]
FRR = {
    "redistribution sets the community": (FRR_BY_COMMUNITY, "redistribute connected route-map TAG"),
    "a network statement sets it": (FRR_BY_COMMUNITY, "network 10.2.0.0/24 route-map TAG"),
    "an aggregate": ([*only("10.2.0.0/16"), FRR_IMPORT], "aggregate-address 10.2.0.0/16"),
}


@pytest.mark.parametrize("name", FRR)
def test_frr_leaks_from_the_bgp_table(name):
    healthy, opening = FRR[name]
    healthy = [*healthy, in_frr("blue", "redistribute connected")]

    assert crossings(frr(*healthy)) == set()
    assert crossings(frr(*healthy, in_frr("blue", opening))) == V4


def test_a_list_with_the_internet_community_matches_every_route():
    lines = [line.replace("permit 7:7", "permit 0:0") for line in FRR_BY_COMMUNITY]

    assert crossings(frr(*lines, in_frr("blue", "redistribute connected"))) == V4


def test_frr_leaks_no_leaked_route_again():
    lines = [in_frr("blue", "redistribute connected"), in_frr("hub", "import vrf blue; redistribute connected")]

    found = crossings(frr(*lines, in_frr("red", "import vrf hub")))

    assert found == {("hub", "blue", "ipv4"), ("red", "hub", "ipv4")}


def nxos(*lines):
    base = ["feature bgp", "route-map ALL permit 10"]
    for number, vrf in enumerate(("red", "blue"), 1):
        base += [
            f"vrf context {vrf} > address-family ipv4 unicast > route-target both {number}:{number}",
            f"vrf context {vrf} > address-family ipv6 unicast > route-target both {number}:{number}",
            f"interface Ethernet1/{number} > no switchport; vrf member {vrf}; ip address 10.{number}.0.1/24; "
            f"ipv6 address fd00:{number}::1/64; no shutdown",
            f"router bgp 1 > vrf {vrf} > address-family ipv4 unicast > redistribute direct route-map ALL",
            f"router bgp 1 > vrf {vrf} > address-family ipv6 unicast > redistribute direct route-map ALL",
        ]
    return one_switch("nxos", indented([*base, *lines]))


def test_nxos_sends_communities_family_by_family():
    neighbor = "router bgp 1 > neighbor 192.0.2.9 > address-family "
    lines = [neighbor + "ipv4 unicast > send-community", neighbor + "l2vpn evpn > send-community extended"]

    facts = nxos(*lines).devices[0].facts

    assert [(fact.sends_communities, fact.sends_targets) for fact in facts if isinstance(fact, Neighbor)] == [
        (False, True)
    ]


def nxos_import(family=4):
    return f"vrf context red > address-family ipv{family} unicast > route-target import 2:2; import map ONLY"


NXOS_BLUE = "router bgp 1 > vrf blue > address-family ipv4 unicast > "
NXOS_BY_COMMUNITY = ["ip community-list standard SHARED seq 10 permit 7:7", BY_COMMUNITY[1], TAG, nxos_import()]
NXOS = {
    "redistribution sets the community": (NXOS_BY_COMMUNITY, NXOS_BLUE + "redistribute direct route-map TAG", V4),
    "an export map sets it": (NXOS_BY_COMMUNITY, "vrf context blue > address-family ipv4 unicast > export map TAG", V4),
    "host routes": ([*only("10.2.0.0/24 ge 32"), nxos_import()], NXOS_BLUE + "redistribute hmm route-map ALL", V4),
    "redistribution sets a target of this switch": ([ADD_RED], NXOS_BLUE + "redistribute direct route-map ADD", V4),
    "a map with only IPv4 lists is bound to IPv6": ([*only("10.1.0.0/24"), nxos_import()], nxos_import(6), V6),
}


@pytest.mark.parametrize("name", NXOS)
def test_nxos_leaks_from_the_bgp_table(name):
    healthy, opening, expected = NXOS[name]

    assert crossings(nxos(*healthy)) == set()
    assert crossings(nxos(*healthy, opening)) == expected
