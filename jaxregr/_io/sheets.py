"""Data files as people save them, read as named columns of numbers."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .cells import MISSING, NUMBER, UNCALCULATED, Row, folded, is_number, is_word, starts_with_digit
from .layout import find_table
from .series import transposed
from .text_rows import text_rows
from .workbook_rows import workbook_rows

_PLAIN = re.compile(r"-?[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?")


@dataclass(frozen=True)
class Sheet:
    header: list[str] | None
    rows: list[Row]
    width: int
    decimal: str | None  # None if the file does not show which it is
    notes: list[str]
    place: str  # what a row is in the file: a line, or a column if it was transposed
    fewest_cells: int  # between spaces an empty cell leaves no trace, so a row with fewer cannot be lined up

    def label(self, position: int) -> str:
        unnamed = f"{'column' if self.place == 'line' else 'series'} {position + 1}"
        return self.header[position] if self.header and self.header[position] else unnamed

    def find(self, name: str) -> int:
        """By name, ignoring case and stray spaces where it must, or by position from 1."""
        for same in (lambda label: label == name, lambda label: folded(label) == folded(name)):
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
            # A nameless first series is as likely to be times or doses.
            and (self.place == "line" or all(np.diff(list(map(int, cells))) == 1))
        )
        # Dates and numbers with units count, so that they are reported rather than passed over.
        numeric = any(map(is_number, cells)) or 2 * sum(map(starts_with_digit, cells)) > len(cells)
        return numeric and not row_number

    def labels(self, position: int) -> list[Any]:
        """As they are written, with None for an empty cell or R's NA. An accent has one spelling."""
        cells = (row.cell(position) for row in self.rows)
        labels = (unicodedata.normalize("NFC", cell) if isinstance(cell, str) else cell for cell in cells)
        return [None if label in ("", "NA") else label for label in labels]

    def values(self, position: int, allow_missing: bool) -> np.ndarray:
        def number(row: Row) -> float:
            if len(row.cells) < self.fewest_cells and not is_word(row.cell(position)):
                if allow_missing:
                    return np.nan
                raise ValueError(
                    f"line {row.line} has a missing value, as it has {len(row.cells)} cells of {self.fewest_cells}; "
                    "--dropna leaves such rows out"
                )
            if not isinstance(cell := row.cell(position), str):
                if cell is UNCALCULATED:
                    raise ValueError(
                        f"{self.place} {row.line}, {self.label(position)}: a formula has no stored value; "
                        "recalculate and save the workbook in a spreadsheet program"
                    )
                return cell
            if self.decimal == "." and _PLAIN.fullmatch(cell):  # for speed alone
                return float(cell)
            if self.decimal and NUMBER[self.decimal].fullmatch(cell):
                return float(re.sub(rf"[^-+\deE{self.decimal}]", "", cell.lower().replace("d", "e")).replace(",", "."))
            if re.fullmatch(r"[-+]?\d+", cell, re.ASCII):
                return float(cell)
            if allow_missing and MISSING.fullmatch(cell):
                return np.nan
            problem = "is not a number; choose the columns with --inputs, or correct it"
            if MISSING.fullmatch(cell):
                problem = "is a missing value; --dropna leaves such rows out"
            elif is_number(cell):
                problem = (
                    f"does not have the file's decimal mark {self.decimal!r}"
                    if self.decimal
                    else "is ambiguous; give --decimal"
                )
            raise ValueError(f"{self.place} {row.line}, {self.label(position)}: {cell!r} {problem}")

        return np.array([number(row) for row in self.rows], float)


def read_sheet(
    path: str, wanted: Sequence[str] = (), decimal: str | None = None, sheet: str | None = None, transpose: bool = False
) -> Sheet:
    """`wanted` are names that the header should hold, which tells it from a title or a row of units."""
    content, place = Path(path).read_bytes(), "column" if transpose else "line"
    names = {folded(name) for name in wanted if not is_number(name.strip())}
    delimiter: str | None = None
    notes: list[str] = []
    if Path(path).suffix.lower() in (".xlsx", ".xlsm"):
        rows = workbook_rows(content, sheet)
    else:
        rows, delimiter = text_rows(content, () if transpose else names)
    rows = [row for row in rows if row.cells.count("") < len(row.cells)]
    if transpose:
        rows, notes = transposed(rows, names, delimiter)
    table = find_table(rows, names, None if transpose else delimiter, place)
    labels = [" ".join(str(cell).split()) for cell in table.header.cells] if table.header else None
    decimal = decimal or _decimal_mark(table.rows, table.numeric, default=None if delimiter == ";" else ".")
    fewest_cells = 0
    if delimiter == " ":
        fewest_cells = max((i + 1 for row in table.rows[:1000] for i in row.numeric), default=0)
    return Sheet(labels, table.rows, table.width, decimal, notes + table.notes, place, fewest_cells)


def _decimal_mark(rows: list[Row], numeric: Sequence[int], default: str | None) -> str | None:
    """1,234 and 1.234 can each be read in two ways, so the first number that can be read in only one decides."""
    cells = (cell for row in rows for i in numeric if isinstance(cell := row.cell(i), str))
    for cell in cells:
        marks = [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
        default = None if "," in cell else default
    return default
