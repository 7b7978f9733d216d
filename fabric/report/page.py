"""A report as one HTML page, with no script and nothing to fetch."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fabric.files import MARK
from fabric.findings.finding import MANY, Evidence, Finding
from fabric.findings.report import Report, tally
from fabric.findings.rules import PATHS
from fabric.findings.standing import by_tenant
from fabric.model.text import counted
from fabric.report import grid, words
from fabric.report.redaction import WITHHELD
from fabric.report.run import Run
from fabric.report.style import place, plain

# Findings beyond the first number are folded to a line each, and those beyond the second to one line for all.
MOST_OPEN, MOST_LISTED = 12, 40
MOST_NAMES = 60
MOST_VOUCHED = 100
# Of a finding that is no path.
MOST_LINES = 12


class _Step(NamedTuple):
    note: str
    device: str
    lines: list[Evidence]


def parts(*packages: str) -> Environment:
    """Return the report's templates and their helpers, with the templates of these packages beside them."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "place": place, "marked": _marked, "number": "{:,}".format}
    environment.globals |= {"mark": MARK, "words": words, "steps": _steps, "stops": _stops, "is_culprit": _is_culprit}
    environment.globals |= {"paths": PATHS, "many": MANY, "most_lines": None}
    return environment


def matrices(grids: list[grid.Grid], planes: Mapping[str, str], findings: list[Finding]) -> dict[str, object]:
    """Return what `matrices.html` shows, given each plane's verdict."""
    marks: set[str] = set()
    for matrix in grids:
        marks.update(*matrix.cells)
    # A plane can fail with no mark in its matrix, as where a tenant is cut off.
    causes = {}
    for plane in planes:
        causes[plane] = words.errors(finding for finding in findings if finding.bears_on(plane))
    return {"grids": grids, "planes": planes, "causes": causes, "marks": marks}


def render(run: Run, report: Report | None, full: bool = False) -> str:
    """Write the HTML page. With no report, the run ended without a verdict."""
    environment = parts()
    environment.globals |= {"run": run, "report": report, "most_lines": None if full else MOST_LINES}
    if report is None:
        return environment.get_template("page.html").render(verdict="error")
    tenants, platforms = defaultdict(list), defaultdict(list)
    for name, verdict in by_tenant(report).items():
        tenants[verdict].append(name)
    for device in report.devices:
        platforms[device.platform or "not recognised"].append(device)
    return environment.get_template("report.html").render(
        matrices(grid.grids(report), report.planes, report.findings),
        verdict=report.verdict,
        tenants_link="#tenants",
        tenants=tenants,
        platforms=[(name, tally(devices), devices) for name, devices in platforms.items()],
        rules=Counter((finding.rule, words.colour(finding)) for finding in report.findings),
        most_open=len(report.findings) if full else MOST_OPEN,
        most_listed=len(report.findings) if full else MOST_LISTED,
        most_vouched=None if full else MOST_VOUCHED,
        most_names=MOST_NAMES,
    )


def _steps(evidence: Sequence[Evidence]) -> list[_Step]:
    return [_Step(*key, list(items)) for key, items in groupby(evidence, lambda item: (item.note, item.device))]


def _stops(finding: Finding) -> list[str]:
    """The devices on a path, in order. A finding for many tenants has several paths, and so no one order."""
    devices = () if MANY in (finding.sender, finding.receiver) else (item.device for item in finding.evidence)
    return [device for device, _ in groupby(devices)]


def _is_culprit(finding: Finding, item: Evidence) -> bool:
    return item.line is not None and finding.remedy.startswith(f"{place(item)} ")


def _marked(text: str, commands: bool = False) -> Markup:
    """Escaped text, with what is withheld set off; and with `commands`, what fabctl's messages put in backticks."""
    pieces = re.split(r"`([^`]*)`", plain(text)) if commands else [plain(text)]
    whole = Markup()
    for number, part in enumerate(pieces):
        whole += Markup("<code>{}</code>").format(part) if number % 2 else part
    return whole.replace(WITHHELD, Markup('<span class="withheld">{}</span>').format(WITHHELD))
