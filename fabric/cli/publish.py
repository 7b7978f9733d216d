"""Report files. Each run replaces all that it names, and one that reaches no verdict leaves them saying so."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fabric.errors import InputError, Problem
from fabric.files import write_atomically

if TYPE_CHECKING:
    from fabric.judge.findings import Report
    from fabric.report.run import Run

STDOUT = "-"
SUFFIXES = {"html": (".html", ".htm"), "junit": (".xml",), "prometheus": (".prom", ".txt")}


@dataclass(slots=True)
class Files:
    run: "Run"
    # By format. Those that have been written are taken off.
    pending: dict[str, str]

    def check(self) -> None:
        problems = []
        places = [name if name == STDOUT else os.path.realpath(name) for name in self.pending.values()]
        if len(set(places)) < len(places):
            problems.append(
                Problem("--" + next(iter(self.pending)), None, "two reports name one file", "give each its own")
            )
        for kind, name in list(self.pending.items()):
            if cause := _unfit(name, kind):
                del self.pending[kind]
                remedy = f"name a new file, or one that ends in {SUFFIXES[kind][0]}; `-` is stdout"
                problems.append(Problem(name, None, cause, remedy))
        if problems:
            raise InputError(*problems)

    def write(self, report: "Report | None", full: bool = False) -> None:
        """A file that cannot be written does not keep the others stale."""
        problems: list[Problem] = []
        for kind, name in list(self.pending.items()):
            text = _render(kind, self.run, report, full)
            try:
                if name == STDOUT:
                    click.echo(text.encode(), nl=False)
                else:
                    write_atomically(Path(os.path.realpath(name)), text)
            except InputError as error:
                problems += error.problems
            del self.pending[kind]
        if problems:
            raise InputError(*problems)

    def void(self) -> None:
        try:
            self.write(None)
        except InputError as error:
            print(error, file=sys.stderr)


def _render(kind: str, run: "Run", report: "Report | None", full: bool) -> str:
    if kind == "html":
        from fabric.report import page

        return page.render(run, report, full)
    from fabric.report import junit, prometheus

    return junit.render(run, report) if kind == "junit" else prometheus.render(run, report)


def _is_report(name: str) -> bool:
    from fabric.report.run import MARK

    with suppress(OSError):
        if os.path.isfile(name):
            with open(name, "rb") as stream:
                return MARK.encode() in stream.read(200)
    return False


def _unfit(name: str, kind: str) -> str | None:
    """A slip of the hand must not put a report in the place of a config, or of /dev/null."""
    if name.startswith("-"):
        return None if name == STDOUT else "it looks like an option, and not like a file"
    if name and not os.path.exists(name):
        return None
    if not os.path.isfile(name):
        return "it is not a regular file"
    if os.path.getsize(name) and not name.lower().endswith(SUFFIXES[kind]) and not _is_report(name):
        return "it exists, and is no report"
    return None


@contextmanager
def publishing(run: "Run", names: dict[str, str | None]) -> Iterator[Files]:
    files = Files(run, {kind: name for kind, name in names.items() if name is not None})
    # A timer or a CI job that runs out of time ends us by SIGTERM.
    watched = files.pending and threading.current_thread() is threading.main_thread()
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler) if watched else None
    try:
        files.check()
        yield files
    except BaseException:
        files.void()
        raise
    finally:
        if earlier is not None:
            signal.signal(signal.SIGTERM, earlier)


def void_reports(words: list[str]) -> None:
    """For a command line that is not understood. It may mean anything, so only fabctl's own reports are replaced."""
    options: list[click.Parameter] = [click.Option([f"--{name}"]) for name in (*SUFFIXES, "name")]
    options.append(click.Option(["--tenant", "-t"], multiple=True))
    lenient = click.Command(None, params=options, add_help_option=False)
    given = lenient.make_context(None, list(words), resilient_parsing=True, ignore_unknown_options=True).params
    if names := {kind: given[kind] for kind in SUFFIXES if given[kind] and _is_report(given[kind])}:
        from fabric.report.run import Run

        command = "audit" if "audit" in words else "verify"
        Files(Run(command, given["name"] or "", tuple(dict.fromkeys(given["tenant"] or ()))), names).void()
