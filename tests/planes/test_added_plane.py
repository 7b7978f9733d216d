"""A plane that lives in one folder, `tests/support/more_planes/console`, works with no edit to the core."""

import json
import shutil
import sys

import pytest

import fabric
import fabric.planes
from fabric.planes import registry
from fabric.platforms import discovery
from tests.support.site import ROOT, summary

SERVER = ".fabctl/twins/ts1.cfg"


def forget_planes():
    for cached in (registry.installed, discovery.declared, discovery.load):
        cached.cache_clear()
    for name in [name for name in sys.modules if name.startswith("fabric.planes.console")]:
        del sys.modules[name]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """As if the folder lay in fabric/planes, and pyproject.toml had the entry point of its platform."""
    planes = shutil.copytree(ROOT / "tests/support/more_planes", tmp_path / "planes")
    info = tmp_path / "packages/consoled-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: consoled\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[fabctl.platforms]\nconsoled = fabric.planes.console.consoled\n")
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setattr(fabric.planes, "__path__", [*fabric.planes.__path__, str(planes)])
    forget_planes()
    yield planes / "console"
    forget_planes()


@pytest.fixture
def site(evpn, folder):
    evpn.edit("fabric.yaml", "devices:\n", "devices:\n  ts1: {platform: consoled}\n")
    for tenant in ("acme", "globex"):
        evpn.append(f"tenants/{tenant}.yaml", "consoles: true\n")
    return evpn


def hosts_of(site, tenant):
    return site.load().inventory.owners[tenant].hosts


def test_its_keys_are_checked_and_offered_to_editors(evpn, folder):
    evpn.append("tenants/acme.yaml", "consoles: true\n")

    result = evpn.run("validate")

    assert (result.exit_code, "there is no console server" in result.stderr) == (2, True)
    assert "consoles" in json.loads(evpn.run("schema", "tenant").stdout)["properties"]


@pytest.mark.slow
def test_a_tenant_is_pushed_verified_and_removed(site):
    assert ("missing", "acme", None, None) in summary(site.verify())

    site.push()

    assert site.verify().planes == dict.fromkeys(("l2", "ipv4", "ipv6", "console"), "pass")
    assert "IPv6 and consoles" in site.run("verify").stdout
    assert json.loads(site.read("allocations.lock"))["held"]["globex"]["zone"] == {"zone": "2"}
    acme = [f"host {host} zone 1" for host in hosts_of(site, "acme")]

    (site.root / "tenants/globex.yaml").unlink()
    site.push("globex")

    assert site.read(SERVER).splitlines() == ["consoled", *acme]


@pytest.mark.slow
def test_a_leak_fails_with_its_line_and_a_push_closes_it(site):
    site.push()
    line = f"host {hosts_of(site, 'globex')[0]} zone 1"
    site.append(SERVER, f"{line}\n")

    report = site.verify()

    leak = next(finding for finding in report.findings if finding.rule == "leak")
    assert (leak.plane, leak.parties, report.planes["ipv4"]) == ("console", {"acme", "globex"}, "pass")
    assert line in [item.text for item in leak.evidence]
    assert site.run("verify", "--html", site.root / "report.html").exit_code == 1
    assert "whose hosts share a zone" in site.read("report.html")

    site.push("acme")
    assert site.verify().verdict == "pass"


def test_the_core_guards_the_plane_as_any_other(site):
    site.push()

    assert "NOT CUT OFF" in site.run("quarantine", hosts_of(site, "acme")[0]).stdout
    site.append(SERVER, "bridge 1 2\n")
    assert ("unparsed", None, None, None) in summary(site.verify())


def test_an_audit_needs_no_intent(folder, tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/ts1.cfg").write_text("consoled\nhost a zone 1\nhost b zone 2\n")

    report = fabric.audit(tmp_path / "configs")

    assert (report.tenants, report.planes) == (["zone:1", "zone:2"], {"console": "pass"})


@pytest.mark.parametrize("text", [None, ""])
def test_a_plane_without_checks_is_an_error_and_no_pass(site, folder, text):
    (folder / "checks.py").unlink()
    if text is not None:
        (folder / "checks.py").write_text(text)

    with pytest.raises(ImportError, match=r"fabric\.planes\.console\.checks"):
        site.verify()
