"""A tenant's evidence: what it says of each time, and what it never says."""

import json
import re
import shutil
from datetime import timedelta

import pytest
from sqlalchemy import text

from fabric.findings.report import Report
from fabric.service import checking, holdings
from fabric.service.evidence import gather, page, strip, wording
from fabric.service.evidence import text as terminal
from fabric.service.evidence.timeline import stretches
from fabric.store import verdicts
from fabric.store.chain import Integrity
from fabric.store.database import now, open_store
from fabric.store.periods import Period
from fabric.store.standings import Breach, Standing
from tests.support.histories import DAY, MINUTE, History
from tests.support.reports import LEAK, insert
from tests.support.site import ROOT, Site

LEAKS = Breach("leak", "ipv6", "fail")
BLIND = Breach("unreadable", "", "unproven")


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


def evidence(history, since, until, **more):
    return gather.evidence(history.store, history.root, "acme", history.at(since), history.at(until), **more)


def timeline(history, found):
    """Each period as its state, with its start and its end in minutes."""
    return [
        (period.isolation, (period.start - history.start) / MINUTE, (period.end - history.start) / MINUTE)
        for period in found.periods
    ]


def controls(found):
    return {control.id: wording.result(control) for control in found.controls}


def every_form(found):
    return "\n".join((found.model_dump_json(), page.render(found), *terminal.lines(found)))


def record(site):
    checking.run(open_store(site.root), site.root, "test", 15 * MINUTE)


def of(site, tenant):
    return gather.evidence(open_store(site.root), site.root, tenant, now() - DAY, now())


def test_checks_that_all_pass_prove_the_whole_time(history):
    history.checks(0, 5, 10, 15)

    found = evidence(history, 2, 20)

    assert (found.verdict, timeline(history, found)) == ("pass", [("pass", 2, 20)])
    assert found.planes["ipv6"] == {"pass": 18 * 60, "fail": 0, "unproven": 0, "gap": 0}
    assert controls(found)["SDN04-02"] == "proved"


def test_a_time_with_no_check_is_a_gap(history):
    history.checks(10, 15, 60)

    found = evidence(history, 0, 90)

    assert timeline(history, found) == [
        ("gap", 0, 10),
        ("pass", 10, 30),
        ("gap", 30, 60),
        ("pass", 60, 75),
        ("gap", 75, 90),
    ]
    assert (found.verdict, controls(found)["SDN04-02"]) == ("unproven", "proved when checked")
    assert "There was no check for 55 min." in found.summary


def test_with_no_check_nothing_is_claimed(history):
    found = evidence(history, 0, 90)

    assert (found.verdict, timeline(history, found)) == ("unproven", [("gap", 0, 90)])
    assert set(controls(found).values()) == {"not checked", "no record"}


def test_the_time_in_which_a_leak_began_is_no_pass(history):
    history.checks(0, 5)
    history.checks(10, 15, acme=[LEAKS])
    history.checks(20)

    found = evidence(history, 0, 25)

    assert timeline(history, found) == [("pass", 0, 5), ("unproven", 5, 10), ("fail", 10, 20), ("pass", 20, 25)]
    assert found.verdict == "fail"
    assert (found.planes["ipv4"]["pass"], found.planes["ipv6"]["pass"]) == (25 * 60, 10 * 60)
    assert (controls(found)["SDN04-02"], controls(found)["SDN04-04"]) == ("not proved", "proved")


@pytest.mark.parametrize(
    ("since", "until", "states"), [(0, 4, ["pass"]), (0, 9, ["pass", "unproven"]), (6, 9, ["unproven"])]
)
def test_a_time_that_ends_just_before_a_leak_is_found_does_not_hide_it(history, since, until, states):
    history.checks(0, 5)
    history.checks(10, acme=[LEAKS])

    assert [period.isolation for period in evidence(history, since, until).periods] == states


def test_a_pass_is_not_stretched_towards_a_leak_that_is_found_after_a_gap(history):
    history.checks(0)
    history.checks(60, acme=[LEAKS])

    found = evidence(history, 0, 61)

    assert timeline(history, found) == [("pass", 0, 0), ("unproven", 0, 15), ("gap", 15, 60), ("fail", 60, 61)]


