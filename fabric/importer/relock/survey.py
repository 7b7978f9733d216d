"""What the files and the old locks say, and what the devices have shown so far."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import chain

from fabric.intent import identity
from fabric.intent.inventory import Inventory
from fabric.intent.lock import Entry, EntryKind, Key, Lock
from fabric.intent.provider import STAGING
from fabric.intent.salvage import Salvaged, fits_a_lock
from fabric.model.device import Device, Port, of_kind
from fabric.model.infiniband import key_text
from fabric.model.ip import Prefix
from fabric.planes.ethernet.intent.layout import Layout
from fabric.verifier import staleness


class RelockSurvey:
    """Gathers what the devices show of each key of the lock. Each plane's module adds what it sees."""

    def __init__(
        self, inventory: Inventory, layouts: dict[str, list[Layout]], devices: list[Device], old: list[Salvaged]
    ) -> None:
        self.inventory = inventory
        self.layouts = {owner: {layout.name: layout for layout in own} for owner, own in layouts.items()}
        self.devices = [device for device in devices if not device.gaps]
        self.unread = {device.name for device in devices if device.gaps}
        self.switches = [switch for switch in of_kind(self.devices, "switch") if switch.name not in inventory.read_only]
        self.locks = [side.lock for side in old]
        # The old locks that know of every push that the switches show.
        self.current = [side.lock for side in old if side.whole and self._knows_every_push(side.lock)]
        # Whether the old locks do so between them, as the two sides of a merge do.
        self.complete = bool(self.current) or (all(side.whole for side in old) and self._know_it_together())
        # How often each value was seen.
        self.seen: dict[Key, Counter[str]] = defaultdict(Counter)
        # Those of the keys seen whose value, or whose owner, is not certain.
        self.guessed: set[Key] = set()
        # Who has each host, on any plane. Names that are no owner's are among them.
        self.users: dict[str, set[str]] = defaultdict(set)
        # The nodes that a cluster offers to all its tenants, by their short names in lower case.
        self.shared_nodes: set[str] = set()
        # By owner and network: the prefixes that it has beside its first.
        self.further: dict[tuple[str, str], set[Prefix]] = defaultdict(set)
        # The hosts that have a port in the provider's staging.
        self.staged: set[str] = set()
        # By owner, port and tag: the gateways that a subinterface fits equally well.
        self.undecided: dict[tuple[str, Port, int], list[str]] = {}
        self._fits = cache(fits_a_lock)
        self.owners = set(inventory.owners).union(*(lock.owners for lock in self.locks))
        self.host_of: dict[str, str] = {}
        for host in inventory.cabling.hosts:
            self.host_of |= dict.fromkeys(identity.ports(inventory.cabling, host), host)

    def _knows_every_push(self, lock: Lock) -> bool:
        for name in self.unread:
            # Its stamp cannot be read, so the other side of a merge speaks for it.
            stamps = [side.written[name] for side in self.locks if name in side.written]
            if stamps and lock.written.get(name) != max(stamps):
                return False
        return bool(lock.held or lock.serial) and not any(staleness.of_stamps(lock, self.switches))

    def _know_it_together(self) -> bool:
        def is_known(switch: Device) -> bool:
            return any(not any(staleness.of_stamps(lock, [switch])) for lock in self.locks)

        return len(self.locks) > 1 and all(map(is_known, self.switches))

    @cached_property
    def expected(self) -> dict[Key, list[str]]:
        """What the old locks have for each key, the newest first, and then what the files pin."""
        found: dict[Key, list[str]] = defaultdict(list)
        for key, value in (*self.old_entries, *self._pins()):
            found[key].append(value)
        return dict(found)

    @cached_property
    def old_entries(self) -> list[Entry]:
        """The entries that any old lock holds or is retiring, the newest first."""
        newest_first = sorted(self.locks, key=lambda lock: (lock not in self.current, -lock.serial))
        return list(dict.fromkeys(chain.from_iterable(lock.entries() for lock in newest_first)))

    @cached_property
    def pins(self) -> dict[Key, str]:
        """The IDs that the files pin, and by which a place on a device is known."""
        return dict(self._pins())

    def _pins(self) -> Iterable[tuple[Key, str]]:
        for name, owner in self.inventory.owners.items():
            spec = owner.spec
            pins: dict[Key, object] = {
                Key(name, "vrf", "vrf"): spec.vrf or name,
                Key(name, "pkey", "pkey"): spec.pkey and key_text(spec.pkey),
                Key(name, "nvlink", "nvlink"): spec.nvlink_partition,
            }
            for network, identifiers in (("vrf", spec), *spec.networks.items()):
                pins[Key(name, "vni", network)] = identifiers.vni
                pins[Key(name, "route-target", network)] = identifiers.route_target
                pins[Key(name, "rd", network)] = identifiers.rd
            for layout in self.layouts.get(name, {}).values():
                for device in layout.devices:
                    pins[Key(name, "vlan", f"{layout.name} {device}")] = layout.spec.vlan
            yield from ((key, str(pin)) for key, pin in pins.items() if pin)

    @cached_property
    def _keys_by_value(self) -> dict[tuple[EntryKind, str, str], list[Key]]:
        found: dict[tuple[EntryKind, str, str], list[Key]] = defaultdict(list)
        for key, values in self.expected.items():
            switch = key.name.split(" ")[1] if key.kind == "vlan" else ""
            for value in dict.fromkeys(values):
                found[key.kind, switch, value].append(key)
        return dict(found)

    def keys_for(self, kind: EntryKind, value: object, switch: str = "") -> list[Key]:
        """Return the keys for which an old lock or a pin has this ID. A VLAN needs its switch."""
        return self._keys_by_value.get((kind, switch, str(value)), [])

    def owner_of_vrf(self, vrf: str) -> str:
        """Return the tenant that has this VRF. One that no file or lock knows goes by its own name."""
        keys = self.keys_for("vrf", vrf)
        pinning = [key for key in keys if self.pins.get(key) == vrf]
        if not keys:
            return vrf
        return (keys if self.complete else pinning or keys)[0].owner

    def see(self, owner: str, kind: EntryKind, name: str, value: object, guessed: bool = False) -> None:
        """Record that a device shows this value. That of an owner with no file and in no old lock is ignored."""
        if owner in self.owners and (kind in ("port", "gpu", "prefix", "address") or self._fits(kind, str(value))):
            self.seen[key := Key(owner, kind, name)][str(value)] += 1
            if guessed:
                self.guessed.add(key)

    def see_port(self, owner: str, port: str, guessed: bool = False) -> None:
        """Record that a cabled port, GUID or GPU is live in the owner's VRF, VLAN or partition."""
        # Such a port stays on record as its last tenant's, or its next one's.
        if self.is_staging(owner):
            self.staged.add(self.host_of[port])
            return
        self.users[self.host_of[port]].add(owner)
        self.see(owner, "port", port, self.host_of[port], guessed)

    def is_staging(self, owner: str) -> bool:
        """Whether an owner is the provider's staging."""
        return self.inventory.staging is not None and owner == STAGING

    def value(self, key: Key) -> str | None:
        """Return the value seen for a key. Where devices disagree, the expected one counts, or else the commonest."""
        if key not in self.seen:
            return None
        owner = self.inventory.owners.get(key.owner)
        # The lock has a value of its own for what an import left unmanaged, as where each switch has another.
        if owner and owner.spec.unmanaged and key.kind in ("vni", "route-target", "rd", "prefix", "pkey"):
            for lock in self.current:
                if key in lock.held:
                    return lock.held[key]
        expected = (value for value in self.expected.get(key, ()) if value in self.seen[key])
        return next(expected, self.seen[key].most_common(1)[0][0])

    def live_owner(self, hosts: Iterable[str]) -> str | None:
        """Return the one tenant in which some of these hosts are live, leaving aside servers that are shared."""
        users: set[str] = set()
        for host in hosts:
            if host not in self.inventory.shares:
                users.update(self.users.get(host, ()))
        return only(users)

    def listing_owner(self, ports: Iterable[str]) -> str | None:
        """Return the one owner whose file has some of these ports."""
        return only(self._listed[port] for port in ports if port in self._listed)

    @cached_property
    def _listed(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for host in self.inventory.cabling.hosts:
            for port in self.inventory.cabling.ports_of(host):
                if owner := self.inventory.holders.get(port.label):
                    found |= dict.fromkeys(identity.names(port), owner)
        return found


def only(names: Iterable[str]) -> str | None:
    """Return the name if all are the same one, and else None."""
    distinct = set(names)
    return distinct.pop() if len(distinct) == 1 else None
