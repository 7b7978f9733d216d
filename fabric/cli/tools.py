"""The commands that set up an editor or a shell."""

import json
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from fabric.cli.options import FOLDER, Choice
from fabric.files import write_text

_GOVERNS = {
    "fabric": "fabric.yaml",
    "tenant": "tenants/*.yaml",
    "service": "services/*.yaml",
    "provider": "provider.yaml",
    "policy": "policy.yaml",
}


@click.command()
@click.argument("kind", type=Choice(list(_GOVERNS)), required=False)
@click.option("--out", type=FOLDER, metavar="DIR", help="Write DIR/<kind>.schema.json; with no kind, all of them.")
def schema(kind: str | None, out: Path | None) -> None:
    """Print the JSON Schema of a kind of YAML file, for an editor."""
    from fabric.intent import jsonschema
    from fabric.policy import schema as policy

    if not kind and not out:
        raise click.UsageError(f"Give one of {', '.join(_GOVERNS)}; or --out DIR, to write them all.")
    kinds = [kind] if kind else list(_GOVERNS)
    texts = {}
    for name in kinds:
        body = policy.json_schema() if name == "policy" else jsonschema.of(name)
        texts[name] = json.dumps(body, indent=1) + "\n"
    if out is None:
        click.echo("".join(texts.values()), nl=False)
        return
    paths = {name: out / f"{name}.schema.json" for name in texts}
    for name, path in paths.items():
        write_text(path, texts[name])
    click.echo(f"Wrote to {out}. For an editor that uses yaml-language-server, the setting is:", err=True)
    click.echo(
        json.dumps({"yaml.schemas": {path.as_posix(): _GOVERNS[name] for name, path in paths.items()}}, indent=1)
    )


@click.command()
@click.argument("shell", type=Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and names in a shell.

    \b
    bash: eval "$(fabctl completion bash)"   in ~/.bashrc
    zsh:  eval "$(fabctl completion zsh)"    in ~/.zshrc, after compinit
    fish: fabctl completion fish > ~/.config/fish/completions/fabctl.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "fabctl", "_FABCTL_COMPLETE").source())
