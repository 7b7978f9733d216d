"""Subnets from the pools, and the address of each NIC in them."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain

import netaddr

from fabric.errors import Problem
from fabric.intent.design import GATEWAY
from fabric.intent.inventory import Owner
from fabric.intent.lock import Key, Lock
from fabric.model.ip import BITS, Ip, Prefix, parse_ip
from fabric.planes.ethernet.intent import group_blocks
from fabric.planes.ethernet.intent.groups import spec_of
from fabric.planes.ethernet.intent.layout import Layout
from fabric.planes.ethernet.intent.needs import address_key, can_grow


class FreeSubnets:
    """What is left of an address pool."""

    def __init__(self, pool: Prefix, used: Collection[str]) -> None:
        self._pool, self._used = pool, used

    @cached_property
    def _free(self) -> list[netaddr.IPNetwork]:
        """The largest free blocks, from the lowest on."""
        return (netaddr.IPSet([str(self._pool)]) - netaddr.IPSet(list(self._used))).iter_cidrs()

    def take(self, length: int) -> str | None:
        """Take the lowest free subnet of this length out of the pool, or return None if there is none."""
        for index, block in enumerate(self._free):
            if block.prefixlen <= length:
                subnet = netaddr.IPNetwork((block.first, length), version=block.version)
                self._free[index : index + 1] = netaddr.cidr_exclude(block, subnet)
                return str(Prefix(block.version, subnet.first, length))
        return None


def automatic_length(layout: Layout, family: int) -> int:
    """Choose the prefix length of a network that the intent does not size.

    In IPv4 it is at least a /24, or a /28 for a gateway's links, with room for the network to double.
    """
    if family == 6:
        return 64
    addresses = (len(layout.nics) + len(layout.addressed_leaves)) * (4 if layout.routed else 2)
    return min(28 if layout.kind == GATEWAY else 24, 32 - (addresses - 1).bit_length())


def further_length(layout: Layout, prefixes: list[Prefix], asked: int) -> int | None:
    """Choose the length of one more prefix for a network, or None if it has room. A full one at least doubles."""
    bits, needed = BITS[prefixes[0].family], len(layout.nics) + len(layout.leaf_holders(prefixes))
    needed += sum(_for_more_leaves(layout, _usable(layout, prefix)) for prefix in prefixes)
    size = sum(1 << bits - prefix.length for prefix in prefixes)
    lacking = needed - sum(_count(_usable(layout, prefix)) for prefix in prefixes)
    lengths = [asked] if asked and size < 1 << bits - asked else []
    if lacking > 0:
        addresses = max(size, (lacking + 3 + len(layout.addressed_leaves)) * (2 if layout.routed or layout.bgp else 1))
        lengths.append(bits - (addresses - 1).bit_length())
    return min(lengths, default=None)


def _for_more_leaves(layout: Layout, usable: range) -> int:
    """How many addresses hosts leave free. Where they speak BGP, each leaf that joins needs one in every prefix."""
    return _count(usable) // 4 if layout.bgp and not layout.routed else 0


def _count(addresses: range) -> int:
    """`len` cannot count a /64."""
    return max(0, -((addresses.start - addresses.stop) // addresses.step))


def _usable(layout: Layout, prefix: Prefix) -> range:
    """The addresses of a prefix that a host may have."""
    if layout.routed and not layout.first_hop:
        # The host has the odd address of each pair. The first IPv6 pair holds the subnet's anycast address.
        return range(prefix.first + (1 if prefix.family == 4 else 3) - layout.even_hosts, prefix.last + 1, 2)
    moved = any(map(prefix.holds, layout.first_hop))
    return range(prefix.first + 2 - moved, prefix.last + (prefix.family == 6))


def assign(owner: Owner, layout: Layout, prefixes: list[Prefix], lock: Lock, problems: list[Problem]) -> dict[Key, str]:
    """Give each NIC of a network an address in one family: its pin, else the lock's, else the lowest free one.

    Leaves that need an address of their own get the highest. The NICs of a security group stay together.
    """
    prefix, family, leaves = prefixes[0], prefixes[0].family, layout.leaf_holders(prefixes)
    ranges = [_usable(layout, subnet) for subnet in prefixes]

    def is_usable(value: int) -> bool:
        return any(value in usable for usable in ranges)

    holders = (*leaves, *(nic.label for nic in layout.nics))
    keys = {holder: address_key(owner, layout, holder, family) for holder in holders}
    of_switches = (*layout.first_hop, *layout.reserved)
    users = {address.value: "a switch" for address in of_switches if address.family == family}
    pinned_labels: set[str] = set()
    for label, pinned in _pins(layout, family):
        location = (*layout.location, "addresses", label)
        if not is_usable(pinned.value):
            cause = f"{pinned} cannot be a host's address in {prefix}"
            problems.append(owner.document.problem(location, cause, f"pin the prefix too, and {_rule(layout)} in it"))
        elif pinned.value in users or label in pinned_labels:
            cause = f"{pinned} is one IPv{family} address too many"
            problems.append(owner.document.problem(location, cause, "pin each address once, and one for a NIC"))
        elif label in keys:
            users[pinned.value] = label
            pinned_labels.add(label)

    for label, key in keys.items():
        if key not in lock.held or label in pinned_labels:
            continue
        held = parse_ip(lock.held[key])
        if held.family == family and is_usable(held.value) and users.setdefault(held.value, label) != label:
            cause = f"{held} is used twice: by {label} and by {users[held.value]}"
            problems.append(owner.document.problem((*layout.location, "addresses"), cause, "pin both NICs, or neither"))

    chosen = {label: value for value, label in users.items()}
    ends = [
        max(0, _count(usable) - len(layout.addressed_leaves) - _for_more_leaves(layout, usable)) for usable in ranges
    ]
    lowest = chain(*(usable[:end] for usable, end in zip(ranges, ends, strict=True)), *ranges)
    tops = {subnet: _from_the_top(usable, family) for subnet, usable in zip(prefixes, ranges, strict=True)}
    candidates: dict[str, Iterator[int]] = {}
    for label, (_, subnets) in leaves.items():
        candidates[label] = chain.from_iterable(tops[subnet] for subnet in subnets)
    groups = _labels_by_group(owner, layout)
    for labels in groups:
        own = [chosen[label] for label in labels if label in chosen] if len(groups) > 1 else []
        candidates |= dict.fromkeys(labels, chain(group_blocks.beside(own, ranges, users), lowest))
    for label, values in candidates.items():
        if label in chosen:
            continue
        if (value := next((free for free in values if free not in users), None)) is None:
            is_for_bgp = label in leaves and layout.bgp
            problems.append(
                _no_room_for_leaf(owner, layout, *leaves[label]) if is_for_bgp else _no_room(owner, layout, prefix)
            )
            break
        users[value] = label
        chosen[label] = value
    return {keys[label]: str(Ip(family, value)) for label, value in chosen.items() if label in keys}


def _labels_by_group(owner: Owner, layout: Layout) -> list[list[str]]:
    """The network's NICs in order, with a list for each security group."""
    group_of: dict[str, str] = {}
    for name, group in spec_of(owner).groups.items():
        group_of |= dict.fromkeys(group.hosts, name)
    labels: dict[str | None, list[str]] = {}
    for nic in layout.nics:
        labels.setdefault(group_of.get(nic.host), []).append(nic.label)
    return list(labels.values())


