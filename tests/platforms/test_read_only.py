"""Devices of an inventory that fabctl reads and never changes."""

import os
import pty
import subprocess
import threading
from contextlib import suppress

import paramiko
import pytest

import fabric
from fabric.collect.connect import Connector
from fabric.collect.parallel import silent
from fabric.planes.ethernet.intent import fabrics
from fabric.platforms.ifupdown import driver as ifupdown
from tests.platforms.ios.routers import router
from tests.platforms.junos import switches as junos
from tests.support import switches
from tests.support.site import Site

FABRIC = """format: 1
platform: eos
driver: twin
devices:
  spine1: {role: spine, asn: 65000, router_id: 10.0.0.1}
  leaf1: {asn: 65101, router_id: 10.1.0.1}
  leaf2: {asn: 65102, router_id: 10.1.0.2}
  edge: {platform: ios}
"""
CABLING = """host,nic,role,device,port
a1,eth0,frontend,leaf1,Ethernet1
a2,eth0,frontend,leaf2,Ethernet1
b1,eth0,frontend,leaf1,Ethernet2
spine1,Ethernet1,uplink,leaf1,Ethernet49
spine1,Ethernet2,uplink,leaf2,Ethernet49
edge,Gi1/0/1,uplink,leaf1,Ethernet48
"""
TRUNK = "interface Gi1/0/1 > switchport mode trunk"
QUIET = router("enable secret 9 SESAME", "interface Gi1/0/1 > no switchport", vrfs=())


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "site")
    site.write("fabric.yaml", FABRIC)
    site.write("cabling.csv", CABLING)
    site.write("tenants/acme.yaml", "hosts: a[1-2]\n")
    site.write("tenants/globex.yaml", "hosts: b1\n")
    site.write("twins/edge.cfg", QUIET)
    return site


def with_a_stranger_in(vlan):
    return router(TRUNK, f"interface Gi1/0/2 > switchport mode access; switchport access vlan {vlan}", vrfs=())


def problems(site):
    with pytest.raises(fabric.InputError) as raised:
        site.load()
    return [(problem.file, problem.line, problem.cause) for problem in raised.value.problems]


def test_a_tenants_life_leaves_it_alone(site):
    plan = site.plan()
    assert ("edge" in plan.devices, "edge" in plan.changed) == (True, False)
    site.push()
    assert site.verify().verdict == "pass"
    assert site.run("render", "--out", site.root / "out").exit_code == 0
    assert "a1" in site.run("explain", "a1", "b1").output
    assert site.run("relock").exit_code == 0
    (site.root / "tenants/globex.yaml").unlink()
    site.push("globex")

    assert site.verify().verdict == "pass"
    assert {path.parent.name: path.read_text() for path in site.root.glob("**/edge.*")} == {"twins": QUIET}


def test_it_counts_in_a_verdict(site):
    site.push()
    vlan = next(iter(site.tenant("acme").networks)).vlans["leaf1"]
    site.configure("leaf1", "interface Ethernet48", "switchport mode trunk", "no shutdown")
    site.write("twins/edge.cfg", with_a_stranger_in(vlan))

    report = site.verify()

    assert report.verdict == "unproven"
    assert any(line.device == "edge" for finding in report.findings for line in finding.evidence)


@pytest.mark.slow
def test_it_counts_in_the_proof_of_a_push(site):
    """Only the router's config shows that the trunk leads from the tenant's VLAN to a port that is no tenant's."""
    site.write("tenants/acme.yaml", "hosts: a[1-2]\nnetworks:\n  front: {nics: frontend, vlan: 300}\n")
    site.push("globex")
    site.configure("leaf1", "interface Ethernet48", "switchport mode trunk", "switchport trunk allowed vlan 300")
    site.write("twins/edge.cfg", router(TRUNK, vrfs=()))
    assert site.plan("acme").refusals == []

    site.write("twins/edge.cfg", with_a_stranger_in(300))

    assert "would open a path" in site.plan("acme").refusals[0].cause


def test_one_that_cannot_be_read_leaves_the_verdict_unproven(site):
    (site.root / "twins/edge.cfg").unlink()
    site.push()

    (finding,) = site.verify().findings

    assert (finding.rule, "twins/edge.cfg" in finding.evidence[0].text) == ("unreadable", True)


def test_a_tenants_vrf_on_it_is_no_drift_and_holds_up_the_tenants_removal(site):
    site.push()
    site.write("twins/edge.cfg", router(f"vrf definition {site.tenant('globex').vrf} > rd 1:1", vrfs=()))
    assert site.verify().verdict == "pass"
    (site.root / "tenants/globex.yaml").unlink()

    assert "edge still name globex" in fabric.push(site.plan("globex")).remains[0].cause


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a3,eth0,frontend,edge,Gi1/0/2", "a3 is cabled to edge, which fabctl only reads"),
        ("edge,Gi1/0/2,gateway,leaf2,Ethernet48", "cannot be a trusted gateway"),
        ("edge,swp2,uplink,leaf2,Ethernet48", "'swp2' is not a port on ios"),
    ],
)
def test_a_row_that_it_cannot_have(site, row, cause):
    site.append("cabling.csv", f"{row}\n")

    ((file, line, said),) = problems(site)

    assert (file, line, cause in said) == ("cabling.csv", 8, True)


