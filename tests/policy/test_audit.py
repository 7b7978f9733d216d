"""A policy allows what it declares, and nothing more."""

from dataclasses import replace
from datetime import date

import pytest

from fabric.findings.standing import limited
from fabric.model.device import Capture
from fabric.platforms import parser
from fabric.verifier import verdict
from tests.support.fabrics import configs
from tests.support.policies import (
    FUTURE,
    SERVICE,
    THREE,
    access_switch,
    devices,
    errors,
    handoff,
    imports,
    policy,
    states,
    trunk,
    under,
)
from tests.support.site import rules

HUB = "services: {hub: {users: [red, blue], prefixes: [10.3.0.0/24, 'fd00:3::/64']}}"
FIREWALL = "gateways: [{name: fw, at: 'leaf1:Et20'}]"
RED_TO_BLUE = configs(leaf1=[imports(1, "red", 2)])


def accept(rule="leak", sender="red", receiver="blue", more="", until=FUTURE):
    return f"accepted: [{{rule: {rule}, from: {sender}, to: {receiver}, reason: a move, until: {until}{more}}}]"


def test_vrfs_with_one_owner_may_meet_and_reach_no_other():
    texts = configs(THREE, leaf1=[imports(1, "red", 2), trunk()])
    report = under("tenants: {acme: [red, blue, green]}", texts)
    assert (report.verdict, report.tenants) == ("pass", ["acme", "hub"])
    assert states(report) == [("tenants", "applied"), ("tenants", "matches nothing")]

    report = under("tenants: {acme: [red, blue]}", configs(THREE, leaf1=[imports(1, "blue", 3)]))
    assert errors(limited(report, ["acme"])) == {("leak", "acme", "hub", plane) for plane in ("ipv4", "ipv6")}


def test_a_vrf_that_has_an_owners_name_is_listed_as_its():
    assert "blue and red" in under("tenants: {blue: red}", RED_TO_BLUE).declarations[0].text


def test_a_management_vrf_stays_the_underlay_whoever_claims_it():
    lines = ["vrf instance oob", "interface Management1 > vrf oob; ip address 192.168.0.1/24"]
    texts = configs(leaf1=[*lines, "ip route vrf red 192.168.0.0/24 egress-vrf oob 192.168.0.9", "ip routing vrf oob"])
    report = under("tenants: {red: oob}", texts)
    assert "underlay" in rules(report)
    assert ("tenants", "matches nothing") in states(report)


def test_partitions_with_one_owner():
    text = "Default=0x7fff : ALL=limited, SELF=full ;\na=0x0101 : 0x1=full, 0x2=full ;\nb=0x0102 : 0x2=full ;\n"
    manager = [parser("opensm").parse("sm", "partitions.conf", Capture(text + "c=0x0103 : 0x3=full ;\n"))]
    assert verdict.audit(manager, {}).verdict == "fail"
    assert verdict.audit(manager, {}, policy("tenants: {acme: [a, b]}")).verdict == "pass"
    # A service is one of IP alone.
    assert verdict.audit(manager, {}, policy("services: {a: {users: b, prefixes: '::/0'}}")).verdict == "fail"


def test_a_service_within_its_prefixes():
    report = under(HUB, configs(THREE, leaf1=SERVICE))
    assert (report.verdict, report.tenants, report.services) == ("pass", ["blue", "red"], ["hub"])
    assert report.matrices["ipv4"].shared.has("red", "hub")


def test_a_prefix_that_a_service_was_not_declared_to_have():
    report = under(HUB.replace("10.3.0.0/24", "10.3.0.0/25"), configs(THREE, leaf1=SERVICE))
    assert errors(report) == {("leak", user, "hub", "ipv4") for user in ("red", "blue")}
    assert "for 10.3.0.128/25, which hub is not declared" in report.findings[0].message
    assert "route-target import evpn 3:3" in {item.text for item in report.findings[0].evidence}
    assert report.matrices["ipv4"].leaks.has("red", "hub")
    assert not report.matrices["ipv4"].shared.has("red", "hub")


def test_a_route_beyond_a_services_prefixes_that_delivers_nothing():
    lines = ["ip route vrf hub 10.9.0.0/16 Null0", "router bgp 65002 > vrf hub > redistribute static"]
    report = under(HUB, configs(THREE, leaf1=SERVICE, leaf2=lines))
    assert errors(report) == {("foreign-route", user, "hub", "ipv4") for user in ("red", "blue")}
    assert "10.9.0.0/16" in report.findings[0].message


