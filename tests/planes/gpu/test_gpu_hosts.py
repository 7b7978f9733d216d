"""Shared GPU servers, on twins and in snapshots. tests/lab/test_gpu_host.py has the driver."""

import random
import re
import shutil

import pytest
import yaml

import fabric
from fabric import platforms
from fabric.collect import snapshot
from fabric.compiler import configs
from fabric.deploy import plan as planning
from fabric.model.device import Capture
from tests.support import gpus
from tests.support.gpus import both_ways, by_hand, edit_spec, errors, give, leaks, quoted, refusal, twin, verify_live
from tests.support.site import ROOT, Site, rules, summary

HYPERVISOR = f"isolation: hardened-hypervisor, modules: {gpus.H100_MODULES}"
SLICE = "{gpu: 6, mig: 3g.40gb}"


@pytest.fixture
def shared_server(tmp_path):
    site = gpus.server(tmp_path, acme=f"[0-3, {SLICE}]", globex=f"[4-5, {SLICE}]")
    site.push_once()
    return site


@pytest.fixture
def hypervisor(tmp_path):
    site = gpus.server(tmp_path, HYPERVISOR, "gpu-cloud", acme="0-3", globex="4-5")
    site.push_once()
    return site


def vgpus(*guests):
    listed = "".join(
        f"    vGPU ID : {n}\n        VM Name : {name}\n        GPU Instance ID : {instance}\n        PCI\n"
        for n, (name, instance) in enumerate(guests)
    )
    return f"GPU 00000000:10:00.0\n    Active vGPUs : {len(guests)}\n{listed}"


@pytest.mark.parametrize("example", ["hgx", "nvl72"])
def test_the_examples_push_and_verify(tmp_path, example):
    site = Site(
        shutil.copytree(ROOT / "inventories" / example, tmp_path / example, ignore=shutil.ignore_patterns(".fabctl"))
    )

    site.push()

    report = site.verify()
    assert (report.verdict, list(report.planes)[3:]) == ("pass", ["infiniband", "nvlink", "gpu"])


def test_nics_and_keys_follow_their_gpus():
    design = fabric.load(ROOT / "inventories/hgx")
    finance = design.tenants["finance"]

    assert [member.nic.label for member in finance.networks[0].members] == ["hgx2:eth2"]
    assert [hca.label for hca in finance.adapters] == ["hgx2:ib4", "hgx2:ib5"]
    assert not {"hgx1:eth3", "hgx1:ib6", "hgx2:ib7"} & design.inventory.holders.keys()
    layouts = yaml.safe_load(configs.host_files(design)["hosts/hgx1/mig-parted.yaml"])["mig-configs"]["fabctl"]
    assert layouts[5:7] == [
        {"devices": [5], "mig-enabled": False, "mig-devices": {}},
        {"devices": [6], "mig-enabled": True, "mig-devices": {"1g.10gb": 1, "2g.20gb": 1, "3g.40gb": 1}},
    ]


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda edits, _: edits["deviceNodes"].append({"path": "/dev/nvidia4"}), '"path": "/dev/nvidia4"'),
        (lambda edits, _: edits["deviceNodes"][0].update(hostPath="/dev/nvidia5"), '"hostPath": "/dev/nvidia5"'),
        (lambda edits, _: edits["deviceNodes"].append({"path": "/dev/nvidia-caps/nvidia-cap831"}), "nvidia-cap831"),
        (lambda edits, _: edits["deviceNodes"].append({"path": "/dev/nvidia-caps/nvidia-cap1"}), "/dev/nvidia6"),
        (lambda edits, uuid: edits["env"].append(f"CUDA_VISIBLE_DEVICES={uuid[:12]}"), "CUDA_VISIBLE_DEVICES=GPU-"),
    ],
)
def test_one_gpu_visible_to_two_tenants(shared_server, change, text):
    uuid = shared_server.plan().devices["h"].server.gpus[4].uuid
    edit_spec(shared_server, "acme", lambda edits: change(edits, uuid))

    report = shared_server.verify()

    assert (leaks(report), text in quoted(report)) == (both_ways("gpu"), True)
    lines = shared_server.configs()["h"].split("\n")
    assert all(item.text in lines[item.line - 1] for item in report.findings[0].evidence)
    shared_server.push("acme")
    assert shared_server.verify().verdict == "pass"


