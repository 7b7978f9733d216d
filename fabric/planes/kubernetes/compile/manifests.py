"""The Kubernetes objects of one tenant. Each spells out the API's defaults, so that it reads back as it was sent."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from fabric.intent.design import Design, Network
from fabric.model import cluster as k
from fabric.model.admission import CLAUSES, SHARED_CLAUSES
from fabric.model.cluster import OwnedObject, Ref
from fabric.model.infiniband import key_text
from fabric.model.ip import BITS, Ip
from fabric.planes.kubernetes.intent import kubernetes
from fabric.planes.kubernetes.intent.kubernetes import ClusterTenant, PodNetwork

_RBAC = "rbac.authorization.k8s.io"
_READ = ["get", "list", "watch"]
_WRITE = [*_READ, "create", "update", "patch", "delete", "deletecollection"]
_PODS = ["pods", "pods/attach", "pods/eviction", "pods/exec", "pods/log", "pods/portforward"]
# Less than the built-in `edit`, which may change network policies.
_IN_A_NAMESPACE = (
    ("", [*_PODS, "configmaps", "persistentvolumeclaims", "secrets", "serviceaccounts", "services"], _WRITE),
    ("", ["endpoints", "events", "limitranges", "resourcequotas"], _READ),
    ("apps", ["deployments", "deployments/scale", "replicasets", "statefulsets", "statefulsets/scale"], _WRITE),
    ("autoscaling", ["horizontalpodautoscalers"], _WRITE),
    ("batch", ["cronjobs", "jobs"], _WRITE),
    ("k8s.cni.cncf.io", ["network-attachment-definitions"], _READ),
    ("networking.k8s.io", ["networkpolicies"], _READ),
)
_BOTH_WAYS = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}


def _object(tenant: str, kind: str, namespace: str, name: str, **content: Any) -> OwnedObject:
    return k.held(Ref(kind, namespace, name), {"labels": {k.TENANT: tenant}, **content})


def _namespace(tenant: str, name: str, privileged: bool) -> OwnedObject:
    labels = {k.TENANT: tenant, k.SECURITY: "privileged" if privileged else "baseline"}
    return k.held(Ref("Namespace", "", name), {"labels": labels})


def guards(
    tenant: str, namespace: str, pool: str, privileged: bool = False, own: Sequence[str] = ()
) -> Iterator[OwnedObject]:
    """Yields the objects that confine a namespace: itself, a default deny, and an admission policy with its binding.

    `own` are the tenant's resources on shared nodes. With no address block, the policy holds for both families.
    """
    yield _namespace(tenant, namespace, privileged)
    yield _object(tenant, "NetworkPolicy", namespace, k.DEFAULT_DENY, spec=_BOTH_WAYS)
    name, anything = k.PREFIX + namespace, {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}
    clauses = dict.fromkeys(CLAUSES.values(), pool)
    if pool == k.SHARED:
        allowed = {"resources": " ".join(own), "CDI devices": f"{k.CDI_KIND}={tenant}"}
        clauses |= {clause: allowed.get(title, "") for title, clause in SHARED_CLAUSES.items()}
    requests = chain.from_iterable(clause.requests for clause in clauses)
    resources = sorted({resource for _, resource in requests})
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": resources}
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": anything | {"resourceRules": [rule | {"scope": "*"}]},
        "validations": [clause.written(names) for clause, names in clauses.items()],
    }
    yield _object(tenant, k.ADMISSION, "", name, spec=policy)
    matched = anything | {"namespaceSelector": {"matchLabels": {k.NAME: namespace}}}
    binding = {"policyName": name, "validationActions": ["Deny"], "matchResources": matched}
    yield _object(tenant, k.ADMISSION_BINDING, "", name, spec=binding)


def of_tenant(design: Design, cluster_tenant: ClusterTenant) -> Iterator[OwnedObject]:
    """Yields all of a tenant's objects in its cluster.

    A tenant with a whole cluster gets no guards: it could lift them, and has no neighbour there.
    """
    tenant, namespace = cluster_tenant.tenant, cluster_tenant.namespace
    if cluster_tenant.grain == "cluster":
        yield k.held(Ref("Namespace", "", namespace), {"labels": {k.TENANT: tenant}})
        yield from _access(
            cluster_tenant, "ClusterRole", "", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
        )
    else:
        own = kubernetes.own_resources(design.inventory, cluster_tenant)
        yield from guards(tenant, namespace, cluster_tenant.pool, cluster_tenant.privileged, own)
        yield _object(tenant, "NetworkPolicy", namespace, f"{k.PREFIX}own", spec=_own_traffic(design, cluster_tenant))
        rules = [{"apiGroups": [group], "resources": names, "verbs": verbs} for group, names, verbs in _IN_A_NAMESPACE]
        yield from _access(cluster_tenant, "Role", namespace, rules)
    if cluster_tenant.grain == "namespace":
        yield _quota(design, cluster_tenant)
    for uplink in kubernetes.uplinks(design, cluster_tenant):
        annotations = {k.RESOURCE: kubernetes.resource_of(design.inventory, cluster_tenant, uplink.role)}
        config = json.dumps({"cniVersion": "0.3.1", "name": f"{namespace}.{uplink.name}", **_plugin(uplink)})
        yield _object(tenant, k.ATTACHMENT, namespace, uplink.name, annotations=annotations, spec={"config": config})


def _quota(design: Design, cluster_tenant: ClusterTenant) -> OwnedObject:
    """None of the resources that are handed out with no regard to the owner. A quota has no wildcard for the rest."""
    inventory = design.inventory
    pooled = {k.ANY_GPU, f"{k.ANY_GPU}.shared"}
    prefix, owner = (
        kubernetes.server_of(inventory, cluster_tenant).resource_prefix,
        inventory.owners[cluster_tenant.tenant],
    )
    pooled.update(k.nic_resource(prefix, nic.role) for nic in inventory.nics(owner))
    pooled.update(k.nic_resource(prefix, hca.role) for hca in inventory.hcas(owner))
    hard = {f"requests.{resource}": "0" for resource in pooled}
    return _object(cluster_tenant.tenant, k.QUOTA, cluster_tenant.namespace, f"{k.PREFIX}devices", spec={"hard": hard})


def _access(
    cluster_tenant: ClusterTenant, kind: str, namespace: str, rules: list[dict[str, list[str]]]
) -> Iterator[OwnedObject]:
    name = k.PREFIX + cluster_tenant.namespace
    yield _object(cluster_tenant.tenant, kind, namespace, name, rules=rules)
    subjects = [{"apiGroup": _RBAC, "kind": "Group", "name": group} for group in cluster_tenant.admins]
    role = {"apiGroup": _RBAC, "kind": kind, "name": name}
    yield _object(cluster_tenant.tenant, f"{kind}Binding", namespace, name, roleRef=role, subjects=subjects)


def _own_traffic(design: Design, cluster_tenant: ClusterTenant) -> dict[str, Any]:
    """Inside the namespace, to the cluster's DNS, and from nodes of its own out to its own networks."""
    inside: list[dict[str, Any]] = [{"podSelector": {}}]
    blocks: list[dict[str, Any]] = []
    if cluster_tenant.grain == "pool":
        for network in design.tenants[cluster_tenant.tenant].networks:
            blocks += ({"ipBlock": {"cidr": str(prefix)}} for prefix in network.subnets())
    dns = {"namespaceSelector": {"matchLabels": {k.NAME: "kube-system"}}}
    dns["podSelector"] = {"matchLabels": {"k8s-app": "kube-dns"}}
    lookups = {"to": [dns], "ports": [{"port": 53, "protocol": protocol} for protocol in ("UDP", "TCP")]}
    return _BOTH_WAYS | {"ingress": [{"from": inside}], "egress": [{"to": [*inside, *blocks]}, lookups]}


