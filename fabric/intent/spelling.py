"""One spelling for a name that a sheet writes in other letter case."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from fabric.errors import InputError
from fabric.intent import hostlist, lock, schema

# As Linux names them. A name such as enP5p1s0 has capitals of its own.
_USUAL_NIC = re.compile(r"[A-Z][a-z0-9._/-]*|[A-Z0-9._/-]+")


class Names:
    """Names that the inventory has elsewhere. They are listed only when they are first needed."""

    def __init__(self, known: Callable[[], Iterable[str]] = tuple) -> None:
        self._known = known

    @cached_property
    def _exact(self) -> dict[str, None]:
        return dict.fromkeys(self._known())

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {name.lower(): name for name in reversed(self._exact)}

    def find(self, name: str) -> str | None:
        """Return the known spelling of a name, or None."""
        return name if name in self._exact else self._folded.get(name.lower())

    def settle(self, name: str) -> str:
        """Return the known spelling of a name. One that is not known keeps the spelling that it first had."""
        return name if name in self._exact else self._folded.setdefault(name.lower(), name)


def nic(host: str, name: str, labels: Names) -> str:
    """Return a NIC's name as fabctl spells it: `ETH0` is `eth0`, unless an address is held or pinned as `ETH0`."""
    if label := labels.find(f"{host}:{name}"):
        return label.partition(":")[2]
    return name.lower() if _USUAL_NIC.fullmatch(name) else name


def of_inventory(root: Path, owners: list[schema.Party], devices: Iterable[str]) -> tuple[Names, Names]:
    """Return how the inventory's other files spell hosts, and how they spell `host:nic`."""

    def hosts() -> Iterator[str]:
        yield from devices
        for owner in owners:
            yield from owner.hosts
            if isinstance(owner, schema.Tenant):
                for written in owner.gpus:
                    yield from hostlist.expand(written)
                if owner.gateway:
                    yield owner.gateway.host
                for gateway in owner.gateways.values():
                    yield from gateway.hosts

    def labels() -> Iterator[str]:
        # A lock that cannot be read is reported where it is needed.
        with suppress(InputError):
            for key in lock.read(root).held:
                yield from (word for word in key.name.split(" ") if ":" in word)
        for owner in owners:
            for network in owner.networks.values():
                yield from network.addresses
            if isinstance(owner, schema.Tenant):
                for gateway in filter(None, (owner.gateway, *owner.gateways.values())):
                    yield from gateway.addresses

    return Names(hosts), Names(labels)
