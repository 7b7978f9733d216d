"""The first tables."""

from typing import Any

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    """Create every table."""
    _access()
    _changes()
    _history()


def _access() -> None:
    op.create_table(
        "tokens",
        Column("id", Text, primary_key=True),
        Column("hash", Text, nullable=False, unique=True),
        *_required(Text, "name", "role"),
        Column("tenant", Text),
        *_required(BigInteger, "created", "expires"),
        Column("revoked", BigInteger),
    )
    op.create_table(
        "logins",
        Column("hash", Text, primary_key=True),
        Column("token", Text, ForeignKey("tokens.id"), nullable=False),
        *_required(BigInteger, "expires"),
    )


def _changes() -> None:
    op.create_table(
        "jobs",
        Column("id", Integer, primary_key=True),
        *_required(Text, "state", "author"),
        Column("approver", Text),
        *_required(BigInteger, "created", "updated"),
        *_required(JSON, "request", "progress", "reasons", "result"),
    )
    op.create_index("jobs_by_state", "jobs", ["state", "id"])
    op.create_table(
        "plans",
        Column("job", Integer, ForeignKey("jobs.id"), primary_key=True, autoincrement=False),
        *_required(JSON, "document"),
    )
    op.create_table(
        "idempotency_keys",
        Column("author", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("job", Integer, ForeignKey("jobs.id"), nullable=False),
    )
    op.create_table(
        "journals",
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("undo", Text),
        Column("origin", Text, unique=True),
    )
    op.create_table(
        "journal_lines",
        Column("number", Integer, ForeignKey("journals.number"), primary_key=True),
        Column("position", Integer, primary_key=True),
        *_required(Text, "line"),
    )


def _history() -> None:
    op.create_table("documents", Column("digest", Text, primary_key=True), *_required(LargeBinary, "content"))
    op.create_table(
        "verdicts",
        Column("id", Integer, primary_key=True, autoincrement=False),
        *_required(BigInteger, "time", "expires"),
        *_required(Text, "verdict", "trigger", "snapshot", "intent", "report", "common", "changes"),
        *_required(Integer, "begins"),
        *_required(Text, "hash"),
    )
    op.create_index("verdicts_by_time", "verdicts", ["time", "id"])
    op.create_index("verdicts_that_begin", "verdicts", ["begins", "id"])
    op.create_table(
        "standings",
        Column("tenant", Text, primary_key=True),
        Column("verdict", Integer, primary_key=True),
        *_required(Text, "own"),
    )
    op.create_table(
        "notices", Column("id", Integer, primary_key=True), *_required(JSON, "body"), *_required(Boolean, "sent")
    )
