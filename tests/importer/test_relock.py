"""`fabctl relock`: a lock that is lost, behind, merged or damaged is mended from the devices."""

import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import fabric
from fabric.collect.connect import Connector
from fabric.collect.parallel import silent
from fabric.deploy import journal
from fabric.deploy import push as pushing
from fabric.intent import lock, salvage
from fabric.intent.lock import Key
from fabric.intent.salvage import UNKNOWN
from tests.support import adoption, sweeps
from tests.support.site import ROOT, Site

pytestmark = pytest.mark.usefixtures("parse_once")
ALL_CHORES = "--memory", "--firmware", "--drives"


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    """Copies of an inventory that is pushed once."""
    made = {}

    def copy(name, folder):
        if name not in made:
            first = tmp_path_factory.mktemp("pushed") / "site"
            made[name] = shutil.copytree(ROOT / name, first, ignore=shutil.ignore_patterns(".fabctl"))
            Site(first).push_once()
        return Site(shutil.copytree(made[name], folder / "site"))

    return copy


@pytest.fixture
def site(pushed, tmp_path):
    """acme has gpu1 and gpu2, globex gpu3 and gpu4, initech gpu5 and gpu6. gpu7 is free."""
    return pushed("labs/evpn", tmp_path)


def lose(site):
    old = lock.read(site.root)
    (site.root / lock.FILE).unlink()
    return old


def twins(site):
    return {path.name: path.read_bytes() for path in (site.root / ".fabctl/twins").glob("*.cfg")}


def relock(site, status=0):
    before = twins(site)
    result = site.run("relock")
    assert result.exit_code == status, result.output
    assert twins(site) == before
    return " ".join(result.stdout.split())


def assert_at_rest(site):
    plan = fabric.plan(site.load(), None)
    assert (plan.refusals, plan.changed) == ([], []), plan.public_commands
    assert site.verify().verdict == "pass"
    assert relock(site).startswith("UNCHANGED")


def release(site, host="gpu2"):
    site.edit("tenants/acme.yaml", "gpu[1-2]", {"gpu2": "gpu1", "gpu1": "gpu2"}[host])
    site.push("acme")


def withheld(site):
    return set(site.load().unsanitised)


SLOW = ("demo", "enterprise", "hgx", "nexus", "nvl72", "spectrum")


@pytest.mark.parametrize(
    "name",
    [
        *("labs/evpn", "labs/infiniband", "inventories/everything"),
        *(pytest.param(f"inventories/{name}", marks=pytest.mark.slow) for name in SLOW),
    ],
)
def test_a_sound_lock_is_left_alone_and_a_lost_one_comes_back(pushed, tmp_path, name):
    site = pushed(name, tmp_path)
    assert relock(site).startswith("UNCHANGED")
    old = lose(site)
    assert "was missing" in relock(site)
    new = lock.read(site.root)
    assert (new.held, new.written) == (old.held, old.written)
    assert_at_rest(site)


# Each step is an edit and a push. The IDs that result are not those that a fresh allocation would give.
LIVES = {
    "labs/evpn": [("acme", None, None), ("globex", "gpu[3-4]", "[gpu7, gpu4, gpu1]")],
    "inventories/everything": [("bank", "tray[1-2]", "tray2"), ("product", None, None)],
    "inventories/nexus": [
        ("finance", None, None),
        ("research", "  nfs: {nics: frontend, kind: storage}\n", ""),
        ("research", "gpu[01-02]", "gpu[02-04]\ngroups: {web: gpu04, db: gpu02}"),
    ],
    "inventories/enterprise": [("research", None, None), ("finance", "gpu[03-04]", "gpu[02-04]\nguards: true")],
    "inventories/spectrum": [("acme", "gpu[01-02]", "gpu02"), ("globex", "gpu[03-04]", "[gpu01, gpu03, gpu04]")],
    "inventories/demo": [("acme", None, None), ("globex", "gpu[05-07]", "[gpu06, gpu02]")],
    "inventories/nvl72": [("acme", "r1t[01-08]", "r1t[03-07]"), ("globex", "r1t[09-12]", "r1t[10-14]")],
    "inventories/hgx": [("research", None, None)],
}


