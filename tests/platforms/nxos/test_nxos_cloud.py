"""BGP sessions, peering filters, further addresses, DHCP relays, MTUs and QoS, from facts to the twin and back."""

from dataclasses import replace

import pytest

from fabric.model import facts as f
from fabric.model.ip import exactly, or_longer, parse_address, parse_ip, parse_prefix
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common.dhcp_relay import ACROSS_VRFS
from fabric.platforms.common.stepwise import Unfinished
from fabric.platforms.nxos import hazards
from tests.support import nexus
from tests.support.nexus import NXOS, parse

BASE = """feature bgp
feature interface-vlan
fabric forwarding anycast-gateway-mac 0200.0000.0099
vrf context red
vrf context boot
interface Vlan10
  no shutdown
  vrf member red
  ip address 10.1.5.1/24
  ipv6 address fd00:5::1/64
  fabric forwarding mode anycast-gateway
interface Ethernet1/1
  no switchport
  no shutdown
interface Ethernet1/1.7
  encapsulation dot1q 7
  vrf member red
  ip address 169.254.10.0/31
  no shutdown
router bgp 65001
"""
STRIP = f.Rewrite("no-targets", None, False)


def address(text, kind="own", interface="Vlan10"):
    return f.Address(interface, *parse_address(text), kind)


def filters(name, prefix="0.0.0.0/0"):
    family = f"ipv{parse_prefix(prefix).family}"
    return [
        f.PrefixRule(name, 10, True, exactly(parse_prefix(prefix))),
        f.Clause(f"{name}.in", 10, True, (f.Match(family, (name,)),), (STRIP,)),
        f.Clause(f"{name}.in", 20, False),
        f.Clause(f"{name}.out", 10, False),
    ]


def session(name, family, **settings):
    uses = tuple(f.SessionFilter(family, way, "route-map", f"{name}.{way}") for way in ("in", "out"))
    return f.Neighbor("red", frozenset([family]), remote_as=64999, filters=uses, prefix_limit=10, **settings)


GATEWAY = session("fw", "ipv4", address=parse_ip("169.254.10.1"), bfd=True, password_env="FW_KEY")
HOSTS = session("k8s", "ipv6", listen=parse_prefix("fd00:5::/64"))
RELAY = f.DhcpRelay("Vlan10", parse_ip("10.9.0.5"), "boot", "Vlan90")
RELAY_VLAN = [
    NXOS.svi(90),
    f.InVrf("Vlan90", "boot"),
    f.IpEnabled("Vlan90", 6),
    address("10.9.9.2/24", interface="Vlan90"),
    address("fd00:9::2/64", interface="Vlan90"),
]
TARGETS = f.CommunityRule("blue", 10, True, True, frozenset(["65000:2"]))
PEERING = [
    TARGETS,
    f.PrefixRule("blue", 10, True, or_longer(parse_prefix("10.2.0.0/16"))),
    f.Clause("red.in", 10, True, (f.Match("target", ("blue",)), f.Match("ipv4", ("blue",)))),
    f.RouteTargetFilter(f.Subject("vrf", "red"), "in", "red.in"),
]
FEATURES = {
    "gateway": [GATEWAY, *filters("fw")],
    "hosts": [HOSTS, *filters("k8s", "fd00:77::/64"), address("10.1.5.2/24"), address("fd00:5::2/64")],
    "peering": PEERING,
    "growth": [address("10.1.1.1/24", "anycast"), address("fd00:1::1/64", "anycast")],
    "relay": [*RELAY_VLAN, RELAY, replace(RELAY, server=parse_ip("fd00::5"))],
    "mtu": [f.PortMtu("Ethernet1/1", 9216), f.PortMtu("Ethernet1/1.7", 9000)],
}


def push(config, add=(), drop=lambda fact: False):
    """Returns the new config and the commands, once the config has read back as it should."""
    before = parse(config).facts
    after = NXOS.settle({fact: lines for fact, lines in before.items() if not drop(fact)} | dict.fromkeys(add, ()))
    commands = NXOS.change(before, after, config)
    config = NXOS.apply(config, commands)
    device = parse(config)
    assert set(device.facts) == set(after)
    assert not device.unparsed
    return config, [command.strip() for command in commands]


def is_session(fact):
    return isinstance(fact, f.Neighbor)


