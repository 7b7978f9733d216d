"""The NVUE driver against a stand-in for `nv`, in a local shell. tests/lab/test_nvue.py goes through sshd."""

import subprocess

import pytest
from napalm.base.exceptions import CommandErrorException, CommitError, MergeConfigException

import fabric
from fabric.platforms.common import shell
from tests.support.cumulus_box import Box
from tests.support.site import rules

CHANGE = "nv set vrf red"
# All that `CHANGE` needs of a twin, without starting Python.
APPENDS = """#!/bin/sh
cp applied/config applied/*.* "revisions/$1"; tr -d "'" <pending >>"revisions/$1/config"
"""
FRR_FAILED = "Unable to reload-or-restart services (frr):\n  Job for frr.service failed.\n"
NO_ROOM = "error: hw sync failed (sync_acl hardware installation failed) Rolling back .. failed.\n"
OVERWRITES = """Warning: The following files have been changed since the last save, and they WILL be overwritten.
\t- /etc/frr/frr.conf
"""
RESTARTS = """Warning: The frr service will need to be restarted because the list of router services has changed.  \
This will disrupt traffic for any existing routing protocols.
"""


@pytest.fixture
def box_of(spectrum, monkeypatch, request):
    class LocalShell(shell.RootShell):
        def __init__(self, arguments, sudo):
            self._environment = {"PATH": f"{boxes[0].tools}:/usr/bin:/bin"}

        def run(self, script, seconds=None):
            done = subprocess.run(
                ["sh", "-ec", script], env=self._environment, input="", capture_output=True, text=True
            )
            if done.returncode:
                raise CommandErrorException(done.stderr)
            return done.stdout

        def close(self):
            pass

    def box_of(name):
        boxes.append(Box(spectrum, name))
        if not request.node.get_closest_marker("slow"):
            boxes[0].put("twin", APPENDS)
        boxes[0].reach_by("{username: root}")
        return boxes[0]

    boxes = []
    monkeypatch.setenv("FABCTL_PASSWORD", "unused")
    monkeypatch.setattr(shell, "RootShell", LocalShell)
    return box_of


@pytest.fixture
def switch(box_of):
    return box_of("rail1")


def commit(driver):
    driver.load_merge_candidate(config=CHANGE)
    driver.commit_config(revert_in=600)


def test_under_the_timer_the_new_revision_is_read_and_afterwards_the_old(switch):
    with switch.session() as driver:
        commit(driver)
        assert CHANGE not in switch.get("applied/config")
        assert CHANGE in driver.get_config()["running"]

        switch.put("due", "0")

        assert CHANGE not in driver.get_config()["running"]
        with pytest.raises(CommitError, match="was not kept"):
            driver.confirm_commit()


def test_states_on_the_way_are_waited_out(switch):
    switch.put("faults/slow")
    with switch.session() as driver:
        commit(driver)
        driver.confirm_commit()

    assert CHANGE in switch.get("startup/config")


@pytest.mark.parametrize(("state", "waits"), [("reloading", True), ("ignore_fail", True), ("apply_fail", False)])
def test_someone_elses_apply_is_a_commit_that_waits(switch, state, waits):
    switch.put("revisions/7/state", state)
    with switch.session() as driver:
        assert driver.has_pending_commit() == waits


@pytest.mark.parametrize(
    ("faults", "said"),
    [
        ({"reload": FRR_FAILED}, "frr.service failed"),
        ({"reload": NO_ROOM, "warning": OVERWRITES}, "hw sync failed"),
        ({"error": "error: vlan10: bridge br_default does not exist\n"}, "does not exist"),
        ({"warning": OVERWRITES + RESTARTS}, "will disrupt traffic"),
        ({"invalid": ""}, "Invalid config"),
        ({"refusal": "vrf red"}, "not one of"),
    ],
)
def test_an_apply_that_fails_or_would_disrupt_is_not_kept(switch, faults, said):
    for name, text in faults.items():
        switch.put(f"faults/{name}", text)
    with switch.session() as driver:
        with pytest.raises(CommitError, match=said):
            commit(driver)

        assert not driver.has_pending_commit()
    assert CHANGE not in switch.get("running/config") + switch.get("pending")


def test_files_that_were_edited_by_hand_are_overwritten(switch):
    switch.put("faults/warning", OVERWRITES)
    with switch.session() as driver:
        commit(driver)

        assert CHANGE in switch.get("running/config")


def test_a_release_with_no_revisions_is_read_and_not_changed(switch):
    switch.put("faults/no_revisions")
    with switch.session() as driver, pytest.raises(CommandErrorException, match="Invalid Command"):
        driver.has_pending_commit()
    switch.put("release", "5.4.0")

    with switch.session() as driver:
        assert not driver.has_pending_commit()
        assert "nv set router bgp" in driver.get_config()["running"]
        with pytest.raises(MergeConfigException, match=r"needs Cumulus Linux 5\.5"):
            commit(driver)


@pytest.mark.slow
def test_a_dpus_offload_is_restarted_after_an_apply_and_after_its_rollback(box_of):
    dpu = box_of("gpu04-dpu")
    with dpu.session() as driver:
        commit(driver)
        driver.rollback()
        assert dpu.get("restarts").split() == ["revisions/2", "revisions/1"]

        dpu.put("nl2doca", "FATAL")

        with pytest.raises(CommitError, match="spawn error"):
            commit(driver)
    assert CHANGE not in dpu.get("running/config")


@pytest.mark.slow
def test_a_push_with_gateways_and_groups_passes(spectrum, box_of):
    switch = box_of("front1")

    spectrum.push()

    assert "acl" in switch.get("startup/config")
    assert spectrum.verify().findings == []
    switch.put("running/iptables.txt")
    assert rules(spectrum.verify()) == {"uninstalled-acl"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("faults", "status"),
    [
        ({"reload": FRR_FAILED}, "undone"),
        ({"stale": "frr.conf"}, "undone"),
        ({"unsaved": ""}, "undone"),
        # No source says that NVUE takes back what it loaded before the failure.
        ({"reload": NO_ROOM, "half_loaded": ""}, "stuck"),
    ],
)
def test_a_push_that_a_switch_does_not_run_is_no_pass(spectrum, switch, faults, status):
    before = switch.get("running/frr.conf")
    for name, text in faults.items():
        switch.put(f"faults/{name}", text)

    outcome = fabric.push(spectrum.plan("acme"))

    assert outcome.status == status
    assert (switch.get("running/frr.conf") == before) == (status == "undone")
