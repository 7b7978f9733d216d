"""Bad input, reported the same way everywhere: file, line, cause and remedy."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


@dataclass(frozen=True, slots=True)
class Problem:
    file: str
    line: int | None
    cause: str
    remedy: str

    def __str__(self) -> str:
        where = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{where}: {self.cause}\n  fix: {self.remedy}"


class InputError(Exception):
    """Everything that is wrong with the input. The command line exits 2."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = tuple(sorted(dict.fromkeys(problems), key=lambda p: (p.file, p.line or 0)))
        super().__init__("\n".join(map(str, self.problems)))


def suggest(word: str, known: Iterable[str], otherwise: str) -> str:
    """A remedy that names the closest known word, if there is one."""
    close = get_close_matches(word, list(known), n=1, cutoff=0.7)
    return f"did you mean {close[0]!r}? If not, {otherwise}" if close else otherwise
