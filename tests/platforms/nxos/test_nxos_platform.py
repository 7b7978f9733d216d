"""NX-OS as a platform: its twin, its drift, both styles of a VRF's VNI, and the forms of its lines."""

import re

import pytest

import fabric
from fabric.lab import topology
from fabric.model import facts as f
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common import outline
from fabric.platforms.common.stepwise import Transit
from tests.support import nexus
from tests.support.nexus import NXOS, parse
from tests.support.site import ROOT, Site, rules, run, summary

GOLDEN = ROOT / "golden" / "nexus"
LEAF = (GOLDEN / "front1.cfg").read_text()


def after(*commands, config=LEAF):
    return parse(NXOS.apply(config, commands)).facts


def about(interface, facts):
    return {type(x) for x in facts if isinstance(x, f.InterfaceFact) and x.interface == interface} - {f.Interface}


def test_a_bare_allowed_list_replaces_and_members_follow_their_channel():
    trunk = ["interface Po3", "switchport mode trunk", "switchport trunk allowed vlan 10"]

    assert f.Switchport("port-channel3", None, frozenset([20])) in after(*trunk, "switchport trunk allowed vlan 20")
    config = NXOS.apply(LEAF, [*trunk, "switchport trunk allowed vlan add 20"])
    assert "vlan 10,20\n  channel-group 3 mode active" in config


def test_a_change_of_vrf_or_of_layer_erases_what_belonged_to_the_old_one():
    assert f.Address in about("Vlan200", after("interface Vlan200", "vrf member finance"))
    assert about("Vlan200", after("interface Vlan200", "vrf member research")) == {f.InVrf}
    assert about("Vlan200", after("interface Vlan200", "no vrf member finance")) == set()
    assert about("Ethernet1/49", after("interface Ethernet1/49", "switchport")) == {f.Switchport}
    assert f.Switchport("port-channel3", 1) in after("interface Po3", "no switchport", "switchport")


@pytest.mark.parametrize(
    ("commands", "cause"),
    [
        (["teleport enable"], "Invalid command"),
        (["no teleport"], "Invalid command"),
        (["no feature interface-vlan", "interface Vlan7"], "`feature interface-vlan` is missing"),
        (["vlan 200", "vn-segment 7"], "Remove the vn-segment"),
        (["vlan 7", "vn-segment 10002"], "already mapped"),
        (["vlan 3999"], "reserved"),
        (["vlan 7", "name a ; reload"], "sends no command with"),
        (["interface Ethernet1/1", "switchport access vlan 7"], "member of a port channel"),
        (["interface Ethernet1/49", "switchport access vlan 7"], "Invalid command"),
        (["interface Po1", "ip address 10.0.0.1/24"], "Invalid command"),
        (["interface Po1.7"], "routed parent"),
        (["no interface Ethernet1/1"], "not permitted"),
        (["router bgp 1"], "already running"),
        (["version 9.3(8)", "vrf context new", "vni 7 l3"], "Invalid command"),
        ([f"ip prefix-list a seq 5 permit 10.{n}.0.0/16" for n in (1, 2)], "another entry"),
    ],
)
def test_the_twin_refuses(commands, cause):
    with pytest.raises(RejectedCommand, match=cause):
        NXOS.apply(LEAF, commands)


@pytest.mark.parametrize(
    "line",
    [
        "username a password 5 HIDDEN role network-admin",
        "snmp-server user a network-admin auth md5 HIDDEN priv HIDDEN localizedkey",
        "snmp-server community HIDDEN group network-operator",
        "rmon event 1 log trap HIDDEN description FATAL(1)",
        "tacacs-server host 192.0.2.1 key 7 HIDDEN",
        "key chain a\n  key 1\n    key-string 7 HIDDEN",
        "interface Vlan1\n  hsrp 1\n    authentication HIDDEN",
        "router bgp 1\n  template peer A\n    password 3 HIDDEN",
    ],
)
def test_secrets_are_removed_and_the_meaning_kept(line):
    config = f"{line}\nvrf context secret\n  ip route 10.0.0.0/8 Null0\n"

    assert "HIDDEN" not in NXOS.scrub(config)
    assert parse(NXOS.scrub(config)).facts == parse(config).facts


