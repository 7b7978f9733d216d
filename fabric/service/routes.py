"""The routes of `/api/v1`. Each hands its parameters to one use case."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from fabric.service import bodies, changes, metrics, reading, replies, token_admin
from fabric.service.bodies import (
    Approval,
    HostInPath,
    IfMatch,
    IfNoneMatch,
    Key,
    Limit,
    NameCursor,
    NoteInQuery,
    Number,
    NumberCursor,
    TenantInPath,
    TenantInQuery,
)
from fabric.service.evidence.document import HASH, Evidence
from fabric.service.guards import Caller, Served
from fabric.service.reading import USUAL_LIMIT
from fabric.service.replies import Errors, Page
from fabric.store import verdicts
from fabric.store.jobs import Job, State
from fabric.store.tokens import Token

PREFIX = "/api/v1"
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Errors, "description": "The request is refused, and nothing was changed."},
    503: {"model": Errors, "description": "The database does not answer."},
}


async def _each_key_once(request: Request) -> None:
    if request.method == "POST":
        bodies.refuse_repeats(await request.body())


api = APIRouter(prefix=PREFIX, responses=_ERRORS, dependencies=[Depends(_each_key_once)])
monitoring = APIRouter(responses=_ERRORS, tags=["monitoring"])


async def _in_turn(request: Request) -> AsyncIterator[None]:
    """Changes are validated one at a time. Here they wait without taking up the threads that serve reads."""
    async with request.app.state.turn:
        yield


async def _body(request: Request) -> bytes:
    return await request.body()


_QUEUED: dict[str, Any] = {"status_code": 202, "dependencies": [Depends(_in_turn, scope="function")]}


def _located(response: Response, job: Job) -> Job:
    response.headers["Location"] = f"{PREFIX}/jobs/{job.id}"
    return job


@monitoring.get("/healthz")
def health(service: Served) -> dict[str, str]:
    """Say that the server and its database answer. It needs no token, and says nothing of the fabric."""
    verdicts.latest(service.store)
    return {"status": "ok"}


@monitoring.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def prometheus(service: Served, caller: Caller) -> Response:
    """The verdict now, for Prometheus."""
    return Response(metrics.render(service, caller), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@api.get("/tenants", tags=["tenants"])
def list_tenants(
    service: Served, caller: Caller, cursor: NameCursor = None, limit: Limit = USUAL_LIMIT
) -> Page[replies.Tenant]:
    """List the tenants, by name."""
    return reading.tenants(service, caller, cursor, limit)


@api.get("/tenants/{name}", tags=["tenants"])
def read_tenant(service: Served, caller: Caller, name: TenantInPath, response: Response) -> replies.TenantFile:
    """Read a tenant's file, its IDs and its verdict. The ETag is that of the file."""
    tenant = reading.tenant(service, caller, name)
    response.headers["ETag"] = tenant.etag
    return tenant


@api.put("/tenants/{name}", tags=["tenants"], openapi_extra=bodies.TENANT_BODY, **_QUEUED)
def put_tenant(
    service: Served,
    caller: Caller,
    name: TenantInPath,
    request: Request,
    response: Response,
    body: Annotated[bytes, Depends(_body)],
    approval: Approval = False,
    note: NoteInQuery = "",
    key: Key = None,
    if_match: IfMatch = None,
    if_none_match: IfNoneMatch = None,
) -> Job:
    """Create a tenant or replace its file, and push it."""
    files = {name: bodies.file_in(body, request.headers.get("Content-Type", ""))}
    review: changes.Review = "second person" if approval else "none"
    conditions = changes.Conditions(if_match, if_none_match)
    return _located(
        response, changes.push(service, caller, files, review=review, note=note, key=key, conditions=conditions)
    )


@api.delete("/tenants/{name}", tags=["tenants"], **_QUEUED)
def delete_tenant(
    service: Served,
    caller: Caller,
    name: TenantInPath,
    response: Response,
    approval: Approval = False,
    note: NoteInQuery = "",
    key: Key = None,
    if_match: IfMatch = None,
) -> Job:
    """Remove a tenant from every device. Its hosts then wait to be sanitised, and its auditors' tokens end."""
    review: changes.Review = "second person" if approval else "none"
    conditions = changes.Conditions(if_match)
    job = changes.push(service, caller, {name: None}, review=review, note=note, key=key, conditions=conditions)
    return _located(response, job)


