"""`verify` on twins that were changed by hand."""

import json

import pytest

from tests.support.site import rules, summary

PLANES = ("l2", "ipv4", "ipv6")
LEAK6 = "ipv6 route vrf acme fd00:20::/64 egress-vrf globex fd00:20::2"


def pairs(report, rule="leak"):
    return {finding[1:] for finding in summary(report) if finding[0] == rule}


def test_a_port_in_anothers_vlan_leaks_whatever_the_vrfs_are_called(cloud):
    cloud.configure(
        "leaf1", "interface Ethernet1", f"switchport access vlan {cloud.network('globex', 'front').vlans['leaf1']}"
    )

    report = cloud.verify()

    assert pairs(report) == {(*pair, x) for pair in (("acme", "globex"), ("globex", "acme")) for x in PLANES}


def test_a_routed_port_in_anothers_vrf(cloud):
    cloud.configure("leaf1", "interface Ethernet2", "vrf globex", "ipv6 enable")

    assert pairs(cloud.verify()) == {("acme", "globex", "ipv4"), ("acme", "globex", "ipv6")}


def test_a_routed_port_out_of_its_vrf_is_in_the_underlay(cloud):
    cloud.configure("leaf1", "interface Ethernet2", "no vrf", "ip address 10.128.0.0/31")

    assert {pair[:2] for pair in pairs(cloud.verify(), "underlay")} == {("acme", "default")}


def test_a_trunk_to_a_known_host_is_a_leak_and_no_doubt(cloud):
    cloud.configure("leaf1", "interface Ethernet1", "switchport mode trunk")

    report = cloud.verify()

    assert ("acme", "globex", "l2") in pairs(report)
    assert "shared-port" not in rules(report)


def test_a_family_that_the_tenant_does_not_use_still_leaks(demo):
    demo.edit("tenants/acme.yaml", "attach: routed", "attach: routed, ipv6: none")
    demo.edit("tenants/acme.yaml", "ipv6: /64}", "ipv6: none}\n  management: {ipv6: none}")
    demo.push("acme")
    assert "ipv6 unicast-routing vrf acme" not in demo.configs()["leaf1"]

    demo.configure("leaf1", "ipv6 unicast-routing vrf acme", LEAK6)

    assert pairs(demo.verify()) == {("acme", "globex", "ipv6")}


def test_a_host_with_no_tenant_in_a_tenants_vlan(cloud):
    vlan = cloud.network("acme", "front").vlans["leaf1"]
    cloud.configure("leaf1", "interface Ethernet13", f"switchport access vlan {vlan}", "no shutdown")

    assert ("(unassigned hosts)", "acme", "l2") in pairs(cloud.verify())


def test_a_port_that_the_cabling_lacks_is_a_blind_spot(cloud):
    cloud.configure("leaf1", "interface Ethernet40")
    assert cloud.verify().verdict == "pass"

    cloud.configure(
        "leaf1", "interface Ethernet40", f"switchport access vlan {cloud.network('acme', 'front').vlans['leaf1']}"
    )
    assert summary(cloud.verify()) == {("external", "acme", None, None)}


def test_another_tenants_cable_in_a_bond(enterprise):
    enterprise.configure("front1", "interface Ethernet3", "channel-group 1 mode active")

    assert ("finance", "research", "l2") in pairs(enterprise.verify())


def test_a_foreign_vrf_that_imports_a_tenant(cloud):
    target = cloud.tenant("acme").evpn.target
    cloud.configure("leaf2", "vrf instance spy", "router bgp 65102", "vrf spy", f"route-target import evpn {target}")

    assert summary(cloud.verify()) == {("drift", "acme", None, None)}


def test_a_leaf_that_lost_its_evpn_sessions_cannot_connect(cloud):
    cloud.configure("leaf2", "router bgp 65102", "address-family evpn", "no neighbor OVERLAY activate")

    report = cloud.verify()

    assert rules(report) == {"missing"}
    assert "leaf2 exchanges no EVPN routes" in report.findings[0].message


def test_a_peer_link_must_carry_a_bonds_vlans(enterprise):
    enterprise.configure("front1", "interface Port-Channel2000", "switchport trunk allowed vlan 4094")

    assert "MLAG peer link" in enterprise.verify().findings[0].message


