"""Each bad input beside the error that it must give, and IDs that stay where they are."""

import codecs
import datetime
import json

import pytest

import fabric
from fabric.intent import allocate, hostlist, lock
from tests.support.site import Site

NEW = "tenants/new.yaml"
HOST = "hosts: gpu10\n"


def network(text):
    return f"{HOST}networks:\n  frontend: {text}\n"


# (file, what is appended to it, line of the error from the appended text on, part of the message)
ERRORS = [
    (NEW, HOST + "netwroks: {}\n", 2, "did you mean 'networks'"),
    (NEW, HOST + "grups: {}\n", 2, "unknown key 'grups'"),
    (NEW, HOST + "hosts: gpu10\n", 2, "'hosts' is given twice, first on line 1"),
    (NEW, "", 1, "has no hosts"),
    (NEW, "- gpu10\n", 1, "wrong shape"),
    (NEW, "hosts: [gpu10\n", 2, "not valid YAML"),
    (NEW, HOST + "---\n" + HOST, 3, "a second YAML document"),
    (NEW, "hosts: " + "[" * 99 + "]" * 99, 1, "nested more than"),
    (
        NEW,
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
        19,
        "aliases expand",
    ),
    (NEW, "hosts: gpu[09-10]\n", 1, "gpu09: already in initech (tenants/initech.yaml:1)"),
    (NEW, "hosts: gpu100\n", 1, "did you mean 'gpu10'"),
    (NEW, "hosts: gpu[10-01]\n", 1, "runs backwards"),
    (NEW, "hosts: gpu[1-999999999]\n", 1, "more than 200,000 hosts"),
    (NEW, "hosts: gpu[10\n", 1, "do not pair up"),
    (NEW, HOST + 'vrf: "x\\nusername evil nopassword"\n', 2, "not a safe name"),
    (NEW, HOST + 'vrf: "x\\n"\n', 2, "not a safe name"),
    (NEW, HOST + "vrf: default\n", 2, "reserved"),
    (NEW, HOST + "vrf: globex\n", 2, "vrf globex is used twice"),
    (NEW, HOST + "vni: 10003\n", 2, "vni 10003 is used twice: by globex and by new"),
    (NEW, network("{vni: 10003}"), 3, "vni 10003 is used twice"),
    (NEW, HOST + "route_target: 65000:010003\n", 2, "route-target 65000:10003 is used twice"),
    (NEW, HOST + "route_target: 4200000000:70000\n", 2, "4-byte ASN"),
    (NEW, HOST + "rd: 4\n", 2, "rd 4 is used twice"),
    (NEW, HOST + "rd: 10.1.0.1:4\n", 2, "globex has the number 4"),
    (NEW, network("{vlan: 102}"), 3, "vlan 102 on leaf1 is used twice"),
    (NEW, network("{vlan: 1}"), 3, "from 2 to 4094"),
    (NEW, network("{ipv4: 10.9.0.1/24}"), 3, "write 10.9.0.0/24"),
    (NEW, network("{ipv4: 126.0.0.0/7}"), 3, "not a range that hosts can be routed in"),
    (NEW, network("{ipv6: 10.9.0.0/24}"), 3, "not an IPv6 prefix"),
    (NEW, network("{ipv4: 10.9.0.0/31}"), 3, "no room"),
    (NEW, network("{ipv4: /8}"), 3, "the ipv4 pool is empty"),
    (NEW, network("{ipv4: none, ipv6: none}"), 3, "both address families are off"),
    (NEW, network("{ipv4: 10.9.0.0/16}") + "  backend: {ipv4: 10.9.1.0/24}\n", 4, "overlaps 10.9.0.0/16"),
    (NEW, network("{ipv4: 10.9.0.0/24, addresses: {'gpu10:eth0': 10.9.0.1}}"), 3, "cannot be a host's address"),
    (NEW, network("{addresses: {'gpu10:eth9': fd00::9}, ipv6: 'fd00::/64'}"), 3, "did you mean 'gpu10:eth0'"),
    (NEW, network("{attach: routed, vlan: 7}"), 3, "a routed network has no vlan"),
    (NEW, network("{attach: routed, kind: storage}"), 3, "never routed"),
    (NEW, network("{tagged: maybe}") + "  two: {nics: frontend}\n", 3, "valid boolean"),
    (NEW, network("{}") + "  two: {nics: frontend}\n", 4, "both are untagged"),
    (NEW, HOST + "networks: {x: {nics: fronted}}\n", 2, "did you mean 'frontend'"),
    (NEW, HOST + "gateway: gpu01\n", 2, "not a cabled gateway"),
    ("tenants/bad name.yaml", HOST, 1, "not a safe name"),
    ("tenants/old/new.yaml", HOST, 1, "not read"),
    ("tenants/globex.yml", HOST, 1, "is taken by tenants/globex.yaml"),
    ("cabling.csv", "gpu11,eth0,frontend,leaf1,Et1\n", 1, "leaf1 Ethernet1 is already cabled on line 2"),
    ("cabling.csv", "gpu11,eth0,frontend,leef1,Et30\n", 1, "did you mean 'leaf1'"),
    ("cabling.csv", "gpu11,eth0,frontend,leaf1,Ethernet30; reload\n", 1, "not a port on eos"),
    ("cabling.csv", "=gpu11,eth0,frontend,leaf1,Et30\n", 1, "not a safe name"),
    ("cabling.csv", "gpu11,eth0,,leaf1,Et30\n", 1, "'role' is empty"),
    ("cabling.csv", 'gpu11,"eth0,frontend,leaf1,Et30\n\n', 1, "not valid CSV"),
    ("cabling.csv", "gpu10,eth0,frontend,leaf2,Et30\n", 1, "gpu10:eth0 is cabled on line"),
    ("fabric.yaml", "connection: {password: x}\n", 1, "keep credentials out"),
    ("fabric.yaml", "connection: {transport: http}\n", 1, "in the clear"),
    ("fabric.yaml", "  leaf4: {asn: 1, router_id: 10.1.0.1}\n", 1, "the router_id of leaf1"),
    ("fabric.yaml", "  leaf4: {asn: 1}\n", 1, "has no router_id"),
    ("fabric.yaml", "  leaf4: {asn: 1, router_id: 10.1.0.4, platform: asa}\n", 1, "cannot configure the platform"),
    ("fabric.yaml", "  leaf4: {asn: 1, router_id: 10.1.0.4, mlag_peer: leaf1}\n", 1, "names it back"),
    ("fabric.yaml", "pools: {vni: 9-1}\n", 1, "the pool is empty"),
    ("fabric.yaml", "pools: {vlan: 200-300}\nparking_vlan: 102\n", 2, "in use by globex"),
    ("fabric.yaml", "vouch: [{pattern: 'a{99999999999999999999}', reason: x}]\n", 1, "not a regular expression"),
]


