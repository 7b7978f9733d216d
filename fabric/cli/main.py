"""The command line's entry point."""

import gc
import sys
from dataclasses import dataclass
from pathlib import Path

import click

from fabric.cli import (
    change,
    check,
    collect,
    evidence,
    hosts,
    importing,
    intent,
    lab,
    netbox,
    relock,
    serve,
    streams,
    tokens,
    tools,
    verbosity,
)
from fabric.cli.console import EXIT, Commands
from fabric.collect import signals

# These build one model and end. The collector would scan all of it, to free next to nothing.
_ONE_MODEL = ("audit", "explain", "render", "verify")
_CHANGE_DEVICES = ("push", "quarantine", "rollback")


@dataclass(slots=True)
class _OwnProcess:
    """Tells `cli` that it is not part of another program, and `main` which command ran."""

    command: str | None = None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option(
    "--inventory",
    "-i",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The inventory. Default: FABCTL_INVENTORY, else the nearest fabric.yaml at or above here.",
)
@click.version_option(package_name="fabctl", prog_name="fabctl")
@click.pass_context
def cli(context: click.Context, inventory: Path | None) -> None:
    """Compile, push and prove tenant isolation on shared GPU fabrics.

    Exit status: 0 pass, 1 fail or a push refused or undone, 2 bad input, 3 unproven, 70 an unexpected error.
    """
    if isinstance(context.obj, _OwnProcess):
        context.obj.command = context.invoked_subcommand
        if context.invoked_subcommand in _ONE_MODEL:
            gc.disable()
    context.obj = inventory
    if context.invoked_subcommand in _CHANGE_DEVICES:
        context.with_resource(signals.command(streams.say_stopping))
    # `history` does this itself, as with --tenant it may not say whose push it is. `evidence` never may.
    if context.invoked_subcommand not in ("init", "audit", "import", "schema", "completion", "history", "evidence"):
        change.announce_half_done(inventory)


for module in (importing, change, check, collect, evidence, hosts, intent, relock, tools):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            cli.add_command(command)
cli.add_command(lab.lab)
cli.add_command(serve.serve)
cli.add_command(tokens.token)
cli.add_command(netbox.netbox)
verbosity.add_options(cli)


def main() -> None:
    """Run `fabctl` as a process of its own."""
    # The model is millions of small objects that live to the end. The default keeps scanning them, also at exit.
    gc.set_threshold(4_000_000, 4, 4)
    stdout, process = streams.protect(), _OwnProcess()
    try:
        cli(prog_name="fabctl", obj=process)
    except SystemExit as ending:
        sys.stdout.flush()
        if stdout.lost:
            click.echo(f"stdout: cannot write: {stdout.lost}\n  fix: make room, or send it elsewhere", err=True)
            # A script must not take a cut-off file for the result. Where the result is a change, that was made.
            if not ending.code and process.command not in (*_CHANGE_DEVICES, "sanitised"):
                sys.exit(EXIT["bad input"])
        raise
    except Exception as error:
        from fabric.cli import crash

        try:
            crash.report(error, process.command, sys.argv[1:])
        finally:
            # Python's own status for an error is that of the verdict `fail`.
            sys.exit(EXIT["unexpected error"])
    finally:
        gc.freeze()
