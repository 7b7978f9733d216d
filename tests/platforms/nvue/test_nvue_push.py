"""Changing NVUE switches and DPUs, on twins."""

import importlib
import shutil

import pytest

from fabric.compiler import configs
from fabric.errors import InputError
from fabric.model import facts as f
from fabric.platforms.base import RejectedCommand
from fabric.platforms.nvue import yamlform
from tests.support import cumulus
from tests.support.cumulus import NVUE, commands, parse
from tests.support.site import ROOT, Site, rules, summary

DPU = ".fabctl/twins/gpu04-dpu.cfg"


@pytest.fixture(scope="module")
def _pushed_once(tmp_path_factory):
    """Without groups, which have tests of their own."""
    site = Site(
        shutil.copytree(
            ROOT / "inventories/spectrum",
            tmp_path_factory.mktemp("once") / "spectrum",
            ignore=shutil.ignore_patterns(".fabctl"),
        )
    )
    site.write("tenants/globex.yaml", site.read("tenants/globex.yaml").partition("groups:")[0])
    site.push()
    return site


@pytest.fixture
def pushed(_pushed_once, tmp_path):
    return Site(shutil.copytree(_pushed_once.root, tmp_path / "pushed"))


def sent(plan, device):
    return [command for stage in plan.stages if device in stage for command in stage[device].commands]


@pytest.mark.slow
def test_what_is_rendered_fits_a_schema_that_we_did_not_write(spectrum):
    pair = "{asn: 65110, router_id: 10.3.0.%d, mlag_peer: %s}"
    spectrum.append("fabric.yaml", f"  ma: {pair % (1, 'mb')}\n  mb: {pair % (2, 'ma')}\n")
    spectrum.append("cabling.csv", "ma,swp9,peer,mb,swp9,\ngpu01,b,bmc,ma,swp1,bond1\ngpu01,b,bmc,mb,swp1,bond1\n")
    new, old = (importlib.import_module(f"nvueschema.models.v5_{n}").NvueConfig for n in (15, 6))

    for name, config in configs.render(spectrum.load()).items():
        (old if name == "gpu04-dpu" else new).model_validate(yamlform.tree(config), extra="forbid")

    with pytest.raises(ValueError, match="state"):
        old.model_validate(yamlform.tree(config), extra="forbid")


def test_a_change_is_in_the_words_and_the_bridge_of_the_switch(spectrum):
    underlay = configs.day0(spectrum.load().inventory)["front1"].config.replace("br_default", "bridge1")
    for new, old in (
        ("state enabled", "enable on"),
        ("state disabled", "enable off"),
        ("enabled", "on"),
        ("ipv4 a", "ip a"),
    ):
        underlay = underlay.replace(f" {new}", f" {old}")
    spectrum.write("twins/front1.cfg", underlay)

    plan = spectrum.plan()

    assert {"nv set interface vlan100 ip vrf acme", "nv set vrf acme evpn enable on"} <= set(sent(plan, "front1"))
    assert "br_default" not in " ".join(sent(plan, "front1"))
    assert "nv set interface vlan100 vrf acme" in sent(plan, "front2")
    spectrum.push()
    assert spectrum.verify().findings == []


@pytest.mark.slow
def test_settings_of_others_stay_on_a_port_that_changes_hands(pushed):
    theirs = commands("interface bond2 bridge domain br_default stp bpdu-guard enabled\ninterface bond2 link mtu 9000")
    pushed.configure("front1", *theirs.splitlines())
    pushed.edit("tenants/acme.yaml", "gpu[01-02]", "gpu01")
    pushed.edit("tenants/globex.yaml", "gpu[03-04]", "gpu[02-04]")

    pushed.push("acme", "globex")

    assert set(theirs.splitlines()) <= set(pushed.configs()["front1"].splitlines())
    assert pushed.verify().findings == []


