"""`audit --suggest-policy` declares what is at the edge, and takes in no path between tenants."""

import pytest

import fabric
from fabric.importer.policy.descriptions import named_switches
from fabric.model.device import Capture
from fabric.policy import reading
from tests.support import adoption, hidden_cables
from tests.support.fabrics import configs
from tests.support.policies import (
    FUTURE,
    SERVICE,
    THREE,
    access_switch,
    devices,
    drafted,
    errors,
    handoff,
    imports,
    policy,
    trunk,
    under,
    write,
)
from tests.support.site import run

ROUTER = ["ip routing", *(f"interface Vlan{n}0 > ip address 10.{n}.0.9/24" for n in (1, 2))]


def spec(text):
    return reading.read(text, "").spec


def described(port, text):
    return trunk(port, more=f"; description {text}")


def test_a_healthy_fabric_passes_with_its_draft():
    exits = [*handoff("red", "Ethernet20", bgp=True), *handoff("blue", "Ethernet20", bgp=True)]
    text, report = drafted(configs(leaf1=exits, leaf2=[trunk()]))
    assert report.verdict == "pass"
    assert [(entry.kind, entry.state) for entry in report.declarations] == [
        ("hypervisors", "applied"),
        ("gateways", "applied"),
    ]
    assert "switchport trunk allowed vlan 10,20" in text


@pytest.mark.parametrize(
    "lines",
    [
        [imports(1, "red", 2)],
        SERVICE,
        ["ip route vrf red 10.2.0.0/24 egress-vrf blue 10.2.0.9"],
        ["ip route vrf red 192.0.2.0/24 egress-vrf default 100.64.1.0"],
        ["router bgp 65001 > vlan 10 > route-target import 1020:1"],
    ],
)
def test_a_leaking_fabric_fails_with_its_draft(lines):
    texts = configs(THREE, leaf1=[*lines, trunk(), *handoff("red", "Ethernet20"), *handoff("blue", "Ethernet20")])
    text, report = drafted(texts)
    failures = {finding for finding in errors(under("", texts)) if finding[0].verdict == "fail"}
    assert failures and failures <= errors(report)
    assert not (spec(text).accepted or spec(text).services or spec(text).tenants)


def test_a_person_takes_a_path_in_by_its_comment():
    texts = configs(THREE, leaf1=SERVICE)
    text = drafted(texts)[0].partition("format: 1")[2]
    assert under(text.replace("# hub: {", "hub: {"), texts).verdict == "pass"

    accepted = text.replace("# - {rule", "- {rule")
    with pytest.raises(fabric.InputError):
        policy(accepted)
    assert under(accepted.replace('reason: ""', "reason: x").replace("YYYY-MM-DD", FUTURE), texts).verdict == "pass"


@pytest.mark.parametrize(
    ("near", "far"),
    [
        ("L2_access_Ethernet1", "L2_leaf1_Ethernet10"),
        ("to ACCESS (Et1)", "uplink"),
        ("access", "leaf1"),
        ("access", "up"),
    ],
)
def test_a_link_is_proposed_from_descriptions_and_shows_what_is_behind_it(near, far):
    def fabric_with(*lines):
        return configs(leaf1=[described("Ethernet10", near)], access=access_switch(described("Ethernet1", far), *lines))

    text, report = drafted(fabric_with())
    assert (report.verdict, len(spec(text).links), spec(text).hypervisors) == ("pass", 1, ())
    assert under("", fabric_with()).verdict == "unproven"
    assert ("leak", "red", "blue", "ipv4") in errors(drafted(fabric_with(*ROUTER))[1])


MLAG = ["vlan 4094", "interface Vlan4094 > ip address 169.254.0.1/30"]
MLAG += [
    "mlag configuration > domain-id a; local-interface Vlan4094; peer-address 169.254.0.2; peer-link Port-Channel9"
]
UPLINK = ["interface Ethernet9 > no switchport; ip address 100.64.9.1/31"]
DOWNLINK = ["interface Ethernet9 > no switchport; ip address 100.64.9.0/31"]


