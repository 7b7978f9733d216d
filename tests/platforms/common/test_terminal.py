"""Configs and live state as a terminal leaves them."""

import pytest

import fabric
from fabric.collect import snapshot
from fabric.platforms.common.terminal import clean
from tests.support.site import ROOT, rules
from tests.support.terminals import GREETING, PAGERS, PROMPTS, paged, session

GOLDEN = {"eos": "demo/spine1", "nxos": "nexus/spine1", "nvue": "spectrum/spine1", "linux": "evpn/spine1"}
CONFIG = "hostname a\ninterface Ethernet1\n   vrf red\n!\nend\n"


def golden(platform):
    return (ROOT / "golden" / f"{GOLDEN[platform]}.cfg").read_text()


def device(folder, text, encoding="utf-8"):
    (folder / "a.log").write_bytes(text.encode(encoding))
    return snapshot.read(folder)[0].parse()


def lines(device, shift=0):
    return {fact: [(x.line and x.line - shift, x.text) for x in sources] for fact, sources in device.facts.items()}


def kept(text, is_config=True):
    cleaned = clean(text, is_config)
    return [row for row in cleaned.text.split("\n") if row], [flaw.cause for flaw in cleaned.flaws]


@pytest.mark.parametrize("platform", GOLDEN)
@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", " \r\n"), ("utf-16", "\r\r\n"), ("utf-16-be", "\n")])
def test_a_session_means_the_same_at_the_files_own_lines(tmp_path, platform, encoding, end):
    plain = device(tmp_path, golden(platform))
    text, shift = session(paged(golden(platform), PAGERS["less as a switch runs it"], 7), *PROMPTS[platform])

    read = device(tmp_path, text.replace("\n", end), encoding)

    assert (read.platform, read.unparsed, read.gaps) == (platform, [], plain.gaps)
    assert lines(read, shift) == lines(plain)


@pytest.mark.parametrize("pager", PAGERS)
def test_each_pager(pager):
    mark, text = PAGERS[pager], CONFIG + "- set:\n"

    assert clean(paged(text, mark, 1)) == (text, ())
    for after in ("", "\n", "a#\n", "\n\na#exit\n", "^C\na#\n", "\nConnection to a closed.\n"):
        assert [flaw[:2] for flaw in clean(CONFIG + mark + after).flaws] == [("it is cut short at a pager mark", 6)]


@pytest.mark.parametrize(
    "end", ["\x1b[7m(END)\x1b[27m\x1b[K\r\x1b[K", "\x1b[7m--More--\r\x1b[K(END)\x1b[27m\r", "(END)"]
)
def test_a_pager_that_has_shown_all(end):
    assert clean(CONFIG + end) == (CONFIG, ())


@pytest.mark.parametrize("platform", ["nxos", "nvue"])
def test_a_pager_mark_shows_a_cut_where_nothing_else_would(tmp_path, platform):
    most = "".join(golden(platform).splitlines(keepends=True)[:-1])
    assert device(tmp_path, most).gaps == []

    assert [gap.cause for gap in device(tmp_path, most + "--More--").gaps] == ["it is cut short at a pager mark"]


@pytest.mark.parametrize("command", ["sh run | exclude route", "show run section bgp", "show run | no-more | head"])
def test_a_filtered_config_is_no_whole(command):
    assert kept(f"a#{command}\n{CONFIG}")[1] == ["the command shows only a part"]


def test_a_second_capture_does_not_hide_behind_the_end_of_the_first():
    assert kept(f"a#show run\n{CONFIG}a#show run\nhostname a\n")[1] == ["the file holds a second config"]


@pytest.mark.parametrize("name", ["hostname a", "switchname a", "nv set system hostname a"])
@pytest.mark.parametrize("end", ["\n", " \r\n"])
def test_two_configs_with_no_prompt_between(name, end):
    assert [flaw[:2] for flaw in clean(end.join((name, "vlan 2", name, ""))).flaws] == [
        ("the file holds a second config", 3)
    ]