@pytest.mark.slow
def test_no_line_of_the_tenant_layer_can_be_missing_unseen(tmp_path):
    site = nexus.pushed(tmp_path, "old")
    site.append("tenants/red.yaml", "gateway: fw1\n")
    step = site.plan("red").stages[1]["rail"]
    rows, whole = step.config_after.split("\n"), step.after.facts.keys()
    day0 = set(nexus.small(tmp_path / "new").configs()["rail"].split("\n")) - {"  no shutdown", "  no switchport"}
    # A routed port is known by its address too, and a label means nothing.
    needless = ("  no switchport", "  name ", "version ")
    inner = [n for n, row in enumerate(rows) if row[:1] == " " and row not in day0 and not row.startswith(needless)]
    forms = {re.sub(r"\d{2,}|red|blue", "", rows[n]): n for n in inner}

    unseen = [rows[n] for n in forms.values() if parse("\n".join(rows[:n] + rows[n + 1 :])).facts.keys() == whole]

    assert (len(forms) > 25, unseen) == (True, [])


def in_vrf(vrf, family, *lines):
    return [f"vrf context {vrf}", f"address-family ipv{family} unicast", *lines]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("commands", "found"),
    [
        (["vrf context red", "ipv6 route {blue6} Vlan{blue_vlan}"], ("leak", "red", "blue", "ipv6")),
        (in_vrf("red", 4, "route-target import 65000:50002 evpn"), ("leak", "red", "blue", "ipv4")),
        (in_vrf("red", 6, "route-target import 65000:50002"), ("leak", "red", "blue", "ipv6")),
        (["interface Po1", "switchport trunk allowed vlan add {blue_vlan}"], ("leak", "red", "blue", "l2")),
        (in_vrf("blue", 6, "no route-target export 65000:50002 evpn"), None),
        (["interface nve1", "no member vni 50002 associate-vrf"], None),
        (["evpn", "no vni {blue_vni} l2"], None),
        (
            ["interface nve1", "member vni {blue_vni}", "no ingress-replication protocol bgp", "mcast-group 239.0.0.1"],
            None,
        ),
        (["interface Vlan{blue_vlan}", "shutdown"], None),
        (["interface Vlan{blue_vlan}", "no fabric forwarding mode anycast-gateway"], None),
        (["vlan {blue_vlan}", "state suspend"], None),
    ],
)
def test_drift_fails_and_a_push_mends_it(commands, found, tmp_path):
    site = nexus.pushed(tmp_path)
    front, before = site.network("blue", "front"), site.configs()
    values = {"blue6": front.prefixes[6], "blue_vlan": front.vlans["left"], "blue_vni": front.evpn.vni}
    site.configure("left", *(command.format(**values) for command in commands))

    report = site.verify()
    assert report.verdict == "fail"
    assert found in summary(report) if found else "leak" not in rules(report)
    site.push("red", "blue")
    assert site.configs() == before


@pytest.mark.slow
def test_a_switch_whose_vrfs_have_vlans_gives_a_new_one_a_vlan_too_and_takes_it_back(tmp_path):
    site = nexus.pushed(tmp_path, "old")
    for name in ("left", "right"):
        site.edit(f".fabctl/twins/{name}.cfg", "version 9.3(8)", "version 10.4(3)")
    before = site.configs()
    site.write("tenants/green.yaml", "hosts: gpu4\n")

    site.push("green")

    assert site.verify().findings == []
    left, right = ({x for x in parse(site.configs()[y]).facts if isinstance(x, Transit)} for y in ("left", "right"))
    assert (left, {x.mapping.vrf for x in left}) == (right, {"red", "blue", "green"})
    (site.root / "tenants/green.yaml").unlink()
    site.push("green")
    assert site.configs() == before


