"""The Kubernetes plane on twins. tests/lab/test_kubernetes.py has the same faults on a real API server."""

import json
import random
import re
import shutil

import pytest

import fabric
from fabric import platforms
from fabric.collect.connect import Connector
from fabric.collect.parallel import silent
from fabric.deploy import sanitising, steps
from fabric.model.device import Capture
from fabric.report import handover, junit, page
from fabric.report.run import Run
from fabric.verifier import verdict
from fabric.verifier.checks import judge
from tests.support import kubernetes as k8s
from tests.support.kubernetes import FAULTS, POOL, errors, lapse, leak, plant, pod, thing
from tests.support.site import Site, run

KUBERNETES = platforms.control_plane("kubernetes")


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    site = k8s.campus(tmp_path_factory.mktemp("campus"))
    site.push()
    return site


@pytest.fixture
def site(pushed, tmp_path):
    return Site(shutil.copytree(pushed.root, tmp_path / "site"))


@pytest.fixture(scope="module")
def pushed_apart(tmp_path_factory):
    site = k8s.campus(tmp_path_factory.mktemp("cloud"))
    site.edit("fabric.yaml", "enterprise", "gpu-cloud")
    site.edit("fabric.yaml", "shared_nodes: s1, ", "")
    for name, cluster in (("acme", "k1"), ("globex", "k2")):
        site.edit(f"tenants/{name}.yaml", "{cluster: k1, grain: pool}", cluster)
    for name in ("ann", "bob"):
        (site.root / f"tenants/{name}.yaml").unlink()
    site.push()
    return site


@pytest.fixture
def apart(pushed_apart, tmp_path):
    """acme has k1 and globex k2, under gpu-cloud."""
    return Site(shutil.copytree(pushed_apart.root, tmp_path / "site"))


def named(site, kind, cluster="k1"):
    found = (x for x in k8s.items(site, cluster) if x["kind"] == kind)
    return {"/".join(filter(None, (x["metadata"].get("namespace"), x["metadata"]["name"]))): x for x in found}


def pools(site, cluster="k1"):
    return {name: x["metadata"].get("labels", {}).get(POOL) for name, x in named(site, "Node", cluster).items()}


def warnings(report):
    return {(x.rule, x.sender) for x in report.findings if x.severity == "warning"}


def causes(plan):
    return " ".join(f"{x.cause} {x.remedy}" for x in plan.refusals)


def test_a_push_gives_each_grain_its_objects(site):
    attachments = {x: json.loads(y["spec"]["config"]) for x, y in named(site, "NetworkAttachmentDefinition").items()}

    assert (errors(site.verify()), site.plan().changed) == (set(), [])
    assert pools(site) == {"h1": "acme", "h2": "acme", "h3": "globex", "h4": "globex", "s1": "shared"}
    assert {x: y.get("vlan", y.get("pkey")) for x, y in attachments.items() if x.startswith("globex/")} == {
        "globex/fabctl-front": 0,
        "globex/fabctl-nfs": 201,
        "globex/fabctl-ib-compute": "0x0201",
    }
    prefixes = site.network("acme", "nfs").prefixes
    assert [x["range"] for x in attachments["acme/fabctl-nfs"]["ipam"]["ipRanges"]] == list(map(str, prefixes.values()))
    assert set(named(site, "ValidatingAdmissionPolicy")) == {f"fabctl-{x}" for x in ("acme", "globex", "ann", "bob")}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found(site, name):
    objects, expected = FAULTS[name]
    plant(site, *objects)

    report = site.verify()

    assert errors(report) == expected
    assert all(x.evidence for x in report.findings)


def test_a_policy_open_in_one_family_names_it(site):
    plant(site, *FAULTS["two policies open in IPv6"][0])

    text = site.run("verify").stdout

    assert ("globex is open for IPv6 ingress" in text, "open for IPv4" in text) == (True, False)


POLICY = "ValidatingAdmissionPolicy", "fabctl-acme"
ONLY_UPDATES = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["*"]}]