def _from_the_top(usable: range, family: int) -> Iterator[int]:
    """The last 128 addresses of an IPv6 subnet are kept for anycast (RFC 2526)."""
    return iter((usable[:-128] if family == 6 and usable[256:] else usable)[::-1])


def _no_room_for_leaf(owner: Owner, layout: Layout, leaf: str, prefixes: list[Prefix]) -> Problem:
    cause = f"{layout.name}: {prefixes[0]} is full, and {leaf} needs an address in it to peer with hosts"
    remedy = "pin a prefix around it, or pin a host's address to another prefix; or give host_bgp a network of its own"
    return owner.document.problem((*layout.location, "host_bgp"), cause, remedy)


def _no_room(owner: Owner, layout: Layout, prefix: Prefix) -> Problem:
    family, leaves = prefix.family, len(layout.addressed_leaves)
    cause = f"{layout.name}: {prefix} has no room for {len(layout.nics)} NICs" + (
        f" and {leaves} leaves" * bool(leaves)
    )
    remedy = "add a prefix under `more_prefixes`, or pin one around this one"
    if layout.kind == GATEWAY:
        remedy = "pin a prefix with a /31 or /127 for each link"
    elif not can_grow(owner, layout):
        remedy = f"pin a prefix around this one; or set ipv{family} to a shorter length, which renumbers the network"
    return owner.document.problem((*layout.location, f"ipv{family}"), cause, remedy)


def _rule(layout: Layout) -> str:
    """Which addresses a host may have, in words."""
    if not layout.routed:
        return "an address above the first two"
    return "an even address" if layout.even_hosts else "an odd address"


def _pins(layout: Layout, family: int) -> Iterator[tuple[str, Ip]]:
    for label, addresses in layout.spec.addresses.items():
        for address in addresses:
            if address.family == family:
                yield label, address