@api.get("/hosts", tags=["hosts"])
def list_hosts(
    service: Served,
    caller: Caller,
    state: Literal["free", "in use", "unsanitised", "quarantined"] | None = None,
    cursor: NameCursor = None,
    limit: Limit = USUAL_LIMIT,
) -> Page[replies.Host]:
    """List the hosts, by name."""
    return reading.hosts(service, caller, state, cursor, limit)


@api.get("/hosts/{name}", tags=["hosts"])
def read_host(service: Served, caller: Caller, name: HostInPath) -> replies.Host:
    """Read whose a host is, and whether it is in quarantine or waits to be sanitised."""
    return reading.host(service, caller, name)


# It does not wait its turn behind other changes.
@api.post("/quarantine", tags=["hosts"], status_code=202)
def quarantine(service: Served, caller: Caller, body: bodies.Quarantine, response: Response, key: Key = None) -> Job:
    """Cut hosts off on every plane. It needs no approval, and goes before the jobs that are queued."""
    return _located(response, changes.cut_off(service, caller, body.hosts, body.reason, key))


@api.post("/quarantine/lift", tags=["hosts"], **_QUEUED)
def lift_quarantine(service: Served, caller: Caller, body: bodies.Hosts, response: Response, key: Key = None) -> Job:
    """End hosts' quarantine, with a push of their tenants."""
    return _located(response, changes.lift(service, caller, body.hosts, key))


@api.post("/sanitising", tags=["hosts"], **_QUEUED)
def record_sanitising(
    service: Served, caller: Caller, body: bodies.Sanitising, response: Response, key: Key = None
) -> Job:
    """Record that released hosts were sanitised. fabctl takes the caller's word, and wipes nothing."""
    return _located(
        response, changes.sanitise(service, caller, body.hosts, body.done, body.note, body.powered_off, key)
    )


@api.post("/plans", tags=["plans"], **_QUEUED)
def create_plan(service: Served, caller: Caller, body: bodies.Change, response: Response, key: Key = None) -> Job:
    """Plan a change, and hold it. The plan has the ID of its job."""
    tenants = None if body.all else body.tenants
    return _located(
        response, changes.push(service, caller, body.texts(), tenants, review="anyone", note=body.note, key=key)
    )


@api.get("/plans", tags=["plans"])
def list_plans(service: Served, caller: Caller, cursor: NumberCursor = None, limit: Limit = USUAL_LIMIT) -> Page[Job]:
    """List the jobs whose plan waits for approval, the newest first."""
    return reading.job_list(service, caller, ["waiting"], cursor, limit)


@api.get("/plans/{id}", tags=["plans"])
def read_plan(service: Served, caller: Caller, id: Number) -> replies.Plan:
    """Read a job's plan: the commands for each device, and what becomes reachable or unreachable."""
    return reading.plan(service, caller, id)


@api.post("/plans/{id}/approve", tags=["plans"], status_code=202)
def approve_plan(service: Served, caller: Caller, id: Number, response: Response) -> Job:
    """Push a waiting plan. It is planned again, and goes on only if that makes the same change."""
    return _located(response, changes.approve(service, caller, id))


@api.post("/pushes", tags=["pushes"], **_QUEUED)
def create_push(
    service: Served,
    caller: Caller,
    body: bodies.Change,
    response: Response,
    approval: Approval = False,
    key: Key = None,
) -> Job:
    """Change several tenants in one push, or push tenants as their files are."""
    tenants = None if body.all else body.tenants
    review: changes.Review = "second person" if approval else "none"
    return _located(
        response, changes.push(service, caller, body.texts(), tenants, review=review, note=body.note, key=key)
    )


@api.get("/pushes", tags=["pushes"])
def list_pushes(
    service: Served, caller: Caller, cursor: NumberCursor = None, limit: Limit = 20
) -> Page[dict[str, Any]]:
    """List the journal, the newest first, as `fabctl history --json` has it."""
    return reading.pushes(service, caller, cursor, limit)


