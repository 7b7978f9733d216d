"""Cumulus Linux and Debian switches, read from a folder of their files."""

import pytest

import fabric
from fabric import platforms
from fabric.collect import snapshot
from fabric.model import facts as f
from fabric.model.device import Capture
from fabric.model.ip import parse_ip, parse_prefix
from fabric.platforms.common import bundle
from tests.support.ifupdown import DEBIAN, FRR_CONF, INTERFACES, LAYOUTS, files
from tests.support.site import rules


def edited(texts, old="", new="", more=None):
    """Replace a text in the file that has it, and append to files."""
    assert not old or any(old in text for text in texts.values())
    texts = {path: text.replace(old, new, 1) if old else text for path, text in texts.items()}
    return texts | {path: texts.get(path, "") + text for path, text in (more or {}).items()}


def write(folder, texts):
    for path, text in texts.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def audit(folder, *edit, more=None, **kind):
    write(folder / "leaf1", edited(files(1, **kind), *edit, more=more))
    write(folder / "leaf2", files(2, **kind))
    return fabric.audit(folder)


def parse(texts):
    return platforms.parser("ifupdown").parse("leaf1", "leaf1/", Capture(bundle.join(texts.items())))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_sound_fabric_passes(tmp_path, layout):
    assert audit(tmp_path, layout=layout).verdict == "pass"


BLUE_BGP = "router bgp 65000 vrf blue\n"


@pytest.mark.parametrize(
    ("layout", "old", "new"),
    [
        ("vlan-aware", "    vrf blue\n", ""),
        ("vlan-aware", "    vrf red\n", "    vrf red\n    post-up ip route add 10.2.0.0/24 dev blue vrf red\n"),
        ("vlan-aware", "    vrf red\n", "    vrf red\n    up /sbin/ip route add vrf red 10.2.0.0/24 dev bridge.20\n"),
        ("single device", "10=110 20=120", "10=120 20=110"),
        ("single device", "901-902=5001-5002", "901=5002 902=5001"),
        ("traditional", "swp1 vni110", "swp1 vni110 swp2.7"),
        ("traditional", "    vrf red\n", "    vrf blue\n"),
        # FRR goes by keywords, whatever the indentation.
        ("vlan-aware", BLUE_BGP, f"{BLUE_BGP}address-family ipv4\nimport vrf red\n"),
        ("vlan-aware", BLUE_BGP, f"{BLUE_BGP}address-family l2vpn evpn\nroute-target import 65000:5001\n"),
        ("vlan-aware", "vrf red\n vni", "line vty\n ip route 10.2.0.0/24 blue vrf red nexthop-vrf blue\nvrf red\n vni"),
        # And so does ifupdown2, which takes an underscore for a hyphen.
        ("vlan-aware", "iface swp1\n    bridge-access 10", "  iface swp1\nbridge_vids 10 20"),
        # The comment swallows the next line, so the port is a trunk.
        ("vlan-aware", "    bridge-access 10\n", "    # see C:\\\n    bridge-access 10\n"),
    ],
)
def test_a_path_between_tenants_is_found(tmp_path, layout, old, new):
    report = audit(tmp_path, old, new, layout=layout)

    assert report.verdict != "pass"
    assert rules(report) - {"unreadable", "unparsed"}


def test_debian_leaves_a_vrf_open_to_the_underlay_until_it_is_closed(tmp_path):
    assert "underlay" in rules(audit(tmp_path, layout="traditional", release=DEBIAN))

    guards = "    post-up ip route add unreachable default vrf {0} metric 4278198272\n"
    guards += guards.replace("ip route", "ip -6 route")
    for own in (1, 2):
        texts = files(own, "traditional", DEBIAN)
        for vrf in ("red", "blue"):
            texts = edited(texts, f"iface {vrf}\n", f"iface {vrf}\n{guards.format(vrf)}")
        write(tmp_path / f"leaf{own}", texts)
    assert fabric.audit(tmp_path).verdict == "pass"


