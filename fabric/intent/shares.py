"""Who has which GPUs of which servers, and so the NICs that follow them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from fabric.intent import hostlist, schema
from fabric.yamlfile import Location

Grain = Literal["group", "turns", "mig", "vgpu"]
# A vGPU on a MIG instance names the instance's compute slices, as in H100-3-40C.
_MIG_BACKED = re.compile(r".+-([1-7])-([0-9]+)C(ME)?")


@dataclass(frozen=True, slots=True)
class Share:
    """A tenant's part of one server. Slices and vGPUs are on each of its GPUs."""

    tenant: str
    host: str
    gpus: tuple[int, ...]
    grain: Grain
    # The MIG profiles, of its own or under its vGPUs.
    profiles: tuple[str, ...]
    # Others may run on the same memory, in turns.
    time_sliced: bool
    location: Location


def profile_under(vgpu: str) -> str | None:
    """Return the MIG profile that backs a vGPU type, or None if the type is time-sliced."""
    found = _MIG_BACKED.fullmatch(vgpu)
    if not found:
        return None
    return f"{found[1]}g.{found[2]}gb{'+me' if found[3] else ''}"


def of(tenant: str, spec: schema.Party) -> Iterator[Share]:
    """Expand the `gpus` of a tenant's file to one share for each entry and server."""
    if not isinstance(spec, schema.Tenant):
        return
    for written, shares in spec.gpus.items():
        for share in shares:
            backing = [profile_under(vgpu) for vgpu in share.vgpu]
            profiles = tuple(sorted((*share.mig, *filter(None, backing))))
            time_sliced = share.time_sliced or None in backing
            for host in hostlist.expand(written):
                yield Share(tenant, host, share.gpu, _grain(share), profiles, time_sliced, ("gpus", written))


def _grain(share: schema.Share) -> Grain:
    if share.vgpu:
        return "vgpu"
    if share.mig:
        return "mig"
    return "turns" if share.time_sliced else "group"


def by_gpu(shares: list[Share]) -> dict[int, list[Share]]:
    """Return the shares that are on each GPU of one server, by rising GPU number."""
    found = defaultdict(list)
    for share in shares:
        for gpu in share.gpus:
            found[gpu].append(share)
    return dict(sorted(found.items()))
