"""The commands that give a verdict."""

from pathlib import Path

import click

import fabric
from fabric.cli.console import finish, progress
from fabric.cli.options import FOLDER, full_option, json_option, tenants_option


@click.command()
@tenants_option
@click.option("--snapshot", type=FOLDER, metavar="DIR", help="Read this snapshot instead of the devices.")
@json_option
@full_option
@click.pass_obj
def verify(inventory: Path | None, tenants: tuple[str, ...], snapshot: Path | None, as_json: bool, full: bool) -> None:
    """Prove that tenants are connected and apart, as the intent says."""
    finish(fabric.verify(fabric.load(inventory), tenants, snapshot=snapshot, progress=progress), as_json, full)


@click.command()
@click.argument("folder", type=FOLDER, metavar="DIR")
@click.option("--vouch", multiple=True, metavar="REGEX", help="Take unknown lines that match whole for harmless.")
@json_option
@full_option
def audit(folder: Path, vouch: tuple[str, ...], as_json: bool, full: bool) -> None:
    """Prove that VRFs and partitions are apart in anybody's configs, with no intent."""
    finish(fabric.audit(folder, vouch=vouch), as_json, full)
