"""Linux switches: snapshots of a real kernel against the packets that it delivered, and edits of them."""

import json
import random
import re
import shlex
import shutil
import subprocess

import pytest

import fabric
from fabric.platforms.linux.hooks import _PORT_TABLES
from fabric.platforms.linux.iproute import _words
from tests.support.kernels import Leaf
from tests.support.site import rules, summary

TENANTS = {"r": "red", "b": "blue"}
BOTH = ("ipv4", "ipv6")


def test_every_delivered_packet_is_reported(shared):
    unexplained = {}
    for packets in sorted(shared.glob("cases/linux/*/packets.txt")):
        delivered = {
            ("leak", TENANTS[sender], TENANTS[receiver], f"ipv{family}")
            for family, pairs in re.findall(r"^v(\d) .*LEAK:(.*)\|", packets.read_text(), re.MULTILINE)
            for sender, receiver in re.findall(r"(\w)\d>(\w)\d", pairs)
        }
        leaks = {finding for finding in summary(fabric.audit(packets.parent)) if finding[0] == "leak"}
        assert delivered <= leaks, packets
        unexplained[packets.parent.name] = bool(leaks - delivered)

    assert not any(unexplained.values())
    assert len(unexplained) >= 7


def test_configs_without_the_kernels_state_say_what_they_lack(shared):
    report = fabric.audit(shared / "corpus/frr/suzieq-cumulus4-evpn")

    assert (report.verdict, report.tenants) == ("unproven", ["evpn-vrf", "internet-vrf"])
    assert {device.platform for device in report.devices} == {"linux"}
    assert "needs `ip -d -j link` in link.json" in report.findings[0].evidence[0].text


def leak(planes, sender="red", receiver="blue"):
    return {("leak", sender, receiver, plane) for plane in planes}


def foreign(planes):
    """A device with one VNI keeps it, so the routes of a foreign target carry nothing."""
    return {("foreign-route", "red", "blue", plane) for plane in planes}


def underlay(planes, *senders):
    return {("underlay", sender, "default", plane) for sender in senders for plane in planes}


def veth_between_vrfs(leaf):
    leaf.link("v0", "veth", "red", "v1")
    leaf.link("v1", "veth", "blue", "v0")


def no_ipv6_guard(leaf):
    leaf.rows("route6.json", lambda rows: [row.update(table="9") for row in rows if row.get("type") == "7"])


def tunnel(change):
    return lambda leaf: leaf.update("link.json", "vni10110", lambda row: row["linkinfo"]["info_data"].update(change))


def handoffs(leaf):
    leaf.link("swp31", "veth", "red")
    leaf.link("swp32", "veth", "blue")


def advertised_defaults(leaf):
    handoffs(leaf)
    for port, table in (("swp31", "1001"), ("swp32", "1002")):
        leaf.add("route6.json", dst="default", gateway="fe80::1", dev=port, table=table)


def sessions_beside_a_strict_default_instance(leaf):
    leaf.frr("router bgp 65101\n", "router bgp 65101\n no bgp default ipv4-unicast\n")
    for number, vrf in enumerate(("red", "blue"), 1):
        leaf.frr(f"65101 vrf {vrf}\n", f"65101 vrf {vrf}\n neighbor 10.{number}.10.99 remote-as 1\n")


def stray_vlan(leaf):
    for port in ("swp11", "swp21"):
        leaf.update("bridge-vlan.json", port, lambda row: row["vlans"].append({"vlan": 999}))


def every_spare_vlan(leaf):
    spare = [{"vlan": low, "vlanEnd": high} for low, high in ((2, 109), (111, 209), (211, 4000), (4003, 4094))]
    for port in ("swp11", "swp21"):
        leaf.update("bridge-vlan.json", port, lambda row: row["vlans"].extend(spare))


def detour_through_a_private_table(leaf):
    leaf.add("rule4.json", priority=11, src="all", iif="vlan110", table="7")
    leaf.add("route4.json", dst="10.2.10.0/24", dev="vlan210", table="7")


# As nftables 1.0.6 prints it.
FILTER = """table inet fabctl {
\tchain prerouting {
\t\ttype filter hook prerouting priority raw; policy accept;
\t\tiifgroup 4789 drop
\t}

\tchain input {
\t\ttype filter hook input priority filter - 10; policy accept;
\t\tether daddr 01:80:c2:00:00:00-01:80:c2:00:00:0f drop
\t\tmeta iifkind "vrf" udp dport 4789 drop
\t}
}
"""


def hooks(table=FILTER, statement=None, others="", entry=None):
    rule = {"family": "netdev", "table": "t", "chain": "c", "expr": [statement]}
    files = {
        "nft-fabctl.txt": table,
        "nft.json": json.dumps({"nftables": [{"rule": rule}] * bool(statement)}),
        "hooks.txt": others,
        "fdb.json": json.dumps([{"mac": "00:00:00:00:00:00", "ifname": "vni10110", **entry}] if entry else []),
    }
    return lambda leaf: [(leaf.root / "show/leaf1" / file).write_text(text) for file, text in files.items()]


