"""Of a large routing table, only what the configs do not predict is followed. That must change no finding."""

import json
import random

import pytest

from benchmarks.route_tables import FILES, connected, learned, tunnelled
from fabric.collect.snapshot import Reading
from fabric.model import route_groups
from fabric.model.device import Capture
from fabric.model.ip import parse_ip
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.analysis.tables import VrfRib
from fabric.verifier import verdict
from tests.support.fabrics import configs
from tests.support.site import summary

LEAF2 = parse_ip("192.0.2.2")
RED, BLUE, HUB = (tunnelled(LEAF2, vni) for vni in (5001, 5002, 5003))
SPINE = learned({"interface": "Ethernet49", "nexthopAddr": "100.64.1.0"})
DROP = {"routeAction": "drop", "routeType": "static", "vias": []}
HEALTHY = {"10.1.0.0/24": connected("Vlan10")} | {f"10.1.0.{host}/32": RED for host in range(2, 9)}
LOOPBACKS = {f"10.3.0.{host}/32": SPINE for host in range(3, 10)} | {"10.2.0.4/31": SPINE, "10.2.0.6/31": SPINE}
PREFIXES = ["0.0.0.0/0", "10.0.0.0/8", "10.1.0.0/16", "10.1.0.0/25", "10.1.0.4/32", "10.2.0.0/24", "10.2.0.5/32"]
PREFIXES += ["10.3.0.0/24", "10.3.0.0/25", "10.3.0.9/32", "10.3.0.0/16"]
HOPS = [RED, BLUE, HUB, HUB, HUB, DROP, SPINE, tunnelled(LEAF2, 1020), tunnelled(parse_ip("192.0.2.9"), 5001)]
HOPS.append(learned(*RED["vias"], *HUB["vias"]))
IMPORT = "router bgp 65001 > vrf red > route-target import evpn 3:3"
STATICS = "router bgp 65002 > vrf hub > redistribute static"
CONFIGS = [
    {},
    {"leaf1": [IMPORT]},
    {"leaf1": [IMPORT, "ip route vrf red 10.3.0.0/25 Null0", "ip route vrf red 10.3.0.9/32 Null0"]},
    {"leaf1": [IMPORT], "leaf2": [STATICS, "ip route vrf hub 0.0.0.0/0 10.3.0.7"]},
    {
        "leaf1": [IMPORT, "ip route vrf red 10.3.0.0/25 Null0"],
        "leaf2": [STATICS, "ip route vrf hub 10.0.0.0/8 10.3.0.7", "ip route vrf hub 10.3.0.0/16 10.3.0.7"],
    },
]


@pytest.fixture
def parsed(monkeypatch, parse_once):
    def parse(tables, grouped, **more):
        monkeypatch.setattr(route_groups, "FEWEST", 0 if grouped else 10**9)
        show = {FILES[4]: json.dumps({"vrfs": {vrf: {"routes": routes} for vrf, routes in tables.items()}})}
        texts = configs(("red", "blue", "hub"), **more).items()
        return [Reading(name, "eos", Capture(text, show if name == "leaf1" else {})).parse() for name, text in texts]

    return parse


def arrivals(devices, interface):
    """Where packets that enter leaf1 get to, for an address in each part of the prefixes above."""
    fabric = EthernetFabric(devices)
    entry, found = fabric.switches["leaf1"].l3_interfaces[interface], set()
    hosts = ("8.8.8.8", "10.9.0.1", "10.1.9.1", "10.1.0.4", "10.1.0.5", "10.1.0.99", "10.1.0.200", "10.2.0.5")
    for address in map(parse_ip, (*hosts, "10.2.0.6", "10.3.0.9", "10.3.0.10", "10.3.0.200", "10.3.9.1")):
        for packets in fabric.forwarding[4].send([(entry, 1, (address.value, address.value))]).reached:
            if isinstance(packets.at, VrfRib):
                found.add((str(address), packets.at.switch.name, packets.at.vrf))
            elif isinstance(packets.at, L3Interface):
                found.add((str(address), packets.at.switch.name, packets.at.name))
    return found, len(fabric.live.strays), len(fabric.live.from_outside), set(fabric.live.unknown_vteps)


def test_predicted_routes_get_no_place_in_the_rib(parsed):
    devices = parsed({"red": HEALTHY, "default": {f"192.0.2.{host}/32": SPINE for host in range(2, 9)}}, grouped=True)
    fabric = EthernetFabric(devices)

    held = {str(route.span) for rib in fabric.tables.all for route in rib.live}
    blocks = {f"{hosts}192.0.2.{block}" for hosts in ("", "hosts in ") for block in ("2/31", "4/30")}
    assert held == {"10.1.0.0/24", "192.0.2.2/32", "192.0.2.8/32", *blocks}
    assert verdict.audit(devices, {}).verdict == "pass"


def test_one_wrong_route_among_many_is_a_leak_and_is_quoted(parsed):
    report = verdict.audit(parsed({"red": HEALTHY | {"10.2.0.5/32": BLUE}}, grouped=True), {})

    quoted = {(item.file, item.text) for finding in report.findings for item in finding.evidence}
    assert report.verdict == "fail"
    assert (f"show/leaf1/{FILES[4]}", "VRF red: eBGP 10.2.0.5/32 via VTEP 192.0.2.2 VNI 5002") in quoted


def test_a_predicted_route_to_a_vrf_that_has_another_tenants_port_too(parsed):
    """The imported route is for red's own subnet. The live one leads to all of that VRF."""
    more = {"leaf2": ["interface Vlan30 > vrf red", "router bgp 65002 > vrf red > no redistribute connected"]}
    found = [summary(verdict.audit(parsed({"red": HEALTHY}, grouped, **more), {})) for grouped in (True, False)]

    assert found[0] == found[1] != set()


def test_a_live_route_counts_where_the_config_would_discard(parsed):
    devices = parsed({"red": HEALTHY | {"10.3.0.9/32": HUB}}, grouped=True, **CONFIGS[2])

    assert ("10.3.0.9", "leaf2", "Vlan30") in arrivals(devices, "Vlan10")[0]


@pytest.mark.parametrize("more", CONFIGS)
def test_packets_go_where_they_would_with_every_route_followed(parsed, more):
    chance = random.Random(21)
    for _ in range(20):
        tables = {
            vrf: base | {prefix: chance.choice(HOPS) for prefix in chance.sample(PREFIXES, chance.randint(1, 5))}
            for vrf, base in (("red", HEALTHY), ("default", LOOPBACKS), ("gone", {}))
        }
        grouped, plain = parsed(tables, True, **more), parsed(tables, False, **more)

        assert arrivals(grouped, "Vlan10") == arrivals(plain, "Vlan10"), tables
        assert arrivals(grouped, "Ethernet49") == arrivals(plain, "Ethernet49"), tables


def test_groups_give_back_each_route_of_a_text_table_with_its_line(monkeypatch):
    rows = [
        f" B E 10.1.0.{host}/32 [200/0] via VTEP 192.0.2.2 VNI 5001 router-mac 02:00:00:00:00:01" for host in (2, 3)
    ]
    reading = Reading("leaf1", "eos", Capture(configs()["leaf1"], {"show_ip_route_vrf_red.txt": "\n".join(rows)}))
    routes = reading.parse().routes
    monkeypatch.setattr(route_groups, "FEWEST", 0)

    ((place, (group,)),) = reading.parse().route_groups.items()

    assert (list(group.routes(place)), group.lines) == (routes, (1, 2))
