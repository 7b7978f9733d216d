"""Statements as a tree of settings, read with ttp one step at a time, and the accounting for each of them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from fabric.model.device import Device, Gap, Source
from fabric.model.facts import Fact
from fabric.model.source import shortened
from fabric.platforms.common import public_words
from fabric.platforms.common.grammar import HARMLESS, grammar_beside
from fabric.platforms.common.reader import Reader
from fabric.platforms.common.secrets import REMOVED, UNPARSED, before_secret
from fabric.platforms.junos.text import Statement, Words

_SPACE = re.compile(r"\s")
_BREAK = re.compile(r"[{};\n#]|/\*")


class Step(NamedTuple):
    """One step down the hierarchy, which takes a statement's words up to `end`."""

    rule: str
    key: str
    end: int


class Shape(NamedTuple):
    """How the grammar divides a statement. It is `known` if what follows the steps is nothing, or harmless."""

    steps: tuple[Step, ...]
    known: bool
    # How many of its words are no secret.
    shown: int


def shapes(paths: Iterable[Words]) -> dict[Words, Shape]:
    """Return the shape of each path. All are read together, one level of the hierarchy at a time."""
    found: dict[Words, Shape] = {(): Shape((), True, 0)}
    level: dict[str, list[tuple[Words, tuple[Step, ...], str]]] = {
        "top": [(words, (), " ".join(map(_one_word, words))) for words in dict.fromkeys(paths) if words]
    }
    while level:
        below: dict[str, list[tuple[Words, tuple[Step, ...], str]]] = defaultdict(list)
        for context, members in level.items():
            readings = grammar_beside(__file__).read(context, (text for _, _, text in members))
            for words, steps, text in members:
                reading = readings[text]
                # What a snapshot has left of an unparsed statement must not come to look like one that is understood.
                if reading is None or (words[-1] == UNPARSED and not reading.fields.get("rest", "").strip()):
                    found[words] = Shape(steps, False, _shown(words, steps[-1].end if steps else 0, leading=True))
                elif reading.rule == HARMLESS:
                    fixed = len(words) - len("".join(reading.fields.values()).split())
                    found[words] = Shape(steps, True, _shown(words, fixed) if "tail" in reading.fields else fixed)
                else:
                    fields = reading.fields
                    rest = fields.get("rest", "").strip()
                    step = Step(reading.rule, fields.get("key", ""), len(words) - len(rest.split()))
                    if rest and reading.opens:
                        below[reading.opens].append((words, (*steps, step), rest))
                    else:
                        found[words] = Shape((*steps, step), True, len(words))
        level = below
    return found


def _one_word(word: str) -> str:
    return REMOVED if word == UNPARSED else _SPACE.sub("_", word) or "_"


def _shown(words: Words, start: int, leading: bool = False) -> int:
    # The words before `start` are understood, and a name among them must not be taken to announce a secret.
    return start + public_words.count(words[start:], leading=leading) if start < len(words) else start


@dataclass(slots=True, eq=False)
class Node:
    """A setting, with the settings below it. One that no reader asks for is reported as `unparsed`."""

    rule: str
    key: str
    # The statement that first named it, up to this step.
    statement: Statement
    below: dict[str, dict[str, "Node"]] = field(default_factory=dict)
    asked_for: bool = False
    # The rank and position of the statement that set it with the most authority.
    precedence: tuple[int, int] = (0, 0)

    @property
    def word(self) -> str:
        """The key as written, where the grammar has seen its spaces as underscores."""
        return self.statement.words[-1]

    def each(self, *rules: str) -> list["Node"]:
        """Return the settings at the end of this path of rules, in the order of the config."""
        nodes = [self]
        for rule in rules:
            found: list[Node] = []
            for node in nodes:
                found += node.below.get(rule, {}).values()
            for node in found:
                node.asked_for = True
            nodes = found
        return nodes

    def one(self, *rules: str) -> "Node | None":
        """Return the setting that counts, of those that exclude each other: the config's last, or a group's."""
        return min(self.each(*rules), key=lambda node: node.precedence, default=None)

    def value(self, *rules: str) -> str | None:
        """Return the key of the setting that counts."""
        node = self.one(*rules)
        return node.key if node else None

    def children(self) -> Iterator["Node"]:
        """Yield the settings right below, without asking for them."""
        for nodes in self.below.values():
            yield from nodes.values()

    def dismiss(self) -> None:
        """Account for all that lies below a setting which has no effect."""
        self.asked_for = True
        for child in self.children():
            child.dismiss()


