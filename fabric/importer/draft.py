"""An inventory while it is being worked out, and the notes on what did not fit into it."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, NamedTuple, TypeVar

from fabric.intent import values
from fabric.intent.lock import EntryKind, Key
from fabric.model.ip import Prefix, parse_prefix
from fabric.model.source import Source
from fabric.planes.ethernet.analysis.switch import L3Interface

_Value = TypeVar("_Value", bound=Hashable)
_LONGEST_NAME = 32
# The role of a NIC whose host has no tenant.
SPARE_ROLE = "spare"
_LOCKED_AS: dict[str, EntryKind] = {"vni": "vni", "route_target": "route-target", "rd": "rd"}
# `differs`: a push changes it. `unread`: not in the snapshot, or not understood. `left-out`: in no file of the
# inventory. `assumed`: a guess, for the operator to check. `unmanaged`: in a tenant's entries of that name.
NoteKind = Literal["differs", "unread", "left-out", "assumed", "unmanaged"]
# Keys and values as they go into a YAML file.
Keys = dict[str, Any]


class ImportNote(NamedTuple):
    """Something that the operator should know about an import, with the config lines that it is about."""

    kind: NoteKind
    message: str
    lines: tuple[Source, ...]


class CablingRow(NamedTuple):
    """One row of `cabling.csv`."""

    host: str
    nic: str
    role: str
    device: str
    port: str
    bond: str = ""
    fabric: str = ""
    guid: str = ""


@dataclass(slots=True, eq=False)
class DraftOwner:
    """A tenant or a service while it is being worked out: its file's keys, and its rows of the cabling."""

    name: str
    # What the switches call its VRF, if it has one.
    vrf: str | None = None
    # Where the snapshot first shows it.
    lines: tuple[Source, ...] = ()
    is_service: bool = False
    keys: Keys = field(default_factory=dict)
    networks: dict[str, Keys] = field(default_factory=dict)
    rows: list[CablingRow] = field(default_factory=list)
    # For the lock: what no key can pin, such as a VLAN that has another ID on each switch.
    held: dict[Key, str] = field(default_factory=dict)
    # Whether it is a service by the filters that fabctl gives to one.
    has_own_filters: bool = False
    is_provider: bool = False
    # The routed interfaces of each network, of each named gateway, and of the relay VLAN.
    l3_interfaces: dict[str, list[L3Interface]] = field(default_factory=dict)
    # By network: the owner in whose VRF its DHCP servers are.
    relays_to: dict[str, str] = field(default_factory=dict)

    @property
    def services(self) -> list[str]:
        """The services that it uses, with all of its networks or with some."""
        found = list(self.keys.get("uses", ()))
        for keys in self.networks.values():
            found += keys.get("uses", ())
        return list(dict.fromkeys(found))

    def leaves(self, networks: Iterable[str] | None = None) -> set[str]:
        """Return the switches that route for some of its networks or, with None, for any."""
        found: set[str] = set()
        names = self.l3_interfaces if networks is None else networks
        for name in names:
            found.update(l3_interface.switch.name for l3_interface in self.l3_interfaces[name])
        return found

    def hold_ids(self, name: str, pins: Keys) -> None:
        """Put the VNI, route target and RD of a VRF or network into the lock, where no file can pin them."""
        for key, kind in _LOCKED_AS.items():
            if key in pins:
                self.held[Key(self.name, kind, name)] = str(pins[key])


@dataclass(slots=True)
class Draft:
    """The whole inventory while it is being worked out, before it is written or validated."""

    settings: Keys = field(default_factory=dict)
    devices: dict[str, Keys] = field(default_factory=dict)
    owners: dict[str, DraftOwner] = field(default_factory=dict)
    # Links, gateways, and the ports of no tenant.
    rows: list[CablingRow] = field(default_factory=list)
    # The provider's staging, which has no file of its own. Its keys are those of `staging`, and its rows in `rows`.
    staging: DraftOwner | None = None
    # The BMCs that are hosts of their own, each with its server.
    servers: dict[str, str] = field(default_factory=dict)
    # The IDs that the devices have, each with its pool, and their route targets.
    used: set[tuple[str, int]] = field(default_factory=set)
    targets: set[str] = field(default_factory=set)
    _notes: dict[tuple[NoteKind, str], dict[Source, None]] = field(default_factory=dict)

    def note(self, kind: NoteKind, message: str, lines: Iterable[Source] = ()) -> None:
        """Tell the operator something. The lines of notes with the same message are gathered into one note."""
        self._notes.setdefault((kind, message), {}).update(dict.fromkeys(lines))

    @property
    def notes(self) -> list[ImportNote]:
        return [ImportNote(kind, message, tuple(lines)) for (kind, message), lines in self._notes.items()]

    @property
    def holders(self) -> list[DraftOwner]:
        """All who have entries in the lock."""
        return [*self.owners.values(), *filter(None, [self.staging])]

    def add_owner(self, wanted: str, lines: Iterable[Source], vrf: str | None = None) -> DraftOwner:
        """Add a tenant, under a free and safe name that is as near to the wanted one as can be."""
        name = fresh_name(wanted, {*map(str.lower, self.owners), *values.RESERVED}, "tenant")
        self.owners[name] = DraftOwner(name, vrf, tuple(lines))
        return self.owners[name]

    def owners_by_host(self) -> dict[str, DraftOwner]:
        """Return the owner of each host that has one so far."""
        found = {}
        for owner in self.owners.values():
            for row in owner.rows:
                found[row.host] = owner
        return found


def prefixes_of(network: Keys) -> list[Prefix]:
    """Return the prefixes that a network's keys pin."""
    texts = (network["ipv4"], network["ipv6"], *network.get("more_prefixes", ()))
    return [parse_prefix(text) for text in texts if text != "none"]


def accepts(check: Callable[[Any], object], value: object) -> bool:
    """Whether a value passes one of the checks of `values`."""
    try:
        check(value)
    except ValueError:
        return False
    return True


def fresh_name(wanted: str, taken: Collection[str], otherwise: str) -> str:
    """Make a safe name that is not taken, and is as near to the wanted one as can be. `taken` is in lower case."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", wanted).lstrip("-_")[:_LONGEST_NAME] or otherwise
    numbered = (f"{stem[: _LONGEST_NAME - len(str(number)) - 1]}-{number}" for number in count(2))
    return stem if stem.lower() not in taken else next(name for name in numbered if name.lower() not in taken)


def commonest(found: Iterable[_Value]) -> _Value | None:
    """Return the value that occurs most often, the first of them in a tie, or None if there is none."""
    return next((value for value, _ in Counter(found).most_common(1)), None)