def test_slices_are_the_whole_gpu_once_mig_is_off(shared_server):
    by_hand(shared_server, "h", "mig 6 off")

    assert leaks(shared_server.verify()) == both_ways("gpu")
    assert "--tenant globex" in refusal(shared_server, "acme")
    shared_server.push("acme", "globex")
    assert shared_server.verify().verdict == "pass"


@pytest.mark.parametrize("mender", ["acme", "globex"])
def test_two_sound_devices_with_one_slice(shared_server, mender):
    first, second = (x.uuid for x in shared_server.plan().devices["h"].server.gpus[6].slices)
    head, title, spec = shared_server.configs()["h"].partition("### spec /etc/cdi/fabctl-globex")
    spec = spec.replace(second, first).replace("cap831", "cap822").replace("cap832", "cap823")
    shared_server.write(twin("h"), head + title + spec)

    assert summary(shared_server.verify()) == {("leak", *pair) for pair in both_ways("gpu")}
    shared_server.push(mender)
    assert shared_server.verify().verdict == "pass"


@pytest.mark.parametrize(
    "change",
    [
        lambda edits: edits["deviceNodes"].append({"path": "/dev/dri/renderD128"}),
        lambda edits: edits["deviceNodes"][0].update(major=195, minor=4),
        lambda edits: edits["deviceNodes"].append({"path": "/dev/nvidia-modeset", "major": 195, "minor": 4}),
        lambda edits: edits["mounts"].append({"hostPath": "/dev/", "containerPath": "/host"}),
        lambda edits: edits["env"].append("NVIDIA_VISIBLE_DEVICES=all"),
    ],
)
def test_other_ways_to_a_gpu_are_unparsed(shared_server, change):
    edit_spec(shared_server, "acme", change)

    assert "unparsed" in rules(shared_server.verify())


def test_a_spec_for_an_older_driver_is_written_again(shared_server):
    library = {"hostPath": "/usr/lib/libcuda.so.580.105.08", "containerPath": "/usr/lib/libcuda.so", "options": ["ro"]}
    edit_spec(shared_server, "acme", lambda edits: edits["mounts"].append(library))

    assert rules(shared_server.verify()) == {"drift", "missing"}
    shared_server.push("acme")
    assert shared_server.verify().verdict == "pass"


@pytest.mark.parametrize(
    ("users", "found"),
    [
        ("container 7 job fabctl.acme.nvidia0 nvidia0", set()),
        ("container 7 job fabctl.acme.nvidia6 fabctl.acme.nvidia-cap822", set()),
        ("container 7 job fabctl.acme.nvidia4", {"leak"}),
        ("container 7 job fabctl.acme.nvidia0 nvidia4", {"leak"}),
        ("container 7 job fabctl.acme.nvidia6 fabctl.acme.nvidia-cap831", {"leak"}),
        ("container 7 job nvidia0", {"external"}),
        ("container 7 job fabctl.gone.nvidia0", {"external"}),
        ("vm 7 acme-vm 0000:10:00.0", {"leak"}),
        ("what is this", {"unparsed"}),
    ],
)
def test_what_runs_counts_too(shared_server, users, found):
    assert rules(verify_live(shared_server, h={"users": users})) == found


