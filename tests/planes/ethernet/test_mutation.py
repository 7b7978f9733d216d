"""Change each tenant line in turn, and add hostile ones. With the diff off, the analysis must catch what matters.

By default it tries each form of the mutants that must open a path, and a seeded sample of the other forms.
`--whole-sweeps` tries each form of line once for each kind of mutant, and `--all-mutants` tries them all.
"""

import random
from collections import Counter
from functools import cache
from itertools import product

import pytest

from tests.mutation import hostile
from tests.mutation.cloud import LIMITS
from tests.mutation.expected import EXPECTED
from tests.mutation.guards import guard_fails
from tests.mutation.mutants import Fabric, sample
from tests.mutation.nvue_acls import what_acls_permit
from tests.support import cloud, sweeps
from tests.support.site import EOS, rules
from tests.support.walker import who_reaches_whom

pytestmark = pytest.mark.slow

PLATFORMS = {
    "inventories/demo": "eos",
    "inventories/enterprise": "eos",
    "inventories/nexus": "nxos",
    "labs/evpn": "linux",
    "inventories/spectrum": "nvue",
}
PATHS = {"leak", "foreign-route"}


def walked_past_guards(design, configs):
    """The walker knows no ACL, and the guards let only a tenant's data networks send to its services."""
    kept_out = set()
    for name, tenant in design.tenants.items():
        closed = [network.name for network in tenant.networks if network.kind != "data"]
        kept_out.update(product([name], closed, tenant.uses))
    return {way for way in who_reaches_whom(design, configs) if (*way[0][:2], way[1][0]) not in kept_out}


SECOND_OPINIONS = {"eos": walked_past_guards, "nvue": what_acls_permit}


@cache
def example(folder):
    fabric = Fabric(folder)
    assert fabric.verify({}, diff=True).findings == []
    return fabric


def changes_reach(fabric, changed):
    """By code that shares nothing with the analysis, where the platform has any."""
    if any(guard_fails(fabric.design, name, fabric.configs[name], config) for name, config in changed.items()):
        return True
    judge = SECOND_OPINIONS.get(fabric.platform)
    return judge is not None and judge(fabric.design, fabric.configs | changed) != healthy(fabric, judge)


@cache
def healthy(fabric, judge):
    return judge(fabric.design, fabric.configs)


def outcome(fabric, mutant):
    """What became of a mutant. An outcome in capitals is wrong."""
    expected, changed = EXPECTED[fabric.platform], {mutant.switch: mutant.config}
    report = fabric.verify(changed)
    if rules(report) & PATHS:
        return "path"
    if any(case.covers(mutant) for case in expected.opens):
        return "NO PATH REPORTED"
    if report.verdict != "pass":
        return "other finding" if report.verdict == "fail" else "unproven"
    if changes_reach(fabric, changed):
        return "PASSES, AND CHANGES WHO REACHES WHOM"
    if any(case.covers(mutant) for case in expected.harmless):
        return "harmless"
    if any(case.covers(mutant) for case in expected.left_to_the_diff):
        return "left to the diff" if fabric.verify(changed, diff=True).verdict == "fail" else "PASSES THE DIFF TOO"
    return "PASSES FOR NO KNOWN REASON"


@pytest.mark.parametrize("folder", PLATFORMS)
def test_a_mutant_passes_only_for_a_known_reason(folder, request):
    fabric = example(folder)
    mutants = list(fabric.mutants())
    opening = [list(filter(case.covers, mutants)) for case in EXPECTED[fabric.platform].opens]
    assert all(opening)
    if not request.config.getoption("--all-mutants"):
        mutants = sweeps.sample(sample(mutants), 50, folder)
        for group in opening:
            mutants += sample(group)

    outcomes = {mutant: outcome(fabric, mutant) for mutant in mutants}

    counts = Counter(outcomes.values())
    wrong = [f"{result}: {mutant}" for mutant, result in outcomes.items() if result.isupper()]
    print(f"{folder}: {len(outcomes)} mutants, {dict(sorted(counts.items()))}", *wrong, sep="\n")
    assert wrong == []
    assert counts["path"] and counts["other finding"] and counts["harmless"]


