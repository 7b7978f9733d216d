"""A Junos config as a snapshot has it: what fabctl understands stays, and free text and unknown values go.

Each statement keeps its line, and reads as before: it states the same facts, is harmless, or is `unparsed`.
"""

import re

from fabric.platforms.common import public_words
from fabric.platforms.common.secrets import REMOVED, UNPARSED
from fabric.platforms.junos import text, tree
from fabric.platforms.junos.inheritance import APPLY
from fabric.platforms.junos.text import Token, Words

# These say nothing of their own, or that the config is not whole.
_KEPT_REMARK = re.compile(r"/\*\s*\*/|/\* [A-Z-]{7,13} \*/|## SECRET-DATA\s*|[{\[].*")


def scrub(config: str) -> str:
    """Return the config with all that may be a secret masked."""
    read = text.read(config)
    masks: dict[Token, str] = {}
    paths = {path: _as_applied(tuple(token.word for token in path)) for path in read.paths}
    shapes = tree.shapes(words for words, _ in paths.values())
    understood: set[Token] = set()
    for path, (words, above) in paths.items():
        shape = shapes[words]
        shown = above + shape.shown if shape.shown < len(words) else len(path)
        masks.update(dict.fromkeys(path[shown:], REMOVED))
        if shape.known:
            understood.update(path[:shown])
        elif path[shown:]:
            masks[path[-1]] = UNPARSED
    # In braces, statements share the words above them.
    masks = {token: mask for token, mask in masks.items() if token not in understood}
    for stray in read.strays:
        for token in stray[public_words.count([token.word for token in stray], leading=True) :]:
            masks[token] = REMOVED
    for comment in read.comments:
        if not _KEPT_REMARK.fullmatch(comment.word):
            masks[comment] = _of_remark(comment.word)
    return _replaced(config, masks)


def _as_applied(words: Words) -> tuple[Words, int]:
    """Return a path as the grammar knows it, and how many words it has lost before its end."""
    whole = len(words)
    if words[0] == "groups":
        words = words[2:]
    if words[:2] == ("interfaces", "interface-range"):
        is_member = words[3:4] in (("member",), ("member-range",))
        words = () if is_member and len(words) < 8 else ("interfaces", *words[2:])
    above = whole - len(words)
    return words[:-2] if len(words) > 1 and words[-2] in APPLY else words, above


def _of_remark(remark: str) -> str:
    if remark.startswith("#"):
        return f"# {REMOVED}"
    if remark.startswith("/*"):
        return f"/* {REMOVED} */" if remark.endswith("*/") else f"/* {REMOVED}"
    if remark.startswith('"'):
        return f'"{REMOVED}'
    # A prompt. One with a command that may show only a part must stay one.
    return f"user@device> {REMOVED}" if text.read(remark).flaws else ""


def _replaced(config: str, masks: dict[Token, str]) -> str:
    parts, done = [], 0
    for token in sorted(masks, key=lambda token: token.start):
        mask, breaks = masks[token], "\n" * config.count("\n", token.start, token.end)
        # A line break inside a statement would end it, unless it is in a comment.
        if breaks and mask.endswith("*/"):
            mask = f"/* {REMOVED}{breaks} */"
        elif breaks:
            mask = f"/*{breaks}*/ {mask}"
        parts += [config[done : token.start], mask]
        done = token.end
    return "".join([*parts, config[done:]])