def test_the_operators_own_container_can_be_vouched_for(shared_server):
    shared_server.append("fabric.yaml", r"vouch: [{pattern: 'container \d+ dcgm-exporter .*', reason: metrics}]")

    report = verify_live(shared_server, h={"users": "container 7 dcgm-exporter nvidia0 nvidia4"})

    assert (report.verdict, [len(x.lines) for x in report.vouched]) == ("pass", [1])


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("version 1.19.1", "version 1.17.7", "CVE-2025-23266"),
        ("version 1.19.1", "version 1.19.1-rc.1", "CVE-2026-24260"),
        ("version 1.19.1", "version 1.19.1\nlib-version: 1.16.1", "CVE-2024-0132"),
        (
            "version 1.19.1",
            "version 1.19.1\nnvcr.io/nvidia/cloud-native/gpu-operator-validator:v25.3.0",
            "CVE-2025-23266",
        ),
        ("595.71.05", "580.105.08", "CVE-2026-24187"),
        ("595.71.05", "570.211.01", "CVE-2026-24187"),
        ("595.71.05", "535.309.01", None),
        ("595.71.05", "600.1", None),
        ("version 1.19.1", "version 1.20.0\nnvcr.io/nvidia/gpu-operator:v26.10.0", None),
    ],
)
def test_a_vulnerable_version_on_a_shared_server(shared_server, old, new, name):
    shared_server.edit(twin("h"), old, new)

    found = [x for x in shared_server.verify("acme").findings if x.severity == "error"]

    assert [(x.rule, name in x.message, x.verdict) for x in found] == [("escape", True, "fail")] * bool(name)
    assert all(new.split("\n")[-1] in x.evidence[0].text for x in found)


def test_users_extend_the_table_and_no_tenant_joins_a_vulnerable_server(shared_server):
    shared_server.append("fabric.yaml", "escapes: [{name: LOCAL-1, component: toolkit, fixed: [1.19.4, 1.20.1]}]\n")
    give(shared_server, "initech", "{gpu: 7, mig: 1g.10gb}")

    assert "LOCAL-1. upgrade it to 1.19.4 or 1.20.1" in refusal(shared_server, "initech")
    shared_server.edit(twin("h"), "version 1.19.1", "version 1.19.4")
    shared_server.push("initech")


def test_with_one_tenant_an_escape_is_a_warning(shared_server):
    shared_server.edit(twin("h"), "version 1.19.1", "version 1.16.0")
    (shared_server.root / "tenants/globex.yaml").unlink()

    shared_server.push("globex")

    assert [(x.rule, x.severity) for x in shared_server.verify().findings] == [("escape", "warning")]


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("unprivileged = false", "unprivileged = true", "enforcement"),
        ("accept-nvidia-visible-devices-envvar-when-unprivileged = false\n", "", "enforcement"),
        ("= false\n", "= false\naccept-nvidia-visible-devices-as-volume-mounts=true\n", "enforcement"),
        ("= false\n", "= false\nfile /usr/local/nvidia/toolkit/config.toml\n", "enforcement"),
        ("NVIDIA Container Toolkit CLI version 1.19.1\n", "", "unreadable"),
        ("version 1.19.1\n", "version 1.19.1\ngpu-operator:unknown\n", "unreadable"),
        ("### pci\n", "### pci\n0000:f0:00.0 0x030200 vfio-pci\n", "miscabled"),
        ("### pci\n", "### pci\n0000:f0:00.0 0x030200 nvidia\n", "unreadable"),
        ("### end\n", "", "unreadable"),
    ],
)
def test_a_server_that_cannot_be_trusted(shared_server, old, new, rule):
    shared_server.edit(twin("h"), old, new)

    assert rules(shared_server.verify()) == {rule}


def test_no_cut_or_damage_of_a_config_crashes_or_hides_a_leak(shared_server):
    edit_spec(shared_server, "acme", lambda edits: edits["deviceNodes"].append({"path": "/dev/nvidia4"}))
    rows, chance = shared_server.configs()["h"].splitlines(), random.Random(1)
    for _ in range(150):
        spot = chance.randrange(len(rows))
        damaged = [*rows[:spot], *chance.choice([[], ["null"], [rows[spot][:-3]], [rows[spot]] * 2]), *rows[spot + 1 :]]
        device = platforms.parser("gpu-host").parse("h", "", Capture("\n".join(damaged), modelled=True))
        if "nvidia4" not in rows[spot] and '"kind"' not in rows[spot] and "### spec" not in rows[spot]:
            assert device.gaps or device.unparsed or ("acme", 4) in {(x.who, x.gpu) for x in device.server.accesses}, (
                rows[spot]
            )


