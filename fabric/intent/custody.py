"""Hosts that are kept from their tenant: in quarantine, or not sanitised since another tenant had them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain

from fabric.intent import identity, provider
from fabric.intent.design import Design, Network, NetworkMember, Tenant
from fabric.intent.identity import LockedHost
from fabric.intent.inventory import Inventory, Owner
from fabric.intent.lock import WHOLE, Key, Lock, Quarantine, Release

# After the name of a tenant, as a later one of that name is another.
REMOVED = " (removed)"
# After the name of a host that has left the cabling, once another has that name.
GONE = " (gone)"


def _machines(entries: Iterable[tuple[Key, str]], left_out: set[str]) -> list[tuple[LockedHost, Release]]:
    """The hosts in a lock's entries, once for each owner: one that has not pushed may still use an old name."""
    ports: dict[tuple[str, str], set[str]] = defaultdict(set)
    shared: set[tuple[str, str]] = set()
    for key, value in entries:
        if key.kind == "port" and key.name not in left_out and not provider.is_controller(value):
            ports[value, key.owner].add(key.name)
        elif key.kind == "gpu":
            host, gpu = key.name.split(" ")
            ports.setdefault((host, key.owner), set())
            if gpu != WHOLE:
                shared.add((host, key.owner))
    found = []
    for (host, owner), own in ports.items():
        release = _release([], [owner], own) if (host, owner) in shared else _release([owner], [], own)
        found.append((LockedHost(host, release.ports), release))
    return found


def _release(tenants: Iterable[str], sharers: Iterable[str], ports: Iterable[str]) -> Release:
    return Release(tuple(sorted(set(tenants))), tuple(sorted(set(sharers))), tuple(sorted(set(ports))))


def _add(found: dict[str, Release], host: str, one: Release) -> None:
    """Add a host's entry. Where two entries meet in one host, they merge, and it counts as not sanitised."""
    if other := found.get(host):
        one = _release(one.tenants + other.tenants, one.sharers + other.sharers, one.ports + other.ports)
    found[host] = one


