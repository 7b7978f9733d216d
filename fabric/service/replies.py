"""What the API answers with."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from fabric.service.refusals import Fault
from fabric.store.jobs import Job

Item = TypeVar("Item")
Shown = Literal["pass", "fail", "unproven"]


class Errors(BaseModel):
    """Why a request was refused."""

    errors: list[Fault]


class Page(BaseModel, Generic[Item]):
    """A part of a list."""

    items: list[Item]
    next: str | None = Field(description="Give it as `cursor` for the next page. It is null on the last.")


class Tenant(BaseModel):
    """A tenant or a shared service."""

    name: str
    verdict: Shown = Field(description="Its own verdict now. It is unproven before its first check.")
    hosts: list[str]
    allocated: dict[str, Any] = Field(description="Its IDs and networks, as `fabctl show --json` has them.")


class TenantFile(Tenant):
    """A tenant with its file."""

    file: str
    intent: dict[str, Any] = Field(description="The file's keys. Every value is text.")
    etag: str


class Note(BaseModel):
    """Who recorded something, when, and what they said."""

    by: str
    time: str
    text: str


class Host(BaseModel):
    """A host of the cabling."""

    name: str
    state: Literal["free", "in use", "unsanitised", "quarantined"]
    tenants: list[str] = Field(description="Those whose files name it.")
    last_tenants: list[str] = Field(description="Those who have released it.")
    lacking: list[str] = Field(description="The steps of sanitising that are not recorded yet.")
    sanitised: dict[str, Note]
    quarantine: Note | None


class Verdict(BaseModel):
    """The verdict now: the fabric's, or one tenant's. A pass that has grown old is unproven."""

    verdict: Shown
    stale: bool = Field(description="Whether the last check is too old to count, or there is none.")
    tenant: str | None = None
    time: datetime | None = Field(default=None, description="When the last check began to read the devices.")
    expires: datetime | None = None
    planes: dict[str, Shown] = {}
    rules: list[str] = Field(default=[], description="The rules that have errors.")
    twins: bool = Field(default=False, description="Whether some devices were twins, and no real ones.")
    check: int | None = Field(default=None, description="Its number in the history. A tenant's verdict has none.")
    error: str | None = Field(default=None, description="Why the check gave no report.")


class Check(BaseModel):
    """One recorded check of the whole fabric."""

    id: int
    time: datetime
    expires: datetime
    verdict: Shown
    trigger: str
    snapshot: str = Field(description="The SHA-256 of what was read from the devices.")
    intent: str
    hash: str = Field(description="It covers this check and all before it.")


class CheckReport(Check):
    """A check with its findings."""

    report: dict[str, Any] = Field(description="The findings and grounds, with the keys of `verify --json`.")


class Period(BaseModel):
    """A stretch of time with one verdict. In a gap, no check was in force."""

    start: datetime
    end: datetime
    verdict: Literal["pass", "fail", "unproven", "gap"]
    last_check: datetime | None
    planes: dict[str, Shown] | None = Field(description="A tenant's own verdict on each plane.")


class Plan(BaseModel):
    """A job, with the plan that it has made."""

    job: Job
    plan: dict[str, Any] | None = Field(description="As `fabctl plan --json` prints it. null until it is made.")
