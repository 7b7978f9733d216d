"""The proof for any order of devices, against every mix of old and new ones, one by one."""

from itertools import product

import pytest

from fabric.collect.snapshot import Reading
from fabric.deploy import proof
from fabric.model.device import Capture
from fabric.planes.ethernet.analysis.envelope import Envelope
from fabric.planes.ethernet.analysis.reach import ETHERNET
from fabric.planes.ethernet.checks import expect
from fabric.planes.ethernet.plan.mixes import any_mix
from fabric.platforms.base import RejectedCommand
from fabric.verifier.checks import judge
from tests.support import cloud
from tests.support.intents import random_site, reshuffle
from tests.support.site import EOS

HIDDEN_LEAK = "ip route vrf acme 10.20.0.0/16 egress-vrf globex 10.20.0.2"
HIDING = ["ip route vrf acme 10.20.0.0/17 Null0", "ip route vrf acme 10.20.128.0/17 Null0"]


def pairs(found):
    """What is delivered, whether or not it is allowed, and the routes that are held."""
    return {
        (plane, kind, pair)
        for plane in ETHERNET
        for kind, relation in zip(("reach", "reach", "route"), found.matrices[plane], strict=True)
        for pair in relation.pairs()
    }


def every_mix(design, old, new):
    changed = [name for name in new if new[name] is not old[name]]
    for choice in product((old, new), repeat=len(changed)):
        yield judge(design, (old | {name: side[name] for name, side in zip(changed, choice, strict=True)}).values())


def random_edit(chance, design, device):
    """Lines that open paths, that hide routes, and that do either only together with those of another switch."""
    one, other = chance.sample(list(design.tenants.values()), 2)
    network = chance.choice([x for x in other.networks if x.prefixes])
    family, prefix = chance.choice(list(network.prefixes.items()))
    route, hop = f"{'ip' if family == 4 else 'ipv6'} route vrf {one.vrf}", network.members[0].addresses[family]
    bgp, vlans = f"router bgp {device.asn}", [x.vlans[device.name] for x in one.networks if device.name in x.vlans]
    vlan, wider = chance.choice(vlans or [5]), hop.subnet(prefix.length - 1)
    return chance.choice(
        [
            [f"{route} {wider} egress-vrf {other.vrf} {hop}"],
            [f"{route} {prefix} Null0", bgp, f"vrf {one.vrf}", "redistribute static"],
            [bgp, f"vrf {one.vrf}", "route-target import evpn 1:1"],
            [bgp, f"vrf {one.vrf}", "route-target export evpn 1:1"],
            [bgp, f"vrf {one.vrf}", f"route-target import evpn {other.evpn.target}"],
            [bgp, f"vlan {vlan}", f"route-target {chance.choice(['import', 'export'])} 2:2"],
            ["interface Vxlan1", f"vxlan vlan {vlan} vni 77", f"vxlan vlan {vlan} flood vtep 198.18.0.2 198.18.0.3"],
            [f"interface Ethernet{chance.randint(1, 5)}", "switchport", f"switchport access vlan {vlan}"],
            [f"interface Vlan{vlan}", "ip access-group X in", "ip access-list X", "10 deny ip any any"],
            [f"interface Vlan{vlan}", "shutdown"],
        ]
    )


def edited(chance, design, name, config):
    for _ in range(chance.randint(1, 4)):
        try:
            config = EOS.apply(config, random_edit(chance, design, design.inventory.switches[name]))
        except RejectedCommand:
            continue
    return Reading(name, "eos", Capture(config), twin=True).parse()


@pytest.mark.slow
def test_it_has_all_that_any_mix_has(tmp_path):
    beyond_the_ends = exact = 0
    for seed in range(5):
        chance, site, *_ = random_site(seed, tmp_path / str(seed), "eos")
        site.push()
        design, configs = site.load(), site.configs()
        leaves = [name for name in configs if name != "spine"][:3]
        for _ in range(12):
            old = {name: Reading(name, "eos", Capture(config), twin=True).parse() for name, config in configs.items()}
            old, new = (old | {x: edited(chance, design, x, configs[x]) for x in leaves} for _ in range(2))
            mixes = list(every_mix(design, old, new))
            enumerated = set().union(*map(pairs, mixes))

            envelope = pairs(any_mix(design, mixes[0], mixes[-1], {}))

            assert enumerated <= envelope
            beyond_the_ends += bool(enumerated - pairs(mixes[0]) - pairs(mixes[-1]))
            exact += enumerated == envelope
    print(f"Of 60 pairs of states, {beyond_the_ends} have more in a mix than at the ends, and {exact} are exact.")
    assert beyond_the_ends >= 3


@pytest.mark.parametrize("platform", ["eos", "linux", "nvue", "nxos"])
@pytest.mark.slow
def test_for_the_stages_of_a_plan_it_is_exact_and_no_mix_costs_a_bystander(platform, tmp_path):
    chance, site, hosts, services = random_site(4, tmp_path, platform)
    site.write("tenants/b.yaml", f"hosts: {hosts.pop()}\nuses: {services}\n")
    site.push()
    reshuffle(chance, site, hosts, services)
    plan = site.plan("m", "z")
    assert plan.refusals == []

    old = plan.devices
    for stage in plan.stages:
        new = old | {name: step.after for name, step in stage.items()}
        mixes = list(every_mix(plan.design, old, new))

        assert pairs(any_mix(plan.design, mixes[0], mixes[-1], {})) == set().union(*map(pairs, mixes))
        assert not [x for mix in mixes for x in proof.cut_off(plan.before, mix, plan.owners, ())]
        old = new


@pytest.mark.slow
@pytest.mark.parametrize("moves", [False, True])
def test_a_route_that_goes_first_uncovers_a_leak_that_neither_end_has(cloud, moves):
    """Held against the new intent, a host that has yet to move is such a leak already. That is no excuse."""
    cloud.configure("leaf1", HIDDEN_LEAK)
    cloud.configure("leaf2", *HIDING, "router bgp 65102", "vrf acme", "redistribute static")
    assert not [x for x in cloud.verify().findings if x.rule == "leak"]
    if moves:
        cloud.edit("tenants/acme.yaml", "gpu[01-04]", "gpu[01-03]")
        cloud.edit("tenants/globex.yaml", "gpu[05-07]", "gpu[04-07]")

    first, *_ = cloud.plan("acme", "globex").refusals

    assert "While some switches have changed and others have not" in first.cause
    assert "acme can deliver IPv4 packets to globex" in first.cause
    assert HIDDEN_LEAK in [item.text for item in first.evidence]
    cloud.configure("leaf1", f"no {HIDDEN_LEAK}")
    cloud.push("acme", "globex")


def test_routes_that_both_states_send_still_hide(cloud):
    cloud.configure("leaf1", HIDDEN_LEAK)
    cloud.configure("leaf2", *HIDING, "router bgp 65102", "vrf acme", "redistribute static")
    cloud.write("tenants/initech.yaml", "hosts: gpu09\n")

    plan = cloud.plan("initech")

    assert ("leaf2" in plan.changed, plan.refusals) == (True, [])


def test_no_leaked_route_hides_another_while_switches_change(tmp_path):
    site = cloud.site(tmp_path, "linux")
    site.push_once()
    design = site.load()
    old, new = (expect.network_of(design, cloud.devices_of(design)) for _ in range(2))

    def relied_on(network):
        return [route for rib in network.tables.all for route in rib.routes if route.leaked and route.sure]

    assert relied_on(old)
    assert not relied_on(Envelope(old, new).network(design.inventory.cabling.links, ()))
