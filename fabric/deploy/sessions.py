"""What pushing, undoing and quarantine share: sessions on many devices, read-backs, and how it all ended."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeVar

from fabric.collect.connect import Connector, close
from fabric.collect.parallel import Progress, on_each
from fabric.collect.snapshot import Reading, masked_config
from fabric.deploy.journal import Journal
from fabric.deploy.scope import Refusal
from fabric.deploy.steps import Step, differences, same, without_secrets
from fabric.findings.finding import quote
from fabric.intent.inventory import Inventory
from fabric.model.device import Capture, Device
from fabric.platforms.base import Resumable, Saving, ShowsStartup
from fabric.platforms.common import passwords

if TYPE_CHECKING:
    from napalm.base import NetworkDriver

Result = TypeVar("Result")
_GRACE_SECONDS = 15


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a push, a rollback or a quarantine ended.

    `stuck` means that it is half done: `left` then says which devices are in which state.
    """

    status: Literal["pushed", "unchanged", "refused", "undone", "stuck"]
    reasons: list[Refusal] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    # Every device as it was last read.
    devices: list[Device] = field(default_factory=list, repr=False)
    # What keeps a removal from being proved, and what undoing could not bring back.
    remains: list[Refusal] = field(default_factory=list)
    # The hosts that an undone push had connected to their new tenant.
    handed_over: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether the devices now hold what was asked for."""
        return self.status in ("pushed", "unchanged")


class Failed(Exception):
    """A step failed on some devices, so the push cannot go on."""

    def __init__(self, reasons: list[Refusal]) -> None:
        self.reasons = reasons


class Mismatch(Exception):
    """A device's read-back is not what was expected. `evidence` quotes the lines that differ."""

    def __init__(self, cause: str, device: Device, expected: Device) -> None:
        super().__init__(cause)
        self.evidence = quote([*(gap.source for gap in device.gaps), *differences(device, expected.facts, expected)])


def unusable_passwords(variables: Collection[str]) -> list[Refusal]:
    """Return a refusal for each of these variables that has no BGP password which can be sent."""
    refusals = []
    for variable in sorted(variables):
        try:
            passwords.value_of(variable)
        except passwords.UnusablePassword as error:
            refusals.append(Refusal(f"Nothing was sent, as {error}.", error.remedy))
    return refusals


