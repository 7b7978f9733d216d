"""`fabctl import`: what it expresses, what it leaves alone, and that it hides no leak."""

import json
import re
import shutil

import pytest
import yaml

import fabric
from fabric.importer.files import ranges
from fabric.intent import hostlist, unmanaged
from fabric.model import facts as f
from fabric.model.infiniband import Member
from fabric.model.ip import parse_ip
from tests.support.adoption import assert_untouched, assert_whole, imported, notes, quoted, snapshot
from tests.support.site import ROOT, Site, rules, run, summary


def both(*lines):
    return {"leaf1": list(lines), "leaf2": list(lines)}


def everywhere(old, new):
    return {"replace": [(leaf, old, new) for leaf in ("leaf1", "leaf2")]}


def lane(vlan, leaf):
    """A VLAN with a VNI and no gateway."""
    return [
        f"vlan {vlan}",
        f"interface Vxlan1 > vxlan vlan {vlan} vni {vlan}00",
        f"router bgp 6500{leaf} > vlan {vlan} > rd 192.0.2.{leaf}:{vlan}; route-target both {vlan}:0",
        f"router bgp 6500{leaf} > vlan {vlan} > redistribute learned",
    ]


def trunk(port, vlans):
    return f"interface Ethernet{port} > switchport mode trunk; switchport trunk allowed vlan {vlans}"


def routed(port, address, vrf="red"):
    return f"interface Ethernet{port} > no switchport; vrf {vrf}; ip address {address}"


def red(site):
    return yaml.safe_load(site.read("tenants/red.yaml"))


def test_the_command_writes_an_inventory_that_passes_and_has_an_empty_plan(tmp_path):
    source, site = snapshot(tmp_path), Site(tmp_path / "out")

    result = run("import", source, "--out", site.root)

    assert result.exit_code == 0
    assert "PASS  2 tenants are apart" in result.stdout and "Nothing to change" in result.stdout
    assert site.run("verify", "--snapshot", source).exit_code == 0
    assert fabric.plan(site.load(), snapshot=source).changed == []
    assert "address" not in yaml.safe_load(site.read("fabric.yaml"))["devices"]["leaf1"]
    assert "guards" not in red(site) and (red(site)["vni"], red(site)["rd"]) == (5001, 1)
    assert red(site)["networks"]["vlan10"] == {
        "vlan": 10,
        "vni": 1010,
        "route_target": "1010:1",
        "rd": 10,
        "ipv4": "10.1.0.0/24",
        "ipv6": "fd00:1::/64",
    }


EXPRESSED = {
    "a gateway at another address": (everywhere("10.1.0.1/24", "10.1.0.254/24"), "first_hop: 10.1.0.254"),
    "a VLAN that is tagged on one port": ({"leaf1": [trunk(5, 10)]}, "tagged_on: trunk"),
    "a VLAN with no host on one leaf": (
        {"replace": [("leaf2", "interface Ethernet1\n   switchport access vlan 10\n", "")]},
        "switches: leaf2",
    ),
    "a tenant with no host": (everywhere("interface Ethernet1\n   switchport access vlan 10\n", ""), "nics: []"),
    "a VLAN with no gateway": ({f"leaf{n}": [*lane(77, n), trunk(5, "10,77")] for n in (1, 2)}, "kind: storage"),
    "a host with the even address": ({"leaf1": [routed(5, "10.7.0.1/31")]}, "host_side: even"),
    "a routed port with a subnet": ({"leaf1": [routed(5, "10.7.0.2/30")]}, "first_hop: 10.7.0.2"),
    "routed ports around a VLAN's subnet": (
        {"leaf1": [routed(5, "10.0.0.0/31"), routed(6, "10.2.0.0/31")]},
        "routed-2:",
    ),
    "an odd name of a VLAN": (both("vlan 10 > name web tier/1: {x}"), "web-tier-1-x-:"),
    "a VLAN called gateway": (both("vlan 10 > name gateway"), "gateway-2:"),
    "a VLAN called storage": (both("vlan 10 > name storage"), "kind: data"),
    "a host that its port names": (
        {"leaf1": ["interface Ethernet1 > description SERVER_gpu07_eth1"]},
        "hosts: [gpu07, leaf2-Ethernet1]",
    ),
    "a switch that only bridges": (
        {
            "leaf1": [trunk(5, 10) + "; description L2_tor_Ethernet1"],
            "tor": [
                "service routing protocols model multi-agent",
                "vlan 10",
                trunk(1, 10) + "; description L2_leaf1_Ethernet5",
                "interface Ethernet2 > switchport access vlan 10",
            ],
        },
        "tor-Ethernet2",
    ),
}


