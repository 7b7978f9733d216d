"""Carrying out a plan: each stage under a commit timer, confirmed only once its read-back has passed."""

import logging
from dataclasses import replace
from datetime import date
from itertools import chain

from fabric.collect import signals
from fabric.collect.parallel import Progress
from fabric.deploy import journal as journals
from fabric.deploy import removal, undo_state
from fabric.deploy.journal import Journal
from fabric.deploy.plan import Plan
from fabric.deploy.scope import Refusal
from fabric.deploy.sessions import Failed, Mismatch, Outcome, Sessions, unusable_passwords
from fabric.deploy.steps import Stage, same
from fabric.deploy.undo import Undo, settle
from fabric.errors import InputError
from fabric.intent import custody
from fabric.intent import lock as lockfile
from fabric.intent.inventory import Inventory
from fabric.intent.lock import Lock
from fabric.model.device import Device
from fabric.model.text import listed
from fabric.platforms.common import passwords
from fabric.verifier.checks import judge

log = logging.getLogger(__name__)


def recover(inventory: Inventory, progress: Progress) -> list[Refusal]:
    """End the commits that a half-done push left open, before a plan that finishes it. Return what stood in the way."""
    if not journals.unfinished_push(inventory.root):
        return []
    with journals.alone(inventory.root):
        return _settle(Sessions(inventory, progress))


def _settle(work: Sessions) -> list[Refusal]:
    try:
        if journal := journals.unfinished_push(work.inventory.root):
            settle(work, journal)
    except Failed as failure:
        return failure.reasons
    return []


def push(plan: Plan, progress: Progress, recheck: bool = True, saved_as: str = "") -> Outcome:
    """Carry out a plan, and undo it if a step fails.

    `recheck` reads every device again first. A device that must change is read again in any case.
    """
    if plan.refusals:
        return Outcome("refused", plan.refusals)
    if found := unusable_passwords(_password_variables(plan)):
        return Outcome("refused", found)
    design, root = plan.design, plan.design.inventory.root
    with journals.alone(root):
        work = Sessions(design.inventory, progress)
        if lockfile.read(root) != design.stored:
            return Outcome("refused", [Refusal(f"{lockfile.FILE} changed since the plan was made.", "plan again")])
        if found := _settle(work) or (_changed(work, plan) if recheck and plan.changed else []):
            return Outcome("refused", found)
        lock, given = plan.locks()
        journal = journals.unfinished_push(root) or journals.new(root)
        idle = not (journal.records or plan.changed)
        if idle and plan.lock_at_end(given, plan.owners, date.today()) == design.stored:
            return Outcome("unchanged", devices=list(plan.devices.values()))
        return _Push(work, plan, journal, given).run(lock, saved_as)


def _password_variables(plan: Plan) -> set[str]:
    variables: set[str] = set()
    for stage in plan.stages:
        for name, step in stage.items():
            if not plan.readings[name].twin:
                variables |= passwords.asked_for(step.commands, step.after.facts)
    return variables


def _changed(work: Sessions, plan: Plan) -> list[Refusal]:
    """The proof rests on every device that was read, and not only on those that change."""

    def check(name: str) -> None:
        if not same(device := work.connector.visit(name).parse(), plan.devices[name]):
            raise Mismatch("its config changed since the plan", device, plan.devices[name])

    names = [name for name, device in plan.devices.items() if not device.gaps]
    return list(work.attempt(names, check, "Reading again", "being read again")[1].values())


