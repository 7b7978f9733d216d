"""A report for one tenant names no other, and keeps the operator's verdict."""

import json
import re
import shutil

import pytest

import fabric
from fabric.findings.standing import doubts, limited
from fabric.report import handover, junit, page, prometheus, terminal
from fabric.report.run import Run
from tests.support.reports import LEAK, crowd, insert, texts, to_files
from tests.support.site import ROOT, Site, run


def everything(report):
    run = Run("verify", scope=tuple(report.scope))
    files = (kind.render(run, report) for kind in (page, junit, prometheus))
    return "\n".join((*files, terminal.render(report, full=True), json.dumps(report.to_json())))


def of_others(design, name):
    """Every word by which the intent knows another tenant."""
    own = design.inventory.owners[name].hosts
    for other in (x for x in design.tenants.values() if x.name not in (name, *design.tenants[name].uses)):
        yield from (other.name, other.vrf, *design.inventory.owners[other.name].vms)
        yield from (host for host in design.inventory.owners[other.name].hosts if host not in own)
        yield from (f"{port.guid:016x}" for port in (*other.adapters, *other.links))
        for evpn in filter(None, (other.evpn, *(network.evpn for network in other.networks))):
            yield from (evpn.target, f"vni {evpn.vni}")
        for network in other.networks:
            yield from map(str, network.prefixes.values())
            yield from (f"vlan{gap}{vlan}" for vlan in network.vlans.values() for gap in ("", " "))
            yield from (str(address) for member in network.members for address in member.addresses.values())


def check(design, report, *secrets):
    handed = handover.build(report, design)
    text = everything(handed).lower()
    assert [x for x in (*of_others(design, *report.scope), *secrets) if x.lower() in text] == []
    assert (handed.verdict, handed.planes, handed.counts) == (report.verdict, report.planes, report.counts)
    assert all(bool(doubts(handed, x)) == bool(doubts(report, x)) for x in report.matrices)
    return handed


@pytest.mark.slow
def test_the_files_are_the_tenants_and_stdout_is_the_operators(cloud, tmp_path):
    insert(cloud, "leaf1", LEAK)

    result = cloud.run("verify", "--tenant", "acme", *to_files(tmp_path))
    handed = cloud.run("verify", "--tenant", "acme", "--hand-over", "--json")

    assert (result.exit_code, handed.exit_code, LEAK in result.stdout) == (1, 1, True)
    assert not re.search("globex|initech|gpu07|fd00:20", "".join((*texts(tmp_path).values(), handed.stdout)))
    leak = json.loads(handed.stdout)["findings"][0]
    assert (leak["rule"], leak["from"], leak["to"], leak["plane"]) == ("leak", "acme", "(other tenants)", "ipv6")
    assert [x["text"] for x in leak["evidence"]] == [
        "interface Ethernet2",
        "vrf acme",
        "ipv6 route vrf acme [withheld] egress-vrf [withheld]",
        "interface [withheld]",
        "switchport access vlan [withheld]",
    ]


@pytest.mark.slow
def test_many_faults_at_once_give_nobody_away(cloud):
    vlan, target = cloud.network("acme", "front").vlans["leaf1"], cloud.tenant("initech").evpn.target
    cloud.configure("leaf1", "interface Ethernet9", f"switchport access vlan {vlan}", "description for Hank Scorpio")
    cloud.configure("leaf2", "router bgp 65102", "vrf acme", f"route-target import evpn {target}")
    insert(
        cloud, "leaf3", "teleport Cypress-Creek", "ip nat Hammocks 203.0.113.7", "ip route vrf acme 198.18.0.0/15 Null0"
    )
    insert(cloud, "leaf1", "ip route vrf globex 0.0.0.0/0 egress-vrf default 10.9.9.9")
    cloud.append("fabric.yaml", "vouch: [{pattern: 'ip nat Hammocks.*', reason: asked for by Lumbergh}]\n")
    cloud.edit(".fabctl/twins/sm1.cfg", "globex=0x0101", "globex=0x0100")
    secrets = "Scorpio", "Cypress", "Hammocks", "203.0.113.7", "198.18", "Lumbergh", "spine1"

    for name in ("acme", "globex", "initech"):
        handed = check(cloud.load(), cloud.verify(name), *secrets)
        assert {"leak", "underlay", "unparsed"} <= {finding.rule for finding in handed.findings}
        assert [len(each.lines) for each in handed.vouched] == [1]


