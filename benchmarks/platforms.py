"""The other switches: 320 leaves and tenants against 32."""

import shutil

from benchmarks.fabrics import starter
from benchmarks.measure import fabctl, growth, passing

LEAVES = 32


def costs(folder, platform, leaves):
    inventory, configs = starter(folder / "inventory", leaves, platform=platform), folder / "configs"
    render = fabctl("-i", inventory, "render", "--out", configs)
    # A Linux config alone proves nothing, so twins boot from the configs and are what is verified.
    shutil.copytree(configs, inventory / "twins", ignore=shutil.ignore_patterns("hosts", "imex"))
    fabctl("-i", inventory, "collect", "--out", folder / "snapshot")
    verify = passing(leaves, "-i", inventory, "verify", "--snapshot", folder / "snapshot")
    return {f"{platform} render": render, f"{platform} verify": verify}


def figures(scratch):
    for platform in ("nvue", "nxos", "linux"):
        yield from growth(*(costs(scratch / f"{platform}{n}", platform, n) for n in (LEAVES, 10 * LEAVES)))
