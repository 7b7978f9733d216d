"""Edits to a YAML text that leave every other character as it is. A library's round trip would lay it out anew."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from fabric import yamlfile
from fabric.errors import InputError, Problem
from fabric.importer.files import ranges
from fabric.intent import hostlist

_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_NOT_TEXT = re.compile(r"null|true|false|yes|no|on|off", re.IGNORECASE)


def scalar(text: str) -> str:
    """Write a text so that it is read back as that text."""
    return text if _PLAIN.fullmatch(text) and not _NOT_TEXT.fullmatch(text) else json.dumps(text)


def hosts_of(value: Any) -> list[str]:
    """Expand the value of a key `hosts`. Raises ValueError."""
    items = value if isinstance(value, list) else [value or ""]
    if not all(isinstance(item, str) for item in items):
        raise ValueError("expected host ranges")
    return hostlist.expand(",".join(items))


def with_devices(text: str, file: str, changes: Mapping[str, Mapping[str, str]]) -> str:
    """Set keys of devices in fabric.yaml, and add the devices that it lacks."""
    editor = _Editor(text)
    expected = _data(editor.text, file)
    entries = expected["devices"] = dict(expected.get("devices") or {})
    devices = _values(editor.top).get("devices")
    present = _values(devices)
    added = {}
    for name, keys in changes.items():
        entries[name] = {**(entries.get(name) or {}), **keys}
        written = {key: scalar(value) for key, value in keys.items()}
        if name in present:
            editor.set(present[name], written)
        else:
            added[scalar(name)] = _flow(written)
    if isinstance(devices, MappingNode) and devices.value:
        editor.set(devices, added)
    else:
        lines = "".join(f"\n  {name}: {entry}" for name, entry in added.items())
        editor.set(editor.top, {"devices": lines})
    result = editor.result()
    if _data(result, file) != expected:
        raise _by_hand(file, f"set {json.dumps(changes)[:300]}")
    return result


def with_hosts(text: str, file: str, gained: Collection[str], lost: Collection[str]) -> str:
    """Add hosts to a tenant's or a service's file, and take others out."""
    editor = _Editor(text)
    expected = _data(editor.text, file)
    hosts = {*hosts_of(expected.pop("hosts", None)), *gained}.difference(lost)
    node = _values(editor.top).get("hosts")
    if isinstance(node, SequenceNode) and node.value and hosts:
        _edit_list(editor, node, gained, lost)
    elif isinstance(node, SequenceNode) and not node.flow_style:
        _edit_list(editor, node, (), lost)
        colon = editor.text.index(":", _key(editor.top, "hosts").end_mark.index) + 1
        editor.splice(colon, colon, " []")
    else:
        in_flow = isinstance(editor.top, MappingNode) and editor.top.flow_style
        editor.set(editor.top, {"hosts": _ranges(hosts, bool(in_flow)) if hosts else "[]"})
    result = editor.result()
    found = _data(result, file)
    if set(hosts_of(found.pop("hosts", None))) != hosts or found != expected:
        raise _by_hand(file, f"set hosts to {','.join(ranges(hosts))[:300]}")
    return result


def _edit_list(editor: "_Editor", node: SequenceNode, gained: Collection[str], lost: Collection[str]) -> None:
    """Each item stays beside its comment."""
    text, in_flow = editor.text, bool(node.flow_style)
    for item in node.value:
        had = hosts_of(item.value)
        left = [host for host in had if host not in lost]
        start, end = item.start_mark.index, item.end_mark.index
        if left == had:
            continue
        if left:
            editor.replace(item, _ranges(left, in_flow))
        elif in_flow:
            comma = re.compile(r"\s*, *|").match(text, end)
            editor.splice(start, comma.end() if comma else end, "")
        elif text[end : editor.next_line(end)].strip():
            editor.splice(text.rfind("-", 0, start), text.find("#", end), "")
        else:
            editor.splice(text.rfind("\n", 0, start) + 1, editor.next_line(end), "")
    if gained and in_flow:
        start = text.index("[", node.start_mark.index) + 1
        editor.splice(start, start, f"{_ranges(gained, in_flow)}, ")
    elif gained:
        last = node.value[-1]
        dash = text.rfind("-", 0, last.start_mark.index)
        indent, end = dash - text.rfind("\n", 0, dash) - 1, editor.next_line(last.end_mark.index - 1)
        editor.splice(end, end, f"{' ' * indent}- {_ranges(gained, in_flow)}\n")


class _Editor:
    """Gathers splices, at the places that PyYAML gives for each node."""

    def __init__(self, text: str) -> None:
        self.text = text if text.endswith("\n") or not text else text + "\n"
        self.top: Node | None = yaml.compose(self.text, yaml.BaseLoader)
        self._splices: list[tuple[int, int, str]] = []

    def splice(self, start: int, end: int, new: str) -> None:
        self._splices.append((start, end, new))

    def next_line(self, index: int) -> int:
        return self.text.find("\n", index) + 1 or len(self.text)

    def replace(self, node: Node, new: str) -> None:
        start, end = node.start_mark.index, node.end_mark.index
        if new.startswith("\n"):
            # Lines go below the key's own comment.
            below = self.next_line(end) - 1
            self.splice(below, below, new)
            start, new = len(self.text[:start].rstrip(" ")), ""
        elif start == end:
            new = f" {new}"
        elif self.text[end - 1] == "\n":
            new += "\n"
        self.splice(start, end, new)

    def set(self, mapping: Node | None, keys: Mapping[str, str]) -> None:
        """Give keys these values, which are YAML already."""
        present = _values(mapping)
        pairs = []
        for key, value in keys.items():
            if key in present:
                self.replace(present[key], value)
            else:
                pairs.append(f"{key}: {value}".replace(": \n", ":\n"))
        if not pairs:
            return
        if mapping is None:
            self.splice(len(self.text), len(self.text), "".join(f"{pair}\n" for pair in pairs))
        elif not present:
            self.replace(mapping, _flow(keys))
        elif isinstance(mapping, MappingNode) and mapping.flow_style:
            end = len(self.text[: mapping.end_mark.index - 1].rstrip())
            last = mapping.value[-1][1]
            if last.start_mark.index > mapping.value[-1][0].start_mark.index:
                end = last.end_mark.index
            self.splice(end, end, "".join(f", {pair}" for pair in pairs))
        else:
            indent, end = " " * mapping.value[0][0].start_mark.column, self.next_line(_last_index(mapping))
            self.splice(end, end, "".join(f"{indent}{pair}\n" for pair in pairs))

    def result(self) -> str:
        parts: list[str] = []
        done = 0
        for start, end, new in sorted(self._splices, key=lambda splice: splice[:2]):
            parts += (self.text[done:start], new)
            done = end
        return "".join((*parts, self.text[done:]))


def _last_index(node: Node) -> int:
    """Where a node's last character is. A block's own end lies past the comments that follow it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return node.end_mark.index - 1
    if isinstance(node, SequenceNode):
        return _last_index(node.value[-1])
    # An alias has the place of its anchor, which is earlier than its key.
    return max(map(_last_index, node.value[-1]))


def _values(mapping: Node | None) -> dict[str, Node]:
    return {key.value: value for key, value in mapping.value} if isinstance(mapping, MappingNode) else {}


def _key(mapping: Any, name: str) -> Node:
    found: Node = next(key for key, _ in mapping.value if key.value == name)
    return found


def _flow(keys: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{key}: {value}" for key, value in keys.items()) + "}"


def _ranges(hosts: Collection[str], in_flow: bool) -> str:
    text = ",".join(ranges(hosts))
    return scalar(text) if in_flow or _PLAIN.fullmatch(text) else text


def _data(text: str, file: str) -> dict[str, Any]:
    problems: list[Problem] = []
    try:
        data = yamlfile.read(text, file, problems).data
    except InputError:
        return {}
    return dict(data) if isinstance(data, dict) and not problems else {}


def _by_hand(file: str, change: str) -> InputError:
    cause = "the change cannot be made without changing something else, as where an alias shares a value"
    return InputError(Problem(file, None, cause, f"by hand, {change}"))