@pytest.mark.parametrize("feature", FEATURES)
def test_it_comes_goes_and_is_restored(feature):
    original = parse(BASE).facts
    config, _ = push(BASE, FEATURES[feature])
    emptied, _ = push(config, drop=lambda fact: fact not in original)

    assert set(parse(NXOS.scrub(config)).facts) == set(parse(config).facts)
    assert "fabctl-any" not in emptied
    for start, goal in ((config, BASE), (emptied, config)):
        assert set(parse(NXOS.apply(start, NXOS.restore(start, goal))).facts) == set(parse(goal).facts)
    assert not any(type(fact).__name__ + "(" in NXOS.spell(fact) for fact in FEATURES[feature])


def test_a_session_is_never_up_without_its_filters():
    config, commands = push(BASE, FEATURES["gateway"])
    assert "password 0 ${FW_KEY}" in commands
    assert "  no ip redirects" in config

    for _, step in nexus.prefixes(BASE, commands):
        for neighbor in filter(is_session, parse(step).facts):
            assert not neighbor.families or (neighbor.filters, neighbor.prefix_limit) == (GATEWAY.filters, 10)
    with pytest.raises(RejectedCommand, match="without its filters"):
        hazards.check(BASE, [command for command in commands if command != "shutdown"])


def test_a_session_changes_in_place_and_keeps_the_operators_lines():
    config, _ = push(BASE, FEATURES["gateway"])
    config = config.replace("password 0 ${FW_KEY}", "password 3 9125d59c18a9b015\n      timers 3 9")

    config, commands = push(config, [replace(GATEWAY, prefix_limit=20, bfd=False)], is_session)
    assert set(commands[3:]) - {"exit"} == {"no bfd", "address-family ipv4 unicast", "maximum-prefix 20"}
    assert "9125d59c" not in NXOS.scrub(config) + repr(parse(config).facts)

    config, commands = push(config, [replace(GATEWAY, password_env=None)], is_session)
    assert "no password" in commands
    assert "timers 3 9" in config


def test_undoing_one_session_leaves_the_list_that_another_strips_with():
    first, _ = push(BASE, FEATURES["gateway"])
    both, _ = push(first, filters("k8s"))
    undone = parse(NXOS.apply(both, NXOS.undo(both, BASE, NXOS.restore(BASE, first))))

    assert set(filters("k8s")) < set(undone.facts)
    assert not any(map(is_session, undone.facts))


def test_a_session_that_was_left_shut_comes_up():
    config, _ = push(BASE, FEATURES["gateway"])
    push(config.replace("      bfd\n", "      shutdown\n"), [GATEWAY])


@pytest.mark.parametrize(
    ("feature", "old", "new", "use"),
    [
        ("gateway", filters("fw")[0], filters("fw", "10.8.0.0/16")[0], "route-map fw.in.1 in"),
        ("peering", TARGETS, replace(TARGETS, values=frozenset(["65000:3"])), "import map red.in.1 evpn"),
    ],
)
def test_a_copy_filters_while_a_list_in_use_changes(feature, old, new, use):
    config, _ = push(BASE, FEATURES[feature])
    config, commands = push(config, [new], lambda fact: fact == old)

    assert use in commands
    assert ".in.1" not in config
    assert "shutdown" not in commands


@pytest.mark.parametrize(
    ("entries", "strips"),
    [(['permit ".*"'], True), (['permit "65000:.*"'], False), (['deny "65000:2"', 'permit ".*"'], False), ([], False)],
)
def test_only_deleting_every_community_strips_route_targets(entries, strips):
    lists = "".join(f"ip extcommunity-list expanded L {entry}\n" for entry in entries)
    device = parse(f"{lists}route-map M permit 10\n  set extcomm-list L delete\n")

    assert (f.Clause("M", 10, True, (), (STRIP,)) in device.facts) == strips
    assert bool(device.unparsed) != strips


def test_the_gateway_stays_primary_until_it_goes():
    config, commands = push(BASE, [*FEATURES["growth"], address("10.1.5.2/24")])
    assert {"ip address 10.1.1.1/24 secondary", "ip address 10.1.5.2/24 secondary use-bia"} < set(commands)
    assert not any(command.startswith(("no ", "shutdown")) for command in commands)

    config, _ = push(config, drop=lambda fact: isinstance(fact, f.Address) and str(fact.address).startswith("10.1.5"))
    assert "  ip address 10.1.1.1/24\n" in config