@pytest.mark.parametrize("case", EXPRESSED)
def test_the_intent_expresses(tmp_path, case):
    changes, text = EXPRESSED[case]

    adoption, site = imported(snapshot(tmp_path, **changes), tmp_path)

    assert_whole(adoption)
    assert text in site.read("tenants/red.yaml")


def test_ipv4_alone_and_another_vlan_on_each_leaf(tmp_path):
    source = Site(snapshot(tmp_path))
    for leaf in ("leaf1", "leaf2"):
        lines = source.read(f"configs/{leaf}.cfg").splitlines(keepends=True)
        source.write(f"configs/{leaf}.cfg", "".join(line for line in lines if "ipv6" not in line))
    for old in ("vlan 10", "Vlan10"):
        source.edit("configs/leaf2.cfg", old, old.replace("10", "15"))

    adoption, site = imported(source.root, tmp_path)

    assert_whole(adoption)
    (network,) = site.tenant("red").networks
    assert (network.vlans, list(network.prefixes)) == ({"leaf1": 10, "leaf2": 15}, [4])


UNMANAGED = {
    "a loopback": ({"leaf1": ["interface Loopback9 > vrf red; ip address 10.9.9.9/32"]}, "interface Loopback9"),
    "a static route": (
        {"leaf1": ["ip route vrf red 10.8.0.0/16 10.1.0.9"]},
        "vrf red static-route 10.8.0.0/16 next_hop=10.1.0.9",
    ),
    "a distinguisher of its own": ({"replace": [("leaf2", "rd 192.0.2.2:10", "rd 65002:7")]}, "vlan 10 distinguisher"),
    "a second subnet": (
        both("interface Vlan10 > ip address virtual 10.5.0.9/24 secondary"),
        "interface Vlan10 address 10.5.0.9 24 kind=anycast",
    ),
    "a first hop beside the switch's own address": (
        {
            "replace": [
                (
                    f"leaf{n}",
                    "ip address virtual 10.1.0.1/24",
                    f"ip address 10.1.0.{n + 1}/24\n   ip virtual-router address 10.1.0.1",
                )
                for n in (1, 2)
            ]
        },
        "interface Vlan10 address",
    ),
    "the first IPv6 pair of all": (
        {"leaf1": [routed(5, "10.7.0.0/31") + "; ipv6 address 2001:db8::/127"]},
        "interface Ethernet5 address 2001:db8:: 127",
    ),
    "a trunk with a VLAN that is not there": ({"leaf1": [trunk(5, "10,999")]}, "interface Ethernet5 switchport"),
}


@pytest.mark.parametrize("case", UNMANAGED)
def test_what_it_cannot_express_is_listed_and_left_alone(tmp_path, case):
    changes, entry = UNMANAGED[case]
    source = snapshot(tmp_path, **changes)

    adoption, site = imported(source, tmp_path)

    assert_untouched(adoption)
    assert entry in [text for texts in red(site)["unmanaged"].values() for text in texts]
    cited = [line for note in notes(adoption, "unmanaged") for line in note.lines if line.line]
    assert cited and all(x.text in (source / x.file).read_text().split("\n")[x.line - 1] for x in cited)
    assert ("caveat", None, None, None) in summary(adoption.report, "warning")


