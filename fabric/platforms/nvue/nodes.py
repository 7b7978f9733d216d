"""A config's settings as a tree of the grammar's rules, which is the same for both dialects and both forms."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fabric.model.device import Device, Source
from fabric.model.facts import Fact
from fabric.platforms.common.reader import Reader
from fabric.platforms.nvue import names, secrets
from fabric.platforms.nvue.config import Config
from fabric.platforms.nvue.text import SetStatement, Words

_OFF = ("off", "disabled", "disable")
# These values leave a setting at its default.
_UNSET = ("auto", "none")


@dataclass(slots=True, eq=False)
class ConfigNode:
    """A node is one object or setting of the config. Its children are filed by grammar rule, and then by key."""

    path: Words
    # The first statement that names it, and how many of that one's words are understood.
    statement: SetStatement
    understood: int
    children: dict[str, dict[str, "ConfigNode"]] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return self.path[-1]

    @property
    def says_off(self) -> bool:
        """Whether this node is itself the value `off` or `disabled`."""
        return self.key in _OFF

    @property
    def is_off(self) -> bool:
        """Whether this node is a feature whose `state` or `enable` turns it off."""
        states = self.each("state")
        return bool(states) and all(state.says_off for state in states)

    def each(self, *rules: str) -> list["ConfigNode"]:
        """Return all children that these grammar rules matched."""
        nodes: list[ConfigNode] = []
        for rule in rules:
            if rule in self.children:
                nodes += self.children[rule].values()
        return nodes

    def one(self, rule: str) -> "ConfigNode | None":
        """Return the first child that this grammar rule matched, if any."""
        return next(iter(self.children[rule].values())) if rule in self.children else None

    def given(self, rule: str) -> "ConfigNode | None":
        """Return the child as `one` does, unless its value is `auto` or `none`, which leave the default."""
        node = self.one(rule)
        return None if node is None or node.key in _UNSET else node

    def value(self, rule: str) -> str | None:
        """Return the value of a setting, or None if it is at its default."""
        node = self.given(rule)
        return node.key if node else None

    def feature(self, rule: str) -> "ConfigNode | None":
        """Return a child unless it is turned off. NVUE turns a feature on when any of its settings is made."""
        node = self.one(rule)
        return None if node is None or node.is_off else node

    def features(self, *rules: str) -> list["ConfigNode"]:
        """Return all children of these grammar rules that are not turned off."""
        return [node for node in self.each(*rules) if not node.is_off]

    def leaves(self) -> Iterator["ConfigNode"]:
        """Yield the nodes at the ends of this subtree, which is this node if it has no children."""
        below = self.each(*self.children)
        if not below:
            yield self
        for node in below:
            yield from node.leaves()


class Settings(Reader):
    """This reader collects a config's facts, and with each the paths to unset so that it no longer holds."""

    def __init__(self, device: Device, rows: list[str], config: Config, is_yaml: bool) -> None:
        super().__init__(device, rows)
        self._is_yaml = is_yaml
        self.paths: dict[Fact, list[Words]] = defaultdict(list)
        self.root = ConfigNode((), SetStatement("set", (), (), 0), 0)
        unknown = dict([*config.unknown, *config.in_vain])
        for words, shape, statement in config.settings():
            if not shape.known:
                unknown[statement] = shape.end
            node = self.root
            for step in shape.steps:
                siblings = node.children.setdefault(step.rule, {})
                key = words[step.end - 1] if step.kind else ""
                if key not in siblings:
                    siblings[key] = ConfigNode(words[: step.end], statement, shape.end)
                node = siblings[key]
        for statement in sorted(unknown, key=lambda statement: statement.lines[-1]):
            self._refuse(statement, unknown[statement])

    def cite(self, node: ConfigNode) -> Source:
        """Return the line that a node comes from, as evidence with no secret in it."""
        words, lines = node.statement.words, node.statement.lines
        number = lines[min(len(node.path), len(lines)) - 1]
        row = secrets.cited(self._rows[number - 1].strip(), node.statement, node.understood, self._is_yaml)
        above = [word for word, line in zip(words, lines, strict=True) if line < number] if self._is_yaml else []
        return Source(self.device.name, self.device.file, number, row, (" ".join(above),) if above else ())

    def state(self, fact: Fact, *nodes: ConfigNode | None, also: Iterable[ConfigNode | None] = ()) -> None:
        """Add a fact. The `nodes` state it, and are unset to remove it. Those in `also` are only evidence."""
        stating = [node for node in nodes if node]
        self.add(fact, *dict.fromkeys(self.cite(node) for node in (*stating, *also) if node))
        self.paths[fact] += (node.path for node in stating)

    def imply(self, fact: Fact, *nodes: ConfigNode | None) -> None:
        """Add a fact that follows from the nodes. Removing the fact does not unset them."""
        self.state(fact, also=nodes)

    def check_interface(self, name: str) -> None:
        """Raise ValueError for a name that is neither a port nor an interface of the config.

        NVUE makes devices that no setting names, such as bridges and those of VRR. They are not modelled.
        """
        own = name in self.root.children.get("interface", {}) or name == f"{names.PEER_LINK}.4094"
        if not (own or names.SWITCH_PORT.fullmatch(name) or names.DPU_PORT.fullmatch(name)):
            raise ValueError(f"{name} is no interface of the config")

    def doubt(self, node: ConfigNode) -> None:
        """Report every line at or below a node as unparsed."""
        for leaf in node.leaves():
            self._refuse(leaf.statement, leaf.understood)

    @contextmanager
    def reading(self, node: ConfigNode) -> Iterator[None]:
        """Report the node's lines as unparsed if the block raises ValueError."""
        try:
            yield
        except ValueError:
            self.doubt(node)

    def _refuse(self, statement: SetStatement, understood: int) -> None:
        device, number = self.device, statement.lines[-1]
        shown = secrets.refused(self._rows[number - 1].strip(), statement, understood, self._is_yaml)
        if self._is_yaml:
            # A line such as `enable: on` says nothing by itself, and a vouch for it would cover any other.
            source = Source(device.name, device.file, None, shown, (f"line {number}",))
        else:
            source = Source(device.name, device.file, number, shown)
        last = device.unparsed[-1] if device.unparsed else None
        if last is None or (source, source.for_vouching) != (last, last.for_vouching):
            device.unparsed.append(source)
