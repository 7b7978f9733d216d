"""Configs that other people wrote and real switches printed. They lie beside the checkout, not in it."""

import pytest

import fabric
from fabric.model.device import Capture
from tests.support.site import EOS, summary


def test_captured_tables_show_the_leak_through_a_firewall(shared):
    findings = summary(fabric.audit(shared / "corpus/eos/suzieq-evpn-firewall"))

    assert {finding[1:3] for finding in findings if finding[0] == "foreign-route"} == {
        ("default", "evpn-vrf"),
        ("default", "internet-vrf"),
        ("evpn-vrf", "internet-vrf"),
        ("internet-vrf", "evpn-vrf"),
    }


def test_a_nexus_fabric_has_its_vpc_peers_and_leaks_through_its_firewall(shared):
    findings = summary(fabric.audit(shared / "corpus/nxos/suzieq-evpn-firewall"))

    assert ("foreign-route", "internet-vrf", "evpn-vrf", "ipv4") in findings
    assert ("shared-port", "default", "evpn-vrf", None) not in findings


def test_captured_tables_of_a_clean_fabric_raise_no_alarm(shared):
    report = fabric.audit(shared / "corpus/eos/lv-evpn-vlan-aware-bundle")

    assert all(device.routes for device in report.devices)
    assert {finding[0] for finding in summary(report)} == {"shared-port"}


@pytest.mark.slow
def test_the_twin_and_the_scrubber_keep_the_meaning_of_real_configs(shared):
    public = list(shared.glob("corpus/eos/*/configs/*.cfg"))
    assert public
    for path in public:
        config = path.read_text()
        facts = EOS.parse("x", "x", Capture(config)).facts.keys()
        for rewritten in (EOS.apply(config, []), EOS.scrub(config)):
            device = EOS.parse("x", "x", Capture(rewritten))
            assert (device.facts.keys() ^ facts, device.unparsed) == (set(), []), path
