"""Reading NVUE: both forms, both dialects, its defaults, and what runs beside the config."""

import json
import random

import pytest

import fabric
from fabric import platforms
from fabric.model import facts as f
from fabric.model.text import ALL_VLANS
from fabric.platforms.nvue import paths, yamlform
from tests.support.cumulus import NVUE, audit, commands, configs, parse
from tests.support.damage import passed_over, with_each_word_replaced
from tests.support.site import rules, summary

RED, BLUE = "vrf red router bgp", "vrf blue router bgp"
PORT = "interface swp1 bridge domain br_default"
L2 = {("leak", "red", "blue", "l2"), ("leak", "blue", "red", "l2")}
ROUTED = {("leak", "red", "blue", "ipv4"), ("leak", "red", "blue", "ipv6")}
V4, V6 = {("leak", "red", "blue", "ipv4")}, {("leak", "red", "blue", "ipv6")}
STATIC = "vrf red router static 10.2.0.0/24 via 10.2.0.9 vrf blue"
TAKE = f"{RED} address-family ipv4-unicast route-import from-vrf"


def between(report):
    return {x for x in summary(report) if x[0] in ("leak", "foreign-route")}


def test_a_clean_fabric_passes():
    report = audit(configs())

    assert (report.verdict, report.tenants) == ("pass", ["blue", "red"])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("vrf red router static fd00:2::/64 via fd00:2::9 vrf blue", V6),
        ("vrf red router static 10.2.0.0/24 distance 5 via vlan20 type interface", V4),
        ("vrf red router static 10.2.0.0/24 via blue type interface", V4),
        ("vrf red router static fd00:2::/64 via fd00:2::9 interface blue", V6),
        (f"{STATIC}\nnv unset vrf red router static 10.2.0.0/24  # it's gone", set()),
        (f"{RED} route-import from-evpn route-target 65002:5002", ROUTED),
        (f"{RED} route-import from-evpn route-target ANY:5002", ROUTED),
        (f"{RED} route-import from-evpn route-target 65009:5002", set()),
        (f"{TAKE} list blue", V4),
        (f"{TAKE} list blue\n{TAKE} enable off", set()),
        (f"{TAKE} list blue\n{TAKE} route-map NONE\nrouter policy route-map NONE rule 10 action deny", set()),
        (f"{TAKE} list blue\n{TAKE} route-map UNDEFINED", V4),
        (f"{TAKE} list blue\nnv unset {TAKE} list blue", set()),
        (f"{STATIC}\ninterface vlan10 acl A inbound\nacl A type ipv4\nacl A rule 1 action deny\n"
         "acl A rule 1 match ip dest-ip 10.2.0.0/16", {("foreign-route", "red", "blue", "ipv4")}),
        # What an ACL does not deny passes.
        (f"{STATIC}\ninterface vlan10 acl A inbound\nacl A type ipv4\nacl A rule 1 action deny\n"
         "acl A rule 1 match ip dest-ip 10.2.0.0/25", V4),
        (f"{STATIC}\ninterface vlan10 acl A inbound\nacl A type ipv4\nacl A rule 1 action deny\n"
         "acl A rule 1 match ip dest-ip 10.2.0.0/16\nacl A rule 1 match ip protocol tcp", V4),
        (f"{STATIC}\ninterface vlan10 acl A inbound control-plane\nacl A type ipv4\nacl A rule 1 action deny\n"
         "acl A rule 1 match ip dest-ip ANY", V4),
        (f"{STATIC}\ninterface vlan10 acl A inbound\ninterface vlan10 acl B inbound\nacl A type ipv4\nacl B type ipv4\n"
         "acl A rule 1 action deny\nacl A rule 1 match ip dest-ip ANY\nacl B rule 1 action permit", V4),
        ("system port-mirror session 1 span source-port swp1\nsystem port-mirror session 1 span destination swp2",
         {("leak", "red", "blue", "l2"), *ROUTED}),
    ],
)  # fmt: skip
def test_faults_in_both_forms(settings, expected):
    texts = configs(leaf1=settings)

    assert between(audit(texts)) == expected
    if "control-plane" not in settings:
        assert between(audit({name: yamlform.write(text) for name, text in texts.items()})) == expected


def test_a_vlan_with_anothers_vni_gets_its_automatic_target():
    swap = "bridge domain br_default vlan 10 vni 1099\nbridge domain br_default vlan 20 vni 1010"

    assert between(audit(configs(leaf2=swap))) >= L2


def test_a_map_on_the_way_into_evpn_can_set_anothers_target():
    settings = f"""{BLUE} address-family ipv6-unicast route-export to-evpn route-map M
        router policy route-map M rule 10 action permit
        router policy route-map M rule 10 set ext-community-rt 65002:5001"""

    assert between(audit(configs(leaf2=settings))) >= V6