def test_a_storage_lane_must_stay_unrouted(enterprise):
    vlan = enterprise.network("research", "nfs").vlans["front1"]
    enterprise.configure("front1", f"interface Vlan{vlan}", "vrf research", "ip address 10.9.9.1/24")

    assert rules(enterprise.verify()) == {"policy", "drift"}


@pytest.mark.slow
def test_a_default_route_in_a_service_goes_nowhere_while_its_filter_stands(enterprise):
    in_service = ["router bgp 65105", "vrf datalake"]
    enterprise.configure("border1", "ip route vrf datalake 0.0.0.0/0 Null0", *in_service, "redistribute static")
    assert rules(enterprise.verify()) == {"drift"}

    enterprise.configure("border1", *in_service, "no route-target export evpn route-map")
    assert pairs(enterprise.verify()) == {("finance", "research", "ipv4"), ("research", "finance", "ipv4")}


def test_a_service_must_not_reach_a_users_management_network_or_gateway(enterprise):
    enterprise.configure("rail1", "router bgp 65103", "vrf datalake", "no route-target import evpn route-map")

    assert {pair[:2] for pair in pairs(enterprise.verify())} == {("datalake", "finance"), ("datalake", "research")}


def test_only_the_named_gateway_is_trusted(enterprise):
    for vrf, network in (("research", "front"), ("finance", "front")):
        host = enterprise.network(vrf, network).members[0].addresses[4]
        enterprise.configure("front1", f"ip route vrf {vrf} 198.51.100.0/24 {host}")

    assert pairs(enterprise.verify(), "external") == {("finance", "research", None), ("research", "finance", None)}


def test_swapped_tags_toward_the_gateway_leak(enterprise):
    ours, theirs = (enterprise.network(name, "gateway").vlans["border1"] for name in ("research", "finance"))
    enterprise.configure("border1", f"interface Ethernet20.{ours}", f"encapsulation dot1q vlan {theirs}")

    assert ("research", "finance", "ipv4") in pairs(enterprise.verify())


def test_one_tenants_view_has_its_own_findings_and_every_blind_spot(cloud):
    cloud.configure("leaf1", LEAK6)
    assert cloud.verify("globex").verdict == "fail"
    assert cloud.verify("initech").verdict == "pass"

    cloud.edit(".fabctl/twins/spine1.cfg", "ip routing", "ip routing\nteleport enable")
    assert summary(cloud.verify("initech")) == {("unparsed", None, None, None)}


def test_who_reaches_the_underlay_concerns_every_tenant(demo):
    demo.configure("leaf1", "ip route vrf globex 198.18.0.0/24 egress-vrf default 100.64.0.1")

    assert summary(demo.verify("initech")) == {("underlay", "globex", "default", "ipv4")}
    assert "would widen an open path" in demo.plan("acme").refusals[0].cause


def test_someone_elses_vrf_matters_once_it_reaches_the_underlay(cloud):
    port = ["interface Ethernet40", "no switchport", "vrf legacy", "ip address 192.0.2.0/31"]
    cloud.configure("leaf1", "vrf instance legacy", "ip routing vrf legacy", *port)
    assert cloud.verify().verdict == "pass"

    cloud.configure("leaf1", "ip route vrf legacy 0.0.0.0/0 egress-vrf default 100.64.0.1")
    assert summary(cloud.verify("acme")) == {("external", "default", None, None)}


@pytest.mark.parametrize(("port", "verdict"), [("Ethernet40", "unproven"), ("Ethernet1", "fail")])
def test_a_mirror_of_an_uplink_has_every_tenants_packets(cloud, port, verdict):
    mirror = ["monitor session m source Ethernet49", f"monitor session m destination {port}"]
    cloud.configure("leaf1", "interface Ethernet40", "exit", *mirror)

    assert cloud.verify("initech").verdict == verdict


def test_a_bond_must_be_one_across_its_pair(enterprise):
    enterprise.configure("front2", "interface Port-Channel1", "no mlag 1")

    assert "not one bond" in enterprise.verify().findings[0].message


def test_a_switch_that_shares_a_tunnel_endpoint_must_be_the_mlag_peer(cloud):
    cloud.configure("leaf3", "interface Loopback1", "ip address 198.18.0.4/32")

    assert "leaf2 shares its tunnel endpoint with leaf3" in str(cloud.verify("acme").findings)


