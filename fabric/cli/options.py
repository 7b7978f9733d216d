"""The options that several commands have."""

from pathlib import Path

import click

FOLDER = click.Path(path_type=Path, file_okay=False)
tenants_option = click.option(
    "--tenant", "-t", "tenants", multiple=True, metavar="NAME", help="A tenant or service. May be repeated."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
full_option = click.option("--full", is_flag=True, help="Print every finding and every quoted line.")