def lives_and_states():
    """The lab's inventory is tried in both states, and the sample has each of the others in one."""
    yield from (("labs/evpn", "lost"), ("labs/evpn", "behind"))
    for number, name in enumerate(name for name in LIVES if name != "labs/evpn"):
        sampled, other = ("behind", "lost") if number % 2 else ("lost", "behind")
        yield pytest.param(name, sampled, marks=pytest.mark.slow)
        yield sweeps.beyond_the_sample(name, other)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "state"), list(lives_and_states()))
def test_after_growing_shrinking_and_removing(pushed, tmp_path, name, state):
    site = pushed(name, tmp_path)
    first = site.read(lock.FILE)
    for tenant, old, new in LIVES[name]:
        if old:
            site.edit(f"tenants/{tenant}.yaml", old, new)
        else:
            (site.root / f"tenants/{tenant}.yaml").unlink()
        site.push(tenant)
    site.push()
    true = lose(site)
    if state == "behind":
        site.write(lock.FILE, first)
    relock(site)
    mended = lock.read(site.root)
    hardware = [{key for key in one.held if key.kind in ("port", "gpu", "vlan")} for one in (true, mended)]
    assert hardware[0] == hardware[1]
    assert all(mended.released[host].lacking for host, entry in true.released.items() if entry.lacking)
    assert_at_rest(site)


@pytest.mark.slow
def test_what_no_device_shows_comes_from_the_old_lock_or_is_called_a_guess(site):
    release(site, "gpu1")
    address = Key("acme", "address", "front gpu2:eth0 ipv4")
    behind = site.read(lock.FILE)
    site.edit("tenants/globex.yaml", "gpu[3-4]", "gpu3")
    site.push("globex")
    true = lock.read(site.root).held[address]
    site.write(lock.FILE, behind)
    said = relock(site)
    assert (lock.read(site.root).held[address], "was behind" in said, "Guessed" in said) == (true, True, False)
    assert site.read(".fabctl/locks/000001.lock") == behind
    lose(site)
    assert "Guessed, as no device shows them: addresses" in relock(site)


@pytest.mark.slow
def test_edits_that_are_not_pushed_are_not_taken_for_the_truth(site):
    old = lose(site)
    site.edit("tenants/acme.yaml", "gpu[1-2]", "[gpu7, gpu1]\nvni: 77000")
    site.edit("tenants/globex.yaml", "gpu[3-4]", "gpu[2-4]")
    site.edit("tenants/globex.yaml", "  nfs: {nics: frontend, kind: storage}\n", "")
    relock(site)
    held = lock.read(site.root).held
    for kind in ("port", "vni"):
        assert sorted((key.owner, value) for key, value in held.items() if key.kind == kind) == sorted(
            (key.owner, value) for key, value in old.held.items() if key.kind == kind
        )
    assert withheld(site) == {"gpu2"}
    site.push()
    assert not any(old.held[Key("globex", "vni", "nfs")] in config for config in site.configs().values())
    assert_at_rest(site)


def test_a_live_tenant_with_no_file_is_named_and_left_alone(site):
    site.write("tenants/late.yaml", text := "hosts: gpu7\nvrf: RED\n")
    site.push("late")
    old = lose(site)
    (site.root / "tenants/late.yaml").unlink()
    assert "RED is live with gpu7, and has no file" in relock(site)
    assert fabric.plan(site.load(), None).refusals
    site.write("tenants/late.yaml", text)
    relock(site)
    assert lock.read(site.root).held == old.held
    assert not withheld(site)
    assert site.verify().verdict == "pass"


