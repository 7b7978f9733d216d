"""What each role may do."""

from fabric.service.refusals import refuse
from fabric.store.tokens import Role, Token

ADMINS: tuple[Role, ...] = ("admin",)
WRITERS: tuple[Role, ...] = (*ADMINS, "operator")
READERS: tuple[Role, ...] = (*WRITERS, "viewer")
# These see verdicts and evidence.
AUDITORS: tuple[Role, ...] = (*READERS, "auditor")


def may(caller: Token, roles: tuple[Role, ...], tenant: str | None = None) -> bool:
    """Whether the caller has one of the roles: for a tenant, or with None for the whole fabric."""
    return caller.role in roles and caller.tenant in (None, tenant)


def require(caller: Token, roles: tuple[Role, ...], tenant: str | None = None) -> None:
    """Refuse a caller who lacks the right. Call it before any look-up, so that the answer says nothing of others."""
    if caller.role not in roles:
        cause = f"the role {caller.role} may not do this"
        raise refuse(403, "Authorization", cause, f"use a token with the role {' or '.join(roles)}")
    if not may(caller, roles, tenant):
        cause = f"this token is for {caller.tenant} alone"
        raise refuse(403, "Authorization", cause, f"ask about {caller.tenant}")