def test_a_tenant_that_leaves_does_not_recut_a_shared_gpu(shared_server):
    before = shared_server.configs()["h"].split("### spec /etc/cdi/fabctl-globex")[1]
    (shared_server.root / "tenants/acme.yaml").unlink()

    assert [step.commands for stage in shared_server.plan("acme").stages for step in stage.values()] == [["scope acme"]]
    shared_server.push("acme")
    give(shared_server, "initech", SLICE)
    shared_server.push("initech")

    assert shared_server.verify().verdict == "pass"
    assert before.removesuffix("### end\n") in shared_server.configs()["h"]


def test_recutting_needs_every_tenant_of_the_gpu_named(shared_server):
    give(shared_server, "acme", "[0-3, {gpu: 6, mig: [1g.10gb, 1g.10gb]}]")

    assert "globex may be working" in refusal(shared_server, "acme")
    taking, giving = shared_server.plan("acme", "globex").stages

    assert taking["h"].commands == ["scope acme 0 1 2 3", "scope globex 4 5"]
    assert giving["h"].commands[0] == "mig 6 1g.10gb 1g.10gb 3g.40gb"


def test_a_gpu_changes_hands_only_with_both_named(shared_server):
    give(shared_server, "acme", f"[0-1, {SLICE}]")
    give(shared_server, "globex", f"[2-5, {SLICE}]")

    assert "Moving h:gpu2 and h:gpu3 from acme to globex" in refusal(shared_server, "globex")
    plan = shared_server.plan("acme", "globex")
    assert ("acme: GPUs on h:gpu2 and h:gpu3" in plan.losses, "globex: GPU 2-5 of h" in plan.gains) == (True, True)


@pytest.mark.slow
def test_random_shares_push_verify_and_leave_nothing(tmp_path):
    chance, names = random.Random(5), ("acme", "globex")
    site = gpus.server(tmp_path, f"nvlink: partitions, modules: {gpus.H100_MODULES}")
    empty = site.plan().devices["h"].facts
    for _ in range(8):
        parts = {name: [] for name in names}
        for pair in range(4):
            kind, gpu = chance.choice(["group", "mig", "turns", "none"] if pair else ["mig"]), 2 * pair
            for name in {"group": [chance.choice(names)], "none": []}.get(kind, names):
                sliced = f"{{gpu: {gpu}, mig: {chance.choice(['1g.10gb', '3g.40gb', '[1g.10gb, 2g.20gb]'])}}}"
                parts[name].append(
                    {"group": f"{gpu}-{gpu + 1}", "mig": sliced}.get(kind, f"{{gpu: {gpu}, time_sliced: true}}")
                )
        for name in names:
            give(site, name, f"[{', '.join(parts[name])}]")
        site.push()
        assert (summary(site.verify()), site.plan().changed) == (set(), [])
    shutil.rmtree(site.root / "tenants")
    site.push(*names)
    assert site.plan().devices["h"].facts == empty


def test_fabric_manager_gets_partitions_by_module_id(hypervisor):
    active = {fact.modules for fact in hypervisor.plan().devices["h"].facts}

    assert (active, hypervisor.verify().findings) == ({(5, 6, 7, 8), (1, 3)}, [])
    give(hypervisor, "globex", "5-6")
    assert "no partition of just these modules`. give a set that it has: GPUs 0,1 or 2,3 or 4,5 or 6,7" in refusal(
        hypervisor, "globex"
    )


def test_guests_in_separate_vrfs_whose_gpus_still_share_nvlink(hypervisor):
    by_hand(hypervisor, "h", "deactivate 5,6,7,8", "deactivate 1,3", "activate 1,2,3,4,5,6,7,8")
    assert both_ways("nvlink") <= leaks(report := hypervisor.verify())
    assert "partition 0 is active" in quoted(report)
    assert "globex may be working" in refusal(hypervisor, "acme")
    hypervisor.push()

    hypervisor.edit(twin("h"), "FABRIC_MODE=1", "FABRIC_MODE=0")

    assert both_ways("nvlink") <= leaks(report := hypervisor.verify())
    assert ("FABRIC_MODE=0" in quoted(report), "set FABRIC_MODE=1" in refusal(hypervisor)) == (True, True)
    hypervisor.edit("fabric.yaml", "isolation:", "nvlink: none, isolation:")
    assert both_ways("nvlink") <= leaks(hypervisor.verify())


