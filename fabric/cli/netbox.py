"""The commands that exchange data with NetBox. They touch no device."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import click

from fabric.cli.console import ErrorReportingGroup
from fabric.errors import InputError
from fabric.model.text import counted, listed

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _connection_options(command: _Function) -> _Function:
    file = click.Path(path_type=Path, exists=True, dir_okay=False)
    options = (
        click.option("--url", envvar="FABCTL_NETBOX_URL", show_envvar=True, required=True, help="NetBox's address."),
        click.option("--ca-file", type=file, metavar="FILE", help="The certificates to trust."),
        click.option("--allow-http", is_flag=True, help="Send the token in the clear to another machine."),
        click.option("--dry-run", is_flag=True, help="Show the changes, and make none."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _roles(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, str]]:
    from fabric.intent import values

    roles = []
    for text in given:
        pattern, _, role = text.rpartition("=")
        if not pattern:
            raise click.BadParameter("write it like 'eth*=frontend'")
        try:
            roles.append((pattern, values.name(role)))
        except values.Invalid as error:
            raise click.BadParameter(f"{error.cause}; {error.remedy}") from None
    return roles


def _name(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    if given is not None and not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,31}", given):
        raise click.BadParameter("use up to 32 small letters, digits, - and _")
    return given


@click.group(cls=ErrorReportingGroup)
def netbox() -> None:
    """Take the cabling from NetBox, and record IDs there. The token is in FABCTL_NETBOX_TOKEN."""


@netbox.command()
@_connection_options
@click.option("--site", "sites", multiple=True, metavar="SLUG", help="Read only this site. May be repeated.")
@click.option(
    "--role",
    "roles",
    multiple=True,
    callback=_roles,
    metavar="PATTERN=ROLE",
    help="The role of new NICs by their name, as in 'eth*=frontend'. May be repeated.",
)
@click.option("--prune", is_flag=True, help="Remove the cables, bonds and tenants that NetBox shows to be gone.")
@click.option("--allow-errors", is_flag=True, help="Write the files even if they then have errors, to mend by hand.")
@click.pass_obj
def pull(
    inventory: Path | None,
    url: str,
    ca_file: Path | None,
    allow_http: bool,
    dry_run: bool,
    sites: tuple[str, ...],
    roles: list[tuple[str, str]],
    prune: bool,
    allow_errors: bool,
) -> None:
    """Write devices, cabling, GUIDs, MACs and each host's tenant into the inventory, and print the diff."""
    from fabric.deploy import journal
    from fabric.intent.location import locate
    from fabric.netbox import dcim
    from fabric.netbox.client import Client
    from fabric.netbox.pull import draft_of
    from fabric.report.style import plain

    root = locate(inventory)
    with closing(Client(url, ca_file, allow_http)) as client:
        draft = draft_of(root, dcim.read(client, sites), roles, prune)
    for line in draft.diff():
        click.echo("\t".join(map(plain, line.split("\t"))))
    for reason, names in draft.notes.items():
        click.echo(plain(f"{reason}: {listed(set(names))}."), err=True)
    if not draft.changed:
        click.echo("Nothing to change.", err=True)
    elif dry_run:
        click.echo(f"This would change {counted(len(draft.changed), 'file')}.", err=True)
    elif draft.problems and not allow_errors:
        click.echo("Nothing was written, as the result has errors. --allow-errors writes it all the same.", err=True)
    else:
        with journal.alone(root):
            draft.write()
        click.echo(f"Wrote {listed(draft.changed)}. Review the diff, and then run `fabctl plan`.", err=True)
    if draft.problems:
        raise InputError(*draft.problems)


@netbox.command()
@_connection_options
@click.option(
    "--name",
    envvar="FABCTL_NETBOX_NAME",
    show_envvar=True,
    required=True,
    callback=_name,
    help="This inventory's own name in NetBox. Its objects get the tag fabctl-NAME.",
)
@click.pass_obj
def push(inventory: Path | None, url: str, ca_file: Path | None, allow_http: bool, dry_run: bool, name: str) -> None:
    """Record the lock's VRFs, route targets, VLANs, prefixes and VNIs in NetBox."""
    import fabric
    from fabric.netbox import push as recording
    from fabric.netbox import records
    from fabric.netbox.client import Client
    from fabric.report.style import plain

    design = fabric.load(inventory)
    counts: Counter[str] = Counter()
    with closing(Client(url, ca_file, allow_http)) as client:
        for action, noun, label in recording.push(client, design, name, dry_run):
            counts[action] += 1
            why = ", which is no longer wanted, as other objects refer to it" if action == "keep" else ""
            click.echo(plain(f"{action} {noun} {label}{why}"))
    if unsettled := records.unsettled(design):
        click.echo(f"Left as they are until `fabctl push` has settled their IDs: {listed(unsettled)}.", err=True)
    done = f"{counts['add']:,} added, {counts['change']:,} changed, {counts['remove']:,} removed"
    click.echo(f"A dry run, or there would be {done}." if dry_run else f"{done}.", err=True)