class Custody:
    """Who has or had each host according to a lock, by the names that the cabling gives the hosts now."""

    def __init__(self, inventory: Inventory, lock: Lock) -> None:
        self._cabling, self._lock = inventory.cabling, lock
        # A BMC is no part of its server, whoever had its port at the last push.
        hosts = filter(provider.is_controller, self._cabling.hosts)
        controllers = set(chain.from_iterable(map(self._ports, hosts)))
        self._held, self._retiring = (_machines(entries, controllers) for entries in (lock.held.items(), lock.retiring))
        kept = [LockedHost(host, release.ports) for host, release in lock.released.items()]
        kept += (LockedHost(host, entry.ports) for host, entry in lock.quarantined.items())
        in_use = [machine for machine, _ in (*self._held, *self._retiring)]
        self._hosts = identity.resolve(self._cabling, in_use, kept)
        self._traces: dict[LockedHost, list[identity.MovedPorts]] = defaultdict(list)
        for trace in identity.traces(self._cabling, self._hosts):
            self._traces[trace.machine].append(trace)

    def _by_host(self, machines: list[tuple[LockedHost, Release]]) -> dict[str, Release]:
        found: dict[str, Release] = {}
        for machine, release in machines:
            for host in self._hosts[machine] or [self._name_once_gone(machine)]:
                _add(found, host, release)
        return found

    def _name_once_gone(self, machine: LockedHost) -> str:
        """A machine that has left the cabling keeps its name, unless another host has that now."""
        return machine.name + GONE if machine.name in self._cabling.hosts else machine.name

    @cached_property
    def _cabled(self) -> set[str]:
        cabled: set[str] = set()
        for host in self._cabling.hosts:
            cabled.update(identity.ports(self._cabling, host))
        return cabled

    def _as_cabled(self, machine: LockedHost) -> list[LockedHost]:
        """A machine's name and ports as they are now. If it has left the cabling, it loses those that others use."""
        if hosts := self._hosts[machine]:
            return [LockedHost(host, self._ports(host)) for host in hosts]
        unused = tuple(port for port in machine.ports if port not in self._cabled)
        return [LockedHost(self._name_once_gone(machine), unused)]

    @cached_property
    def granted(self) -> dict[str, Release]:
        """Who has each host by the lock's held entries."""
        return self._by_host(self._held)

    @cached_property
    def holders(self) -> dict[str, Release]:
        """Who has each host, or is still giving it up, with the ports that were pushed."""
        return self._by_host([*self._held, *self._retiring])

    @cached_property
    def released(self) -> dict[str, Release]:
        """The hosts that tenants gave up, with how far each is sanitised."""
        found: dict[str, Release] = {}
        for name, release in self._lock.released.items():
            for host, ports in self._as_cabled(LockedHost(name, release.ports)):
                _add(found, host, replace(release, ports=ports))
        return found | self._tainted(found) if self._traces else found

    def _tainted(self, released: dict[str, Release]) -> dict[str, Release]:
        """The hosts that have a port, HCA or GPU of an unsanitised machine. They need sanitising themselves."""
        own = self._by_host(self._retiring) | self.granted | released
        kept = [(LockedHost(name, release.ports), release) for name, release in self._lock.released.items()]
        found: dict[str, Release] = {}
        for machine, release in (*self._held, *self._retiring, *kept):
            if not any(state.lacking for state in [own[host] for host in self._hosts[machine]] or [release]):
                continue
            for _, host, ports, _ in self._traces.get(machine, ()):
                noted = self._lock.released.get(host)
                if noted and ports <= set(noted.ports) and set(release.users) <= set(noted.users):
                    continue
                if host in own:
                    found.setdefault(host, own[host])
                _add(found, host, _release(release.tenants, release.sharers, ()))
        return {host: replace(release, ports=self._ports(host)) for host, release in found.items()}

    def _ports(self, host: str) -> tuple[str, ...]:
        return tuple(sorted(identity.ports(self._cabling, host)))

    @cached_property
    def quarantined(self) -> dict[str, Quarantine]:
        """The hosts in quarantine, and any host that may be one of them under another name."""
        found: dict[str, Quarantine] = {}
        for name, entry in self._lock.quarantined.items():
            machine = LockedHost(name, entry.ports)
            found |= {host: replace(entry, ports=ports) for host, ports in self._as_cabled(machine)}
            for trace in self._traces.get(machine, ()):
                if trace.whole:
                    found.setdefault(trace.host, replace(entry, ports=self._ports(trace.host)))
        return found

    @cached_property
    def last_users(self) -> dict[str, Release]:
        """Whose data may be on each host."""
        return self._by_host(self._retiring) | self.granted | self.released

    def names_now(self, name: str, ports: tuple[str, ...]) -> list[str]:
        """The hosts of the cabling that an entry for a released or quarantined host stands for."""
        return self._hosts[LockedHost(name, ports)]

    def old_names(self, hosts: Collection[str]) -> set[str]:
        """Return the names under which the lock's held entries know these hosts."""
        found = set()
        for machine, _ in self._held:
            if not set(self._hosts[machine] or [machine.name]).isdisjoint(hosts):
                found.add(machine.name)
        return found

    def still_connected(self, host: str) -> set[str]:
        """Those of a host's last users from whom no push has taken it."""
        last, holder = self.last_users.get(host), self.holders.get(host)
        return set(last.users).intersection(holder.users) if last and holder and not last.parked else set()


def users(inventory: Inventory, host: str) -> set[str]:
    """Return the owners to whom the intent gives a host, whole or in part."""
    whole = inventory.whole.get(host)
    return {whole} if whole else {share.tenant for share in inventory.shares.get(host, ())}


def waiting(inventory: Inventory, host: str, release: Release) -> set[str]:
    """Return those of a host's users who must wait until it is recorded as sanitised.

    GPUs of a shared server pass from tenant to tenant with no such record.
    """
    earlier = set(release.users if host in inventory.whole else release.tenants)
    return {name for name in users(inventory, host) if release.lacking and earlier - {name}}


def during_push(design: Design, lock: Lock) -> dict[str, Release]:
    """Return the released hosts that the lock must record while a push has not yet given any host away."""
    inventory, cabling = design.written, design.written.cabling
    # What the held entries alone go on saying needs no entry, so that a slip in the cabling can be taken back.
    held = Custody(inventory, Lock(lock.held))
    found = _not_implied(Custody(inventory, design.stored).last_users, held.last_users)
    cabled = (host for host in found if host in cabling.hosts)
    return found | {host: replace(found[host], ports=tuple(sorted(identity.ports(cabling, host)))) for host in cabled}


