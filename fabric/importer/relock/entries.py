"""The entries of the new lock: what the devices show, then what the old locks add, and last what can be derived."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from fabric.deploy import used_ids
from fabric.importer.relock.holds import Holds
from fabric.importer.relock.survey import RelockSurvey
from fabric.intent import allocate, custody, identity
from fabric.intent.cabling import ARRAY_ROLE, GATEWAY_ROLE, Nic
from fabric.intent.design import Design
from fabric.intent.ledger import Taken, place
from fabric.intent.lock import Entry, Key, Lock
from fabric.intent.provider import STAGING
from fabric.model.ip import FAMILIES, Prefix, parse_ip, parse_prefix
from fabric.planes.ethernet.intent import addressing
from fabric.planes.ethernet.intent.layout import Layout
from fabric.planes.ethernet.intent.needs import Held

_UNIQUE = ("vrf", "vni", "route-target", "rd", "vlan", "tag", "index", "pkey", "nvlink", "sgt")


class Clash(NamedTuple):
    """Two owners have one ID on the devices. The lock gives it to the keeper."""

    keeper: str
    loser: Key
    value: str


class Entries:
    """Works out the new lock, which is then in `lock`, with the clashes and the guesses on the way."""

    def __init__(self, survey: RelockSurvey, holds: Holds, today: date) -> None:
        self._survey, self._holds, self._today = survey, holds, today
        self._held: dict[Key, str] = {}
        self._holders: dict[Taken, Key] = {}
        self._on_devices = used_ids.in_use(survey.devices)
        self._prefixes: dict[str, list[Prefix]] = defaultdict(list)
        self._locked_owners = set[str]().union(*(lock.owners for lock in survey.locks))
        self._collided: set[Key] = set()
        self.clashes: list[Clash] = []
        # What is derived, or seen and not certain.
        self.guessed = set(survey.guessed)
        self._from_devices()
        self._from_old_locks()
        design = allocate.again(survey.inventory, self._lock(), self._on_devices)
        self._drop_what_has_gone(design)
        self._derive_hardware(design)
        self._derive_ids(design)
        self._addresses()
        self.lock = self._lock()

    def _hold(self, key: Key, value: str) -> None:
        self._held[key] = value
        if key.kind in _UNIQUE:
            self._holders.setdefault(place(key, value), key)
        elif key.kind == "prefix":
            for rib in self._ribs(key.owner):
                self._prefixes[rib].append(parse_prefix(value))

    def _ribs(self, owner: str) -> tuple[str, ...]:
        """The owners whose RIBs have this one's prefixes: itself, and the services that it uses."""
        owners = self._survey.inventory.owners
        return (owner, *owners[owner].services) if owner in owners else (owner,)

    def _rival(self, key: Key, value: str) -> Key | None:
        """One network may have the same tag on several ports."""
        rival = self._holders.get(place(key, value)) if key.kind in _UNIQUE else None
        if rival and (rival.owner, rival.name.split(" ")[0]) != (key.owner, key.name.split(" ")[0]):
            return rival
        return None

    def _from_devices(self) -> None:
        """Of two that share an ID, one that pins it keeps it, or one that an old lock names, or else the larger."""
        survey = self._survey
        sizes = Counter(key.owner for key in survey.seen if key.kind == "port")
        values = {key: survey.value(key) or "" for key in survey.seen}

        def rank(key: Key) -> tuple[bool, bool, int, str]:
            is_expected = values[key] in survey.expected.get(key, ())
            return survey.pins.get(key) != values[key], not is_expected, -sizes[key.owner], key.owner

        for key in sorted(values, key=rank):
            rival = self._rival(key, values[key])
            if rival is None:
                self._hold(key, values[key])
            elif rival.owner != key.owner:
                self.clashes.append(Clash(rival.owner, key, values[key]))

    def _from_old_locks(self) -> None:
        survey = self._survey
        live = {key.owner for key in survey.seen}
        for lock in survey.current or sorted(survey.locks, key=lambda lock: -lock.serial):
            for key, value in lock.held.items():
                if key in self._held or key in survey.seen or not (survey.complete or key.owner in live):
                    continue
                if self._is_unopposed(key, value):
                    self._hold(key, value)
                else:
                    self._collided.add(key)

    def _is_unopposed(self, key: Key, value: str) -> bool:
        """Whether an old entry, which no device shows, fits with all that they do show."""
        survey = self._survey
        if key.kind in ("port", "gpu"):
            host = survey.host_of.get(key.name) if key.kind == "port" else key.name.split(" ")[0]
            # A port that has left the cabling stays held, so that the next push parks it.
            is_uncabled = host not in survey.inventory.cabling.hosts
            return survey.complete and (is_uncabled or self._is_kept_back(host or "", key.owner))
        if key.kind == "prefix":
            prefix = parse_prefix(value)
            for rib in self._ribs(key.owner):
                if any(prefix.covers(other) or other.covers(prefix) for other in self._prefixes[rib]):
                    return False
            return True
        if key.kind in _UNIQUE:
            is_used = place(key, value) in self._on_devices and not survey.current
            return not is_used and not self._rival(key, value)
        return key.kind != "address" and survey.complete

    def _is_kept_back(self, host: str, owner: str) -> bool:
        if self._survey.users.get(host):
            return False
        waits = any(host in lock.released and lock.released[host].parked for lock in self._survey.locks)
        return host in self._holds.quarantined or (waits and owner in custody.users(self._survey.inventory, host))

    def _drop_what_has_gone(self, design: Design) -> None:
        """A lock that is behind may have what a later push took away."""
        if self._survey.complete:
            return
        for key in list(self._held):
            is_unread = key.kind in ("vlan", "tag") and key.name.split(" ")[1] in self._survey.unread
            if key.owner in design.tenants and not (key in self._survey.seen or key in design.lock.held or is_unread):
                self._holders.pop(place(key, self._held.pop(key)), None)

    def _derive_hardware(self, design: Design) -> None:
        """The ports and GPUs that a file lists, if the host is kept back, or is live and the switch was not read."""
        survey = self._survey
        if survey.complete:
            return
        live = {key.owner for key in self._held}
        for key, value in design.lock.held.items():
            if key.kind not in ("port", "gpu") or key in self._held or key.owner not in live:
                continue
            host = value if key.kind == "port" else key.name.split(" ")[0]
            users = survey.users.get(host, set())
            if not users and (host in design.unsanitised or host in self._holds.quarantined):
                self._hold(key, value)
            elif key.owner in users and key.name.split(" ")[0] in survey.unread:
                self._hold(key, value)
                self.guessed.add(key)

    def _derive_ids(self, design: Design) -> None:
        """What a live owner needs and no device would show. What the files ask for anew is left to its push."""
        live = {key.owner for key in self._held}
        losers = {clash.loser for clash in self.clashes}
        for key, value in design.lock.held.items():
            if key.owner in live and key not in self._held and key not in losers and self._is_unseen(key):
                self._hold(key, value)
                if key.kind != "vrf" and self._survey.pins.get(key) != value:
                    self.guessed.add(key)

    def _is_unseen(self, key: Key) -> bool:
        survey, words = self._survey, key.name.split(" ")
        owner, layout = survey.inventory.owners[key.owner], survey.layouts[key.owner].get(words[0])
        # The old locks had all that was pushed, so what they lack is new, unless it collided.
        if survey.complete and key.owner in self._locked_owners and key not in self._collided:
            return False
        if key.kind in ("pkey", "nvlink"):
            ports = survey.inventory.hcas(owner) if key.kind == "pkey" else survey.inventory.links(owner)
            return any(Key(key.owner, "port", identity.names(port)[0]) in self._held for port in ports)
        if key.kind in ("vlan", "tag"):
            return words[1] in survey.unread
        if key.kind == "prefix" and layout:
            is_shown = layout.routed or (layout.kind != "storage" and not owner.is_service)
            has_hosts = any(nic.role != ARRAY_ROLE for nic in self._held_nics(key.owner, layout))
            return has_hosts and (not is_shown or survey.unread.issuperset(layout.devices))
        if key.kind in ("vni", "route-target", "rd") and layout:
            return survey.unread.issuperset(layout.devices)
        return key.kind in _UNIQUE

    def _held_nics(self, owner: str, layout: Layout) -> list[Nic]:
        def is_held(nic: Nic) -> bool:
            is_shared = nic.role in (ARRAY_ROLE, GATEWAY_ROLE)
            is_staged = self._survey.is_staging(owner) and nic.host in self._survey.staged
            return is_shared or is_staged or any(Key(owner, "port", port) in self._held for port in identity.names(nic))

        return list(filter(is_held, layout.nics))

    def _addresses(self) -> None:
        """Hosts that are not live get theirs later, so that they shift none that is derived here."""
        survey = self._survey
        hosts = {(key.owner, value) for key, value in self._held.items() if key.kind == "port"}
        used = {(key.owner, value) for key, value in self._held.items() if key.kind == "address"}
        hosts.update((STAGING, host) for host in survey.staged)
        held = Held(Lock(self._held))

        def subnets(owner: str, network: str, family: int) -> list[Prefix]:
            first = held.first.get(Key(owner, "prefix", f"{network} ipv{family}"))
            further = (prefix for prefix in held.further[owner, network] if prefix.family == family)
            return [first, *sorted(further)] if first else []

        for key, value in survey.old_entries:
            if key.kind != "address" or key in self._held or (key.owner, value) in used:
                continue
            network, label = [*key.name.split(" "), ""][:2]
            address = parse_ip(value)
            is_inside = any(prefix.holds(address) for prefix in subnets(key.owner, network, address.family))
            if is_inside and (survey.current or (key.owner, label.rpartition(":")[0]) in hosts):
                self._held[key] = value
                used.add((key.owner, value))
        for name, layouts in survey.layouts.items():
            for layout in layouts.values():
                live = replace(layout, nics=tuple(self._held_nics(name, layout)))
                for family in FAMILIES:
                    if prefixes := subnets(name, layout.name, family):
                        self._derive_addresses(name, live, prefixes)

    def _derive_addresses(self, name: str, layout: Layout, prefixes: list[Prefix]) -> None:
        given = addressing.assign(self._survey.inventory.owners[name], layout, prefixes, Lock(self._held), [])
        labels = {nic.label for nic in layout.nics}
        for key in given.keys() - self._held.keys():
            label = key.name.split(" ")[1]
            # A leaf's address is on its switch, or is still to come.
            if label not in labels and label not in self._survey.unread:
                continue
            self._held[key] = given[key]
            # A host in staging is alone in its network, and so has the first address.
            if label not in layout.spec.addresses and not self._survey.is_staging(name):
                self.guessed.add(key)

    def _lock(self) -> Lock:
        retiring = tuple(dict.fromkeys(self._retiring()))
        return Lock(
            dict(self._held),
            retiring,
            self._tombstones(set(retiring)),
            self._holds.released(self._held),
            self._holds.quarantined,
        )

    def _retiring(self) -> list[Entry]:
        """What may still be on a device: by a lock that is in step, or on a switch that has missed a push."""
        survey, found = self._survey, []
        for lock in survey.locks:
            owing = set[str]().union(*lock.owed.values())
            for entry in lock.retiring:
                if (lock in survey.current or entry.key.owner in owing) and not self._is_held(entry):
                    found.append(entry)
        # A second P_Key or partition of one owner is cleared by its next push.
        for key, values in survey.seen.items():
            if key.kind in ("pkey", "nvlink"):
                found += (Entry(key, value) for value in values if not self._is_held(Entry(key, value)))
        return found

    def _is_held(self, entry: Entry) -> bool:
        key, value = entry
        return self._held.get(key) == value or (key.kind in _UNIQUE and place(key, value) in self._holders)

    def _tombstones(self, retiring: set[Entry]) -> dict[Entry, date]:
        """What an old lock had and no one has now rests from today, as it is not known when it was freed."""
        found: dict[Entry, date] = {}
        for lock in self._survey.locks:
            for entry, day in lock.tombstones.items():
                found[entry] = max(day, found.get(entry, day))
        for entry in self._survey.old_entries:
            if entry.key.kind not in ("port", "gpu", "address") and entry not in retiring:
                found.setdefault(entry, self._today)
        return {entry: day for entry, day in found.items() if not self._is_held(entry)}