def test_a_relay_comes_after_its_source_and_the_switch_keeps_its_options():
    config, commands = push(BASE, FEATURES["relay"])
    assert commands.index("ip address 10.9.9.2/24") < commands.index("ip dhcp relay source-interface Vlan90")
    assert ACROSS_VRFS in parse(config).facts
    assert "ipv6 nd managed-config-flag" in config
    assert "no feature dhcp" not in NXOS.undo(config, BASE, NXOS.restore(BASE, config))

    config, _ = push(config, drop=lambda fact: isinstance(fact, f.DhcpRelay))
    assert "\nip dhcp relay information option vpn\n" in config
    assert "  ip dhcp" not in config
    assert "managed-config-flag" not in config


def test_a_relay_that_does_not_name_its_link_is_mended():
    config, _ = push(BASE, FEATURES["relay"])
    config = config.replace("ip dhcp relay information option vpn\n", "")

    assert Unfinished(RELAY) in parse(config).facts
    assert push(config, drop=lambda fact: isinstance(fact, Unfinished))[1][0] == "ip dhcp relay information option vpn"


def test_option_82_is_not_switched_on_for_the_relays_of_others():
    config = f"feature dhcp\n{BASE}interface Vlan7\n  no shutdown\n  ip dhcp relay address 192.0.2.7\n"

    assert f.DhcpRelay("Vlan7", parse_ip("192.0.2.7"), "default") in parse(config).facts
    with pytest.raises(RejectedCommand, match="would change the relay on Vlan7"):
        push(config, FEATURES["relay"])


def test_a_subinterface_cannot_have_a_larger_mtu_than_its_port():
    with pytest.raises(RejectedCommand, match="would exceed that of its port"):
        push(BASE, [f.PortMtu("Ethernet1/1.7", 9000)])


QOS = """policy-map type network-qos LOSSLESS
  class type network-qos c-8q-nq3
    mtu 9216
    pause pfc-cos 3
policy-map type queuing MARK
  class type queuing c-out-8q-q3
    random-detect minimum-threshold 150 kbytes maximum-threshold 3000 kbytes drop-probability 7 weight 0 ecn
  class type queuing c-out-8q-q2
    random-detect minimum-threshold 150 kbytes maximum-threshold 3000 kbytes drop-probability 7 weight 0
policy-map type queuing PLAIN
  class type queuing c-out-8q-q3
    bandwidth remaining percent 50
system qos
  service-policy type network-qos LOSSLESS
  service-policy type queuing output MARK
interface Ethernet1/2
  no switchport
  mtu 9216
  priority-flow-control mode on
  no shutdown
interface Ethernet1/3
  priority-flow-control mode on
  service-policy type queuing output PLAIN
interface Ethernet1/4
  priority-flow-control mode off
"""


@pytest.mark.parametrize("config", [QOS, NXOS.scrub(QOS)], ids=["whole", "masked"])
def test_a_port_has_the_qos_of_the_switch_unless_it_has_its_own(config):
    device = parse(config)

    assert not device.unparsed
    assert {fact.interface: (fact.pfc, fact.ecn) for fact in device.facts if isinstance(fact, f.PortQos)} == {
        "Ethernet1/2": ({3}, {3}),
        "Ethernet1/3": ({3}, set()),
        "Ethernet1/4": (set(), {3}),
    }


def test_parking_a_port_keeps_its_mtu_and_qos():
    parked = [f.Switchport("Ethernet1/2", 99), NXOS.port("Ethernet1/9"), f.Switchport("Ethernet1/9", 99)]
    config, _ = push(QOS, parked, lambda fact: fact == f.RoutedPort("Ethernet1/2"))

    assert {f.PortMtu("Ethernet1/2", 9216), f.PortQos("Ethernet1/2", frozenset([3]), frozenset([3]))} < set(
        parse(config).facts
    )


@pytest.mark.slow
def test_tenants_with_ipv6_can_share_ipv4_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("ACME_BGP_PASSWORD", "k3y9")
    site = nexus.cloud(tmp_path)
    for tenant, network in (("acme", "front"), ("globex", "front"), ("globex", "api")):
        site.edit(f"tenants/{tenant}.yaml", f"{network}: {{", f"{network}: {{ipv6: none, ")
    site.append("services/models.yaml", "networks: {front: {nics: front, ipv6: none}}\n")

    assert site.plan().refusals == []