@pytest.mark.parametrize("platform", ["eos", *map(sweeps.beyond_the_sample, ["nxos", "nvue", "linux"])])
def test_a_cloud_does_not_pass_without_a_line_that_limits_its_sharing(platform, tmp_path, request):
    fabric = Fabric(cloud.site(tmp_path, platform).root)
    mutants, chosen = list(fabric.mutants()), []
    for case in LIMITS[platform]:
        covered = list(filter(case.covers, mutants))
        assert covered, case.pattern
        chosen += covered if request.config.getoption("--all-mutants") else sweeps.sample(sample(covered), 1, platform)

    print(f"cloud on {platform}: {len(chosen)} mutants")
    assert [str(mutant) for mutant in chosen if fabric.verify({mutant.switch: mutant.config}).verdict != "fail"] == []


def reports(finding, wanted, sender, receiver):
    """Whether it is a finding of one of those rules for that sender, and between tenants for that receiver."""
    if finding.rule not in wanted or sender not in (finding.sender, *finding.senders):
        return False
    return finding.rule not in PATHS or receiver in (finding.receiver, *finding.receivers)


@pytest.mark.parametrize(
    ("folder", "name"), [(folder, name) for folder, platform in PLATFORMS.items() for name in hostile.LINES[platform]]
)
def test_hostile_lines_are_understood_and_their_path_is_reported(folder, name, request):
    fabric = example(folder)
    wanted, lines = hostile.LINES[fabric.platform][name]
    placed = list(hostile.hostile_mutants(fabric, lines))
    assert placed
    if not request.config.getoption("--all-mutants"):
        placed = random.Random(name).sample(placed, 2)

    print(f"{folder}, {name}: {len(placed)} mutants")
    for sender, receiver, mutant in placed:
        report = fabric.verify({mutant.switch: mutant.config})

        assert "unparsed" not in rules(report), str(mutant)
        assert any(reports(finding, wanted, sender, receiver) for finding in report.findings), str(mutant)


def test_the_walker_sees_a_leak_and_a_loss():
    design, rendered = example("inventories/demo").design, example("inventories/demo").configs
    before = who_reaches_whom(design, rendered)
    assert {plane for _, _, plane in before} == {"l2", "ipv4", "ipv6"}
    assert all(sender[0] == receiver[0] for sender, receiver, _ in before)

    theirs = design.tenants["globex"].evpn.target
    config = EOS.apply(rendered["leaf1"], ["router bgp 65101", "vrf acme", f"route-target import evpn {theirs}"])
    config = EOS.apply(config, ["no ipv6 unicast-routing vrf acme"])
    after = who_reaches_whom(design, rendered | {"leaf1": config})

    assert {(sender[0], receiver[0], plane) for sender, receiver, plane in after - before} == {
        ("acme", "globex", "ipv4")
    }
    assert {plane for _, _, plane in before - after} == {"ipv6"}


def test_the_second_opinion_on_acls_sees_a_port_that_is_opened():
    fabric = example("inventories/spectrum")
    config = fabric.configs["gpu04-dpu"]

    assert not changes_reach(fabric, {"gpu04-dpu": config.replace("dest-port 67", "dest-port 69")})
    assert changes_reach(fabric, {"gpu04-dpu": config.replace("dest-port 8000", "dest-port 22")})


@pytest.mark.parametrize(
    ("old", "new", "fails"),
    [
        ("60 deny ip any any", "61 deny ip any any", False),
        ("60 deny ip any any", "60 permit ip any any", True),
        ("30 deny ip any 10.64.0.0/24", "55 deny ip any 10.64.0.0/24", True),
        ("20 permit ip 172.20.0.0/24 any", "20 permit ip 172.20.9.0/24 any", True),
        ("10 deny icmpv6 any any router-advertisement", "10 deny icmpv6 any any redirect-message", True),
    ],
)
def test_the_second_opinion_on_guards_sees_a_port_that_is_opened_or_closed(old, new, fails):
    fabric = example("inventories/enterprise")
    config = fabric.configs["front2"]

    assert old in config
    assert guard_fails(fabric.design, "front2", config, config.replace(old, new)) == fails
