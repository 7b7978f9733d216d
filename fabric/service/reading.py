"""The use cases that change nothing."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from fabric import yamlfile
from fabric.deploy import journal
from fabric.errors import InputError, suggest
from fabric.findings.rules import Verdict
from fabric.intent import custody
from fabric.intent.design import Design
from fabric.model.text import natural
from fabric.report import history
from fabric.report.sections import Row
from fabric.service import replies
from fabric.service.access import AUDITORS, READERS, require
from fabric.service.evidence import gather
from fabric.service.evidence.document import Evidence
from fabric.service.refusals import refuse
from fabric.service.replies import Page
from fabric.service.state import Service, broken_inventory
from fabric.service.view import etag, tenant_file, tenant_text
from fabric.store import jobs, periods, verdicts
from fabric.store.database import now
from fabric.store.jobs import Job, State
from fabric.store.tokens import Token
from fabric.store.verdicts import Check, shown

_Numbered = TypeVar("_Numbered", Job, replies.Check)
USUAL_LIMIT = 100
USUAL_SPAN = timedelta(days=30)


def _by_name(names: Sequence[str], cursor: str | None, limit: int) -> tuple[Sequence[str], str | None]:
    """The cursor is the last name seen, so no entry is missed or repeated when others come and go."""
    start = 0 if cursor is None else bisect_right(names, natural(cursor), key=natural)
    page = names[start : start + limit]
    return page, page[-1] if start + limit < len(names) else None


def _by_number(found: list[_Numbered], limit: int) -> Page[_Numbered]:
    return Page(items=found[:limit], next=str(found[limit - 1].id) if len(found) > limit else None)


def tenant_verdicts(service: Service, tenant: str | None = None) -> dict[str, Verdict]:
    """Return each tenant's verdict now, or one's, for a caller whose right is checked. One never judged is lacking."""
    check = verdicts.latest(service.store)
    if check is None:
        return {}
    stale, found = check.is_stale, verdicts.verdicts_at(service.store, check)
    return {name: shown(own, stale) for name, own in found.items() if tenant in (None, name)}


def _tenant(name: str, row: Row, judged: dict[str, Verdict]) -> replies.Tenant:
    allocated = {key: value for key, value in row.items() if key != "hosts"}
    return replies.Tenant(name=name, verdict=judged.get(name, "unproven"), hosts=row["hosts"], allocated=allocated)


def tenants(
    service: Service, caller: Token, cursor: str | None = None, limit: int = USUAL_LIMIT
) -> Page[replies.Tenant]:
    """List the tenants that have a file. A tenant's auditor sees that one."""
    require(caller, AUDITORS, caller.tenant)
    rows = rows_of(service, caller)
    names = [name for name, row in rows.items() if not row["service"] and caller.tenant in (None, name)]
    page, following = _by_name(names, cursor, limit)
    judged = tenant_verdicts(service, caller.tenant)
    return Page(items=[_tenant(name, _for(caller, rows[name]), judged) for name in page], next=following)


def rows_of(service: Service, caller: Token) -> dict[str, Row]:
    """Return every tenant as `show --json` has it. The caller's right is checked already."""
    view = service.view
    if view.error and caller.tenant:
        raise refuse(409, "inventory", "the inventory cannot be read now", "try again later, or ask the operator")
    if view.error:
        raise broken_inventory(view.error)
    return view.tenants


def _for(caller: Token, row: Row) -> Row:
    """IDs come from pools in turn, and a host waits because another had it, so a tenant's auditor gets neither."""
    return {"hosts": row["hosts"]} if caller.tenant else row


def tenant(service: Service, caller: Token, name: str) -> replies.TenantFile:
    """Return a tenant with its file, which may name its peers."""
    require(caller, READERS)
    rows, text = rows_of(service, caller), tenant_text(service.root, name)
    if text is None or name not in rows:
        remedy = suggest(name, rows, "create it with PUT, and follow that job")
        raise refuse(404, "name", f"there is no tenant {name!r}", remedy)
    try:
        keys = yamlfile.read(text, tenant_file(service.root, name), []).data
    except InputError as error:
        raise broken_inventory(error) from None
    listed = _tenant(name, rows[name], tenant_verdicts(service, name))
    return replies.TenantFile(**dict(listed), file=text, intent=keys if isinstance(keys, dict) else {}, etag=etag(text))


