"""The warning for rail ports that differ in MTU, PFC or ECN, or are below their network's MTU."""

import shutil

import pytest

from tests.support.site import ROOT, Site

ROCE = "nv set qos roce mode lossless"


@pytest.fixture(scope="module")
def _lossless(tmp_path_factory):
    """The rails had RoCE before their ports had any setting."""
    root = tmp_path_factory.mktemp("rails") / "spectrum"
    site = Site(shutil.copytree(ROOT / "inventories/spectrum", root, ignore=shutil.ignore_patterns(".fabctl")))
    (root / "tenants/globex.yaml").unlink()
    for rail in ("rail1", "rail2"):
        site.configure(rail, ROCE)
    site.push()
    return site


@pytest.fixture
def site(_lossless, tmp_path):
    return Site(shutil.copytree(_lossless.root, tmp_path / "site"))


def mismatches(site):
    report = site.verify()
    assert report.verdict == "pass"
    return [finding for finding in report.findings if finding.rule == "rail-mismatch"]


def test_ports_that_agree_and_networks_that_are_no_rails(site):
    site.configure("front1", "nv set interface bond1 link mtu 9100")

    assert mismatches(site) == []


def test_the_odd_port_is_quoted_against_the_majority(site):
    site.configure("rail2", "nv set interface swp1s1 link mtu 1500")

    [finding] = mismatches(site)

    assert finding.message.endswith("compute differ in MTU: it is 9216 on 3 ports, but 1500 on rail2:swp1s1.")
    assert [item.text for item in finding.evidence] == [
        "nv set interface swp1s1 link mtu 1500",
        "swp1s0 has the default MTU",
    ]


def test_a_switch_without_roce_is_one_finding_for_each_setting(site):
    site.configure("rail1", "nv unset qos roce")

    assert sorted(finding.message.partition(" differ in ")[2] for finding in mismatches(site)) == [
        f"{name}: it is 3 on 2 ports, but none on rail1:swp1s0 and none on rail1:swp1s1." for name in ("ECN", "PFC")
    ]


def test_a_bridged_network_with_pfc_is_a_rail(site):
    site.configure("front1", "nv set qos pfc P switch-priority 3", "nv set interface bond1 qos pfc profile P")

    messages = [finding.message for finding in mismatches(site)]

    assert "The ports of acme's network front differ in PFC: it is none on 3 ports, but 3 on front1:swp1." in messages


def test_a_port_below_the_mtu_of_its_network(site):
    site.configure("front2", "nv set interface bond2 link mtu 1500")

    [finding] = mismatches(site)

    assert finding.message.endswith("front has the MTU 9000, and some of its ports have less: 1500 on front2:swp2.")