@api.post("/rollback", tags=["pushes"], status_code=202)
def roll_back(service: Served, caller: Caller, response: Response, key: Key = None) -> Job:
    """Undo the push that is half done."""
    return _located(response, changes.rollback(service, caller, key))


@api.get("/jobs", tags=["jobs"])
def list_jobs(
    service: Served, caller: Caller, state: State | None = None, cursor: NumberCursor = None, limit: Limit = USUAL_LIMIT
) -> Page[Job]:
    """List the jobs, the newest first."""
    return reading.job_list(service, caller, [state] if state else [], cursor, limit)


@api.get("/jobs/{id}", tags=["jobs"])
def read_job(service: Served, caller: Caller, id: Number) -> Job:
    """Follow a job."""
    return reading.job(service, caller, id)


@api.post("/jobs/{id}/cancel", tags=["jobs"])
def cancel_job(service: Served, caller: Caller, id: Number) -> Job:
    """Reject a waiting plan, or take a job off the queue."""
    return changes.cancel(service, caller, id)


@api.get("/verdict", tags=["verdicts"])
def read_verdict(service: Served, caller: Caller, tenant: TenantInQuery = None) -> replies.Verdict:
    """Read the verdict now. A pass that has grown old is unproven."""
    return reading.verdict(service, caller, tenant)


@api.get("/history", tags=["verdicts"])
def read_history(
    service: Served,
    caller: Caller,
    tenant: TenantInQuery = None,
    since: Annotated[datetime | None, Query(description="The default is 30 days before `until`.")] = None,
    until: datetime | None = None,
    cursor: Annotated[datetime | None, Query(description="`next` of the page before.")] = None,
    limit: Limit = USUAL_LIMIT,
) -> Page[replies.Period]:
    """List the periods of one verdict, and the gaps between them, the oldest first."""
    return reading.history_of(service, caller, tenant, cursor or since, until, limit)


@api.get("/tenants/{name}/evidence", tags=["verdicts"])
def evidence(
    service: Served,
    caller: Caller,
    name: TenantInPath,
    since: Annotated[datetime | None, Query(description="Default: 30 days before `until`.")] = None,
    until: Annotated[datetime | None, Query(description="Default: now.")] = None,
    known_hash: Annotated[str | None, Query(pattern=HASH, description="`history.head` of earlier evidence.")] = None,
) -> Evidence:
    """Say when a tenant was proved apart and when not, as `fabctl evidence --json` does. It names no other tenant."""
    return reading.evidence(service, caller, name, since, until, known_hash)


@api.post("/checks", tags=["verdicts"], status_code=202)
def create_check(service: Served, caller: Caller, response: Response, key: Key = None) -> Job:
    """Verify the fabric now."""
    return _located(response, changes.verify(service, caller, key))


@api.get("/checks", tags=["verdicts"])
def list_checks(
    service: Served, caller: Caller, cursor: NumberCursor = None, limit: Limit = USUAL_LIMIT
) -> Page[replies.Check]:
    """List each recorded check, the newest first."""
    return reading.checks(service, caller, cursor, limit)


@api.get("/checks/{id}", tags=["verdicts"])
def read_check(service: Served, caller: Caller, id: Number) -> replies.CheckReport:
    """Read a check's findings."""
    return reading.check(service, caller, id)


@api.get("/tokens", tags=["tokens"])
def list_tokens(service: Served, caller: Caller, cursor: NameCursor = None, limit: Limit = USUAL_LIMIT) -> Page[Token]:
    """List the tokens, by ID and without their secrets."""
    return token_admin.listed(service, caller, cursor, limit)


@api.post("/tokens", tags=["tokens"], status_code=201)
def create_token(service: Served, caller: Caller, body: bodies.NewToken) -> token_admin.Issued:
    """Make a token that only reads. Its secret is shown this once."""
    return token_admin.create(service, caller, body)


@api.delete("/tokens/{id}", tags=["tokens"], status_code=204)
def revoke_token(service: Served, caller: Caller, id: Annotated[str, Path(pattern="^[0-9a-f]{8}$")]) -> None:
    """End a token, and the logins that were made with it."""
    token_admin.revoke(service, caller, id)
