"""The server, on SQLite and on the PostgreSQL of TEST_POSTGRES_URL."""

import os
import random
import shutil
import time
from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

from sqlalchemy import func, insert, select

from benchmarks import fabrics, served
from benchmarks.measure import Figure, fabctl, require
from fabric import api
from fabric.service import holdings
from fabric.store import chain, database, tables, tokens, verdicts

TENANTS, CHECKS_A_DAY, DAYS, CHANGES_A_DAY = 1000, 288, 365, 20
CLIENTS, KILLS, READS = 50, 20, 100
MOST_MILLISECONDS = 200
_FIVE_MINUTES = 300_000


def databases():
    """Yield each database's name with a context in which FABCTL_DATABASE_URL names an empty one."""

    @contextmanager
    def postgres():
        with (
            served.new_postgres(os.environ[served.POSTGRES]) as url,
            mock.patch.dict(os.environ, FABCTL_DATABASE_URL=url),
        ):
            yield

    yield "SQLite", lambda: mock.patch.dict(os.environ, FABCTL_DATABASE_URL="")
    if os.environ.get(served.POSTGRES):
        yield "PostgreSQL", postgres


def figures(scratch):
    if not os.environ.get(served.POSTGRES):
        yield Figure("PostgreSQL", f"not measured: export {served.POSTGRES}=$(scripts/postgres.sh start)")
    yield from crowds(scratch)
    yield from kills(scratch)
    yield from reads(scratch)


def crowds(scratch):
    for name, empty in databases():
        with empty(), served.Server(served.small_fabric(scratch / f"crowd{name}/fabric", CLIENTS + 10)) as server:
            start = time.perf_counter()
            jobs, lost = served.crowd(server, CLIENTS, pause=2)
            value = f"{jobs} jobs done in {time.perf_counter() - start:.0f} s; {lost} refused for a host that was taken"
            yield Figure(f"{CLIENTS} clients, {name}", value, "no ID or host shared, no request lost", True)


def kills(scratch):
    for seed, (name, empty) in enumerate(databases()):
        with empty(), served.Server(served.small_fabric(scratch / f"kills{name}/fabric", KILLS + 1)) as server:
            points, states = served.kills(server, KILLS, seed)
            yield Figure(
                f"{KILLS} kills, {name}", f"{dict(states)}, after {dict(points)}", "the old state or the new", True
            )