class _Push:
    def __init__(self, work: Sessions, plan: Plan, journal: Journal, given: Lock) -> None:
        """`given` is the lock once the hosts count as their new tenants'."""
        self.work, self.plan, self.journal, self.given = work, plan, journal, given
        self.devices = dict(plan.devices)
        self.root, self.lock = plan.design.inventory.root, plan.design.stored

    def _write(self, lock: Lock) -> None:
        if lock != self.lock:
            log.info("Writing %s", lockfile.FILE)
            lockfile.write(self.root, lock)
            self.lock = lock

    def run(self, lock: Lock, saved_as: str) -> Outcome:
        plan, journal = self.plan, self.journal
        first = undo_state.write(journal, plan)
        lifted = plan.planning.marking.lifted
        begin = journals.beginning(self.root, "push", plan.owners, f"lifts {listed(lifted)}" if lifted else "")
        begin.gains, begin.losses, begin.commands, begin.plan = plan.gains, plan.losses, plan.public_commands, saved_as
        begin.removes, begin.serial = sorted(plan.removed), lock.serial
        journal.add(begin)
        try:
            # The lock comes first: an ID that is on a device and not in the lock could be handed out again.
            self._write(lock)
            return self._stages(first)
        except InputError as error:
            # With no room for the journal nothing more is done, not even undoing.
            reasons = [Refusal(f"{problem.file}: {problem.cause}.", problem.remedy) for problem in error.problems]
            return Outcome("stuck", reasons, journal.standing())
        finally:
            self.work.hang_up()

    def _stages(self, first: int) -> Outcome:
        plan, work, lock = self.plan, self.work, self.given
        try:
            for number, steps in enumerate(plan.stages):
                if steps:
                    self._stage(number, first + number, steps)
            # What these say belongs to the closing verdict, and decides nothing here.
            for reading in work.connector.collect(work.progress, plan.affected):
                self.devices[reading.name] = reading.parse()
        except Failed as failure:
            return self._undo(first, failure.reasons)
        except KeyboardInterrupt:
            return self._undo(first, [Refusal("The push was interrupted.", "push again")])
        remains = removal.remains(plan, self.devices, plan.readings | work.readings)
        # What may still be on a device stays its owner's.
        lock = custody.after_removal(lock, plan.removed - remains.keys())
        self._write(plan.lock_at_end(lock, plan.owners - remains.keys(), date.today()))
        found = list(chain.from_iterable(remains.values()))
        self.journal.end("pushed", (refusal.cause for refusal in found))
        journals.end_quarantines(self.root, lambda host: host not in plan.design.lock.quarantined)
        return Outcome("pushed" if plan.changed else "unchanged", devices=list(self.devices.values()), remains=found)

    def _undo(self, first: int, reasons: list[Refusal]) -> Outcome:
        undo = Undo(self.work, self.journal, dict(enumerate(self.plan.stages, first)), patient=False)
        if not first:
            return undo.whole(self.plan.design.stored, reasons)
        # Only `rollback` undoes an earlier attempt, as it checks what has happened since.
        stuck = undo.stages()
        self._write(replace(self.lock, quarantined=self.plan.design.stored.quarantined))
        return Outcome("stuck", [*reasons, *stuck], self.journal.standing(), remains=undo.lost)

    def _stage(self, number: int, counted_on: int, steps: Stage) -> None:
        work, journal, label = self.work, self.journal, f"Stage {number + 1}"

        def look(name: str) -> Device:
            return work.connector.visit(name).parse()

        with signals.interruptible():
            token = journal.mark("load", counted_on, steps)
            work.each(steps, lambda device: work.prepare(device, steps[device], token), f"{label}, loading", "loading")
            signals.check()
            if number:
                self._write(self.given)
            journal.mark("commit", counted_on, steps)
            self.devices |= work.each(
                steps, lambda device: work.commit(device, steps[device].after), f"{label}, committing", "committing"
            )
            # These see the same ports as the devices that changed, and must see them as they are now.
            self.devices |= work.each(self.plan.watchers(number), look, f"{label}, reading", "reading")
            log.info("%s: verifying the read-back", label)
            if objections := self.plan.objections(number, judge(self.plan.design, self.devices.values())):
                raise Failed(objections)
        journal.mark("confirm", counted_on, steps)
        work.each(steps, lambda device: work.confirm(device, steps[device].after), f"{label}, confirming", "confirming")
        journal.mark("kept", counted_on, steps)
        work.hang_up()
