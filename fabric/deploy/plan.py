"""A plan: the commands of both stages for each device, tried on the twin and proved before any is sent."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import chain

from fabric.collect.connect import out_of_service
from fabric.collect.parsing import OpenCache, parse_all
from fabric.collect.snapshot import Reading
from fabric.compiler import marks
from fabric.compiler.claims import FABRIC
from fabric.deploy import effects, journal, proof, sanitising, steps, used_ids
from fabric.deploy.mended import MendedFaults
from fabric.deploy.planning import Planner, Planning
from fabric.deploy.scope import Refusal, Scope
from fabric.deploy.steps import Stage, Step
from fabric.findings.finding import quote
from fabric.intent import allocate, custody, staging
from fabric.intent.design import Design
from fabric.intent.lock import Entry, Lock
from fabric.intent.provider import STAGING
from fabric.model.device import Device
from fabric.model.text import listed
from fabric.verifier.checks import Judgement, judge

log = logging.getLogger(__name__)

STAGES = ("take away", "give")


@dataclass(frozen=True)
class Plan:
    """A proved change: the steps of both stages and what they lead to, or the `refusals` that forbid it."""

    design: Design = field(repr=False)
    # Whose config may change. The empty name stands for the ports of no tenant.
    owners: set[str]
    devices: dict[str, Device] = field(repr=False)
    readings: dict[str, Reading] = field(repr=False)
    planning: Planning = field(repr=False)
    refusals: list[Refusal]
    stages: tuple[Stage, Stage] = field(default_factory=lambda: ({}, {}))
    given: set[str] = field(default_factory=set)
    gains: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)

    @property
    def before(self) -> Judgement:
        """Who reaches whom before the push."""
        return self.planning.before

    @property
    def changed(self) -> list[str]:
        """The devices that get a command in either stage."""
        return [name for name in self.devices if any(name in stage for stage in self.stages)]

    @property
    def removed(self) -> set[str]:
        """The owners whose file is gone, and which this plan removes."""
        return self.owners & self.design.departed

    @property
    def withheld(self) -> list[str]:
        """The hosts that the owners ask for, and do not get until they are sanitised."""
        written = self.design.written
        return [host for host in self.design.unsanitised if not self.owners.isdisjoint(custody.users(written, host))]

    @cached_property
    def public_commands(self) -> list[dict[str, list[str]]]:
        """The commands for each stage and device, with no secrets."""
        return [steps.public(stage) for stage in self.stages]

    def objections(self, stage: int, state: Judgement) -> list[Refusal]:
        """Return the reasons why the state after a stage is not acceptable."""
        last = stage == 1 or not self.stages[1]
        given = self.given if last else set()
        # Between the stages, an owner that is being rebuilt may lack what it is about to get.
        exempt = set() if last else self.owners
        found = [*proof.opened(self.before, state, given), *proof.cut_off(self.before, state, exempt, given)]
        return found if last else [*found, *proof.left_open(state, self.given)]

    @property
    def affected(self) -> list[str]:
        """The devices that get no command, and that show something new after the push."""
        changed = set(self.changed)
        return list(chain.from_iterable(planner.affected(changed) for planner in self.planning.planners))

    def watchers(self, stage: int) -> list[str]:
        """Return the devices that a stage leaves alone, and whose live state follows those that it changes."""
        return list(chain.from_iterable(planner.watchers(self.stages[stage]) for planner in self.planning.planners))

    @property
    def owed(self) -> dict[str, set[str]]:
        """For each device that is out of service, the owners whose push it misses."""
        found: dict[str, set[str]] = {}
        for planner in self.planning.planners:
            found.update(planner.owed())
        return found

    def kept(self, devices: list[Device]) -> Iterator[Refusal]:
        """Yield the data that the push cut off and did not delete, by the devices as they were read after it."""
        for planner in self.planning.planners:
            yield from planner.kept(planner.plane.devices(devices))

    def locks(self) -> tuple[Lock, Lock]:
        """Return the lock while the push runs: before hosts are given to their new tenants, and after."""
        changing = [self.devices[name] for name in self.changed]
        taking, given = self.planning.marking.locks([device.name for device in marks.carriers(changing)])
        for planner in self.planning.planners:
            own = [device.name for device in planner.plane.devices(changing)]
            taking, given = planner.lock_at_start(taking, own), planner.lock_at_start(given, own)
        return taking, given

    def lock_at_end(self, lock: Lock, cleared: Collection[str], today: date) -> Lock:
        """Return the lock after the push. What the `cleared` owners gave up is free, unless a device may hold it."""
        held_back: dict[Entry, None] = {}
        for planner in self.planning.planners:
            held_back |= dict.fromkeys(planner.held_back(lock))
            lock = planner.lock_at_end(lock)
        free = replace(lock, retiring=tuple(entry for entry in lock.retiring if entry not in held_back))
        lock = free.release(cleared, today)
        return replace(lock, retiring=(*lock.retiring, *held_back))


def make(
    design: Design,
    readings: list[Reading],
    names: Collection[str] | None,
    remove: bool = False,
    open_cache: OpenCache | None = None,
) -> Plan:
    """Plan the change for the named owners, or with None for all, from the devices as they were read."""
    # A snapshot may have more.
    by_name = {reading.name: reading for reading in readings if reading.name in design.inventory.devices}
    for name in design.inventory.out_of_service & by_name.keys():
        by_name[name] = out_of_service(design.inventory.switches[name])
    devices = dict(zip(by_name, parse_all(by_name.values(), open_cache), strict=True))
    design, names = _with_staging(design, names)
    scope = Scope(used_ids.avoiding(design, devices.values()), names)
    planning = Planning(scope, devices)
    plan = Plan(scope.design, scope.owners, devices, by_name, planning, _first_refusals(planning, remove))
    _plan_devices(plan)
    after = _prove(plan)
    if not plan.refusals:
        mended = MendedFaults(plan.before, after)
        plan.gains.extend(effects.gains(planning, mended))
        plan.losses.extend(effects.losses(planning, mended))
        for host, stray in planning.strays.items():
            plan.losses.append(f"{listed(stray.tenants)}: {host}, which the lock does not give it")
    return plan


def _with_staging(design: Design, names: Collection[str] | None) -> tuple[Design, Collection[str] | None]:
    """A push that releases a host puts it into staging, and one that gives it to a tenant takes it out."""
    written = staging.with_hosts(design.written, design.stored, names)
    if written.staged != design.written.staged:
        lock = replace(design.stored, quarantined=design.lock.quarantined)
        design = replace(allocate.again(written, lock), stored=design.stored)
    if names is not None and staging.is_concerned(design, names):
        names = {*names, STAGING}
    return design, names


def _first_refusals(planning: Planning, remove: bool) -> list[Refusal]:
    """What forbids the push before any device is planned. All else may follow from a lock that is behind."""
    scope = planning.scope
    if behind := list(planning.marking.refusals(marks.carriers(planning.devices.values()))):
        return behind
    if found := [*scope.refusals(remove), *_half_done(scope)]:
        return found
    found += sanitising.refusals(scope.design, scope.owners)
    for planner in planning.planners:
        found += planner.refusals()
    return found


def _half_done(scope: Scope) -> Iterator[Refusal]:
    """A host may be in neither tenant, or in one on some planes only, so nothing else goes first."""
    design = scope.design
    if begun := journal.unfinished_push(design.inventory.root):
        names = begun.owners & (design.tenants.keys() | design.departed)
        if not names <= scope.owners:
            flags = "--all" if FABRIC in begun.owners else " ".join(f"--tenant {name}" for name in sorted(names))
            cause = f"A push for {listed(names)} is half done."
            yield Refusal(cause, f"finish it with `fabctl push {flags}`, or undo it with `fabctl rollback`")


def _plan_devices(plan: Plan) -> None:
    """Add each device's steps to the plan, or the reasons why it cannot have them."""
    planners = plan.planning.planners
    if plan.refusals:
        return
    for name, device in plan.devices.items():
        plan.refusals.extend(_plan_device(plan, planners.for_kind(device.kind), plan.readings[name]))
    if not plan.refusals:
        for planner in planners:
            plan.refusals.extend(planner.other_bystanders())
        plan.refusals.extend(plan.planning.bystanders.refusals())
    for planner in planners:
        plan.refusals.extend(planner.conflicts(plan.given))


