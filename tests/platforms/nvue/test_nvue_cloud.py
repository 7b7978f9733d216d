"""NVUE's BGP sessions, leaks, DHCP relays, MTU and QoS: written, read back, changed and removed."""

import importlib
import re
import shutil
from dataclasses import replace

import pytest

from fabric.model import facts as f
from fabric.model.ip import Span, exactly, or_longer, parse_ip, parse_prefix
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common import passwords
from fabric.platforms.common.dhcp_relay import ACROSS_VRFS
from fabric.platforms.nvue import names, yamlform
from tests.support import cumulus_state
from tests.support.cumulus import NVUE, audit, commands, configs, parse
from tests.support.site import ROOT, Site, rules, summary

OLD = configs()["leaf1"]
NEW = (
    OLD.replace("enable on", "state enabled")
    .replace(" ip vrf", " vrf")
    .replace("ip vrr address fd", "ipv6 vrr address fd")
)
NEW = NEW.replace(" ip ", " ipv4 ")
both_dialects = pytest.mark.parametrize("start", [OLD, NEW], ids=["5.9", "5.15"])
STRIP = (f.Rewrite("no-targets", None, False),)
RED = f.Subject("vrf", "red")


def route_map(name, *spans, rewrites=()):
    facts = [f.Clause(name, 65535, False)]
    for number, span in enumerate(spans, 1):
        match = f.Match(f"ipv{span.prefix.family}", (name,))
        facts += [f.PrefixRule(name, number, True, span), f.Clause(name, number, True, (match,), rewrites)]
    return facts


def session(version, accepted, **fields):
    family, inward, outward = f"ipv{version}", f"fabctl.red.k_8s.in{version}", f"fabctl.red.k_8s.out{version}"
    filters = (f.SessionFilter(family, "in", "route-map", inward), f.SessionFilter(family, "out", "route-map", outward))
    neighbor = f.Neighbor("red", frozenset([family]), remote_as=64600, filters=filters, prefix_limit=50, **fields)
    return [neighbor, *route_map(inward, accepted, rewrites=STRIP), *route_map(outward)]


def gateway(**fields):
    return session(4, exactly(parse_prefix("0.0.0.0/0")), address=parse_ip("10.1.0.9"), **fields)


def hosts(**fields):
    return session(6, Span(parse_prefix("2001:db8::/48"), 56, 64), listen=parse_prefix("fd00:1::/64"), **fields)


def relays(interface, *servers):
    return [f.DhcpRelay(interface, parse_ip(server), "red", "vlan30") for server in servers]


RELAY_VLAN = [f.Vlan(30), f.Interface("vlan30", "svi", vlan=30), f.InVrf("vlan30", "red")]
RELAY_VLAN += [f.Address("vlan30", parse_ip("10.3.0.1"), 24), f.IpEnabled("vlan30", 6)]
SHARING = [
    f.LocalLeak("red", "blue", "fabctl.red.take"),
    f.RouteTargetFilter(RED, "out", "fabctl.red.own"),
    *route_map("fabctl.red.take", or_longer(parse_prefix("10.2.0.0/25")), or_longer(parse_prefix("fd00:2::/65"))),
    *route_map("fabctl.red.own", or_longer(parse_prefix("10.1.0.0/24")), or_longer(parse_prefix("fd00:1::/64"))),
]
GROWN = [f.Address("vlan10", parse_ip("10.0.9.1"), 24, "anycast"), f.Address("vlan10", parse_ip("10.1.0.2"), 24)]
STATES = [
    [*gateway(bfd=True, password_env="FW"), *hosts(password_env="K8S"), *SHARING, f.PortMtu("swp49", 9000)],
    [*gateway(), *hosts(bfd=True), *GROWN, *RELAY_VLAN, *relays("vlan10", "10.1.0.5", "10.1.0.6", "fd00:1::5")],
    [*RELAY_VLAN, *relays("vlan10", "10.1.0.6", "fd00:1::6"), *relays("vlan20", "10.1.0.6"), f.PortMtu("swp49", 4200)],
    [],
]


