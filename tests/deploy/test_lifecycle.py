"""A tenant's life: hosts that are released, sanitised and put in quarantine, its removal, and IDs that others use."""

import shutil

import pytest

import fabric
from fabric.compiler import marks
from fabric.intent import lock
from fabric.model.ip import Ip
from fabric.platforms.common.twin import TwinDriver
from tests.support.intents import random_site
from tests.support.site import ROOT, Site, less_stamps, rules, summary

DONE = ("--memory", "--firmware", "--drives")
BOTH = ("--tenant", "acme", "--tenant", "globex")
GUID, GPU = "0x02fabc0000000041", str(0x02FABC3000000040)


def is_connected(site):
    """Whether gpu04 is, on each plane."""
    configs = site.configs()
    return "interface Ethernet5\n   shutdown" not in configs["leaf1"], GUID in configs["sm1"], GPU in configs["nvl1"]


def release(site):
    site.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    assert site.run("push", "--tenant", "acme").exit_code == 0


@pytest.mark.slow
def test_a_host_that_moves_stays_parked_until_all_of_its_sanitising_is_recorded(cloud):
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[04-07]")
    early = cloud.run("sanitised", "gpu04", *DONE)
    assert (early.exit_code, "acme still has it" in early.stderr) == (2, True)

    held = cloud.run("push", *BOTH)
    assert (held.exit_code, "HELD  globex did not get gpu04" in held.stdout) == (1, True)
    assert "acme: ports of gpu04, now parked" in held.stdout
    assert (is_connected(cloud), summary(cloud.verify())) == ((False,) * 3, {("missing", "globex", None, None)})
    assert "waits for firmware" in cloud.run("sanitised", "gpu04", "--memory", "--drives").stdout
    assert (cloud.run("push", "--all").exit_code, is_connected(cloud)) == (1, (False,) * 3)

    cloud.run("sanitised", "gpu04", "--firmware", "--note", "ticket 7")
    assert lock.read(cloud.root).released["gpu04"].sanitised["firmware"].text == "ticket 7"
    assert cloud.run("push", "--tenant", "globex").exit_code == 0
    assert (is_connected(cloud), cloud.verify().findings, lock.read(cloud.root).released) == ((True,) * 3, [], {})


def test_a_record_serves_one_move(cloud):
    release(cloud)
    cloud.run("sanitised", "gpu04", *DONE)
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[04-07]")
    assert cloud.run("push", "--tenant", "globex").exit_code == 0
    cloud.edit("tenants/globex.yaml", "gpu[04-07]", "gpu[05-07]")
    cloud.edit("tenants/acme.yaml", "gpu[01-03]", "gpu[01-04]")

    assert fabric.plan(cloud.load()).withheld == ["gpu04"]


@pytest.mark.slow
def test_a_host_goes_back_to_its_tenant_with_no_record_and_that_spoils_one(cloud):
    release(cloud)
    cloud.run("sanitised", "gpu04", *DONE)
    cloud.edit("tenants/acme.yaml", "gpu[01-03]", "gpu[01-04]")
    assert cloud.run("push", "--tenant", "acme").exit_code == 0
    release(cloud)

    assert "waits for memory, firmware, drives" in cloud.run("sanitised").stdout
    cloud.edit("tenants/acme.yaml", "gpu[01-03]", "gpu[01-04]")
    assert cloud.load().unsanitised == {}


@pytest.mark.slow
@pytest.mark.parametrize("released", [False, True])
def test_a_new_name_is_no_way_around_sanitising(cloud, released):
    release(cloud) if released else cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    cloud.edit("cabling.csv", "gpu04,", "new1,")
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[05-07],new1")

    assert (cloud.run("push", *BOTH).exit_code, is_connected(cloud)) == (1, (False,) * 3)
    assert cloud.run("sanitised", "new1", *DONE).exit_code == 0
    assert (cloud.run("push", "--tenant", "globex").exit_code, is_connected(cloud)) == (0, (True,) * 3)


@pytest.fixture
def server(tmp_path):
    site = Site(tmp_path)
    site.write("fabric.yaml", "driver: twin\nposture: enterprise\ndevices:\n  hgx: {platform: gpu-host, gpus: 8}\n")
    site.write("cabling.csv", "host,nic,role,device,port\n")
    return site


PART = "gpus: {{hgx: '{}'}}\n".format