@pytest.mark.parametrize("platform", ["eos", "nxos"])
@pytest.mark.parametrize("mark", [" --More-- " + " " * 9, " --More-- " + " " * 10, "--More--" + " " * 8])
def test_the_blanks_that_rubbed_out_a_mark_are_no_indentation(platform, mark):
    text = golden(platform) + "a\n  b\n    c\n      d\n        e\n         f\n          g\n"

    assert clean(paged(text, mark, 7)) == (text, ())
    for cleaned in (clean(paged(text, mark, page)) for page in range(1, 60)):
        assert cleaned.text == text or "in doubt" in cleaned.flaws[0].cause


def test_a_mark_does_not_move_a_line_into_a_harmless_section():
    deep = "router bgp 1\n  vrf a\n    neighbor b\n      address-family c\n        d\n"

    assert kept(f"{deep}line vty\n  exec-timeout 0\n --More--          vrf context a\n")[0][-1] == "vrf context a"
    assert "in doubt" in kept(f"{deep}--More--        vrf context a\n")[1][0]


def test_a_connection_that_is_lost_cuts_the_output_short():
    lost = "Connection to a closed by remote host.\n"

    assert kept(f"u@a:~$ nv config show\n- set:\n{lost}me@b:~$\n")[1] == ["the connection was lost during the output"]
    assert kept(f"u@a:~$ nv config show\n- set:\nu@a:~$\n{lost}")[1] == []
    assert kept(f"$ ssh a show run\n{CONFIG}{lost}")[1] == []


def test_live_state_in_a_folder_of_other_letter_case(tmp_path):
    for file, text in (("configs/leaf1.cfg", golden("eos")), ("show/LEAF1/routes.json", "{}")):
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).write_text(text)

    assert snapshot.read(tmp_path)[0].capture.show == {"routes.json": "{}"}


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (f"ip route 0.0.0.0/0 Vlan2\na#show run\n{CONFIG}", "ip route 0.0.0.0/0 Vlan2"),
        (f"a#show run\n{CONFIG}a(config)#ip routing vrf red\n", "a(config)#ip routing vrf red"),
        (f"a#show run\n{CONFIG}a#exit\nip routing\n", "ip routing"),
        (f"a#show run\n{CONFIG}a#\nteleport\na#\n", "teleport"),
        (f"{CONFIG}teleport\na#show version\na#\n", "teleport"),
        ("a#show run\n% Authorization denied\na#\n", "% Authorization denied"),
        (f"teleport\n! Command: show running-config\n{CONFIG}", "teleport"),
        ("banner motd #\nStaff\nonly#\nvlan 2\n", "only#"),
        ("   description a\rip routing\nend\n", "ip routing"),
        ("   description --More-- to come \nend\n", "   description --More-- to come"),
        ("\x1b[7mshutdown\x1b[27m\x1b[K\r\nend\n", "shutdown"),
        ("u@a:~$ nv config show\nu@a:~$ nv set vrf red\n", "u@a:~$ nv set vrf red"),
    ],
)
def test_a_line_that_may_have_meaning_stays(text, row):
    assert row in kept(text)[0]


@pytest.mark.parametrize("between", ["\x1b[5;1H", "\x1bM", "\0\0", "\b\b"])
def test_control_characters_cannot_hide_a_line_in_a_harmless_one(between):
    assert "control characters" in kept(f"!\n   description a{between}ip routing\n")[1][0]


@pytest.mark.parametrize(
    "before",
    [
        "***** Staff only *****\nAll use is logged.\nBuilding configuration...\n",
        "\x1b[H\x1b[2J\x1b[?2004h[me@a ~]$ cat x\b \by.cfg\r\n\x1b[?2004l\r",
        "a>en\nPassword:\na#show version\nArista vEOS\n --More-- \na#term len 0\nPagination disabled.\na#sh ru\n",
        "$ cat /etc/network/interfaces\n$ sudo vtysh\nHello, this is FRRouting\na# write terminal\n",
    ],
)
def test_what_comes_before_the_output(before):
    rows, flaws = kept(before + CONFIG)

    assert ([row for row in rows if not row.startswith("Building")], flaws) == (CONFIG.splitlines(), [])


