"""The phrases that all formats of a report share."""

from collections import Counter
from collections.abc import Iterable

from fabric.analysis.parties import UNDERLAY
from fabric.findings.causes import Cause
from fabric.findings.declarations import Declaration, State
from fabric.findings.finding import MANY, Finding
from fabric.findings.grounds import Assumption, Trust, version
from fabric.findings.report import Report
from fabric.model.text import counted, format_numbers, listed
from fabric.planes import registry
from fabric.planes.base import Traffic

# In a report that is handed to a tenant, this one party stands for all others.
OTHERS = "(other tenants)"
NO_VERDICT = "The run has no verdict: it is still going, its input was bad, or it was stopped. Nothing is proved."


def planes() -> list[str]:
    """List the names of all kinds of traffic, whether or not a report has them."""
    return list(registry.installed().traffic)


def traffic(plane: str) -> Traffic:
    """Return a kind of traffic, which has the words for it."""
    return registry.traffic(plane)


def party(name: str) -> str:
    """Return the name that people read for a party of the analysis."""
    return "underlay" if name == UNDERLAY else name


def row_names(report: Report) -> list[str]:
    """List the tenants and services of a report, and in a tenant's own report the one party for all others."""
    names = [*report.tenants, *report.services]
    if report.withheld is not None:
        names.append(OTHERS)
    return names


def colour(finding: Finding) -> str:
    """Return the kind of colour that a finding is shown in: `warning`, or its verdict."""
    return "warning" if finding.severity == "warning" else finding.verdict


def sides(finding: Finding) -> list[str]:
    """Name who sends and who receives, leaving out an end that the finding does not have."""
    names = []
    for name, many in ((finding.sender, finding.senders), (finding.receiver, finding.receivers)):
        if name == MANY:
            names.append(listed(map(party, many), 3))
        elif name:
            names.append(party(name))
    return [name for name in names if name]


def between(finding: Finding, arrow: str = "->") -> str:
    """Name a finding's two ends, with an arrow if it fails."""
    return (f" {arrow} " if finding.verdict == "fail" else " and ").join(dict.fromkeys(sides(finding)))


def message(finding: Finding) -> str:
    """Return the finding's own message, and who else loses by it."""
    if not finding.users:
        return finding.message
    return f"{finding.message} This service is used by {listed(finding.users)}."


def errors(findings: Iterable[Finding]) -> str:
    """Count the errors by rule, as in `2 leak, 1 drift`."""
    rules = Counter(finding.rule for finding in findings if finding.severity == "error")
    return ", ".join(f"{count:,} {rule}" for rule, count in rules.items())


def summary(report: Report, audited: bool) -> str:
    """Say in one sentence what the verdict means."""
    found = errors(report.findings)
    if report.verdict == "fail":
        return f"Findings: {found}."
    if report.verdict != "pass":
        return f"No fault shows, but there are blind spots: {found}."
    *others, last = (traffic(plane).noun for plane in report.matrices)
    planes = f"{', '.join(others)} and {last}" if others else last
    proviso = _proviso(report)
    if report.scope:
        connected = "" if audited else "connected, and "
        return f"{listed(report.scope)}: {connected}apart from all others on {planes}{proviso}."
    if len(report.tenants) > 1:
        return f"{len(report.tenants):,} tenants are apart on {planes}{proviso}."
    return f"{counted(len(report.tenants), 'tenant')} found, with nothing to keep apart but the underlay{proviso}."


def _proviso(report: Report) -> str:
    """A pass under a policy, or of tenants that peer, must not read like any other."""
    if any(entry.kind == Trust.PEER for entry in report.assumptions):
        return ", except where they peer"
    kinds = {entry.kind for entry in report.declarations if entry.state == State.APPLIED}
    if "accepted" in kinds:
        return ", except where the policy accepts a finding"
    return ", given what the policy declares" if kinds else ""


def entry(declaration: Declaration) -> str:
    """Give an entry of the policy in one line, with a word first if it was not applied."""
    state = "" if declaration.state == State.APPLIED else f"[{declaration.state}] "
    return f"{state}{declaration.text} ({declaration.place})"


def cause(cause: Cause) -> str:
    """Say which findings have a cause, by their numbers in the report, and on which devices."""
    numbers = format_numbers(index + 1 for index in cause.findings)
    return f"{cause.rule}, finding{'s' if len(cause.findings) > 1 else ''} {numbers}, on {listed(cause.devices, 3)}"


def basis(report: Report) -> str:
    """Say how many devices were read, how many are twins, and whether live tables were among it."""
    devices, twins, live, _ = report.counts
    kind = " (all twins, not real switches)" if twins == devices else f" ({counted(twins, 'twin')})"
    rests_on = f"configs, and the live tables of {live:,}" if live else "configs alone"
    return f"Read from {counted(devices, 'device')}{kind if twins else ''}: {rests_on}."


def provenance(report: Report) -> str:
    """Say when the devices were read, and which release held them against which intent."""
    origin = report.provenance
    read = "The time of reading is not known."
    if origin.first_read and origin.last_read:
        first, last = (f"{moment:%Y-%m-%d %H:%M:%S}" for moment in (origin.first_read, origin.last_read))
        read = f"Read at {first} UTC." if first == last else f"Read from {first} to {last} UTC."
    against = f"against intent {origin.intent}" if origin.intent else "with no intent"
    if report.declarations:
        against = "under a policy"
    return f"{read} Judged by fabctl {version()}, {against}."


def declared(assumption: Assumption) -> str:
    """Say, in brackets, where the inventory declares an assumption."""
    return f"({listed(assumption.declared, 3)})" if assumption.declared else ""