def fill_history(store, design, report, days):
    """Write five-minute checks up to now, in bulk.

    Each day 20 tenants come or go, one tenant fails and one check is unproven. Each week an hour has no check.
    """
    dice, (common, own) = random.Random(1), holdings.standings_of(design, report)
    texts = {name: part.model_dump_json(exclude_defaults=True) for name, part in own.items()}
    names, total = sorted(own), days * CHECKS_A_DAY
    start = tables.to_millis(database.now()) - (total + 12 * (days // 7 + 1)) * _FIVE_MINUTES
    rows, changed, moment, last, digest = [], [], start, None, ""
    with store.write() as connection:
        passing = verdicts.keep(connection, common.model_dump(mode="json"))
        unproven = verdicts.keep(connection, verdicts.UNKNOWN.model_dump(mode="json"))
        for number in range(1, total + 1):
            slot, verdict, changes = number % CHECKS_A_DAY, "pass", dict(texts) if number == 1 else {}
            gap = number % (7 * CHECKS_A_DAY) == 0
            moment += _FIVE_MINUTES * (13 if gap else 1)
            if slot == 100:
                victim, verdict = dice.choice(names), "fail"
                changes[victim] = own[victim].model_copy(update={"verdict": "fail"}).model_dump_json()
            elif slot == 101:
                changes[victim] = texts[victim]
            elif slot == 200:
                verdict = "unproven"
            elif slot % 4 == 2 and slot < 4 * CHANGES_A_DAY:
                changes[f"guest{number // 8}"] = "{}" if slot % 8 == 2 else ""
            if changes or number == 1:
                document = verdicts.keep(connection, {"verdict": verdict, "planes": {}, "findings": [], "n": number})
            state = verdict, unproven if verdict == "unproven" else passing
            values = [number, moment, moment + 3 * _FIVE_MINUTES, verdict, "schedule", "5" * 64, "sha256:", document]
            values += state[1], verdicts.digest_of_changes(changes.items()), int(gap or state != last)
            digest, last = verdicts.link(digest, values), state
            rows.append(dict(zip(tables.verdicts.c.keys(), (*values, digest), strict=True)))
            changed += ({"tenant": name, "verdict": number, "own": text} for name, text in changes.items())
        connection.execute(insert(tables.verdicts), rows)
        connection.execute(insert(tables.standings), changed)
        connection.exec_driver_sql("ANALYZE")
    require(chain.examine(store) == chain.Integrity(total, digest), "the history is not one that fabctl would write")


def _paths(server, dice, names):
    """Each kind of read, as a function that gives a path and a token."""
    year = (database.now() - timedelta(days=DAYS)).date()
    auditor = tokens.create(database.open_store(server.root), "auditor", tenant=names[0])[1]
    admin = server.secret
    return {
        "verdict": lambda: ("/verdict", admin),
        "a tenant's verdict": lambda: (f"/verdict?tenant={dice.choice(names)}", admin),
        "a tenant": lambda: (f"/tenants/{dice.choice(names)}", admin),
        "100 tenants": lambda: (f"/tenants?cursor={dice.choice(names)}", admin),
        "100 hosts": lambda: ("/hosts?state=in+use", admin),
        "100 checks": lambda: (f"/checks?cursor={dice.randrange(200, DAYS * CHECKS_A_DAY)}", admin),
        "a year's history": lambda: (f"/history?since={year}", admin),
        "a tenant's year": lambda: (f"/history?since={year}&tenant={dice.choice(names)}", admin),
        "metrics": lambda: (f"{server.url}/metrics", admin),
        "an auditor's metrics": lambda: (f"{server.url}/metrics", auditor),
    }


def _milliseconds(server, path, secret):
    start = time.perf_counter()
    server.client.get(path, headers={"Authorization": f"Bearer {secret}"}).raise_for_status()
    return (time.perf_counter() - start) * 1000


def _figure(name, times):
    times.sort()
    p99 = times[-1 - len(times) // 100]
    value = f"median {times[len(times) // 2]:4.0f} ms, p99 {p99:4.0f} ms, of {len(times)}"
    return Figure(name, value, f"p99 under {MOST_MILLISECONDS} ms", p99 < MOST_MILLISECONDS)


def large_fabric(folder):
    fabrics.starter(folder, TENANTS // 8, TENANTS)
    fabctl("-i", folder, "push", "--all")
    return folder


def reads(scratch, pushed=None):
    pushed = pushed or large_fabric(scratch / "large")
    design = api.load(pushed)
    report = api.verify(design)
    for name, empty in databases():
        with empty():
            root = shutil.copytree(pushed, scratch / f"reads{name}/fabric")
            store = database.open_store(root)
            fill_history(store, design, report, DAYS)
            with store.read() as connection:
                kept = tables.verdicts, tables.standings, tables.documents
                rows = sum(connection.scalar(select(func.count()).select_from(table)) for table in kept)
            yield Figure(f"A year of {TENANTS:,} tenants, {name}", f"{rows:,} rows")
            with served.Server(root, "--interval", 86400) as server:
                yield from _time_reads(server, report.tenants)


def _time_reads(server, names):
    dice = random.Random(2)
    paths = _paths(server, dice, names)
    while server.get("/checks", limit=1)["items"][0]["id"] <= DAYS * CHECKS_A_DAY:
        time.sleep(1)
    require(server.get("/verdict")["verdict"] == "pass", "the fabric does not pass")
    for kind, path in paths.items():
        yield _figure(f"  {kind}", [_milliseconds(server, *path()) for _ in range(READS)])
    year = (database.now() - timedelta(days=DAYS)).date()
    times = [_milliseconds(server, f"/tenants/{name}/evidence?since={year}", server.secret) for name in names[:10]]
    yield _figure("  a year's evidence", times)
    job, times = server.client.post("/checks").json(), []
    while server.get(f"/jobs/{job['id']}")["state"] != "done":
        times += (_milliseconds(server, *path()) for path in paths.values())
    yield _figure("  all of them, during a check", times)
