"""Plans and pushes on twins."""

import contextlib
import fcntl
import json

import pytest

import fabric
from fabric.compiler import marks
from fabric.intent import lock
from fabric.model import facts as f
from tests.support.site import rules, run, unmarked


def commands(plan, stage, device):
    lines = unmarked("\n".join(plan.stages[stage][device].commands) + "\n").splitlines()
    return [line.strip() for line in lines if line.strip() != "exit"]


def refusal(site, *tenants):
    plan, before, stored = site.plan(*tenants), site.configs(), lock.read(site.root)
    outcome = fabric.push(plan)
    assert outcome.status == "refused"
    assert (site.configs(), lock.read(site.root)) == (before, stored)
    return " ".join(f"{each.cause} {each.remedy}" for each in outcome.reasons)


def test_the_demo_runs_exactly_as_typed(demo, monkeypatch):
    monkeypatch.chdir(demo.root)
    held = lock.read(demo.root).held
    assert {finding.sender for finding in demo.verify().findings} == {"acme"}

    assert run("push", "--tenant", "acme").exit_code == 0
    result = run("verify")

    assert (result.exit_code, result.stdout[:4]) == (0, "PASS")
    assert "twins" in result.stdout
    assert lock.read(demo.root).held == held


@pytest.mark.slow
def test_a_plan_writes_nothing_and_calls_new_ids_provisional(fresh_enterprise):
    before = fresh_enterprise.configs()

    result = fresh_enterprise.run("plan")

    assert "provisional" in result.stdout
    assert "research -> datalake (ipv4, ipv6)" in result.stdout
    assert fresh_enterprise.configs() == before
    assert not (fresh_enterprise.root / "allocations.lock").exists()


def test_growing_by_one_host_sends_only_its_ports(cloud):
    cloud.write("tenants/initech.yaml", "hosts: gpu[08-09]\n")
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[05-07,10]")

    plan = cloud.plan("globex")

    assert plan.changed == ["leaf1", "sm1", "nvl1"]
    assert not plan.stages[0]
    sent = unmarked("\n".join(plan.stages[1]["leaf1"].commands) + "\n").splitlines()
    sections = [line for line in sent if not line.startswith(" ")]
    assert sections == [f"interface Ethernet{n}" for n in (13, 14, 15, 16)]


@pytest.mark.slow
def test_a_move_needs_both_names_and_parks_the_host_between_the_stages(cloud):
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[04-07]")
    for one in ("acme", "globex"):
        assert "--tenant acme --tenant globex" in refusal(cloud, one)

    plan = cloud.plan("acme", "globex")

    between = plan.stages[0]["leaf1"].after.facts
    assert all(f.Shutdown(f"Ethernet{n}") in between for n in (5, 6, 7, 8))
    assert commands(plan, 0, "leaf1")[:3] == ["interface Ethernet5", "shutdown", "switchport access vlan 99"]
    assert plan.losses == ["acme: ports of gpu04, moved to globex"]
    assert fabric.push(plan).ok
    assert cloud.verify().verdict == "pass"


@pytest.mark.slow
def test_a_new_vrf_name_brings_the_addresses_back(cloud):
    cloud.append("tenants/acme.yaml", "vrf: customer-17\n")

    cloud.push("acme")

    assert cloud.verify().verdict == "pass"
    assert "vrf instance acme" not in cloud.configs()["leaf1"]


@pytest.mark.slow
def test_a_lane_is_added_and_removed_without_parking_its_hosts(cloud):
    before = cloud.configs()
    lane = "  nfs: {nics: frontend, kind: storage}\n"
    cloud.append("tenants/acme.yaml", lane)
    assert not cloud.plan("acme").stages[0]
    cloud.push("acme")

    cloud.edit("tenants/acme.yaml", lane, "")
    plan = cloud.plan("acme")

    assert "shutdown" not in commands(plan, 0, "leaf1")
    assert fabric.push(plan).ok
    assert cloud.configs() == before