OUTSIDE = {("external", "red", "blue", None), ("external", "blue", "red", None)}
UNPARSED, UNREADABLE = {("unparsed", None, None, None)}, {("unreadable", None, None, None)}
# Without its links, the leaf is a VTEP that the others name and we lack.
NO_LINKS = UNREADABLE | {("external", "*", None, None)}
RED_IMPORT = "route-target import 65000:50001"
ALL = ("l2", *BOTH)
EDITS = {
    "a wildcard import": (lambda x: x.frr(RED_IMPORT, f"{RED_IMPORT} *:50002"), foreign(BOTH)),
    "an automatic import is the VRF's own VNI": (lambda x: x.frr(f"  {RED_IMPORT}\n", ""), set()),
    "an L2 import": (lambda x: x.frr("import 65000:10110", "import 65000:10210"), foreign(["l2"])),
    "a static route through another VRF": (
        lambda x: x.frr(" vni 50001", " vni 50001\n ip route 10.2.0.0/16 10.2.10.11 nexthop-vrf blue"),
        leak(["ipv4"]),
    ),
    "a VPN import": (lambda x: x.frr("  redistribute connected", "  import vpn"), UNPARSED),
    "a route to another VRF's device": (
        lambda x: x.add("route6.json", dst="default", dev="blue", table="1001"),
        leak(["ipv6"]),
    ),
    "a route through another's tunnel": (
        lambda x: x.add("route4.json", dst="10.2.0.0/16", gateway="10.255.0.2", dev="vlan4002", table="1001"),
        leak(["ipv4"]),
    ),
    "one of several next hops": (
        lambda x: x.add(
            "route4.json", dst="10.2.0.0/16", table="1001", nexthops=[{"dev": "vlan110"}, {"dev": "vlan210"}]
        ),
        leak(["ipv4"]),
    ),
    "a route that throws": (
        lambda x: x.add("route4.json", type="9", dst="10.255.0.0/16", table="1001"),
        underlay(["ipv4"], "red"),
    ),
    "a route with an encapsulation": (
        lambda x: x.add("route4.json", dst="10.9.0.0/16", dev="vlan110", encap="seg6", table="1001"),
        UNPARSED,
    ),
    "a rule of its own": (
        lambda x: x.add("rule6.json", priority=10, src="all", iif="red", table="1002"),
        UNPARSED | leak(["ipv6"]),
    ),
    "a rule for packets that no one has": (
        lambda x: x.add("rule4.json", priority=10, src="all", dst="192.0.2.0", dstlen=24, table="1002"),
        UNPARSED | {("foreign-route", "red", "blue", "ipv4"), ("foreign-route", "default", "blue", "ipv4")},
    ),
    "a rule to a table of no VRF": (detour_through_a_private_table, UNPARSED | leak(["ipv4"])),
    "a table that no rule uses": (lambda x: x.add("route4.json", dst="default", dev="vlan210", table="7"), set()),
    "a multicast route for unicast addresses": (
        lambda x: (
            x.add("route6.json", type="5", dst="::/1", dev="vlan210", table="1001")
            or x.add("route6.json", type="5", dst="8000::/1", dev="vlan210", table="1001")
        ),
        leak(["ipv6"]),
    ),
    "a veth in a bridge that passes tags": (
        lambda x: [x.link("plain", "bridge"), x.link("v0", "veth", "plain", "v1"), x.link("v1", "veth", None, "v0")],
        UNPARSED,
    ),
    "the filter is there": (hooks(), set()),
    "the filter is missing": (hooks(table=""), underlay(ALL, "red", "blue")),
    "the filter is dormant": (
        hooks(table=FILTER.replace("{\n", "{\nflags dormant\n", 1)),
        underlay(ALL, "red", "blue"),
    ),
    "a firewall rule that drops": (hooks(statement={"drop": None}), set()),
    "a firewall rule that forwards": (hooks(statement={"fwd": {"dev": "swp21"}}), UNPARSED),
    "a firewall rule that rewrites": (hooks(statement={"mangle": {}}), UNPARSED),
    "a tc filter": (hooks(others="tc filter on swp11\n"), UNPARSED),
    "a flood entry with another's VNI": (hooks(entry={"dst": "10.255.0.2", "vni": 10210}), leak(ALL)),
    "a flood entry for a stranger": (hooks(entry={"dst": "192.0.2.9"}), {("external", "*", None, None)}),
    "the local rule first": (
        lambda x: x.rows("rule4.json", lambda rows: rows.append({"priority": 0, "src": "all", "table": "255"})),
        underlay(["ipv4"], "red", "blue"),
    ),
    "no guard in IPv6": (no_ipv6_guard, underlay(["ipv6"], "red", "blue")),
    "udp_l3mdev_accept": (
        lambda x: x.text("show/leaf1/sysctl.txt", "udp_l3mdev_accept = 0", "udp_l3mdev_accept = 1"),
        underlay(["ipv4"], "red", "blue"),
    ),
    "a port in two tenants": (
        lambda x: x.update("bridge-vlan.json", "swp11", lambda row: row["vlans"].append({"vlan": 209, "vlanEnd": 211})),
        {("shared-port", "blue", "red", None)},
    ),
    "a veth pair between two VRFs": (veth_between_vrfs, leak(ALL) | leak(ALL, "blue", "red")),
    "a tunnel that learns": (tunnel({"learning": True}), {("external", "*", None, None)}),
    "one device for all VNIs": (tunnel({"external": True}), UNPARSED),
    "a kind of device that is not modelled": (lambda x: x.link("gre1", "gre", "red"), UNPARSED),
    "a target of AS 0 is a wildcard": (lambda x: x.frr(RED_IMPORT, f"{RED_IMPORT} 0:50002"), foreign(BOTH)),
    "a static route with BFD": (
        lambda x: x.frr(" vni 50001", " vni 50001\n ip route 10.2.0.0/16 10.2.10.11 nexthop-vrf blue bfd multi-hop"),
        leak(["ipv4"]),
    ),
    "defaults from router advertisements": (advertised_defaults, OUTSIDE),
    "a VRF does not inherit from the default instance": (
        sessions_beside_a_strict_default_instance,
        OUTSIDE | {("external", "*", "*", None)},
    ),
    "a VLAN of no tenant on two tenants' ports": (stray_vlan, {("shared-port", "blue", "red", None)}),
    "a tunnel inside a VRF": (tunnel({"link": "blue"}), UNPARSED),
    "two VRFs on one table": (lambda x: x.link("green", "vrf", table=1001), NO_LINKS),
    "a prefix length out of range": (
        lambda x: x.text("show/leaf1/addr.json", '"prefixlen":24', '"prefixlen":99'),
        NO_LINKS,
    ),
    "a file cut short": (lambda x: x.text("show/leaf1/route6.json", "}]", ""), UNREADABLE),
    "no end to FRR's config": (lambda x: x.frr("\nend", ""), UNREADABLE),
}


