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
        return name if name in self._exact else self._folded.get(name.lower())

    def settle(self, name: str) -> str:
        """A name that is not known keeps the spelling that it first had."""
        return name if name in self._exact else self._folded.setdefault(name.lower(), name)


def nic(host: str, name: str, labels: Names) -> str:
    """`ETH0` is `eth0`, unless an address is held or pinned under another spelling."""
    if label := labels.find(f"{host}:{name}"):
        return label.partition(":")[2]
    return name.lower() if _USUAL_NIC.fullmatch(name) else name


def of_inventory(root: Path, owners: list[schema.Service], devices: Iterable[str]) -> tuple[Names, Names]:
    """How its other files spell hosts, and `host:nic`."""

    def hosts() -> Iterator[str]:
        yield from devices
        for owner in owners:
            yield from owner.hosts
            if isinstance(owner, schema.Tenant):
                yield from (host for written in owner.gpus for host in hostlist.expand(written))
                yield from [owner.gateway.host] if owner.gateway else ()

    def labels() -> Iterator[str]:
        # A lock that cannot be read is reported where it is needed.
        with suppress(InputError):
            yield from (word for key in lock.read(root).held for word in key.name.split(" ") if ":" in word)
        for owner in owners:
            gateway = owner.gateway if isinstance(owner, schema.Tenant) else None
            yield from (label for x in (*owner.networks.values(), gateway) if x for label in x.addresses)

    return Names(hosts), Names(labels)
