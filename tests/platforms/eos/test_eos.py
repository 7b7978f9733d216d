"""The EOS parser accounts for every line, and the twin has the habits of a switch."""

import random

import pytest

from fabric.model import facts as f
from fabric.model.device import Capture
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common.twin import TwinDriver
from tests.support import fabrics
from tests.support.damage import passed_over, with_each_word_replaced
from tests.support.site import EOS, ROOT, rules

LEAF = (ROOT / "golden" / "enterprise" / "border1.cfg").read_text()


def parse(text):
    return EOS.parse("leaf", "leaf.cfg", Capture(text))


def unparsed(lines):
    return [line.for_vouching for line in parse(fabrics.indented(lines) + "end\n").unparsed]


@pytest.mark.parametrize(
    "line",
    [
        "% Invalid input",
        "ip route vrf a 10.0.0.0/8 nexthop-group G",
        "ip route 10.0.0.0/33 Null0",
        "ip route ::/0 Null0",
        "ip nat source static 10.0.0.1 10.0.0.2",
        "interface Tunnel1",
        "interface Ethernet1 > service-policy type pbr input P",
        "interface Ethernet1 > traffic-policy input P",
        "interface Ethernet1 > switchport access vlan 4095",
        "interface Ethernet1 > vxlan vlan 10 vni 10",
        "interface Ethernet1 > description x > vrf blue",
        "interface Vxlan1 > vxlan controller-client",
        "router bgp 1 > vrf a > route-target import evpn rcf F() vpn-route filter-rcf G()",
        "router bgp 1 > vrf a > route-target import vpn-ipv5 1:1",
        "router bgp 1 > vrf a > redistribute dynamic",
        "route-map A permit 10 > sub-route-map B",
        "monitor session m destination tunnel mode gre source 1.1.1.1 destination 2.2.2.2",
        "monitor session m source Ethernet5 , Ethernet9",
        "ntp server 192.0.2.1 > ip route vrf a 10.0.0.0/8 Vlan20",
        "qos profile P > interface Ethernet1 > switchport access vlan 20",
        "interface Ethernet1 > tx-queue 3 > switchport access vlan 20",
        "x" * 30_000,
    ],
    ids=lambda line: line[:60],
)
def test_a_line_that_could_matter_and_is_not_modelled_is_reported(line):
    assert unparsed(line) == [line.rpartition(" > ")[2]]


def test_each_line_of_an_unknown_section_is_reported():
    assert unparsed("patch panel > patch A > connector 1 interface Ethernet1") == [
        "patch panel",
        "patch A",
        "connector 1 interface Ethernet1",
    ]


def test_everyday_lines_are_harmless():
    lines = [
        "qos profile ROCE > priority-flow-control on; tx-queue 3 > bandwidth percent 95",
        "management api http-commands > no shutdown; vrf MGMT > no shutdown",
        "daemon TerminAttr > exec /usr/bin/TerminAttr -cvaddr=192.0.2.1:9910; no shutdown",
        "interface Ethernet1 > dcbx mode ieee; ptp enable; speed forced 400gfull; service-profile ROCE",
        "no spanning-tree vlan-id 4094",
    ]

    assert unparsed(lines) == []


def test_no_entry_of_the_harmless_list_matches_a_line_of_any_other_words():
    sections = [
        "",
        "vlan 1 > ",
        "interface Vlan1 > ",
        "router bgp 1 > ",
        "router bgp 1 > vrf a > ",
        "ip access-list A > ",
    ]

    assert all(unparsed(f"{section}teleport") == ["teleport"] for section in sections)


def test_a_banner_is_text_whatever_it_says():
    device = parse("banner login\nip route vrf a 10.0.0.0/8 Vlan2\nend\nEOF\nhostname a\n")

    assert (device.facts, device.unparsed, len(device.gaps)) == ({}, [], 1)


def test_a_config_pasted_from_a_terminal_means_the_same():
    pasted = "border1#show running-config\n" + LEAF.replace(
        "\ninterface Vlan100", "\n --More-- \x1b[Kinterface Vlan100"
    )

    device = parse(pasted.replace("   ", "\t") + "border1#\n")

    assert (device.facts.keys(), device.unparsed) == (parse(LEAF).facts.keys(), [])


@pytest.mark.slow
def test_damaged_text_gives_findings_and_never_an_error():
    chance = random.Random(1)
    rows = LEAF.split("\n")
    words = [*LEAF.split(), "-1", "99999999999", "::", "1-", ",", "²", "0.0.0.0/0", "vrf", "\x00", "{{", "1.1.1.1.1"]
    for _ in range(120):
        damaged = list(rows)
        for index in chance.sample(range(len(rows)), 12):
            parts = damaged[index].split(" ")
            parts[chance.randrange(len(parts))] = chance.choice(
                ["", *chance.sample(words, 2), *chance.sample(words[-11:], 2)]
            )
            damaged[index] = " ".join(parts)

        assert "unparsed" in rules(fabrics.audit({"leaf": "\n".join(damaged)}))