def _plan_device(plan: Plan, planner: Planner, reading: Reading) -> list[Refusal]:
    device = plan.devices[reading.name]
    if device.gaps or reading.capture is None:
        if not planner.concerns(device):
            return []
        cause = f"{device.name} may have to change, and {device.gaps[0].cause}."
        return [Refusal(cause, planner.if_unreadable, quote(gap.source for gap in device.gaps))]
    goal = planner.goal(device)
    plan.given.update(goal.given)
    if goal.obstacles:
        return goal.obstacles
    found = list(steps.add(reading, device, [(plan.stages[0], goal.between), (plan.stages[1], goal.final)]))
    if goal.reload and not any(device.name in stage for stage in plan.stages):
        config, after = reading.capture.config, steps.of(device).as_configured(device)
        plan.stages[1][device.name] = Step(list(goal.reload), device, after, config, config)
    return found


def _prove(plan: Plan) -> Judgement:
    """Judge the state after each stage, and every mix of devices on the way to it. Return the last judgement."""
    state, after = dict(plan.devices), plan.before
    for number, stage in enumerate(plan.stages):
        if not stage or plan.refusals:
            continue
        log.info("Proving stage %s (%s), which changes %s", number + 1, STAGES[number], listed(stage))
        state |= {name: step.after for name, step in stage.items()}
        state |= {name: steps.of(state[name]).as_configured(state[name]) for name in plan.watchers(number)}
        start, after = after, judge(plan.design, state.values())
        plan.refusals.extend(plan.objections(number, after))
        for planner in plan.planning.planners:
            if not plan.refusals and any(device.name in stage for device in planner.devices):
                plan.refusals.extend(planner.in_any_order(start, after, number, plan.given))
    return after