def test_a_server_that_was_shared_goes_whole_to_no_one_without_a_record(server):
    server.write("tenants/a.yaml", PART("0-3"))
    server.write("tenants/b.yaml", PART("4-7"))
    server.push()
    (server.root / "tenants/b.yaml").unlink()
    server.push("b")
    server.write("tenants/c.yaml", PART("4-7"))
    assert server.load().unsanitised == {}

    (server.root / "tenants/c.yaml").unlink()
    server.write("tenants/a.yaml", "hosts: hgx\n")
    assert server.load().unsanitised["hgx"].users == ["a", "b (removed)"]
    assert [server.run(*x).exit_code for x in (("push", "--all"), ("sanitised", "hgx", *DONE))] == [1, 0]


def test_a_tenant_keeps_a_part_of_its_own_server_and_no_other_joins_it_without_a_record(server):
    server.write("tenants/a.yaml", "hosts: hgx\n")
    server.push()
    server.write("tenants/a.yaml", PART("0-3"))
    assert server.run("push", "--all").exit_code == 0
    server.write("tenants/b.yaml", PART("4-7"))

    assert "b cannot have a part of hgx: a had it whole" in server.run("push", "--all").stdout
    assert (server.run("push", "--tenant", "a").exit_code, server.verify("a").verdict) == (0, "pass")
    server.run("sanitised", "hgx", *DONE, "--powered-off")
    assert (server.run("push", "--all").exit_code, lock.read(server.root).released) == (0, {})


@pytest.mark.slow
def test_a_later_tenant_of_the_same_name_is_another(cloud):
    (cloud.root / "tenants/acme.yaml").unlink()
    cloud.push("acme")
    cloud.write("tenants/acme.yaml", "hosts: gpu04\n")

    for _ in range(2):
        assert (cloud.run("push", "--tenant", "acme").exit_code, is_connected(cloud)) == (1, (False,) * 3)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("sanitised", "gpu4", "--memory"), "did you mean 'gpu04'"),
        (("sanitised", "gpu10", "--memory"), "no tenant has had it"),
        (("sanitised", "gpu04"), "what was done"),
        (("quarantine", "gpu[4"), "do not pair up"),
        (("quarantine", "--lift", "gpu04"), "not in quarantine"),
        (("push", "--all", "--remove"), "--remove goes with --tenant"),
    ],
)
def test_bad_input(demo, words, cause):
    locked = demo.read(lock.FILE)

    result = demo.run(*words)

    assert (result.exit_code, cause in result.stderr, demo.read(lock.FILE)) == (2, True, locked)


def test_a_deleted_file_removes_nothing_until_that_is_asked_for(cloud):
    before = cloud.configs()
    assert "none is named" in cloud.run("push", "--tenant", "acme", "--remove").stdout
    (cloud.root / "tenants/acme.yaml").unlink()

    assert [cloud.run("push", *flags).exit_code for flags in (["--all"], ["--tenant", "acme"])] == [1, 1]
    assert cloud.configs() == before
    result = cloud.run("push", "--tenant", "acme", "--remove")
    assert (result.exit_code, "Nothing of acme is left on any of 7 twins" in result.stdout) == (0, True)
    assert not any("acme" in config for config in cloud.configs().values())


@pytest.mark.slow
@pytest.mark.parametrize("line", ["ntp server vrf acme 192.0.2.1", "vxlan vlan 900 vni 10001", None])
def test_a_removal_that_is_not_proved_keeps_the_ids(cloud, line):
    whole = cloud.configs()["spine1"]
    if line:
        cloud.configure("spine1", *["vlan 900", "interface Vxlan1"] * ("vxlan" in line), line)
    else:
        cloud.write(".fabctl/twins/spine1.cfg", whole[:200])
    (cloud.root / "tenants/acme.yaml").unlink()

    result = cloud.run("push", "--tenant", "acme", "--remove")

    assert (result.exit_code, "NOT CLEAR" in result.stdout) == (1, True)
    assert (line or "spine1 could not be read") in result.stdout
    assert (is_connected(cloud), cloud.load().departed) == ((False,) * 3, {"acme"})
    cloud.write(".fabctl/twins/spine1.cfg", whole)
    assert (cloud.run("push", "--tenant", "acme", "--remove").exit_code, cloud.load().departed) == (0, set())