def test_a_family_with_no_prefix_is_closed_both_ways():
    report = under("services: {hub: {users: [red, blue], prefixes: 10.3.0.0/24}}", configs(THREE, leaf1=SERVICE))
    assert {("leak", "red", "hub", "ipv6"), ("leak", "hub", "red", "ipv6")} <= errors(report)
    assert report.planes["ipv4"] == "pass"


def test_a_tenant_that_is_no_user():
    report = under(HUB.replace("red, blue", "red"), configs(THREE, leaf1=SERVICE))
    assert {finding[1:3] for finding in errors(report)} == {("blue", "hub"), ("hub", "blue")}


def test_users_that_reach_each_other_through_their_service():
    default = ["ip route vrf hub 0.0.0.0/0 Null0", "router bgp 65001 > vrf hub > redistribute static"]
    report = under(HUB.replace("10.3.0.0/24", "0.0.0.0/0"), configs(THREE, leaf1=[*SERVICE, *default]))
    assert ("leak", "red", "blue", "ipv4") in errors(report)
    assert "Both use hub" in report.findings[0].message


def test_a_service_shares_no_segment():
    texts = configs(THREE, replace=[("leaf2", "route-target both 1030:1", "route-target both 1010:1")])
    assert ("leak", "red", "hub", "l2") in errors(under(HUB, texts))


def test_a_user_goes_out_through_its_service_only_as_far_as_declared():
    texts = configs(THREE, leaf1=[*handoff("hub", "Ethernet20", bgp=True)], leaf2=[imports(2, "red", 3)])
    trusting = "gateways: [{name: fw, at: 'leaf1:Et20', trust_routes: true}]\n"
    service = "services: {hub: {users: red, prefixes: [%s, 'fd00:3::/64']}}"
    assert errors(under(trusting + service % "10.3.0.0/24, 172.16.0.0/16", texts)) == {("leak", "red", "hub", "ipv4")}
    assert under(trusting + service % "0.0.0.0/0", texts).verdict == "pass"
    assert under(service % "0.0.0.0/0", texts).verdict == "unproven"


def test_a_service_may_answer_through_a_users_gateway():
    lines = [*SERVICE, *handoff("red", "Ethernet20"), "router bgp 65001 > vrf red > redistribute static"]
    assert under(HUB, configs(THREE, leaf1=lines)).verdict == "unproven"
    assert under(f"{HUB}\n{FIREWALL}", configs(THREE, leaf1=lines)).verdict == "pass"


def test_a_gateway_accounts_for_its_own_exits_alone():
    both = [*handoff("red", "Ethernet20"), *handoff("blue", "Ethernet20")]
    assert under(FIREWALL, configs(THREE, leaf1=both)).verdict == "pass"

    report = under(FIREWALL, configs(THREE, leaf1=[*both, *handoff("hub", "Ethernet21")]))
    assert errors(report) == {("external", "hub", "*", None)}


def test_a_gateways_port_does_not_speak_for_a_vlan_that_has_other_ports():
    routes = [f"ip route vrf {vrf} 0.0.0.0/0 10.{n}.0.254" for n, vrf in ((1, "red"), (2, "blue"))]
    texts = configs(leaf1=[trunk("Ethernet20"), *routes])
    assert rules(under(FIREWALL, texts)) == {"external"}
    assert under("gateways: [{name: fw, at: ['leaf1:Et20', 'leaf1:Vlan10', 'leaf1:Vlan20']}]", texts).verdict == "pass"


def test_a_gateway_is_trusted_with_the_route_targets_of_those_that_it_serves():
    both = [*handoff("red", "Ethernet20", bgp=True), *handoff("blue", "Ethernet20", bgp=True)]
    assert under(FIREWALL, configs(leaf1=both)).verdict == "pass"
    assert "route target" in under(FIREWALL, configs(THREE, leaf1=both)).findings[0].message
    assert under(FIREWALL.replace("}", ", trust_routes: true}"), configs(THREE, leaf1=both)).verdict == "pass"

    # One trusted peer says nothing of another in the same VRF.
    second = "router bgp 65001 > vrf red > neighbor 10.1.0.77 remote-as 64000"
    report = under(FIREWALL.replace("}", ", trust_routes: true}"), configs(leaf1=[*both, second]))
    assert any("route target" in finding.message for finding in report.findings)


def test_a_gateway_does_not_stand_for_an_evpn_peer():
    assert under("gateways: [{name: s, at: ['leaf1:Et49', 'leaf2:Et49']}]", configs(spine=None)).verdict == "unproven"


def test_a_hypervisor_accounts_for_its_own_port_alone():
    texts = configs(leaf1=[trunk()], leaf2=[trunk()])
    report = under("hypervisors: [leaf1:Et10, leaf1:Et1, nowhere:Et1]", texts)
    assert {item.device for item in report.findings[0].evidence} == {"leaf2"}
    assert [state for _, state in states(report)] == ["applied", "matches nothing", "matches nothing"]
    assert under("hypervisors: [leaf1:Et10, leaf2:Ethernet10]", texts).verdict == "pass"


