"""The command line's entry point."""

import gc
from pathlib import Path

import click

from fabric.cli import adopt, change, check, collect, hosts, intent, lab, tools
from fabric.cli.console import Commands

_OWN_PROCESS = object()
# These build one model and end. The collector would scan all of it, to free next to nothing.
_ONE_MODEL = ("audit", "explain", "render", "verify")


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

    Exit status: 0 pass, 1 fail or a push refused or undone, 2 bad input, 3 unproven.
    """
    if context.obj is _OWN_PROCESS and context.invoked_subcommand in _ONE_MODEL:
        gc.disable()
    context.obj = inventory
    if context.invoked_subcommand not in ("init", "audit", "import", "schema", "completion"):
        change.announce_half_done(inventory)


for module in (adopt, change, check, collect, hosts, intent, tools):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            cli.add_command(command)
cli.add_command(lab.lab)


def main() -> None:
    # The model is millions of small objects that live to the end. The default keeps scanning them, also at exit.
    gc.set_threshold(4_000_000, 4, 4)
    try:
        cli(prog_name="fabctl", obj=_OWN_PROCESS)
    finally:
        gc.freeze()
