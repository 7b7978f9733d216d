"""napalm's own `nxos` and `nxos_ssh` drivers, unpatched, against loopback switches."""

import contextlib
import json
from types import SimpleNamespace

import paramiko
import pytest

import fabric
from fabric.collect.connect import Connector
from fabric.platforms.common import untimed
from fabric.platforms.nxos import ports, tree
from fabric.verifier.verdict import verify
from tests.support import nexus, switches
from tests.support.nexus import NXOS, Ignored, Nexus
from tests.support.site import summary
from tests.support.switches import PASSWORD, USERNAME, Dropped, Refused, on

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("parse_once")]


@pytest.fixture
def connect(tmp_path, monkeypatch):
    """Makes `rail` a real switch. The vPC pair stays a pair of twins."""
    monkeypatch.setenv("FABCTL_USERNAME", USERNAME)
    monkeypatch.setenv("FABCTL_PASSWORD", PASSWORD)
    monkeypatch.setattr(untimed, "_BETWEEN_READS", 0.6)
    with contextlib.ExitStack() as stack:

        def start(transport="http", dialect=None):
            site, key = nexus.pushed(tmp_path, dialect), paramiko.ECDSAKey.generate()
            rail, certificate = Nexus("rail", site.configs()["rail"]), site.root / "ca.pem"
            switches.write_certificate(certificate)
            if transport == "ssh":
                port = stack.enter_context(switches.serve_ssh(rail, key))
                site.write("known_hosts", f"[127.0.0.1]:{port} {key.get_name()} {key.get_base64()}\n")
            else:
                port = stack.enter_context(switches.serve_eapi(rail, transport == "https" and certificate, nexus.NxApi))
            settings = {
                "http": "verify: false, timeout: 1",
                "https": "ca_file: ca.pem",
                "ssh": "known_hosts: known_hosts",
            }
            real = f"driver: napalm, address: 127.0.0.1, connection: {{transport: {transport}, port: {port}, "
            site.edit("fabric.yaml", "rail: {", f"rail: {{{real}{settings[transport]}}}, ")
            return SimpleNamespace(site=site, rail=rail, before=rail.running)

        yield start


def swap_hosts(site):
    """Both stages change `rail`: one port goes from routed to bridged, and one the other way."""
    site.edit("tenants/red.yaml", "gpu[1-2]", "gpu[1,3]")
    site.edit("tenants/blue.yaml", "gpu3", "gpu2")
    return site.plan("red", "blue")


def ports_that_are_up(config):
    root = tree.load(config)
    defaults = ports.Defaults.of(root)
    up = (x for x in root.children if ports.kind_of(x) == "port" and defaults.is_up(x))
    return {(x.text, defaults.is_routed(x), ports.shape(x)) for x in up}


def without_marks(config):
    """A push that is undone after it has connected a host marks that host as not sanitised."""
    return [line for line in config.splitlines() if not line.startswith("ip prefix-list fabctl-")]


def add_green(site):
    site.write("tenants/green.yaml", "hosts: gpu4\nnetworks: {compute: {nics: backend, attach: routed}}\n")
    return site.plan("green")


@pytest.mark.parametrize(("transport", "dialect"), [("https", "old"), ("http", "routed"), ("ssh", None)])
def test_a_push_is_read_back_and_only_then_saved(connect, transport, dialect):
    lab = connect(transport, dialect)

    outcome = fabric.push(add_green(lab.site))

    assert outcome.status == "pushed", outcome.reasons
    assert "vrf context green" in lab.rail.startup
    assert lab.rail.startup == lab.rail.running
    (saved,) = (index for index, command in enumerate(lab.rail.commands) if command.startswith("copy "))
    assert "show ipv6 route vrf all" in lab.rail.commands[lab.rail.commands.index("no shutdown") : saved]
    report = verify(lab.site.load(), outcome.devices).to_json()
    assert (report["verdict"], report["devices"]["rail"]["live"]) == ("pass", ["ipv4", "ipv6"])


