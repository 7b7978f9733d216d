"""Addresses for new NICs that keep each security group in a few blocks.

An ACL names a group by its addresses. If two groups took turns at them, each port would need an entry for each host.
"""

from collections.abc import Container, Iterator, Sequence

# A group with fewer addresses is cheap to name wherever they are.
_FEW = 8


def beside(own: Sequence[int], ranges: Sequence[range], taken: Container[int]) -> Iterator[int]:
    """Yield free addresses for a group that has `own`: those that follow them, and then those of a new block.

    The caller takes each before it asks for the next.
    """
    if len(own) < _FEW:
        return
    for usable in ranges:
        for value in sorted(value for value in own if value in usable):
            yield from _run(value + usable.step, usable, taken)
    for usable in ranges:
        if (start := _new_block(1 << len(own).bit_length() - 2, usable, taken)) is not None:
            yield from _run(start, usable, taken)


def _run(value: int, usable: range, taken: Container[int]) -> Iterator[int]:
    while value in usable and value not in taken:
        yield value
        value += usable.step


def _new_block(size: int, usable: range, taken: Container[int]) -> int | None:
    """Return the start of the lowest free block that leaves as much room to the group below it."""
    free = 0
    for value in usable:
        free = 0 if value in taken else free + 1
        start = value - (size - 1) * usable.step
        if free >= 2 * size and start // usable.step % size == 0:
            return start
    return None
