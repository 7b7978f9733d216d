"""The templates, and the headers that keep a browser from doing more than show them."""

import base64
import hashlib
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Any

from jinja2 import Environment
from markupsafe import Markup
from starlette.responses import HTMLResponse

from fabric.findings.grounds import version
from fabric.model.text import listed
from fabric.report.style import plain
from fabric.service.evidence import page, wording
from fabric.store.database import now

_STYLES = ("page.css", "evidence.css", "site.css")


@cache
def _environment() -> Environment:
    environment = page.parts(__package__)
    environment.auto_reload = False
    environment.filters |= {"ago": _ago, "listed": listed, "sentence": _sentence, "lines": _lines}
    style = "\n".join(environment.get_template(name).render() for name in _STYLES)
    environment.globals |= {"style": Markup(style), "version": version(), "tenants_link": "/ui/tenants", "now": now}
    return environment


@cache
def headers() -> dict[str, str]:
    """Return what every page is sent with. Its one style sheet is allowed by its hash, and nothing else is."""
    digest = base64.b64encode(hashlib.sha256(str(_environment().globals["style"]).encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    )
    return {"Content-Security-Policy": policy, "Referrer-Policy": "same-origin", "X-Frame-Options": "DENY"}


def respond(template: str, status: int, values: dict[str, Any]) -> HTMLResponse:
    """Render a page."""
    return HTMLResponse(_environment().get_template(template).render(values).encode(errors="replace"), status)


def _ago(time: datetime) -> str:
    return f"{wording.duration(max((now() - time).total_seconds(), 0.001))} ago"


def _sentence(cause: str) -> str:
    """A cause may begin with a name, so only the usual first words get a capital."""
    if cause.startswith(("the ", "there ", "this ", "it ", "no ", "only ", "a ", "both ")):
        cause = cause[0].upper() + cause[1:]
    return cause if cause.endswith((".", "?")) else f"{cause}."


def _lines(text: str | Iterable[str]) -> Markup:
    """Escape text that keeps its line ends. Elsewhere they are shown as control characters."""
    return Markup("\n").join(map(plain, text.split("\n") if isinstance(text, str) else text))