def problems(site):
    with pytest.raises(fabric.InputError) as raised:
        site.load()
    return raised.value.problems


@pytest.mark.parametrize(("file", "text", "line", "message"), ERRORS, ids=[row[3] for row in ERRORS])
def test_one_mistake_gives_one_error_at_its_line(demo, file, text, line, message):
    old = demo.read(file) if (demo.root / file).exists() else ""
    demo.write(file, old + text)

    (problem,) = problems(demo)

    assert (problem.file, problem.line) == (file, old.count("\n") + line)
    assert message in str(problem)


def test_all_errors_come_at_once(demo):
    demo.write(NEW, "hosts: gpu[09-10]\ncolour: red\nvni: 10003\nnetworks: {frontend: {vlan: 5000}}\n")
    demo.write("tenants/worse.yaml", "hosts: {")
    demo.append("cabling.csv", "gpu11,eth0,frontend,leaf9,Et1\n")
    demo.append("fabric.yaml", "pools: {vni: 10000-10010}\n")

    result = demo.run("validate")

    assert (result.exit_code, result.stdout) == (2, "")
    places = {line.split(": ")[0] for line in result.stderr.splitlines()}
    assert places >= {"cabling.csv:98", "tenants/worse.yaml:2", *(f"{NEW}:{n}" for n in (1, 2, 3, 4))}
    assert "the vni pool is empty" in result.stderr


def test_shared_services_follow_the_posture(fresh_enterprise):
    fresh_enterprise.edit("fabric.yaml", "posture: enterprise", "posture: gpu-cloud")

    found = [(problem.file, problem.cause) for problem in problems(fresh_enterprise)]

    assert [file for file, cause in found if "until its risk is accepted" in cause] == [
        "tenants/finance.yaml",
        "tenants/research.yaml",
    ]
    assert all("is accepted" in cause or "lists its ports" in cause for _, cause in found)


def test_tenants_may_overlap_unless_they_share_a_service(fresh_enterprise):
    fresh_enterprise.edit("tenants/research.yaml", "mtu: 9000", "ipv4: 172.20.0.0/25")
    assert "both are routed in datalake" in problems(fresh_enterprise)[0].cause

    fresh_enterprise.edit("tenants/research.yaml", "uses: [datalake]", "")
    fresh_enterprise.push()
    assert fresh_enterprise.verify().verdict == "pass"


