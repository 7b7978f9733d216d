"""`fabctl audit --suggest-policy`: a draft of the policy, for a person to review.

It declares the links, shared ports and exits that were found. A path between tenants is only ever a comment.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from fabric.collect import snapshot
from fabric.collect.parsing import parse_all
from fabric.collect.snapshot import Folders
from fabric.errors import InputError, Problem
from fabric.findings.report import Report
from fabric.importer.policy import edge, paths
from fabric.importer.policy.descriptions import Named, named_switches
from fabric.importer.policy.links import propose_links
from fabric.importer.policy.text import PolicyDraft
from fabric.model.device import Device, Port
from fabric.planes.ethernet.checks import EthernetChecks
from fabric.planes.ethernet.checks.audit import EthernetAudit
from fabric.policy import reading
from fabric.policy.reading import Policy
from fabric.verifier import verdict


def suggest(folder: Folders, target: Path, vouch: Iterable[str] = (), start: Path | None = None) -> Report:
    """Write a draft to a new file, and return the verdict under it. It keeps the entries of the policy `start`."""
    if str(target).startswith("-"):
        raise InputError(Problem(str(target), None, "it looks like an option, and not like a file", "name a new file"))
    if os.path.lexists(target):
        raise InputError(Problem(str(target), None, "the file exists", "name a new one; a draft replaces no file"))
    readings = snapshot.load(folder).readings
    devices = parse_all(readings)
    captures = {each.name: each.capture for each in readings if each.capture}
    text, report = draft(devices, named_switches(devices, captures), vouch, reading.load(start) if start else None)
    try:
        with target.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        cause = f"cannot write the file: {error.strerror}"
        raise InputError(Problem(str(target), None, cause, "name a new file in a folder that exists")) from None
    return report


def draft(
    devices: list[Device], named: dict[Port, Named], vouch: Iterable[str] = (), start: Policy | None = None
) -> tuple[str, Report]:
    """Return the text of a draft, and the verdict under it. `named` has the switches that descriptions name."""
    vouches = dict.fromkeys(vouch, "")
    text = PolicyDraft(start)

    def judged() -> tuple[EthernetAudit, Report]:
        judgement = verdict.audited(devices, vouches, reading.read(text.render(), "the draft"))
        audit = judgement.checks.of(EthernetChecks).audit
        assert audit
        return audit, verdict.report_of_audit(judgement)

    audit, before = judged()
    if propose_links(text, audit.network, named):
        linked, after = judged()
        # A description may be stale, and must not talk a fault away.
        if _faults(before) <= _faults(after):
            audit = linked
        else:
            text.withdraw("links", "These links would hide a fault that shows without them. Check each cable.")
    edge.declare(text, audit, named)
    audit, report = judged()
    paths.comment(text, audit, report)
    return text.render(), report


def _faults(report: Report) -> set[object]:
    """Each plane's pairs that fail. Following a link may turn a foreign route into a leak."""
    found: set[object] = set()
    for plane, matrix in report.matrices.items():
        found.update((plane, pair) for pair in (*matrix.leaks.pairs(), *matrix.holds.pairs()))
    return found