@pytest.mark.parametrize(
    ("command", "error", "cause"),
    [
        ("shutdown", Ignored(), "it took the commands, and lacks `interface Ethernet1/2 / shutdown`"),
        ("vrf member red", Ignored(), "lacks `interface Ethernet1/3 / vrf member red`"),
        ("vrf member red", Refused("% Out of resources"), "refused `vrf member red`: % Out of resources"),
        ("ipv6 address", Dropped(), "rail failed while committing"),
        ("copy run", Dropped(), "rail failed while confirming"),
    ],
)
def test_a_merge_that_fails_on_the_way_is_undone_and_no_port_is_up_meanwhile(connect, command, error, cause):
    lab = connect()
    plan = swap_hosts(lab.site)
    setattr(lab.rail, "after" if isinstance(error, Dropped) else "before", on(command, error))

    outcome = fabric.push(plan)

    assert (outcome.status, outcome.left) == ("undone", {})
    assert cause in outcome.reasons[0].cause
    assert lab.rail.running == lab.rail.startup == lab.before
    meant = ports_that_are_up(lab.before) | ports_that_are_up(plan.stages[1]["rail"].config_after)
    assert all(ports_that_are_up(config) <= meant for config in lab.rail.history)


def test_no_contract_names_a_class_that_the_switch_left_empty(connect):
    lab = connect()
    lab.site.write("tenants/blue.yaml", nexus.BLUE.replace("gpu3", "gpu[3-4]") + "groups: {serve: gpu4}\n")
    lab.site.edit("tenants/blue.yaml", "networks:\n", "networks:\n  compute: {nics: backend, attach: routed}\n")
    lab.rail.before = on("match ipv4", Ignored())

    outcome = fabric.push(lab.site.plan("blue"))

    assert (outcome.status, "has another policy" in outcome.reasons[0].cause) == ("undone", True)
    assert not any("security contract" in config for config in lab.rail.history)
    assert without_marks(lab.rail.running) == without_marks(lab.before)
    assert "fabctl-unsanitised-gpu4" in lab.rail.running


def test_a_switch_that_does_nothing_is_no_success_and_is_not_saved(connect):
    lab = connect()

    def deaf(command):
        if not command.startswith("show "):
            raise Ignored

    lab.rail.before = deaf
    outcome = fabric.push(add_green(lab.site))

    assert outcome.status == "undone"
    assert "it took the commands, and lacks" in outcome.reasons[0].cause
    assert not [command for command in lab.rail.commands if command.startswith("copy ")]


def test_a_switch_that_is_lost_half_way_is_stuck_and_the_same_push_finishes_the_job(connect):
    lab = connect()
    lab.site.edit("tenants/blue.yaml", "172.20.0.", "172.21.0.")

    def die(command):
        if command == "import map fabctl.lake.in.1 evpn":
            lab.rail.before = on("", Dropped(), times=10**6)

    lab.rail.after = die
    outcome = fabric.push(lab.site.plan("blue"))

    assert (outcome.status, list(outcome.left)) == ("stuck", ["rail"])
    lab.rail.before = lab.rail.after = lambda command: None
    assert lab.site.verify().verdict == "fail"
    lab.site.push("blue", "lake")
    assert lab.site.verify().findings == []
    assert "fabctl.lake.in.1" not in lab.rail.startup


def test_a_leak_that_only_the_table_shows_undoes_the_push_and_others_changes_stay(connect):
    lab = connect()
    plan, prefix = add_green(lab.site), lab.site.network("blue", "front").prefixes[6]

    def meddle(command):
        if command == "no shutdown" and not lab.rail.extra_routes:
            path = "*via ::ffff:198.18.0.2%default:IPv4, [20/0], 1d, bgp-65103, external, tag 1, segid 50002"
            lab.rail.extra_routes = f'IPv6 Routing Table for VRF "green"\n{prefix}, ubest/mbest: 1/0\n  {path}\n'
        if command == "show ipv6 route vrf all":
            lab.rail.running = NXOS.apply(lab.rail.running, ["ntp server 192.0.2.1"])

    lab.rail.after = meddle
    outcome = fabric.push(plan)

    assert outcome.status == "undone"
    assert "green can deliver IPv6 packets to blue" in outcome.reasons[0].cause
    assert without_marks(lab.rail.running) == without_marks(NXOS.apply(lab.before, ["ntp server 192.0.2.1"]))
    assert outcome.handed_over == ["gpu4"]


