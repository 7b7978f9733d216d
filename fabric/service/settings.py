"""How a server is set up."""

import os
from dataclasses import dataclass, field, replace
from datetime import timedelta

from fabric.errors import InputError, Problem

USUAL_INTERVAL = timedelta(minutes=5)
# Two checks in a row may be missed before a verdict is stale.
INTERVALS_UNTIL_STALE = 3
MAX_BODY_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Settings:
    """The options of `fabctl serve` that the service goes by."""

    # What metrics and the webhook call the fabric.
    name: str = ""
    interval: timedelta = USUAL_INTERVAL
    max_age: timedelta = USUAL_INTERVAL * INTERVALS_UNTIL_STALE
    # Whether every push waits for a second person.
    approval: bool = False
    # Whether browsers reach it over TLS, its own or a proxy's.
    secure: bool = False
    webhook: str | None = field(default=None, repr=False)
    webhook_secret: str | None = field(default=None, repr=False)


def from_environment(settings: Settings) -> Settings:
    """Add the webhook. Its URL is often a secret, so no option takes it."""
    url = os.environ.get("FABCTL_WEBHOOK_URL") or None
    if url and not url.startswith(("https://", "http://")):
        raise InputError(Problem("FABCTL_WEBHOOK_URL", None, "this is not a URL", "write https://HOST/PATH"))
    return replace(settings, webhook=url, webhook_secret=os.environ.get("FABCTL_WEBHOOK_SECRET") or None)
