from collections import defaultdict

import pytest

from tests.netbox import sites
from tests.netbox.server import NetBox
from tests.support.site import Site

_RECORDED = defaultdict(list)


@pytest.fixture
def netbox(request, monkeypatch):
    """For a test that changes NetBox, and so has a recording of its own."""
    name = request.node.name.removeprefix("test_")
    server = NetBox(name, monkeypatch, _RECORDED[name])
    yield server
    server.save()


@pytest.fixture
def ams1(monkeypatch):
    """For the tests that only read the site of `sites.ams1`. They share one recording."""
    server = NetBox("site", monkeypatch, _RECORDED["site"])
    server.arrange(sites.ams1)
    yield server
    server.save()


@pytest.fixture
def empty(tmp_path):
    site = Site(tmp_path)
    site.write("fabric.yaml", "format: 1\n")
    return site
