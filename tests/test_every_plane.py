"""The example that uses every plane."""

import shutil

from tests.support.site import ROOT, Site

PLANES = ("l2", "ipv4", "ipv6", "infiniband", "nvlink", "gpu", "storage", "kubernetes")


def test_it_is_pushed_verified_and_rid_of_a_tenant(tmp_path):
    ignored = shutil.ignore_patterns(".fabctl")
    site = Site(shutil.copytree(ROOT / "inventories/everything", tmp_path / "site", ignore=ignored))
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