def changed(start, config, extra):
    """Returns the config once it has the facts of `start` and `extra`, which must then be read back."""
    wanted = NVUE.settle(parse(start).facts | dict.fromkeys(extra, ()))
    after = NVUE.apply(config, NVUE.change(parse(config).facts, wanted, config))
    device = parse(after)
    assert (device.facts.keys(), device.unparsed) == (wanted.keys(), [])
    return after


@both_dialects
def test_each_state_is_read_back_and_can_be_restored(start):
    config = NVUE.apply(start, [])
    for extra in STATES:
        before, config = config, changed(start, config, extra)
        assert NVUE.apply(config, NVUE.restore(config, before)) == before
        for form in (NVUE.scrub(config), NVUE.scrub(yamlform.write(config))):
            assert parse(form).facts.keys() == parse(config).facts.keys()
    left = set(config.splitlines()) - set(start.splitlines())
    assert all(re.search(" router bfd | vrr | evpn vlan ", row) for row in left), left


@pytest.mark.slow
@pytest.mark.parametrize(("start", "release"), [(OLD, 6), (NEW, 15)], ids=["5.6", "5.15"])
def test_each_state_fits_a_schema_that_we_did_not_write(start, release):
    schema = importlib.import_module(f"nvueschema.models.v5_{release}").NvueConfig

    for extra in STATES:
        schema.model_validate(yamlform.tree(changed(start, start, extra)), extra="forbid")


@pytest.mark.parametrize("name", ["fabctl.a_.b", "fabctl.a_b.in4", "fabctl.a-b.from.c__d"])
def test_a_filters_name_has_no_dot_and_is_read_back(name):
    for family in (None, 4, 6):
        assert "." not in names.policy(name, family)
        assert names.model_policy(names.policy(name, family), family) == name
    assert names.model_policy(name) != name


def test_a_password_is_restored_from_its_variable_and_never_quoted():
    config = changed(OLD, OLD, gateway(password_env="FW")).replace("'${FW}'", "hunter2")

    restoring = NVUE.restore(OLD, config)

    assert "hunter2" not in NVUE.scrub(config) + "".join(restoring) + repr(parse(config).facts)
    assert passwords.asked_for(restoring, parse(config).facts) == {"FW"}
    assert NVUE.restore(config, config.replace("hunter2", "other"))[0].startswith("nv set ")


def test_a_password_comes_back_from_the_masked_config_of_a_journal():
    config = changed(OLD, OLD, gateway(password_env="FW"))

    restoring = NVUE.restore(OLD, passwords.with_placeholders(NVUE.scrub(config)))

    assert passwords.asked_for(restoring, parse(config).facts) == {"FW"}


def test_the_options_of_anyones_session():
    bgp = "vrf red router bgp"
    limits = "address-family ipv4-unicast prefix-limits inbound"
    config = OLD + commands(
        f"{bgp} peer-group G password s3cret\n{bgp} peer-group G bfd enable on\n{bgp} peer-group G {limits} maximum 9",
        f"{bgp} neighbor 10.1.0.8 peer-group G\n{bgp} neighbor 10.1.0.9 peer-group G",
        f"{bgp} neighbor 10.1.0.9 bfd enable off\n{bgp} neighbor 10.1.0.9 {limits} maximum 5",
        f"{bgp} neighbor 10.1.0.9 {limits} warning-only on",
    )

    found = [fact for fact in parse(config).facts if isinstance(fact, f.Neighbor) and fact.vrf == "red"]

    assert [(each.prefix_limit, each.bfd, each.password_env) for each in found] == [(9, True, ""), (None, False, "")]


@pytest.mark.parametrize(
    ("tampering", "forged"),
    [
        ("", False),
        ("nv unset router policy route-map fabctl_red_k__8s_in4 rule 1 match ext-community-list", True),
        ("router policy route-map fabctl_red_k__8s_in4 rule 2 action permit", True),
        ("router policy ext-community-list fabctl-no-targets rule 20 action permit\n"
         "router policy ext-community-list fabctl-no-targets rule 20 ext-community rt 65001:5002", True),
    ],
)  # fmt: skip
def test_a_peer_cannot_send_another_tenants_route_target(tampering, forged):
    leaf = changed(OLD, OLD, gateway()) + (commands(tampering) if tampering else "")

    report = audit(configs() | {"leaf1": leaf})

    assert (report.verdict != "pass") == forged