@pytest.mark.slow
def test_a_marked_host_goes_to_nobody_without_a_record(site):
    release(site)
    lose(site)
    assert "not known whose data may be on them: gpu2" in relock(site)
    assert_at_rest(site)
    site.edit("tenants/acme.yaml", "hosts: gpu1", "hosts: gpu[1-2]")
    assert withheld(site) == {"gpu2"}
    assert site.run("sanitised", "gpu2", *ALL_CHORES).exit_code == 0
    assert site.run("push", "--tenant", "acme").exit_code == 0
    assert_at_rest(site)


def test_a_host_that_waits_for_its_record_stays_held_and_parked(site):
    site.edit("tenants/acme.yaml", "gpu[1-2]", "gpu1")
    site.edit("tenants/globex.yaml", "gpu[3-4]", "gpu[2-4]")
    site.run("push", "--all")
    assert relock(site).startswith("UNCHANGED")
    old = lose(site)
    relock(site)
    assert set(lock.read(site.root).held) == set(old.held)
    assert (withheld(site), fabric.plan(site.load(), None).changed) == ({"gpu2"}, [])
    assert site.run("sanitised", "gpu2", *ALL_CHORES).exit_code == 0


@pytest.mark.slow
def test_a_record_from_a_lock_that_is_behind_does_not_count(site):
    release(site)
    site.run("sanitised", "gpu2", *ALL_CHORES)
    assert relock(site).startswith("UNCHANGED")
    recorded = site.read(lock.FILE)
    site.edit("tenants/globex.yaml", "gpu[3-4]", "gpu[2-4]")
    site.push("globex")
    site.edit("tenants/globex.yaml", "gpu[2-4]", "gpu[3-4]")
    site.push("globex")
    site.write(lock.FILE, recorded)
    relock(site)
    # globex has had it since, so not even acme may have it back.
    site.edit("tenants/acme.yaml", "hosts: gpu1", "hosts: gpu[1-2]")
    assert withheld(site) == {"gpu2"}


def test_an_old_release_does_not_cut_off_the_tenant_that_has_the_host_now(site):
    release(site)
    behind = site.read(lock.FILE)
    site.edit("tenants/globex.yaml", "gpu[3-4]", "gpu[2-4]")
    site.push("globex")
    site.write(lock.FILE, behind)
    relock(site)
    assert_at_rest(site)


@pytest.mark.parametrize("state", ["lost", "from before", "sound", "conflict"])
def test_a_quarantine_stays(site, state):
    before = site.read(lock.FILE)
    assert site.run("quarantine", "gpu2", "--reason", "odd traffic").exit_code == 0
    if state == "lost":
        lose(site)
    elif state != "sound":
        site.write(lock.FILE, before if state == "from before" else conflict(before, site.read(lock.FILE)))
    relock(site)
    mended = lock.read(site.root)
    assert (mended.quarantined["gpu2"].text == "odd traffic") == (state in ("sound", "conflict"))
    assert mended.held[Key("acme", "port", "leaf2 swp2")] == "gpu2"
    site.run("push", "--all")
    assert list(lock.read(site.root).quarantined) == ["gpu2"]
    # With no lock, nothing says whose it was.
    assert withheld(site) == ({"gpu2"} if state == "lost" else set())


def conflict(ours, theirs):
    return f"<<<<<<< HEAD\n{ours}||||||| base\nnot read\n=======\n{theirs}>>>>>>> theirs\n"


def test_where_two_sides_disagree_the_stricter_wins(site):
    release(site)
    ours = lock.read(site.root)
    site.run("sanitised", "gpu2", *ALL_CHORES)
    theirs = lock.read(site.root)
    ours, theirs = replace(ours, owed={"leaf1": ("acme",)}), replace(theirs, owed={"leaf1": ("globex",)})
    site.write(lock.FILE, conflict(lock.text_of(theirs), lock.text_of(ours)))
    relock(site)
    mended = lock.read(site.root)
    assert mended.released["gpu2"].lacking == list(lock.CHORES)
    assert (mended.owed, mended.parts) == ({"leaf1": ("acme", "globex")}, {})


def git(site, *words, check=True):
    identity = "-c", "user.name=ops", "-c", "user.email=ops@example.com", "-c", "commit.gpgsign=false"
    return subprocess.run(["git", "-C", site.root, *identity, *words], check=check, capture_output=True).returncode


