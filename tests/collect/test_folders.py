"""Every file of a folder is read, makes the verdict unproven, or is named as skipped."""

import json
import os
import shutil
from pathlib import Path

import pytest

import fabric
from fabric import files
from fabric.collect import snapshot
from tests.support import fabrics
from tests.support.reports import LEAK, texts, to_files
from tests.support.site import ROOT, Site, rules, run

GOLDEN = ROOT / "golden/demo"
SWITCHES = {path.stem: path.read_text() for path in GOLDEN.glob("*.cfg") if path.stem[:4] in ("leaf", "spin")}
LEAKING = SWITCHES["leaf1"].replace("\nrouter bgp", f"\n{LEAK}\nrouter bgp")
JUNOS = "system {\n    host-name border1;\n}\n"
# What RANCID's aeos.pm and Oxidized's eos.rb put above a config.
RANCID = "!RANCID-CONTENT-TYPE: arista\n!\n!Model: DCS-7050SX3\n!Flash: -rwx 81 boot-config\n!\n"
OXIDIZED = "! System information\n!   Model                    Description\n! \n"

pytestmark = pytest.mark.usefixtures("parse_once")


def lay_out(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def switches(pattern, head="", **changed):
    return {pattern.format(name): head + text for name, text in (SWITCHES | changed).items()}


def skipped(report):
    return {entry.path for entry in report.provenance.skipped}


def unreadable(report):
    assert (report.verdict, rules(report)) == ("unproven", {"unreadable"})
    return " ".join(f"{x.message} {item.file} {item.text}" for x in report.findings for item in x.evidence)


@pytest.fixture
def rancid(tmp_path):
    """Two groups under RANCID's base folder."""
    configs = {
        f"{'core' if 'spine' in name else 'pods'}/configs/{name}.dc1.example.net": RANCID + text
        for name, text in SWITCHES.items()
    }
    listed = "".join(f"{Path(name).name.upper()};arista;up\n" for name in configs if name.startswith("pods"))
    housekeeping = dict.fromkeys(("pods/routers.up", "pods/runcount", "pods/configs/.cvsignore"), "")
    housekeeping |= {"pods/configs/CVS/Entries": "D\n", "CVS/pods/configs/leaf1,v": LEAKING}
    housekeeping |= {"logs/pods.20260101.000101": "starting\n", "pods/configs/leaf2.dc1.example.net.new": "!\n"}
    return lay_out(
        tmp_path / "rancid", configs | housekeeping | {"pods/router.db": f"# a comment\n{listed}old;cisco;down\n"}
    )


def test_rancids_layout(rancid):
    report = fabric.audit(rancid)

    assert (report.verdict, len(report.devices), len(report.tenants)) == ("pass", len(SWITCHES), 3)
    assert skipped(report) == {
        *("CVS/", "logs/pods.20260101.000101", "pods/router.db", "pods/routers.up", "pods/runcount"),
        *("pods/configs/CVS/", "pods/configs/.cvsignore", "pods/configs/leaf2.dc1.example.net.new"),
    }


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"pods/configs/border1": "#RANCID-CONTENT-TYPE: juniper\n" + JUNOS}, "border1: the config is cut short"),
        ({"pods/configs/border1": ""}, "border1 is not recognised"),
        ({"pods/configs/border1.raw": "spawn ssh border1\n"}, "collector did not finish"),
        ({"core/router.db": "border1;arista;up\n"}, "border1: its config is not in the snapshot"),
        ({"core/router.db": "spine1.dc1.example.net;arista;down\n"}, "no longer collected"),
    ],
)
def test_what_rancid_lacks(rancid, contents, cause):
    assert cause in unreadable(fabric.audit(lay_out(rancid, contents)))


def test_a_secret_that_a_collector_removed_ends_no_section(tmp_path):
    """RANCID puts its comment at the margin, in the middle of `router bgp`."""
    configs = fabrics.configs()
    name = next(name for name, text in configs.items() if "\n   vrf " in text)
    before = fabric.audit(lay_out(tmp_path, configs)).to_json()
    commented = configs[name].replace("\n   vrf ", "\n! neighbor SPINES password <removed>\n   vrf ")
    hidden = "username admin secret sha512 <secret hidden>\nsnmp-server community <configuration removed>\n"

    after = fabric.audit(lay_out(tmp_path, {name: RANCID + hidden + commented})).to_json()

    assert (after["verdict"], after) == ("pass", before)