def test_a_leak_is_not_taken_to_pass_a_map_that_asks_for_no_target():
    leak = "vrf red router bgp address-family ipv4-unicast route-import from-vrf"
    config = changed(OLD, OLD, gateway()) + commands(f"{leak} list blue\n{leak} route-map fabctl_red_k__8s_in4")

    [clause] = [fact for fact in parse(config).facts if isinstance(fact, f.Clause) and fact.permit]

    assert (clause.rewrites, clause.matches[-1].kind) == ((), "target")


def test_an_export_map_keeps_leaked_routes_on_their_switch():
    def exported(extra):
        leaf2 = commands("vrf blue router bgp route-import from-evpn route-target 1:1") + configs()["leaf2"]
        leaf2 += commands("vrf green evpn vni 5003\ninterface swp3 ip vrf green\ninterface swp3 ip address 10.9.0.1/24")
        leaf2 += commands("vrf green router bgp route-import from-evpn route-target 65001:5001")
        found = summary(audit(configs() | {"leaf1": changed(OLD, OLD, extra), "leaf2": leaf2}))
        return {finding for finding in found if set(finding[1:3]) == {"green", "blue"}}

    assert exported(SHARING) == set()
    assert exported([fact for fact in SHARING if not isinstance(fact, f.RouteTargetFilter)])


@pytest.mark.parametrize(
    ("line", "instead"),
    [
        ("import vrf route-map fabctl_red_take", ""),
        ("advertise ipv6 unicast route-map fabctl_red_own", "advertise ipv6 unicast"),
        ("neighbor 10.1.0.9 route-map fabctl_red_k__8s_out4 out", ""),
        ("neighbor fabctl_red_k__8s_in6 route-map fabctl_red_k__8s_in6 in", ""),
    ],
)
def test_frr_must_run_each_filter(line, instead):
    config = changed(OLD, OLD, STATES[0])
    running = cumulus_state.frr_config(config)

    assert parse(config, **{"frr.conf": running}).unparsed == []
    assert parse(config, **{"frr.conf": running.replace(line, instead)}).unparsed


def test_a_relay_hears_replies_from_other_leaves_and_names_its_link():
    config = changed(NEW, NEW, STATES[1])

    for setting in (
        "vrf red evpn vlan 4061",
        "upstream-interface vlan4061_l3",
        "dhcp-relay red gateway-interface vlan30",
        "dhcp-relay6 red interface downstream vlan10 link-address fd00:1::1",
        "vlan10 ipv6 neighbor-discovery router-advertisement managed-config enabled",
    ):
        assert f" {setting}\n" in config


@both_dialects
def test_a_relay_across_vrfs_is_a_blind_spot_on_its_own_line(start):
    config = changed(start, start, STATES[2])

    facts = parse(config).facts

    assert set(facts[ACROSS_VRFS]) <= set(facts[relays("vlan20", "10.1.0.6")[0]])
    assert rules(audit(configs() | {"leaf1": config})) == {"external"}
    assert ACROSS_VRFS not in NVUE.settle({fact: () for fact in facts if not isinstance(fact, f.DhcpRelay)})


@pytest.mark.parametrize(
    "emptied",
    [
        "service dhcp-relay red server-group\nservice dhcp-relay red downstream-interface",
        "service dhcp-relay red gateway-interface\nservice dhcp-relay6 red interface upstream",
        "service dhcp-relay6 red interface upstream red server-address\nqos pfc\nqos pfc P switch-priority",
        "vrf red router bgp dynamic-neighbor listen-range\nrouter policy ext-community-list",
        "vrf default router bgp neighbor swp49 bfd",
        "vrf red router bgp address-family ipv4-unicast route-import from-vrf",
    ],
)
def test_an_emptied_mapping_sets_nothing(emptied):
    device = parse(OLD + commands(emptied))

    assert (device.facts.keys(), device.unparsed) == (parse(OLD).facts.keys(), [])


