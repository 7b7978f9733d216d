"""DHCP relays, and the blind spot of one that takes a host's packets out of its VRF."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.device import Facts, Source
from fabric.model.ip import Ip
from fabric.platforms.common.reader import Reader

_SERVER = re.compile(r" (?:[0-9]+(?:\.[0-9]+){3}|[0-9a-fA-F]*:[0-9a-fA-F:.]+)(?: |$)")
ACROSS_VRFS = f.Caveat(
    "The switch relays DHCP from one VRF into another, so hosts reach a server outside their own.",
    blind=True,
    remedy="relay to a server in the interface's own VRF, or to one that it imports as a shared service",
)


class Relay(NamedTuple):
    """A relay is one line that sets up DHCP relaying. It may name the server's VRF, or an interface to send from."""

    # None stands for every interface.
    interface: str | None
    vrf: str | None
    via: str | None
    source: Source
    # None for a server that is given by name.
    server: Ip | None = None


class _Vrfs:
    """This knows which VRF each interface is in, and which VRFs are the operator's."""

    def __init__(self, facts: Facts) -> None:
        self._vrfs = {fact.interface: fact.vrf for fact in facts if isinstance(fact, f.InVrf)}
        managing = {fact.interface for fact in facts if isinstance(fact, f.Interface) and fact.kind == "management"}
        # The default VRF and the management VRF are both the operator's.
        self._operators = {f.DEFAULT_VRF, *map(self.of, managing)}

    def of(self, interface: str) -> str:
        return self._vrfs.get(interface, f.DEFAULT_VRF)

    def crosses(self, interface: str | None, server_vrf: str | None) -> bool:
        joined = {self.of(interface)} if interface else set(self._vrfs.values())
        if server_vrf:
            joined.add(server_vrf)
        return len(joined) > 1 and not joined <= self._operators


def state_crossings(reader: Reader, relays: Iterable[Relay]) -> None:
    """State each relay of an interface, and a blind spot that quotes those into another VRF."""
    vrfs = _Vrfs(reader.device.facts)
    crossing = []
    for relay in relays:
        server_vrf = relay.vrf or (vrfs.of(relay.via) if relay.via else None)
        if relay.interface and relay.server is not None:
            fact = f.DhcpRelay(relay.interface, relay.server, server_vrf or vrfs.of(relay.interface), relay.via)
            reader.add(fact, relay.source)
        if vrfs.crosses(relay.interface, server_vrf):
            crossing.append(relay.source)
    if crossing:
        reader.add(ACROSS_VRFS, *crossing)


def with_crossings(facts: Facts) -> Facts:
    """Return the facts with the blind spot if one of their relays leads into another VRF, and else without it."""
    relays = [fact for fact in facts if isinstance(fact, f.DhcpRelay)]
    if not relays and ACROSS_VRFS not in facts:
        return facts
    vrfs = _Vrfs(facts)
    crossing = [relay for relay in relays if vrfs.crosses(relay.interface, relay.server_vrf)]
    if crossing:
        return {ACROSS_VRFS: facts[crossing[0]], **facts}
    if all(map(_states_a_fact, facts.get(ACROSS_VRFS, ()))):
        return {fact: sources for fact, sources in facts.items() if fact != ACROSS_VRFS}
    return facts


def _states_a_fact(relay: Source) -> bool:
    """A relay for every interface, or to a server's name, has no fact, so no change of facts removes it."""
    return any(parent.startswith("interface ") for parent in relay.parents) and bool(_SERVER.search(relay.text))
