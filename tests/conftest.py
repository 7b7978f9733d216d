import gc
import os
import shutil
import zlib
from dataclasses import replace

import pytest

from fabric.platforms.common import size_limits
from tests.support import remembering, sweeps
from tests.support.site import ROOT, Site

# The tests make millions of small facts and few cycles.
gc.set_threshold(100_000, 20, 100)


def pytest_addoption(parser):
    parser.addoption("--all-mutants", action="store_true", help="Try every mutant, and not a sample of them.")
    parser.addoption("--whole-sweeps", action="store_true", help="Run all of every other sweep, and not a sample.")
    parser.addoption("--one-in", type=int, default=1, help="Of a test with many cases, run only one in this many.")
    parser.addoption("--sample-seed", default="", help="Draws another such sample.")
    parser.addoption("--cover-one-in", type=int, default=1, help="With --cov, trace only one test in this many.")


def pytest_configure(config):
    sweeps.whole = config.getoption("--whole-sweeps")
    remembering.install()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    # A test that is traced takes nearly three times as long.
    for item in items:
        if zlib.crc32(item.nodeid.encode()) % config.getoption("--cover-one-in"):
            item.add_marker("no_cover")
    if not sweeps.whole:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("whole_sweep")])
        items[:] = [item for item in items if not item.get_closest_marker("whole_sweep")]
    left_out = sweeps.left_out(items, config.getoption("--one-in"), config.getoption("--sample-seed"))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    # What has been imported and collected stays to the end, so the garbage collector need not look at it again.
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _no_waiting_for_the_disk():
    """No test outlives a power cut. The tests of a full disk put an `fsync` of their own in place."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda handle: None)
        yield


@pytest.fixture(autouse=True)
def _fresh_answers_under_patches(request):
    """A patch may change what a platform answers. `parse_once` says that this test's patches do not."""
    remembering.enabled = "monkeypatch" not in request.fixturenames or "parse_once" in request.fixturenames
    yield
    remembering.enabled = True


@pytest.fixture(autouse=True)
def _own_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("FABCTL_") or name == "SSH_AUTH_SOCK"]:
            patch.delenv(name)
        yield


def require(present, reason):
    """Skip where a user lacks something. In CI, where it must be there, fail."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def need():
    return require


@pytest.fixture
def parse_once(monkeypatch):
    """For tests that read the same few configs again and again."""
    parse, known = size_limits.parse, {}

    def remembering(platform, parser, name, file, capture):
        key = platform, name, file, capture.config, capture.modelled, *capture.show.items()
        if key not in known:
            known[key] = parse(platform, parser, name, file, capture)
        return replace(known[key], facts=dict(known[key].facts), gaps=list(known[key].gaps))

    monkeypatch.setattr(size_limits, "parse", remembering)


@pytest.fixture
def shared(need):
    folder = ROOT.parent / "shared"
    need((folder / "cases").is_dir(), "the shared cases and corpus are not beside this checkout")
    return folder


def _example(name, folder, home="inventories"):
    return Site(shutil.copytree(ROOT / home / name, folder / name, ignore=shutil.ignore_patterns(".fabctl")))


@pytest.fixture
def demo(tmp_path):
    """globex and initech are deployed, and acme is not."""
    return _example("demo", tmp_path)


@pytest.fixture
def cloud(demo):
    """The demo with all three tenants deployed."""
    demo.push_once("acme")
    return demo


@pytest.fixture
def moving(cloud):
    """The files move gpu04 from acme to globex, and that is not pushed yet."""
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[04-07]")
    cloud.sanitise()
    return cloud


@pytest.fixture
def evpn(tmp_path):
    """The lab's inventory on Linux twins, with nothing pushed."""
    return _example("evpn", tmp_path, "labs")


@pytest.fixture
def infiniband(tmp_path):
    """Two InfiniBand fabrics on twins, with nothing pushed."""
    return _example("infiniband", tmp_path, "labs")


@pytest.fixture
def fresh_enterprise(tmp_path):
    return _example("enterprise", tmp_path)


@pytest.fixture
def enterprise(fresh_enterprise):
    fresh_enterprise.push_once()
    return fresh_enterprise


@pytest.fixture
def spectrum(tmp_path):
    """NVUE switches and a DPU on twins, with nothing pushed."""
    return _example("spectrum", tmp_path)
