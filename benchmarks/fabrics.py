"""The fabrics that are measured: what `fabctl init` writes, and edits of that."""

import re

from benchmarks.measure import fabctl


def starter(folder, leaves, tenants=None, platform="eos"):
    fabctl("init", folder, "--platform", platform, "--leaves", leaves, "--tenants", tenants or leaves)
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
