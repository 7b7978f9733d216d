"""The use cases that change something. Each validates a request and queues it as a job, which the worker runs."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Literal, NamedTuple

from fabric import yamlfile
from fabric.deploy import as_pushed, journal, quarantine, sanitising
from fabric.deploy.scope import check_names
from fabric.errors import InputError, Problem
from fabric.files import decode
from fabric.intent import allocate, hostlist, values
from fabric.intent.design import Design
from fabric.intent.lock import Chore
from fabric.intent.provider import PROVIDER, STAGING
from fabric.service import reading
from fabric.service.access import WRITERS, require
from fabric.service.refusals import Refused, fault_of, refuse
from fabric.service.state import Service, broken_inventory
from fabric.service.view import etag, tenant_file, tenant_text
from fabric.store import jobs
from fabric.store.jobs import OPEN, Job, Request
from fabric.store.tokens import Token

Review = Literal["none", "anyone", "second person"]
MOST_OPEN_JOBS = 1000


class Conditions(NamedTuple):
    """The headers If-Match and If-None-Match, for one tenant's file."""

    match: str | None = None
    none_match: str | None = None

    def check(self, text: str | None) -> None:
        """Refuse a request that was made for another version of the file."""

        def matches(header: str) -> bool:
            return text is not None and not {"*", etag(text)}.isdisjoint(map(str.strip, header.split(",")))

        if self.match is not None and not matches(self.match):
            cause = "the tenant has changed since it was read, or is gone"
            raise refuse(412, "If-Match", cause, "read it again, and send its ETag")
        if self.none_match is not None and matches(self.none_match):
            raise refuse(412, "If-None-Match", "the tenant exists", "choose another name, or send If-Match")


def push(
    service: Service,
    caller: Token,
    files: Mapping[str, str | None],
    tenants: Collection[str] | None = (),
    *,
    review: Review = "none",
    note: str = "",
    key: str | None = None,
    conditions: Conditions | None = None,
) -> Job:
    """Write or, with None, remove tenants' files, and push those tenants and `tenants`. None stands for all."""
    names = None if tenants is None else sorted({*tenants, *files})
    # The text is validated as it will be read back from the disk.
    texts = {name: text and decode(text.encode(errors="replace")) for name, text in files.items()}
    request = Request(kind="push", tenants=names, files=texts, note=note, review=_review(service, review))

    def validate() -> None:
        if names == []:
            raise refuse(422, "tenants", "no tenant is named", "give `tenants` or `files`, or set `all`")
        if names is None and None in texts.values():
            raise refuse(422, "all", "a push for all removes no tenant", "name the tenants instead")
        accepted = _accepted_files(service, texts)
        for name in texts:
            _check_name(name)
            request.before[name] = tenant_text(service.root, name)
            if name.lower() in (PROVIDER, STAGING) and texts[name] and request.before[name] is None:
                raise refuse(422, "name", f"the name {name} is kept for the provider's own networks", "choose another")
            (conditions or Conditions()).check(request.before[name])
        _check_files(service, request, accepted)

    return _accept(service, caller, request, key, validate)


def _review(service: Service, asked: Review) -> Review:
    return "second person" if service.settings.approval else asked


def _check_name(name: str) -> None:
    """The name becomes a path, so it is checked before any file is looked at."""
    try:
        values.vrf_name(name)
    except values.Invalid as error:
        raise refuse(422, "name", error.cause, error.remedy) from None


def _accepted_files(service: Service, names: Collection[str]) -> dict[str, str | None]:
    """Return the files of the jobs that have not ended. A tenant has one such job at a time."""
    accepted: dict[str, str | None] = {}
    for job in jobs.newest(service.store, OPEN):
        for name, text in job.request.files.items():
            if name in names:
                remedy = f"wait until GET /api/v1/jobs/{job.id} has ended, or cancel it"
                raise refuse(409, "name", f"job {job.id} is changing {name}", remedy)
            accepted[tenant_file(service.root, name)] = text
    return accepted