@pytest.mark.slow
def test_quarantine_cuts_one_host_off_and_nothing_else_until_it_is_lifted(cloud):
    before, locked = cloud.switch_configs(), cloud.read(lock.FILE)
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[02-04]")
    cloud.edit(".fabctl/twins/leaf1.cfg", "hostname leaf1", "hostname leaf1\nteleport enable")

    assert cloud.run("quarantine", "gpu04", "--reason", "scanning").exit_code == 0

    assert is_connected(cloud) == (False,) * 3
    cloud.edit("tenants/acme.yaml", "gpu[02-04]", "gpu[01-04]")
    cloud.edit(".fabctl/twins/leaf1.cfg", "\nteleport enable", "")
    assert (cloud.verify().verdict, summary(cloud.verify(), "warning")) == (
        "pass",
        {("quarantine", "acme", None, None)},
    )
    assert (cloud.plan().changed, "scanning" in cloud.run("quarantine").stdout) == ([], True)
    assert cloud.run("addresses").exit_code == 0
    cloud.configure("leaf1", "interface Ethernet5", "switchport access vlan 100", "no shutdown")
    assert "leak" in rules(cloud.verify())

    assert cloud.run("quarantine", "--lift", "gpu04").exit_code == 0
    assert (cloud.switch_configs(), cloud.verify().findings) == (before, [])
    assert less_stamps(lock.read(cloud.root)) == less_stamps(lock.parse(locked))


UNPUSHED = {
    "another port": ("cabling.csv", "leaf1,Ethernet5", "leaf1,Ethernet30"),
    "another GUID": ("cabling.csv", GUID, "0x02fabc00000000ee"),
    "a broken file": ("tenants/globex.yaml", "hosts:", "hots:"),
}


@pytest.mark.parametrize("edit", UNPUSHED)
def test_quarantine_cuts_off_what_was_pushed_whatever_the_files_say_now(cloud, edit):
    file, old, new = UNPUSHED[edit]
    cloud.edit(file, old, new)

    result = cloud.run("quarantine", "gpu04")

    cloud.edit(file, new, old)
    assert (result.exit_code, is_connected(cloud), summary(cloud.verify())) == (0, (False,) * 3, set())


def test_quarantine_of_a_host_that_has_left_the_files(cloud):
    rows = cloud.read("cabling.csv").splitlines(keepends=True)
    cloud.write("cabling.csv", "".join(row for row in rows if not row.startswith("gpu04,")))
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")

    assert (cloud.run("quarantine", "gpu04").exit_code, is_connected(cloud)) == (0, (False,) * 3)


@pytest.mark.slow
def test_a_new_name_is_no_way_out_of_quarantine(cloud):
    cloud.run("quarantine", "gpu04")
    cloud.edit("cabling.csv", "gpu04,", "new1,")
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03],new1")

    assert (cloud.run("push", "--all").exit_code, is_connected(cloud)) == (0, (False,) * 3)
    assert (cloud.run("quarantine", "--lift", "new1").exit_code, is_connected(cloud)) == (0, (True,) * 3)


def test_quarantine_cuts_what_it_can_and_says_what_it_could_not(cloud, monkeypatch):
    commit = TwinDriver.commit_config
    with monkeypatch.context() as patch:
        patch.setattr(TwinDriver, "commit_config", lambda x, **y: 1 / 0 if x.hostname == "sm1" else commit(x, **y))
        result = cloud.run("quarantine", "gpu04")

    assert (result.exit_code, result.stdout[:11], is_connected(cloud)) == (1, "NOT CUT OFF", (False, True, False))
    assert "can deliver RDMA traffic to acme" in result.stdout
    assert "Finish it with `fabctl quarantine gpu04`" in cloud.run("validate").stderr
    assert (cloud.run("quarantine", "gpu04").exit_code, is_connected(cloud)) == (0, (False,) * 3)
    assert cloud.run("validate").stderr == ""


def test_quarantine_is_not_claimed_where_every_port_is_a_full_member(cloud):
    cloud.edit(".fabctl/twins/sm1.cfg", "ALL=limited", "ALL=full")

    assert cloud.run("quarantine", "gpu04").stdout.startswith("NOT CUT OFF")


@pytest.mark.slow
def test_a_tenant_may_lose_its_way_out_while_others_keep_theirs(cloud):
    cloud.write("tenants/new.yaml", "hosts: gpu10\n")
    cloud.push("new")
    for name in ("acme", "globex", "new"):
        network = next(x for x in cloud.tenant(name).networks if not x.routed and x.has_gateway)
        outside = Ip(4, network.prefixes[4].last - 1)
        cloud.configure(network.devices[0], f"ip route vrf {name} 0.0.0.0/0 {outside}")
    assert {x[1] for x in summary(cloud.verify()) if x[0] == "external"} >= {"acme", "globex", "new"}

    assert cloud.run("push", "--tenant", "new").exit_code == 0