def test_modules_that_are_declared_wrongly(hypervisor):
    hypervisor.edit("fabric.yaml", gpus.H100_MODULES, "[1, 2, 3, 4, 5, 6, 7, 8]")

    assert "GPU 0 has the module ID 7, and not 1" in quoted(hypervisor.verify(), "miscabled")
    assert "not as fabric.yaml says" in refusal(hypervisor)


def test_a_guest_with_another_tenants_gpu(hypervisor):
    assert verify_live(hypervisor, h={"users": "vm 7 acme-vm 0000:10:00.0 0000:99:00.0"}).findings == []
    assert leaks(verify_live(hypervisor, h={"users": "vm 7 acme-vm 0000:14:00.0"})) == both_ways("gpu") | both_ways(
        "nvlink"
    )
    assert rules(verify_live(hypervisor, h={"users": "vm 7 whose 0000:14:00.0"})) == {"external"}


@pytest.mark.parametrize(
    ("guests", "found"),
    [
        ([("acme-vm", 1), ("guest=globex-vm,debug-threads=on", 2)], set()),
        ([("acme-vm", 1), ("globex-vm", 1)], {"leak"}),
        ([("acme-vm", "N/A"), ("globex-vm", "N/A")], {"leak"}),
        ([("acme-vm", 1), ("", 2)], {"external"}),
    ],
)
def test_vgpus_need_instances_of_their_own(tmp_path, guests, found):
    share = "{gpu: 0, vgpu: H100-3-40C}"
    site = gpus.server(tmp_path, HYPERVISOR, "gpu-cloud", acme=share, globex=share)
    site.push()

    assert rules(verify_live(site, h={"vgpus": vgpus(*guests)})) == found


def test_confidential_mode_is_set_for_who_asks_and_cleared_after(hypervisor):
    hypervisor.append("tenants/globex.yaml", "confidential: true\n")
    assert "h:gpu4 is not in confidential mode" in quoted(hypervisor.verify(), "missing")
    hypervisor.push("globex")
    hypervisor.edit(twin("h"), "14:00.0 twin CC mode is on", "14:00.0 twin CC mode is devtools")
    assert rules(hypervisor.verify()) == {"missing"}

    give(hypervisor, "globex", "4-5")
    hypervisor.push("globex")

    assert ("mode is on" in hypervisor.configs()["h"], hypervisor.verify().verdict) == (False, "pass")


TURNS = "{gpu: 0, vgpu: H100-20C}"


