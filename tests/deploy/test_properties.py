"""What must hold for any intent, on seeded random ones."""

import re

import pytest

import fabric
from fabric import platforms
from fabric.compiler import configs
from fabric.intent import lock
from fabric.model.device import Capture
from fabric.verifier.checks import judge
from tests.support import sweeps
from tests.support.intents import RandomCloud, random_owner, random_site, reshuffle
from tests.support.walker import who_reaches_whom

CASES = [
    *sweeps.seeds(2, 12, "eos"),
    *sweeps.seeds(2, 6, "linux"),
    *sweeps.seeds(1, 3, "nvue"),
    *sweeps.seeds(1, 3, "nxos"),
]


def facts(platform, config):
    return platforms.get(platform).parse("", "", Capture(config, modelled=True)).facts.keys()


@pytest.mark.parametrize(("platform", "seed"), CASES)
@pytest.mark.slow
def test_what_is_pushed_verifies_and_a_tenant_comes_and_goes_without_trace(platform, seed, tmp_path):
    chance, site, hosts, services = random_site(seed, tmp_path, platform)
    site.push()
    assert site.verify().findings == []
    assert site.plan().changed == []
    before, held = site.configs(), lock.read(site.root).held

    # Its name sorts first, so that it would get the lowest IDs if those were handed out afresh.
    site.write("tenants/a.yaml", random_owner(chance, hosts[:2], services))
    site.push("a")
    assert site.verify().findings == []
    assert {key: value for key, value in lock.read(site.root).held.items() if key.owner != "a"} == held
    design = site.load()
    for sender, receiver, plane in who_reaches_whom(design, site.configs()) if platform == "eos" else ():
        one, other = design.tenants[sender[0]], design.tenants[receiver[0]]
        assert one is other or (plane != "l2" and (one.name in other.uses or other.name in one.uses))

    (site.root / "tenants/a.yaml").unlink()
    site.push("a")
    assert site.configs() == before
    assert lock.read(site.root).held == held


@pytest.mark.parametrize(("platform", "seed"), CASES)
@pytest.mark.slow
def test_any_intent_can_follow_any_other_and_no_mix_of_devices_leaks(platform, seed, tmp_path):
    chance, site, hosts, services = random_site(seed, tmp_path, platform)
    site.push()
    old, twin = reshuffle(chance, site, hosts, services), platforms.get(platform)

    plan = site.plan()
    assert plan.refusals == []
    state = dict(plan.devices)
    # While things are taken away, the old intent holds; while they are given, the new one.
    for design, steps in zip((old, plan.design), plan.stages, strict=True):
        for name in chance.sample(sorted(steps), len(steps)):
            state[name] = steps[name].after
            assert not any(each.leaks or each.holds for each in judge(design, state.values()).matrices.values())
            before, after = steps[name].config_before, steps[name].config_after
            assert facts(platform, twin.apply(after, twin.restore(after, before))) == steps[name].before.facts.keys()

    assert fabric.push(plan).ok
    assert site.verify().findings == []
    for name, config in configs.render(site.load()).items():
        assert facts(platform, config) == facts(platform, site.configs()[name])


def host_addresses(design):
    found = {}
    for tenant in design.tenants.values():
        for network in tenant.networks:
            for member in network.members:
                for family, address in member.addresses.items():
                    found[tenant.name, network.name, member.nic.label, family] = address
    return found


CLOUDS = [
    *sweeps.seeds(1, 2, "linux", "eos"),
    *sweeps.seeds(0, 2, "eos", "nxos"),
    *sweeps.seeds(0, 2, "nxos", "nvue"),
    *sweeps.seeds(0, 2, "nvue", "linux"),
]


@pytest.mark.parametrize(("platform", "other", "seed"), CLOUDS)
@pytest.mark.slow
def test_each_edit_to_a_cloud_can_be_pushed_with_those_that_a_refusal_names(platform, other, seed, tmp_path):
    cloud = RandomCloud(seed, tmp_path, platform, other)
    site = cloud.site
    site.push()

    for _ in range(3 if sweeps.whole else 1):
        before, names = host_addresses(site.load()), set(cloud.edit())
        while refusals := (plan := site.plan(*names)).refusals:
            more = set(re.findall(r"--tenant (\w+)", " ".join(refusal.remedy for refusal in refusals)))
            assert more - names, refusals
            names |= more
        assert fabric.push(plan).ok

        # A peer may keep entries for a prefix that is gone, until its own push.
        if site.verify().findings:
            site.push()
            assert site.verify().findings == []
        after = host_addresses(site.load())
        assert [key for key in before.keys() & after.keys() if before[key] != after[key]] == []