def test_a_key_that_says_how_to_change_it(site):
    site.edit("fabric.yaml", "{platform: ios}", "{platform: ios, mlag_peer: leaf1}")

    assert problems(site) == [("fabric.yaml", 8, "mlag_peer means nothing to edge, as fabctl only reads ios")]


@pytest.mark.parametrize(("role", "count"), [("spine", 1), ("leaf", 2)])
def test_only_as_a_spine_does_it_join_two_fabrics(site, role, count):
    site.edit("fabric.yaml", "{platform: ios}", f"{{platform: ios, role: {role}}}")
    site.append("fabric.yaml", "  spine2: {role: spine, asn: 65001, router_id: 10.0.0.2}\n")
    site.append("cabling.csv", "edge,Gi1/0/2,uplink,spine2,Ethernet1\n")

    assert len(set(fabrics.find(site.load().inventory, [], []).values()) or {""}) == count


class Router:
    """What the loopback SSH server asks of a device."""

    name = "edge"

    def __init__(self, answers):
        self.answers, self.commands = answers, []

    def execute(self, command, mode):
        self.commands.append(command)
        return self.answers[command]


@pytest.fixture
def reach(site, monkeypatch):
    """Points the device `edge` at a loopback port."""
    monkeypatch.setenv("FABCTL_USERNAME", switches.USERNAME)
    monkeypatch.setenv("FABCTL_PASSWORD", switches.PASSWORD)

    def point(platform, port):
        connection = f"{{port: {port}, verify: false, sudo: false, timeout: 10}}"
        entry = f"{{platform: {platform}, driver: napalm, address: 127.0.0.1, connection: {connection}}}"
        site.edit("fabric.yaml", "{platform: ios}", entry)

    return point


def read_edge(site):
    return Connector(site.load().inventory).collect(silent, ["edge"])[0]


def test_ios_is_collected_over_ssh(site, reach, tmp_path):
    site.push()
    device = Router({"show privilege": "Current privilege level is 15", "show running-config": QUIET})
    with switches.serve_ssh(device, paramiko.ECDSAKey.generate()) as port:
        reach("ios", port)
        assert site.run("collect", "--out", tmp_path / "snapshot").exit_code == 0

    assert device.commands == ["show privilege", "show running-config"]
    assert "SESAME" not in (tmp_path / "snapshot/configs/edge.cfg").read_text()
    assert fabric.verify(site.load(), snapshot=tmp_path / "snapshot").verdict == "pass"


def test_an_account_that_sees_a_part_of_the_config_gives_a_gap(site, reach):
    device = Router({"show privilege": "Current privilege level is 7", "show running-config": QUIET})
    with switches.serve_ssh(device, paramiko.ECDSAKey.generate()) as port:
        reach("ios", port)

        assert "privilege level 15" in read_edge(site).gaps[0].source.text


def _junos_shell(answers, channel):
    prompt = "\r\n{master:0}\r\nops@edge> "
    channel.sendall(prompt)
    for typed in channel.makefile("rb"):
        command = typed.decode().strip()
        if command == "exit":
            channel.sendall("exit\r\n")
            return
        channel.sendall(f"{command}\n{answers[command] if command else ''}".replace("\n", "\r\n") + prompt)


def test_junos_is_collected_over_ssh(site, reach, monkeypatch):
    config = junos.in_braces(junos.leaf())
    answers = {
        "set cli screen-width 511": "Screen width set to 511",
        "set cli complete-on-space off": "Disabling complete-on-space",
        "set cli screen-length 0": "Screen length set to 0",
        "show configuration | display omit | no-more": config,
    }
    monkeypatch.setattr(switches, "_shell", _junos_shell)
    site.edit("cabling.csv", "Gi1/0/1", "et-0/0/1")
    with switches.serve_ssh(answers, paramiko.ECDSAKey.generate()) as port:
        reach("junos", port)
        device = read_edge(site).parse()

    assert (device.gaps, device.unparsed, device.facts.keys()) == ([], [], junos.parse(config).facts.keys())


def _real_shell(_, channel):
    master, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    shell = subprocess.Popen(["sh", "-i"], env={"PS1": "edge$ ", "PATH": os.environ["PATH"]}, **streams)
    os.close(terminal)

    def show():
        with suppress(OSError):
            while output := os.read(master, 65536):
                channel.sendall(output)

    threading.Thread(target=show, daemon=True).start()
    while typed := channel.recv(65536):
        os.write(master, typed)
    shell.kill()
    shell.wait()
    os.close(master)


def test_the_files_of_ifupdown_are_collected_over_ssh(site, reach, tmp_path, monkeypatch):
    root = Site(tmp_path / "root")
    root.write("etc/network/interfaces", "source /etc/network/interfaces.d/*\nauto lo\niface lo inet loopback\n")
    root.write("etc/network/interfaces.d/red", "auto red\niface red\n    vrf-table auto\n")
    root.write("etc/frr/frr.conf", "frr defaults datacenter\nhostname edge\nline vty\n")
    monkeypatch.setattr(ifupdown, "FILES", [f"{root.root}{file}" for file in ifupdown.FILES])
    monkeypatch.setattr(switches, "_shell", _real_shell)
    site.edit("cabling.csv", "Gi1/0/1", "swp1")
    with switches.serve_ssh(None, paramiko.ECDSAKey.generate()) as port:
        reach("ifupdown", port)
        device = read_edge(site).parse()

    assert (device.gaps, device.unparsed) == ([], [])
    assert "red" in {getattr(fact, "vrf", None) for fact in device.facts}