def test_a_clean_file_is_not_copied():
    text = golden("eos")

    assert clean(text).text is text


@pytest.mark.parametrize(
    ("above", "below", "rule"),
    [
        ("root@sm:~# cat partitions.conf\n", "", "unreadable"),
        ("", "[root@sm opensm]# ", "unreadable"),
        ("", "root@sm:~# systemctl restart opensm\n", "unreadable"),
        ("$ sudo cat /etc/opensm/partitions.conf\r\n", "", "unreadable"),
        ("cat partitions.conf\n", "", "unreadable"),
        ("Script started on 2026-01-01\n", "", "unreadable"),
        ("", "--More--", "unreadable"),
        ("a slip of the pen\n", "", "fail-open"),
    ],
)
def test_a_log_of_partitions_conf_is_unreadable_and_a_broken_file_is_a_fault(tmp_path, above, below, rule):
    (tmp_path / "sm.conf").write_text(above + (ROOT / "golden/demo/sm1.cfg").read_text() + below)
    report = fabric.audit(tmp_path)

    assert rule in rules(report)
    assert report.verdict == ("fail" if rule == "fail-open" else "unproven")


@pytest.mark.parametrize("platform", ["eos", "nxos"])
@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("show run\n", ""),
        (" sh running-config | no-more\n", "a# "),
        ("a# show running-config | sed $a!eve-ng-export-end\n", "!eve-ng-export-end\n"),
    ],
)
def test_a_bare_command_or_an_export_reads_as_the_clean_file(tmp_path, platform, above, below):
    expected = device(tmp_path, golden(platform))
    found = device(tmp_path, above + golden(platform) + below)

    assert (lines(found, 1), found.unparsed, found.gaps) == (lines(expected), [], [])


@pytest.mark.parametrize(
    ("above", "cause"),
    [
        ("show run | include vrf\n", "the command shows only a part"),
        ("show run interface Ethernet1\n", "the command shows only a part"),
        ("a# show run | sed /route/d | sed $a!end-mark\n", "the command shows only a part"),
        ("a# show run | sed $a!eve-ng-export-end\n", "it is cut short before the export's last line"),
    ],
)
def test_a_bare_command_or_an_export_may_show_that_the_config_is_not_whole(above, cause):
    assert kept(above + CONFIG)[1] == [cause]


@pytest.mark.parametrize(
    ("case", "name", "prompt", "command"),
    [
        ("cases/linux/clean", "leaf1", "root@leaf1:~# ", "ip -j link | jq"),
        ("corpus/nxos/lv-evpn-l3vni", "NX-1", "NX-1# ", "show ip route vrf all"),
        ("corpus/eos/suzieq-evpn-firewall", "leaf04", "leaf04#", "show ip route vrf all | json"),
    ],
)
def test_live_state_from_a_terminal(shared, tmp_path, case, name, prompt, command):
    def read(dress):
        for path in (shared / case).glob(f"show/{name}/*"):
            (tmp_path / "show" / name / path.name).write_bytes(dress(path.read_text().rstrip() + "\n"))
        found = snapshot.read(tmp_path)[0].parse()
        return set(found.facts), [route[:3] for route in found.routes], found.unparsed, {x.cause for x in found.gaps}

    for folder in ("configs", f"show/{name}"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / f"configs/{name}.cfg").write_bytes((shared / case / f"configs/{name}.cfg").read_bytes())
    plain = read(str.encode)

    assert plain[1]
    assert read(lambda text: session(paged(text, PAGERS["more"]), prompt, command)[0].encode("utf-16-le")) == plain
    assert read(lambda text: (text + PAGERS["more"]).encode())[3] == {"it is cut short at a pager mark"}
    assert read(lambda text: f"{GREETING}{prompt}{command} | grep a\n{text}".encode())[3] == {
        "the command shows only a part"
    }
