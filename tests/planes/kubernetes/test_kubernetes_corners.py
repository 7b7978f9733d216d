"""Corners of Kubernetes' semantics in which one tenant gets at another. These run on the twin alone."""

import json
import shutil

import pytest

import fabric
from fabric import platforms
from fabric.collect.connect import Connector
from fabric.collect.parallel import silent
from fabric.model.device import Capture
from fabric.platforms.base import RejectedCommand
from fabric.verifier import verdict
from tests.support import kubernetes as k8s
from tests.support.kubernetes import EVERYONE, POOL, ROOT, UNPROVEN, attachment, errors, grant, lapse, leak, plant, pod
from tests.support.site import Site

KUBERNETES = platforms.control_plane("kubernetes")
JOINING = "system:bootstrappers:kubeadm:default-node-token"
AS_ROOT = leak("ann", "bob") | lapse("ann")


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    site = k8s.campus(tmp_path_factory.mktemp("campus"))
    site.push()
    return site


@pytest.fixture(scope="module")
def judged(pushed):
    """The errors with more objects in k1. Only that is parsed anew, and it has been through a snapshot."""
    design, whole = pushed.load(), json.loads(pushed.configs()["k1"])
    others = [x.parse() for x in Connector(design.inventory).collect(silent) if x.name != "k1"]

    def found(*objects):
        old = whole["items"]
        new = [k8s.merged(next((x for x in old if k8s.is_same(x, each)), {}), each) for each in objects]
        kept = [x for x in old if not any(k8s.is_same(x, each) for each in new)]
        config = KUBERNETES.scrub(json.dumps(whole | {"items": [*kept, *new]}))
        return errors(verdict.verify(design, [*others, KUBERNETES.parse("k1", "k1.cfg", Capture(config))], diff=False))

    return found


def finished(job, phase="Succeeded"):
    return job | {"status": {"phase": phase}}


def annotated(item, key, value):
    return k8s.merged(item, {"metadata": {"annotations": {key: value}}})


def control_plane(node):
    return k8s.patch("Node", node, metadata={"labels": {"node-role.kubernetes.io/control-plane": ""}})


