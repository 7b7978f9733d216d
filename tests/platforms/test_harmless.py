"""A line is harmless by its whole form, and the lists of EOS and NX-OS leave nothing open that could carry a packet."""

import re

import pytest

from fabric import platforms
from fabric.platforms.common import harmless
from tests.support import fabrics, vendors
from tests.support.site import ROOT

LIST = """# A comment
<way> = in|out
[top other]
filter * <way> [log], timers {hello <n>|dead <n>}, peer <ip>, description <text>
[no]: cost <n>, logging ...
no source-route, aaa +, router bfd > bfd
"""


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "harmless.txt").write_text(LIST)
    return harmless.HarmlessLines(tmp_path / "harmless.txt")


@pytest.mark.parametrize(
    ("line", "is_harmless"),
    [
        ("filter A in", True),
        ("filter A out log", True),
        ("filter A in redirect", False),
        ("filter A inside", False),
        ("filter A", False),
        ("no filter A in", False),
        ("timers dead 4 hello 1", True),
        ("timers hello vrf", False),
        ("peer fd00::1", True),
        ("peer face", False),
        ("description to vrf blue", True),
        ("no cost", True),
        ("default cost 5", True),
        ("cost", False),
        ("logging host a vrf b", True),
        ("no source-route", True),
        ("source-route", False),
        ("aaa more", False),
    ],
)
def test_an_entry_takes_only_what_it_spells_out(listed, line, is_harmless):
    assert (listed.reading("other", line) is not None) == is_harmless
    assert listed.reading("bfd", line) is None


def test_a_section_names_the_mode_of_its_lines(listed):
    assert listed.reading("top", "router bfd") == (harmless.HARMLESS_SECTION, {}, "bfd")
    assert listed.reading("top", "aaa") == (harmless.HARMLESS_SECTION, {}, None)


# Every other mode routes, forwards, mirrors or exports throughout.
MIXED_MODES = ("top", "interface", "vlan")
CARRIES_TRAFFIC = re.compile(
    r"(?!monitor (connectivity|layer1|twamp|server|reachability|loop-protection|link-flap|ptp|telemetry influx))"
    r"(?!(ip|\(ip\|ipv6\)) (tacacs|radius|domain|name-server|host|http|ftp|ssh|tftp|telnet|load-sharing))"
    r"(?!platform qos|ipv6 host|ip arp inspection|\S+ dhcp snooping|switchport port-security|queue-monitor streaming)"
    r"(?!hardware (counter|speed-group|port-group|tcam|capacity|qos|rate-limiter))"
    r"(?!platform \w+ (mmu|qos|forwarding-table)|dhcp server)"
    r"\(?(router|ip|ipv6|mpls|vxlan|switchport|vlan|sflow|flow|monitor|queue-monitor|hardware|platform|dhcp|daemon"
    r"|service-policy|vrrp|hsrp|isis|ospfv3|pim|multicast|tunnel|bfd|arp|vpc|fabric|\*|\.\.\.)(?![\w-])"
)
FREE_TEXT_AFTER = re.compile(
    r"description|remark|name|comment|password|key|authentication|encryption|md5|permit\|deny|environment"
    r"|unsupported-transceiver|TerminAttr"
)


@pytest.mark.parametrize("platform", ["eos", "nxos", "ios"])
def test_nothing_that_routes_forwards_mirrors_or_exports_is_left_open(platform):
    entries = list(harmless.entries(ROOT / "fabric" / "platforms" / platform / "harmless.txt"))
    wide = [(mode, entry.form) for mode, entry in entries if entry.is_open]
    free = [entry.form for _, entry in entries if "<text>" in entry.form]

    assert wide and free
    assert [(mode, form) for mode, form in wide if mode not in MIXED_MODES or CARRIES_TRAFFIC.match(form)] == []
    assert [form for form in free if not FREE_TEXT_AFTER.search(form.partition("<text>")[0])] == []
    assert all(re.compile(entry.pattern()) for _, entry in entries)


ORDINARY = {
    "eos": [
        "show run",
        "container-manager > container-profile default > networking mode host",
        "router bgp 1 > bgp allowas-in 2",
        "router bgp 1 > session tracker UPLINKS > recovery delay 30 seconds",
        "router bgp 1 > neighbor SPINES maximum-routes 12000 warning-limit 80 percent",
        "router bgp 1 > address-family evpn > next-hop resolution disabled",
        "router bgp 1 > vrf red > evpn multicast > address-family ipv4 > transit",
        "router ospf 1 > interface unnumbered hello mask tx 0.0.0.0",
        "router isis core > address-family ipv4 unicast > maximum-paths 4",
        "router multicast > vrf red > ipv4 > routing",
        "router pim sparse-mode > ipv4 > rp address 192.0.2.9 239.0.0.0/8",
        "interface Ethernet1 > bgp session tracker UPLINKS",
        "interface Vlan10 > ip proxy-arp",
        "interface Vxlan1 > vxlan virtual-vtep local-interface Loopback2",
        "interface defaults > ethernet > shutdown",
        "flow tracking sampled > tracker T > exporter E > template interval 5000",
        "sflow sample dangerous 100",
        "route-map A permit 10 > set ip next-hop unchanged",
    ],
    "nxos": [
        "show running-config",
        "no ip source-route",
        "ip tcp path-mtu-discovery",
        "system vlan long-name",
        "ipv6 switch-packets lla",
        "power redundancy-mode combined force",
        "service unsupported-transceiver",
        "ngoam install acl",
        "grpc port 50051",
        "vlan dot1Q tag native",
        "system nve infra-vlans 3600",
        "hardware access-list tcam region arp-ether 256 double-wide",
        "vrf context red > ip pim rp-address 192.0.2.9 group-list 224.0.0.0/4",
        "interface Ethernet1/1 > ip port-unreachable",
        "interface Ethernet1/1 > beacon",
        "router ospf 1 > vrf red > log-adjacency-changes detail",
        "flow exporter E > version 9 > template data timeout 60",
    ],
}
EVERY_ORDINARY = [(platform, line) for platform, lines in ORDINARY.items() for line in lines]


