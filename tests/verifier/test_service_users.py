"""A tenant's verdict fails when a service that it uses is cut off, and only then."""

import json

import pytest

from fabric.findings.standing import by_tenant
from fabric.report import handover

PORT = "interface Ethernet11"
DENY = ("ip access-list closed", "deny ip any any")
# Each is typed on border1, which has lake1 and no data network of a tenant.
CUTS = {
    "port shut": (PORT, "shutdown"),
    "port in another VLAN": (PORT, "switchport access vlan 99"),
    "port routed": (PORT, "no switchport"),
    "gateway shut": ("interface Vlan{vlan}", "shutdown"),
    "gateway gone": ("no interface Vlan{vlan}",),
    "VRF not routed": ("no ip routing vrf datalake",),
    "IPv6 not routed": ("no ipv6 unicast-routing vrf datalake",),
    "no BGP": ("router bgp 65105", "no vrf datalake"),
    "no L3 VNI": ("interface Vxlan1", "no vxlan vrf datalake vni {vni}"),
    "ACL inbound": (*DENY, PORT, "ip access-group closed in"),
    "ACL outbound": (*DENY, PORT, "ip access-group closed out"),
    "ACL on the gateway": (*DENY, "interface Vlan{vlan}", "ip access-group closed out"),
}


@pytest.fixture
def site(fresh_enterprise, parse_once):
    """finance and research use datalake, which has a management port too. solo does not use it."""
    fresh_enterprise.append("cabling.csv", "lake1,bmc,management,border1,Ethernet12,\n")
    fresh_enterprise.write("tenants/solo.yaml", "hosts: gpu05\n")
    fresh_enterprise.push_once()
    return fresh_enterprise


def verdicts(site):
    """Each tenant's own verdict, which the report for all and the tenant's own report must agree with."""
    design, whole, found = site.load(), by_tenant(site.verify()), {}
    for name in ("finance", "solo"):
        report = site.verify(name)
        found[name] = report.verdict
        assert whole[name] == by_tenant(handover.build(report, design))[name] == report.verdict
    return found


@pytest.mark.slow
def test_every_cut_fails_the_users_and_nobody_else(site):
    healthy, service = site.configs()["border1"], site.tenant("datalake")
    vlan = site.network("datalake", "frontend").vlans["border1"]
    found = {}
    for name, commands in CUTS.items():
        site.write(".fabctl/twins/border1.cfg", healthy)
        site.configure("border1", *(command.format(vlan=vlan, vni=service.evpn.vni) for command in commands))
        found[name] = verdicts(site)

    assert found == {name: {"finance": "fail", "solo": "pass"} for name in CUTS}


@pytest.mark.slow
def test_what_the_users_do_not_use_is_the_services_own(site):
    site.configure("border1", "interface Ethernet12", "shutdown")
    site.configure("border1", "ip access-list open", "permit ip any any", PORT, "ip access-group open in")

    assert (site.verify("datalake").verdict, verdicts(site)) == ("fail", {"finance": "pass", "solo": "pass"})


def test_the_finding_names_the_users_but_not_to_each_other(site):
    site.configure("border1", PORT, "shutdown")

    own = site.run("verify", "--tenant", "finance", "--hand-over", "--json").stdout

    assert "used by finance and research" in " ".join(site.run("verify").stdout.split())
    assert [(x["from"], x["users"]) for x in json.loads(own)["findings"]] == [("datalake", ["finance"])]
    assert "research" not in own


@pytest.mark.slow
def test_a_service_whose_last_host_goes_into_quarantine(site):
    assert site.run("quarantine", "lake1", "--reason", "test", "--yes").exit_code == 0
    assert [(x.rule, x.severity) for x in site.verify("finance").findings] == [("quarantine", "warning")]

    assert site.run("quarantine", "lake2", "--reason", "test", "--yes").exit_code == 0
    assert verdicts(site) == {"finance": "fail", "solo": "pass"}


@pytest.mark.slow
def test_a_service_that_lost_its_p_key(demo):
    demo.edit("fabric.yaml", "posture: gpu-cloud", "posture: enterprise")
    demo.write("services/files.yaml", "hosts: gpu10\n")
    demo.append("tenants/globex.yaml", "uses: [files]\n")
    demo.push()
    guid = f"0x{demo.tenant('files').adapters[0].guid:016x}"
    assert demo.verify("globex").verdict == "pass"

    demo.edit(".fabctl/twins/sm1.cfg", f"{guid}=full", f"{guid}=limited")

    assert (demo.verify("globex").verdict, demo.verify("initech").verdict) == ("fail", "pass")
