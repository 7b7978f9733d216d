"""The web application: its routes, and how errors are answered."""

import asyncio
import logging

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from fabric.errors import InputError
from fabric.findings.grounds import version
from fabric.report.style import plain
from fabric.service import routes
from fabric.service.guards import Guards, reply_to, unavailable
from fabric.service.pages import site
from fabric.service.refusals import Fault, Refused, refuse
from fabric.service.state import Service

log = logging.getLogger(__name__)

_SEE = "see /openapi.json"


def create(service: Service) -> FastAPI:
    """Build the application. It runs no job: that takes a `Worker`."""
    # FastAPI's own pages load their scripts from outside.
    app = FastAPI(title="fabctl", version=version(), docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.service, app.state.turn = service, asyncio.Lock()
    app.include_router(routes.api, generate_unique_id_function=lambda route: route.name)
    app.include_router(routes.monitoring, generate_unique_id_function=lambda route: route.name)
    site.mount(app)
    app.add_middleware(Guards, service=service)
    for kind in (Refused, RequestValidationError, HTTPException, InputError):
        app.add_exception_handler(kind, _answer)
    return app


def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, Refused):
        return reply_to(error)
    if isinstance(error, RequestValidationError):
        return reply_to(_invalid(error))
    if isinstance(error, HTTPException):
        field = "path" if error.status_code in (404, 405) else "body"
        response = reply_to(refuse(error.status_code, field, error.detail, _SEE))
        response.headers.update(error.headers or {})
        return response
    log.error("%s", error)
    return reply_to(unavailable())


def _invalid(error: RequestValidationError) -> Refused:
    faults = []
    for entry in error.errors():
        where, *keys = entry["loc"]
        field = ".".join(map(str, keys)) if keys and entry["type"] != "json_invalid" else where
        remedy = {"missing": "add it", "extra_forbidden": "leave it out"}.get(entry["type"], "correct it")
        faults.append(Fault(field=plain(field), cause=plain(entry["msg"]), remedy=f"{remedy}; {_SEE}"))
    return Refused(422, *faults)
