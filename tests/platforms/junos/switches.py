"""A small Junos fabric with the tenants red, blue and hub, in the order in which Junos prints a config."""

import re

from fabric import platforms
from fabric.model.device import Capture
from fabric.verifier import verdict

NUMBERS = {"red": 1, "blue": 2, "hub": 3}
JOINING = ("leak", "foreign-route", "underlay")
SECTIONS = "groups apply-groups system interfaces policy-options routing-instances routing-options protocols"


def _tenant(vrf, n, leaf):
    return f"""
interfaces et-0/0/{n} unit 0 family ethernet-switching vlan members {vrf}-net
interfaces irb unit {n}0 family inet address 10.{n}.{leaf}.1/24
policy-options community {vrf} members target:65000:{n}
routing-instances {vrf} instance-type vrf
routing-instances {vrf} protocols evpn ip-prefix-routes advertise direct-nexthop
routing-instances {vrf} protocols evpn ip-prefix-routes encapsulation vxlan
routing-instances {vrf} protocols evpn ip-prefix-routes vni 500{n}
routing-instances {vrf} interface irb.{n}0
routing-instances {vrf} route-distinguisher 192.0.2.{leaf}:{n}
routing-instances {vrf} vrf-target target:65000:{n}
vlans {vrf}-net vlan-id {n}0
vlans {vrf}-net l3-interface irb.{n}0
vlans {vrf}-net vxlan vni 100{n}0
"""


def leaf(number=1, more=""):
    """One of two leaves that are cabled to each other, as `set` lines. A line of `more` may have a verb of its own."""
    text = f"""
system host-name leaf{number}
interfaces et-0/0/48 unit 0 family inet address 198.51.100.{number - 1}/31
interfaces lo0 unit 0 family inet address 192.0.2.{number}/32
routing-options autonomous-system 65000
protocols bgp group fabric type internal
protocols bgp group fabric family inet unicast
protocols bgp group fabric family evpn signaling
protocols bgp group fabric neighbor 198.51.100.{2 - number}
protocols evpn encapsulation vxlan
protocols evpn extended-vni-list all
switch-options vtep-source-interface lo0.0
switch-options route-distinguisher 192.0.2.{number}:99
switch-options vrf-target target:65000:99
"""
    text += "".join(_tenant(vrf, n, number) for vrf, n in NUMBERS.items()) + more
    rows = [row.strip() for row in text.splitlines() if row.strip()]
    order = [*SECTIONS.split(), "switch-options", "vlans"]
    rows.sort(key=lambda row: order.index(row.split()[0]) if row.split()[0] in order else len(order))
    return "".join(f"{row}\n" if re.match("deactivate|delete|insert", row) else f"set {row}\n" for row in rows)


def in_braces(config):
    """The same `set` and `deactivate` lines in braces. Each word opens a level, which Junos would load too."""
    top, inactive = {}, set()
    for row in config.splitlines():
        verb, *words = re.findall(r'"[^"]*"|\(.*\)|\[.*\]|\S+', row)
        if verb == "deactivate":
            inactive.add(tuple(words))
            continue
        level = top
        for word in words:
            level = level.setdefault(word, {})

    def printed(level, above):
        for word, below in level.items():
            path = (*above, word)
            start = "    " * len(above) + ("inactive: " if path in inactive else "") + word
            if not below:
                yield f"{start};"
            elif len(below) == 1 and next(iter(below)).startswith("["):
                yield f"{start} {next(iter(below))};"
            else:
                yield from (f"{start} {{", *printed(below, path), "    " * len(above) + "}")

    return "\n".join(printed(top, ())) + "\n"


def parse(config, name="leaf1"):
    return platforms.parser("junos").parse(name, name, Capture(config))


def audit(first, second=None):
    texts = {"leaf1": first, "leaf2": second or leaf(2)}
    report = verdict.audit([parse(text, name) for name, text in texts.items()], {})
    for finding in report.findings:
        for item in (item for item in finding.evidence if item.line):
            assert item.text in texts[item.file].split("\n")[item.line - 1]
    return report


def paths(report):
    """Who delivers packets to whom, or holds whose routes."""
    return {(found.sender, found.receiver) for found in report.findings if found.rule in JOINING}
