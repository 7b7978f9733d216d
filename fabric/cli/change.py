"""The commands that change devices."""

import sys
from pathlib import Path

import click

import fabric
from fabric.cli.console import EXIT, progress
from fabric.cli.options import tenants_option


@click.command()
@tenants_option
@click.pass_obj
def plan(inventory: Path | None, tenants: tuple[str, ...]) -> None:
    """Show the commands for each device, and what becomes reachable or unreachable."""
    from fabric.report import changes

    made = fabric.plan(fabric.load(inventory), tenants or None, progress=progress)
    click.echo("\n".join(changes.plan_lines(made, commands=True)))
    sys.exit(EXIT["fail" if made.refusals else "pass"])


@click.command()
@tenants_option
@click.option("--all", "everything", is_flag=True, help="Every tenant and service, and the ports of none.")
@click.option("--yes", "-y", is_flag=True, help="Change real devices without asking.")
@click.pass_obj
def push(inventory: Path | None, tenants: tuple[str, ...], everything: bool, yes: bool) -> None:
    """Plan, prove, apply, read back, verify and confirm."""
    from fabric.judge import verdict
    from fabric.report import changes, terminal

    if everything == bool(tenants):
        raise click.UsageError("Give either --tenant NAME or --all.")
    made = fabric.plan(fabric.load(inventory), tenants or None, progress=progress)
    asks = not yes and not made.refusals and any(not made.devices[name].twin for name in made.changed)
    click.echo("\n".join(changes.plan_lines(made, commands=asks)))
    if made.refusals or (asks and not _agreed()):
        sys.exit(EXIT["fail"])
    outcome = fabric.push(made, progress=progress)
    for line in changes.outcome_lines(made, outcome):
        click.echo(line)
    if not outcome.ok:
        sys.exit(EXIT["fail"])
    report = verdict.verify(fabric.load(inventory), outcome.devices, [x for x in tenants if x in made.design.tenants])
    click.echo(next(terminal.headline(report)))
    if report.verdict != "pass":
        click.echo("The push itself is complete. `fabctl verify` shows each finding.")


def _agreed() -> bool:
    try:
        if click.confirm("Change these real devices?", err=True):
            return True
    except click.Abort:
        click.echo(err=True)
    click.echo("Nothing was sent. To push without a prompt, add --yes.", err=True)
    return False