@pytest.mark.parametrize(
    "pattern", ["{}", "pods/{}", "a/b/c/{}.txt", "{}/show_running-config.txt", "{}/running-config"]
)
def test_a_leak_is_found_wherever_its_file_lies(tmp_path, pattern):
    contents = switches("configs/{}" if pattern.startswith("pods") else "{}.cfg", OXIDIZED)
    del contents[next(name for name in contents if "leaf1" in name)]
    path = pattern.format("leaf1")

    report = fabric.audit(lay_out(tmp_path, contents | {path: OXIDIZED + LEAKING}))

    (line,) = (item for item in report.findings[0].evidence if item.text == LEAK)
    assert (report.verdict, line.device, line.file) == ("fail", "leaf1", path)
    assert (tmp_path / path).read_text().split("\n")[line.line - 1] == LEAK


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("border1", JUNOS),
        ("edge/192.0.2.1", "an unknown syntax\n"),
        ("border1.txt", JUNOS),
        ("border1.cfg.gz", b"\x1f\x8b\x08\x00\xff\xfe"),
        ("edge/core", bytes(range(256))),
    ],
    ids=lambda value: value if len(value) < 16 else "",
)
def test_a_file_among_the_configs_that_is_not_understood(tmp_path, name, content):
    assert name in unreadable(fabric.audit(lay_out(tmp_path, switches("{}.cfg") | {name: content})))


def test_text_files_are_configs_where_the_configs_are_text_files(tmp_path):
    other = {"border1.txt": "an unknown syntax\n", "notes.txt": "call the vendor\n"}
    assert skipped(fabric.audit(lay_out(tmp_path / "a", switches("{}.cfg") | other))) == set(other)

    report = fabric.audit(lay_out(tmp_path / "b", switches("{}.txt") | other))
    assert ("border1" in unreadable(report), skipped(report)) == (True, {"notes.txt"})


def test_notes_beside_configs_are_named_in_every_format(tmp_path):
    notes = {"notes.txt": LEAKING, "plan": LEAKING, "docs/change.txt": LEAKING, "misc/idea.txt": "vrf instance a\n"}
    notes |= {"README.md": JUNOS, "misc/rack.png": b"\x89PNG", "show/ghost/routes.txt": "", ".git/HEAD": ""}
    root = lay_out(tmp_path / "site", switches("configs/{}.cfg") | notes)

    result = run("audit", root, *to_files(tmp_path))

    names = {*notes, "show/ghost/", ".git/"} - {"show/ghost/routes.txt", ".git/HEAD"}
    assert (result.exit_code, skipped(fabric.audit(root))) == (0, names)
    for text in (result.stdout, run("audit", root, "--json").stdout, *texts(tmp_path).values()):
        assert [name for name in names if name not in text] == []
    assert "rack.png" not in run("audit", root, "--tenant", "acme", "--hand-over", "--json").stdout


def test_links_that_loop_are_followed_once(tmp_path):
    root = lay_out(tmp_path / "site", switches("pods/{}"))
    (root / "pods/again").symlink_to(".")
    (root / "pods/up").symlink_to("../..")
    lay_out(tmp_path, {"elsewhere/partitions.conf": "Default=0x7fff, ipoib : ALL=full ;\n"})
    report = fabric.audit(root)
    assert (report.verdict, skipped(report)) == ("pass", {"pods/again/", "pods/up/"})

    (root / "ib").symlink_to("../elsewhere")
    assert fabric.audit(root).planes["infiniband"] == "fail"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "a pipe"),
        (lambda path: path.symlink_to("nowhere"), "No such file"),
        (lambda path: path.symlink_to(path.name), "symbolic links"),
        (lambda path: path.touch() or os.truncate(path, files.MAX_FILE_BYTES + 1), "larger than"),
        (lambda path: lay_out(path, {"HEAD": "ref: refs/heads/main\n", "objects/pack/a": ""}), "git clone"),
    ],
)
def test_what_cannot_be_opened(tmp_path, make, cause):
    make(lay_out(tmp_path, switches("{}")) / "border1")

    assert cause in unreadable(fabric.audit(tmp_path))


