"""Hosts that are kept from their tenant: in quarantine, or not sanitised since another tenant had them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from fabric.intent import identity
from fabric.intent.design import Design, Member, Network, Tenant
from fabric.intent.inventory import Inventory, Owner
from fabric.intent.lock import WHOLE, Key, Lock, Quarantine, Release

# After the name of a tenant, as a later one of that name is another.
REMOVED = " (removed)"


def _holders(entries: Iterable[tuple[Key, str]]) -> dict[str, Release]:
    ports: dict[str, set[str]] = defaultdict(set)
    owners: dict[str, set[str]] = defaultdict(set)
    parts: dict[str, set[str]] = defaultdict(set)
    for key, value in entries:
        if key.kind == "port":
            owners[value].add(key.owner)
            ports[value].add(key.name)
        elif key.kind == "gpu":
            host, gpu = key.name.split(" ")
            (owners if gpu == WHOLE else parts)[host].add(key.owner)
    return {x: _release(owners[x] - parts[x], parts[x], ports[x]) for x in dict.fromkeys((*owners, *parts))}


def _release(tenants: Iterable[str], sharers: Iterable[str], ports: Iterable[str]) -> Release:
    return Release(tuple(sorted(set(tenants))), tuple(sorted(set(sharers))), tuple(sorted(set(ports))))


def _renamed(inventory: Inventory, releases: dict[str, Release]) -> dict[str, Release]:
    found: dict[str, Release] = {}
    for old, host in identity.names_now(inventory.cabling, {x: y.ports for x, y in releases.items()}).items():
        one = releases[old]
        if other := found.get(host):
            one = _release(one.tenants + other.tenants, one.sharers + other.sharers, one.ports + other.ports)
        found[host] = one
    return found


def holders(inventory: Inventory, lock: Lock) -> dict[str, Release]:
    """Who has each host by the lock, or is still giving it up."""
    return _renamed(inventory, _holders(lock.entries()))


def names_now(inventory: Inventory, lock: Lock) -> dict[str, str]:
    return identity.names_now(inventory.cabling, {host: x.ports for host, x in _holders(lock.entries()).items()})


def _granted(inventory: Inventory, lock: Lock) -> dict[str, Release]:
    return _renamed(inventory, _holders(lock.held.items()))


def released(inventory: Inventory, lock: Lock) -> dict[str, Release]:
    return _renamed(inventory, lock.released)


def still_connected(last: Release, holder: Release | None) -> set[str]:
    """Those of a host's last users from whom no push has taken it."""
    return {name.removesuffix(REMOVED) for name in last.users}.intersection(holder.users if holder else ())


def last_users(inventory: Inventory, lock: Lock) -> dict[str, Release]:
    """Whose data may be on each host."""
    return _renamed(inventory, _holders(lock.retiring)) | _granted(inventory, lock) | released(inventory, lock)


def quarantined(inventory: Inventory, lock: Lock) -> dict[str, Quarantine]:
    """By the names that the hosts have now."""
    names = identity.names_now(inventory.cabling, {host: each.ports for host, each in lock.quarantined.items()})
    return {names[host]: each for host, each in lock.quarantined.items()}


def users(inventory: Inventory, host: str) -> set[str]:
    whole = inventory.whole.get(host)
    return {whole} if whole else {share.tenant for share in inventory.shares.get(host, ())}


def waiting(inventory: Inventory, host: str, release: Release) -> set[str]:
    """Those of a host's users who need a record. Parts of a server go from tenant to tenant with none."""
    earlier = set(release.users if host in inventory.whole else release.tenants)
    return {name for name in users(inventory, host) if release.lacking and earlier - {name}}


def during_push(design: Design, owners: Collection[str], lock: Lock) -> dict[str, Release]:
    """The released hosts, beside the entries of a push that has not given anything yet."""
    gone = {name: name + REMOVED for name in design.departed if name in owners}

    def named(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted({gone.get(name, name) for name in names}))

    last = last_users(design.written, design.stored).items()
    found = {host: replace(x, tenants=named(x.tenants), sharers=named(x.sharers)) for host, x in last}
    return _not_implied(found, _granted(design.written, lock))


def after_push(design: Design, owners: Collection[str], lock: Lock) -> dict[str, Release]:
    """The same, once the owners have taken the hosts that they may. That uses a record up."""
    inventory, granted = design.written, _granted(design.written, lock)
    found = dict(lock.released)
    for host, release in lock.released.items():
        if host in design.unsanitised or host not in granted or users(inventory, host).isdisjoint(owners):
            continue
        now = found[host] = granted[host]
        if release.lacking and host not in inventory.whole:
            found[host] = _release(release.tenants, release.sharers + now.sharers, now.ports)
    return _not_implied(found, granted)


def handed_over(inventory: Inventory, old: Lock, now: Lock) -> dict[str, Release]:
    """The hosts that a push gave before it was undone. One that was to move while powered off has stayed off."""
    before, had = last_users(inventory, old), holders(inventory, old)

    def stays(host: str, release: Release) -> bool:
        last = before.get(host)
        if last is None or (last.sanitised and not release.sanitised):
            return last is not None and bool(still_connected(last, had.get(host)))
        return {name.removesuffix(REMOVED) for name in release.users} <= {x.removesuffix(REMOVED) for x in last.users}

    return {host: release for host, release in last_users(inventory, now).items() if not stays(host, release)}


def _not_implied(found: dict[str, Release], granted: dict[str, Release]) -> dict[str, Release]:
    return {
        host: x
        for host, x in found.items()
        if x.sanitised
        or host not in granted
        or (x.tenants, x.sharers) != (granted[host].tenants, granted[host].sharers)
    }


def withhold(design: Design) -> Design:
    """Such a host keeps its addresses and its entries in the lock, and is connected to nothing."""
    written, cut_off = design.inventory, quarantined(design.inventory, design.stored)
    design = replace(design, lock=replace(design.lock, quarantined=cut_off))
    last = last_users(written, design.stored)
    # A tenant that keeps a part of what it had whole does not lose that to another's wish. That push is refused.
    unsanitised = {x: last[x] for x in last if (kept := waiting(written, x, last[x])) and kept == users(written, x)}
    hosts = unsanitised.keys() | cut_off.keys()
    if not hosts:
        return design
    owners = {name: _without(owner, unsanitised) for name, owner in written.owners.items()}
    inventory = replace(written, owners=owners, set_apart=dict.fromkeys(hosts))
    tenants = {name: _unplugged(tenant, hosts) for name, tenant in design.tenants.items()}
    return replace(design, inventory=inventory, tenants=tenants, unsanitised=unsanitised, before_withholding=written)


def _without(owner: Owner, hosts: Mapping[str, Release]) -> Owner:
    spec = owner.spec.model_copy(update={"hosts": tuple(x for x in owner.spec.hosts if x not in hosts)})
    return replace(owner, spec=spec, shares=tuple(x for x in owner.shares if x.host not in hosts))


def _unplugged(tenant: Tenant, hosts: Collection[str]) -> Tenant:
    """It stays a member with no cables, so that the ACLs of the other hosts need not change."""

    def member(old: Member) -> Member:
        return replace(old, nic=replace(old.nic, cables=())) if old.nic.host in hosts else old

    def network(old: Network) -> Network:
        return replace(old, members=tuple(map(member, old.members)))

    return replace(
        tenant,
        networks=tuple(map(network, tenant.networks)),
        adapters=tuple(x for x in tenant.adapters if x.host not in hosts),
        links=tuple(x for x in tenant.links if x.host not in hosts),
    )