def test_a_session_into_another_evpn_domain_does_not_connect_a_tenant(cloud):
    cloud.configure("leaf2", "router bgp 65102", "address-family evpn", "neighbor OVERLAY domain remote")

    assert "leaf2 exchanges no EVPN routes" in cloud.verify("acme").findings[0].message


def test_a_vouched_line_is_listed_in_every_report(cloud):
    cloud.edit(".fabctl/twins/spine1.cfg", "ip routing", "ip routing\nteleport enable\nteleport enable now")
    cloud.append("fabric.yaml", "vouch:\n  - {pattern: teleport enable, reason: a lab toy}\n")
    assert cloud.verify().verdict == "unproven"

    cloud.edit("fabric.yaml", "teleport enable,", "teleport .*,")
    result = cloud.run("verify")
    assert result.exit_code == 0
    assert "2 lines matching `teleport .*` (a lab toy)" in result.stdout
    assert len(json.loads(cloud.run("verify", "--json").stdout)["vouched"][0]["lines"]) == 2


def test_the_json_of_a_leak(cloud, tmp_path):
    cloud.configure("leaf1", LEAK6)
    cloud.run("collect", "--out", tmp_path / "snap")

    result = cloud.run("verify", "--snapshot", tmp_path / "snap", "--json")

    report = json.loads(result.stdout)
    assert (result.exit_code, report["format"], report["verdict"], report["basis"]) == (1, 1, "fail", "config")
    assert report["planes"] == {"l2": "pass", "ipv4": "pass", "ipv6": "fail", "infiniband": "pass", "nvlink": "pass"}
    assert report["devices"]["leaf1"]["twin"] is True
    finding = report["findings"][0]
    assert [finding[key] for key in ("rule", "severity", "from", "to")] == ["leak", "error", "acme", "globex"]
    assert LEAK6 in [item["text"] for item in finding["evidence"]]
    for item in finding["evidence"]:
        assert item["text"] in (tmp_path / "snap" / item["file"]).read_text().split("\n")[item["line"] - 1]


@pytest.fixture
def snapshot(cloud, tmp_path):
    assert cloud.run("collect", "--out", tmp_path / "snap").exit_code == 0
    return tmp_path / "snap"


def statuses(site, snapshot):
    return site.run("verify", "--snapshot", snapshot).exit_code, site.run("audit", snapshot).exit_code


def test_a_snapshot_passes_as_collected(cloud, snapshot):
    assert statuses(cloud, snapshot) == (0, 0)
    assert cloud.run("collect", "--out", snapshot).exit_code == 0


@pytest.mark.parametrize("damage", ["removed", "changed", "added"])
def test_a_snapshot_that_differs_from_its_manifest_is_unproven(cloud, snapshot, damage):
    config = snapshot / "configs" / "spine2.cfg"
    if damage == "removed":
        config.unlink()
    else:
        config.with_stem("spine2" if damage == "changed" else "spine9").write_text("!\n" + config.read_text())

    assert statuses(cloud, snapshot) == (3, 3)


def test_a_changed_file_is_still_analysed(cloud, snapshot):
    config = snapshot / "configs" / "leaf1.cfg"
    config.write_text(config.read_text() + LEAK6 + "\n")

    assert statuses(cloud, snapshot) == (1, 1)


@pytest.mark.slow
def test_no_cut_of_a_config_passes_or_fails(cloud, snapshot):
    (snapshot / "manifest.json").unlink()
    config = snapshot / "configs" / "leaf1.cfg"
    whole = config.read_text()

    for length in range(0, len(whole) - 4, 199):
        config.write_text(whole[:length])
        assert statuses(cloud, snapshot) == (3, 3), whole[:length][-80:]


@pytest.mark.parametrize("manifest", ["{", "[]", '{"format": 2, "devices": {}}'])
def test_a_manifest_that_cannot_be_read_is_bad_input(cloud, snapshot, manifest):
    (snapshot / "manifest.json").write_text(manifest)

    assert statuses(cloud, snapshot) == (2, 2)


def test_collect_leaves_a_folder_that_is_in_use_alone(cloud):
    result = cloud.run("collect", "--out", cloud.root / "tenants")

    assert result.exit_code == 2
    assert sorted(path.name for path in (cloud.root / "tenants").iterdir()) == [
        "acme.yaml",
        "globex.yaml",
        "initech.yaml",
    ]
