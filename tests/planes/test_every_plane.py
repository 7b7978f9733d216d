"""The example that uses every plane."""

import json
import shutil

import pytest

import fabric
from tests.support.site import ROOT, Site

PLANES = ("l2", "ipv4", "ipv6", "infiniband", "nvlink", "gpu", "storage", "kubernetes")


@pytest.fixture
def site(tmp_path):
    ignored = shutil.ignore_patterns(".fabctl")
    return Site(shutil.copytree(ROOT / "inventories/everything", tmp_path / "site", ignore=ignored))


@pytest.mark.slow
def test_it_is_pushed_verified_and_rid_of_a_tenant(site):
    assert site.verify().planes == dict.fromkeys(PLANES, "fail")

    assert site.run("push", "--all", "--yes").exit_code == 0
    assert site.verify().planes == dict.fromkeys(PLANES, "pass")
    before = site.configs()
    assert [x for x in before if "research" in before[x]] == ["leaf1", "leaf2", "sm1", "rack1", "nas1", "k8s-campus"]

    (site.root / "tenants/research.yaml").unlink()
    assert site.run("push", "--tenant", "research", "--remove", "--yes").exit_code == 0
    after = site.configs()
    assert [name for name in after if "research" in after[name]] == []
    assert (after["k8s-bank"], after["hgx1"]) == (before["k8s-bank"], before["hgx1"])
    assert (site.verify().planes, site.load().departed) == (dict.fromkeys(PLANES, "pass"), set())


@pytest.mark.slow
def test_a_snapshot_with_another_kind_of_device_under_a_name_proves_nothing(site, tmp_path):
    site.push()
    site.run("collect", "--out", tmp_path / "snapshot")
    design, manifest = site.load(), json.loads((tmp_path / "snapshot/manifest.json").read_text())

    for name in ("spine1", "sm1", "rack1", "hgx1", "nas1", "k8s-campus"):
        other = "k8s-bank" if name == "sm1" else "sm1"
        snapshot = shutil.copytree(tmp_path / "snapshot", tmp_path / name)
        shutil.copy(snapshot / f"configs/{other}.cfg", snapshot / f"configs/{name}.cfg")
        entry = json.loads(json.dumps(manifest["devices"][other]).replace(other, name))
        (snapshot / "manifest.json").write_text(json.dumps(manifest | {"devices": manifest["devices"] | {name: entry}}))

        report = fabric.verify(design, snapshot=snapshot)

        unread = [finding.message for finding in report.findings if finding.rule == "unreadable"]
        assert [message.partition(".")[0] for message in unread] == [f"{name}: the snapshot has another kind of device"]
        assert list(report.planes) == list(PLANES)
        assert fabric.plan(design, snapshot=snapshot).changed == []
