"""Opening the store, bringing its schema up to date, and its transactions."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, func, inspect, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as NoFreeConnection

from fabric.errors import InputError, Problem
from fabric.intent.location import STATE
from fabric.store import URL_VARIABLE, shared_url, tables

FILE = "fabctl.db"
_WAIT_SECONDS = 30
# PostgreSQL frees the locks of a machine that has vanished after about a minute, and not after two hours.
_KEEPALIVES = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


class Advisory(IntEnum):
    """The numbers of fabctl's advisory locks in PostgreSQL."""

    WRITER = 0xFAB0
    PUSH = 0xFAB1
    SERVER = 0xFAB2


class Unavailable(InputError):
    """The database cannot be reached, read or written."""


def now() -> datetime:
    """Return the time in UTC, to the millisecond, as the store keeps it."""
    return tables.from_millis(tables.to_millis(datetime.now(UTC)))


class Store:
    """One fabric's database. Writers take turns, so what a writer has read still holds when it commits."""

    def __init__(self, url: URL) -> None:
        self.is_shared = url.get_backend_name() == "postgresql"
        # Never the URL itself, which may have a password.
        self.name = URL_VARIABLE if self.is_shared else str(url.database)
        self._turn = threading.Lock()
        if self.is_shared:
            self.engine = create_engine(url, pool_pre_ping=True, pool_size=10, connect_args={"connect_timeout": 10})
        else:
            self.engine = create_engine(url, pool_size=10, connect_args={"timeout": _WAIT_SECONDS})
            event.listen(self.engine, "connect", _set_up_sqlite)
        self._upgrade()

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn the database's errors into Unavailable."""
        remedy = "check that the database runs, that its disk has room, and the rights to it"
        try:
            yield
        except IntegrityError:
            raise
        except (DBAPIError, NoFreeConnection) as error:
            cause = str(getattr(error, "orig", "every connection is in use")).partition("\n")[0]
            raise Unavailable(Problem(self.name, None, f"the database failed: {cause}", remedy)) from None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Give a connection whose queries all see one moment."""
        with self.errors(), self.engine.connect() as connection:
            if self.is_shared:
                connection.execution_options(isolation_level="REPEATABLE READ")
            else:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Give a transaction, once no other writer has one. It commits unless the block raises."""
        with self._turn, self.errors(), self.engine.begin() as connection:
            if self.is_shared:
                connection.execute(select(func.pg_advisory_xact_lock(Advisory.WRITER.value)))
            else:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def locked(self, lock: Advisory) -> Iterator[Connection | None]:
        """Take one of PostgreSQL's locks, and give the connection that holds it, or None if another does.

        The database frees the lock when that connection ends, however that happens.
        """
        with self.errors():
            connection = self.engine.connect()
        try:
            with self.errors(), connection.begin():
                connection.exec_driver_sql(_KEEPALIVES)
                is_ours = connection.scalar(select(func.pg_try_advisory_lock(lock.value)))
            yield connection if is_ours else None
        finally:
            _let_go(connection)

    def _upgrade(self) -> None:
        with self.read() as connection:
            if _revision(connection) == tables.REVISION:
                return
        from alembic import command, config, util

        with self.write() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "fabric.store:migrations")
            try:
                command.upgrade(settings, tables.REVISION)
            except util.CommandError:
                cause = f"schema {_revision(connection)} is not one that this release reads"
                raise InputError(Problem(self.name, None, cause, "upgrade fabctl")) from None


def _let_go(connection: Connection) -> None:
    """Closing alone would free the locks a moment later, when the next command may have asked already."""
    try:
        connection.rollback()
        connection.execute(select(func.pg_advisory_unlock_all()))
    except DBAPIError:
        connection.invalidate()
    connection.close()


def _set_up_sqlite(connection: Any, _: Any) -> None:
    # The driver would begin a transaction only at the first write.
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def exists(root: Path) -> bool:
    """Return whether an inventory has a store, without making one."""
    return bool(shared_url()) or (root / STATE / FILE).exists()


def open_store(root: Path) -> Store:
    """Open the database of FABCTL_DATABASE_URL, or else the inventory's own, which is made if it is missing."""
    if url := shared_url():
        return shared(url)
    path = root.resolve() / STATE / FILE
    path.parent.mkdir(exist_ok=True)
    # Closing a file that SQLite has open would drop this process's locks on it.
    if not path.exists():
        path.touch(mode=0o600)
    return Store(URL.create("sqlite", database=str(path)))


@cache
def shared(written: str) -> Store:
    """Open a PostgreSQL database, once for each process."""
    try:
        url = make_url(written)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        remedy = "write postgresql://USER@HOST/DATABASE, or unset it to use SQLite"
        raise InputError(Problem(URL_VARIABLE, None, "this is not a PostgreSQL URL", remedy))
    # The rest of the password would be taken for the host, which errors quote.
    if url.password is not None and written.partition("://")[2].partition(":")[2].count("@") > 1:
        raise InputError(Problem(URL_VARIABLE, None, "it has a second @", "write an @ in the password as %40"))
    return Store(url.set(drivername="postgresql+psycopg"))
