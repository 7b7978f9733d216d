"""Tokens and browsers' logins. Each is 256 random bits, so a plain SHA-256 is all that need be stored."""

import hashlib
import re
import secrets
from dataclasses import asdict, dataclass, fields
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import ColumnElement, delete, insert, select, update

from fabric.errors import InputError, Problem
from fabric.store.database import Store, now
from fabric.store.tables import logins, tokens

Role = Literal["admin", "operator", "viewer", "auditor"]
USUAL_DAYS, MOST_DAYS = 90, 3650
# A name becomes the author of commits.
NAME = r"[A-Za-z0-9][A-Za-z0-9 ._@+-]{0,63}"


@dataclass(frozen=True, slots=True)
class Token:
    """Who holds a token, and what they may do. Tokens of one name are one person's."""

    id: str
    name: str
    role: Role
    # An auditor's token may be for one tenant.
    tenant: str | None
    created: datetime
    expires: datetime
    revoked: datetime | None = None

    @property
    def state(self) -> Literal["active", "expired", "revoked"]:
        if self.revoked:
            return "revoked"
        return "active" if now() < self.expires else "expired"


_TOKENS = select(*(tokens.c[field.name] for field in fields(Token)))


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(
    store: Store, role: Role, name: str = "", tenant: str | None = None, days: float = USUAL_DAYS
) -> tuple[Token, str]:
    """Make a token, and return it with its secret, which nothing keeps."""
    if tenant is not None and role != "auditor":
        cause = "only an auditor's token can be limited to a tenant"
        raise InputError(Problem("--tenant", None, cause, "leave the tenant out, or use the role auditor"))
    if name and not re.fullmatch(NAME, name):
        remedy = "use up to 64 letters, digits, spaces and . _ @ + -"
        raise InputError(Problem("--name", None, f"{name[:80]!r} is not a safe name", remedy))
    number, secret, created = secrets.token_hex(4), f"fabctl_{secrets.token_urlsafe(32)}", now()
    name = " ".join(name.split()) or f"{role}-{number}"
    token = Token(number, name, role, tenant, created, created + timedelta(days=days))
    with store.write() as connection:
        connection.execute(insert(tokens).values(hash=_hash(secret), **asdict(token)))
    return token, secret


def _active(store: Store, condition: ColumnElement[bool]) -> Token | None:
    with store.read() as connection:
        row = connection.execute(_TOKENS.where(condition)).first()
    token = Token(*row) if row else None
    return token if token and token.state == "active" else None


def find(store: Store, secret: str) -> Token | None:
    """Return the token that has this secret, unless it has expired or was revoked."""
    return _active(store, tokens.c.hash == _hash(secret))


def every(store: Store) -> list[Token]:
    """List all tokens, the oldest first."""
    with store.read() as connection:
        return [Token(*row) for row in connection.execute(_TOKENS.order_by(tokens.c.created, tokens.c.id))]


def revoke(store: Store, number: str) -> bool:
    """End a token, and return whether there is one with this ID."""
    with store.write() as connection:
        connection.execute(update(tokens).where(tokens.c.id == number, tokens.c.revoked.is_(None)), {"revoked": now()})
        return connection.scalar(select(tokens.c.id).where(tokens.c.id == number)) is not None


def revoke_of_tenants(store: Store, tenants: list[str]) -> None:
    """End the tokens of tenants that are gone. A later tenant of the same name is another."""
    with store.write() as connection:
        theirs = update(tokens).where(tokens.c.tenant.in_(tenants), tokens.c.revoked.is_(None))
        connection.execute(theirs, {"revoked": now()})


def log_in(store: Store, token: Token, lifetime: timedelta) -> str:
    """Begin a browser's login, and return the secret for its cookie."""
    secret = secrets.token_urlsafe(32)
    with store.write() as connection:
        connection.execute(delete(logins).where(logins.c.expires < now()))
        connection.execute(insert(logins).values(hash=_hash(secret), token=token.id, expires=now() + lifetime))
    return secret


def logged_in(store: Store, secret: str) -> Token | None:
    """Return the token behind a login's cookie, while both last."""
    login = select(logins.c.token).where(logins.c.hash == _hash(secret), logins.c.expires > now())
    return _active(store, tokens.c.id.in_(login))


def log_out(store: Store, secret: str) -> None:
    """End a login."""
    with store.write() as connection:
        connection.execute(delete(logins).where(logins.c.hash == _hash(secret)))