@pytest.mark.parametrize(
    ("settings", "shares", "reasons"),
    [
        (HYPERVISOR, ("0-1", "2-3"), []),
        ("isolation: hypervisor, dpu: true, nvlink: none", ("0-1", "2-3"), ["no DPU that fabctl reads"]),
        ("isolation: hypervisor, nvlink: none", ("0-1", "2-3"), ["neither a hardened hypervisor nor a DPU"]),
        ("dpu: true", ("0-1", "2-3"), ["no DPU that fabctl reads", "one kernel"]),
        (HYPERVISOR, (TURNS, TURNS), ["one memory and one fault domain"]),
        (HYPERVISOR, (TURNS, "2-3"), []),
    ],
)
def test_gpu_cloud_refuses_what_enterprise_warns_of(tmp_path, settings, shares, reasons):
    site = gpus.server(tmp_path, settings, "gpu-cloud", acme=shares[0], globex=shares[1])
    assert [reason in error for reason, error in zip(reasons, errors(site), strict=True)] == [True] * len(reasons)

    site.edit("fabric.yaml", "gpu-cloud", "enterprise")
    site.push()

    result, report = site.run("validate"), site.verify()
    assert (result.exit_code, result.stderr.count("warning"), report.verdict) == (0, len(reasons), "pass")
    assert [reason in x.message for reason, x in zip(reasons, report.findings, strict=True)] == [True] * len(reasons)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpus: {h: 2-4}", "a group has an even number of GPUs"),
        ("gpus: {h: [0, 1]}", "GPU 0 of h is already given to acme"),
        ("gpus: {h: 8-9}", "h has no GPU 9"),
        ("gpus: {h: 3-2}", "the range runs backwards"),
        ("gpus: {h: {gpu: 6, mig: 4g.40gb, colour: red}}", "unknown key"),
        ("gpus: {h: {gpu: 6, mig: [3g.40gb, 1g.10gb]}}", "no room for the slices of acme and globex"),
        ("gpus: {h: {gpu: 6, time_sliced: true}}", "GPU 6 of h is already given to acme"),
        ("gpus: {h: {gpu: 7, mig: big}}", "'big' is not a MIG profile"),
        ("gpus: {h: {gpu: 7, vgpu: H100-20C}}", "a vGPU needs a hypervisor"),
        ("gpus: {h: {gpu: 7, mig: 1g.10gb}}\nconfidential: true", "takes whole GPUs"),
        ("gpus: {h: 4-5}\nvms: acme-vm", "the VM acme-vm is already acme's"),
        ("gpus: {h: 4-5}\nregulated: true", "a regulated tenant shares no node"),
        ("gpus: {i: 0-1}", "fabctl has no login to i"),
        ("hosts: h", "h is given whole to globex"),
    ],
)
def test_bad_shares(tmp_path, text, cause):
    site = gpus.server(tmp_path, acme=f"[0-1, {SLICE}]")
    site.write("tenants/globex.yaml", text)

    assert cause in errors(site)[0]


def test_a_nic_is_not_split_between_tenants(tmp_path):
    site = gpus.server(tmp_path, acme="0-1", globex="2-3")
    site.append("fabric.yaml", "  leaf1: {platform: eos, asn: 1, router_id: 10.0.0.1}\n")
    site.write("cabling.csv", "host,nic,role,device,port,gpus\nh,eth0,frontend,leaf1,Et1,0-3\n")

    assert errors(site) == ["tenants/acme.yaml:1: h:eth0 serves the GPUs 0-3, and acme has only some"]


def test_an_audit_takes_cdi_devices_for_tenants(shared_server):
    assert (fabric.audit(gpus.snapshot(shared_server)).verdict) == "pass"

    edit_spec(shared_server, "acme", lambda edits: edits["deviceNodes"].append({"path": "/dev/nvidia4"}))

    assert leaks(fabric.audit(gpus.snapshot(shared_server))) == both_ways("gpu")


@pytest.mark.parametrize(
    ("settings", "users", "found"),
    [
        ("", "container 7 job nvidia0\nvm 8 - 0000:11:00.0", set()),
        ("", "container 7 job fabctl.gone.nvidia0", {"external"}),
        (HYPERVISOR, "vm 7 acme-vm 0000:10:00.0", set()),
        (HYPERVISOR, "vm 7 gone-vm 0000:10:00.0", {"external"}),
    ],
)
def test_what_an_earlier_tenant_left_running_on_a_whole_server(tmp_path, settings, users, found):
    site = gpus.server(tmp_path, settings)
    site.write("tenants/acme.yaml", "hosts: h\nvms: acme-vm\n")
    site.push()

    assert rules(verify_live(site, h={"users": users})) == found


def test_a_whole_server_does_not_pass_on_while_it_is_in_use(tmp_path):
    site = gpus.server(tmp_path)
    site.write("tenants/acme.yaml", "hosts: h\n")
    site.push()
    (site.root / "tenants/acme.yaml").rename(site.root / "tenants/globex.yaml")
    readings = snapshot.read(gpus.snapshot(site, h={"users": "container 7 job nvidia0"}))

    (refused,) = planning.make(site.sanitise(), readings, ["acme", "globex"], remove=True).refusals

    assert refused.cause == "h would pass on from acme while its GPUs are in use."


