"""BGP sessions, leaks, relays and MTUs on a Linux twin. `tests/lab/test_cloud.py` does it to a kernel and FRR."""

import shutil
from dataclasses import replace

import pytest

from fabric import platforms
from fabric.model import facts as f
from fabric.model.device import Capture, Source
from fabric.model.ip import exactly, or_longer, parse_ip, parse_prefix
from fabric.model.underlay import Underlay
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common.dhcp_relay import ACROSS_VRFS
from fabric.platforms.linux import relays, save, stanzas, twin, vtysh
from tests.support.site import ROOT, Site

LINUX = platforms.get("linux")
NO_TARGETS = (f.Rewrite("no-targets", None, False),)


def parse(config):
    device = LINUX.parse("leaf", "", Capture(config, modelled=True))
    assert device.unparsed == []
    return device.facts


def vrf(name, vni):
    instance = f.Subject("vrf", name)
    targets = [f.RouteTarget(instance, way, f"1:{vni}") for way in ("in", "out")]
    return [f.Vrf(name), f.VrfVni(name, vni), f.RouteDistinguisher(instance, f"7:{vni}"), *targets]


def svi(vlan, vrf, kind, *addresses):
    name = f"vlan{vlan}"
    parts = (text.split("/") for text in addresses)
    stated = [f.Address(name, parse_ip(address), int(length), kind) for address, length in parts]
    return [LINUX.svi(vlan), f.InVrf(name, vrf), *stated]


def route_map(name, *permitted, denied=(), rewrites=()):
    spans = [(False, exactly(parse_prefix(text))) for text in denied]
    spans += [(True, or_longer(parse_prefix(text))) for text in permitted]
    rules = [f.PrefixRule(name, 10 * number, *entry) for number, entry in enumerate(spans, 1)]
    match = f.Match(f"ipv{rules[0].span.prefix.family}", (name,))
    return [*rules, f.Clause(name, 10, True, (match,), rewrites), f.Clause(name, 65535, False)]


def session(family, name, **settings):
    filters = tuple(f.SessionFilter(family, way, "route-map", f"{name}.{way}") for way in ("in", "out"))
    return f.Neighbor("red", frozenset([family]), remote_as=64999, filters=filters, prefix_limit=50, **settings)


BASE = [
    f.BgpProcess(65101),
    *vrf("red", 100),
    *vrf("boot", 200),
    *vrf("blue", 300),
    *svi(10, "red", "anycast", "10.1.0.1/24", "fd01::1/64"),
    *svi(20, "boot", "own", "10.9.0.7/24"),
]
PEER = session("ipv4", "fw", address=parse_ip("169.254.1.1"), bfd=True, password_env="FW_KEY")
FILTERS = [
    *route_map("fw.in", "0.0.0.0/0", denied=["10.2.0.0/16"], rewrites=NO_TARGETS),
    *route_map("fw.out", "10.1.0.0/24"),
]
HOSTS = session("ipv6", "k8s", listen=parse_prefix("fd01::/64"))
HOST_FILTERS = [*route_map("k8s.in", "fd05::/64", rewrites=NO_TARGETS), *route_map("k8s.out", "fd01::/64")]
EXPORT = [f.RouteTargetFilter(f.Subject("vrf", "red"), "out", "own"), *route_map("own", "10.1.0.0/24")]
LEAK = [f.LocalLeak("red", "boot", "take"), *route_map("take", "10.8.0.0/24"), *EXPORT]
RELAY = f.DhcpRelay("vlan10", parse_ip("10.8.0.5"), "boot", "vlan20")
RELAY6 = f.DhcpRelay("vlan10", parse_ip("fd02::5"), "red", "vlan20")
GATEWAY = [
    *(f.Interface("swp2", "port"), f.RoutedPort("swp2")),
    *(LINUX.subinterface("swp2", 7), f.Encapsulation("swp2.7", 7), f.InVrf("swp2.7", "red")),
]
STATES = {
    "peer": [PEER, *FILTERS],
    "peer with other options": [replace(PEER, bfd=False, password_env=None, prefix_limit=9, remote_as=7), *FILTERS],
    "hosts": [HOSTS, *HOST_FILTERS, f.Address("vlan10", parse_ip("fd01::fe"), 64)],
    "hosts in two subnets": [
        *(HOSTS, replace(HOSTS, listen=parse_prefix("fd03::/64")), *HOST_FILTERS),
        f.Address("vlan10", parse_ip("fd03::1"), 64, "anycast"),
    ],
    "leak": LEAK,
    "two leaks": [*LEAK, f.LocalLeak("red", "blue", "take")],
    "relays": [RELAY, RELAY6],
    "two servers": [RELAY, replace(RELAY, server=parse_ip("10.8.0.6"))],
    "jumbo": [*GATEWAY, f.PortMtu("swp2.7", 9000)],
    "usual size": GATEWAY,
}
DAY0 = LINUX.render(BASE, Underlay("leaf", 65101, parse_ip("10.0.0.1"), parse_ip("10.0.0.1"), (), (), None))
START = parse(DAY0)


