"""The options and the kinds of name that several commands have. Each kind completes in the shell."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from fabric import processes
from fabric.cli import completion
from fabric.cli.console import progress
from fabric.errors import suggest

_Function = TypeVar("_Function", bound=Callable[..., Any])
# A snapshot's folder, or those of its parts.
Parts = tuple[Path, ...]


class Name(click.types.StringParamType):
    """A name from the inventory. The command checks it, with `errors.require_known`, once that is loaded."""

    def __init__(self, candidates: Callable[[Path | None, str], Iterable[str]]) -> None:
        self._candidates = candidates

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        found = completion.matching(self._candidates, ctx.find_root().params.get("inventory"), incomplete)
        return [CompletionItem(name) for name in found]


class Choice(click.Choice[str]):
    """One of a few fixed words. A mistyped one is answered with the closest."""

    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return f"there is no {value!r}; {suggest(str(value), self.choices, 'use one of: ' + ', '.join(self.choices))}"


FOLDER = click.Path(path_type=Path, file_okay=False)
TENANT, HOST, DEVICE = Name(completion.tenants), Name(completion.hosts), Name(completion.devices)
PLATFORM = Name(completion.platforms)

tenants_option = click.option(
    "--tenant",
    "-t",
    "tenants",
    type=TENANT,
    multiple=True,
    metavar="NAME",
    help="A tenant or service. May be repeated.",
)
snapshot_option = click.option(
    "--snapshot", type=FOLDER, multiple=True, metavar="DIR", help="Read this snapshot, or these parts, not the devices."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
full_option = click.option("--full", is_flag=True, help="Print every finding and every quoted line.")


def _use_processes(context: click.Context, _: click.Parameter, jobs: int | None) -> None:
    context.with_resource(processes.using(jobs, progress))


jobs_option = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1, 256),
    metavar="N",
    expose_value=False,
    callback=_use_processes,
    help="Processes for a large fabric. Default: one for each core, up to 8.",
)
no_cache_option = click.option("--no-cache", is_flag=True, help="Parse every switch, and keep none for the next run.")


def report_options(command: _Function) -> _Function:
    """Add to a command the options that name report files."""
    # Nothing is checked here: a refusal must come where the other files can still be replaced.
    file = click.Path(readable=False, allow_dash=True)
    options = (
        click.option("--html", type=file, metavar="FILE", help="Write a self-contained page."),
        click.option("--junit", type=file, metavar="FILE", help="Write JUnit XML."),
        click.option("--prometheus", type=file, metavar="FILE", help="Write metrics in Prometheus's text format."),
        click.option("--name", default="", metavar="TEXT", help="What those files call the fabric."),
        click.option(
            "--hand-over", is_flag=True, help="With --tenant, the files name no other tenant. Make stdout so too."
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command
