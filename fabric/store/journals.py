"""The journal and the push lock in PostgreSQL. `deploy/journal_storage.py` says what each method does."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from sqlalchemy import ColumnElement, Connection, func, insert, select, true
from sqlalchemy.dialects.postgresql import insert as upsert

from fabric.errors import Problem
from fabric.store import URL_VARIABLE, Busy
from fabric.store.database import Advisory, Store, Unavailable, shared
from fabric.store.tables import journal_lines, journals


class _Holder(threading.local):
    connection: Connection | None = None


class SharedJournals:
    """The journals of all machines that use one database."""

    def __init__(self, store: Store) -> None:
        self._store, self._holder = store, _Holder()

    def place(self, number: int, of_undo: bool = False) -> str:
        return f"{URL_VARIABLE}, {'journals.undo' if of_undo else 'journal_lines'} of change {number}"

    def _numbers(self, condition: ColumnElement[bool]) -> list[int]:
        has_lines = select(journal_lines).where(journal_lines.c.number == journals.c.number).exists()
        query = select(journals.c.number).where(has_lines, condition).order_by(journals.c.number)
        with self._store.read() as connection:
            return list(connection.scalars(query).all())

    def numbers(self) -> list[int]:
        return self._numbers(true())

    def with_undo(self) -> list[int]:
        return self._numbers(journals.c.undo.is_not(None))

    def lines(self, numbers: Sequence[int]) -> Iterator[tuple[int, list[bytes]]]:
        if not numbers:
            return
        found: dict[int, list[bytes]] = {number: [] for number in numbers}
        query = select(journal_lines).where(journal_lines.c.number.between(min(numbers), max(numbers)))
        with self._store.read() as connection:
            for number, _, line in connection.execute(query.order_by(journal_lines.c.position)).all():
                if number in found:
                    found[number].append(line.encode())
        yield from found.items()

    def add(self, number: int, position: int, line: str) -> None:
        with self._write() as connection:
            if not position:
                connection.execute(upsert(journals).values(number=number).on_conflict_do_nothing())
            connection.execute(insert(journal_lines).values(number=number, position=position, line=line))

    def undo(self, number: int) -> str | None:
        with self._store.read() as connection:
            text: str | None = connection.scalar(select(journals.c.undo).where(journals.c.number == number))
            return text

    def keep_undo(self, number: int, text: str | None) -> None:
        row = upsert(journals).values(number=number, undo=text)
        with self._write() as connection:
            connection.execute(row.on_conflict_do_update(index_elements=["number"], set_={"undo": text}))

    def take_over(self, origin: str, lines: list[str], undo: str | None) -> int:
        """Add a journal that was a file, unless that was done before, and return its number here."""
        with self._write() as connection:
            number: int | None = connection.scalar(select(journals.c.number).where(journals.c.origin == origin))
            if number is None:
                number = (connection.scalar(select(func.max(journals.c.number))) or 0) + 1
                connection.execute(insert(journals).values(number=number, undo=undo, origin=origin))
                rows = [{"number": number, "position": position, "line": line} for position, line in enumerate(lines)]
                connection.execute(insert(journal_lines), rows)
            return number

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._store.locked(Advisory.PUSH) as connection:
            if connection is None:
                remedy = "wait for it; `fabctl history` shows whose it is"
                raise Busy(Problem(URL_VARIABLE, None, "another push runs on this fabric", remedy))
            self._holder.connection = connection
            try:
                yield
            finally:
                self._holder.connection = None

    @contextmanager
    def _write(self) -> Iterator[Connection]:
        """Write on the connection that holds the lock, so that a push which has lost the lock takes no further step."""
        connection = self._holder.connection
        # SQLAlchemy would connect again, without the lock.
        if connection is None or connection.invalidated:
            raise Unavailable(Problem(URL_VARIABLE, None, "the push lock was lost", "run the command again"))
        with self._store.errors(), connection.begin():
            yield connection


@cache
def at(url: str) -> SharedJournals:
    """Return the journals of a database. One object serves a process, as it knows who holds the lock."""
    return SharedJournals(shared(url))
