"""Cutting hosts off at once. Each device goes its own way, and nothing is undone if another fails."""

from collections.abc import Collection
from dataclasses import replace
from itertools import chain

from fabric.collect.parallel import Progress
from fabric.compiler import marks
from fabric.deploy import as_pushed
from fabric.deploy import journal as journals
from fabric.deploy.disconnect import Disconnection
from fabric.deploy.journal import Journal
from fabric.deploy.sanitising import check_hosts
from fabric.deploy.scope import Refusal
from fabric.deploy.sessions import Outcome, Sessions
from fabric.deploy.steps import Stage, public
from fabric.errors import InputError, Problem
from fabric.intent import allocate, custody, identity, salvage
from fabric.intent import lock as lockfile
from fabric.intent.cabling import ARRAY_ROLE, GATEWAY_ROLE
from fabric.intent.design import Design
from fabric.intent.lock import Quarantine, Release
from fabric.model.device import Device
from fabric.verifier import staleness


def impose(design: Design, hosts: Collection[str], reason: str, progress: Progress) -> Outcome:
    """Put hosts into quarantine: write that to the lock, and cut them off on every device that answers."""
    root = design.inventory.root
    check(design, hosts)
    with journals.alone(root):
        work, (lock, is_whole) = Sessions(design.inventory, progress), salvage.newest(root)
        earlier = journals.unfinished(root)
        written = design.written
        owners = chain.from_iterable(custody.users(written, host) for host in hosts)
        journal, begin = journals.new(root), journals.beginning(root, "quarantine", owners, reason, hosts)
        journal.keep_for_undoing("")
        journal.add(begin)
        # From here on no push connects them, and `verify` fails until they are cut off.
        already, cut_off = custody.Custody(written, lock).quarantined, dict(lock.quarantined)
        cabling = as_pushed.with_locked_ports(design, hosts).inventory.cabling
        for host in hosts:
            if reason or host not in already:
                cut_off[host] = Quarantine(begin.by, begin.time, reason, tuple(identity.ports(cabling, host)))
        lock = replace(lock, quarantined=cut_off)
        # A lock that does not open is left for `relock`, which learns of the quarantine from the marks.
        if is_whole:
            lockfile.write(root, lock)
        design = as_pushed.with_locked_ports(allocate.again(written, lock), hosts)
        try:
            outcome = _cut(work, design, hosts, journal, earlier, is_whole)
        finally:
            work.hang_up()
        if outcome.ok:
            journal.end("cut off")
        journals.end_quarantines(root, hosts.__contains__, apart_from=journal.number)
        return outcome


def check(design: Design, hosts: Collection[str]) -> None:
    """Raise InputError for names that are no hosts, or that cannot be put into quarantine."""
    check_hosts(design, hosts)
    inventory = design.written
    roles = GATEWAY_ROLE, ARRAY_ROLE
    gateways: set[str] = set()
    for host in hosts:
        gateways.update(nic.host for nic in inventory.cabling.hosts.get(host, ()) if nic.role in roles)
    if serving := [host for host in hosts if host in gateways or host in inventory.managers]:
        remedy = "change the intent instead, so that the plan shows who loses by it"
        cause = "it is an array, a gateway or a subnet manager"
        raise InputError(*(Problem(host, None, cause, remedy) for host in serving))


def _end_open_commits(work: Sessions, earlier: list[Journal], devices: set[str]) -> None:
    """A commit that a killed process left open would block ours. The read that follows shows where this failed."""

    def clear(name: str) -> None:
        for journal in earlier:
            work.abandon(name, journal)
        if any(name in journal.had("commit") for journal in earlier) and not work.has_pending_commit(name):
            work.save(name)
        work.hang_up(name)

    unsure: set[str] = set()
    for journal in earlier:
        unsure |= journal.had("load") & devices
    for journal in earlier:
        journal.mark("save", 0, sorted(unsure & journal.had("commit")))
    work.attempt(sorted(unsure), clear, "Ending open commits", "ending what was left open")


