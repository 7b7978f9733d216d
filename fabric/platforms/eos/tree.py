"""The text of an EOS config as a tree of lines, and back."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

from fabric.platforms.common import defaults, outline
from fabric.platforms.common.config_tree import Line, one_vlan_each, one_way_each, starting
from fabric.platforms.common.grammar import LineMatch, grammar_beside
from fabric.platforms.eos.parse_interfaces import vlan_vnis
from fabric.platforms.eos.rules import LAYOUT

# Signs of `show running-config all`, whose heading a backup may lack.
_WITH_DEFAULTS = ("running-config all", "no switchport tap identity", "no bgp aspath-cmp-include-nexthop")
_ahead: dict[str, list[Line]] = {}
grammar = partial(grammar_beside, __file__)


def read(config: str) -> list[Line]:
    """Return a config's top-level lines, not yet matched against the grammar."""
    return outline.read(config, _opens_text)


def read_ahead(configs: Sequence[str]) -> None:
    """Match several configs in one run of ttp, which is quicker, and keep each until `annotated` asks for it."""
    trees = {config: read(config) for config in configs}
    grammar().annotate(list(chain.from_iterable(trees.values())), "top")
    _ahead.clear()
    _ahead.update(trees)


def annotated(config: str) -> list[Line]:
    """Return a config's top-level lines, with a reading on each line that the grammar knows."""
    top = _ahead.pop(config, None)
    if top is None:
        top = read(config)
        grammar().annotate(top, "top")
    if any(sign in config for sign in _WITH_DEFAULTS):
        defaults.mark(__file__, top)
    return top


def _opens_text(words: list[str], indent: int) -> bool:
    if words[0] == "code":
        return indent > 0 and (len(words) == 1 or (len(words) == 3 and words[1] == "unit"))
    return (words[0] == "banner" and len(words) == 2 and indent == 0) or words == ["comment"]


def load(config: str) -> Line:
    """Read a config into a tree with one line for each thing that a command can name, and each section once."""
    root = Line(0, "")
    sections: dict[str, Line] = {}
    parsed = read(config)
    grammar().annotate(parsed, "top")
    for line in chain.from_iterable(map(split_top, parsed)):
        if not (line.reading and line.reading.opens):
            root.children.append(line)
        elif line.text in sections:
            sections[line.text].children += line.children
        else:
            sections[line.text] = line
            root.children.append(line)
    for header in root.children:
        for line in header.walk():
            if line.children:
                line.children[:] = chain.from_iterable(map(split, line.children))
    return root


def split_top(line: Line) -> list[Line]:
    """Turn a prefix list's entry into a section, and a range of VLANs into one section for each."""
    if line.reading and line.reading.rule == "prefix_rule":
        words = line.text.split()
        header = LineMatch("prefix_list", {}, "prefix-list")
        return [Line(0, " ".join(words[:3]), [Line(0, " ".join(words[3:]))], header)]
    return one_vlan_each(line)


def split(line: Line) -> list[Line]:
    """Split a line inside a section that maps several VLANs, or names a route target for both directions."""
    if line.reading and line.reading.rule == "vlan_vni":
        with suppress(ValueError):
            return [Line(0, f"vxlan vlan {vlan} vni {vni}") for vlan, vni in vlan_vnis(line.reading.fields)]
    return one_way_each(line)


def write(root: Line) -> str:
    """Print a tree as `show running-config` does, with its `!` separators."""
    _join_targets(root)
    rows: list[str] = []
    previous = ""
    for line in LAYOUT.ordered(root):
        if line.text == "end":
            continue
        stem = "" if line.children or line.text.startswith("interface") else " ".join(line.text.split()[:2])
        if not stem or stem != previous:
            rows.append("!")
        previous = stem
        LAYOUT.write(line, rows)
    return "\n".join([*rows, "!", "end", ""])


def _join_targets(root: Line) -> None:
    """Merge the import and the export of one route target under a VLAN into `route-target both`, as EOS prints it."""
    for router in starting(root, "router bgp "):
        for instance in starting(router, "vlan"):
            _join_targets_of(instance)


def _join_targets_of(instance: Line) -> None:
    exports = {line.text: line for line in starting(instance, "route-target ex")}
    for line in list(instance.children):
        words = line.text.split()
        export = exports.get(f"route-target export {words[-1]}")
        if words[:-1] == ["route-target", "import"] and export and words[-1] != "auto":
            line.text = f"route-target both {words[-1]}"
            instance.children.remove(export)
