"""`fabctl token`: who may use the server."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fabric.cli.console import ErrorReportingGroup
from fabric.cli.options import TENANT, Choice
from fabric.errors import InputError, Problem, require_known
from fabric.intent.location import locate

if TYPE_CHECKING:
    from fabric.store.tokens import Role


@click.group(cls=ErrorReportingGroup)
def token() -> None:
    """Make, list and revoke the server's tokens."""


@token.command()
@click.option("--role", type=Choice(["admin", "operator", "viewer", "auditor"]), required=True, help="What it may do.")
@click.option("--tenant", "-t", type=TENANT, metavar="NAME", help="Limit an auditor to this tenant.")
@click.option("--name", default="", metavar="TEXT", help="Whose it is: the author of commits, and one person.")
@click.option("--days", type=click.IntRange(1, 3650), default=90, show_default=True, metavar="N", help="Its lifetime.")
@click.pass_obj
def create(inventory: Path | None, role: "Role", tenant: str | None, name: str, days: int) -> None:
    """Print a new token, this once. Only its hash is stored."""
    from fabric.store import database, tokens

    root = locate(inventory)
    if tenant is not None:
        known = [path.stem for path in root.glob("tenants/*.y*ml")]
        require_known([tenant], known, "tenant", "--tenant", "name a file of tenants/")
    made, secret = tokens.create(database.open_store(root), role, name, tenant, days)
    click.echo(secret)
    click.echo(f"Token {made.id}, of {made.name}, expires on {made.expires:%Y-%m-%d}. It is not shown again.", err=True)


@token.command("list")
@click.pass_obj
def list_tokens(inventory: Path | None) -> None:
    """List the tokens, without their secrets."""
    from fabric.report.style import table
    from fabric.store import database, tokens

    root = locate(inventory)
    rows = [("ID", "Name", "Role", "Tenant", "Expires", "State")]
    if database.exists(root):
        for found in tokens.every(database.open_store(root)):
            rows.append(
                (found.id, found.name, found.role, found.tenant or "-", f"{found.expires:%Y-%m-%d}", found.state)
            )
    click.echo("\n".join(table(rows)) if rows[1:] else "There is no token. Make one with `fabctl token create`.")


@token.command()
@click.argument("number", metavar="ID")
@click.pass_obj
def revoke(inventory: Path | None, number: str) -> None:
    """End a token at once, and the logins that were made with it."""
    from fabric.store import database, tokens

    # What was typed may be the secret, so it is not repeated.
    if not (number.isascii() and tokens.revoke(database.open_store(locate(inventory)), number)):
        raise InputError(Problem("ID", None, "no token has this ID", "list them with `fabctl token list`"))
    click.echo(f"Token {number} is revoked.")
