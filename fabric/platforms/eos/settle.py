"""What compiled facts become on EOS, so that they equal what is read back."""

from dataclasses import replace

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.platforms.common.dhcp_relay import with_crossings
from fabric.platforms.eos import addressing, neighbors


def settle(facts: Facts) -> Facts:
    """Return the facts that a switch reads back once it is given these. One that has lines was read, and stays."""
    # Copying a dict is quicker than filtering it, as no fact is hashed again.
    settled = dict(facts)
    addresses = []
    for fact, sources in facts.items():
        if isinstance(fact, f.TagsOnly):
            del settled[fact]
        elif sources:
            continue
        elif isinstance(fact, f.Address):
            addresses.append(fact)
        elif isinstance(fact, f.Neighbor):
            settled[neighbors.settled(fact)] = settled.pop(fact)
        elif isinstance(fact, f.Clause) and len(fact.matches) > 1:
            matches = tuple(sorted(fact.matches, key=lambda match: match.kind))
            settled[replace(fact, matches=matches)] = settled.pop(fact)
    for anycast, varp in addressing.as_varp(addresses).items():
        settled[varp] = settled.pop(anycast)
    return with_crossings(settled)
