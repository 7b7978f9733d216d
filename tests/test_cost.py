"""What can be counted of speed, with no clock. `make bench` measures the rest."""

import threading
from collections import defaultdict

import pytest

from benchmarks import axes, measure, pushing, startup
from fabric.analysis.search import ReachabilitySearch, bits
from fabric.collect.connect import Connector
from fabric.collect.parallel import silent
from fabric.collect.parsing import parse_all
from fabric.collect.snapshot import Reading
from fabric.model.device import Capture
from fabric.model.ip import Span
from fabric.planes.ethernet.analysis import forwarding
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.routes import Propagation
from fabric.planes.ethernet.analysis.tables import Outside
from fabric.planes.ethernet.checks import sessions
from fabric.planes.ethernet.intent.overlaps import Overlaps
from fabric.planes.infiniband import analysis as infiniband
from fabric.platforms.common import outline
from fabric.platforms.common.matcher import Matcher, TtpGroup
from tests.support.fabrics import audit, configs
from tests.support.site import EOS, Site, rules, run


def network(texts):
    return EthernetFabric(EOS.parse(name, name, Capture(text)) for name, text in texts.items())


def test_help_imports_neither_napalm_nor_ttp():
    assert {"click", "fabric"} <= (packages := startup.imported_by("--help"))
    assert not packages & {"napalm", "ttp"}


@pytest.mark.slow
def test_a_push_writes_only_to_the_tenants_devices(tmp_path):
    assert run("init", tmp_path, "--leaves", 3, "--tenants", 12).exit_code == 0
    site = Site(tmp_path)
    site.push("globex")
    before = pushing.stamps(tmp_path)

    site.push("acme")

    own = pushing.devices_of(tmp_path, "acme")
    assert pushing.written(tmp_path, before) == own
    assert own == {"leaf1", "leaf2", "nvl1", "sm1"}


def test_devices_are_read_side_by_side(demo, monkeypatch):
    inventory, read = demo.load().inventory, Connector.read
    # No read returns until all have begun.
    everyone = threading.Barrier(len(inventory.devices), timeout=30)

    def wait_and_read(*arguments):
        everyone.wait()
        return read(*arguments)

    monkeypatch.setattr(Connector, "read", wait_and_read)
    readings = Connector(inventory).collect(silent)

    assert len(readings) > 4
    assert [x.gaps for x in readings if not x.capture] == []


def peering(leaf, more=""):
    """A session in VRF red between the leaves, as an MLAG pair has."""
    peer = f"10.99.0.{2 - leaf}"
    return [
        f"interface Vlan99 > vrf red; ip address 10.99.0.{leaf - 1}/31",
        f"router bgp 6500{leaf} > vrf red > neighbor {peer} remote-as 6500{3 - leaf}{more}",
    ]


@pytest.mark.parametrize(("more", "relayed"), [("", False), ("; route-target import evpn 2:2", True)])
def test_imports_are_relayed_only_between_peers_that_import_differently(monkeypatch, more, relayed):
    seen, imported = [], Propagation._imported
    monkeypatch.setattr(Propagation, "_imported", lambda *arguments: seen.append(1) or imported(*arguments))

    fabric = network(configs(leaf1=peering(1), leaf2=peering(2, more)))

    assert fabric.peers.sessions
    assert bool(seen) == relayed


def test_unseen_peers_add_no_state_however_many_subnets_there_are():
    def reached(peers):
        lines = [f"interface Ethernet{n} > no switchport; ip address 100.65.{n}.0/31" for n in range(3, 43)]
        lines += (f"router bgp 65000 > neighbor 100.65.{n}.1 remote-as 64999" for n in range(3, 3 + peers))
        fabric = network(configs(spine=lines))
        seed = fabric.switches["spine"].l3_interfaces["Ethernet1"], 1, (0, 2**32 - 1)
        states = fabric.forwarding[4].send([seed]).reached
        assert len(fabric.exits) == peers
        assert {x for packets in states if isinstance(packets.at, Outside) for x in packets.at.exits} == set(
            fabric.exits
        )
        return len(states)

    assert reached(30) == reached(10)


def test_each_exit_of_a_bundle_counts_for_who_gets_there():
    def exits(vrf, n):
        settings = "remote-as 64999", "route-map NO-TARGETS in"
        lines = (f"neighbor 10.{n}.0.{host} {setting}" for host in (8, 9) for setting in settings)
        return [
            "route-map NO-TARGETS permit 10 > set extcommunity none",
            f"router bgp 65001 > vrf {vrf} > " + "; ".join(lines),
        ]

    assert rules(audit(configs(leaf1=exits("red", 1)))) == set()
    assert rules(audit(configs(leaf1=exits("red", 1) + exits("blue", 2)))) == {"external"}


def test_ttp_runs_every_group_that_can_match():
    groups = [
        TtpGroup("shut", None, ['{{ no | re("NO") }}shutdown']),
        TtpGroup("address", "below", ["ip address {{ host }}/{{ length }}", "ipv6 address {{ host }}"]),
        TtpGroup("pair", None, ["{{ key }} = {{ value }}"]),
    ]
    matcher = Matcher(groups, 'NO = "(?:no )?"\nUNUSED = "x"')
    readings = {
        "no shutdown": ("shut", {"no": "no "}, None),
        "ip address 10.0.0.1/24": ("address", {"host": "10.0.0.1", "length": "24"}, "below"),
        "ipv6 address fd00::1": ("address", {"host": "fd00::1"}, "below"),
        "a = b": ("pair", {"key": "a", "value": "b"}, None),
    }

    assert dict(matcher.match([*readings, "description shutdown"], 100)) == readings
    assert {text: dict(matcher.match([text], 100))[text] for text in readings} == readings
    assert list(matcher.match(["description x"], 100)) == []


