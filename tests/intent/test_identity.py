"""Records and quarantines follow the machine while names, cables and adapters change."""

import pytest

from fabric.intent.adapters import Hca
from fabric.intent.cabling import Cabling
from fabric.intent.identity import LockedHost, resolve
from fabric.intent.lock import CHORES
from tests.support.site import Site

DONE = [f"--{chore}" for chore in CHORES]


@pytest.fixture
def site(tmp_path):
    """No GUIDs. hN is on EthernetN."""
    site = Site(tmp_path)
    site.write("fabric.yaml", "driver: twin\nplatform: eos\ndevices:\n  leaf1: {asn: 65101, router_id: 10.1.0.1}\n")
    cable(site, h1=1, h2=2, h3=3, h4=4)
    give(site, "h1, h2", "h3, h4")
    site.push_once()
    return site


def cable(site, **ports):
    rows = (f"{host},eth0,frontend,leaf1,Ethernet{port}\n" for host, port in ports.items())
    site.write("cabling.csv", "host,nic,role,device,port\n" + "".join(rows))


def give(site, a, b):
    site.write("tenants/a.yaml", f"hosts: [{a}]\n")
    site.write("tenants/b.yaml", f"hosts: [{b}]\n")


def push(site, *flags):
    return site.run("push", *flags or ["--all"]).exit_code


def drop(site, host):
    rows = site.read("cabling.csv").splitlines(keepends=True)
    site.write("cabling.csv", "".join(row for row in rows if not row.startswith(f"{host},")))


@pytest.mark.parametrize("after", [{"h3": 1}, {"h1": 3}], ids=["its port", "its name"])
def test_a_host_inherits_no_record_from_a_retired_one(site, after):
    (name,) = after
    give(site, "h2", "h3, h4")
    push(site)
    site.run("sanitised", "h1", *DONE)
    cable(site, h2=2, h4=4, **after)
    give(site, "h2", f"{name}, h4")

    for _ in range(2):
        assert (site.load().unsanitised, name in site.load().lock.quarantined, push(site)) == ({}, False, 0)
    give(site, f"h2, {name}", "h4")
    assert site.load().unsanitised[name].users == ["b"]


def test_hosts_that_swap_names_are_kept_from_both_tenants_until_they_are_sanitised(site):
    cable(site, h1=3, h2=2, h3=1, h4=4)

    users = {host: release.users for host, release in site.load().unsanitised.items()}
    assert users == {"h1": ["a", "b"], "h3": ["a", "b"]}
    assert [push(site), push(site), site.run("sanitised", "h1", *DONE).exit_code, push(site)] == [1, 1, 0, 1]
    assert list(site.load().unsanitised) == ["h3"]
    assert [site.run("sanitised", "h3", *DONE).exit_code, push(site), site.load().stored.released] == [0, 0, {}]


@pytest.mark.parametrize("state", ["released", "quarantined"])
@pytest.mark.parametrize("after", [{"h3": 1}, {"h1": 9, "h3": 1}, {"h1": 3, "h3": 1}])
def test_a_host_that_is_kept_back_does_not_get_out_under_another_name(site, state, after):
    if state == "quarantined":
        site.run("quarantine", "h1")
    give(site, "h2", "h3, h4")
    push(site)
    cable(site, h2=2, h4=4, **after)

    for _ in range(2):
        push(site)
        assert "shutdown" in site.configs()["leaf1"].partition("interface Ethernet1\n")[2].partition("!")[0]
        assert ("h3" in site.load().lock.quarantined) == (state == "quarantined")


def test_hosts_change_places_with_no_record_by_way_of_free_ports(site):
    for ports in ({"h1": 11, "h3": 13}, {"h1": 3, "h3": 1}):
        cable(site, h2=2, h4=4, **ports)

        assert push(site) == 0


def test_a_slip_in_the_cabling_can_be_taken_back_after_another_tenant_has_pushed(site):
    site.write("tenants/c.yaml", "hosts: h5\n")
    cable(site, h1=3, h2=2, h3=1, h4=4, h5=5)
    push(site, "--tenant", "c")
    assert "vrf instance c" in site.configs()["leaf1"]
    cable(site, h1=1, h2=2, h3=3, h4=4, h5=5)

    assert site.load().unsanitised == {}


