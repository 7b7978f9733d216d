"""A tenant's own verdict, in a form that names no other tenant.

It has two parts: what holds for every tenant, such as a device that did not answer, and what holds for this one alone.
So a check of a thousand tenants that finds nothing new stores nothing for any of them.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from fabric.findings.finding import Finding, worst
from fabric.findings.report import Report
from fabric.findings.rules import Verdict
from fabric.findings.standing import concerns_all

_GRAVITY = ("pass", "unproven", "fail")
# Among the kinds of trust: the operator vouches for lines that were not understood.
VOUCHED = "vouched"


class Breach(NamedTuple):
    """An error, without its parties or its lines. The plane is empty where it has none."""

    rule: str
    plane: str
    verdict: Verdict


class Standing(BaseModel):
    """The verdict that `verify --tenant` gives, as a whole and on each plane that was checked."""

    model_config = ConfigDict(frozen=True)

    verdict: Verdict = "pass"
    planes: dict[str, Verdict] = {}
    breaches: tuple[Breach, ...] = ()
    # None where the check ended with no report, as when the intent had errors.
    basis: Literal["config", "config+live"] | None = None
    # Whether some devices were twins, and no real ones.
    twins: bool = False
    # The kinds of assumption that bear on it.
    trusted: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    # The planes that were checked, and on which it has nothing.
    absent_from: tuple[str, ...] = ()
    # Whether each of its hosts has a BMC in the provider's network, which it does not share with.
    bmcs: bool = False

    def with_own(self, own: "Standing") -> "Standing":
        """Add a tenant's own part to what holds for all."""
        planes = {plane: graver(verdict, own.planes.get(plane, "pass")) for plane, verdict in self.planes.items()}
        breaches = tuple(sorted({*self.breaches, *own.breaches}))
        merged = {"verdict": graver(self.verdict, own.verdict), "planes": planes, "breaches": breaches}
        grounds = {"basis": self.basis, "twins": self.twins, "trusted": (*self.trusted, *own.trusted)}
        return own.model_copy(update=merged | grounds)


def graver(one: Verdict, other: Verdict) -> Verdict:
    """Return the worse of two verdicts."""
    return max(one, other, key=_GRAVITY.index)


def _of(findings: list[Finding], planes: Iterable[str]) -> Standing:
    breaches = {Breach(finding.rule.value, finding.plane or "", finding.verdict) for finding in findings}
    verdicts = {plane: worst(finding for finding in findings if finding.bears_on(plane)) for plane in planes}
    return Standing(verdict=worst(findings), planes=verdicts, breaches=tuple(sorted(breaches)))


def split(report: Report) -> tuple[Standing, dict[str, Standing]]:
    """Return what a whole fabric's report means for all, and for each tenant and service alone."""
    common: list[Finding] = []
    affecting: dict[str, list[Finding]] = defaultdict(list)
    for finding in report.findings:
        if finding.severity == "warning":
            continue
        if concerns_all(finding):
            common.append(finding)
        else:
            for name in finding.affected:
                affecting[name].append(finding)
    own = dict.fromkeys((*report.tenants, *report.services), Standing())
    own |= {name: _of(findings, report.matrices) for name, findings in affecting.items() if name in own}
    grounds = {"basis": report.basis, "twins": bool(report.counts.twins)}
    return _of(common, report.matrices).model_copy(update=grounds), own
