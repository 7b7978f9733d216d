"""A reviewed plan outlasts its neighbours' pushes, and no change to what its reviewer relied on."""

import json
import os
import shutil
from dataclasses import replace

import pytest

import fabric
from fabric.deploy import saved, saved_ids
from fabric.intent import lock
from tests.support import sweeps
from tests.support.intents import random_owner, random_site
from tests.support.site import ROOT, Site

PLATFORMS = ("eos", "linux", "nvue", "nxos")
SEEDS = int(os.environ.get("PLAN_SEEDS", "2"))


@pytest.fixture
def demo(demo):
    """Without the IDs that the demo's lock keeps for acme, so that a plan gives them provisionally."""
    stored = lock.read(demo.root)
    lock.write(
        demo.root, replace(stored, held={key: value for key, value in stored.held.items() if key.owner != "acme"})
    )
    return demo


def save(site, *tenants):
    result = site.run("plan", *(f"--tenant={name}" for name in tenants), "--out", site.root / "plan.json")
    assert result.exit_code == 0, result.output
    return saved.read(site.root / "plan.json")


def push_saved(site):
    return site.run("push", "--plan", site.root / "plan.json")


def refusal(site):
    """Why the saved plan is not pushed."""
    before = site.configs()
    result = push_saved(site)
    assert (result.exit_code, site.configs()) == (1, before)
    return " ".join(result.stdout.split())


def grow(site):
    site.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[05-07,10]")
    site.push("globex")


def shrink(site):
    site.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[06-07]")
    site.push("globex")


def leave(site):
    (site.root / "tenants/globex.yaml").unlink()
    site.push("globex")


def quarantine(site):
    assert site.run("quarantine", "gpu05").exit_code == 0


def arrive(site):
    site.write("tenants/zeta.yaml", "hosts: gpu10\n")
    site.push("zeta")


def sign_up(site):
    """Its name comes first, so it would get the plan's IDs."""
    site.write("tenants/abacus.yaml", "hosts: gpu10\n")


@pytest.mark.slow
@pytest.mark.parametrize("neighbour", [grow, shrink, leave, quarantine, arrive, sign_up])
def test_a_plan_survives_its_neighbours(demo, neighbour):
    plan = save(demo, "acme")
    neighbour(demo)

    result = push_saved(demo)

    assert result.exit_code == 0, result.stdout
    assert demo.verify("acme").verdict == "pass"
    assert plan.ids and all(demo.load().stored.held[key] == value for key, value in plan.ids)


@pytest.mark.slow
def test_a_neighbour_that_takes_an_id_spoils_the_plan(demo):
    save(demo, "acme")
    sign_up(demo)
    demo.push("abacus")
    assert "abacus took IDs that it had provisionally" in refusal(demo)

    # They rest, and are not the plan's either.
    (demo.root / "tenants/abacus.yaml").unlink()
    demo.push("abacus")
    assert "abacus took IDs that it had provisionally" in refusal(demo)


def test_an_id_that_is_taken_by_hand_spoils_the_plan(demo):
    vlan = next(entry for entry in save(demo, "acme").ids if entry.key.name == "front leaf1").value
    demo.configure("leaf1", f"vlan {vlan}", "name printers")

    assert f"VLAN {vlan} on leaf1" in refusal(demo)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "commands"),
    [
        ("leaf1", ["interface Ethernet1", "shutdown"]),
        ("leaf1", ["interface Ethernet49", "shutdown"]),
        ("leaf3", ["ip route 192.0.2.0/24 Null0"]),
    ],
)
def test_a_change_to_the_owners_part_or_to_the_underlay_spoils_the_plan(cloud, device, commands):
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    save(cloud, "acme")
    cloud.configure(device, *commands)

    assert f"{device} changed since the plan was saved" in refusal(cloud)


@pytest.mark.slow
def test_drift_on_another_plane_is_not_mended_unreviewed(cloud):
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    save(cloud, "acme")
    cloud.edit(".fabctl/twins/sm1.cfg", "0x02fabc0000000011=full", "0x02fabc0000000011=limited")

    assert "sm1 changed since the plan was saved" in refusal(cloud)


@pytest.mark.slow
def test_a_quarantine_of_the_owners_host_spoils_the_plan(cloud):
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    save(cloud, "acme")
    cloud.run("quarantine", "gpu01")

    assert "changed since the plan was saved" in refusal(cloud)


@pytest.mark.slow
def test_a_path_that_a_neighbours_part_opens_is_found_by_the_new_proof(cloud):
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-04,10]")
    save(cloud, "acme")
    target = cloud.tenant("acme").evpn.target
    cloud.configure("leaf3", "router bgp 65103", "vrf initech", f"route-target import evpn {target}")

    assert "initech" in refusal(cloud)


@pytest.mark.slow
def test_a_service_may_get_another_user_but_not_change(fresh_enterprise):
    site = fresh_enterprise
    site.push("datalake")
    save(site, "research")
    site.push("finance")
    assert push_saved(site).exit_code == 0

    site.edit("tenants/research.yaml", "mtu: 9000", "mtu: 1500")
    save(site, "research")
    site.append("services/datalake.yaml", "rd: 4321\n")
    site.push("datalake")
    assert "datalake, which the plan uses, changed" in refusal(site)