@pytest.mark.parametrize(
    "extra",
    [
        # Nothing says which trunk leads to the switch that joins the VLANs.
        {"leaf1": [trunk()], "access": access_switch(trunk("Ethernet1"), *ROUTER)},
        {"leaf1": [trunk()], "spine": DOWNLINK, "access": access_switch(trunk("Ethernet1"), *ROUTER, *UPLINK)},
        {"leaf1": [trunk()], "access": access_switch(trunk("Ethernet1", more="; switchport trunk native vlan 10"))},
        # One trunk of the switch is known, and another has red's tag for blue.
        {
            "leaf1": [trunk(), "interface Ethernet11 > switchport access vlan 20; description access_Et2"],
            "access": access_switch(trunk("Ethernet1", "10"), "interface Ethernet2 > switchport access vlan 10"),
        },
        # The router is behind a switch that is behind some trunk.
        {
            "leaf1": [trunk()],
            "access": access_switch(trunk("Ethernet1"), described("Ethernet2", "router_Et1")),
            "router": ["vlan 10,20", trunk("Ethernet1", more="; switchport trunk native vlan 10")],
        },
        # Native VLANs that differ would swap the tenants.
        {
            "leaf1": [trunk(more="; switchport trunk native vlan 10")],
            "access": access_switch(trunk("Ethernet1", more="; switchport trunk native vlan 20")),
        },
        {
            "leaf1": [trunk(more="; switchport trunk native vlan 20")],
            "access": access_switch("interface Ethernet1 > switchport access vlan 10"),
        },
        {
            "leaf1": [trunk(more="; switchport trunk native vlan 10"), described("Ethernet11", "access_Et2")],
            "access": access_switch(trunk("Ethernet1", more="; switchport trunk native vlan 20"), trunk("Ethernet2")),
        },
        {"leaf1": [described("Ethernet10", "leaf2")], "leaf2": [trunk()]},
        # The descriptions disagree, or leave a choice.
        {"leaf1": [described("Ethernet10", "leaf2_Ethernet10")], "leaf2": [described("Ethernet10", "spine_Et1")]},
        {"leaf1": [described("Ethernet10", "leaf2")], "leaf2": [trunk(), trunk("Ethernet11")]},
        # Each host has one tenant, and a VLAN joins them.
        {"leaf1": ["vlan 99", trunk("Ethernet11", "10,99"), trunk("Ethernet12", "20,99")]},
        # The peer of an MLAG pair is missing.
        {"leaf1": [trunk("Port-Channel9"), "interface Ethernet9 > channel-group 9 mode active", *MLAG]},
        # An EVPN peer is no gateway.
        {"spine": None},
        # Each tenant's own router could announce the other's route target.
        {"leaf1": [*handoff("red", "Ethernet20", bgp=True), *handoff("blue", "Ethernet21", bgp=True)]},
    ],
)
def test_what_is_in_doubt_is_not_declared(extra):
    assert drafted(configs(**extra))[1].verdict == "unproven"


def test_a_second_cable_between_two_switches_is_not_lost_behind_the_first():
    def access_port(vlan, text):
        return f"interface Ethernet11 > switchport access vlan {vlan}; description {text}"

    near = [described("Ethernet10", "access_Et1"), access_port(10, "access")]
    far = access_switch(described("Ethernet1", "leaf1"), access_port(20, "leaf1"))
    assert drafted(configs(leaf1=near, access=far))[1].verdict == "fail"

    near[1] = trunk("Ethernet11", more="; switchport trunk native vlan 10")
    assert drafted(configs(leaf1=near, access=far))[1].verdict == "unproven"


@pytest.mark.slow
def test_fabrics_that_leak_over_cables_which_nothing_shows_do_not_pass():
    found = dict(hidden_cables.verdicts(range(24)))
    assert set(found.values()) == {"fail", "unproven"}


def test_a_router_with_addresses_in_two_tenants_subnets_must_be_placed():
    ports = [f"interface Ethernet{n} > switchport access vlan {n}0" for n in (1, 2)]
    texts = configs(access=access_switch(*ports, *ROUTER))
    assert errors(under("", texts)) == errors(drafted(texts)[1]) == {("external", "blue", "red", None)}
    assert under("links: [['leaf1:Et1', 'access:Et1'], ['leaf1:Et2', 'access:Et2']]", texts).verdict == "fail"
    assert under("", configs(access=access_switch(*ports, *ROUTER[:2]))).verdict == "pass"