@pytest.mark.parametrize(
    ("live", "found"),
    [
        ({"users": "vm 7 - 0000:10:00.0\nvm 8 - 0000:11:00.0"}, {"leak"}),
        ({"users": "container 7 a nvidia0\ncontainer 8 b nvidia0"}, {"external"}),
        ({"fabric": gpus.fabric_xml([1] * 8)}, {"external"}),
        (
            {"fabric": gpus.fabric_xml([1] * 8), "users": "vm 7 a 0000:10:00.0\nvm 8 b 0000:11:00.0"},
            {"leak", "external"},
        ),
        ({"fabric": ""}, {"unreadable"}),
    ],
)
def test_an_audit_of_a_server_that_fabctl_has_never_touched(tmp_path, live, found):
    assert rules(fabric.audit(gpus.snapshot(gpus.server(tmp_path), h=live))) == found


def test_gpus_in_guests_show_no_module_and_a_guest_must_have_no_nvswitch(hypervisor):
    config = re.sub(r"(?m)^(?:<gpu |GPU \d+: ).*\n", "", hypervisor.configs()["h"]).replace(" nvidia\n", " vfio-pci\n")
    hypervisor.write(twin("h"), config.replace("### pci\n", "### pci\n0000:05:00.0 0x068000 vfio-pci\n"))
    guests = "vm 7 acme-vm 0000:10:00.0\nvm 8 globex-vm 0000:14:00.0"

    assert verify_live(hypervisor, h={"users": guests}).verdict == "pass"
    assert rules(fabric.audit(hypervisor.root / "snapshot")) == {"external"}
    assert "0000:05:00.0" in quoted(verify_live(hypervisor, h={"users": f"{guests} 0000:05:00.0"}), "external")


def test_undoing_gives_each_tenant_its_own_slice_back(tmp_path):
    share, host = "{gpu: 0, mig: 2g.20gb}", platforms.host("gpu-host")
    site = gpus.server(tmp_path, acme=share, globex=share)
    for name in ("globex", "acme"):
        site.push(name)
    before = site.configs()["h"]

    taken = host.apply(before, ["scope acme", "scope globex"])

    assert host.apply(taken, host.restore(taken, before)) == before


def test_the_instance_of_a_guest_that_is_off_is_not_cut_away(tmp_path):
    share = "{gpu: 0, vgpu: H100-3-40C}"
    site = gpus.server(tmp_path, HYPERVISOR, acme=share, globex=share)
    site.push()
    give(site, "acme", "{gpu: 0, vgpu: H100-7-80C}")
    give(site, "globex", "{gpu: 1, vgpu: H100-3-40C}")

    assert "globex may be working" in refusal(site, "acme")


def test_the_gpus_of_a_tenant_that_is_removed_go_to_the_next_in_one_push(shared_server):
    (shared_server.root / "tenants/acme.yaml").unlink()
    give(shared_server, "globex", f"[0-5, {SLICE}]")

    shared_server.push("acme", "globex")

    assert shared_server.verify().verdict == "pass"


def test_scoping_needs_a_board_that_is_not_partitioned(hypervisor):
    gpus.server(hypervisor.root, acme="0-1", globex="2-7")

    assert "which needs `nvlink: partitions` or FABRIC_MODE=0" in refusal(hypervisor)


def test_protected_pcie_is_confidential_and_is_left_by_hand(hypervisor):
    hypervisor.append("tenants/globex.yaml", "confidential: true\n")
    for bus in (14, 15):
        hypervisor.edit(twin("h"), f"{bus}:00.0 twin CC mode is off", f"{bus}:00.0 twin PPCIe mode is on")
    hypervisor.push()
    assert hypervisor.verify().verdict == "pass"

    give(hypervisor, "globex", "4-5")

    assert "--set-ppcie-mode=off" in refusal(hypervisor, "globex")


@pytest.mark.parametrize("settings", ["gpus: 8, modules: [1, 2]", "gpus: 2, nvlink: partitions, modules: [1, 1, 2]"])
def test_modules_fit_the_number_of_gpus(tmp_path, settings):
    assert "another module ID for each" in errors(gpus.server(tmp_path, settings, acme="0-1"))[0]
