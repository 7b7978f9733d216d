"""What goes wrong between checkouts beside the lock: old cabling, renamed hosts, merges, backups and rollbacks."""

import re
import subprocess

import pytest

from fabric.deploy.journal import Journal
from fabric.intent import lock
from tests.support.checkouts import CHORES, checkout, declare, pull, refusal
from tests.support.rig import Killed


def twin(site, switch):
    return site.read(f".fabctl/twins/{switch}.cfg")


def is_shut(site, switch, port):
    return "   shutdown" in re.search(rf"(?m)^interface Ethernet{port}\n((?:   .*\n)*)", twin(site, switch))[1]


def give(site, **tenants):
    for name, hosts in tenants.items():
        site.write(f"tenants/{name}.yaml", f"hosts: {hosts}\n")


def rename(site):
    site.edit("cabling.csv", "gpu01", "node01")
    give(site, acme="node01,gpu[02-03]")


def merge(site, base, other):
    """Whether git has found no conflict."""
    site.write(".fabctl/base", base)
    words = ["git", "merge-file", lock.FILE, ".fabctl/base", other.root / lock.FILE]
    return subprocess.run(words, cwd=site.root).returncode == 0


def push_and_be_killed(site, tenant, before="kept"):
    """In the last stage. By default the switches have confirmed it."""
    mark = Journal.mark

    def dying(journal, event, stage, devices):
        if (event, stage) == (before, 1):
            raise Killed
        return mark(journal, event, stage, devices)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Journal, "mark", dying)
        site.push(tenant)


def test_a_quarantine_with_old_cabling_spares_the_new_user_of_the_port(ours, theirs):
    ours.edit("cabling.csv", "leaf1,Ethernet1\n", "leaf1,Ethernet5\n")
    ours.push()
    ours.append("cabling.csv", "gpu09,eth0,front,leaf1,Ethernet1\n")
    give(ours, globex="gpu09")
    ours.push()

    assert "NOT CUT OFF" in theirs.run("quarantine", "gpu01").stdout
    assert not is_shut(ours, "leaf1", 1)
    pull(theirs, ours)
    assert (theirs.run("quarantine", "gpu01").exit_code, is_shut(ours, "leaf1", 5)) == (0, True)


def test_a_quarantine_cuts_while_the_lock_has_a_conflict_and_leaves_that_for_relock(ours):
    ours.edit(lock.FILE, ' "serial": 1,\n', '<<<<<<< HEAD\n "serial": 1,\n=======\n "serial": 2,\n>>>>>>> other\n')
    conflict = ours.read(lock.FILE)

    assert "fabctl relock" in ours.run("quarantine", "gpu01").stdout
    assert (is_shut(ours, "leaf1", 1), ours.read(lock.FILE)) == (True, conflict)
    assert [ours.run("relock").exit_code, list(lock.read(ours.root).quarantined)] == [0, ["gpu01"]]


def test_a_renamed_host_keeps_its_mark_until_its_tenant_pushes(ours):
    ours.run("quarantine", "gpu01")
    before = twin(ours, "leaf1")
    rename(ours)
    give(ours, globex="gpu04")

    ours.push("globex")
    assert twin(ours, "leaf1") == before
    ours.push("acme")
    assert re.findall(r"fabctl-quarantine-(\S+)", twin(ours, "leaf1")) == ["node01"]
    assert is_shut(ours, "leaf1", 1)


def test_a_checkout_that_missed_a_quarantine_does_not_lift_it_by_a_new_name(ours, theirs):
    theirs.run("quarantine", "gpu01")
    rename(ours)

    assert "has an unknown host in quarantine" in refusal(ours, "--tenant", "acme")


def test_a_quarantine_is_not_lifted_while_its_switch_is_away(ours):
    ours.run("quarantine", "gpu03")
    back = declare(ours, "leaf2")

    assert "once leaf2 is back" in ours.run("quarantine", "--lift", "gpu03").stdout
    back()
    assert ours.run("quarantine", "--lift", "gpu03").exit_code == 0


def test_a_quarantine_notes_a_tenant_that_had_the_host_by_hand(ours):
    ours.configure("leaf2", "interface Ethernet4", "switchport access vlan 100", "no shutdown")

    assert ours.run("quarantine", "gpu04").exit_code == 0
    assert lock.read(ours.root).released["gpu04"].tenants == ("acme",)


def test_every_checkout_learns_of_a_host_that_a_tenant_had_until_a_rollback(ours, theirs):
    give(ours, globex="gpu04")
    push_and_be_killed(ours, "globex")
    assert ours.run("rollback").exit_code == 0
    give(theirs, acme="gpu[01-04]")

    assert "fabctl-unsanitised-gpu04" in twin(ours, "leaf2")
    assert "serial 3" in refusal(theirs, "--tenant", "acme")
    assert ours.run("push", "--tenant", "globex").exit_code == 0


