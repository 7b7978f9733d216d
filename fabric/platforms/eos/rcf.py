"""Routing control functions, stated as the route maps that do the same.

Each way through a function becomes a clause that matches the conditions which held on that way. The ways are listed
with the true side of each condition first, so a route meets its own clause before any other that it matches.

A condition that a route map cannot say may or may not hold, so no deny behind it is relied on. A change that is not
followed, of route targets or of the next hop, is a blind spot.
"""

import re
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import EVERYTHING, Span, exactly, or_longer, parse_prefix
from fabric.model.text import canonical_target
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.filters import communities
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.eos import rcf_syntax as syntax

_NOT_FOLLOWED = f.Caveat(
    "A routing control function is missing, is too large to follow, or sets route targets or a next hop in a way that "
    "was not followed.",
    blind=True,
    remedy="define the function, and let it take route targets only from lists that name them, or use a route map",
)
# These attributes choose among routes, and none of them takes a route into another VRF.
_PREFERENCE = re.compile(r"(?:med|local_preference|weight|origin|as_path|large_community|aigp|igp\.\w+)(?:[+-]?=.*)?")
_UNKNOWN = f.Match("other")
_MOST_WAYS = 256
_MOST_STEPS = 50_000


class _Way(NamedTuple):
    """One way through a function so far. `value` is that of the last expression, or what the function returned."""

    matches: tuple[f.Match, ...] = ()
    rewrites: tuple[f.Rewrite, ...] = ()
    value: bool = False
    returned: bool = False
    exited: bool = False

    def given(self, *matches: f.Match) -> "_Way":
        return self._replace(matches=tuple(dict.fromkeys((*self.matches, *matches))), value=True)