def test_a_system_that_the_files_do_not_name_is_neither_passed_nor_failed(tmp_path):
    report = audit(tmp_path, release="")

    assert report.verdict == "unproven"
    assert any("os-release" in finding.remedy for finding in report.findings)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (INTERFACES, "    post-up /usr/local/bin/join-vrfs\n"),
        (INTERFACES, "    post-up ip link set swp1 promisc on; ip link set swp1 master blue\n"),
        (INTERFACES, "    post-up ip rule add iif red lookup blue\n"),
        (INTERFACES, "    post-up ip route add unreachable default vrf red\n"),
        (INTERFACES, "    post-up ip route add 10.2.0.0/24 dev blue table 1001\n"),
        (INTERFACES, "    pre-up bridge vlan del dev swp1 vid 10\n"),
        (INTERFACES, "    bridge-vlan-protocol 802.1ad\n"),
        (INTERFACES, "    bridge-ports regex swp.*\n"),
        (INTERFACES, "    bridge-vids 30\n"),
        (INTERFACES, "iface swp1\n    mtu 9000\n"),
        (INTERFACES, "iface br2\n    bridge-ports swp1\n"),
        (INTERFACES, "iface green\n    vrf-table 254\n"),
        (INTERFACES, "iface eth0\n    vrf red\n"),
        (INTERFACES, "iface swp3\n    vrf red # or blue\n"),
        (INTERFACES, "source /etc/network/interfaces.d/*.intf\n"),
        (INTERFACES, "source /opt/more\n"),
        (INTERFACES, "% for port in range(3, 9):\n"),
        (INTERFACES, "# ${more_ports()}\n"),
        (INTERFACES, "==> etc/os-release <==\n"),
        ("etc/network/interfaces.d/ports.intf", "iface swp3\n"),
        (FRR_CONF, "vrf red\nip route 0.0.0.0/0 blackhole\n"),
        (FRR_CONF, "iface swp3\n"),
        (FRR_CONF, "vrf red\n vni 5002\n"),
        (FRR_CONF, "route-map A deny 10\nroute-map A permit 10\n"),
        (FRR_CONF, "route-map A permit 1\n match ip address prefix-list A\n match ip address prefix-list B\n"),
        (FRR_CONF, "router bgp 65000\n neighbor 10.9.0.9 prefix-list A in\n neighbor 10.9.0.9 remote-as 7\n"),
        (INTERFACES, "auto swp3\niface swp3\niface br3\n    bridge-ports swp3\n    vrf red\nauto br3\n"),
        (FRR_CONF, "end\nroute-map A deny 10\n"),
        (FRR_CONF, "interface swp51\n ip address 10.8.0.1 peer 10.8.0.2/32\n"),
        ("etc/frr/bgpd.conf", "router bgp 65000\n"),
        ("etc/rc.local", "ip link set swp1 master blue\n"),
        ("etc/cumulus/acl/policy.d/span.rules", "[iptables]\n-A FORWARD -i swp1 -j SPAN --dport swp2\n"),
        ("etc/sysctl.d/all.conf", "net.ipv4.*_l3mdev_accept = 1\n"),
    ],
)
def test_what_is_not_modelled_is_unparsed_in_its_own_file(path, text):
    device = parse(edited(files(), more={path: text}))

    assert {source.file for source in device.unparsed} == {f"leaf1/{path}"}


@pytest.mark.parametrize(("layout", "bridge"), [("vlan-aware", "bridge"), ("single device", "br_l3vni")])
def test_an_l3_vni_that_ends_outside_its_vrf_does_not_pass(tmp_path, layout, bridge):
    svi = f"vlan-id 901\n    vlan-raw-device {bridge}\n"

    assert "external" in rules(audit(tmp_path, f"{svi}    vrf red\n", svi, layout=layout))


def test_ordinary_lines_and_sourced_files_are_understood():
    more = {
        INTERFACES: "    post-up ip link set promisc on dev $IFACE\nsource /etc/network/interfaces.d/*.intf\n",
        "etc/network/interfaces.d/a.intf": "\nauto swp[3-4]\niface swp[3-4]\n    vrf red\n    gateway 10.3.0.1\n",
        FRR_CONF: "interface swp3\n ip address 10.3.0.2/24\n",
        "etc/cumulus/acl/policy.d/00.rules": "IN = swp+\n[iptables]\n-A INPUT -i $IN -p udp -j POLICE --set-rate 9\n",
        "etc/sysctl.conf": "vm.swappiness = 1\nnet.ipv4.udp_l3mdev_accept=1\n",
    }
    device = parse(edited(files(), more=more))

    assert (device.unparsed, device.gaps) == ([], [])
    assert device.facts[f.InVrf("swp4", "red")][0][1:3] == ("leaf1/etc/network/interfaces.d/a.intf", 3)
    assert f.Address("swp3", parse_ip("10.3.0.2"), 24) in device.facts
    assert f.OpenVrfs(parse_prefix("10.0.0.1/32")) in device.facts


MLAG = """    bridge-ports peerlink bond3
auto bond3
iface bond3
    bond-slaves swp3
    clag-id 3
    bridge-access 10
auto peerlink
iface peerlink
    bond-slaves swp49 swp50
auto peerlink.4094
iface peerlink.4094
    clagd-peer-ip linklocal
    clagd-backup-ip 10.0.0.{peer}
    clagd-sys-mac 44:38:39:ff:00:0{pair}
iface lo
    clagd-vxlan-anycast-ip 10.0.0.12
"""


