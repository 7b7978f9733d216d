"""A unified diff for a large sheet. difflib alone takes quadratic time where every other row changes."""

from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher


def unified(file: str, old_text: str, new_text: str) -> Iterator[str]:
    """Yield the lines of the diff of one file."""
    old, new = old_text.splitlines(), new_text.splitlines()
    yield f"--- a/{file}" if old else "--- /dev/null"
    yield f"+++ b/{file}"
    for hunk in _Matcher(old, new).get_grouped_opcodes():
        yield f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@"
        for action, old_start, old_end, new_start, new_end in hunk:
            if action == "equal":
                yield from (f" {line}" for line in old[old_start:old_end])
            else:
                yield from (f"-{line}" for line in old[old_start:old_end])
                yield from (f"+{line}" for line in new[new_start:new_end])


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


class _Matcher(SequenceMatcher[str]):
    """A pull keeps the order of lines. So those that stand once in each text match, and difflib fills the gaps."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks = [Match(0, 0, 0)]
        for old_at, new_at, size in self._matches():
            last = blocks[-1]
            if (last.a + last.size, last.b + last.size) == (old_at, new_at):
                blocks[-1] = last._replace(size=last.size + size)
            elif size:
                blocks.append(Match(old_at, new_at, size))
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _matches(self) -> Iterator[Match]:
        old_counts, new_counts = Counter(self._old), Counter(self._new)
        places = {line: at for at, line in enumerate(self._new) if old_counts[line] == new_counts[line] == 1}
        old_from = new_from = 0
        for old_at, line in enumerate(self._old):
            if (new_at := places.get(line, -1)) >= new_from:
                yield from self._gap(old_from, old_at, new_from, new_at)
                yield Match(old_at, new_at, 1)
                old_from, new_from = old_at + 1, new_at + 1
        yield from self._gap(old_from, len(self._old), new_from, len(self._new))

    def _gap(self, old_from: int, old_to: int, new_from: int, new_to: int) -> Iterator[Match]:
        if old_from < old_to and new_from < new_to:
            gap = SequenceMatcher(None, self._old[old_from:old_to], self._new[new_from:new_to])
            for old_at, new_at, size in gap.get_matching_blocks():
                yield Match(old_from + old_at, new_from + new_at, size)
