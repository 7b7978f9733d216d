"""The text of a drafted policy. What comes from a config stays a quoted value, or inside its comment."""

import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import yaml

from fabric.errors import InputError
from fabric.findings.declarations import Kind
from fabric.model.device import Port, Source
from fabric.policy import reading
from fabric.policy.reading import Policy
from fabric.policy.schema import FORMAT

_MOST_LINES = 4
_WIDTH = 116
_HEAD = """\
# A draft by `fabctl audit --suggest-policy`. Each entry is taken on trust, so check it, and delete what is not true.
# An entry that is commented out has no effect. It is a path between tenants, or the configs put it in doubt.
"""
_SECTIONS: dict[Kind, str] = {
    "tenants": "VRFs, VNIs and partitions that have one owner, as in `acme: [ACME-PROD, ACME-DEV]`.",
    "services": "VRFs that tenants are meant to share, as far as the prefixes go.",
    "links": "Cables between switches. A description proves nothing, so check each.",
    "hypervisors": "Ports with several tenants' tags. Whoever is root on such a host can join those tenants.",
    "gateways": "Routers outside the snapshot. Each is trusted to pass nothing from one tenant to another.",
    "accepted": "Findings to live with for a time. Each needs a `reason`, and `until` its last day.",
}


class _Entry(NamedTuple):
    # A list's item, or a mapping with one key.
    value: Any
    comments: tuple[str, ...]
    active: bool


def written(port: Port) -> str:
    """Return a port as a policy has it."""
    return f"{port.device}:{port.name}"


def cited(sources: Sequence[Source]) -> list[str]:
    """Return the first few config lines as comments."""
    lines = [f"  {source.file}:{source.line}: {source.text}" for source in sources if source.line]
    lines = lines or [f"  {source.device}: {source.text}" for source in sources]
    return list(dict.fromkeys(lines))[:_MOST_LINES]


class PolicyDraft:
    """The entries of a draft, by section."""

    def __init__(self, start: Policy | None) -> None:
        self._entries: dict[str, list[_Entry]] = defaultdict(list)
        self._remarks: list[str] = []
        self._kept: dict[str, list[Any]] = defaultdict(list)
        if not start:
            return
        for kind in _SECTIONS:
            given = start.document.data.get(kind) if start else None
            if isinstance(given, dict):
                self._kept[kind] = [{key: value} for key, value in given.items()]
            elif given:
                self._kept[kind] = given if isinstance(given, list) else [given]

    def add(self, kind: Kind, value: Any, comments: Iterable[str], active: bool) -> None:
        """Add an entry under its evidence. One that is not active, or that no policy could have, is a comment."""
        self._entries[kind].append(_Entry(value, tuple(comments), active and _is_valid(kind, value)))

    def withdraw(self, kind: Kind, why: str) -> None:
        """Turn the entries that were added to a section into comments."""
        entries = [entry._replace(active=False) for entry in self._entries[kind]]
        self._entries[kind] = [entries[0]._replace(comments=(why, *entries[0].comments)), *entries[1:]]

    def remark(self, text: str) -> None:
        """Add a comment at the end."""
        self._remarks.append(text)

    def render(self) -> str:
        """Return the whole file."""
        lines = [f"{_HEAD}format: {FORMAT}"]
        for kind, meaning in _SECTIONS.items():
            lines += "", f"# {meaning}", f"{kind}:"
            lines += (f"  {_line(kind, value)}" for value in self._kept[kind])
            for value, comments, active in self._entries[kind]:
                for comment in comments:
                    lines += _comment(comment, "  # ")
                lines.append(f"  {'' if active else '# '}{_line(kind, value)}")
        if self._remarks:
            lines.append("")
        for remark in self._remarks:
            lines += _comment(remark, "# ")
        return "\n".join(lines) + "\n"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Only double quotes keep any text on one line."""
        is_word = data.isascii() and data.replace("_", "").replace("-", "").isalnum()
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if is_word else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def _line(kind: Kind, value: Any) -> str:
    def flow(part: Any) -> str:
        text = yaml.dump([part], Dumper=_Dumper, default_flow_style=True, sort_keys=False, width=sys.maxsize)
        return text.strip()[1:-1]

    if kind in ("tenants", "services"):
        ((key, body),) = value.items()
        return f"{flow(key)}: {flow(body)}"
    return f"- {flow(value)}"


def _comment(text: str, lead: str) -> list[str]:
    """YAML has more line breaks than the newline, so all that does not print is escaped."""
    printable = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    return textwrap.wrap(
        printable, _WIDTH, initial_indent=lead, subsequent_indent=f"{lead}    ", break_on_hyphens=False
    )


def _is_valid(kind: Kind, value: Any) -> bool:
    try:
        reading.read(f"format: {FORMAT}\n{kind}:\n  {_line(kind, value)}\n", "")
    except InputError:
        return False
    return True