@pytest.mark.parametrize(("pair", "verdict"), [(1, "pass"), (2, "unproven")])
def test_a_peer_link_is_followed_only_within_an_mlag_pair(tmp_path, pair, verdict):
    write(tmp_path / "leaf1", edited(files(1), more={INTERFACES: MLAG.format(peer=2, pair=1)}))
    write(tmp_path / "leaf2", edited(files(2), more={INTERFACES: MLAG.format(peer=1, pair=pair)}))

    assert fabric.audit(tmp_path).verdict == verdict


@pytest.mark.parametrize("path", [INTERFACES, FRR_CONF])
def test_a_missing_file_is_a_gap(tmp_path, path):
    audit(tmp_path)
    (tmp_path / "leaf1" / path).unlink()

    assert "unreadable" in rules(fabric.audit(tmp_path))


@pytest.mark.parametrize(
    ("path", "before"),
    [
        *(
            (INTERFACES, text)
            for text in ("auto lo", "auto red", "iface blue", "auto bridge\n", "ni5002\n", "    vni5001")
        ),
        *((FRR_CONF, text) for text in ("hostname", "router bgp", "ected\n", "  advertise-all-vni")),
    ],
)
def test_a_file_that_is_cut_short_is_a_gap(path, before):
    texts = files()
    texts[path] = texts[path][: texts[path].index(before)]

    assert parse(texts).gaps


def test_a_folder_may_be_flat_or_hold_all_of_etc(tmp_path):
    write(tmp_path / "configs/leaf1", files(1) | {"etc/ntp.conf": "server a\n", "etc/passwd": "root:x:0\n"})
    flat = {path.rpartition("/")[2]: text for path, text in files(2).items()}
    flat["interfaces"] = f"cumulus@leaf2:~$ cat /etc/network/interfaces\n{flat['interfaces']}cumulus@leaf2:~$ "
    write(tmp_path / "configs/leaf2", flat | {"daemons": "bgpd=yes\n"})
    report = fabric.audit(tmp_path)

    assert report.verdict == "pass"
    assert len(report.provenance.skipped) == 3
    assert [reading.name for reading in snapshot.read(tmp_path / "configs/leaf2")] == ["leaf2"]


@pytest.mark.parametrize(
    ("path", "text", "verdict"),
    [
        ("border1.cfg", "what is this\n", "unproven"),
        ("border1", "sysname border1\n", "unproven"),
        ("start.sh", "ip link set swp1 master blue\n", "unproven"),
        ("variables", "---\nhostname: leaf1\n", "pass"),
    ],
)
def test_another_config_or_a_script_in_its_folder_is_not_passed_over(tmp_path, path, text, verdict):
    assert audit(tmp_path, more={path: text}).verdict == verdict


def test_a_masked_bundle_has_no_secret_and_reads_the_same():
    more = {
        INTERFACES: "    alias hunter2\n    post-up curl -u a:hunter2 x\n# hunter2 \\\nhunter2\n# ${hunter2}\n",
        FRR_CONF: "password hunter2\nrouter bgp 65000\n neighbor 10.9.0.2 password hunter2\n",
        "etc/rc.local": "login hunter2\n",
        "etc/sysctl.conf": "kernel.domainname = hunter2\n",
    }
    config, parser = bundle.join(edited(files(), more=more).items()), platforms.parser("ifupdown")
    masked = parser.scrub(config)
    before, after = (parser.parse("a", "a.cfg", Capture(text)) for text in (config, masked))

    assert "hunter2" not in masked + repr(before.unparsed)
    assert platforms.detect(config) == platforms.detect(masked) == "ifupdown"
    assert (before.facts.keys(), before.gaps) == (after.facts.keys(), after.gaps)
    assert [source.line for source in before.unparsed] == [source.line for source in after.unparsed] != []


@pytest.mark.parametrize("flooding", ["    vxlan-learning yes\n", "    vxlan-mcastgrp 239.1.1.1\n"])
@pytest.mark.parametrize(("uplink", "verdict"), [("", "pass"), ("ip route 0.0.0.0/0 10.8.0.2\n", "unproven")])
def test_flooding_to_any_vtep_is_blind_only_if_the_underlay_goes_on(tmp_path, flooding, uplink, verdict):
    more = {FRR_CONF: uplink, INTERFACES: "auto swp52\niface swp52\n    address 10.8.0.1/30\n"}

    assert audit(tmp_path, "    vxlan-id 110\n", f"    vxlan-id 110\n{flooding}", more=more).verdict == verdict


def test_quaggas_word_for_advertising_the_vnis(tmp_path):
    assert audit(tmp_path, "advertise-all-vni", "advertise-vni").verdict == "pass"
