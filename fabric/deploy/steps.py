"""One device's part in one stage: its commands, tried on the twin, and ways to tell its states apart."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from fabric import platforms
from fabric.collect.snapshot import Reading
from fabric.deploy.scope import Refusal
from fabric.findings.finding import MOST_EVIDENCE, quote
from fabric.model import facts as f
from fabric.model.device import Capture, Device, Facts, Source
from fabric.planes import registry
from fabric.planes.base import PlanePart
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common import secrets


@dataclass(frozen=True, slots=True)
class Step:
    """One device in one stage, with its state before and as the twin predicts it after."""

    commands: list[str]
    before: Device
    after: Device
    # These hold the device's secrets, and stay in memory.
    config_before: str = field(repr=False)
    config_after: str = field(repr=False)


Stage = dict[str, Step]


class DeviceSteps(PlanePart):
    """How a change to one plane's devices becomes commands, and what it leaves of their live state."""

    module, required = "steps", False
    # The remedy where the commands would not lead to the goal.
    by_hand = "mend by hand what is quoted"
    # Whether a device passes through states that have facts which neither end of a step has.
    takes_detours = False

    def commands(self, device: Device, wanted: Facts, config: str) -> list[str]:
        """Return the commands that give a device the wanted facts."""
        return platforms.commanded(device.platform or "").change(device.facts, wanted, config)

    def spell(self, device: Device, fact: f.Fact) -> str:
        """Write a fact that a device lacks on one line."""
        return platforms.commanded(device.platform or "").spell(fact)

    def carry_over(self, device: Device, predicted: Device) -> None:
        """Copy into a prediction the live state that a change of config leaves alone."""

    def as_configured(self, device: Device) -> Device:
        """Return the device without the live state that follows its config, and so is of no use to a prediction."""
        return device


def of(device: Device) -> DeviceSteps:
    """Return how the plane of this device changes it."""
    return registry.part_classes(DeviceSteps).get(device.kind, DeviceSteps)()


def predicted(reading: Reading, device: Device, config: str) -> Device:
    """Return the device as it would be with another config. What no config line states stays as it was read."""
    after = replace(reading, capture=Capture(config, modelled=True)).parse()
    after.neighbors = device.neighbors
    of(device).carry_over(device, after)
    after.unparsed += (line for line in device.unparsed if line.line is None or line.file != device.file)
    return after


def add(reading: Reading, device: Device, goals: list[tuple[Stage, Facts]]) -> Iterator[Refusal]:
    """Put into each stage the step that leads to its goal, or yield why the twin does not get there."""
    config, name = reading.capture.config if reading.capture else "", reading.platform or ""
    for stage, wanted in goals:
        if wanted.keys() == device.facts.keys():
            continue
        try:
            commands = of(device).commands(device, wanted, config)
            changed = platforms.any_kind(name).apply(config, commands)
        except RejectedCommand as error:
            yield Refusal(f"{device.name} would refuse `{error}`.", error.remedy)
            return
        after = predicted(reading, device, changed)
        # A push fails for an ACL that it leaves uninstalled, and not for one that already was.
        after.uninstalled = device.uninstalled
        if surprises := differences(after, wanted, device):
            cause = f"The commands for {device.name} would not leave it as the intent says."
            yield Refusal(cause, of(device).by_hand, quote(surprises))
            return
        stage[device.name] = Step(commands, device, after, config, changed)
        device, config = after, changed


def differences(device: Device, wanted: Facts, earlier: Device) -> list[Source]:
    """Return the lines by which a device is not as wanted. A twin gets a port when it is first configured."""
    found = _newly_unparsed(device, earlier)
    for fact, sources in device.facts.items():
        if fact not in wanted and not (device.twin and isinstance(fact, f.Interface) and fact.kind == "port"):
            found += sources
    spell = partial(of(device).spell, device)
    for fact in wanted:
        if fact not in device.facts:
            lines = earlier.facts.get(fact)
            text = " / ".join((*lines[0].parents, lines[0].text)) if lines else spell(fact)
            found.append(device.absence(f"lacks: {text}"))
    return found[:MOST_EVIDENCE]


def _newly_unparsed(device: Device, earlier: Device) -> list[Source]:
    known = {line.text for line in (*earlier.unparsed, *earlier.uninstalled)}
    return [line for line in (*device.unparsed, *device.uninstalled) if line.text not in known]


def same(device: Device, expected: Device) -> bool:
    """Return whether a device was read whole, and holds what is expected."""
    unknown = _newly_unparsed(device, expected)
    # Undoing cannot always bring a flaw back: a kernel that has had a VRF keeps its rule for VRFs.
    differing = device.facts.keys() ^ expected.facts.keys()
    if device.gaps or unknown:
        return False
    for fact in list(differing):
        # The journal cannot bring back a password that someone else set, and undoing says so.
        if isinstance(fact, f.Neighbor) and fact.password_env == "" and fact in expected.facts:
            without_password = replace(fact, password_env=None)
            if without_password in differing:
                differing -= {fact, without_password}
    return all(fact not in device.facts and isinstance(fact, f.Flaw) for fact in differing)


def is_between(device: Device, step: Step) -> bool:
    """Return whether a device is before a step, after it, or part of the way through it."""
    old, new, now = step.before.facts.keys(), step.after.facts.keys(), device.facts.keys()
    if same(device, step.before) or same(device, step.after):
        return True
    return not device.gaps and (of(device).takes_detours or old & new <= now <= old | new)


def without_secrets(step: Step) -> list[str]:
    """Return a step's commands as they may be shown and stored.

    A command has a secret only where it takes away a line of the config that has one.
    """
    scrubbed = platforms.any_kind(step.before.platform or "").scrub(step.config_before)
    return secrets.in_commands(step.commands, step.config_before, scrubbed)


def public(stage: Stage) -> dict[str, list[str]]:
    """Return the commands of a stage by device, with no secrets."""
    return {name: without_secrets(step) for name, step in stage.items()}
