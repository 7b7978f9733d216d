"""Calling a webhook when the verdict changes. A call is stored first, and repeated until it is taken."""

import hashlib
import hmac
import json
import logging
from typing import Any

import requests
from sqlalchemy import func, insert, select, update

from fabric.service.settings import Settings
from fabric.store import verdicts
from fabric.store.database import Store, now
from fabric.store.tables import notices
from fabric.store.tables import verdicts as checks

log = logging.getLogger(__name__)

FORMAT = 1
_SECONDS = 10
_COMPARED = ("verdict", "stale", "failing")


def note(store: Store, settings: Settings) -> None:
    """Store a call if the verdict, or the set of tenants that fail, is not that of the last call."""
    if not settings.webhook or not (check := verdicts.latest(store)):
        return
    stale, failing = check.is_stale, []
    if check.verdict == "fail":
        failing = sorted(name for name, own in verdicts.verdicts_at(store, check).items() if own == "fail")
    state = {"verdict": verdicts.shown(check.verdict, stale), "stale": stale, "failing": failing}
    with store.write() as connection:
        last = connection.scalar(select(notices.c.body).order_by(notices.c.id.desc()).limit(1)) or {}
        is_overtaken = connection.scalar(select(func.max(checks.c.id))) != check.id
        if is_overtaken or all(last.get(key) == state[key] for key in _COMPARED):
            return
        body: dict[str, Any] = {"format": FORMAT, "fabric": settings.name, "time": now().isoformat(), **state}
        body |= {"previous": last.get("verdict"), "check": check.id, "hash": check.hash}
        connection.execute(insert(notices).values(body=body, sent=False))


def announce(store: Store, settings: Settings) -> bool:
    """Make the calls that are due, in order, and return whether all were taken."""
    if not settings.webhook:
        return True
    note(store, settings)
    with store.read() as connection:
        due = connection.execute(
            select(notices.c.id, notices.c.body).where(~notices.c.sent).order_by(notices.c.id)
        ).all()
    for number, body in due:
        if failure := _call(settings.webhook, settings.webhook_secret, {"id": number, **body}):
            log.warning("The webhook was not taken, and will be called again: %s", failure)
            return False
        with store.write() as connection:
            connection.execute(update(notices).where(notices.c.id == number).values(sent=True))
    return True


def _call(url: str, secret: str | None, body: dict[str, Any]) -> str | None:
    """Return what went wrong, without the URL, which is often a secret itself."""
    content, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
    if secret:
        headers["X-Fabctl-Signature"] = "sha256=" + hmac.new(secret.encode(), content, hashlib.sha256).hexdigest()
    try:
        with requests.post(
            url, content, headers=headers, timeout=_SECONDS, allow_redirects=False, stream=True
        ) as reply:
            return None if 200 <= reply.status_code < 300 else f"status {reply.status_code}"
    except requests.RequestException as error:
        return type(error).__name__
