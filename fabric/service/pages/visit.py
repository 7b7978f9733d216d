"""One request of a browser: who makes it, what it asks for, and how it is answered."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from fabric.errors import InputError
from fabric.service import access
from fabric.service.evidence import wording
from fabric.service.pages import rendering
from fabric.service.refusals import Refused, fault_of, refuse
from fabric.service.state import Service
from fabric.store.tokens import Token

_Item = TypeVar("_Item")
# A database's integers end at about twice this.
_NUMBER = re.compile("[1-9][0-9]{0,8}")


class Slice(NamedTuple, Generic[_Item]):
    """One page of a long list, with the links to its neighbours."""

    rows: Sequence[_Item]
    # The place of its first row in the whole list, from 1.
    first: int
    total: int
    previous: str | None
    following: str | None


class Visit:
    """A request with its form. `caller` is set once the login is checked."""

    caller: Token

    def __init__(self, service: Service, request: Request, body: bytes) -> None:
        self.service, self.request = service, request
        self.form = QueryParams(body.decode(errors="replace"))
        self.is_logged_in = False

    def admit(self, caller: Token) -> None:
        """Note whose request it is."""
        self.caller, self.is_logged_in = caller, True

    def cookie_name(self, purpose: str = "login") -> str:
        """Servers on one host share their cookies, whatever their ports. No other host can set a `__Host-` cookie."""
        inventory = hashlib.sha256(bytes(self.service.root)).hexdigest()[:8]
        return f"{'__Host-' if self.service.settings.secure else ''}fabctl-{purpose}-{inventory}"

    def cookie(self, purpose: str = "login") -> str:
        """Return a cookie's secret, which is empty if the browser sent none."""
        return self.request.cookies.get(self.cookie_name(purpose), "")

    def set_cookie(self, response: Response, secret: str | None, purpose: str = "login") -> None:
        """Give the browser a cookie that no script can read, or with None take it back."""
        name, secure = self.cookie_name(purpose), self.service.settings.secure
        response.set_cookie(name, secret or "", None if secret else 0, secure=secure, httponly=True, samesite="lax")

    def require_own_form(self, purpose: str = "login") -> None:
        """Refuse a form that another site made the browser send."""
        secret, sent = self.cookie(purpose), self.form.get("csrf", "")
        is_ours = self.request.headers.get("Sec-Fetch-Site", "same-origin") in ("same-origin", "none")
        if not (is_ours and secret and hmac.compare_digest(sent.encode(errors="replace"), csrf_of(secret).encode())):
            cause = "the form is out of date, or did not come from this page; nothing was changed"
            raise refuse(403, "csrf", cause, "load the page again, and send the form anew")

    def asked(self, name: str) -> str:
        """Return a parameter of the query, or the empty text."""
        return self.request.query_params.get(name, "").strip()

    def sent(self, name: str) -> str:
        """Return a field of the form, or the empty text."""
        return self.form.get(name, "").strip()

    @property
    def address(self) -> str:
        """The path and the query of this page."""
        return f"{quote(self.request.scope['path'])}?{self.request.query_params}".removesuffix("?")

    @property
    def job_key(self) -> str | None:
        """The form's idempotency key. A form that is sent twice, as by a double click, makes one job."""
        fields = sorted(self.form.multi_items())
        return hashlib.sha256(repr(fields).encode()).hexdigest() if self.sent("key") else None

    def number(self, name: str) -> int | None:
        """Return a number of the path or the query."""
        text = self.request.path_params.get(name) or self.asked(name)
        if text and not _NUMBER.fullmatch(text):
            status = 404 if name in self.request.path_params else 422
            raise refuse(status, name, f"{text[:20]!r} is no number that fabctl gives", "follow a link of the page")
        return int(text) if text else None

    def time(self, name: str) -> datetime | None:
        """Return a date or a time of the query."""
        try:
            return wording.read_time(self.asked(name), name) if self.asked(name) else None
        except InputError as error:
            raise Refused(422, fault_of(error.problems[0], name)) from None

    def link(self, **changed: object) -> str:
        """Return the link to this page with some parameters changed. None leaves one out."""
        query = {**self.request.query_params, **changed}
        return "?" + urlencode({name: value for name, value in query.items() if value is not None})

    def slice(self, rows: Sequence[_Item], size: int) -> Slice[_Item]:
        """Return the page of a list that was asked for, or its last."""
        last = max((len(rows) + size - 1) // size, 1)
        page = min(self.number("page") or 1, last)
        previous = self.link(page=page - 1) if page > 1 else None
        following = self.link(page=page + 1) if page < last else None
        start = (page - 1) * size
        return Slice(rows[start : start + size], start + 1, len(rows), previous, following)

    def show(self, template: str, status: int = 200, /, **values: Any) -> Response:
        """Render a template, with what the frame around it needs."""
        caller = self.caller if self.is_logged_in else None
        frame = {
            "visit": self,
            "caller": caller,
            "fabric": self.service.settings.name,
            "may_audit": bool(caller and access.may(caller, access.AUDITORS)),
            "may_read": bool(caller and access.may(caller, access.READERS)),
            "may_write": bool(caller and access.may(caller, access.WRITERS)),
            "csrf": csrf_of(self.cookie()),
            "key": secrets.token_hex(16),
            "faults": (),
            "refresh": 0,
        }
        return rendering.respond(template, status, frame | values)


def csrf_of(secret: str) -> str:
    """Return what a form must send beside a cookie. It does not give the cookie away."""
    return hmac.new(secret.encode(errors="replace"), b"csrf", "sha256").hexdigest()


def go_to(path: str) -> Response:
    """Send the browser to another page, which it can load again without sending a form twice."""
    return RedirectResponse(path, 303)
