"""The commands that touch no device."""

import csv
import json
import shlex
import sys
from pathlib import Path

import click

import fabric
from fabric.cli.options import FOLDER, PLATFORM, jobs_option, json_option, tenants_option


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option("--platform", type=PLATFORM, help="The switches' platform.")
@click.option("--leaves", type=click.IntRange(1, 16384), help="Leaves, each with 32 GPU ports and up to 8 tenants.")
@click.option("--tenants", type=click.IntRange(1, 16384), help="Tenants.  [default: 3]")
def init(folder: Path, platform: str | None, leaves: int | None, tenants: int | None) -> None:
    """Write a working inventory on twins, with nothing pushed yet."""
    from fabric import platforms
    from fabric.intent import starter
    from fabric.model.text import listed

    names = starter.create(folder, platform or platforms.DEFAULT, leaves, tenants)
    click.echo(f"Wrote {folder}, with {listed(names)} on twins. Next:")
    click.echo(f"  cd {shlex.quote(str(folder))} && fabctl push --all && fabctl verify")


@click.command()
@click.pass_obj
def validate(inventory: Path | None) -> None:
    """Report every error in the intent. Touches no device."""
    from fabric.model.text import counted, listed
    from fabric.planes.gpu.intent import tenancy
    from fabric.planes.storage.intent import storage

    design = fabric.load(inventory)
    for *_, problem in tenancy.concerns(design.inventory):
        click.echo(f"{problem.file}:{problem.line}: warning: {problem.cause}\n  fix: {problem.remedy}", err=True)
    services = sum(tenant.is_service for tenant in design.tenants.values())
    devices = design.inventory.devices
    hosts = design.inventory.cabling.hosts.keys() - {*design.inventory.managers, *storage.arrays(design.inventory)}
    counts = {"tenant": len(design.tenants) - services, "service": services, "host": len(hosts), "device": len(devices)}
    click.echo(f"The intent is valid: {', '.join(counted(count, noun) for noun, count in counts.items())}.")
    if design.departed:
        click.echo(f"The lock still holds {listed(design.departed)}, whose file is gone. A push by name removes it.")


@click.command()
@click.option("--out", type=FOLDER, required=True, metavar="DIR", help="Where to write <device>.cfg.")
@jobs_option
@click.pass_obj
def render(inventory: Path | None, out: Path) -> None:
    """Write each device's config, offline.

    A real switch gets its tenant layer alone; a twin gets its day-0 underlay too.
    It overwrites no file but its own.
    """
    from fabric.compiler import configs
    from fabric.deploy import rendering
    from fabric.model.text import counted, listed

    design = fabric.load(inventory)
    rendered, others = configs.render(design), configs.host_files(design)
    rendering.write(out, {f"{name}.cfg": config for name, config in rendered.items()} | others)
    also = f", and {counted(len(others), 'file')} for GPU servers," if others else ""
    click.echo(f"Wrote {counted(len(rendered), 'config')}{also} to {out}.")
    if provisional := design.provisional:
        click.echo(f"The IDs of {listed(provisional)} are provisional until a push writes them to allocations.lock.")


@click.command()
@tenants_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "kea", "kea6"]),
    default="csv",
    help="kea and kea6 are subnets and reservations for Kea's two servers, by the column `mac`.",
)
@click.pass_obj
def addresses(inventory: Path | None, tenants: tuple[str, ...], form: str) -> None:
    """Print each NIC's addresses, to configure hosts, gateways and DHCP servers from."""
    from fabric.report import addressing, kea

    design = fabric.load(inventory)
    if form == "csv":
        csv.writer(sys.stdout, lineterminator="\n").writerows(addressing.rows(design, tenants))
    else:
        click.echo(json.dumps(kea.config(design, tenants, 6 if form == "kea6" else 4), indent=1))
    if design.provisional & set(tenants or design.tenants):
        click.echo("Some of these are provisional until a push writes them to allocations.lock.", err=True)


@click.command()
@tenants_option
@json_option
@click.pass_obj
def show(inventory: Path | None, tenants: tuple[str, ...], as_json: bool) -> None:
    """List tenants, their IDs, and how full each pool is. Touches no device."""
    from fabric.report import overview

    found = overview.of(fabric.load(inventory), tenants)
    click.echo(json.dumps(found, indent=1) if as_json else "\n".join(overview.lines(found, networks=bool(tenants))))
