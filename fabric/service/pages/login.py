"""Logging in with a token, and out."""

import re
import secrets
from datetime import timedelta
from urllib.parse import urlencode

from starlette.responses import Response

from fabric.service.pages.visit import Visit, csrf_of, go_to
from fabric.service.refusals import Refused, refuse
from fabric.store import tokens
from fabric.store.tokens import Token

LIFETIME = timedelta(hours=12)
# The login form has a cookie of its own, so that no other site can log a browser in as somebody else.
_FORM = "form"


def caller_of(visit: Visit) -> Token | None:
    """Return who is logged in. A wall screen or curl may read pages with the API's header instead."""
    scheme, _, secret = visit.request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and visit.request.method != "POST":
        return visit.service.authenticate(secret.strip())
    return visit.service.logged_in(visit.cookie())


def ask_for_it(visit: Visit) -> Response:
    """Send the browser to the login, and from there back."""
    wanted = {"ended": "1"} if visit.cookie() else {}
    if visit.request.method == "POST":
        wanted["unsent"] = "1"
    elif visit.address != "/":
        wanted["next"] = visit.address
    return go_to(f"/login?{urlencode(wanted)}".removesuffix("?"))


def form(visit: Visit, refused: Refused | None = None) -> Response:
    """Show the login form."""
    secret = visit.cookie(_FORM) or secrets.token_urlsafe(32)
    status, faults = (refused.status, refused.faults) if refused else (200, ())
    wanted = _own_page(visit.sent("next") or visit.asked("next"))
    response = visit.show("login.html", status, csrf=csrf_of(secret), faults=faults, wanted=wanted)
    if not visit.cookie(_FORM):
        visit.set_cookie(response, secret, _FORM)
    return response


def enter(visit: Visit) -> Response:
    """Check a token, and begin a login. The browser never keeps the token itself."""
    store = visit.service.store
    try:
        visit.require_own_form(_FORM)
    except Refused as refused:
        return form(visit, refused)
    try:
        token = visit.service.authenticate(visit.sent("token"))
    except Refused:
        cause = "the token is unknown, has expired or was revoked"
        return form(visit, refuse(401, "token", cause, "paste all of it, or ask for a new one"))
    if visit.cookie():
        tokens.log_out(store, visit.cookie())
    response = go_to(_own_page(visit.sent("next")))
    visit.set_cookie(response, tokens.log_in(store, token, LIFETIME))
    return response


def leave(visit: Visit) -> Response:
    """End the login, on the server too."""
    tokens.log_out(visit.service.store, visit.cookie())
    response = go_to("/login")
    visit.set_cookie(response, None)
    return response


def _own_page(wanted: str) -> str:
    """A link to the login must not lead on to another site."""
    return wanted if re.fullmatch(r"/ui/[!-~]*", wanted) else "/"
