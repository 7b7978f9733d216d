"""Colour, wrapping and quoted evidence for the terminal."""

import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby

import click

from fabric.judge.findings import Evidence

WIDTH = 100
_COLOURS = {"pass": "green", "fail": "red", "unproven": "yellow", "warning": "cyan"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    """Text from a device or a file, with nothing left in it that a terminal would act on or XML refuses."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def paint(text: str, kind: str) -> str:
    if os.environ.get("NO_COLOR"):
        return text
    return click.style(text, fg=_COLOURS.get(kind), bold=kind != "dim", dim=kind == "dim")


def wrapped(text: str, indent: str = "   ") -> list[str]:
    return textwrap.wrap(plain(text), WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)


def place(item: Evidence) -> str:
    return item.device if item.line is None else f"{item.file}:{item.line}"


def quoted(evidence: Sequence[Evidence], most: int | None) -> Iterator[str]:
    shown = evidence[:most]
    places = {item: plain(place(item)) for item in shown}
    width = max(map(len, places.values()), default=0)
    for note, items in groupby(shown, lambda item: item.note):
        if note:
            yield f"     {plain(note)}"
        yield from (f"       {paint(places[item].ljust(width), 'dim')}  {plain(item.text)}" for item in items)
    if len(evidence) > len(shown):
        yield f"       and {len(evidence) - len(shown)} more"
