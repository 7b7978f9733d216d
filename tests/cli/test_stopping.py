"""Signals and dead output, with real processes. Each signal goes to a process that the test started."""

import errno
import fcntl
import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import fabric
from fabric.collect import signals
from fabric.deploy import journal
from tests.support.rig import Killed

PUSH = ("push", "--tenant", "acme", "--tenant", "globex")
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# fabctl, which says on one pipe when it begins each step, and waits for a byte on another.
STEPPED = """
import contextlib, os, signal, sys
from fabric.cli import console

report, wait, hangup = map(int, sys.argv[1:4])
del sys.argv[1:4]
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.Handlers(hangup))
shown = console.progress

@contextlib.contextmanager
def progress(label, count):
    os.write(report, label.encode() + b"\\n")
    os.read(wait, 1)
    with shown(label, count) as advance:
        yield advance

console.progress = progress
from fabric.cli.main import main
main()
"""
MAIN = "from fabric.cli.main import main; main()"


def stepped(site, words, at_step, output=subprocess.PIPE, hangup=signal.SIG_DFL):
    """Call `at_step(process, label)` before each step. Returns the exit status and all that was printed."""
    (labels, report), (wait, go_on) = os.pipe(), os.pipe()
    command = [sys.executable, "-c", STEPPED, str(report), str(wait), str(int(hangup)), "-i", site.root, *words]
    with subprocess.Popen(command, pass_fds=(report, wait), stdout=output, stderr=subprocess.STDOUT) as process:
        os.close(report)
        try:
            with open(labels) as steps:
                for label in steps:
                    at_step(process, label.strip())
                    os.write(go_on, b".")
            printed = process.stdout.read().decode() if process.stdout and not process.stdout.closed else ""
            return process.wait(60), printed
        finally:
            process.kill()
            os.close(wait)
            os.close(go_on)


def from_step(first, *numbers):
    """Send the signals at that step, and again at every later one."""
    sent = []

    def at_step(process, label):
        if sent or label == first:
            sent.append(label)
            for number in numbers:
                process.send_signal(number)

    return at_step


def last_status(site):
    assert journal.unfinished(site.root) == []
    return journal.history(site.root)[-1].status


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "number"),
    [
        ("Stage 2, committing", signal.SIGTERM),
        pytest.param("Stage 1, confirming", signal.SIGHUP, marks=pytest.mark.slow),
        pytest.param("Stage 2, loading", signal.SIGINT, marks=pytest.mark.slow),
    ],
)
def test_a_signal_undoes_a_push_and_more_of_them_do_not_stop_the_undoing(moving, step, number):
    before = moving.configs()

    status, printed = stepped(moving, PUSH, from_step(step, number))

    assert (status, last_status(moving), moving.configs()) == (1, "undone", before)
    assert ("UNDONE" in printed, printed.count("Stopping"), "Traceback" in printed) == (True, 1, False)


@pytest.mark.slow
def test_a_signal_before_anything_is_sent_just_ends_the_push(moving):
    before, changes = moving.configs(), len(journal.history(moving.root))

    status, printed = stepped(moving, PUSH, lambda process, _: process.terminate())

    assert (status, "Aborted" in printed) == (1, True)
    assert (moving.configs(), len(journal.history(moving.root))) == (before, changes)


@pytest.mark.slow
def test_a_push_that_is_being_confirmed_for_the_last_time_finishes(moving):
    status, printed = stepped(moving, PUSH, from_step("Stage 2, confirming", *SIGNALS))

    assert (status, "PUSHED" in printed, last_status(moving), moving.verify().verdict) == (0, True, "pushed", "pass")


@pytest.mark.slow
def test_under_nohup_a_hangup_is_ignored(moving):
    status, _ = stepped(moving, PUSH, from_step("Stage 1, loading", signal.SIGHUP), hangup=signal.SIG_IGN)

    assert (status, last_status(moving)) == (0, "pushed")


@pytest.mark.slow
def test_a_push_whose_reader_goes_away_finishes(moving):
    def at_step(process, label):
        if label == "Stage 1, committing":
            process.stdout.close()

    assert (stepped(moving, PUSH, at_step)[0], last_status(moving)) == (0, "pushed")


