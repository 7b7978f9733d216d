"""NVLink domains: on twins, in snapshots, and through the driver to a loopback NVOS."""

import copy
import json

import pytest

import fabric
from tests.support import gpus, nvos, switches
from tests.support.gpus import both_ways, by_hand, errors, fabric_xml, guid, leaks, quoted, refusal, twin, verify_live
from tests.support.site import rules, summary

ACME, GLOBEX, DEFAULT = 100, 101, 32766


@pytest.fixture
def fresh(tmp_path):
    return gpus.rack(tmp_path)


@pytest.fixture
def rack(fresh):
    fresh.push_once()
    return fresh


def move(site, source, goal, *members):
    commands = (
        f"{verb} {x} {guid(*member):#x}" for member in members for verb, x in (("remove", source), ("add", goal))
    )
    by_hand(site, "nvl1", *(command for command in commands if " None " not in command))


def peers(site, tray):
    return site.configs()[tray].split("### nodes_config.cfg\n")[1].split("###")[0].split()


def registered(cliques=(1, 1, 2, 2)):
    return {f"t{n}": {"fabric": fabric_xml([x, x], [guid(n, 0), guid(n, 1)])} for n, x in enumerate(cliques, 1)}


def test_each_tenant_gets_a_partition_and_its_own_peers(rack):
    partitions = json.loads(rack.configs()["nvl1"])

    assert {x: (entry["name"], entry["num-gpus"]) for x, entry in partitions.items()} == {
        "100": ("acme", 4),
        "101": ("globex", 4),
        "32766": ("Default Partition", 0),
    }
    addresses = [str(member.addresses[4]) for member in rack.network("acme", "frontend").members]
    assert (peers(rack, "t1"), peers(rack, "t2"), peers(rack, "t5")) == (addresses, addresses, [])
    assert (rack.verify().planes["nvlink"], rack.plan().changed) == ("pass", [])
    assert verify_live(rack, **registered()).findings == []


def test_two_tenants_left_in_the_default_partition_leak_though_their_vrfs_are_apart(rack):
    move(rack, ACME, DEFAULT, (1, 0))
    move(rack, GLOBEX, DEFAULT, (3, 1))

    report = rack.verify()

    assert leaks(report) == both_ways("nvlink")
    assert [report.planes[plane] for plane in ("l2", "ipv4", "ipv6", "nvlink")] == ["pass", "pass", "pass", "fail"]
    assert (
        f"t3:gpu1 of globex: in the default partition: partition 32766 (Default Partition) has {guid(3, 1):#x}"
        in quoted(report)
    )
    rack.push("acme")
    assert (leaks(rack.verify()), rack.verify("acme").verdict) == (set(), "pass")


@pytest.mark.parametrize("mender", ["acme", "globex"])
def test_a_gpu_in_the_wrong_partition(rack, mender):
    move(rack, ACME, GLOBEX, (2, 1))

    report = rack.verify()

    assert leaks(report) == both_ways("nvlink")
    assert ("missing", "acme", "acme", "nvlink") in summary(report)
    assert "t2:gpu1 of acme: in partition 101" in quoted(report)
    rack.push(mender)
    assert rack.verify(mender).verdict == "pass"


def test_a_gpu_of_no_tenant_in_a_tenants_partition(rack):
    move(rack, None, ACME, (5, 0))

    assert leaks(rack.verify()) == both_ways("nvlink", "acme", "(unassigned hosts)")


@pytest.mark.parametrize("spelling", ["address", "ipv6", "T3"])
def test_another_tenants_node_in_an_imex_list(rack, spelling):
    theirs = rack.network("globex", "frontend").members[0].addresses
    entry = {"address": str(theirs[4]), "ipv6": str(theirs[6]).upper()}.get(spelling, spelling)
    by_hand(rack, "t1", " ".join(["imex", *peers(rack, "t1"), entry]))

    report = rack.verify()

    assert leaks(report) == {("acme", "globex", "nvlink")}
    assert f"t3 of globex is in the list of IMEX peers of t1, a server of acme: {entry}" in quoted(report)
    rack.push("acme")
    assert rack.verify().verdict == "pass"


