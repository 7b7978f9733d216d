"""A tenant with one host is pushed among 1,024 leaves, on twins, beside a `verify` with no cache."""

from benchmarks.fabrics import starter
from benchmarks.measure import Figure, fabctl, passing
from benchmarks.tables import LEAVES, TENANTS


def figures(scratch):
    inventory = starter(scratch / "inventory", LEAVES, TENANTS)
    file = inventory / "tenants/acme.yaml"
    hosts, _, networks = file.read_text().partition("\n")
    first_host = hosts.partition("-")[0].replace("[", "")
    file.unlink()
    cached = {"environment": {"XDG_CACHE_HOME": str(scratch / "cache")}}
    fabctl("-i", inventory, "push", "--all")
    verify = passing(TENANTS - 1, "-i", inventory, "verify")
    passing(TENANTS - 1, "-i", inventory, "verify", **cached)
    file.write_text(f"{first_host}\n{networks}")
    push = fabctl("-i", inventory, "push", "--tenant", "acme", **cached)
    passing(TENANTS, "-i", inventory, "verify", **cached)
    share = push.cpu / verify.cpu
    yield Figure("push --tenant", f"{share:.2f}x the time of verify ({push}; {verify})", "at most 0.5x", share <= 0.5)
