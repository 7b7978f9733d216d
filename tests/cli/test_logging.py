"""`-v`, `--debug` and unexpected errors: what an operator sees, and that no secret is among it."""

import base64
import contextlib
import gc
import logging
import re
import signal
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import click
import pytest

from fabric.cli import main, streams
from fabric.collect import connect, signals
from fabric.deploy import push
from fabric.deploy.journal import Journal
from fabric.platforms.common.twin import TwinDriver
from fabric.report import junit, terminal
from tests.support import switches
from tests.support.site import EOS, ROOT, run

pytestmark = pytest.mark.usefixtures("parse_once")

LOGGED = re.compile(r"(?m)^\d{4}-\d\d-\d\d \S+ (?:INFO |DEBUG) .*\n")
PASSWORD = "Zq7login"
PLANTED = """\
username ops secret 0 Zq7user
snmp-server community Zq7community ro
frobnicate Zq7unknown
banner motd
Zq7banner
EOF
"""


def plant(site):
    """Put secrets into every EOS switch, and return the name of one."""
    devices = site.load().inventory.switches
    understood = PLANTED.replace("frobnicate Zq7unknown\n", "")
    for name, config in site.marked_configs().items():
        if name in devices and devices[name].platform == "eos":
            site.write(f".fabctl/twins/{name}.cfg", re.sub(r"(?m)^end$", understood + "end", config))
            planted = name
    assert "Zq7user" in site.read(f".fabctl/twins/{planted}.cfg")
    return planted


