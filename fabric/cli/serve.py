"""`fabctl serve`."""

import logging
from datetime import timedelta
from pathlib import Path

import click

from fabric.cli import verbosity
from fabric.service.settings import INTERVALS_UNTIL_STALE, USUAL_INTERVAL, Settings, from_environment

_FILE = click.Path(path_type=Path, dir_okay=False, exists=True)
SECONDS = click.IntRange(1, 31 * 86400)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, metavar="H", help="Any but loopback needs TLS.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, metavar="N", help="0 is any.")
@click.option("--tls-cert", type=_FILE, metavar="FILE", help="The certificate and its chain, in PEM.")
@click.option("--tls-key", type=_FILE, metavar="FILE", help="Its key, unless that is in the same file.")
@click.option("--behind-tls-proxy", is_flag=True, help="A proxy provides TLS, and nobody else reaches this port.")
@click.option("--approval", is_flag=True, help="Every push waits for a second person. Quarantine never does.")
@click.option(
    "--interval",
    type=SECONDS,
    default=int(USUAL_INTERVAL.total_seconds()),
    show_default=True,
    metavar="SECONDS",
    help="From one check to the next.",
)
@click.option("--max-age", type=SECONDS, metavar="SECONDS", help="How long a pass counts. Default: three intervals.")
@click.option("--name", default="", metavar="TEXT", help="What metrics and the webhook call the fabric.")
@click.pass_obj
def serve(
    inventory: Path | None,
    *,
    host: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    behind_tls_proxy: bool,
    approval: bool,
    interval: int,
    max_age: int | None,
    name: str,
) -> None:
    """Serve the API and the web pages, and verify on a schedule.

    It uses SQLite, or the PostgreSQL of FABCTL_DATABASE_URL. A change of verdict calls FABCTL_WEBHOOK_URL.
    """
    from fabric.intent.location import locate

    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key goes with --tls-cert.")
    if max_age and max_age <= interval:
        raise click.UsageError("--max-age must be longer than --interval, or each check would leave a gap.")
    root = locate(inventory)
    age = timedelta(seconds=max_age or interval * INTERVALS_UNTIL_STALE)
    secure = bool(tls_cert) or behind_tls_proxy
    settings = from_environment(Settings(name, timedelta(seconds=interval), age, approval, secure))
    from fabric.service import server

    verbosity.log_at_least(logging.getLogger("fabric.service"), logging.INFO)
    listener = server.Listener(host, port, tls_cert, tls_key, behind_tls_proxy)
    server.serve(root, settings, listener, lambda line: click.echo(line, err=True))
