"""BGP sessions, further addresses, relays, MTU and QoS: written, read back, changed and restored on the twin."""

from dataclasses import replace
from itertools import permutations

import pytest

from fabric.model import facts as f
from fabric.model.device import Capture
from fabric.model.ip import exactly, parse_address, parse_ip, parse_prefix
from fabric.model.underlay import Underlay
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common import passwords
from fabric.platforms.common.dhcp_relay import ACROSS_VRFS
from tests.support.site import EOS

UNDERLAY = Underlay("leaf", 65001, parse_ip("10.255.0.1"), parse_ip("10.254.0.1"), (), (), None)
STRIP = (f.Rewrite("no-targets", None, False),)
BASE = [
    f.BgpProcess(65001),
    *(f.Vrf(name) for name in ("acme", "boot")),
    f.RouteDistinguisher(f.Subject("vrf", "acme"), "1:1"),
    *(fact for vlan in (10, 20) for fact in (f.Vlan(vlan), EOS.svi(vlan))),
    f.InVrf("Vlan10", "acme"),
    f.InVrf("Vlan20", "boot"),
    EOS.port("Ethernet1"),
    f.RoutedPort("Ethernet1"),
]


def address(text, kind):
    return f.Address("Vlan10", *parse_address(text), kind)


def session(peer, **options):
    version = 6 if ":" in peer else 4
    family = f"ipv{version}"
    filters = tuple(f.SessionFilter(family, way, "route-map", f"fabctl.acme.x.{way}{version}") for way in ("in", "out"))
    where = {"listen": parse_prefix(peer)} if "/" in peer else {"address": parse_ip(peer)}
    return f.Neighbor("acme", frozenset({family}), remote_as=64999, filters=filters, **where, **options)


def relay(server, vrf="boot"):
    return f.DhcpRelay("Vlan10", parse_ip(server), vrf, "Vlan20")


def targets(*values):
    return [
        f.CommunityRule("fabctl.acme.rt", 10 * number, True, True, frozenset({value}))
        for number, value in enumerate(values, 1)
    ]


FIRST, SECOND, THIRD = (address(f"10.0.{number}.1/24", "anycast") for number in (5, 1, 2))
SIX, OTHER_SIX = address("fd00:5::1/64", "anycast"), address("fd00:6::1/64", "anycast")
FILTERS = [
    f.PrefixRule("fabctl.acme.p", 10, False, exactly(parse_prefix("0.0.0.0/0"))),
    f.Clause("fabctl.acme.m", 1, True, (f.Match("target", ("fabctl.acme.rt",)), f.Match("ipv4", ("fabctl.acme.p",)))),
    f.Clause("fabctl.acme.m", 2, True, (), STRIP),
    f.Clause("fabctl.acme.m", 9, False),
]
STATES = [
    [FIRST, SIX],
    [FIRST, SECOND, THIRD, SIX, relay("10.9.0.5"), relay("fd09::5"), f.PortMtu("Ethernet1", 9000), *targets("1:9")],
    [SECOND, THIRD, OTHER_SIX, relay("fd09::5"), session("169.254.10.1"), session("10.0.1.0/24", prefix_limit=5)],
    [
        *(FIRST, SIX, address("10.0.5.2/24", "own"), address("fd00:5::2/64", "own"), f.PortMtu("Ethernet1", 1500)),
        *(SECOND, address("10.0.1.2/24", "own"), *FILTERS, *targets("1:9", "1:2")),
        *(session(peer, prefix_limit=9, bfd=True, password_env="BGP") for peer in ("169.254.10.1", "fd0a::1")),
        *(session(peer, prefix_limit=9, password_env="BGP") for peer in ("10.0.5.0/24", "10.0.1.0/24", "fd00:5::/64")),
    ],
]


def parse(config):
    device = EOS.parse("leaf", "leaf.cfg", Capture(config))
    assert not device.unparsed
    return device.facts


def compiled(state):
    return EOS.settle(dict.fromkeys([*BASE, *state], ()))


def rendered(state):
    return EOS.render(compiled(state), UNDERLAY)


def goal(config, state):
    """The facts of a config, with a state in the place of the one that it has."""
    day0, now = parse(rendered([])), parse(config)
    return EOS.settle({fact: now[fact] for fact in now if fact in day0 or fact == ACROSS_VRFS} | compiled(state))


def commands(config, state):
    return EOS.change(parse(config), goal(config, state), config)


@pytest.mark.parametrize("state", STATES)
def test_what_is_rendered_reads_back_also_from_a_snapshot(state):
    wanted = parse(rendered([])).keys() | compiled(state).keys()

    assert parse(rendered(state)).keys() == parse(EOS.scrub(rendered(state))).keys() == wanted


@pytest.mark.parametrize(("old", "new"), list(permutations(STATES, 2)))
def test_a_change_reaches_its_goal_and_can_be_restored(old, new):
    config = rendered(old)
    changed = EOS.apply(config, commands(config, new))

    assert parse(changed).keys() == goal(config, new).keys()
    # Option 82 is never removed, and all else leaves nothing behind.
    rows = set(changed.splitlines()) ^ set(rendered(new).splitlines())
    assert not {row for row in rows if not row.strip().startswith(("ip address", "ip dhcp relay information"))}
    assert sorted(EOS.apply(changed, EOS.restore(changed, config)).splitlines()) == sorted(config.splitlines())


