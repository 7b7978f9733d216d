"""`explain` where tenants share on purpose: peers, services, named gateways, two fabrics, BMCs and staging."""

from itertools import combinations

import pytest

from fabric.explain import hosts, pair
from tests.support import cloud

pytestmark = pytest.mark.usefixtures("parse_once")
GROUPED = """\
hosts: gpu[3-4]
groups: {web: gpu3, db: gpu4}
networks:
  front: {nics: front}
  api: {nics: front, tagged: true}
gateways:
  one: {hosts: fw, ipv6: none, bgp: {asn: 64999}, accept: default, announce: [front]}
  two: {hosts: dx, ipv6: none, bgp: {asn: 64512}, accept: default, announce: [api]}
peers:
  acme: {ours: [api], theirs: [front]}
"""


def with_staging(folder, platform="eos"):
    """acme has gpu1 and globex gpu3. gpu2 and gpu4 are in staging."""
    site = cloud.site(folder, platform)
    site.push_once()
    site.edit("tenants/acme.yaml", "gpu[1-2]", "gpu1")
    site.edit("tenants/globex.yaml", "gpu[3-4]", "gpu3")
    site.push_once()
    return site


def answers(design, report, one, other):
    """By the two ports: the answer for IPv4 from the first host to the second."""
    explained = pair.explain(design, report, *hosts.find(design, one, other))
    direction = next(direction for direction in explained.directions if direction.plane == "ipv4")
    return {ports: answer for answer in direction.answers for ports in answer.pairs}


@pytest.mark.slow
def test_each_kind_of_pair_has_its_intent_and_what_the_switches_do(tmp_path):
    site = with_staging(tmp_path)
    design, report = site.load(), site.verify()
    expected = [
        ("gpu1:eth0 (front)", "gpu3:eth0 (api)", "can", "acme peers with globex"),
        ("gpu1:eth0 (k8s)", "gpu3:eth0 (api)", "cannot", "acme shares only front with globex"),
        ("gpu1:eth0 (front)", "nfs:eth0", "can", "tcp 2049, from acme to models"),
        ("gpu1:eth0 (front)", "pxe:eth0", "cannot", "but DHCP"),
        ("gpu1:eth0 (front)", "dx:eth0", "can", "office serves front with 172.20.0.0/16"),
        ("gpu1:eth0 (k8s)", "dx:eth0", "cannot", "office does not serve k8s"),
        ("gpu3:eth0 (front)", "fw:eth0 (globex/internet)", "can", "internet serves front"),
        ("gpu3:eth0 (api)", "fw:eth0 (globex/internet)", "cannot", "internet does not serve api"),
        ("gpu1:eth0 (front)", "gpu1:rdma0", "cannot", "in different fabrics"),
        ("gpu2:eth0", "gpu4:eth0", "cannot", "reaches only the boot service"),
        ("gpu2:eth0", "pxe:eth0", "can", "tcp 80, from staging to boot"),
    ]

    for one, other, word, intent in expected:
        answer = answers(design, report, one.split(" ")[0], other.split(" ")[0])[one, other]
        assert (answer.answer, answer.verdict) == (word, "pass"), (one, other)
        assert intent in answer.intent
    from_bmc = answers(design, report, "gpu1:bmc", "gpu1").values()
    assert {(answer.answer, answer.intent) for answer in from_bmc} == {
        ("cannot", "apart, as provider and acme share nothing")
    }


@pytest.mark.slow
@pytest.mark.parametrize("platform", cloud.PLATFORMS)
@pytest.mark.parametrize("state", ["staging", "groups"])
def test_where_verify_passes_every_pair_is_as_intended(tmp_path, platform, state):
    if state == "staging":
        site = with_staging(tmp_path, platform)
    else:
        site = cloud.site(tmp_path, platform)
        site.write("tenants/globex.yaml", GROUPED)
        site.push()
    design, report = site.load(), site.verify()
    names = [host for host in design.inventory.cabling.hosts if host not in ("gpu3/bmc", "gpu4/bmc")]

    differing = []
    for ends in combinations(names, 2):
        for direction in pair.explain(design, report, *hosts.find(design, *ends)).directions:
            differing += (answer for answer in direction.answers if answer.verdict != "pass")

    assert (report.verdict, [(answer.pairs[0], answer.reason, answer.intent) for answer in differing]) == ("pass", [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("commands", "one", "other", "word"),
    [
        (
            [
                "interface Ethernet3",
                "no ip access-group {globex3} in",
                "interface {link}",
                "no ip access-group {out} out",
            ],
            "gpu3:eth0 (api)",
            "fw:eth0 (globex/internet)",
            "can",
        ),
        (["no ip route vrf globex 0.0.0.0/0"], "gpu3:eth0 (front)", "fw:eth0 (globex/internet)", "cannot"),
        (["interface Ethernet1", "no ip access-group {acme1} in"], "gpu1:eth0 (front)", "nfs:eth0", "can"),
    ],
)
def test_a_fault_fails_here_as_in_verify(tmp_path, commands, one, other, word):
    site = with_staging(tmp_path)
    acls = {
        f"{name}{port}": f"fabctl.{name}.{site.tenant(name).policy.tag}.Ethernet{port}.in4"
        for name, port in (("acme", 1), ("globex", 3))
    }
    link = f"Ethernet21.{site.network('globex', 'internet').vlans['leaf1']}"
    acls |= {"link": link, "out": f"fabctl.globex.{site.tenant('globex').policy.tag}.{link.replace('.', '_')}.out4"}
    site.configure("leaf1", *(command.format(**acls) for command in commands))
    report = site.verify()

    answer = answers(site.load(), report, one.split(" ")[0], other.split(" ")[0])[one, other]

    assert (answer.answer, answer.verdict, report.verdict) == (word, "fail", "fail")