@pytest.mark.parametrize(("platform", "line"), EVERY_ORDINARY)
def test_an_ordinary_line_is_harmless_until_it_has_more_words(platform, line):
    longer = f"{line} to vrf blue"

    assert vendors.unparsed(platform, line) == []
    assert vendors.unparsed(platform, longer) == [longer.rpartition(" > ")[2]]


@pytest.mark.parametrize(("platform", "line"), [case for case in EVERY_ORDINARY if " > " in case[1]])
def test_an_ordinary_section_hides_no_other_line(platform, line):
    assert vendors.unparsed(platform, f"{line}; teleport") == ["teleport"]


@pytest.mark.parametrize(
    ("platform", "line"),
    [
        ("eos", "queue-monitor length mirror destination Ethernet2"),
        ("eos", "hardware access-list update default-result permit"),
        ("eos", "agent Acl shutdown"),
        ("eos", "management api gribi"),
        ("eos", "daemon bridge"),
        ("eos", "interface defaults > switchport access vlan 20"),
        ("eos", "interface Vlan10 > ip helper-address 10.0.0.1 teleport"),
        ("eos", "monitor session m source Ethernet1 rx , Ethernet2"),
        ("eos", "ip access-list A > permit ip any any nexthop-group G"),
        ("eos", "ip access-list A > permit ip any any mirror session m"),
        ("eos", "router ospf 1 > area 1 virtual-link 192.0.2.9"),
        ("eos", "router multicast > vrf red > ipv4 > rpf route 10.2.0.0/24 egress-vrf blue 10.2.0.9"),
        ("eos", "router bgp 1 > address-family ipv4 > next-hop resolution ribs tunnel-rib T system-unicast-rib"),
        ("nxos", "hardware access-list update default-result permit"),
        ("nxos", "no feature security-group"),
        ("nxos", "no class-map type security A"),
        ("nxos", "interface Ethernet1/1 > no ip port access-group A in"),
        ("nxos", "no system routing template-security-groups"),
        ("nxos", "interface Ethernet1/1 > service-policy type pbr input P"),
        ("nxos", "router ospf 1 > area 1 virtual-link 192.0.2.9"),
        ("nxos", "router ospf 1 > vrf red > area 0 sham-link 10.0.0.1 10.0.0.2"),
        ("nxos", "router eigrp 1 > neighbor 10.0.0.1 Ethernet1/1"),
    ],
)
def test_a_line_that_begins_like_a_harmless_one_is_unparsed(platform, line):
    assert vendors.unparsed(platform, line) == [line.rpartition(" > ")[2]]


@pytest.mark.parametrize(
    ("platform", "line"),
    [
        ("eos", "daemon TerminAttr > exec /usr/bin/TerminAttr -cvauth=key,hunter2"),
        ("eos", "interface Ethernet1 > ip ospf message-digest-key 1 sha256 7 hunter2"),
        ("eos", "interface Ethernet1 > isis authentication key-id 1 algorithm sha-1 key 0 hunter2 level-1"),
        ("eos", "interface Vlan10 > vrrp 1 peer authentication text hunter2"),
        ("eos", "router isis core > authentication key 7 hunter2"),
        ("eos", "router bgp 1 > neighbor SPINES password 7 hunter2"),
        ("nxos", "interface Ethernet1/1 > ip ospf authentication-key 3 hunter2"),
        ("nxos", "interface Ethernet1/1 > ip pim hello-authentication ah-md5 3 hunter2"),
        ("nxos", "interface Vlan10 > hsrp 1 > authentication md5 key-string hunter2"),
        ("nxos", "router bgp 1 > neighbor 10.0.0.1 > password 3 hunter2"),
    ],
)
def test_a_line_stays_harmless_once_its_secret_is_removed(platform, line):
    scrubbed = platforms.get(platform).scrub(fabrics.indented(line))

    assert vendors.unparsed(platform, line) == []
    assert vendors.unparsed(platform, scrubbed) == []
    assert "hunter2" not in scrubbed
