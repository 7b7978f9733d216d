"""The commands that plan a change, make it, undo it and list it."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

import fabric
from fabric.cli.console import EXIT, name_skipped, progress
from fabric.cli.options import Parts, jobs_option, no_cache_option, snapshot_option, tenants_option
from fabric.collect import signals
from fabric.errors import InputError, Problem
from fabric.model.text import listed
from fabric.store import shared_url

if TYPE_CHECKING:
    from fabric.deploy.plan import Plan
    from fabric.intent.design import Design

FILE = click.Path(path_type=Path, dir_okay=False)
yes_option = click.option("--yes", "-y", is_flag=True, help="Change real devices without asking.")
all_option = click.option("--all", "everything", is_flag=True, help="Every tenant and service, and the ports of none.")
remove_option = click.option("--remove", is_flag=True, help="Remove the named tenants whose file is gone.")


def say(lines: Iterable[str], err: bool = False) -> None:
    """Print lines to stdout, or with `err` to stderr."""
    for line in lines:
        click.echo(line, err=err)


def announce_half_done(inventory: Path | None) -> None:
    """Warn of each change that is half done. What is wrong with the inventory, the command itself says."""
    from fabric.intent.location import locate

    with suppress(InputError):
        root = locate(inventory)
        if not shared_url() and not any(root.glob(".fabctl/journal/*.open")):
            return
        from fabric.deploy import journal
        from fabric.report import history

        try:
            for change in journal.unfinished(root):
                say(history.half_done(change, journal.is_busy(root)), err=True)
        except InputError as error:
            click.echo(f"A change may be half done, and its journal cannot be read: {error}", err=True)


@click.command()
@tenants_option
@all_option
@remove_option
@snapshot_option
@click.option("--out", type=FILE, metavar="FILE", help="Save the plan, for review and for `push --plan`.")
@click.option("--json", "as_json", is_flag=True, help="Print the plan as JSON, as --out saves it.")
@jobs_option
@no_cache_option
@click.pass_obj
def plan(
    inventory: Path | None,
    tenants: tuple[str, ...],
    *,
    everything: bool,
    remove: bool,
    snapshot: Parts,
    out: Path | None,
    as_json: bool,
    no_cache: bool,
) -> None:
    """Show the commands for each device, and what becomes reachable or unreachable. The default is --all."""
    from fabric.deploy import saved
    from fabric.report import changes

    if everything and (tenants or remove):
        raise click.UsageError("Give either --tenant NAME or --all. --remove goes with --tenant.")
    made = fabric.plan(
        fabric.load(inventory),
        tenants or None,
        remove=remove,
        snapshot=snapshot or None,
        progress=progress,
        cache=not no_cache,
    )
    if snapshot:
        name_skipped(snapshot, {name: device.address for name, device in made.design.inventory.devices.items()})
    if as_json:
        click.echo(saved.of(made).text(), nl=False)
    else:
        say(changes.plan_lines(made, commands=True))
    if out and not made.refusals:
        saved.write(out, saved.of(made))
        click.echo(f"Saved to {out}. `fabctl push --plan` applies just this, or nothing.", err=as_json)
    sys.exit(EXIT["fail" if made.refusals else "pass"])


@click.command()
@tenants_option
@all_option
@click.option("--plan", "file", type=FILE, metavar="FILE", help="Apply exactly what `plan --out` saved.")
@remove_option
@yes_option
@jobs_option
@no_cache_option
@click.pass_obj
def push(
    inventory: Path | None,
    tenants: tuple[str, ...],
    *,
    everything: bool,
    file: Path | None,
    remove: bool,
    yes: bool,
    no_cache: bool,
) -> None:
    """Plan, prove, apply, read back, verify and confirm."""
    from fabric.deploy import saved, saved_ids

    if everything + bool(tenants) + bool(file) != 1 or (remove and not tenants):
        raise click.UsageError("Give either --tenant NAME or --all, or --plan FILE. --remove goes with --tenant.")
    reviewed = saved.read(file) if file else None
    names = reviewed.tenants if reviewed else list(tenants) or None
    design = saved_ids.keeping(fabric.load(inventory), reviewed.ids if reviewed else [])
    made = fresh_plan(design, names, bool(reviewed.removes) if reviewed else remove, not no_cache)
    if reviewed and not made.refusals:
        made = replace(made, refusals=list(saved.departures(reviewed, made)))
        if not made.refusals and (rewritten := saved.rewritten(reviewed, saved.of(made))):
            click.echo(f"A push since has changed the commands for {listed(rewritten)}, but not what they lead to.")
    carry_out(made, yes, reviewed.name if reviewed else "")


def fresh_plan(design: "Design", names: list[str] | None, remove: bool = False, cache: bool = False) -> "Plan":
    """End the commits that a half-done push left open, and plan from the devices. Exits 1 if that fails."""
    from fabric.deploy.scope import check_names
    from fabric.report import changes

    check_names(design, names or ())
    if found := fabric.recover(design, progress=progress):
        say(changes.refused(found))
        sys.exit(EXIT["fail"])
    return fabric.plan(design, names, remove=remove, progress=progress, cache=cache)


def carry_out(made: "Plan", yes: bool, saved_as: str = "") -> None:
    """Show a plan, ask before it changes real devices, push it and print the verdict. Exits 1 unless all is done."""
    from fabric.deploy import push as pushing
    from fabric.intent import allocate, lock
    from fabric.report import changes, terminal
    from fabric.verifier import verdict

    asks = not yes and not made.refusals and any(not made.devices[name].twin for name in made.changed)
    say(changes.plan_lines(made, commands=asks))
    if made.refusals or (asks and not _agreed()):
        sys.exit(EXIT["fail"])
    with signals.deferred():
        outcome = pushing.push(made, progress, recheck=asks, saved_as=saved_as)
    say(changes.outcome_lines(made, outcome))
    if not outcome.ok:
        sys.exit(EXIT["fail"])
    design = allocate.again(made.design.written, lock.read(made.design.inventory.root))
    named = [] if "" in made.owners else sorted(made.owners & design.tenants.keys())
    report = verdict.verify(design, outcome.devices, named)
    click.echo(next(terminal.headline(report)))
    if outcome.remains or made.withheld:
        sys.exit(EXIT["fail"])
    if report.verdict != "pass":
        click.echo("The push itself is complete. `fabctl verify` shows each finding.")


def load_in_an_emergency(inventory: Path | None) -> "Design":
    """Load the inventory, or failing that only its cabling and its lock.

    A mistake in a tenant's file must not keep a host connected, or a push half done.
    """
    from fabric.deploy import as_pushed
    from fabric.intent.location import locate

    try:
        return fabric.load(inventory)
    except InputError:
        design = as_pushed.load(locate(inventory))
    click.echo("The intent has errors, which `fabctl validate` lists. Going by the cabling and the lock.", err=True)
    return design


def _agreed() -> bool:
    try:
        if click.confirm("Change these real devices?", err=True):
            return True
    except (click.Abort, OSError):
        click.echo(err=True)
    click.echo("Nothing was sent. To go on without a prompt, add --yes.", err=True)
    return False


@click.command()
@yes_option
@click.pass_obj
def rollback(inventory: Path | None, yes: bool) -> None:
    """Undo the push that is half done, back to what was running before it."""
    from fabric.deploy import journal
    from fabric.report import changes

    design = load_in_an_emergency(inventory)
    begun, devices = journal.unfinished_push(design.inventory.root), design.inventory.devices
    real = begun and any(name in devices and not devices[name].twin for name in begun.had("commit"))
    if real and not yes and not _agreed():
        sys.exit(EXIT["fail"])
    outcome = fabric.rollback(design, progress=progress)
    say(changes.rollback_lines(outcome))
    sys.exit(EXIT["pass" if outcome.status == "undone" and not outcome.remains else "fail"])


@click.command()
@click.argument("number", type=int, required=False)
@tenants_option
@click.option("--json", "as_json", is_flag=True, help="Print the changes as JSON.")
@click.pass_obj
def history(inventory: Path | None, number: int | None, tenants: tuple[str, ...], as_json: bool) -> None:
    """List who changed what. With a NUMBER, show that change's commands.

    With --tenant, no other tenant is named.
    """
    from fabric.deploy import journal
    from fabric.intent.location import locate
    from fabric.report import history as shown
    from fabric.report.own_history import OwnHistory

    root = locate(inventory)
    if not tenants:
        announce_half_done(inventory)
    every = journal.history(root)
    found = [change for change in every if number in (None, change.number)]
    if number is not None and not found:
        raise InputError(Problem("NUMBER", None, f"there is no change {number}", "list them with `fabctl history`"))
    if tenants:
        if journal.unfinished(root):
            click.echo("A change has not ended. `fabctl history` with no --tenant says more.", err=True)
        found = list(filter(None, map(OwnHistory(root, every, tenants).of, found)))
    if as_json:
        click.echo(json.dumps(shown.to_json(found), indent=1))
    elif found:
        for change in found:
            say(shown.lines(change, commands=number is not None))
    else:
        whose = " of those tenants" if tenants else ""
        click.echo(f"No change{whose} was made{'' if shared_url() else ' from this folder'}.")