def test_a_vrf_with_a_name_that_the_intent_refuses(tmp_path):
    source = Site(snapshot(tmp_path))
    for leaf in ("leaf1", "leaf2"):
        source.write(
            f"configs/{leaf}.cfg",
            source.read(f"configs/{leaf}.cfg").replace(" red\n", " red.1\n").replace(" red ", " red.1 "),
        )

    adoption, _ = imported(source.root, tmp_path)

    assert_untouched(adoption)
    assert adoption.report.tenants == ["blue", "red-1"]
    assert quoted(adoption, "left-out") == {"vrf instance red.1"}


NO_RED_HOST = everywhere("interface Ethernet1\n   switchport access vlan 10\n", "")
NO_HOSTS = {
    "replace": NO_RED_HOST["replace"] + everywhere("interface Ethernet2\n   switchport access vlan 20\n", "")["replace"]
}
LEAKS = {
    "a second import": {"leaf1": ["router bgp 65001 > vrf red > route-target import evpn 2:2"]},
    "imports both ways": {
        f"leaf{n}": [
            f"router bgp 6500{n} > vrf {x} > route-target import evpn {y}" for x, y in (("red", "2:2"), ("blue", "1:1"))
        ]
        for n in (1, 2)
    },
    "one target for both": everywhere("evpn 2:2", "evpn 1:1"),
    "a static route": {"leaf1": ["ipv6 route vrf red fd00:2::/64 egress-vrf blue fd00:2::9"]},
    "one VNI for both": {
        "replace": [
            ("leaf2", "vni 1020", "vni 1011"),
            ("leaf2", "vni 1010", "vni 1020"),
            ("leaf2", "both 1010:1", "both 1020:1"),
        ]
    },
    "a route into the underlay": {"leaf1": ["ip route vrf red 192.0.2.0/24 egress-vrf default 100.64.1.0"]},
    "the same, from a tenant with no host": NO_RED_HOST
    | {"leaf1": ["ip route vrf red 192.0.2.0/24 egress-vrf default 100.64.1.0"]},
    "hosts of both with a second NIC in VLAN 1": {
        "leaf1": [f"interface Ethernet{n + 4 * nic} > description gpu{n}_eth{nic}" for n in (1, 2) for nic in (0, 1)]
    },
    "a native VLAN that both have": {
        "leaf1": ["vlan 5", *(f"{trunk(n + 4, f'5,{n}0')}; switchport trunk native vlan 5" for n in (1, 2))]
    },
}


@pytest.mark.parametrize("case", LEAKS)
def test_a_leak_still_fails_and_no_push_hides_it(tmp_path, case):
    adoption, _ = imported(snapshot(tmp_path, **LEAKS[case]), tmp_path)

    assert_untouched(adoption, "fail")
    assert rules(adoption.report) & {"leak", "underlay"}


DOUBTS = {
    "a trunk with both tenants": {"leaf1": [trunk(5, "10,20")]},
    "the same, as their only port": NO_HOSTS | {"leaf1": [trunk(5, "10,20")]},
    "a host with a NIC in each": {"leaf1": [f"interface Ethernet{n} > description gpu1_eth{n}" for n in (1, 2)]},
    "a trunk into a VLAN that has hosts of its own": {
        "leaf1": [*lane(77, 1), trunk(5, "10,77"), "interface Ethernet6 > switchport access vlan 77"]
    },
}


@pytest.mark.parametrize("case", DOUBTS)
def test_a_host_in_two_tenants_is_given_to_neither(tmp_path, case):
    adoption, _ = imported(snapshot(tmp_path, **DOUBTS[case]), tmp_path)

    assert_untouched(adoption, "unproven")
    assert "a host has one owner" in notes(adoption, "left-out")[0].message