class Sessions:
    """The open sessions of one change, and the steps of a confirmed commit on each device."""

    def __init__(self, inventory: Inventory, progress: Progress) -> None:
        self.inventory, self.progress = inventory, progress
        self.connector = Connector(inventory)
        # The sessions that are open. Only the one that committed can confirm.
        self.drivers: dict[str, NetworkDriver] = {}
        self.readings: dict[str, Reading] = {}

    def attempt(
        self, names: Collection[str], task: Callable[[str], Result], label: str, doing: str
    ) -> tuple[dict[str, Result], dict[str, Refusal]]:
        """Run a task on the devices in parallel, and return the results and the failures by device.

        `label` heads the progress bar, and `doing` completes "leaf1 failed while".
        """
        results, errors = on_each(names, task, label, self.inventory.settings.workers, self.progress)
        return results, {
            name: Refusal(
                f"{name} failed while {doing}: {self.connector.explain(name, error)}",
                "mend the cause and try again",
                error.evidence if isinstance(error, Mismatch) else (),
            )
            for name, error in errors.items()
        }

    def each(self, names: Collection[str], task: Callable[[str], Result], label: str, doing: str) -> dict[str, Result]:
        """Run a task as `attempt` does, and raise Failed if it fails on any device."""
        results, failures = self.attempt(names, task, label, doing)
        if failures:
            raise Failed(list(failures.values()))
        return results

    def open(self, name: str) -> "NetworkDriver":
        """Open a new session to the device, in the place of any that is open."""
        self.hang_up(name)
        self.drivers[name] = self.connector.open(name)
        return self.drivers[name]

    def hang_up(self, *names: str) -> None:
        """Close the sessions to these devices, or with no names to all."""
        for name in names or list(self.drivers):
            if driver := self.drivers.pop(name, None):
                with self.connector.trace(name).request("close"):
                    close(driver)

    def read(self, name: str, live: bool = False) -> Device:
        """Read the device over its open session, keep the reading, and return it parsed."""
        self.readings[name] = self.connector.read(name, self.drivers[name], live)
        return self.readings[name].parse()

    def expect(self, name: str, expected: Device, cause: str, live: bool = False) -> Device:
        """Read the device back, and raise Mismatch with `cause` unless it is as expected."""
        if not same(device := self.read(name, live), expected):
            raise Mismatch(cause, device, expected)
        return device

    def has_pending_commit(self, name: str) -> bool:
        """Ask the device whether a commit waits for its confirmation."""
        return self.connector.has_pending_commit(name, self.drivers[name])

    def load(self, name: str, commands: list[str], goal: Device, token: str, masked: Callable[[], list[str]]) -> None:
        """Load the commands that lead to `goal` as the candidate config, under the name `token`.

        `masked` gives them as the trace may. Only the passwords of the goal's own BGP sessions are filled in.
        """
        commands = self.connector.with_passwords(name, commands, passwords.asked_for(commands, goal.facts))
        trace = self.connector.trace(name)
        if isinstance(driver := self.drivers[name], Resumable):
            with trace.request(f"name_commit {token}"):
                driver.name_commit(token)
        with trace.request("load_merge_candidate", lambda: "\n".join(masked())):
            self.drivers[name].load_merge_candidate(config="\n".join(commands))

    def prepare(self, name: str, step: Step, token: str) -> None:
        """Open the device, check that it is still as the plan found it, and load the step's commands."""
        self.open(name)
        if self.has_pending_commit(name):
            raise RuntimeError("another commit waits for its confirmation")
        self.expect(name, step.before, "its config changed since the plan")
        self.load(name, step.commands, step.after, token, partial(without_secrets, step))

    def commit(self, name: str, expected: Device, live: bool = True) -> Device:
        """Commit the candidate under the commit timer, and check the read-back."""
        seconds = self.inventory.settings.commit_timer
        with self.connector.trace(name).request(f"commit_config revert_in={seconds}"):
            self.drivers[name].commit_config(revert_in=seconds)
        return self.expect(name, expected, "it does not hold what was sent", live)

    def confirm(self, name: str, expected: Device) -> None:
        """Confirm the commit, and check that the timer has stopped and that the config is kept and saved."""
        with self.connector.trace(name).request("confirm_commit"):
            self.drivers[name].confirm_commit()
        if self.has_pending_commit(name):
            raise RuntimeError("its commit timer still runs")
        self._expect_saved(name, self.expect(name, expected, "it did not keep what was confirmed"))

    def rollback(self, name: str) -> None:
        """Revert the commit that this session made and has not confirmed."""
        with self.connector.trace(name).request("rollback"):
            self.drivers[name].rollback()

    def save(self, name: str) -> None:
        """Save the running config and check the start-up config, where the platform needs a save."""
        if isinstance(driver := self.drivers[name], Saving):
            with self.connector.trace(name).request("save"):
                driver.save()
            self._expect_saved(name, self.read(name))

    def _expect_saved(self, name: str, running: Device) -> None:
        if isinstance(driver := self.drivers[name], ShowsStartup):
            trace = self.connector.trace(name)
            with trace.request("startup_config"):
                config = driver.startup_config()
            trace.answer(partial(masked_config, self.inventory.devices[name].platform, config))
            saved = replace(self.readings[name], capture=Capture(config)).parse()
            if not same(saved, running):
                raise Mismatch("its start-up config is not what runs", saved, running)

    def abandon(self, name: str, journal: Journal) -> None:
        """Open a session, and drop what the journal began and never confirmed."""
        if isinstance(driver := self.open(name), Resumable):
            for token in journal.tokens(name):
                with self.connector.trace(name).request(f"abandon {token}"):
                    driver.abandon(token)

    def clear(self, name: str, journal: Journal, patient: bool) -> None:
        """Abandon the journal's commits, and make sure that no commit timer runs. If `patient`, wait for one to end."""
        # Imported here, as a command that only reads should not pay for it.
        import tenacity

        self.abandon(name, journal)
        seconds = self.inventory.settings.commit_timer
        poll = tenacity.Retrying(
            retry=tenacity.retry_if_result(bool),
            stop=tenacity.stop_after_delay(seconds + _GRACE_SECONDS if patient else 0),
            wait=tenacity.wait_fixed(1),
            retry_error_callback=lambda _: True,
        )
        if poll(self.has_pending_commit, name):
            raise RuntimeError(f"a commit waits for its confirmation; its timer reverts it within {seconds} s")
