"""What an audit of the snapshot fails on, held against the verdict of the new inventory. None of it may get lost."""

from dataclasses import replace

from fabric.findings.finding import Finding
from fabric.findings.report import Report
from fabric.findings.rules import PATHS, Rule
from fabric.importer.draft import Draft
from fabric.intent.design import Design
from fabric.model.device import Device, Source
from fabric.verifier import verdict

# These can be vouched for or mended while a leak stays, so they do not stand for one.
_PASSING = (Rule.UNPARSED, Rule.UNREADABLE, Rule.MISSING)


def of_an_audit(draft: Draft, design: Design, devices: list[Device]) -> list[Finding]:
    """Return the audit's failures under the inventory's names, without the routes that are shared on purpose."""
    names = {owner.vrf or name: name for name, owner in draft.owners.items()}
    for name, owner in draft.owners.items():
        names |= {f"vni:{network['vni']}": name for network in owner.networks.values() if "vni" in network}
    shared: set[frozenset[str]] = set()
    for name, tenant in design.tenants.items():
        shared.update(
            frozenset((name, service)) for service in (*tenant.uses, *(partner.name for partner in tenant.partners))
        )

    def renamed(finding: Finding) -> Finding:
        parties = tuple(names.get(party, party) for party in finding.parties)
        return replace(finding, sender=None, receiver=None, senders=parties, receivers=())

    def is_meant(finding: Finding) -> bool:
        served: set[str] = set()
        for pair in shared:
            if pair <= finding.parties:
                served |= pair
        routed = finding.rule in (Rule.LEAK, Rule.FOREIGN_ROUTE) and finding.plane != "l2"
        return routed and bool(served) and served == finding.parties

    failures = (renamed(finding) for finding in verdict.audit(devices, {}).findings if finding.verdict == "fail")
    return [finding for finding in failures if not is_meant(finding)]


def lines(finding: Finding) -> set[tuple[str, int | str]]:
    """Return the config lines that a finding quotes, in a form that two reports can be compared by."""
    return {(item.file, item.line or item.text) for item in finding.evidence}


def hidden(leaks: list[Finding], report: Report) -> list[Finding]:
    """Return the leaks of whose parties and lines `verify` says nothing that lasts as long as they do."""
    parties: set[str] = set()
    quoted: set[tuple[str, int | str]] = set()
    for finding in report.findings:
        if finding.severity == "error" and finding.rule not in _PASSING:
            parties |= finding.parties
            quoted |= lines(finding)
    return [leak for leak in leaks if parties.isdisjoint(leak.parties) and quoted.isdisjoint(lines(leak))]


def tell(draft: Draft, leaks: list[Finding], report: Report) -> None:
    """Note the paths that `verify` shows only as drift or as a blind spot."""
    paths = [finding for finding in report.findings if finding.rule in PATHS]
    for leak in leaks:
        if leak.rule not in PATHS:
            continue
        if not any(leak.parties <= path.parties or not lines(leak).isdisjoint(lines(path)) for path in paths):
            message = f"{leak.message} `fabctl audit` shows this; `verify` shows only drift or a blind spot."
            draft.note(
                "left-out", message, (Source(item.device, item.file, item.line, item.text) for item in leak.evidence)
            )