@pytest.mark.parametrize("blind_spot", [[], ["teleport"]])
def test_a_leak_that_no_port_would_show_is_not_left_unmanaged(tmp_path, blind_spot):
    idle = ["vrf instance idle", "ip routing vrf idle", "interface Vxlan1 > vxlan vrf idle vni 9"]
    route = "ip route vrf idle 192.0.2.0/24 egress-vrf default 100.64.1.0"
    source = snapshot(tmp_path, leaf1=[*idle, route], leaf2=blind_spot)
    assert fabric.audit(source).verdict == "fail"

    result = run("import", source, "--out", tmp_path / "out")

    assert "FAIL" in result.stdout and f"no {route}" in result.stdout
    assert "The first push removes them" in " ".join(result.stdout.split())


def test_a_leak_between_tenants_that_are_left_out_stops_the_import(tmp_path):
    """One VLAN is routed in two VRFs, so neither is valid. That the verdict fails for other causes is not enough."""
    source = Site(shutil.copytree(ROOT / "golden/enterprise", tmp_path / "source"))
    source.edit("front2.cfg", "Vlan104\n   mtu 9000\n   vrf research", "Vlan104\n   mtu 9000\n   vrf finance")

    result = run("import", source.root, "--out", tmp_path / "out")

    assert result.exit_code == 2 and "finance can deliver frames to research" in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_device_of_an_unknown_kind_is_listed(tmp_path):
    adoption, _ = imported(snapshot(tmp_path, fw1=["system {"]), tmp_path)

    assert_untouched(adoption, "unproven")
    assert [line.device for note in notes(adoption, "left-out") for line in note.lines] == ["fw1"]


def test_only_the_operator_makes_a_service(tmp_path):
    source = snapshot(tmp_path, **LEAKS["imports both ways"])

    adoption, site = imported(source, tmp_path, services=("blue",))

    assert_untouched(adoption)
    assert (adoption.report.services, site.tenant("red").uses) == (["blue"], ("blue",))


def test_only_the_operator_trusts_a_gateway(tmp_path):
    lines = ["interface Ethernet9 > no switchport"]
    for tag, vrf in ((31, "red"), (32, "blue")):
        lines.append(f"interface Ethernet9.{tag} > encapsulation dot1q vlan {tag}; vrf {vrf}; ip address 10.9.0.0/31")
        lines.append(f"ip route vrf {vrf} 0.0.0.0/0 Ethernet9.{tag} 10.9.0.1")
        lines.append(f"router bgp 65001 > vrf {vrf} > redistribute static")
    source = snapshot(tmp_path, leaf1=lines)

    assert_untouched(imported(source, tmp_path / "wary")[0], "unproven")
    assert_whole(imported(source, tmp_path / "trusting", trust_gateways=True)[0])


def test_a_config_that_is_cut_short_is_never_changed(tmp_path):
    whole = snapshot(tmp_path / "whole", leaf2=["ip route vrf red 10.8.0.0/16 10.1.0.9"])
    cut = Site(snapshot(tmp_path))
    cut.write(
        "configs/leaf2.cfg", "!\n! device: leaf2 (EOS-4.30)\n" + cut.read("configs/leaf2.cfg").partition("vlan 20")[0]
    )

    adoption, site = imported(cut.root, tmp_path)

    assert adoption.report.verdict == "unproven" and notes(adoption, "unread")
    assert fabric.plan(site.load(), snapshot=whole).changed == []


@pytest.fixture
def rehearsal(tmp_path):
    """On twins: red has a loopback, a route and a trunk that are unmanaged, and someone else has VLAN 100."""
    odd = [line for case in ("a loopback", "a static route") for line in UNMANAGED[case][0]["leaf1"]]
    others = ["vlan 100", "username admin secret 0 hunter2", trunk(5, "10,999")]
    return imported(snapshot(tmp_path, leaf1=[*odd, *others]), tmp_path, twins=True)[1]


