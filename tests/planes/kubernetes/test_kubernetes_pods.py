"""Devices, tokens, volumes and network plugins, on a twin. tests/lab/test_kubernetes_pods.py has a real API server."""

import json
import shutil

import pytest

from fabric import platforms
from fabric.collect.connect import Connector
from fabric.collect.parallel import silent
from fabric.findings.grounds import Trust
from fabric.model.device import Capture
from fabric.verifier import verdict
from tests.support import kubernetes as k8s
from tests.support import pods
from tests.support.kubernetes import UNPROVEN, allow, block, errors, lapse, leak, plant, pod
from tests.support.pods import CASES, CLUSTER, PLUGINS
from tests.support.site import Site

KUBERNETES = platforms.control_plane("kubernetes")
POLICY = "ValidatingAdmissionPolicy", "fabctl-interns"


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    site = pods.everything(tmp_path_factory.mktemp("everything"))
    site.push()
    return site


@pytest.fixture
def site(pushed, tmp_path):
    return Site(shutil.copytree(pushed.root, tmp_path / "site"))


@pytest.fixture(scope="module")
def judged(pushed):
    """The report with more objects in the cluster, which has been through a snapshot."""
    design, whole = pushed.load(), json.loads(pushed.configs()[CLUSTER])
    others = [reading.parse() for reading in Connector(design.inventory).collect(silent) if reading.name != CLUSTER]

    def report(objects, diff=True):
        items = whole["items"]
        for item in objects:
            old = next((known for known in items if k8s.is_same(known, item)), {})
            items = [*(known for known in items if known is not old), k8s.merged(old, item)]
        config = KUBERNETES.scrub(json.dumps(whole | {"items": items}))
        assert ("hunter2" in config, KUBERNETES.scrub(config)) == (False, config)
        return verdict.verify(design, [*others, KUBERNETES.parse(CLUSTER, "", Capture(config))], diff=diff)

    return report


def named(site, kind, name):
    return next(item for item in k8s.items(site, CLUSTER) if (item["kind"], item["metadata"]["name"]) == (kind, name))


@pytest.mark.parametrize("name", CASES | PLUGINS)
def test_a_cluster_with(judged, name):
    objects, expected = (CASES | PLUGINS)[name]

    assert errors(judged(objects)) == expected


def test_the_analysis_alone_sees_a_rule_that_admits_the_devices_of_others(pushed, judged):
    validations = named(pushed, *POLICY)["spec"]["validations"]
    widened = json.loads(json.dumps(validations).replace("tenant-interns", "tenant-interns nvidia.com/gpu"))
    dropped = [validation for validation in validations if "resourceClaims" not in validation["expression"]]

    for changed in (widened, dropped):
        report = judged([k8s.patch(*POLICY, spec={"validations": changed})], diff=False)
        assert errors(report) == pods.TAKES_PRODUCTS


def test_a_finished_pod_still_gives_its_node_the_token(judged):
    finished = pods.agent("ops", "tray3") | {"status": {"phase": "Succeeded"}}

    assert errors(judged([finished, *pods.rights("ops", pods.ALL_RIGHTS)])) == pods.TAKES_ALL


def test_a_pod_of_an_older_snapshot_is_unproven(judged):
    old = k8s.thing("Pod", "job", "interns", spec={"nodeName": "hgx1"}, fabctl={"privileges": [], "attachments": []})

    assert errors(judged([old])) == UNPROVEN


def test_node_agents_pass_once_vouched_for_and_an_admins_token_never_does(site):
    plant(site, *pods.OPERATORS, *pods.CALICO, *pods.ORDINARY, cluster=CLUSTER)
    assert errors(site.verify()) == UNPROVEN

    site.append("fabric.yaml", pods.documented_vouch())
    report = site.verify()
    assert (report.verdict, sum(len(entry.lines) for entry in report.vouched)) == ("pass", 4)
    trusted = {(entry.kind, entry.tenants) for entry in report.assumptions}
    assert {(Trust.OWN_CLUSTER, ("bank",)), (Trust.DEVICE_PLUGIN, pods.SHARERS)} < trusted

    plant(site, *pods.rights("multus", pods.ALL_RIGHTS, home="nvidia-network-operator"), cluster=CLUSTER)
    assert errors(site.verify()) == pods.TAKES_ALL


@pytest.mark.slow
def test_a_tenant_that_leaves_a_pod_with_its_gpus_can_be_removed(site):
    plant(site, pod("interns", "hgx1", container=pods.asking("fabctl.internal/tenant-interns")), cluster=CLUSTER)
    (site.root / "tenants/interns.yaml").unlink()

    assert site.plan("interns").refusals == []


def test_a_shared_node_with_gpus_needs_a_login(tmp_path):
    site = k8s.campus(tmp_path)
    site.push()
    plant(site, k8s.patch("Node", "s1", status={"capacity": {"nvidia.com/gpu": "8"}}))

    assert errors(site.verify()) == UNPROVEN


def test_a_pool_reaches_its_own_prefix_and_its_services_and_no_other(tmp_path):
    site = k8s.campus(tmp_path)
    site.write("services/lake.yaml", "hosts: h5\n")
    site.append("tenants/acme.yaml", "uses: lake\n")
    for name in ("acme", "globex"):
        site.edit(f"tenants/{name}.yaml", "kind: storage,", "kind: storage, ipv4: 172.16.0.0/24,")
    site.push()
    lake = block(str(site.load().tenants["lake"].networks[0].prefixes[4]))
    plant(site, allow("acme", "Egress", lake), allow("globex", "Egress", lake))

    assert errors(site.verify()) == lapse("globex")


@pytest.mark.parametrize(("manager", "enabled"), [("opensm", False), ("ufm", True)])
def test_only_under_ufm_does_a_pod_wait_for_ib_kubernetes(tmp_path, manager, enabled):
    site = pods.everything(tmp_path)
    site.edit("fabric.yaml", "opensm", manager)
    site.push()

    attachments = [item for item in k8s.items(site, CLUSTER) if item["metadata"]["name"] == "fabctl-ib-compute"]

    assert [json.loads(item["spec"]["config"])["ibKubernetesEnabled"] for item in attachments] == [enabled] * 2
    resources = [item["metadata"]["annotations"]["k8s.v1.cni.cncf.io/resourceName"] for item in attachments]
    assert resources == ["nvidia.com/compute_product", "nvidia.com/compute"]


def test_an_audit_knows_a_device_by_its_name(pushed):
    whole = json.loads(pushed.configs()[CLUSTER])

    def audited(*objects):
        config = json.dumps(whole | {"items": [*whole["items"], *objects]})
        return errors(verdict.audit([KUBERNETES.parse(CLUSTER, "", Capture(config))], {}))

    assert (audited(), audited(*CASES["another's RDMA device"][0])) == (
        set(),
        leak("interns", "product") | lapse("interns"),
    )
