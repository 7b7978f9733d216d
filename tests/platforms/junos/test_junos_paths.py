"""Each way in which Junos joins two instances shows, in both forms, and a fabric with none of them passes."""

import pytest

from fabric.model import facts as f
from fabric.model.ip import exactly, parse_prefix
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.policy import RouteAttributes, RoutingPolicy
from fabric.planes.ethernet.analysis.switch import SwitchIndex
from tests.platforms.junos.switches import audit, in_braces, leaf, parse, paths
from tests.support.site import rules

RED, BLUE, HUB = (f"routing-instances {vrf}" for vrf in ("red", "blue", "hub"))
P = "policy-options policy-statement P"
TAKES_BLUE = f"{P} term 1 from community [ red blue ]\n{P} term 1 then accept\n"
IMPORTS = f"{TAKES_BLUE}{RED} vrf-import P\n"
ADDS_RED = f"{P} term 1 then community add red\n{P} term 1 then accept\n"
NO_EVPN = f"deactivate {RED} protocols\ndeactivate {BLUE} protocols\n"
AUTO = f"{RED} routing-options auto-export\n{BLUE} routing-options auto-export\n"
FROM_BLUE = f"{P} term 1 from instance blue\n{P} term 1 then accept\n{RED} routing-options instance-import P\n"
GROUP = "routing-options rib-groups G import-rib [ blue.inet.0 red.inet.0 ]\n"
DIRECT = f"{GROUP}{BLUE} routing-options interface-routes rib-group inet G\n"
NEXT_TABLE = "routing-options static route 10.2/16 next-table blue.inet.0"
TUNNEL = "".join(
    f"interfaces lt-0/0/0 unit {unit} encapsulation ethernet\ninterfaces lt-0/0/0 unit {unit} peer-unit {3 - unit}\n"
    f"interfaces lt-0/0/0 unit {unit} family inet address 10.9.0.{unit}/30\n{vrf} interface lt-0/0/0.{unit}\n"
    for unit, vrf in ((1, RED), (2, BLUE))
)
MAC_VRF = """
routing-instances M instance-type mac-vrf
routing-instances M protocols evpn encapsulation vxlan
routing-instances M vtep-source-interface lo0.0
routing-instances M route-distinguisher 192.0.2.1:77
routing-instances M vlans v vlan-id 20
routing-instances M vlans v l3-interface irb.77
interfaces irb unit 77 family inet address 10.1.77.1/24
routing-instances red interface irb.77
"""
AWARE = f"{MAC_VRF}routing-instances M service-type vlan-aware\nrouting-instances M vlans v vxlan vni "
BASED = f"{MAC_VRF}routing-instances M service-type vlan-based\nrouting-instances M vlans v vxlan vni 777\n"
SHARED_TARGET = "routing-instances M vrf-target target:65000:99"

