"""What a report's findings mean for one tenant, and for a pair between which no path was found."""

from collections.abc import Collection
from dataclasses import replace

from fabric.analysis.parties import STRANGER, UNDERLAY
from fabric.errors import require_known
from fabric.findings.finding import Finding, worst
from fabric.findings.matrix import Matrix, concerning
from fabric.findings.report import Report
from fabric.findings.rules import PATHS, Rule, Verdict
from fabric.planes import registry

# Differences from the intent. Whatever path they open is a finding of its own.
_OF_THE_INTENT = (Rule.POLICY, Rule.MISSING, Rule.DRIFT)


def _opens_every_vni(finding: Finding) -> bool:
    """A party that can send to the underlay, or hears its frames, is in every VNI."""
    if finding.rule not in PATHS or UNDERLAY not in finding.parties:
        return False
    if UNDERLAY in (finding.receiver, *finding.receivers):
        return True
    return finding.plane is not None and registry.traffic(finding.plane).bridged


def concerns_all(finding: Finding) -> bool:
    """Whether a finding is in every tenant's own report."""
    ownerless = not finding.parties and finding.rule not in _OF_THE_INTENT
    return finding.verdict == "unproven" or ownerless or _opens_every_vni(finding)


def doubts(report: Report, plane: str) -> list[Finding]:
    """The findings for which "no path was found" on a plane does not prove that there is none."""

    def undermines(finding: Finding) -> bool:
        if finding.severity == "warning" or finding.rule in _OF_THE_INTENT:
            return False
        if finding.verdict == "fail" and _opens_every_vni(finding):
            return registry.traffic(plane).tunnelled
        return finding.bears_on(plane) and (finding.rule not in PATHS or not finding.parties)

    return list(filter(undermines, report.findings))


def by_tenant(report: Report) -> dict[str, Verdict]:
    """For each tenant and service that was judged, the verdict that a report limited to it has."""
    common = worst(filter(concerns_all, report.findings))
    failing: set[str] = set()
    for finding in report.findings:
        if finding.verdict == "fail":
            failing |= finding.affected
    judged = report.scope or (*report.tenants, *report.services)
    return {name: "fail" if name in failing else common for name in judged}


def limited(report: Report, names: Collection[str]) -> Report:
    """An audit's report, cut down to what involves some of its tenants, and every blind spot."""
    known = (*report.tenants, *report.services)
    require_known(names, known, "tenant", "--tenant", "name a VRF or a partition that `fabctl audit` lists")

    def cut(plane: str, matrix: Matrix) -> Matrix:
        mask = sum(matrix.leaks.parties.bit[name] for name in {*names, STRANGER})
        return Matrix(*(concerning(relation, mask, plane) for relation in matrix))

    def is_kept(finding: Finding) -> bool:
        return concerns_all(finding) or not finding.parties.isdisjoint(names)

    return replace(
        report,
        findings=[finding for finding in report.findings if is_kept(finding)],
        matrices={plane: cut(plane, matrix) for plane, matrix in report.matrices.items()},
        scope=list(dict.fromkeys(names)),
    )
