"""The prefix lists, ACLs and BGP sessions that have fabctl's names. They show what the intent behind a push was."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from fabric.importer.draft import Keys
from fabric.intent import schema
from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.device import Port
from fabric.model.ip import BITS, Prefix
from fabric.planes.ethernet.analysis.switch import L3Interface, SwitchIndex
from fabric.planes.ethernet.compile import filters


class OwnSession(NamedTuple):
    """A session whose inbound route map is fabctl's, with the owner and the network or gateway in the map's name."""

    owner: str
    network: str
    route_map: str
    neighbor: f.Neighbor

    def is_in(self, subnet: Prefix) -> bool:
        """Whether its peer, or the range that it listens to, is in a subnet."""
        address, listen = self.neighbor.address, self.neighbor.listen
        if listen:
            return listen.covers(subnet)
        return address is not None and subnet.holds(address)


def sessions_of(facts: Iterable[f.Fact]) -> Iterator[OwnSession]:
    """Yield the sessions of one switch that fabctl wrote."""
    for fact in facts:
        if not isinstance(fact, f.Neighbor):
            continue
        for session_filter in fact.filters:
            match session_filter.name.split("."):
                case [filters.PREFIX, owner, network, "in4" | "in6"] if session_filter.direction == "in":
                    yield OwnSession(owner, network, session_filter.name, fact)


class OwnFilters:
    """Looks up fabctl's own filters, over all switches."""

    def __init__(self, switches: Mapping[str, SwitchIndex]) -> None:
        # By the name of a list and a prefix: the switches on which it permits that.
        self._lists: dict[str, dict[Prefix, set[str]]] = defaultdict(dict)
        self._rules: dict[tuple[str, str], list[f.AclRule]] = defaultdict(list)
        self._inbound: dict[Port, list[str]] = defaultdict(list)
        self._sessions: dict[tuple[str, str], list[OwnSession]] = defaultdict(list)
        self._names: dict[str, set[str]] = defaultdict(set)
        for name, switch in switches.items():
            for entry in switch.all(f.PrefixRule):
                if entry.permit:
                    self._lists[entry.name].setdefault(entry.span.prefix, set()).add(name)
            for rule in sorted(switch.all(f.AclRule), key=lambda rule: rule.sequence):
                self._rules[name, rule.name].append(rule)
            for binding in sorted(switch.all(f.AclBinding), key=lambda binding: binding.family):
                if binding.direction == "in":
                    self._inbound[Port(name, binding.interface)].append(binding.name)
            for session in sessions_of(switch.all(f.Neighbor)):
                self._sessions[name, session.neighbor.vrf].append(session)
                self._names[session.owner].add(session.network.lower())

    def listed(self, owner: str, *parts: str) -> list[Prefix]:
        """Return the prefixes that one of an owner's prefix lists permits."""
        return list(self._lists.get(filters.filter_name(owner, *parts), ()))

    def guard(self, owner: str, port: Port) -> list[f.AclRule]:
        """Return the entries of a port's inbound ACLs, if those are the owner's."""
        rules: list[f.AclRule] = []
        for name in self._inbound.get(port, ()):
            if name.startswith(filters.filter_name(owner, "")):
                rules += self._rules[port.device, name]
        return rules

    def admitted(self, owner: str, ports: Iterable[Port]) -> list[Prefix]:
        """Return the prefixes from which these ports' guards let something in. A single address is none."""
        found: set[Prefix] = set()
        for port in ports:
            found.update(rule.widest.source for rule in self.guard(owner, port) if rule.permit)
        return sorted(prefix for prefix in found - {p.LINK_LOCAL} if 0 < prefix.length < BITS[prefix.family])

    def session_names(self, owner: str) -> set[str]:
        """Return, in lower case, the owner's networks and gateways that have sessions."""
        return self._names[owner]

    def sessions(self, owner: str, l3_interfaces: Iterable[L3Interface]) -> list[OwnSession]:
        """Return the owner's sessions with peers on these interfaces, all of one network or gateway."""
        found = []
        for l3_interface in l3_interfaces:
            for session in self._sessions.get((l3_interface.switch.name, l3_interface.vrf), ()):
                if session.owner == owner and any(session.is_in(subnet) for subnet, _ in l3_interface.subnets()):
                    found.append(session)
        return [session for session in found if session.network == found[0].network and session.neighbor.remote_as]

    def accepted(self, sessions: Iterable[OwnSession]) -> list[Prefix]:
        """Return the prefixes that these sessions take. One that only some of their switches take is drift."""
        found: set[Prefix] = set()
        for session in sessions:
            entries = self._lists.get(session.route_map, {})
            everywhere = set[str]().union(*entries.values())
            found.update(prefix for prefix, switches in entries.items() if switches == everywhere)
        return sorted(found)


def bgp_keys(neighbor: f.Neighbor) -> Keys:
    """Return the keys of `bgp` or `host_bgp` that give this session. Defaults are left out."""
    keys: Keys = {"asn": neighbor.remote_as}
    if neighbor.bfd:
        keys["bfd"] = True
    if neighbor.password_env:
        keys["password_env"] = neighbor.password_env
    if neighbor.prefix_limit not in (None, schema.Bgp.model_fields["max_prefixes"].default):
        keys["max_prefixes"] = neighbor.prefix_limit
    return keys