def test_a_push_leaves_other_tenants_edits_and_drift_alone(demo):
    demo.edit("tenants/globex.yaml", "10.20.0.0/24", "10.21.0.0/24")
    demo.configure("leaf2", "ipv6 route vrf initech fd00:20::/64 egress-vrf globex fd00:20::2")
    before, held = demo.configs(), lock.read(demo.root).held

    assert demo.run("push", "--tenant", "acme").exit_code == 0

    for name, config in demo.configs().items():
        lost = set(before[name].splitlines()) - set(config.splitlines())
        assert lost <= {"   shutdown", "   switchport access vlan 99"}
    assert lock.read(demo.root).held == held
    assert "leak" in rules(demo.verify())


@pytest.mark.slow
def test_a_push_keeps_what_belongs_to_the_underlay(demo):
    own = ["description rack 7", "mtu 9214", "spanning-tree portfast", "priority-flow-control on"]
    demo.configure("leaf1", "interface Ethernet2", *own)
    before = demo.configs()

    demo.push("acme")
    assert all(line in demo.configs()["leaf1"] for line in own)
    (demo.root / "tenants/acme.yaml").unlink()
    demo.push("acme")

    assert demo.configs() == before


DRIFT = {
    "a static route": ["ip route vrf acme 10.20.0.0/24 egress-vrf globex 10.20.0.2"],
    "an import": ["router bgp 65101", "vrf acme", "route-target import evpn 65000:10003"],
    "an import with no table": ["router bgp 65101", "vrf acme", "route-target import 65000:10003"],
    "a lost export": ["router bgp 65101", "vlan 100", "no route-target export 65000:10001"],
    "a session": [
        "router bgp 65101",
        "vrf acme",
        "neighbor 10.128.0.1 remote-as 1",
        "address-family ipv4",
        "neighbor 10.128.0.1 activate",
    ],
    "a filtered redistribution": ["router bgp 65101", "vrf acme", "redistribute connected route-map X"],
    "a local leak": ["router general", "vrf acme", "leak routes source-vrf globex subscribe-policy X"],
    "a trunk": ["interface Ethernet1", "switchport mode trunk", "switchport trunk group X"],
    "a shut port": ["interface Ethernet1", "shutdown"],
    "a port in another VRF": ["interface Ethernet2", "vrf globex", "ip address 10.9.0.0/31"],
    "a port out of its VRF": ["interface Ethernet2", "no vrf", "ip address 10.9.0.0/31"],
    "a routed port that switches": ["interface Ethernet2", "switchport"],
    "a gateway in another VRF": ["interface Vlan100", "vrf globex", "ip address virtual 10.9.0.1/24"],
    "a second address": ["interface Vlan100", "ipv6 address virtual fd00:9::1/64"],
    "an ACL": ["interface Vlan100", "ip access-group X in"],
    "a subinterface": ["interface Ethernet2.5", "encapsulation dot1q vlan 5", "vrf globex", "ipv6 enable"],
    "a loopback": ["interface Loopback9", "vrf acme", "ip address 10.9.9.9/32"],
    "another VNI": ["interface Vxlan1", "vxlan vlan 100 vni 777"],
    "a flood list": ["interface Vxlan1", "vxlan vlan 100 flood vtep 198.18.0.4 198.18.0.5"],
    "a suspended VLAN": ["vlan 100", "state suspend"],
    "a lost VRF": ["no vrf instance acme"],
}


@pytest.mark.parametrize("name", DRIFT)
@pytest.mark.slow
def test_a_push_mends_drift(cloud, name):
    before = cloud.plan("acme").devices["leaf1"].facts.keys()
    cloud.configure("leaf1", *DRIFT[name])
    assert cloud.verify("acme").verdict == "fail"

    outcome = cloud.push("acme")

    changed = next(device for device in outcome.devices if device.name == "leaf1").facts.keys() ^ before
    assert changed == marks.stamps(changed).keys()


def test_a_push_that_would_open_a_path_is_refused(demo):
    demo.configure(
        "leaf2", "router bgp 65102", "vrf globex", f"route-target import evpn {demo.tenant('acme').evpn.target}"
    )

    assert "would open a path: globex can deliver IPv4 packets to acme" in refusal(demo, "acme")
    assert demo.run("push", "--tenant", "acme").exit_code == 1
    demo.push("acme", "globex")