def test_a_network_that_grows_keeps_its_primary_address():
    sent = commands(rendered([FIRST]), [SECOND, FIRST])

    assert sent == ["interface Vlan10", "   ip address virtual 10.0.1.1/24 secondary", "   exit"]


def test_a_gateway_beside_an_own_address_is_varp_and_needs_that_address_in_its_subnet():
    own = address("10.0.5.2/24", "own")

    assert "   ip virtual-router address 10.0.5.1" in commands(rendered([FIRST]), [FIRST, own])
    with pytest.raises(RejectedCommand, match=r"10\.0\.1\.1/24"):
        commands(rendered([FIRST]), [FIRST, SECOND, own])


def test_a_session_carries_only_its_family_whatever_the_switch_turns_on_by_default():
    config = rendered([]).replace("no bgp default ipv4-unicast", "bgp default ipv6-unicast")
    wanted = compiled([session("169.254.10.1"), session("fd00:5::/64")])

    assert wanted.keys() <= parse(EOS.apply(config, commands(config, list(wanted)))).keys()


def test_a_session_that_was_shut_by_hand_comes_back():
    state = [session("169.254.10.1")]
    shut = EOS.apply(rendered(state), ["router bgp 65001", "vrf acme", "neighbor 169.254.10.1 shutdown"])

    assert parse(EOS.apply(shut, commands(shut, state))).keys() == parse(rendered(state)).keys()


def test_a_relay_names_the_link_and_asks_hosts_to_use_it():
    config = rendered(STATES[1])

    assert "\nip dhcp relay information option\n" in config
    assert "destination fd09::5 vrf boot local-interface Vlan20 link-address fd00:5::1\n" in config
    assert "ipv6 nd managed-config-flag" in config
    assert ACROSS_VRFS in parse(config)


def test_option_82_is_not_turned_on_under_the_relay_of_someone_else():
    config = EOS.apply(rendered([]), ["interface Vlan20", "ip helper-address 10.9.0.9"])

    with pytest.raises(RejectedCommand, match="Vlan20"):
        EOS.change(parse(config), parse(config) | {relay("10.9.0.5"): ()}, config)


def test_a_password_is_in_no_evidence_or_snapshot_and_comes_back_from_its_variable():
    state = [session("169.254.10.1", password_env="BGP")]
    running = rendered(state).replace("password 0 ${BGP}", "password 7 c2VjcmV0")
    masked = EOS.scrub(running)
    back = EOS.restore(rendered([]), passwords.with_placeholders(masked))

    assert "c2VjcmV0" not in masked + repr(parse(running))
    assert passwords.asked_for(back, parse(masked)) == {"BGP"}
    assert parse(EOS.apply(rendered([]), back)).keys() == parse(running).keys()


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        ("neighbor G maximum-routes 12 warning-limit 9", {"prefix_limit": 12}),
        ("neighbor G maximum-routes 12 warning-only", {}),
        ("neighbor G maximum-routes 12; neighbor 10.0.0.1 maximum-routes 0", {}),
        ("neighbor G bfd", {"bfd": True}),
        ("neighbor G bfd; no neighbor 10.0.0.1 bfd", {}),
        ("neighbor G password 7 abc; neighbor G description to the firewall", {"password_env": ""}),
        ("neighbor 10.0.0.1 description fabctl.password.BGP", {}),
    ],
)
def test_the_options_of_any_session_are_read(lines, options):
    rows = ["router bgp 1", " neighbor G peer group", " neighbor 10.0.0.1 peer group G", f" {lines}".replace(";", "\n")]
    (found,) = (fact for fact in parse("\n".join([*rows, "end"])) if isinstance(fact, f.Neighbor))

    assert found == replace(found, **{"prefix_limit": None, "bfd": False, "password_env": None} | options)


def test_qos_comes_from_the_profile_and_the_port_and_outlasts_a_snapshot():
    config = """qos profile roce
   priority-flow-control on
   priority-flow-control priority 3 no-drop
   priority-flow-control priority 4 no-drop
   uc-tx-queue 3
      random-detect ecn minimum-threshold 256000 bytes maximum-threshold 512000 bytes max-mark-probability 100
interface Ethernet1
   service-profile roce
   priority-flow-control priority 4 drop
interface Ethernet2
   priority-flow-control priority 3 no-drop
   tx-queue 1
      random-detect ecn count
end"""

    for text in (config, EOS.scrub(config)):
        found = [fact for fact in parse(text) if isinstance(fact, f.PortQos)]
        assert found == [f.PortQos("Ethernet1", frozenset({3}), frozenset({3}))]


def test_a_multihomed_bond_has_one_segment_on_all_its_switches():
    def segment(bond, number):
        underlay = replace(UNDERLAY, bonds=((bond, ("Ethernet1",)),), shared_bonds=((bond, number),))
        (found,) = (fact for fact in parse(EOS.render([], underlay)) if isinstance(fact, f.SharedBond))
        assert not found.mlag
        return found.identity

    assert segment("Port-Channel1", 7) == segment("Port-Channel2", 7) != segment("Port-Channel1", 8)
