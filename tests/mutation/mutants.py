"""Making mutants of an inventory's rendered configs, and judging them. Nothing here knows a platform's syntax."""

import random
import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import fabric
from fabric import platforms
from fabric.compiler import configs
from fabric.model.device import Capture
from fabric.verifier import verdict
from tests.support.site import ROOT

# A name or a number, but no part of an address, of an ACL's name or of a rule's number.
_VALUE = re.compile(r"\b[a-z]+\b|\b[\da-f.:]+/\d+\b|(?<![\d_])(?<!rule )\d+(?![\d_.:])")
_NUMBER = re.compile(r"(?<= )[\da-f]*[.:,][\d.:/,a-f-]+|\d+")


class Line(NamedTuple):
    """A line of a config: its row, its text below those of its sections, and the rows of its own section."""

    row: int
    path: tuple[str, ...]
    size: int


class Mutant(NamedTuple):
    """One switch's config, changed in one place.

    `drop` takes a line or a section out, `alter` gives a line another value, `swap` gives it another tenant's,
    and `add` puts such a line beside it.
    """

    switch: str
    kind: str
    # `section > line`, followed by `=> new line` if there is one.
    change: str
    config: str
    # The changed line without its values. A sample has each form once.
    form: tuple[str, ...] = ()

    def __str__(self):
        return f"{self.switch} {self.kind}: {self.change}"


def lines_of(config):
    rows = config.split("\n")
    depths = [len(row) - len(row.lstrip()) for row in rows]
    sections = []
    for number, row in enumerate(rows):
        if row.strip() in ("", "!"):
            continue
        sections = [(depth, text) for depth, text in sections if depth < depths[number]]
        sections.append((depths[number], row.strip()))
        end = number + 1
        while end < len(rows) and depths[end] > depths[number]:
            end += 1
        yield Line(number, tuple(text for _, text in sections), end - number)


class Fabric:
    """An inventory with all of its tenants on its switches. `folder` is an example's, or an absolute path."""

    def __init__(self, folder):
        self.design = fabric.load(ROOT / folder)
        switches = self.design.inventory.switches
        self.configs = {name: config for name, config in configs.render(self.design).items() if name in switches}
        (self.platform,) = {switch.platform for switch in switches.values()}
        self.devices = {name: self._parse(name, config) for name, config in self.configs.items()}

    def _parse(self, switch, config):
        return platforms.get(self.platform).parse(switch, switch, Capture(config, modelled=True))

    def verify(self, changed, diff=False):
        """The report with some configs replaced. Without `diff`, nothing is compared with the compiler's output."""
        devices = self.devices | {switch: self._parse(switch, config) for switch, config in changed.items()}
        return verdict.verify(self.design, list(devices.values()), diff=diff)

    @cached_property
    def tenant_lines(self):
        """For each switch, the lines that its underlay alone does not have."""
        boots, found = configs.day0(self.design.inventory), {}
        for switch, config in self.configs.items():
            underlay = {line.path for line in lines_of(boots[switch].underlay)}
            found[switch] = [line for line in lines_of(config) if line.path not in underlay]
        return found

    def mutants(self):
        chance, alike = random.Random(2), defaultdict(set)
        for lines in self.tenant_lines.values():
            for line in lines:
                alike[self._form(line)].add(line.path[-1])
        for switch, lines in self.tenant_lines.items():
            owners, present = self._owners(switch), {line.path for line in lines}
            for line in lines:
                text = line.path[-1]
                swapped = self._swapped(line, owners, chance)
                yield self._mutant(switch, "drop", line)
                for new in sorted(_altered(text, alike[self._form(line)], chance) - swapped):
                    yield self._mutant(switch, "alter", line, new)
                for new in sorted(swapped):
                    yield self._mutant(switch, "swap", line, new)
                    if line.size == 1 and (*line.path[:-1], new) not in present:
                        yield self._mutant(switch, "add", line, new)

    def _mutant(self, switch, kind, line, new=None):
        rows, change = self.configs[switch].split("\n"), " > ".join(line.path)
        if kind == "drop":
            del rows[line.row : line.row + line.size]
        else:
            old = rows[line.row]
            rows[line.row] = old.replace(line.path[-1], new)
            change += f" => {new}"
            if kind == "add":
                rows.insert(line.row, old)
        return Mutant(switch, kind, change, "\n".join(rows), self._form(line))

    def _form(self, line):
        """The line without its values."""
        without_numbers = (_NUMBER.sub("0", text) for text in line.path)
        return tuple(re.sub("|".join(self.design.tenants), "_", text) for text in without_numbers)

    def strangers(self, name):
        """The tenants that may exchange nothing with this one."""
        tenants = self.design.tenants
        return [
            other
            for other in tenants
            if not (other == name or tenants[name].partner(other) or tenants[other].partner(name))
        ]

    def _swapped(self, line, owners, chance):
        """The line with each of its values in turn replaced by one of a stranger to the tenant whose line it is."""
        text, swapped = line.path[-1], set()
        named = re.findall("|".join(self.design.tenants), " ".join(line.path))
        for value in _VALUE.finditer(text):
            if value[0] not in owners:
                continue
            kind, owner = owners[value[0]]
            strangers = self.strangers(named[-1] if named else owner)
            if foreign := [other for other, whose in owners.items() if whose[0] == kind and whose[1] in strangers]:
                swapped.add(text[: value.start()] + chance.choice(foreign) + text[value.end() :])
        return swapped - {text}

    def _owners(self, switch):
        """Each name, ID and subnet, with what kind of value it is and whose. A route target ends in its VNI."""
        owners = {}
        for name, tenant in self.design.tenants.items():
            owners[tenant.vrf] = "VRF", name
            owners[str(tenant.evpn.vni)] = "L3 VNI", name
            for network in tenant.networks:
                if network.evpn:
                    owners[str(network.evpn.vni)] = "L2 VNI", name
                if switch in network.vlans:
                    owners[str(network.vlans[switch])] = "tag" if network.routed else "VLAN", name
                for family, prefix in network.prefixes.items():
                    owners[str(prefix)] = f"IPv{family} subnet", name
        return owners


def _altered(text, alike, chance):
    """The line with its last number one higher, and a line of the same form from elsewhere."""
    altered = {re.sub(r"\d+(?=\D*$)", lambda number: str(int(number[0]) + 1), text)}
    if others := sorted(alike - {text}):
        altered.add(chance.choice(others))
    return altered - {text}


def sample(mutants):
    """One mutant of each kind for each form of line."""
    chance, alike = random.Random(3), defaultdict(list)
    for mutant in mutants:
        alike[mutant.kind, mutant.form].append(mutant)
    return [chance.choice(group) for group in alike.values()]
