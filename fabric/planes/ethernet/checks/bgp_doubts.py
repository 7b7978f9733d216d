"""What BGP's config leaves open, though no route is shown to cross."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import chain
from operator import or_

from fabric.analysis.parties import STRANGER, UNDERLAY
from fabric.analysis.search import Path
from fabric.findings.finding import MANY, MOST_EVIDENCE, MOST_PAIRED, Finding, quote, quote_path
from fabric.findings.rules import Rule
from fabric.model.text import listed
from fabric.planes.ethernet.analysis.joins import open_joins
from fabric.planes.ethernet.analysis.reach import EthernetReach


def findings(reach: EthernetReach) -> Iterator[Finding]:
    """Reports the doubts about the underlay's BGP. A guess at its own cables is only a warning."""
    yield from _guessed_peers(reach)
    yield from _open_listeners(reach)


def _guessed_peers(reach: EthernetReach) -> Iterator[Finding]:
    if guessed := reach.network.guessed:
        yield Finding(
            Rule.ASSUMED_PEER,
            "The underlay's unnumbered ports add up, and were taken to lead to each other.",
            "add the links to cabling.csv or to an audit's policy, or LLDP output to the snapshot",
            quote(chain.from_iterable(guessed))[:MOST_EVIDENCE],
            severity="warning",
        )


def _open_listeners(reach: EthernetReach) -> Iterator[Finding]:
    if listeners := reach.network.open_listeners:
        yield Finding(
            Rule.EXTERNAL,
            "BGP accepts any EVPN peer from a range, and the underlay has a port or an exit where one may be. "
            "A device that we cannot see may join any tenants.",
            "name each neighbour, or account for every port of the underlay "
            "with cabling.csv, LLDP output or a policy's `links`",
            quote(chain.from_iterable(listener.sources for listener in listeners))[:MOST_EVIDENCE],
        )


def forged_targets(reach: EthernetReach, trusted: Callable[[int], int] | None = None) -> Iterator[Finding]:
    """Reports outside BGP peers whose routes are exported.

    A route keeps the route targets that it came with, so such a peer can have any other VRF import it. `trusted`
    gives, for the owners of a RIB, the parties with whose targets its peers are trusted.
    """
    parties, network = reach.parties, reach.network
    if not network.forged:
        return
    importers: dict[str, int] = defaultdict(int)
    for rib in network.tables.all:
        if rib.view:
            for policy in network.exchange.imports[rib.view]:
                importers[policy.overlay] |= reach.owners(rib) & parties.tenants
    paths: dict[int, Path] = {}
    for (rib, overlay), path in network.forged.items():
        owners = reach.owners(rib)
        if importers[overlay] & ~owners & ~(trusted(owners) if trusted else 0):
            paths.setdefault(owners, path)
    if not paths:
        return
    names = parties.names(reduce(or_, paths) & ~parties.bit[STRANGER])
    words = ["the underlay" if name == UNDERLAY else name for name in names] or ["a VRF"]
    yield Finding(
        Rule.EXTERNAL,
        f"A BGP peer of {listed(words)} is outside the snapshot, and may send routes with another tenant's "
        "route target. That tenant would import them, and send the peer its packets.",
        "in the session's inbound route map, strip route targets or first deny each one that a VRF imports; "
        "or add the peer to the snapshot",
        quote_path(next(iter(paths.values()))),
        sender=names[0] if len(names) == 1 else MANY,
        receiver=MANY,
        senders=tuple(names),
        receivers=tuple(parties.names(parties.tenants)),
    )


def unfiltered_joins(
    reach: EthernetReach, users: Mapping[int, int] | None = None, each: bool = False
) -> Iterator[Finding]:
    """Reports the first few imports and leaks with no filter, or with `each` all.

    `users` has those of each service of a policy, which may take any route of theirs.
    """
    parties = reach.parties
    joins = [join for join in open_joins(reach) if not (join.taker | join.giver) & parties.bit[STRANGER]]
    if users:
        joins = [join for join in joins if not users.get(join.taker, 0) & join.giver]
    for join in joins[: None if each else MOST_PAIRED]:
        importer, exporter = parties.name(join.taker), parties.name(join.giver)
        yield Finding(
            Rule.OPEN_JOIN,
            f"VRF {importer} takes every route of {exporter}, with no filter. "
            f"None is seen to cross, but the first that {exporter} announces will.",
            "remove the import or the leak, or filter it",
            quote(join.sources),
            sender=importer,
            receiver=exporter,
        )
