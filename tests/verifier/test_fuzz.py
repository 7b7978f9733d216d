"""A few seeds of tests/support/fuzzing.py, and one case of each kind of fault that longer runs have found."""

import json

import pytest

from tests.support import fuzzing


@pytest.fixture(scope="module")
def among(tmp_path_factory):
    return fuzzing.own_samples(tmp_path_factory.mktemp("samples"))


def test_every_platform_has_a_sample(among):
    assert {sample.platform for sample in among} == set(fuzzing.platforms.readable())


@pytest.mark.slow
def test_damaged_files_neither_crash_nor_hang_nor_pass(among, tmp_path):
    for seed in range(135):
        fuzzing.attempt(seed, tmp_path / "case", among)


def test_damaged_live_state(shared, tmp_path):
    among = list(fuzzing.samples(shared / "cases/linux/clean"))
    for seed in range(0, 180, len(fuzzing.TARGETS)):
        fuzzing.attempt(seed, tmp_path / "case", among)


def edited(among, folder, platform, edit):
    sample = next(x for x in among if x.platform == platform)
    file, data = next(iter(sample.files.items()))
    return fuzzing.read(folder / "case", sample, {file: edit(data.decode()).encode()})[0].parse()


@pytest.mark.parametrize(("platform", "key"), [("nvos", "name"), ("ufm", "partition")])
@pytest.mark.parametrize("name", [7, [], {}, "\ud800"], ids=ascii)
def test_a_partition_whose_name_is_no_text(among, tmp_path, platform, key, name):
    def rename(text):
        return json.dumps({number: entry | {key: name} for number, entry in json.loads(text).items()})

    device = edited(among, tmp_path, platform, rename)

    if isinstance(name, str):
        assert any("\ufffd" in source.text for sources in device.facts.values() for source in sources)
    else:
        assert "is no text" in device.gaps[0].source.text


@pytest.mark.parametrize(
    ("platform", "lines"),
    [
        ("nxos", "router bgp 1\n  neighbor 192.0.2.1\n    remote-as 100.64.0.4"),
        ("nxos", "interface nve1\n  member vni 1-16777214"),
        ("eos", "vlan 1-999999999"),
        ("eos", f"router bgp 1\n   neighbor 192.0.2.1 remote-as {'9' * 5000}"),
        ("nvue", "nv set bridge domain br_default vlan 1-999999999"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_number_that_cannot_be_is_unparsed(among, tmp_path, platform, lines):
    device = edited(among, tmp_path, platform, lambda text: f"{text}{lines}\n")

    assert lines.split("\n")[-1].strip() in [source.for_vouching for source in device.unparsed]


@pytest.mark.parametrize(
    ("platform", "lines"),
    [
        ("eos", "interface Ethernet" + "1-9999," * 2000 + "1\n"),
        ("eos", "vlan 1-4094\n" * 200),
        ("nxos", "interface Ethernet1/1 - 999\n" + "  mtu 9216\n" * 600),
        ("nvue", "nv set interface swp1-8000 bridge domain br_default vlan 1-4094\n"),
        ("linux", "\n" * 1_000_001),
        ("linux", "!" * 1_000_001),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_a_config_beyond_a_limit_is_unreadable(among, tmp_path, platform, lines):
    device = edited(among, tmp_path, platform, lambda text: text + lines)

    assert (device.facts, "its config is too large" in device.gaps[0].cause) == ({}, True)


def test_the_answer_of_ufm_may_be_one_long_line(among, tmp_path):
    device = edited(among, tmp_path, "ufm", lambda text: text.replace("\n", "") + " " * 1_000_001)

    assert (bool(device.facts), device.gaps) == (True, [])


def test_a_partition_file_that_names_all_ports_without_end(among, tmp_path):
    device = edited(among, tmp_path, "opensm", lambda _: "".join(f"p{n}={n}:ALL;\n" for n in range(1, 2100)))

    assert [gap.source.line for gap in device.gaps] == [2049]
