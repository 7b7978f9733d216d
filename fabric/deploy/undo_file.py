"""The file beside the journal of a push that has not ended."""

import json
from dataclasses import replace
from typing import Any

from fabric.deploy.journal import FORMAT, Journal
from fabric.errors import InputError, Problem
from fabric.intent import lock as lockfile
from fabric.intent.lock import Lock


def damaged(journal: Journal) -> InputError:
    """Return the error for a file that cannot be used."""
    remedy = "delete it, run `fabctl verify`, and push what that shows"
    return InputError(
        Problem(
            journal.storage.place(journal.number, of_undo=True),
            None,
            "this is not a file that this release wrote",
            remedy,
        )
    )


def load(journal: Journal) -> dict[str, Any]:
    """Return what the file holds, as `undo_state` wrote it."""
    try:
        stored: dict[str, Any] = json.loads(journal.undo_text or "")
        if stored["format"] == FORMAT and isinstance(stored["attempts"], list):
            return stored
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise damaged(journal)


def lock_before(journal: Journal) -> Lock:
    """The lock as it was before the push's first attempt, with only those quarantines that the push lifts."""
    stored = load(journal)
    text, lifts = stored.get("lock"), stored.get("lifts", [])
    if not (isinstance(text, str) and isinstance(lifts, list)):
        raise damaged(journal)
    lock = lockfile.parse(text)
    return replace(lock, quarantined={host: entry for host, entry in lock.quarantined.items() if host in lifts})