@pytest.mark.parametrize(("names", "conflicts"), [(("aaa", "zzz"), False), (("new1", "new2"), True)])
@pytest.mark.slow
def test_two_clones_that_pushed_at_once_are_merged_by_git(site, tmp_path, names, conflicts):
    # git merges changes to the lines of leaf1 and leaf3, as those of leaf2 lie between them.
    site.edit("fabric.yaml", "  leaf2:", "  leaf3: {asn: 65103, router_id: 10.1.0.3}\n  leaf2:")
    rows = "gpu8,eth0,frontend,leaf3,swp1", "gpu9,eth0,frontend,leaf3,swp2", "spine1,swp3,uplink,leaf3,swp51"
    site.append("cabling.csv", "".join(f"{row}\n" for row in rows))
    site.write("tenants/mid.yaml", "hosts: gpu9\n")
    shutil.rmtree(site.root / ".fabctl")
    lose(site)
    site.write(".gitignore", ".fabctl/\n")
    site.push()
    for words in (("init", "-q", "-b", "main"), ("add", "-A"), ("commit", "-qm", "start")):
        git(site, *words)
    clone = Site(tmp_path / "clone")
    git(site, "clone", "-q", ".", clone.root)
    (clone.root / ".fabctl").mkdir()
    (clone.root / ".fabctl/twins").symlink_to(site.root / ".fabctl/twins")
    site.write(f"tenants/{names[0]}.yaml", "hosts: gpu7\n")
    clone.write(f"tenants/{names[1]}.yaml", "hosts: gpu8\n")
    plans = site.plan(names[0]), clone.plan(names[1])
    for checkout, plan in zip((site, clone), plans, strict=True):
        assert pushing.push(plan, silent, recheck=False).status == "pushed"
        git(checkout, "add", "-A")
        git(checkout, "commit", "-qm", "a tenant")
    git(clone, "fetch", "-q")
    assert bool(git(clone, "merge", "--no-edit", "origin/main", check=False)) == conflicts
    assert clone.run("verify").exit_code == 2
    sides = [plan.design.lock.held for plan in plans]

    said = relock(clone, status=1)
    flags = "--tenant", names[0], "--tenant", names[1]
    assert f"{names[0]} and {names[1]} share" in said
    assert f"`fabctl push {' '.join(flags)}`, which gives {names[1]} new IDs" in said
    assert clone.verify().verdict == "fail"
    result = clone.run("push", *flags)
    assert result.exit_code == 0, result.output
    held = lock.read(clone.root).held
    # Neither has guards, so no device has a tag.
    assert all(held[key] == value for key, value in sides[0].items() if key.kind != "sgt")
    assert all(held[key] == value for key, value in sides[1].items() if key.kind in ("vlan", "prefix", "address"))
    assert_at_rest(clone)


