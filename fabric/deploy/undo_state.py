"""What a push that has not ended keeps beside its journal, so that another process can undo it. It has no secrets."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fabric import platforms
from fabric.collect.snapshot import Reading
from fabric.deploy import undo_file
from fabric.deploy.fingerprint import fingerprint
from fabric.deploy.journal import FORMAT, Journal
from fabric.deploy.plan import Plan
from fabric.deploy.steps import Stage, Step, is_between, predicted, without_secrets
from fabric.intent import lock as lockfile
from fabric.intent.lock import Lock
from fabric.model.device import Capture, Device
from fabric.platforms.common import secrets


@dataclass(frozen=True, slots=True)
class UndoState:
    """The lock, the stages and the devices of a half-done push, as a later process needs them to undo it."""

    # As it was before the first attempt.
    lock: Lock
    # Two for each attempt.
    stages: list[Stage]
    # Of every device, when the first attempt was planned.
    fingerprints: dict[str, str]

    def explains(self, device: Device) -> bool:
        """Return whether a device is as it was before the push, or as the push may have left it."""
        if self.fingerprints.get(device.name) in (fingerprint(device), ""):
            return True
        return any(is_between(device, step) for step in self._steps(device.name))

    def _steps(self, name: str) -> Iterator[Step]:
        """Those that follow from the first attempt. A later one may have begun from someone else's change."""
        found: list[Step] = []
        for step in (stage[name] for stage in self.stages if name in stage):
            begun = self.fingerprints.get(name) == fingerprint(step.before)
            if begun or any(is_between(step.before, earlier) for earlier in found):
                found.append(step)
                yield step


def write(journal: Journal, plan: Plan) -> int:
    """Add an attempt to the file beside the journal, and return the number of its first stage."""
    stored = undo_file.load(journal) if journal.records else _beginning(plan)
    stored["attempts"].append({name: _of_device(plan, plan.readings[name]) for name in plan.changed})
    stored["lifts"] = sorted({*stored.get("lifts", ()), *plan.planning.marking.lifted})
    journal.keep_for_undoing(json.dumps(stored))
    return 2 * len(stored["attempts"]) - 2


def _beginning(plan: Plan) -> dict[str, Any]:
    prints = {name: fingerprint(device) for name, device in plan.devices.items()}
    return {"format": FORMAT, "lock": lockfile.text_of(plan.design.stored), "fingerprints": prints, "attempts": []}


def _of_device(plan: Plan, reading: Reading) -> dict[str, Any]:
    platform, capture = platforms.any_kind(reading.platform or ""), reading.capture or Capture("")
    steps = [stage.get(reading.name) for stage in plan.stages]
    return {
        "platform": reading.platform,
        "twin": reading.twin,
        "config": platform.scrub(capture.config),
        "show": secrets.in_live_state(capture.show) if platform.needs_live else {},
        "steps": [step and [without_secrets(step), platform.scrub(step.config_after)] for step in steps],
    }


def read(journal: Journal) -> UndoState:
    """Read what a half-done push kept for undoing. Raises InputError if the file is damaged."""
    stored = undo_file.load(journal)
    try:
        stages: list[Stage] = []
        for attempt in stored["attempts"]:
            stages += _stages(attempt)
        return UndoState(lockfile.parse(stored["lock"]), stages, dict(stored["fingerprints"]))
    except (ValueError, KeyError, TypeError, AttributeError, ImportError):
        raise undo_file.damaged(journal) from None


def _stages(attempt: dict[str, Any]) -> tuple[Stage, Stage]:
    stages: tuple[Stage, Stage] = ({}, {})
    for name, kept in attempt.items():
        reading = Reading(name, kept["platform"], Capture(kept["config"], kept["show"]), twin=kept["twin"])
        device, config = reading.parse(), kept["config"]
        for stage, step in zip(stages, kept["steps"], strict=True):
            if step:
                stage[name] = Step(step[0], device, predicted(reading, device, step[1]), config, step[1])
                device, config = stage[name].after, step[1]
    return stages