def _plugin(uplink: PodNetwork) -> dict[str, Any]:
    if uplink.network is None:
        plugin = {"type": "ib-sriov", "pkey": key_text(uplink.pkey), "link_state": "enable"}
        # With this on, the plugin starts no pod until ib-kubernetes has given it a GUID.
        return plugin | {"ibKubernetesEnabled": uplink.through_ufm, "rdmaIsolation": True}
    ranges = list(_pod_ranges(uplink.network))
    ipam = {"ipam": {"type": "whereabouts", "ipRanges": ranges}} if ranges else {}
    return {"type": "sriov", "vlan": uplink.vlan, "spoofchk": "on", "trust": "off", **ipam}


def _pod_ranges(network: Network) -> Iterator[dict[str, Any]]:
    """Hosts fill a prefix from below, so pods get its upper half."""
    for family, prefix in network.prefixes.items():
        start = Ip(family, (prefix.first + prefix.last + 1) // 2)
        used = {*network.first_hop, *(member.addresses[family] for member in network.members)}
        used.update(*network.leaf_addresses.values())
        taken = [address for address in sorted(used) if address.family == family and address >= start]
        pod_range: dict[str, Any] = {"range": str(prefix), "range_start": str(start)}
        if taken:
            pod_range["exclude"] = [f"{address}/{BITS[family]}" for address in taken]
        yield pod_range