def _host(design: Design, name: str) -> replies.Host:
    users = sorted(custody.users(design.written, name))
    release, cut_off = design.unsanitised.get(name) or design.stored.released.get(name), design.lock.quarantined
    host = replies.Host(
        name=name,
        state="in use" if users else "free",
        tenants=users,
        last_tenants=release.users if release else [],
        lacking=list(release.lacking) if release else [],
        sanitised={chore: replies.Note(**asdict(note)) for chore, note in release.sanitised.items()} if release else {},
        quarantine=replies.Note.model_validate(cut_off[name], from_attributes=True) if name in cut_off else None,
    )
    if host.quarantine:
        host.state = "quarantined"
    elif name in design.unsanitised or (host.lacking and not users):
        host.state = "unsanitised"
    return host


def hosts(
    service: Service, caller: Token, state: str | None = None, cursor: str | None = None, limit: int = USUAL_LIMIT
) -> Page[replies.Host]:
    """List the hosts, or those in one state."""
    require(caller, READERS)
    view, design = service.loaded()
    names = view.hosts
    if state:
        # Only these can be in another state than their file says.
        marked = {*design.unsanitised, *design.stored.released, *design.lock.quarantined}
        in_state = {name for name in marked if _host(design, name).state == state}
        if state in ("free", "in use"):
            used = design.written.whole.keys() | design.written.shares.keys()
            in_state |= (used if state == "in use" else set(names) - used) - marked
        names = [name for name in names if name in in_state]
    page, following = _by_name(names, cursor, limit)
    return Page(items=[_host(design, name) for name in page], next=following)


def host(service: Service, caller: Token, name: str) -> replies.Host:
    """Return one host."""
    require(caller, READERS)
    view, design = service.loaded()
    if name not in view.hosts:
        raise refuse(404, "name", f"there is no host {name!r}", "name a host of cabling.csv")
    return _host(design, name)


def verdict(service: Service, caller: Token, tenant: str | None = None) -> replies.Verdict:
    """Return the verdict now: of a tenant, or of the fabric. A tenant's auditor gets that tenant's."""
    tenant = tenant or caller.tenant
    require(caller, AUDITORS, tenant)
    check = verdicts.latest(service.store)
    if tenant is None:
        return fabric_verdict(service, check)
    standing = check and verdicts.standings_at(service.store, check, tenant).get(tenant)
    if not (check and standing):
        if not caller.tenant:
            require_tenant(service, tenant)
        return replies.Verdict(verdict="unproven", stale=True, tenant=tenant)
    reply = _verdict(check, standing.verdict, standing.planes, {breach.rule for breach in standing.breaches})
    return reply.model_copy(update={"tenant": tenant, "twins": standing.twins})


def require_tenant(service: Service, name: str) -> None:
    """Refuse a name that is no tenant's, and never was. The caller's right is checked already."""
    if name not in service.view.tenants and not verdicts.has_judged(service.store, name):
        raise refuse(404, "tenant", f"there is no tenant {name!r}", "list them with GET /api/v1/tenants")


def fabric_verdict(service: Service, check: Check | None) -> replies.Verdict:
    """Return what a check says now of the whole fabric, for a caller whose right is checked."""
    if check is None:
        return replies.Verdict(verdict="unproven", stale=True)
    report = verdicts.report_of(service.store, check)
    rules = {finding["rule"] for finding in report["findings"] if finding["severity"] == "error"}
    twins = any(device["twin"] for device in report.get("devices", {}).values())
    reply = _verdict(check, check.verdict, report["planes"], rules)
    return reply.model_copy(update={"check": check.id, "twins": twins, "error": report.get("error")})


def _verdict(check: Check, found: Verdict, planes: dict[str, Verdict], rules: set[str]) -> replies.Verdict:
    stale = check.is_stale
    now_planes = {plane: shown(of_plane, stale) for plane, of_plane in planes.items()}
    return replies.Verdict(
        verdict=shown(found, stale),
        stale=stale,
        planes=now_planes,
        rules=sorted(rules),
        time=check.time,
        expires=check.expires,
    )


