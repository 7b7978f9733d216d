"""No secret leaves a device, and a config means the same once it is masked."""

import random

import pytest
import yaml

import fabric
from fabric import platforms
from fabric.collect import snapshot
from fabric.deploy.fingerprint import fingerprint
from fabric.deploy.journal import Journal
from fabric.model.device import Capture
from fabric.platforms.common import secrets
from fabric.verifier.blindspots import not_vouched
from tests.support import planting
from tests.support.site import Site, run, unmarked


def parse(platform, config):
    return platforms.get(platform).parse("leaf", "leaf.cfg", Capture(config, modelled=True))


def whole(platform, lines):
    return f"{lines}\nend\n" if platform in ("eos", "linux") else f"{lines}\n"


@pytest.mark.slow
def test_markers_planted_in_public_configs_stay_in(shared):
    chance, configs = random.Random(15), list(planting.corpus(shared / "corpus"))
    chance.shuffle(configs)
    small = sorted(configs, key=lambda found: len(found[2]) // 6000, reverse=True)
    sample = {(platform, "\nnv set " in config): (name, platform, config) for name, platform, config in small}

    assert len(sample) == 5
    for name, platform, config in sample.values():
        planted = [found for found in planting.plantings(platform, config) if planting.MARKER.search(found[1])]
        for kind, text in chance.sample(planted, 5):
            assert planting.examine(platform, text) == (set(), True), (name, kind)


@pytest.mark.parametrize("platform", ["eos", "nxos", "linux"])
def test_every_kind_of_planted_line_is_masked(platform):
    markers, tables = planting.Markers(), planting.LINES[platform]
    names = {"interface ": "Ethernet1/1", "router bgp ": "1", "route-map ": "M permit 10"}
    for section, templates in [*tables.items(), ("", planting.ANYWHERE)]:
        header = f"{section}{names.get(section, 'red')}\n" if section else ""
        for template in templates * 3:
            rows = [" " * bool(section) + row for row in markers.fill(template).split("\n")]
            config = whole(platform, header + "\n".join(rows))
            assert planting.examine(platform, config) == (set(), True), config


@pytest.mark.parametrize("template", planting.COMMANDS)
def test_every_kind_of_planted_command_is_masked(template):
    markers = planting.Markers()
    config = "nv set evpn\n" + "".join(f"{markers.fill(template)}\n" for _ in range(3))

    assert planting.examine("nvue", config) == (set(), True)


@pytest.mark.parametrize(
    ("platform", "line", "masked"),
    [
        ("eos", "interface Ethernet1\n   description ask Jo", "   description <removed>"),
        ("eos", "interface Ethernet1\n   description SERVER_gpu01_eth0", None),
        ("eos", "interface Ethernet1\n   spanning-tree portfast edge", None),
        ("eos", "interface Ethernet1\n   speed forced 100gfull", None),
        ("eos", "vlan 10\n   name acme-web", None),
        ("eos", "vlan 10\n   name ask Jo", "   name <removed>"),
        ("eos", "ntp server vrf MGMT 192.0.2.1 prefer", None),
        ("eos", "snmp-server community 1234 ro", "snmp-server community <removed>"),
        (
            "eos",
            "ip route vrf name 10.0.0.0/8 Null0 name Jo tag 5",
            "ip route vrf name 10.0.0.0/8 Null0 name <removed> tag 5",
        ),
        ("eos", "ip nat pool OUT 192.0.2.1 192.0.2.9 prefix-length 24", None),
        ("eos", "ip nat Jo 5", "ip nat <removed> <removed> <unparsed>"),
        ("eos", "! device: leaf1 (DCS-7050SX3, EOS-4.30.1F)", None),
        ("nxos", "version 9.3(5) Bios:version", None),
        ("nxos", "interface Ethernet1/1\n  storm-control broadcast level 1.50", None),
        ("nxos", "!Command: show running-config", None),
        ("linux", "auto swp1", None),
        ("linux", "iface swp1\n post-up ip link set promisc on dev swp1", None),
        ("linux", "iface swp1\n post-up /opt/unlock 1234", " post-up /opt/unlock <removed> <unparsed>"),
        ("nvue", "nv set interface swp1 description leaf2:swp1", None),
        ("nvue", "nv set service ntp mgmt server 192.0.2.1 iburst on", None),
        ("nvue", "nv set system aaa user jo role nvue-admin", "nv set system aaa user <removed>"),
    ],
)
def test_what_is_left_of_a_line(platform, line, masked):
    assert platforms.get(platform).scrub(line).split("\n")[-1] == (masked or line.split("\n")[-1])


@pytest.mark.parametrize(
    ("platform", "lines"),
    [
        # With one mark for the rest, each would be understood.
        ("eos", "ip access-list A\n   10 permit ip any any Zq1Qz Zq2Qz"),
        ("eos", "ip route 10.0.0.0/8 192.0.2.1 Zq1Qz Zq2Qz"),
        ("eos", "management console\n   hostname Zq1Qz"),
        ("eos", "management console\n   router bgp 4200000001\n      neighbor 192.0.2.1 remote-as 1"),
        ("eos", "event-handler E\n   action bash\n      ip routing"),
        ("nxos", "interface Ethernet1/1\n  duplex Zq1Qz Zq2Qz"),
        ("nvue", "nv set interface swp1 description Zq1Qz Zq2Qz"),
        ("nvue", "nv set interface swp1 description $Zq1Qz"),
    ],
)
def test_a_line_stays_unparsed(platform, lines):
    config = whole(platform, lines)

    assert parse(platform, config).unparsed
    assert planting.examine(platform, config) == (set(), True)


def test_a_line_of_a_harmless_section_does_not_become_a_command():
    config = "management console\n   hostname Zq1Qz Zq2Qz\nend\n"

    assert parse("eos", config).unparsed == []
    assert planting.examine("eos", config) == (set(), True)


YAML = """\
- header:
    model: Zq0Qz
- set:
    # Zq1Qz
    interface:
      swp1: &port
        description: "caf\u00e9 \U0001f511 Zq2Qz
          Zq3Qz"  # Zq4Qz
        type: swp
      swp2: *port
      swp3: {description: Zq5Qz, type: swp}
    service:
      ntp:
        mgmt:
          server:
            Zq6Qz: {}
            192.0.2.1: {}
            Zq7Qz: {}
    system:
      message:
        pre-login: |
          Zq8Qz
          # Zq9Qz
      hostname: leaf1
"""


def test_yaml_keeps_its_structure():
    servers = yaml.safe_load(platforms.get("nvue").scrub(YAML))[1]["set"]["service"]["ntp"]["mgmt"]["server"]

    assert list(servers) == ["<removed>", "192.0.2.1", "<removed>2"]
    assert planting.examine("nvue", YAML) == (set(), True)


@pytest.mark.parametrize(
    "config", [YAML.replace("swp}", "swp"), "nv set evpn\nnv set system message pre-login 'Zq1Qz\nZq2Qz\n"]
)
def test_text_that_cannot_be_read_stays_so(config):
    assert parse("nvue", config).gaps
    assert planting.examine("nvue", config) == (set(), True)


@pytest.mark.parametrize(
    ("platform", "line", "pattern", "in_config", "in_snapshot"),
    [
        ("eos", "ip nat Jo 5", "ip nat .*", True, True),
        ("eos", "ip nat Jo 5", r"ip nat \S+ \S+", True, True),
        ("eos", "ip nat Jo 5", "ip nat Jo 5", True, False),
        # What is shown of a line is not the whole line.
        ("eos", "ip nat Jo 5", "ip nat", False, False),
        ("eos", "ip nat Jo 5", r"ip nat \S+", False, False),
        ("nxos", "tunnel key Jo", "tunnel key", True, True),
        ("linux", "iface swp1\n post-up ethtool -K swp1", "post-up ethtool .*", True, True),
        ("nvue", "nv set system nat Jo 5", "nv set system nat .*", True, True),
        ("nvue", "nv set system nat Jo 5", "nv set system nat", False, False),
        ("nvue", "- set:\n    system:\n      nat:\n        Jo: 5", r"nv set system nat \S+ \S+", True, True),
    ],
)
def test_a_pattern_vouches_for_the_whole_line(platform, line, pattern, in_config, in_snapshot):
    config = whole(platform, line)
    raw, kept = parse(platform, config), parse(platform, platforms.get(platform).scrub(config))

    assert (not not_vouched(raw, [pattern]), not not_vouched(kept, [pattern])) == (in_config, in_snapshot)
    assert fingerprint(raw) == fingerprint(kept)


def test_commands_that_cannot_be_restored_take_their_sections_along():
    commands = [
        "role <removed>",
        "   10 permit command <removed>",
        "   no shutdown",
        "   exit",
        "interface Vlan10",
        "   description <removed>",
        "   mtu 9000",
        "ip route 10.0.0.0/8 Null0 name <removed> tag 5",
    ]

    sent, lost = secrets.restorable(commands)

    assert sent == ["interface Vlan10", "   mtu 9000", "ip route 10.0.0.0/8 Null0 tag 5"]
    assert lost == ["role <removed>", "description <removed>", commands[-1]]


def test_live_state_loses_its_free_text():
    show = {"link.json": r'[{"ifname":"swp1","ifalias":"a \"Zq1Qz\""}]', "nft.json": '{"log": {"prefix": "Zq2Qz"}}'}

    assert secrets.in_live_state(show) == {
        "link.json": '[{"ifname":"swp1","ifalias":"<removed>"}]',
        "nft.json": '{"log": {"prefix": "<removed>"}}',
    }


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["eos", "nxos", "nvue", "linux"])
def test_no_file_or_report_has_a_secret(tmp_path, platform):
    site, out, markers = Site(tmp_path / "site"), tmp_path / "out", planting.Markers()
    run("init", site.root, "--platform", platform)
    site.push()
    twin = site.root / ".fabctl" / "twins" / "leaf1.cfg"
    if platform == "nvue":
        planted = planting.COMMANDS
    else:
        planted = [*planting.ANYWHERE, *planting.LINES[platform][""]]
        planted += (f"iface eth0\n {line}" for line in planting.LINES[platform].get("iface ", ()))
    twin.write_text(markers.fill("\n".join(planted)) + "\n" + twin.read_text())
    files = [f"--{kind}={out / kind}" for kind in ("html", "junit", "prometheus")]
    out.mkdir()

    results = [
        site.run("collect", "--out", out / "snapshot"),
        site.run("verify", "--full", *files),
        site.run("plan", "--all"),
        run("audit", twin.parent, "--json"),
    ]

    written = [path.read_text() for path in out.rglob("*") if path.is_file()]
    assert (results[0].exit_code, results[1].exit_code) == (0, 3)
    assert '"unparsed"' in results[3].output
    assert planting.MARKER.findall("".join([*written, *(result.output for result in results)])) == []
    assert fabric.audit(out / "snapshot").verdict == "unproven"


