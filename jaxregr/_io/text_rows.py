"""Text into rows of cells, by the delimiter that its lines of numbers use."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Collection

from .cells import TYPOGRAPHY, Row, is_number

_DELIMITERS = "\t;|, "  # each can stand inside the cells of those before it
_VOTERS = 300
_COMMENT = re.compile(r"\s*(#(?!N/A|DIV|VALUE|NUM|REF|NAME\?|NULL!)|%|//)+\s*")
_LATE_COMMENT = re.compile(r'\s+# [^"\t;,]*$')


def text_rows(content: bytes, names: Collection[str]) -> tuple[list[Row], str]:
    """The rows and their delimiter. `names` are expected in the header."""
    import chardet  # slow to import

    if (encoding := chardet.detect(content, max_bytes=len(content) + 1)["encoding"]) is None:
        raise ValueError("it is not text; save it as CSV or .xlsx")
    written = io.StringIO(content.decode(encoding).translate(TYPOGRAPHY), newline=None).read().split("\n")
    comments = list(map(_COMMENT.match, written))
    lines = [
        "" if match else _LATE_COMMENT.sub("", line) if "#" in line else line
        for line, match in zip(written, comments, strict=True)
    ]
    delimiter = _delimiter(lines, names)
    lines = [" ".join(line.split()) for line in lines] if delimiter == " " else lines
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows, done = [], 0
    try:
        for cells in reader:
            if reader.line_num > done + 1 and any(_holds_a_row(cell, delimiter) for cell in cells if "\n" in cell):
                raise csv.Error("a quotation mark is not closed")
            if comment := comments[done]:  # split alone, so that its quotation marks cannot reach the next line
                cells = split(written[done][comment.end() :], delimiter)
            rows.append(Row(done + 1, [cell.strip() for cell in cells], bool(comment), written[done]))
            done = reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {done + 1}: {error}") from None
    return rows, delimiter


def split(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:  # a cell of over 128 kB, as a long line is under the wrong delimiter
        return [line]


def _holds_a_row(cell: str, delimiter: str) -> bool:
    rows = (Row(0, split(line, delimiter)) for line in cell.split("\n"))
    return any(2 * len(row.numeric) > len(row.filled) > 1 for row in rows)


def _delimiter(lines: list[str], names: Collection[str]) -> str:
    """Each line votes, and like lines add up, so a preamble or a footer has no say in how the table is split."""
    lines = list(filter(None, lines))
    mentions = [re.compile(rf"(?<!\w){re.escape(name)}(?!\w)", re.IGNORECASE) for name in names]
    header = next((i for i, line in enumerate(lines[:2000]) if all(name.search(line) for name in mentions)), 0)
    votes: dict[tuple[str, tuple[int, ...]], float] = defaultdict(float)
    for i in range(0, len(lines), len(lines) // _VOTERS + 1):
        delimiter, row = _vote(lines[i])
        votes[delimiter, row.numeric] += row.weight * (0.2 if i < header else 1)
    return max(votes, key=votes.__getitem__, default=_DELIMITERS)[0]


def _vote(line: str) -> tuple[str, Row]:
    """The first delimiter that sets the line's numbers apart, or else the one that sets most apart."""
    tried = []
    for delimiter in _DELIMITERS:
        row = Row(0, split(line, delimiter))
        if len(row.filled) > 1 and row.numeric and not any(_is_unsplit(cell, delimiter) for cell in row.cells):
            return delimiter, row
        tried.append((delimiter, row))
    return max(tried, key=lambda vote: len(vote[1].numeric))


def _is_unsplit(cell: str, delimiter: str) -> bool:
    """Whether the cell is numbers with some other delimiter among them."""
    pieces = re.findall(r"[^\s;|,]+", cell)
    if delimiter == "," and sum(map(is_number, pieces[-2:])) == 2:  # 1,5 250,5 is two numbers, not three
        return True
    if is_number(cell) or not pieces:
        return False
    return all(map(is_number, pieces)) or sum(map(is_number, re.split(r"[\t;|,]", cell))) > 1