PODS = {
    "waits for its own pool": (pod("acme", nodeSelector={POOL: "acme"}), set()),
    "waits for another's pool": (pod("acme", nodeSelector={POOL: "globex"}), leak("acme", "globex")),
    "waits for any node": (pod("acme"), leak("acme", *EVERYONE) | lapse("acme")),
    "waits to be root on a shared node": (pod("ann", container=ROOT, nodeSelector={POOL: "shared"}), AS_ROOT),
    "has finished on another's node": (finished(pod("acme", "h3")), leak("globex", "acme")),
    "has failed on another's node": (finished(pod("ann", "h3"), "Failed"), leak("globex", "ann")),
    "has finished as root on a shared node": (finished(pod("ann", "s1", "gone", ROOT)), set()),
    "has failed with no node": (finished(pod("acme"), "Failed"), set()),
    "is being deleted on another's node": (
        k8s.merged(pod("acme", "h3"), {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
        leak("acme", "globex"),
    ),
    "has a privileged ephemeral container": (pod("ann", "s1", ephemeralContainers=[{"name": "x", **ROOT}]), AS_ROOT),
    "is free of SELinux": (pod("ann", "s1", securityContext={"seLinuxOptions": {"type": "spc_t"}}), AS_ROOT),
    "has a level of SELinux": (pod("ann", "s1", securityContext={"seLinuxOptions": {"level": "s0:c1"}}), set()),
    "is free of AppArmor": (
        annotated(pod("ann", "s1"), "container.apparmor.security.beta.kubernetes.io/main", "unconfined"),
        AS_ROOT,
    ),
    "names a namespace twice": (
        pod("acme", "h1", '[{"name": "fabctl-nfs", "namespace": "globex", "namespace": null}]'),
        UNPROVEN,
    ),
}


@pytest.mark.parametrize("name", PODS)
def test_a_pod_that(judged, name):
    assert judged(PODS[name][0]) == PODS[name][1]


def test_a_leak_with_no_remedy_of_its_own_is_still_reported(judged, monkeypatch):
    monkeypatch.setattr("fabric.planes.kubernetes.checks._REMEDIES", {})

    assert judged(pod("acme", "h3")) == leak("acme", "globex")


def test_who_has_a_host_of_a_shared_control_plane_has_all(judged):
    assert (judged(control_plane("h1")), judged(control_plane("s1"))) == (leak("acme", *EVERYONE), set())


@pytest.mark.parametrize(
    ("resource", "verb", "group", "expected"),
    [
        ("namespaces/status", "update", "", lapse("acme")),
        ("namespaces/finalize", "update", "", lapse("acme")),
        ("namespaces", "delete", "", lapse("acme")),
        ("namespaces/status", "get", "", set()),
        ("ciliumnetworkpolicies", "create", "cilium.io", lapse("acme")),
        ("*", "*", "projectcalico.org", lapse("acme")),
        ("rolebindings", "create", k8s.RBAC, lapse("acme")),
        ("pods/binding", "create", "", lapse("acme")),
        ("serviceaccounts/token", "create", "", set()),
    ],
)
def test_a_right_in_its_own_namespace(judged, resource, verb, group, expected):
    assert judged(*grant("acme", "fabctl:acme", resource, verb, group)) == expected


@pytest.mark.parametrize(
    ("namespace", "subject", "resource", "verb", "expected"),
    [
        (None, JOINING, "secrets", "get", UNPROVEN),
        (None, "system:bootstrappers", "*", "*", UNPROVEN),
        (None, JOINING, "certificatesigningrequests/approval", "update", UNPROVEN),
        ("globex", "system:nodes", "configmaps", "get", UNPROVEN),
        (None, "system:nodes", "configmaps", "get", UNPROVEN),
        ("kube-system", "system:nodes", "configmaps", "get", set()),
        (None, "system:nodes", "certificatesigningrequests/selfnodeclient", "create", set()),
        ("kube-system", JOINING, "configmaps", "get", set()),
        (None, JOINING, "nodes", "get", set()),
        (None, JOINING, "certificatesigningrequests", "create", set()),
        (None, JOINING, "certificatesigningrequests/nodeclient", "create", set()),
    ],
)
def test_a_right_for_whoever_has_a_node(judged, namespace, subject, resource, verb, expected):
    role, binding = grant(namespace, subject, resource, verb)
    role["rules"][0] |= {"resourceNames": ["settings"]} if resource == "configmaps" else {}

    assert judged(role, binding) == expected


@pytest.mark.parametrize(
    ("config", "vlans"),
    [
        ({"type": "macvlan", "master": "eth0", "vlan": 200}, {0, 200}),
        ({"type": "sriov", "vlanId": 200}, {0, 200}),
        ({"type": "sriov", "master": "eth0.200"}, {0, 200}),
        ({"type": "bridge", "vlan": 200}, {0, 200}),
        ({"type": "bridge", "vlan": 200, "preserveDefaultVlan": False}, {200}),
        ({"type": "bridge", "vlanTrunk": [{"minID": 7, "maxID": 8}], "preserveDefaultVlan": False}, {7, 8}),
        ({"plugins": [{"type": "ipvlan", "master": "eth0.200"}, {"type": "tuning"}]}, {200}),
    ],
    ids=str,
)
def test_only_the_keys_that_a_plugin_reads_keep_it_off_the_untagged_network(config, vlans):
    items = [k8s.thing("Namespace", "ann"), attachment("ann", **config)]

    device = KUBERNETES.parse("k1", "", Capture(json.dumps({"items": items})))

    assert device.cluster.attachments["ann", "extra"].vlans == vlans


@pytest.mark.parametrize(
    "config",
    [{"type": "sriov", "vlan": 200, "vlan_trunk": "201"}, {"type": "sriov", "vlan": 201, "VLAN": 200}],
    ids=str,
)
def test_an_attachment_whose_tags_cannot_be_told(judged, config):
    assert judged(attachment("acme", **config)) == UNPROVEN


@pytest.mark.slow
def test_a_finished_pod_keeps_its_node_from_the_next_tenant(pushed, tmp_path):
    site = Site(shutil.copytree(pushed.root, tmp_path / "site"))
    plant(site, job := finished(pod("acme", "h2")))
    site.edit("tenants/acme.yaml", "h[1-2]", "h1")
    site.push("acme")
    site.edit("tenants/globex.yaml", "h[3-4]", "h[2-4]")

    assert "delete the pod" in " ".join(x.remedy for x in site.plan("globex").refusals)
    plant(site, without=[job])
    site.push("globex")
    assert errors(fabric.verify(site.load())) == set()


@pytest.mark.parametrize("text", ["kind: Secret\nstringData: {key: hunter2}\n", '[{"stringData": {"key": "hunter2"}}]'])
def test_objects_in_another_form_are_withheld(text):
    error = "GET /api: [Errno 111] Connection refused"

    assert ("hunter2" in KUBERNETES.scrub(text), KUBERNETES.scrub(error)) == (False, error)


@pytest.mark.parametrize("damage", [{"fabctl": None}, {"fabctl": {"format": 1, "absent": 7}}, {"items": {}}], ids=str)
def test_a_list_with_a_damaged_frame_is_neither_read_nor_changed(damage):
    config = json.dumps({"fabctl": {"format": 1}, "items": []} | damage)

    assert KUBERNETES.parse("k1", "", Capture(config)).gaps
    with pytest.raises(RejectedCommand):
        KUBERNETES.apply(config, ["apply Namespace ann {}"])
