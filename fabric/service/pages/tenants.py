"""The pages about tenants: the list, one tenant's hosts and IDs, and its evidence."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from starlette.responses import Response

from fabric.model.text import natural
from fabric.planes.registry import PlaneParts
from fabric.report import overview
from fabric.report.sections import Reporter
from fabric.service import access, reading
from fabric.service.evidence import page
from fabric.service.evidence.document import HASH
from fabric.service.pages import verdicts
from fabric.service.pages.visit import Visit
from fabric.service.refusals import Refused, refuse

TENANTS_A_PAGE, HOSTS_A_PAGE = 50, 200
_GRAVEST_FIRST = ("fail", "unproven", "pass")
_IDS = {
    "vrf": "VRF",
    "vni": "L3 VNI",
    "route_target": "Route target",
    "rd": "RD",
    "sgt": "SGT",
    "pkey": "P_Key",
    "nvlink_partition": "NVLink partition",
}


def every(visit: Visit) -> Response:
    """List the tenants and services, the gravest first. The search finds a tenant by its name, a host or an ID."""
    service, caller = visit.service, visit.caller
    access.require(caller, access.AUDITORS)
    rows, judged = reading.rows_of(service, caller), reading.tenant_verdicts(service)
    wanted, kind = visit.asked("q").lower(), visit.asked("verdict")
    found = []
    for name, row in rows.items():
        if not wanted or any(wanted in word for word in _words(name, row)):
            found.append((name, judged.get(name, "unproven"), row))
    counts = Counter(verdict for _, verdict, _ in found)
    found = [entry for entry in found if kind in ("", entry[1])]
    found.sort(key=lambda entry: (entry[0].lower() != wanted, _GRAVEST_FIRST.index(entry[1]), natural(entry[0])))
    shown, notes = visit.slice(found, TENANTS_A_PAGE), partial(overview.notes, reporters=PlaneParts(Reporter))
    return visit.show("tenants.html", shown=shown, counts=counts, has_any=bool(rows), notes=notes)


def _words(name: str, row: dict[str, Any]) -> Iterator[str]:
    return (str(word).lower() for word in (name, *row["hosts"], *(row[key] for key in _IDS)) if word)


def one(visit: Visit) -> Response:
    """Show a tenant's verdict, hosts and IDs. Its own auditor gets no IDs, as in the API."""
    service, caller, name = visit.service, visit.caller, visit.request.path_params["name"]
    verdict = reading.verdict(service, caller, name)
    values: dict[str, Any] = {"row": None, "ids": {}, "tables": {}, "faults": ()}
    try:
        values["row"] = reading.rows_of(service, caller).get(name)
    except Refused as refused:
        # The verdict and the history do not need the inventory.
        values["faults"] = refused.faults
    row = values["row"]
    states: dict[str, str] = {}
    if row and not caller.tenant:
        values["ids"] = {title: row[key] for key, title in _IDS.items() if row[key]}
        values["tables"] = overview.details({name: row})
        states = dict.fromkeys(row["unsanitised"], "unsanitised") | dict.fromkeys(row["quarantined"], "quarantined")
    hosts = sorted(row["hosts"] if row else (), key=lambda host: (host not in states, natural(host)))
    return visit.show(
        "tenant.html",
        **values,
        **verdicts.over_time(visit, name),
        name=name,
        verdict=verdict,
        hosts=visit.slice(hosts, HOSTS_A_PAGE),
        host_states=states,
        refresh=verdicts.REFRESH,
    )


def evidence(visit: Visit) -> Response:
    """Show a tenant's evidence, or hand it out as a file."""
    service, caller, name = visit.service, visit.caller, visit.request.path_params["name"]
    reading.span(service, caller, name, None, None)
    try:
        found = reading.evidence(service, caller, name, visit.time("since"), visit.time("until"), _hash(visit))
    except Refused as refused:
        return visit.show("tenant_evidence.html", refused.status, name=name, evidence=None, faults=refused.faults)
    match visit.asked("as"):
        case "html":
            response = Response(page.render(found), media_type="text/html")
        case "json":
            response = Response(found.model_dump_json(indent=1), media_type="application/json")
        case _:
            return visit.show("tenant_evidence.html", name=name, evidence=found)
    file = re.sub(r"[^\w.-]", "_", f"{name}-{found.until:%Y-%m-%d}.{visit.asked('as')}", flags=re.ASCII)
    response.headers["Content-Disposition"] = f'attachment; filename="evidence-{file}"'
    return response


def _hash(visit: Visit) -> str | None:
    known = visit.asked("known_hash")
    if known and not re.fullmatch(HASH, known):
        raise refuse(422, "known_hash", "this is no hash", "give all 64 digits from earlier evidence, or none")
    return known or None
