"""What every Ethernet platform must do. A new platform is in this suite as soon as it is installed."""

from itertools import permutations

import pytest
import yaml

import fabric
from fabric import platforms
from fabric.compiler import configs
from fabric.lab import topology
from fabric.model.device import Capture
from fabric.verifier import verdict
from tests.support.groups import ACME, grouped_site
from tests.support.site import Site, rules, run, summary

PLATFORMS = platforms.names("switch")
PLAIN = ACME.partition("groups:")[0] + "gateway: fw\n"
# What an operator would type on leaf2 so that acme reaches globex, and a line that no release has.
BY_HAND = {
    "eos": {
        "static": "ipv6 route vrf acme {prefix} egress-vrf globex {host}",
        "import": "router bgp 65002\nvrf acme\nroute-target import evpn {target}",
        "unknown": "router bgp 65002\n   vrf acme\n      route-share peer-vrf globex",
        "cut": "router bgp",
    },
    "linux": {
        "static": "ip -6 route add {prefix} vrf acme dev vlan{vlan}",
        "import": "vtysh\nrouter bgp 65002 vrf acme\naddress-family l2vpn evpn\nroute-target import {target}\nend",
        "unknown": "router bgp 65002 vrf acme\n route-share peer-vrf globex",
        "cut": "router bgp",
    },
    "nvue": {
        "static": "nv set vrf acme router static {prefix} via {host} vrf globex",
        "import": "nv set vrf acme router bgp route-import from-evpn route-target {target}",
        "unknown": "nv set vrf acme router bgp route-share peer-vrf globex",
        "cut": "nv set vrf",
    },
    "nxos": {
        "static": "vrf context acme\nipv6 route {prefix} {host} vrf globex",
        "import": "vrf context acme\naddress-family ipv4 unicast\nroute-target import {target} evpn\n"
        "address-family ipv6 unicast\nroute-target import {target} evpn",
        "unknown": "vrf context acme\n  route-share peer-vrf globex",
        "cut": "router bgp",
    },
}


def parse(platform, name, config):
    return platforms.get(platform).parse(name, name, Capture(config, modelled=True))


def plain_site(folder, platform):
    site = grouped_site(folder, platform)
    site.write("tenants/acme.yaml", PLAIN)
    site.write("tenants/globex.yaml", "hosts: gpu[6-7]\n")
    return site


def words(site):
    network = site.network("globex", "frontend")
    host = network.members[0].addresses[6]
    return {
        "prefix": network.prefixes[6],
        "host": host,
        "vlan": network.vlans["leaf2"],
        "target": site.tenant("globex").evpn.target,
    }


@pytest.fixture(scope="module", params=PLATFORMS)
def platform(request):
    return request.param


@pytest.fixture(scope="module")
def site(platform, tmp_path_factory):
    """Two tenants are pushed. Tests do not change it."""
    site = plain_site(tmp_path_factory.mktemp(platform), platform)
    site.push()
    return site


def with_leaf2(site, platform, config):
    """The verdict by the analysis alone."""
    devices = [parse(platform, name, text) for name, text in (site.configs() | {"leaf2": config}).items()]
    return verdict.verify(site.load(), devices, diff=False)


def typed(site, platform, fault):
    commands = BY_HAND[platform][fault].format(**words(site)).split("\n")
    return with_leaf2(site, platform, platforms.get(platform).apply(site.configs()["leaf2"], commands))


@pytest.mark.slow
def test_what_is_pushed_is_what_is_rendered_and_is_detected(site, platform):
    assert site.verify().findings == []
    assert site.plan().changed == []
    for name, config in configs.render(site.load()).items():
        assert platforms.detect(config) == platform
        rendered, pushed = (parse(platform, name, text) for text in (config, site.configs()[name]))
        assert (rendered.facts.keys() ^ pushed.facts.keys(), rendered.unparsed) == (set(), [])
        assert parse(platform, name, platforms.get(platform).scrub(config)).facts.keys() == rendered.facts.keys()


def test_a_snapshot_gives_the_same_verdict_and_an_audit_finds_no_leak(site, tmp_path):
    assert site.run("collect", "--out", tmp_path / "snapshot").exit_code == 0

    assert site.run("verify", "--snapshot", tmp_path / "snapshot").exit_code == 0
    assert not rules(fabric.audit(tmp_path / "snapshot")) & {"leak", "foreign-route", "unparsed", "unreadable"}


def test_one_ipv6_route_is_a_leak_in_that_family_and_direction(site, platform):
    assert summary(typed(site, platform, "static")) == {("leak", "acme", "globex", "ipv6")}


def test_a_second_import_is_a_leak_in_both_families(site, platform):
    # A Linux VXLAN device cannot send with another VNI than its own.
    rule = "foreign-route" if platform == "linux" else "leak"
    assert summary(typed(site, platform, "import")) == {(rule, "acme", "globex", x) for x in ("ipv4", "ipv6")}


