"""The pages that change something: jobs, plans to review, and quarantine."""

import difflib
from collections.abc import Iterator
from itertools import chain
from typing import get_args

from starlette.responses import Response

from fabric.intent import custody
from fabric.model.text import listed, natural
from fabric.service import access, changes, reading
from fabric.service.pages.verdicts import REFRESH, REFRESH_WHILE_WAITING, ROWS_A_PAGE
from fabric.service.pages.visit import Visit, go_to
from fabric.service.refusals import Refused, refuse
from fabric.store.jobs import OPEN, Job, Request, State

_TITLES = {
    "quarantine": "Quarantine {hosts}",
    "lift": "Lift the quarantine of {hosts}",
    "sanitise": "Record the sanitising of {hosts}",
    "rollback": "Undo the push that is half done",
    "verify": "Check the fabric",
}
_ENDED = [state for state in get_args(State) if state not in OPEN]
MOST_DEVICES = 40


def title(request: Request) -> str:
    """Say in a few words what a job does."""
    if request.kind != "push":
        return _TITLES[request.kind].format(hosts=listed(request.hosts, 3))
    if request.tenants is None:
        return "Push all tenants"
    removes = request.files and all(request.files.get(name, "") is None for name in request.tenants)
    return f"{'Remove' if removes else 'Push'} {listed(request.tenants, 3)}"


def every(visit: Visit) -> Response:
    """List the plans that wait for approval, the jobs that are under way, and those that have ended."""
    service, caller = visit.service, visit.caller
    open_jobs = reading.job_list(service, caller, OPEN, limit=changes.MOST_OPEN_JOBS).items
    # Plans that wait come first, then the job that runs, and the queue in its order.
    open_jobs.sort(key=lambda job: (job.state != "waiting", job.state != "running", job.id))
    ended = reading.job_list(service, caller, _ENDED, visit.number("before"), ROWS_A_PAGE)
    is_busy = any(job.state != "waiting" for job in open_jobs)
    refresh = REFRESH_WHILE_WAITING if is_busy else REFRESH
    return visit.show("jobs.html", open=visit.slice(open_jobs, ROWS_A_PAGE), ended=ended, title=title, refresh=refresh)


def one(visit: Visit, refused: Refused | None = None) -> Response:
    """Show a job: how far it has come, what it changes, and its plan."""
    found = reading.plan(visit.service, visit.caller, visit.number("number") or 0)
    job, plan = found.job, found.plan
    devices = sorted({*plan["take_away"], *plan["give"]}, key=natural) if plan else []
    return visit.show(
        "job.html",
        refused.status if refused else 200,
        faults=refused.faults if refused else (),
        job=job,
        plan=plan,
        devices=visit.slice(devices, MOST_DEVICES),
        title=title(job.request),
        diffs={name: list(_diff(job, name)) for name in job.request.files},
        is_own=changes.needs_another(visit.service, visit.caller, job),
        refresh=REFRESH_WHILE_WAITING if job.state in ("queued", "running") and not refused else 0,
    )


def _diff(job: Job, name: str) -> Iterator[str]:
    before, after = job.request.before.get(name) or "", job.request.files[name] or ""
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="")
    for number, line in enumerate(lines):
        # The first three name the files and the first place.
        if number > 2:
            yield " ..." if line.startswith("@@") else line


def approve(visit: Visit) -> Response:
    """Approve a plan, if it is the one that the page showed."""
    access.require(visit.caller, access.WRITERS)
    found = reading.plan(visit.service, visit.caller, visit.number("number") or 0)
    try:
        if found.plan and found.plan["checksum"] != visit.sent("plan"):
            raise refuse(409, "plan", "this is not the plan that you were shown", "review it, and approve again")
        changes.approve(visit.service, visit.caller, found.job.id)
    except Refused as refused:
        return one(visit, refused)
    return go_to(f"/ui/jobs/{found.job.id}")


def cancel(visit: Visit) -> Response:
    """Reject a plan, or take a job off the queue."""
    access.require(visit.caller, access.WRITERS)
    try:
        return go_to(f"/ui/jobs/{changes.cancel(visit.service, visit.caller, visit.number('number') or 0).id}")
    except Refused as refused:
        return one(visit, refused)


def quarantine(visit: Visit, refused: Refused | None = None) -> Response:
    """List the hosts in quarantine, with the form that cuts more off. It opens though a tenant's file has errors."""
    access.require(visit.caller, access.READERS)
    design = changes.design_for_quarantine(visit.service)
    hosts = sorted(design.lock.quarantined.items(), key=lambda entry: natural(entry[0]))
    rows = [(host, note, sorted(custody.users(design.written, host))) for host, note in hosts]
    status, faults = (refused.status, refused.faults) if refused else (200, ())
    return visit.show("quarantine.html", status, faults=faults, shown=visit.slice(rows, ROWS_A_PAGE))


def cut_off(visit: Visit) -> Response:
    """Show which hosts a range means and whose they are, and once that is confirmed put them into quarantine."""
    service, caller, written = visit.service, visit.caller, visit.sent("hosts").split()
    access.require(caller, access.WRITERS)
    try:
        if visit.sent("confirmed"):
            job = changes.cut_off(service, caller, written, visit.sent("reason"), visit.job_key)
            return go_to(f"/ui/jobs/{job.id}")
        hosts = changes.hosts_to_cut_off(service, caller, written)
    except Refused as refused:
        return quarantine(visit, refused)
    inventory = changes.design_for_quarantine(service).written
    owners = sorted(set(chain.from_iterable(custody.users(inventory, host) for host in hosts)), key=natural)
    return visit.show("confirm.html", hosts=hosts, owners=owners)


def lift(visit: Visit) -> Response:
    """End the quarantine of the hosts that are ticked."""
    access.require(visit.caller, access.WRITERS)
    try:
        if not (hosts := visit.form.getlist("host")):
            raise refuse(422, "host", "no host is ticked", "tick those whose quarantine is to end")
        return go_to(f"/ui/jobs/{changes.lift(visit.service, visit.caller, hosts, visit.job_key).id}")
    except Refused as refused:
        return quarantine(visit, refused)
