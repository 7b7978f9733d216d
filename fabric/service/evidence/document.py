"""The evidence as data. `--json` and the API give it with these keys."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from fabric.findings.rules import Verdict
from fabric.intent.lock import Chore

State = Literal["pass", "fail", "unproven", "gap"]
STATES: tuple[State, ...] = ("pass", "fail", "unproven", "gap")
Seconds = dict[State, float]
HASH = "^[0-9a-f]{64}$"


class Cause(BaseModel):
    """A kind of error that a check found, with no party and no line."""

    rule: str
    plane: str | None


class Stretch(BaseModel):
    """A time in which the tenant's isolation stood the same."""

    start: datetime
    end: datetime
    isolation: State = Field(description="pass is proved apart. In a gap, no check of this tenant was in force.")
    planes: dict[str, Verdict] = Field(default={}, description="The tenant's planes, and any other with a cause.")
    causes: list[Cause] = Field(default=[], description="Why it was not proved apart.")
    other_faults: list[Cause] = Field(
        default=[], description="Missing and surplus config. A path that it opens is a cause."
    )
    note: str = ""
    checks: int = Field(default=0, description="The checks that it rests on. The first may be before its start.")
    simulated: bool = Field(default=False, description="Whether some devices were twins or simulators.")
    basis: Literal["config", "config+live"] | None = None
    bmcs: bool = Field(default=False, description="Whether the check covered a provider's BMC of each of its hosts.")

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


class Sanitising(BaseModel):
    """The operator's record of what was done to a host. fabctl wipes nothing, and takes it on trust."""

    host: str
    when: Literal["before", "after"] = Field(description="Before the tenant got the host, or after it gave it up.")
    time: datetime
    done: list[Chore]
    powered_off: bool
    by: str
    note: str = Field(description="Empty where it may be about another tenant.")


class Control(BaseModel):
    """What the evidence says of one id of a published checklist."""

    source: Literal["ai-cloud-validation", "ClusterMAX"]
    id: str
    asks: str
    result: Literal["proved", "proved when checked", "not proved", "recorded", "no record", "not checked"]
    checked: str = Field(description="What the result rests on, and what it leaves out.")
    partial: bool = Field(default=False, description="Whether the id asks for more than was checked.")
    simulated: bool = False
    seconds: Seconds = {}


class History(BaseModel):
    """Whether the history of verdicts is as it was written."""

    intact: bool
    fault: str | None
    head: str = Field(description="The hash of the last sound check. Keep it, and give it as `known_hash` next time.")
    known_hash: str | None


class Evidence(BaseModel):
    """When one tenant was proved apart from all others. It names no other tenant."""

    format: Literal[1] = 1
    version: str
    made: datetime
    tenant: str
    since: datetime
    until: datetime
    verdict: Verdict = Field(description="pass only if it was proved apart all the time, and the history is intact.")
    summary: str
    seconds: Seconds
    planes: dict[str, Seconds]
    periods: list[Stretch]
    hosts: list[str] = Field(description="Those that it had in any check of this time.")
    sanitising: list[Sanitising]
    history: History
    controls: list[Control]
    trusted: list[str] = Field(description="What the checks took on trust.")
    limits: list[str]
