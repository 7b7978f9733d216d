"""The command that hands a tenant its evidence."""

import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fabric.cli.console import EXIT
from fabric.cli.options import TENANT, json_option
from fabric.cli.publish import STDOUT, Files
from fabric.errors import InputError, Problem, require_known
from fabric.files import write_atomically

if TYPE_CHECKING:
    from fabric.service.evidence.document import Evidence


@click.command()
@click.option("--tenant", "-t", type=TENANT, required=True, metavar="NAME", help="Whose evidence it is.")
@click.option("--since", required=True, metavar="DATE", help="Such as 2026-10-01, or 2026-10-01T08:00. In UTC.")
@click.option("--until", metavar="DATE", help="Where it ends. A date stands for its first moment. Default: now.")
@click.option("--known-hash", metavar="HASH", help="From earlier evidence. The history must still have it.")
@json_option
@click.option("--html", type=click.Path(readable=False, allow_dash=True), metavar="FILE", help="Write a page.")
@click.pass_obj
def evidence(
    inventory: Path | None,
    tenant: str,
    since: str,
    until: str | None,
    known_hash: str | None,
    as_json: bool,
    html: str | None,
) -> None:
    """Say when a tenant was proved apart, and when not. It names no other tenant.

    Exit status: 0 if it was all the time, 1 if its isolation ever failed, 3 if some time is unproven or had no check,
    or the history was altered.
    """
    from fabric.report.run import Run
    from fabric.service.evidence import page, text
    from fabric.service.evidence.document import HASH

    if as_json and html == STDOUT:
        raise click.UsageError("--json and a report to `-` both want stdout. Give the report a file.")
    if html is not None:
        Files(Run("evidence"), {"html": html}).check()
    if known_hash is not None and not re.fullmatch(HASH, known_hash):
        raise InputError(Problem("--known-hash", None, "this is no hash", "give all 64 digits from earlier evidence"))
    found = _gathered(inventory, tenant, *_span(since, until), known_hash)
    if html == STDOUT:
        click.echo(page.render(found).encode(), nl=False)
    else:
        click.echo(found.model_dump_json(indent=1) if as_json else "\n".join(text.lines(found)))
        if html:
            write_atomically(Path(html).resolve(), page.render(found))
    sys.exit(EXIT[found.verdict])


def _span(since: str, until: str | None) -> tuple[datetime, datetime]:
    from fabric.service.evidence.wording import read_time
    from fabric.store.database import now

    start, end = read_time(since, "--since"), min(read_time(until, "--until"), now()) if until else now()
    if start >= end:
        cause = f"it is not before {'--until' if start < datetime.now(UTC) and until else 'now'}"
        raise InputError(Problem("--since", None, cause, "give an earlier time; with no zone, a time is in UTC"))
    return start, end


def _gathered(inventory: Path | None, tenant: str, since: datetime, until: datetime, known: str | None) -> "Evidence":
    from fabric.intent.inventory import locate
    from fabric.report.style import plain
    from fabric.service.evidence import gather
    from fabric.store import database, verdicts

    root = locate(inventory)
    store = database.open_store(root)
    # A tenant that is gone still has its history, and a new one has a gap.
    if plain(tenant) != tenant or not verdicts.has_judged(store, tenant):
        names = [path.stem for path in (*root.glob("tenants/*.y*ml"), *root.glob("services/*.y*ml"))]
        require_known([tenant], names, "tenant", "--tenant", "name one that has a file, or that a check has recorded")
    found = gather.evidence(store, root, tenant, since, until, known)
    if found.history.intact and not found.history.head:
        click.echo("No check is recorded. `fabctl serve` records them, as does `fabctl verify --record`.", err=True)
    return found