class ControlFunctions:
    """This reads the code units of a config. `finish` states a route map for each function that is applied."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._functions: dict[str, syntax.Function] = {}
        self._uses: dict[str, list[Source]] = {}

    def read_code(self, rule: str, fields: Fields, source: Source, line: Line) -> None:
        """Read one code unit."""
        found = syntax.functions(line.body, line.number + 1)
        if found.keys() & self._functions.keys():
            raise ValueError("a function is defined twice")
        self._functions |= found

    def route_map(self, call: str, source: Source) -> str:
        """Note that a line applies a function, and return the name of the route map that stands for it."""
        name = call.partition("(")[0]
        self._uses.setdefault(name, []).append(source)
        return _map_name(name)

    def finish(self) -> None:
        """State the route maps. Call it once the community lists are read."""
        unfollowed: list[Source] = []
        for name, uses in self._uses.items():
            try:
                self._state(name)
            except (ValueError, RecursionError):
                anything = f.Rewrite("community", None, False)
                self.reader.add(f.Clause(_map_name(name), 10, True, (_UNKNOWN,), (anything,)), uses[0])
                unfollowed += uses
        if unfollowed:
            self.reader.add(_NOT_FOLLOWED, *unfollowed)

    def _state(self, name: str) -> None:
        follower = _Follower(self._functions, self.reader)
        ways = follower.evaluate(syntax.Call(name), _Way(), negated=False)
        header = self.reader.source(Line(self._functions[name].line, f"function {name}"), ("router general",))
        for rule in follower.lists:
            self.reader.add(rule, header)
        for number, way in enumerate(ways, 1):
            rewrites = way.rewrites if way.value else ()
            self.reader.add(f.Clause(_map_name(name), 10 * number, way.value, way.matches, rewrites), header)


def _map_name(function: str) -> str:
    """No route map or list of a config has a space in its name."""
    return f"rcf {function}()"


class _Follower:
    """This lists the ways through one function. It raises ValueError where it cannot.

    RCF has a third value, `unknown`, which is not true and whose negation is not true either. So it counts as false,
    and as true below an odd number of `not`, which is what `negated` says.
    """

    def __init__(self, functions: dict[str, syntax.Function], reader: Reader) -> None:
        self._functions, self._facts = functions, reader.device.facts
        self._steps = 0
        # The lists that stand for values which the code spells out.
        self.lists: list[f.FilterRule] = []

    def evaluate(self, expression: syntax.Expression, way: _Way, negated: bool) -> list[_Way]:
        """Return the ways on from this one, each with the value that the expression has on it."""
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise ValueError("too many steps")
        match expression:
            case syntax.Condition(words):
                return self._condition(words, way, negated)
            case syntax.Not(operand):
                ways = self.evaluate(operand, way, not negated)
                return [after if after.exited else after._replace(value=not after.value) for after in ways]
            case syntax.Logic():
                return self._logic(expression, way, negated)
            case syntax.Call(name):
                if name not in self._functions:
                    raise ValueError("no such function")
                ways = self._run(self._functions[name].body, way, negated)
                # A function that ends without `return` gives `unknown`.
                return [
                    after._replace(value=after.value if after.returned else negated, returned=False) for after in ways
                ]

    def _logic(self, logic: syntax.Logic, way: _Way, negated: bool) -> list[_Way]:
        ways = []
        for left in self.evaluate(logic.left, way, negated):
            if left.exited or left.value == (logic.operator == "or"):
                ways.append(left)
                continue
            for right in self.evaluate(logic.right, left, negated):
                # After `unknown` the right side runs too, where this takes the left to decide.
                if right.exited or right.rewrites != left.rewrites:
                    raise ValueError("a side effect that depends on the third value")
                ways.append(right)
        return ways

    def _run(self, block: list[syntax.Statement], start: _Way, negated: bool) -> list[_Way]:
        ways = [start]
        for statement in filter(_matters, block):
            onward: list[_Way] = []
            for way in ways:
                onward += [way] if way.returned else self._step(statement, way, negated)
            if len(onward) > _MOST_WAYS:
                raise ValueError("too many ways")
            ways = onward
        return ways

    def _step(self, statement: syntax.Statement, way: _Way, negated: bool) -> list[_Way]:
        match statement:
            case syntax.Action(words):
                return [way._replace(rewrites=(*way.rewrites, self._rewrite(words)))]
            case syntax.Return(value, exits):
                ways = self.evaluate(value, way, negated and not exits)
                return [after._replace(returned=True, exited=after.exited or exits) for after in ways]
            case syntax.Call():
                return [after._replace(returned=after.exited) for after in self.evaluate(statement, way, False)]
            case syntax.If(condition, then, otherwise):
                ways = []
                for after in self.evaluate(condition, way, negated=False):
                    if after.exited:
                        ways.append(after._replace(returned=True))
                    else:
                        ways += self._run(then if after.value else otherwise, after, negated)
                return ways

    def _condition(self, words: tuple[str, ...], way: _Way, negated: bool) -> list[_Way]:
        match words:
            case ("true" | "false" | "unknown" as constant,):
                return [way._replace(value=negated if constant == "unknown" else constant == "true")]
            case ("prefix", "match", "prefix_list_v4" | "prefix_list_v6" as kind, name):
                return self._on_prefix(int(kind[-1]), name, way, negated)
            case ("prefix", "is", text) if "/" in text:
                prefix = parse_prefix(text)
                return self._on_prefix(prefix.family, self._prefix_list(exactly(prefix)), way, negated)
        # A route that lacks the attribute may give `unknown`, and a clause cannot match what it has set itself.
        match = _UNKNOWN if negated or way.rewrites else self._attribute_match(words)
        return [way.given(match), way._replace(value=False)]

    def _on_prefix(self, family: int, name: str, way: _Way, negated: bool) -> list[_Way]:
        other = 6 if family == 4 else 4
        kinds = {match.kind for match in way.matches}
        ways = [] if f"ipv{other}" in kinds else [way.given(_prefix_match(family, name))]
        if negated and f"ipv{family}" not in kinds:
            # A route of the other family may give `unknown`.
            everything = self._prefix_list(or_longer(EVERYTHING[other]))
            ways.append(way.given(_prefix_match(other, everything), _UNKNOWN))
        return [*ways, way._replace(value=False)]

    def _prefix_list(self, span: Span) -> str:
        self.lists.append(f.PrefixRule(f"rcf {span}", 10, True, span))
        return f"rcf {span}"

    def _attribute_match(self, words: tuple[str, ...]) -> f.Match:
        match words:
            case ("community", "match", "community_list", name):
                return f.Match("community", (name,))
            case ("ext_community", "match", "ext_community_list", name):
                return f.Match("target", (name,))
            case ("community", "has_any" | "has_all" as test, "{", *listed, "}") if values := communities(listed):
                name = " ".join(("rcf", *words[1:]))
                entries = [values] if test == "has_all" else [frozenset([value]) for value in sorted(values)]
                for number, entry in enumerate(entries, 1):
                    self.lists.append(f.CommunityRule(name, 10 * number, True, False, entry))
                return f.Match("community", (name,))
        return _UNKNOWN

    def _rewrite(self, words: tuple[str, ...]) -> f.Rewrite:
        match words:
            case ("community", "add" | "=" as verb, "{", *values, "}"):
                return f.Rewrite("community", communities(values), verb == "add")
            case ("community", *_):
                return f.Rewrite("community", None, False)
            case ("ext_community", "add" | "=" | "remove" as verb, *value):
                return f.Rewrite("drop-target" if verb == "remove" else "target", self._targets(value), verb == "add")
        raise ValueError("an attribute that is not followed")

    def _targets(self, value: list[str]) -> frozenset[str]:
        match value:
            case ["{", *listed, "}"] if all(word.startswith("ROUTE-TARGET:") for word in listed):
                return frozenset(canonical_target(word.partition(":")[2]) for word in listed)
            case ["ext_community_list", name]:
                return self._listed_targets(name)
        raise ValueError("extended communities that are not followed")

    def _listed_targets(self, name: str) -> frozenset[str]:
        rules = [fact for fact in self._facts if isinstance(fact, f.CommunityRule) and fact.extended]
        rules = [rule for rule in rules if rule.name == name]
        if not rules:
            raise ValueError("no such list")
        targets: set[str] = set()
        for rule in rules:
            words = self._facts[rule][0].text.split()
            # A list of sites of origin, colours or bandwidths has no route target.
            if not rule.permit or (rule.values is None and {"rt", "regexp", "expanded"}.intersection(words)):
                raise ValueError("a list that does not simply name its route targets")
            targets |= rule.values or set()
        return frozenset(targets)


def _prefix_match(family: int, name: str) -> f.Match:
    return f.Match("ipv4" if family == 4 else "ipv6", (name,))


def _matters(statement: syntax.Statement | syntax.Expression) -> bool:
    """Say whether a part of a function does more than set preferences. Each `if` that does doubles the ways."""
    match statement:
        case syntax.Action(words):
            return not _PREFERENCE.fullmatch(words[0])
        case syntax.If(condition, then, otherwise):
            return _matters(condition) or any(map(_matters, (*then, *otherwise)))
        case syntax.Not(operand):
            return _matters(operand)
        case syntax.Logic(_, left, right):
            return _matters(left) or _matters(right)
    return not isinstance(statement, syntax.Condition)
