"""A config as NVUE holds it: a tree of words, which `nv set` and `nv unset` edit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fabric.model.text import natural
from fabric.platforms.nvue import paths, text
from fabric.platforms.nvue.paths import Shape
from fabric.platforms.nvue.text import SetStatement, Words

MOST_SETTINGS = 2_000_000


class Setting(NamedTuple):
    """A setting is one path with no range in it, and the statement that set it."""

    words: Words
    shape: Shape
    statement: SetStatement

    @property
    def is_password(self) -> bool:
        """Whether this is a BGP password. It is one value, but no step of the grammar, so that no report quotes it."""
        steps = self.shape.steps
        return bool(steps) and steps[-1].rule == "password" and steps[-1].end < len(self.words)


@dataclass(slots=True)
class _Branch:
    below: dict[str, "_Branch"] = field(default_factory=dict)
    setting: Setting | None = None

    def copy(self) -> "_Branch":
        root = _Branch({}, self.setting)
        pending = [(self, root)]
        while pending:
            old, new = pending.pop()
            for word, branch in old.below.items():
                new.below[word] = _Branch({}, branch.setting)
                pending.append((branch, new.below[word]))
        return root


class Config:
    """The settings of one device, as a tree of words that behaves as NVUE's does under `set` and `unset`."""

    def __init__(self, comments: Iterable[str] = ()) -> None:
        self.comments = list(comments)
        # Statements that are not understood, each with how many of its words are.
        self.unknown: list[tuple[SetStatement, int]] = []
        # Those that unset nothing and are no path that we know, so that they may mean something else.
        self.in_vain: list[tuple[SetStatement, int]] = []
        self._root = _Branch()
        # The statement with which the ranges stand for too many settings. Then none of them is run.
        self.excess: SetStatement | None = None

    def copy(self) -> "Config":
        """Return a copy that can be edited without changing this config."""
        other = Config(self.comments)
        other.unknown, other.in_vain = list(self.unknown), list(self.in_vain)
        other._root, other.excess = self._root.copy(), self.excess
        return other

    def run(self, statements: list[SetStatement]) -> None:
        """Apply the statements in order, with their ranges expanded. One with a bad range goes to `unknown`."""
        shapes = paths.shapes(statement.words for statement in statements)
        total = 0
        for statement in statements:
            total += paths.count(statement.words, shapes[statement.words])
            if total > MOST_SETTINGS:
                self.excess = statement
                self.unknown += ((skipped, shapes[skipped.words].end) for skipped in statements)
                return
        for statement in statements:
            shape = shapes[statement.words]
            apply = self._set if statement.verb == "set" else self._unset
            try:
                for words in paths.expand(statement.words, shape):
                    apply(Setting(words, shape, statement))
            except ValueError:
                self.unknown.append((statement, shape.end))

    def edit(self, verb: str, commands: Iterable[Words]) -> None:
        """Run `nv set` or `nv unset`, as `verb` says, on each path."""
        self.run([SetStatement(verb, words, (0,) * len(words), 0) for words in commands])

    def _set(self, setting: Setting) -> None:
        replacing = {step.end for step in setting.shape.steps if step.kind == "value"}
        if setting.is_password:
            replacing.add(len(setting.words))
        branch = self._root
        for count, word in enumerate(setting.words, 1):
            # An object with a setting needs no line of its own.
            if branch.setting and branch.setting.shape.known:
                branch.setting = None
            if word not in branch.below:
                if count in replacing:
                    branch.below.clear()
                branch.below[word] = _Branch()
            branch = branch.below[word]
        if not (branch.below and setting.shape.known):
            branch.setting = setting

    def _unset(self, setting: Setting) -> None:
        trail = [self._root]
        for word in setting.words:
            if word not in trail[-1].below:
                if not setting.shape.known:
                    self.in_vain.append((setting.statement, setting.shape.end))
                return
            trail.append(trail[-1].below[word])
        steps = setting.shape.steps
        objects = {step.end: steps[: index + 1] for index, step in enumerate(steps) if step.is_object}
        for count in reversed(range(len(setting.words))):
            parent = trail[count]
            del parent.below[setting.words[count]]
            if parent.below or parent.setting:
                return
            if count in objects:
                parent.setting = Setting(setting.words[:count], Shape(objects[count], True), setting.statement)
                return

    def has(self, *words: str) -> bool:
        """Return whether this path is set, or leads to a setting."""
        return self._find(words) is not None

    def under(self, *words: str) -> list[str]:
        """Return the words that follow this path: `under("vrf")` gives the names of the VRFs."""
        return list(branch.below) if (branch := self._find(words)) else []

    def _find(self, words: Words) -> _Branch | None:
        branch: _Branch | None = self._root
        for word in words:
            branch = branch.below.get(word) if branch else None
        return branch

    def settings(self) -> Iterator[Setting]:
        """Yield every setting, depth first and in natural order."""
        pending = [self._root]
        while pending:
            branch = pending.pop()
            if branch.setting:
                yield branch.setting
            words = sorted(branch.below, key=natural, reverse=True) if len(branch.below) > 1 else branch.below
            pending += map(branch.below.__getitem__, words)

    def __str__(self) -> str:
        commands = [setting.words for setting in self.settings()]
        commands += (statement.words for statement, _ in self.unknown if statement.verb == "set")
        rows = self.comments + [text.command("set", words) for words in commands]
        return "".join(f"{row}\n" for row in rows)


def load(config: str) -> Config:
    """Read a config in either form. Comments, and stray lines among `nv set` commands, are kept as text."""
    read = text.read(config)
    kept = [row for _, row in read.comments]
    if read.strays and not read.is_yaml:
        rows = config.split("\n")
        kept += (rows[number - 1] for number in read.strays)
    loaded = Config(kept)
    loaded.run(read.statements)
    return loaded
