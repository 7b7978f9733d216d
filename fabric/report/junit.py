"""A report as JUnit XML. `fail` is a failure, and `unproven` an error: CI shows a skipped test as green."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import click

from fabric.files import MARK
from fabric.findings.finding import Finding
from fabric.findings.report import Report
from fabric.findings.standing import by_tenant
from fabric.report import terminal, words
from fabric.report.run import Run
from fabric.report.style import plain, quoted

_ELEMENTS = {"fail": "failure", "unproven": "error", "error": "error"}


class _Case(NamedTuple):
    name: str
    verdict: str
    message: str
    lines: tuple[str, ...] = ()


def render(run: Run, report: Report | None) -> str:
    """Write the JUnit XML. With no report, the run ended without a verdict."""
    prefix = plain(".".join(filter(None, ("fabctl", run.name, run.command, "+".join(run.scope)))))
    suites = _suites(run, report) if report else {"verdict": [_Case("verdict", "error", words.NO_VERDICT)]}
    root = Element("testsuites", _counts(list(chain.from_iterable(suites.values()))), name=prefix)
    for kind, cases in suites.items():
        if not cases:
            continue
        name, time = f"{prefix}.{kind}", f"{run.time:%Y-%m-%dT%H:%M:%S}"
        suite = SubElement(root, "testsuite", _counts(cases), name=name, skipped="0", timestamp=time)
        for case in cases:
            element = SubElement(suite, "testcase", classname=name, name=plain(case.name), time="0")
            text = "\n".join((plain(case.message), *map(click.unstyle, case.lines)))
            if tag := _ELEMENTS.get(case.verdict):
                SubElement(element, tag, type=case.verdict, message=plain(case.message)).text = text
            elif case.message:
                SubElement(element, "system-out").text = text
    indent(root, " ")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- {MARK} -->\n{tostring(root, encoding="unicode")}\n'


def _counts(cases: list[_Case]) -> dict[str, str]:
    tags = Counter(_ELEMENTS.get(case.verdict) for case in cases)
    return {"tests": str(len(cases)), "failures": str(tags["failure"]), "errors": str(tags["error"]), "time": "0"}


def _suites(run: Run, report: Report) -> dict[str, list[_Case]]:
    """The names in the first three stay from run to run, so that CI can keep their history."""
    notes = (words.basis(report), *terminal.steps(report, full=True), *terminal.grounds(report, full=True))
    return {
        "verdict": [_Case("verdict", report.verdict, words.summary(report, run.audited), notes)],
        "planes": [_pointer(plane, verdict) for plane, verdict in report.planes.items()],
        "tenants": [_pointer(name, verdict) for name, verdict in by_tenant(report).items()],
        "findings": list(_findings(report.findings)),
    }


def _pointer(name: str, verdict: str) -> _Case:
    return _Case(name, verdict, "" if verdict == "pass" else f"{name}: {verdict}. The findings say why.")


def _findings(findings: list[Finding]) -> Iterator[_Case]:
    seen: Counter[str] = Counter()
    for finding in findings:
        name = " ".join(click.unstyle(terminal.title(finding)).split())
        seen[name] += 1
        # Consumers merge cases of one name.
        unique = name if seen[name] == 1 else f"{name} ({seen[name]})"
        lines = (*quoted(finding.evidence, None), plain(f"Fix: {finding.remedy}."))
        yield _Case(unique, finding.verdict, words.message(finding), lines)
