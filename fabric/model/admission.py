"""The admission clauses whose meaning fabctl knows. It evaluates no other CEL, and relies on none."""

import re
from typing import NamedTuple

from fabric.model.cluster import POOL

NETWORKS, DEFAULT_NETWORK = "k8s.v1.cni.cncf.io/networks", "v1.multus-cni.io/default-network"
_SLOT = "<pool>"


class Clause(NamedTuple):
    # The requests that a policy must match for the clause to hold, each an operation and a core resource.
    requests: tuple[tuple[str, str], ...]
    expression: str
    message: str

    def written(self, pool: str) -> dict[str, str]:
        return {"expression": self.expression.replace(_SLOT, pool), "message": self.message.replace(_SLOT, pool)}


def _annotation(holder: str, key: str) -> str:
    return f"{holder}.metadata.?annotations[?'{key}'].orValue('')"


_CREATED = (("CREATE", "pods"),)
_WRITTEN = (*_CREATED, ("UPDATE", "pods"))
_NO_POD = "request.kind.kind != 'Pod'"
_NO_NEW_POD = f"{_NO_POD} || request.operation != 'CREATE'"
_USER = "request.userInfo.username"
_UNCHANGED = " && ".join(
    f"{_annotation('object', x)} == {_annotation('oldObject', x)}" for x in (NETWORKS, DEFAULT_NETWORK)
)

CLAUSES = {
    "nodeName": Clause(
        _CREATED, f"{_NO_NEW_POD} || object.spec.?nodeName.orValue('') == ''", "leave nodeName to the scheduler"
    ),
    "nodeSelector": Clause(
        _CREATED,
        f"{_NO_NEW_POD} || object.spec.?nodeSelector[?'{POOL}'].orValue('') == '{_SLOT}'",
        f"a pod needs the nodeSelector {POOL}={_SLOT}",
    ),
    "tolerations": Clause(
        _WRITTEN,
        f"{_NO_POD} || object.spec.?tolerations.orValue([]).all(t, !(t.?key.orValue('') in ['', '{POOL}'])"
        f" || (t.?operator.orValue('Equal') == 'Equal' && t.?value.orValue('') == '{_SLOT}')"
        " || (oldObject != null && t in oldObject.spec.?tolerations.orValue([])))",
        f"of the pool taints, a pod may tolerate only {POOL}={_SLOT}",
    ),
    "binding": Clause(
        (("CREATE", "pods/binding"), ("CREATE", "bindings")),
        f"request.kind.kind != 'Binding' || {_USER} == 'system:kube-scheduler'"
        f" || ({_USER}.startsWith('system:serviceaccount:')"
        f" && !{_USER}.startsWith('system:serviceaccount:' + request.namespace + ':'))",
        "only a scheduler binds pods to nodes",
    ),
    # ib-kubernetes, which runs in kube-system, writes each pod's GUID into the annotation.
    "attachments": Clause(
        _WRITTEN,
        f"{_NO_POD} || (oldObject != null && ({_USER}.startsWith('system:serviceaccount:kube-system:')"
        f" || ({_UNCHANGED}))) || ({_annotation('object', NETWORKS)}.matches('^[a-z0-9@., -]*$')"
        f" && {_annotation('object', DEFAULT_NETWORK)} == '')",
        "name only attachments of this namespace, separated by commas, and keep the default network",
    ),
    "externalIPs": Clause(
        (("CREATE", "services"), ("UPDATE", "services")),
        "request.kind.kind != 'Service' || size(object.spec.?externalIPs.orValue([])) == 0",
        "a service may not claim externalIPs",
    ),
}
_PATTERNS = {name: re.compile(re.escape(x.expression).replace(_SLOT, "([a-z0-9-]+)")) for name, x in CLAUSES.items()}


def recognise(expression: str) -> tuple[str, str] | None:
    """The clause, and the pool that it names."""
    found = ((name, pattern.fullmatch(expression)) for name, pattern in _PATTERNS.items())
    return next(((name, "".join(match.groups())) for name, match in found if match), None)