def _check_files(service: Service, request: Request, accepted: dict[str, str | None]) -> None:
    """Load the inventory as it will be after this change and all that were accepted before it."""
    ours = {tenant_file(service.root, name): text for name, text in request.files.items()}
    try:
        design = allocate.load(service.root, pending=accepted | ours)
    except InputError as error:
        raise _whose_fault(service, error, accepted, ours) from None
    for name, text in request.files.items():
        if text is not None:
            _check_variables(design.written.owners[name].document.data)
        if text is None and request.before[name] is None and name not in design.departed:
            raise refuse(404, "name", f"there is no tenant {name!r}", "list them with GET /api/v1/tenants")
    with _bad_input("tenants"):
        check_names(design, set(request.tenants or ()) - request.files.keys())


def _check_variables(value: object, location: tuple[object, ...] = ()) -> None:
    """A variable that a file names is sent to switches, so a client must not pick the server's other secrets."""
    if isinstance(value, dict | list):
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        for key, below in entries:
            _check_variables(below, (*location, key))
    elif isinstance(value, str) and location[-1:] == ("password_env",) and "BGP" not in value:
        cause = "a file that comes through the API may name only a variable with BGP in its name"
        raise refuse(422, ".".join(map(str, location)), cause, "name one such as ACME_BGP_PASSWORD")


def _whose_fault(
    service: Service, error: InputError, accepted: dict[str, str | None], ours: dict[str, str | None]
) -> Refused:
    if not any(problem.file in ours for problem in error.problems):
        try:
            allocate.load(service.root, pending=accepted)
        except InputError as earlier:
            return broken_inventory(earlier)
    return Refused(422, *(fault_of(problem, _key_at(problem, ours.get(problem.file))) for problem in error.problems))


def _key_at(problem: Problem, text: str | None) -> str:
    """The dotted key of the client's file that a problem is about."""
    try:
        lines = yamlfile.read(text or "", problem.file, []).lines
    except InputError:
        return "body"
    keys = [".".join(map(str, location)) for location, line in lines.items() if line == problem.line]
    return max((key for key in keys if key in problem.cause), key=len, default=keys[0] if keys else "body")


