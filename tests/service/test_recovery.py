"""A job that is cut off before each of its writes in turn, and taken up by another server."""

import gc
import os
import shutil
from contextlib import suppress

import pytest

from fabric.deploy import journal
from fabric.deploy.journal import Journal
from fabric.service import git
from fabric.store import jobs
from tests.support import sweeps
from tests.support.served import Served
from tests.support.site import Site


class Killed(BaseException):
    pass


def run_until_write(served, number):
    """Return how many writes were tried. Once the process counts as dead, every write fails."""
    tried, unlink = 0, os.unlink

    def counted(write):
        def dying(*given, **named):
            nonlocal tried
            # How often progress is written depends on the clock.
            tried += named.keys() != {"progress"}
            if tried > number:
                raise Killed
            return write(*given, **named)

        return dying

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in ((os, "replace"), (Journal, "add"), (git, "commit"), (jobs, "change"), (jobs, "save_plan")):
            patch.setattr(owner, name, counted(getattr(owner, name)))
        # A dead process removes no scratch file.
        patch.setattr(os, "unlink", lambda *given, **named: tried > number or unlink(*given, **named))
        with suppress(Killed):
            served.worker.drain()
        # A driver that is collected later would still write to its twin.
        gc.collect()
    return tried if tried <= number else None


def ready(folder, method, approval):
    from benchmarks.served import small_fabric

    served = Served(Site(small_fabric(folder, 2)))
    if method == "DELETE":
        served.job("PUT", "tenants/acme", json={"hosts": "gpu1"})
    job = served.call(method, "tenants/acme", json={"hosts": "gpu1"}, params={"approval": approval}).json()
    if approval:
        served.worker.drain()
        served.call("POST", f"plans/{job['id']}/approve", served.token("operator"))
    served.store.engine.dispose()
    return job["id"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Exception ignored in.*NetworkDriver.__del__")
@pytest.mark.parametrize("approval", [False, True])
@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_a_job_ends_in_the_old_state_or_the_new(tmp_path, method, approval):
    number = ready(tmp_path / "start", method, approval)

    def copy(name):
        return Served(Site(shutil.copytree(tmp_path / "start", tmp_path / name)))

    whole = copy("whole")
    old = whole.site.configs()
    writes = run_until_write(whole, 1000)
    new = whole.site.configs()
    assert old != new
    for point in sweeps.sample(range(writes), 2, f"{method}{approval}"):
        killed = copy(str(point))
        assert run_until_write(killed, point) is None
        served = Served(killed.site)

        served.worker.drain()

        job = served.get(f"jobs/{number}")
        assert (job["state"], served.site.configs()) in (("done", new), ("undone", old)), (point, job["reasons"])
        assert (served.git("status", "--porcelain"), journal.unfinished(served.site.root)) == ("", []), point
        assert served.site.verify().verdict == served.get("verdict")["verdict"] == "pass", point
