"""Telling IOS from its look-alikes, cut configs, and secrets."""

import pytest

import fabric
from fabric import platforms
from fabric.platforms.ios import PARSER
from tests.platforms.ios.routers import audit, parse, router

ASA_PORT = "interface GigabitEthernet0/0\n nameif inside\n security-level 100\n ip address 10.1.0.1 255.255.255.0\n"


def test_a_router_is_recognised():
    assert platforms.detect(router()) == "ios"


@pytest.mark.parametrize(
    "text",
    [
        f": Saved\nASA Version 9.18(2)\nhostname fw\n{ASA_PORT}: end\n",
        f"hostname fw\nservice timestamps log datetime\n{ASA_PORT}end\n",
        "Current configuration : 99 bytes\n!! IOS XR Configuration 7.3.2\nhostname xr\nend\n",
    ],
)
def test_a_look_alike_is_never_read_as_ios(text):
    device = parse(text)

    assert platforms.detect(text) is None
    assert (device.facts, device.gaps[0].cause) == ({}, "the config is not of IOS")


def test_a_cut_at_any_line_is_a_gap():
    rows = router().split("\n")[:-1]

    assert all(parse("\n".join(rows[:length])).gaps for length in range(len(rows)))
    assert not parse("\n".join(rows)).gaps


def test_the_output_for_one_vrf_is_no_whole_config():
    assert parse(router().replace("hostname edge\n", "")).gaps


def test_an_end_in_the_middle_or_in_a_banner_does_not_hide_a_cut():
    assert parse(router() + "interface GigabitEthernet3\n").gaps
    assert parse(router("banner motd ^C", "end", "^C").removesuffix("end\n")).gaps


def test_a_banner_is_no_config():
    assert audit(router("banner login ^CKeep out", "hostname other", "^C", "banner motd #hello#")).verdict == "pass"


def test_a_saved_file_has_a_control_character_around_its_banner(tmp_path):
    (tmp_path / "edge.cfg").write_text(router("banner motd \x03Keep", "out\x03"))

    assert fabric.audit(tmp_path).verdict == "pass"


def test_a_snapshot_has_no_secret_and_means_the_same():
    text = router(
        "enable secret 9 SESAME",
        "username ops privilege 15 password 0 SESAME",
        "snmp-server community SESAME RO",
        "snmp-server host 192.0.2.1 version 2c SESAME",
        "tacacs server T > key 7 SESAME",
        "ntp authentication-key 1 md5 SESAME 7",
        "vtp password SESAME",
        "key chain K > key 1 > key-string SESAME",
        "crypto isakmp key SESAME address 192.0.2.1",
        "crypto keyring R > pre-shared-key address 192.0.2.1 key SESAME",
        "crypto pki certificate chain C > certificate 01 > SESAME SESAME",
        "cts sxp default password 0 SESAME",
        "ip ftp password SESAME",
        "archive > path scp://ops:SESAME@192.0.2.1/x",
        "interface Gi1 > description SESAME; standby 1 authentication SESAME; ip ospf message-digest-key 1 md5 SESAME",
        "interface Gi1 > ppp chap password 0 SESAME; ip nhrp authentication SESAME; isis password SESAME",
        "router bgp 65000 > neighbor 192.0.2.1 remote-as 1; neighbor 192.0.2.1 password 7 SESAME",
        "router bgp 65000 > template peer-session S > password SESAME",
        "ip route vrf red 192.0.2.0 255.255.255.0 Null0 name SESAME",
        "ip access-list standard S > remark SESAME; permit 192.0.2.1",
        "line aux 0 > password SESAME",
        "banner motd ^CSESAME",
        "SESAME^C",
        "! SESAME",
        "unheard-of SESAME",
    )
    masked = PARSER.scrub(text)
    before, after = parse(text), parse(masked)

    assert "SESAME" not in masked + repr(before.facts) + repr(before.unparsed)
    assert (after.facts.keys(), platforms.detect(masked)) == (before.facts.keys(), "ios")
    assert [line.line for line in after.unparsed] == [line.line for line in before.unparsed]
