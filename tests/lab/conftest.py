"""One lab for all tests: `labs/evpn` with every tenant pushed. Each test leaves it as it found it."""

import shutil

import pytest

from fabric.lab import life
from fabric.lab.runner import LabError
from tests.conftest import require
from tests.lab.running import RunningLab
from tests.support.site import ROOT, Site


def pytest_addoption(parser):
    parser.addoption("--states", type=int, default=3, help="How many random states the differential test tries.")
    parser.addoption("--policies", type=int, default=2, help="How many random faults of group policy are tried.")
    parser.addoption("--routing-states", type=int, default=100, help="How many random routing policies FRR runs.")
    parser.addoption("--files", type=int, default=40, help="How many random partition files are tried on OpenSM.")
    parser.addoption("--seed", type=int, default=1, help="The seed of its first state. The next has the next seed.")
    parser.addoption("--lab", help="A copy of labs/evpn whose lab is up, to use instead of booting one.")
    parser.addoption("--cloud-lab", help="The same for labs/cloud. Its tests change it, so it serves for one run.")


def pytest_itemcollected(item):
    if "lab" in item.fixturenames:
        item.add_marker("guest")


@pytest.fixture(scope="session")
def lab(request, tmp_path_factory):
    given = request.config.getoption("--lab")
    ignored = shutil.ignore_patterns(".fabctl")
    site = Site(given or shutil.copytree(ROOT / "labs/evpn", tmp_path_factory.mktemp("lab") / "evpn", ignore=ignored))
    if not given:
        try:
            life.up(site.load().inventory, None, print)
        except LabError as error:
            require(False, str(error))
        request.addfinalizer(lambda: life.down(site.root))
    running = RunningLab(life.folder_of(site.root))
    request.addfinalizer(running.close)
    running.push()
    running.recover()
    return running
