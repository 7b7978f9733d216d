"""Sites in a row, each one border gateway with hosts of its own, whose sessions rewrite the AS in route targets."""

import pytest

from fabric.model import facts as f
from fabric.model.device import Capture
from fabric.model.ip import parse_ip
from fabric.verifier import verdict
from tests.support.nexus import NXOS, parse
from tests.support.site import rules, summary

REWRITE = "      rewrite-evpn-rt-asn\n"


def tenant(vrf, number, site, l2_vni=None, l3_vni=None):
    l2_vni, l3_vni = l2_vni or 100 + number, l3_vni or 500 + number
    return f"""vlan {number}0
  vn-segment {l2_vni}
vrf context {vrf}
  vni {l3_vni} l3
  rd auto
interface Vlan{number}0
  no shutdown
  vrf member {vrf}
  ip address 10.{number}.{site}.1/24
interface nve1
  member vni {l2_vni}
    multisite ingress-replication
    ingress-replication protocol bgp
  member vni {l3_vni} associate-vrf
interface Ethernet1/{number}
  switchport access vlan {number}0
"""


def gateway(site, asns, tenants):
    config = f"""feature bgp
evpn multisite border-gateway {site}
  delay-restore time 30
interface nve1
  host-reachability protocol bgp
  source-interface loopback0
  multisite border-gateway interface loopback1
interface loopback0
  ip address 192.0.2.{site}/32
interface loopback1
  ip address 192.0.2.10{site}/32
{tenants}"""
    for other in (site - 1, site + 1):
        if other in asns:
            link = f"100.64.{min(site, other)}"
            config += f"""interface Ethernet2/{other}
  no switchport
  ip address {link}.{site}/24
  evpn multisite dci-tracking
router bgp {asns[site]}
  neighbor {link}.{other}
    remote-as {asns[other]}
    peer-type fabric-external
    address-family l2vpn evpn
      send-community extended
{REWRITE}"""
    return config


def audit(last=None, first="", asns=(65001, 65002), edit=lambda config: config):
    """The first site has red and blue, and so has the last, unless `last` gives its tenants. Any between has none."""
    sites = dict(enumerate(asns, 1))
    tenants = {site: tenant("red", 1, site) + tenant("blue", 2, site) for site in (1, len(asns))}
    tenants[1] += first
    tenants[len(asns)] = last or tenants[len(asns)]
    configs = {f"site{site}": edit(gateway(site, sites, tenants.get(site, ""))) for site in sites}
    return verdict.audit([NXOS.parse(name, name, Capture(config)) for name, config in configs.items()], {})


def without_rewrite(config):
    return config.replace(REWRITE, "")


def joined(report):
    return {found[1:] for found in summary(report) if found[0] in ("leak", "foreign-route")}


def targets(vrf, *lines):
    return f"vrf context {vrf}\n  address-family ipv4 unicast\n" + "".join(f"    {line}\n" for line in lines)


def test_sites_that_agree_on_their_vnis_pass():
    assert audit().findings == []


@pytest.mark.parametrize("asns", [(65001, 65002), (65001, 65002, 65003), (4200000001, 65002)])
@pytest.mark.parametrize(("reused", "plane"), [({"l2_vni": 101}, "l2"), ({"l3_vni": 501}, "ipv4")])
def test_a_vni_that_another_site_gives_to_another_tenant_joins_them(asns, reused, plane):
    last = tenant("green", 3, 9, **reused)

    assert {("red", "green", plane), ("green", "red", plane)} <= joined(audit(last, asns=asns))
    assert rules(audit(last, asns=asns, edit=without_rewrite)) == {"shared-vni"}


def test_written_targets_become_equal_and_the_evidence_shows_where():
    first, last = targets("red", "route-target export 65001:7 evpn"), tenant("green", 3, 9)
    report = audit(last + targets("green", "route-target import 65002:7 evpn"), first)

    assert joined(report) == {("green", "red", "ipv4")}
    assert "rewrite-evpn-rt-asn" in repr(report.findings)
    assert "route-target import 65002:7 evpn" in repr(report.findings)
    assert audit(last + targets("green", "route-target import 64999:7 evpn"), first).verdict == "pass"


def test_a_rewrite_in_a_template_for_any_peer_counts():
    def edit(config):
        config = config.replace(REWRITE, "    inherit peer DCI\n").replace("remote-as 6500", "description ")
        header = next(row for row in config.split("\n") if row.startswith("router bgp"))
        return f"{config}{header}\n  template peer DCI\n    address-family l2vpn evpn\n{REWRITE}"

    assert ("green", "red", "ipv4") in joined(audit(tenant("green", 3, 9, l3_vni=501), edit=edit))


def test_an_import_map_that_denies_the_target_as_it_was_sent_is_no_filter():
    guard = """ip extcommunity-list standard RED permit rt 65001:501
route-map IN deny 10
  match extcommunity RED
route-map IN permit 20
vrf context green
  address-family ipv6 unicast
    import map IN evpn
"""
    last = tenant("green", 3, 9, l3_vni=501) + guard + targets("green", "import map IN evpn")

    assert ("green", "red", "ipv4") in joined(audit(last))


def test_a_peer_that_may_forge_a_target_before_its_rewrite_is_not_filtered():
    denied = ("65001:501", "65001:502", "65002:503")
    first = "".join(f"ip extcommunity-list standard ALL permit rt {target}\n" for target in denied)
    first += """route-map IN deny 10
  match extcommunity ALL
route-map IN permit 20
router bgp 65001
  vrf red
    neighbor 10.1.1.9
      remote-as 64999
      address-family ipv4 unicast
        route-map IN in
"""
    forging = "another tenant's route target"
    last = tenant("green", 3, 9)

    assert forging in repr(audit(last, first).findings)
    assert forging not in repr(audit(last, first, edit=without_rewrite).findings)


def test_a_gateway_passes_on_what_its_vrf_imports():
    first = targets("red", "route-target import 1:9 evpn") + targets("blue", "route-target export 1:8 evpn")
    last = tenant("green", 3, 9) + targets("green", "route-target import 1:8 evpn", "route-target export 1:9 evpn")

    assert ("red", "blue", "ipv4") in joined(audit(last, first))


def test_the_shared_address_of_a_site_is_a_vtep_and_multicast_floods_between_sites():
    config = gateway(1, {1: 65001, 2: 65002}, tenant("red", 1, 1))
    device = parse(config.replace("multisite ingress-replication", "multisite mcast-group 239.1.1.1"))

    assert not device.unparsed
    assert {f.VtepSource("loopback0"), f.VtepSource("loopback1"), f.Flood(10, parse_ip("239.1.1.1"))} < set(
        device.facts
    )


def test_one_multicast_group_keeps_vnis_apart_and_joins_those_that_are_equal():
    def edit(config):
        return without_rewrite(config).replace("ingress-replication protocol bgp", "mcast-group 239.1.1.1")

    assert audit(edit=edit).findings == []
    assert ("red", "green", "l2") in joined(audit(tenant("green", 3, 9, l2_vni=101), edit=edit))