@pytest.mark.parametrize(
    "spec",
    [
        {"failurePolicy": "Ignore"},
        {"matchConditions": [{"name": "never", "expression": "false"}]},
        {"matchConstraints": {"resourceRules": ONLY_UPDATES}},
        {"matchConstraints": {"excludeResourceRules": ONLY_UPDATES}},
        {"matchConstraints": {"namespaceSelector": {"matchLabels": {"checked": "yes"}}}},
        {"validations": [{"expression": "true"}]},
        {"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}},
    ],
    ids=str,
)
def test_the_analysis_alone_sees_a_policy_that_may_not_hold(site, spec):
    plant(site, k8s.patch(*POLICY, spec=spec))
    design = site.load()
    devices = [x.parse() for x in Connector(design.inventory).collect(silent)]

    assert errors(verdict.verify(design, devices, diff=False)) == leak("acme", *k8s.EVERYONE) | lapse("acme")


def test_a_role_that_is_not_there_may_allow_anything(site):
    plant(site, k8s.grant("globex", "fabctl:acme")[1])

    assert errors(site.verify()) == leak("acme", "globex")


def test_what_is_vouched_for_passes_and_is_listed(site):
    plant(site, *k8s.grant("acme", "contractors"))
    site.append("fabric.yaml", "vouch: [{pattern: '.* to contractors', reason: they work for acme}]\n")

    report = site.verify()

    assert (report.verdict, len(report.vouched[0].lines)) == ("pass", 1)


def test_a_policy_of_another_kind_blocks_a_push(site):
    plant(site, thing("NetworkPolicy", "open", "acme") | {"apiVersion": "crd.projectcalico.org/v1"})
    site.edit("tenants/ann.yaml", "namespace}", "namespace, admins: [team, 'fabctl:ann']}")

    assert errors(site.verify("bob")) == {("unparsed", None, None)}
    assert "cannot judge" in causes(site.plan("ann"))


def test_a_list_of_kubectl_is_unproven_and_loses_its_secrets(site, tmp_path):
    job = pod("acme", "h1", container={"env": [{"name": "KEY", "value": "hunter2"}]})
    items = [*k8s.items(site), job, thing("Secret", "key", "acme", stringData={"key": "hunter2"})]
    site.write(".fabctl/twins/k1.cfg", json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    site.run("collect", "--out", tmp_path / "now")

    assert "hunter2" not in (tmp_path / "now/configs/k1.cfg").read_text()
    assert errors(fabric.verify(site.load(), snapshot=tmp_path / "now")) == {("unparsed", None, None), *k8s.UNPROVEN}


@pytest.mark.slow
def test_a_damaged_list_is_never_a_traceback(pushed):
    chance, design = random.Random(1), pushed.load()
    others = [x.parse() for x in Connector(design.inventory).collect(silent) if x.name != "k1"]
    whole = json.loads(pushed.configs()["k1"])
    whole["items"] += [x for name in FAULTS for x in FAULTS[name][0] if "patch" not in x]
    whole["items"] = list({json.dumps([x["kind"], x["metadata"]["name"]]): x for x in whole["items"]}.values())
    text, unread = KUBERNETES.scrub(json.dumps(whole)), 0
    for _ in range(150):
        data = json.loads(text)
        holder, key = data["items"], chance.randrange(len(data["items"]))
        while isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.85:
            holder = holder[key]
            key = chance.choice(list(holder)) if isinstance(holder, dict) else chance.randrange(len(holder))
        holder[key] = chance.choice([None, 7, "x", [], {}, [{}], [[]], {"x": []}, True])
        device = KUBERNETES.parse("k1", "k1.cfg", Capture(json.dumps(data)))
        unread += bool(device.gaps)
        assert verdict.verify(design, [*others, device]).verdict != "pass"
        verdict.audit([device], {})

    assert 10 < unread < 140
    assert KUBERNETES.parse("k1", "k1.cfg", Capture(text[:-40])).gaps


def test_a_push_mends_one_tenant_and_leaves_the_others(site):
    gone = [thing("NetworkPolicy", "fabctl-default-deny", name) for name in ("acme", "globex")]
    plant(site, k8s.allow("ann", "Ingress", {"podSelector": {}}), without=gone)

    site.push("acme")

    assert {"acme/fabctl-default-deny", "ann/open-ingress"} <= named(site, "NetworkPolicy").keys()
    assert errors(site.verify()) == {("missing", "globex", None)}


def test_a_pod_that_stays_keeps_its_node_from_the_next_tenant(site):
    plant(site, job := pod("acme", "h2"))
    site.edit("tenants/acme.yaml", "h[1-2]", "h1")
    site.push("acme")
    assert pools(site)["h2"] == "parked"
    site.edit("tenants/globex.yaml", "h[3-4]", "h[2-4]")

    assert "drain the node" in causes(site.plan("globex"))
    plant(site, without=[job])
    site.push("globex")
    assert (pools(site)["h2"], errors(site.verify())) == ("globex", set())


def states(plan):
    """The cluster after each single command."""
    for step in (stage["k1"] for stage in plan.stages if "k1" in stage):
        for count in range(1, len(step.commands) + 1):
            config = KUBERNETES.apply(step.config_before, step.commands[:count])
            yield steps.predicted(plan.readings["k1"], step.before, config)


@pytest.mark.slow
def test_no_command_of_a_move_opens_anything(site):
    site.edit("tenants/acme.yaml", "h[1-2]", "h1")
    site.edit("tenants/globex.yaml", "h[3-4]", "h[2-4]")
    site.write("tenants/cy.yaml", "hosts: h5\nkubernetes: {cluster: k1, grain: pool}\n")
    site.edit("tenants/ann.yaml", "namespace}", "namespace, admins: team}")

    sanitising.record(site.load(), ["h2"], ("memory", "firmware", "drives"), "", powered_off=True)
    plan = site.plan()
    was = set(plan.before.matrices["kubernetes"].leaks.pairs())

    first, second = (" ".join(stage["k1"].commands) for stage in plan.stages)
    assert ('apply Node h2 {"labels":{"' + POOL + '":"parked"' in first, "apply RoleBinding" in first) == (True, False)
    assert 'apply Node h2 {"labels":{"' + POOL + '":"globex"' in second
    for device in states(plan):
        found = judge(plan.design, (plan.devices | {"k1": device}).values())
        assert set(found.matrices["kubernetes"].leaks.pairs()) <= was


def test_a_tenant_changes_its_grain(site):
    site.edit("tenants/acme.yaml", "grain: pool", "grain: namespace")
    site.push("acme")
    assert (pools(site)["h1"], errors(site.verify())) == ("parked", set())

    site.edit("tenants/acme.yaml", "grain: namespace", "grain: pool, privileged: true")
    site.push("acme")
    plant(site, pod("acme", "h1", container=k8s.ROOT))
    assert (pools(site)["h1"], errors(site.verify())) == ("acme", set())


@pytest.mark.slow
def test_a_host_is_shared_only_once_it_is_sanitised(site):
    site.edit("tenants/acme.yaml", "h[1-2]", "h1")
    site.edit("fabric.yaml", "shared_nodes: s1", "shared_nodes: [s1, h2]")
    assert fabric.push(fabric.plan(site.load(), None)).ok
    assert pools(site)["h2"] == "parked"

    assert site.run("sanitised", "h2", "--memory", "--firmware", "--drives").exit_code == 0
    site.push()
    assert (pools(site)["h2"], errors(site.verify())) == ("shared", set())
    assert site.run("quarantine", "h2").exit_code == 0
    assert pools(site)["h2"] == "parked"
    assert site.run("quarantine", "h2", "--lift", "--yes").exit_code == 0
    assert pools(site)["h2"] == "shared"


@pytest.mark.parametrize("labels", [{}, {"fabctl/made-for": "gone"}])
def test_a_namespace_that_exists_is_not_taken(site, labels):
    plant(site, thing("Namespace", "cy", metadata={"labels": labels}))
    site.write("tenants/cy.yaml", "kubernetes: {cluster: k1, grain: namespace}\n")
    assert "exists, and is" in causes(site.plan("cy"))

    plant(site, k8s.patch("Namespace", "cy", metadata={"labels": {"fabctl/tenant": "cy"}}))
    site.push("cy")
    assert errors(site.verify()) == set()


@pytest.mark.parametrize(("tenant", "node"), [("acme", "h1"), ("ann", "s1")])
def test_removal_closes_a_namespace_and_deletes_no_workload(site, tenant, node):
    kept = [pod(tenant, node), thing("PersistentVolumeClaim", "data", tenant)]
    plant(site, *kept)
    (site.root / f"tenants/{tenant}.yaml").unlink()

    outcome = fabric.push(site.plan(tenant))

    assert [x.cause for x in outcome.remains] == [f"k1 keeps the namespace {tenant}, closed, of {tenant}."]
    inside = {x["metadata"]["name"] for x in k8s.items(site) if x["metadata"].get("namespace") == tenant}
    assert inside == {"job", "data", "fabctl-default-deny"}
    report = site.verify()
    assert (errors(report), ("left-over", None) in warnings(report), site.load().departed) == (set(), True, {tenant})

    plant(site, without=kept)
    site.push(tenant)
    assert (f'{tenant}"' in site.configs()["k1"], site.load().departed, errors(site.verify())) == (False, set(), set())


def test_a_namespace_that_is_renamed_is_closed(site):
    plant(site, pod("ann", "s1"))
    site.edit("tenants/ann.yaml", "namespace}", "namespace, namespace: ann2}")

    site.push("ann")

    assert set(named(site, "RoleBinding")) & {"ann/fabctl-ann", "ann2/fabctl-ann2"} == {"ann2/fabctl-ann2"}
    assert (errors(site.verify()), ("left-over", "ann") in warnings(site.verify())) == (set(), True)


@pytest.mark.slow
@pytest.mark.parametrize("which", ["site", "apart"])
def test_quarantine_parks_a_node_and_evicts_nothing(request, which):
    site = request.getfixturevalue(which)
    plant(site, pod("acme", "h1"))

    assert site.run("quarantine", "h1").exit_code == 0
    assert (pools(site)["h1"], list(named(site, "Pod")), errors(site.verify())) == ("parked", ["acme/job"], set())
    assert site.plan().changed == []
    assert site.run("quarantine", "h1", "--lift", "--yes").exit_code == 0
    assert (pools(site)["h1"], errors(site.verify())) == ("acme", set())


BOTH_WAYS = leak("acme", "globex") | leak("globex", "acme")


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([pod("kube-system", "h1", container=k8s.ROOT), *k8s.grant(None, "friends")], set()),
        ([thing("Node", "h3.example.com")], BOTH_WAYS),
        ([thing("Node", "h5")], leak("acme", "(unassigned hosts)") | leak("(unassigned hosts)", "acme")),
        ([thing("Node", "stranger")], k8s.UNPROVEN),
        ([thing("Node", "cp", metadata={"labels": {"node-role.kubernetes.io/control-plane": ""}})], set()),
        (k8s.grant("kube-system", "fabctl:globex"), leak("globex", "acme")),
        (k8s.grant(None, "system:authenticated"), lapse("acme")),
        ([k8s.attachment("kube-system", type="ib-sriov", pkey="201")], leak("acme", "globex")),
        (
            [thing("Namespace", "theirs", metadata={"labels": {"fabctl/tenant": "globex"}})],
            BOTH_WAYS | {("drift", "globex", None)},
        ),
    ],
)
def test_a_cluster_of_its_own(apart, objects, expected):
    plant(apart, *objects)

    assert errors(apart.verify()) == expected


