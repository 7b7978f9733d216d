"""Configuration groups and interface ranges, written out as `display inheritance` does."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import product
from math import prod

from fabric.platforms.common.secrets import REMOVED, UNPARSED
from fabric.platforms.junos.text import Statement, Text, Words

APPLY = ("apply-groups", "apply-groups-except")
MOST_INHERITED = 500_000
_MOST_MEMBERS = 4096
_RANGE = ("interfaces", "interface-range")
# A wildcard stands for names, and these stand among names.
_NO_NAMES = (*APPLY, "interface-range", "traceoptions")
# Only one routing engine or member takes such a group, and we cannot tell which is in charge.
_FOR_ONE_MEMBER = re.compile(r"re[01]|node[01]|member[0-9]+")
_OWN_TO_A_MEMBER = re.compile(
    r"system|chassis|snmp|interfaces (?:fxp|em|me|vme|re[01]|lo)|routing-options static|routing-instances mgmt_junos"
)


@dataclass(slots=True)
class _Branch:
    """A tree of words, with the statement that ends at each."""

    below: dict[str, "_Branch"] = field(default_factory=dict)
    statement: Statement | None = None

    def add(self, words: Words, statement: Statement | None = None) -> None:
        branch = self
        for word in words:
            if word not in branch.below:
                branch.below[word] = _Branch()
            branch = branch.below[word]
        if branch.statement is None or branch.statement.stub:
            branch.statement = statement


class Inheritance:
    """`statements` are a config's own and those that it inherits. What cannot be followed is in `refused`."""

    def __init__(self, text: Text) -> None:
        self.statements: list[Statement] = []
        self.refused: list[Statement] = []
        # Each `apply-groups` that names a group which the config lacks.
        self.undefined: list[Statement] = []
        self._inactive = text.inactive
        self._groups: dict[str, _Branch] = defaultdict(_Branch)
        self._config = _Branch()
        self._excepted: set[tuple[Words, str]] = set()
        self._applied: list[tuple[Words, str, Statement]] = []
        self._inherited: set[tuple[Words, int]] = set()
        for statement in text.statements:
            self._sort(statement)
        # A group may match the members of a range, or define a range.
        self._apply_ranges()
        self._apply_groups()
        self._apply_ranges()
        self.statements = [statement for statement in self.statements if statement.words[:2] != _RANGE]
        self.statements.sort(key=lambda statement: statement.rank)

    @property
    def too_large(self) -> bool:
        """Whether the groups or ranges stand for more statements than were written out."""
        return len(self._inherited) > MOST_INHERITED

    def _sort(self, statement: Statement) -> None:
        words = statement.words
        if words[:1] == ("groups",):
            # The group applies only at some times, or on some hardware.
            if words[2:3] == ("when",):
                self.refused.append(statement)
            elif len(words) > 1:
                self._groups[words[1]].add(words[2:], statement if len(words) > 2 else None)
            return
        if len(words) > 1 and words[-2] in APPLY and not statement.stub:
            place, name = words[:-2], words[-1]
            if place[:2] == _RANGE:
                self.refused.append(statement)
            named_groups = ("node0", "node1") if name == "${node}" else (name,)
            for group in named_groups:
                if words[-2] == "apply-groups":
                    self._applied.append((place, group, statement))
                else:
                    self._excepted.add((place, group))
            statement = statement.up_to(len(place))._replace(stub=True)
        self.statements.append(statement)
        self._config.add(statement.words)

    def _apply_groups(self) -> None:
        """An inner `apply-groups` beats an outer one, and the first group of a list beats the rest."""
        self._applied.sort(key=lambda applied: -len(applied[0]))
        for _, name, statement in self._applied:
            if name not in self._groups and ("groups", name) not in self._inactive:
                self.undefined.append(statement)
        # A wildcard also matches the names that other groups bring.
        before = -1
        while before < len(self._inherited) and not self.too_large:
            before = len(self._inherited)
            for rank, (place, name, _) in enumerate(self._applied, 2):
                for branch, config in self._at(place, name):
                    for words, statement in list(self._matches(branch, config, place, name)):
                        self._inherit(Statement(words, statement.tokens, statement.stub, rank), name)

    def _at(self, place: Words, name: str) -> Iterator[tuple[_Branch, _Branch | None]]:
        """Yield the parts of a group that are for this place, each with what the config has there."""
        branches = [self._groups[name]] if name in self._groups else []
        config: _Branch | None = self._config
        for word in place:
            found: list[_Branch] = []
            for branch in branches:
                found += (below for pattern, below in branch.below.items() if _stands_for(pattern, word))
            branches, config = found, config.below.get(word) if config else None
        for branch in branches:
            yield branch, config

    def _matches(
        self, branch: _Branch, config: _Branch | None, path: Words, group: str
    ) -> Iterator[tuple[Words, Statement]]:
        if (path, group) in self._excepted or self.too_large:
            return
        if branch.statement:
            yield path, branch.statement
        existing = config.below if config else {}
        for pattern, below in branch.below.items():
            words = [word for word in existing if _stands_for(pattern, word)] if _is_wildcard(pattern) else [pattern]
            for word in words:
                yield from self._matches(below, existing.get(word), (*path, word), group)

    def _inherit(self, statement: Statement, group: str = "") -> None:
        words = statement.words
        if (words, statement.rank) in self._inherited:
            return
        self._inherited.add((words, statement.rank))
        doubtful = _FOR_ONE_MEMBER.fullmatch(group) and not _OWN_TO_A_MEMBER.match(" ".join(words))
        # Whether a group fills in what the config has made inactive is not documented.
        if doubtful or any(words[:length] in self._inactive for length in range(1, len(words) + 1)):
            if not statement.stub:
                self.refused.append(statement)
            return
        self.statements.append(statement)
        self._config.add(words)

    def _apply_ranges(self) -> None:
        """A range's settings beat those of groups, and lose to the interface's own."""
        members: dict[str, list[str]] = defaultdict(list)
        settings: list[Statement] = []
        for statement in self.statements:
            words = statement.words
            if words[:2] != _RANGE:
                continue
            if words[3:4] not in (("member",), ("member-range",)):
                settings.append(statement)
            elif not statement.stub:
                try:
                    members[words[2]] += _members(words[3:])
                except ValueError:
                    self.refused.append(statement)
        for words, tokens, stub, rank in settings:
            if not (len(words) > 3 and (not self.too_large)):
                continue
            for port in members[words[2]]:
                self._inherit(Statement(("interfaces", port, *words[3:]), tokens, stub, rank or 1))


