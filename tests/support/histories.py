"""A history of verdicts with chosen times, and no device behind it."""

from datetime import timedelta

from fabric.findings.finding import worst
from fabric.store import verdicts
from fabric.store.database import now, open_store
from fabric.store.standings import Standing

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
PLANES = dict.fromkeys(("l2", "ipv4", "ipv6", "infiniband", "storage"), "pass")


class History:
    """Times are minutes since a day ago. A check counts for 15 of them."""

    def __init__(self, root):
        self.root, self.store, self.start = root, open_store(root), now() - DAY

    def at(self, minute):
        return self.start + minute * MINUTE

    def checks(self, *minutes, without=None, absent_from=(), **breaches):
        own = {}
        for name in {"acme", "globex"} - {without}:
            found = breaches.get(name, ())
            own[name] = Standing(verdict=worst(found), breaches=tuple(found), absent_from=absent_from)
        for minute in minutes:
            self._add(minute, worst(own.values()), Standing(planes=PLANES, basis="config+live"), own)

    def crash(self, minute):
        self._add(minute, "unproven", verdicts.UNKNOWN, None)

    def _add(self, minute, verdict, common, own):
        report = {"planes": {}, "findings": []}
        seen = verdicts.Observation(self.at(minute), verdict, "test", "", "", report, common, own)
        verdicts.append(self.store, seen, 15 * MINUTE)
