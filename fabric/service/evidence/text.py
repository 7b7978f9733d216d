"""The evidence for the terminal."""

from collections.abc import Iterator, Sequence

from fabric.model.text import counted, listed
from fabric.report.style import Painted, paint, table, wrapped
from fabric.service.evidence import wording
from fabric.service.evidence.document import STATES, Evidence
from fabric.service.evidence.wording import duration, moment

MOST_HOSTS = 40


def lines(found: Evidence) -> Iterator[str]:
    """Tell all of the evidence, the verdict first."""
    span = f"from {moment(found.since)} to {moment(found.until)} UTC"
    yield f"{paint(found.verdict.upper(), found.verdict)}  Evidence for {found.tenant}, {span}."
    yield from wrapped(found.summary, "")
    if found.planes:
        rows: list[Sequence[str]] = [("Plane", *(wording.MEANINGS[state].capitalize() for state in STATES))]
        for plane, seconds in found.planes.items():
            rows.append((wording.plane_title(plane), *(duration(seconds[state]) for state in STATES)))
        yield from ("", *table(rows))
    yield from _heading("Periods")
    for stretch in found.periods:
        state = paint(stretch.isolation.ljust(8), stretch.isolation)
        checks = f", {counted(stretch.checks, 'check')}" if stretch.checks else ""
        yield f"   {state}  {moment(stretch.start)} to {moment(stretch.end)}  {duration(stretch.seconds)}{checks}"
        yield from wrapped(wording.details(stretch), " " * 13)
    yield from _hosts(found)
    yield from _heading("History")
    yield from wrapped(wording.history(found.history))
    if found.history.intact and found.history.head:
        yield f"   Keep this for --known-hash: {found.history.head}"
    yield from _controls(found)
    for title, sentences in (("Taken on trust", found.trusted), ("Limits", found.limits)):
        if sentences:
            yield from _heading(title)
        for sentence in sentences:
            first, *rest = wrapped(sentence, " " * 5)
            yield from (f"   - {first.lstrip()}", *rest)


def _heading(title: str) -> tuple[str, str]:
    return "", paint(title, "heading")


def _indented(rows: Sequence[Sequence[str | Painted]]) -> Iterator[str]:
    return (f"   {line}" for line in table(rows))


def _hosts(found: Evidence) -> Iterator[str]:
    yield from _heading("Hosts and their sanitising")
    if found.hosts:
        yield from wrapped(f"It had {listed(found.hosts, MOST_HOSTS)}.")
    if not found.sanitising:
        yield from wrapped(wording.NO_RECORDS)
        return
    rows = [("Host", "When", "Recorded", "Done", "By", "Note")]
    for record in found.sanitising:
        done = ", ".join(record.done) + (", while powered off" if record.powered_off else "")
        rows.append((record.host, f"{record.when} use", moment(record.time), done, record.by, record.note))
    yield from _indented(rows)


def _controls(found: Evidence) -> Iterator[str]:
    yield from _heading("Published checklists")
    yield from wrapped(wording.OWN_MAPPING)
    source = None
    for control in found.controls:
        if control.source != source:
            source = control.source
            yield from _heading(source)
        yield f"   {control.id}  {control.asks}: {wording.result(control)}"
        yield from wrapped(control.checked, " " * 6)