RED_TO_BLUE = {
    "vrf-target": f"{RED} vrf-target import target:65000:2",
    "the last vrf-target": f"{RED} vrf-target target:65000:2",
    "vrf-import": IMPORTS,
    "vrf-target beside a policy": f"{IMPORTS.replace('blue', 'hub')}{RED} vrf-target target:65000:2",
    "any administrator": IMPORTS.replace("blue ]", "any ]") + "policy-options community any members target:*:2",
    "vrf-export": f"{ADDS_RED}{BLUE} vrf-export P",
    "a target on type 5 routes": f"{ADDS_RED}{BLUE} protocols evpn ip-prefix-routes export P",
    "a target on an EVPN session": f"{ADDS_RED}protocols bgp group fabric export P",
    "a target from a term that goes on": f"{P} term 1 then community add red\n{P} then accept\n{BLUE} vrf-export P",
    "a target from a subroutine": f"{ADDS_RED}{P}2 from policy P\n{P}2 then accept\n{BLUE} vrf-export P2",
    "a target from an expression": f"{ADDS_RED}{P}2 then accept\n{BLUE} vrf-export ( P2 && P )",
    "type 2 routes pass the type 5 policy": f"{ADDS_RED}{BLUE} vrf-export P\n{P}2 then reject\n"
    f"{BLUE} protocols evpn ip-prefix-routes export P2\n{BLUE} protocols evpn irb-symmetric-routing vni 5002",
    "an interconnect": f"{RED} protocols evpn interconnect vrf-target target:65000:2",
    "auto-export": NO_EVPN + AUTO + IMPORTS,
    "auto-export past the type 5 policy": f"{AUTO}{IMPORTS}{P}2 then reject\n"
    f"{RED} protocols evpn ip-prefix-routes import P2",
    "instance-import": FROM_BLUE,
    "instance-import with no final reject": FROM_BLUE.replace("then accept", "then tag 5"),
    "a RIB group": DIRECT,
    "a RIB group of BGP": f"{GROUP}{BLUE} protocols bgp group ce family inet unicast rib-group G",
    "next-table": f"{RED} {NEXT_TABLE}",
    "a next hop on another VRF's interface": f"{RED} routing-options static route 10.2.1.0/24 next-hop irb.20",
    "a logical tunnel": TUNNEL,
    "a MAC-VRF with blue's VNI": f"{AWARE}10020\n{SHARED_TARGET}",
    "a VLAN-based MAC-VRF with another's target": f"{BASED}{SHARED_TARGET}\n"
    + BASED.replace(" M ", " N ").replace("77", "78").replace("red", "blue")
    + SHARED_TARGET.replace(" M ", " N "),
    "a group": f"groups G {RED} {NEXT_TABLE}\napply-groups G",
    "a group with a wildcard": f"groups G routing-instances <r*> {NEXT_TABLE}\n{RED} apply-groups G",
    "a reject by a community that type 5 routes may lose": f"{P} term 0 from community tag\n{P} term 0 then reject\n"
    f"{IMPORTS}policy-options community tag members 1:1\n{P}2 then community add tag\n{P}2 then accept\n"
    f"{BLUE} vrf-export P2\n{P}2 then community add blue",
    "an inactive reject": f"{P} term 0 then reject\n{IMPORTS}deactivate {P} term 0",
    "an inactive route filter": f"{IMPORTS}{P} term 1 from route-filter 10.9.0.0/16 exact\n"
    f"deactivate {P} term 1 from route-filter 10.9.0.0/16 exact",
}
APART = {
    "nothing": "",
    "an inactive import": f"{IMPORTS}deactivate {RED} vrf-import",
    "an import that rejects first": f"{P} term 0 from community blue\n{P} term 0 then reject\n{IMPORTS}",
    "an import of other prefixes": f"{P} term 0 from community red\n{P} term 0 then accept\n{IMPORTS}"
    f"{P} then reject\n"
    f"{P} term 1 from route-filter 10.9.0.0/16 orlonger",
    "auto-export with targets of their own": AUTO,
    "auto-export on one side": f"{NO_EVPN}{IMPORTS}{RED} routing-options auto-export",
    "a RIB group that nothing uses": GROUP,
    "a RIB group for static routes that there are none of": f"{GROUP}{BLUE} routing-options static rib-group G",
    "a RIB group that rejects for red": f"{DIRECT}{P} term 1 to rib red.inet.0\n{P} term 1 then reject\n"
    "routing-options rib-groups G import-policy P",
    "instance-export that rejects": f"{FROM_BLUE}{P}2 then reject\n{BLUE} routing-options instance-export P2",
    "a MAC-VRF that reuses blue's VLAN ID": f"{AWARE}777\n{SHARED_TARGET}",
    "a group that is not applied": f"groups G {RED} {NEXT_TABLE}",
    "a group with an exception": f"groups G {RED} {NEXT_TABLE}\napply-groups G\n{RED} apply-groups-except G",
    "a group that the config overrides": "groups G routing-instances <*> vrf-target target:1:1\napply-groups G",
}
NOT_FOLLOWED = {
    "filter-based forwarding": "firewall family inet filter F term 1 then routing-instance blue",
    "a commit script": "system scripts commit file more.slax",
    "an ephemeral database": "system configuration-database ephemeral instance E",
    "a logical system": "logical-systems L interfaces et-0/0/9 unit 0 family inet",
    "an analyzer": "forwarding-options analyzer A output interface et-0/0/1.0",
    "a relay into another instance": f"{RED} forwarding-options dhcp-relay forward-only routing-instance blue",
    "MPLS from a tenant": "interfaces irb unit 10 family mpls",
    "every interface in an instance": f"{RED} interface all",
    "an instance with no type": "routing-instances green interface et-0/0/48.0",
    "an import of any route": f"{P} then accept\n{RED} vrf-import P",
    "an import by a pattern": f"{IMPORTS}policy-options community blue invert-match",
    "a route target in hexadecimal": f"{ADDS_RED}policy-options community red members 0x2:1:1\n{HUB} vrf-export P",
    "a subroutine that calls itself": f"{P} from policy P\n{P} then accept\nprotocols bgp group fabric export P",
    "auto-export in the master instance": "routing-options auto-export",
    "a VLAN bundle": f"{MAC_VRF}routing-instances M service-type vlan-bundle",
    "a group under an inactive statement": f"groups G {RED} {NEXT_TABLE}\napply-groups G\n"
    f"{RED} routing-options multipath\ndeactivate {RED} routing-options",
    "a group with a condition": f"groups G when time 22:00 to 06:00\n{RED} apply-groups G",
    "a setting after a description": f"{RED} description web vrf-import P",
    "an action after a condition": f"{P} from protocol direct then accept",
    "an action after another": f"{P} then as-path-prepend 65000 community add red",
    "a redirect after a condition": "firewall filter F term 1 from protocol tcp then routing-instance blue",
    "an edit": f"insert {P} term 2 before term 1",
}


