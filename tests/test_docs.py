"""The examples in the docs run."""

import re
import shlex
import shutil
import subprocess

import pytest

from fabric.cli.main import cli
from fabric.intent import schema
from tests.support.site import ROOT, Site, run

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = [shlex.split(x, comments=True) for x in re.split(r"\n|&&", blocks("README.md", "sh")[0]) if x.strip()]

    for program, *words in commands[1:]:
        if program == "cd":
            monkeypatch.chdir(words[0])
        else:
            result = run(*words)
            assert (program, result.exit_code) == ("fabctl", 0)

    assert result.stdout.startswith(blocks("README.md", "text")[0])
    assert (tmp_path / "my-fabric/tenants/acme.yaml").read_text() == blocks("README.md", "yaml")[0]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["docs/tutorial.md", "docs/tutorial-cloud.md"])
def test_the_tutorials(tmp_path, monkeypatch, page):
    """fabctl runs in this process, and other lines in a shell. Each text is in the output of the block before it."""
    shutil.copytree(
        ROOT / "inventories/cloud", tmp_path / "inventories/cloud", ignore=shutil.ignore_patterns(".fabctl")
    )
    monkeypatch.chdir(tmp_path)
    output, variables = "", ""
    for language, block in re.findall(r"```(sh|text)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if language == "text":
            assert block.strip() in output
            continue
        output = ""
        for line in block.splitlines():
            program, *words = shlex.split(line, comments=True)
            if program == "fabctl":
                result = run(*words)
                assert result.exit_code == int(line.endswith("# exits 1")), result.output
                output += result.stdout
            elif program == "cd":
                monkeypatch.chdir(words[0])
            elif program == "export":
                monkeypatch.setenv(*words[0].split("="))
            elif "=" in program:
                variables += line + "\n"
            else:
                subprocess.run(["sh", "-c", variables + line], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_that_a_page_shows_have_those_options(page):
    shown = re.findall(
        r"(?m)(?:^|`)fabctl ([^`#\n]*)", "".join(blocks(page, "sh")) + page.read_text().replace("\n", " ")
    )
    for line in shown:
        words, command = line.split(), cli
        for word in words:
            command = getattr(command, "commands", {}).get(word, command)
        known = {option for each in (cli, command) for parameter in each.params for option in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", line)) <= {*known, "--help"}, line


@pytest.mark.slow
def test_the_python_example(tmp_path, monkeypatch):
    for folder in ("inventories", "golden"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns(".fabctl"))
    monkeypatch.chdir(tmp_path)
    names = {}

    exec(blocks("docs/reference/commands.md", "python")[0], names)

    assert names["outcome"].status == "pushed"


@pytest.mark.slow
@pytest.mark.parametrize("page", ["docs/reference/intent.md", "docs/reference/groups.md"])
def test_the_example_tenant(fresh_enterprise, page):
    (fresh_enterprise.root / "tenants/finance.yaml").unlink()
    fresh_enterprise.write("tenants/research.yaml", blocks(page, "yaml")[0])

    fresh_enterprise.push()

    assert fresh_enterprise.verify().verdict == "pass"


def test_the_example_of_sharing(tmp_path):
    site = Site(
        shutil.copytree(ROOT / "inventories/cloud", tmp_path / "cloud", ignore=shutil.ignore_patterns(".fabctl"))
    )
    site.write("tenants/acme.yaml", blocks("docs/reference/sharing.md", "yaml")[0])

    assert [gateway.name for gateway in site.tenant("acme").gateways] == ["internet", "office"]


def test_every_command_and_key_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    models = (x for x in vars(schema).values() if isinstance(x, type) and issubclass(x, schema.Section))

    assert [name for name in cli.commands if f"`fabctl {name}" not in text] == []
    assert [
        key
        for model in models
        for key in (field.alias or name for name, field in model.model_fields.items())
        if not re.search(rf"[`{{ \n]{key}[`:,}}]", text)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
