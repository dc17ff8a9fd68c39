"""A workbook's one sheet of numbers, as rows of cells."""

import io
import warnings
from typing import Any

from .cells import TYPOGRAPHY, UNCALCULATED, Row


def workbook_rows(content: bytes, sheet: str | None) -> list[Row]:
    book = _open(content, stored_values=False)
    if sheet is not None and sheet not in book.sheetnames:
        raise ValueError(f"no sheet {sheet!r}; the sheets are {', '.join(map(repr, book.sheetnames))}")
    formulas = {
        page.title: [(cell.row, cell.column) for row in page.rows for cell in row if cell.data_type == "f"]
        for page in book.worksheets
        if sheet in (None, page.title)
    }
    if any(formulas.values()):  # openpyxl reads either the formulas or their values
        book = _open(content, stored_values=True)
    pages = {title: _rows(book[title], places) for title, places in formulas.items()}
    filled = [
        title
        for title, rows in pages.items()
        if any(sum(type(cell) in (int, float) for cell in row.cells) > 1 for row in rows)
    ]
    if len(filled) > 1:
        raise ValueError(f"the sheets {', '.join(map(repr, filled))} all hold numbers; choose one with --sheet")
    return pages[filled[0]] if filled else max(pages.values(), key=lambda rows: sum(row.weight for row in rows))


def _open(content: bytes, stored_values: bool) -> Any:
    import openpyxl  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            return openpyxl.load_workbook(io.BytesIO(content), data_only=stored_values)
    except Exception as error:
        raise ValueError(f"it is not a readable workbook ({error})") from None


def _rows(page: Any, formulas: list[tuple[int, int]]) -> list[Row]:
    def plain(cell: Any) -> Any:
        return cell if type(cell) in (int, float) else "" if cell is None else str(cell).translate(TYPOGRAPHY).strip()

    rows = [Row(line, list(map(plain, cells))) for line, cells in enumerate(page.values, 1)]
    results = [page.cell(*place) for place in formulas]
    # Programs that write formulas without working them out store nothing, or 0 for every one.
    all_zero = len(results) > 1 and all(cell.value == 0 for cell in results)
    for cell in results:
        if all_zero or (cell.value is None and cell.data_type != "str"):  # "str" marks a result of empty text
            rows[cell.row - 1].cells[cell.column - 1] = UNCALCULATED
    return rows
