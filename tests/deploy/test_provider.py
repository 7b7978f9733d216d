"""BMCs are the provider's and stay up, and a released host is wiped in staging."""

import re
from dataclasses import replace

import pytest

import fabric
from fabric.intent import allocate, lock, staging
from fabric.model import facts as f
from tests.support import cloud
from tests.support.site import summary

ACME = "tenants/acme.yaml"


def pushed(folder, platform="eos"):
    site = cloud.site(folder, platform)
    site.push_once()
    return site


def up_ports(site):
    design = site.load()
    down = {
        (device.name, fact.interface)
        for device in cloud.devices_of(design)
        for fact in device.facts
        if isinstance(fact, f.Shutdown)
    }
    return {nic.label for nic in design.written.cabling.nics() if not down & set(nic.carriers)}


def staged(site):
    return [network.name for network in site.tenant("staging").networks]


@pytest.mark.slow
@pytest.mark.parametrize("platform", cloud.PLATFORMS)
def test_released_hosts_are_staged_until_another_tenant_gets_them(tmp_path, platform):
    site = pushed(tmp_path, platform)
    site.edit(ACME, "gpu[1-2]", "gpu1")
    site.push("acme")
    assert staged(site) == ["gpu2"]
    assert {label for label in up_ports(site) if label.startswith("gpu2")} == {"gpu2:eth0", "gpu2/bmc:bmc"}
    assert site.verify().verdict == "pass"

    site.edit("tenants/globex.yaml", "gpu[3-4]", "gpu[2-4]")
    assert staged(site) == ["gpu2"]
    site.push("globex")

    assert staged(site) == []
    assert site.verify().verdict == "pass"


@pytest.mark.slow
def test_a_host_that_another_file_has_dropped_is_not_staged_by_this_push(tmp_path):
    site = cloud.site(tmp_path, "eos")
    for file in (ACME, "tenants/globex.yaml"):
        site.write(file, site.read(file).partition("peers:")[0])
    site.push()
    site.edit(ACME, "gpu[1-2]", "gpu1")
    site.edit("tenants/globex.yaml", "gpu[3-4]", "gpu3")

    site.push("acme")

    assert staged(site) == ["gpu2"]
    assert "gpu4:rdma0" in up_ports(site)


@pytest.mark.slow
def test_hosts_in_staging_must_not_reach_each_other(tmp_path):
    site = pushed(tmp_path)
    site.edit(ACME, "gpu[1-2]", "gpu1")
    site.edit("tenants/globex.yaml", "gpu[3-4]", "gpu3")
    site.push("acme", "globex")
    design = site.load()

    def widened(_, fact):
        own = isinstance(fact, f.AclRule) and ".staging." in fact.name and fact.destination == fact.widest.source
        if own and fact.permit:
            return [
                replace(
                    fact,
                    widest=fact.widest._replace(
                        destination=design.inventory.settings.pools.addresses(fact.widest.family)
                    ),
                )
            ]
        return [fact]

    assert ("policy", "staging", "staging", "ipv4") in summary(cloud.judged(design, cloud.devices_of(design), widened))


@pytest.mark.slow
def test_staging_is_left_by_a_port_that_leaves_the_cabling_and_finished_by_the_same_push(tmp_path):
    site = pushed(tmp_path)
    site.edit(ACME, "gpu[1-2]", "gpu1")
    plan = site.plan("acme")
    killed = allocate.again(plan.design.written, plan.locks()[0])
    assert staging.is_concerned(killed, ["acme"])
    assert fabric.push(plan).ok
    site.write("cabling.csv", re.sub("gpu2,.*\n", "", site.read("cabling.csv")))

    assert f.Shutdown("Ethernet2") in site.plan("staging").stages[0]["leaf2"].after.facts


def test_behind_access_switches_the_provider_has_its_gateways_on_the_nearest_leaf(tmp_path):
    site = cloud.site(tmp_path, "eos")
    for number, above in ((1, "leaf1"), (2, "tor1"), (3, "tor2")):
        site.append("fabric.yaml", f"  tor{number}: {{role: access, asn: 6530{number}, router_id: 10.9.0.{number}}}\n")
        site.append("cabling.csv", f"{above},Ethernet25,uplink,tor{number},Ethernet30,\n")
    site.write("cabling.csv", re.sub("bmc,leaf.", "bmc,tor2", site.read("cabling.csv")))
    site.append("cabling.csv", "spare,eth0,front,tor1,Ethernet1,\n")
    lock.write(site.root, lock.Lock({}, released={"spare": lock.Release(("acme",), ports=("tor1 Ethernet1",))}))

    assert list(site.network("provider", "bmc").devices) == ["leaf1", "tor1", "tor2"]
    assert list(site.network("staging", "spare").devices) == ["leaf1", "tor1"]


def test_a_quarantine_leaves_the_bmc_up(tmp_path):
    site = pushed(tmp_path)

    assert site.run("quarantine", "gpu1", "--reason", "a test", "--yes").exit_code == 0

    assert {label for label in up_ports(site) if label.startswith("gpu1")} == {"gpu1/bmc:bmc"}


@pytest.mark.slow
def test_the_upgrade_moves_bmcs_to_the_provider_and_nothing_else(tmp_path):
    site = cloud.site(tmp_path, "eos")
    site.write("provider.yaml", "roles: []\n")
    site.push()
    held = site.load().stored.held
    (site.root / "provider.yaml").unlink()
    assert ("leak", "provider", "acme", "ipv4") in summary(site.verify())

    site.push()

    kept = {key: value for key, value in held.items() if "bmc" not in key.name and key.kind != "port"}
    assert kept.items() <= site.load().stored.held.items()
    assert (site.verify().verdict, site.load().stored.released) == ("pass", {})


def test_a_tenant_keeps_the_bmcs_for_which_it_names_a_network(tmp_path):
    site = cloud.site(tmp_path, "eos")
    site.edit(ACME, "networks:\n", "networks:\n  bmc: {}\n")

    assert [member.nic.host for member in site.network("acme", "bmc").members] == ["gpu1", "gpu2"]
    assert [member.nic.host for member in site.network("provider", "bmc").members] == ["gpu3/bmc", "gpu4/bmc"]