def test_a_vlan_with_anothers_vni_and_target_is_a_leak_both_ways(site, platform):
    own, other = site.network("acme", "front").evpn.vni, site.network("globex", "frontend").evpn.vni
    config = site.configs()["leaf2"].replace(str(other), "777777").replace(str(own), str(other))

    assert {("leak", *pair, "l2") for pair in permutations(("acme", "globex"))} <= summary(
        with_leaf2(site, platform, config)
    )


def test_an_unknown_line_is_no_pass(site, platform):
    config = site.configs()["leaf2"]
    ending = "end\n" * config.endswith("\nend\n")

    report = with_leaf2(site, platform, f"{config.removesuffix(ending)}{BY_HAND[platform]['unknown']}\n{ending}")

    assert (report.verdict, rules(report)) == ("unproven", {"unparsed"})
    assert "route-share peer-vrf globex" in report.findings[0].evidence[0].text


def test_a_config_that_is_cut_short_is_no_pass(site, platform):
    report = with_leaf2(site, platform, site.configs()["leaf2"].partition("\n" + BY_HAND[platform]["cut"])[0])

    assert "unreadable" in rules(report)
    assert not rules(report) & {"leak", "foreign-route"}


@pytest.mark.slow
def test_tenants_with_the_same_addresses_come_and_go_and_each_step_can_be_undone(platform, tmp_path):
    site, twin = plain_site(tmp_path, platform), platforms.get(platform)
    site.edit("tenants/acme.yaml", "{nics: frontend}", "{nics: frontend, ipv4: 192.168.0.0/24}")
    site.append("tenants/globex.yaml", "networks:\n  frontend: {ipv4: 192.168.0.0/24}\n")
    site.push("acme")
    before = site.configs()

    plan = site.plan("globex")

    for name, step in plan.stages[1].items():
        assert not [command for command in step.commands if "acme" in command]
        undone = twin.apply(step.config_after, twin.restore(step.config_after, step.config_before))
        assert parse(platform, name, undone).facts.keys() == step.before.facts.keys()
    assert fabric.push(plan).ok
    assert site.verify().findings == []
    (site.root / "tenants/globex.yaml").unlink()
    site.push("globex")
    assert site.configs() == before


def test_restore_goes_between_any_two_configs_and_sends_nothing_between_equal_ones(site, platform):
    twin, pushed = platforms.get(platform), site.configs()["leaf2"]
    vni = str(site.network("acme", "front").evpn.vni)
    leaking = twin.apply(pushed, BY_HAND[platform]["import"].format(**words(site)).split("\n"))

    assert twin.restore(pushed, pushed) == []
    for start, goal in permutations((pushed, leaking, pushed.replace(vni, "777777")), 2):
        reached = twin.apply(start, twin.restore(start, goal))
        assert parse(platform, "leaf2", reached).facts.keys() == parse(platform, "leaf2", goal).facts.keys()


def test_init_gives_an_inventory_with_a_lab(platform, tmp_path):
    assert run("init", tmp_path, "--platform", platform).exit_code == 0

    files = topology.files(Site(tmp_path).load().inventory)

    nodes = yaml.safe_load(next(iter(files.values())))["topology"]["nodes"]
    assert nodes["leaf1"]["kind"] == platforms.get(platform).lab_node("").settings["kind"]
    assert any("4200000001" in text for path, text in files.items() if path.startswith("nodes/leaf1/"))


@pytest.mark.parametrize(("one", "other"), list(zip(PLATFORMS, (*PLATFORMS[1:], PLATFORMS[0]), strict=True)))
def test_a_mixed_fabric_passes_and_a_leak_between_its_vendors_is_found(one, other, tmp_path):
    """globex is only on leaf1, so the path must cross from leaf2's platform to leaf1's."""
    site, theirs = plain_site(tmp_path / "mixed", other), plain_site(tmp_path / "theirs", one)
    rows = zip(site.read("cabling.csv").split("\n"), theirs.read("cabling.csv").split("\n"), strict=True)
    mixed = (",".join(own.split(",")[:3] + (its if ",leaf1," in own else own).split(",")[3:]) for own, its in rows)
    site.write("cabling.csv", "\n".join(mixed))
    site.edit("fabric.yaml", "  leaf1:\n", f"  leaf1:\n    platform: {one}\n")
    site.write("tenants/globex.yaml", "hosts: gpu7\n")
    site.push()
    # The platforms' default MTUs differ.
    assert {finding.rule for finding in site.verify().findings} <= {"rail-mismatch"}

    site.configure("leaf2", *BY_HAND[other]["import"].format(target=site.tenant("globex").evpn.target).split("\n"))

    leaks = [finding for finding in site.verify().findings if finding.rule in ("leak", "foreign-route")]
    assert {(x.sender, x.receiver, x.plane) for x in leaks} == {("acme", "globex", x) for x in ("ipv4", "ipv6")}
    assert {item.device for item in leaks[0].evidence} >= {"leaf1", "leaf2"}
