"""Which hosts are in staging: those that a push has taken from their tenant, until another tenant gets them."""

from collections.abc import Collection
from dataclasses import replace

from fabric.intent import custody
from fabric.intent.cabling import Nic
from fabric.intent.design import Design
from fabric.intent.inventory import Inventory
from fabric.intent.lock import Lock
from fabric.intent.provider import STAGING


def with_hosts(inventory: Inventory, stored: Lock, releasing: Collection[str] | None = ()) -> Inventory:
    """Return the inventory with the hosts that are in staging, once the tenants `releasing` are pushed. None is all."""
    spec = inventory.staging
    if spec is None:
        return inventory
    known, staged = custody.Custody(inventory, stored), []
    for host, release in known.last_users.items():
        wanted = custody.users(inventory, host)
        if not release.tenants or custody.waiting(inventory, host, release) != wanted:
            continue
        if releasing is None or known.still_connected(host) <= set(releasing):
            staged += _boot_nic(inventory.cabling.hosts.get(host, []), spec.nics)
    return replace(inventory, staged=tuple(sorted(staged, key=lambda nic: nic.host)))


def _boot_nic(nics: list[Nic], roles: tuple[str, ...]) -> list[Nic]:
    wanted = {role.lower() for role in roles}
    return [nic for nic in nics if not wanted or nic.role in wanted][:1]


def is_staging(design: Design, owner: str | None) -> bool:
    """Whether an owner is the provider's staging. Where there is none, a tenant may have its name."""
    return owner == STAGING and (design.written.staging is not None or owner not in design.tenants)


def is_concerned(design: Design, owners: Collection[str]) -> bool:
    """Whether a push for these owners brings a host into staging, takes one out, or ends the quarantine of one."""
    if design.written.staging is None:
        return False
    now = {nic.host for nic in design.written.staged}
    keys = (key for key, _ in design.stored.entries() if key.owner == STAGING and key.kind == "vlan")
    before = {key.name.partition(" ")[0] for key in keys}
    if not now.isdisjoint(design.stored.quarantined.keys() - design.lock.quarantined.keys()):
        return True
    known = custody.Custody(design.written, design.stored)
    # A push that was killed has written a host's VLAN to the lock, and may not yet have taken the host.
    for host in (now ^ before) | set(filter(known.still_connected, now)):
        if not (custody.users(design.written, host) | known.still_connected(host)).isdisjoint(owners):
            return True
    return False