def test_tenants_with_equal_addresses_are_not_taken_for_each_other(fresh):
    for name in ("acme", "globex"):
        fresh.append(f"tenants/{name}.yaml", "networks: {frontend: {ipv4: 192.168.0.0/24}}\n")

    fresh.push()

    assert (peers(fresh, "t1"), fresh.verify().verdict) == (peers(fresh, "t3"), "pass")


def test_an_unknown_peer_and_a_daemon_that_is_behind_are_no_pass(rack):
    rack.append("tenants/acme.yaml", "imex: none\n")
    by_hand(rack, "t1", "imex 192.0.2.1")
    rack.edit(twin("t2"), "### nvidia-imex\n", "### nvidia-imex\nstarted before its list of peers was changed\n")

    assert (rules(rack.verify()), rack.plan().changed) == ({"external", "unreadable"}, [])
    rack.edit("tenants/acme.yaml", "imex: none\n", "")
    rack.push("acme")
    assert rack.verify().verdict == "pass"


def test_hosts_that_report_one_clique_leak_whatever_the_controller_says(rack):
    report = verify_live(rack, **registered((7, 7, 7, 7)))

    assert summary(report) == {("leak", *pair) for pair in both_ways("nvlink")}
    assert "clique 7" in quoted(report)


@pytest.mark.parametrize(
    ("said", "rule", "text"),
    [
        (fabric_xml([1, 3], [guid(1, 0), guid(1, 1)]), "missing", "another clique"),
        (fabric_xml([1, 1], [guid(1, 0), guid(1, 1)], state="In Progress"), "missing", "In Progress"),
        (fabric_xml([1, 1], [guid(1, 1), guid(1, 0)]), "miscabled", "as t1:gpu0"),
    ],
)
def test_hosts_are_held_against_the_cabling(rack, said, rule, text):
    report = verify_live(rack, **registered() | {"t1": {"fabric": said}})

    assert (rules(report), text in quoted(report, rule)) == ({rule}, True)


def test_servers_of_a_rack_that_the_inventory_does_not_know(tmp_path):
    site = gpus.server(tmp_path)
    site.append("fabric.yaml", "  i: {platform: gpu-host}\n")
    site.write("tenants/acme.yaml", "hosts: h\n")
    site.write("tenants/globex.yaml", "hosts: i\n")
    site.push()
    on_one_board = {"fabric": fabric_xml([0] * 8, cluster="00000000-0000-0000-0000-000000000000")}
    in_one_rack = {"fabric": fabric_xml([0] * 8)}

    assert verify_live(site, h=on_one_board, i=on_one_board).findings == []
    assert leaks(verify_live(site, h=in_one_rack, i=in_one_rack)) == both_ways("nvlink")


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        (lambda x: x["32766"].update({"num-gpus": 1, "locations": {"1.9.1.1": {"uuid": "77"}}}), "unknown-guid"),
        (lambda x: x["32766"].update({"num-gpus": 1, "locations": {"1.9.1.1": {"uuid": "0"}}}), "unparsed"),
        (lambda x: x["100"].update({"locations": {"1.4.1.1": {"uuid": str(guid(1, 0))}}}), "miscabled"),
        (lambda x: x["32766"].update({"num-gpus": "2"}), "unreadable"),
        (lambda x: x["100"].pop("name"), "unreadable"),
    ],
)
def test_what_a_controller_cannot_vouch_for_is_unproven(rack, change, rule):
    partitions = json.loads(rack.configs()["nvl1"])
    change(partitions)
    rack.write(twin("nvl1"), json.dumps(partitions))

    assert (rack.verify().verdict, rules(rack.verify())) == ("unproven", {rule})


def test_moving_a_tray_takes_it_everywhere_before_it_is_given(rack):
    rack.write("tenants/acme.yaml", "hosts: t1\n")
    rack.write("tenants/globex.yaml", "hosts: t[2-4]\n")
    assert "name both" in refusal(rack, "globex")

    taking, giving = rack.plan("acme", "globex").stages

    assert taking["nvl1"].commands == [f"remove 100 {guid(2, n):#x}" for n in (0, 1)]
    assert (taking["t2"].commands, len(taking["t1"].commands[0].split())) == (["imex"], 2)
    assert {name for name in giving if name != "leaf1"} == {"nvl1", "t2", "t3", "t4"}
    rack.push("acme", "globex")
    assert rack.verify().verdict == "pass"


