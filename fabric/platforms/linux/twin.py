"""The twin: a switch whose kernel and FRR are the text of its config."""

from collections.abc import Sequence
from dataclasses import dataclass

from fabric.model.device import Device, Source
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common.config_tree import Line, discard, find, section, starting
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.linux import iproute, stanzas, vtysh
from fabric.platforms.linux.ifupdown import Stanzas
from fabric.platforms.linux.parse import grammar, read_lines
from fabric.platforms.linux.rules import RULES
from fabric.platforms.linux.state import State


@dataclass(slots=True)
class Machine:
    """A machine is a switch's kernel state and its FRR config. As a string, it is its running config."""

    kernel: State
    frr: Line

    def __str__(self) -> str:
        return stanzas.write(self.kernel) + vtysh.write(self.frr)


def boot(config: str) -> Machine:
    """Return the switch that a config would boot into."""
    top = read_lines(config)
    reader = Reader(Device("", None, ""), config.split("\n"))
    found = Stanzas(reader)

    def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
        if rule == "iface":
            found.read(fields, source, line)

    reader.visit(top, read)
    return Machine(found.boot(), vtysh.load(top))


def apply(config: str, commands: Sequence[str]) -> str:
    """Return the config after the commands, or raise RejectedCommand for one that the switch would refuse."""
    machine = boot(config)
    for command in vtysh.split(commands):
        if isinstance(command, list):
            _configure(machine, command)
            continue
        try:
            iproute.run(machine.kernel, command)
        except ValueError as error:
            raise RejectedCommand(f"{command}: {error}") from None
    return str(machine)


def _configure(machine: Machine, lines: list[str]) -> None:
    """Run the lines of one `vtysh` in its configuration mode."""
    modes = [("top", machine.frr)]
    for line in lines:
        text = " ".join(line.split())
        context, parent = modes[-1]
        positive = text.removeprefix("no ")
        reading = grammar().read(context, [text])[text]
        if text.startswith("exit") and len(modes) > 1:
            modes.pop()
        elif text != positive and (find(parent, positive) or positive.startswith("vrf ")):
            _check_unused(machine, positive if context == "top" else "")
            discard(parent, positive)
        elif text.startswith("no neighbor ") and len(text.split()) == 3 and context == "bgp":
            if any(line.text.endswith(f" {text.split()[2]}") for line in starting(parent, "bgp listen range ")):
                raise RejectedCommand(f"{text}: the peer group still has a listen range")
            parent.children = vtysh.without_neighbors(parent, {text.split()[2]})
        elif text != positive and (lines := _named(parent, positive)):
            discard(parent, *lines)
        elif find(parent, f"no {text}"):
            discard(parent, f"no {text}")
        elif reading is None or reading.rule in ("iface", "end") or text.startswith(("exit", "auto")):
            raise RejectedCommand(f"{text}: FRR has no such command here, or no such line to remove")
        else:
            entered = _store(parent, text)
            if reading.opens:
                modes.append((reading.opens, entered))
    # FRR shows no interface or address family that has no lines.
    for outer in (machine.frr, *starting(machine.frr, "router bgp ")):
        discard(outer, *(line.text for line in starting(outer, ("interface ", "address-family ")) if not line.children))


def _named(parent: Line, words: str) -> list[str]:
    """Return the lines that a `no` removes without naming their values: a setting, or all clauses of a route map."""
    whole_map = words.startswith("route-map ") and len(words.split()) == 2
    return [line.text for line in starting(parent, f"{words} ")] if whole_map or RULES.is_setting(words) else []


def _store(parent: Line, text: str) -> Line:
    """Put a line into a section, in place of one for the same setting. A clause keeps its lines under a new action."""
    if setting := RULES.setting(text):
        for line in starting(parent, " ".join(setting.split()[:2])):
            if RULES.setting(line.text) == setting:
                line.text = text
    return section(parent, text)


def _check_unused(machine: Machine, header: str) -> None:
    vrf = header.rpartition("vrf ")[2]
    if header.startswith("vrf ") and vrf in machine.kernel.links:
        raise RejectedCommand(f"no {header}: only a VRF that the kernel lacks can be deleted")
    if header.startswith("router bgp ") and starting(find(machine.frr, f"vrf {vrf}"), "vni "):
        raise RejectedCommand(f"no {header}: the VRF still has its VNI")
