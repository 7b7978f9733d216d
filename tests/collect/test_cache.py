"""The cache, the workers and a server's memory make a run shorter, and never change its report."""

import json
import os
import random
import shutil
import threading
import zlib
from dataclasses import replace

import pytest

import fabric
from benchmarks import route_tables
from fabric import api, processes
from fabric.collect import cache, encoding, live_files, snapshot
from fabric.collect.parsing import parse_all
from fabric.collect.snapshot import Reading, Snapshot
from fabric.model import route_groups
from fabric.model.device import Capture
from fabric.service.rechecking import Memory
from fabric.verifier import verdict
from tests.support import planting
from tests.support.site import ROOT, Site, run

EDITS = [
    ("route-target import evpn 65000:10000", "route-target import evpn 65000:10002"),
    ("switchport access vlan 100", "switchport access vlan 101"),
    ("\nhostname ", "\nfrobnicate level 3 s3cret\nhostname "),
    ("\nend\n", "\n"),
    ('"vni": 10000', '"vni": 10002'),
    ('"metric": 0', '"metric": 5'),
]


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collected")
    assert run("init", folder / "site", "--leaves", 2, "--tenants", 2).exit_code == 0
    Site(folder / "site").edit("fabric.yaml", "platform: opensm", "platform: opensm, simulator: true")
    route_tables.write(folder / "site", folder / "snapshot")
    return fabric.load(folder / "site"), folder / "snapshot"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, parse_once):
    """The smallest fabric counts as large. Returns the cache's folder."""
    monkeypatch.setattr(processes, "LONG_WORK", 0)
    monkeypatch.setattr(route_groups, "FEWEST", 0)
    monkeypatch.setattr(live_files, "LARGE", 100)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    return tmp_path / "home/fabctl/parsed-1"


@pytest.fixture
def parses(monkeypatch):
    """The switches that this process parses."""
    names, parse = [], Reading.parse
    monkeypatch.setattr(Reading, "parse", lambda one: (one.platform == "eos" and names.append(one.name)) or parse(one))
    return names


def cached(design, readings):
    return api.judge(design, Snapshot(readings), (), lambda: cache.open_for(design.inventory.root))


def edited(reading, old, new):
    show = {name: text.replace(old, new, 1) for name, text in reading.capture.show.items()}
    return replace(reading, capture=Capture(reading.capture.config.replace(old, new, 1), show))


def test_cached_remembered_and_fresh_runs_give_the_same_report(collected):
    (design, folder), chance, memory, verdicts = collected, random.Random(5), Memory(), set()
    healthy = snapshot.read(folder)
    leaves = [index for index, reading in enumerate(healthy) if reading.name.startswith("leaf")]
    for edit in [*chance.sample(EDITS, len(EDITS)), *chance.choices(EDITS, k=2)]:
        readings, index = list(healthy), chance.choice(leaves)
        readings[index] = edited(healthy[index], *edit)
        assert readings[index].digest() != healthy[index].digest(), edit
        fresh = api.judge(design, Snapshot(readings)).to_json()
        verdicts.add(fresh["verdict"])

        for _ in range(2):
            assert cached(design, readings).to_json() == fresh, edit
        assert memory.judge(design, Snapshot(readings)).to_json() == fresh, edit
    assert verdicts == {"pass", "fail", "unproven"}


def test_only_the_switch_that_changed_is_parsed_again(collected, parses):
    design, folder = collected
    readings = snapshot.read(folder)
    cached(design, readings)
    parses.clear()

    cached(design, [edited(one, *EDITS[4]) if one.name == "leaf2" else replace(one, time="") for one in readings])

    assert parses == ["leaf2"]


@pytest.mark.parametrize("harm", ["cut", "flipped", "swapped", "folder", "deleted", "new code"])
def test_a_damaged_or_outdated_entry_is_not_used(collected, home, parses, monkeypatch, harm):
    design, folder = collected
    first = fabric.verify(design, snapshot=folder, cache=True).to_json()
    entries = {path: path.read_bytes() for path in home.iterdir()}
    for (path, data), other in zip(entries.items(), reversed(entries.values()), strict=True):
        path.write_bytes(
            {"cut": data[:50], "flipped": data[:-1] + bytes([data[-1] ^ 1]), "swapped": other}.get(harm, data)
        )
        if harm == "folder":
            path.unlink()
            path.mkdir()
    if harm == "deleted":
        shutil.rmtree(home.parent)
    if harm == "new code":
        monkeypatch.setattr(cache, "code_digest", lambda: b"another")
    parses.clear()

    assert fabric.verify(design, snapshot=folder, cache=True).to_json() == first
    assert len(parses) == len(entries) == 4


def test_no_cache_lies_where_others_could_write_it(collected, home, tmp_path):
    root = collected[0].inventory.root
    assert cache.open_for(root)
    assert cache.open_for(tmp_path) is None
    assert cache.open_for(root, [tmp_path / "home"]) is None
    home.chmod(0o770)
    assert cache.open_for(root) is None


