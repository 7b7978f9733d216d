"""The pages about the whole fabric: the verdict now and over time, and each check with its findings."""

from datetime import timedelta
from typing import Any

from starlette.responses import Response

from fabric.findings.finding import Finding
from fabric.findings.standing import concerns_all
from fabric.service import access, changes, reading
from fabric.service.evidence import strip
from fabric.service.pages import recorded
from fabric.service.pages.visit import Visit, go_to
from fabric.service.refusals import refuse
from fabric.store import jobs, periods, verdicts
from fabric.store.database import now

SPANS = {"hour": 1, "day": 24, "week": 7 * 24, "month": 30 * 24, "year": 365 * 24}
MOST_ON_TOP, FINDINGS_A_PAGE, ROWS_A_PAGE = 3, 20, 50
# In seconds. A page that is left open must not go on showing an old pass.
REFRESH, REFRESH_WHILE_WAITING = 30, 3


def over_time(visit: Visit, tenant: str | None = None) -> dict[str, Any]:
    """Return what `over_time.html` shows: of the fabric, or of one tenant."""
    span = visit.asked("span") or "day"
    if span not in SPANS:
        raise refuse(422, "span", "this is no span of time", f"use one of: {', '.join(SPANS)}")
    since, until = reading.span(visit.service, visit.caller, tenant, now() - timedelta(hours=SPANS[span]), None)
    found = periods.between(visit.service.store, since, until, tenant)
    seconds: dict[str, float] = dict.fromkeys(("pass", "fail", "unproven", "gap"), 0)
    for period in found:
        seconds[period.verdict] += (period.end - period.start).total_seconds()
    bars = strip.bars(since, until, ((period.start, period.end, period.verdict) for period in found))
    shown = {"span": span, "spans": SPANS, "since": since, "until": until}
    return {**shown, "bars": bars, "seconds": seconds, "periods": found[::-1]}


def overview(visit: Visit) -> Response:
    """Show the verdict now, what waits for a person, the matrices and the gravest findings."""
    service, caller = visit.service, visit.caller
    if caller.tenant:
        return go_to(f"/ui/tenants/{caller.tenant}")
    access.require(caller, access.AUDITORS)
    check = verdicts.latest(service.store)
    verdict = reading.fabric_verdict(service, check)
    report = verdicts.report_of(service.store, check) if check else {"findings": [], "planes": {}}
    findings = recorded.findings(report)
    judged = list(reading.tenant_verdicts(service).values())
    may_read, design = access.may(caller, access.READERS), service.view.design
    return visit.show(
        "overview.html",
        **recorded.matrices(report, findings, verdict.stale),
        **over_time(visit),
        verdict=verdict,
        findings=findings,
        most_on_top=MOST_ON_TOP,
        tenants={kind: judged.count(kind) for kind in ("fail", "unproven", "pass") if kind in judged},
        job_counts=jobs.counts(service.store) if may_read else {},
        quarantined=len(design.lock.quarantined) if may_read and design else 0,
        broken=service.view.error.problems if may_read and service.view.error else (),
        refresh=REFRESH if check else REFRESH_WHILE_WAITING,
    )


def history(visit: Visit) -> Response:
    """Show the changes of verdict, and below them the checks."""
    checks = reading.checks(visit.service, visit.caller, visit.number("before"), ROWS_A_PAGE)
    shown = over_time(visit)
    return visit.show("history.html", **shown, changes=visit.slice(shown["periods"], FINDINGS_A_PAGE), checks=checks)


def check(visit: Visit) -> Response:
    """Show one check, with each finding's path and lines. With no number and no time, the last is meant."""
    access.require(visit.caller, access.AUDITORS)
    latest = verdicts.latest(visit.service.store)
    moment = visit.time("at")
    meant = verdicts.at(visit.service.store, moment) if moment else latest
    number = visit.number("number") or (meant and meant.id)
    if not number:
        return go_to("/")
    if not verdicts.get(visit.service.store, number):
        raise refuse(404, "number", f"there is no check {number}", "choose one under History")
    found = reading.check(visit.service, visit.caller, number)
    findings, tenant = recorded.findings(found.report), visit.asked("tenant")
    numbered = [pair for pair in enumerate(findings, 1) if not tenant or _concerns(pair[1], tenant)]
    is_latest = bool(latest and latest.id == number)
    stale = bool(latest and is_latest and latest.is_stale)
    return visit.show(
        "check.html",
        **recorded.matrices(found.report, findings, stale),
        check=found,
        verdict=verdicts.shown(found.verdict, stale),
        is_latest=is_latest,
        stale=stale,
        findings=findings,
        shown=visit.slice(numbered, FINDINGS_A_PAGE),
        tenant=tenant,
    )


def _concerns(finding: Finding, tenant: str) -> bool:
    return concerns_all(finding) or any(name.partition("/")[0] == tenant for name in finding.affected)


def verify(visit: Visit) -> Response:
    """Ask for a check now."""
    return go_to(f"/ui/jobs/{changes.verify(visit.service, visit.caller, visit.job_key).id}")
