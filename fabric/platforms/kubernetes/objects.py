"""The kinds that fabctl reads, and the little that it keeps of each. What is not named here is never stored."""

import json
import re
from collections.abc import Iterator
from typing import Any

from fabric.model import cluster as k
from fabric.model.admission import DEFAULT_NETWORK, NETWORKS
from fabric.model.cluster import Held, Ref

Object = dict[str, Any]
_RBAC, _ADMISSION = "rbac.authorization.k8s.io/v1", "admissionregistration.k8s.io/v1"
# Each with its API version and resource, in the order in which they are written: guards first, and bindings last.
KINDS = {
    k.ADMISSION: (_ADMISSION, "validatingadmissionpolicies"),
    k.ADMISSION_BINDING: (_ADMISSION, "validatingadmissionpolicybindings"),
    "Namespace": ("v1", "namespaces"),
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies"),
    k.ATTACHMENT: ("k8s.cni.cncf.io/v1", "network-attachment-definitions"),
    "Node": ("v1", "nodes"),
    "Role": (_RBAC, "roles"),
    "ClusterRole": (_RBAC, "clusterroles"),
    "RoleBinding": (_RBAC, "rolebindings"),
    "ClusterRoleBinding": (_RBAC, "clusterrolebindings"),
    "Pod": ("v1", "pods"),
    "Service": ("v1", "services"),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims"),
}
ORDER = {kind: number for number, kind in enumerate(KINDS)}
# Others make these, and fabctl only sets some labels on them.
MARKED = {"Namespace": (k.TENANT, k.SECURITY), "Node": (k.POOL,)}
WRITTEN = KINDS.keys() - {"Pod", "Service", "PersistentVolumeClaim"}
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_PARTS = ("spec", "rules", "roleRef", "subjects")
_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
# The keys of a CNI config whose values are kept. Any other may be a password, or have one in a URL.
_CNI = {"cniversion", "name", "type", "plugins", "master", "vlan", "vlanid", "vlantrunk", "id", "minid", "maxid"}
_CNI |= {"spoofchk", "trust", "pkey", "link_state", "preservedefaultvlan", "ibkubernetesenabled", "rdmaisolation"}
_CNI |= {"ipam", "ipranges", "range", "range_start", "exclude"}
# What the baseline Pod Security Standard lets a container add.
_CAPABILITIES = {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"}
_CAPABILITIES |= {"SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"}
_SELINUX_TYPES = ("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"


def ref_of(item: Object) -> Ref:
    ref = Ref(item["kind"], item["metadata"].get("namespace", ""), item["metadata"]["name"])
    if not all(isinstance(part, str) for part in ref):
        raise TypeError("a kind or a name is no text")
    return ref


def bare(ref: Ref, version: str = "") -> Object:
    metadata = {"name": ref.name} | ({"namespace": ref.namespace} if ref.namespace else {})
    return {"apiVersion": version or KINDS[ref.kind][0], "kind": ref.kind, "metadata": metadata}


def is_known(item: Object) -> bool:
    """Calico has a NetworkPolicy too."""
    return item["kind"] in KINDS and item["apiVersion"] == KINDS[item["kind"]][0]


def _only(values: Object | None, *keys: str) -> Object:
    return {key: values[key] for key in keys if values and key in values}


def reduce(item: Object) -> Object | None:
    """None for what has no bearing. Reducing twice changes nothing."""
    ref, metadata, spec = ref_of(item), item["metadata"], item.get("spec") or {}
    kept, labels = bare(ref, item["apiVersion"]), metadata.get("labels") or {}
    if not is_known(item) or ref.kind == "PersistentVolumeClaim":
        return kept
    if ref.kind == "Pod":
        return kept | pod if (pod := _pod(item)) else None
    if ref.kind == "Service":
        return kept | {"spec": _only(spec, "externalIPs")} if spec.get("externalIPs") else None
    if ref.kind == "Namespace":
        kept["metadata"] |= _only(metadata, "deletionTimestamp", *["uid"] * (ref.name == "kube-system"))
    elif ref.kind == "Node":
        labels = _only(labels, k.POOL, CONTROL_PLANE)
        taints = [_only(x, "key", "value", "effect") for x in spec.get("taints") or () if x["key"] == k.POOL]
        kept["spec"] = _only(spec, "podCIDRs") | ({"taints": taints} if taints else {})
    else:
        labels = _only(labels, k.TENANT)
        kept |= {part: item[part] for part in _PARTS if item.get(part)}
    if ref.kind == "NetworkPolicy":
        kept["spec"] = {"podSelector": {}} | spec
    if ref.kind == k.ATTACHMENT:
        kept["spec"] = {"config": _without_secrets(spec.get("config", ""))}
        if annotations := _only(metadata.get("annotations"), k.RESOURCE):
            kept["metadata"]["annotations"] = annotations
    kept["metadata"] |= {"labels": labels} if labels else {}
    return kept


def _without_secrets(config: str) -> str:
    def kept(pairs: list[tuple[str, object]]) -> Object:
        found: Object = {}
        # Of two keys the last wins, so it must stay the last.
        for key, value in pairs:
            found.pop(key, None)
            found[key] = value if key.casefold() in _CNI else None
        return found

    try:
        data = json.loads(config, object_pairs_hook=kept)
    except (ValueError, RecursionError):
        data = None
    return json.dumps(data) if isinstance(data, dict) else ""


def _pod(item: Object) -> Object | None:
    spec, status, metadata = item.get("spec") or {}, item.get("status") or {}, item["metadata"]
    place = _only(spec, "nodeName")
    if status.get("phase") in ("Succeeded", "Failed"):
        # Nothing of it runs, but its node may still read its secrets.
        nothing: Object = {"privileges": [], "attachments": []}
        return {"spec": place, "status": _only(status, "phase"), "fabctl": nothing} if spec.get("nodeName") else None
    if not spec.get("nodeName") and (selector := _only(spec.get("nodeSelector"), k.POOL)):
        place["nodeSelector"] = selector
    found = {"privileges": sorted(set(_privileges(metadata, spec))), "attachments": sorted(set(_attachments(metadata)))}
    earlier = {} if "containers" in spec else item.get("fabctl", {})
    summary = {key: values or earlier.get(key, []) for key, values in found.items()}
    return {"spec": place, "status": _only(status, "podIPs"), "fabctl": summary}


def _privileges(metadata: Object, spec: Object) -> Iterator[str]:
    annotations = (metadata.get("annotations") or {}).items()
    yield from ("unconfined" for key, value in annotations if key.startswith(_APPARMOR) and value == "unconfined")
    yield from (key for key in ("hostNetwork", "hostPID", "hostIPC") if spec.get(key))
    yield from ("hostPath" for volume in spec.get("volumes") or () if "hostPath" in volume)
    containers = [x for key in ("containers", "initContainers", "ephemeralContainers") for x in spec.get(key) or ()]
    yield from ("hostPort" for x in containers for port in x.get("ports") or () if port.get("hostPort"))
    for context in (each.get("securityContext") or {} for each in (spec, *containers)):
        yield from ["privileged"] * bool(context.get("privileged"))
        yield from ["hostProcess"] * bool((context.get("windowsOptions") or {}).get("hostProcess"))
        yield from ["procMount"] * (context.get("procMount", "Default") != "Default")
        linux = context.get("seLinuxOptions") or {}
        if linux.get("user") or linux.get("role") or linux.get("type", "") not in _SELINUX_TYPES:
            yield "seLinuxOptions"
        profiles = (context.get(key) or {} for key in ("seccompProfile", "appArmorProfile"))
        yield from ("unconfined" for profile in profiles if profile.get("type") == "Unconfined")
        yield from ["capabilities"] * (
            not _CAPABILITIES.issuperset((context.get("capabilities") or {}).get("add") or ())
        )


def any_case(pairs: list[tuple[str, object]]) -> Object:
    """Go reads JSON keys in any case. Which of two alike wins depends on their types, and on who passed them on."""
    found = {key.casefold(): value for key, value in pairs}
    if len(found) < len(pairs):
        raise ValueError("a key is there twice")
    return found


def _attachments(metadata: Object) -> Iterator[str]:
    """Only the names leave the annotations. Multus looks for a default network in kube-system."""
    for key, home in ((NETWORKS, metadata["namespace"]), (DEFAULT_NETWORK, "kube-system")):
        text = (metadata.get("annotations") or {}).get(key, "").strip()
        try:
            if any(sign in text for sign in '[{"'):
                rows = json.loads(text, object_pairs_hook=any_case)
                names = [f"{row.get('namespace') or home}/{row['name']}" for row in rows]
            else:
                words = (word.partition("@")[0].strip() for word in text.split(",") if text)
                names = [word if "/" in word else f"{home}/{word}" for word in words]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            names = [""]
        yield from (name if re.fullmatch(f"{_NAME}/{_NAME}", name) else "/" for name in names)


def fact_of(item: Object) -> Held | None:
    """Of a reduced object."""
    ref, metadata = ref_of(item), item["metadata"]
    if not is_known(item):
        return None
    if ref.kind in MARKED:
        marks = {"labels": _only(metadata.get("labels"), *MARKED[ref.kind]), **_only(item.get("spec"), "taints")}
        # Others set the level of Pod Security too.
        ours = k.TENANT in marks["labels"] if ref.kind == "Namespace" else any(marks.values())
        return k.held(ref, marks) if ours else None
    # An operator may well call the role that fabctl logs in with `fabctl-admin`.
    if ref.kind in WRITTEN and ref.name.startswith(k.PREFIX) and k.TENANT in metadata.get("labels", {}):
        return k.held(ref, _only(metadata, "labels", "annotations") | _only(item, *_PARTS))
    return None


def whole(fact: Held) -> Object:
    """The object that states a fact, if there was none of its name."""
    item, content = bare(fact.ref), fact.content
    item["metadata"] |= _only(content, "labels", "annotations")
    if fact.ref.kind == "Namespace" and fact.label(k.TENANT):
        item["metadata"]["labels"][k.MADE_FOR] = fact.label(k.TENANT)
    return item | _only(content, *_PARTS) | ({"spec": _only(content, "taints")} if fact.ref.kind == "Node" else {})


def marks(item: Object, content: Object) -> Object:
    """The merge patch that gives a node or a namespace these marks, and leaves others' labels and taints."""
    patch: Object = {"metadata": {"labels": {x: content.get("labels", {}).get(x) for x in MARKED[item["kind"]]}}}
    if item["kind"] == "Node":
        others = [x for x in item.get("spec", {}).get("taints") or () if x["key"] != k.POOL]
        patch["spec"] = {"taints": [*others, *content.get("taints", ())]}
    return patch
