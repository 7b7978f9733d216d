"""What the routes, the pages and the worker of one server share."""

import threading
from pathlib import Path

from fabric.errors import InputError
from fabric.intent.design import Design
from fabric.service.checking import Judged
from fabric.service.refusals import Refused, fault_of, refuse
from fabric.service.removals import Removals
from fabric.service.settings import Settings
from fabric.service.view import View, signature
from fabric.store import tokens
from fabric.store.database import open_store
from fabric.store.tokens import Token


class Service:
    """One inventory, served."""

    def __init__(self, root: Path, settings: Settings | None = None) -> None:
        self.root, self.settings = root.resolve(), settings or Settings()
        self.store = open_store(self.root)
        self.view = View.load(self.root)
        self.removals = Removals(self.store, self.root)
        # This process's last check. None before the first, and after one that gave no report.
        self.judged: Judged | None = None
        # Held while a change is validated and queued.
        self.accepting = threading.Lock()
        # Tells the worker that there is a new job.
        self.wake = threading.Event()

    def refresh(self) -> None:
        """Load the inventory again if its files have changed. The worker does so after each job, and while idle."""
        if signature(self.root) != self.view.signature:
            self.view = View.load(self.root)

    def loaded(self) -> tuple[View, Design]:
        """Return the view with its design, or refuse with the inventory's errors. They may name any tenant."""
        view = self.view
        if view.design is None:
            raise broken_inventory(view.error or InputError())
        return view, view.design

    def authenticate(self, secret: str | None) -> Token:
        """Return the token that has this secret. One that is unknown, expired or revoked is refused alike."""
        token = tokens.find(self.store, secret) if secret else None
        if token and not self._has_outlived_its_tenant(token):
            return token
        cause = "the token is unknown, has expired or was revoked" if secret else "there is no token"
        remedy = "send `Authorization: Bearer TOKEN`, with one from `fabctl token create`"
        raise refuse(401, "Authorization", cause, remedy)

    def logged_in(self, cookie: str) -> Token | None:
        """Return the token behind a browser's login, while both last."""
        token = tokens.logged_in(self.store, cookie) if cookie else None
        return token if token and not self._has_outlived_its_tenant(token) else None

    def _has_outlived_its_tenant(self, token: Token) -> bool:
        """The command line removes a tenant without revoking its tokens, and a later one of that name is another."""
        removed = token.tenant and self.removals.not_before(token.tenant)
        if removed and removed > token.created:
            return tokens.revoke(self.store, token.id)
        return False


def broken_inventory(error: InputError) -> Refused:
    """Refuse a request because the inventory had errors before it."""
    return Refused(409, *(fault_of(problem, "inventory") for problem in error.problems))
