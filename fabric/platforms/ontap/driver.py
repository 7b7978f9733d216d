"""A napalm driver for the tenant layer of an ONTAP cluster, over its REST API."""

import json
import os
import re
import secrets
from typing import Any
from urllib.parse import quote, urlencode

from napalm.base.exceptions import CommitError, ConnectionException

from fabric.model import storage as s
from fabric.model.facts import Fact
from fabric.platforms.base import Login
from fabric.platforms.ontap import commands, twin
from fabric.platforms.ontap import records as r
from fabric.platforms.ontap.records import Record
from fabric.platforms.rest import Rest
from fabric.platforms.untimed import UntimedDriver, toward

_ROOT, _JOBS, _SERVICE_POLICIES = "/api", "/cluster/jobs", "/network/ip/service-policies"
# What the root volume of a new SVM has.
_NO_DATA = {".", "..", ".snapshot", ".vsadmin"}


class OntapDriver(UntimedDriver):
    _apply = staticmethod(twin.apply)
    _restore = staticmethod(twin.restore)

    def __init__(self, login: Login) -> None:
        super().__init__(login.host, login.username, login.timeout)
        self._api = Rest(login, _ROOT)

    def open(self) -> None:
        self._list(r.SPACES, "name")

    def _list(self, path: str, fields: str, query: Record | None = None) -> list[Record]:
        """Every page. ONTAP ends one when its time is up, so a short or empty page need not be the last."""
        rows: list[Record] = []
        pages = [f"{path}?{urlencode({'fields': fields, **(query or {})}, safe=',')}"]
        while True:
            answer = self._api.ask("GET", pages[-1])
            page = answer.get("records") if isinstance(answer, dict) else None
            if (
                not isinstance(page, list)
                or answer.get("num_records") != len(page)
                or not all(isinstance(row, dict) for row in page)
                or answer.keys() & {"error", "errors"}
            ):
                raise ConnectionException(f"GET {path}: the answer is not a whole list of records")
            rows += page
            if (link := r.dig(answer, "_links.next.href")) is None:
                return rows
            if not str(link).startswith(f"{_ROOT}{path}?") or link.removeprefix(_ROOT) in pages:
                raise ConnectionException(f"GET {path}: the link to the next page leads elsewhere, or back")
            pages.append(link.removeprefix(_ROOT))

    def _running(self) -> str:
        tables = {path: _without_links(self._list(path, fields)) for path, fields in r.FIELDS.items()}
        for svm in tables[r.SVMS]:
            # The rest of a comment is free text, which may be secret.
            svm["comment"] = r.RETIRED * (r.RETIRED in str(svm.get("comment")))
        for root in _lone_roots(tables):
            root[r.HAS_FILES] = self._may_have_files(root)
        return r.write(tables)

    def _may_have_files(self, volume: Record) -> bool:
        try:
            files = self._list(f"{_address(r.VOLUMES, volume)}/files/%2F", "name")
        except ConnectionException:
            return True
        return any(file.get("name") not in _NO_DATA for file in files)

    def _move(self, start: str, goal: str) -> None:
        old, new = twin.held(start), twin.held(goal)

        def due() -> list[str]:
            now = twin.held(self._running())
            return commands.change(now, toward(now, old, new))

        for command in due():
            self._carry_out(command)
        self._await(lambda: next((f"the array took `{x}`, and does not list its result" for x in due()), None))

    def _find(self, path: str, fields: Record) -> list[Record]:
        """A name may have characters that are operators in a query, so the answer is matched again."""
        return r.matching(self._list(path, r.FIELDS.get(path) or ",".join(fields), fields), fields)

    def _carry_out(self, command: str) -> None:
        adds, fact = commands.read(command)
        path, fields = r.key(fact)
        rows = self._find(path, fields)
        if rows and (alteration := r.alteration(fact, adds, rows[0])):
            self._request("PATCH", _address(path, rows[0]), alteration)
        elif adds:
            self._create(path, fact)
        elif rows:
            if isinstance(fact, s.Svm):
                self._check_empty(rows[0])
            self._request("DELETE", _address(path, rows[0]))

    def _create(self, path: str, fact: Fact) -> None:
        if isinstance(fact, s.Admin):
            self._create_admin(fact)
            return
        if isinstance(fact, s.Lif) and fact.policy == s.FILES_AND_ADMIN:
            policy = {"name": fact.policy, "svm": {"name": fact.svm}, "scope": "svm", "services": r.SERVICES}
            if not self._find(_SERVICE_POLICIES, {"name": fact.policy, "svm.name": fact.svm}):
                self._request("POST", _SERVICE_POLICIES, policy)
        self._request("POST", path, r.creation(fact))

    def _create_admin(self, fact: s.Admin) -> None:
        """With none given, it gets a password that no one learns. An error may quote it, so none is passed on."""
        variable = s.password_variable(fact.svm)
        password = os.environ.get(variable) or f"aA1-{secrets.token_urlsafe(24)}"
        try:
            self._request("POST", r.ACCOUNTS, r.creation(fact) | {"password": password})
        except (ConnectionException, CommitError) as error:
            status = re.match(rf"POST {r.ACCOUNTS}: ([0-9]{{3}}) ", str(error))
        else:
            return
        said = f"status {status[1]}" if status else "no answer"
        raise CommitError(f"the administrator of {fact.svm} was not made ({said}); check {variable}, if it is set")

    def _check_empty(self, svm: Record) -> None:
        """By what the array says at the last moment."""
        volumes = self._find(r.VOLUMES, {"svm.name": svm["name"]})
        used = (volume.get("is_svm_root") is not True or self._may_have_files(volume) for volume in volumes)
        if svm.get(r.QUEUED) or r.dig(svm, "s3.enabled") or any(used):
            raise CommitError(f"{svm['name']} may hold data now, and fabctl deletes none")

    def _request(self, method: str, path: str, body: Record | None = None) -> None:
        """A request that starts a job has done nothing until the job succeeds."""
        try:
            job = r.dig(json.loads(self._api.send(method, path, body) or "{}"), "job.uuid")
        except (ValueError, AttributeError):
            raise ConnectionException(f"{method} {path}: the answer is not JSON") from None

        def running() -> str | None:
            answer = self._api.ask("GET", f"{_JOBS}/{quote(str(job), safe='')}?fields=state,message")
            state = answer.get("state") if isinstance(answer, dict) else None
            if state == "failure":
                raise CommitError(f"{method} {path}: its job failed: {answer.get('message')}")
            return None if state == "success" else f"{method} {path}: its job did not end in time"

        if job is not None:
            self._await(running)


def _lone_roots(tables: r.Tables) -> list[Record]:
    """The root volumes of the SVMs that a push might delete: they run, look like fabctl's, and have no other."""
    running = (x for x in tables[r.SVMS] if x.get("state") == "running")
    names = {x.get("name") for x in running if r.dig(x, "ipspace.name") == s.space_of(str(x.get("name")))}
    names -= {r.dig(x, "svm.name") for x in tables[r.VOLUMES] if x.get("is_svm_root") is not True}
    return [x for x in tables[r.VOLUMES] if r.dig(x, "svm.name") in names]


def _address(path: str, row: Record) -> str:
    keys = {r.ACCOUNTS: ("owner.uuid", "name"), r.POLICIES: ("id",)}.get(path, ("uuid",))
    if not all(parts := [r.dig(row, key) for key in keys]):
        raise ConnectionException(f"GET {path}: a record has no {keys[0]}")
    return "/".join((path, *(quote(str(part), safe="") for part in parts)))


def _without_links(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_links, value))
    return {k: _without_links(x) for k, x in value.items() if k != "_links"} if isinstance(value, dict) else value
