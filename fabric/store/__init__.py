"""The database: tokens, jobs, verdicts and, where several machines share it, the journal and the push lock.

This module loads no SQLAlchemy, so any command may ask whether there is a shared database.
"""

import os

URL_VARIABLE = "FABCTL_DATABASE_URL"


def shared_url() -> str | None:
    """Return the URL of the database that several machines share, if one is set."""
    return os.environ.get(URL_VARIABLE) or None