@pytest.mark.parametrize(
    ("breach", "isolation", "not_apart"),
    [
        (Breach("leak", "l2", "fail"), "fail", {"l2", "ipv4", "ipv6", "storage"}),
        (Breach("underlay", "ipv4", "fail"), "fail", {"l2", "ipv4", "ipv6", "storage"}),
        (Breach("stale-key", "infiniband", "fail"), "fail", {"infiniband"}),
        (Breach("policy", "storage", "fail"), "fail", {"storage"}),
        (Breach("escape", "gpu", "fail"), "fail", {"l2", "ipv4", "ipv6", "infiniband", "storage"}),
        (BLIND, "unproven", {"l2", "ipv4", "ipv6", "infiniband", "storage"}),
        (Breach("missing", "ipv4", "fail"), "pass", set()),
    ],
)
def test_what_each_error_leaves_of_the_proof(history, breach, isolation, not_apart):
    history.checks(0, acme=[breach])

    (period,) = evidence(history, 0, 1).periods

    assert period.isolation == isolation
    assert {plane for plane, verdict in period.planes.items() if verdict != "pass"} == not_apart
    assert breach.rule in wording.details(period)


def test_a_check_that_gave_no_report_is_no_pass(history):
    history.checks(0)
    history.crash(5)

    found = evidence(history, 0, 10)

    assert (found.seconds["pass"], found.planes["l2"]["unproven"]) == (0, 600)


def test_another_tenants_trouble_leaves_no_trace(history):
    history.checks(0)
    history.checks(5, globex=[LEAKS])
    history.checks(10)

    assert timeline(history, evidence(history, 0, 15)) == [("pass", 0, 15)]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE verdicts SET verdict = 'pass' WHERE id = 3",
        "UPDATE verdicts SET expires = expires + 3600000 WHERE id = 3",
        "DELETE FROM standings WHERE verdict IN (3, 4)",
        "UPDATE standings SET own = '{}' WHERE verdict = 3",
    ],
)
def test_an_altered_history_shows_and_proves_nothing_from_there_on(history, statement):
    history.checks(0, 5)
    history.checks(10, acme=[LEAKS])
    history.checks(15, 20)
    with history.store.write() as connection:
        connection.execute(text(statement))

    found = evidence(history, 0, 25)

    assert (found.history.intact, found.seconds["pass"]) == (False, 5 * 60)
    assert found.verdict != "pass"
    assert found.summary.startswith("The history was altered.")
    assert controls(found)["SDN04-04"] == "not proved"


def test_a_history_that_was_cut_short_shows_by_an_earlier_hash(history):
    history.checks(0, 5, 10)
    head = evidence(history, 0, 12).history.head
    assert evidence(history, 0, 12, known_hash=head).verdict == "pass"
    with history.store.write() as connection:
        connection.execute(text("DELETE FROM verdicts WHERE id = 3"))

    found = evidence(history, 0, 12, known_hash=head)

    assert (found.verdict, found.history.intact, found.seconds["pass"]) == ("unproven", False, 0)


def test_an_earlier_tenant_of_the_same_name_is_left_out(history):
    history.checks(0, acme=[LEAKS])
    history.checks(5, without="acme")
    assert evidence(history, 0, 9).verdict == "fail"
    history.checks(10)

    assert timeline(history, evidence(history, 0, 15)) == [("gap", 5, 10), ("pass", 10, 15)]


def test_a_leak_between_real_checks_names_no_other_tenant(cloud):
    record(cloud)
    insert(cloud, "leaf1", LEAK)
    record(cloud)

    found, bystander = of(cloud, "globex"), of(cloud, "initech")

    assert (found.verdict, found.periods[-1].planes["ipv6"], found.periods[-1].planes["l2"]) == ("fail", "fail", "pass")
    assert not re.search("acme|initech|gpu01", every_form(found))
    assert [period.isolation for period in bystander.periods] == ["gap", "pass"]
    assert controls(bystander)["SDN04-02"] == "proved when checked (simulated)"
    # Twins have no management keys, and the demo has no BMC.
    assert {controls(bystander)[name] for name in ("SDN04-05", "SEC12-02")} == {"not checked"}


def test_only_the_planes_that_a_tenant_is_on_are_claimed(demo):
    demo.write("cabling.csv", re.sub(r"(?m)^gpu0[1-4],\w+,nvlink.*\n", "", demo.read("cabling.csv")))
    _, own = holdings.standings_of(demo.load(), demo.verify())
    history = History(demo.root)
    history.checks(0, absent_from=("infiniband",))

    assert (own["acme"].absent_from, own["globex"].absent_from) == (("nvlink",), ())
    assert "infiniband" not in evidence(history, 0, 5).planes
    assert controls(evidence(history, 0, 5))["ib-tenant-isolation"] == "not checked"


