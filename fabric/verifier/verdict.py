"""The verdict: each plane's checks, put together in one report."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain

from fabric.analysis.parties import STRANGER
from fabric.findings import faults
from fabric.findings.finding import Evidence, Finding, quote, worst
from fabric.findings.matrix import Matrix, limited_to
from fabric.findings.report import Report
from fabric.findings.rules import FAILING, Rule
from fabric.intent import inventory
from fabric.intent.design import Design
from fabric.model.device import Device
from fabric.model.text import natural
from fabric.policy.owners import OwnedParties
from fabric.policy.reading import Policy
from fabric.policy.spelling import spelt_for
from fabric.verifier import assumptions, blindspots, conformance, isolation, staleness, withheld
from fabric.verifier.checks import Judgement
from fabric.verifier.declared import Declared, idle_entries
from fabric.verifier.services import ServiceUsers


def verify(design: Design, devices: list[Device], only: Collection[str] = (), diff: bool = True) -> Report:
    """Holds the devices against the intent. `only` limits the report to what bears on those tenants.

    With `diff` off, nothing is compared with the compiler's output, and the analysis stands alone.
    """
    judgement = Judgement(design, devices, design.inventory.vouches, reported=True)
    matrices = judgement.matrices
    if only:
        matrices = limited_to(matrices, sum(judgement.parties.bit.get(name, 0) for name in {*only, STRANGER}))
    drift = list(conformance.findings(design, devices)) if diff else []
    found = list(_against_the_intent(judgement, design, drift, only))
    for checks in judgement.checks:
        found += (finding for finding in checks.findings() if _concerns(finding, only))
    if diff:
        found += conformance.unmanaged(design, devices)
    paths = _by_cause(judgement, list(isolation.findings(judgement.reach, matrices)))
    found += (_with_culprit(finding, drift) for finding in (*paths, *_blind_spots(judgement)))
    return _report(judgement, design.tenants, design.services, found, matrices, only)


def audit(devices: list[Device], vouches: Mapping[str, str], policy: Policy | None = None) -> Report:
    """Judges devices with no intent. The names of VRFs, partitions, SVMs and namespaces say who the tenants are.

    The `policy` says what they share on purpose.
    """
    return report_of_audit(audited(devices, vouches, policy))


def audited(devices: list[Device], vouches: Mapping[str, str], policy: Policy | None) -> Judgement:
    """Works out who reaches whom in an audit."""
    return Judgement(None, devices, vouches, reported=True, policy=policy and spelt_for(policy, devices))


def report_of_audit(judgement: Judgement) -> Report:
    """Gives the verdict on what `audited` worked out."""
    parties = judgement.parties
    assert isinstance(parties, OwnedParties)
    declared = Declared(judgement.policy, parties)
    matrices = declared.without_services(judgement.matrices)
    excess = list(chain.from_iterable(checks.excess() for checks in judgement.checks))
    paths = list(map(declared.judged, (*isolation.findings(judgement.reach, matrices, audited=True), *excess)))
    found = list(map(declared.judged, chain.from_iterable(checks.findings() for checks in judgement.checks)))
    # An accepted path must not stand for one that is not.
    found += _by_cause(judgement, [path for path in paths if path.severity == "error"])
    found += (path for path in paths if path.severity == "warning")
    found += map(declared.judged, _blind_spots(judgement))
    # Another finding, such as a partition file that is discarded, says better why an audit has no tenant.
    if not parties.tenants and worst(found) == "pass":
        found.append(_no_tenant(judgement.devices))
    entries = [*declared.declarations(), *chain.from_iterable(checks.policy_entries() for checks in judgement.checks)]
    found += idle_entries(entries)
    matrices = declared.with_excess(matrices, excess)
    report = _report(judgement, parties.names(parties.tenants), declared.services, found, matrices, ())
    return replace(report, declarations=sorted(entries, key=lambda entry: entry.line or 0))


def _report(
    judgement: Judgement,
    owners: Collection[str],
    services: Collection[str],
    found: list[Finding],
    matrices: dict[str, Matrix],
    only: Collection[str],
) -> Report:
    vouchable = chain.from_iterable(checks.vouchable() for checks in judgement.checks)
    return Report(
        sorted(set(owners).difference(services), key=natural),
        judgement.devices,
        _ordered(found),
        matrices,
        blindspots.vouched(judgement.devices, judgement.vouches, vouchable),
        sorted(services, key=natural),
        list(only),
        assumptions=assumptions.of(judgement, only),
    )


def _against_the_intent(
    judgement: Judgement, design: Design, drift: list[Finding], only: Collection[str]
) -> Iterator[Finding]:
    """What tenants lack or have too much of, and where the lock is out of step."""
    services = ServiceUsers(design, judgement.checks)
    found = list(services.mark_where_cut_off(faults.findings(judgement.faults)))
    for checks in judgement.checks:
        found += services.mark_all(checks.outages(design))
    found += services.mark_all(withheld.findings(design))
    found += services.in_quarantine()
    found += services.mark_where_cut_off(drift)
    yield from (finding for finding in found if not only or not finding.affected.isdisjoint(only))
    yield from staleness.findings(design, judgement.devices, only)
    if not design.tenants:
        yield Finding(
            Rule.NO_TENANT,
            "The intent has no tenant, so nothing is proved.",
            "write a file for each tenant in tenants/, or draft them from the running fabric with `fabctl import`",
            (Evidence(inventory.FILE, inventory.FILE, None, "no file in tenants/ or services/"),),
        )


def _by_cause(judgement: Judgement, paths: list[Finding]) -> list[Finding]:
    for checks in judgement.checks:
        paths = checks.by_cause(paths)
    return paths


def _blind_spots(judgement: Judgement) -> list[Finding]:
    found = list(blindspots.unreadable(judgement.devices))
    found += blindspots.unparsed(judgement.devices, judgement.vouches)
    for checks in judgement.checks:
        found += checks.common_findings()
    return found


def _no_tenant(devices: list[Device]) -> Finding:
    return Finding(
        Rule.NO_TENANT,
        "No tenant was found, so nothing is proved.",
        "add the devices that have the tenants; or name each tenant's hosts, and use `fabctl verify`",
        quote(device.absence("nothing on it is a tenant's") for device in devices[:8]),
    )


def _concerns(finding: Finding, tenants: Collection[str]) -> bool:
    """A blind spot, or a finding that names nobody, concerns every tenant. With no tenants, all are meant."""
    if not tenants or finding.verdict == "unproven" or not finding.parties:
        return True
    return not finding.parties.isdisjoint(tenants)


def _with_culprit(finding: Finding, drift: list[Finding]) -> Finding:
    """Where a line of a path is also drift, that line is what to remove."""
    if finding.verdict != "fail":
        return finding
    path = {(item.file, item.line) for item in finding.evidence if item.line}
    for other in drift:
        if other.rule != Rule.DRIFT:
            continue
        for item in reversed(other.evidence):
            if (item.file, item.line) in path:
                return replace(finding, remedy=f"{item.file}:{item.line} is not in the intent; {other.remedy}")
    return finding


def _ordered(findings: list[Finding]) -> list[Finding]:
    """The gravest first, and what concerns one pair together."""

    def key(finding: Finding) -> tuple[object, ...]:
        rank = FAILING.index(finding.rule) if finding.verdict == "fail" else len(FAILING)
        return finding.severity, rank, natural(finding.sender or ""), natural(finding.receiver or "")

    return sorted(findings, key=key)
