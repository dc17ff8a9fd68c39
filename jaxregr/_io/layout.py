"""Divides a file's rows into a preamble, a header, units, the table and closing lines."""

from collections.abc import Collection
from typing import NamedTuple

from .cells import Row, folded, is_number, is_word
from .headers import find_header
from .shapes import DATE_OR_TIME, STATISTIC, Shape, survey


class Table(NamedTuple):
    header: Row | None
    rows: list[Row]
    width: int
    numeric: tuple[int, ...]
    notes: list[str]  # of what was passed over, where that could surprise


def find_table(rows: list[Row], names: Collection[str], delimiter: str | None, place: str = "line") -> Table:
    """`names` are folded names that the header should hold. Messages call a row a `place`."""
    shape = survey(rows, names)
    header = find_header([row for row in rows if row.line < shape.typical.line], shape, names, delimiter)
    named = header is not None and any(folded(cell) in names for cell in header.cells)
    rows, notes = [row for row in rows if not row.comment], []
    if not named and place == "line":
        _refuse_series_in_rows(rows, shape, names)
    if header and not shape.fits(header):
        misfit = f"{place} {header.line} has {header.extent} cells, but the rows below it have {shape.extent}"
        if named or (len(header.cells) < shape.extent and delimiter != " "):
            raise ValueError(f"{misfit}; give each column one name, in quotes if it holds the delimiter")
        header, notes = None, [f"{misfit}, so it is not used as a header"]
    if header:
        before = [row for row in rows if row.line < header.line]
        notes += _passed_over(_earlier_table(before, shape, names if named else (), place), place)
        headings, body = _below(header, rows[len(before) :], shape)
        doubtful = [row for row in headings if row.numeric and not shape.words(row)]
        notes += [f"{place} {row.line} is taken for units" for row in doubtful]
    else:
        start = next(i for i, row in enumerate(rows) if _is_surely_data(row, shape))
        while start and shape.could_hold(rows[start - 1]):
            start -= 1
        body = rows[start:]
        notes += _passed_over([row for row in rows[:start] if any(map(is_number, shape.values(row)))], place)
    end = next((i + 1 for i in reversed(range(len(body))) if _is_surely_data(body[i], shape)), 0)
    while end < len(body) and shape.could_hold(body[end]):
        end += 1
    body, notes = body[:end], notes + _passed_over(body[end:], place)
    if not body:
        raise ValueError("it holds no rows of numbers")
    width = len(header.cells) if header else shape.length
    for row in body:
        if len(row.cells) > width and row.extent > width:
            others = "header has" if header else "others have"
            raise ValueError(f"{place} {row.line} has {len(row.cells)} cells, but the {others} {width}")
    return Table(header, body, width, shape.numeric, notes + _check_ends(body, shape, place))


def span(rows: list[Row], place: str) -> str:
    return (
        f"{place} {rows[0].line}" if len(rows) == 1 else f"{len(rows)} {place}s from {rows[0].line} to {rows[-1].line}"
    )


def _passed_over(rows: list[Row], place: str) -> list[str]:
    return [f"leaving out {span(rows, place)}: not part of the table"] if rows else []


def _is_surely_data(row: Row, shape: Shape) -> bool:
    enough = sum(map(is_number, shape.values(row))) >= min(2, len(shape.numeric))
    return row is shape.typical or (enough and not shape.key(row) and shape.could_hold(row))


def _refuse_series_in_rows(rows: list[Row], shape: Shape, names: Collection[str]) -> None:
    for row in rows if names and shape.first not in shape.numeric else ():
        label = " ".join(map(str, row.cells[: shape.numeric[0]]))
        if not {folded(label), folded(row.cell(shape.first))}.isdisjoint(names) and len(row.numeric) > 1:
            raise ValueError(
                f"{label.strip()!r} names line {row.line}, not a column; for one series to a row, give --transpose"
            )


def _earlier_table(before: list[Row], shape: Shape, names: Collection[str], place: str) -> list[Row]:
    """Rows like the table's, above its header. They can be left out only if the names show which table is meant."""
    alike = list(filter(shape.matches, before))
    same_names = len(alike) > 1 and any(
        not row.numeric and all(name in map(folded, row.cells) for name in names)
        for row in before
        if row.line < alike[-1].line
    )
    if alike and (same_names or not names):
        raise ValueError(f"there is another table above the header, at {span(alike, place)}; keep one table to a file")
    return alike


def _below(header: Row, rows: list[Row], shape: Shape) -> tuple[list[Row], list[Row]]:
    """The header's units and the like, and the rows after them, less any repeats of the header and units."""
    rows = [row for row in rows if row.line > header.line]

    def is_heading(row: Row) -> bool:
        has_reading = len(row.cells) == shape.length and any(map(is_number, shape.values(row)))
        return row is not shape.typical and (shape.is_units(row) or not (has_reading or shape.could_hold(row)))

    start = next((i for i, row in enumerate(rows) if not is_heading(row)), len(rows))
    repeats = [header.cells, *(row.cells for row in rows[:start] if shape.words(row))]
    body = [row for row in rows[start:] if row.cells not in repeats and (not row.text or row.text != header.text)]
    return rows[:start], body


def _check_ends(body: list[Row], shape: Shape, place: str) -> list[str]:
    """A summary has numbers in the right columns, so only its label gives it away."""
    last, notes = body[-3:], []
    for row in last:
        for i, cell in enumerate(row.cells):
            if not (is_word(cell) and STATISTIC.fullmatch(cell)) or sum(other.cell(i) == cell for other in body) > 1:
                continue
            # One short word can be a name, as Max and SD are.
            if (
                len(cell) > 3
                or folded(cell) == "sum"
                or sum(bool(STATISTIC.fullmatch(str(r.cell(i)))) for r in last) > 1
            ):
                raise ValueError(f"{place} {row.line} is a summary, not data; remove it")
    for row in (body[0], body[-1]):
        if key := shape.key(row):
            odd = f"{place} {row.line} starts with {key!r}, unlike the other rows"
            # Measurements and times never stand beside words, but labels such as 7 and 2b do.
            others = [str(other.cell(shape.first)) for other in body[:100]]
            if any(DATE_OR_TIME.match(cell) or (is_number(cell) and not cell.isdigit()) for cell in others):
                raise ValueError(f"{odd}; correct or remove it")
            notes.append(f"{odd}, but is read as data")
    if shape.labelled and len(body) > 2 and body[-1].line - body[-2].line > body[-2].line - body[-3].line:
        notes.append(f"{place} {body[-1].line} stands apart from the other rows, but is read as data")
    return notes
