"""Going back through a journal's stages, in the process that failed or in a later one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from fabric import platforms
from fabric.collect.parallel import Progress
from fabric.collect.snapshot import masked_config
from fabric.collect.trace import public_start
from fabric.deploy import journal as journals
from fabric.deploy import undo_state
from fabric.deploy.journal import Journal
from fabric.deploy.remarking import Remarking
from fabric.deploy.scope import Refusal
from fabric.deploy.sessions import Mismatch, Outcome, Sessions, unusable_passwords
from fabric.deploy.steps import Stage, Step, is_between, same
from fabric.errors import InputError, Problem
from fabric.intent import custody
from fabric.intent import lock as lockfile
from fabric.intent.custody import Custody
from fabric.intent.endpoints import Endpoint
from fabric.intent.inventory import Inventory
from fabric.intent.lock import Lock
from fabric.model.device import Device
from fabric.model.text import listed
from fabric.platforms.common import passwords, secrets
from fabric.platforms.common.stepwise import Stepwise

_INSTEAD = "finish with `fabctl push`, which plans from what the devices hold; to go back, restore the files first"


def settle(work: Sessions, journal: Journal) -> None:
    """Leave no device with a timer that runs, or with a start-up config that could bring back what is gone."""
    marks = journal.marks()
    unsure = {name: None for (_, name), mark in marks.items() if mark not in ("kept", "undone")}
    names = [name for name in unsure if name in work.inventory.devices and name not in work.inventory.out_of_service]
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
    """Undo the push that is half done, from its journal. Raises InputError if there is none."""
    with journals.alone(inventory.root):
        if not (journal := journals.unfinished_push(inventory.root)):
            remedy = "to take back a push that has ended, restore the files from git and push again"
            raise InputError(Problem("rollback", None, "no push from this folder is half done", remedy))
        work, kept = Sessions(inventory, progress), undo_state.read(journal)
        if found := list(_objections(work, journal, kept)):
            return Outcome("refused", found)
        journal.add(journals.beginning(inventory.root, "rollback"))
        return Undo(work, journal, dict(enumerate(kept.stages)), patient=True).whole(kept.lock, [])


def _objections(work: Sessions, journal: Journal, kept: undo_state.UndoState) -> Iterator[Refusal]:
    """The way back was proved as the way there, and for the devices as they were then."""
    inventory, touched = work.inventory, journal.had("commit")
    now, then = (Custody(inventory, lock).quarantined for lock in (lockfile.read(inventory.root), kept.lock))
    hosts = now.keys() - then.keys()
    for later in journals.history(inventory.root, after=journal.number):
        if later.first.action == "quarantine":
            hosts.update(later.first.hosts)
    if hosts:
        yield Refusal(f"{listed(hosts)} went into quarantine since, and the old configs might connect it.", _INSTEAD)
        return
    if away := touched & inventory.out_of_service:
        yield Refusal(f"{listed(away)} is out of service, and the push has written to it.", _INSTEAD)
        return
    if unusable := unusable_passwords(_removed_passwords(inventory, kept, touched)):
        yield from unusable
        return
    # One that takes a command at a time may have stopped in any state. One that cannot be read is met later.
    names = [
        name for name, device in inventory.devices.items() if touched and not (name in touched and _stepwise(device))
    ]
    devices = (reading.parse() for reading in work.connector.collect(work.progress, names))
    if changed := [device.name for device in devices if not device.gaps and not kept.explains(device)]:
        yield Refusal(f"{listed(changed)} changed since the push was planned.", _INSTEAD)


def _removed_passwords(inventory: Inventory, kept: undo_state.UndoState, touched: set[str]) -> set[str]:
    """Return the variables of the BGP sessions that the push took from real devices, and that must come back."""
    variables: set[str] = set()
    for stage in kept.stages:
        for name, step in stage.items():
            if name in touched and name in inventory.devices and not inventory.devices[name].twin:
                variables |= passwords.variables_of(step.before.facts.keys() - step.after.facts.keys())
    return variables


def _stepwise(device: Endpoint) -> Stepwise | None:
    """Return the platform of a real device that takes one command at a time, with no transaction."""
    platform = platforms.any_kind(device.platform)
    return platform if isinstance(platform, Stepwise) and not device.twin else None


class Undo:
    """Takes the stages of a push back, the last first. If `patient`, it waits for commit timers to run out."""

    def __init__(self, work: Sessions, journal: Journal, stages: dict[int, Stage], patient: bool) -> None:
        self._work, self._journal, self._stages, self._patient = work, journal, stages, patient
        # The lines that could not be brought back.
        self.lost: list[Refusal] = []

    def stages(self) -> list[Refusal]:
        """Restore the devices, and return the failures that stopped it.

        What was given goes first. Until all of it is gone, nothing that was taken comes back.
        """
        work, journal = self._work, self._journal
        for number in sorted(self._stages, reverse=True):
            open_steps = (step for step, mark in journal.marks().items() if mark != "undone")
            names = [name for stage, name in open_steps if stage == number and name in work.inventory.devices]
            sent = journal.had("commit", stage=number)
            token = journal.mark("undo", number, (name for name in names if name in sent))
            try:
                task = partial(self._restore, number, token, sent)
                done, failures = work.attempt(names, task, f"Stage {number % 2 + 1}, undoing", "undoing")
            finally:
                work.hang_up()
            journal.mark("undone", number, done)
            if stuck := [failure for name, failure in failures.items() if name in sent]:
                return stuck
        return []

    def whole(self, old: Lock, reasons: list[Refusal]) -> Outcome:
        """Undo the stages and then the lock, which was `old`, and end the journal."""
        journal, inventory = self._journal, self._work.inventory
        if stuck := self.stages():
            return Outcome("stuck", [*reasons, *stuck], journal.standing())
        now = lockfile.read(inventory.root)
        gave = any(journal.had("commit", stage=number) for number in self._stages if number % 2)
        before, since = Custody(inventory, old), Custody(inventory, now)
        handed = custody.handed_over(before, since) if gave else {}
        later = {host: entry for host, entry in since.quarantined.items() if host not in before.quarantined}
        released, cut_off = old.released | handed, old.quarantined | later
        lock = replace(now, tombstones=old.tombstones | now.tombstones, released=released, quarantined=cut_off)
        # The switches are as they were, stamps and all.
        lock = replace(lock, written=old.written, parts=old.parts, owed=old.owed)
        remarking = Remarking(inventory, lock.adopt(old, journal.owners), handed, now.serial)
        if remarking.lock != now:
            lockfile.write(inventory.root, remarking.lock)
        undone = self._patient or journal.had("commit")
        outcome = Outcome("undone" if undone else "refused", reasons, remains=self.lost, handed_over=list(handed))
        journal.end(outcome.status, (reason.cause for reason in reasons))
        outcome.remains.extend(remarking.write(self._work))
        return outcome

    def _restore(self, number: int, token: str, sent: set[str], name: str) -> None:
        work, step = self._work, self._stages[number][name]
        stepwise = _stepwise(work.inventory.devices[name])
        # With no timer running, napalm would roll back to the start-up config, which may lack what was running.
        if work.drivers.get(name) and not stepwise:
            with suppress(Exception):
                if work.has_pending_commit(name) and name in sent:
                    work.rollback(name)
        if name not in sent:
            work.abandon(name, self._journal)
            return
        work.clear(name, self._journal, self._patient)
        # Saving takes others' unsaved changes along, so it is done only where ours may have been saved.
        saved = name in self._journal.had("confirm", "save")
        if not same(device := work.read(name), step.before):
            commands = self._commands(step, device)
            work.load(name, commands, step.before, token, partial(_for_the_trace, commands, step))
            work.commit(name, step.before, live=False)
            if saved or not stepwise:
                work.confirm(name, step.before)
        elif saved:
            work.save(name)

    def _commands(self, step: Step, device: Device) -> list[str]:
        """A device with no transaction may have stopped anywhere, so its commands start from what it holds."""
        platform, capture = platforms.any_kind(device.platform or ""), self._work.readings[device.name].capture
        running = capture.config if capture else ""
        before, after = step.config_before, step.config_after
        if secrets.REMOVED in before:
            # An older journal has less masked, and all three must be masked alike.
            running, before, after = map(platform.scrub, (running, before, after))
            running, before, after = map(passwords.with_placeholders, (running, before, after))
        if stepwise := _stepwise(self._work.inventory.devices[device.name]):
            commands = stepwise.undo(running, before, step.commands)
        elif same(device, step.after):
            commands = platform.restore(after, before)
        elif is_between(device, step):
            commands = platform.restore(running, before)
        else:
            raise Mismatch("someone else has changed it since", device, step.after)
        commands, lost = secrets.restorable(commands)
        if lost:
            cause = f"The journal keeps no secrets, so {device.name} lacks `{'`, `'.join(lost)}`."
            self.lost.append(Refusal(cause, "enter these lines by hand"))
        return commands


def _for_the_trace(commands: list[str], step: Step) -> list[str]:
    """Mask commands that undo a step. They may bring back any line of the old config, in another spelling."""
    masked = masked_config(step.before.platform or "", step.config_before)
    return [public_start(command) for command in secrets.in_commands(commands, step.config_before, masked)]