@pytest.mark.parametrize("lines", RED_TO_BLUE.values(), ids=RED_TO_BLUE)
def test_red_gets_to_blue_by(lines):
    config = leaf(1, lines)
    report = audit(config)

    assert ("red", "blue") in paths(report)
    assert not rules(report) & {"unparsed", "unreadable"}
    assert parse(in_braces(config)).facts.keys() == parse(config).facts.keys()


@pytest.mark.parametrize("lines", APART.values(), ids=APART)
def test_tenants_stay_apart_with(lines):
    assert rules(audit(in_braces(leaf(1, lines)))) == set()


@pytest.mark.parametrize("lines", NOT_FOLLOWED.values(), ids=NOT_FOLLOWED)
def test_what_is_not_followed_is_unparsed(lines):
    assert parse(leaf(1, lines)).unparsed


def test_a_copied_route_is_not_copied_again():
    spokes = f"""
    {P} term 1 from instance hub\n{P} term 1 then accept
    {RED} routing-options instance-import P\n{BLUE} routing-options instance-import P
    {P}2 term 1 from instance [ red blue ]\n{P}2 term 1 then accept\n{HUB} routing-options instance-import P2
    deactivate {HUB} protocols
    """

    assert paths(audit(leaf(1, spokes))) == {("red", "hub"), ("hub", "red"), ("blue", "hub"), ("hub", "blue")}


def test_auto_export_copies_only_the_routes_that_get_the_target():
    lines = f"""{NO_EVPN}{AUTO}{BLUE} vrf-export P
    {BLUE} routing-options static route 10.2.7.0/24 discard
    {P} term 1 from route-filter 10.2.7.0/24 exact\n{ADDS_RED}{P} term 2 then community add blue\n{P} term 2 then accept
    """
    network = EthernetFabric([parse(leaf(1, lines))])
    red = network.tables.get(network.switches["leaf1"], "red")

    assert {str(route.span) for route in red.routes if route.leaked} == {"10.2.7.0/24"}


def test_ports_join_vlans_in_each_style():
    lines = """
    interfaces interface-range R member-range et-0/0/10 to et-0/0/11
    interfaces interface-range R unit 0 family ethernet-switching interface-mode trunk
    groups G interfaces <et-0/0/1?> unit 0 family ethernet-switching vlan members [ red-net 20 ]
    apply-groups G
    interfaces et-0/0/11 native-vlan-id 30
    interfaces et-0/0/20 unit 5 encapsulation vlan-bridge
    interfaces et-0/0/20 unit 5 vlan-id 5
    vlans red-net interface et-0/0/20.5
    """
    facts = parse(leaf(1, lines)).facts

    assert f.Switchport("et-0/0/10", None, frozenset((10, 20))) in facts
    assert f.Switchport("et-0/0/11", 30, frozenset((10, 20))) in facts
    assert f.ExtraVlan("et-0/0/20", 5, 10) in facts


REJECTS_TEN = f"{P} term 1 from route-filter 10.0.0.0/8 orlonger\n{P} term 1 then reject\n"
ACCEPTS = f"{P}2 then accept\n"


@pytest.mark.parametrize(
    ("policies", "chain", "passes"),
    [
        (REJECTS_TEN, "P", False),
        (REJECTS_TEN + ACCEPTS, "[ P2 P ]", True),
        (REJECTS_TEN + ACCEPTS, "( P2 && P )", False),
        (REJECTS_TEN + ACCEPTS, "( P || P2 )", True),
        (f"{P} term 0 then next policy\n{REJECTS_TEN}", "P", True),
        (f"{REJECTS_TEN}{P} term 1 then next term", "P", True),
        (f"{REJECTS_TEN}{P} term 1 from as-path ANY", "P", True),
        # Only the longest filter is tried, and the route fails it.
        (f"{REJECTS_TEN}{P} term 1 from route-filter 10.1.0.0/16 exact", "P", True),
        (f"{REJECTS_TEN}{P} term 1 from route-filter 10.1.0.0/16 upto /24 accept", "P", True),
        (f"{REJECTS_TEN}{P}2 term 1 from policy P\n{P}2 term 1 then accept\n{P}2 then reject", "P2", False),
        (f"{ACCEPTS}{P} term 1 from policy P2\n{P} term 1 then reject", "P", False),
    ],
)
def test_a_chain_of_policies_decides_as_junos_does(policies, chain, passes):
    switch = SwitchIndex(parse(leaf(1, f"{policies}\nprotocols bgp group fabric import {chain}")))
    (neighbor,) = switch.all(f.Neighbor)
    route_map = RoutingPolicy(switch, {}).route_map(neighbor.filters[0].name)
    route = RouteAttributes(exactly(parse_prefix("10.1.1.0/24")), frozenset(), frozenset(), True)

    assert bool(route_map.run(route)) == passes


def test_multicast_flooding_stays_within_a_whole_snapshot():
    assert audit(leaf(1, "vlans red-net vxlan multicast-group 239.1.1.1")).verdict == "pass"