def checks(service: Service, caller: Token, before: int | None = None, limit: int = USUAL_LIMIT) -> Page[replies.Check]:
    """List the checks of the whole fabric, the newest first."""
    require(caller, AUDITORS)
    found = verdicts.newest(service.store, limit + 1, before)
    return _by_number([replies.Check.model_validate(check, from_attributes=True) for check in found], limit)


def check(service: Service, caller: Token, number: int) -> replies.CheckReport:
    """Return a check with its findings."""
    require(caller, AUDITORS)
    if not (found := verdicts.get(service.store, number)):
        raise refuse(404, "id", f"there is no check {number}", "list them with GET /api/v1/checks")
    return replies.CheckReport.model_validate(asdict(found) | {"report": verdicts.report_of(service.store, found)})


def span(
    service: Service, caller: Token, tenant: str | None, since: datetime | None, until: datetime | None
) -> tuple[datetime, datetime]:
    """Check the caller's right to a history, and return the time that it covers. With no zone, a time is in UTC.

    A tenant's auditor sees nothing of an earlier tenant of the same name.
    """
    require(caller, AUDITORS, tenant)
    if tenant and not caller.tenant:
        require_tenant(service, tenant)
    until = min(_in_utc(until, "until"), now()) if until else now()
    since = _in_utc(since, "since") if since else until - USUAL_SPAN
    if since > until:
        raise refuse(422, "since", "it is after `until`, or in the future", "give an earlier time")
    removed = caller.tenant and service.removals.not_after(caller.tenant)
    return (max(since, removed), max(until, removed)) if removed else (since, until)


def _in_utc(moment: datetime, field: str) -> datetime:
    if not 1970 <= moment.year < 9000:
        raise refuse(422, field, "the year is out of range", "give a time such as 2026-10-01T00:00:00Z")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def history_of(
    service: Service,
    caller: Token,
    tenant: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int = USUAL_LIMIT,
) -> Page[replies.Period]:
    """List the periods of one verdict and the gaps, the oldest first. `next` is the `since` of the next page."""
    tenant = tenant or caller.tenant
    found = periods.between(service.store, *span(service, caller, tenant, since, until), tenant, most=limit + 1)
    items = []
    for period in found[:limit]:
        planes = period.standing.planes if period.standing else None
        items.append(
            replies.Period(
                start=period.start, end=period.end, verdict=period.verdict, last_check=period.last_check, planes=planes
            )
        )
    following = found[limit].start.isoformat().replace("+00:00", "Z") if len(found) > limit else None
    return Page(items=items, next=following)


def evidence(
    service: Service,
    caller: Token,
    tenant: str,
    since: datetime | None = None,
    until: datetime | None = None,
    known_hash: str | None = None,
) -> Evidence:
    """Return when a tenant was proved apart, and when it was not."""
    since, until = span(service, caller, tenant, since, until)
    return gather.evidence(service.store, service.root, tenant, since, until, known_hash, service.view.design)


def job_list(
    service: Service, caller: Token, states: Collection[State] = (), before: int | None = None, limit: int = USUAL_LIMIT
) -> Page[Job]:
    """List jobs, the newest first."""
    require(caller, READERS)
    return _by_number(jobs.newest(service.store, states, before, limit + 1), limit)


def job(service: Service, caller: Token, number: int) -> Job:
    """Return one job."""
    require(caller, READERS)
    if not (found := jobs.get(service.store, number)):
        raise refuse(404, "id", f"there is no job {number}", "list them with GET /api/v1/jobs")
    return found


def plan(service: Service, caller: Token, number: int) -> replies.Plan:
    """Return a job with its plan."""
    return replies.Plan(job=job(service, caller, number), plan=jobs.plan_of(service.store, number))


def pushes(
    service: Service, caller: Token, before: int | None = None, limit: int = USUAL_LIMIT
) -> Page[dict[str, Any]]:
    """List the journal's changes, the newest first, as `history --json` has them. The command line's are among them."""
    require(caller, READERS)
    found = journal.newest(service.root, limit + 1, before)
    following = str(found[limit - 1].number) if len(found) > limit else None
    return Page(items=history.to_json(found[:limit])["changes"], next=following)