def test_removing_a_tenant_leaves_nothing(rack):
    (rack.root / "tenants/acme.yaml").unlink()

    rack.push("acme")

    assert (list(json.loads(rack.configs()["nvl1"])), peers(rack, "t1")) == (["101", "32766"], [])
    assert (rack.verify().verdict, rack.load().departed) == ("pass", set())


def test_a_partition_of_someone_else_is_not_taken(fresh):
    by_hand(fresh, "nvl1", "create 100 theirs multicast 0")
    fresh.append("tenants/acme.yaml", "nvlink_partition: 100\n")

    assert "already has the partition 100" in refusal(fresh, "acme")
    fresh.edit("tenants/acme.yaml", "nvlink_partition: 100\n", "")
    fresh.push()
    assert sorted(json.loads(fresh.configs()["nvl1"]), key=int) == ["100", "101", "102", "32766"]


@pytest.mark.slow
def test_the_partition_follows_the_gpus_of_a_shared_tray(fresh):
    fresh.edit(
        "fabric.yaml", "t[1-5]: {platform: gpu-host}", "t[1-5]: {platform: gpu-host, isolation: hardened-hypervisor}"
    )
    fresh.append("cabling.csv", "".join(f"t5,gpu{n},nvlink,nvl1,5,{guid(5, n):#x}\n" for n in (2, 3)))
    fresh.append("tenants/acme.yaml", "gpus: {t5: 0-1}\n")
    fresh.append("tenants/globex.yaml", "gpus: {t5: 2-3}\n")

    fresh.push()

    partitions = json.loads(fresh.configs()["nvl1"])
    assert [str(guid(5, n)) in partitions["100"]["uuids"] for n in range(4)] == [True, True, False, False]
    assert (fresh.verify().verdict, peers(fresh, "t5"), peers(fresh, "t1")) == (
        "pass",
        [],
        ["10.128.0.2", "10.128.0.3"],
    )
    by_hand(fresh, "t1", " ".join(["imex", *peers(fresh, "t1"), "t5"]))
    assert leaks(fresh.verify()) == {("acme", "globex", "nvlink")}


def test_an_audit_takes_partitions_for_tenants(rack, tmp_path):
    rack.write("flat/nvl1.cfg", rack.configs()["nvl1"])
    report = fabric.audit(rack.root / "flat")
    assert (report.verdict, report.tenants, list(report.planes)) == ("pass", ["acme", "globex"], ["nvlink"])
    assert leaks(fabric.audit(gpus.snapshot(rack, **registered((7, 7, 7, 7))))) == both_ways("nvlink")

    move(rack, ACME, DEFAULT, (1, 0), (2, 0))
    rack.write("flat/nvl1.cfg", rack.configs()["nvl1"])
    assert rules(fabric.audit(rack.root / "flat")) == {"shared-port"}


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("cabling.csv", "t6,gpu0,nvlink,nvl1,6,\n", "17: a GPU needs its fabric GUID"),
        ("cabling.csv", "t6,gpu0,nvlink,nvl1,6,GPU-b4895dbf-9350\n", "17: a GPU needs its fabric GUID"),
        (
            "cabling.csv",
            f"t6,gpu0,nvlink,nvl1,6,{guid(1, 0)}\n",
            "17: the GUID 0xf2fabc3000000010 is already on line 3",
        ),
        ("cabling.csv", f"t6,eth0,nvlink,nvl1,6,{guid(6, 0):#x}\n", "17: 'eth0' is no GPU"),
        ("cabling.csv", f"t6,gpu0,nvlink,nvl1,5,{guid(6, 0):#x}\n", "17: nvl1 slot 5 holds t5"),
        ("cabling.csv", f"t5,gpu2,nvlink,nvl1,6,{guid(6, 0):#x}\n", "17: t5 is in nvl1 slot 5"),
        ("tenants/acme.yaml", "nvlink_partition: 32766\n", "2: nvlink_partition: '32766' is not the ID"),
        ("tenants/acme.yaml", "imex: back\n", "2: acme has no network 'back'"),
        ("tenants/acme.yaml", "gpus: {t5: {gpu: 0, mig: 1g.10gb}}\n", "2: the GPUs of t5 are in an NVLink domain"),
        ("fabric.yaml", "  nvl[2-3]: {platform: nvos}\n", "7: 'nvl[2-3]' is a range"),
        ("fabric.yaml", "  t2: {platform: gpu-host}\n", "7: t2 is listed twice"),
        ("fabric.yaml", "  nvl2: {platform: nvos, dpu: true}\n", "7: dpu means nothing to nvl2"),
    ],
)
def test_one_mistake_gives_one_error_at_its_line(fresh, file, text, cause):
    fresh.append(file, text)

    assert [error.startswith(f"{file}:{cause}") for error in errors(fresh)] == [True], errors(fresh)


