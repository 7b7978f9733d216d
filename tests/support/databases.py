"""An empty database for each test, on the PostgreSQL that `scripts/postgres.sh` starts."""

import os
import secrets
from contextlib import contextmanager

import pytest

from tests.conftest import require

VARIABLE = "TEST_POSTGRES_URL"


@contextmanager
def new_postgres(server):
    import psycopg
    from sqlalchemy import make_url

    name = f"fabctl_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(server).set(database=name).render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres(_own_environment):
    """Sets FABCTL_DATABASE_URL."""
    from fabric.store import database

    require(os.environ.get(VARIABLE), f"no PostgreSQL: export {VARIABLE}=$(scripts/postgres.sh start)")
    with new_postgres(os.environ[VARIABLE]) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FABCTL_DATABASE_URL", url)
        yield url
        database.shared(url).engine.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def either_database(request):
    if request.param == "postgres":
        request.getfixturevalue("postgres")
    return request.param