def test_no_host_can_keep_two_tenants_on_one_tag_apart():
    def bond(vlan):
        segment = "evpn ethernet-segment > identifier 0000:0000:0000:0000:0001"
        member = "interface Ethernet11 > channel-group 5 mode active"
        return [f"interface Port-Channel5 > switchport access vlan {vlan}; {segment}", member]

    report = under("hypervisors: [leaf1:Po5, leaf2:Po5]", configs(leaf1=bond(10), leaf2=bond(20)))
    assert "same tag" in report.findings[0].message
    assert report.verdict == "unproven"


def test_a_hypervisor_does_not_cover_other_hosts_in_a_spare_vlan():
    lines = ["vlan 99", trunk(vlans="10,20,99"), trunk("Ethernet11", "10,99"), trunk("Ethernet12", "20,99")]
    assert under("hypervisors: leaf1:Et10", configs(leaf1=lines)).verdict == "unproven"


LINK = "links: [['leaf1:Et10', 'access:Et1']]"


def test_a_link_is_followed():
    assert under(LINK, configs(leaf1=[trunk()], access=access_switch(trunk("Ethernet1")))).verdict == "pass"

    router = [f"interface Vlan{n}0 > ip address 10.{n}.0.9/24" for n in (1, 2)]
    texts = configs(leaf1=[trunk()], access=access_switch(trunk("Ethernet1"), "ip routing", *router))
    assert ("leak", "red", "blue", "ipv4") in errors(under(f"{LINK}\nhypervisors: leaf1:Et10", texts))


@pytest.mark.parametrize("seen", [("server", "eth0"), ("access", "Ethernet2"), ("leaf2", "Ethernet1")])
def test_a_link_that_lldp_contradicts_is_not_followed(seen):
    texts = configs(leaf1=[trunk()], access=access_switch(trunk("Ethernet1"), trunk("Ethernet2")))
    report = under(LINK, texts, {("leaf1", "Ethernet10"): seen})
    assert states(report) == [("links", "contradicted")]
    assert "miscabled" in rules(report)


def test_a_link_does_not_replace_one_that_addresses_show():
    ends = [
        f"interface Ethernet2{n} > no switchport; vrf {vrf}; ip address 10.9.0.{n}/31"
        for n, vrf in enumerate(THREE[:2])
    ]
    texts = configs(leaf1=ends[:1], leaf2=ends[1:], access=access_switch(trunk("Ethernet1")))
    assert under("links: [['leaf1:Et20', 'access:Et1']]", texts).verdict == "fail"


def test_a_link_to_a_port_that_is_shut_or_absent_settles_nothing():
    for lines in ([trunk("Ethernet1", more="; shutdown")], []):
        report = under(LINK, configs(leaf1=[trunk()], access=access_switch(*lines)))
        assert (report.verdict, states(report)) == ("unproven", [("links", "matches nothing")])


def test_an_accepted_finding_is_a_warning():
    report = under(accept(), RED_TO_BLUE)
    assert (report.verdict, states(report)) == ("pass", [("accepted", "applied")])
    assert f"Accepted until {FUTURE}: a move" in report.findings[0].message


@pytest.mark.parametrize(
    "entry",
    [
        accept(sender="blue", receiver="red"),
        accept("foreign-route"),
        accept(more=", plane: ipv4"),
        accept(sender="'*'"),
    ],
)
def test_an_acceptance_covers_one_rule_direction_and_plane(entry):
    assert ("leak", "red", "blue", "ipv6") in errors(under(entry, RED_TO_BLUE))


def test_an_acceptance_holds_through_its_last_day():
    given, read = policy(accept(until="2030-03-01")), devices(RED_TO_BLUE)
    assert verdict.audit(read, {}, replace(given, today=date(2030, 3, 1))).verdict == "pass"

    report = verdict.audit(read, {}, replace(given, today=date(2030, 3, 2)))
    assert (report.verdict, states(report)) == ("fail", [("accepted", "expired")])
    assert "has expired" in report.findings[-1].message


def test_acceptances_are_not_transitive():
    static = "ip route vrf {} 10.3.0.0/24 egress-vrf {} 10.{}.0.9"
    texts = configs(THREE, leaf1=[static.format("red", "blue", 2), static.format("blue", "hub", 3)])
    entries = accept()[:-1] + ", " + accept(sender="blue", receiver="hub").removeprefix("accepted: [")
    assert ("leak", "red", "hub", "ipv4") in errors(under(entries, texts))