def test_an_external_peer_is_not_guessed_to_be_a_switch_of_the_same_as():
    peering = "interface swp9 ip vrf {0}\nvrf {0} router bgp neighbor swp9 remote-as external\n"
    both = peering.format("red") + peering.format("blue").replace("swp9", "swp8") + "router bgp autonomous-system 65001"

    assert rules(audit(configs(leaf1=both, leaf2=both))) == {"external"}


@pytest.mark.parametrize(
    ("settings", "untagged", "tagged"),
    [
        (PORT, 1, ALL_VLANS),
        (f"{PORT} vlan 10,20", 1, {10, 20}),
        (f"{PORT} vlan 10-12\n{PORT} untagged 10", 10, {11, 12}),
        (f"{PORT} vlan 10\n{PORT} untagged none", None, {10}),
        (f"{PORT} vlan 10\nbridge domain br_default untagged 5", 5, {10}),
        (f"{PORT} access 10\n{PORT} access 20", 20, set()),
        (f"{PORT} access 10\n{PORT} vlan 20", 10, {20}),
        (f"{PORT} access 10\nnv unset {PORT} access", 1, ALL_VLANS),
    ],
)
def test_what_a_bridge_port_carries(settings, untagged, tagged):
    ports = [fact for fact in parse(commands(settings)).facts if isinstance(fact, f.Switchport)]

    assert ports == [f.Switchport("swp1", untagged, frozenset(tagged))]


def test_both_dialects_mean_the_same():
    old = """interface vlan5 ip address 10.0.0.2/24\ninterface vlan5 ip address dhcp6\ninterface vlan5 ip vrf red
        interface vlan5 ip vrr address fd00::1/64\ninterface vlan5 ip vrr state up\ninterface vlan5 ip ipv4 forward off
        vrf red evpn vni 7\nvrf red evpn enable off"""
    new = """interface vlan5 ipv4 address 10.0.0.2/24\ninterface vlan5 ipv6 dhcp-client state enabled
        interface vlan5 vrf red\ninterface vlan5 ipv6 vrr address fd00::1/64\ninterface vlan5 ipv6 vrr vrr-state up
        interface vlan5 ipv4 forward disabled\nvrf red evpn vni 7\nvrf red evpn state disabled"""
    one, other = parse(commands(old)), parse(commands(new))

    assert (one.facts.keys(), one.unparsed, other.unparsed) == (other.facts.keys(), [], [])
    assert f.LearnedAddress("vlan5", 6) in one.facts
    assert f.VrfVni("red", 7) not in one.facts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("swp1-3,5", "swp1 swp2 swp3 swp5"),
        ("spine_bond,swp1s0-1,3", "spine_bond swp1s0 swp1s1 swp1s3"),
        ("swp1-2s0-1", "swp1s0 swp1s1 swp2s0 swp2s1"),
        ("bond09-10", "bond09 bond10"),
        ("10.0.0.1,10.0.0.2", "10.0.0.1 10.0.0.2"),
    ],
)
def test_ranges(text, expected):
    assert paths.names(text) == expected.split()


@pytest.mark.parametrize(
    "setting",
    [
        f"{RED} route-share peer-vrf blue",
        "system config snippet frr.conf 'ip route 0.0.0.0/0 blue nexthop-vrf blue vrf red'",
        "system config apply ignore /etc/frr/frr.conf",
        "router pbr map M rule 1 action vrf blue",
        "interface swp1 dot1x eap enabled",
        "interface tunnel1 type tunnel",
        "bridge domain second vlan 10",
        "interface swp7 bridge domain second access 10",
        "vrf red table 1001\nvrf blue table 1001",
        "vrf red evpn vlan 20",
        f"{RED} address-family ipv4-unicast redistribute kernel enable on",
        "acl A type ipv4\nacl A rule 1 action span swp2",
        "interface swp1-99999s0-99999 type swp",
        "interface vlan10 ip address 10.1.0.300/24",
        "system timezone Etc/UTC; nv set vrf red router static 0.0.0.0/0 via blue",
        "interface swp1 description it's\nvrf red router static 0.0.0.0/0 via blue\ninterface swp2 description it's",
        "nv config patch more.yaml",
        "qos roce && sudo ip link set vlan20 master red",
        "nv unset interface $PORT bridge domain br_default access",
        "nv unset interface vlan10 ip vfr",
        "vrf red router static 10.2.0.0/24 via vlan20-v0",
        f"{RED} neighbor br_default remote-as 1",
        "evpn vni 01010 route-target import 65002:1020",
        "acl fabctl.red.1.swp1.in4 type ipv4",
    ],
)
def test_what_is_not_modelled_is_unparsed(setting):
    assert "unparsed" in rules(audit(configs(leaf1=setting)))


