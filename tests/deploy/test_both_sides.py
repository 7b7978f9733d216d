"""A push for one side of a peering or a service must not cost the other what it has."""

import pytest

from fabric.model import facts as f
from fabric.model.ip import parse_prefix
from fabric.planes.ethernet.compile.guards import sent_from, sent_to
from fabric.planes.ethernet.plan import acls
from tests.support import cloud, sweeps
from tests.support.site import summary

ACME, GLOBEX = "tenants/acme.yaml", "tenants/globex.yaml"


@pytest.fixture
def site(tmp_path):
    made = cloud.site(tmp_path, "eos")
    made.push_once()
    return made


EDITS = {
    "a peer's new prefix waits": ([(GLOBEX, "api: {", "api: {ipv4: 192.168.5.0/24, ")], "acme", "globex"),
    "a service's new prefix waits": (
        [("services/models.yaml", "ports:", "networks: {front: {ipv4: 192.168.6.0/24}}\nports:")],
        "acme",
        "models",
    ),
    "a DHCP server moves": ([("services/boot.yaml", "ipv6: none", "ipv6: none, ipv4: 192.168.8.0/24")], "boot", "acme"),
    "another network is peered": (
        [(ACME, "ours: [front]", "ours: [k8s]"), (GLOBEX, "theirs: [front]", "theirs: [k8s]")],
        "acme",
        "globex",
    ),
}


@pytest.mark.parametrize(("edits", "pushed", "other"), EDITS.values(), ids=EDITS)
def test_the_other_side_must_be_named_when(site, edits, pushed, other):
    for edit in edits:
        site.edit(*edit)

    assert [refusal.remedy for refusal in site.plan(pushed).refusals] == [f"add `--tenant {other}`"]


@pytest.mark.slow
def test_two_hosts_in_staging_share_no_vlan(site):
    site.edit(ACME, "gpu[1-2]", "gpu1")
    site.edit(GLOBEX, "gpu[3-4]", "gpu3")
    site.push("acme", "globex")
    design = site.load()
    own, other = (network.vlans["leaf2"] for network in design.tenants["staging"].networks)

    def trunked(_, fact):
        is_staged = isinstance(fact, f.Switchport) and fact.untagged == own
        return [f.Switchport(fact.interface, own, frozenset([other]))] if is_staged else [fact]

    assert summary(cloud.judged(design, cloud.devices_of(design), trunked)) == {("policy", "staging", "staging", "l2")}


def test_a_service_grows_only_with_the_guards_of_its_users(site):
    site.append("services/models.yaml", "networks: {front: {more_prefixes: [192.168.6.0/24]}}\n")

    assert [refusal.remedy for refusal in site.plan("models", "acme").refusals] == ["add `--tenant globex`"]


@pytest.mark.slow
@pytest.mark.parametrize("platform", [cloud.PLATFORMS[0], *map(sweeps.beyond_the_sample, cloud.PLATFORMS[1:])])
def test_the_first_stage_takes_no_route_of_a_newly_peered_network(tmp_path, platform):
    site = cloud.site(tmp_path, platform)
    site.push_once()
    site.edit(ACME, "ours: [front]", "ours: [k8s]")
    site.edit(GLOBEX, "theirs: [front]", "theirs: [k8s]")
    k8s = site.network("acme", "k8s").subnets()

    plan = site.plan("acme", "globex")

    def taken(step):
        rules = (fact for fact in step.after.facts if isinstance(fact, f.PrefixRule) and fact.permit)
        return [rule.span.prefix for rule in rules if rule.name == "fabctl.globex.partners" and rule.span.prefix in k8s]

    assert plan.refusals == []
    assert [sorted(taken(stage["leaf1"])) for stage in plan.stages] == [[], sorted(k8s)]


def test_between_the_stages_a_permit_yields_to_a_deny_that_moves_ahead_of_it():
    sent, to_peer = sent_from(parse_prefix("10.0.1.0/24")), sent_to(parse_prefix("10.0.2.0/24"))
    name = "fabctl.acme.100.Ethernet1.in4"
    old, new = (
        dict.fromkeys([f.AclBinding("Ethernet1", 4, "in", name), *f.acl(name, rules)], ())
        for rules in ([(True, sent), (False, to_peer)], [(False, to_peer), (True, sent)])
    )

    _, between = acls.narrowed(old, new)

    assert [(rule.permit, rule.flow) for rule in between[:2]] == [(False, sent.meet(to_peer)), (True, sent)]
