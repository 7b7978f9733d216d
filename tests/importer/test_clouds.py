"""`import` and `relock` on fabrics with BGP, peers, relays, grown networks, BMCs and staging."""

import re

import pytest
import yaml

import fabric
from fabric.intent import lock
from tests.support import adoption, cloud, cumulus
from tests.support.adoption import assert_untouched, assert_whole, imported, reimported
from tests.support.site import Site, rules

pytestmark = pytest.mark.usefixtures("parse_once")
every_platform = pytest.mark.parametrize(
    "platform", ["eos", *(pytest.param(name, marks=pytest.mark.slow) for name in ("nxos", "nvue", "linux"))]
)
# Both networks outgrow their first prefix, and globex has static gateways that share a port.
GROWN = {
    "tenants/acme.yaml": """\
hosts: gpu[1-2]
networks:
  front:
    nics: front
    ipv4: /29
    host_bgp: {asn: 64600, accept: [198.51.100.0/28], max_prefixes: 20}
    dhcp_relay: 172.20.0.9
  rails: {nics: back, attach: routed, ipv4: /31}
gateways:
  site:
    hosts: dx
    ipv4: 192.0.2.0/29
    first_hop: 192.0.2.6
    addresses: {"dx:eth0": 192.0.2.3}
    accept: [172.20.0.0/16]
    announce: [front, dhcp-relay]
    mtu: 1400
""",
    "tenants/globex.yaml": """\
hosts: gpu[3-4]
uses: [models, boot]
groups: {web: gpu3, db: gpu4}
allow: {from: web, to: db, tcp: 5432}
networks:
  front: {nics: front}
  api: {nics: front, tagged: true}
gateways:
  one: {hosts: fw, ipv6: none, accept: default, announce: [front]}
  two: {hosts: fw, ipv6: none, accept: [172.21.0.0/16], announce: [api], host_side: even}
""",
    "services/models.yaml": """\
hosts: nfs
ports: {tcp: [2049, 8000-8080], udp: 53, reply_ports: 1024-4000, ping: true}
accepted: {by: operations, reason: It is read-only.}
""",
}


def pushed(folder, platform="eos", files=None):
    site = cloud.site(folder / "site", platform)
    for file, text in (files or {}).items():
        site.write(file, text)
    site.push_once()
    return site


def grown(folder, platform):
    """acme starts with one host, so that its networks gain prefixes that are not next to their first."""
    site = pushed(
        folder, platform, GROWN | {"tenants/acme.yaml": GROWN["tenants/acme.yaml"].replace("gpu[1-2]", "gpu1")}
    )
    site.edit("tenants/acme.yaml", "gpu1", "gpu[1-2]")
    site.edit("tenants/acme.yaml", "ipv4: /29", "ipv4: /27")
    site.push_once()
    assert site.network("acme", "front").more_prefixes and site.network("acme", "rails").more_prefixes
    return site


def staged(folder, platform="eos"):
    site = pushed(folder, platform)
    site.edit("tenants/acme.yaml", "gpu[1-2]", "gpu1")
    site.edit("tenants/globex.yaml", "gpu[3-4]", "gpu3")
    site.push_once()
    return site


def again(site, folder):
    return reimported(site, folder, cabling=site.root / "cabling.csv")


def keys(site, file):
    return yaml.safe_load(site.read(file))


@pytest.mark.slow
@every_platform
def test_import_gives_back_the_keys_of_a_cloud(tmp_path, platform):
    site = pushed(tmp_path, platform)

    result, new = again(site, tmp_path)

    assert_whole(result)
    acme, was = keys(new, "tenants/acme.yaml"), site.tenant("acme")
    for before in (*was.gateways, site.network("acme", "k8s")):
        after = new.network("acme", before.name)
        assert (after.bgp, after.accept, after.prefixes) == (before.bgp, before.accept, before.prefixes)
        assert after.leaf_addresses == before.leaf_addresses
    assert {(partner.name, partner.prefixes, partner.ports) for partner in new.tenant("acme").partners} == {
        (partner.name, partner.prefixes, partner.ports) for partner in was.partners
    }
    assert acme["peers"]["globex"]["theirs"] in keys(new, "tenants/globex.yaml")["networks"]
    assert [(network["uses"], network["dhcp_relay"]) for network in acme["networks"].values() if "uses" in network] == [
        ("models", "boot")
    ]
    assert "uses" not in acme and "switches" not in acme
    assert len(set(new.tenant("acme").fabrics.values())) == 2
    assert set(new.load().inventory.owners["provider"].hosts) == {f"gpu{number}/bmc" for number in range(1, 5)}
    assert "accepted" not in keys(new, "services/models.yaml")


@pytest.mark.slow
@every_platform
def test_import_gives_back_grown_networks_and_static_gateways(tmp_path, platform):
    site = grown(tmp_path, platform)

    result, new = again(site, tmp_path)

    assert_whole(result)
    for name in ("acme", "globex"):
        before, after = ({frozenset(network.subnets()) for network in own.tenant(name).networks} for own in (site, new))
        assert after == before


