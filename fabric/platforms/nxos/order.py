"""The commands from one config to another, in an order in which the device may stop after any of them.

They come in phases, with a read-back between each two. What a command relies on is in an earlier phase, so a command
that is refused or ignored does not make the next ones unsafe.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from fabric.platforms.common import differ
from fabric.platforms.common.config_tree import Headers, Line, Statement, by_text, find, starting
from fabric.platforms.common.switching import ALLOWED
from fabric.platforms.nxos import acls, names, order_groups, ports, temporary_filters
from fabric.platforms.nxos.rules import GUARD, INTERFACE, LAYOUT, RULES, Phase
from fabric.platforms.nxos.twin import NOT_TEXT

READ_BACK = "! read back"

FILTER = re.compile(r"(?:route-map|ip(?:v6)? prefix-list|ip extcommunity-list \S+) \S+ ")
# A relay names an interface and a VRF, so it comes after them and goes before them.
_RELAY = ("ip dhcp relay ", "ipv6 dhcp relay ")
# A change of layer may reset these.
_FRAGILE = ("mtu ", "service-policy ", "priority-flow-control ")


def commands(now: Line, then: Line) -> list[str]:
    """Returns the commands that turn `now` into `then`, with READ_BACK between phases. Both trees are used up."""
    plan = _Plan(ports.Defaults.of(now))
    for copies, switches in (temporary_filters.use_copies(now, then), acls.use_copies(now, then)):
        plan.phases[Phase.COPY] += copies
        plan.phases[Phase.CLOSE] += switches
    for phase, statement in order_groups.steps(now, then):
        plan.phases[phase].append(statement)
    plan.hold_sessions(now, then)
    plan.compare(now, then)
    if plan.phases[Phase.UNSELECT] and not any(statement.text for statement in plan.phases[Phase.SELECT]):
        plan.phases[Phase.SILENCE] = plan.phases.pop(Phase.GUARD, [])
    rows: list[str] = []
    for statements in filter(None, (plan.phases[phase] for phase in Phase)):
        if rows:
            rows.append(READ_BACK)
        rows += LAYOUT.script(statements)
    return rows


class _Plan:
    """The difference between two configs, as the statements of each phase."""

    def __init__(self, defaults: ports.Defaults) -> None:
        self.phases: dict[Phase, list[Statement]] = defaultdict(list)
        self._defaults = defaults

    def _add(self, phase: Phase, path: Headers, *texts: str | None) -> None:
        # A description that could be taken for more than text is left out.
        self.phases[phase] += (Statement(path, text) for text in texts if not (text and _is_risky_description(text)))

    def hold_sessions(self, now: Line, then: Line) -> None:
        """Keeps a VRF's session shut while it gains a family, which takes any route until its filters arrive."""
        for path, neighbor in _sessions(then):
            old = find(now, *path)
            families = by_text(old).keys()
            gains = any(family.text not in families for family in starting(neighbor, "address-family "))
            if not gains or find(neighbor, "shutdown"):
                continue
            neighbor.children.insert(0, Line(0, "shutdown"))
            if old and not find(old, "shutdown"):
                old.children.append(Line(0, "shutdown"))
                self._add(Phase.CLOSE, path, "shutdown")
            self._add(Phase.OPEN, path, "no shutdown")

    def compare(self, now: Line, then: Line) -> None:
        old, new = ({line.text: line for line in LAYOUT.ordered(side)} for side in (now, then))
        interfaces = {text for text, line in (*old.items(), *new.items()) if ports.interface_of(line)}
        # What names something goes before it, and comes after it.
        for text in (text for text in reversed(old) if text in interfaces and text not in new):
            if ports.kind_of(old[text]) in ("port", "management"):
                new[text] = Line(0, text, [Line(0, "shutdown")])
            else:
                self._add(Phase.DETACH, (), f"no {text}")
        others = [Line(0, "", [line for line in side.values() if line.text not in interfaces]) for side in (old, new)]
        self._sections(*others)
        for text in (text for text in new if text in interfaces):
            self._interface(old.get(text), new[text])
        self.phases[Phase.DETACH].sort(key=lambda step: (not _is_route(step), step.path[:1] != (names.TUNNEL,)))
        self.phases[Phase.ATTACH].sort(key=_is_route)

    def _sections(self, now: Line, then: Line) -> None:
        """Plans all but the interfaces, by the rules. A route map or prefix list that goes whole takes one command."""
        LAYOUT.sort(now)
        LAYOUT.sort(then)
        for (path, command), line, phase in differ.removals(now, then, RULES):
            name = None if path else FILTER.match(line)
            if not name or starting(then, name[0]):
                self._add(Phase(phase), path, command)
            elif Statement((), f"no {name[0].strip()}") not in self.phases[Phase.CLEAN]:
                self._add(Phase.CLEAN, path, f"no {name[0].strip()}")
        for (path, command), _, phase in differ.additions(now, then, RULES):
            self._add(Phase(phase), path, command)

    def _interface(self, old: Line | None, new: Line) -> None:
        path, defaults, now = (new.text,), self._defaults, old or Line(0, new.text)
        was_up, up = defaults.is_up(now), defaults.is_up(new)
        member = ports.bond_of(now) is not None and ports.bond_of(now) == ports.bond_of(new)
        have, want = (Line(0, new.text, _own_lines(side, member)) for side in (now, new))
        moves = defaults.is_routed(now) != defaults.is_routed(new) and not member
        # One line replaces a trunk's list, so its other VLANs need not notice.
        differing = ports.shape(have) ^ ports.shape(want)
        reshaped = moves or any(not text.startswith(ALLOWED) for text in differing)
        if member:
            was_up = up
        if was_up and (reshaped or not up):
            self._add(Phase.CLOSE, path, "shutdown")
        if old is None:
            self._add(Phase.BIND, path, None)
        if moves:
            routed = defaults.is_routed(new)
            # The other layer may have another default state.
            self._add(Phase.BIND, path, ports.LAYERS[routed], "shutdown")
            ports.wipe(have, 2 if routed else 3)
            have.children = [line for line in have.children if not line.text.startswith(_FRAGILE)]
        vrfs = [[line.text for line in starting(side, "vrf member ")] for side in (have, want)]
        if vrfs[0] != vrfs[1]:
            self._add(Phase.BIND, path, *(vrfs[1] or [f"no {vrfs[0][0]}"]))
            ports.wipe(have, 3)
            have.children += starting(want, "vrf member ")
        # The binding of an interface that is new, or changes its layer or VRF, would be refused or erased before.
        self._lines(have, want, path, Phase.BIND if old is None or moves or vrfs[0] != vrfs[1] else Phase.GUARD)
        if up and (reshaped or not was_up):
            self._add(Phase.OPEN, path, "no shutdown")

    def _lines(self, have: Line, want: Line, path: Headers, guarding: Phase = Phase.BIND) -> None:
        """Plans the rest of an interface's lines. An ACL is bound in the phase `guarding`."""
        slots = {RULES.slot(line.text) for line in want.children}
        for line in reversed(INTERFACE.sorted(have.children)):
            if line.text.startswith(_RELAY):
                if not find(want, line.text):
                    self._add(Phase.CLOSE, path, RULES.negation(line.text))
            elif RULES.slot(line.text) not in slots:
                self._add(Phase.OPEN if GUARD.match(line.text) else Phase.BIND, path, RULES.negation(line.text))
        for line in INTERFACE.sorted(want.children):
            present = find(have, line.text)
            if line.children or (present and present.children):
                self._lines(present or Line(0, line.text), line, (*path, line.text))
            elif present is None and line.text.startswith(_RELAY):
                self._add(Phase.ATTACH, path, line.text)
            elif present is None:
                self._add(guarding if acls.BINDING.match(line.text) else Phase.BIND, path, line.text)


def _sessions(root: Line) -> Iterator[tuple[Headers, Line]]:
    for process in starting(root, "router bgp "):
        for vrf in starting(process, "vrf "):
            for neighbor in starting(vrf, "neighbor "):
                yield (process.text, vrf.text, neighbor.text), neighbor


def _own_lines(interface: Line, member: bool) -> list[Line]:
    lines = (line for line in interface.children if line.text not in (*ports.LAYERS, *ports.STATES))
    return [line for line in lines if not (member and ports.from_its_bond(line.text))]


def _is_route(statement: Statement) -> bool:
    return " route " in (statement.text or "")


def _is_risky_description(text: str) -> bool:
    return text.startswith("description ") and NOT_TEXT.search(text) is not None
