"""Files with one named series to a row, as plate readers write, turned so that each series is a column."""

from collections import Counter
from collections.abc import Collection
from itertools import takewhile

from .cells import Row, folded, is_word
from .layout import span


def transposed(rows: list[Row], names: Collection[str], delimiter: str | None) -> tuple[list[Row], list[str]]:
    """The turned rows, numbered by the file's columns, and notes of lines of numbers that were left out."""
    rows = [_name_joined(row) if delimiter == " " else row for row in rows if not row.comment]
    numeric = [row for row in rows if len(row.numeric) > 1]
    if not numeric:
        raise ValueError("it holds no rows of numbers")
    weights: Counter[int] = Counter()
    for row in numeric:
        weights[row.extent] += len(row.numeric)
    asked = [row for row in numeric if folded(row.filled[0]) in names]
    extent = max((row.extent for row in asked), default=weights.most_common(1)[0][0])
    # A line that is nearly as long is a series with values missing, and a much shorter one is a setting.
    long = [row for row in numeric if 4 * (row.extent - 1) >= 3 * (extent - 1)]
    ends = long + [row for row in asked if all(row.filled[0] != other.filled[0] for other in long)]
    start, stop = rows.index(min(ends)), rows.index(max(ends)) + 1
    if start and rows[start - 1].extent == extent and len(rows[start - 1].filled) >= extent - 1:
        start -= 1  # the wells' names, among which a column of means shows
    series = [row for row in rows[start:stop] if len(row.filled) > 1]
    for row in series:
        if delimiter == " " and row.extent != extent:
            raise ValueError(f"line {row.line} has {row.extent} cells, but the other series have {extent}")
    columns = [Row(i + 1, [row.cell(i) for row in series]) for i in range(max(row.extent for row in series))]
    others = [row for row in numeric if not series[0].line <= row.line <= series[-1].line]
    notes = [f"leaving out {span(others, 'line')}: not as long as the series"] if others else []
    return [column for column in columns if column.filled], notes


def _name_joined(row: Row) -> Row:
    words = list(takewhile(is_word, row.cells))
    return row._replace(cells=[" ".join(words), *row.cells[len(words) :]]) if words and row.numeric else row