@pytest.mark.slow
def test_a_gateway_of_fabctl_is_not_trusted_unasked(tmp_path):
    site = pushed(tmp_path)
    site.run("collect", "--out", tmp_path / "snapshot")

    result, new = imported(tmp_path / "snapshot", tmp_path)

    assert_untouched(result, "unproven")
    assert new.tenant("acme").gateways == []


@pytest.mark.slow
def test_a_target_that_someone_added_makes_no_peer(tmp_path):
    site = pushed(
        tmp_path, files={"tenants/globex.yaml": "hosts: gpu[3-4]\n", "tenants/acme.yaml": "hosts: gpu[1-2]\n"}
    )
    for vrf, other in (("acme", "globex"), ("globex", "acme")):
        target = site.tenant(other).evpn.target
        site.configure("leaf1", "router bgp 65101", f"vrf {vrf}", f"route-target import evpn {target}")

    result, new = again(site, tmp_path)

    assert_untouched(result, "fail")
    assert "leak" in rules(result.report) and new.tenant("acme").partners == ()


@pytest.mark.slow
def test_a_prefix_that_someone_let_in_on_one_leaf_is_not_accepted(tmp_path):
    site = pushed(tmp_path)
    site.configure("leaf2", "ip prefix-list fabctl.acme.k8s.in4 seq 90 permit 10.0.0.0/8 le 32")

    result, new = again(site, tmp_path)

    assert new.network("acme", "k8s").accept == site.network("acme", "k8s").accept
    assert_untouched(result, "fail")


@pytest.mark.slow
def test_hosts_in_staging_stay_there_and_unsanitised(tmp_path):
    result, new = again(staged(tmp_path), tmp_path)

    assert_whole(result)
    assert [nic.label for nic in new.load().inventory.staged] == ["gpu2:eth0", "gpu4:eth0"]
    assert [release.lacking for release in new.load().lock.released.values()] == [list(lock.CHORES)] * 2


def test_what_others_wrote_stays_and_is_judged(tmp_path):
    """A session with a host, a relay, a port's MTU, and secondary subnets with a usual and an unusual gateway."""
    svi = "interface Vlan10 > ip address virtual 10.11.0.1/24 secondary; ip address virtual 10.12.0.9/24 secondary"
    both = [svi + "; ip helper-address 10.1.0.50", "interface Ethernet1 > mtu 9000"]
    session = "router bgp 65001 > vrf red > neighbor 10.1.0.9 remote-as 64999"
    source = adoption.snapshot(tmp_path, leaf1=[*both, session], leaf2=both)

    result, new = imported(source, tmp_path)

    assert (result.plan.changed, result.plan.refusals) == ([], [])
    assert [str(prefix) for prefix in new.tenant("red").networks[0].more_prefixes] == ["10.11.0.0/24"]
    assert adoption.quoted(result, "unmanaged") >= {
        "neighbor 10.1.0.9 remote-as 64999",
        "ip address virtual 10.12.0.9/24 secondary",
    }
    assert result.report.verdict != "pass"


def test_a_multihomed_host_is_one_nic(tmp_path):
    segment = "identifier 0000:0000:0000:0000:0007; route-target import 00:00:00:00:00:07"
    bond = [
        "interface Ethernet7 > channel-group 7 mode active",
        "interface Port-Channel7 > switchport access vlan 10; lacp system-id 0000.0000.0007",
        f"interface Port-Channel7 > evpn ethernet-segment > {segment}",
    ]

    result, new = imported(adoption.snapshot(tmp_path, leaf1=bond, leaf2=bond), tmp_path)

    assert_whole(result)
    assert [len(nic.carriers) for nic in new.load().inventory.cabling.nics() if nic.name == "bond0"] == [2]


def test_a_cumulus_fabric_keeps_its_session_and_its_multihomed_host(tmp_path):
    bond = """\
interface bond7 bond member swp7
interface bond7 bridge domain br_default access 10
interface bond7 evpn multihoming segment local-id 7
interface bond7 evpn multihoming segment mac-address 44:38:39:be:ef:aa
evpn multihoming enable on"""
    peer = "vrf red router bgp neighbor 10.1.0.9"
    texts = cumulus.configs()
    texts["leaf1"] += cumulus.commands(f"{bond}\n{peer} remote-as 64999\n{peer} type numbered")
    texts["leaf2"] += cumulus.commands(bond)
    for name, text in texts.items():
        Site(tmp_path / "snapshot").write(f"configs/{name}.cfg", text)

    result, new = imported(tmp_path / "snapshot", tmp_path)

    assert (result.plan.changed, result.plan.refusals) == ([], [])
    assert [len(nic.carriers) for nic in new.load().inventory.cabling.nics() if nic.name == "bond0"] == [2]
    assert "vrf red neighbor address=10.1.0.9" in new.read("tenants/red.yaml")
    assert result.report.verdict != "pass"