def test_a_port_in_the_vlan_of_a_vrfs_vni_is_a_leak(tmp_path):
    site = nexus.pushed(tmp_path, "old")
    (transit,) = (x for x in parse(site.configs()["left"]).facts if isinstance(x, Transit) and x.mapping.vrf == "blue")

    site.configure("left", "interface Po1", f"switchport trunk allowed vlan add {transit.svi.vlan}")

    assert ("leak", "red", "blue", "ipv4") in summary(site.verify())


@pytest.mark.slow
def test_a_new_host_gets_its_ports_and_a_bond_whose_members_can_fall_back_moves_with_them(tmp_path):
    site = nexus.pushed(tmp_path)
    # Such a bond cannot be guarded.
    for name in ("red", "blue"):
        site.append(f"tenants/{name}.yaml", "guards: false\n")
    site.push("red", "blue")
    site.configure("left", "interface Po2", "no lacp suspend-individual")
    site.append("cabling.csv", nexus.HOST.format(5))
    site.edit("tenants/red.yaml", "gpu[1-2]", "gpu[1,5]")
    site.edit("tenants/blue.yaml", "gpu3", "gpu[2-3]")

    site.push("red", "blue")

    assert site.verify().findings == []
    assert (
        f.Switchport("Ethernet1/2", site.network("blue", "front").vlans["left"]) in parse(site.configs()["left"]).facts
    )


def test_init_gives_an_inventory_that_pushes_and_has_a_lab(tmp_path):
    assert run("init", tmp_path / "new", "--platform", "nxos").exit_code == 0
    site = Site(tmp_path / "new")

    site.push("acme")

    assert site.verify("acme").verdict == "pass"
    files = topology.files(site.load().inventory)
    assert "kind: cisco_n9kv" in files["new.clab.yml"]
    assert "'leaf1:eth33'" in files["new.clab.yml"]
    # The node types its start-up config in, line by line.
    startup = files["nodes/leaf1/startup.cfg"]
    typed = NXOS.apply("", [re.sub(r"^vlan 1,", "vlan ", row) for row in startup.split("\n")])
    assert parse(typed).facts.keys() | {f.Vlan(1)} == parse(startup).facts.keys()


def test_a_name_too_long_for_a_services_filter_is_bad_input(tmp_path):
    site = nexus.small(tmp_path)
    site.write(f"tenants/{'x' * 24}.yaml", "hosts: gpu4\nuses: [lake]\n")

    result = site.run("validate")

    assert (result.exit_code, "at most 23 characters" in result.output) == (2, True)


def test_the_golden_configs_pass_an_audit_but_for_what_the_intent_shares():
    report = fabric.audit(GOLDEN)

    assert {device.platform for device in report.devices} == {"nxos"}
    assert {x[1:3] for x in summary(report) if x[0] == "leak" and "datalake" not in x} == set()
    assert "unparsed" not in rules(report)


# A line's form is its words and those of its section, without names and numbers. These forms are in no config of the
# corpus, which has no IPv6, no service and no eBGP underlay. docs/platforms/nxos.md says what each source is.
ELSEWHERE = {
    "cisco.nxos": [
        r"address-family ipv. unicast > (allowas-in N|maximum-paths N|default-information originate|import map X)",
        r"address-family ipv. unicast > (redistribute (direct|static) route-map X|route-target (im|ex)port N:N)",
        r"interface \S+ > (shutdown|switchport|switchport trunk (native|allowed) vlan N|ipv6 address V6)",
        r"vrf (context )?X > (address-family ipv6 unicast|rd N:N|ip(v6)? route (N|V6) EthernetN (N|V6))",
        r"ip(v6)? prefix-list X seq N permit (N|V6) le N",
        r"route-map X (deny N|permit N > match ipv6 address prefix-list X)",
        r"feature nxapi|no system default switchport|system default switchport shutdown|vlan N > name X",
        r"template peer X > ebgp-multihop N|vpc domain N > peer-keepalive destination N source N vrf default",
        r"ip(v6)? access-list X( > N (permit|deny) (ip|ipv6|tcp|udp|icmp)"
        r"( (any|(host )?(N|V6))( eq N| range N N)?){2}( established)?)?",
        r"ipv6 access-list X > N (permit|deny) icmp (any|(host )?V6) any (router-\w+|redirect|nd-n[as]|mldvN)",
        r"interface \S+ > (ip (port )?access-group|ipv6 (port )?traffic-filter) X in",
    ],
    "netlab": [
        r"address-family ipv. unicast > route-target (im|ex)port N:N evpn",
        r"vni N l2 > (rd|route-target (im|ex)port) N:N",
    ],
    "public write-ups": [
        r"vrf context X > vni N l3",
        r"interface VlanN > ipv6 forward",
        r"address-family ipv. unicast > import map X evpn",
        r"class-map type security match-any X > match (ipv6|ipv6 tcp stateful dport N|ipv. udp dport N to N)",
        r"security-group N name X > match (connected-endpoints|external-subnets) vrf X ipv6 V6",
    ],
    "test scripts": [r"vrf context X > security contract source N destination N policy X unidir"],
    "no source, as the docs say": [r"class-map type security match-any X > match ipv. udp sport N to N dport N to N"],
}
_NAMED = r"(hostname|name|vrf context|vrf member|^vrf|route-map|prefix-list|import map|peer"
_NAMED += r"|access-list|access-group|traffic-filter|(?:endpoints|subnets) vrf"
_NAMED += r"|match-any|^class|policy|^policy-map type security) \S+"


