"""Every form of report lists the policy, and says how to settle what is unproven."""

import json
import re

import pytest

import fabric
from fabric.verifier import verdict
from tests.support.fabrics import configs
from tests.support.policies import FUTURE, THREE, devices, drafted, handoff, imports, policy, trunk, under, write
from tests.support.site import run

POLICY = f"""hypervisors: [leaf1:Et10, leaf9:Et1]
accepted:
  - {{rule: leak, from: red, to: blue, reason: "<b>a move</b>", until: {FUTURE}}}
  - {{rule: leak, from: blue, to: red, reason: over, until: 2020-01-01}}"""


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "configs", configs(THREE, leaf1=[trunk(), imports(1, "red", 2)]), POLICY)


def test_each_form_lists_the_entries_and_their_states(folder, tmp_path):
    files = {kind: tmp_path / kind for kind in ("html", "junit", "prometheus")}
    options = [word for kind, path in files.items() for word in (f"--{kind}", path)]

    result = run("audit", folder, "--policy", folder / "policy.yaml", *options)

    assert result.exit_code == 0
    assert "except where the policy accepts a finding" in result.stdout
    as_json = json.dumps(fabric.audit(folder, policy=folder / "policy.yaml").to_json()["policy"])
    for text in (result.stdout, as_json, *(path.read_text() for path in files.values())):
        for words in ("The host in leaf1 Ethernet10 keeps blue and red apart", "matches nothing", "expired", "a move"):
            assert words in text
    assert "<b>a move" not in files["html"].read_text()


def test_a_policy_among_the_configs_is_no_device_and_counts_only_if_named(folder):
    report = fabric.audit(folder.parent)
    assert (report.verdict, len(report.devices), report.declarations) == ("fail", 3, [])

    (folder / "policy.yaml").write_text("format: 1\nhostname: leaf3\n")
    assert len(fabric.audit(folder.parent).devices) == 4


def test_a_tenants_own_report_has_the_kinds_of_entry_and_no_other_name(folder):
    result = run("audit", folder, "--policy", folder / "policy.yaml", "--tenant", "blue", "--hand-over", "--json")
    assert {entry["kind"] for entry in json.loads(result.stdout)["policy"]} == {"hypervisors", "accepted"}
    assert not re.search(r"\bred\b|a move|leaf9|policy.yaml", result.stdout)


def test_a_bad_policy_is_bad_input(folder):
    (folder / "policy.yaml").write_text("format: 1\nlinks: [[a]]\n")
    for path in (folder / "policy.yaml", folder / "none.yaml"):
        result = run("audit", folder, "--policy", path)
        assert (result.exit_code, result.stdout) == (2, "")
        assert path.name in result.stderr


def test_blind_spots_with_one_cause_have_one_step(tmp_path):
    odd = "frobnicate everything"
    texts = configs(THREE, leaf1=[trunk(), odd], leaf2=[trunk(vlans="10,30"), odd])
    result = run("audit", write(tmp_path, texts), "--html", tmp_path / "page.html")

    causes = fabric.audit(tmp_path).to_json()["causes"]
    assert [(cause["rule"], len(cause["findings"]), cause["devices"]) for cause in causes] == [
        (rule, 2, ["leaf1", "leaf2"]) for rule in ("unparsed", "shared-port")
    ]
    assert result.stdout.partition("To settle what is unproven:")[2].count("on leaf1 and leaf2:") == 2
    assert "To settle what is unproven" in (tmp_path / "page.html").read_text()


def test_frr_alone_is_told_to_add_the_interfaces_and_not_to_save_it_again(tmp_path):
    (tmp_path / "r1").mkdir()
    (tmp_path / "r1/frr.conf").write_text("frr version 8.4\nfrr defaults datacenter\nhostname r1\nline vty\n")
    assert "/etc/network/interfaces" in fabric.audit(tmp_path).causes[0].step

    (tmp_path / "r1/interfaces").write_text("auto lo\niface lo inet loopback\n")
    assert "unreadable" not in [cause.rule for cause in fabric.audit(tmp_path).causes]


def bond(vlan):
    segment = "evpn ethernet-segment > identifier 0000:0000:0000:0000:0001"
    member = "interface Ethernet11 > channel-group 5 mode active"
    return [f"interface Port-Channel5 > switchport access vlan {vlan}; {segment}", member]


def with_draft(texts):
    return drafted(texts)[1]


def plain(texts):
    return under("", texts)


CUT = configs() | {"leaf2": configs()["leaf2"].removesuffix("end\n")}
SPARE = ["vlan 99", trunk("Ethernet11", "10,99"), trunk("Ethernet12", "20,99")]
EXITS = configs(leaf1=[*handoff("red", "Ethernet20"), *handoff("blue", "Ethernet21")])
ODD = configs(leaf1=["frobnicate everything"])
ONE_HOST = {("leaf1", "Ethernet1"): ("server", "eth0"), ("leaf1", "Ethernet2"): ("server", "eth1")}
PEER = "router bgp 65001 > vrf red > neighbor 10.1.0.77 remote-as 64000"
STRIP = ["route-map IN permit 10 > set extcommunity none", f"{PEER}; neighbor 10.1.0.77 route-map IN in"]
MIRROR = ["monitor session m source Ethernet1", "monitor session m destination Ethernet30"]
WRONG_LINK = "links: [['leaf1:Et49', 'leaf2:Et49']]"
# Words of the step; the audit that gives it; and the audit after the step is taken.
STEPS = {
    "whole config again": (lambda: plain(CUT), lambda: plain(configs())),
    "vouch for it": (lambda: plain(ODD), lambda: verdict.audit(devices(ODD), {"frobnicate everything": ""})),
    "add those devices": (lambda: plain(configs(spine=None)), lambda: plain(configs())),
    "what each port leads to": (lambda: plain(configs(leaf1=[trunk()])), lambda: with_draft(configs(leaf1=[trunk()]))),
    "under `gateways`": (lambda: plain(EXITS), lambda: with_draft(EXITS)),
    "each tag one VLAN": (
        lambda: plain(configs(leaf1=bond(10), leaf2=bond(20))),
        lambda: plain(configs(leaf1=bond(10), leaf2=bond(10))),
    ),
    "take that VLAN off": (
        lambda: plain(configs(leaf1=SPARE)),
        lambda: plain(configs(leaf1=[line.replace(",99", "") for line in SPARE])),
    ),
    "under `hypervisors`": (
        lambda: under("", configs(), ONE_HOST),
        lambda: verdict.audit(devices(configs(), ONE_HOST), {}, policy("hypervisors: [leaf1:Et1, leaf1:Et2]")),
    ),
    "strip route targets": (lambda: plain(configs(leaf1=[PEER])), lambda: plain(configs(leaf1=STRIP))),
    "delete those `links`": (lambda: under(WRONG_LINK, configs()), lambda: plain(configs())),
    "ending its mirror session": (lambda: plain(configs(leaf1=MIRROR)), lambda: plain(configs())),
    "add the leaves": (lambda: plain(configs(())), lambda: plain(configs())),
}


@pytest.mark.parametrize("words", STEPS)
def test_following_the_step_settles_it(words):
    before, after = STEPS[words]

    (cause,) = before().causes

    assert words in cause.step
    assert after().verdict == "pass"
