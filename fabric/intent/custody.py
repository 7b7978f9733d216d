"""Hosts that are kept from their tenant: in quarantine, or not sanitised since another tenant had them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from fabric.intent.design import Design, Member, Network, Tenant
from fabric.intent.inventory import Inventory, Owner
from fabric.intent.lock import WHOLE, Lock, Release
from fabric.model.subnet import guid_text

# After the name of a tenant, as a later one of that name is another.
REMOVED = " (removed)"


def holders(lock: Lock) -> dict[str, Release]:
    """Each host that the lock gives whole to an owner, or that one is still giving up, as if it were released now."""
    ports: dict[tuple[str, str], list[str]] = defaultdict(list)
    shared: set[tuple[str, str]] = set()
    hosts: dict[str, str] = {}
    for key, value in (*lock.retiring, *lock.held.items()):
        if key.kind == "port":
            hosts[value] = key.owner
            ports[value, key.owner].append(key.name)
        elif key.kind == "gpu":
            host, gpu = key.name.split(" ")
            hosts[host] = key.owner
            (shared.discard if gpu == WHOLE else shared.add)((host, key.owner))
    return {x[0]: Release(x[1], tuple(sorted(ports[x]))) for x in hosts.items() if x not in shared}


def last_users(inventory: Inventory, lock: Lock) -> dict[str, Release]:
    """Whose data may be on each host. A host that was renamed is known by its ports."""
    found, cabling = holders(lock) | lock.released, inventory.cabling
    if lost := {port: host for host in found.keys() - cabling.hosts.keys() for port in found[host].ports}:
        ports = (
            *((str(port), nic.host) for nic in cabling.nics() for port in nic.carriers),
            *((f"{hca.fabric} {guid_text(hca.guid)}", hca.host) for hca in cabling.hcas()),
            *((f"{link.domain} {guid_text(link.guid)}", link.host) for link in cabling.gpus()),
        )
        renamed = {host: lost[port] for port, host in ports if port in lost and host not in found}
        found |= {host: found[old] for host, old in renamed.items()}
        for old in set(renamed.values()):
            del found[old]
    return found


def users(inventory: Inventory, host: str) -> set[str]:
    whole = inventory.whole.get(host)
    return {whole} if whole else {share.tenant for share in inventory.shares.get(host, ())}


def after_push(design: Design, owners: Collection[str]) -> dict[str, Release]:
    """The released hosts, once some owners have given up theirs and have taken those that they may."""
    inventory, released = design.written, {}
    unrecorded = holders(design.stored).keys() - design.stored.released.keys()
    for host, release in last_users(inventory, design.stored).items():
        takers = users(inventory, host)
        if takers and host not in design.unsanitised and not takers.isdisjoint(owners):
            continue
        if release.tenant in owners and release.tenant in design.departed:
            released[host] = replace(release, tenant=release.tenant + REMOVED)
        elif release.tenant in owners or not takers.isdisjoint(owners) or host not in unrecorded:
            released[host] = release
    return released


def withhold(design: Design) -> Design:
    """Such a host keeps its addresses and its entries in the lock, and is connected to nothing."""
    written = design.inventory
    unsanitised = {
        host: release
        for host, release in last_users(written, design.stored).items()
        if release.lacking and users(written, host) and written.whole.get(host) != release.tenant
    }
    hosts = unsanitised.keys() | design.stored.quarantined.keys()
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
