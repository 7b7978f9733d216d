from tests.support.databases import either_database, postgres  # noqa: F401