@pytest.mark.parametrize("name", EDITS)
def test_edits_of_a_clean_snapshot(shared, tmp_path, name):
    root = shutil.copytree(shared / "cases/linux/clean", tmp_path / "lab", copy_function=shutil.copyfile)
    edit, expected = EDITS[name]

    edit(Leaf(root))

    assert summary(fabric.audit(root)) == expected


def test_ports_that_share_every_spare_vlan_meet_in_one_place(shared, tmp_path):
    root = shutil.copytree(shared / "cases/linux/clean", tmp_path / "lab", copy_function=shutil.copyfile)
    every_spare_vlan(Leaf(root))

    report = fabric.audit(root)

    assert summary(report) == {("shared-port", "blue", "red", None)}
    assert ["in 2 ports." in finding.message for finding in report.findings if finding.rule == "shared-port"] == [True]


def test_a_leak_in_the_config_is_proved_without_the_kernels_state(tmp_path):
    stanzas = "".join(
        f"iface {vrf}\n  vrf-table auto\niface swp{n}\n  vrf {vrf}\n  address 10.{n}.0.1/24\n"
        for n, vrf in enumerate(("red", "blue"), 1)
    )
    frr = "frr version 8.4\nrouter bgp 1 vrf red\n address-family ipv4 unicast\n  import vrf blue\n"
    frr += "router bgp 1 vrf blue\n address-family ipv4 unicast\n  redistribute connected\nend\n"
    (tmp_path / "leaf.cfg").write_text(stanzas + frr)

    report = fabric.audit(tmp_path)

    assert summary(report) == leak(["ipv4"]) | UNREADABLE
    assert "unparsed" not in rules(report)


@pytest.mark.parametrize(
    ("nft", "status", "said"),
    [
        ("printf 'table netdev fabctl-swp1 {\\n\\tflags dormant\\n}\\n'", 0, "dormant fabctl-swp1\n"),
        ("true", 0, ""),
        ("exit 1", 1, ""),
    ],
)
def test_port_tables_that_cannot_be_listed_fail_the_read(nft, status, said):
    script = f"nft() {{ {nft}; }}\n{_PORT_TABLES}"

    result = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)

    assert (result.returncode, result.stdout) == (status, said)


def test_a_command_is_split_as_a_shell_would():
    def outcome(split, command):
        try:
            return split(command)
        except ValueError:
            return None

    draw = random.Random(1)
    pieces = ["nft", "a", "-1", " ", " ", " ", "'", "'x { y; }'", "''", '"', "\\", "\t", "\n", "\u00a0", "#"]
    for _ in range(5000):
        command = "".join(draw.choices(pieces, k=draw.randint(1, 6)))
        assert outcome(_words, command) == outcome(shlex.split, command), command


@pytest.mark.parametrize("master", [None, "blue"])
def test_an_l3_vni_that_ends_outside_its_vrf_does_not_pass(shared, tmp_path, master):
    root = shutil.copytree(shared / "cases/linux/clean", tmp_path / "lab", copy_function=shutil.copyfile)
    Leaf(root).update("link.json", "vlan4001", lambda row: row.update(master=master) if master else row.pop("master"))

    report = fabric.audit(root)

    assert report.verdict != "pass"
    assert any("not in that VNI's VRF" in finding.message for finding in report.findings)