@pytest.mark.parametrize(
    "drift",
    [
        "nv unset interface bond1 bridge domain br_default untagged",
        "nv set interface bond3 bridge domain br_default vlan 100",
        "nv set interface vlan100 ipv6 forward disabled",
        "nv set interface vlan100 ipv4 vrr vrr-state down",
        "nv set interface vlan100 link state down",
        "nv unset interface swp48 vrf",
        "nv unset evpn vni 10001 route-target import",
        "nv set evpn vni 10001 route-target both 65000:77",
        "nv unset vrf acme router bgp rd",
        "nv set vrf acme router bgp route-import from-evpn route-target auto",
        "nv set vrf acme router bgp address-family ipv6-unicast route-export to-evpn state disabled",
        "nv set vrf acme router bgp address-family ipv4-unicast route-import from-vrf list globex",
        "nv set vrf acme router bgp neighbor 10.128.1.9 remote-as 1",
        "nv set vrf acme router static 10.0.0.0/8 distance 9 via 10.1.1.1 vrf globex",
        "nv set vrf acme loopback ip address 10.9.9.9/32",
        "nv set bridge domain br_default vlan 100 vni 777",
        "nv set acl A type ipv6\nnv set acl A rule 1 action deny\nnv set interface vlan100 acl A inbound",
    ],
)
@pytest.mark.slow
def test_a_push_mends_drift(pushed, drift):
    facts = parse(pushed.configs()["front1"]).facts.keys()
    pushed.configure("front1", *drift.split("\n"))
    assert pushed.verify().verdict == "fail"

    pushed.push()

    # An ACL of someone else's is unbound, and stays.
    assert {fact.subject for fact in parse(pushed.configs()["front1"]).facts.keys() ^ facts} <= {("filter", "A")}


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        "acl M type mac\nacl M rule 1 action deny\nacl M rule 1 match mac source-mac ANY\n"
        "interface bond3 acl M outbound",
        "acl A type ipv4\nacl B type ipv4\nacl A rule 1 action deny\nacl A rule 1 match ip source-ip ANY\n"
        "acl A rule 2 action permit\nacl A rule 2 match ip source-ip ANY\ninterface bond3 acl A outbound\n"
        "interface bond3 acl B outbound",
    ],
)
def test_acls_whose_outcome_is_not_known_may_cut_a_group_off(spectrum, settings):
    spectrum.push("globex")
    spectrum.configure("front1", *commands(settings).splitlines())

    assert any(x.rule == "missing" and x.packet for x in spectrum.verify("globex").findings)


def test_a_gateways_untagged_side_is_a_dead_end_until_it_has_a_route(pushed):
    assert f.TagsOnly("swp48") in parse(pushed.configs()["front1"]).facts

    pushed.configure("front1", "nv set vrf fabctl-untagged router static 0.0.0.0/0 via 100.64.0.0 vrf default")

    assert "external" in rules(pushed.verify())


def test_the_bonds_of_one_host_must_be_one_ethernet_segment(pushed):
    pushed.configure("front2", "nv set interface bond1 evpn multihoming segment local-id 77")

    assert ("missing", "acme", "acme", "l2") in summary(pushed.verify())


def test_an_ethernet_segment_that_two_tenants_share_is_found(pushed):
    pushed.configure("front2", "nv set interface bond3 evpn multihoming segment local-id 1")

    assert pushed.verify().verdict == "fail"


def test_no_tenant_is_given_a_dpu_that_its_host_controls(spectrum):
    spectrum.configs()
    spectrum.edit(DPU, "RESTRICTED", "PRIVILEGED")

    (refusal, *_) = spectrum.plan("globex").refusals

    assert "underlay" in refusal.cause
    assert any("PRIVILEGED" in line.text for line in refusal.evidence)
    assert spectrum.plan("acme").refusals == []


def test_a_dpu_that_loses_its_restriction_fails(pushed):
    pushed.edit(DPU, "disable_rshim : TRUE", "disable_rshim : FALSE")

    finding = next(x for x in pushed.verify().findings if x.rule == "underlay")

    assert finding.sender == "globex"
    assert "mlxprivhost" in finding.remedy


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("nv set interface swp1 bridge domain br_default acess 10", "no such setting"),
        ("nv set interface vlan10 vrf red", "no such setting"),
        ("nv set interface swp1 bridge domain br_default access 30", "does not have"),
        ("nv set interface swp1 ip address 10.0.0.1/24", "is in a bridge"),
        ("nv unset vrf red", "does not exist"),
        ("nv set bridge domain br_default vlan 30 vni 5001", "used twice"),
        ("nv set bridge domain br_default vlan 3999", "reserved"),
        ("sudo reboot", "not a command"),
    ],
)
def test_the_twin_refuses(command, why):
    with pytest.raises(RejectedCommand, match=why):
        NVUE.apply(cumulus.configs()["leaf1"], [command])


@pytest.mark.parametrize(
    ("file", "old", "new", "why"),
    [
        ("fabric.yaml", "devices:", "parking_vlan: 3999\ndevices:", "cannot have the parking VLAN 3999"),
        ("tenants/acme.yaml", "mtu: 9000", "vlan: 3800", "keeps VLANs 3725"),
        ("tenants/acme.yaml", "gateway", "vrf: peerlink\ngateway", "that name is kept"),
        ("tenants/globex.yaml", "{nics: frontend}", "{nics: frontend, attach: routed}", "cannot be routed"),
    ],
)
def test_what_nvue_cannot_have_is_refused(spectrum, file, old, new, why):
    spectrum.edit(file, old, new)

    with pytest.raises(InputError, match=why):
        spectrum.load()


def test_reserved_vlans_are_not_handed_out(spectrum):
    spectrum.append("fabric.yaml", "pools: {vlan: 3723-4070}\n")

    vlans = {x for tenant in spectrum.load().tenants.values() for net in tenant.networks for x in net.vlans.values()}

    assert vlans == {3723, 3724, 4065, 4066}
