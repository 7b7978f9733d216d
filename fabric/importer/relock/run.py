"""`fabctl relock`: read the devices, and write a lock that agrees with them. No device is written to."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import count
from pathlib import Path

from fabric.collect.connect import Connector
from fabric.collect.parallel import Progress
from fabric.deploy import journal
from fabric.deploy.scope import Refusal
from fabric.errors import InputError, Problem
from fabric.files import decode_verbatim, read_bytes, write_atomically
from fabric.findings.finding import quote
from fabric.importer.relock import addresses, ethernet, holds, partitions, servers, uncabled
from fabric.importer.relock.entries import Clash, Entries
from fabric.importer.relock.survey import RelockSurvey
from fabric.intent import allocate, inventory, salvage, staging
from fabric.intent import lock as lockfile
from fabric.intent.allocation import Allocation
from fabric.intent.inventory import Inventory
from fabric.intent.location import STATE
from fabric.intent.lock import Key, Lock
from fabric.model.device import Device
from fabric.model.text import listed
from fabric.planes.ethernet.intent import EthernetIntent
from fabric.planes.ethernet.intent.layout import Layout


@dataclass(frozen=True, slots=True)
class Mended:
    """A lock that agrees with the devices, and what is not certain in it."""

    lock: Lock
    old: list[salvage.Salvaged]
    # Whether the old lock knew of every push that the switches show.
    was_complete: bool
    guessed: list[Key]
    clashes: list[Clash]
    # The tenants that are live and have no file, with their hosts.
    strangers: dict[str, set[str]]
    unmatched_marks: list[str]
    unread: set[str]
    # Why the lock must not be written.
    refusals: list[Refusal]


@dataclass(frozen=True, slots=True)
class RelockOutcome:
    """How a relock ended. With `refusals` nothing was written. `copy` is where the replaced lock is kept."""

    refusals: list[Refusal] = field(default_factory=list)
    mended: Mended | None = None
    written: bool = False
    copy: Path | None = None


def relock(root: Path, progress: Progress) -> RelockOutcome:
    """Read the devices, and rewrite the lock. Raises InputError for a mistake in the intent, but none in the lock."""
    problems: list[Problem] = []
    read, layouts = _intent(inventory.read(root, problems), problems)
    with journal.alone(root):
        path = root / lockfile.FILE
        content = read_bytes(path) if path.exists() else None
        old = [] if content is None else salvage.read(content.decode("utf-8-sig", errors="replace"))
        devices = [reading.parse() for reading in Connector(read).collect(progress)]
        if unread := [device for device in devices if device.gaps and device.name not in read.out_of_service]:
            return RelockOutcome([_unreadable(read, device) for device in unread])
        if refusals := list(_refusals(RelockSurvey(read, layouts, devices, old), old)):
            return RelockOutcome(refusals)
        mended = mend(read, layouts, devices, old)
        # Only the lock says which hosts are in staging, and each of those has a network.
        if (with_staged := staging.with_hosts(read, mended.lock)).staged:
            mended = mend(*_intent(with_staged, []), devices, old)
        if mended.refusals:
            return RelockOutcome(mended.refusals)
        if old == [salvage.Salvaged(mended.lock, whole=True)]:
            return RelockOutcome(mended=mended)
        copy = None if content is None else _keep(root, content)
        lockfile.write(root, mended.lock)
        return RelockOutcome(mended=mended, written=True, copy=copy)


def _refusals(survey: RelockSurvey, old: list[salvage.Salvaged]) -> Iterator[Refusal]:
    # From any other lock a push that is half done could be neither finished nor undone, so that is mended first.
    if len(old) == 1 and survey.current and journal.unfinished_push(survey.inventory.root):
        remedy = "finish it with the same `fabctl push`, or undo it with `fabctl rollback`"
        yield Refusal("A push from this folder is half done.", remedy)
    if not survey.complete:
        yield from uncabled.refusals(survey)


def _undecided(survey: RelockSurvey) -> Iterator[Refusal]:
    for (owner, port, tag), names in survey.undecided.items():
        cause = (
            f"The tag {tag} on {port} may be of {listed(names)}, which are gateways of {owner} with the same routes."
        )
        yield Refusal(
            cause, f"write `vlan: {tag}` under the right one in {survey.inventory.owners[owner].document.file}"
        )


def _reservations(survey: RelockSurvey, lock: Lock, guessed: list[Key]) -> Iterator[Refusal]:
    """A guess would go into the DHCP server's reservations, and so move a host. One push alone leaves no gaps."""
    if lock.serial < 2:
        return
    doubtful = {(key.owner, *key.name.split(" ")[:2]) for key in guessed if key.kind == "address"}
    for name, layouts in survey.layouts.items():
        for layout in layouts.values():
            reserved = (nic.label for nic in layout.nics if any(cable.mac for cable in nic.cables))
            labels = [label for label in reserved if (name, layout.name, label) in doubtful]
            if labels and layout.dhcp_servers:
                cause = f"No device shows the addresses that DHCP gives {listed(labels)} in {layout.name} of {name}."
                file = survey.inventory.owners[name].document.file
                remedy = f"restore the lock from git, or copy the server's reservations to `addresses` in {file}"
                yield Refusal(cause, remedy)


