"""Jobs: each change that the server has accepted, and how far it has come."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, delete, func, insert, select, update

from fabric.store.database import Store, now
from fabric.store.tables import idempotency_keys, jobs, plans

Kind = Literal["push", "quarantine", "lift", "sanitise", "rollback", "verify"]
State = Literal[
    "queued", "running", "waiting", "done", "incomplete", "refused", "undone", "stuck", "failed", "cancelled"
]
OPEN: tuple[State, ...] = ("queued", "running", "waiting")


class Request(BaseModel):
    """What a job is to do."""

    kind: Kind
    tenants: list[str] | None = Field(default=None, description="Whom a push is for. null is all of them.")
    files: dict[str, str | None] = Field(default={}, description="Each tenant's new file. null removes the tenant.")
    before: dict[str, str | None] = Field(default={}, description="Those files when the job was accepted.")
    hosts: list[str] = []
    note: str = ""
    chores: list[Literal["memory", "firmware", "drives"]] = []
    powered_off: bool = False
    review: Literal["none", "anyone", "second person"] = Field(default="none", description="Who must approve the plan.")
    journal_at: int = Field(default=0, description="For a lift, the journal's last change when it was accepted.")

    @property
    def fingerprint(self) -> str:
        """The same for a request that is sent again, though the files have changed since."""
        return repr(self.model_dump(exclude={"before", "journal_at"}))


class Reason(BaseModel):
    """What is wrong, and how to mend it."""

    cause: str
    remedy: str


class Progress(BaseModel):
    """The step that a job is at, and how many of that step's devices are done."""

    step: str = ""
    done: int = 0
    of: int = 0


class Result(BaseModel):
    """What came of a job so far."""

    summary: list[str] = Field(default=[], description="What the command line would have printed.")
    commit: str | None = Field(default=None, description="The commit that has the change.")
    withheld: list[str] = Field(default=[], description="Hosts that stay cut off until they are sanitised.")
    check: int | None = Field(default=None, description="The check that followed, in the history.")
    verdict: Literal["pass", "fail", "unproven"] | None = Field(
        default=None, description="The verdict of the job's tenants in that check, or else the fabric's."
    )
    journal_after: int | None = Field(default=None, description="The last change of the journal before this job's.")
    outcome: State | None = Field(default=None, description="The state that it gets once its check has ended.")


class Job(BaseModel):
    """An accepted change. It has ended unless it is queued, running, or waiting for approval."""

    id: int
    state: State
    author: str
    approver: str | None
    created: datetime
    updated: datetime
    request: Request
    progress: Progress
    reasons: list[Reason]
    result: Result


def _one(connection: Connection, number: int) -> Job | None:
    row = connection.execute(select(jobs).where(jobs.c.id == number)).mappings().first()
    return Job.model_validate(dict(row)) if row else None


def get(store: Store, number: int) -> Job | None:
    """Return a job by its number."""
    with store.read() as connection:
        return _one(connection, number)


def add(store: Store, author: str, request: Request, key: str | None) -> Job:
    """Queue a job, together with its idempotency key. If that key is taken, return the job that has it."""
    row = {"state": "queued", "author": author, "created": now(), "updated": now(), "request": request.model_dump()}
    with store.write() as connection:
        if earlier := _by_key(connection, author, key):
            return earlier
        added = insert(jobs).values(**row, progress={}, reasons=[], result={}).returning(*jobs.c)
        job = Job.model_validate(dict(connection.execute(added).mappings().one()))
        if key is not None:
            known = {"author": author, "key": key, "job": job.id}
            connection.execute(insert(idempotency_keys).values(known))
    return job


def _by_key(connection: Connection, author: str, key: str | None) -> Job | None:
    keys = idempotency_keys.c
    number = key and connection.scalar(select(keys.job).where(keys.author == author, keys.key == key))
    return _one(connection, number) if number else None


def by_key(store: Store, author: str, key: str | None) -> Job | None:
    """Return the job that an author has asked for under an idempotency key."""
    with store.read() as connection:
        return _by_key(connection, author, key)


def newest(
    store: Store, states: Collection[State] = (), before: int | None = None, limit: int | None = None
) -> list[Job]:
    """List jobs, the newest first. With no states, all are meant."""
    query = select(jobs).order_by(jobs.c.id.desc()).limit(limit)
    if states:
        query = query.where(jobs.c.state.in_(states))
    if before is not None:
        query = query.where(jobs.c.id < before)
    with store.read() as connection:
        return [Job.model_validate(dict(row)) for row in connection.execute(query).mappings()]


def counts(store: Store) -> dict[str, int]:
    """Count the jobs in each state."""
    with store.read() as connection:
        rows = connection.execute(select(jobs.c.state, func.count()).group_by(jobs.c.state))
        return dict(rows.all())


def change(store: Store, number: int, only_if: Collection[State] = OPEN, **values: Any) -> bool:
    """Set some of a job's columns, and return whether it was in one of the states `only_if`."""
    with store.write() as connection:
        changed = update(jobs).where(jobs.c.id == number, jobs.c.state.in_(only_if)).values(updated=now(), **values)
        return connection.execute(changed).rowcount == 1


def save_plan(store: Store, number: int, document: dict[str, Any]) -> None:
    """Keep a job's plan, in the format of `plan --out`."""
    with store.write() as connection:
        connection.execute(delete(plans).where(plans.c.job == number))
        connection.execute(insert(plans).values(job=number, document=document))


def plan_of(store: Store, number: int) -> dict[str, Any] | None:
    """Return a job's plan, once it has one."""
    with store.read() as connection:
        document: dict[str, Any] | None = connection.scalar(select(plans.c.document).where(plans.c.job == number))
        return document