def test_a_folder_that_cannot_be_listed(tmp_path, monkeypatch):
    lay_out(tmp_path, switches("{}") | {"closed/border1": JUNOS})
    listing = os.scandir

    def refusing(path):
        if Path(path).name == "closed":
            raise PermissionError(13, "Permission denied")
        return listing(path)

    monkeypatch.setattr(os, "scandir", refusing)

    assert "closed: the folder cannot be read" in unreadable(fabric.audit(tmp_path))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("retired/spine1", "two files disagree"), ("pods/spine1.cfg", "two files"), ("pods/10.0.0.1", "its hostname")],
)
def test_two_files_for_one_device(tmp_path, name, cause):
    older = SWITCHES["spine1"].replace("\nrouter bgp", "\nip routing\nrouter bgp")

    assert cause in unreadable(fabric.audit(lay_out(tmp_path, switches("pods/{}") | {name: older})))


def test_an_equal_copy_in_another_group_is_one_device(tmp_path):
    report = fabric.audit(lay_out(tmp_path, switches("pods/{}") | {"all/spine1": SWITCHES["spine1"]}))

    assert (report.verdict, len(report.devices)) == ("pass", len(SWITCHES))


@pytest.mark.slow
def test_the_commands_with_an_intent_read_such_folders_too(cloud, tmp_path):
    # Such a folder has no live state of the subnet manager, and no manifest that calls it a twin.
    cloud.edit("fabric.yaml", "platform: opensm", "platform: opensm, simulator: true")
    configs = {f"{name[:2]}/{name.upper()}.example.net": text for name, text in cloud.configs().items()}
    root = lay_out(tmp_path / "oxidized", configs | {"README": "notes"})
    verified = cloud.run("verify", "--snapshot", root, "--json")
    planned, imported = cloud.run("plan", "--snapshot", root), run("import", root, "--out", tmp_path / "new")

    assert (verified.exit_code, json.loads(verified.stdout)["skipped"]) == (
        0,
        [{"path": "README", "reason": "not a config"}],
    )
    assert (planned.exit_code, "README" in planned.stderr, "README" in imported.stdout) == (0, True, True)

    lay_out(root, {"le/border1": JUNOS})
    assert cloud.run("verify", "--snapshot", root).exit_code == 3
    assert cloud.run("explain", "gpu01", "gpu05", "--snapshot", root).exit_code == 3
    assert "Skipped border1" in cloud.run("plan", "--snapshot", root).stderr


def test_a_snapshot_deep_in_a_folder_is_held_against_its_manifest(tmp_path):
    site = Site(shutil.copytree(ROOT / "inventories/demo", tmp_path / "site", ignore=shutil.ignore_patterns(".fabctl")))
    site.run("collect", "--out", tmp_path / "all/east/today")
    (tmp_path / "all/east/today/configs/spine1.cfg").unlink()

    assert "spine1: its config is not in the snapshot" in " ".join(
        x.message for x in fabric.audit(tmp_path / "all").findings
    )


def test_a_file_may_be_called_after_the_address_of_one_device(tmp_path):
    lay_out(tmp_path, dict.fromkeys(("192.0.2.1", "SW-7.example.net.cfg", "127.0.0.1"), SWITCHES["leaf1"]))
    addresses = {"leaf1": "192.0.2.1", "leaf2": "sw-7.example.net", "spine1": "127.0.0.1", "spine2": "127.0.0.1"}
    readings = snapshot.load(tmp_path, dict.fromkeys(addresses, "eos"), addresses).readings

    assert {reading.name for reading in readings if reading.capture} == {"leaf1", "leaf2", "127.0.0.1"}


def test_a_script_is_not_taken_for_a_broken_partitions_conf(tmp_path):
    script = "import os\n" + (GOLDEN / "sm1.cfg").read_text()
    report = fabric.audit(lay_out(tmp_path, switches("{}.cfg") | {"make.py": script}))

    assert (report.verdict, skipped(report)) == ("pass", {"make.py"})


def test_variables_beside_a_copy_of_etc_are_no_device(tmp_path):
    startup = "- set:\n    system:\n      hostname: leaf1\n"
    lay_out(tmp_path, {"leaf1/etc/nvue.d/startup.yaml": startup, "leaf1/variables": "---\nhostname: leaf1\n"})

    assert [reading.name for reading in snapshot.read(tmp_path)] == ["leaf1"]