def _intent(read: Inventory, problems: list[Problem]) -> tuple[Inventory, dict[str, list[Layout]]]:
    allocation = Allocation(read, Lock(), problems)
    allocation.check()
    if problems:
        raise InputError(*problems)
    return allocation.inventory, allocation.intents.of(EthernetIntent).layouts


def _unreadable(read: Inventory, device: Device) -> Refusal:
    remedy = "mend the cause and try again"
    if device.name in read.switches:
        remedy += "; if that takes long, give it `out_of_service: true` in fabric.yaml"
    cause = f"{device.name} may hold IDs and hosts, and {device.gaps[0].cause}."
    return Refusal(cause, remedy, quote(gap.source for gap in device.gaps))


def _keep(root: Path, content: bytes) -> Path:
    paths = (root / STATE / "locks" / f"{number:06}.lock" for number in count(1))
    path = next(path for path in paths if not path.exists())
    write_atomically(path, decode_verbatim(content))
    return path


def mend(
    read: Inventory, layouts: dict[str, list[Layout]], devices: list[Device], old: list[salvage.Salvaged]
) -> Mended:
    """Work out the lock that agrees with these devices. This reads and writes nothing."""
    survey = RelockSurvey(read, layouts, devices, old)
    _presume_unread_ports(survey)
    on_switches = ethernet.read(survey)
    partitions.read(survey)
    servers.read(survey)
    addresses.read(survey, on_switches)
    kept_back = holds.Holds(survey)
    entries = Entries(survey, kept_back, date.today())
    lock = replace(entries.lock, written=holds.stamps(survey), owed=_owed(survey, entries.lock))
    lock = replace(lock, parts=_parts(survey, lock))
    # What is written must open, whatever the devices hold.
    lock = lockfile.parse(lockfile.text_of(lock))
    allocate.again(read, lock)
    guessed = sorted(entries.guessed & lock.held.keys())
    refusals = [*_undecided(survey), *_reservations(survey, lock, guessed)]
    doubts = entries.clashes, _strangers(survey), kept_back.unmatched, survey.unread
    return Mended(lock, old, survey.complete, guessed, *doubts, refusals)


def _presume_unread_ports(survey: RelockSurvey) -> None:
    """A switch that is out of service may still forward, so its hosts count as live where the old lock has them."""
    for lock in survey.current or survey.locks:
        for key in lock.held:
            if key.kind == "port" and key.name in survey.host_of and key.name.split(" ")[0] in survey.unread:
                release = lock.released.get(survey.host_of[key.name])
                if not (release and release.parked):
                    survey.see_port(key.owner, key.name, guessed=not survey.complete)


def _owed(survey: RelockSurvey, lock: Lock) -> dict[str, tuple[str, ...]]:
    """With no lock to say otherwise, a switch that was not read may have missed a push of any of its tenants."""
    owed: dict[str, set[str]] = defaultdict(set)
    for old in survey.locks:
        for switch, owners in old.owed.items():
            owed[switch].update(owners)
    if not survey.complete:
        for key in lock.held:
            if key.kind in ("port", "vlan", "tag"):
                for switch in survey.unread.intersection(key.name.split(" ")):
                    owed[switch].add(key.owner)
    return {switch: tuple(sorted(owners)) for switch, owners in owed.items()}


def _parts(survey: RelockSurvey, lock: Lock) -> dict[str, dict[str, str]]:
    """A digest stands in for a read-back, so it stays only if its lock was in step and its owner is unchanged."""
    if len(survey.locks) != 1 or not survey.current:
        return {}
    old = survey.current[0]
    changed = {key.owner for key, _ in old.held.items() ^ lock.held.items()}
    found = {}
    for switch, parts in old.parts.items():
        kept = {owner: digest for owner, digest in parts.items() if owner not in changed}
        if kept and old.written.get(switch) == lock.written.get(switch):
            found[switch] = kept
    return found


def _strangers(survey: RelockSurvey) -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for host, users in survey.users.items():
        for name in users - survey.inventory.owners.keys():
            found[name].add(host)
    return dict(found)
