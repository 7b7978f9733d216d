"""A report: the findings of one run, who reaches whom, and what the verdict rests on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from fabric.findings.causes import Cause, causes_of
from fabric.findings.declarations import Declaration
from fabric.findings.finding import Evidence, Finding, worst
from fabric.findings.grounds import Assumption, Provenance
from fabric.findings.matrix import Matrix
from fabric.findings.rules import Verdict
from fabric.model.device import Device
from fabric.planes import registry

FORMAT = 1


class Vouched(NamedTuple):
    """One `vouch` pattern of the operator's, with its reason and the lines that it matched."""

    pattern: str
    reason: str
    lines: tuple[Evidence, ...]


class Tally(NamedTuple):
    """How many devices there are, and how many of them are twins, gave live tables, or were not read whole."""

    devices: int = 0
    twins: int = 0
    live: int = 0
    unreadable: int = 0


def live_planes(device: Device) -> list[str]:
    """The planes for which a device's live tables were read, and not only its config."""
    return registry.installed().by_kind[device.kind].live_tables(device)


def tally(devices: Iterable[Device]) -> Tally:
    """Counts the devices for a report's summary."""
    rows = ((1, device.twin, bool(live_planes(device)), bool(device.gaps)) for device in devices)
    return Tally(*map(sum, zip(*rows, strict=True)))


@dataclass(frozen=True, slots=True)
class Report:
    """The result of `verify` or `audit`: the findings, who reaches whom on each plane, and what was trusted."""

    tenants: list[str]
    devices: list[Device]
    findings: list[Finding]
    matrices: dict[str, Matrix]
    vouched: list[Vouched]
    services: list[str] = field(default_factory=list)
    # The tenants that the findings are limited to, if they are.
    scope: list[str] = field(default_factory=list)
    # In a report that is handed to a tenant: the devices that it does not name.
    withheld: Tally | None = None
    assumptions: list[Assumption] = field(default_factory=list)
    provenance: Provenance = field(default_factory=Provenance)
    # The entries of an audit's policy.
    declarations: list[Declaration] = field(default_factory=list)

    @property
    def causes(self) -> list[Cause]:
        """The blind spots, grouped by the step that settles them."""
        return causes_of(self.findings)

    @property
    def counts(self) -> Tally:
        """The tally of all devices, with those that a tenant's report withholds."""
        return Tally(*map(sum, zip(tally(self.devices), self.withheld or Tally(), strict=True)))

    @property
    def verdict(self) -> Verdict:
        return worst(self.findings)

    @property
    def planes(self) -> dict[str, Verdict]:
        """The verdict of each plane."""
        verdicts = {}
        for plane in self.matrices:
            verdicts[plane] = worst(finding for finding in self.findings if finding.bears_on(plane))
        return verdicts

    @property
    def basis(self) -> Literal["config", "config+live"]:
        """Whether the verdict rests on configs alone, or on some device's live tables too."""
        return "config+live" if self.counts.live else "config"

    def to_json(self) -> dict[str, Any]:
        """The JSON report, whose keys users parse."""
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            "basis": self.basis,
            "tenants": self.tenants,
            "services": self.services,
            "scope": self.scope,
            "devices": {
                device.name: {"platform": device.platform, "twin": device.twin, "live": live_planes(device)}
                for device in self.devices
            },
            **({} if self.withheld is None else {"withheld": self.withheld._asdict()}),
            "planes": self.planes,
            "findings": [finding.to_json() for finding in self.findings],
            "causes": [cause.to_json() for cause in self.causes],
            "policy": [entry.to_json() for entry in self.declarations],
            **self.grounds_to_json(),
        }

    def grounds_to_json(self) -> dict[str, Any]:
        """What the verdict rests on, for any JSON that gives one."""
        return {
            "vouched": [
                {"pattern": pattern, "reason": reason, "lines": [item._asdict() for item in lines]}
                for pattern, reason, lines in self.vouched
            ],
            "assumptions": [assumption.to_json() for assumption in self.assumptions],
            **self.provenance.to_json(),
        }
