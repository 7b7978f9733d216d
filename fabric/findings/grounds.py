"""What a verdict rests on: which snapshot and intent, what was taken on trust, and what was skipped."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cache
from importlib import metadata
from typing import Any, NamedTuple

from fabric.model.text import listed, natural


@cache
def version() -> str:
    """The release of fabctl that is running."""
    return metadata.version("fabctl")


class Trust(StrEnum):
    """The kinds of thing that a verdict takes on somebody's word. The values are in JSON and in metrics.

    A report lists them in this order.
    """

    NAMES = "names"
    WIRING = "wiring"
    GATEWAY = "gateway"
    GATEWAY_ACL = "gateway-acl"
    SERVICE = "service"
    ACCEPTED_RISK = "accepted-risk"
    PEER = "peer"
    DHCP = "dhcp"
    ALLOW = "allow"
    GROUPS = "groups"
    ACL_HEADERS = "acl-headers"
    NO_GUARDS = "no-guards"
    OUTBOUND_ACL = "outbound-acl"
    UNLISTED = "unlisted-addresses"
    UNMANAGED = "unmanaged"
    WITHHELD = "withheld"
    SANITISED = "sanitised"
    POSTURE = "posture"
    SHARED_SERVER = "shared-server"
    SERVER_LAYOUT = "server-layout"
    SUBNET_MANAGER = "subnet-manager"
    SIMULATOR = "simulator"
    PARTITIONS_ALONE = "partitions-alone"
    M_KEY = "m-key"
    M_KEY_LEASE = "m-key-lease"
    OPENSM_FILE = "opensm-file"
    UFM_RECORDS = "ufm-records"
    UFM_FILES = "ufm-files"
    NVLINK = "nvlink"
    BOOT_SVM = "boot-svm"
    ARRAY = "array"
    CLUSTER = "cluster"
    OWN_CLUSTER = "own-cluster"
    CONTROL_PLANE = "control-plane"
    NODE_KEYS = "node-keys"
    POD_NETWORK = "pod-network"
    DEVICE_PLUGIN = "device-plugin"
    PRIVILEGED = "privileged"
    CONNECTION = "connection"
    CABLING = "cabling"
    OUTSIDERS = "outsiders"
    NO_MANIFEST = "no-manifest"
    HOOKS = "hooks"
    KERNEL = "kernel"
    ACLS = "acls"
    PREFIX_LISTS = "prefix-lists"
    TARGET_LISTS = "route-target-lists"
    PROGRAMS = "programs"
    UNDERLAY = "underlay"
    MOMENT = "moment"


_SENTENCES = {
    Trust.GATEWAY: "The gateway {subjects} keeps its tenants apart. It is not read, and is the way out for {tenants}.",
    Trust.SERVICE: "The shared service {subjects} relays nothing between its users: {tenants}.",
    Trust.GATEWAY_ACL: "A link's outbound ACL also sees what leaves a VXLAN tunnel. Where one gateway's route is "
    "gone, only that keeps the packets of {tenants} from another that does not serve their network.",
    Trust.ACCEPTED_RISK: "The risk of the shared service {tenants} is accepted by {subjects}",
    Trust.PEER: "The hosts of {subjects} relay nothing for {tenants}, with which they peer.",
    Trust.DHCP: "The DHCP servers of {subjects} answer the relays for {tenants} truly, and pass nothing between them.",
    Trust.ALLOW: "The `allow` rules of {tenants} are meant. What they let pass is no finding.",
    Trust.GROUPS: "The groups of {tenants} divide IP on Ethernet alone. Their hosts use no other frames, forged "
    "answers to ARP or neighbour discovery, InfiniBand or NVLink to get round that.",
    Trust.ACL_HEADERS: "The ASICs that filter for {tenants} find a packet's ports and ICMPv6 type behind extension "
    "headers and VLAN tags. A later fragment has neither, and may pass wherever its protocol does.",
    Trust.NO_GUARDS: "No host of {tenants} forges its source, or sends to a service from outside a data network. "
    "`guards: false` leaves that to them.",
    Trust.OUTBOUND_ACL: "A port's outbound ACL also sees what leaves a VXLAN tunnel. Only that keeps a group of "
    "{tenants} from another's addresses outside the tenant's prefixes.",
    Trust.UNLISTED: "No host on a VLAN of {tenants} has an address outside the tenant's prefixes. Contracts take one "
    "for a service or what lies behind the gateway, which every group reaches.",
    Trust.UNMANAGED: "The `unmanaged` settings of {tenants} are meant. They count toward reach, and not as drift.",
    Trust.WITHHELD: "In quarantine or waiting to be sanitised, and so not held to be connected: {subjects}.",
    Trust.SANITISED: "The operator's record of what was sanitised is true for {subjects}.",
    Trust.POSTURE: "The enterprise posture is meant. It allows ways of sharing that gpu-cloud refuses.",
    Trust.SHARED_SERVER: "The kernel, GPU driver and hypervisor of {subjects} keep {tenants} to what each was given. "
    "Root there, and whoever starts containers or names guests, acts for no tenant, and gives no two "
    "a volume or a route.",
    Trust.SERVER_LAYOUT: "A GPU or NIC that a guest or container has taken hides from {subjects}. For those, "
    "`modules`, `pci` and `nvlink: none` are as declared.",
    Trust.SUBNET_MANAGER: "No tenant controls a subnet manager or a switch, whose ports reach all others: {subjects}.",
    Trust.SIMULATOR: "The fabric of {subjects} is a simulator. Enforcement at its switch ports and its management keys "
    "are not judged, so this verdict says nothing of hardware.",
    Trust.PARTITIONS_ALONE: "Of {subjects}, only partitions.conf was read. Not seen: the ports' tables, whether the "
    "switches enforce them, and whether management keys keep a host's root from rewriting them.",
    Trust.M_KEY: "No host's root can read the M_Key out of its own adapter. OpenSM gives all ports the same one: "
    "{subjects}.",
    Trust.M_KEY_LEASE: "The manager is never down for longer than the M_Key's lease, after which ports give the key "
    "away: {subjects}.",
    Trust.OPENSM_FILE: "The management keys in use are those of opensm.conf. The snapshot lacks some of what the "
    "ports and the running manager say: {subjects}.",
    Trust.UFM_RECORDS: "The ports hold and enforce what {subjects} has on record. Its API shows no port's table.",
    Trust.UFM_FILES: "On {subjects}, partitions.conf.user_ext joins no tenants, and no setting that the API leaves "
    "out turns enforcement off or exposes the M_Key. Its files are read only with connection.ssh_port.",
    Trust.NVLINK: "The NVLink switches route as {subjects} lists, and a GPU in no partition reaches no other.",
    Trust.BOOT_SVM: "The boot SVM of {subjects} answers an address of {tenants} only on the VLAN that has its subnet. "
    "No client that is no tenant carries files between tenants.",
    Trust.ARRAY: "{subjects} passes no packet from one IPspace to another, and its cluster's administrators give no "
    "tenant a copy of another's data. Tenants may share its space and speed.",
    Trust.CLUSTER: "The operators of the cluster {subjects}, and their accounts, webhooks, controllers and storage "
    "classes, act for no tenant.",
    Trust.OWN_CLUSTER: "Whoever has rights in {subjects}, and is in no other tenant's `admins`, acts for {tenants}.",
    Trust.CONTROL_PLANE: "The API server of {subjects} gives no rights but by RBAC and to nodes, exempts no tenant "
    "from admission, and puts only a tenant's people in its groups.",
    Trust.NODE_KEYS: "No tenant has a bootstrap token of {subjects}, or the key of a node that it gave up. The specs "
    "of pods, which agents on a tenant's host can list, hold no secret.",
    Trust.POD_NETWORK: "The network plugin of {subjects} enforces NetworkPolicy in both families, node ports included, "
    "and pods' attachments are as they are defined now.",
    Trust.DEVICE_PLUGIN: "In {subjects}, a resource that is named after a tenant hands out only that tenant's devices.",
    Trust.PRIVILEGED: "The pods of {tenants} may be root on their own nodes, and go no further from there.",
    Trust.CONNECTION: "What answers is the device itself. No certificate or host key is checked for {subjects}.",
    Trust.CABLING: "Hosts and switches are cabled as cabling.csv says, and no host forwards between its NICs.",
    Trust.OUTSIDERS: "VRFs and partitions that the intent does not have need not be apart from each other. "
    "`fabctl audit` judges that.",
    Trust.NAMES: "One name of a VRF or partition is one tenant. Hosts in the default VRF, and a management port in a "
    "VRF with mgmt, manage or oob in its name, are no tenant's.",
    Trust.WIRING: "No cable joins two ports unless LLDP or their addresses show it, and no host forwards between its "
    "NICs.",
    Trust.NO_MANIFEST: "The files of {subjects} are whole, current and of one moment. No manifest says so.",
    Trust.HOOKS: "No nftables rule, tc filter or forwarding entry of {subjects} moves a packet, and no frame gets past "
    "a bridge into the underlay. The snapshot has none of them.",
    Trust.KERNEL: "Nothing was added by hand to the kernel of {subjects}. Its rules, sysctls, filters and forwarding "
    "entries are not read, nor what FRR has in its route maps.",
    Trust.PREFIX_LISTS: "In a route map of {subjects}, a prefix list matches no route of the other address family.",
    Trust.TARGET_LISTS: "On {subjects}, deleting a list of all extended communities removes a route's route targets.",
    Trust.PROGRAMS: "No program on {subjects}, such as a relay or a proxy, passes packets between VRFs.",
    Trust.ACLS: "The hardware of {subjects} holds every ACL and contract of the config. That was not read.",
    Trust.UNDERLAY: "The underlay delivers a tunnel's packets to the endpoint that they name, and EVPN's routes to "
    "every leaf. Links are up, and hardware forwards as it is configured.",
    Trust.MOMENT: "No account, script or agent changed a device while they were read, or has since.",
}


class Assumption(NamedTuple):
    """One thing that was trusted or declared. With no tenants, it bears on all."""

    kind: Trust
    # The hosts, devices or services that it is about.
    subjects: tuple[str, ...] = ()
    tenants: tuple[str, ...] = ()
    # Where the inventory declares it, as file:line.
    declared: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        """What is taken to be true."""
        return _SENTENCES[self.kind].format(subjects=listed(self.subjects), tenants=listed(self.tenants))

    def to_json(self) -> dict[str, Any]:
        """The assumption as JSON, with every name, where the message has only the first few."""
        names = {"subjects": list(self.subjects), "tenants": list(self.tenants), "declared": list(self.declared)}
        return {"kind": self.kind.value, "message": self.message, **names}


class Skipped(NamedTuple):
    """A file, or a folder with all that is in it, that lay among the input and was not read as a config."""

    path: str
    reason: str


class Revision(NamedTuple):
    """Which intent a verdict was held against."""

    # Of fabric.yaml, cabling.csv and the files of tenants and services.
    sha256: str
    commit: str | None = None
    # Whether those files, or the lock, differ from that commit.
    modified: bool = False

    def __str__(self) -> str:
        digest = f"sha256:{self.sha256[:12]}"
        if self.commit is None:
            return digest
        return f"{digest}, git {self.commit[:12]}{' with changes' if self.modified else ''}"


@dataclass(frozen=True, slots=True)
class Provenance:
    """Where the input of a verdict came from."""

    # When the first and the last device were read. None if some file does not say.
    first_read: datetime | None = None
    last_read: datetime | None = None
    # None in an audit.
    intent: Revision | None = None
    skipped: tuple[Skipped, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """The keys that say in a JSON report where its input came from."""
        first, last = (moment and moment.isoformat() for moment in (self.first_read, self.last_read))
        return {
            "version": version(),
            "snapshot": {"time": first, "last_time": last},
            "intent": self.intent._asdict() if self.intent else None,
            "skipped": [entry._asdict() for entry in self.skipped],
        }


def sorted_names(names: Iterable[str]) -> tuple[str, ...]:
    """Returns names as an assumption lists them: each once, in natural order."""
    return tuple(sorted(set(names), key=natural))