@pytest.mark.slow
def test_a_damaged_line_is_read_or_reported():
    damages = list(with_each_word_replaced(LEAF, ["teleport", "99999999999"]))

    assert passed_over(parse, LEAF, random.Random(1).sample(damages, 300)) == []


@pytest.mark.parametrize(
    "line",
    [
        "username a secret sha512 HIDDEN",
        "enable password sha512 HIDDEN",
        "no snmp-server community HIDDEN",
        "snmp-server user a g v3 auth sha HIDDEN priv aes HIDDEN",
        "snmp-server host 192.0.2.1 version 2c HIDDEN",
        "tacacs-server host 192.0.2.1 key 7 HIDDEN",
        "ntp authentication-key 1 md5 7 HIDDEN",
        "daemon A > exec /usr/bin/A -cvauth=key,HIDDEN",
        "event-handler A > action bash curl https://a:HIDDEN@example.net",
        "event-handler A > action bash > curl -u a:HIDDEN",
        "interface Vlan1 > ip ospf message-digest-key 1 sha512 7 HIDDEN",
        "interface Vlan1 > vrrp 1 peer authentication text HIDDEN",
        "router bgp 1 > neighbor A password 7 HIDDEN",
        "ip security > profile A > shared-key 7 HIDDEN",
    ],
)
def test_secrets_are_removed_and_the_meaning_kept(line):
    config = fabrics.indented([line, "vrf instance secret", "ip route vrf secret 10.0.0.0/8 Null0"]) + "end\n"

    scrubbed = EOS.scrub(config)

    assert "HIDDEN" not in scrubbed + str(parse(config).unparsed)
    assert parse(scrubbed).facts == parse(config).facts
    assert len(parse(scrubbed).unparsed) == len(parse(config).unparsed)


def after(*commands):
    return parse(EOS.apply(LEAF, commands)).facts


def test_a_bare_allowed_list_replaces_and_add_adds():
    trunk = ["interface Ethernet1", "switchport mode trunk", "switchport trunk allowed vlan 10"]

    assert f.Switchport("Ethernet1", None, frozenset([20])) in after(*trunk, "switchport trunk allowed vlan 20")
    assert f.Switchport("Ethernet1", None, frozenset([10, 20])) in after(*trunk, "switchport trunk allowed vlan add 20")


def test_a_change_of_vrf_erases_addresses_and_the_change_restates_them():
    def addresses(facts):
        return {x for x in facts if isinstance(x, f.Address) and x.interface == "Vlan100"}

    before = parse(LEAF).facts
    assert addresses(after("interface Vlan100", "vrf datalake")) == addresses(before)
    assert addresses(after("interface Vlan100", "vrf finance")) == set()

    wanted = {f.InVrf("Vlan100", "finance") if x == f.InVrf("Vlan100", "datalake") else x: () for x in before}
    assert after(*EOS.change(before, wanted)).keys() == wanted.keys()


def test_a_command_means_what_it_does_in_the_mode_that_it_is_in():
    assert f.Vlan(100) in after("router bgp 65105", "vrf finance", "no vlan 100")
    assert f.Vlan(100) not in after("router bgp 65105", "exit", "no vlan 100")


@pytest.mark.parametrize(
    "commands",
    [
        ["teleport enable"],
        ["no teleport"],
        ["switchport access vlan 10"],
        ["router bgp 1"],
        ["no interface Ethernet1"],
        ["interface Vxlan1", "vxlan vlan 7 vni 10001"],
    ],
)
def test_the_twin_refuses(commands):
    with pytest.raises(RejectedCommand):
        EOS.apply(LEAF, commands)


def test_a_twins_unconfirmed_commit_reverts_by_itself(tmp_path):
    now = [0]

    def driver():
        twin = TwinDriver(tmp_path / "leaf.cfg", EOS, "", lambda: LEAF, lambda: now[0])
        twin.open()
        return twin

    first = driver()
    first.load_merge_candidate(config="vlan 77")
    assert "+vlan 77" in first.compare_config()
    first.commit_config(revert_in=60)
    assert "vlan 77" in driver().get_config()["running"]
    now[0] = 61

    assert driver().get_config()["running"] == LEAF
    assert not driver().has_pending_commit()


def test_a_range_of_interface_peers_has_no_session_on_a_port_with_only_ipv4():
    lines = [
        "interface Ethernet1 > no switchport; ipv6 enable",
        "interface Ethernet2 > no switchport; ip address 10.0.0.0/31",
        "interface Ethernet3 > no switchport; ip address 10.0.0.2/31; ipv6 address fd00::1/64",
        "router bgp 1 > neighbor interface Et1-3 peer-group G remote-as 2",
    ]
    facts = parse(fabrics.indented(lines) + "end\n").facts

    assert [fact.interface for fact in facts if isinstance(fact, f.Neighbor)] == ["Ethernet1", "Ethernet3"]