@pytest.mark.slow
def test_the_same_settings_may_take_other_commands(evpn):
    """On Linux a VRF gets the next free kernel table."""
    first, second = sorted(evpn.load().tenants)[:2]
    save(evpn, first)
    evpn.push(second)

    result = push_saved(evpn)

    assert (result.exit_code, "has changed the commands for" in result.stdout) == (0, True), result.stdout


@pytest.mark.slow
def test_a_neighbours_push_does_not_excuse_an_edit_of_the_file(demo):
    save(demo, "acme")
    shrink(demo)
    edited = json.loads(demo.read("plan.json"))
    edited["give"]["leaf2"].append("reload")
    demo.write("plan.json", json.dumps(edited))

    assert "The file was edited" in refusal(demo)


@pytest.mark.parametrize(
    "change",
    [
        {"format": 3},
        {"provisional": [["acme", "vlan", "front", "100"]]},
        {"provisional": [["acme", "prefix", "a", ""]]},
    ],
)
def test_a_damaged_plan_is_bad_input(demo, change):
    demo.write("plan.json", json.dumps(save(demo, "acme").model_dump() | change))

    assert ((result := push_saved(demo)).exit_code, "plan.json" in result.stderr) == (2, True)


@pytest.mark.slow
def test_json_is_the_saved_plan_and_all_is_the_default(demo):
    result = demo.run("plan", "--all", "--json", "--out", demo.root / "plan.json")

    assert result.stdout == demo.read("plan.json") == demo.run("plan", "--json").stdout
    shown = json.loads(result.stdout)
    assert (shown["format"], shown["tenants"], shown["refusals"]) == (2, None, [])
    assert "vrf instance acme" in shown["give"]["leaf1"] and "fabctl-lock" not in result.stdout
    assert demo.run("plan", "--all", "--tenant", "acme").exit_code == 2
    assert push_saved(demo).exit_code == 0


@pytest.mark.slow
def test_a_plan_says_what_a_switch_that_is_out_of_service_is_owed(cloud):
    cloud.edit("fabric.yaml", "router_id: 10.1.0.2", "router_id: 10.1.0.2, out_of_service: true")
    cloud.edit("tenants/acme.yaml", "ipv6: /64", "ipv6: none")

    assert save(cloud, "acme").owed == {"leaf2": ["acme"]}
    assert "leaf2 is out of service, and will be owed this push." in push_saved(cloud).stdout
    assert cloud.load().stored.owed == {"leaf2": ("acme",)}


def test_json_says_why_a_plan_is_refused(demo):
    (demo.root / "tenants/globex.yaml").unlink()

    result = demo.run("plan", "--tenant", "globex", "--json")

    assert (result.exit_code, "--remove" in json.loads(result.stdout)["refusals"][0]["remedy"]) == (1, True)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_plan_of_format_1_is_pushed_unless_something_changed(tmp_path, platform):
    """The first release pushed these inventories, and then saved the move of a host."""
    site, changed = (Site(shutil.copytree(ROOT / "tests/format_1" / platform, tmp_path / name)) for name in "ab")
    changed.edit("tenants/globex.yaml", "gpu[02-03]", "gpu[02-04]")
    assert json.loads(site.read("plan.json"))["format"] == 1

    result = push_saved(site)

    assert (result.exit_code, site.verify().verdict) == (0, "pass"), result.stdout
    assert "changed since the plan was saved" in refusal(changed)


@pytest.mark.slow
@pytest.mark.parametrize("example", ["everything", "hgx", "nvl72"])
def test_plans_survive_each_other_on_shared_gpus_nodes_and_trunks(tmp_path, example):
    site = Site(
        shutil.copytree(ROOT / "inventories" / example, tmp_path / "x", ignore=shutil.ignore_patterns(".fabctl"))
    )
    names = list(site.load().tenants)
    for name in names:
        site.run("plan", "--tenant", name, "--out", tmp_path / name)

    results = [site.run("push", "--plan", tmp_path / name) for name in reversed(names)]

    assert [result.stdout for result in results if result.exit_code] == []
    assert site.verify(*names).verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("seed", sweeps.seeds(1, SEEDS))
@pytest.mark.parametrize("platform", PLATFORMS)
def test_only_a_taken_id_spoils_a_plan_whatever_a_neighbour_pushes(tmp_path, platform, seed):
    """Two tenants share switches, gateways and services. `z` comes, changes and goes under the plans of `m`."""
    chance, site, spare, services = random_site(seed, tmp_path, platform)
    if services:
        site.push(*services)

    def check(plan):
        design = saved_ids.keeping(site.load(), plan.ids)
        now = fabric.plan(design, ["m"])
        causes = [refusal.cause for refusal in now.refusals or saved.departures(plan, now)]
        took = {saved_ids.describe(entry) for entry in site.load().stored.entries() if entry.key.owner == "z"}
        # Both may pin this prefix.
        if took.intersection(map(saved_ids.describe, plan.ids)) - {"prefix 192.168.0.0/24"}:
            assert "z took IDs" in causes[0]
        else:
            assert causes == []

    plan = save(site, "m")
    site.push("z")
    check(plan)
    site.push("m")

    site.write("tenants/m.yaml", random_owner(chance, [spare.pop()], services))
    plan = save(site, "m")
    site.write("tenants/z.yaml", random_owner(chance, [spare.pop()], services))
    site.push("z")
    check(plan)

    plan = save(site, "m")
    (site.root / "tenants/z.yaml").unlink()
    site.push("z")
    check(plan)
