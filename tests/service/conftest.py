from tests.support.databases import either_database, postgres  # noqa: F401
from tests.support.served import served  # noqa: F401
