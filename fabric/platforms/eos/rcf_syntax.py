"""The syntax of routing control functions (RCF): from the text of a code unit to its functions."""

import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

_TOKEN = re.compile(r"[(){};,]|[^\s(){};,]+")
_NAME = re.compile(r"[A-Za-z_]\w*")
# After one of these, a brace opens a set of values, and not a block.
_BEFORE_A_SET = re.compile(r"has_\w+|is|is_not|in|not_in|match\w*")
_END_OF_A_CONDITION = ("and", "or", "xor", "{", "}", "(", ")", ";")


class Condition(NamedTuple):
    """A comparison such as `prefix match prefix_list_v4 NAME`, or a constant."""

    words: tuple[str, ...]


class Call(NamedTuple):
    """A call of another function. Its arguments are not followed."""

    function: str


class Not(NamedTuple):
    """The negation of an expression."""

    operand: "Expression"


class Logic(NamedTuple):
    """`and` or `or`, which evaluates its right side only if the left does not decide."""

    operator: str
    left: "Expression"
    right: "Expression"


Expression = Condition | Call | Not | Logic


class If(NamedTuple):
    """An `if`, with its `else` if it has one."""

    condition: Expression
    then: list["Statement"]
    otherwise: list["Statement"]


class Return(NamedTuple):
    """A `return`, or with `exits` an `exit`, which ends the callers too."""

    value: Expression
    exits: bool


class Action(NamedTuple):
    """A change of an attribute, such as `community add {1:2}`."""

    words: tuple[str, ...]


Statement = If | Return | Action | Call


class Function(NamedTuple):
    """A function's statements, and the line of the config on which it begins."""

    line: int
    body: list[Statement]


def without_comment(row: str) -> str:
    """Return a row of code up to its comment."""
    return row.partition("#")[0].rstrip()


def functions(rows: Sequence[str], first_line: int) -> dict[str, Function]:
    """Read a code unit, whose last row is `EOF`. Raises ValueError for anything that is not understood."""
    if not rows or rows[-1].strip() != "EOF":
        raise ValueError("the code has no end")
    try:
        return _Parser(rows[:-1], first_line).unit()
    except (IndexError, RecursionError):
        raise ValueError("the code ends early, or is nested too deeply") from None


class _Parser:
    def __init__(self, rows: Sequence[str], first_line: int) -> None:
        self._tokens: deque[tuple[str, int]] = deque()
        for number, row in enumerate(rows, first_line):
            code = without_comment(row)
            if '"' in code or "'" in code:
                raise ValueError("a string, which may hide a brace or a comment")
            self._tokens.extend((token, number) for token in _TOKEN.findall(code))

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[ahead][0]

    def _take(self) -> str:
        return self._tokens.popleft()[0]

    def _skip(self, token: str) -> bool:
        return self._peek() == token and bool(self._take())

    def _expect(self, token: str) -> None:
        if not self._skip(token):
            raise ValueError(f"no {token}")

    def unit(self) -> dict[str, Function]:
        found = {}
        while self._tokens:
            line = self._tokens[0][1]
            self._expect("function")
            name = self._call().function
            if name in found:
                raise ValueError("a function is defined twice")
            found[name] = Function(line, self._block())
        return found

    def _call(self) -> Call:
        name = self._take()
        if not _NAME.fullmatch(name):
            raise ValueError("not the name of a function")
        self._expect("(")
        while (token := self._take()) != ")":
            if token == "(":
                raise ValueError("a call as an argument")
        return Call(name)

    def _block(self) -> list[Statement]:
        self._expect("{")
        statements: list[Statement] = []
        while not self._skip("}"):
            if self._peek().startswith("@"):
                # A label only names the block after it.
                self._take()
                statements += self._block()
            elif self._skip("if"):
                statements.append(self._if())
            else:
                statements.append(self._simple_statement())
                self._expect(";")
        return statements

    def _if(self) -> If:
        condition, then = self._expression(), self._block()
        if not self._skip("else"):
            return If(condition, then, [])
        return If(condition, then, [self._if()] if self._skip("if") else self._block())

    def _simple_statement(self) -> Statement:
        if self._peek() in ("return", "exit"):
            exits = self._take() == "exit"
            return Return(self._expression(), exits)
        if self._peek(1) == "(":
            return self._call()
        words = [self._take()]
        while self._peek() not in (";", "}", "("):
            words += self._set() if self._peek() == "{" else [self._take()]
        return Action(tuple(words))

    def _set(self) -> list[str]:
        words = [self._take()]
        while words[-1] != "}":
            if self._peek() in ("{", "(", ";"):
                raise ValueError("not a set of values")
            words.append(self._take())
        return [word for word in words if word != ","]

    def _expression(self) -> Expression:
        expression = self._conjunction()
        while self._skip("or"):
            expression = Logic("or", expression, self._conjunction())
        return expression

    def _conjunction(self) -> Expression:
        expression = self._operand()
        while self._skip("and"):
            expression = Logic("and", expression, self._operand())
        return expression

    def _operand(self) -> Expression:
        if self._skip("not"):
            return Not(self._operand())
        if self._skip("("):
            inner = self._expression()
            self._expect(")")
            return inner
        if self._peek(1) == "(":
            return self._call()
        words: list[str] = []
        while self._peek() not in _END_OF_A_CONDITION:
            words.append(self._take())
            if self._peek() == "{" and _BEFORE_A_SET.fullmatch(words[-1]):
                words += self._set()
        if not words or words[0].startswith("@"):
            raise ValueError("not a condition")
        return Condition(tuple(words))
