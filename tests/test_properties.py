"""What must hold for any intent, on seeded random ones."""

import random

import pytest
import yaml

import fabric
from fabric.compiler import configs
from fabric.intent import lock
from fabric.judge.verdict import judge
from fabric.model.device import Capture
from tests.support.site import EOS, Site
from tests.support.walker import who_reaches_whom

SEEDS = range(16)


def random_fabric(chance, folder):
    """Hosts with a frontend NIC, maybe bonded to an MLAG pair, and some backend and management NICs."""
    leaves = [f"leaf{n}" for n in range(1, chance.randint(2, 4))]
    devices = {"spine": {"role": "spine", "asn": 65000, "router_id": "10.0.0.1"}}
    devices |= {name: {"asn": 65001 + n, "router_id": f"10.1.0.{n + 1}"} for n, name in enumerate(leaves)}
    rows, used = ["host,nic,role,device,port,bond"], {}

    def cable(host, nic, role, device, bond=""):
        used[device] = used.get(device, 0) + 1
        rows.append(f"{host},{nic},{role},{device},Ethernet{used[device]},{bond}")

    if paired := chance.random() < 0.5:
        for n, (name, peer) in enumerate((("ma", "mb"), ("mb", "ma"))):
            devices[name] = {"asn": 65100, "router_id": f"10.2.0.{n + 1}", "mlag_peer": peer}
        cable("mb", "Ethernet60", "peer", "ma")
    hosts = [f"gpu{n}" for n in range(1, 11)]
    for number, host in enumerate(hosts, 1):
        if paired and chance.random() < 0.5:
            for device in ("ma", "mb"):
                cable(host, "bond0", "frontend", device, f"Port-Channel{number}")
        else:
            cable(host, "eth0", "frontend", chance.choice(leaves + ["ma"] * paired))
        for n in range(chance.randint(1, 2)):
            cable(host, f"rdma{n}", "backend", chance.choice(leaves))
        if chance.random() < 0.4:
            cable(host, "bmc", "bmc", chance.choice(leaves))
    for n in range(chance.randint(1, 2)):
        cable("fw", f"eth{n}", "gateway", chance.choice(leaves))
    for number, name in enumerate(list(devices)[1:], 1):
        cable("spine", f"Ethernet{number}", "uplink", name)
    site = Site(folder)
    site.write(
        "fabric.yaml",
        yaml.safe_dump({"posture": "enterprise", "platform": "eos", "driver": "twin", "devices": devices}),
    )
    site.write("cabling.csv", "\n".join(rows))
    chance.shuffle(hosts)
    return site, hosts


def random_owner(chance, hosts, services=None):
    def families():
        return chance.choice([{}, {}, {"ipv4": "none"}, {"ipv6": "none"}, {"ipv4": "/26", "ipv6": "/80"}])

    networks = {}
    if chance.random() < 0.7:
        networks["compute"] = {"nics": "backend", "attach": chance.choice(["routed", "bridged"]), **families()}
    if chance.random() < 0.7:
        networks["front"] = {"nics": "frontend", "tagged": chance.random() < 0.2, **families()}
        if chance.random() < 0.4:
            networks["nfs"] = {"nics": "frontend", "kind": "storage"}
    owner = {"hosts": hosts, "networks": networks}
    if services is not None:
        owner["uses"] = [name for name in services if chance.random() < 0.6]
        if chance.random() < 0.4:
            owner["gateway"] = "fw"
        if not owner["uses"] and "front" in networks:
            networks["front"]["ipv4"] = "192.168.0.0/24"
    return yaml.safe_dump(owner)


def random_site(seed, folder):
    """An inventory with two tenants and up to two services, and the hosts that are left."""
    chance = random.Random(seed)
    site, hosts = random_fabric(chance, folder)
    services = ["lake", "repo"][: chance.randint(0, 2)]
    for name in services:
        site.write(f"services/{name}.yaml", random_owner(chance, [hosts.pop()]))
    for name in ("m", "z"):
        site.write(
            f"tenants/{name}.yaml", random_owner(chance, [hosts.pop() for _ in range(chance.randint(1, 3))], services)
        )
    return chance, site, hosts, services


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_pushed_verifies_and_a_tenant_comes_and_goes_without_trace(seed, tmp_path):
    chance, site, hosts, services = random_site(seed, tmp_path)
    site.push()
    assert site.verify().findings == []
    assert site.plan().changed == []
    before, held = site.configs(), lock.read(site.root).held

    # Its name sorts first, so that it would get the lowest IDs if those were handed out afresh.
    site.write("tenants/a.yaml", random_owner(chance, hosts[:2], services))
    site.push("a")
    assert site.verify().findings == []
    assert {key: value for key, value in lock.read(site.root).held.items() if key.owner != "a"} == held
    design = site.load()
    for sender, receiver, plane in who_reaches_whom(design, site.configs()):
        one, other = design.tenants[sender[0]], design.tenants[receiver[0]]
        assert one is other or (plane != "l2" and (one.name in other.uses or other.name in one.uses))

    (site.root / "tenants/a.yaml").unlink()
    site.push("a")
    assert site.configs() == before
    assert lock.read(site.root).held == held


@pytest.mark.parametrize("seed", SEEDS)
def test_any_intent_can_follow_any_other_and_no_mix_of_devices_leaks(seed, tmp_path):
    chance, site, hosts, services = random_site(seed, tmp_path)
    site.push()
    old = site.load()
    hosts += [host for name in ("m", "z") for host in old.inventory.owners[name].spec.hosts]
    chance.shuffle(hosts)
    for name in ("m", "z"):
        site.write(f"tenants/{name}.yaml", random_owner(chance, [hosts.pop(), hosts.pop()], services))

    plan = site.plan()
    assert plan.refusals == []
    state = dict(plan.devices)
    # While things are taken away, the old intent holds; while they are given, the new one.
    for design, steps in zip((old, plan.design), plan.stages, strict=True):
        for name in chance.sample(sorted(steps), len(steps)):
            state[name] = steps[name].after
            assert not any(each.leaks or each.holds for each in judge(design, state.values()).matrices.values())
            undone = EOS.apply(
                steps[name].config_after, EOS.restore(steps[name].config_after, steps[name].config_before)
            )
            assert EOS.parse(name, "", Capture(undone)).facts.keys() == steps[name].before.facts.keys()

    assert fabric.push(plan).ok
    assert site.verify().findings == []
    for name, config in configs.render(site.load()).items():
        assert EOS.parse(name, "", Capture(config)).facts.keys() == state[name].facts.keys()