@pytest.mark.slow
def test_a_service_and_its_user_hide_the_other_users(enterprise):
    target = enterprise.tenant("research").evpn.target
    enterprise.configure("border1", "router bgp 65105", "vrf finance", f"route-target import evpn {target}")
    design = enterprise.load()

    handed = check(design, enterprise.verify("finance"))

    assert (handed.services, handed.verdict) == (["datalake"], "fail")
    assert check(design, enterprise.verify("datalake")).tenants == []


@pytest.mark.slow
def test_a_shared_server_gives_nobody_away(tmp_path):
    site = Site(shutil.copytree(ROOT / "inventories/hgx", tmp_path / "hgx", ignore=shutil.ignore_patterns(".fabctl")))
    site.push()
    site.edit("tenants/finance.yaml", "4-5", "6-7")
    site.edit("tenants/product.yaml", "hgx2: 0-3", "hgx2: 4-5")

    verdicts = [check(site.load(), site.verify(name)).verdict for name in ("finance", "product", "research")]

    assert "fail" in verdicts[:2]


def test_a_device_that_is_named_after_another_tenant_is_withheld(tmp_path):
    configs = crowd(tmp_path / "configs", 3, lambda _: 1)
    (configs / "leaf.cfg").rename(configs / "Team2-leaf.cfg")

    report = json.loads(run("audit", configs, "--tenant", "team1", "--hand-over", "--json").stdout)

    assert (report["devices"], report["withheld"]["devices"]) == ({}, 1)
    assert "team2" not in json.dumps(report).lower()


def test_the_others_cannot_be_counted(tmp_path):
    def report(count):
        configs = crowd(tmp_path / str(count), count, lambda _: 1)
        found = json.loads(run("audit", configs, "--tenant", "team1", "--hand-over", "--json").stdout)
        return {**found, "findings": [{**x, "evidence": None} for x in found["findings"]]}

    assert report(2) == report(9)
    assert {(x["from"], x["to"]) for x in report(9)["findings"]} == {
        ("team1", "(other tenants)"),
        ("(other tenants)", "team1"),
    }


def test_a_leak_between_others_is_not_the_tenants(tmp_path):
    configs = crowd(tmp_path, 3, lambda n: min(n, 2))

    assert [run("audit", configs, "--tenant", name).exit_code for name in ("team1", "team2")] == [0, 1]
    assert "connected" not in run("audit", configs, "--tenant", "team1").stdout


def test_the_error_of_a_run_for_one_tenant_names_no_other(demo, tmp_path):
    demo.append("tenants/globex.yaml", "hots: 1\n")

    result = demo.run("verify", "--tenant", "acme", *to_files(tmp_path))

    assert "globex" in result.stderr
    assert "globex" not in "".join(texts(tmp_path).values())


@pytest.mark.parametrize("platform", ["eos", "linux", "opensm"])
def test_no_shared_case_names_another_tenant(shared, platform):
    verdicts = set()
    for folder in sorted(path.parent for path in (shared / "cases" / platform).glob("*/expected.json"))[
        :: 1 if platform == "opensm" else 4
    ]:
        whole = fabric.audit(folder)
        for name in whole.tenants[:2]:
            report = limited(whole, [name])
            handed = handover.build(report, None)
            text = terminal.render(handed, full=True) + json.dumps(handed.to_json())
            assert [x for x in whole.tenants if x != name and re.search(rf"\b{re.escape(x)}\b", text)] == [], folder
            assert (handed.verdict, handed.planes) == (report.verdict, report.planes)
            verdicts.add(handed.verdict)
    assert "fail" in verdicts