def test_an_unknown_trunk_that_would_get_the_new_vlan(demo):
    demo.configure("leaf1", "interface Ethernet40", "switchport mode trunk", "switchport trunk allowed vlan 100")

    assert "A port that is not accounted for" in refusal(demo, "acme")


@pytest.mark.parametrize("growth", ["a host", "a port that comes up"])
def test_an_open_path_is_not_widened(cloud, growth):
    cloud.configure(
        "leaf2", "router bgp 65102", "vrf globex", f"route-target import evpn {cloud.tenant('acme').evpn.target}"
    )
    if growth == "a host":
        cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-04,10]")
    else:
        cloud.configure("leaf1", "interface Ethernet2", "shutdown")

    assert "would widen an open path" in refusal(cloud, "acme")


def test_taking_away_is_allowed_beside_an_open_path(cloud):
    cloud.configure(
        "leaf2", "router bgp 65102", "vrf globex", f"route-target import evpn {cloud.tenant('acme').evpn.target}"
    )
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")

    assert cloud.push("acme").status == "pushed"


@pytest.mark.slow
def test_lines_that_are_not_understood_block_only_a_device_that_must_change(demo):
    demo.configs()
    demo.edit(".fabctl/twins/spine1.cfg", "ip routing", "ip routing\nteleport enable")
    assert "Not read whole, and so not part of that proof: spine1" in demo.run("plan", "-t", "acme").stdout

    demo.edit(".fabctl/twins/leaf3.cfg", "hostname leaf3", "hostname leaf3\nteleport enable")
    assert "leaf3 must change, and has 1 line" in refusal(demo, "acme")

    demo.append("fabric.yaml", "vouch: [{pattern: teleport enable, reason: a lab toy}]\n")
    demo.push("acme")


OBSTACLES = {
    "does not run BGP as AS": ["no router bgp 65101", "no interface Vxlan1"],
    "no working gateway": ["no ip virtual-router mac-address 00:1c:73:00:00:99"],
    "is a member of Port-Channel7": ["interface Ethernet1", "channel-group 7 mode active"],
    "calls itself leaf2": ["hostname leaf2"],
    "would share the route distinguisher": ["router bgp 65101", "vrf other", "rd 10.1.0.1:1"],
}


@pytest.mark.parametrize("cause", OBSTACLES)
def test_a_device_that_is_not_as_the_inventory_says(demo, cause):
    demo.configure("leaf1", *OBSTACLES[cause])

    assert cause in refusal(demo, "acme")


@pytest.mark.parametrize("theirs", [["vlan 500"], ["vrf instance oob"]])
def test_an_id_that_someone_else_uses_is_not_taken(cloud, theirs):
    cloud.configure("leaf1", *theirs)
    cloud.write("tenants/new.yaml", "hosts: gpu10\nvrf: oob\nnetworks: {frontend: {vlan: 500}}\n")

    assert "already uses a VLAN or VRF" in refusal(cloud, "new")


def test_a_vni_that_someone_else_uses_on_another_leaf_is_not_taken(cloud):
    cloud.configure("leaf3", "vlan 900", "interface Vxlan1", "vxlan vlan 900 vni 777")
    cloud.write("tenants/new.yaml", "hosts: gpu10\nvni: 777\n")

    assert "On leaf3, someone else uses a VNI" in refusal(cloud, "new")


@pytest.mark.parametrize("host", ["gpu01", "gpu10"])
def test_a_wrong_cabling_row_does_not_take_an_uplink(cloud, host):
    cloud.configure("leaf1", "interface Ethernet48", "no switchport", "ip address 192.0.2.0/31")
    cloud.append("cabling.csv", f"{host},eth9,frontend,leaf1,Ethernet48\n")

    assert "which the underlay or someone else uses" in refusal(cloud)


