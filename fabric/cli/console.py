"""What all commands share: results to stdout, progress to stderr, and the exit status."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import click

from fabric.errors import InputError
from fabric.model.text import counted

if TYPE_CHECKING:
    from fabric.judge.findings import Report

EXIT = {"pass": 0, "fail": 1, "bad input": 2, "unproven": 3}
MOST_PROBLEMS = 200


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            from fabric.report.style import plain

            for problem in error.problems[:MOST_PROBLEMS]:
                where = problem.file if problem.line is None else f"{problem.file}:{problem.line}"
                click.echo(f"{plain(where)}: {plain(problem.cause)}\n  fix: {plain(problem.remedy)}", err=True)
            if len(error.problems) > 1:
                click.echo(f"{counted(len(error.problems), 'error')}.", err=True)
        except (PermissionError, NotADirectoryError, IsADirectoryError) as error:
            click.echo(f"{error.filename}: {error.strerror}\n  fix: check the path and its rights", err=True)
        sys.exit(EXIT["bad input"])


@contextmanager
def progress(label: str, count: int) -> Iterator[Callable[[], None]]:
    bar: Any = click.progressbar(length=count, label=label.ljust(22), file=sys.stderr, show_pos=True, show_eta=False)
    if not sys.stderr.isatty():
        click.echo(f"{label}: {counted(count, 'device')}", err=True)
        yield lambda: None
        return
    with bar:
        yield lambda: bar.update(1)


def finish(report: "Report", as_json: bool, full: bool) -> NoReturn:
    from fabric.report import terminal

    click.echo(json.dumps(report.to_json(), indent=1) if as_json else terminal.render(report, full))
    sys.exit(EXIT[report.verdict])
