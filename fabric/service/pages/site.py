"""The paths of the pages, and what every request to them passes: the login, the check of forms, and errors."""

import logging
import re
from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from fabric.errors import InputError
from fabric.service.guards import unavailable
from fabric.service.pages import explain, jobs, login, rendering, tenants, verdicts
from fabric.service.pages.visit import Visit
from fabric.service.refusals import Refused, refuse
from fabric.service.worker import log_unexpected

log = logging.getLogger(__name__)

View = Callable[[Visit], Response]
# No name has one, and PostgreSQL refuses some.
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def _no_such_page(visit: Visit) -> Response:
    raise refuse(404, "path", "there is no such page", "go on from the menu")


# For each path: the view that answers GET, and the one that answers POST.
PAGES: dict[str, tuple[View | None, View | None]] = {
    "/": (verdicts.overview, None),
    "/login": (login.form, login.enter),
    "/logout": (None, login.leave),
    "/ui": (verdicts.overview, None),
    "/ui/findings": (verdicts.check, None),
    "/ui/checks": (verdicts.history, verdicts.verify),
    "/ui/checks/{number}": (verdicts.check, None),
    "/ui/tenants": (tenants.every, None),
    "/ui/tenants/{name}": (tenants.one, None),
    "/ui/tenants/{name}/evidence": (tenants.evidence, None),
    "/ui/explain": (explain.why, None),
    "/ui/jobs": (jobs.every, None),
    "/ui/jobs/{number}": (jobs.one, None),
    "/ui/jobs/{number}/approve": (jobs.one, jobs.approve),
    "/ui/jobs/{number}/cancel": (jobs.one, jobs.cancel),
    "/ui/quarantine": (jobs.quarantine, jobs.cut_off),
    "/ui/quarantine/lift": (jobs.quarantine, jobs.lift),
    "/ui/{rest:path}": (None, None),
}


def mount(app: Starlette) -> None:
    """Add the pages to an application. They are no part of its API."""
    for path, (read, write) in PAGES.items():
        endpoint = _endpoint(read or _no_such_page, write or _no_such_page, is_open=path == "/login")
        app.add_route(path, endpoint, ["GET", "POST"], include_in_schema=False)


def _endpoint(read: View, write: View, is_open: bool) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        visit = Visit(request.app.state.service, request, await request.body())
        response = await run_in_threadpool(_answered, visit, write if request.method == "POST" else read, is_open)
        response.headers.update(rendering.headers())
        return response

    return answer


def _answered(visit: Visit, view: View, is_open: bool) -> Response:
    try:
        return view(visit) if is_open else _guarded(visit, view)
    except Refused as error:
        refused = error
    except InputError as error:
        log.error("%s", error)
        refused = unavailable()
    except Exception as error:
        log_unexpected(error)
        refused = refuse(500, "page", "fabctl has a fault, and could not make this page", "report the server's log")
    return visit.show("error.html", refused.status, faults=refused.faults, status=refused.status)


def _guarded(visit: Visit, view: View) -> Response:
    if not (caller := login.caller_of(visit)):
        return login.ask_for_it(visit)
    visit.admit(caller)
    request = visit.request
    if request.method == "POST":
        visit.require_own_form()
    texts = (text for _, text in (*request.query_params.multi_items(), *visit.form.multi_items()))
    if any(map(_CONTROL.search, (request.scope["path"], *texts))):
        raise refuse(422, "request", "it has a control character", "leave that out")
    return view(visit)