def test_gpu_cloud_finds_a_second_tenant_under_a_control_plane_of_pools(apart):
    apart.edit("tenants/acme.yaml", "kubernetes: k1", "kubernetes: {cluster: k1, grain: pool}")
    apart.push("acme")
    assert errors(apart.verify()) == set()

    plant(apart, thing("Node", "h3"))

    assert errors(apart.verify()) == BOTH_WAYS
    apart.edit("tenants/globex.yaml", "kubernetes: k2\n", "")
    assert "acme can get at the pods, nodes or networks of globex" in apart.run("explain", "h1", "h3").stdout


def test_a_host_moves_between_clusters_and_a_tenant_leaves_its_own(apart):
    apart.edit("tenants/acme.yaml", "h[1-2]", "h1")
    apart.edit("tenants/globex.yaml", "h[3-4]", "h[2-4]")
    apart.push("acme", "globex")
    assert (pools(apart), pools(apart, "k2")) == ({"h1": "acme"}, dict.fromkeys(("h2", "h3", "h4"), "globex"))

    (apart.root / "tenants/acme.yaml").unlink()
    apart.push("acme")
    assert ("acme" in apart.configs()["k1"], errors(apart.verify())) == (False, set())


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("fabric.yaml", "enterprise", "gpu-cloud", "tenants/ann.yaml:1: the gpu-cloud posture refuses this"),
        ("tenants/globex.yaml", "grain: pool", "grain: cluster", "one has it whole"),
        ("tenants/globex.yaml", "cluster: k1", "cluster: k3", "there is no cluster 'k3'"),
        ("tenants/globex.yaml", "pool", "pool, namespace: acme", "acme has the namespace acme too"),
        ("tenants/globex.yaml", "pool", "pool, namespace: kube-system", "is reserved"),
        ("tenants/globex.yaml", "pool", "pool, namespace: shared", "is reserved"),
        ("tenants/globex.yaml", "pool", 'pool, namespace: "a\' || true"', "is not the name of a namespace"),
        ("tenants/globex.yaml", "pool", "pool, admins: 'fabctl:acme'", "is that of acme too"),
        ("tenants/globex.yaml", "pool", "pool, admins: 'system:authenticated'", "is not a group of your own"),
        ("tenants/globex.yaml", "pool", "pool, admins: sre", "among the operators"),
        ("tenants/globex.yaml", "pool", "pool, nodes: h1", "not among the hosts of globex: h1"),
        ("tenants/globex.yaml", "hosts:", "regulated: true\nhosts:", "shares no control plane"),
        ("tenants/ann.yaml", "grain: namespace", "grain: pool", "no whole hosts for a pool"),
        ("tenants/ann.yaml", "namespace", "namespace, privileged: true", "all that runs on a shared node"),
        ("tenants/ann.yaml", "k1", "k2", "k2 has no nodes to share"),
        ("fabric.yaml", "shared_nodes: s1", "shared_nodes: h1", "h1 cannot be shared"),
        ("fabric.yaml", "k2: {", "k2: {shared_nodes: s1, ", "k1 has s1 too"),
        ("fabric.yaml", "kubernetes", "kubernetes, driver: napalm, address: 127.0.0.1", "are one API server"),
        ("fabric.yaml", "opensm", "opensm, operators: sre", "operators means nothing to sm1"),
    ],
)
def test_bad_intent(tmp_path, file, old, new, said):
    site = k8s.campus(tmp_path)
    site.edit(file, old, new)

    result = site.run("validate")

    assert (result.exit_code, said in " ".join(result.stderr.split())) == (2, True), result.stderr


