"""The tables as they are today. A change here needs a new file in `migrations/versions/`."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

REVISION = "0001"
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


def to_millis(moment: datetime) -> int:
    """Return a time as it is stored: in milliseconds since 1970."""
    return (moment - _EPOCH) // _MILLISECOND


def from_millis(millis: int) -> datetime:
    """Return a stored time, in UTC."""
    return _EPOCH + millis * _MILLISECOND


class Moment(TypeDecorator[datetime]):
    """A time that both databases give back as it was, whatever their time zone."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else to_millis(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else from_millis(value)


metadata = MetaData()

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("hash", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("tenant", Text),
    Column("created", Moment, nullable=False),
    Column("expires", Moment, nullable=False),
    Column("revoked", Moment),
)

# A browser's login. It ends with its token at the latest.
logins = Table(
    "logins",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("token", Text, ForeignKey("tokens.id"), nullable=False),
    Column("expires", Moment, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("state", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("approver", Text),
    Column("created", Moment, nullable=False),
    Column("updated", Moment, nullable=False),
    Column("request", JSON, nullable=False),
    Column("progress", JSON, nullable=False),
    Column("reasons", JSON, nullable=False),
    Column("result", JSON, nullable=False),
    Index("jobs_by_state", "state", "id"),
)

plans = Table(
    "plans",
    metadata,
    Column("job", Integer, ForeignKey("jobs.id"), primary_key=True, autoincrement=False),
    Column("document", JSON, nullable=False),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("author", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("job", Integer, ForeignKey("jobs.id"), nullable=False),
)

journals = Table(
    "journals",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    # What undoing needs. Only a change that is half done has it.
    Column("undo", Text),
    # For a journal that was a file, the checksum of its name and its first line.
    Column("origin", Text, unique=True),
)

journal_lines = Table(
    "journal_lines",
    metadata,
    Column("number", Integer, ForeignKey("journals.number"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("line", Text, nullable=False),
)

# Compressed JSON, by its SHA-256. Checks that find the same share one row.
documents = Table(
    "documents", metadata, Column("digest", Text, primary_key=True), Column("content", LargeBinary, nullable=False)
)

# `hash` covers the other columns, in this order, and the hash of the row before.
verdicts = Table(
    "verdicts",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("time", BigInteger, nullable=False),
    Column("expires", BigInteger, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("trigger", Text, nullable=False),
    Column("snapshot", Text, nullable=False),
    Column("intent", Text, nullable=False),
    # The digests of two documents: the findings, and what holds for every tenant.
    Column("report", Text, nullable=False),
    Column("common", Text, nullable=False),
    # The digest of this check's rows in `standings`, or empty.
    Column("changes", Text, nullable=False),
    # 1 after a gap, and where `verdict` or `common` differ from the row before.
    Column("begins", Integer, nullable=False),
    Column("hash", Text, nullable=False),
    Index("verdicts_by_time", "time", "id"),
    Index("verdicts_that_begin", "begins", "id"),
)

# What holds for one tenant alone. It has a row only where that changes, and an empty `own` where the tenant is gone.
standings = Table(
    "standings",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("verdict", Integer, primary_key=True),
    Column("own", Text, nullable=False),
)

# Calls of the webhook.
notices = Table(
    "notices",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("body", JSON, nullable=False),
    Column("sent", Boolean, nullable=False),
)
