"""napalm's own `eos` driver, with our HTTPS transport, against loopback switches."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from types import SimpleNamespace

import paramiko
import pytest

import fabric
from fabric.collect.connect import Connector
from tests.support import sweeps, switches
from tests.support.site import EOS, rules, summary
from tests.support.switches import PASSWORD, USERNAME, Dropped, Refused, Switch, on

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("parse_once")]


@pytest.fixture
def lab(demo, monkeypatch):
    monkeypatch.setenv("FABCTL_USERNAME", USERNAME)
    monkeypatch.setenv("FABCTL_PASSWORD", PASSWORD)
    switches.write_certificate(demo.root / "ca.pem")
    log = []
    # EOS 4.32 lists a pending commit differently, so both forms are here.
    devices = {name: Switch(name, config, log, name == "leaf2") for name, config in demo.switch_configs().items()}
    with contextlib.ExitStack() as stack:
        ports = {x: stack.enter_context(switches.serve_eapi(devices[x], demo.root / "ca.pem")) for x in devices}
        switches.point_at(demo, ports, "{ca_file: ca.pem, timeout: 5}")
        yield SimpleNamespace(
            site=demo, devices=devices, log=log, ports=ports, running=lambda: {x: devices[x].running for x in devices}
        )


def move_a_host(lab):
    assert lab.site.run("push", "--tenant", "acme", "--yes").exit_code == 0
    lab.site.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-02]")
    lab.site.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[03-07]")
    lab.log.clear()
    return lab.running()


def test_push_commits_under_a_timer_confirms_saves_and_reads_back(lab):
    result = lab.site.run("push", "--tenant", "acme", "--yes")

    assert result.exit_code == 0, result.output
    for leaf in ("leaf1", "leaf2", "leaf3"):
        assert [event for name, event in lab.log if name == leaf] == ["timed", "confirmed", "saved"]
        assert "vrf instance acme" in lab.devices[leaf].startup
    assert not [name for name, _ in lab.log if name.startswith("spine")]
    report = json.loads(lab.site.run("verify", "--json").stdout)
    assert (report["verdict"], report["basis"]) == ("pass", "config+live")
    assert report["devices"]["leaf1"] == {"platform": "eos", "twin": False, "live": ["ipv4", "ipv6"]}

    lab.log.clear()
    assert "Nothing to change" in lab.site.run("push", "--tenant", "acme").stdout
    assert lab.log == []


@pytest.mark.parametrize(("answer", "status"), [("", 1), ("n\n", 1), ("y\n", 0)])
def test_real_devices_need_a_yes(lab, answer, status):
    result = lab.site.run("push", "--tenant", "acme", input=answer)

    assert result.exit_code == status
    assert "vrf instance acme" in result.stdout
    assert bool(lab.log) == (status == 0)


def test_all_that_is_taken_is_saved_everywhere_before_anything_is_given(lab):
    move_a_host(lab)

    lab.site.push("acme", "globex")

    events = [event for _, event in lab.log]
    assert events[:2] == ["timed"] * 2
    assert sorted(events[2:6]) == ["confirmed", "confirmed", "saved", "saved"]
    assert events[6:8] == ["timed"] * 2
    assert lab.site.verify().verdict == "pass"


def test_tenants_come_and_go_on_switches_whose_vni_map_is_in_range_syntax(lab):
    for device in lab.devices.values():
        device.range_syntax = True

    lab.site.push("acme")
    lab.site.push("globex")
    (lab.site.root / "tenants/globex.yaml").unlink()
    lab.site.push("globex")

    assert lab.site.verify("acme").verdict == "pass"


def test_a_refused_command_commits_nothing_anywhere(lab):
    before = lab.running()
    lab.devices["leaf3"].before = on("vxlan vrf acme", Refused("Hardware resources exhausted"))

    result = lab.site.run("push", "--tenant", "acme", "--yes")

    assert result.exit_code == 1
    assert "leaf3 failed while loading" in result.stdout
    assert (lab.running(), lab.log) == (before, [])
    assert not any(device.sessions for device in lab.devices.values())


def test_a_silently_dropped_line_is_caught_by_the_read_back_and_rolled_back(lab):
    before, leaf = lab.running(), lab.devices["leaf2"]

    def forget_ipv6(command):
        for lines in leaf.sessions.values():
            lines[:] = [line for line in lines if not line.startswith("ipv6 unicast-routing")]

    leaf.after = forget_ipv6
    result = lab.site.run("push", "--tenant", "acme", "--yes")

    assert result.exit_code == 1
    assert "UNDONE" in result.stdout
    assert "lacks: ipv6 unicast-routing vrf acme" in result.stdout
    assert lab.running() == before
    assert sorted(name for name, event in lab.log if event == "aborted") == ["leaf1", "leaf2", "leaf3"]
    assert "confirmed" not in {event for _, event in lab.log}


def test_a_leak_that_only_the_tables_show_undoes_the_push(lab):
    before = lab.running()
    vni = lab.site.tenant("globex").evpn.vni
    lab.devices["leaf1"].extra_routes = lambda: {("acme", "fd00:20::/64"): {"vtepAddr": "198.18.0.4", "vni": vni}}

    outcome = fabric.push(lab.site.plan("acme"))

    assert outcome.status == "undone"
    assert "acme can deliver IPv6 packets to globex" in outcome.reasons[0].cause
    assert lab.running() == before


@pytest.mark.parametrize(
    ("stage", "command", "moment"),
    [
        (0, "commit timer", "before"),
        (0, "write memory", "after"),
        (1, "commit timer", "after"),
        (1, "write memory", "before"),
        sweeps.beyond_the_sample(0, "commit timer", "after"),
        sweeps.beyond_the_sample(0, "write memory", "before"),
        sweeps.beyond_the_sample(1, "commit timer", "before"),
        sweeps.beyond_the_sample(1, "write memory", "after"),
    ],
)
def test_a_lost_answer_in_either_stage_ends_in_the_old_state(lab, stage, command, moment):
    before = move_a_host(lab)
    setattr(lab.devices["leaf3"], moment, on(command, Dropped(), skip=stage))

    outcome = fabric.push(lab.site.plan("acme", "globex"))

    assert outcome.status == "undone"
    assert lab.running() == before
    assert {name: device.startup for name, device in lab.devices.items()} == before


def test_undoing_keeps_what_was_running_and_not_yet_saved(lab):
    leaf = lab.devices["leaf1"]
    leaf.running = EOS.apply(leaf.running, ["ntp server 192.0.2.1"])
    before = lab.running()
    leaf.before = on("commit timer", Dropped())

    outcome = fabric.push(lab.site.plan("acme"))
    assert outcome.status == "undone", outcome.left
    assert lab.running() == before


def test_what_was_taken_does_not_come_back_while_what_was_given_may_remain(lab):
    move_a_host(lab)
    leaf, commits = lab.devices["leaf3"], []

    def die_after_second_commit(command):
        commits.extend([command] * ("commit timer" in command))
        if len(commits) == 2:
            leaf.before = on("", Dropped(), times=10**6)

    leaf.after = die_after_second_commit
    outcome = fabric.push(lab.site.plan("acme", "globex"))

    assert outcome.status == "stuck"
    assert outcome.left["leaf1"] == "has stage 1"
    assert "interface Ethernet5\n   shutdown" in lab.devices["leaf1"].running
    leaf.before = leaf.after = lambda command: None
    leaf.uptime += 301
    assert rules(lab.site.verify()) == {"missing"}
    lab.site.push("acme", "globex")
    assert lab.site.verify().verdict == "pass"


def test_a_timer_that_runs_out_before_the_confirmation_is_no_success(lab):
    before, leaf = lab.running(), lab.devices["leaf2"]

    def stall(command):
        if leaf.timer and command == "show lldp neighbors":
            leaf.uptime += 301

    leaf.before = stall

    outcome = fabric.push(lab.site.plan("acme"))
    assert outcome.status == "undone", outcome.left
    assert lab.running() == before


def test_a_device_that_changed_since_the_plan_stops_the_push(lab):
    plan = lab.site.plan("acme")
    lab.devices["leaf2"].running = EOS.apply(lab.devices["leaf2"].running, ["vlan 77"])

    outcome = fabric.push(plan)

    assert outcome.status == "refused"
    assert "changed since the plan" in outcome.reasons[0].cause
    assert lab.log == []


def test_one_dead_device_is_unproven_and_hides_nothing_about_the_others(lab):
    lab.site.push("acme")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        lab.site.edit("fabric.yaml", f"port: {lab.ports['leaf3']}}}", f"port: {unused.getsockname()[1]}}}")

    result = lab.site.run("verify")
    assert result.exit_code == 3
    assert "leaf3: it did not answer" in result.stdout
    assert "Traceback" not in result.output

    leak = "ipv6 route vrf acme fd00:20::/64 egress-vrf globex fd00:20::2"
    lab.devices["leaf1"].running = EOS.apply(lab.devices["leaf1"].running, [leak])
    report = lab.site.verify()
    assert report.verdict == "fail"
    assert ("leak", "acme", "globex", "ipv6") in summary(report)
    plan = lab.site.plan("acme")
    assert (plan.changed, plan.refusals) == (["leaf1"], [])


def test_a_dead_device_that_need_not_change_does_not_block_a_push(lab):
    lab.devices["spine2"].before = on("", Dropped(), times=10**6)

    assert lab.site.push("acme").status == "pushed"
    assert lab.site.verify().verdict == "unproven"


def test_a_device_that_hangs_runs_into_the_timeout(lab):
    lab.site.edit("fabric.yaml", "timeout: 5", "timeout: 1")
    lab.devices["spine1"].before = lambda command: time.sleep(1.5)

    assert "timed out" in next(x for x in lab.site.verify().devices if x.name == "spine1").gaps[0].source.text


def test_a_lost_routing_table_is_a_blind_spot_and_a_refused_one_is_not(lab):
    lab.site.push("acme")
    lab.devices["leaf1"].before = on("show ipv6 route", Refused("Invalid input"), times=2)
    report = lab.site.verify()
    assert (report.verdict, report.to_json()["devices"]["leaf1"]["live"]) == ("pass", ["ipv4"])

    lab.devices["leaf1"].before = on("show ipv6 route", Dropped())
    assert lab.site.verify().verdict == "unproven"


def test_tls_is_checked_unless_that_is_switched_off(lab):
    lab.site.edit("fabric.yaml", "ca_file: ca.pem, ", "")
    report = lab.site.verify()
    assert report.planes["ipv4"] == "unproven"
    assert all("CERTIFICATE_VERIFY_FAILED" in x.gaps[0].source.text for x in report.devices if not x.twin)

    lab.site.edit("fabric.yaml", "timeout: 5", "verify: false")
    assert not any(device.gaps for device in lab.site.verify().devices)


def test_credentials_come_from_the_environment(lab, monkeypatch):
    monkeypatch.setenv("FABCTL_PASSWORD_LEAF2", "another-password")
    result = lab.site.run("verify", "--full")
    assert "leaf2: it did not answer" in result.stdout
    assert "leaf1: it did not" not in result.stdout
    assert "another-password" not in result.output

    monkeypatch.delenv("FABCTL_USERNAME")
    result = lab.site.run("verify")
    assert result.exit_code == 2
    assert "FABCTL_USERNAME" in result.stderr


def test_secrets_reach_no_file_and_no_report(lab, tmp_path):
    leaf = lab.devices["leaf1"]
    secrets = ["username admin secret sha512 $6$HIDDEN", "snmp-server community HIDDEN ro"]
    leaf.running = EOS.apply(leaf.running, [*secrets, "router bgp 65101", "neighbor OVERLAY password 7 HIDDEN"])
    output = lab.site.run("push", "--tenant", "acme", "--yes").output
    leaf.running = leaf.running.replace("\nend", "\nvendor-agent api-token HIDDEN\nend")

    output += lab.site.run("collect", "--out", tmp_path / "snap").output + lab.site.run("verify", "--json").output

    assert "vendor-agent" in output
    files = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert not [text for text in (output, *files) if "HIDDEN" in text or PASSWORD in text]
    assert "HIDDEN" in leaf.running


@pytest.fixture
def ssh(demo, monkeypatch):
    monkeypatch.setenv("FABCTL_USERNAME", USERNAME)
    host_key, user_key = paramiko.ECDSAKey.generate(), paramiko.ECDSAKey.generate()
    devices = {name: Switch(name, config, []) for name, config in demo.switch_configs().items()}
    with contextlib.ExitStack() as stack:
        ports = {x: stack.enter_context(switches.serve_ssh(devices[x], host_key, user_key)) for x in devices}
        switches.point_at(demo, ports, "{transport: ssh, known_hosts: known_hosts, timeout: 10}")

        def trust(key):
            rows = (f"[127.0.0.1]:{port} {key.get_name()} {key.get_base64()}\n" for port in ports.values())
            demo.write("known_hosts", "".join(rows))

        trust(host_key)
        yield SimpleNamespace(site=demo, devices=devices, trust=trust, user_key=user_key)


def test_a_push_over_ssh(ssh, monkeypatch):
    monkeypatch.setenv("FABCTL_PASSWORD", PASSWORD)

    outcome = ssh.site.push("acme")

    assert "vrf instance acme" in ssh.devices["leaf2"].startup
    assert all(device.live == {4, 6} for device in outcome.devices if not device.twin)


def test_over_ssh_a_refused_line_is_quoted_and_nothing_is_committed(ssh, monkeypatch):
    monkeypatch.setenv("FABCTL_PASSWORD", PASSWORD)
    ssh.devices["leaf3"].before = on("vxlan vrf acme", Refused("Hardware resources exhausted"))

    outcome = fabric.push(ssh.site.plan("acme"))

    assert outcome.status == "refused"
    assert "leaf3 failed while loading: it refused `vxlan vrf acme vni" in outcome.reasons[0].cause
    assert "Hardware resources exhausted" in outcome.reasons[0].cause
    assert not any(device.log or device.sessions for device in ssh.devices.values())


@pytest.mark.parametrize("known", ["another key", "no key"])
def test_host_keys_are_checked(ssh, monkeypatch, known):
    monkeypatch.setenv("FABCTL_PASSWORD", PASSWORD)
    ssh.trust(paramiko.ECDSAKey.generate()) if known == "another key" else ssh.site.write("known_hosts", "")

    report = ssh.site.verify()

    assert report.planes["ipv4"] == "unproven"
    assert all("known_hosts" in device.gaps[0].source.text for device in report.devices if not device.twin)


def test_an_ssh_agent_replaces_the_password(ssh, monkeypatch, need, tmp_path_factory):
    need(shutil.which("ssh-agent"), "ssh-agent is not installed")
    folder = tmp_path_factory.mktemp("agent")
    ssh.user_key.write_private_key_file(folder / "key")
    monkeypatch.setenv("SSH_AUTH_SOCK", str(folder / "socket"))
    with subprocess.Popen(["ssh-agent", "-D", "-a", folder / "socket"], stdout=subprocess.PIPE) as agent:
        try:
            while not os.path.exists(folder / "socket") and agent.poll() is None:
                time.sleep(0.02)
            subprocess.run(["ssh-add", folder / "key"], check=True, capture_output=True)
            with Connector(ssh.site.load().inventory).session("leaf1") as driver:
                assert "hostname leaf1" in driver.get_config("running")["running"]
        finally:
            agent.terminate()


def test_a_bgp_password_must_be_set_and_reaches_only_the_switch(lab, monkeypatch):
    bgp = "host_bgp: {asn: 64600, accept: [198.51.100.0/28], password_env: ACME_BGP}"
    lab.site.edit("tenants/acme.yaml", "ipv6: /64}", f"ipv6: /64, {bgp}}}")
    push = ("--debug", "push", "--tenant", "acme", "--yes")

    def echo(command):
        if "xyzzy" in command:
            raise Refused("xyzzy-42 is too weak")

    monkeypatch.delenv("ACME_BGP", raising=False)
    unset = lab.site.run(*push)
    assert "ACME_BGP is not set" in unset.stdout
    assert not any(switch.sessions for switch in lab.devices.values())

    monkeypatch.setenv("ACME_BGP", "xyzzy-42")
    for switch in lab.devices.values():
        switch.before = echo
    refused = lab.site.run(*push)
    assert "failed while loading" in refused.stdout

    for switch in lab.devices.values():
        switch.before = lambda command: None
    pushed = lab.site.run(*push)
    assert pushed.exit_code == 0, pushed.stdout
    assert "password 0 xyzzy-42" in "".join(lab.running().values())
    assert "load_merge_candidate" in pushed.output
    assert "xyzzy" not in refused.output + pushed.output
    assert not [path for path in lab.site.root.rglob("*") if path.is_file() and b"xyzzy" in path.read_bytes()]
