"""Random fabrics whose switches are joined by cables that no LLDP shows. `python -m` this module to try more."""

import random
import sys
from collections import Counter

from tests.support.fabrics import configs
from tests.support.policies import drafted, under

LEAVES, OTHERS = ("leaf1", "leaf2"), ("access", "router")
VRFS = {10: "red", 20: "blue"}


def _port(chance, device, port, number):
    """The lines of a port of a random kind. On a leaf, each VLAN and subinterface is one tenant's."""
    vlan = chance.choice([10, 20])
    kind = chance.choice(["trunk", "trunk", "native", "one tag", "access", "subinterfaces"])
    if kind == "access":
        return [f"interface {port} > switchport access vlan {vlan}"]
    if kind == "subinterfaces":
        lines = [f"interface {port} > no switchport"]
        for tag, vrf in VRFS.items():
            inside, host = (f"vrf {vrf}; ", 1) if device in LEAVES else ("", 2)
            address = f"ip address 172.{tag}.{number}.{host}/29"
            lines.append(f"interface {port}.{tag} > encapsulation dot1q vlan {tag}; {inside}{address}")
            if device in LEAVES and chance.random() < 0.7:
                lines.append(f"ip route vrf {vrf} 0.0.0.0/0 172.{tag}.{number}.2")
        return lines
    native = f"; switchport trunk native vlan {vlan}" if kind == "native" else ""
    allowed = vlan if kind == "one tag" else "10,20"
    return [f"interface {port} > switchport mode trunk; switchport trunk allowed vlan {allowed}{native}"]


def _description(chance, far_device, far_port):
    return chance.choice([None, None, "uplink", far_device, f"{far_device}_{far_port}", chance.choice(LEAVES + OTHERS)])


def random_fabric(seed):
    """Returns the configs, and the policy that has their cables. Each cable has an end at a switch with no tunnel."""
    chance = random.Random(seed)
    others = OTHERS[: chance.choice([1, 1, 2])]
    lines = {name: [] for name in LEAVES} | {name: [f"hostname {name}", "vlan 10,20"] for name in others}
    for name in others:
        if chance.random() < 0.4:
            lines[name] += ["ip routing", *(f"interface Vlan{n}0 > ip address 10.{n}.0.9/24" for n in (1, 2))]
    links = []
    for number in range(chance.randint(1, 4)):
        near = others[number] if number < len(others) else chance.choice(others)
        far = chance.choice([name for name in lines if name != near])
        ends = (near, f"Ethernet1{number}"), (far, f"Ethernet2{number}")
        for (device, port), other_end in (ends, ends[::-1]):
            lines[device] += _port(chance, device, port, number)
            if text := _description(chance, *other_end):
                lines[device].append(f"interface {port} > description {text}")
        links.append([":".join(end) for end in ends])
    return configs(**lines), f"links: {links}"


def verdicts(seeds):
    """Yields each seed whose fabric leaks over its cables, with its verdict under its own draft."""
    for seed in seeds:
        texts, cables = random_fabric(seed)
        if under(cables, texts).verdict == "fail":
            yield seed, drafted(texts)[1].verdict


if __name__ == "__main__":
    found = dict(verdicts(range(*map(int, sys.argv[1:]))))
    print(Counter(map(str, found.values())), "passed:", [seed for seed in found if found[seed] == "pass"])
