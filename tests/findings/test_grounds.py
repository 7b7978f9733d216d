"""Every format says what was taken on trust, when the devices were read, and by which release and intent."""

import json
import re
import shutil
import subprocess
from importlib.metadata import version

import pytest

import fabric
from fabric.findings.grounds import Assumption, Trust
from tests.support.reports import crowd, texts, to_files
from tests.support.site import ROOT, Site, run

THEN = "2021-02-03T04:05:06+00:00"


def every_format(site, folder, *words):
    printed = site.run("verify", *words, *to_files(folder)).stdout
    return {**texts(folder), "text": printed, "json": site.run("verify", *words, "--json").stdout}


def trusted(site, *tenants):
    return {(x.kind, x.subjects, x.tenants) for x in site.verify(*tenants).assumptions}


@pytest.mark.parametrize("scope", [[], ["--tenant", "finance", "--hand-over"]], ids=["operator", "tenant"])
def test_every_format_says_what_a_pass_rests_on(enterprise, tmp_path, scope):
    enterprise.run("collect", "--out", tmp_path / "snapshot")
    manifest = json.loads((tmp_path / "snapshot/manifest.json").read_text())
    manifest["devices"]["rail2"]["time"] = THEN
    (tmp_path / "snapshot/manifest.json").write_text(json.dumps(manifest))

    found = every_format(enterprise, tmp_path, "--snapshot", tmp_path / "snapshot", *scope)

    times = {"json": THEN, "prometheus": "} 1.612325106e+09"}
    for kind, text in found.items():
        said = ["fw1", "datalake", "cabling", version("fabctl"), enterprise.load().inventory.digest[:12]]
        said.append(times.get(kind, "2021-02-03 04:05:06"))
        assert (kind, [words for words in said if words not in text]) == (kind, [])
        assert ("research" in text) == (not scope)
    assert json.loads(found["json"])["verdict"] == "pass"


def test_what_the_intent_declares(fresh_enterprise):
    site = fresh_enterprise
    site.write("tenants/solo.yaml", "hosts: gpu05\nunmanaged: {border1: [vlan 77]}\n")
    site.append("tenants/finance.yaml", "groups: {db: gpu03}\nallow: {to: db, tcp: 5432}\n")

    assert trusted(site) == {
        (Trust.GATEWAY, ("fw1",), ("finance", "research")),
        (Trust.SERVICE, ("datalake",), ("finance", "research")),
        *((kind, (), ("finance",)) for kind in (Trust.ALLOW, Trust.GROUPS, Trust.OUTBOUND_ACL)),
        (Trust.ACL_HEADERS, (), ("finance", "research")),
        (Trust.UNMANAGED, (), ("solo",)),
        *((kind, (), ()) for kind in (Trust.POSTURE, Trust.CABLING, Trust.UNDERLAY, Trust.MOMENT)),
    }
    assert {kind for kind, *_ in trusted(site, "solo")} == {
        Trust.UNMANAGED,
        Trust.POSTURE,
        Trust.CABLING,
        Trust.UNDERLAY,
        Trust.MOMENT,
    }
    file, line = site.verify().assumptions[0].declared[0].split(":")
    assert site.read(file).split("\n")[int(line) - 1] == "gateway: fw1"


@pytest.mark.slow
def test_withheld_hosts_are_named_to_their_own_tenant_alone(cloud):
    assert cloud.run("quarantine", "gpu01", "gpu05", "--reason", "test", "--yes").exit_code == 0

    own = json.loads(cloud.run("verify", "--tenant", "acme", "--hand-over", "--json").stdout)

    assert {(Trust.WITHHELD, ("gpu01", "gpu05"), ("acme", "globex")), (Trust.SUBNET_MANAGER, ("sm1",), ())} < trusted(
        cloud
    )
    assert [(x["subjects"], x["tenants"]) for x in own["assumptions"] if x["kind"] == "withheld"] == [
        (["gpu01"], ["acme"])
    ]


def test_devices_whose_identity_is_not_checked(enterprise, tmp_path):
    enterprise.run("collect", "--out", tmp_path / "snapshot")
    enterprise.edit(
        "fabric.yaml", "rail1: {", "rail1: {driver: napalm, address: 127.0.0.1, connection: {verify: false}, "
    )

    report = json.loads(enterprise.run("verify", "--snapshot", tmp_path / "snapshot", "--json").stdout)

    assert [x["subjects"] for x in report["assumptions"] if x["kind"] == "connection"] == [["rail1"]]


def test_an_audit_of_loose_files_has_no_time_and_no_intent(tmp_path):
    configs = crowd(tmp_path / "configs", 2)

    report = json.loads(run("audit", configs, "--json", "--vouch", "ip nat .*", *to_files(tmp_path)).stdout)

    assert (report["snapshot"], report["intent"]) == ({"time": None, "last_time": None}, None)
    assert [x["kind"] for x in report["assumptions"]] == ["names", "wiring", "underlay", "moment", "no-manifest"]
    assert all("ip nat .*" in text for text in texts(tmp_path).values())


def test_the_revision_follows_the_intent(fresh_enterprise):
    site = fresh_enterprise

    def git(*words):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.net", *words]
        return subprocess.run(command, cwd=site.root, check=True, capture_output=True, text=True).stdout.strip()

    git("init")
    first = site.verify().provenance.intent
    git("add", ".")
    git("commit", "-m", "First")
    site.write("notes.md", "no part of the intent")
    assert (first.commit, site.verify().provenance.intent) == (None, (first.sha256, git("rev-parse", "HEAD"), False))

    digests = {first.sha256}
    for file in ("fabric.yaml", "cabling.csv", "tenants/finance.yaml", "services/datalake.yaml"):
        site.append(file, "# changed\n")
        digests.add(site.load().inventory.digest)
    assert (len(digests), site.verify().provenance.intent.modified) == (5, True)


def test_what_an_nvue_config_does_not_show(tmp_path):
    (tmp_path / "leaf.cfg").write_text("nv set vrf red evpn vni 10\n")

    assert Assumption(Trust.KERNEL, ("leaf",)) in fabric.audit(tmp_path).assumptions


def test_a_linux_snapshot_with_no_filters(shared):
    report = fabric.audit(shared / "cases/linux/clean")

    assert ["leaf1" in x.subjects for x in report.assumptions if x.kind is Trust.HOOKS] == [True]


def test_what_is_declared_on_the_other_planes(tmp_path):
    site = Site(
        shutil.copytree(ROOT / "inventories/everything", tmp_path / "site", ignore=shutil.ignore_patterns(".fabctl"))
    )
    site.edit("tenants/research.yaml", "grain: pool", "grain: pool, privileged: true")

    assert trusted(site) > {
        (Trust.SHARED_SERVER, ("hgx1",), ("interns", "product")),
        (Trust.CLUSTER, ("k8s-campus",), ("interns", "product", "research")),
        (Trust.PRIVILEGED, (), ("research",)),
    }
    own = site.run("verify", "--tenant", "interns", "--hand-over").stdout
    assert ("hgx1" in own, "k8s-campus" in own, re.findall("product|research|bank", own)) == (True, True, [])
