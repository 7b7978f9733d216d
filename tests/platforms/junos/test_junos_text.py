"""Junos's two forms, configs that are cut short, and what a snapshot keeps of them."""

import pytest

from fabric import platforms
from fabric.model import facts as f
from tests.platforms.junos.switches import in_braces, leaf, parse
from tests.support import fabrics

JUNOS = platforms.parser("junos")
AS_PRINTED = """## Last commit: 2026-01-01 10:00:00 UTC by hunter1
version 23.4R2.13;
system {
    host-name leaf1;
    root-authentication {
        encrypted-password "$6$hunter2"; ## SECRET-DATA
    }
    login {
        message "hunter3 {;}
hunter4";
    }
}
interfaces {
    /* hunter5
       hunter6 */
    et-0/0/1 {
        description hunter7;
        inactive: disable;
        unit 0 {
            family inet {
                address 10.1.0.1/24
                made-up hunter8;
            }
        }
    }
}
snmp {
    community hunter9 {
        authorization read-only;
    }
}
protect: protocols {
    bgp {
        group ce { authentication-key "hunter10"; neighbor 10.1.0.2 { peer-as 1.10; } }
        inactive: group old {
            neighbor 10.1.0.3;
        }
    }
}

{master:0}
"""


def test_both_forms_are_recognised_and_no_other_platform_is():
    assert {platforms.detect(text) for text in (leaf(), in_braces(leaf()), AS_PRINTED)} == {"junos"}
    assert not any(map(JUNOS.recognises, fabrics.configs().values()))
    assert not JUNOS.recognises("interfaces {\n    ethernet eth0 {\n    }\n}\n")


def test_a_config_is_read_as_the_device_prints_it():
    device = parse(AS_PRINTED)
    ((neighbor, (source,)),) = [item for item in device.facts.items() if isinstance(item[0], f.Neighbor)]

    assert (str(neighbor.address), neighbor.remote_as) == ("10.1.0.2", 65546)
    assert (source.line, source.text, source.parents) == (34, "neighbor 10.1.0.2", ("protocols", "bgp", "group ce"))
    assert f.Shutdown("et-0/0/1") not in device.facts
    assert [(line.line, line.text) for line in device.unparsed] == [(22, "made-up")]
    assert device.unparsed[0].for_vouching == "set interfaces et-0/0/1 unit 0 family inet made-up hunter8"
    assert not device.gaps


SECRETS = """
system login user ops authentication ssh-rsa "ssh-rsa hunter1"
system tacplus-server 192.0.2.9 secret hunter2
groups G snmp community hunter3 authorization read-only
apply-groups G
security ike policy P pre-shared-key ascii-text hunter4
protocols ospf area 0 interface et-0/0/48.0 authentication md5 1 key hunter5
delete system hunter6
"""


@pytest.mark.parametrize("config", [AS_PRINTED, leaf(1, SECRETS), in_braces(leaf(1, SECRETS))])
def test_a_scrubbed_config_has_no_secret_and_means_the_same(config):
    scrubbed = JUNOS.scrub(config)
    before, after = parse(config), parse(scrubbed)

    assert "hunter" not in scrubbed + str(before.facts) + str(before.unparsed)
    assert after.facts == before.facts
    assert after.unparsed == before.unparsed
    assert not after.gaps
    assert JUNOS.scrub(scrubbed) == scrubbed


@pytest.mark.parametrize("form", [str, in_braces])
def test_a_config_that_is_cut_before_its_vlans_is_a_gap(form):
    rows = form(leaf()).splitlines(keepends=True)
    last_vlan = next(
        number for number, row in enumerate(rows) if "hub-net" in row and "vlans" in "".join(rows[:number])
    )

    assert [end for end in range(0, last_vlan, 3) if not parse("".join(rows[:end])).gaps] == []


@pytest.mark.parametrize(
    "config",
    [
        AS_PRINTED.replace("snmp {", "routing-instances { /* ACCESS-DENIED */ };\nsnmp {"),
        AS_PRINTED.partition("hunter4")[0],
        "ops@leaf1> show configuration | display set | except next-table\n" + leaf(),
        AS_PRINTED.replace("unit 0 {", "unit 0\n{"),
        leaf(1) + leaf(2),
        leaf().partition("set vlans hub-net l3-interface")[0],
        leaf(1, "apply-groups missing"),
        leaf(1, "routing-instances red vrf-export missing"),
        leaf(1, "routing-instances red routing-options static rib-group missing"),
        leaf(1, "interfaces lo0 unit 1 family inet address 10.1.0.9/32"),
    ],
)
def test_a_config_that_lacks_a_part_is_a_gap_also_when_scrubbed(config):
    assert parse(config).gaps
    assert parse(JUNOS.scrub(config)).gaps