@pytest.mark.parametrize(
    ("place", "line", "quoted"),
    [("table", "redirected elsewhere", "redirected elsewhere"), ("config", "novel key 7 hunter2", "novel key")],
)
def test_a_line_that_undoes_a_push_is_quoted_without_its_secret(connect, place, line, quoted):
    lab = connect()
    plan = add_green(lab.site)

    def appear(command):
        if command == "show ipv6 route vrf all" and place == "table":
            lab.rail.extra_routes = f'IPv6 Routing Table for VRF "green"\n{line}' * ("green" in lab.rail.running)
        elif command == "show running-config" and place == "config" and "green" in lab.rail.running:
            return f"{line}\n"
        return ""

    execute = lab.rail.execute
    lab.rail.execute = lambda command, mode: appear(command) + execute(command, mode)

    outcome = fabric.push(plan)

    assert outcome.status == "undone"
    assert quoted in str(outcome.reasons[0].evidence)
    assert "hunter2" not in str(outcome.reasons)


def test_the_driver_rolls_back_by_itself_when_asked(connect):
    lab = connect()
    with Connector(lab.site.load().inventory).session("rail") as driver:
        driver.load_merge_candidate(config="vlan 77\n  name seven\n  exit")
        driver.commit_config(revert_in=60)
        assert ("name seven" in lab.rail.running, driver.has_pending_commit()) == (True, True)
        driver.rollback()

    assert lab.rail.running == lab.rail.startup == lab.before


def test_the_peer_is_checked_and_a_wrong_password_is_explained(connect, monkeypatch):
    lab = connect("https")
    monkeypatch.setenv("FABCTL_PASSWORD", "another-password")
    result = lab.site.run("verify", "--full")
    assert (result.exit_code, "check FABCTL_USERNAME" in result.stdout) == (3, True)
    assert "another-password" not in result.output

    lab.site.edit("fabric.yaml", ", ca_file: ca.pem", "")
    (gap,) = (gap for device in lab.site.verify().devices for gap in device.gaps)
    assert "CERTIFICATE_VERIFY_FAILED" in gap.source.text
    assert lab.rail.commands == []


def test_a_lost_table_is_a_blind_spot_and_a_refused_one_is_not(connect):
    lab = connect()
    lab.rail.before = on("show ipv6 route", Refused("% Permission denied for the role"))
    report = lab.site.verify()
    assert (report.verdict, report.to_json()["devices"]["rail"]["live"]) == ("pass", ["ipv4"])

    lab.rail.before = on("show ipv6 route", Dropped())
    assert {rule for rule, *_ in summary(lab.site.verify())} >= {"unreadable"}


def test_secrets_reach_no_file_and_no_report(connect, tmp_path):
    lab = connect()
    lab.rail.running += "username admin password 5 HIDDEN role network-admin\nvendor-agent api-token HIDDEN\n"

    output = lab.site.run("collect", "--out", tmp_path / "snap").output
    report = lab.site.run("verify", "--json").stdout

    assert (json.loads(report)["verdict"], "vendor-agent" in report) == ("unproven", True)
    files = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert not [text for text in (output, report, *files) if "HIDDEN" in text or PASSWORD in text]


def test_a_whole_cloud_passes_and_only_the_switch_sees_a_bgp_password(tmp_path, monkeypatch):
    for variable, value in (
        ("FABCTL_USERNAME", USERNAME),
        ("FABCTL_PASSWORD", PASSWORD),
        ("ACME_BGP_PASSWORD", "k3y9"),
    ):
        monkeypatch.setenv(variable, value)
    site = nexus.cloud(tmp_path)
    border = Nexus("border2", site.configs()["border2"])
    with switches.serve_eapi(border, False, nexus.NxApi) as port:
        real = f"driver: napalm, address: 127.0.0.1, connection: {{transport: http, port: {port}, verify: false}}, "
        site.edit("fabric.yaml", "border2: {", f"border2: {{{real}")
        site.push()
        report = site.verify()

    assert report.verdict == "pass"
    assert "route-target-lists" in [assumption.kind for assumption in report.assumptions]
    assert "password 0 k3y9" in border.startup
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"k3y9" in file.read_bytes()]