def test_a_regulated_tenant_shares_no_domain_and_no_leaf_under_any_posture(fresh):
    fresh.append("fabric.yaml", "posture: enterprise\n")
    fresh.append("tenants/acme.yaml", "regulated: true\n")

    found = errors(fresh)

    assert [x.split(",")[0].removeprefix("tenants/acme.yaml:2: a regulated tenant shares no ") for x in found] == [
        "NVLink domain",
        "leaf",
    ]
    assert all("would have globex too" in error for error in found)


@pytest.fixture
def real(fresh, monkeypatch, request):
    switches.write_certificate(certificate := fresh.root / "nvos.pem")
    server = fresh.server = nvos.Nvos(fresh.load().inventory.cabling.gpus(), certificate)
    request.addfinalizer(lambda: (server.shutdown(), server.server_close()))
    connection = f"{{port: {server.server_port}, timeout: 1, ca_file: nvos.pem}}"
    fresh.edit("fabric.yaml", "nvos}", f"nvos, driver: napalm, address: 127.0.0.1, connection: {connection}}}")
    monkeypatch.setenv("FABCTL_USERNAME", "admin")
    monkeypatch.setenv("FABCTL_PASSWORD", nvos.PASSWORD)
    return fresh


@pytest.mark.slow
def test_a_rack_from_the_factory(real, tmp_path):
    assert both_ways("nvlink") <= leaks(real.verify())

    real.push("acme")

    assert real.server.partitions["100"]["members"] == {str(guid(tray, n)) for tray in (1, 2) for n in (0, 1)}
    assert (len(real.server.partitions[nvos.DEFAULT]["members"]), real.verify("acme").verdict) == (6, "pass")
    assert real.server.actions[0] == ("@restore", "/sdn/partition/32766/location/1.1.1.1")
    real.push()
    assert real.run("collect", "--out", tmp_path / "saved").exit_code == 0
    assert fabric.verify(real.load(), snapshot=tmp_path / "saved").verdict == "pass"
    assert real.server.partitions[nvos.DEFAULT]["members"] == set()


@pytest.mark.parametrize("failing", [1, 3, 5, 7])
@pytest.mark.slow
def test_an_action_that_fails_in_either_stage_ends_in_the_old_state(real, failing):
    before, real.server.failing = copy.deepcopy(real.server.partitions), failing

    outcome = fabric.push(real.plan("acme"))

    assert (outcome.status, real.server.partitions) == ("undone", before)
    assert "NMX_ST_GENERIC_ERROR" in outcome.reasons[0].cause


@pytest.mark.slow
def test_actions_that_change_nothing_are_not_believed(real):
    real.server.forgetful = True

    outcome = fabric.push(real.plan("acme"))

    assert (outcome.status, "does not list their result" in outcome.reasons[0].cause) == ("undone", True)


@pytest.mark.slow
def test_a_switch_with_no_controller_lists_nothing_and_proves_nothing(real):
    real.server.controller = "down"

    assert "not connected to NMX-C" in quoted(real.verify(), "unreadable")
    assert "nvl1 may have to change" in refusal(real, "acme")


@pytest.mark.slow
def test_multicast_groups_need_the_default_partition_gone(real):
    real.edit("fabric.yaml", "platform: nvos,", "platform: nvos, multicast_groups: 64,")
    assert "no more multicast groups" in refusal(real, "acme")

    del real.server.partitions[nvos.DEFAULT]
    real.push("acme")

    assert real.server.partitions["100"]["mcast-limit"] == 64


def test_a_tray_in_quarantine_leaves_the_imex_lists_of_its_tenant_alone(rack):
    stays, theirs = peers(rack, "t1")[0], peers(rack, "t3")

    assert rack.run("quarantine", "t2").exit_code == 0

    assert (peers(rack, "t1"), peers(rack, "t2"), peers(rack, "t3")) == ([stays], [], theirs)
