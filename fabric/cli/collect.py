"""Saving a snapshot."""

import sys
from pathlib import Path

import click

import fabric
from fabric.cli.console import EXIT, progress
from fabric.cli.options import FOLDER


@click.command()
@click.option("--out", type=FOLDER, required=True, metavar="DIR", help="A new folder, or a snapshot to replace.")
@click.pass_obj
def collect(inventory: Path | None, out: Path) -> None:
    """Save a snapshot of the devices, with secrets removed."""
    from fabric.deploy import snapshot
    from fabric.deploy.connect import Connector
    from fabric.model.text import counted
    from fabric.report.style import plain

    design = fabric.load(inventory)
    snapshot.check_writable(out)
    readings = Connector(design.inventory).collect(progress)
    snapshot.write(out, readings)
    failed, twins = [x for x in readings if x.gaps], sum(x.twin for x in readings)
    kind = f" ({counted(twins, 'twin')})" if twins else ""
    click.echo(f"Saved {len(readings) - len(failed):,} of {counted(len(readings), 'device')}{kind} to {out}.")
    for reading in failed:
        click.echo(plain(f"{reading.name} did not answer: {reading.gaps[0].source.text}"))
    sys.exit(EXIT["unproven" if failed else "pass"])
