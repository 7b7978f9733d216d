"""Why a request is refused, in the terms of HTTP."""

from http import HTTPStatus

from pydantic import BaseModel, Field

from fabric.errors import Problem
from fabric.report.style import plain

MOST_FAULTS = 50


class Fault(BaseModel):
    """One thing that is wrong with a request."""

    field: str = Field(description="A parameter, a header, or a dotted key of the body.")
    cause: str
    remedy: str
    file: str | None = Field(default=None, description="The inventory's file, where the fault is in one.")
    line: int | None = None


class Refused(Exception):
    """A request that is not carried out. Nothing was changed."""

    def __init__(self, status: int, *faults: Fault) -> None:
        super().__init__(faults[0].cause)
        self.status, self.faults = HTTPStatus(status), faults[:MOST_FAULTS]


def refuse(status: int, field: str, cause: str, remedy: str) -> Refused:
    """Make a refusal with one fault."""
    return Refused(status, Fault(field=plain(field), cause=plain(cause), remedy=plain(remedy)))


def fault_of(problem: Problem, field: str) -> Fault:
    """Put one of the core's problems under a field of the request."""
    fault = Fault(field=plain(field), cause=plain(problem.cause), remedy=plain(problem.remedy), line=problem.line)
    # The core names a host or an option where no file is at fault.
    if problem.file.endswith((".yaml", ".yml", ".csv", ".lock")):
        fault.file = plain(problem.file)
    return fault
