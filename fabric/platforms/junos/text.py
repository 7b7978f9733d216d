"""The text of a Junos config, in braces or as `set` lines, as statements: paths of words from the top."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from fabric.platforms.common.secrets import REMOVED

Words = tuple[str, ...]
# No statement of Junos is nearly so long, and the limit keeps the cost of nested braces linear.
MOST_WORDS = 100

_TOKEN = re.compile(
    r"""(?P<prompt>^(?:\{[a-z]+(?::\w+)?\}(?:\[edit\])?|\[edit\])[ \t\r]*$|^[\w.-]+@[\w.:-]+[>#](?P<command>.*))
    |(?P<comment>/\*(?s:.*?)(?:\*/|\Z)|\#.*)
    |(?P<sign>[{};\[\]\n])
    |(?P<quoted>"(?:[^"\\]++|\\(?s:.))*+")
    |(?P<word><[^\s<>;{}]*+>|\((?:[^\n;{}"()]++|\([^\n;{}"()]*+\))*+\)|[^\s{};"\[\]]++)
    |(?P<unclosed>"(?s:.*))""",
    re.VERBOSE | re.MULTILINE,
)
_SECTIONS = "groups|system|chassis|interfaces|policy-options|routing-instances|routing-options|protocols|vlans"
_OWN_LINES = re.compile(
    r"^set (?:system host-name|routing-instances|routing-options|policy-options|interfaces \S+ unit) "
    rf"|^(?:replace: )?(?:{_SECTIONS}) \{{[ \t\r]*$",
    re.MULTILINE,
)
# VyOS and EdgeOS write both forms too.
_VYATTA = re.compile(r"^(?:set interfaces| +) ?ethernet eth[0-9]", re.MULTILINE)
_WHOLE_CONFIG = re.compile(
    r"(?:sh\w*(?: conf\w*)?(?: ?\| ?(?:no-more|display (?:set|inheritance|omit)[\w -]*))*)?|set cli .*|exit|quit"
)
_HIDDEN = re.compile(r"/\* (?:ACCESS-DENIED|OMITTED) \*/")
_VERBS = ("set", "deactivate", "activate", "protect", "unprotect")
_TAGS = ("inactive:", "protect:", "replace:")


class Token(NamedTuple):
    """A word, and where the file has it."""

    word: str
    line: int
    start: int
    end: int


class Statement(NamedTuple):
    """A path of words. A `stub` is what lies above an inactive statement, and may end in the middle of a step."""

    words: Words
    # Where it is written. Those of an inherited statement agree with `words` only from the end.
    tokens: tuple[Token, ...]
    stub: bool = False
    # Where two statements set one value, the lower rank wins. The config's own have 0, and inherited ones more.
    rank: int = 0

    def up_to(self, end: int) -> "Statement":
        """Return the statement's first words."""
        kept = max(len(self.tokens) - len(self.words) + end, 1)
        return Statement(self.words[:end], self.tokens[:kept], self.stub, self.rank)


@dataclass(slots=True)
class Text:
    """A config's active statements, and all else that the file has."""

    statements: list[Statement] = field(default_factory=list)
    inactive: set[Words] = field(default_factory=set)
    # Every path as written, active or not.
    paths: list[tuple[Token, ...]] = field(default_factory=list)
    # What is neither a statement nor a comment, such as `delete` or `insert`.
    strays: list[tuple[Token, ...]] = field(default_factory=list)
    comments: list[Token] = field(default_factory=list)
    # Why the text is not the whole config, each with its line.
    flaws: list[tuple[str, int]] = field(default_factory=list)


def recognises(config: str) -> bool:
    """Say whether the text looks like a Junos config, in either form."""
    return _OWN_LINES.search(config) is not None and _VYATTA.search(config) is None


def read(config: str) -> Text:
    """Split a config into statements. A list in brackets gives one for each member."""
    return _Scanner().scan(config)


class _Scanner:
    def __init__(self) -> None:
        self._text = Text()
        # For each open brace, the whole path to it and how many of its words are active.
        self._open: list[tuple[tuple[Token, ...], int | None]] = []
        self._pending: list[Token] = []
        self._members: list[Token] | None = None
        self._in_list = False
        self._is_empty = False

    def scan(self, config: str) -> Text:
        line = 1
        for match in _TOKEN.finditer(config):
            kind, token = match.lastgroup, Token(match[0], line, *match.span())
            if kind == "sign":
                self._sign(token)
            elif kind in ("word", "quoted"):
                self._word(token._replace(word=match[0][1:-1] if kind == "quoted" else match[0]))
            else:
                self._remark(token, match)
            line += match[0].count("\n")
        if self._open or self._in_list:
            self._text.flaws.append(("a brace or a bracket is never closed", line))
        self._end_of_line()
        self._drop_inactive()
        return self._text

    def _word(self, token: Token) -> None:
        if self._in_list and self._members is not None:
            self._members.append(token)
            return
        if self._members is not None:
            self._stray()
        self._pending.append(token)

    def _remark(self, token: Token, match: re.Match[str]) -> None:
        text, word = self._text, token.word
        if match["unclosed"] or (word.startswith("/*") and not word.endswith("*/")):
            text.flaws.append(("a quote or a comment is never closed", token.line))
        elif _HIDDEN.fullmatch(word):
            text.flaws.append(("the device left a part of it out", token.line))
        elif not _WHOLE_CONFIG.fullmatch((match["command"] or "").strip()):
            text.flaws.append(("it is the output of a command that may show only a part", token.line))
        text.comments.append(token)

    def _sign(self, token: Token) -> None:
        match token.word:
            case "[":
                self._in_list, self._members = True, self._members or []
            case "]":
                self._in_list = False
            # Junos loads a statement that lacks its semicolon.
            case "\n" if self._open and self._pending and self._pending[-1].word not in _TAGS and not self._in_list:
                self._add(*self._path())
            case "\n" if not self._in_list:
                self._end_of_line()
            case ";" if self._is_command():
                self._end_of_line()
            case ";" if self._pending:
                self._add(*self._path())
            case "{":
                if not self._pending:
                    self._text.flaws.append(("a brace has no statement before it", token.line))
                path, active = self._path()
                self._open.append((path[: MOST_WORDS + 1], active))
                self._pending, self._is_empty = [], True
            case "}":
                self._close(token)

    def _close(self, token: Token) -> None:
        self._stray()
        if not self._open:
            self._text.flaws.append(("a brace is closed that was never opened", token.line))
            return
        path, active = self._open.pop()
        if self._is_empty and path:
            self._add(path, active)

    def _path(self) -> tuple[tuple[Token, ...], int | None]:
        above, active = self._open[-1] if self._open else ((), None)
        tags = 0
        while tags < len(self._pending) and self._pending[tags].word in _TAGS:
            tags += 1
        path = (*above, *self._pending[tags:])
        if active is None and any(tag.word == "inactive:" for tag in self._pending[:tags]):
            active = len(above)
            self._text.inactive.add(_words(path))
        return path, active

    def _is_command(self) -> bool:
        return not self._open and len(self._pending) > 1 and self._pending[0].word in _VERBS

    def _end_of_line(self) -> None:
        if not self._is_command():
            self._stray()
            return
        verb, path = self._pending[0].word, tuple(self._pending[1:])
        if verb == "set":
            self._add(path, None)
            return
        if self._members is not None:
            self._stray()
            return
        # A masked name stands for any of its siblings, so they all stay active.
        if verb == "deactivate" and REMOVED not in _words(path):
            self._text.inactive.add(_words(path))
        elif verb == "activate":
            self._text.inactive.discard(_words(path))
        self._text.paths.append(path)
        self._pending = []

    def _add(self, path: tuple[Token, ...], active: int | None) -> None:
        if not path or len(path) > MOST_WORDS:
            self._pending = list(path) or self._pending
            self._stray()
            return
        for whole in [(*path, member) for member in self._members or ()] or [path]:
            self._text.paths.append(whole)
            self._text.statements.append(Statement(_words(whole)[:active], whole[:active], active is not None))
        self._pending, self._members, self._in_list, self._is_empty = [], None, False, False

    def _stray(self) -> None:
        if stray := (*self._pending, *(self._members or ())):
            self._text.strays.append(stray)
        self._pending, self._members, self._in_list = [], None, False

    def _drop_inactive(self) -> None:
        text = self._text
        lengths = sorted(set(map(len, text.inactive)))
        for position, (words, tokens, _, _) in enumerate(text.statements):
            for length in lengths:
                if length and words[:length] in text.inactive:
                    text.statements[position] = Statement(words[: length - 1], tokens[: length - 1], stub=True)
                    break


def _words(path: tuple[Token, ...]) -> Words:
    return tuple([token.word for token in path])
