"""What a switch still has of a tenant that was removed."""

import re
from collections.abc import Collection, Iterator

from fabric import platforms
from fabric.deploy.scope import device_lines
from fabric.model.device import Device, Source
from fabric.planes.ethernet.compile.claims import Claims
from fabric.planes.ethernet.compile.filters import PREFIX


def claimed(claims: Claims, owner: str, switch: Device) -> list[Source]:
    """Return the lines that are still the owner's, or use one of its IDs."""
    ours = claims.of(switch.name, switch.facts)
    used = [fact for fact, whose in claims.intrusions(switch.facts, ours) if whose == owner]
    # Its ports are parked, or another tenant's.
    used += (fact for fact, claim in ours.items() if owner in claim and fact.subject.kind != "interface")
    return device_lines(switch, used)


def mentions(owner: str, vrfs: Collection[str], switch: Device, config: str) -> Iterator[Source]:
    """Yield the lines that name the owner or its VRFs. One that states no fact can, such as that of a time server."""
    names = "|".join(map(re.escape, sorted(vrfs))) or "(?!)"
    named = re.compile(rf"\bvrf[ =]+(?:instance |context |member )?(?:{names})(?!\S)|\b{PREFIX}\.{re.escape(owner)}\.")
    if not named.search(config):
        return
    masked = platforms.collectable(switch.platform or "").scrub(config).split("\n")
    for number, (row, shown) in enumerate(zip(config.split("\n"), masked, strict=False), 1):
        if named.search(row):
            yield Source(switch.name, switch.file, number, shown.strip())
