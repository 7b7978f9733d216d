"""The database: tokens, jobs, verdicts and, where several machines share it, the journal and the push lock.

This module loads no SQLAlchemy, so any command may ask whether there is a shared database.
"""

import os

from fabric.errors import InputError

URL_VARIABLE = "FABCTL_DATABASE_URL"


class Busy(InputError):
    """Another change holds the push lock."""


def shared_url() -> str | None:
    """Return the URL of the database that several machines share, if one is set."""
    return os.environ.get(URL_VARIABLE) or None