def test_a_later_push_keeps_what_is_unmanaged_until_its_entry_goes(rehearsal):
    rehearsal.edit("tenants/red.yaml", "networks:\n", "networks:\n  nfs: {nics: vlan10, kind: storage}\n")
    rehearsal.push("red")
    assert rehearsal.network("red", "nfs").vlans["leaf1"] == 101
    assert "Loopback9" in rehearsal.configs()["leaf1"]

    rehearsal.edit("tenants/red.yaml", "  - interface Loopback9\n", "")
    assert rules(rehearsal.verify()) == {"drift"}
    rehearsal.push("red")

    assert "Loopback9" not in rehearsal.configs()["leaf1"] and "10.8.0.0/16" in rehearsal.configs()["leaf1"]
    assert rehearsal.verify().verdict == "pass"
    assert not any("hunter2" in path.read_text() for path in rehearsal.root.rglob("*") if path.is_file())


def test_no_entry_keeps_a_released_port_in_its_tenant(rehearsal):
    rehearsal.edit("tenants/red.yaml", "leaf1-Ethernet[1,5]", "leaf1-Ethernet1")
    rehearsal.edit("tenants/red.yaml", "    tagged_on: trunk\n", "")

    rehearsal.push("red")

    assert "interface Ethernet5\n   shutdown\n   switchport access vlan 99\n" in rehearsal.configs()["leaf1"]


def test_a_removed_tenant_takes_what_was_unmanaged_along(rehearsal):
    (rehearsal.root / "tenants/red.yaml").unlink()

    assert fabric.push(fabric.plan(rehearsal.load(), "red", remove=True)).ok

    assert not re.search(r"\bred\b|Loopback9", "".join(rehearsal.configs().values()))
    assert rehearsal.verify().verdict == "pass"


def test_quarantine_cuts_off_a_port_that_is_unmanaged(rehearsal):
    assert rehearsal.run("quarantine", "leaf1-Ethernet5", "--yes").exit_code == 0

    assert "interface Ethernet5\n   shutdown\n" in rehearsal.configs()["leaf1"]


def test_a_lift_connects_a_port_that_is_unmanaged(rehearsal):
    rehearsal.run("quarantine", "leaf1-Ethernet5")

    assert rehearsal.run("quarantine", "--lift", "leaf1-Ethernet5", "--yes").exit_code == 0

    assert rehearsal.verify().verdict == "pass"


def test_a_tenant_that_meets_a_left_out_port_is_given_nothing(tmp_path):
    site = imported(snapshot(tmp_path, leaf1=[trunk(5, "10,20")]), tmp_path, twins=True)[1]
    site.edit("tenants/red.yaml", "networks:\n", "networks:\n  nfs: {nics: vlan10, kind: storage}\n")

    assert "not accounted for" in site.plan("red").refusals[0].cause


def test_no_entry_excuses_a_leak(rehearsal):
    for name in ("red", "blue"):
        text = rehearsal.read(f"tenants/{name}.yaml").partition("unmanaged:")[0]
        rehearsal.write(f"tenants/{name}.yaml", text + "unmanaged: {leaf1: all}\n")

    rehearsal.configure("leaf1", "router bgp 65001", "vrf red", "route-target import evpn 2:2")

    assert rules(rehearsal.verify()) == {"leak", "drift"}


def test_the_operators_cabling_names_the_hosts(tmp_path):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("host,nic,role,device,port\ngpu1,eth0,x,leaf1,Et1\ngpu1,eth1,x,leaf2,Et1\ngpu2,eth0,x,leaf2,Et7\n")

    adoption, site = imported(snapshot(tmp_path), tmp_path, cabling=sheet)

    assert_untouched(adoption)
    assert quoted(adoption, "left-out") == {"gpu2:eth0 in leaf2 Ethernet7"}
    assert red(site)["hosts"] == "gpu1"