def test_bmcs_are_claimed_where_the_provider_has_all_of_them(tmp_path):
    site = Site(shutil.copytree(ROOT / "inventories/cloud", tmp_path / "cloud"))
    site.write("cabling.csv", re.sub(r"(?m)^gpu01,bmc,.*\n", "", site.read("cabling.csv")))

    _, own = holdings.standings_of(site.load(), Report(["acme", "globex"], [], [], {}, []))

    assert (own["acme"].bmcs, own["globex"].bmcs) == (False, True)


@pytest.mark.slow
def test_a_host_that_moves_is_in_the_evidence_of_both(cloud, either_database, monkeypatch):
    monkeypatch.setenv("FABCTL_OPERATOR", "acme-liaison")
    record(cloud)
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-02]")
    cloud.push("acme")
    cloud.run("sanitised", "gpu[03-04]", "--memory", "--firmware", "--drives", "--note", "T-17 for Globex <b>")
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[04-07]")
    cloud.push("globex")
    record(cloud)

    giver, taker = of(cloud, "acme"), of(cloud, "globex")

    assert [(entry.host, entry.when, entry.note) for entry in giver.sanitising] == [
        (host, "after", "T-17 for [withheld] <b>") for host in ("gpu03", "gpu04")
    ]
    assert [(entry.host, entry.when, entry.done, entry.by, entry.note) for entry in taker.sanitising] == [
        ("gpu04", "before", ["memory", "firmware", "drives"], "[withheld]", "")
    ]
    assert "globex" not in every_form(giver).lower()
    assert "acme" not in every_form(taker).lower()
    assert "&lt;b&gt;" in page.render(giver)
    assert controls(taker)["SEC21-02"] == "recorded"
    assert of(cloud, "initech").sanitising == []


def test_the_command(cloud, tmp_path):
    since = f"{now() - DAY:%Y-%m-%d}"
    nothing = cloud.run("evidence", "--tenant", "acme", "--since", since)
    assert (nothing.exit_code, "verify --record" in nothing.stderr) == (3, True)
    record(cloud)
    since = verdicts.latest(open_store(cloud.root)).time.isoformat()

    result = cloud.run("evidence", "-t", "acme", "--since", since, "--json", "--html", tmp_path / "acme.html")

    assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (0, "pass")
    assert "acme was proved apart all of this time." in (tmp_path / "acme.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--since", "yesterday"], "is not a date"),
        (["--since", "0001-01-01T00:00+05:00"], "is not a date"),
        (["--since", "8999-01-01"], "not before now"),
        (["--until", "2019-01-01"], "not before --until"),
        (["--tenant", "acne"], "did you mean 'acme'"),
        (["--known-hash", "abc"], "no hash"),
        (["--html", "fabric.yaml"], "is no report"),
        (["--html", "-", "--json"], "both want stdout"),
    ],
)
def test_bad_input(demo, monkeypatch, words, message):
    monkeypatch.chdir(demo.root)

    result = demo.run("evidence", "--tenant", "acme", "--since", "2020-01-01", *words)

    assert (result.exit_code, result.stdout, message in result.stderr) == (2, "", True)


def test_the_api_gives_an_auditor_its_own_tenant_alone(served):
    served.worker.check()
    auditor = served.token("auditor", tenant="acme")

    assert served.get("tenants/acme/evidence", auditor)["periods"][-1]["isolation"] == "pass"
    refusals = [served.call("GET", f"tenants/{name}/evidence", auditor) for name in ("globex", "nobody")]
    assert {(reply.status_code, reply.text) for reply in refusals} == {(403, refusals[0].text)}


def test_nearly_all_of_the_time_is_not_rounded_up():
    assert [wording.share(part, 1e7) for part in (1e7, 1e7 - 1, 5e6, 1)] == ["100%", "99.99%", "50%", "under 0.01%"]


def test_a_second_of_failure_shows_in_a_year():
    since = now()
    moment, until = since + 100 * DAY, since + 365 * DAY
    after = moment + timedelta(seconds=1)

    bars = strip.bars(since, until, [(since, moment, "pass"), (moment, after, "fail"), (after, until, "pass")])

    assert [(bar.left, bar.width) for bar in bars if bar.state == "fail"] == [(272, 8)]


def test_a_verdict_that_no_error_explains_is_no_pass():
    damaged = Standing(planes={"ipv4": "pass"}, basis="config").with_own(verdicts.UNKNOWN)
    period = Period(now() - DAY, now(), damaged.verdict, damaged, 1, now() - DAY)

    (found,) = stretches([period], [], Integrity(1, ""))

    assert (found.isolation, found.planes) == ("unproven", {"ipv4": "unproven"})
