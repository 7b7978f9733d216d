"""Platforms that other packages provide through the entry point group `fabctl.platforms`."""

import json
import sys
from importlib import metadata

import pytest
from click.testing import CliRunner

import fabric
from fabric import platforms
from fabric.cli.main import cli
from fabric.platforms import discovery

# A router with two commands: `port NAME vrf VRF ADDRESS/LENGTH`, and `leak FROM TO`.
TOY = """
from fabric.model import facts
from fabric.model.device import Device, Source
from fabric.model.ip import parse_address


class Toy:
    kind = "switch"
    verbatim = False

    def recognises(self, config):
        return config.startswith("toyos")

    def parse(self, name, file, capture):
        device = Device(name, "toy", file)
        for number, text in enumerate(capture.config.splitlines()[1:], 2):
            source = Source(name, file, number, text)
            match text.split():
                case ["port", port, "vrf", vrf, address]:
                    stated = [facts.Vrf(vrf), facts.Routing(vrf, 4), facts.Interface(port, "port")]
                    stated += [facts.RoutedPort(port), facts.InVrf(port, vrf)]
                    stated.append(facts.Address(port, *parse_address(address), "own"))
                case ["leak", origin, vrf]:
                    stated = [facts.LocalLeak(vrf, origin, None)]
                case _:
                    stated = []
                    device.unparsed.append(source)
            device.facts.update(dict.fromkeys(stated, (source,)))
        return device


PARSER = Toy()
"""
ISOLATED = "toyos\nport p1 vrf red 10.1.0.1/24\nport p2 vrf blue 10.2.0.1/24\n"


def forget_platforms():
    discovery.declared.cache_clear()
    discovery.load.cache_clear()
    sys.modules.pop("toyos", None)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a package on the path as pip would leave it: a module beside a dist-info folder."""

    def install(entry="toy = toyos", source=TOY, package="fabctl-toy"):
        folder = tmp_path / package
        info = folder / f"{package.replace('-', '_')}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[fabctl.platforms]\n{entry}\n")
        (folder / "toyos.py").write_text(source)
        monkeypatch.syspath_prepend(folder)
        forget_platforms()

    yield install
    forget_platforms()


@pytest.fixture
def audit(tmp_path):
    def audit(config, *options):
        (tmp_path / "snapshot/configs").mkdir(parents=True, exist_ok=True)
        (tmp_path / "snapshot/configs/r1.cfg").write_text(config)
        return CliRunner().invoke(cli, ["audit", str(tmp_path / "snapshot"), *options])

    return audit


def test_audit_reads_a_platform_once_its_package_is_installed(install, audit):
    assert json.loads(audit(ISOLATED, "--json").stdout)["verdict"] == "unproven"
    install()
    result = audit(ISOLATED, "--json")
    assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (0, "pass")


@pytest.mark.parametrize(("line", "verdict"), [("leak red blue", "fail"), ("tunnel red blue", "unproven")])
def test_the_verdict_quotes_the_line_of_such_a_platform(install, audit, line, verdict):
    install()
    result = audit(f"{ISOLATED}{line}\n", "--json")
    assert json.loads(result.stdout)["verdict"] == verdict
    assert line in result.stdout


def test_a_platform_is_imported_only_when_it_is_used(install):
    install()
    assert "toy" in platforms.readable()
    assert platforms.detect("service routing protocols model multi-agent\n") == "eos"
    assert "toyos" not in sys.modules
    assert platforms.detect(ISOLATED) == "toy"
    assert "toyos" in sys.modules


def test_a_parser_alone_is_no_platform_for_an_inventory(install):
    install()
    assert "toy" in set(platforms.readable()) - set(platforms.names())


@pytest.mark.parametrize(
    ("entry", "source", "cause"),
    [
        ("toy = toyos_gone", TOY, "No module named 'toyos_gone'"),
        ("toy = toyos", "def broken(:", "SyntaxError"),
        ("toy = toyos", "raise SystemExit(0)", "SystemExit"),
        ("toy = toyos", "", "it has no PARSER"),
        ("toy = toyos", TOY + "del Toy.parse, Toy.verbatim", "its PARSER lacks parse, verbatim"),
        ("toy = toyos", TOY + "Toy.kind = 'toaster'", "the kind 'toaster'"),
        ("toy = toyos", TOY + "PLATFORM = PARSER", "its PLATFORM lacks apply, cannot, change"),
        ("toy", TOY, "its entry points cannot be read"),
        ("eos = toyos", TOY, "it declares the platform 'eos', which is built in"),
    ],
    ids=["module", "syntax", "exit", "no-parser", "half-a-parser", "kind", "half-a-platform", "entry", "built-in"],
)
def test_a_broken_entry_is_bad_input_that_names_its_package(install, audit, entry, source, cause):
    install(entry, source)
    result = audit(ISOLATED)
    assert result.exit_code == 2
    assert "package fabctl-toy: " in result.stderr
    assert cause in result.stderr


def test_two_packages_cannot_declare_one_platform(install):
    install()
    install(package="fabctl-clone")
    with pytest.raises(fabric.InputError, match=r"package fabctl-toy: .*'toy', which the package fabctl-clone"):
        platforms.readable()


def test_a_package_cannot_take_the_configs_of_a_built_in_platform(install):
    install("aaa = toyos", TOY + "Toy.recognises = lambda self, config: True")
    assert platforms.detect("service routing protocols model multi-agent\n") == "eos"
    assert platforms.detect(ISOLATED) == "aaa"


def test_a_package_that_is_on_the_path_twice_counts_once(install, monkeypatch):
    install()
    twice = [*metadata.distributions(), *metadata.distributions()]
    monkeypatch.setattr(metadata, "distributions", lambda: twice)
    assert platforms.readable().count("toy") == 1


def test_a_checkout_that_is_not_installed_says_so(install, monkeypatch):
    install()
    others = [package for package in metadata.distributions() if package.name != "fabctl"]
    monkeypatch.setattr(metadata, "distributions", lambda: others)
    with pytest.raises(fabric.InputError, match="install fabctl again"):
        platforms.readable()


def test_a_platform_whose_package_is_gone_is_bad_input():
    with pytest.raises(fabric.InputError, match="no installed package declares the platform 'toy'"):
        platforms.parser("toy")


@pytest.mark.parametrize("name", platforms.readable())
def test_the_built_in_platforms_pass_the_checks_that_others_must(name):
    assert discovery._fault(discovery.load(name)) is None
