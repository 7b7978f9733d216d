import json
import subprocess
import sys

import pytest

import fabric
from fabric.compiler import configs
from tests.support import fabrics
from tests.support.site import ROOT, Site, run


@pytest.mark.slow
@pytest.mark.parametrize(
    "size", [[], ["--tenants", 1], ["--tenants", 9], ["--leaves", 1], ["--leaves", 3, "--tenants", 20]]
)
def test_a_new_inventory_pushes_verifies_and_audits(tmp_path, size):
    site = Site(tmp_path / "x")
    assert run("init", site.root, *size).exit_code == 0
    assert site.run("verify").exit_code == 1

    assert site.run("push", "--all").exit_code == 0

    assert site.run("verify").exit_code == 0
    assert site.run("render", "--out", tmp_path / "flat").exit_code == 0
    report = json.loads(run("audit", tmp_path / "flat", "--json").stdout)
    assert (report["verdict"], report["tenants"]) == ("pass", site.verify().tenants)
    assert "acme" in report["tenants"]


def test_with_leaves_each_has_32_gpu_ports_and_up_to_8_tenants(tmp_path):
    run("init", tmp_path, "--leaves", 4, "--tenants", 16)
    design = fabric.load(tmp_path)

    for leaf in ("leaf1", "leaf4"):
        assert sum(nic.cables[0].device == leaf for nic in design.inventory.cabling.nics()) == 32
        assert sum(leaf in tenant.vrf_devices for tenant in design.tenants.values()) == 8


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["init", "tenants"], "not an empty folder"),
        (["init", "x", "--platform", "eoss"], "did you mean 'eos'"),
        (["init", "x", "--leaves", 1, "--tenants", 9], "--leaves 2 or more"),
        (["push"], "either --tenant NAME or --all"),
        (["push", "--all", "--tenant", "acme"], "either --tenant NAME or --all"),
        (["push", "--tenant", "acmee"], "did you mean 'acme'"),
        (["verify", "--tenant", "nobody"], "there is no tenant"),
        (["-i", "tenants", "verify"], "there is no fabric.yaml"),
        (["audit", "nowhere"], "no such folder"),
        (["audit", "tenants"], "holds no configs"),
        (["audit", "twins", "--vouch", "("], "not a regular expression"),
        (["render", "--out", "fabric.yaml/x"], "cannot write"),
    ],
)
def test_bad_input_exits_2_with_a_remedy(demo, monkeypatch, words, message):
    monkeypatch.chdir(demo.root)

    result = run(*words)

    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_inventory_is_the_flag_then_the_environment_then_the_nearest(demo, fresh_enterprise, monkeypatch):
    monkeypatch.chdir(demo.root / "tenants")
    assert "3 tenants" in run("validate").stdout
    monkeypatch.setenv("FABCTL_INVENTORY", str(fresh_enterprise.root))
    assert "2 tenants" in run("validate").stdout
    assert "3 tenants" in run("-i", "..", "validate").stdout


def test_a_real_switch_is_rendered_without_an_underlay(demo):
    demo.edit("fabric.yaml", "driver: twin", "driver: napalm")

    config = configs.render(demo.load())["leaf1"]

    assert "vrf instance acme" in config
    assert not any(word in config for word in ("neighbor", "Loopback", "hostname"))


@pytest.mark.parametrize(
    "inventory", [*sorted(ROOT.glob("inventories/*/")), ROOT / "labs/evpn", ROOT / "labs/infiniband"], ids=str
)
def test_golden_configs_are_current(inventory):
    folder, design = ROOT / "golden" / inventory.name, fabric.load(inventory)
    golden = {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}
    rendered = {f"{name}.cfg": config for name, config in configs.render(design).items()}

    assert rendered | configs.host_files(design) == golden, "review the change, then run `make golden`"


def test_the_demos_twins_are_current(cloud):
    rendered = configs.render(cloud.load())

    # A partition file has its tenants in the order in which they came.
    assert sorted(cloud.configs()["sm1"].split("\n")) == sorted(rendered.pop("sm1").split("\n"))
    assert json.loads(rendered.pop("nvl1")).items() <= json.loads(cloud.configs()["nvl1"]).items()
    assert cloud.switch_configs() == rendered, "run `make golden`"


def test_a_file_that_is_no_config_is_a_blind_spot(tmp_path):
    for name, text in fabrics.configs().items():
        (tmp_path / f"{name}.cfg").write_text(text)
    (tmp_path / "README.md").write_text("notes")
    assert run("audit", tmp_path).exit_code == 0

    (tmp_path / "fw.cfg").write_bytes(b"\xff\x00set system host-name fw")
    assert run("audit", tmp_path).exit_code == 3


def test_a_devices_text_cannot_drive_the_terminal(tmp_path):
    (tmp_path / "leaf.cfg").write_text("vrf instance a\ninterface Vxlan1\n   vxlan vrf a\x1b]0;title vni 1\nend\n")

    assert "vxlan vrf a\\x1b]0;title" in run("audit", tmp_path).stdout


@pytest.mark.parametrize("leaking", [False, True])
@pytest.mark.slow
def test_the_report_stays_short_with_a_thousand_tenants(tmp_path, leaking):
    lines = [
        line
        for n in range(1, 1001)
        for line in (
            f"interface Vlan{n} > vrf t{n}; ip address 10.{n // 256}.{n % 256}.1/24",
            f"ip routing vrf t{n}",
            f"vrf instance t{n}",
            f"router bgp 1 > vrf t{n} > route-target both evpn 1:{1 if leaking else n}; redistribute connected",
        )
    ]
    (tmp_path / "leaf.cfg").write_text(fabrics.indented(lines) + "end\n")

    rows = run("audit", tmp_path).stdout.splitlines()

    assert rows[0].startswith("FAIL  Findings: 1 leak" if leaking else "PASS  1,000 tenants")
    assert len(rows) < 90
    assert max(map(len, rows)) <= 110
    findings = [finding.to_json() for finding in fabric.audit(tmp_path).findings]
    assert [(x["from"], x["to"], len(x["from_tenants"])) for x in findings] == [("*", "*", 1000)] * leaking


def test_help_imports_no_heavy_library():
    code = "import sys, fabric.cli.main; print({'napalm', 'ttp', 'pydantic'} & sys.modules.keys())"

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT).stdout == "set()\n"