def test_a_port_that_leaves_the_cabling_is_parked(cloud):
    cloud.edit("cabling.csv", "gpu01,rdma1,backend,leaf1,Ethernet3,\n", "")

    cloud.push("acme")

    assert "interface Ethernet3\n   shutdown\n   switchport access vlan 99\n!" in cloud.configs()["leaf1"]


def test_a_new_leaf_reaches_the_twins(cloud):
    cloud.append("fabric.yaml", "  leaf4: {asn: 65104, router_id: 10.1.0.4}\n")
    cloud.append("cabling.csv", "gpu11,eth0,frontend,leaf4,Et1\nspine1,Ethernet4,uplink,leaf4,Ethernet49\n")
    cloud.append("cabling.csv", "gpu11,eth1,frontend,leaf1,Ethernet30\n")
    cloud.edit("tenants/initech.yaml", "gpu[08-09]", "gpu[08-09,11]")

    cloud.push("initech")

    assert cloud.verify().verdict == "pass"


@pytest.mark.slow
def test_a_deleted_file_removes_its_tenant_only_by_name(cloud):
    (cloud.root / "tenants/globex.yaml").unlink()
    assert "Only --remove removes a tenant" in refusal(cloud)
    assert "drift" in rules(cloud.verify())

    cloud.push("globex")

    assert not any("globex" in config for config in cloud.configs().values())
    stored = json.loads(cloud.read("allocations.lock"))
    assert "globex" not in stored["held"]
    assert ["globex", "vrf", "vrf", "globex"] in [row[:4] for row in stored["tombstones"]]


@pytest.mark.slow
def test_in_a_service_a_tenant_changes_only_its_own_entries(enterprise):
    enterprise.edit("tenants/research.yaml", "uses: [datalake]\n", "")
    enterprise.edit("tenants/finance.yaml", "uses: [datalake]\n", "")

    enterprise.push("research")

    config = enterprise.configs()["border1"]
    assert "fabctl.datalake.from.research" not in config
    assert "fabctl.datalake.from.finance" in config
    assert "finance uses datalake" in refusal(_without_service(enterprise), "datalake")


def _without_service(site):
    (site.root / "services/datalake.yaml").unlink()
    return site


@pytest.mark.parametrize(
    ("pending", "cause"), [("", "would cut off"), ("vni: 777\n", "has changes that are not pushed")]
)
@pytest.mark.slow
def test_a_change_to_a_service_cuts_off_no_user(enterprise, pending, cause):
    enterprise.append("services/datalake.yaml", 'route_target: "65000:7"\n')
    enterprise.append("tenants/research.yaml", pending)

    assert cause in refusal(enterprise, "datalake", "finance")
    enterprise.push()


@pytest.mark.slow
def test_a_tenant_cannot_come_before_its_service(fresh_enterprise):
    assert "--tenant datalake" in refusal(fresh_enterprise, "research")

    fresh_enterprise.push("datalake")
    fresh_enterprise.push("research")

    assert fresh_enterprise.verify("research").verdict == "pass"


def test_an_interrupt_undoes_the_push(cloud):
    before = cloud.configs()
    cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
    cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[04-07]")

    @contextlib.contextmanager
    def progress(label, count):
        if label == "Stage 2, confirming":
            raise KeyboardInterrupt
        yield lambda: None

    assert fabric.push(cloud.plan("acme", "globex"), progress=progress).status == "undone"
    assert cloud.configs() == before


def test_two_pushes_from_one_folder_exclude_each_other(demo):
    demo.write(".fabctl/push.lock", "")
    with (demo.root / ".fabctl/push.lock").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        result = demo.run("push", "--tenant", "acme")

    assert (result.exit_code, "another push runs" in result.stderr) == (2, True)


def test_nothing_is_sent_before_the_journal_and_the_lock_are_written(fresh_enterprise, monkeypatch):
    before = fresh_enterprise.configs()
    plan = fresh_enterprise.plan()

    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(fabric.InputError, match="No space left"):
        fabric.push(plan)

    assert fresh_enterprise.configs() == before
    assert not [path.name for path in fresh_enterprise.root.iterdir() if "allocations" in path.name]