def test_an_mlag_pair_takes_no_routed_ports(fresh_enterprise):
    fresh_enterprise.write(NEW, "hosts: gpu05\nnetworks: {frontend: {attach: routed}}\n")

    assert "shares its tunnel endpoint" in problems(fresh_enterprise)[0].cause


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 2', '"format": 3', "upgrade fabctl"),
        ('"held"', '<<<<<<< HEAD\n"held"', "not valid JSON"),
        ('"vrf": "acme"', '"vrf": "acme\\nreload"', "not a safe name"),
        ('"vrf": "10003"', '"vrf": "10000"', "vni 10000 is used twice"),
        ('"vrf": "10003"', '"vrf": "010000"', "not written as fabctl writes it"),
        ('"globex": {', '"acme": {', "listed twice"),
    ],
)
def test_a_damaged_lock_is_refused(demo, old, new, message):
    demo.edit("allocations.lock", old, new)

    assert [(x.file, message in str(x)) for x in problems(demo)] == [("allocations.lock", True)]


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("gpu[08-10,12],login1", ["gpu08", "gpu09", "gpu10", "gpu12", "login1"]),
        ("r[1-2]n[9-10]", ["r1n9", "r1n10", "r2n9", "r2n10"]),
        ("a, b c", ["a", "b", "c"]),
    ],
)
def test_host_ranges(text, hosts):
    assert hostlist.expand(text) == hosts


def test_yaml_does_not_turn_a_target_into_a_number(demo):
    demo.write(NEW, HOST + "route_target: 65000:10\nvrf: no\n")

    assert (demo.tenant("new").evpn.target, demo.tenant("new").vrf) == ("65000:10", "no")


def test_hosts_alone_give_a_dual_stack_network_for_each_role(demo):
    networks = {network.name: network for network in demo.tenant("initech").networks}

    assert {name: network.kind for name, network in networks.items()} == {
        "frontend": "data",
        "backend": "data",
        "management": "management",
    }
    assert all(member.addresses.keys() == {4, 6} for network in networks.values() for member in network.members)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: ("Rack plan;;\n\n" + text.replace(",", " ; ").replace("host ;", "Host ;")).encode(),
        lambda text: text.replace("Ethernet", "et").encode(),
    ],
)
def test_cabling_as_spreadsheets_save_it(demo, save):
    clean = demo.run("addresses").stdout

    (demo.root / "cabling.csv").write_bytes(save(demo.read("cabling.csv")))

    assert demo.load().provisional == set()
    assert demo.run("addresses").stdout == clean


def test_a_freed_id_rests_before_it_is_used_again(cloud):
    freed = cloud.tenant("acme").evpn.vni
    (cloud.root / "tenants/acme.yaml").unlink()
    cloud.write(NEW, HOST)
    assert cloud.tenant("new").evpn.vni != freed

    cloud.push("acme")
    values = {entry.value for entry in lock.read(cloud.root).tombstones if entry.key.kind != "rd"}
    assert values.isdisjoint(value for key, value in cloud.load().lock.held.items() if key.owner == "new")
    later = datetime.date.today() + datetime.timedelta(30)
    assert allocate.load(cloud.root, later).tenants["new"].evpn.vni == freed
    cloud.append(NEW, f"vni: {freed}\n")
    assert "was acme's, and rests until" in problems(cloud)[0].cause


def test_a_host_keeps_its_address_when_others_come_and_go(cloud):
    def addresses():
        return {member.nic.label: member.addresses for member in cloud.network("acme", "front").members}

    before = addresses()
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[10,04,03]")

    assert addresses()["gpu04:eth0"] == before["gpu04:eth0"]
    assert addresses()["gpu03:eth0"] == before["gpu03:eth0"]


def test_a_vlan_id_is_used_again_on_other_switches(tmp_path):
    site = Site(tmp_path)
    leaves = "".join(f"  leaf{n}: {{asn: {n}, router_id: 10.0.0.{n}}}\n" for n in (1, 2))
    site.write("fabric.yaml", f"platform: eos\ndriver: twin\npools: {{vlan: 10}}\ndevices:\n{leaves}")
    site.write("cabling.csv", "host,nic,role,device,port\na,e,x,leaf1,Et1\nb,e,x,leaf2,Et1\nc,e,x,leaf2,Et2\n")
    for name in "ab":
        site.write(f"tenants/{name}.yaml", f"hosts: {name}")

    site.push()

    assert [json.loads(site.read("allocations.lock"))["held"][x]["vlan"] for x in "ab"] == [
        {"x leaf1": "10"},
        {"x leaf2": "10"},
    ]
    assert site.verify().verdict == "pass"
    site.write("tenants/c.yaml", "hosts: c")
    assert "no VLAN on leaf2 left for c" in problems(site)[0].cause