@pytest.mark.parametrize("damage", ["an old lock", "a conflict"])
def test_a_half_done_push_does_not_keep_the_lock_from_being_mended(ours, damage):
    old = ours.read(lock.FILE)
    give(ours, globex="gpu04")
    push_and_be_killed(ours, "globex")
    ours.write(lock.FILE, old if damage == "an old lock" else f"<<<<<<<\n{ours.read(lock.FILE)}=======\n{old}>>>>>>>\n")

    assert [ours.run("relock").exit_code, ours.run("push", "--tenant", "globex").exit_code] == [0, 0]
    assert ours.verify().verdict == "pass"


def test_finishing_a_push_from_an_old_lock_lifts_no_quarantine(ours):
    old = ours.read(lock.FILE)
    ours.run("quarantine", "gpu01")
    give(ours, acme="gpu[01-04]")
    push_and_be_killed(ours, "acme", before="commit")
    ours.write(lock.FILE, old)

    assert "gpu01 is marked on leaf1 as in quarantine" in refusal(ours, "--tenant", "acme")


def test_a_rollback_leaves_a_switch_alone_that_is_out_of_service(ours):
    give(ours, globex="gpu04")
    push_and_be_killed(ours, "globex")
    declare(ours, "leaf2")
    before = twin(ours, "leaf2")

    assert ("leaf2 is out of service" in ours.run("rollback").stdout, twin(ours, "leaf2")) == (True, before)


def test_a_host_on_a_subinterface_of_an_unknown_vrf_is_a_bystanders(ours):
    subinterface = "interface Ethernet4.50", "encapsulation dot1q vlan 50", "vrf legacy"
    ours.configure("leaf2", "vrf instance legacy", "interface Ethernet4", "no switchport", "no shutdown", *subinterface)
    give(ours, acme="gpu[01-04]")

    assert "would take gpu04 from whoever has VRF legacy" in refusal(ours, "--tenant", "acme")


def test_a_push_that_only_a_dead_switch_knows_of_shares_no_vni_and_survives_the_merge(ours, theirs):
    base = ours.read(lock.FILE)
    give(theirs, globex="gpu04")
    theirs.push("globex")
    declare(ours, "leaf2")
    ours.append("cabling.csv", "gpu05,eth0,front,leaf1,Ethernet5\n")
    give(ours, initech="gpu05")
    assert ours.run("push", "--tenant", "initech").exit_code == 0
    give(ours, globex="gpu04")
    merge(ours, base, theirs)

    assert ours.run("relock").exit_code == 0

    for kind in ("vni", "route-target"):
        ids = {key: value for key, value in lock.read(ours.root).held.items() if key.kind == kind}
        assert ({key.owner for key in ids}, len(set(ids.values()))) == ({"acme", "globex", "initech"}, len(ids))


def test_a_service_keeps_a_user_whose_file_this_checkout_lacks(ours, tmp_path):
    ours.append("fabric.yaml", "posture: enterprise\n")
    ours.append("cabling.csv", "nas,eth0,front,leaf1,Ethernet5\n")
    ours.write("services/lake.yaml", "hosts: nas\n")
    ours.push()
    theirs = checkout(ours, tmp_path / "theirs")
    theirs.write("tenants/globex.yaml", "hosts: gpu04\nuses: [lake]\n")
    theirs.push("globex")
    ours.run("relock")

    assert "would take a service from globex" in refusal(ours, "--tenant", "lake")


def test_relock_waits_for_the_cabling_of_a_live_host(ours, theirs):
    theirs.append("cabling.csv", "gpu09,eth0,front,leaf1,Ethernet9\n")
    give(theirs, acme="gpu[01-03,09]")
    theirs.push()

    result = ours.run("relock")

    assert (result.exit_code, "live on leaf1 Ethernet9" in result.stdout) == (1, True)


def test_a_record_does_not_outlast_a_backup_that_gives_the_host_back(ours):
    backup = twin(ours, "leaf1")
    give(ours, acme="gpu01,gpu03", globex="gpu02")
    ours.run("push", "--all")
    ours.run("sanitised", "gpu02", *CHORES)
    ours.write(".fabctl/twins/leaf1.cfg", backup)

    assert "would take gpu02 from acme" in refusal(ours, "--all")
    give(ours, globex="gpu04")
    assert ours.run("push", "--all").exit_code == 0
    assert lock.read(ours.root).released["gpu02"].sanitised == {}


@pytest.mark.slow
def test_git_merges_no_record_into_a_later_release(ours, tmp_path):
    give(ours, acme="gpu[01-02]")
    ours.push()
    base, theirs = ours.read(lock.FILE), checkout(ours, tmp_path / "theirs")
    theirs.run("sanitised", "gpu03", *CHORES)
    for hosts in ("gpu[01-03]", "gpu[01-02]"):
        give(ours, acme=hosts)
        ours.push()

    assert not merge(ours, base, theirs)
    ours.run("relock")
    assert lock.read(ours.root).released["gpu03"].sanitised == {}


def test_a_switch_that_has_lost_a_mark_gets_it_from_the_hosts_last_tenant(ours):
    give(ours, acme="gpu[01-02]")
    ours.push("acme")
    ours.configure("leaf2", "no ip prefix-list fabctl-unsanitised-gpu03")

    ours.push("acme")

    assert "fabctl-unsanitised-gpu03" in twin(ours, "leaf2")
