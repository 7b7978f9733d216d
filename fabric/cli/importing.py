"""The command that adopts a running fabric."""

import json
from pathlib import Path

import click

from fabric.cli.options import FOLDER, Parts, full_option, json_option


@click.command(name="import")
@click.argument("snapshot", type=FOLDER, nargs=-1, required=True, metavar="SNAPSHOT...")
@click.option(
    "--out", type=click.Path(path_type=Path), default=".", metavar="DIR", help="A new or empty folder.  [default: here]"
)
@click.option(
    "--cabling",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="A cabling.csv that names the hosts and the links.",
)
@click.option(
    "--service",
    "services",
    multiple=True,
    metavar="VRF",
    help="A VRF that tenants are meant to share. May be repeated.",
)
@click.option(
    "--trust-gateways", is_flag=True, help="Trust each gateway to keep the tenants on its subinterfaces apart."
)
@click.option(
    "--policy",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="An audit's policy, for its services, gateways and links.",
)
@click.option("--twins", is_flag=True, help="Rehearse: make the devices twins that boot from the snapshot.")
@json_option
@full_option
def import_(
    snapshot: Parts,
    out: Path,
    cabling: Path | None,
    services: tuple[str, ...],
    trust_gateways: bool,
    policy: Path | None,
    twins: bool,
    as_json: bool,
    full: bool,
) -> None:
    """Write an inventory from the snapshot of a running fabric, or its parts. Touches no device."""
    from fabric.files import write_text
    from fabric.importer import report
    from fabric.importer.run import adopt
    from fabric.importer.survey import Choices
    from fabric.policy.reading import load

    done = adopt(snapshot, out, Choices(services, trust_gateways, cabling, twins, load(policy) if policy else None))
    write_text(out / report.FILE, click.unstyle("\n".join(report.notes(done, full=True))) + "\n")
    if as_json:
        click.echo(json.dumps(report.to_json(done), indent=1))
    else:
        click.echo("\n".join(report.lines(done, snapshot, out, full)))