def test_only_server_groups_give_interfaces_servers_of_their_own():
    apart = [*RELAY_VLAN, *relays("vlan10", "10.1.0.5"), *relays("vlan20", "10.1.0.6")]

    changed(NEW, NEW, apart)
    with pytest.raises(RejectedCommand, match="the same servers"):
        changed(OLD, OLD, apart)
    with pytest.raises(RejectedCommand, match="one DHCPv6 server"):
        changed(NEW, NEW, [*RELAY_VLAN, *relays("vlan10", "fd00:1::5", "fd00:1::6")])
    with pytest.raises(RejectedCommand, match="from one interface"):
        changed(NEW, NEW, [*apart[:-1], replace(apart[-1], via=None)])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("qos pfc-watchdog robustness 5", None),
        ("qos roce", ({3}, {3})),
        ("qos roce mode lossy", (set(), {3})),
        ("qos roce mode lossless\nqos roce enable off", None),
        ("qos pfc default-global switch-priority 0,4\nqos pfc default-global cable-length 50", ({0, 4}, set())),
        ("qos roce\nqos pfc P switch-priority 5\ninterface swp1 qos pfc profile P", ({5}, {3})),
        ("qos roce\nqos pfc P tx disable\nqos pfc P rx disable\ninterface swp1 qos pfc profile P", (set(), {3})),
        ("qos congestion-control E traffic-class 1,2 ecn enable\n"
         "qos congestion-control E traffic-class 4 red enable\n"
         "interface swp1 qos congestion-control profile E", (set(), {1, 2})),
    ],
)  # fmt: skip
def test_pfc_and_ecn(settings, expected):
    device = parse(NVUE.scrub(OLD + commands(settings)))

    found = [fact for fact in device.facts if isinstance(fact, f.PortQos) and fact.interface == "swp1"]

    assert device.unparsed == []
    assert [(fact.pfc, fact.ecn) for fact in found] == ([expected] if expected else [])


def test_parking_a_port_keeps_its_mtu_and_qos():
    start = OLD + commands(
        "qos pfc P switch-priority 3\ninterface swp1 qos pfc profile P\ninterface swp1 link mtu 9216"
    )
    before = parse(start).facts
    after = {fact: () for fact in before if fact != f.Switchport("swp1", 10)}
    after |= dict.fromkeys([f.Vlan(99), f.Switchport("swp1", 99), f.Shutdown("swp1")], ())

    facts = parse(NVUE.apply(start, NVUE.change(before, after, start))).facts

    assert {f.PortMtu("swp1", 9216), f.PortQos("swp1", frozenset([3]))} <= facts.keys() == after.keys()


def test_a_pattern_among_route_targets_may_match_or_not():
    rule = "router policy ext-community-list L rule 1"
    device = parse(OLD + commands(f"{rule} action permit\n{rule} ext-community rt '*:5001'"))

    assert device.unparsed == []
    assert f.CommunityRule("L", 1, True, True, None) in device.facts


@pytest.mark.slow
def test_the_cloud_example_with_cumulus_everywhere(tmp_path):
    ignored = shutil.ignore_patterns(".fabctl")
    site = Site(shutil.copytree(ROOT / "inventories/cloud", tmp_path / "cloud", ignore=ignored))
    site.edit("fabric.yaml", "platform: eos", "platform: nvue")
    site.write("cabling.csv", site.read("cabling.csv").replace("Ethernet", "swp").replace("Port-Channel", "bond"))
    # There is no DHCPv6 relay across VRFs.
    site.append("services/boot.yaml", "networks:\n  front: {ipv6: false}\n")

    site.push()

    assert site.verify().findings == []
    for name in ("leaf1", "border1"):
        config = site.switch_configs()[name]
        assert parse(config, **cumulus_state.show(config)).unparsed == []
