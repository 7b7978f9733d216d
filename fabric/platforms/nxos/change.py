"""Configs and lists of commands, from facts and from other configs."""

from collections.abc import Iterable, Sequence

from fabric.model.device import Facts
from fabric.model.facts import Fact
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common import outline
from fabric.platforms.common.config_tree import Line, find, section, starting
from fabric.platforms.nxos import contracts, hazards, names, order, ports, relays, route_maps, sessions, tree
from fabric.platforms.nxos.edit import edit
from fabric.platforms.nxos.edit_groups import GroupFact
from fabric.platforms.nxos.settle import settle

# Sections that everyone's lines are in.
_SHARED = (names.TUNNEL, "router bgp ", "evpn")


def render(facts: Iterable[Fact], base: str = "") -> str:
    """Returns the config that states these facts, on top of a base config."""
    root = tree.load(base)
    edit(root, {}, settle(dict.fromkeys(facts, ())))
    return tree.write(root)


def change(before: Facts, after: Facts, config: str = "") -> list[str]:
    """Returns the commands that take a config from some facts to others, and refuses any that are unsafe midway."""
    wanted = tree.load(config)
    if any(isinstance(fact, GroupFact) and fact not in before for fact in after):
        for text in contracts.lacking(wanted.children):
            raise RejectedCommand(f"security enforce: % Invalid command, as `{text}` is missing", contracts.REMEDY)
    edit(wanted, before, after)
    commands = order.commands(tree.load(config), wanted)
    hazards.check(config, commands)
    return commands


def restore(config: str, wanted: str) -> list[str]:
    """Returns the commands that turn one config into another."""
    return order.commands(tree.load(config), tree.load(wanted))


def undo(running: str, before: str, commands: Sequence[str]) -> list[str]:
    """Returns the commands that take back `commands`.

    What the commands do not name stays as it is, as someone else may have changed it since.
    """
    wanted, old = tree.load(running), tree.load(before)
    for line in outline.read("\n".join(commands)):
        if line.text.startswith(_SHARED):
            for inner in line.children:
                _bring_back(section(wanted, line.text), find(old, line.text), inner.text)
        # Others may have come to rely on what holds for the whole switch.
        elif line.text not in (*relays.DEVICE_WIDE, sessions.BFD_FEATURE):
            _bring_back(wanted, old, line.text)
            if bond := find(wanted, line.text):
                ports.Defaults.of(wanted).pass_on(wanted, bond)
    # A session that came since would take a peer's route targets without this list.
    if any(line.text == route_maps.STRIP for line in wanted.walk()):
        section(wanted, route_maps.ANY_COMMUNITY_LINE)
    return order.commands(tree.load(running), wanted)


def _bring_back(parent: Line, old: Line | None, command: str) -> None:
    """Puts back the old lines that a command names. A route map or a prefix list comes back whole."""
    text = command.removeprefix("no ")
    name = order.FILTER.match(f"{text} ")

    def named(side: Line | None) -> list[Line]:
        return [line for line in starting(side, name[0] if name else text) if name or line.text == text]

    gone = named(parent)
    parent.children[:] = [*(line for line in parent.children if line not in gone), *named(old)]