class Settings:
    """A config's tree, and the device that its facts and its unread statements go to."""

    def __init__(self, device: Device, config: str, statements: list[Statement]) -> None:
        self.device = device
        self.root = Node("top", "", Statement((), ()))
        self._config = config
        self._reader = Reader(device, [])
        # By the whole statement too, as two may show the same words, and vouching for one is not vouching for both.
        self._refused: dict[tuple[Source, str], Source] = {}
        known = shapes(statement.words for statement in statements)
        for position, statement in enumerate(statements):
            shape = known[statement.words]
            self._plant(statement, shape, (statement.rank, -position))
            if not (shape.known or statement.stub):
                self.refuse_statement(statement, shape.shown)

    def _plant(self, statement: Statement, shape: Shape, precedence: tuple[int, int]) -> None:
        node = self.root
        for rule, key, end in shape.steps:
            siblings = node.below.setdefault(rule, {})
            if key not in siblings:
                siblings[key] = Node(rule, key, statement.up_to(end), precedence=precedence)
            node = siblings[key]
            node.precedence = min(node.precedence, precedence)

    def cite(self, node: Node) -> Source:
        """Make the evidence for a setting."""
        return self.quote(node.statement)

    def quote(self, statement: Statement) -> Source:
        """Quote a statement as the file has it. In braces, the words above it are its parents."""
        config, parts = self._config, []
        start = end = statement.tokens[0].start
        for token in statement.tokens:
            if _BREAK.search(config, end, token.start):
                parts.append(config[start:end])
                start = token.start
            end = token.end
        if config.endswith("set ", 0, start) and not parts:
            start -= len("set ")
        return Source(self.device.name, self.device.file, statement.tokens[-1].line, config[start:end], tuple(parts))

    def state(self, fact: Fact, *nodes: Node | None) -> None:
        """State a fact, with the settings behind it."""
        self._reader.add(fact, *(self.cite(node) for node in nodes if node))

    def imply(self, fact: Fact, reason: str) -> None:
        """State a fact that holds with no line of the config."""
        self._reader.add(fact, self.device.absence(reason))

    def refuse(self, node: Node) -> None:
        """Report a setting as `unparsed`."""
        self.refuse_statement(node.statement, len(node.statement.words))

    def refuse_statement(self, statement: Statement, shown: int, verb: str = "set ") -> None:
        """Report a statement as `unparsed`, by as many words as are no secret. One vouches for it as a `set` line."""
        whole = before_secret(_spelled(tuple(REMOVED if word == UNPARSED else word for word in statement.words), verb))
        source = self.quote(statement.up_to(shown))
        self._refused[source, whole] = source._replace(text=shortened(source.text if shown else "", whole))

    @contextmanager
    def reading(self, node: Node) -> Iterator[None]:
        """Report the setting as `unparsed` if reading it raises ValueError."""
        try:
            yield
        except ValueError:
            self.refuse(node)

    def lacks(self, what: str, node: Node) -> None:
        """Note a reference that Junos would not commit. No line ends a config, so this is how a cut shows."""
        if not self.device.gaps:
            self.device.gaps.append(Gap(f"the config is cut short, as it lacks {what}", self.cite(node)))

    def finish(self) -> None:
        """Put on the device all that was refused, and each setting that no reader asked for."""
        pending = list(self.root.children())
        while pending:
            node = pending.pop()
            if not node.asked_for and not node.below and node.rule not in _SECTIONS:
                self.refuse(node)
            pending += node.children()
        self.device.unparsed += sorted(self._refused.values(), key=lambda source: source.line or 0)


# These set nothing by themselves, and may hold only harmless statements.
_SECTIONS = frozenset(("routing-options", "protocols", "forwarding-options", "switch-options", "policy-options"))


def _spelled(words: Words, verb: str) -> str:
    return (verb + " ".join(f'"{word}"' if " " in word and word[0] != "(" else word for word in words)).rstrip()
