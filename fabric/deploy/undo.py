"""Going back through a journal's stages, in the process that failed or in a later one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from fabric import platforms
from fabric.deploy import journal as journals
from fabric.deploy import undoing
from fabric.deploy.journal import Journal
from fabric.deploy.parallel import Progress
from fabric.deploy.scope import Refusal
from fabric.deploy.steps import Stage, Step, fingerprint, same
from fabric.deploy.work import Mismatch, Outcome, Work
from fabric.errors import InputError, Problem
from fabric.intent import lock as lockfile
from fabric.intent.inventory import Inventory
from fabric.model.device import Device
from fabric.model.text import listed
from fabric.platforms.piecemeal import Piecemeal
from fabric.platforms.secrets import REMOVED

_INSTEAD = "finish with `fabctl push`, which plans from what the devices hold; to go back, restore the files first"


def settle(work: Work, journal: Journal) -> None:
    """Leave no device with a timer that runs, or with a start-up config that could bring back what is gone."""
    marks = journal.marks()
    unsure = {name: None for (_, name), mark in marks.items() if mark not in ("kept", "undone")}
    names = [name for name in unsure if name in work.inventory.devices]
    changed = {name for (_, name), mark in marks.items() if mark in ("commit", "confirm", "undo")}

    def task(name: str) -> None:
        work.clear(name, journal, patient=True)
        if name in changed:
            work.save(name)

    journal.mark("save", 0, (name for name in names if name in changed))
    try:
        work.each(names, task, "Ending open commits", "ending what was left open")
    finally:
        work.hang_up()


def rollback(inventory: Inventory, progress: Progress) -> Outcome:
    with journals.alone(inventory.root):
        if not (journal := journals.unfinished_push(inventory.root)):
            remedy = "to take back a push that has ended, restore the files from git and push again"
            raise InputError(Problem("rollback", None, "no push from this folder is half done", remedy))
        work, kept = Work(inventory, progress), undoing.read(journal)
        if found := list(_objections(work, journal, kept)):
            return Outcome("refused", found)
        journal.add(journals.beginning(inventory.root, "rollback"))
        return Undo(work, journal, kept.stages, patient=True).run([])


def _objections(work: Work, journal: Journal, kept: undoing.Undoing) -> Iterator[Refusal]:
    """The way back was proved as the way there, and for the other devices as they were then."""
    if hosts := lockfile.read(work.inventory.root).quarantined.keys() - kept.lock.quarantined.keys():
        yield Refusal(f"{listed(hosts)} went into quarantine since, and the old configs might connect it.", _INSTEAD)
        return
    touched = journal.had("commit")
    others = [name for name in work.inventory.devices if touched and name not in touched]
    found = {x.name: fingerprint(x.parse()) for x in work.connector.collect(work.progress, others)}
    if changed := [x for x, now in found.items() if now and kept.fingerprints.get(x) not in (now, "")]:
        yield Refusal(f"{listed(changed)} changed since the push was planned.", _INSTEAD)


class Undo:
    def __init__(self, work: Work, journal: Journal, stages: list[Stage], patient: bool) -> None:
        self._work, self._journal, self._stages, self._patient = work, journal, stages, patient
        self._lost: list[Refusal] = []

    def run(self, reasons: list[Refusal]) -> Outcome:
        """What was given goes first. Until all of it is gone, nothing that was taken comes back."""
        work, journal = self._work, self._journal
        for number in reversed(range(len(self._stages))):
            marks = {name: x for (stage, name), x in journal.marks().items() if stage == number and x != "undone"}
            names = [name for name in marks if name in work.inventory.devices]
            sent = journal.had("commit", stage=number)
            token = journal.mark("undo", number, (name for name in names if name in sent))
            try:
                task = partial(self._restore, number, token, sent)
                done, failures = work.attempt(names, task, f"Stage {number % 2 + 1}, undoing", "undoing")
            finally:
                work.hang_up()
            journal.mark("undone", number, done)
            if stuck := [failure for name, failure in failures.items() if name in sent]:
                return Outcome("stuck", [*reasons, *stuck], journal.standing())
        self._restore_lock()
        outcome = Outcome(
            "undone" if self._patient or journal.had("commit") else "refused", reasons, remains=self._lost
        )
        journal.end(outcome.status, (reason.cause for reason in reasons))
        return outcome

    def _restore_lock(self) -> None:
        root, kept = self._work.inventory.root, undoing.read(self._journal)
        now = lockfile.read(root)
        released = {host: release for host, release in now.released.items() if host not in kept.hosts}
        released |= {host: kept.lock.released[host] for host in kept.hosts if host in kept.lock.released}
        lock = replace(now, tombstones=kept.lock.tombstones | now.tombstones, released=released)
        lock = replace(lock, quarantined=kept.lock.quarantined | now.quarantined)
        if (lock := lock.adopt(kept.lock, self._journal.owners)) != now:
            lockfile.write(root, lock)

    def _restore(self, number: int, token: str, sent: set[str], name: str) -> None:
        work, step = self._work, self._stages[number][name]
        # With no timer running, napalm would roll back to the start-up config, which may lack what was running.
        if (driver := work.drivers.get(name)) and not self._piecemeal(name):
            with suppress(Exception):
                if driver.has_pending_commit() and name in sent:
                    driver.rollback()
        if name not in sent:
            work.abandon(name, self._journal)
            return
        work.clear(name, self._journal, self._patient)
        # Saving takes others' unsaved changes along, so it is done only where ours may have been saved.
        saved = name in self._journal.had("confirm", "save")
        if not same(device := work.read(name), step.before):
            work.load(name, self._commands(step, device), token)
            work.commit(name, step.before, live=False)
            if saved or not self._piecemeal(name):
                work.confirm(name, step.before)
        elif saved:
            work.save(name)

    def _piecemeal(self, name: str) -> Piecemeal | None:
        device = self._work.inventory.devices[name]
        platform = platforms.any_kind(device.platform)
        return platform if isinstance(platform, Piecemeal) and not device.twin else None

    def _commands(self, step: Step, device: Device) -> list[str]:
        """A device with no transaction may have stopped anywhere, so its commands start from what it holds."""
        platform, capture = platforms.any_kind(device.platform or ""), self._work.readings[device.name].capture
        running = capture.config if capture else ""
        running = platform.scrub(running) if REMOVED in step.config_before else running
        if piecemeal := self._piecemeal(device.name):
            commands = piecemeal.undo(running, step.config_before, step.commands)
        elif same(device, step.after):
            commands = platform.restore(step.config_after, step.config_before)
        elif _is_between(device, step):
            commands = platform.restore(running, step.config_before)
        else:
            raise Mismatch("someone else has changed it since", device, step.after)
        if lost := [line.strip() for line in commands if REMOVED in line]:
            cause = f"The journal keeps no secrets, so {device.name} lacks `{'`, `'.join(lost)}`."
            self._lost.append(Refusal(cause, "enter these lines by hand"))
        return [line for line in commands if REMOVED not in line]


def _is_between(device: Device, step: Step) -> bool:
    old, new, now = step.before.facts.keys(), step.after.facts.keys(), device.facts.keys()
    # A server's GPU passes through layouts that neither state has.
    return not device.gaps and (device.kind == "server" or old & new <= now <= old | new)
