"""A check of a list of commands that does not rely on how `order` made it: the twin stops after each one."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from fabric.platforms.base import RejectedCommand
from fabric.platforms.common.config_tree import Line, find, starting
from fabric.platforms.nxos import acls, contracts, ports, temporary_filters, tree
from fabric.platforms.nxos.twin import Console

_REMEDY = "shut the port, or take the filter out of use, by hand"


def check(config: str, commands: Sequence[str]) -> None:
    """Refuses a list on whose way a port that is up, or a filter in use, is neither as before nor as after."""
    first, last = tree.load(config), Console(tree.load(config), commands).finish()
    defaults = ports.Defaults.of(first)

    def state(interface: Line) -> object:
        return interface.text, defaults.is_routed(interface), ports.shape(interface)

    allowed: set[object] = set()
    for root in (first, last):
        allowed.update(state(interface) for interface in starting(root, "interface ") if defaults.is_up(interface))
    # A twin gets a port when it is first named.
    named = {line.text for line in starting(last, "interface ")} - {line.text for line in first.children}
    allowed |= {state(Line(0, text)) for text in named}
    known = _clauses_in_use(first) | _clauses_in_use(last)
    guards, agreed = _Guards(first, last, defaults), contracts.in_force(first) | contracts.in_force(last)
    sessions = _sessions(first) | _sessions(last)
    console = Console(tree.load(config), commands)
    for command in console.steps():
        context, header = console.modes[min(1, len(console.modes) - 1)]
        if context == "interface" and defaults.is_up(header) and state(header) not in allowed:
            raise RejectedCommand(f"{command}: {header.text} would be up while it is half configured", _REMEDY)
        words = f"{header.text} {command}"
        filtering = any(word in words for word in ("route-map", "prefix-list", "extcommunity-list", "port map"))
        if filtering and _clauses_in_use(console.root, set(words.split())) - known:
            raise RejectedCommand(f"{command}: a route map in use would be half configured", _REMEDY)
        if [mode for mode, _ in console.modes[2:4]] == ["bgp-vrf", "peer"]:
            vrf, neighbor = (line for _, line in console.modes[2:4])
            if _filtering(vrf, neighbor) - sessions:
                raise RejectedCommand(f"{command}: {neighbor.text} would be up without its filters", _REMEDY)
        if port := guards.broken(console.root, header, command):
            raise RejectedCommand(f"{command}: {port} would be up while its ACL is half configured", _REMEDY)
        contracting = any(word in f"{header.text} {command}" for word in ("type security", contracts.CONTRACT))
        if contracting and command != "exit" and contracts.in_force(console.root) - agreed:
            raise RejectedCommand(f"{command}: a contract would be half configured", "remove the contract by hand")


class _Guards:
    """In each family and direction, an interface that is up has the entries that it had, or those that it will have."""

    def __init__(self, first: Line, last: Line, defaults: ports.Defaults) -> None:
        self._defaults = defaults
        self._allowed: dict[str, set[object]] = defaultdict(set)
        for root in (first, last):
            contents = acls.contents(root)
            for interface in filter(defaults.is_up, starting(root, "interface ")):
                self._allowed[interface.text] |= _filters(interface, contents)
        # A twin gets a port when it is first named.
        for text in self._allowed.keys() - {line.text for line in first.children}:
            self._allowed[text] |= _filters(Line(0, text), {})

    def broken(self, root: Line, header: Line, command: str) -> str | None:
        """Returns the header of an interface that this command leaves up with a half-configured ACL, if any."""
        acl = command.removeprefix("no ") if header is root else header.text
        if acl.startswith(acls.HEADERS):
            name = f" {acl.split()[-1]} "
            touched = [
                port for port in starting(root, "interface ") if any(name in line.text for line in port.children)
            ]
        else:
            touched = [header] if header.text in self._allowed else []
        for interface in filter(self._defaults.is_up, touched):
            named = {text for _, _, text in acls.bound(interface)}
            bound_acls = [line for line in root.children if line.text in named] if named else []
            contents = acls.contents(Line(0, "", bound_acls))
            if _filters(interface, contents) - self._allowed[interface.text]:
                return interface.text
        return None


def _filters(interface: Line, contents: dict[str, frozenset[str]]) -> set[object]:
    entries = {(found[1], found[3]): contents.get(text) or None for _, found, text in acls.bound(interface)}
    return {(way, entries.get(way)) for way in product(("ip", "ipv6"), ("in", "out"))}


def _sessions(root: Line) -> set[object]:
    found: set[object] = set()
    for process in starting(root, "router bgp "):
        for vrf in starting(process, "vrf "):
            for neighbor in starting(vrf, "neighbor "):
                found |= _filtering(vrf, neighbor)
    return found


def _filtering(vrf: Line, neighbor: Line) -> set[object]:
    """For each family and direction of a session that is not shut, whether it has a route map."""
    found: set[object] = set()
    if find(neighbor, "shutdown"):
        return found
    for family, way in product(starting(neighbor, "address-family "), (" in", " out")):
        filtered = any(line.text.endswith(way) for line in starting(family, "route-map "))
        found.add((vrf.text, neighbor.text, family.text, way, filtered))
    return found


def _clauses_in_use(root: Line, named: set[str] | None = None) -> set[object]:
    """By their meaning, so that a copy under another name is the same. None stands for a map that is not there.

    With `named`, only the maps count that have one of these names, or match a list that has.
    """
    found: set[object] = set()
    in_use = {name for name, _, _ in temporary_filters.uses(root)}
    if named is not None:
        matching = set()
        for clause in starting(root, "route-map "):
            if any(line.text.rpartition(" ")[2] in named for line in starting(clause, "match ")):
                matching.add(clause.text.split()[1])
        in_use &= named | matching
    for name in in_use:
        clauses = temporary_filters.clauses(root, name)
        for header, texts in clauses.items():
            found.add((header.split(" ", 2)[2], *(_meaning(root, text) for text in texts)))
        if not clauses:
            found.add(None)
    return found


def _meaning(root: Line, text: str) -> object:
    match = temporary_filters.MATCH.fullmatch(text)
    if match is None:
        return text
    return match[1], *(entry.partition(f" {match[2]} ")[2] for entry in temporary_filters.entries(root, match))
