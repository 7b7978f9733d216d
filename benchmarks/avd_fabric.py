"""Write with pyavd the configs of the fabric that `fabrics.like_pyavd` describes to fabctl.

It runs in pyavd's own environment, and so imports nothing of this project. pyavd gets its best case: each switch is
given only its own tenants and servers.
"""

import argparse
from ipaddress import IPv4Address
from pathlib import Path

import pyavd
from pyavd.api.schemas import AVDDesign

PORTS, NETWORKS, FIRST_VLAN = 32, 3, 100
SPINES = ("spine1", "spine2")


def vlan_of(tenant, network):
    return FIRST_VLAN + tenant * NETWORKS + network


def tenant_input(tenant):
    name, svis = f"t{tenant}", []
    for network in range(NETWORKS):
        gateway = IPv4Address("10.16.0.1") + 256 * (tenant * NETWORKS + network)
        svi = {"id": vlan_of(tenant, network), "name": f"{name}-net{network}", "enabled": True}
        svi["ip_address_virtual"] = f"{gateway}/24"
        svi["ipv6_address_virtuals"] = [f"2001:db8:{tenant + 1:x}:{network + 1}::1/64"]
        svis.append(svi)
    vrf = {"name": name, "vrf_id": tenant + 1, "vrf_vni": 50_000 + tenant, "svis": svis}
    return {"name": name, "mac_vrf_vni_base": 10_000, "vrfs": [vrf]}


def server_inputs(leaf, tenants):
    """The ports go to the leaf's tenants in turn, and each round to their next network."""
    for port in range(PORTS):
        round_, place = divmod(port, len(tenants))
        adapter = {"switches": [f"leaf{leaf}"], "switch_ports": [f"Ethernet{port + 1}"], "endpoint_ports": ["eth0"]}
        adapter |= {"mode": "access", "vlans": str(vlan_of(tenants[place], round_ % NETWORKS))}
        yield {"name": f"gpu-{leaf}-{port + 1}", "adapters": [adapter | {"spanning_tree_portfast": "edge"}]}


def leaf_node(leaf, tenants):
    block, host = divmod(leaf - 1, 250)
    return {
        "name": f"leaf{leaf}",
        "id": leaf,
        "bgp_as": str(4_200_000_000 + leaf),
        "mgmt_ip": f"172.16.{block + 1}.{host + 1}/16",
        "uplink_switch_interfaces": [f"Ethernet{leaf}" for _ in SPINES],
        "filter": {"tenants": [f"t{tenant}" for tenant in tenants]},
    }


def topology(placed):
    """The part of the input that all switches have."""
    spine_defaults = {"platform": "default", "bgp_as": "65000", "loopback_ipv4_pool": "10.0.0.0/24"}
    spines = [
        {"name": name, "id": number, "mgmt_ip": f"172.16.0.{number + 1}/16"} for number, name in enumerate(SPINES, 1)
    ]
    leaf_defaults = {
        "platform": "default",
        "uplink_switches": list(SPINES),
        "uplink_interfaces": [f"Ethernet{PORTS + number}" for number, _ in enumerate(SPINES, 1)],
        "loopback_ipv4_pool": "10.1.0.0/16",
        "vtep_loopback_ipv4_pool": "10.2.0.0/16",
        "uplink_ipv4_pool": "10.3.0.0/16",
        "virtual_router_mac_address": "00:1c:73:00:00:99",
    }
    return {
        "fabric_name": "GPU",
        "mgmt_gateway": "172.16.0.1",
        "spine": {"defaults": spine_defaults, "nodes": spines},
        "l3leaf": {"defaults": leaf_defaults, "nodes": [leaf_node(leaf, own) for leaf, own in placed.items()]},
    }


def switch_inputs(leaves, tenants, per_leaf):
    """Yield each switch's name and input."""
    placed = {leaf + 1: [(leaf * per_leaf + place) % tenants for place in range(per_leaf)] for leaf in range(leaves)}
    common = topology(placed)
    for name in SPINES:
        yield name, common | {"type": "spine", "tenants": [], "servers": []}
    for leaf, own in placed.items():
        services = {"tenants": list(map(tenant_input, sorted(set(own)))), "servers": list(server_inputs(leaf, own))}
        yield f"leaf{leaf}", common | {"type": "l3leaf"} | services


def write(leaves, tenants, per_leaf, out):
    designs = {}
    for name, given in switch_inputs(leaves, tenants, per_leaf):
        checked = pyavd.validate_inputs(given)
        if checked.validated_data is None:
            raise SystemExit(f"pyavd refuses the input of {name}: {checked.validation_result.violations[0].message}")
        designs[name] = AVDDesign._from_dict(checked.validated_data)
    facts = pyavd.get_avd_facts(designs)
    out.mkdir(parents=True, exist_ok=True)
    for name, design in designs.items():
        structured = pyavd.get_device_structured_config(name, design, facts)
        (out / f"{name}.cfg").write_text(pyavd.get_device_config(structured))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for count in ("leaves", "tenants", "per_leaf"):
        parser.add_argument(count, type=int)
    parser.add_argument("out", type=Path)
    write(**vars(parser.parse_args()))
