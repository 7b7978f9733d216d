"""Where a fact comes from."""

from typing import NamedTuple


class Source(NamedTuple):
    """A place in a snapshot. `line` is None for an absence or for structured output."""

    device: str
    file: str
    line: int | None
    text: str
    parents: tuple[str, ...] = ()

    def saying(self, more: str) -> "Source":
        return self._replace(text=f"{self.text} {more}")
