"""Cutting hosts off at once. Each device goes its own way, and nothing is undone if another fails."""

from collections.abc import Collection
from dataclasses import replace

from fabric.deploy import journal as journals
from fabric.deploy import proof, pushed
from fabric.deploy.cutting import Cut
from fabric.deploy.journal import Journal
from fabric.deploy.parallel import Progress
from fabric.deploy.sanitising import check_hosts
from fabric.deploy.scope import Refusal
from fabric.deploy.steps import Stage, public
from fabric.deploy.work import Outcome, Work
from fabric.errors import InputError, Problem
from fabric.files import write_text
from fabric.intent import allocate, custody, identity
from fabric.intent import lock as lockfile
from fabric.intent.cabling import ARRAY_ROLE, GATEWAY_ROLE
from fabric.intent.design import Design
from fabric.intent.lock import Quarantine
from fabric.judge.verdict import judge
from fabric.model.device import Device


def impose(design: Design, hosts: Collection[str], reason: str, progress: Progress) -> Outcome:
    root = design.inventory.root
    _check(design, hosts)
    with journals.alone(root):
        work, lock = Work(design.inventory, progress), lockfile.read(root)
        earlier = journals.unfinished(root)
        written = design.written
        owners = (name for host in hosts for name in custody.users(written, host))
        journal, begin = journals.new(root), journals.beginning(root, "quarantine", owners, reason, hosts)
        write_text(journal.companion, "")
        journal.add(begin)
        # From here on no push connects them, and `verify` fails until they are cut off.
        cut_off = custody.Custody(written, lock).quarantined
        cabling = pushed.with_locked_ports(design, hosts).inventory.cabling
        for host in (host for host in hosts if reason or host not in cut_off):
            cut_off[host] = Quarantine(begin.by, begin.time, reason, tuple(identity.ports(cabling, host)))
        lockfile.write(root, lock := replace(lock, quarantined=cut_off))
        try:
            outcome = _cut(
                work, pushed.with_locked_ports(allocate.again(written, lock), hosts), hosts, journal, earlier
            )
        finally:
            work.hang_up()
        if outcome.ok:
            journal.end("cut off")
        journals.end_quarantines(root, hosts.__contains__, apart_from=journal.number)
        return outcome


def _check(design: Design, hosts: Collection[str]) -> None:
    check_hosts(design, hosts)
    inventory = design.written
    roles = GATEWAY_ROLE, ARRAY_ROLE
    gateways = {x.host for host in hosts for x in inventory.cabling.hosts.get(host, ()) if x.role in roles}
    if serving := [host for host in hosts if host in gateways or host in inventory.managers]:
        remedy = "change the intent instead, so that the plan shows who loses by it"
        raise InputError(*(Problem(x, None, "it is an array, a gateway or a subnet manager", remedy) for x in serving))


def _cut(work: Work, design: Design, hosts: Collection[str], journal: Journal, earlier: list[Journal]) -> Outcome:
    cut, stage = Cut(design, hosts), Stage()

    def clear(name: str) -> None:
        for each in earlier:
            work.abandon(name, each)
        if any(name in each.had("commit") for each in earlier) and not work.drivers[name].has_pending_commit():
            work.save(name)
        work.hang_up(name)

    # A commit that a killed process left open would block ours. The read below shows where that failed.
    unsure = {name for each in earlier for name in each.had("load")} & cut.devices
    for each in earlier:
        each.mark("save", 0, sorted(unsure & each.had("commit")))
    work.attempt(sorted(unsure), clear, "Ending open commits", "ending what was left open")
    readings = {reading.name: reading for reading in work.connector.collect(work.progress)}
    devices = {name: reading.parse() for name, reading in readings.items()}
    failures = [x for name in devices if name in cut.devices for x in cut.plan(readings[name], devices[name], stage)]
    if objections := _objections(design, devices, stage):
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
    # A manager that had nothing to change may have been read before the ports' tables changed.
    again = [name for name in design.inventory.managers if name in cut.devices and name not in stage and stage]
    devices |= done | {x.name: x.parse() for x in work.connector.collect(work.progress, again)}
    failures += (Refusal(x.message, x.remedy, x.evidence) for x in cut.left_open(devices.values()))
    return Outcome(
        "stuck" if failures else "pushed" if stage else "unchanged",
        failures,
        dict.fromkeys(done, "cut off"),
        list(devices.values()),
    )


def _objections(design: Design, devices: dict[str, Device], stage: Stage) -> list[Refusal]:
    """Taking a port's route away can open a path too."""
    if stage.keys().isdisjoint(design.inventory.switches):
        return []
    design, after = pushed.with_parties(design, {}), devices | {name: step.after for name, step in stage.items()}
    return list(proof.in_any_order(design, judge(design, devices.values()), judge(design, after.values()), (), {}))


def lifted(design: Design, hosts: Collection[str]) -> Design:
    """The design that a lift leads to. Its push writes that to the lock."""
    check_hosts(design, hosts)
    stored, cut_off = design.stored, design.lock.quarantined
    if free := [host for host in hosts if host not in cut_off]:
        raise InputError(*(Problem(x, None, "it is not in quarantine", "leave it out") for x in free))
    kept = {host: note for host, note in cut_off.items() if host not in hosts}
    return replace(allocate.again(design.written, replace(stored, quarantined=kept)), stored=stored)