def _is_wildcard(word: str) -> bool:
    return word.startswith("<") and word.endswith(">") and word not in (REMOVED, UNPARSED)


def _stands_for(pattern: str, word: str) -> bool:
    if _is_wildcard(pattern):
        return word not in _NO_NAMES and fnmatchcase(word, pattern[1:-1])
    return pattern == word


def _members(words: Words) -> list[str]:
    """List the ports of `member xe-0/0/[1-3]` or `member-range xe-0/0/1 to xe-0/0/3`, or raise ValueError."""
    match words:
        case ("member-range", first, "to", last) if first.rpartition("/")[0] == last.rpartition("/")[0]:
            stem, _, low = first.rpartition("/")
            pattern = f"{stem}/[{int(low)}-{int(last.rpartition('/')[2])}]"
        case ("member", pattern) if "*" not in pattern:
            pass
        case _:
            raise ValueError("the ports depend on the hardware")
    pieces = re.split(r"\[([0-9]+)-([0-9]+)\]", pattern)
    texts = pieces[::3]
    spans = [range(int(low), int(high) + 1) for low, high in zip(pieces[1::3], pieces[2::3], strict=True)]
    if "[" in "".join(texts) or prod(max(span.stop - span.start, 0) for span in spans) > _MOST_MEMBERS:
        raise ValueError("no plain range")
    ports = []
    for numbers in product(*spans):
        ports.append(texts[0] + "".join(f"{number}{text}" for number, text in zip(numbers, texts[1:], strict=True)))
    return ports
