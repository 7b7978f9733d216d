"""Parsing a whole fabric: in batches, on several cores where that pays, and without what the cache has."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Protocol, TypeVar, runtime_checkable

from fabric import platforms, processes
from fabric.collect import live_files
from fabric.collect.cache import ParseCache
from fabric.model.device import Capture, Device

OpenCache = Callable[[], ParseCache | None]

# Each call of ttp costs as much as some dozen lines, so devices share their calls.
_BATCH = 32
# In characters. A larger config gains nothing, and may be beyond what is parsed at all.
_LARGEST = 200_000
# Roughly how many characters one core parses in a second.
_CONFIG_RATE, _LIVE_RATE = 2_500_000, 25_000_000


@runtime_checkable
class ReadsAhead(Protocol):
    """A parser that is faster when it is shown several configs at once."""

    def read_ahead(self, configs: Sequence[str]) -> None:
        """Prepare for these configs, which are parsed or scrubbed next. It changes no result."""


class Parsable(Protocol):
    """What was read from one device, as far as parsing needs it."""

    @property
    def name(self) -> str: ...

    @property
    def platform(self) -> str | None: ...

    @property
    def capture(self) -> Capture | None: ...

    def parse(self) -> Device: ...

    def digest(self) -> str: ...


AnyReading = TypeVar("AnyReading", bound=Parsable)


def digest_of(capture: Capture | None, *more: object) -> str:
    """Return the SHA-256 of a capture, and of more values that go into parsing it."""
    rest = capture and (capture.modelled, live_files.checksums(capture.show))
    digest = hashlib.sha256(ascii((more, rest)).encode() + b"\n")
    digest.update(capture.config.encode(errors="surrogatepass") if capture else b"")
    return digest.hexdigest()


def read_ahead(readings: Iterable[AnyReading]) -> Iterator[AnyReading]:
    """Yield the same readings, after showing them in batches to their parsers.

    It is for a caller that parses or scrubs each in turn.
    """
    rest = iter(readings)
    while batch := list(islice(rest, _BATCH)):
        configs = defaultdict(list)
        for reading in batch:
            if reading.platform and reading.capture and len(reading.capture.config) <= _LARGEST:
                configs[reading.platform].append(reading.capture.config)
        for platform, texts in configs.items():
            if isinstance(parser := platforms.parser(platform), ReadsAhead):
                parser.read_ahead(texts)
        yield from batch


def parse_all(readings: Iterable[Parsable], open_cache: OpenCache | None = None) -> list[Device]:
    """Parse the readings into devices, in their order. Only long work opens the cache, or starts processes."""
    readings = list(readings)
    seconds = _seconds(readings)
    cache = open_cache() if open_cache and seconds >= processes.LONG_WORK else None
    devices: dict[int, Device] = {}
    with processes.progress_for(seconds)("Parsing", len(readings)) as advance:
        if seconds >= processes.LONG_WORK:
            for index, device in _without_parsing_here(readings, cache):
                devices[index] = device
                advance()
        left = [index for index in range(len(readings)) if index not in devices]
        for index, reading in zip(left, read_ahead(readings[index] for index in left), strict=True):
            devices[index] = reading.parse()
            if cache and _is_storable(reading):
                _encoded(reading, devices[index], cache)
            advance()
    return [devices[index] for index in range(len(readings))]


def _seconds(readings: Iterable[Parsable]) -> float:
    captures = [reading.capture for reading in readings if reading.capture]
    return sum(len(capture.config) / _CONFIG_RATE + live_files.size(capture.show) / _LIVE_RATE for capture in captures)


def _is_storable(reading: Parsable) -> bool:
    """Only fabctl's own switches are. The cache would not notice a change to a parser of another package."""
    if not (reading.platform and reading.capture):
        return False
    parser = platforms.parser(reading.platform)
    return parser.kind == "switch" and type(parser).__module__.startswith("fabric.platforms.")


def _without_parsing_here(readings: list[Parsable], cache: ParseCache | None) -> Iterator[tuple[int, Device]]:
    """Yield the devices that the cache has, and then those that workers parse, each with its place in the list."""
    from fabric.collect import encoding

    def decoded(index: int, text: str) -> tuple[int, Device]:
        return index, encoding.decode(text, (readings[index].capture or Capture("")).config)

    left = []
    for index, reading in enumerate(readings):
        if not _is_storable(reading):
            continue
        if cache and (text := cache.get(reading.name, reading.digest())):
            yield decoded(index, text)
        else:
            left.append(index)
    waiting = [readings[index] for index in left]
    if (jobs := processes.jobs_for(_seconds(waiting))) > 1:
        size = min(_BATCH, 1 + len(waiting) // (4 * jobs))
        batches = [waiting[start : start + size] for start in range(0, len(waiting), size)]
        texts = chain.from_iterable(processes.in_order(partial(_parse_batch, cache), batches, jobs))
        yield from (decoded(index, text) for index, text in zip(left, texts, strict=True) if text)


def _parse_batch(cache: ParseCache | None, batch: list[Parsable]) -> list[str | None]:
    return [_encoded(reading, reading.parse(), cache) for reading in read_ahead(batch)]


def _encoded(reading: Parsable, device: Device, cache: ParseCache | None) -> str | None:
    """Return the device as text, which the cache gets too, or None if text cannot hold it."""
    from fabric.collect import encoding

    try:
        text = encoding.encode(device, (reading.capture or Capture("")).config)
    except encoding.NotEncodable:
        return None
    if cache:
        cache.put(reading.name, reading.digest(), text)
    return text