def test_a_next_hop_that_a_switch_of_the_snapshot_has_is_no_gateway():
    routes = [f"ip route vrf {vrf} 0.0.0.0/0 10.{n}.0.9" for n, vrf in ((1, "red"), (2, "blue"))]
    ports = [f"interface Ethernet{n} > switchport access vlan {n}0" for n in (1, 2)]
    text, report = drafted(configs(leaf1=routes, access=access_switch(*ports, *ROUTER)))
    assert report.verdict != "pass"
    assert not spec(text).gateways


@pytest.mark.parametrize("address", ["ip address 10.9.{n}.{host}/29", "ipv6 enable"])
def test_a_router_of_the_snapshot_that_may_be_the_igps_neighbour_is_no_gateway(address):
    def port(n, host, vrf=""):
        igp = "isis enable core" if "ipv6" in address else "ip ospf area 0"
        return f"interface Ethernet2{n} > no switchport; {vrf}{address.format(n=n, host=host)}; {igp}"

    near = [port(1, 1, "vrf red; "), port(2, 1, "vrf blue; ")]
    near += ["router ospf 1 vrf red", "router ospf 2 vrf blue", "router isis core vrf red", "router isis core vrf blue"]
    router = ["ip routing", "router ospf 1", "router isis core", port(1, 2), port(2, 2)]
    assert under("", configs(leaf1=near)).verdict == "unproven"
    assert drafted(configs(leaf1=near))[1].verdict == "pass"
    assert drafted(configs(leaf1=near, router=router))[1].verdict == "unproven"


def test_a_description_does_not_talk_a_leak_away():
    def routed(port, address, more=""):
        return f"interface {port} > no switchport{more}; ip address {address}/29"

    near = [
        routed("Ethernet20", "10.9.0.1", "; vrf red; description access_Et1"),
        "ip route vrf red 0.0.0.0/0 10.9.0.2",
    ]
    near.append(routed("Ethernet21", "10.8.0.1", "; vrf blue"))
    router = ["ip routing", routed("Ethernet1", "10.9.0.2"), routed("Ethernet2", "10.8.0.2")]
    router.append("ip route 10.2.0.0/24 10.8.0.1")
    stale = ["vrf instance red", routed("Ethernet1", "10.9.0.2", "; vrf red")]
    texts = configs(leaf1=near, router=router, access=stale)
    assert under("links: [['leaf1:Et20', 'access:Et1']]", texts).verdict != "fail"

    text, report = drafted(texts)

    assert (report.verdict, spec(text).links) == ("fail", ())


def test_lldp_outranks_a_description():
    texts = configs(leaf1=[described("Ethernet10", "access_Et1")], access=access_switch(trunk("Ethernet1")))
    text, _ = drafted(texts, {("leaf1", "Ethernet10"): ("server", "eth0")})
    assert (spec(text).links, len(spec(text).hypervisors)) == ((), 1)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ("interface Ethernet1\n   description leaf2-server1 eth0\n", None),
        ("interface Ethernet1\n   description leaf1 itself\n", None),
        ("interface Ethernet1\nrouter bgp 1\n   description leaf2\n", None),
        ('interfaces {\n  Ethernet1 {\n    description "to leaf2:Et2";\n', ("leaf2", "Ethernet2")),
        ("set interfaces Ethernet1 description leaf2\n", ("leaf2", None)),
        ("- set:\n    interface:\n      Ethernet1:\n        description: to-leaf2-eth2\n", ("leaf2", "Ethernet2")),
        ("iface Ethernet1\n    alias leaf2\n", ("leaf2", None)),
    ],
)
def test_descriptions_in_each_style(config, named):
    assert named_switches(devices(configs()), {"leaf1": Capture(config)}).get(("leaf1", "Ethernet1")) == named


