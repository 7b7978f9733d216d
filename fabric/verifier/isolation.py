"""Deliveries and routes between parties that should be apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, islice
from operator import or_

from fabric.analysis.flows import Flows
from fabric.analysis.parties import STRANGER, UNASSIGNED, UNDERLAY, Parties
from fabric.analysis.search import Path, bits
from fabric.findings.finding import MANY, MOST_PAIRED, Finding, quote_path
from fabric.findings.matrix import Matrix, Relation
from fabric.findings.rules import Rule
from fabric.model.text import counted, listed
from fabric.planes import registry
from fabric.verifier.paths import NO_TENANTS_HOST, Reach, Wording

_MOST_EXAMPLES = 3
_ADD_THE_PORT = "add the port to cabling.csv, as a host's or as a link to another switch, or take it off the path"
_END_THE_PATH = "take the port off the path, as by ending its mirror session. Only `fabctl verify` can know whose it is"


def matrices(reach: Reach, sharing: Iterable[tuple[str, str]]) -> dict[str, Matrix]:
    """Sorts each plane's deliveries into those that the intent allows and leaks, and adds the foreign routes.

    `sharing` pairs each tenant with a service that it may exchange routed packets with.
    """
    parties = reach.parties
    everywhere = list(sharing)
    stranger, underlay = parties.bit[STRANGER], parties.bit[UNDERLAY]

    def relation(flows: Flows, kept: dict[int, int]) -> Relation:
        # Ports that the cabling does not know matter only where they meet a tenant.
        found = Relation(parties, flows.senders_to_each())
        return found.without(found.involving(stranger).apart_from(parties.tenants).without(Relation(parties, kept)))

    found = {}
    for plane, paths in reach.planes.items():
        traffic = registry.traffic(plane)
        permitted = _both_ways(parties, [*everywhere, *paths.sharing] if traffic.shareable else [])
        # Or where they are routed into the underlay from another VRF.
        delivered = relation(paths.delivers, {} if traffic.bridged else {underlay: stranger})
        leaks = delivered.without(permitted.without(relation(paths.intrudes, {})))
        found[plane] = Matrix(delivered.without(leaks), leaks, relation(paths.holds, {}).without(permitted))
    return found


def _both_ways(parties: Parties, pairs: Iterable[tuple[str, str]]) -> Relation:
    allowed: dict[int, int] = defaultdict(int)
    for one, other in pairs:
        allowed[parties.bit[one]] |= parties.bit[other]
        allowed[parties.bit[other]] |= parties.bit[one]
    return Relation(parties, allowed)


def findings(reach: Reach, planes: dict[str, Matrix], audited: bool = False) -> Iterator[Finding]:
    """Reports each leak, way into the underlay and foreign route with its path, and the unknown ports."""
    parties = reach.parties
    stranger, underlay = parties.bit[STRANGER], parties.bit[UNDERLAY]
    for plane, (_, leaks, holds) in planes.items():
        paths, known = reach.planes[plane], leaks.apart_from(stranger)
        report = partial(_report, plane, paths.wording)
        to_underlay = Relation(parties, {underlay: known.senders.get(underlay, 0)})
        yield from report(Rule.LEAK, known.without(to_underlay), paths.intrudes, paths.delivers)
        yield from report(Rule.UNDERLAY, to_underlay, paths.delivers)
        if undelivered := holds.without(leaks).apart_from(stranger):
            yield from report(Rule.FOREIGN_ROUTE, undelivered, paths.holds)
    yield from _strangers(reach, planes, _END_THE_PATH if audited else _ADD_THE_PORT)


def _clusters(relation: Relation) -> list[int]:
    """Splits the parties of a relation into the sets that its pairs join, each as a mask."""
    clusters: list[int] = []
    for receiver, senders in sorted(relation.senders.items()):
        if senders:
            joined = receiver | senders
            for cluster in [cluster for cluster in clusters if cluster & joined]:
                clusters.remove(cluster)
                joined |= cluster
            clusters.append(joined)
    return clusters


def _report(plane: str, wording: Wording, rule: Rule, relation: Relation, *witnesses: Flows) -> Iterator[Finding]:
    parties = relation.parties

    def finding(sender: str, receiver: str) -> Finding:
        pair = parties.bit[sender], parties.bit[receiver]
        path = next(flows for flows in witnesses if flows.has(*pair)).path(*pair)
        message = _message(rule, wording, sender, receiver, path)
        return Finding(rule, message, wording.remedy(path), quote_path(path), plane, sender, receiver)

    for cluster in _clusters(relation):
        inside, joined = relation.involving(cluster), (cluster & parties.tenants).bit_count()
        if joined <= MOST_PAIRED:
            # Not starmap, which would take a StopIteration for the end of the leaks, and so for a pass.
            yield from (finding(sender, receiver) for sender, receiver in inside.pairs())
            continue
        examples = [finding(sender, receiver) for sender, receiver in _example_pairs(inside, joined)]
        messages = " ".join(example.message for example in examples)
        yield replace(
            examples[0],
            message=f"{counted(joined, 'tenant')} are joined. For example: {messages}",
            evidence=tuple(chain.from_iterable(example.evidence for example in examples)),
            sender=MANY,
            receiver=MANY,
            senders=tuple(parties.names(reduce(or_, inside.senders.values()))),
            receivers=tuple(parties.names(sum(inside.senders))),
        )


def _example_pairs(relation: Relation, joined: int) -> list[tuple[str, str]]:
    """Receivers that are reached by other senders may have other causes, so each kind gets a path."""
    kinds = {}
    for receiver, senders in relation.senders.items():
        # All receivers that every other tenant reaches are of one kind.
        kind = senders if senders.bit_count() < joined - 1 else 0
        kinds[kind] = receiver
    pairs = []
    for receiver in islice(kinds.values(), _MOST_EXAMPLES):
        last_sender = 1 << (relation.senders[receiver].bit_length() - 1)
        pairs.append((relation.parties.name(last_sender), relation.parties.name(receiver)))
    return pairs


def _message(rule: Rule, wording: Wording, sender: str, receiver: str, path: Path) -> str:
    words = {UNDERLAY: "the underlay", UNASSIGNED: NO_TENANTS_HOST}
    sender, receiver = words.get(sender, sender), words.get(receiver, receiver)
    if rule == Rule.FOREIGN_ROUTE:
        return f"{sender} holds {wording.routes} of {receiver}. No delivery is shown, but little stands in its way."
    if rule == Rule.UNDERLAY:
        return f"{sender} can deliver {wording.packets} to the underlay, and from there send into any VNI."
    return wording.leak(sender, receiver, path)


def _strangers(reach: Reach, planes: dict[str, Matrix], remedy: str) -> Iterator[Finding]:
    """A port that no one is known to be in may lead anywhere."""
    parties = reach.parties
    stranger = parties.bit[STRANGER]
    witnesses: dict[int, tuple[Flows, int, int]] = {}
    for plane, (_, leaks, holds) in planes.items():
        for relation, flows in ((leaks, reach.planes[plane].delivers), (holds, reach.planes[plane].holds)):
            for receiver, senders in relation.involving(stranger).senders.items():
                for sender in bits(senders):
                    witnesses.setdefault((sender | receiver) & ~stranger, (flows, sender, receiver))
    names = parties.names(sum(witnesses))
    words = ["the underlay, and so with any VNI" if name == UNDERLAY else name for name in names]
    many = len(names) > MOST_PAIRED
    for name, word in zip(names[: 1 if many else None], words, strict=False):
        flows, sender, receiver = witnesses[parties.bit[name]]
        yield Finding(
            Rule.EXTERNAL,
            f"A port that is not accounted for can exchange traffic with {listed(names) if many else word}.",
            remedy,
            quote_path(flows.path(sender, receiver)),
            sender=MANY if many else name,
            senders=tuple(names) if many else (),
        )