@pytest.mark.slow
def test_a_lost_terminal_does_not_stop_the_undoing(moving):
    before, (master, terminal) = moving.configs(), pty.openpty()

    def at_step(process, label):
        if label == "Stage 2, committing":
            os.close(master)
            process.send_signal(signal.SIGHUP)

    status, _ = stepped(moving, PUSH, at_step, output=terminal)
    os.close(terminal)

    assert (status, last_status(moving), moving.configs()) == (1, "undone", before)


@pytest.mark.slow
def test_a_reader_that_has_stalled_does_not_hold_up_the_undoing(moving):
    before, (unread, output) = moving.configs(), os.pipe()

    def at_step(process, label):
        if label == "Stage 2, committing":
            os.read(unread, 2**20)
            os.write(output, bytes(fcntl.fcntl(output, fcntl.F_GETPIPE_SZ)))
            process.terminate()

    status, _ = stepped(moving, PUSH, at_step, output=output)
    os.close(unread)
    os.close(output)

    assert (status, last_status(moving), moving.configs()) == (1, "undone", before)


@pytest.mark.slow
def test_a_rollback_runs_to_its_end(moving):
    before = moving.configs()

    @contextmanager
    def progress(label, count):
        if label == "Stage 2, confirming":
            raise Killed
        yield lambda: None

    with pytest.raises(Killed):
        fabric.push(moving.plan("acme", "globex"), progress=progress)

    status, _ = stepped(moving, ["rollback"], from_step("Stage 2, undoing", *SIGNALS))

    assert (status, last_status(moving), moving.configs()) == (0, "undone", before)


@pytest.mark.slow
def test_a_quarantine_runs_to_its_end_and_a_stopped_lift_leaves_it_in_force(cloud):
    status, _ = stepped(cloud, ["quarantine", "gpu01"], from_step("Cutting off", *SIGNALS))
    assert (status, last_status(cloud)) == (0, "cut off")
    cut_off = cloud.configs()

    status, _ = stepped(cloud, ["quarantine", "--lift", "gpu01"], from_step("Stage 2, committing", signal.SIGTERM))

    assert (status, cloud.configs(), journal.unfinished(cloud.root)) == (1, cut_off, [])
    assert list(cloud.load().lock.quarantined) == ["gpu01"]


@pytest.mark.slow
def test_a_program_gets_its_signal_once_the_push_is_undone(moving):
    before, seen = moving.configs(), []

    @contextmanager
    def progress(label, count):
        if label == "Stage 2, loading":
            signal.raise_signal(signal.SIGTERM)
        yield lambda: None

    earlier = signal.signal(signal.SIGTERM, lambda *_: seen.append(last_status(moving)))
    try:
        outcome = fabric.push(moving.plan("acme", "globex"), progress=progress)
    finally:
        signal.signal(signal.SIGTERM, earlier)

    assert (outcome.status, seen, moving.configs(), signals.requested()) == ("undone", ["undone"], before, False)


def with_stdout(site, kind, *words):
    """Run fabctl with a stdout that is closed, a pipe with no reader, or a full disk."""
    command = [sys.executable, "-c", MAIN, "-i", site.root, *words]
    if kind == "closed":
        command = ["sh", "-c", 'exec "$@" >&- <&-', "sh", *command]
    unread, pipe = os.pipe()
    os.close(unread)
    with open(pipe, "w") as broken, open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full if kind == "full" else broken, stderr=subprocess.PIPE, text=True)
    assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr
    assert (os.strerror(errno.ENOSPC) in done.stderr) == (kind == "full")
    return done.returncode


READING = ["verify", "verify --junit -", "addresses", "show --json", "plan", "history", "validate", "--help"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["closed", "no reader", "full"])
@pytest.mark.parametrize("words", READING)
def test_dead_output_never_turns_a_pass_into_a_failure(cloud, kind, words):
    assert with_stdout(cloud, kind, *words.split()) == (2 if kind == "full" else 0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["closed", "no reader", "full"])
def test_dead_output_changes_neither_a_failure_nor_a_push(demo, kind):
    assert with_stdout(demo, kind, "verify") == 1
    assert (with_stdout(demo, kind, "push", "--all"), last_status(demo)) == (0, "pushed")
