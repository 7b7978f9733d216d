"""InfiniBand partitions: two ports talk when they share a P_Key, and one of them is a full member.

A port counts as having each P_Key that the subnet manager's config gives it, that its own table holds, or that its
switch port lets through. Whoever owns the host can rewrite the adapter's table, so the last of these is the real
boundary.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

from fabric.analysis.flows import Flows
from fabric.analysis.parties import NO_TENANTS, STRANGER, Occupant, Parties
from fabric.analysis.search import Hop, Path
from fabric.model import infiniband as ib
from fabric.model.device import Device, Sources
from fabric.model.infiniband import Adapter, Discarded, Member, Subnet, guid_text, key_text

DISCARDED = "the discarded file"
IN_THE_CONFIG, IN_THE_TABLE, AT_THE_SWITCH = "by the config", "by its table", "by its switch port"
IN_THE_EXTENSION = "by what the manager adds to its config"
# Whose each port is. In an audit it may be several parties'.
Occupants = Mapping[int, Collection[Occupant]]


class _HeldKey(NamedTuple):
    guid: int
    entry: int
    how: str
    sources: Sources


def subnet_of(device: Device) -> Subnet:
    """Return what was read of a subnet manager's ports, or an empty subnet if nothing was."""
    return device.subnet or Subnet()


def checks_hosts(subnet: Subnet) -> bool:
    """Whether the switches enforce P_Keys on host ports.

    With enforcement off, a switch port's table is never written and means nothing.
    """
    return subnet.enforcement is None or subnet.enforcement[0] != "off"


def ports_of(device: Device, known: Iterable[int] = ()) -> list[int]:
    """Return every adapter that is cabled, named or seen, and one more for all others."""
    mentions = (*device.facts, *subnet_of(device).extension)
    named = (fact.port for fact in mentions if isinstance(fact, Member) and isinstance(fact.port, int))
    return list(dict.fromkeys([*known, *named, *(subnet_of(device).adapters or ()), ib.ANY_OTHER]))


def _holdings(device: Device, ports: list[int]) -> Iterator[_HeldKey]:
    """Yield each P_Key entry that a port has, by the config, by its own table or by its switch port."""
    subnet = subnet_of(device)
    how = DISCARDED if Discarded() in device.facts else IN_THE_CONFIG
    for guid, members in ib.resolve(device.facts, ports, subnet.own or ib.MANAGER).items():
        for key, member in members.items():
            yield _HeldKey(guid, key | ib.FULL * member.full, how, device.facts[member])
    for guid, members in ib.resolve(subnet.extension, ports, subnet.own or ib.MANAGER).items():
        for key, member in members.items():
            yield _HeldKey(guid, key | ib.FULL * member.full, IN_THE_EXTENSION, subnet.extension[member])
    adapters: Collection[Adapter] = (subnet.adapters or {}).values()
    ends = [(adapter, adapter.table, IN_THE_TABLE) for adapter in adapters]
    if checks_hosts(subnet):
        ends += [(adapter, adapter.switch_table, AT_THE_SWITCH) for adapter in adapters]
    for adapter, table, how in ends:
        if table:
            yield from (_HeldKey(adapter.guid, entry, how, (table.source,)) for entry in sorted(table.entries))


def find_flows(
    managers: Iterable[Device], parties: Parties, occupants: Callable[[Device], Occupants], trusted: Collection[int]
) -> Flows:
    """Return which parties reach each other over InfiniBand.

    `trusted` are the ports of subnet managers, which reach all others by design.
    """
    flows = Flows()
    for device in managers:
        whose = occupants(device)
        owners = {guid: _mask(parties, listed) for guid, listed in whose.items()}
        # For each entry of a table, the parties that have it, and each port that brings in a new one.
        members: dict[int, int] = defaultdict(int)
        ports: dict[int, list[_HeldKey]] = defaultdict(list)
        for held in _holdings(device, ports_of(device, whose)):
            guid, entry = held.guid, held.entry
            if guid in trusted and (entry & ib.DEFAULT_KEY == ib.DEFAULT_KEY or guid not in whose):
                continue
            if new := (owners.get(guid) or parties.bit[STRANGER]) & ~members[entry]:
                members[entry] |= new
                ports[entry].append(held)
        for entry in [entry for entry in members if entry & ib.FULL]:
            full = members[entry], ports[entry]
            anyone = members[entry] | members[entry ^ ib.FULL], ports[entry] + ports[entry ^ ib.FULL]
            for (senders, sending), (receivers, receiving) in ((full, anyone), (anyone, full)):
                flows.add(senders, receivers, partial(_path, parties, whose, sending, receiving))
    return flows


def _mask(parties: Parties, occupants: Iterable[Occupant]) -> int:
    return reduce(or_, (parties.bit[occupant.party] for occupant in occupants), 0)


def _path(
    parties: Parties, whose: Occupants, sending: list[_HeldKey], receiving: list[_HeldKey], sender: int, receiver: int
) -> Path:
    return next(_hops(whose, sending, parties.name(sender))), next(_hops(whose, receiving, parties.name(receiver)))


def _hops(whose: Occupants, ports: list[_HeldKey], party: str) -> Iterator[Hop]:
    """Yield how each of these ports that is a party's has its P_Key."""
    for guid, entry, how, sources in ports:
        for occupant in whose.get(guid) or [_stranger(guid)]:
            if occupant.party == party:
                kind = f"{'full' if entry & ib.FULL else 'limited'} member of {key_text(entry & ib.DEFAULT_KEY)}"
                yield Hop(how if how == DISCARDED else f"{occupant.label}: {kind}, {how}", sources)


def _stranger(guid: int) -> Occupant:
    return Occupant(STRANGER, "any other adapter" if guid == ib.ANY_OTHER else f"{guid_text(guid)}, which is no one's")


def by_partition_names(device: Device) -> Occupants:
    """Say whose each port is for an audit, where each partition's name stands for a tenant.

    A port is of each partition in which it is a full member; or, failing that, a limited one.
    """
    mentions = [*subnet_of(device).superseded, *device.facts]
    named = (fact.port for fact in mentions if isinstance(fact, Member) and isinstance(fact.port, int))
    listed: dict[int, dict[bool, dict[str, None]]] = {port: {} for port in ports_of(device, named)}
    for member in mentions:
        if not isinstance(member, Member) or member.key == ib.DEFAULT_KEY:
            continue
        name = member.name if member.name not in NO_TENANTS else f"pkey:{key_text(member.key)}"
        ports = listed if member.port in (ib.ALL, ib.ALL_CAS) else [member.port]
        for port in ports:
            if isinstance(port, int) and (port != subnet_of(device).own or member.port == port):
                listed[port].setdefault(member.full, {})[name] = None
    occupants = {}
    for guid, kinds in listed.items():
        if kinds:
            label = guid_text(guid) if guid else "any adapter"
            occupants[guid] = [Occupant(name, f"{label} of {name}") for name in kinds[max(kinds)]]
    return occupants


def everyone_is_full(device: Device) -> dict[Member, Sources]:
    """Return the members in the config that make any adapter at all a full member of a partition."""
    found = {}
    configured = {fact: lines for fact, lines in device.facts.items() if isinstance(fact, Member)}
    for lines in (configured, subnet_of(device).extension):
        for member in ib.resolve(lines, [ib.ANY_OTHER], ib.MANAGER)[ib.ANY_OTHER].values():
            if member.full:
                found[member] = lines[member]
    return found