@pytest.mark.parametrize("gap", ["\n", "\r", "\x85", "\u2028", "\x1b", '"]}\n'])
def test_text_from_devices_stays_text(gap):
    name = f"x{gap}tenants: {{a: [red, blue]}} #"
    exits = [*handoff("red", "Ethernet20"), *handoff("blue", "Ethernet20")]
    texts = configs(
        leaf1=[*exits, imports(1, "red", 2), described("Ethernet10", "the key is hunter2")], leaf2=[trunk()]
    )
    texts[name] = texts.pop("leaf2")

    text, report = drafted(texts, {("leaf1", "Ethernet20"): (name, "eth0")})

    assert (report.verdict, spec(text).tenants) == ("fail", {})
    assert text.replace("\n", "").isprintable()
    assert "hunter2" not in text


def test_a_draft_keeps_the_entries_of_the_policy_that_it_starts_from():
    start = policy("tenants: {acme: [red, hub]}\nhypervisors: leaf1:Et10")
    text, report = drafted(configs(THREE, leaf1=[trunk(), imports(1, "red", 3)], leaf2=[trunk()]), start=start)
    assert (report.verdict, len(spec(text).hypervisors)) == ("pass", 2)


def test_the_command_keeps_its_verdict_and_replaces_no_file(tmp_path):
    folder, target = write(tmp_path / "site", configs(leaf1=[trunk()])), tmp_path / "site/policy.yaml"
    result = run("audit", folder, "--suggest-policy", target)
    assert result.exit_code == 3
    assert "it gives: pass" in result.stderr
    assert run("audit", folder, "--policy", target).exit_code == 0

    target.write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "nothing")
    for path in (target, tmp_path / "link", tmp_path / "no/folder.yaml"):
        assert run("audit", folder, "--suggest-policy", path).exit_code == 2
    assert (target.read_text(), (tmp_path / "nothing").exists()) == ("mine", False)


@pytest.mark.parametrize(
    ("users", "prefix", "using"), [("red, blue", 24, {"red", "blue"}), ("red", 24, {"red"}), ("red, blue", 25, set())]
)
def test_import_takes_a_service_as_far_as_the_policy_declares_it(tmp_path, users, prefix, using):
    both = {f"leaf{n}": [imports(n, "red", 3), imports(n, "blue", 3), imports(n, "hub", 1, 2)] for n in (1, 2)}
    source = adoption.snapshot(tmp_path, tenants=THREE, **both)
    given = policy(f"services: {{hub: {{users: [{users}], prefixes: [10.3.0.0/{prefix}, 'fd00:3::/64']}}}}")

    done, _ = adoption.imported(source, tmp_path, policy=given)

    assert {name for name, tenant in done.design.tenants.items() if tenant.uses} == using
    assert any(finding.rule == "leak" for finding in done.report.findings) == (len(using) < 2)


def test_import_takes_links_and_says_what_it_leaves_out(tmp_path):
    source = adoption.snapshot(tmp_path, leaf1=[trunk(), trunk("Ethernet11")], leaf2=[trunk()])
    (tmp_path / "policy.yaml").write_text("format: 1\nlinks: [['leaf1:Et10', 'leaf2:Et10']]\nhypervisors: leaf1:Et11\n")

    result = run("import", source, "--out", tmp_path / "out", "--policy", tmp_path / "policy.yaml", "--full")

    assert "leaf1,Ethernet10,link,leaf2,Ethernet10" in (tmp_path / "out/cabling.csv").read_text()
    assert "The host in leaf1 Ethernet11" in result.stdout


def test_import_trusts_only_the_gateways_of_the_policy(tmp_path):
    source = adoption.snapshot(tmp_path, leaf1=[*handoff("red", "Ethernet20"), *handoff("blue", "Ethernet21")])

    done, _ = adoption.imported(source, tmp_path, policy=policy("gateways: [{name: fw, at: 'leaf1:Et20'}]"))

    assert adoption.quoted(done, "left-out") & {"interface Ethernet20", "interface Ethernet21"} == {
        "interface Ethernet21"
    }
    assert [name for name, owner in done.design.inventory.owners.items() if owner.spec.gateway] == ["red"]