def test_a_subnet_managers_comments_stay_out_of_snapshots_and_evidence(tmp_path):
    config = "# Zq1Qz\nDefault=0x7fff : ALL=limited, SELF=full; # Zq2Qz\n"
    reading = snapshot.Reading("sm1", "opensm", Capture(config))

    snapshot.write(tmp_path, [reading])

    (kept,) = snapshot.read(tmp_path)
    assert planting.MARKER.findall(kept.capture.config + repr(reading.parse())) == []
    assert kept.parse().facts == reading.parse().facts


UNTOUCHED = {
    "eos": "event-handler {}\n   delay 5\nevent-handler {}\n   delay 6\ninterface Loopback9\n   description {}\n",
    "nxos": "role name {}\n  rule 1 deny read\nrole name {}\n  rule 2\ninterface loopback9\n  description {}\n",
    "nvue": "nv set interface lo description {}\nnv set system aaa user {} role nvue-admin\n",
    "linux": "interface lo\n description {}\nexit\npassword {}\n",
}


class Killed(BaseException):
    pass


def kill(*_):
    raise Killed


@pytest.mark.parametrize("platform", ["eos", "nxos", "nvue", "linux"])
@pytest.mark.slow
def test_rollback_leaves_free_text_as_it_is(tmp_path, monkeypatch, platform):
    site = Site(tmp_path / "site")
    run("init", site.root, "--platform", platform)
    twin = site.root / ".fabctl" / "twins" / "leaf1.cfg"
    site.push("globex")
    twin.write_text(planting.Markers().fill(UNTOUCHED[platform]) + twin.read_text())
    before = twin.read_text()

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Journal, "end", kill)
        site.push("acme")
    journal = "".join(path.read_text() for path in (site.root / ".fabctl" / "journal").iterdir())
    assert "acme" in twin.read_text()
    result = site.run("rollback")

    def marked(config):
        return sorted(row.strip() for row in config.split("\n") if planting.MARKER.search(row))

    assert planting.MARKER.findall(journal) == []
    assert "UNDONE" in result.output and "no secrets" not in result.output
    assert parse(platform, unmarked(twin.read_text())).facts.keys() == parse(platform, unmarked(before)).facts.keys()
    assert marked(twin.read_text()) == marked(before) != []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "lines"),
    [
        ("eos", "ip route vrf globex 192.0.2.0/24 Null0 name Zq1Qz\n"),
        ("nxos", "vrf context globex\n  ip route 192.0.2.0/24 Null0 name Zq1Qz\n"),
    ],
)
def test_a_route_that_a_push_took_comes_back_without_its_name(tmp_path, monkeypatch, platform, lines):
    site = Site(tmp_path / "site")
    run("init", site.root, "--platform", platform)
    twin = site.root / ".fabctl" / "twins" / "leaf1.cfg"
    site.push("globex")
    twin.write_text(lines + twin.read_text())
    planned = site.run("plan", "--tenant", "globex", "--out", tmp_path / "plan.json")

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Journal, "end", kill)
        site.push("globex")
    stored = [path.read_text() for path in (tmp_path / "plan.json", *(site.root / ".fabctl" / "journal").iterdir())]
    assert "192.0.2.0/24" not in twin.read_text()
    result = site.run("rollback")

    assert planting.MARKER.findall("".join([planned.output, *stored])) == []
    assert "UNDONE" in result.output and "name <removed>" in " ".join(result.output.split())
    assert "192.0.2.0/24 Null0\n" in twin.read_text()
