"""The history of verdicts: its periods, its size and its chain."""

import random
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, text

from fabric.errors import InputError
from fabric.store import chain, database, periods, tables, verdicts
from fabric.store.standings import Standing
from fabric.store.verdicts import Observation

MINUTE = timedelta(minutes=1)
START = database.now().replace(microsecond=0) - timedelta(days=2)
PLAIN, FAILING = Standing(), Standing(verdict="fail", planes={"ipv4": "fail"})


@pytest.fixture
def store(tmp_path, either_database):
    return database.open_store(tmp_path)


def record(store, minute, common="pass", **own):
    found = "fail" if FAILING in own.values() else common
    for_all = Standing(verdict=common, planes={"ipv4": common})
    seen = Observation(START + minute * MINUTE, found, "schedule", "s", "i", {"verdict": found}, for_all, own)
    return verdicts.append(store, seen, 15 * MINUTE)


def spans(store, since, until, tenant=None):
    found = periods.between(store, START + since * MINUTE, START + until * MINUTE, tenant)
    return [((one.start - START) // MINUTE, (one.end - START) // MINUTE, one.verdict) for one in found]


def test_the_migrations_make_the_tables_that_the_code_uses(store):
    with store.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_store_of_a_later_release_is_refused(tmp_path):
    with database.open_store(tmp_path).write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="schema 9999 is not one that this release reads"):
        database.open_store(tmp_path)


@pytest.mark.parametrize("url", ["mysql://me:hunter2@db/x", "hunter2", "postgresql://me:hunter2@/x?host=/nowhere"])
def test_a_bad_url_is_refused_without_its_password(tmp_path, monkeypatch, url):
    monkeypatch.setenv("FABCTL_DATABASE_URL", url)
    with pytest.raises(InputError, match="FABCTL_DATABASE_URL") as raised:
        database.open_store(tmp_path)
    assert "hunter2" not in str(raised.value)


def test_each_minute_has_the_verdict_of_the_check_in_force(store):
    """The periods are held against a walk through every minute."""
    dice, minute, made = random.Random(4), 0, []
    own, common = {"acme": PLAIN}, "pass"
    for _ in range(60):
        minute += dice.choice([5, 5, 5, 5, 15, 40])
        if dice.random() < 0.3:
            own = {name: dice.choice([PLAIN, PLAIN, FAILING]) for name in ("acme", "globex") if dice.random() < 0.8}
        if dice.random() < 0.15:
            common = dice.choice(["pass", "unproven"])
        made.append((minute, record(store, minute, common, **own).verdict, common, own))

    def expected(moment, tenant):
        began, whole, common, own = next((row for row in reversed(made) if row[0] <= moment), (-99, "", "", {}))
        if moment >= began + 15 or (tenant and tenant not in own):
            return "gap"
        return whole if not tenant else "fail" if own[tenant] == FAILING else common

    for tenant in (None, "acme", "globex", "nobody"):
        for since, until in [(-10, minute + 60), *(sorted(dice.sample(range(minute), 2)) for _ in range(3))]:
            found = [verdict for start, end, verdict in spans(store, since, until, tenant) for _ in range(start, end)]
            assert found == [expected(moment, tenant) for moment in range(since, until)]


def test_a_check_that_finds_nothing_new_adds_one_row(store):
    for minute in range(0, 50, 5):
        record(store, minute, "unproven" if minute == 20 else "pass", **{f"t{n}": PLAIN for n in range(100)})
    with store.read() as connection:
        sizes = [
            connection.scalar(select(func.count()).select_from(table)) for table in (tables.standings, tables.documents)
        ]
    assert sizes == [100, 4]
    assert spans(store, 0, 70, "t7") == [(0, 20, "pass"), (20, 25, "unproven"), (25, 60, "pass"), (60, 70, "gap")]


def test_a_slow_pass_does_not_replace_a_later_failure(store):
    record(store, 10, acme=FAILING)
    assert record(store, 9, acme=PLAIN) is None
    record(store, 12, acme=PLAIN)
    assert record(store, 11, acme=FAILING).time == START + 12 * MINUTE
    assert verdicts.latest(store).verdict == "fail"


ALTERATIONS = [
    "UPDATE verdicts SET verdict = 'pass' WHERE id = 2",
    "UPDATE verdicts SET expires = expires + 1 WHERE id = 3",
    "UPDATE verdicts SET begins = 0 WHERE id = 2",
    "DELETE FROM verdicts WHERE id = 1",
    "DELETE FROM verdicts WHERE id = 3",
    "DELETE FROM standings WHERE verdict = 2",
    "UPDATE standings SET own = '{}' WHERE verdict = 2",
    "INSERT INTO standings VALUES ('globex', 2, '{}')",
    "DELETE FROM documents WHERE digest = (SELECT report FROM verdicts WHERE id = 2)",
    "UPDATE documents SET content = (SELECT content FROM documents ORDER BY digest LIMIT 1)",
]


def test_every_alteration_shows(store):
    for minute, own in ((0, PLAIN), (5, FAILING), (10, PLAIN)):
        head = record(store, minute, acme=own).hash
    chained = tables.verdicts, tables.standings, tables.documents
    with store.read() as connection:
        kept = {table: [dict(row) for row in connection.execute(select(table)).mappings()] for table in chained}
    for statement in ALTERATIONS:
        assert chain.examine(store, head) == chain.Integrity(3, head)
        with store.write() as connection:
            connection.execute(text(statement))
        assert not chain.examine(store).intact, statement
        with store.write() as connection:
            for table, rows in kept.items():
                connection.execute(table.delete())
                connection.execute(table.insert(), rows)


def test_a_history_that_was_cut_short_lacks_a_known_hash(store):
    record(store, 0, acme=PLAIN)
    known = record(store, 5, "unproven", acme=PLAIN).hash
    with store.write() as connection:
        connection.execute(text("DELETE FROM verdicts WHERE id = 2"))
    assert chain.examine(store).intact
    assert "cut short" in chain.examine(store, known).fault
