"""Importing a snapshot, and a small EOS fabric in the habits of other people's tools to import."""

from fabric.importer.run import adopt
from fabric.importer.survey import Choices
from tests.support import fabrics
from tests.support.site import Site

ANYCAST = "ip virtual-router mac-address 00:1c:73:00:00:99"


def snapshot(folder, replace=(), tenants=("red", "blue"), **extra):
    """The fabric of `fabrics.configs`, with working gateways."""
    extra = {leaf: [ANYCAST, *extra.pop(leaf, ())] for leaf in ("leaf1", "leaf2")} | extra
    site = Site(folder / "snapshot")
    for name, text in fabrics.configs(tenants, replace, **extra).items():
        site.write(f"configs/{name}.cfg", text)
    return site.root


def imported(source, folder, **choices):
    return adopt(source, folder / "imported", Choices(**choices)), Site(folder / "imported")


def reimported(site, folder, **choices):
    """What fabctl pushed to an inventory's twins."""
    assert site.run("collect", "--out", folder / "snapshot").exit_code == 0
    return imported(folder / "snapshot", folder, trust_gateways=True, **choices)


def notes(adoption, *kinds):
    return [note for note in adoption.notes if note.kind in kinds]


def quoted(adoption, kind):
    return {line.text for note in notes(adoption, kind) for line in note.lines}


def assert_whole(adoption):
    """The intent alone says all that the devices have."""
    assert notes(adoption, "unread", "left-out", "unmanaged", "differs") == []
    assert_untouched(adoption)


def assert_untouched(adoption, verdict="pass"):
    assert (adoption.plan.changed, adoption.plan.refusals) == ([], [])
    assert adoption.report.verdict == verdict, [finding.message for finding in adoption.report.findings]
    assert not adoption.design.provisional