def move(config, added):
    """Return the commands to the base and these facts, the facts that they aim at, and the config after them."""
    before = parse(config)
    ports = [fact for fact in before if fact in GATEWAY[:2]]
    goal = LINUX.settle({fact: before.get(fact, ()) for fact in (*START, *ports, *added)})
    commands = LINUX.change(before, goal, config)
    return commands, goal, LINUX.apply(config, commands)


def lines_of(commands):
    return [command.strip() for command in commands]


def test_each_state_is_reached_from_the_one_before_and_restored():
    config = DAY0
    for name, added in [*STATES.items(), *reversed(STATES.items()), ("none", [])]:
        _, goal, after = move(config, added)

        assert parse(after).keys() == goal.keys(), name
        restored = parse(LINUX.apply(after, LINUX.restore(after, config))).keys() - parse(config).keys()
        assert all(fact.subject.name == "swp2" for fact in restored), name
        config = after

    assert vtysh.write(twin.boot(config).frr).split() == vtysh.write(twin.boot(DAY0).frr).split()


def test_filters_come_before_what_they_filter_and_go_after_it():
    commands, _, config = move(DAY0, [*STATES["peer"], *STATES["hosts"], *LEAK])
    given, taken = lines_of(commands), lines_of(move(config, [])[0])

    def in_order(lines, *texts):
        return sorted(texts, key=lines.index) == list(texts)

    peer = "neighbor 169.254.1.1"
    assert in_order(given, "no bgp default ipv4-unicast", f"{peer} remote-as 64999", f"{peer} password ${{FW_KEY}}")
    assert in_order(given, "set extcommunity none", f"{peer} route-map fw.in in", f"{peer} activate")
    assert in_order(given, "neighbor k8s.in route-map k8s.in in", "bgp listen range fd01::/64 peer-group k8s.in")
    assert in_order(given, "import vrf route-map take", "advertise ipv4 unicast route-map own", "import vrf boot")
    assert in_order(taken, "no import vrf boot", "no import vrf route-map take", "no route-map take")
    assert in_order(taken, "no import vrf boot", "advertise ipv4 unicast", "no route-map own")
    assert in_order(taken, f"no {peer}", "bgp default ipv4-unicast", "no route-map fw.in")


def passes(facts, name, prefix):
    """Judge a route as FRR would, except that a map or a list that is not defined lets it through."""
    clauses = [fact for fact in facts if isinstance(fact, f.Clause) and fact.name == name]
    for clause in sorted(clauses, key=lambda clause: clause.sequence):
        named = {match.names[0] for match in clause.matches}
        rules = [fact for fact in facts if isinstance(fact, f.PrefixRule) and fact.name in named]
        meeting = [rule for rule in rules if rule.span.meet(exactly(parse_prefix(prefix)))]
        if not rules or (meeting and min(meeting, key=lambda rule: rule.sequence).permit):
            return clause.permit
    return not clauses


@pytest.mark.parametrize(
    "changed",
    [
        route_map("fw.in", "0.0.0.0/0", denied=["10.3.0.0/16", "10.2.0.0/16"], rewrites=NO_TARGETS),
        route_map("fw.in", "172.16.0.0/12"),
        [
            *FILTERS[:4],
            *route_map("more", "10.4.0.0/16")[:1],
            f.Clause("fw.in", 20, True, (f.Match("ipv4", ("more",)),)),
        ],
    ],
)
def test_a_filter_in_use_never_opens_while_it_changes(changed):
    _, _, config = move(DAY0, STATES["peer"])
    commands, goal, after = move(config, [PEER, *FILTERS[4:], *changed])

    assert parse(after).keys() == goal.keys()
    for count in range(2, len(commands)):
        assert not passes(parse(LINUX.apply(config, commands[:count])), "fw.in", "10.2.0.0/16"), commands[:count]


def test_a_permit_is_added_without_closing_the_filter():
    _, _, config = move(DAY0, STATES["peer"])

    commands, _, _ = move(config, [PEER, *FILTERS[:4], *route_map("fw.out", "10.1.0.0/24", "10.5.0.0/24")])

    assert lines_of(commands) == ["vtysh", "ip prefix-list fw.out seq 20 permit 10.5.0.0/24 le 32", "end"]


def test_a_session_that_stays_keeps_the_family_that_it_had_by_default():
    config = LINUX.apply(DAY0, ["vtysh", "router bgp 65101 vrf red", "neighbor 10.1.0.9 remote-as 9", "end"])
    (theirs,) = (fact for fact in parse(config) if isinstance(fact, f.Neighbor) and fact.vrf == "red")

    _, goal, after = move(config, [theirs, *STATES["peer"]])

    assert theirs.families == {"ipv4"}
    assert parse(after).keys() == goal.keys()


