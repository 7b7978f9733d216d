"""The blind spots of a report by their cause, each with the one step that settles it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from fabric.findings.finding import Finding
from fabric.findings.grounds import sorted_names
from fabric.findings.rules import Rule


class Cause(NamedTuple):
    """The blind spots that one step settles."""

    rule: Rule
    step: str
    # Their places in the report's findings, from 0.
    findings: tuple[int, ...]
    # Those that they quote.
    devices: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        """The cause as the JSON report has it."""
        return {"rule": self.rule.value, "step": self.step, "findings": [*self.findings], "devices": [*self.devices]}


def causes_of(findings: Sequence[Finding]) -> list[Cause]:
    """Group the blind spots. What was not read comes first, as reading it may settle the others too."""
    groups: dict[tuple[Rule, str], list[int]] = defaultdict(list)
    for index, finding in enumerate(findings):
        if finding.verdict == "unproven":
            groups[finding.rule, finding.remedy].append(index)
    causes = []
    for (rule, step), indexes in groups.items():
        devices: set[str] = set()
        for index in indexes:
            devices.update(item.device for item in findings[index].evidence)
        causes.append(Cause(rule, step, tuple(indexes), sorted_names(devices)))
    order = list(Rule)
    return sorted(causes, key=lambda cause: order.index(cause.rule))
