"""A Kubernetes cluster as its API shows it. fabctl's own objects are facts; the analysis reads `Cluster`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fabric.model.facts import Fact
from fabric.model.ip import Prefix
from fabric.model.source import Source

PLANE = "kubernetes"
# Begins the name of each object that fabctl writes.
PREFIX = "fabctl-"
# A node's label and taint. The NodeRestriction plugin keeps a kubelet from setting labels of this domain.
POOL = "fabctl.node-restriction.kubernetes.io/pool"
# Pools that are no tenant's. No node is ever in the last.
SHARED, PARKED, CLOSED = "shared", "parked", "closed"
NAME, TENANT = "kubernetes.io/metadata.name", "fabctl/tenant"
# Stays on a namespace that fabctl made, even once its push is undone.
MADE_FOR = "fabctl/made-for"
SECURITY = "pod-security.kubernetes.io/enforce"
RESOURCE = "k8s.v1.cni.cncf.io/resourceName"
DEFAULT_DENY = f"{PREFIX}default-deny"
SYSTEM_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease")

# In the place of an API group, for a rule about paths such as /healthz.
NO_RESOURCE = "/"

ATTACHMENT, ADMISSION = "NetworkAttachmentDefinition", "ValidatingAdmissionPolicy"
ADMISSION_BINDING = f"{ADMISSION}Binding"


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str

    @property
    def home(self) -> str:
        """The namespace that an object of fabctl's is for. A node has none."""
        if self.kind in ("Node", "Namespace"):
            return self.name if self.kind == "Namespace" else ""
        return self.namespace or self.name.removeprefix(PREFIX)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


@dataclass(frozen=True, slots=True)
class Held(Fact):
    """An object of fabctl's, as canonical JSON. Of a node or a namespace, only fabctl's labels and taints."""

    ref: Ref
    body: str

    @property
    def content(self) -> dict[str, Any]:
        content: dict[str, Any] = json.loads(self.body)
        return content

    def label(self, key: str) -> str | None:
        value: str | None = self.content.get("labels", {}).get(key)
        return value

    @property
    def guards(self) -> bool:
        """Whether more is possible without it. All else grants."""
        if self.ref.kind == "Node":
            return self.label(POOL) == PARKED
        if self.ref.kind == "NetworkPolicy":
            return self.ref.name == DEFAULT_DENY
        return self.ref.kind in ("Namespace", ADMISSION, ADMISSION_BINDING)


def held(ref: Ref, content: Mapping[str, Any]) -> Held:
    return Held(ref, json.dumps({k: v for k, v in content.items() if v}, sort_keys=True, separators=(",", ":")))


def in_pool(node: str, pool: str, tainted: bool = True) -> Held:
    taints = [{"key": POOL, "value": pool, "effect": "NoSchedule"}] * tainted
    return held(Ref("Node", "", node), {"labels": {POOL: pool}, "taints": taints})


class Requirement(NamedTuple):
    """The label is there, with one of the values if there are any. Or, negated, that is not so."""

    key: str
    values: tuple[str, ...] | None
    negated: bool = False


Selector = tuple[Requirement, ...]


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all((x.key in labels and (x.values is None or labels[x.key] in x.values)) != x.negated for x in selector)


class Namespace(NamedTuple):
    labels: dict[str, str]
    terminating: bool
    source: Source

    @property
    def is_marked(self) -> bool:
        return TENANT in self.labels

    @property
    def made_for(self) -> str | None:
        return self.labels.get(TENANT, self.labels.get(MADE_FOR))


class Node(NamedTuple):
    pool: str | None
    ranges: tuple[Prefix, ...]
    control_plane: bool
    source: Source


class Pod(NamedTuple):
    namespace: str
    node: str
    addresses: tuple[Prefix, ...]
    privileges: tuple[str, ...]
    # Each as its namespace and name. An empty name stands for a request that cannot be read.
    attachments: tuple[tuple[str, str], ...]
    source: Source
    # The pool that it asks for, if it has no node yet.
    pool: str | None = None
    finished: bool = False


class Peer(NamedTuple):
    """Pods of some namespaces, or a block of addresses. With neither, anyone."""

    source: Source
    namespaces: Selector | None = None
    block: Prefix | None = None
    excepted: tuple[Prefix, ...] = ()


class Policy(NamedTuple):
    """One direction of a NetworkPolicy, without its peers inside the namespace."""

    namespace: str
    direction: str
    every_pod: bool
    peers: tuple[Peer, ...]


class Rule(NamedTuple):
    groups: tuple[str, ...]
    resources: tuple[str, ...]
    verbs: tuple[str, ...]
    # Whether it is only for objects that it names.
    named: bool = False


class Binding(NamedTuple):
    """What one subject may do in a namespace, or with none in all. A service account goes by its user name."""

    name: str
    kind: str
    subject: str
    namespace: str
    rules: tuple[Rule, ...]
    source: Source


class Attachment(NamedTuple):
    # Ethernet has the VLAN 0 where it is not tagged.
    vlans: frozenset[int]
    pkeys: frozenset[int]
    understood: bool
    source: Source


class Guard(NamedTuple):
    """The clauses of `admission.py` that a bound policy is sure to enforce, each with the pool that it names."""

    namespaces: Selector
    clauses: dict[str, str]
    source: Source


@dataclass(slots=True)
class Cluster:
    namespaces: dict[str, Namespace] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    pods: list[Pod] = field(default_factory=list)
    policies: list[Policy] = field(default_factory=list)
    bindings: list[Binding] = field(default_factory=list)
    attachments: dict[tuple[str, str], Attachment] = field(default_factory=dict)
    guards: list[Guard] = field(default_factory=list)
    # Volume claims, and services with external addresses, each with its namespace.
    claims: list[tuple[str, Source]] = field(default_factory=list)
    services: list[tuple[str, Source]] = field(default_factory=list)
    # The UID of kube-system, by which one cluster under two names shows.
    identity: str = ""

    def contents(self, namespace: str) -> list[Source]:
        """The pods and the volume claims."""
        pods = (pod.source for pod in self.pods if pod.namespace == namespace)
        return [*pods, *(source for home, source in self.claims if home == namespace)]