@pytest.mark.parametrize(("vlan", "owner", "host"), [(10, "red", "gpu1"), (30, "hub", "gpu1-bmc")])
def test_a_bmc_stays_in_the_vrf_that_has_it(tmp_path, vlan, owner, host):
    lines = [
        "interface Ethernet1 > description SERVER_gpu1_eth0",
        f"interface Ethernet8 > description SERVER_gpu1_bmc; switchport access vlan {vlan}",
        f"vlan {vlan} > name bmc",
    ]

    result, new = imported(adoption.snapshot(tmp_path, tenants=("red", "hub"), leaf1=lines), tmp_path)

    assert_whole(result)
    assert new.load().inventory.holders[f"{host}:bmc"] == owner
    assert new.load().inventory.holders["gpu1:eth0"] == "red"


def relocked(site):
    """Lose the lock and rebuild it. Returns the entries that differ, but for the IDs that are on no device."""
    old = lock.read(site.root)
    (site.root / lock.FILE).unlink()
    result = site.run("relock")
    assert result.exit_code == 0, result.output
    plan = fabric.plan(site.load(), None)
    assert (plan.changed, plan.refusals) == ([], []), plan.public_commands
    changed = {key for key, _ in old.held.items() ^ lock.read(site.root).held.items()}
    return {key for key in changed if (key.owner, key.name) != ("staging", "vrf") and key.kind != "sgt"}


@every_platform
def test_relock_rebuilds_the_lock_of_a_cloud(tmp_path, platform):
    site = pushed(tmp_path, platform)

    assert relocked(site) == set()
    assert lock.read(site.root).released == {}


@pytest.mark.slow
@every_platform
def test_relock_finds_further_prefixes_and_tells_gateways_apart(tmp_path, platform):
    site = grown(tmp_path, platform)
    site.write("cabling.csv", re.sub("02:00:00:00:00:0.", "", site.read("cabling.csv")))

    assert relocked(site) == set()


@pytest.mark.slow
def test_relock_does_not_stretch_a_grown_network_over_others(tmp_path):
    rails = "hosts: {}\nnetworks:\n  rails: {{nics: back, attach: routed, ipv4: /31}}\n"
    files = {"tenants/acme.yaml": rails.format("gpu1"), "tenants/globex.yaml": rails.format("gpu3")}
    site = pushed(tmp_path, files=files)
    site.write("tenants/acme.yaml", rails.format("gpu[1-2]"))
    site.push()

    # No device shows the length of the further prefix.
    assert {key.kind for key in relocked(site)} == {"prefix"}
    assert len(site.network("acme", "rails").subnets(4)) == 2


@pytest.mark.slow
def test_relock_guesses_no_address_that_dhcp_hands_out(tmp_path):
    site = staged(tmp_path)
    address = site.network("acme", "front").members[0].addresses
    old = site.read(lock.FILE)
    (site.root / lock.FILE).unlink()

    result = site.run("relock")

    assert (result.exit_code, (site.root / lock.FILE).exists()) == (1, False)
    assert "gpu1:eth0 in front of acme" in " ".join(result.output.split())
    pin = f'addresses: {{"gpu1:eth0": [{address[4]}, "{address[6]}"]}}'
    site.edit("tenants/acme.yaml", "dhcp_relay: boot", f"dhcp_relay: boot, {pin}")
    site.write(lock.FILE, old)
    assert relocked(site) == set()
    assert sorted(lock.read(site.root).released) == ["gpu2", "gpu4"]


@pytest.mark.slow
def test_relock_refuses_gateways_that_it_cannot_tell_apart(tmp_path):
    globex = GROWN["tenants/globex.yaml"].replace("[172.21.0.0/16]", "default")
    globex = globex.replace("announce: [api]", "announce: [front]")
    site = pushed(tmp_path, files=GROWN | {"tenants/globex.yaml": globex})
    tag, old = site.network("globex", "two").vlans["leaf1"], site.read(lock.FILE)
    (site.root / lock.FILE).unlink()

    result = site.run("relock")

    assert (result.exit_code, (site.root / lock.FILE).exists()) == (1, False)
    assert f"write `vlan: {tag}` under the right one" in " ".join(result.output.split())
    site.edit("tenants/globex.yaml", "two: {", f"two: {{vlan: {tag}, ")
    site.write(lock.FILE, old)
    assert relocked(site) == set()


@pytest.mark.slow
def test_relock_finds_the_route_target_of_an_empty_staging(tmp_path):
    site = cloud.site(tmp_path / "site", "eos")
    site.write("cabling.csv", site.read("cabling.csv").replace("rspine,Ethernet3", "spine1,Ethernet3"))
    site.edit("fabric.yaml", "  rspine: {role: spine, asn: 65200, router_id: 10.2.0.1}\n", "")
    site.push()

    assert_untouched(again(site, tmp_path)[0])
    assert relocked(site) == set()
