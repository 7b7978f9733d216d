"""Delete or alter each tenant line in turn. With the diff off, the analysis alone must catch what matters."""

import random
import re
from collections import defaultdict

import pytest

import fabric
from fabric.compiler import configs
from fabric.judge import verdict
from fabric.model.device import Capture
from tests.support.site import EOS, ROOT
from tests.support.walker import who_reaches_whom

pytestmark = pytest.mark.slow

# The only mutants that may pass, as `section > line => new line`. The packet walker confirms each as well.
HARMLESS = {
    r"vlan \d+ > name": "a VLAN's name is a label",
    r"vlan 3999": "the parking VLAN holds only ports that are shut",
    r"interface Vlan\d+ > mtu": "an MTU limits a packet's size, not who gets it",
    r"interface \S+( =>|$| > shutdown| > switchport access vlan 3999)": (
        "a parked port is shut and in a VLAN that leads nowhere; losing either or both leaves it alone in its VLAN"
    ),
    r"interface \S+ > switchport trunk allowed vlan \S+ =>": "the trunk gains a VLAN that its switch does not have",
    r"interface Vxlan1 > vxlan vrf \S+ vni \d+ =>": "routes carry their L3 VNI, so any that is no one else's will do",
    r"interface Vxlan1 > vxlan (vlan|vrf)"
    r"|router bgp \d+ > (vlan \d+|vrf \S+)( =>|$| > rd | > route-target \w+ (evpn )?\d)": (
        "an RD only has to be there; and EVPN may lose what no host needs: a network with all its ports on one "
        "leaf, or routes to an anycast subnet that the sender's leaf has too or that another leaf announces"
    ),
    r"router bgp .* > redistribute connected": "another leaf announces the anycast subnet, and bridges to this one",
    r"router bgp .* > redistribute learned": "frames for a MAC that is not announced are flooded, and arrive",
    r"router bgp .* > route-target export evpn route-map|route-map |ip(v6)? prefix-list ": (
        "the service's filter still passes the routes that are needed, and no others are there to pass"
    ),
}


def tenant_lines(config, day0):
    """(index, path, number of lines in its section) for each line that day 0 lacks, and for parked ports."""

    def walk(text):
        stack = []
        rows = text.split("\n")
        for index, row in enumerate(rows):
            depth = (len(row) - len(row.lstrip())) // 3
            if row.strip() not in ("", "!"):
                stack[depth:] = [row.strip()]
                size = next(n for n, x in enumerate(rows[index + 1 :], 1) if not x.startswith("   " * (depth + 1)))
                yield index, tuple(stack), size

    base = {path for _, path, _ in walk(day0)}
    return [line for line in walk(config) if line[1] not in base]


def mutants(design, rendered):
    boots = configs.day0(design.inventory)
    lines = {name: tenant_lines(config, boots[name].underlay) for name, config in rendered.items()}
    owners = re.compile("|".join(design.tenants))

    def shape(path):
        return tuple(owners.sub("_", re.sub(r"(?<= )[\d:a-f][\d.:/,a-f-]*$|\d+", "0", part)) for part in path)

    alike = defaultdict(set)
    for _, path, _ in (line for found in lines.values() for line in found):
        alike[shape(path)].add(path[-1])
    chance = random.Random(2)
    for name, found in lines.items():
        rows = rendered[name].split("\n")
        for index, path, size in found:
            where, text = " > ".join(path), path[-1]
            yield name, f"delete: {where}", "\n".join(rows[:index] + rows[index + size :])
            others = sorted(alike[shape(path)] - {text})
            changed = {
                *chance.sample(others, min(1, len(others))),
                re.sub(r"\d+(?=\D*$)", lambda m: str(int(m[0]) + 1), text),
            }
            changed.add(owners.sub(lambda m: chance.choice(sorted(design.tenants.keys() - {m[0]})), text, 1))
            for new in sorted(changed - {text}):
                row = rows[index].replace(text, new)
                yield name, f"alter: {where} => {new}", "\n".join([*rows[:index], row, *rows[index + 1 :]])


def of_switches(design):
    return {name: config for name, config in configs.render(design).items() if name in design.inventory.switches}


@pytest.mark.parametrize("part", range(2))
@pytest.mark.parametrize("example", ["demo", "enterprise"])
def test_no_mutant_that_changes_reach_passes(example, part):
    design = fabric.load(ROOT / "inventories" / example)
    rendered = of_switches(design)
    devices = {name: EOS.parse(name, name, Capture(config)) for name, config in rendered.items()}
    reach = who_reaches_whom(design, rendered)
    assert verdict.verify(design, list(devices.values())).verdict == "pass"
    assert {plane for _, _, plane in reach} == {"l2", "ipv4", "ipv6"}

    tried, wrong, unlisted, harmless = 0, [], [], 0
    for name, what, config in list(mutants(design, rendered))[part::2]:
        tried += 1
        mutated = devices | {name: EOS.parse(name, name, Capture(config))}
        if verdict.verify(design, list(mutated.values()), diff=False).verdict == "pass":
            harmless += 1
            if who_reaches_whom(design, rendered | {name: config}) != reach:
                wrong.append(f"{name} {what}")
            elif not any(re.match(kind, what.partition(": ")[2]) for kind in HARMLESS):
                unlisted.append(f"{name} {what}")

    print(f"{example}, part {part}: {tried} mutants, {harmless} pass")
    assert wrong == []
    assert unlisted == []
    assert tried > 3 * harmless > 0


def test_the_walker_sees_a_leak_and_a_loss():
    design = fabric.load(ROOT / "inventories" / "demo")
    rendered = of_switches(design)
    before = who_reaches_whom(design, rendered)
    assert all(sender[0] == receiver[0] for sender, receiver, _ in before)

    theirs = design.tenants["globex"].evpn.target
    config = EOS.apply(rendered["leaf1"], ["router bgp 65101", "vrf acme", f"route-target import evpn {theirs}"])
    config = EOS.apply(config, ["no ipv6 unicast-routing vrf acme"])
    after = who_reaches_whom(design, rendered | {"leaf1": config})

    assert {(sender[0], receiver[0], plane) for sender, receiver, plane in after - before} == {
        ("acme", "globex", "ipv4")
    }
    assert {plane for _, _, plane in before - after} == {"ipv6"}
