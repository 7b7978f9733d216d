"""A recorded check, put back into the form that the report's templates show."""

from typing import Any

from fabric.findings.finding import Evidence, Finding
from fabric.findings.rules import Rule
from fabric.report import page
from fabric.report.grid import Grid, GridRow
from fabric.store.verdicts import shown

_RULES = {rule.value: rule for rule in Rule}


def findings(report: dict[str, Any]) -> list[Finding]:
    """Return a stored report's findings. Their messages have the example packets already."""
    found = []
    for entry in report["findings"]:
        finding = Finding(
            _RULES[entry["rule"]],
            entry["message"],
            entry["remedy"],
            tuple(Evidence(**line) for line in entry["evidence"]),
            entry["plane"],
            entry["from"],
            entry["to"],
            tuple(entry.get("from_tenants", ())),
            tuple(entry.get("to_tenants", ())),
            entry["severity"],
            users=tuple(entry.get("users", ())),
        )
        found.append(finding)
    return found


def matrices(report: dict[str, Any], found: list[Finding], stale: bool = False) -> dict[str, object]:
    """Return what `matrices.html` shows. Once a check is stale, it proves no pair apart."""
    grids = []
    for plane, rows, cells in report.get("grids", ()):
        if stale:
            cells = [["unproven" if cell == "apart" else cell for cell in row] for row in cells]
        grids.append(Grid(plane, [GridRow(label, tuple(names)) for label, names in rows], cells))
    planes = {plane: shown(verdict, stale) for plane, verdict in report["planes"].items()}
    return page.matrices(grids, planes, found)
