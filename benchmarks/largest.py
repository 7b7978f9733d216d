"""4,096 leaves, 1,024 tenants and 131,072 GPUs."""

from benchmarks.baseline import pyavd_cost
from benchmarks.fabrics import starter
from benchmarks.measure import Figure, fabctl, passing, require

LEAVES, TENANTS, GPUS = 4096, 1024, 131_072


def figures(scratch):
    inventory, configs = starter(scratch / "inventory", LEAVES, TENANTS), scratch / "configs"
    with (inventory / "cabling.csv").open() as rows:
        require(sum(",nvlink," in row for row in rows) == GPUS, f"the cabling does not have {GPUS:,} GPUs")
    yield Figure("render", str(fabctl("-i", inventory, "render", "--out", configs)))
    verify = passing(TENANTS, "-i", inventory, "verify", "--snapshot", configs)
    yield Figure("verify --snapshot", str(verify), "under 2,048 MiB", verify.mib < 2048)
    share = verify.cpu / pyavd_cost(scratch).cpu
    yield Figure("against pyavd on 256 leaves", f"{share:.2f}x its time", "less than 1x", share < 1)
