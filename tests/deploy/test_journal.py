"""Saved plans, the journal, and what follows a process that is killed."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

import fabric
from fabric.intent import lock
from fabric.platforms.common.twin import TwinDriver
from tests.support.intents import random_site, reshuffle
from tests.support.rig import Killed
from tests.support.site import ROOT, unmarked

BOTH = ("--tenant", "acme", "--tenant", "globex")
KILLED_AT = """
import contextlib, os, signal, sys, fabric

@contextlib.contextmanager
def progress(label, count):
    if label == sys.argv[2]:
        os.kill(os.getpid(), signal.SIGKILL)
    yield lambda: None

fabric.push(fabric.plan(fabric.load(sys.argv[1]), ["acme", "globex"]), progress=progress)
"""


@contextmanager
def killed_at(label):
    """In this process: sessions are not closed, so timers run on."""

    @contextmanager
    def progress(now, count):
        if now == label:
            raise Killed
        yield lambda: None

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(TwinDriver, "close", lambda self: None)
        patch.setattr("fabric.cli.change.progress", progress)
        yield progress
        pytest.fail("it was not killed")


def kill(site, label, *tenants):
    with killed_at(label) as progress:
        fabric.push(site.plan(*tenants), progress=progress)


@pytest.mark.slow
def test_after_kill_9_every_command_says_what_is_half_done_and_the_same_push_finishes(moving):
    child = subprocess.run([sys.executable, "-c", KILLED_AT, moving.root, "Stage 2, confirming"], cwd=ROOT, check=False)
    assert child.returncode == -signal.SIGKILL

    assert "leaf1, nvl1 and sm1: may have stage 2" in moving.run("validate").stderr
    verdict = moving.run("verify")
    assert (verdict.exit_code, "waits for its confirmation" in verdict.stdout) == (3, True)
    other = moving.run("push", "--tenant", "initech")
    assert (other.exit_code, "A push for acme and globex is half done" in other.stdout) == (1, True)
    assert moving.run("sanitised", "gpu04", "--memory").exit_code == 2

    assert moving.run("push", *BOTH).exit_code == 0
    result = moving.run("verify")
    assert (result.exit_code, "HALF DONE" in result.stderr) == (0, False)
    assert "went on with a push" in moving.run("history").stdout


@pytest.mark.parametrize(
    "label", ["Stage 1, committing", "Stage 1, confirming", "Stage 2, loading", "Stage 2, confirming"]
)
def test_rollback_brings_back_the_configs_and_the_lock(moving, label):
    before, locked = moving.switch_configs(), moving.read(lock.FILE)
    kill(moving, label, "acme", "globex")
    moving.edit("tenants/acme.yaml", "gpu[01-03]", "gpu[01-04]")
    moving.edit("tenants/globex.yaml", "gpu[04-07]", "gpu[05-07]")

    result = moving.run("rollback")

    assert (result.exit_code, result.stdout[:6]) == (0, "UNDONE")
    assert (moving.switch_configs(), moving.read(lock.FILE)) == (before, locked)
    assert moving.verify().findings == []
    assert moving.run("rollback").exit_code == 2


@pytest.mark.slow
@pytest.mark.parametrize("device", ["leaf1", "leaf3"])
def test_rollback_stops_at_a_device_that_changed_since(moving, device):
    kill(moving, "Stage 2, loading", "acme", "globex")
    moving.configure(device, "vlan 77")

    result = moving.run("rollback")

    assert (result.exit_code, result.stdout.split()[0], "changed" in result.stdout) == (1, "REFUSED", True)
    assert "vlan 77" in moving.configs()[device]
    assert moving.run("push", *BOTH).exit_code == 0
    assert moving.verify().findings == []


@pytest.mark.slow
def test_quarantine_goes_through_a_half_done_push_and_bars_its_rollback(moving):
    kill(moving, "Stage 2, confirming", "acme", "globex")

    assert moving.run("quarantine", "gpu04").exit_code == 0

    assert "went into quarantine since" in moving.run("rollback").stdout
    assert moving.run("push", *BOTH).exit_code == 0
    assert "interface Ethernet5\n   shutdown" in moving.configs()["leaf1"]
    assert moving.verify().verdict == "pass"


@pytest.mark.slow
def test_a_second_attempt_that_fails_undoes_only_itself(moving, monkeypatch):
    kill(moving, "Stage 2, loading", "acme", "globex")
    moving.run("quarantine", "gpu04")
    moving.edit("tenants/globex.yaml", "gpu[04-07]", "gpu[04-07,10]")
    before = moving.switch_configs()
    monkeypatch.setattr(TwinDriver, "confirm_commit", lambda self: 1 / 0)

    result = moving.run("push", *BOTH)

    assert (result.exit_code, "STUCK" in result.stdout, moving.switch_configs()) == (1, True, before)
    monkeypatch.undo()
    assert (moving.run("push", *BOTH).exit_code, moving.verify().verdict) == (0, "pass")


def test_rollback_sees_what_changed_before_a_second_attempt(moving):
    kill(moving, "Stage 2, loading", "acme", "globex")
    moving.configure("leaf1", "vlan 77")
    kill(moving, "Stage 2, confirming", "acme", "globex")
    fabric.recover(moving.load())

    assert "leaf1 changed since" in moving.run("rollback").stdout


@pytest.mark.parametrize(("label", "used"), [("Stage 2, loading", False), ("Stage 2, confirming", True)])
def test_a_record_is_used_up_once_the_host_may_have_been_connected(cloud, label, used):
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    cloud.push("acme")
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[04-07,10]")
    kill(cloud, label, "globex")

    assert ("any other tenant: gpu04 and gpu10." in cloud.run("rollback").stdout) == used

    assert cloud.load().unsanitised == {}
    cloud.edit("tenants/globex.yaml", "gpu[04-07,10]", "gpu[05-07]")
    cloud.write("tenants/new.yaml", "hosts: [gpu04, gpu10]\n")
    assert sorted(cloud.load().unsanitised) == ["gpu04", "gpu10"] * used


@pytest.mark.slow
def test_a_host_that_was_never_given_goes_back_with_the_old_files(moving):
    kill(moving, "Stage 1, loading", "acme", "globex")
    moving.edit("tenants/acme.yaml", "gpu[01-03]", "gpu[01-04]")
    moving.edit("tenants/globex.yaml", "gpu[04-07]", "gpu[05-07]")

    assert (moving.run("push", *BOTH).exit_code, moving.verify().findings) == (0, [])


@pytest.mark.slow
def test_a_removal_that_was_killed_is_taken_back_with_the_file(cloud):
    text = cloud.read("tenants/acme.yaml")
    (cloud.root / "tenants/acme.yaml").unlink()
    kill(cloud, "Stage 1, confirming", "acme")
    cloud.write("tenants/acme.yaml", text)

    assert (cloud.run("push", "--tenant", "acme").exit_code, cloud.verify().findings) == (0, [])


def test_a_quarantine_that_is_run_again_bars_a_rollback_too(moving):
    moving.run("quarantine", "gpu01")
    kill(moving, "Stage 1, confirming", "acme", "globex")
    moving.run("quarantine", "gpu01")

    assert "gpu01 went into quarantine since" in moving.run("rollback").stdout


@pytest.mark.slow
def test_rollback_needs_no_tenants_file(moving):
    before = moving.switch_configs()
    kill(moving, "Stage 2, confirming", "acme", "globex")
    text = moving.read("tenants/acme.yaml")
    moving.write("tenants/acme.yaml", "hots: [")

    assert moving.run("rollback").exit_code == 0

    moving.write("tenants/acme.yaml", text)
    assert moving.switch_configs() == before


@pytest.mark.slow
def test_a_saved_plan_that_is_finished_later_mends_nothing_unreviewed(moving):
    file = moving.root / "plan.json"
    moving.run("plan", *BOTH, "--out", file)
    with killed_at("Stage 2, loading"):
        moving.run("push", "--plan", file)
    moving.configure("leaf1", "interface Ethernet2", "shutdown")

    assert "leaf1 changed since the plan was saved" in moving.run("push", "--plan", file).stdout


def test_a_commit_that_another_clone_left_blocks_a_push(moving):
    """Else its timer would put the host back into acme after globex has got it."""
    kill(moving, "Stage 1, confirming", "acme", "globex")
    for path in (moving.root / ".fabctl/journal").iterdir():
        path.unlink()

    result = moving.run("push", *BOTH)

    assert (result.exit_code, "waits for its confirmation" in result.stdout) == (1, True)


@pytest.mark.slow
def test_no_secret_reaches_the_journal_a_plan_or_the_history(cloud):
    session = [
        "router bgp 65101",
        "vrf acme",
        "neighbor 10.128.0.1 remote-as 1",
        "neighbor 10.128.0.1 password 7 hunter2",
    ]
    cloud.configure(
        "leaf1", "username admin secret sha512 hunter3", *session, "address-family ipv4", "neighbor 10.128.0.1 activate"
    )
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-04,10]")
    shown = cloud.run("plan", "--tenant", "acme", "--out", cloud.root / "plan.json").stdout
    kill(cloud, "Stage 2, loading", "acme")

    files = [cloud.root / "plan.json", *(cloud.root / ".fabctl/journal").iterdir()]
    assert "no neighbor 10.128.0.1" in shown
    assert not [text for text in (shown, *(path.read_text() for path in files)) if "hunter" in text]
    result = cloud.run("rollback")
    assert (result.exit_code, "The journal keeps no secrets, so leaf1 lacks" in result.stdout) == (1, True)
    assert all(line in cloud.configs()["leaf1"] for line in ("neighbor 10.128.0.1 remote-as 1", "hunter3"))


@pytest.mark.slow
def test_history_shows_who_changed_what(demo, monkeypatch):
    assert "No change" in demo.run("history").stdout
    monkeypatch.setenv("FABCTL_OPERATOR", "pipeline\x1b[2J")
    demo.push("acme")
    demo.push("acme")
    demo.run("quarantine", "gpu05", "--reason", "scanning")

    changes = json.loads(demo.run("history", "--json").stdout)["changes"]

    assert [(x["action"], x["tenants"], x["status"]) for x in changes] == [
        ("push", ["acme"], "pushed"),
        ("quarantine", ["globex"], "cut off"),
    ]
    assert (changes[0]["runs"][0]["by"], changes[1]["devices"]) == ("pipeline\x1b[2J", ["leaf2", "nvl1", "sm1"])
    one = demo.run("history", "1").stdout
    assert ("vrf instance acme" in one, "\x1b" in one) == (True, False)
    assert "acme" not in demo.run("history", "--tenant", "globex").stdout
    assert demo.run("history", "9").exit_code == 2


@pytest.mark.parametrize(
    ("suffix", "text"),
    [("jsonl", "[]\n"), ("jsonl", '{"format": 2}\n'), ("jsonl", ""), ("open", '{"format": 1}'), ("open", "x")],
)
def test_a_damaged_journal_is_an_error_and_changes_nothing(moving, suffix, text):
    kill(moving, "Stage 2, loading", "acme", "globex")
    before = moving.configs()
    max((moving.root / ".fabctl/journal").glob(f"*.{suffix}")).write_text(text)

    results = [moving.run("rollback"), moving.run("push", *BOTH)]

    assert [(x.exit_code, "fix:" in x.stderr) for x in results] == [(2, True)] * 2
    assert moving.configs() == before


@pytest.mark.slow
def test_a_saved_plan_is_applied_and_finished_after_a_kill(moving):
    file = moving.root / "plan.json"
    assert moving.run("plan", *BOTH, "--out", file).exit_code == 0
    moving.append("tenants/acme.yaml", "# a comment changes nothing\n")
    moving.configure("leaf1", "ntp server 192.0.2.1")
    with killed_at("Stage 2, confirming"):
        moving.run("push", "--plan", file)

    assert moving.run("push", "--plan", file).exit_code == 0

    saved, sent = json.loads(file.read_text()), json.loads(moving.run("history", "--json").stdout)["changes"][-1]
    for stage, key in enumerate(("take_away", "give"), 1):
        commands = {x["device"]: x["lines"] for x in sent["commands"] if x["stage"] == stage}
        assert commands.keys() == saved[key].keys()
        for device, lines in commands.items():
            assert unmarked("\n".join(lines) + "\n") == unmarked("\n".join(saved[key][device]) + "\n")
    assert moving.verify().findings == []
    assert moving.run("push", "--plan", file).exit_code == 1


STALE = {
    "spine1 changed since": lambda site: site.configure("spine1", "vlan 77"),
    "The intent, the cabling or the lock changed": lambda site: site.edit("tenants/globex.yaml", "04-07", "04-07,10"),
    "does not have the commands for leaf1": lambda site: site.edit("plan.json", '"   no shutdown"', '"reload"'),
    "does not have the effects": lambda site: site.edit("plan.json", "moved to globex", "nothing much"),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", STALE)
def test_a_saved_plan_is_applied_exactly_or_not_at_all(moving, cause):
    moving.run("plan", *BOTH, "--out", moving.root / "plan.json")
    STALE[cause](moving)
    before = moving.configs()

    result = moving.run("push", "--plan", moving.root / "plan.json")

    assert (result.exit_code, cause in result.stdout, moving.configs()) == (1, True, before)


def test_a_file_that_is_no_plan_is_neither_pushed_nor_overwritten(demo):
    file = demo.root / "fabric.yaml"
    text = file.read_text()

    assert [demo.run(*words, file).exit_code for words in (("push", "--plan"), ("plan", "--out"))] == [2, 2]
    assert file.read_text() == text


def test_a_device_that_need_not_change_stops_a_push_too(demo):
    plan = demo.plan("acme")
    demo.configure("spine2", "vlan 77")

    outcome = fabric.push(plan)

    assert (outcome.status, "spine2" in outcome.reasons[0].cause) == ("refused", True)


SAVING = """
import sys, fabric
from fabric.deploy import saved
for root in sys.argv[1:]:
    print(saved.of(fabric.plan(fabric.load(root))).model_dump_json())
"""


@pytest.mark.slow
def test_a_plan_is_the_same_in_every_process(tmp_path):
    roots = [tmp_path / name for name in ("eos", "linux", "nvue", "nxos")]
    for root in roots:
        chance, site, hosts, services = random_site(1, root, root.name)
        site.push()
        reshuffle(chance, site, hosts, services)
        site.sanitise()

    one, other = (
        subprocess.check_output([sys.executable, "-c", SAVING, *roots], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )

    assert one == other
    assert all(json.loads(line)["take_away"] for line in one.splitlines())
