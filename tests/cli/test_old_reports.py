"""An old pass does not outlive a run that was killed, or that could not write."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.report.test_reports import verdicts
from tests.support.reports import FORMATS, crowd, texts, to_files
from tests.support.site import ROOT, run

MAIN = "from fabric.cli.main import main; main()"


@pytest.fixture
def configs(tmp_path):
    """They passed, as the reports say, and now they leak."""
    assert run("audit", crowd(tmp_path / "configs", 2), *to_files(tmp_path)).exit_code == 0
    return crowd(tmp_path / "configs", 2, lambda _: 1)


def audit_after(preparation, configs):
    command = [sys.executable, "-B", "-c", f"{preparation}; {MAIN}", "audit", configs, *to_files(configs.parent)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.slow
def test_a_run_that_is_killed(configs, tmp_path):
    done = audit_after("import fabric, os; fabric.audit = lambda *_, **__: os.kill(os.getpid(), 9)", configs)

    assert (done.returncode, verdicts(tmp_path)) == (-signal.SIGKILL, {"error"})


@pytest.mark.slow
def test_a_full_disk(configs, tmp_path):
    done = audit_after("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))", configs)

    assert (done.returncode, done.stdout[:4], done.stderr.count("cannot write")) == (2, "FAIL", len(FORMATS))
    assert os.listdir(tmp_path) == ["configs"]


def refuse(*_, **__):
    raise PermissionError(13, "Permission denied")


@pytest.mark.parametrize("more", [[], ["--no-such-option"], ["--tenant", "nobody"]], ids=str)
def test_a_folder_that_is_read_only(configs, tmp_path, monkeypatch, more):
    monkeypatch.setattr("tempfile.mkstemp", refuse)
    monkeypatch.setattr(Path, "unlink", refuse)

    result = run("audit", configs, *to_files(tmp_path), *more)

    assert (result.exit_code, set(texts(tmp_path).values())) == (2, {""})


def test_a_report_that_cannot_be_touched_is_called_stale(configs, tmp_path, monkeypatch):
    for name in ("tempfile.mkstemp", "pathlib.Path.unlink", "os.truncate"):
        monkeypatch.setattr(name, refuse)

    result = run("audit", configs, *to_files(tmp_path))

    assert (result.exit_code, result.stderr.count("the verdict of an earlier run")) == (2, len(FORMATS))


def test_a_report_keeps_its_rights(configs, tmp_path):
    (tmp_path / FORMATS["html"]).chmod(0o600)

    assert (run("audit", configs, *to_files(tmp_path)).exit_code, verdicts(tmp_path)) == (1, {"fail"})
    assert (tmp_path / FORMATS["html"]).stat().st_mode & 0o777 == 0o600