def forms(config):
    def form(text):
        text = re.sub(r"(?<!\w)[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*(/\d+)?", "V6", re.sub(_NAMED, r"\1 X", text))
        return re.sub(r"(?<!ipv)(?<!\bl)(?<!V)(?<!dot)\d[\d./,-]*", "N", text)

    top = outline.read(config, comments="!#")
    inner = {f"{form(x.text)} > {form(line.text)}" for each in top for x in each.walk() for line in x.children}
    return inner | {form(line.text) for line in top}


@pytest.mark.slow
def test_each_rendered_line_has_a_form_that_others_wrote(shared, tmp_path):
    corpus = set().union(*(forms(path.read_text()) for path in (shared / "corpus/nxos").glob("*/configs/*")))
    configs = [path.read_text() for path in GOLDEN.glob("*.cfg")]
    configs += nexus.grouped(tmp_path / "grouped").configs().values()
    configs += (
        x for dialect in ("old", "routed") for x in nexus.pushed(tmp_path / dialect, dialect).configs().values()
    )

    new, patterns = set().union(*map(forms, configs)) - corpus, [x for listed in ELSEWHERE.values() for x in listed]

    assert [form for form in new if not re.fullmatch("|".join(patterns), form)] == []
    assert [pattern for pattern in patterns if not any(re.fullmatch(pattern, form) for form in new)] == []


@pytest.mark.parametrize(
    "file",
    ["gpo-contracts/configs/nx-01.cfg", "suzieq-evpn-firewall/configs/leaf01.cfg", "lv-evpn-l3vni/configs/NX-1.cfg"],
)
def test_a_tenant_comes_and_goes_on_a_config_that_others_wrote(shared, file):
    config = (shared / "corpus/nxos" / file).read_text()
    before, port = parse(config).facts, "Ethernet1/12"
    layer = {x: () for x in parse(LEAF).facts if x.subject.name in ("finance", "200", "Vlan200")}
    kept = {x: lines for x, lines in before.items() if x != f.Switchport(port, 1)}
    wanted = NXOS.settle(kept | layer | {f.Switchport(port, 200): ()})
    if f.AnycastMac() not in before:
        with pytest.raises(RejectedCommand, match="MAC is not configured"):
            NXOS.change(before, wanted, config)
        return

    commands = NXOS.change(before, wanted, config)
    changed = NXOS.apply(config, commands)

    assert parse(changed).facts.keys() == wanted.keys()
    assert ("  vni 50002" in commands, [x for x in commands if x.strip().startswith("no ")]) == (
        True,
        ["  no shutdown"] * 3,
    )
    assert NXOS.apply(changed, NXOS.undo(changed, config, commands)) == NXOS.apply(config, [])
    assert after(config=config).keys() == before.keys() == NXOS.settle(before).keys()