@pytest.fixture
def process(monkeypatch, capsys, tmp_path):
    """Run the entry point, without what it does to a process of its own."""
    monkeypatch.setattr(streams, "protect", lambda: SimpleNamespace(lost=None))
    for name in ("set_threshold", "disable", "freeze"):
        monkeypatch.setattr(gc, name, lambda *_: None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def start(site, *words):
        monkeypatch.setattr(sys, "argv", ["fabctl", "-i", str(site.root), *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main.main()
        return ending.value.code, capsys.readouterr().err

    return start


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_every_command_takes_both_options():
    commands = [main.cli]
    for command in commands:
        assert {"-v", "--debug"} <= {name for option in command.params for name in option.opts}
        commands += command.commands.values() if isinstance(command, click.Group) else ()
    assert main.cli.commands["lab"].commands["up"] in commands


def test_verbose_adds_the_steps_to_stderr_and_changes_nothing_else(demo):
    verbose, quiet = demo.run("plan", "-t", "acme", "-v"), demo.run("plan", "-t", "acme")

    assert (verbose.exit_code, verbose.stdout) == (0, quiet.stdout)
    assert LOGGED.sub("", verbose.stderr) == quiet.stderr
    for step in ("Loading the inventory", "Reading: spine1 done", "Proving stage 2", "Exit status 0"):
        assert step in verbose.stderr
    assert "DEBUG" not in verbose.stderr


def test_a_push_is_traced_without_secrets_or_the_logs_of_libraries(demo, monkeypatch):
    switch, opening = plant(demo), TwinDriver.open

    def noisy(driver):
        for library in ("netmiko", "paramiko.transport", "pyeapi.eapilib", "napalm.eos", "urllib3.connectionpool"):
            for level in (logging.DEBUG, logging.ERROR):
                logging.getLogger(library).log(level, "sent %s", PASSWORD)
        opening(driver)

    monkeypatch.setattr(TwinDriver, "open", noisy)
    result = demo.run("--debug", "push", "-t", "acme", "-v")

    assert result.exit_code == 0
    for traced in ("> load_merge_candidate", "> vrf instance acme", "> commit_config", "< confirm_commit ok"):
        assert traced in result.stderr
    assert f"{switch} < snmp-server community <removed>" in result.stderr
    assert "Zq7" not in result.stderr


def test_commands_that_bring_a_secret_back_are_masked(demo, monkeypatch):
    plant(demo)
    restore, confirm, failed = EOS.restore, TwinDriver.confirm_commit, set()

    def confirm_and_fail_once(driver):
        confirm(driver)
        if driver.hostname not in failed:
            failed.add(driver.hostname)
            raise RuntimeError("refused: username ops secret 0 Zq7user")

    monkeypatch.setattr(TwinDriver, "confirm_commit", confirm_and_fail_once)
    monkeypatch.setattr(type(EOS), "restore", lambda _, *configs: [*restore(*configs), "snmp-server community Zq7 ro"])
    result = demo.run("push", "-t", "acme", "--debug")

    assert result.exit_code == 1
    assert "< confirm_commit failed: refused: username ops secret <removed>" in result.stderr
    assert "> snmp-server community <removed>" in result.stderr
    assert "Zq7" not in result.stderr


def test_the_logins_password_is_masked_wherever_a_device_repeats_it(demo, caplog):
    connector = connect.Connector(demo.load().inventory)
    connector._logins["spine1"] = SimpleNamespace(password=PASSWORD, enable_password=f"{PASSWORD}Zq7", token="")
    config = f"hostname {PASSWORD}\nvlan 5\n   name {PASSWORD}Zq7\n{PLANTED}end\n"
    caplog.set_level(logging.DEBUG, "fabric")

    connector.read("spine1", SimpleNamespace(get_config=lambda retrieve: {"running": config}))
    with pytest.raises(OSError, match=PASSWORD):
        connector.read("spine1", SimpleNamespace(get_config=raising(OSError(f"ops:{PASSWORD} was refused"))))

    assert "spine1 < hostname <removed>" in caplog.text
    assert "get_config failed: ops:<removed> was refused" in caplog.text
    assert "Zq7" not in caplog.text


def test_a_config_that_cannot_be_masked_is_left_out_and_fails_nothing(demo, monkeypatch):
    monkeypatch.setattr(connect, "masked_config", raising(ValueError(PASSWORD)))
    result = demo.run("plan", "-t", "acme", "--debug")

    assert (result.exit_code, "Zq7" in result.stderr) == (0, False)
    assert "masking it raised ValueError" in result.stderr


def test_a_worker_that_logs_to_a_stalled_reader_learns_of_a_signal():
    with signals.command(), signals.deferred(), ThreadPoolExecutor(1) as pool:
        assert not pool.submit(signals.process_is_stopping).result()
        signal.raise_signal(signal.SIGTERM)
        assert pool.submit(signals.process_is_stopping).result()
    assert not signals.process_is_stopping()


@pytest.mark.slow
def test_a_program_that_imports_fabric_gets_no_output(demo):
    program = (
        "import fabric, logging, sys; fabric.load(sys.argv[1])\n"
        "for name in 'fabric.api netmiko paramiko pyeapi napalm urllib3'.split(): logging.getLogger(name).error('!')"
    )
    done = subprocess.run([sys.executable, "-c", program, demo.root], capture_output=True, cwd=ROOT)

    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    "error",
    [
        KeyError("Zq7key"),
        ValueError("vlan 5 Zq7unknown\nZq7banner"),
        AttributeError(f"{PASSWORD} and password Zq7user"),
        EOFError(PASSWORD),
        BrokenPipeError(32, PASSWORD),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_unexpected_error_is_one_line_and_a_private_log(demo, process, monkeypatch, error):
    def load(_):
        local = PLANTED
        try:
            int(local)
        except ValueError as cause:
            raise error from cause

    monkeypatch.setenv("FABCTL_PASSWORD_LEAF1", PASSWORD)
    monkeypatch.setattr("fabric.intent.allocate.load", load)
    status, stderr = process(demo, "validate")

    path = Path(re.fullmatch(r"fabctl: unexpected error \(\w+\); the details are in (\S+)\n", stderr)[1])
    text = path.read_text()
    assert (status, stat.S_IMODE(path.stat().st_mode)) == (70, 0o600)
    assert "int(local)" in text and f"\n{type(error).__name__}: " in text
    assert "Zq7" not in text + stderr


def test_with_no_room_for_the_log_the_status_is_the_same(demo, process, monkeypatch):
    monkeypatch.setattr("fabric.intent.allocate.load", raising(KeyError()))
    monkeypatch.setattr(tempfile, "tempdir", str(demo.root / "missing"))
    status, stderr = process(demo, "validate")

    assert (status, stderr.count("\n"), "no log file could be written" in stderr) == (70, 1, True)


def timeless(metrics):
    return re.sub(r"(?m)^.*_seconds.*$", "", metrics)


@pytest.mark.parametrize("renderer", [terminal, junit], ids=["after the files", "in a file's renderer"])
def test_an_unexpected_error_leaves_no_verdict_in_a_report(demo, process, monkeypatch, tmp_path, renderer):
    metrics, cases = tmp_path / "report.prom", tmp_path / "report.xml"
    options = "--prometheus", metrics, "--junit", cases
    process(demo, "verify", *options)
    with_verdict = metrics.read_text()
    run("verify", "--no-such-option", *options)
    void = metrics.read_text()
    metrics.write_text(with_verdict)

    monkeypatch.setattr(renderer, "render", raising(KeyError()))
    assert process(demo, "verify", *options)[0] == 70

    if renderer is junit:
        assert not metrics.exists() and not cases.exists()
    else:
        assert timeless(metrics.read_text()) == timeless(void) != timeless(with_verdict)


@pytest.mark.parametrize("place", ["commit", "read-back", "kept"])
def test_the_same_command_finishes_a_push_that_an_error_ended(demo, process, monkeypatch, place):
    mark = Journal.mark

    def failing(journal, event, *rest):
        if event == place:
            raise KeyError(event)
        return mark(journal, event, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "mark", failing)
        if place == "read-back":
            patch.setattr(push, "judge", raising(KeyError()))
        assert process(demo, "push", "-t", "acme")[0] == 70

    status, stderr = process(demo, "push", "-t", "acme")
    assert (status, "HALF DONE" in stderr) == (0, True)
    assert demo.verify().verdict == "pass"
    assert not list(demo.root.glob(".fabctl/journal/*.open"))


@pytest.mark.slow
@pytest.mark.parametrize("example", ["evpn", "spectrum"])
def test_the_commands_of_other_platforms_are_traced_too(request, example):
    result = request.getfixturevalue(example).run("push", "--all", "--debug")

    assert (result.exit_code, "not shown" in result.stderr) == (0, False)
    assert re.search(r"> load_merge_candidate\n.* DEBUG \S+ > ", result.stderr)


@pytest.mark.slow
def test_a_push_over_eapi_shows_neither_the_login_nor_a_secret(demo, monkeypatch):
    plant(demo)
    monkeypatch.setenv("FABCTL_USERNAME", switches.USERNAME)
    monkeypatch.setenv("FABCTL_PASSWORD", switches.PASSWORD)
    switches.write_certificate(demo.root / "ca.pem")
    with contextlib.ExitStack() as stack:
        ports = {}
        for name, config in demo.switch_configs().items():
            switch = switches.Switch(name, config, [], False)
            ports[name] = stack.enter_context(switches.serve_eapi(switch, demo.root / "ca.pem"))
        switches.point_at(demo, ports, "{ca_file: ca.pem, timeout: 30}")
        result = demo.run("push", "-t", "acme", "--yes", "--debug")

    assert result.exit_code == 0
    for traced in ("leaf1 < read_live ok", "leaf1 < confirm_commit ok", "leaf1 < snmp-server community <removed>"):
        assert traced in result.stderr
    basic = base64.b64encode(f"{switches.USERNAME}:{switches.PASSWORD}".encode()).decode()
    for secret in ("Zq7", switches.PASSWORD, basic):
        assert secret not in result.output
