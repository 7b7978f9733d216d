"""What `history` says of a removal, and what it keeps from a tenant."""

import json
import shutil

import pytest

from fabric.deploy import journal
from tests.support.site import ROOT


def every_view(site, tenant):
    """All that `history --tenant` prints: as text and JSON, as a list and for each number."""
    numbers = [(), *((change.number,) for change in journal.history(site.root))]
    results = [site.run("history", *number, "-t", tenant, *form) for number in numbers for form in ((), ("--json",))]
    assert {result.exit_code for result in results} == {0}
    return "".join(result.output for result in results)


def test_a_removal_is_shown_as_one(cloud):
    (cloud.root / "tenants/acme.yaml").unlink()
    cloud.push("acme", "globex")

    pushed, removed = json.loads(cloud.run("history", "--json").stdout)["changes"]

    assert (pushed["removes"], removed["removes"], removed["tenants"]) == ([], ["acme"], ["acme", "globex"])
    assert "  remove acme, push globex  " in cloud.run("history").stdout
    assert "  remove acme  " in cloud.run("history", "--tenant", "acme").stdout
    assert "remove" not in cloud.run("history", "--tenant", "globex").stdout


def test_each_push_has_the_serial_of_its_lock(cloud):
    first = cloud.load().stored.serial
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    cloud.push("acme")

    changes = json.loads(cloud.run("history", "--json").stdout)["changes"]

    assert [change["serial"] for change in changes] == [first, first + 1]
    assert f"lock serial {first + 1}\n" in cloud.run("history").stdout


@pytest.mark.slow
@pytest.mark.parametrize("damaged", [None, "tenants/initech.yaml", "allocations.lock"])
def test_a_tenant_sees_its_own_changes_and_no_other_name(cloud, damaged):
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[04-07]")
    cloud.push()
    cloud.run("quarantine", "gpu01", "gpu08", "--reason", "a worm from gpu08")
    cloud.run("quarantine", "gpu02", "--reason", "scanned Globex's hosts")
    if damaged:
        cloud.write(damaged, "{")

    shown = every_view(cloud, "acme")

    assert [word for word in ("globex", "initech", "gpu05", "gpu08") if word in shown.lower()] == []
    assert "acme: ports of gpu04, moved to [withheld]" in shown
    assert "vrf instance acme" in shown


@pytest.mark.slow
def test_a_name_within_a_name_is_told_apart(demo):
    demo.write("tenants/acme2.yaml", "hosts: gpu10\n")
    demo.push("acme", "acme2")

    assert "acme2" not in every_view(demo, "acme")
    assert "acme2: " in (shown := every_view(demo, "acme2"))
    assert "acme" not in shown.replace("acme2", "")


@pytest.mark.slow
def test_a_tenant_sees_the_service_that_it_uses_and_a_service_none_of_its_users(fresh_enterprise):
    for name in ("datalake", "research", "finance"):
        fresh_enterprise.push(name)

    of_user, of_service = every_view(fresh_enterprise, "research"), every_view(fresh_enterprise, "datalake")

    assert ("datalake" in of_user, "finance" in of_user) == (True, False)
    assert ("research" in of_service, "finance" in of_service) == (False, False)


def test_another_tenants_half_done_push_is_not_named(cloud):
    begun = journal.new(cloud.root)
    begun.add(journal.beginning(cloud.root, "push", ["globex"]))
    begun.keep_for_undoing("")

    assert "The push of globex" in cloud.run("history").stderr
    assert ("has not ended" in (shown := every_view(cloud, "acme")), "globex" in shown) == (True, False)


def test_a_journal_of_the_first_release_opens(demo):
    shutil.copytree(ROOT / "tests/format_1/journal", demo.root / ".fabctl/journal")

    assert "  push acme and globex  pushed" in demo.run("history").stdout
    assert ("acme: 2 NICs" in (shown := every_view(demo, "acme")), "globex" in shown) == (True, False)