def test_json_has_each_line(tmp_path):
    source = snapshot(tmp_path, leaf1=["router bgp 65001 > vrf red > route-share peer-vrf blue"])

    said = json.loads(run("import", source, "--out", tmp_path / "out", "--json").stdout)

    (line,) = next(note["evidence"] for note in said["notes"] if note["kind"] == "unread")
    assert (said["verdict"], said["changes"], line["file"]) == ("unproven", [], "configs/leaf1.cfg")
    assert f"configs/leaf1.cfg:{line['line']}  route-share" in (tmp_path / "out/import-notes.txt").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--out", "snapshot"], "it is not an empty folder"),
        (["--out", "snapshot/configs/leaf1.cfg"], "it is not an empty folder"),
        (["--out", "new", "--service", "bleu"], "did you mean 'blue'"),
        (["--out", "new", "--cabling", "snapshot/configs/leaf1.cfg"], "leaf1.cfg:1: there is no header row"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(snapshot(tmp_path).parent)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    result = run("import", "snapshot", *words)

    assert result.exit_code == 2 and message in result.stderr
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("unmanaged: {leaf1: loopback9}", "names no setting"),
        ("unmanaged: {leaf1: vlan ten}", "is not a list of VLANs"),
        ("unmanaged: {leaf9: all}", "leaf9 is no switch"),
        ("switches: spine1", "spine1 is no leaf"),
        ("networks: {frontend: {first_hop: 10.0.0.9}}", "no host address in a pinned prefix"),
        ("networks: {frontend: {ipv4: 10.0.0.0/24, first_hop: [10.0.0.9, 10.0.0.8]}}", "one gateway in each family"),
        ("networks: {frontend: {host_side: even}}", "has no host_side"),
        ("networks: {backend: {attach: routed, switches: leaf1}}", "a routed network has no switches"),
        ("networks: {backend: {attach: routed, ipv4: 10.0.0.0/24, first_hop: 10.0.0.9}}", "the whole subnet of one"),
    ],
)
def test_validate_refuses(demo, keys, message):
    demo.write("tenants/acme.yaml", f"hosts: gpu[01-04]\n{keys}\n")

    result = demo.run("validate")

    assert result.exit_code == 2 and "tenants/acme.yaml:2: " in result.stderr and message in result.stderr


@pytest.mark.parametrize(
    ("fact", "text"),
    [
        (f.RouteTarget(f.Subject("vrf", "a"), "in", "1:1"), "vrf a target in 1:1"),
        (f.Redistribute(f.Subject("vlan", "7"), "macs"), "vlan 7 redistribute macs"),
        (f.InVrf("Vlan7", "Vlan7"), "interface Vlan7 in-vrf Vlan7"),
        (f.InBundle(7, "b"), "vlan 7 in-bundle b"),
        (f.Switchport("Ethernet1", None, frozenset((1, 2, 3))), "interface Ethernet1 switchport none tagged=1-3"),
        (f.Neighbor("a", frozenset(["ipv4"]), parse_ip("10.0.0.1"), remote_as=1), "vrf a neighbor address=10.0.0.1"),
        (Member(0x101, 0x21, True, True), "partition 0x0101 member 0x0000000000000021 true first=true"),
    ],
)
def test_the_words_of_entries_are_a_stored_format(fact, text):
    assert " ".join(unmanaged.words(fact)) == text
    assert unmanaged.covers(frozenset(unmanaged.entry(text).matches), fact)


def test_ranges_expand_to_their_names():
    names = ["gpu01", "gpu02", "gpu10", "gpu1", "gpu100", "gpu0", "a", "r1n1-ib", "r1n2-ib", "r2n007", "n12345678901"]

    assert sorted(hostlist.expand(",".join(ranges(names)))) == sorted(names)
    assert "gpu[01-02,10]" in ranges(names)
