"""A table as a spreadsheet saves it: its rows, and what it may have done to their cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from operator import itemgetter

from fabric.errors import InputError, Problem

MAX_ROWS = 2_000_000
MAX_TITLE_ROWS = 1_000
MAX_COLUMNS = 16_384
MAX_PROBLEMS = 1_000

_DELIMITERS = ",;\t"
_INVISIBLE = "\0\ufeff\u200b\u200e\u200f\u2060"
_WORKBOOKS = ("PK\x03\x04", "\xd0\xcf\x11\xe0")
# How people keep a spreadsheet from reading text as a number.
_GUARDED = re.compile(r"""="(.*)"|'([^']*)'?""")
_FAILED_FORMULA = re.compile(r"#(?:REF!|N/A|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|ERROR!)")
_MONTH = r"(?:jan|feb|m[aä]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-zé]{0,6}\.?"
_DATE = re.compile(
    rf"(?:[0-9]{{1,2}}[-./ ] ?{_MONTH}(?:[-./ ][0-9]{{2,4}})?|{_MONTH}[-./ ][0-9]{{1,4}}(?:, [0-9]{{4}})?"
    r"|[0-9]{4}([-/])[0-9]{1,2}\1[0-9]{1,2}|[0-9]{1,2}([-./])[0-9]{1,2}\2(?:19|20)[0-9]{2}"
    r"|[0-9]{1,2}月[0-9]{1,2}日)(?:[ T][0-9:]{4,8}(?: [AP]M)?)?",
    re.IGNORECASE,
)
# These could be something else, so they explain only a cell that is refused anyway.
_PERHAPS_DATE = re.compile(r"[34][0-9]{4}|[0-9]{1,2}([-./])[0-9]{1,2}\1[0-9]{2}")


def damage(cell: str, refused: bool = False) -> str | None:
    """What a spreadsheet has made of a cell, if it is no longer what was typed."""
    if _DATE.fullmatch(cell):
        return f"a spreadsheet has turned it into the date {cell}"
    if refused and _PERHAPS_DATE.fullmatch(cell):
        return f"a spreadsheet may have turned it into a date, written as {cell}"
    if _FAILED_FORMULA.fullmatch(cell) or cell.startswith("###"):
        return f"a spreadsheet has put {cell} in the place of its value"
    return None


def rows(
    text: str, file: str, required: Sequence[str], optional: Sequence[str], problems: list[Problem]
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each row's line, and its cells in the order of the columns asked for. Other columns are notes."""
    if text.startswith(_WORKBOOKS):
        raise InputError(Problem(file, None, "this is a workbook, and not CSV", "save the sheet as CSV"))
    if text.count("\n") > MAX_ROWS:
        raise InputError(Problem(file, None, f"the sheet has more than {MAX_ROWS:,} rows", "check the path"))
    stream = io.StringIO(visible(text))
    above, delimiter, header = find_header(stream, file, required, optional)
    body, width = stream.read(), len(header)
    # A cell beyond the header's last is empty, and stands for the columns that the sheet lacks.
    pick = itemgetter(*(header.index(name) if name in header else width for name in (*required, *optional)))
    quoted, guarded = '"' in body, "'" in body or '="' in body
    padded = quoted or not body.isascii() or " " in body or ("\t" in body and delimiter != "\t")
    if quoted:
        body = re.sub(rf'" ++(?=[{delimiter}\n]|\Z)', '"', body)
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True, strict=True)
    last, heading, most = above, required[0], len(problems) + MAX_PROBLEMS
    try:
        for cells in reader:
            line, last = last + 1, above + reader.line_num
            if len(problems) >= most:
                cause = f"{MAX_PROBLEMS:,} rows are wrong, and the rest is not read"
                raise InputError(Problem(file, None, cause, "mend the first of them"))
            if last > line and any(cell.count(delimiter) >= len(required) - 1 for cell in cells if "\n" in cell):
                cause = f"a quote that opens here takes in the rows up to line {last}"
                problems.append(Problem(file, line, cause, "close the quote, or remove it"))
            if padded:
                cells = [cell.strip() for cell in cells]
            is_comment = cells and cells[0][:1] == "#" and header[0] != "#" and not _FAILED_FORMULA.match(cells[0])
            if not any(cells) or is_comment or cells[0] == "```":
                continue
            if len(cells) > width and any(cells[width:]):
                cause = f"the row has {len(cells)} cells and the header {width}"
                problems.append(Problem(file, line, cause, "quote cells that hold the delimiter"))
                continue
            cells += [""] * (width + 1 - len(cells))
            row = pick(cells)
            # Sheets that were put end to end repeat their header.
            if row[0].lower() != heading or [cell.lower() for cell in cells[:width]] != header:
                yield line, tuple(map(_unguarded, row)) if guarded else row
    except csv.Error as error:
        problems.append(Problem(file, last + 1, f"not valid CSV: {error}", "close the quote, or save it again"))


def visible(text: str) -> str:
    """Drop the characters that nobody sees in a cell."""
    for character in _INVISIBLE:
        text = text.replace(character, "")
    return text


def _unguarded(cell: str) -> str:
    found = _GUARDED.fullmatch(cell) if cell[:1] in ("=", "'") else None
    return (found[1] or found[2] or "").strip() if found else cell


def find_header(
    stream: io.StringIO, file: str, required: Sequence[str], optional: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Find the header, and return its line, delimiter and names. Rows above it are a title, whatever they hold."""
    best: tuple[int, int, str, list[str]] = 1, 0, "", []
    for number, line in zip(range(1, MAX_TITLE_ROWS + 2), stream, strict=False):
        for delimiter in _DELIMITERS:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
            names = [cell.strip().lower() for cell in cells]
            if (known := len(set(names).intersection(required))) > best[0]:
                best = known, number, delimiter, names
        if best[0] == len(required):
            break
    _, number, delimiter, names = best
    if not names:
        raise InputError(Problem(file, 1, "there is no header row", f"start with the line {','.join(required)}"))
    if len(names) > MAX_COLUMNS:
        raise InputError(Problem(file, number, f"the sheet has more than {MAX_COLUMNS:,} columns", "check the path"))
    for name in (*required, *optional):
        if names.count(name) > 1 or (name in required and name not in names):
            cause = f"the header needs exactly one column {name!r}"
            raise InputError(Problem(file, number, cause, f"use the columns {','.join(required)}"))
    return number, delimiter, names
