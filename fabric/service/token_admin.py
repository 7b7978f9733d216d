"""The use cases with which an admin looks after tokens."""

from pydantic import BaseModel

from fabric.errors import InputError
from fabric.service.access import ADMINS, require
from fabric.service.bodies import NewToken
from fabric.service.refusals import Refused, fault_of, refuse
from fabric.service.replies import Page
from fabric.service.state import Service
from fabric.store import tokens
from fabric.store.database import Unavailable
from fabric.store.tokens import Token


class Issued(BaseModel):
    """A new token, with the secret to send as `Authorization: Bearer`."""

    token: Token
    secret: str


def listed(service: Service, caller: Token, cursor: str | None, limit: int) -> Page[Token]:
    """List the tokens by ID."""
    require(caller, ADMINS)
    found = sorted(
        (token for token in tokens.every(service.store) if token.id > (cursor or "")), key=lambda token: token.id
    )
    return Page(items=found[:limit], next=found[limit - 1].id if len(found) > limit else None)


def create(service: Service, caller: Token, wanted: NewToken) -> Issued:
    """Make a token."""
    require(caller, ADMINS)
    # A token for a tenant that is gone would open the next one of that name.
    if wanted.tenant and wanted.tenant not in service.loaded()[0].tenants:
        raise refuse(404, "tenant", f"there is no tenant {wanted.tenant!r}", "list them with GET /api/v1/tenants")
    try:
        token, secret = tokens.create(service.store, wanted.role, wanted.name, wanted.tenant, wanted.days)
    except Unavailable:
        raise
    except InputError as error:
        raise Refused(422, *(fault_of(problem, problem.file.lstrip("-")) for problem in error.problems)) from None
    return Issued(token=token, secret=secret)


def revoke(service: Service, caller: Token, number: str) -> None:
    """End a token."""
    require(caller, ADMINS)
    if not tokens.revoke(service.store, number):
        raise refuse(404, "id", f"there is no token {number}", "list them with GET /api/v1/tokens")