@contextmanager
def _bad_input(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Refused(422, *(fault_of(problem, field) for problem in error.problems)) from None


def _design(service: Service, in_an_emergency: bool = False) -> Design:
    try:
        return emergency_design(service) if in_an_emergency else allocate.load(service.root)
    except InputError as error:
        raise broken_inventory(error) from None


def emergency_design(service: Service) -> Design:
    """Load the inventory, or else its cabling and its lock: a mistake in a tenant's file keeps no host connected."""
    try:
        return allocate.load(service.root)
    except InputError:
        return as_pushed.load(service.root)


def _hosts(caller: Token, written: Collection[str]) -> list[str]:
    require(caller, WRITERS)
    try:
        if sum(map(hostlist.count, written)) > hostlist.MAX_HOSTS:
            raise ValueError(f"the ranges name more than {hostlist.MAX_HOSTS:,} hosts")
        hosts = list(dict.fromkeys(chain.from_iterable(map(hostlist.expand, written))))
    except ValueError as error:
        raise refuse(422, "hosts", str(error), "write names, or ranges such as gpu[01-04]") from None
    if not hosts:
        raise refuse(422, "hosts", "no host is named", "write names, or ranges such as gpu[01-04]")
    return hosts


def cut_off(service: Service, caller: Token, hosts: Collection[str], reason: str = "", key: str | None = None) -> Job:
    """Put hosts into quarantine. It waits for no approval, and goes before the jobs that are queued."""
    request = Request(kind="quarantine", hosts=_hosts(caller, hosts), note=reason)
    return _accept(service, caller, request, key, lambda: _check_cut_off(service, request.hosts))


def hosts_to_cut_off(service: Service, caller: Token, written: Collection[str]) -> list[str]:
    """Return the hosts that `cut_off` would take, or refuse as it would."""
    hosts = _hosts(caller, written)
    _check_cut_off(service, hosts)
    return hosts


def _check_cut_off(service: Service, hosts: list[str]) -> None:
    design = design_for_quarantine(service)
    with _bad_input("hosts"):
        quarantine.check(design, hosts)


def design_for_quarantine(service: Service) -> Design:
    """Return the design that is loaded, or else what can be read of a broken inventory."""
    return service.view.design or _design(service, in_an_emergency=True)


def lift(service: Service, caller: Token, hosts: Collection[str], key: str | None = None) -> Job:
    """End hosts' quarantine, with a push of their tenants."""
    request = Request(kind="lift", hosts=_hosts(caller, hosts), review=_review(service, "none"))

    def validate() -> None:
        design = _design(service)
        with _bad_input("hosts"):
            quarantine.lifted(design, request.hosts)
        request.journal_at = journal.new(service.root).number - 1

    return _accept(service, caller, request, key, validate)


def sanitise(
    service: Service,
    caller: Token,
    hosts: Collection[str],
    chores: Collection[Chore],
    note: str = "",
    powered_off: bool = False,
    key: str | None = None,
) -> Job:
    """Record what was done to released hosts."""
    names = _hosts(caller, hosts)
    request = Request(kind="sanitise", hosts=names, chores=sorted(set(chores)), note=note, powered_off=powered_off)

    def validate() -> None:
        design = _design(service)
        with _bad_input("hosts"):
            sanitising.check_hosts(design, names)
            sanitising.check_released(design.written, design.stored, names, powered_off)

    return _accept(service, caller, request, key, validate)


def rollback(service: Service, caller: Token, key: str | None = None) -> Job:
    """Undo the push that is half done."""

    def validate() -> None:
        if not journal.unfinished_push(service.root):
            raise refuse(409, "rollback", "no push is half done", "to take a change back, PUT the earlier file")

    return _accept(service, caller, Request(kind="rollback"), key, validate)


def verify(service: Service, caller: Token, key: str | None = None) -> Job:
    """Check the fabric now."""
    return _accept(service, caller, Request(kind="verify"), key, lambda: None)


def _accept(service: Service, caller: Token, request: Request, key: str | None, validate: Callable[[], None]) -> Job:
    """One request at a time is validated and queued, so two cannot both be given one host."""
    require(caller, WRITERS)
    is_urgent = request.kind == "quarantine"
    with nullcontext() if is_urgent else service.accepting:
        if not (job := jobs.by_key(service.store, caller.name, key)):
            counts = jobs.counts(service.store)
            if not is_urgent and sum(counts.get(state, 0) for state in OPEN) >= MOST_OPEN_JOBS:
                raise refuse(429, "jobs", f"{MOST_OPEN_JOBS:,} jobs have not ended", "try again later, or cancel some")
            validate()
            job = jobs.add(service.store, caller.name, request, key)
    if job.request.fingerprint != request.fingerprint:
        cause = f"the key was used for another request, job {job.id}"
        raise refuse(422, "Idempotency-Key", cause, "give each request a key of its own")
    service.wake.set()
    return job


def approve(service: Service, caller: Token, number: int) -> Job:
    """Let a waiting plan be pushed. It is planned again, and goes on only if that makes the same change."""
    require(caller, WRITERS)
    job = reading.job(service, caller, number)
    if job.approver == caller.name:
        return job
    if needs_another(service, caller, job):
        raise refuse(403, "Authorization", f"{job.author} asked for this change", "have a second person approve it")
    if not jobs.change(service.store, number, ["waiting"], state="queued", approver=caller.name):
        raise _not_in_that_state(service, caller, number, "only a plan that is waiting can be approved")
    service.wake.set()
    return reading.job(service, caller, number)


def needs_another(service: Service, caller: Token, job: Job) -> bool:
    """Whether the job is the caller's own, and a second person must approve it."""
    return _review(service, job.request.review) == "second person" and caller.name.lower() == job.author.lower()


def cancel(service: Service, caller: Token, number: int) -> Job:
    """Reject a waiting plan, or take a job off the queue."""
    require(caller, WRITERS)
    job = reading.job(service, caller, number)
    reasons = [{"cause": f"{caller.name} cancelled it.", "remedy": "send the request again if it is still wanted"}]
    if job.state != "cancelled" and not jobs.change(
        service.store, number, ["queued", "waiting"], state="cancelled", reasons=reasons
    ):
        raise _not_in_that_state(service, caller, number, "only a job that is queued or waiting can be cancelled")
    return reading.job(service, caller, number)


def _not_in_that_state(service: Service, caller: Token, number: int, remedy: str) -> Refused:
    return refuse(409, "id", f"job {number} is {reading.job(service, caller, number).state}", remedy)