def goes_into_quarantine_and_back(site, host):
    site.push_once()
    before = {name: device.facts.keys() - marks.stamps(device.facts) for name, device in site.plan().devices.items()}

    result = site.run("quarantine", host)

    assert result.exit_code == 0, result.output
    assert (summary(site.verify()), site.plan().changed) == (set(), [])
    assert site.run("quarantine", "--lift", host).exit_code == 0
    after = site.plan().devices
    assert all(after[name].facts.keys() >= facts for name, facts in before.items())
    assert summary(site.verify()) == set()


@pytest.mark.parametrize("platform", ["eos", "linux", "nvue", "nxos"])
@pytest.mark.slow
def test_quarantine_on_each_platform_with_groups(platform, tmp_path):
    _, site, *_ = random_site(2, tmp_path, platform)
    host, *others = site.load().inventory.owners["m"].spec.hosts
    site.write("tenants/m.yaml", f"hosts: {[host, *others]}\ngroups: {{one: {host}}}\n")

    goes_into_quarantine_and_back(site, host)


@pytest.mark.parametrize(("name", "host"), [("nvl72", "r1t02"), ("hgx", "hgx1"), ("enterprise", None)])
@pytest.mark.slow
def test_quarantine_of_a_tray_a_shared_server_and_a_service(name, host, tmp_path):
    site = Site(shutil.copytree(ROOT / "inventories" / name, tmp_path / name, ignore=shutil.ignore_patterns(".fabctl")))

    goes_into_quarantine_and_back(site, host or site.load().inventory.owners["datalake"].spec.hosts[0])


@pytest.mark.slow
def test_allocation_goes_around_every_id_that_a_device_uses(cloud):
    cloud.write("tenants/new.yaml", "hosts: gpu10\n")
    first = cloud.tenant("new")
    vlan = next(iter(first.networks[0].vlans.values()))
    theirs = ["router bgp 65103", "vrf other", f"rd 10.1.0.3:{first.evpn.distinguisher}"]
    theirs += [f"route-target export evpn 65000:{first.evpn.vni + n}" for n in (0, 1)]
    cloud.configure("leaf3", "vlan 900", "interface Vxlan1", f"vxlan vlan 900 vni {first.evpn.vni}", "exit", *theirs)
    cloud.configure("leaf1", f"vlan {vlan}")
    cloud.append(".fabctl/twins/sm1.cfg", f"theirs={first.pkey:#x} : 0x0000000000000099=full ;\n")
    cloud.edit(".fabctl/twins/nvl1.cfg", '"32766"', f'"{first.partition}"')

    cloud.push("new")

    now = cloud.tenant("new")
    assert not {first.evpn.target, f"65000:{first.evpn.vni + 1}"} & {now.evpn.target, now.networks[0].evpn.target}
    assert (now.evpn.vni, now.evpn.distinguisher) > (first.evpn.vni, first.evpn.distinguisher)
    assert (now.pkey, now.partition) == (first.pkey + 1, first.partition + 1)
    assert vlan not in [number for network in now.networks for number in network.vlans.values()]
    assert (f"vlan {vlan}\n" in cloud.configs()["leaf1"], cloud.plan().changed) == (True, [])


def test_allocation_goes_around_a_vlan_that_only_a_port_names(cloud):
    cloud.write("tenants/new.yaml", "hosts: gpu10\n")
    device, vlan = next(iter(cloud.tenant("new").networks[0].vlans.items()))
    cloud.configure(device, "interface Ethernet40", f"switchport access vlan {vlan}", f"no vlan {vlan}")

    cloud.push("new")

    assert cloud.tenant("new").networks[0].vlans[device] != vlan


@pytest.mark.slow
def test_devices_that_have_just_what_would_be_allocated_are_taken_over(enterprise):
    locked = lock.read(enterprise.root)
    (enterprise.root / lock.FILE).unlink()
    for name, config in enterprise.switch_configs().items():
        enterprise.write(f".fabctl/twins/{name}.cfg", config)

    assert (enterprise.push().status, lock.read(enterprise.root)) == ("unchanged", less_stamps(locked))
