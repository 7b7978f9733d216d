"""The pod network, for each family. A rule counts for every pod of its namespace, and for every port."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product

from fabric.analysis.kubernetes.placement import pool_of
from fabric.analysis.kubernetes.survey import Survey
from fabric.analysis.spread import Hop, Path
from fabric.model.cluster import Peer, Policy
from fabric.model.ip import FAMILIES, Ip, Prefix
from fabric.model.source import Source

OVER_THE_POD_NETWORK = "over the pod network"
_IN, _OUT = "Ingress", "Egress"
# Every party, and any that is yet to come.
_ALL = -1
# A rule, and the parties that it lets through.
_Opening = tuple[Source, int]


class _Addresses:
    """Where each party's pods are, or would be on the nodes that it can use."""

    def __init__(self, survey: Survey) -> None:
        self._users: dict[Prefix, int] = defaultdict(int)
        pools: dict[str | None, int] = defaultdict(int)
        for home, party in survey.homes.items():
            pools[pool_of(survey, home)] |= survey.parties.bit[party]
        for node in survey.cluster.nodes.values():
            for prefix in node.ranges:
                self._users[prefix] |= pools[None] | pools[node.pool]
        for pod in (pod for pod in survey.cluster.pods if pod.namespace in survey.homes):
            for prefix in pod.addresses:
                self._users[prefix] |= survey.parties.bit[survey.homes[pod.namespace]]
        self._sorted = sorted(self._users)
        self._lengths = {(prefix.family, prefix.length) for prefix in self._users}

    def users(self, block: Prefix, excepted: tuple[Prefix, ...]) -> int:
        first, last = bisect_left(self._sorted, block), bisect_right(self._sorted, (block.family, block.last, 128))
        shorter = (length for family, length in self._lengths if family == block.family and length < block.length)
        found = 0
        for prefix in (*self._sorted[first:last], *(Ip(block.family, block.first).subnet(x) for x in shorter)):
            if not any(hole.covers(prefix) for hole in excepted):
                found |= self._users.get(prefix, 0)
        return found


def add(survey: Survey) -> None:
    addresses = _Addresses(survey)
    policies: dict[tuple[str, str], list[Policy]] = defaultdict(list)
    for policy in survey.cluster.policies:
        policies[policy.namespace, policy.direction].append(policy)
    for family in FAMILIES:
        # For each way: the rule by which each party lets a set of others through. Most sets are alike.
        opened: dict[str, dict[int, dict[int, Source]]] = {_IN: defaultdict(dict), _OUT: defaultdict(dict)}
        for (home, party), way in product(survey.homes.items(), opened):
            bit = survey.parties.bit[party]
            for source, others in _openings(survey, addresses, home, policies[home, way], way, family):
                if others & ~bit:
                    survey.lapse(party, f"{home} is open for IPv{family} {way.lower()}", source)
                    opened[way][others].setdefault(bit, source)
        for (targets, leaving), (sources, entering) in product(opened[_OUT].items(), opened[_IN].items()):
            senders, receivers = sum(leaving) & sources, sum(entering) & targets
            survey.flows.add(senders, receivers, partial(_path, family, leaving, entering))
    for home, source in survey.cluster.services:
        if home in survey.homes:
            survey.lapse(survey.homes[home], "a service of its own takes every pod's traffic to some address", source)


def _path(family: int, leaving: dict[int, Source], entering: dict[int, Source], sender: int, receiver: int) -> Path:
    return (Hop(f"in IPv{family}, {OVER_THE_POD_NETWORK}", (leaving[sender], entering[receiver])),)


def _openings(
    survey: Survey, addresses: _Addresses, home: str, policies: list[Policy], way: str, family: int
) -> Iterator[_Opening]:
    if not any(policy.every_pod for policy in policies):
        yield survey.cluster.namespaces[home].source.saying(f"has no policy that denies {way.lower()}"), _ALL
    for peer in (peer for policy in policies for peer in policy.peers):
        if peer.block is None or peer.block.family == family:
            others = _admitted(survey, addresses, peer)
            yield peer.source, others
            # Many network plugins keep their pools of addresses to themselves.
            if peer.block and way == _IN and not others & ~survey.parties.bit[survey.homes[home]]:
                survey.doubt("lets in blocks of addresses that another tenant's pods may get", peer.source)


def _admitted(survey: Survey, addresses: _Addresses, peer: Peer) -> int:
    if peer.block:
        return addresses.users(peer.block, peer.excepted) if peer.block.length or peer.excepted else _ALL
    return survey.mask(survey.homes[x] for x in survey.selected(peer.namespaces)) if peer.namespaces else _ALL
