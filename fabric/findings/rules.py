"""The rules that a finding can break: each one's name, its verdict, and when it is reported."""

from enum import StrEnum
from typing import Literal, Self

Verdict = Literal["pass", "fail", "unproven"]
# What a finding of a rule does to a report. A warning leaves the verdict alone.
RuleVerdict = Literal["fail", "unproven", "warning"]


class Rule(StrEnum):
    """A rule compares and prints as the name that reports give it.

    The failing rules stand gravest first, which is the order of a report.
    """

    verdict: RuleVerdict

    def __new__(cls, name: str, verdict: RuleVerdict) -> Self:
        rule = str.__new__(cls, name)
        rule._value_ = name
        rule.verdict = verdict
        return rule

    LEAK = "leak", "fail"
    """Fails when one party can deliver to another on some plane. Passes when the intent allows every delivery."""

    UNDERLAY = "underlay", "fail"
    """Fails when a party reaches the default VRF, the switches' management or a VTEP, or controls its DPU, and so can
    send into any VNI. Passes when no party does."""

    FOREIGN_ROUTE = "foreign-route", "fail"
    """Fails when a party holds another's IP or MAC routes, though no delivery is shown. Passes when it holds only its
    own and those that a shared service needs."""

    FAIL_OPEN = "fail-open", "fail"
    """Fails when a subnet manager discards its partition file, and lets every port reach every other. Passes when it
    accepts the file."""

    ENFORCEMENT = "enforcement", "fail"
    """Fails when switches do not check P_Keys, management keys are not secret, or a GPU server does not confine its
    containers or guests. Passes when all of that is enforced. On a server with one tenant it is a warning."""

    STALE_KEY = "stale-key", "fail"
    """Fails when a port's P_Key table has a key that the config does not give it. Passes when no table has."""

    ESCAPE = "escape", "fail"
    """Fails when a shared GPU server runs software with a CVE that leads out to the host. Passes when each version has
    the known fixes. On a server with one tenant it is a warning."""

    POLICY = "policy", "fail"
    """Fails when groups can talk where no rule allows it, a guard is open, storage is exported or routed too widely,
    or a cluster does not confine a tenant. Passes when nothing is more open than the intent says."""

    MISSING = "missing", "fail"
    """Fails when something that the intent asks for is absent, or cannot connect. Passes when all of it must work.
    An absent InfiniBand port of no tenant is a warning."""

    DRIFT = "drift", "fail"
    """Fails when the tenant layer has something that the intent lacks, or other config uses a tenant's IDs. Passes
    when the layer has only what the compiler writes."""

    UNREADABLE = "unreadable", "unproven"
    """Cannot tell when a device did not answer, or what was read is cut, incomplete or at odds with the config.
    Passes when every device was read whole."""

    UNPARSED = "unparsed", "unproven"
    """Cannot tell when a line is not understood. Passes when each is understood, harmless or vouched for."""

    UNINSTALLED_ACL = "uninstalled-acl", "unproven"
    """Cannot tell when a switch does not show an ACL of its config as installed in full. Passes when it shows all."""

    EXTERNAL = "external", "unproven"
    """Cannot tell when a path leaves the devices that were read, or something that was not read decides it. Passes
    when no two parties can meet out there."""

    OPEN_JOIN = "open-join", "unproven"
    """Cannot tell when a VRF imports or leaks from another party's with no filter, and no route crosses only because
    none is announced. Passes when there is no such import or leak."""

    NO_TENANT = "no-tenant", "unproven"
    """Cannot tell when the intent has no tenant, or an audit finds none at all or none on its switches. Passes when
    there is a tenant to prove something of."""

    STALE_LOCK = "stale-lock", "unproven"
    """Cannot tell when a switch has a mark that allocations.lock does not know. Passes when the lock knows all."""

    OWED = "owed", "unproven"
    """Cannot tell when a switch missed a push while it was out of service. Passes once that push is made up for."""

    SHARED_VNI = "shared-vni", "unproven"
    """Cannot tell when two tenants use one VNI, as a VTEP accepts packets by VNI alone. Passes when none is shared."""

    SHARED_PORT = "shared-port", "unproven"
    """An audit cannot tell when several tenants may meet in one edge port, MLAG bond, VLAN, IPspace or default NVLink
    partition. Passes when each of those has one tenant."""

    MISCABLED = "miscabled", "unproven"
    """Cannot tell when an adapter, GPU, NIC or array port is not where the inventory says. Passes when each is."""

    UNKNOWN_GUID = "unknown-guid", "unproven"
    """Cannot tell when a fabric has an adapter or a GPU that the cabling lacks. Passes when the cabling has all."""

    UNACCOUNTED = "unaccounted", "unproven"
    """Cannot tell when a cluster has a user, node, volume or network rule that is not shown to be one tenant's or the
    operator's. Passes when each has an owner or is vouched for."""

    QUARANTINE = "quarantine", "warning"
    """Warns while a host is in quarantine, and passes once that is lifted."""

    ASSUMED_PEER = "assumed-peer", "warning"
    """Warns when the underlay's unnumbered ports were taken to lead to each other. Passes when the cabling or LLDP
    shows where they lead."""

    CAVEAT = "caveat", "warning"
    """Warns of what opens no path and may not be meant, such as an undefined route map, unmanaged settings or an
    NVLink partition that has lost bandwidth. Passes when there is nothing of the kind."""

    RAIL_MISMATCH = "rail-mismatch", "warning"
    """Warns when the ports of a rail network differ in MTU, PFC or ECN, or a host's port has a smaller MTU than its
    network. Passes when they agree."""

    TENANCY = "tenancy", "warning"
    """Warns when tenants share a server or a control plane in a way that the gpu-cloud posture would refuse. Passes
    when they do not."""

    ABSENT_NODE = "absent-node", "warning"
    """Warns when a host has not joined its cluster, and passes once all have."""

    LEFT_OVER = "left-over", "warning"
    """Warns when an SVM or a namespace that no tenant asks for is kept, as fabctl deletes no data. Passes once the
    operator has deleted it."""


FAILING = tuple(rule for rule in Rule if rule.verdict == "fail")
# The rules whose evidence is a path from one party to another.
PATHS = (Rule.LEAK, Rule.UNDERLAY, Rule.FOREIGN_ROUTE)