@pytest.mark.parametrize(("words", "kept"), [("audit", False), ("verify --no-cache", False), ("verify", True)])
def test_which_commands_keep_a_cache(collected, home, words, kept):
    design, folder = collected
    more = [folder] if words == "audit" else ["--snapshot", folder]

    result = run("-i", design.inventory.root, *words.split(), *more, "--jobs", 1)

    assert (result.exit_code, home.exists()) == (0, kept)
    assert "Parsing: " in result.output


@pytest.mark.parametrize("platform", ["eos", "nxos", "linux", "nvue"])
def test_an_entry_has_no_secret_and_vouching_still_sees_the_whole_line(home, tmp_path, platform):
    lines = planting.COMMANDS if platform == "nvue" else [*planting.ANYWHERE, *planting.LINES[platform][""]]
    configs = [planting.Markers().fill(line) + "\nend\n" for line in lines]
    readings = [Reading(f"leaf{n}", platform, Capture(text, modelled=True)) for n, text in enumerate(configs)]

    first, second = (parse_all(readings, lambda: cache.open_for(tmp_path / "site")) for _ in range(2))

    stored = [zlib.decompress(path.read_bytes()[32:]).decode() for path in home.iterdir()]
    assert stored and planting.MARKER.findall("".join(stored)) == []
    wholes = [[line.for_vouching for device in devices for line in device.unparsed] for devices in (first, second)]
    assert first == second and wholes[0] == wholes[1]
    assert planting.MARKER.search("".join(wholes[1]))


@pytest.mark.slow
def test_every_golden_switch_comes_back_as_it_was():
    readings = [one for folder in sorted((ROOT / "golden").iterdir()) for one in snapshot.read(folder)]
    readings.append(Reading("nxos", "nxos", Capture("feature interface-vlan\ninterface Vlan1\n", modelled=True)))
    switches = [
        (one.capture.config, device) for one in readings if (device := one.parse()).kind == "switch" and one.capture
    ]

    assert switches
    for config, device in switches:
        back = encoding.decode(encoding.encode(device, config), config)
        assert (back, list(back.facts)) == (device, list(device.facts))


@pytest.fixture
def forks(monkeypatch):
    """Other tests may have left a thread."""
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    with processes.using(2):
        yield


def test_workers_give_the_same_report_and_the_same_configs(collected, parses, forks):
    design, folder = collected
    two = fabric.verify(design, snapshot=folder).to_json(), route_tables.configs.render(design)
    assert parses == []

    with processes.using(1):
        one = fabric.verify(design, snapshot=folder).to_json(), route_tables.configs.render(design)

    assert json.dumps(one) == json.dumps(two)


def test_what_a_worker_dies_of_is_done_here():
    parent = os.getpid()

    def task(number):
        return os._exit(9) if number == 3 and os.getpid() != parent else number

    assert list(processes.in_order(task, range(8), 2)) == list(range(8))


def test_a_small_fabric_gets_no_process_and_no_cache(collected, home, parses, forks, monkeypatch):
    monkeypatch.setattr(processes, "LONG_WORK", 1.5)

    fabric.verify(collected[0], snapshot=collected[1], cache=True)

    assert (len(parses), home.exists()) == (4, False)


def test_a_table_that_changes_after_its_checksum_was_taken_is_refused(collected, tmp_path):
    folder = shutil.copytree(collected[1], tmp_path / "snapshot")
    readings = snapshot.read(folder)
    (folder / "show/leaf1" / route_tables.FILES[4]).write_text('{"vrfs": {}}')

    with pytest.raises(fabric.InputError, match="it changed while it was read"):
        parse_all(readings)


def test_a_server_analyses_again_only_after_a_change_that_parsing_shows(collected, tmp_path, monkeypatch):
    site, memory = Site(shutil.copytree(collected[0].inventory.root, tmp_path / "site")), Memory()
    readings, runs, verify = snapshot.read(collected[1]), [], verdict.verify
    monkeypatch.setattr(verdict, "verify", lambda *given: runs.append(1) or verify(*given))

    def check(edit=("", "")):
        return memory.judge(memory.load(site.root), Snapshot([edited(one, *edit) for one in readings])).verdict

    assert (check(), check(), check(EDITS[5]), len(runs)) == ("pass", "pass", "pass", 1)
    assert (check(EDITS[4]), check(), len(runs)) == ("fail", "pass", 3)
    file = site.root / "tenants/acme.yaml"
    before = file.stat()
    site.edit("tenants/acme.yaml", "attach: routed", "attach: bridged")
    site.edit("tenants/acme.yaml", "compute:", "backnd:")
    assert file.stat().st_size == before.st_size
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (check(), len(runs)) == ("fail", 4)