def test_an_unknown_key_in_yaml_is_quoted_as_its_whole_command():
    device = parse("- set:\n    vrf:\n      red:\n        share:\n          enable: on\n")

    assert [(line.text, line.parents) for line in device.unparsed] == [("nv set vrf red share enable on", ("line 5",))]


@pytest.mark.parametrize(
    "config",
    [
        configs()["leaf1"].partition("nv set vrf blue")[0],
        commands("interface swp1 type swp\nrouter bgp autonomous-system 1"),
        configs()["leaf1"] + "nv set system message pre-login 'Welcome\n",
        "- set:\n    interface:\n      swp1: {type: swp\n",
        "- header:\n    model: vx\n",
    ],
)
def test_a_cut_shows(config):
    assert parse(config).gaps


def test_an_as_that_the_switch_makes_up_hides_its_automatic_targets():
    assert rules(audit(configs(leaf1="router bgp autonomous-system leaf"))) == {"external"}


SECRETS = """system aaa user ops hashed-password S3CRET
system aaa radius server 192.0.2.1 secret 'S3CRET
S3CRET'
service snmp-server readonly-community S3CRET access any
service snmp-server username ops auth-sha S3CRET encrypt-aes S3CRET
system config snippet frr.conf 'neighbor swp1 password S3CRET'
vrf red router bgp neighbor 10.1.0.9 password S3CRET
vrf blue router bgp neighbor 10.2.0.9 unknown-key S3CRET
interface swp1 description 'rack # key 7'
vrf secret evpn vni 77"""


@pytest.mark.parametrize("form", [str, yamlform.write])
def test_secrets_reach_no_snapshot_or_report(form):
    config = form(configs(leaf1=SECRETS)["leaf1"].replace("\nnv set S3CRET'", "\nS3CRET'"))
    device, scrubbed = parse(config), NVUE.scrub(config)

    assert "S3CRET" not in scrubbed + repr(device)
    assert scrubbed.count("\n") == config.count("\n")
    assert parse(scrubbed).facts.keys() == device.facts.keys() >= {f.VrfVni("secret", 77)}
    assert [x.text for x in parse(scrubbed).unparsed] == [x.text for x in device.unparsed] != []


@pytest.mark.parametrize(
    "config",
    [
        "nv set qos roce\n# nv set system aaa radius server 192.0.2.1 secret S3CRET\nnv set evpn # password S3CRET\n",
        "nv set system config snippet x 'nv set a\npassword S3CRET'\n",
        "- set:\n  service:\n    snmp-server:\n      readonly-community:\n        S3CRET:\n          access: {\n",
        "- set:\n    qos: {}\n    # secret: S3CRET\n",
    ],
)
def test_secrets_in_comments_and_in_broken_text_are_removed_too(config):
    assert "S3CRET" not in NVUE.scrub(config) + repr(parse(config))


def table(prefix, vrf="red", **hop):
    route = {
        "prefix": prefix,
        "protocol": "bgp",
        "vrfName": vrf,
        "selected": True,
        "nexthops": [hop | {"active": True}],
    }
    return {vrf: {prefix: [route]}}


def live(v4=None, v6=None, **files):
    own = table("192.0.2.1/32", "default", interfaceName="lo")
    vnis = [
        {"vrf": "red", "vni": 5001, "sviIntf": "vlan4001_l3"},
        {"vrf": "blue", "vni": 5002, "sviIntf": "vlan4002_l3"},
    ]
    show = {"ip-route": own | (v4 or {}), "ipv6-route": v6 or {}, "vrf-vni": {"vrfs": vnis}} | files
    return {"leaf1": {f"{name}.json": json.dumps(value) for name, value in show.items()}}


@pytest.mark.parametrize(
    ("show", "expected"),
    [
        (live(table("10.1.0.7/32", ip="192.0.2.2", interfaceName="vlan4001_l3")), set()),
        (live(table("0.0.0.0/0", unreachable=True)), set()),
        (live(table("10.2.0.0/24", interfaceName="vlan20", vrf="red")), V4),
        (live(table("10.2.0.7/32", ip="192.0.2.2", interfaceName="vlan4002_l3")), V4),
        (live(v6=table("fd00:2::/64", ip="::ffff:192.0.2.2", interfaceName="vxlan99", labels=[5002])), V6),
    ],
)
def test_the_routing_tables(show, expected):
    assert summary(audit(configs(), show)) == expected


