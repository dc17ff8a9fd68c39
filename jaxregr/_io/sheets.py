"""Data files as people save them: finds the block of numbers, its header and its decimal mark."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_MISSING = re.compile(r"|[-+]?(nan|inf|infinity)|n/?a|null|none|-+|\.|\?|#\S+", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
_NUMBER = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{groups} ']\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)([eEdD][-+]?\d+)?", re.ASCII
    )
    for mark, groups in ((".", ","), (",", "."))
}
_PLAIN = re.compile(r"-?[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?")
_COMMENT, _LATE_COMMENT = re.compile(r"\s*(#(?!N/A|DIV|VALUE|NUM|REF)|%|//)+\s*"), re.compile(r'\s+# [^"\t;,]*$')
_TYPOGRAPHY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'", "\ufeff": "", "\u200b": ""}
)


class Row(NamedTuple):
    line: int
    cells: list[Any]  # text, or a spreadsheet's own numbers
    comment: bool = False

    def cell(self, position: int) -> Any:
        return self.cells[position] if position < len(self.cells) else ""


def _is_number(cell: Any) -> bool:
    return not isinstance(cell, str) or any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def _is_word(cell: Any) -> bool:
    return not _is_number(cell) and not _MISSING.fullmatch(cell)


def _folded(name: str) -> str:
    return " ".join(name.split()).casefold()


@dataclass(frozen=True)
class Sheet:
    header: list[str] | None
    rows: list[Row]
    width: int
    decimal: str | None  # None if the file does not show which it is

    def label(self, position: int) -> str:
        return self.header[position] if self.header and self.header[position] else f"column {position + 1}"

    def find(self, name: str) -> int:
        """By name, ignoring case and stray spaces where it must, or by position from 1."""
        for same in (lambda label: label == name, lambda label: _folded(label) == _folded(name)):
            if matches := [i for i, label in enumerate(self.header or ()) if same(label)]:
                if len(matches) > 1:
                    raise ValueError(
                        f"columns {matches[0] + 1} and {matches[1] + 1} are both called {name!r}; give a position"
                    )
                return matches[0]
        if name.strip().isdecimal() and 1 <= int(name) <= self.width:
            return int(name) - 1
        known = f"the columns are {', '.join(map(repr, self.header))}" if self.header else "the file has no header"
        raise ValueError(f"no column {name!r}: {known}; positions run from 1 to {self.width}")

    def is_data(self, position: int) -> bool:
        """Labels are not, nor is the nameless row number that pandas and R write first."""
        cells = [row.cell(position) for row in self.rows[:1000]]
        row_number = (
            position == 0
            and self.header is not None
            and not self.header[0]
            and all(str(cell).isdigit() for cell in cells)
        )
        # Dates and numbers with units count, so that they are reported rather than passed over.
        numeric = any(map(_is_number, cells)) or 2 * sum(bool(re.match(r"\W*\d", cell)) for cell in cells) > len(cells)
        return numeric and not row_number

    def values(self, position: int, allow_missing: bool) -> np.ndarray:
        def number(row: Row) -> float:
            if not isinstance(cell := row.cell(position), str):
                return cell
            if self.decimal == "." and _PLAIN.fullmatch(cell):  # for speed alone
                return float(cell)
            if self.decimal and _NUMBER[self.decimal].fullmatch(cell):
                return float(re.sub(rf"[^-+\deE{self.decimal}]", "", cell.lower().replace("d", "e")).replace(",", "."))
            if re.fullmatch(r"[-+]?\d+", cell, re.ASCII):
                return float(cell)
            if allow_missing and _MISSING.fullmatch(cell):
                return np.nan
            problem = "is not a number; choose the columns with --inputs, or correct it"
            if _MISSING.fullmatch(cell):
                problem = "is a missing value; --dropna leaves such rows out"
            elif _is_number(cell):
                problem = (
                    f"does not have the file's decimal mark {self.decimal!r}"
                    if self.decimal
                    else "is ambiguous; give --decimal"
                )
            raise ValueError(f"line {row.line}, {self.label(position)}: {cell!r} {problem}")

        return np.array([number(row) for row in self.rows], float)


def read_sheet(path: str, wanted: Sequence[str] = (), decimal: str | None = None, sheet: str | None = None) -> Sheet:
    """`wanted` are names that the header should hold, which tells it from a title or a row of units."""
    content = Path(path).read_bytes()
    if Path(path).suffix.lower() in (".xlsx", ".xlsm"):
        return _block(_workbook_rows(content, sheet), wanted, decimal, default_mark=".")
    from charset_normalizer import from_bytes  # slow to import

    if (decoded := from_bytes(content).best()) is None:
        raise ValueError("it is not text; save it as CSV or .xlsx")
    text = str(decoded).translate(_TYPOGRAPHY)
    sample = "".join(text[:1_000_000].splitlines(keepends=True)[:500])

    def plausibility(delimiter: str) -> tuple[int, int]:
        rows = [row for row in _text_rows(sample, delimiter) if not row.comment and any(map(_is_number, row.cells))]
        cells = [cell for row in rows for cell in row.cells]
        return sum(map(_is_number, cells)), -sum(map(_is_word, cells))

    delimiter = max("\t;,| ", key=plausibility)
    return _block(_text_rows(text, delimiter), wanted, decimal, default_mark=None if delimiter == ";" else ".")


def _text_rows(text: str, delimiter: str) -> list[Row]:
    lines = io.StringIO(text, newline=None).read().split("\n")
    comments = list(map(_COMMENT.match, lines))
    lines = [
        line[match.end() :].replace('"', "") if match else _LATE_COMMENT.sub("", line) if "#" in line else line
        for line, match in zip(lines, comments, strict=True)
    ]
    lines = [" ".join(line.split()) if delimiter == " " else line for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        return [
            Row(reader.line_num, [cell.strip() for cell in cells], bool(comments[reader.line_num - 1]))
            for cells in reader
        ]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None


def _workbook_rows(content: bytes, sheet: str | None) -> list[Row]:
    import openpyxl  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            book = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    except Exception as error:
        raise ValueError(f"it is not a readable workbook ({error})") from None
    if sheet is not None and sheet not in book.sheetnames:
        raise ValueError(f"no sheet {sheet!r}; the sheets are {', '.join(map(repr, book.sheetnames))}")
    pages = {page.title: list(page.values) for page in book.worksheets if sheet in (None, page.title)}
    filled = [
        title
        for title, rows in pages.items()
        if any(sum(type(cell) in (int, float) for cell in row) > 1 for row in rows)
    ]
    if len(filled) > 1:
        raise ValueError(f"the sheets {', '.join(map(repr, filled))} all hold numbers; choose one with --sheet")

    def plain(cell: Any) -> Any:
        return cell if type(cell) in (int, float) else "" if cell is None else str(cell).translate(_TYPOGRAPHY).strip()

    return [Row(line, list(map(plain, cells))) for line, cells in enumerate(pages[(filled or list(pages))[0]], 1)]


def _block(rows: list[Row], wanted: Sequence[str], decimal: str | None, default_mark: str | None) -> Sheet:
    rows = [row for row in rows if any(cell != "" for cell in row.cells)]
    patterns = [
        tuple(i for i, cell in enumerate(row.cells) if _is_number(cell)) * (not row.comment) for row in rows[:2000]
    ]
    if not any(patterns):
        raise ValueError("it holds no rows of numbers")
    numeric = max(Counter(filter(None, patterns)).items(), key=lambda pair: pair[1] * len(pair[0]))[0]
    above, names = rows[: patterns.index(numeric)], set(map(_folded, wanted))

    def likeness(row: Row) -> tuple[int, int, bool]:
        words = sum(_is_word(row.cell(i)) for i in numeric)
        hits = sum(_folded(str(cell)) in names and not _is_number(cell) for cell in row.cells)
        fits = len(row.cells) == len(rows[len(above)].cells) or not row.comment
        return (
            hits * fits,
            words * fits * (hits > 0 or words >= max(len(numeric) - 1, min(2, len(numeric)))),
            not row.comment,
        )

    header = max(above[::-1], key=likeness, default=None)
    header = header if header and any(likeness(header)[:2]) else None
    body = [
        row
        for row in rows
        if not row.comment and (header is None or (row.line > header.line and row.cells != header.cells))
    ]

    def is_remark(row: Row) -> bool:
        """A title, units or a footnote. A row of numbers with a gap or a slip in it is data, and is reported."""
        lone = sum(cell != "" for cell in row.cells) == 1 < len(numeric)
        return any(map(_is_word, row.cells)) and (lone or not any(_is_number(row.cell(i)) for i in numeric))

    while body and is_remark(body[0]):
        body.pop(0)
    while body and is_remark(body[-1]) and sum(cell != "" for cell in body[-1].cells) == 1:
        body.pop()
    width = len(header.cells) if header else Counter(len(row.cells) for row in body).most_common(1)[0][0]
    for row in body:
        if any(cell != "" for cell in row.cells[width:]):
            others = "header has" if header else "others have"
            raise ValueError(f"line {row.line} has {len(row.cells)} cells, but the {others} {width}")
    for row in body[-3:]:
        if any(isinstance(cell, str) and _SUMMARY.fullmatch(cell) for cell in row.cells):
            raise ValueError(f"line {row.line} is a summary, not data; remove it")
    labels = header and [" ".join(str(cell).split()) for cell in header.cells]
    return Sheet(labels, body, width, decimal or _decimal_mark(body, numeric, default_mark))


def _decimal_mark(rows: list[Row], numeric: Sequence[int], default: str | None) -> str | None:
    """1,234 and 1.234 can each be read in two ways, so the first number that can be read in only one decides."""
    cells = (cell for row in rows for i in numeric if isinstance(cell := row.cell(i), str))
    for cell in cells:
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
        default = None if "," in cell else default
    return default
