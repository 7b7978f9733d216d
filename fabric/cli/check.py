"""The commands that give a verdict."""

import json
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

import fabric
from fabric.cli.console import EXIT, progress, show
from fabric.cli.options import (
    FOLDER,
    HOST,
    Parts,
    full_option,
    jobs_option,
    json_option,
    no_cache_option,
    report_options,
    snapshot_option,
    tenants_option,
)
from fabric.cli.publish import STDOUT, publishing
from fabric.cli.serve import SECONDS
from fabric.errors import InputError
from fabric.service.settings import Settings, from_environment

if TYPE_CHECKING:
    from fabric.findings.report import Report
    from fabric.intent.design import Design

_Judged = tuple["Report", "Design | None"]
_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command()
@tenants_option
@snapshot_option
@json_option
@full_option
@report_options
@click.option("--record", is_flag=True, help="Add the verdict to the history, as the server does.")
@click.option("--max-age", type=SECONDS, metavar="SECONDS", help="How long a recorded pass counts. Default: 900.")
@jobs_option
@no_cache_option
@click.pass_obj
def verify(
    inventory: Path | None,
    /,
    tenants: tuple[str, ...],
    snapshot: Parts,
    record: bool,
    max_age: int | None,
    no_cache: bool,
    **output: Any,
) -> None:
    """Prove that tenants are connected and apart, as the intent says."""

    def judge() -> _Judged:
        if (record and tenants) or (max_age and not record):
            raise click.UsageError("--record takes no --tenant, as it records all of them. --max-age goes with it.")
        if record:
            return _record(inventory, snapshot, output["name"], max_age)
        design = fabric.load(inventory)
        return fabric.verify(design, tenants, snapshot=snapshot or None, progress=progress, cache=not no_cache), design

    _conclude("verify", judge, tenants, **output)


def _record(inventory: Path | None, snapshot: Parts, name: str, max_age: int | None) -> _Judged:
    from fabric.intent.location import locate
    from fabric.service import checking, webhook
    from fabric.store.database import open_store

    root, settings = locate(inventory), from_environment(Settings(name))
    store, age = open_store(root), timedelta(seconds=max_age) if max_age else settings.max_age
    try:
        design, report, check = checking.run(store, root, "command", age, snapshot or None, progress)
    finally:
        if not webhook.announce(store, settings):
            click.echo("The webhook did not take the call. The next run calls it again.", err=True)
    click.echo(f"Recorded as check {check.id}." if check else "Not recorded: a later check came first.", err=True)
    return report, design


@click.command()
@click.argument("folder", type=FOLDER, nargs=-1, required=True, metavar="DIR...")
@click.option("--tenant", "-t", "tenants", multiple=True, metavar="NAME", help="A VRF or partition. May be repeated.")
@click.option("--vouch", multiple=True, metavar="REGEX", help="Take unknown lines that match whole for harmless.")
@click.option("--policy", type=_FILE, metavar="FILE", help="What the fabric shares on purpose, as a policy.yaml.")
@click.option("--suggest-policy", "draft", type=_FILE, metavar="FILE", help="Draft a policy in a new file, for review.")
@json_option
@full_option
@report_options
@jobs_option
def audit(
    folder: Parts,
    tenants: tuple[str, ...],
    vouch: tuple[str, ...],
    policy: Path | None,
    draft: Path | None,
    **output: Any,
) -> None:
    """Prove that VRFs and partitions are apart in anybody's configs, with no intent."""

    def judge() -> _Judged:
        from fabric.findings.standing import limited

        report = fabric.audit(folder, vouch=vouch, policy=policy)
        report = limited(report, tenants) if tenants else report
        if draft:
            _suggest_policy(folder, vouch, policy, draft)
        return report, None

    _conclude("audit", judge, tenants, **output)


def _suggest_policy(folder: Parts, vouch: tuple[str, ...], policy: Path | None, draft: Path) -> None:
    """The run's own verdict stays as it is: a draft counts only once a person gives it to --policy."""
    from fabric.importer.policy import suggest
    from fabric.report import words
    from fabric.report.style import plain

    report = suggest(folder, draft, vouch, policy)
    left = words.errors(report.findings)
    outcome = f"{report.verdict} ({left})" if left else report.verdict
    click.echo(plain(f"Wrote {draft}. Review it, then give it to --policy. As drafted, it gives: {outcome}."), err=True)


def _conclude(
    command: str,
    judge: Callable[[], _Judged],
    tenants: tuple[str, ...],
    *,
    as_json: bool,
    full: bool,
    hand_over: bool,
    name: str,
    **paths: str | None,
) -> NoReturn:
    from fabric.report.run import Run

    run = Run(command, name, tuple(dict.fromkeys(tenants)))
    with publishing(run, paths) as files:
        from fabric.report import handover

        if hand_over and not tenants:
            raise click.UsageError("--hand-over needs --tenant NAME, to say whose report it is.")
        if as_json and STDOUT in paths.values():
            raise click.UsageError("--json and a report to `-` both want stdout. Give the report a file.")
        report, design = judge()
        shown = handover.build(report, design) if tenants and (hand_over or files.pending) else report
        files.write(shown, full)
    # A file that could not be written must not hide what was found.
    if STDOUT not in paths.values():
        show(shown if hand_over else report, as_json, full, run.audited)
    if files.problems:
        raise InputError(*files.problems)
    sys.exit(EXIT[report.verdict])


@click.command()
@click.argument("source", type=HOST, metavar="SRC")
@click.argument("destination", type=HOST, metavar="DST")
@snapshot_option
@json_option
@full_option
@click.pass_obj
def explain(inventory: Path | None, source: str, destination: str, snapshot: Parts, as_json: bool, full: bool) -> None:
    """Say why two hosts can or cannot talk, on each plane and in both directions.

    SRC and DST are hosts of the cabling, or single ports as host:nic. The answer comes from what the devices hold.
    Exit status: 0 if it is what the intent says, 1 if it is not, 3 if that is unproven.
    """
    from fabric.explain import hosts, pair
    from fabric.report import explanation, terminal

    design = fabric.load(inventory)
    ends = hosts.find(design, source, destination)
    found = pair.explain(design, fabric.verify(design, snapshot=snapshot or None, progress=progress), *ends)
    if as_json:
        click.echo(json.dumps(found.to_json() | found.report.grounds_to_json(), indent=1))
    else:
        click.echo("\n".join((*explanation.lines(found, full), "", *terminal.grounds(found.report, full))))
    sys.exit(EXIT[found.verdict])