def link(name, **keys):
    return {"link": [{"ifname": name, "flags": ["UP"], **keys}]}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (link("swp1", master="br_default"), set()),
        (link("vlan10-v0", master="red", link="vlan10"), set()),
        (link("swp1", master="blue"), {"unparsed"}),
        (link("vlan10", master="blue"), {"unparsed"}),
        (link("swp49", master="br_default"), {"unparsed"}),
        (link("swp1.20", link="swp1"), {"unparsed"}),
        (link("swp5", master="br_default"), {"unparsed"}),
        ({"bridge-vlan": [{"ifname": "swp1", "vlans": [{"vlan": 10, "flags": ["PVID"]}]}]}, set()),
        ({"bridge-vlan": [{"ifname": "swp1", "vlans": [{"vlan": 10, "vlanEnd": 20}]}]}, {"unparsed"}),
        ({"ip-route": {}}, {"unreadable"}),
        ({"ipv6-route": {"red": {"::/0": [{"selected": True}]}}}, {"unreadable"}),
    ],
)
def test_a_kernel_that_differs_from_the_config_is_no_pass(files, expected):
    assert rules(audit(configs(), live(**files))) == expected


QUERY = """Host configurations
-------------------
level                         : {}

Port functions status:
-----------------------
disable_rshim                 : {}
disable_tracer                : {}
disable_port_owner            : TRUE
disable_counter_rd            : TRUE
"""


@pytest.mark.parametrize(
    ("answer", "verdict", "rule"),
    [
        (QUERY.format("RESTRICTED", "TRUE", "TRUE"), "pass", None),
        (QUERY.format("RESTRICTED", "TRUE", "FALSE"), "unproven", "external"),
        (QUERY.format("RESTRICTED", "FALSE", "TRUE"), "fail", "underlay"),
        (QUERY.format("PRIVILEGED", "TRUE", "TRUE"), "fail", "underlay"),
        ("-E- Failed to query device configurations", "unproven", "external"),
        (None, "unproven", "external"),
    ],
)
def test_a_dpus_host_must_be_restricted(answer, verdict, rule):
    texts = configs(leaf2="interface pf0hpf_if ip vrf red\ninterface pf0hpf_if ip address 10.1.9.0/31")

    report = audit(texts, {"leaf2": {"mlxprivhost.txt": answer} if answer else {}})

    assert report.verdict == verdict
    assert {x.rule for x in report.findings} - {"assumed-peer"} == {rule} - {None}


@pytest.mark.slow
def test_damaged_configs_give_no_traceback():
    chance, whole = random.Random(1), configs(leaf1=SECRETS)["leaf1"]
    words = [*whole.split(), "'", "-", "0", "99999999999", "auto", "none", "all", ":", "{", "\n"]
    for config in (whole, yamlform.write(whole.replace("\nnv set S3CRET'", "'"))):
        for _ in range(60):
            parts = config.split(" ")
            for _ in range(4):
                parts[chance.choice([n for n, part in enumerate(parts) if part])] = chance.choice(words)
            damaged = " ".join(parts)
            scrubbed = NVUE.scrub(damaged)
            assert scrubbed.count("\n") == damaged.count("\n")
            # What a snapshot keeps of it must look no better than the config did.
            device, kept = parse(damaged), parse(scrubbed)
            assert bool(kept.unparsed or kept.gaps) == bool(device.unparsed or device.gaps), damaged


@pytest.mark.parametrize("form", [str, yamlform.write], ids=["commands", "yaml"])
def test_a_damaged_line_is_read_or_reported(form):
    config = form(configs(leaf1=STATIC)["leaf1"])
    damages = list(with_each_word_replaced(config, ["teleport", "99999999999"]))

    assert passed_over(parse, config, random.Random(1).sample(damages, 150)) == []


@pytest.mark.parametrize("name", ["spectrum-era-2-4-3-200", "spectrum-era-2-8-5-200"])
def test_the_two_forms_of_a_public_fabric_give_the_same(shared, name):
    one, other = (fabric.audit(shared / f"corpus/nvue/{name}-{form}") for form in ("set", "yaml"))

    assert summary(one) == summary(other) >= {("leak", "EXIT", "OOB", "ipv4")}
    assert [x.facts.keys() for x in one.devices] == [x.facts.keys() for x in other.devices]


@pytest.mark.slow
def test_the_twin_and_the_scrubber_keep_the_meaning_of_public_configs(shared):
    public = list(shared.glob("corpus/nvue/*/configs/*.cfg"))
    assert public
    for path in public:
        config = path.read_text()
        device = parse(config)
        assert platforms.detect(config) == "nvue"
        for rewritten in (NVUE.apply(config, []), NVUE.scrub(config)):
            again = parse(rewritten)
            assert (again.facts.keys() ^ device.facts.keys(), len(again.unparsed)) == (set(), len(device.unparsed)), (
                path
            )