def test_a_cluster_never_gets_the_token_of_all_devices(site, monkeypatch):
    site.edit("fabric.yaml", "k2: {", "k2: {driver: napalm, address: 127.0.0.1, ")
    for name in ("TOKEN", "USERNAME", "PASSWORD"):
        monkeypatch.setenv(f"FABCTL_{name}", "of-the-switches")

    result = site.run("verify")

    assert (result.exit_code, "set FABCTL_TOKEN_K2" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "name",
    ["pods where they belong", "a pod on another tenant's node", "two policies open in IPv6", "another tenant's P_Key"],
)
def test_an_audit_goes_by_labels(site, tmp_path, name):
    plant(site, *FAULTS[name][0])
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/k1.cfg").write_text(site.configs()["k1"])

    found = errors(fabric.audit(tmp_path / "configs"))

    assert found == FAULTS[name][1] | (leak("globex", "acme") if "P_Key" in name else set())


def test_an_audit_of_a_cluster_with_no_tenants_is_unproven(site, tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/k2.cfg").write_text(site.configs()["k2"])

    assert run("audit", tmp_path / "configs").exit_code == 3


def test_explain_and_show(site):
    def answers(*hosts):
        found = json.loads(site.run("explain", *hosts, "--json").stdout)["directions"]
        return [(x["answer"], x["verdict"]) for x in found if x["plane"] == "kubernetes"]

    assert (answers("h1", "h2"), answers("h1", "h3")) == ([("can", "pass")] * 2, [("cannot", "pass")] * 2)
    assert answers("h1", "h5") == []
    plant(site, pod("acme", "h3"), *k8s.grant("acme", "contractors"))
    assert answers("h1", "h3") == [("can", "fail"), ("unproven", "unproven")]
    seat = json.loads(site.run("show", "--json").stdout)["tenants"]["ann"]["kubernetes"]
    assert (seat["grain"], seat["pool"], seat["admins"]) == ("namespace", "shared", ["fabctl:ann"])
    assert "k1/acme" in site.run("show", "--tenant", "acme").stdout


def test_a_namespace_that_the_lock_does_not_know_is_not_closed(site):
    plant(site, thing("Namespace", "theirs", metadata={"labels": {"fabctl/tenant": "zed"}}), pod("theirs"))

    assert "the lock does not know it" in causes(site.plan())
    assert site.plan("acme").refusals == []


def test_a_push_that_was_killed_is_rolled_back(site, monkeypatch):
    before = k8s.items(site)
    (site.root / "tenants/acme.yaml").rename(site.root / "acme")
    site.write("tenants/cy.yaml", "kubernetes: {cluster: k1, grain: namespace}\n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("fabric.deploy.removal.remains", lambda *_: 1 / 0)
        fabric.push(site.plan("acme", "cy"))
    assert ("cy" in named(site, "Namespace"), "acme" in named(site, "Namespace")) == (True, False)

    assert site.run("rollback", "--yes").exit_code == 0

    assert k8s.items(site) == before


@pytest.mark.parametrize("name", [x for x, (_, found) in FAULTS.items() if found][::4])
def test_a_tenants_report_names_no_other(site, name):
    plant(site, *FAULTS[name][0])
    design = site.load()

    for tenant, others in (("acme", "globex|bob|h3|0x0201|VLAN 201"), ("globex", "acme|bob|contractors")):
        report = fabric.verify(design, [tenant])
        handed = handover.build(report, design)
        files = [kind.render(Run("verify", scope=(tenant,)), handed) for kind in (page, junit)]
        assert not re.search(others, json.dumps(handed.to_json()))
        assert not re.search("|".join(others.split("|")[:2]), "".join(files))
        assert (handed.planes, "Kubernetes" in files[0], "kubernetes" in files[1]) == (report.planes, True, True)
        assert all("has a finding of this rule" not in x.message for x in handed.findings)


def test_an_import_leaves_a_cluster_out(site, tmp_path):
    site.run("collect", "--out", tmp_path / "now")

    result = run("import", tmp_path / "now", "--out", tmp_path / "imported")

    assert "Clusters are not imported" in " ".join(result.output.split())
    assert "kubernetes" not in (tmp_path / "imported/fabric.yaml").read_text()


def test_the_role_that_fabctl_logs_in_with_is_not_its_own(site):
    role, binding = k8s.grant(None, "sre")
    plant(site, *(k8s.merged(x, {"metadata": {"name": "fabctl-admin"}}) for x in (role, binding)))

    assert (errors(site.verify()), site.plan().changed) == (set(), [])


def test_a_cluster_that_does_not_answer_holds_no_other_cut_up(site):
    site.write(".fabctl/twins/k1.cfg", "{")

    result = site.run("quarantine", "h1")

    assert (result.exit_code, "k1 was not changed" in result.output) == (1, True)
    assert errors(site.verify()) == {("unreadable", None, None)}
