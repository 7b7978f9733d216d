"""What happens between a request and its job, or between two checks, is neither undone nor forgotten."""

from datetime import timedelta

import pytest

from benchmarks.served import small_fabric
from fabric.deploy import journal
from fabric.errors import InputError
from fabric.service.worker import Worker
from fabric.store import database, tokens, verdicts
from tests.support.served import Served, remove
from tests.support.site import Site

ACME = "hosts: gpu1\n"


@pytest.fixture
def small(tmp_path):
    site = Site(small_fabric(tmp_path / "fabric", 2))
    site.write("tenants/acme.yaml", ACME)
    site.push()
    return Served(site)


def test_a_lift_does_not_undo_a_quarantine_that_overtook_it(small):
    hosts = {"hosts": ["gpu1"]}
    small.job("POST", "quarantine", json=hosts)
    lift = small.call("POST", "quarantine/lift", json=hosts).headers["Location"]

    small.job("POST", "quarantine", json=hosts)

    assert (small.get(lift)["state"], small.get("hosts/gpu1")["state"]) == ("refused", "quarantined")
    assert small.job("POST", "quarantine/lift", json=hosts)["state"] == "done"


def test_a_job_is_not_done_again_after_a_kill_in_its_check(small, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    small.call("POST", "sanitising", json={"hosts": ["gpu1"], "done": ["memory"], "powered_off": True})
    monkeypatch.setattr(small.worker, "check", killed)
    with pytest.raises(KeyboardInterrupt):
        small.worker.drain()

    Worker(small.service).drain()

    assert [change.first.action for change in journal.history(small.site.root)].count("sanitised") == 1
    assert small.get("jobs/1")["state"] == "done"


def test_a_tenant_whose_file_is_gone_is_not_removed(small):
    auditor = small.token("auditor", tenant="acme")
    small.worker.check()
    (small.site.root / "tenants/acme.yaml").unlink()
    small.site.write("tenants/other.yaml", "hosts: gpu2\n")
    small.site.push("other")
    small.worker.check()
    assert small.get("verdict", auditor)["verdict"] == "unproven"

    job = small.job("POST", "pushes", json={"files": {"other": None}, "tenants": ["acme"]})

    assert (job["state"], "acme is gone" in job["reasons"][0]["cause"]) == ("refused", True)
    small.site.write("tenants/acme.yaml", ACME)
    small.worker.check()
    assert [period["verdict"] for period in small.get("history", auditor)["items"]] == ["gap", "pass", "gap", "pass"]


def test_a_check_from_a_checkout_that_is_behind_removes_no_tenant(small):
    lock = small.site.read("allocations.lock")
    small.job("PUT", "tenants/other", json={"hosts": "gpu2"})
    auditor = small.token("auditor", tenant="other")
    (small.site.root / "tenants/other.yaml").unlink()
    small.site.write("allocations.lock", lock)

    small.worker.check()

    assert small.get("verdict", auditor)["verdict"] == "unproven"


def test_no_token_opens_a_later_tenant_of_its_name(small, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tokens, "now", lambda: database.now() - timedelta(minutes=1))
        earlier = small.token("auditor", tenant="acme")
    small.worker.check()
    remove(small.site, "acme")
    small.service.refresh()
    made = small.call("POST", "tokens", small.token("admin"), json={"role": "auditor", "tenant": "acme"})

    # No check sees it gone.
    small.site.write("tenants/acme.yaml", "hosts: gpu2\n")

    assert (made.status_code, small.call("GET", "tenants", earlier).status_code) == (404, 401)
    seen = small.get("history", small.token("auditor", tenant="acme"))["items"]
    assert all(period["start"] > small.get("checks/1")["time"] for period in seen)


def test_a_check_that_is_dated_ahead_does_not_count():
    def dated(minutes):
        time = database.now() + timedelta(minutes=minutes)
        return verdicts.Check(1, time, time + timedelta(minutes=15), "pass", *[""] * 6)

    assert [dated(minutes).is_stale for minutes in (-16, -14, 0.5, 60)] == [True, False, False, True]


def test_a_tenant_called_staging_is_a_tenant_like_any_other(tmp_path):
    site = Site(small_fabric(tmp_path / "fabric", 2))
    role = site.load().written.cabling.hosts["gpu1"][0].role
    text = ACME + f"networks:\n  {role}: {{ipv4: 10.81.0.0/24}}\n"
    site.write("tenants/staging.yaml", text)
    site.push()
    site.write("tenants/staging.yaml", text.replace("10.81.", "10.82."))

    assert "10.81.0.0/24" in str(site.plan("staging").losses)


def test_no_part_of_a_password_is_taken_for_the_databases_host():
    with pytest.raises(InputError, match="a second @") as raised:
        database.shared("postgresql://fabctl:first@127.0.0.1:1/second@127.0.0.1:1/dc1")

    assert "second@" not in str(raised.value)
