"""A parsed switch as JSON, for the cache and for the way back from a worker.

Decoding builds only fabctl's own facts and tuples. The masked part of a line may be a secret, so it is stored as
its place in the config.
"""

import json
from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache, partial
from importlib import import_module
from itertools import islice
from operator import attrgetter
from typing import Any

from fabric.model import device as devices
from fabric.model import facts, ip, packets
from fabric.model.device import Device, Facts, RouteGroup, Source
from fabric.model.quick import from_fields
from fabric.model.source import Shortened, shortened

_PLAIN = frozenset((str, int, bool, type(None)))
_CONTAINERS: dict[str, type] = {kind.__name__: kind for kind in (tuple, frozenset, list, set)}
_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_source = from_fields(Source)


class NotEncodable(Exception):
    """The device holds something that would not come back as it is."""


@cache
def _class(name: str) -> type | None:
    """The class that is stored under a name: a container, a value of the model, or a platform's own fact."""
    module, _, own = name.rpartition(".")
    if module.startswith("fabric.platforms."):
        kind = getattr(import_module(module), own, None)
        return kind if isinstance(kind, type) and issubclass(kind, facts.Fact) else None
    for kind in (getattr(model, name, None) for model in (facts, ip, packets, devices)):
        if isinstance(kind, type) and kind.__module__.startswith("fabric.model.") and issubclass(kind, Hashable):
            return kind
    return _CONTAINERS.get(name)


@cache
def _writer(kind: type) -> tuple[str, Callable[[Any], Any]]:
    """A class's stored name, and how to take one of its values apart."""
    name = f"{kind.__module__}.{kind.__name__}" if kind.__module__.startswith("fabric.platforms.") else kind.__name__
    if _class(name) is not kind:
        raise NotEncodable
    if not is_dataclass(kind):
        if name in _CONTAINERS or issubclass(kind, tuple):
            return name, iter
        raise NotEncodable
    names = [own.name for own in fields(kind) if own.init and not own.kw_only]
    if len(names) < len(fields(kind)):
        raise NotEncodable
    return name, attrgetter(*names) if len(names) > 1 else lambda value: [getattr(value, own) for own in names]


@cache
def _builder(name: str) -> Callable[[list[Any]], Any]:
    kind: Any = _class(name)
    if name in _CONTAINERS:
        return _CONTAINERS[name]
    return partial(tuple.__new__, kind) if issubclass(kind, tuple) else lambda values: kind(*values)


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
    kind: Any = type(value)
    if kind in _PLAIN:
        return value
    if kind is Source and table:
        return [table.add(value)]
    name, parts = _writer(kind)
    return [name, *[part if type(part) in _PLAIN else _flat(part, table) for part in parts(value)]]


def _built(value: Any, sources: list[Source] | None = None) -> Any:
    if type(value) is not list:
        return value
    if sources and type(value[0]) is int:
        return sources[value[0]]
    return _builder(value[0])([_built(part, sources) if type(part) is list else part for part in value[1:]])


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
