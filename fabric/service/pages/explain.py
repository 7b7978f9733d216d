"""The page that says why two hosts can or cannot talk."""

import threading

from starlette.responses import Response

from fabric.errors import InputError
from fabric.explain import hosts, pair
from fabric.report import explanation
from fabric.service import access
from fabric.service.pages.verdicts import REFRESH_WHILE_WAITING
from fabric.service.pages.visit import Visit
from fabric.service.refusals import fault_of
from fabric.store import verdicts

MOST_SUGGESTED = 2000
# Each answer builds an analysis of the fabric, and several at once would take as many times the memory.
_one_at_a_time = threading.Lock()


def why(visit: Visit) -> Response:
    """Answer from the devices as this server last read them. No device is asked."""
    service = visit.service
    access.require(visit.caller, access.READERS)
    judged, latest = service.judged, verdicts.latest(service.store)
    names = service.view.hosts
    values = {"suggested": names if len(names) <= MOST_SUGGESTED else (), "found": None, "waiting": judged is None}
    source, destination = visit.asked("from"), visit.asked("to")
    if not (source and destination):
        return visit.show("explain.html", **values)
    if judged is None:
        return visit.show("explain.html", 503, **values, refresh=REFRESH_WHILE_WAITING)
    try:
        ends = hosts.find(judged.design, source, destination)
    except InputError as error:
        faults = [fault_of(problem, "from" if problem.file == "SRC" else "to") for problem in error.problems]
        return visit.show("explain.html", 422, **values, faults=faults)
    with _one_at_a_time:
        found = pair.explain(judged.design, judged.report, *ends)
    # Another process may have recorded a later check, of devices that have changed since.
    is_current = bool(judged.check and latest and latest.snapshot == judged.check.snapshot and not latest.is_stale)
    return visit.show(
        "explain.html",
        **values | {"found": found},
        verdict=verdicts.shown(found.verdict, not is_current),
        is_current=is_current,
        explanation=explanation,
    )
