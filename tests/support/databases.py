"""An empty database for each test, on the PostgreSQL that `scripts/postgres.sh` starts."""

import os

import pytest

from tests.conftest import require


@pytest.fixture
def postgres(_own_environment):
    """Sets FABCTL_DATABASE_URL."""
    from benchmarks.served import POSTGRES, new_postgres
    from fabric.store import database

    require(os.environ.get(POSTGRES), f"no PostgreSQL: export {POSTGRES}=$(scripts/postgres.sh start)")
    with new_postgres(os.environ[POSTGRES]) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FABCTL_DATABASE_URL", url)
        yield url
        database.shared(url).engine.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def either_database(request):
    if request.param == "postgres":
        request.getfixturevalue("postgres")
    return request.param
