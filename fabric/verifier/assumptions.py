"""All that an inventory declares, or an audit supposes, and that no device was asked to prove."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain

from fabric.findings.grounds import Assumption, Trust, sorted_names
from fabric.intent import custody, schema
from fabric.intent.design import Design
from fabric.intent.inventory import Inventory, Owner
from fabric.verifier.checks import Declared, Judgement


def of(judgement: Judgement, only: Collection[str]) -> list[Assumption]:
    """Lists what a verdict takes on trust. With `only`, it lists what names those tenants or bears on all."""
    found = [Assumption(Trust.MOMENT)]
    if design := judgement.design:
        found += (*_of_owners(judgement, design.inventory), *_of_hosts(design), *_of_settings(design.inventory))
    else:
        found.append(Assumption(Trust.NAMES))
    for checks in judgement.checks:
        found += checks.assumptions()
    if wanted := set(only):
        found = [entry for entry in found if not entry.tenants or wanted & {*entry.tenants, *entry.subjects}]
    order = list(Trust)
    return sorted(dict.fromkeys(found), key=lambda entry: order.index(entry.kind))


def _of_owners(judgement: Judgement, inventory: Inventory) -> Iterator[Assumption]:
    """Tenants that declare the same thing share one entry."""
    found: dict[tuple[Trust, tuple[str, ...]], dict[str, str]] = defaultdict(dict)
    for name, owner in inventory.owners.items():
        for kind, subjects, key in _declarations(judgement, owner):
            found[kind, subjects][name] = f"{owner.document.file}:{owner.document.line(key)}"
    for (kind, subjects), lines in found.items():
        yield Assumption(kind, subjects, tuple(lines), tuple(lines.values()))


def _declarations(judgement: Judgement, owner: Owner) -> Iterator[Declared]:
    if owner.spec.unmanaged:
        yield Trust.UNMANAGED, (), "unmanaged"
    for service in owner.services:
        yield Trust.SERVICE, (service,), "uses" if service in owner.uses else "networks"
    if isinstance(owner.spec, schema.Service) and (accepted := owner.spec.accepted):
        yield Trust.ACCEPTED_RISK, (" ".join(f"{accepted.by}: {accepted.reason}".split()),), "accepted"
    for checks in judgement.checks:
        yield from checks.declarations(owner)


def _of_hosts(design: Design) -> Iterator[Assumption]:
    recorded = [host for host, release in design.stored.released.items() if release.sanitised]
    for kind, hosts in ((Trust.WITHHELD, design.inventory.set_apart), (Trust.SANITISED, recorded)):
        if hosts:
            users = chain.from_iterable(custody.users(design.written, host) for host in hosts)
            yield Assumption(kind, sorted_names(hosts), sorted_names(users))


def _of_settings(inventory: Inventory) -> Iterator[Assumption]:
    yield Assumption(Trust.CABLING)
    devices, document = inventory.devices.values(), inventory.document
    if unchecked := [device.name for device in devices if not device.twin and not device.connection.verify]:
        yield Assumption(Trust.CONNECTION, sorted_names(unchecked))
    if inventory.settings.posture == "enterprise":
        yield Assumption(Trust.POSTURE, declared=(f"{document.file}:{document.line('posture')}",))