def after_push(design: Design, owners: Collection[str], lock: Lock) -> dict[str, Release]:
    """Return the released hosts once `owners` have taken those that they may, which uses up their sanitising."""
    inventory, found = design.written, dict(lock.released)
    custody = Custody(inventory, lock)
    for host, release in lock.released.items():
        if host not in custody.granted or users(inventory, host).isdisjoint(owners):
            continue
        now = custody.granted[host]
        if host in design.unsanitised:
            found[host] = replace(release, parked=release.parked or set(custody.holders[host].users) <= set(owners))
        elif release.lacking and host not in inventory.whole:
            found[host] = _release(release.tenants, release.sharers + now.sharers, release.ports)
        else:
            found[host] = now
    return _not_implied(found, custody.granted)


def after_removal(lock: Lock, removed: Collection[str]) -> Lock:
    """Mark removed tenants in the lock's released hosts, so that a new tenant of the same name is a stranger."""

    def marked(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted({name + REMOVED if name in removed else name for name in names}))

    released = {}
    for host, release in lock.released.items():
        released[host] = replace(release, tenants=marked(release.tenants), sharers=marked(release.sharers))
    return replace(lock, released=released)


def handed_over(before: Custody, now: Custody) -> dict[str, Release]:
    """Return the hosts that a push gave to new users before it was undone.

    A host that was to move while powered off has stayed off, and is not among them.
    """

    def stays(host: str, release: Release) -> bool:
        last = before.last_users.get(host)
        if last is None or (last.sanitised and not release.sanitised):
            return last is not None and bool(before.still_connected(host))
        return set(release.users) <= set(last.users)

    return {host: release for host, release in now.last_users.items() if not stays(host, release)}


def _not_implied(found: dict[str, Release], granted: dict[str, Release]) -> dict[str, Release]:
    """Leave out the entries that say no more than the lock's held entries do."""

    def is_implied(host: str, release: Release) -> bool:
        return host in granted and replace(release, ports=granted[host].ports) == granted[host]

    return {host: release for host, release in found.items() if not is_implied(host, release)}


def withhold(design: Design) -> Design:
    """Disconnect the hosts that are in quarantine or not yet sanitised, and return the design without them.

    Such a host keeps its addresses and its entries in the lock.
    """
    written, custody = design.inventory, Custody(design.inventory, design.stored)
    last, cut_off = custody.last_users, custody.quarantined
    design = replace(design, lock=replace(design.lock, quarantined=cut_off))
    # A tenant that keeps a part of a host that it had whole is not cut off for a newcomer. That push is refused.
    unsanitised = {}
    for host, release in last.items():
        kept_waiting = waiting(written, host, release)
        if kept_waiting and kept_waiting == users(written, host):
            unsanitised[host] = release
    hosts = unsanitised.keys() | cut_off.keys()
    if not hosts:
        return design
    owners = {name: _without(owner, unsanitised) for name, owner in written.owners.items()}
    inventory = replace(written, owners=owners, set_apart=dict.fromkeys(hosts))
    tenants = {name: _unplugged(tenant, hosts) for name, tenant in design.tenants.items()}
    if written.staged:
        tenants[provider.STAGING] = _unplugged(design.tenants[provider.STAGING], cut_off)
        inventory = replace(inventory, staged=tuple(nic for nic in written.staged if nic.host not in cut_off))
    return replace(design, inventory=inventory, tenants=tenants, unsanitised=unsanitised, before_withholding=written)


def _without(owner: Owner, hosts: Mapping[str, Release]) -> Owner:
    spec = owner.spec.model_copy(update={"hosts": tuple(host for host in owner.spec.hosts if host not in hosts)})
    return replace(owner, spec=spec, shares=tuple(share for share in owner.shares if share.host not in hosts))


def _unplugged(tenant: Tenant, hosts: Collection[str]) -> Tenant:
    """Take the cables from these hosts. They stay members, so that the ACLs of the other hosts need not change."""

    def member(old: NetworkMember) -> NetworkMember:
        return replace(old, nic=replace(old.nic, cables=())) if old.nic.host in hosts else old

    def network(old: Network) -> Network:
        return replace(old, members=tuple(map(member, old.members)))

    return replace(
        tenant,
        networks=tuple(map(network, tenant.networks)),
        adapters=tuple(hca for hca in tenant.adapters if hca.host not in hosts),
        links=tuple(gpu for gpu in tenant.links if gpu.host not in hosts),
    )
