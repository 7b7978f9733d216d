"""Subnets from the pools, and the address of each NIC in them."""

from collections.abc import Collection, Iterator
from functools import cached_property

import netaddr

from fabric.errors import Problem
from fabric.intent.inventory import Owner
from fabric.intent.layout import GATEWAY, Layout
from fabric.intent.lock import Key, Lock
from fabric.model.ip import Ip, Prefix, parse_ip


class FreeSubnets:
    """What is left of an address pool."""

    def __init__(self, pool: Prefix, taken: Collection[str]) -> None:
        self._pool, self._taken = pool, taken

    @cached_property
    def _free(self) -> list[netaddr.IPNetwork]:
        """The largest free blocks, from the lowest on."""
        return (netaddr.IPSet([str(self._pool)]) - netaddr.IPSet(list(self._taken))).iter_cidrs()

    def take(self, length: int) -> str | None:
        """The lowest free subnet of this length."""
        for index, block in enumerate(self._free):
            if block.prefixlen <= length:
                subnet = netaddr.IPNetwork((block.first, length), version=block.version)
                self._free[index : index + 1] = netaddr.cidr_exclude(block, subnet)
                return str(Prefix(block.version, subnet.first, length))
        return None


def automatic_length(layout: Layout, family: int) -> int:
    """At least a /24, with room for the network to double."""
    if family == 6:
        return 64
    addresses = len(layout.nics) * (4 if layout.routed else 2)
    return min(28 if layout.kind == GATEWAY else 24, 32 - (addresses - 1).bit_length())


def _usable(layout: Layout, prefix: Prefix) -> range:
    if layout.routed and not layout.first_hop:
        # The host has the odd address of each pair. The first IPv6 pair holds the subnet's anycast address.
        return range(prefix.first + (1 if prefix.family == 4 else 3) - layout.even_hosts, prefix.last + 1, 2)
    moved = any(address.family == prefix.family for address in layout.first_hop)
    return range(prefix.first + 2 - moved, prefix.last + (prefix.family == 6))


def assign(owner: Owner, layout: Layout, prefix: Prefix, lock: Lock, problems: list[Problem]) -> dict[Key, str]:
    family, usable = prefix.family, _usable(layout, prefix)
    keys = {nic.label: Key(owner.name, "address", f"{layout.name} {nic.label} ipv{family}") for nic in layout.nics}
    users = {x.value: "a switch" for x in (*layout.first_hop, *layout.reserved) if x.family == family}
    for label, pinned in _pins(layout, family):
        cause = None
        if pinned.value not in usable:
            rule = (
                f"an {'even' if layout.even_hosts else 'odd'} address"
                if layout.routed
                else "an address above the first two"
            )
            cause, remedy = (
                f"{pinned} cannot be a host's address in {prefix}",
                f"pin the prefix too, and {rule} in it",
            )
        elif pinned.value in users or label in users.values():
            cause, remedy = (
                f"{pinned} is one IPv{family} address too many",
                "pin each address once, and one for a NIC",
            )
        if cause:
            problems.append(owner.document.problem((*layout.location, "addresses", label), cause, remedy))
        elif label in keys:
            users[pinned.value] = label
    pinned_labels = set(users.values())
    for label, key in keys.items():
        held = parse_ip(lock.held[key]) if key in lock.held and label not in pinned_labels else None
        if held and held.family == family and held.value in usable and users.setdefault(held.value, label) != label:
            cause = f"{held} is used twice: by {label} and by {users[held.value]}"
            problems.append(owner.document.problem((*layout.location, "addresses"), cause, "pin both NICs, or neither"))

    chosen = {label: value for value, label in users.items()}
    free = (value for value in usable if value not in users)
    for label in (label for label in keys if label not in chosen):
        if (value := next(free, None)) is None:
            cause = f"{layout.name}: {prefix} has no room for {len(keys)} NICs"
            remedy = (
                f"set ipv{family} to a shorter length, which renumbers the network, or pin a prefix around this one"
            )
            problems.append(owner.document.problem((*layout.location, f"ipv{family}"), cause, remedy))
            break
        chosen[label] = value
    return {keys[label]: str(Ip(family, value)) for label, value in chosen.items() if label in keys}


def _pins(layout: Layout, family: int) -> Iterator[tuple[str, Ip]]:
    for label, addresses in layout.spec.addresses.items():
        yield from ((label, address) for address in addresses if address.family == family)
