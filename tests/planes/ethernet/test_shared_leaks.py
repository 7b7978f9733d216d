"""Leaked routes that switches share must take packets where each switch's own copies would."""

import random
from collections import defaultdict
from dataclasses import replace

import pytest

from benchmarks import axes
from fabric.analysis.search import bits
from fabric.model import facts as f
from fabric.model.device import Capture
from fabric.planes.ethernet.analysis import first_match, forwarding, headers, shared_leaks
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.analysis.tables import Exit
from fabric.verifier import verdict
from tests.support.fabrics import indented
from tests.support.site import EOS

LEAVES = 5
PERMIT, LISTED = "route-map M permit 10", "route-map M permit 10 > match ip address prefix-list L"
MAPS = [
    [PERMIT],
    [LISTED, "ip prefix-list L > seq 1 permit 10.128.0.0/22 le 32"],
    [LISTED, "ip prefix-list L > seq 1 deny 10.128.1.0/24; seq 2 permit 10.128.0.0/9 le 24"],
    [LISTED.replace("permit", "deny"), "route-map M permit 20", "ip prefix-list L > seq 1 permit 10.128.2.0/24 le 32"],
    ["route-map M permit 10 > match community C", "ip community-list C permit 1:1"],
]
LEAK = indented("router general > vrf red > leak routes source-vrf blue subscribe-policy M")
STATIC = "router bgp 65001 > vrf {} > redistribute static"
NO_BLUE = ["route-map X deny 10 > match ip address prefix-list B", "route-map X permit 20"]
NO_BLUE += ["ip prefix-list B > seq 1 permit 10.128.0.0/9 le 32"]
NO_BLUE += ["router bgp 65001 > vrf red > route-target export evpn route-map X"]
EXTRAS = [
    [],
    ["ip route vrf red 0.0.0.0/0 10.0.{leaf}.9"],
    ["ip route vrf red 10.128.0.0/23 10.0.{leaf}.9"],
    ["ip route vrf red 10.128.1.128/25 10.0.{leaf}.9"],
    ["ip route vrf red 10.128.0.0/16 10.0.{leaf}.9", STATIC.format("red")],
    ["ip route vrf red 172.16.0.0/24 10.128.1.7"],
    ["ip route vrf blue 10.0.0.0/8 10.128.{leaf}.9", STATIC.format("blue")],
    ["router bgp 65001 > vrf red > redistribute bgp leaked"],
    ["router general > vrf blue > leak routes source-vrf red subscribe-policy M"],
]


def parsed_leaves(count, more):
    return [EOS.parse(name, name, Capture(text)) for name, text in axes.red_and_blue(count, more).items()]


def devices(seed):
    """Most leaves leak from blue to red: from the RIB, from BGP, or as FRR's `import vrf` does."""
    draw = random.Random(seed)
    maps, from_bgp, final = draw.sample(MAPS, 2), seed % 3 > 0, seed % 3 == 2

    def more(leaf):
        lines = [*maps[leaf == 4], *(draw.choice(EXTRAS) if draw.random() < 0.4 else ())]
        lines += EXTRAS[seed // 3 % len(EXTRAS)] if leaf == 2 else ()
        lines += NO_BLUE if from_bgp and draw.random() < 0.9 else ()
        return indented(lines).format(leaf=leaf) + (LEAK if leaf else "")

    for device in parsed_leaves(LEAVES, more):
        assert not device.unparsed
        for leak in [fact for fact in device.facts if isinstance(fact, f.LocalLeak)]:
            device.facts[replace(leak, announced=from_bgp, final=final)] = device.facts.pop(leak)
        yield device


def deliveries(fabric, sure):
    """For each sender and each way out, the addresses that get there. Each has a path to show."""
    senders = [link for link in fabric.tables.l3_interfaces() if link.vrf != f.DEFAULT_VRF]
    sent = fabric.forwarding[4].send([(link, 1 << bit, (0, 2**32 - 1)) for bit, link in enumerate(senders)], sure)
    found = defaultdict(list)
    for (at, first, last, _), mask in sent.reached.items():
        if isinstance(at, Exit | L3Interface):
            for bit in bits(mask):
                found[bit, type(at), at.sources].append(headers.whole(4)._replace(destination=(first, last)))
    for packets, mask in sent.reached.items():
        assert forwarding.describe(sent.trace(packets, next(bits(mask))))
    return {key: first_match.destinations(spaces) for key, spaces in found.items()}


def announced(fabric):
    """What each VRF imports, which shows what the others pass on."""
    found = set()
    for rib in fabric.tables.all:
        for route in rib.view.routes:
            found.add((rib.vrf, route.span, route.via[0].switch.name, route.via[0].vrf, route.sure, route.targets))
    return found


@pytest.mark.parametrize("seed", range(3 * len(EXTRAS)))
def test_shared_tables_forward_as_copies_do(monkeypatch, seed):
    parsed = list(devices(seed))
    copied = EthernetFabric(parsed)
    monkeypatch.setattr(shared_leaks, "FEWEST_SHARED", 1)
    monkeypatch.setattr(forwarding, "MOST_COPIED", 0)
    shared = EthernetFabric(parsed)

    assert not any(rib.leaked for rib in copied.tables.all)
    assert announced(shared) == announced(copied)
    for sure in (False, True):
        assert deliveries(shared, sure) == deliveries(copied, sure)


def test_a_leak_through_a_shared_table_cites_the_lines_of_the_senders_switch():
    def more(leaf):
        return indented([LISTED, "ip prefix-list L > seq 1 permit 10.128.0.0/24"]) + LEAK if leaf else ""

    parsed = parsed_leaves(10, more)

    (finding,) = verdict.audit(parsed, {}).findings

    fabric = EthernetFabric(parsed)
    assert any(rib.leaked for rib in fabric.tables.all)
    cited = [(item.file, item.text) for item in finding.evidence]
    sender = cited[0][0]
    assert (sender, "leak routes source-vrf blue subscribe-policy M") in cited
    assert (sender, "route-target import evpn 1:2") in cited
    assert ("leaf0.cfg", "ip address 10.128.0.1/24") in cited


def test_a_route_in_a_shared_table_counts_as_held_where_no_packet_follows_it():
    def more(leaf):
        lines = [LISTED, "ip prefix-list L > seq 1 permit 10.128.0.0/24", "no ip routing vrf red"]
        return indented(lines) + LEAK if leaf else ""

    holds = verdict.audit(parsed_leaves(10, more), {}).matrices["ipv4"].holds

    assert list(holds.pairs()) == [("red", "blue")]


def test_leaves_whose_lists_differ_only_inside_a_subnet_share_no_routes_to_its_hosts():
    def more(leaf):
        entries = f"seq 1 permit 10.128.0.0/24; seq 2 permit 10.128.0.{5 + leaf % 2}/32"
        hosts = "router bgp 65001 > vrf blue > redistribute attached-host"
        return indented([LISTED, f"ip prefix-list L > {entries}", hosts]) + LEAK if leaf else indented(hosts)

    fabric = EthernetFabric(parsed_leaves(11, more))

    for leaf in (1, 2):
        rib = fabric.tables.get(fabric.switches[f"leaf{leaf}.cfg"], "red")
        leaked = {str(route.span) for table in rib.leaked for route in table.routes}
        assert leaked == {"10.128.0.0/24", f"10.128.0.{5 + leaf % 2}/32"}
