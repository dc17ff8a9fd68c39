"""Which line above a table names its columns. Names are never matched to columns by guess."""

import re
from collections.abc import Collection, Iterator

from .cells import Row, folded, is_number, is_unit, is_word
from .shapes import Shape, is_rule
from .text_rows import split

_REMARKS = re.compile(r"(comment|note|remark)s?", re.IGNORECASE)


def find_header(above: list[Row], shape: Shape, names: Collection[str], delimiter: str | None) -> Row | None:
    """`above` are the lines before the typical row. The header that is returned may not fit the table."""
    top = next((row.line for row in above if shape.matches(row)), shape.typical.line)
    above = [row for row in above if not is_rule(row) and not shape.matches(row)]
    lines = [_respelled(row, shape, names, delimiter, last=row is above[-1]) for row in above]
    lines = [row for row in lines if not row.comment or (shape.fits(row) and row.line < top)]
    if named := [row for row in lines if _hits(row, names) and (shape.words(row) or not row.numeric)]:
        header = max(named, key=lambda row: (_hits(row, names), row.line))
        if rivals := [row for row in lines if header.line < row.line and _outranks(row, header, shape, names)]:
            return rivals[0]
    elif wordy := [row for row in _below_settings(lines, shape, top) if _is_wordy(row, shape)]:
        header = max(wordy, key=lambda row: (not row.comment and shape.fits(row), row.line))
        header = next((row for row in wordy[::-1] if not row.comment and row.line > header.line), header)
    else:
        return None
    for upper in reversed(lines[: lines.index(header)]):
        if upper.line < top < header.line or not _heads(upper, header, shape, names):
            break
        header = upper
    # Loggers write the header again when they resume.
    first = next(row for row in lines if row.cells == header.cells)
    return first if first.line < top < header.line else header


def _hits(row: Row, names: Collection[str]) -> int:
    return len(set(map(folded, row.cells)).intersection(names))


def _is_wordy(row: Row, shape: Shape) -> bool:
    columns = len(shape.numeric)
    return shape.words(row) >= max(columns - 1, min(2, columns)) and not shape.could_hold(row)


def _heads(upper: Row, lower: Row, shape: Shape, names: Collection[str]) -> bool:
    """Whether `lower` is only a remark on `upper`, or its units: an `s` can be a name or a unit."""
    if not (shape.fits(upper) and _is_wordy(upper, shape)) or upper.numeric or upper.comment > lower.comment:
        return False
    if _hits(upper, names) < _hits(lower, names):
        return False
    share, is_remark = _share_of_units(lower, shape), lower.comment > upper.comment
    may_be_units = 0.5 <= share < 1 or (share == 1 and all(len(str(cell)) == 1 for cell in lower.cells))
    if (is_remark or may_be_units) and _places(upper, names) != _places(lower, names):
        raise ValueError(f"lines {upper.line} and {lower.line} could each be the header; give columns by position")
    return is_remark or share > 0.5 or len(set(shape.values(lower))) < len(shape.numeric)


def _below_settings(lines: list[Row], shape: Shape, top: int) -> list[Row]:
    """With no name to go by, a line above a setting such as `Points,200` is taken for another setting."""
    settings = [
        row.line
        for row in lines
        if row.line < top
        and not (row.comment or shape.could_hold(row) or shape.is_units(row))
        and any(map(is_number, shape.values(row)))
    ]
    return [row for row in lines if row.line > max(settings, default=0)]


def _share_of_units(row: Row, shape: Shape) -> float:
    return sum(is_unit(cell) or not is_word(cell) for cell in shape.values(row)) / len(shape.numeric)


def _places(row: Row, names: Collection[str]) -> set[tuple[int, str]]:
    """Where cells start with the names, as `Load (N)` starts with `Load`."""
    return {
        (i, name)
        for i, cell in enumerate(row.cells)
        for name in names
        if re.match(rf"{re.escape(name)}(?![^\W_])", folded(cell))
    }


def _outranks(lower: Row, header: Row, shape: Shape, names: Collection[str]) -> bool:
    """Whether `header` is only a title or a setting that happens to hold a name, above the real one."""
    if lower.comment or len(lower.filled) < 2 or lower.numeric or _share_of_units(lower, shape) == 1:
        return False
    places = _places(lower, names)
    is_fuller = shape.fits(lower) and (not shape.fits(header) or shape.words(lower) > shape.words(header))
    return is_fuller or bool(places and not places & _places(header, names))


def _respelled(row: Row, shape: Shape, names: Collection[str], delimiter: str | None, last: bool) -> Row:
    """The line split in another way, but only if that gives a cell for each column and a name that was asked for."""
    spellings = (row._replace(cells=cells) for cells in _spellings(row, delimiter, last))
    fitting = [other for other in (row, *spellings) if shape.fits(other) and _hits(other, names)]
    return max(fitting, key=lambda other: _hits(other, names)) if fitting else _with_row_names(row, shape, delimiter)


def _spellings(row: Row, delimiter: str | None, last: bool) -> Iterator[list[str]]:
    if delimiter is None:
        return
    if row.cells[0].endswith(":"):  # Columns: x y
        yield row.cells[1:]
    if delimiter == " ":
        text = row.text.strip().lstrip("#%/ \t") if row.comment else row.text.strip()
        yield re.split(r"\s{2,}|\t", text)  # aligned names with spaces in them
        yield re.findall(r"[^\s(\[]+(?:\s*(?:\(.*?\)|\[.*?\]))?", text)  # Time (s) Load (N)
        return
    yield split(row.text, delimiter)  # a name such as # or % strain is not a comment
    if _REMARKS.fullmatch(row.cells[-1]):  # a last column that every row leaves off
        yield row.cells[:-1]
    if last and len(row.cells) == 1 and (row.comment or delimiter == "\t"):  # as numpy's savetxt is often called
        yield split(row.cells[0], " ")


def _with_row_names(row: Row, shape: Shape, delimiter: str | None) -> Row:
    """R's write.table gives its row names no name. Its quotation marks show that: round all text, and no number."""
    cells = shape.typical.cells
    if delimiter is None or len(row.cells) != len(cells) - 1 or not all(map(is_word, row.cells)):
        return row
    quoted = row.text == delimiter.join(f'"{cell}"' for cell in row.cells)
    bare = any(is_number(cell) and f'"{cell}"' not in shape.typical.text for cell in cells[1:])
    return row._replace(cells=["", *row.cells]) if quoted and bare and shape.typical.text.startswith('"') else row
