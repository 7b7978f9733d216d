"""Changing Linux switches, on twins. `tests/lab` does it to a kernel."""

import re

import pytest

from fabric import platforms
from fabric.model.device import Capture
from fabric.platforms.base import RejectedCommand
from fabric.platforms.linux import commands, save, stanzas, twin, vtysh
from fabric.platforms.linux.rules import EVPN
from fabric.verifier.checks import judge
from tests.support import sweeps
from tests.support.intents import random_site, reshuffle
from tests.support.site import Site, rules, run, summary

LINUX = platforms.get("linux")


def parse(config, name=""):
    device = LINUX.parse(name, "", Capture(config, modelled=True))
    device.twin = True
    return device


def test_a_new_inventory(tmp_path, caplog):
    assert run("init", tmp_path, "--platform", "linux").exit_code == 0
    site = Site(tmp_path)

    site.push()

    assert site.verify().findings == []
    assert site.plan().changed == []
    assert caplog.records == []


@pytest.mark.parametrize("seed", sweeps.seeds(1, 2))
@pytest.mark.slow
def test_a_change_may_stop_after_any_command(seed, tmp_path):
    chance, site, hosts, services = random_site(seed, tmp_path, "linux")
    site.push()
    old = reshuffle(chance, site, hosts, services)
    plan = site.plan()
    state, tried = dict(plan.devices), 0

    for design, steps in zip((old, plan.design), plan.stages, strict=True):
        for name, step in steps.items():
            for count in range(1, len(step.commands) + 1):
                state[name] = parse(LINUX.apply(step.config_before, step.commands[:count]), name)
                opened = [x for x in judge(design, state.values()).matrices.values() if x.leaks or x.holds]
                assert not opened, step.commands[:count]
                tried += 1

    assert tried > 100


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_what_is_saved_boots_into_what_runs(seed, tmp_path):
    chance, site, hosts, services = random_site(seed, tmp_path, "linux")
    files = {name: {save.MAIN_FILE: stanzas.write(twin.boot(x).kernel)} for name, x in site.configs().items()}

    for _ in range(2):
        for name, step in (each for stage in site.plan().stages for each in stage.items()):
            before, after = twin.boot(step.config_before), twin.boot(step.config_after)
            files[name] |= save.edited(files[name], before.kernel, after.kernel)
            assert parse(files[name][save.MAIN_FILE] + vtysh.write(after.frr)).facts.keys() == step.after.facts.keys()
        site.push()
        reshuffle(chance, site, list(hosts), services)


OPERATORS = """# The operator's own.
auto swp1 swp9
iface swp1
    alias to gpu1
    link-speed 400000
    address 192.0.2.1/24 \\
        192.0.2.2/24
    # keep me
    bridge_access 7
    post-up ip link set swp1 master br9

iface swp9
    address 198.51.100.1/24
"""


def test_saving_edits_a_stanza_where_it_stands():
    files = {save.MAIN_FILE: "source interfaces.d/*\n", "/etc/network/interfaces.d/ports": OPERATORS}
    old = twin.boot("iface swp1\n address 192.0.2.1/24\niface swp9\n address 198.51.100.1/24\n").kernel
    new = twin.boot("iface red\n vrf-table 1001\niface swp1\n vrf red\niface swp9\n address 198.51.100.1/24\n").kernel

    edited = save.edited(files, old, new)

    assert edited[save.MAIN_FILE] == "source interfaces.d/*\n\nauto red\niface red\n    vrf-table 1001\n"
    assert edited["/etc/network/interfaces.d/ports"] == OPERATORS.replace(
        "iface swp1\n", "iface swp1\n    vrf red\n"
    ).replace("    bridge_access 7\n    post-up ip link set swp1 master br9\n", "").replace(
        "    address 192.0.2.1/24 \\\n        192.0.2.2/24\n", ""
    )
    assert "red" not in "".join(save.edited(files | edited, new, old).values())


@pytest.mark.parametrize("line", ["%for n in range(4):", "auto swp${n}", "iface swp[1-4]"])
def test_generated_stanzas_are_not_edited(line):
    with pytest.raises(ValueError, match="template or a range"):
        save.check({save.MAIN_FILE: f"{line}\n"})


@pytest.mark.parametrize(
    "command",
    [
        "reboot",
        "ip link set dev swp1 up; reboot",
        "ip link set dev $(reboot) up",
        "ip link add name a-name-that-is-too-long type vrf table 1009",
        "ip link add name other type vrf table 1001",
        "ip link del dev swp1",
        "ip address del 192.0.2.1/24 dev swp1",
        "sysctl -qw kernel.panic=1",
        "vtysh\nno vrf acme\nend",
        "vtysh\nrouter bgp 65101\nno such line\nend",
    ],
)
def test_the_twin_refuses(evpn, command):
    evpn.push_once("acme")

    with pytest.raises(RejectedCommand):
        evpn.configure("leaf1", *command.splitlines())