@pytest.mark.slow
@pytest.mark.parametrize("start", ["0x02fabc00000000", "0x02fabc30000000"], ids=["an adapter", "a GPU"])
def test_one_part_that_goes_into_another_tenants_host_needs_a_record(cloud, start):
    text = cloud.read("cabling.csv")
    cloud.write("cabling.csv", text.replace(f"{start}41", f"{start}ff").replace(f"{start}51", f"{start}41"))

    assert {host: release.users for host, release in cloud.load().unsanitised.items()} == {"gpu05": ["acme", "globex"]}
    assert [push(cloud), cloud.run("sanitised", "gpu05", *DONE).exit_code, push(cloud)] == [1, 0, 0]


def test_a_name_that_is_used_again_brings_no_record_along(cloud):
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    push(cloud)
    cloud.run("sanitised", "gpu04", *DONE)
    drop(cloud, "gpu04")
    cloud.edit("cabling.csv", "gpu05,", "gpu04,")
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[06-07]")
    cloud.edit("tenants/initech.yaml", "gpu[08-09]", "gpu[04,08-09]")

    assert cloud.load().unsanitised["gpu04"].users == ["globex"]


def test_a_host_is_followed_through_recabling_and_then_renaming(site):
    site.run("quarantine", "h1")
    give(site, "h2", "h3, h4")
    cable(site, h1=9, h2=2, h3=3, h4=4)
    push(site)
    cable(site, new=9, h2=2, h3=3, h4=4)
    give(site, "h2", "h3, h4, new")

    assert (list(site.load().unsanitised), list(site.load().lock.quarantined)) == (["new"], ["new"])


def test_a_host_that_is_recabled_as_it_moves_needs_both_tenants_named(site):
    cable(site, h1=9, h2=2, h3=3, h4=4)
    give(site, "h2", "h1, h3, h4")
    site.run("sanitised", "h1", *DONE, "--powered-off")

    assert "Moving h1 from a to b changes both" in site.run("push", "--tenant", "b").stdout
    assert push(site) == 0


@pytest.mark.slow
def test_tenants_may_push_swapped_names_one_at_a_time(cloud):
    text = cloud.read("cabling.csv")
    cloud.write("cabling.csv", text.replace("gpu04,", "*").replace("gpu05,", "gpu04,").replace("*", "gpu05,"))
    assert sorted(cloud.load().unsanitised) == ["gpu04", "gpu05"]
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03,05]")
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[04,06-07]")

    assert [push(cloud, "--tenant", "acme"), push(cloud, "--tenant", "globex"), push(cloud)] == [0, 0, 0]


def test_machines_that_change_slots_are_known_by_their_guids(cloud):
    text = cloud.read("cabling.csv")
    for start in ("0x02fabc00000000", "0x02fabc30000000"):
        text = text.replace(f"{start}4", "*").replace(f"{start}5", f"{start}4").replace("*", f"{start}5")
    cloud.write("cabling.csv", text)

    assert sorted(cloud.load().unsanitised) == ["gpu04", "gpu05"]
    assert cloud.run("quarantine", "gpu04").exit_code == 0
    assert "0x02fabc0000000051" not in cloud.configs()["sm1"]


@pytest.mark.parametrize(("guids", "hosts"), [((1, 12, 13, 14), []), ((1, 2, 13, 14), ["new"]), ((1,), ["new"])])
def test_a_spare_adapter_does_not_make_a_host_another(guids, hosts):
    cabling = Cabling({"new": []}, {"new": [Hca("new", f"ib{x}", "ib", "ib", x, "", 1, 1) for x in guids]})
    old = LockedHost("old", tuple(f"ib {guid:#018x}" for guid in range(1, 5)))

    assert resolve(cabling, [], [old]) == {old: hosts}


def test_a_host_that_a_push_has_parked_can_be_recorded(site):
    (site.root / "tenants/a.yaml").unlink()
    site.push("a")
    give(site, "h1", "h3, h4")

    assert [push(site), site.run("sanitised", "h1", *DONE).exit_code, push(site)] == [1, 0, 0]