@pytest.mark.parametrize("damage", ["cut short", "not text", "empty", "a bad value", "no commas", "a list"])
def test_a_damaged_lock(site, damage):
    old, text = lock.read(site.root), site.read(lock.FILE)
    content = {
        "cut short": text[: len(text) // 2].encode(),
        "not text": bytes(range(256)),
        "empty": b"",
        "a bad value": text.replace('"10000"', '"many"').encode(),
        "no commas": text.replace(",\n", "\n").encode(),
        "a list": b"[1, 2]",
    }[damage]
    (site.root / lock.FILE).write_bytes(content)
    assert "was damaged" in relock(site)
    assert lock.read(site.root).held == old.held
    assert (site.root / ".fabctl/locks/000001.lock").read_bytes() == content


def test_a_damaged_entry_still_keeps_its_host_back():
    stored = {"format": 2, "released": {"gpu1": {"tenants": 5}}, "quarantined": {"gpu2": {"by": None}}}
    for text in (json.dumps(stored), json.dumps(stored, indent=1)):
        (side,) = salvage.read(text)
        assert (side.lock.released["gpu1"].tenants, list(side.lock.quarantined)) == ((UNKNOWN,), ["gpu2"])


def test_the_lock_of_a_later_release_is_not_replaced(site):
    site.write(lock.FILE, '{"format": 99}')
    result = site.run("relock")
    assert (result.exit_code, "upgrade fabctl" in result.output, site.read(lock.FILE)) == (2, True, '{"format": 99}')


def test_it_refuses_beside_a_push_and_after_one_that_is_half_done(site):
    before = site.read(lock.FILE)
    with journal.alone(site.root):
        assert "another push runs" in site.run("relock").output
    begun = journal.new(site.root)
    begun.add(journal.beginning(site.root, "push", ["acme"]))
    begun.keep_for_undoing("")
    assert "half done" in relock(site, status=1)
    assert site.read(lock.FILE) == before


def test_a_switch_that_cannot_be_read_must_be_out_of_service(site, monkeypatch):
    visit = Connector.visit

    def failing(self, name):
        if name == "leaf1":
            raise TimeoutError("timed out")
        return visit(self, name)

    old = lose(site)
    with monkeypatch.context() as patch:
        patch.setattr(Connector, "visit", failing)
        assert "leaf1 may hold IDs and hosts" in relock(site, status=1)
    assert not (site.root / lock.FILE).exists()

    working = site.read("fabric.yaml")
    site.edit("fabric.yaml", "leaf1: {", "leaf1: {out_of_service: true, ")
    lock.write(site.root, old)
    assert relock(site).startswith("UNCHANGED")
    lose(site)
    assert "Out of service, and not read: leaf1" in relock(site)
    assert lock.read(site.root).owed == {"leaf1": ("acme", "globex", "initech")}
    assert withheld(site) == {"gpu1", "gpu3", "gpu5"}
    site.write("fabric.yaml", working)
    relock(site)
    assert (lock.read(site.root).held, withheld(site)) == (old.held, set())


@pytest.mark.slow
def test_import_takes_the_marks_into_its_lock(pushed, tmp_path):
    site = pushed("labs/evpn", tmp_path)
    release(site)
    site.run("quarantine", "gpu4")
    done, imported = adoption.reimported(site, tmp_path, cabling=site.root / "cabling.csv")
    new = lock.read(imported.root)
    assert (new.written, done.plan.refusals) == (lock.read(site.root).written, [])
    assert (list(new.quarantined), new.released["gpu2"].tenants) == (["gpu4"], (UNKNOWN,))


def test_an_id_that_no_lock_can_have_is_left_to_the_next_push(pushed, tmp_path):
    site = pushed("inventories/everything", tmp_path)
    old = lose(site)
    for leaf in ("leaf1", "leaf2"):
        path = f".fabctl/twins/{leaf}.cfg"
        site.write(path, re.sub(r"rd 10\.1\.0\.\d:2\n", "rd auto\n", site.read(path)))
    relock(site)
    assert old.held.keys() - lock.read(site.root).held.keys() == {Key("bank", "rd", "front")}


def test_the_lock_of_an_import_is_rebuilt(tmp_path):
    _, site = adoption.imported(adoption.snapshot(tmp_path), tmp_path, twins=True)
    assert site.verify().verdict == "pass"
    assert relock(site).startswith("UNCHANGED")
    old = lose(site)
    relock(site)
    assert lock.read(site.root).held == old.held
    assert_at_rest(site)


@pytest.mark.slow
def test_a_server_that_its_one_user_may_have_had_whole_takes_no_newcomer(pushed, tmp_path):
    site = pushed("inventories/hgx", tmp_path)
    site.edit("tenants/product.yaml", "  hgx2: 0-3\n", "")
    site.push()
    lose(site)
    relock(site)
    assert_at_rest(site)
    site.edit("tenants/product.yaml", "gpus:\n", "gpus:\n  hgx2: 0-3\n")
    assert "hgx2" in fabric.plan(site.load(), ["product"]).refusals[0].cause