@pytest.mark.parametrize(
    "command",
    [
        "ip -6 route del unreachable ::/0 table 1001 metric 4278198272",
        "ip -4 rule add pref 0 table local",
        "ip -6 rule del pref 1000 l3mdev",
        "sysctl -qw net.ipv4.udp_l3mdev_accept=1",
        commands.REMOVE_FILTER,
    ],
)
def test_a_push_puts_a_guard_back(evpn, command):
    evpn.push_once()
    before = evpn.configs()
    evpn.configure("leaf1", command)
    assert ("underlay", "acme") in {finding[:2] for finding in summary(evpn.verify())}

    evpn.push("acme")

    assert evpn.configs() == before


@pytest.mark.slow
def test_a_push_removes_a_route_that_only_the_kernel_has(evpn):
    evpn.push()
    evpn.configure("leaf1", "ip -4 route add 10.128.3.0/24 dev vlan101 table 1001")
    assert rules(evpn.verify()) == {"leak", "drift"}

    evpn.push("acme")

    assert evpn.verify().findings == []


def test_guards_never_outlast_their_vrf(evpn):
    """zebra 8.4.4 crashed on a route in a table whose VRF was gone, when a tenant left and another came."""
    given = evpn.plan("acme").stages[1]["leaf1"].commands
    evpn.push("acme")
    (evpn.root / "tenants/acme.yaml").unlink()
    taken = evpn.plan("acme").stages[0]["leaf1"].commands

    def order(commands):
        return [
            "guard" if "unreachable" in x else "vrf"
            for x in commands
            if re.search("unreachable|(name|del dev) acme", x)
        ]

    assert (order(given), order(taken)) == (["vrf", "guard", "guard"], ["guard", "guard", "vrf"])


def test_a_tunnel_is_down_while_its_targets_change(evpn):
    evpn.push()
    evpn.configure("leaf1", "vtysh", "router bgp 65101 vrf acme", EVPN, "route-target import 1:1", "end")

    commands = evpn.plan("acme").stages[0]["leaf1"].commands

    assert [x for x in commands if x.startswith("ip ")] == [commands[0], commands[-1]]
    assert (commands[0], commands[-1]) == ("ip link set dev vni10000 down", "ip link set dev vni10000 up")


def test_a_gateways_port_takes_nothing_untagged(evpn):
    commands = evpn.plan("initech").stages[1]["leaf2"].commands
    assert commands.index("ip link set dev swp20 group 4789") < commands.index("ip link set dev swp20 up")
    evpn.push()

    evpn.configure("leaf2", "ip link set dev swp20 group default")

    assert rules(evpn.verify()) >= {"missing", "underlay"}


def test_a_gateways_port_needs_room_for_its_tag(evpn):
    evpn.edit("cabling.csv", "swp20", "enp129s0f1np1")

    assert "cannot serve a gateway" in evpn.run("validate").stderr


def test_a_guard_is_in_place_before_frrs_discard_route_goes(evpn):
    evpn.push()
    stand_in = ("vtysh", "vrf acme", "ip route 0.0.0.0/0 blackhole", "end")
    evpn.configure("leaf1", *stand_in, "ip -4 route del unreachable 0.0.0.0/0 table 1001 metric 4278198272")
    assert rules(evpn.verify()) == {"drift"}

    commands = [x.strip() for stage in evpn.plan("acme").stages for step in stage.values() for x in step.commands]

    assert commands[0].startswith("ip -4 route replace unreachable") and "no ip route 0.0.0.0/0 blackhole" in commands


def test_a_port_is_not_taken_from_the_operators_bridge(evpn):
    evpn.configure("leaf1", "ip link add name theirs type bridge", "ip link set dev swp1 master theirs")

    assert "theirs, which is not fabctl's" in evpn.plan("acme").refusals[0].cause


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("bridge vlan add dev vni10001 vid 100", {"missing"}),
        ("sysctl -qw net.ipv4.ip_forward=0", {"missing"}),
        ("sysctl -qw net.ipv4.tcp_l3mdev_accept=1", {"external"}),
    ],
)
def test_what_the_kernel_alone_gets_wrong(evpn, command, expected):
    evpn.push_once()

    evpn.configure("leaf1", command)

    assert (rules(evpn.verify()), bool(evpn.verify().findings)) == (expected, True)


@pytest.mark.parametrize("line", ["ip nhrp authentication HIDDEN", "ip rip authentication string HIDDEN"])
def test_secrets_are_removed(line):
    config = f"frr version 8.4\ninterface swp1\n {line}\nexit\nend\n"

    assert "HIDDEN" not in LINUX.scrub(config) + str(parse(config).unparsed)


def test_a_target_that_frr_would_take_for_its_own_is_refused(evpn):
    evpn.edit("fabric.yaml", "asn: 65101", f"asn: {7 << 16 | 65000}")

    result = evpn.run("push", "--all")

    assert result.exit_code == 1
    assert "route_target_asn" in result.stdout


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("tenants/acme.yaml", "vrf: a-name-that-is-too-long\n", "at most 15 characters"),
        ("tenants/acme.yaml", "vrf: swp1\n", "kept for a port"),
        ("tenants/acme.yaml", "vrf: ens1\n", "kept for a port"),
    ],
)
def test_what_linux_cannot_have(evpn, file, text, cause):
    evpn.append(file, text)

    result = evpn.run("validate")

    assert (result.exit_code, cause in result.stderr, file in result.stderr) == (2, True, True)
