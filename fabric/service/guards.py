"""What every request passes before a route sees it: the token, and the limit on its size."""

import logging
from typing import Annotated

from fastapi import Depends, Request
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fabric.errors import InputError
from fabric.service.refusals import Refused, refuse
from fabric.service.replies import Errors
from fabric.service.settings import MAX_BODY_BYTES
from fabric.service.state import Service
from fabric.store.tokens import Token

log = logging.getLogger(__name__)

# The pages have a login of their own. Every other path needs a token, also one that does not exist.
_OPEN = ("/healthz", "/openapi.json", "/", "/login", "/logout", "/ui")
_OPEN_BELOW = "/ui/"


def reply_to(refused: Refused) -> JSONResponse:
    """Put a refusal into the API's one shape of error."""
    headers = {"WWW-Authenticate": "Bearer"} if refused.status == 401 else {}
    return JSONResponse(Errors(errors=list(refused.faults)).model_dump(), refused.status, headers)


def unavailable() -> Refused:
    """The cause stays in the log, as the caller may be anyone."""
    return refuse(503, "database", "the database or the journal does not answer", "try again; the server's log has why")


class Guards:
    """Refuses a request with no valid token before its body is read, and then a body that is too large."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # A cache must never show an old pass.
                MutableHeaders(scope=message).setdefault("Cache-Control", "no-store")
                MutableHeaders(scope=message).setdefault("X-Content-Type-Options", "nosniff")
            await send(message)

        try:
            if scope["path"] not in _OPEN and not scope["path"].startswith(_OPEN_BELOW):
                scope["fabctl.caller"] = await run_in_threadpool(self._caller, Headers(scope=scope))
            waiting = [await _whole_body(receive)]
        except Refused as refused:
            await reply_to(refused)(scope, receive, send_with_headers)
            return

        async def receive_again() -> Message:
            return waiting.pop() if waiting else await receive()

        await self._app(scope, receive_again, send_with_headers)

    def _caller(self, headers: Headers) -> Token:
        scheme, _, secret = headers.get("Authorization", "").partition(" ")
        try:
            return self._service.authenticate(secret.strip() if scheme.lower() == "bearer" else None)
        except InputError as error:
            log.error("%s", error)
            raise unavailable() from None


async def _whole_body(receive: Receive) -> Message:
    """Bytes are counted as they come, as a chunked body names no length."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise refuse(413, "body", f"it is larger than {MAX_BODY_BYTES >> 20} MiB", "write hosts as ranges")
        if not message.get("more_body"):
            return {"type": "http.request", "body": bytes(body)}
    return message


async def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Token:
    caller: Token = request.scope["fabctl.caller"]
    return caller


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Caller = Annotated[Token, Depends(_caller)]
Served = Annotated[Service, Depends(_service)]