def test_rows_that_repeat_give_lines_of_their_own():
    one, other = (outline.read("a\n b\n") for _ in range(2))
    one[0].children[0].text = "edited"

    assert other[0].children[0].text == outline.read("a\n b\n")[0].children[0].text == "b"


def test_growth_past_the_limit_is_a_miss():
    small = {"render": measure.Cost(1, 1, 100, "")}
    costs = (measure.Cost(cpu, 1, mib, "") for cpu, mib in ((12, 1200), (12.1, 100), (1, 1201)))

    assert [next(measure.growth(small, {"render": x})).reached for x in costs] == [True, False, False]


def test_devices_share_their_calls_of_ttp_and_parse_as_they_do_alone(monkeypatch):
    calls, match = [], Matcher.match
    monkeypatch.setattr(Matcher, "match", lambda *arguments: calls.append(1) or match(*arguments))
    texts = [f"hostname ahead{n}\ninterface Ethernet1\n   vrf ahead{n}\n   teleport {n}\nend\n" for n in range(20)]
    texts += texts[0], texts[1].removesuffix("end\n"), ""
    readings = [Reading(f"leaf{n}", "eos", Capture(text)) for n, text in enumerate(texts)]
    readings.append(Reading("silent", "eos", None))

    together = parse_all(readings)

    assert len(calls) == 2
    assert together == [reading.parse() for reading in readings]
    assert [x.text for x in together[7].unparsed] == ["teleport 7"]


@pytest.mark.parametrize(
    "lines",
    [
        [],
        [
            "ip route vrf red 10.2.0.0/25 egress-vrf blue 10.2.0.9",
            "ip route vrf blue 0.0.0.0/0 egress-vrf red 10.1.0.9",
        ],
        ["router bgp 65001 > vrf red > route-target import evpn 2:2; neighbor 10.1.0.9 remote-as 64999"],
    ],
)
def test_packets_that_come_back_to_a_senders_table_lose_nothing_by_stopping(monkeypatch, lines):
    extra = ["interface Vlan21 > vrf blue; ip address 10.21.0.1/24", "ip route vrf blue 10.21.0.8/29 10.21.0.2"]
    fabric = network(configs(leaf1=lines, leaf2=extra))
    l3_interfaces = [leg for table in fabric.tables.all for leg in table.l3_interfaces]
    seeds = [(leg, {"red": 1, "blue": 2}.get(leg.vrf, 4), (0, 2**32 - 1)) for leg in l3_interfaces]

    def arrivals():
        states = fabric.forwarding[4].send(seeds).reached
        return {(x.at, bit, x.first, x.last) for x, mask in states.items() for bit in bits(mask)}

    short = arrivals()
    monkeypatch.setattr(
        forwarding, "ReachabilitySearch", defaultdict(lambda: lambda seeds, step, _: ReachabilitySearch(seeds, step))
    )
    whole = arrivals()

    assert short < whole
    for at, bit, first, last in whole - short:
        assert any((at, bit) == (x, y) and start <= first and last <= end for x, y, start, end in short)


def calls(monkeypatch, owner, name, work):
    """How often `work` calls a function."""
    seen, function = [], getattr(owner, name)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *arguments: seen.append(1) or function(*arguments))
        work()
    return len(seen)


@pytest.mark.parametrize(
    "more", [lambda _: axes.LEAK_ALL, axes.ospf_to_partner, lambda _: axes.REEXPORT], ids=["leaks", "IGPs", "gateways"]
)
def test_vrfs_that_pass_on_their_imports_do_not_each_handle_every_route(monkeypatch, more):
    def handled(leaves):
        texts, fabrics = axes.red_and_blue(leaves, more), []
        count = calls(monkeypatch, Propagation, "_imported", lambda: fabrics.append(network(texts)))
        ribs, sending = fabrics[0].tables, fabrics[0].forwarding[4]
        sending.send((link, 1, (0, 2**32 - 1)) for link in ribs.l3_interfaces())
        return count + sum(len(sending._fib(rib).within(0, 2**32 - 1)) + len(rib.routes) for rib in ribs.all)

    assert handled(40) <= 2.1 * handled(20)


@pytest.mark.parametrize(
    ("write", "owner", "name"),
    [
        (axes.partitions, infiniband, "Hop"),
        (axes.listed_routes, Span, "meet"),
        (axes.gateway_sessions, sessions, "is_on_link"),
        (axes.gateway_sessions, Overlaps, "_uses"),
        (axes.hub_of_peers, Overlaps, "_uses"),
    ],
)
def test_twice_the_input_takes_twice_the_calls(monkeypatch, tmp_path, write, owner, name):
    def count(size):
        write(folder := tmp_path / str(size), size)
        words = "audit", folder
        if (folder / "fabric.yaml").exists():
            assert run("-i", folder, "render", "--out", folder / "out").exit_code == 0
            words = "-i", folder, "verify", "--snapshot", folder / "out"
        return calls(monkeypatch, owner, name, lambda: run(*words))

    size = 30 if write in (axes.partitions, axes.listed_routes) else 5
    assert 0 < count(2 * size) <= 2.3 * count(size)
