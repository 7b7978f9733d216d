"""Edits to `cabling.csv` that keep its title, comments, delimiter, columns of notes and order."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from fabric.errors import InputError, Problem
from fabric.intent import cabling, sheet

COLUMNS = (*cabling.REQUIRED, *cabling.OPTIONAL)
# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"[=+@-].*|[0-9][0-9./-]*(?:e[0-9-]+)?|true|false"
    r"|[0-9./-]*(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]{0,6})[0-9./-]*",
    re.IGNORECASE,
)


@dataclass(slots=True, eq=False)
class Row:
    """A row that the sheet has, and what becomes of it."""

    line: int
    cells: dict[str, str]
    changes: dict[str, str] = field(default_factory=dict)
    removed: bool = False


class Sheet:
    """The rows of the sheet, and those to add at its end."""

    def __init__(self, text: str) -> None:
        text = text if text.strip() else ",".join(cabling.REQUIRED) + "\n"
        problems: list[Problem] = []
        found = sheet.rows(text, cabling.FILE, cabling.REQUIRED, cabling.OPTIONAL, problems)
        self.rows = [Row(line, dict(zip(COLUMNS, cells, strict=True))) for line, cells in found]
        if problems:
            raise InputError(*problems)
        self.added: list[dict[str, str]] = []
        self._text = text
        stream = io.StringIO(sheet.visible(text))
        self._header_line, self._delimiter, self._header = sheet.find_header(stream, cabling.FILE, cabling.REQUIRED, ())

    def final_rows(self) -> list[dict[str, str]]:
        """List the cells of all rows, as they will be."""
        return [*(row.cells | row.changes for row in self.rows if not row.removed), *self.added]

    def text(self) -> str:
        """Write the sheet. A row with no change keeps its text."""
        edited = [row for row in self.rows if row.changes or row.removed]
        if not edited and not self.added:
            return self._text
        lines = list(io.StringIO(self._text.removesuffix("\n") + "\n"))
        header = self._widen(lines, [*(row.changes for row in edited), *self.added])
        for row in edited:
            # A quoted note may run over several lines.
            below = map(lines.__getitem__, range(row.line - 1, len(lines)))
            reader = csv.reader(below, delimiter=self._delimiter, skipinitialspace=True)
            cells = next(reader)
            new = "" if row.removed else self._line(header, cells, row.changes)
            lines[row.line - 1 : row.line - 1 + reader.line_num] = [new, *[""] * (reader.line_num - 1)]
        lines += (self._line(header, [], cells) for cells in self.added)
        return "".join(lines)

    def _widen(self, lines: list[str], changes: list[dict[str, str]]) -> list[str]:
        """Add the columns that are needed to the header, and to its repeats. Other rows may stay short."""
        lacking = [name for name in COLUMNS if name not in self._header and any(cells.get(name) for cells in changes)]
        heading = lines[self._header_line - 1]
        for number, line in enumerate(lines):
            if lacking and line == heading:
                lines[number] = self._delimiter.join((heading.rstrip("\n"), *lacking)) + "\n"
        return [*self._header, *lacking]

    def _line(self, header: list[str], cells: list[str], changes: Mapping[str, str]) -> str:
        cells += [""] * (len(header) - len(cells))
        for column, value in changes.items():
            if value or column in header:
                cells[header.index(column)] = _as_text(column, value)
        stream = io.StringIO()
        csv.writer(stream, delimiter=self._delimiter, lineterminator="\n").writerow(cells)
        return stream.getvalue()


def _as_text(column: str, value: str) -> str:
    """An apostrophe keeps a cell text in a spreadsheet, and the sheet's reader drops it."""
    is_number = column == "port" and value.isdigit()
    return f"'{value}" if _NOT_TEXT.fullmatch(value) and not is_number else value
