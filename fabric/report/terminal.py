"""A report for the terminal: the verdict, a tenant matrix for each plane, then the findings."""

from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from fabric.analysis.parties import UNASSIGNED, UNDERLAY
from fabric.findings.finding import Finding
from fabric.findings.matrix import Matrix
from fabric.findings.report import Report
from fabric.findings.rules import PATHS
from fabric.findings.standing import doubts
from fabric.model.text import counted
from fabric.report import words
from fabric.report.style import WIDTH, paint, plain, quoted, wrapped

MOST_ROWS = 16
MOST_FINDINGS = 20
MOST_PATH_LINES = 30
MOST_LISTED_LINES = 8
MOST_GROUNDS = 20
_NAME_WIDTH = 24
_LEGEND = {"X": "X reaches", "r": "r holds routes", "s": "s shares as declared", "?": "? unproven", ".": ". apart"}


def render(report: Report, full: bool = False, audited: bool = False) -> str:
    """Write the whole report. Without `full`, long lists are cut short."""
    parts = [headline(report, audited), _matrices(report), *_findings(report, full)]
    parts += [steps(report, full), grounds(report, full)]
    return "\n\n".join(filter(None, map("\n".join, parts)))


def headline(report: Report, audited: bool = False) -> Iterator[str]:
    """Give the verdict in one line, and what was read in a second."""
    yield f"{paint(report.verdict.upper(), report.verdict)}  {plain(words.summary(report, audited))}"
    yield words.basis(report)


def _cell(matrix: Matrix, sender: str, receiver: str, otherwise: str) -> str:
    if sender == receiver:
        return "-"
    marks = (("X", matrix.leaks), ("r", matrix.holds), ("s", matrix.shared))
    return next((mark for mark, relation in marks if relation.has(sender, receiver)), otherwise)


def _rows(report: Report) -> tuple[list[str], int]:
    """All tenants where they fit; else those that a finding or the scope names."""
    names = words.row_names(report)
    involved = set(report.scope)
    for finding in report.findings:
        if finding.rule in PATHS:
            involved.update(finding.parties)
    shown = names if len(names) <= MOST_ROWS else [name for name in names if name in involved][:MOST_ROWS]
    return [*shown, *(name for name in (UNDERLAY, UNASSIGNED) if name in involved)], len(names) - len(shown)


def _is_judged(report: Report, sender: str, receiver: str) -> bool:
    """With a scope, pairs of other tenants were not judged."""
    return not report.scope or sender in report.scope or receiver in report.scope or receiver == UNDERLAY


def _matrices(report: Report) -> Iterator[str]:
    names, hidden = _rows(report)
    titles = {plane: (f"{plane} {verdict}", verdict) for plane, verdict in report.planes.items()}
    if len(names) < 2:
        yield "   ".join(paint(heading, verdict) for heading, verdict in titles.values())
        return
    labels = [f"{number:2} {plain(words.party(name))[:_NAME_WIDTH]}" for number, name in enumerate(names, 1)]
    step = 2 if len(names) < 10 else 3
    width = max(len(names) * step, *(len(heading) + step - 1 for heading, _ in titles.values()))
    margin = max(map(len, labels))
    blocks, used = [], set()
    for plane, matrix in report.matrices.items():
        heading, verdict = titles[plane]
        no_path = "?" if doubts(report, plane) else "."
        lead = " " * (step - 1)
        pad = " " * (width - len(names) * step)
        block = [lead + paint(heading, verdict) + " " * (width - len(heading) - len(lead))]
        block.append("".join(f"{number:{step}}" for number in range(1, len(names) + 1)) + pad)
        for sender in names:
            cells = []
            for receiver in names:
                cells.append(_cell(matrix, sender, receiver, no_path) if _is_judged(report, sender, receiver) else " ")
            used.update(cells)
            block.append("".join(lead + (paint(cell, "fail") if cell in "Xr" else cell) for cell in cells) + pad)
        blocks.append(block)
    across = max(1, (WIDTH - margin) // (width + 2))
    for start in range(0, len(blocks), across):
        for label, *cells in zip_longest(["", "", *labels], *blocks[start : start + across]):
            yield f"{label:{margin}}  {'  '.join(cells)}".rstrip()
    legend = "   ".join(text for mark, text in _LEGEND.items() if mark in used)
    yield paint(f"From row to column:   {legend}" + (f"   ({hidden:,} more not shown)" if hidden else ""), "dim")


def title(finding: Finding) -> str:
    """Name a finding in one line: its rule, who is concerned, and its plane."""
    rule = paint(finding.rule, words.colour(finding))
    notes = filter(None, (finding.plane, finding.severity if finding.severity == "warning" else None))
    return "  ".join(filter(None, (rule, plain(words.between(finding)), *(f"[{note}]" for note in notes))))


def _findings(report: Report, full: bool) -> Iterator[list[str]]:
    shown = report.findings[: None if full else MOST_FINDINGS]
    for number, finding in enumerate(shown, 1):
        most = MOST_PATH_LINES if finding.rule in PATHS else MOST_LISTED_LINES
        yield [
            f"{number}. {title(finding)}",
            *wrapped(words.message(finding)),
            *quoted(finding.evidence, None if full else most),
            *wrapped(f"Fix: {finding.remedy}."),
        ]
    if rest := Counter(finding.rule for finding in report.findings[len(shown) :]):
        kinds = ", ".join(f"{count:,} {rule}" for rule, count in rest.items())
        yield [f"Not shown: {kinds}. Use --full or --json for all."]


def steps(report: Report, full: bool = False) -> Iterator[str]:
    """List the causes of the blind spots, each with the step that settles it."""
    entries = [f"{words.cause(cause)}: {cause.step}." for cause in report.causes]
    return _section("To settle what is unproven:", entries, full)


def grounds(report: Report, full: bool = False) -> Iterator[str]:
    """List what the verdict rests on: the lines vouched for, the policy, the assumptions, and the files skipped."""
    yield from _vouched(report)
    # A long list of ports must not push a shared path or an idle entry out of sight.
    declared = sorted(report.declarations, key=lambda entry: entry.is_routine)
    yield from _section("Declared in the policy:", list(map(words.entry, declared)), full)
    trusted = [f"{entry.message} {words.declared(entry)}" for entry in report.assumptions]
    skipped = [f"{path}: {reason}" for path, reason in report.provenance.skipped]
    yield from _section("Taken on trust:", trusted, full)
    yield from _section("Skipped:", skipped, full)
    yield from wrapped(words.provenance(report), "")


def _section(heading: str, entries: list[str], full: bool) -> Iterator[str]:
    shown = entries if full else entries[:MOST_GROUNDS]
    if shown:
        yield heading
    for entry in shown:
        first, *rest = wrapped(entry, "    ")
        yield from ("  - " + first.removeprefix("    "), *rest)
    if len(entries) > len(shown):
        yield f"  and {len(entries) - len(shown):,} more. Use --full or --json for all."


def _vouched(report: Report) -> Iterator[str]:
    for pattern, reason, lines in report.vouched:
        yield plain(f"Vouched for, and not checked: {counted(len(lines), 'line')} matching `{pattern}` ({reason})")
        yield from quoted(lines, 3)
