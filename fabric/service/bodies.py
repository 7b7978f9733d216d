"""What the API takes: the bodies and the parameters of requests."""

import json
from typing import Annotated, Any, Literal

import yaml
from fastapi import Header, Path, Query
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from fabric.files import without_repeats
from fabric.intent.lock import Chore
from fabric.service.refusals import refuse
from fabric.store import tokens

MOST_ITEMS = 1000
# The largest ID that both databases hold.
_LARGEST = 2**31 - 2
_TENANT, _HOST = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$", r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"

TenantName = Annotated[str, StringConstraints(pattern=_TENANT)]
TenantInPath = Annotated[str, Path(pattern=_TENANT, examples=["acme"])]
TenantInQuery = Annotated[TenantName | None, Query(description="The default is the fabric, or the token's tenant.")]
HostInPath = Annotated[str, Path(pattern=_HOST, examples=["gpu01"])]
Number = Annotated[int, Path(ge=1, le=_LARGEST)]
Limit = Annotated[int, Query(ge=1, le=MOST_ITEMS, description="The most items on a page.")]
NameCursor = Annotated[str | None, Query(max_length=200, pattern=r"^[ -~]*$", description="`next` of the page before.")]
NumberCursor = Annotated[int | None, Query(ge=1, le=_LARGEST, description="`next` of the page before.")]
Text = Annotated[str, StringConstraints(max_length=1000, pattern=r"^[^\x00-\x1f\x7f]*$")]
NoteInQuery = Annotated[Text, Query(description="Why. It goes into the commit.")]
Approval = Annotated[bool, Query(description="Hold the plan until a second person approves it.")]
Key = Annotated[
    str | None,
    Header(alias="Idempotency-Key", pattern=r"^[ -~]{1,255}$", description="The same request again gets the same job."),
]
IfMatch = Annotated[str | None, Header(alias="If-Match", description="The ETag that the tenant must still have.")]
IfNoneMatch = Annotated[str | None, Header(alias="If-None-Match", description="`*` only creates.")]

TENANT_BODY = {
    "requestBody": {
        "required": True,
        "description": "The keys of a tenant's file, which `fabctl schema tenant` describes, or the file itself.",
        "content": {
            "application/json": {"schema": {"type": "object"}, "example": {"hosts": "gpu[01-04]"}},
            "application/yaml": {"schema": {"type": "string"}, "example": "hosts: gpu[01-04]\n"},
        },
    }
}


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Change(_Body):
    """A change of several tenants at once, or a push of files that are in the inventory already."""

    tenants: list[TenantName] = Field(default=[], max_length=MOST_ITEMS, description="Push these as their files are.")
    files: dict[TenantName, dict[str, Any] | str | None] = Field(
        default={}, max_length=MOST_ITEMS, description="Each tenant's new keys, or its new file. null removes it."
    )
    all: bool = Field(default=False, description="Push every tenant and service, and the ports of none.")
    note: Text = ""

    def texts(self) -> dict[str, str | None]:
        """Return each tenant's new file."""
        return {name: None if given is None else file_of(given, f"files.{name}") for name, given in self.files.items()}


class Hosts(_Body):
    """Some hosts."""

    hosts: list[Text] = Field(min_length=1, max_length=100, description="Names or ranges.", examples=[["gpu[01-02]"]])


class Quarantine(Hosts):
    """Hosts to cut off on every plane."""

    reason: Text = ""


class Sanitising(Hosts):
    """What was done to released hosts."""

    done: list[Chore] = Field(min_length=1, max_length=3)
    note: Text = ""
    powered_off: bool = Field(default=False, description="Their tenant still has them, but they stay off.")


class NewToken(_Body):
    """A token that only reads. One that changes a fabric comes from the command line, so no admin is two people."""

    role: Literal["viewer", "auditor"]
    name: str = Field(default="", pattern=f"^({tokens.NAME})?$")
    tenant: TenantName | None = None
    days: int = Field(default=tokens.USUAL_DAYS, ge=1, le=tokens.MOST_DAYS)


def file_of(given: dict[str, Any] | str, field: str) -> str:
    """Return the text of a tenant's file. What it says is checked later, by the code that checks any such file."""
    try:
        text = given if isinstance(given, str) else yaml.safe_dump(given, sort_keys=False, allow_unicode=True)
        text.encode()
    except (RecursionError, ValueError):
        raise refuse(422, field, "it is nested too deep, or is not text", "send the keys of a tenant's file") from None
    if not text.strip() or "\0" in text:
        raise refuse(422, field, "it is empty, or is not text", 'send the keys of a tenant, such as {"hosts": "gpu01"}')
    return text


def refuse_repeats(body: bytes) -> None:
    """Refuse JSON that has a key twice, of which FastAPI would keep the last."""
    try:
        json.loads(body, object_pairs_hook=without_repeats)
    except (json.JSONDecodeError, UnicodeError, RecursionError):
        # The route says what is wrong with it, if it takes a body.
        return
    except ValueError as error:
        raise refuse(422, "body", f"it cannot be read: {error}", "give each key once") from None


def file_in(body: bytes, content_type: str) -> str:
    """Return the tenant's file that a request holds: as JSON, or under any other type as YAML."""
    try:
        text = body.decode("utf-8-sig")
        if "json" not in content_type.lower():
            return file_of(text, "body")
        keys = json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise refuse(422, "body", f"it cannot be read: {error}", "send JSON or YAML, in UTF-8") from None
    if not isinstance(keys, dict):
        raise refuse(422, "body", "it is not a JSON object", 'send the keys of a tenant, such as {"hosts": "gpu01"}')
    return file_of(keys, "body")
