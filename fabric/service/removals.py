"""When each tenant was last removed. All before that belongs to an earlier tenant of its name."""

import threading
from datetime import datetime, timedelta
from pathlib import Path

from fabric.deploy import journal
from fabric.store import verdicts
from fabric.store.database import Store


class Removals:
    """Asks the checks and the journal, as a tenant may be removed and made again between two checks."""

    def __init__(self, store: Store, root: Path) -> None:
        self._store, self._root, self._reading = store, root, threading.Lock()
        self._pushed: dict[str, datetime] = {}
        # The journal's changes up to this one have ended, and need not be read again.
        self._settled = 0

    def not_before(self, tenant: str) -> datetime | None:
        """Return the time of the last removal. A token that was made earlier is the removed tenant's."""
        times = verdicts.last_removed(self._store, tenant), self._by_the_journal(tenant)
        return max(filter(None, times), default=None)

    def not_after(self, tenant: str) -> datetime | None:
        """Return the same time, rounded up: the journal's times are whole seconds."""
        checked, pushed = verdicts.last_removed(self._store, tenant), self._by_the_journal(tenant)
        return pushed + timedelta(seconds=1) if pushed and not (checked and checked >= pushed) else checked

    def _by_the_journal(self, tenant: str) -> datetime | None:
        with self._reading:
            is_settled = True
            for change in journal.history(self._root, after=self._settled):
                is_settled = is_settled and bool(change.records and change.status)
                if is_settled:
                    self._settled = change.number
                if change.removes and change.status == "pushed":
                    self._pushed |= dict.fromkeys(change.removes, datetime.fromisoformat(change.records[-1].time))
            return self._pushed.get(tenant)
