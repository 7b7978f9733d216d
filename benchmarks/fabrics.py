"""The fabrics that are measured: what `fabctl init` writes, and edits of that."""

import re

from benchmarks.measure import fabctl

PORTS = 32


def starter(folder, leaves, tenants=None, platform="eos"):
    fabctl("init", folder, "--platform", platform, "--leaves", leaves, "--tenants", tenants or leaves)
    # A rendered file alone does not show that switches enforce P_Keys, so `verify` would be unproven.
    settings = folder / "fabric.yaml"
    settings.write_text(settings.read_text().replace("platform: opensm", "platform: opensm, simulator: true"))
    return folder


def share_a_service(inventory):
    """The first tenant becomes a service that all others use."""
    settings = inventory / "fabric.yaml"
    settings.write_text(settings.read_text().replace("gpu-cloud", "enterprise"))
    (inventory / "services").mkdir()
    (inventory / "tenants/acme.yaml").rename(inventory / "services/acme.yaml")
    for path in (inventory / "tenants").iterdir():
        path.write_text(path.read_text() + "uses: [acme]\n")


def join_all(configs):
    """Every VRF of these EOS configs imports and exports one target."""
    for path in configs.glob("*.cfg"):
        path.write_text(re.sub(r"(route-target \w+ evpn) \S+", r"\1 1:1", path.read_text()))


def like_pyavd(folder, leaves, tenants, per_leaf):
    """The fabric of avd_fabric.py: two spines, 32 servers a leaf, and three dual-stack VLANs a tenant."""
    devices = [f"  spine{n}: {{role: spine, asn: 65000, router_id: 10.0.0.{n}}}" for n in (1, 2)]
    rows, hosts = ["host,nic,role,device,port"], [[] for _ in range(tenants)]
    for leaf in range(leaves):
        name = f"leaf{leaf + 1}"
        devices.append(f"  {name}: {{asn: {4200000001 + leaf}, router_id: 10.1.{leaf // 250}.{leaf % 250 + 1}}}")
        rows += (f"spine{n},Ethernet{leaf + 1},uplink,{name},Ethernet{PORTS + n}" for n in (1, 2))
        for port in range(PORTS):
            hosts[(leaf * per_leaf + port % per_leaf) % tenants].append(host := f"gpu-{leaf + 1}-{port + 1}")
            rows.append(f"{host},eth0,net{port // per_leaf % 3},{name},Ethernet{port + 1}")
    (folder / "tenants").mkdir(parents=True)
    (folder / "fabric.yaml").write_text("\n".join(["platform: eos", "driver: twin", "devices:", *devices, ""]))
    (folder / "cabling.csv").write_text("\n".join([*rows, ""]))
    for number, own in enumerate(hosts):
        (folder / f"tenants/t{number}.yaml").write_text(f"hosts: {','.join(own)}\n")
    return folder
