"""What all commands share: results to stdout, progress to stderr, and the exit status."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fabric.cli import verbosity
from fabric.cli.publish import void_reports
from fabric.errors import InputError, suggest
from fabric.model.text import counted

if TYPE_CHECKING:
    from fabric.findings.report import Report

log = logging.getLogger(__name__)

# 70 is EX_SOFTWARE of sysexits.h.
EXIT = {"pass": 0, "fail": 1, "bad input": 2, "unproven": 3, "unexpected error": 70}
MOST_PROBLEMS = 200
_WORDS = "fabctl.words"


class ErrorReportingGroup(click.Group):
    """A group of commands that answers a mistyped command with the closest one."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.commands and not args[0].startswith("-") and not ctx.resilient_parsing:
            remedy = suggest(args[0], self.commands, f"use one of: {', '.join(self.list_commands(ctx))}")
            raise click.UsageError(f"there is no command {args[0]!r}; {remedy}", ctx)
        return super().resolve_command(ctx, args)


class Commands(ErrorReportingGroup):
    """The `fabctl` group. It prints bad input as a cause and a fix, and exits 2."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        with verbosity.for_one_command():
            try:
                return super().main(*args, **kwargs)
            except SystemExit as ending:
                log.info("Exit status %s", ending.code or 0)
                raise

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_WORDS] = list(args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            if not ctx.resilient_parsing:
                void_reports(ctx.meta[_WORDS])
            raise

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError:
            void_reports(ctx.meta[_WORDS])
            raise
        except InputError as error:
            from fabric.report.style import plain

            for problem in error.problems[:MOST_PROBLEMS]:
                where = problem.file if problem.line is None else f"{problem.file}:{problem.line}"
                click.echo(f"{plain(where)}: {plain(problem.cause)}\n  fix: {plain(problem.remedy)}", err=True)
            if len(error.problems) > 1:
                click.echo(f"{counted(len(error.problems), 'error')}.", err=True)
        except (PermissionError, NotADirectoryError, IsADirectoryError) as error:
            click.echo(f"{error.filename}: {error.strerror}\n  fix: check the path and its rights", err=True)
        except (EOFError, BrokenPipeError) as error:
            # click would take these for the user's leaving, and exit with the status of `fail`.
            raise RuntimeError("connection closed") from error
        sys.exit(EXIT["bad input"])


@contextmanager
def progress(label: str, count: int) -> Iterator[Callable[[], None]]:
    """Show on stderr how many devices are done: as a bar on a terminal that no log shares, or else as one line."""
    bar: Any = click.progressbar(length=count, label=label.ljust(22), file=sys.stderr, show_pos=True, show_eta=False)
    if not sys.stderr.isatty() or verbosity.is_on():
        click.echo(f"{label}: {counted(count, 'device')}", err=True)
        yield lambda: None
        return
    with bar:
        yield lambda: bar.update(1)


def name_skipped(folders: Sequence[Path], addresses: Mapping[str, str] | None = None) -> None:
    """Name on stderr the files of a snapshot that were skipped, for a command that has no report to name them in.

    With `addresses`, the command reads only the devices that it has.
    """
    from fabric.collect import parts
    from fabric.report.style import plain

    devices = addresses or {}
    found = parts.find(folders, devices, addresses)
    others = [
        (name, "not a device of the inventory") for name in parts.holders(found) if devices and name not in devices
    ]
    for path, reason in (*parts.skipped(found), *sorted(others)):
        click.echo(plain(f"Skipped {path}: {reason}."), err=True)


def show(report: "Report", as_json: bool, full: bool, audited: bool = False) -> None:
    """Print a report, as text or as JSON."""
    from fabric.report import terminal

    click.echo(json.dumps(report.to_json(), indent=1) if as_json else terminal.render(report, full, audited))
