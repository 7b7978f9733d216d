"""The journal, for people and for programs."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from fabric.deploy.journal import FORMAT, Journal
from fabric.model.text import listed
from fabric.report.style import paint, plain

MOST_EFFECTS = 6
_KINDS = {"pushed": "pass", "recorded": "pass", "cut off": "pass", "half done": "fail", "undone": "unproven"}


def _status(journal: Journal) -> str:
    return journal.status or ("not ended" if journal.undo_text is None else "half done")


def _subject(journal: Journal) -> str:
    return listed(journal.first.hosts or journal.owners - {""}) or "the ports of no tenant"


def _what(journal: Journal) -> str:
    """Such as `push acme`, or `remove globex, push acme`."""
    if not journal.removes:
        return f"{journal.first.action} {_subject(journal)}"
    staying = journal.owners - journal.removes - {""}
    return f"remove {listed(journal.removes)}" + (f", push {listed(staying)}" if staying else "")


def _serial(journal: Journal) -> int | None:
    """Of the last lock that a push wrote."""
    return max(record.serial for record in journal.begins) or None


def _commands(journal: Journal) -> Iterator[tuple[int, str, list[str]]]:
    for record in journal.records:
        for number, stage in enumerate(record.commands, 1):
            yield from ((number, device, commands) for device, commands in stage.items())


def lines(journal: Journal, commands: bool) -> Iterator[str]:
    """Describe one change of the journal. With `commands`, nothing is cut short and what was sent is listed."""
    first, status = journal.first, _status(journal)
    title = plain(f"{journal.number:>4}  {first.time}  {first.by}  {_what(journal)}")
    yield f"{title}  {paint(status, _KINDS.get(status, 'dim'))}"
    yield from (plain(f"        {line}") for line in _details(journal, full=commands))
    if commands:
        for number, device, sent in _commands(journal):
            yield from ("", paint(plain(f"! {device}, stage {number}"), "bold"), *map(plain, sent))


def _details(journal: Journal, full: bool) -> Iterator[str]:
    first = journal.first
    if first.text:
        yield first.text
    effects = [*(f"+ {line}" for line in first.gains), *(f"- {line}" for line in first.losses)]
    more = len(effects) - MOST_EFFECTS
    if more > 1 and not full:
        effects[MOST_EFFECTS:] = [f"and {more:,} more"]
    yield from effects
    if devices := journal.had("commit"):
        yield f"on {listed(devices)}"
    if first.revision:
        yield f"inventory at {first.revision}"
    if serial := _serial(journal):
        yield f"lock serial {serial}"
    for run in journal.begins[1:]:
        yield f"{run.time}  {run.by} went on with a {run.action}"
    yield from journal.records[-1].reasons[: None if full else 3]


def to_json(journals: list[Journal]) -> dict[str, Any]:
    """Return the changes, as `fabctl history --json` prints them."""
    return {"format": FORMAT, "changes": [_change(journal) for journal in journals]}


def _change(journal: Journal) -> dict[str, Any]:
    first = journal.first
    return {
        "number": journal.number,
        "action": first.action,
        "status": _status(journal),
        "tenants": sorted(journal.owners - {""}),
        "removes": sorted(journal.removes),
        "serial": _serial(journal),
        "hosts": first.hosts,
        "note": first.text,
        "runs": [
            {"action": run.action, "time": run.time, "by": run.by, "revision": run.revision} for run in journal.begins
        ],
        "gains": first.gains,
        "losses": first.losses,
        "devices": sorted(journal.had("commit")),
        "commands": [{"stage": number, "device": name, "lines": sent} for number, name, sent in _commands(journal)],
        "reasons": journal.records[-1].reasons,
    }


def half_done(journal: Journal, running: bool) -> Iterator[str]:
    """Warn of a change that has not ended: where each device stands, and how to finish or undo it."""
    first = journal.first
    what = f"The {first.action} of {_subject(journal)} that {first.by} began at {first.time}"
    if running:
        yield plain(f"{what} has not ended, and a command is changing devices now.")
        return
    yield f"{paint('HALF DONE', 'unproven')}  {plain(what)} did not end."
    standing: dict[str, list[str]] = defaultdict(list)
    for name, state in journal.standing().items():
        standing[state].append(name)
    planned = {name for _, name, _ in _commands(journal)}
    if untouched := planned - journal.standing().keys():
        standing["as before"] += untouched
    yield from (plain(f"   {listed(names)}: {state}") for state, names in standing.items())
    if first.action == "quarantine":
        yield plain(f"   Finish it with `fabctl quarantine {shlex.join(first.hosts)}`.")
    else:
        flags = "--all" if "" in journal.owners else " ".join(f"--tenant {name}" for name in sorted(journal.owners))
        if journal.removes:
            flags += " --remove"
        yield plain(f"   Finish it with the same `fabctl push` ({flags}), or undo it with `fabctl rollback`.")
