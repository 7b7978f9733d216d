"""Checkouts that share a PostgreSQL share the push lock and the journal."""

import json
import shutil
from contextlib import contextmanager

import pytest
from sqlalchemy import text

import fabric
from fabric.collect.parallel import silent
from fabric.deploy import journal
from fabric.store import database
from tests.support.site import Site


class Killed(BaseException):
    pass


def second_checkout(site, folder):
    """It has the same files and talks to the same twins, and has no journal."""
    other = Site(shutil.copytree(site.root, folder, ignore=shutil.ignore_patterns(".fabctl")))
    (other.root / ".fabctl").mkdir()
    (other.root / ".fabctl/twins").symlink_to(site.root / ".fabctl/twins")
    return other


def push_until(site, step, action):
    @contextmanager
    def progress(label, count):
        if label == step:
            action()
        with silent(label, count) as advance:
            yield advance

    return fabric.push(site.plan("acme"), progress=progress)


def kill():
    raise Killed


def changes(site):
    return [
        (change["number"], change["status"]) for change in json.loads(site.run("history", "--json").stdout)["changes"]
    ]


def test_a_push_keeps_another_machines_out(cloud, postgres, tmp_path):
    other = second_checkout(cloud, tmp_path / "other")
    changes(cloud)

    with journal.alone(cloud.root):
        refused = other.run("quarantine", "gpu01")

    assert (refused.exit_code, "another push runs on this fabric" in refused.stderr) == (2, True)
    assert other.run("quarantine", "gpu01").exit_code == 0
    assert changes(cloud)[-1][1] == "cut off"


def test_a_journal_that_was_a_file_is_undone_from_another_machine(demo, tmp_path, request):
    before = demo.configs()
    with pytest.raises(Killed):
        push_until(demo, "Stage 2, confirming", kill)
    other = second_checkout(demo, tmp_path / "other")
    request.getfixturevalue("postgres")

    assert changes(demo) == changes(other) == [(1, "half done")]
    assert "HALF DONE" in other.run("show").stderr
    assert other.run("rollback").exit_code == 0

    assert (demo.configs(), changes(demo)) == (before, [(1, "undone")])


def test_a_push_that_loses_the_lock_takes_no_further_step(demo, postgres):
    before = demo.configs()

    def end_its_connection():
        ours = "SELECT oid FROM pg_database WHERE datname = current_database()"
        holders = (
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory' AND database = ({ours})"
        )
        with database.shared(postgres).read() as connection:
            assert connection.scalars(text(holders)).all() == [True]

    outcome = push_until(demo, "Stage 2, loading", end_its_connection)

    assert (outcome.status, demo.configs()) == ("stuck", before)
    assert demo.run("push", "--tenant", "acme").exit_code == 0
    assert changes(demo) == [(1, "pushed")]