def _cut(
    work: Sessions, design: Design, hosts: Collection[str], journal: Journal, earlier: list[Journal], is_whole: bool
) -> Outcome:
    cut, stage = Disconnection(design, hosts), Stage()
    _end_open_commits(work, earlier, cut.devices)
    readings = {reading.name: reading for reading in work.connector.collect(work.progress)}
    devices = {name: reading.parse() for name, reading in readings.items()}
    failures = _doubts(design, devices, is_whole)
    live = cut.live_users(devices.values())
    spared = _of_other_tenants(design, live) if failures else set()
    if not failures:
        _note_users(design, live)
    for name in devices:
        if name in cut.devices and name not in spared:
            failures += cut.plan(readings[name], devices[name], stage)
    if objections := list(chain.from_iterable(plane.objections(devices, stage) for plane in cut.planes)):
        return Outcome("refused", objections)
    token = journal.mark("load", 0, stage)
    journal.add(journals.Record(event="commit", time=journals.now(), devices=list(stage), commands=[public(stage)]))

    def change(name: str) -> Device:
        work.prepare(name, stage[name], token)
        device = work.commit(name, stage[name].after)
        work.confirm(name, stage[name].after)
        return device

    done, failed = work.attempt(stage, change, "Cutting off", "being changed")
    journal.mark("kept", 0, done)
    failures += failed.values()
    again = list(chain.from_iterable(plane.watchers(stage) for plane in cut.planes))
    devices |= done | {reading.name: reading.parse() for reading in work.connector.collect(work.progress, again)}
    for finding in cut.left_open(devices.values()):
        failures.append(Refusal(finding.message, finding.remedy, finding.evidence))
    left = dict.fromkeys(done, "cut off")
    if failures:
        return Outcome("stuck", failures, left, list(devices.values()))
    return Outcome("pushed" if stage else "unchanged", [], left, list(devices.values()))


def _doubts(design: Design, devices: dict[str, Device], is_whole: bool) -> list[Refusal]:
    """A checkout that is behind may have old cabling too, and the hosts may be on ports that it does not know."""
    if not is_whole:
        return [Refusal(f"{lockfile.FILE} does not open, and may lack ports of the hosts.", "run `fabctl relock`")]
    stale = staleness.of_stamps(design.stored, marks.carriers(devices.values()))
    return [
        Refusal(f"{finding.message} The cabling may be behind too.", finding.remedy, finding.evidence)
        for finding in stale
    ]


def _of_other_tenants(design: Design, live: dict[tuple[str, str], set[str]]) -> set[str]:
    """The switches where a port has gone to another tenant since this lock. Another host may be on it now."""
    owners = {key.name: key.owner for key in design.stored.held if key.kind == "port"}
    moved = (port for (_, port), users in live.items() if port in owners and owners[port] not in users)
    return {port.partition(" ")[0] for port in moved if not identity.is_guid(port)}


def _note_users(design: Design, live: dict[tuple[str, str], set[str]]) -> None:
    """Parking a host wipes out the only sign that a tenant had it without the lock's knowing."""
    known, released = custody.Custody(design.written, design.stored), dict(design.stored.released)
    for (host, _), users in live.items():
        if not known.still_connected(host):
            last = released.get(host) or known.last_users.get(host)
            tenants = users.union(last.users if last else ())
            released[host] = Release(tuple(sorted(tenants)), (), tuple(identity.ports(design.inventory.cabling, host)))
    if released != design.stored.released:
        lockfile.write(design.inventory.root, replace(design.stored, released=released))


def lifted(design: Design, hosts: Collection[str]) -> Design:
    """Return the design with the hosts out of quarantine. Its push writes that to the lock."""
    check_hosts(design, hosts)
    stored, cut_off = design.stored, design.lock.quarantined
    if free := [host for host in hosts if host not in cut_off]:
        raise InputError(*(Problem(host, None, "it is not in quarantine", "leave it out") for host in free))
    kept = {host: note for host, note in cut_off.items() if host not in hosts}
    return replace(allocate.again(design.written, replace(stored, quarantined=kept)), stored=stored)