def test_anyones_session_options_are_read_and_no_password_is_kept():
    lines = ["neighbor 10.1.0.9 remote-as 9", "neighbor 10.1.0.9 password HIDDEN", "neighbor 10.1.0.9 bfd profile fast"]
    limit = ["address-family ipv4 unicast", "neighbor 10.1.0.9 maximum-prefix 12 80 restart 5"]
    config = LINUX.apply(DAY0, ["vtysh", "router bgp 65101 vrf red", *lines, *limit, "end"])

    facts = parse(config)

    (theirs,) = (fact for fact in facts if isinstance(fact, f.Neighbor) and fact.vrf == "red")
    assert (theirs.prefix_limit, theirs.bfd, theirs.password_env) == (12, True, "")
    assert "HIDDEN" not in LINUX.scrub(config) + str(facts) + str(move(config, [])[0])


def test_an_export_map_that_does_more_than_pick_prefixes_is_no_filter():
    _, _, config = move(DAY0, EXPORT)

    facts = parse(LINUX.apply(config, ["vtysh", "route-map own permit 10", "set extcommunity none", "end"]))

    assert EXPORT[0] not in facts
    assert {f.Rewriter("red", "out", "own", family) for family in (4, 6)} <= facts.keys()


def test_relays_are_saved_and_restart_only_with_their_interfaces():
    _, goal, config = move(DAY0, STATES["relays"])
    old, new = twin.boot(DAY0), twin.boot(config)
    files = {save.MAIN_FILE: stanzas.write(old.kernel)}
    saved = save.edited(files, old.kernel, new.kernel)

    assert ACROSS_VRFS in goal
    assert " ipv6 nd managed-config-flag\n" in config
    assert parse(saved[save.MAIN_FILE] + vtysh.write(new.frr)).keys() == goal.keys()
    assert "relay" not in save.edited(saved, new.kernel, old.kernel)[save.MAIN_FILE]
    assert "relay" not in str(move(config, [RELAY, RELAY6, *LEAK])[0])
    assert "dhcrelay --" in str(move(config, [RELAY, RELAY6, f.Address("vlan10", parse_ip("10.1.0.9"), 24)])[0])


def test_no_ipv6_relay_leaves_its_vrf():
    assert LINUX.cannot("relay6-across-vrfs", "vlan10")
    with pytest.raises(RejectedCommand, match="one VRF from another"):
        move(DAY0, [replace(RELAY6, server_vrf="boot")])


def test_running_relays_are_told_apart():
    expected = twin.boot(move(DAY0, STATES["relays"])[2]).kernel.relays
    rows = [f"{relay.vrf} /usr/sbin/{relays.start(relay).rpartition('/usr/sbin/')[2]}" for relay in expected]
    rows += ["default dhcrelay -q -m append -i vlan10 -iu swp1 10.7.0.1", "blue dhcrelay -6 -l vlan10 -u fd07::1%swp1"]
    rows += ["red dnsmasq --dhcp-relay=10.1.0.1,10.7.0.2#67", "default dhcrelay dhcp.example"]
    state = twin.boot(DAY0).kernel

    foreign = relays.read(state, "\n".join(rows).replace(" -- ", " "), Source("leaf", "", None, ""))

    assert state.relays.keys() == expected.keys()
    assert [(relay.interface, relay.vrf, str(relay.server)) for relay in foreign] == [
        ("vlan10", "default", "10.7.0.1"),
        ("vlan10", "blue", "fd07::1"),
        ("vlan10", "red", "10.7.0.2"),
        (None, "default", "None"),
    ]


def test_a_port_grows_before_its_subinterface_and_its_mtu_is_saved():
    commands, _, config = move(DAY0, STATES["jumbo"])
    files = {save.MAIN_FILE: "auto swp2\niface swp2\n    mtu 1500\n"}

    saved = save.edited(files, twin.boot(DAY0 + files[save.MAIN_FILE]).kernel, twin.boot(config).kernel)

    assert [command for command in commands if " mtu " in command] == [
        "ip link set dev swp2 mtu 9216",
        "ip link add name swp2.7 link swp2 mtu 9000 type vlan id 7",
    ]
    assert saved[save.MAIN_FILE].startswith("auto swp2\niface swp2\n    mtu 9216\n\n")


def test_the_blind_spot_goes_with_the_last_relay_across_vrfs():
    facts = parse(move(DAY0, [RELAY])[2])

    assert ACROSS_VRFS not in LINUX.settle({fact: lines for fact, lines in facts.items() if fact != RELAY})


def test_a_vni_of_a_vrf_that_ends_in_the_underlay_is_not_understood():
    config = LINUX.apply(DAY0, ["ip link set dev brvni100 nomaster"])

    unparsed = LINUX.parse("leaf", "", Capture(config, modelled=True)).unparsed

    assert [line.text for line in unparsed] == ["iface brvni100"]


@pytest.mark.slow
def test_a_tenant_with_every_feature_leaves_nothing_behind(tmp_path):
    """Its gateway's ACLs outlast their subinterface by a stage."""
    site = Site(shutil.copytree(ROOT / "labs/cloud", tmp_path / "cloud", ignore=shutil.ignore_patterns(".fabctl")))
    site.push()
    (site.root / "tenants/acme.yaml").unlink()
    site.write("tenants/globex.yaml", site.read("tenants/globex.yaml").partition("peers:")[0])

    site.push("acme", "globex")

    assert site.verify().findings == []
    assert "acme" not in str(site.configs())
