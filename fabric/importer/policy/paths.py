"""What is left under a draft, as comments: paths between tenants for a person to take in, and other findings."""

from collections import defaultdict

from fabric.analysis.parties import NO_TENANTS
from fabric.findings.finding import MANY, Finding
from fabric.findings.report import Report
from fabric.findings.rules import PATHS, Rule
from fabric.importer.policy.text import PolicyDraft, cited
from fabric.model.device import Source
from fabric.model.ip import Prefix
from fabric.model.text import listed, natural
from fabric.planes.ethernet.checks.audit import EthernetAudit
from fabric.report import words


def comment(draft: PolicyDraft, audit: EthernetAudit, report: Report) -> None:
    """Add the entries that would take the remaining paths in, all commented out, and say what no entry settles."""
    paths = [
        finding
        for finding in report.findings
        if finding.severity == "error" and finding.rule in (*PATHS, Rule.OPEN_JOIN) and finding.sender != MANY
    ]
    _services(draft, audit, paths)
    for finding in paths:
        entry = {"rule": finding.rule.value, "from": finding.sender, "to": finding.receiver}
        entry |= {"plane": finding.plane} if finding.plane else {}
        lines = cited([Source(item.device, item.file, item.line, item.text) for item in finding.evidence])
        draft.add("accepted", entry | {"reason": "", "until": "YYYY-MM-DD"}, [finding.message, *lines], active=False)
    for finding in report.findings:
        if finding.verdict == "fail" and (finding.rule not in PATHS or finding.sender == MANY):
            draft.remark(f"Still fails, as {finding.rule}: {finding.message}")
    for cause in report.causes:
        draft.remark(f"Still unproven, as {cause.rule}: {words.message(report.findings[cause.findings[0]])}")


def _services(draft: PolicyDraft, audit: EthernetAudit, paths: list[Finding]) -> None:
    """A VRF that exchanges routed packets with several others, and with more than any of them does, looks like one."""
    reaches: dict[str, set[str]] = defaultdict(set)
    for finding in paths:
        if finding.plane in ("ipv4", "ipv6") and finding.parties.isdisjoint(NO_TENANTS):
            reaches[finding.sender or ""].add(finding.receiver or "")
    partners = {name: {other for other in others if name in reaches.get(other, ())} for name, others in reaches.items()}
    for name, users in partners.items():
        if users and all(len(partners[user]) < len(users) for user in users) and name not in audit.policy.spec.services:
            subnets: set[Prefix] = set()
            for rib in audit.network.tables.all:
                if audit.reach.owners(rib) == audit.reach.parties.bit[name]:
                    subnets.update(rib.subnets)
            service = {"users": sorted(users, key=natural), "prefixes": list(map(str, sorted(subnets)))}
            why = (
                f"{name} exchanges packets with {listed(users)}. These are all its subnets: keep those that are meant."
            )
            draft.add("services", {name: service}, [why], active=False)
