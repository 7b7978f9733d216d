"""A parsed switch as JSON, for the cache and for the way back from a worker.

Decoding builds only the model's own facts and tuples. The masked part of a line may be a secret, so it is stored as
its place in the config.
"""

import json
from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import Any

from fabric.model import device as devices
from fabric.model import facts, ip, packets
from fabric.model.device import Device, Facts, RouteGroup, Source
from fabric.model.quick import from_fields
from fabric.model.source import Shortened, shortened
from fabric.platforms.common import stepwise

_PLAIN = frozenset((str, int, bool, type(None)))
_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, frozenset, list, set)}
_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_source = from_fields(Source)


class NotEncodable(Exception):
    """The device holds something that would not come back as it is."""


def _model() -> tuple[dict[type, Callable[[Any], Any]], dict[str, Callable[[list[Any]], Any]]]:
    """How to take apart a value of each class that may be stored, and by the class's name, how to build one."""
    parts: dict[type, Callable[[Any], Any]] = dict.fromkeys(_CONTAINERS.values(), iter)
    builders = dict(_CONTAINERS)
    for module in (facts, ip, packets, devices, stepwise):
        for kind in vars(module).values():
            if not isinstance(kind, type) or not kind.__module__.startswith("fabric.") or kind.__name__ in builders:
                continue
            if issubclass(kind, tuple):
                parts[kind], builders[kind.__name__] = iter, from_fields(kind)
            elif (
                is_dataclass(kind)
                and issubclass(kind, Hashable)
                and all(own.init and not own.kw_only for own in fields(kind))
            ):
                parts[kind], builders[kind.__name__] = _reader([own.name for own in fields(kind)]), _builder(kind)
    return parts, builders


def _reader(names: list[str]) -> Callable[[Any], Any]:
    return attrgetter(*names) if len(names) > 1 else lambda value: [getattr(value, name) for name in names]


def _builder(kind: type) -> Callable[[list[Any]], Any]:
    return lambda values: kind(*values)


_PARTS, _BUILDERS = _model()
_SMALL_FIELDS = [own.name for own in fields(Device) if own.name not in ("facts", "route_groups")]


def encode(device: Device, config: str) -> str:
    """Write a device that was parsed from this config. Raises NotEncodable."""
    table = _SourceTable(config)
    document = {
        "facts": [_dumps(_flat(fact)) for fact in device.facts],
        "counts": list(map(len, device.facts.values())),
        "cited": [table.add(source) for sources in device.facts.values() for source in sources],
        "groups": [[_flat(place), list(map(_group_text, groups))] for place, groups in device.route_groups.items()],
        "fields": {name: _flat(getattr(device, name), table) for name in _SMALL_FIELDS},
    }
    return _dumps(document | table.columns())


def decode(text: str, config: str) -> Device:
    """Read what `encode` wrote for the same config."""
    document = json.loads(text)
    sources = _sources(document, config)
    device = Device(**{name: _built(value, sources) for name, value in document["fields"].items()})
    cited = map(sources.__getitem__, document["cited"])
    evidence = [(next(cited),) if count == 1 else tuple(islice(cited, count)) for count in document["counts"]]
    stated: Facts = dict(zip(map(_fact, document["facts"]), evidence, strict=True))
    device.facts = stated
    device.route_groups = {_built(place): list(map(_group, groups)) for place, groups in document["groups"]}
    return device


class _SourceTable:
    """A device's evidence, in columns, which are quick to read back."""

    def __init__(self, config: str) -> None:
        self._rows = config.split("\n")
        self._places: dict[tuple[str, str, tuple[str, ...]], int] = {}
        self._columns: list[tuple[int, int | None, str]] = []
        self._masked: list[tuple[int, int, int]] = []

    def add(self, source: Source) -> int:
        name, file, line, text, parents = source
        if isinstance(text, Shortened):
            row = self._rows[line - 1] if line and line <= len(self._rows) else ""
            start = row.find(text.whole)
            if start < 0 or not row:
                raise NotEncodable
            self._masked.append((len(self._columns), start, start + len(text.whole)))
        self._columns.append((self._places.setdefault((name, file, parents), len(self._places)), line, text))
        return len(self._columns) - 1

    def columns(self) -> dict[str, object]:
        return {"places": list(self._places), "sources": self._columns, "masked": self._masked}


def _sources(document: dict[str, Any], config: str) -> list[Source]:
    places = [(name, file, _one_copy(tuple(parents))) for name, file, parents in document["places"]]
    sources = []
    for place, line, text in document["sources"]:
        name, file, parents = places[place]
        sources.append(_source((name, file, line, _one_copy(text), parents)))
    rows = config.split("\n") if document["masked"] else []
    for index, start, end in document["masked"]:
        source = sources[index]
        sources[index] = source._replace(text=shortened(source.text, rows[(source.line or 0) - 1][start:end]))
    return sources


def _flat(value: Any, table: _SourceTable | None = None) -> Any:
    """A value as JSON has it: itself, or a list of its class's name and its parts. A number in a list is a source."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is Source and table:
        return [table.add(value)]
    if kind not in _PARTS:
        raise NotEncodable
    return [kind.__name__, *[part if type(part) in _PLAIN else _flat(part, table) for part in _PARTS[kind](value)]]


def _built(value: Any, sources: list[Source] | None = None) -> Any:
    if type(value) is not list:
        return value
    if sources and type(value[0]) is int:
        return sources[value[0]]
    return _BUILDERS[value[0]]([_built(part, sources) if type(part) is list else part for part in value[1:]])


# Most facts, lines and routes are on many switches, which then share one object.
@lru_cache(maxsize=1 << 16)
def _fact(text: str) -> Any:
    return _built(json.loads(text))


@lru_cache(maxsize=1 << 16)
def _one_copy(value: Any) -> Any:
    return value


@lru_cache(maxsize=1 << 14)
def _group_text(group: RouteGroup) -> str:
    prefixes = " ".join(map(_prefix_text, group.prefixes))
    return _dumps([group.vrf, _dumps(_flat(group.hops)), prefixes, group.before, group.after, group.lines])


@lru_cache(maxsize=1 << 16)
def _group(text: str) -> RouteGroup:
    vrf, hops, prefixes, before, after, lines = json.loads(text)
    texts = _one_copy(before), _one_copy(after)
    return RouteGroup(vrf, _fact(hops), tuple(map(_prefix, prefixes.split())), *texts, tuple(lines))


_prefix_text = lru_cache(maxsize=1 << 17)(ip.Prefix.__str__)
_prefix = lru_cache(maxsize=1 << 17)(ip.parse_prefix)
