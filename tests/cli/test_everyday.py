"""`show`, the JSON Schema, completion, colour and "did you mean"."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner
from ruamel.yaml import YAML

from fabric.cli import completion
from fabric.cli.main import cli
from fabric.errors import closest
from fabric.intent import jsonschema as schemas
from fabric.intent import schema
from fabric.policy import schema as policy_schema
from tests.support.groups import ACME
from tests.support.reports import crowd
from tests.support.site import ROOT, run

# Editors read YAML 1.2, and some can be set to 1.1.
LOADERS = (YAML(typ="safe", pure=True).load, yaml.safe_load)
EXAMPLES = [
    (path, "fabric" if path.name == "fabric.yaml" else path.parent.name[:-1])
    for pattern in ("fabric.yaml", "tenants/*.yaml", "services/*.yaml")
    for path in sorted(ROOT.glob(f"[il]*/*/{pattern}"))
]


def test_show_lists_the_ids_that_a_push_writes(demo):
    demo.append("tenants/acme.yaml", "  nfs: {nics: frontend, kind: storage}\n")
    before = json.loads(demo.run("show", "--json").stdout)
    demo.push("acme")
    after = json.loads(demo.run("show", "--json").stdout)

    acme, config = after["tenants"]["acme"], demo.configs()["leaf1"]
    assert [name for name, x in before["tenants"].items() if x["provisional"]] == ["acme"]
    assert before["tenants"]["acme"] | {"provisional": False} == acme
    assert f"vxlan vrf acme vni {acme['vni']}\n" in config
    assert f"interface Vlan{acme['networks']['front']['vlans']['leaf1']}\n" in config
    assert f"acme={acme['pkey']}" in demo.configs()["sm1"]
    assert "10.20.0.0/24" in demo.run("show", "--tenant", "globex").stdout


def test_pools_count_what_is_held_and_what_rests(demo):
    demo.append("fabric.yaml", "pools: {pkey: [0x0100-0x0102, 0x0102-0x0104], ipv4: 10.128.0.0/20}\n")
    (demo.root / "tenants/initech.yaml").unlink()

    def pools():
        found = json.loads(demo.run("show", "--json").stdout)
        return found["departed"], *(
            [found["pools"][x][key] for key in ("held", "resting", "free")] for x in ("pkey", "ipv4")
        )

    # globex has one subnet outside the pool.
    assert pools() == (["initech"], [3, 0, 2], [8 * 256, 0, 8 * 256])
    demo.push("initech")
    assert pools() == ([], [2, 1, 2], [5 * 256, 3 * 256, 8 * 256])
    assert "60.0%" in demo.run("show").stdout


@pytest.fixture(scope="module")
def validators():
    found = {kind: json.loads(run("schema", kind).stdout) for kind in ("fabric", "tenant", "service")}
    for each in found.values():
        jsonschema.Draft7Validator.check_schema(each)
    return {kind: jsonschema.Draft7Validator(each) for kind, each in found.items()}


def test_the_schema_accepts_every_example(validators):
    assert len(EXAMPLES) > 20
    for path, kind in EXAMPLES:
        for load in LOADERS:
            assert [x.message for x in validators[kind].iter_errors(load(path.read_text()))] == [], path


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("tenant", ACME),
        ("tenant", "hosts: [1, gpu2]\nvni: '5000'\npkey: 0x0101\nipoib: no\nguards:\nrd: 65000:10\ndescription: 2024"),
        ("tenant", "hosts: a\nnetworks: {front: , b: {ipv6: off, nics: [x, y], addresses: {'a:eth0': 10.0.0.9}}}"),
        ("tenant", "hosts: a\ngroups: {x: a, y: [a]}\nallow: {to: x, tcp: all}\ngateway: {host: fw, vlan: 9}"),
        ("tenant", "gpus: {a: 0, b: [0, 1], c: [{gpu: 6, mig: 3g.40gb}, 0-3]}"),
        ("fabric", "devices: {a: , b: {asn: 1.10}}\nescapes: [{name: x, component: toolkit, fixed: 1.19}]"),
        ("fabric", "devices: {a: &leaf {platform: eos}, b: {<<: *leaf}}\npools: {vlan: [100-199, 300]}"),
    ],
)
def test_the_schema_accepts_the_short_forms_that_fabctl_does(validators, kind, text):
    from fabric import yamlfile

    getattr(schema, kind.title()).model_validate(yamlfile.read(text, "", []).data)

    assert all(validators[kind].is_valid(load(text)) for load in LOADERS)


def misspelt(data, named=False):
    """The data, once for each of its keys, with that key misspelt. Below some keys, the user chooses the names."""
    if isinstance(data, list):
        yield from ([*data[:n], x, *data[n + 1 :]] for n, item in enumerate(data) for x in misspelt(item))
    for key, value in data.items() if isinstance(data, dict) else ():
        if not named:
            yield {**data, f"{key}x": value}
        free = not named and key in ("devices", "networks", "groups", "gpus", "addresses")
        yield from ({**data, key: x} for x in misspelt(value, free))


def test_the_schema_rejects_every_misspelt_key(validators):
    texts = [(path.read_text(), kind) for path, kind in EXAMPLES if "hgx" in path.parts or "enterprise" in path.parts]
    wrong = [(x, kind) for text, kind in (*texts, (ACME, "tenant")) for x in misspelt(yaml.safe_load(text))]

    assert len(wrong) > 80
    assert [data for data, kind in wrong if validators[kind].is_valid(data)] == []


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("service", "hosts: a\nuses: b"),
        ("service", "vni: 5"),
        ("tenant", "networks: {a: {attach: routd}}"),
        ("tenant", "networks: {a: {vlan: 5000}}"),
        ("tenant", "guards: maybe"),
        ("fabric", "devices: {a: {platform: eoss}}"),
        ("fabric", "devices: {}\nworkers: 0"),
    ],
)
def test_the_schema_rejects_wrong_values(validators, kind, text):
    assert not validators[kind].is_valid(yaml.safe_load(text))


def test_the_schemas_are_written_with_the_editors_setting(tmp_path):
    setting = json.loads(run("schema", "--out", tmp_path).stdout)["yaml.schemas"]

    assert {glob: json.loads(Path(file).read_text()) for file, glob in setting.items()} == {
        "fabric.yaml": schemas.of("fabric"),
        "tenants/*.yaml": schemas.of("tenant"),
        "services/*.yaml": schemas.of("service"),
        "provider.yaml": schemas.of("provider"),
        "policy.yaml": policy_schema.json_schema(),
    }


def complete(*words):
    """The words are parted as bash parts them."""
    names = {
        "_FABCTL_COMPLETE": "bash_complete",
        "COMP_WORDS": "\n".join(("fabctl", *words)),
        "COMP_CWORD": str(len(words)),
    }
    return [line.partition(",")[2] for line in CliRunner().invoke(cli, prog_name="fabctl", env=names).stdout.split()]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["ex"], ["explain"]),
        (["push", "--tenant", ""], ["datalake", "finance", "research"]),
        (["verify", "--tenant", "=", "f"], ["finance"]),
        (["explain", ""], ["fw1", "gpu01", "gpu02", "gpu03", "gpu04", "gpu05", "lake1", "lake2"]),
        (["explain", "gpu01", ":", "r"], ["rdma0", "rdma1"]),
        (["explain", "gpu01", ":", "bmc", "la"], ["lake1", "lake2"]),
        (["-i", str(ROOT / "inventories/demo"), "show", "-t", "a"], ["acme"]),
        (["-i", "nowhere", "explain", ""], []),
        (["init", "x", "--platform", "n"], ["nvue", "nxos"]),
    ],
)
def test_completion(monkeypatch, words, expected):
    monkeypatch.chdir(ROOT / "inventories/enterprise/tenants")

    assert complete(*words) == expected


def test_completion_reads_a_spreadsheets_file_and_offers_only_names(demo):
    (demo.root / "cabling.csv").write_text("Rack 7\nNIC; Host;Device\neth0; gpu01 ;a\neth0;$(x);a\n", "utf-16")

    assert completion.matching(completion.hosts, demo.root, "") == ["gpu01"]
    assert completion.matching(completion.devices, demo.root, "s") == ["sm1", "spine1", "spine2"]


def test_bash_completes_through_the_script_and_imports_nothing_heavy():
    script = """eval "$(fabctl completion bash)"; COMP_WORDS=(fabctl explain gpu01 : e); COMP_CWORD=4
        export PYTHONPROFILEIMPORTTIME=1; _fabctl_completion fabctl; echo "${COMPREPLY[@]}" """
    names = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    done = subprocess.run(
        ["bash", "-c", script], cwd=ROOT / "inventories/demo", env=names, capture_output=True, text=True
    )

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.stdout, "click" in imported) == ("eth0\n", True)
    assert imported.isdisjoint(("napalm", "ttp", "pydantic", "jinja2", "netaddr"))


@pytest.mark.parametrize(("value", "coloured"), [(None, True), ("", True), ("1", False)])
def test_no_color(demo, tmp_path, value, coloured):
    for words in (["audit", str(crowd(tmp_path / "configs", 2))], ["-i", str(demo.root), "show"]):
        assert ("\x1b[" in CliRunner().invoke(cli, words, color=True, env={"NO_COLOR": value}).stdout) == coloured


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["verfy"], "verify"),
        (["lab", "prob"], "probe"),
        (["lab", "up", "--runner", "qemo"], "qemu"),
        (["schema", "tenants"], "tenant"),
        (["completion", "bsah"], "bash"),
        (["show", "--tenant", "ACME"], "acme"),
        (["audit", "twins", "--tenant", "globx"], "globex"),
        (["init", "x", "--platform", "eso"], "eos"),
        (["init", "x", "--platform", "NX-OS"], "nxos"),
    ],
)
def test_did_you_mean(demo, monkeypatch, words, meant):
    monkeypatch.chdir(demo.root)

    result = run(*words)

    assert (result.exit_code, f"did you mean {meant!r}" in result.stderr) == (2, True)


def test_nothing_far_off_is_suggested():
    assert [closest(word, ["gpu10", "gpu01", "acme"]) for word in ("gpu1", "gpu010", "zebra", "")] == [
        "gpu01",
        "gpu10",
        None,
        None,
    ]


@pytest.mark.parametrize(
    ("old", "new", "meant"),
    [
        ("platform: eos", "platform: eso", "eos"),
        ("posture: enterprise", "posture: enterprize", "enterprise"),
        ("mlag_peer: front2", "mlag_peer: frnt2", "front2"),
    ],
)
def test_did_you_mean_in_the_inventory(fresh_enterprise, old, new, meant):
    fresh_enterprise.edit("fabric.yaml", old, new)

    assert f"did you mean {meant!r}" in fresh_enterprise.run("validate").stderr
