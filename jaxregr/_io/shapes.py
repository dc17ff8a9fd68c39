"""What a table's rows look like, and so which lines are not among them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from .cells import Row, folded, is_number, is_unit, is_word, starts_with_digit

STATISTIC = re.compile(
    r"((grand |sub)?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|sd|st(d|andard)?\.? ?dev\w*|std)\.?:?",
    re.IGNORECASE,
)
_FAILED_READING = re.compile(r"err(or)?|(ov|und)e?r ?(flo?w|load|range)?|ovf|oor|fail(ed)?|invalid", re.IGNORECASE)
DATE_OR_TIME = re.compile(r"\d+[-/:]\d|\d+\.\d+\.\d")
_RULE = re.compile(r":?[-=_*~+]{3,}:?")
_SURVEYED = 2000


def is_rule(row: Row) -> bool:
    return all(_RULE.fullmatch(str(cell)) for cell in row.filled)


def _is_slip(cell: Any) -> bool:
    """Meant as a reading, though it is no number: 2.2S, 5 kg or OVER."""
    if not is_word(cell) or is_unit(cell) or DATE_OR_TIME.match(cell):
        return False
    return starts_with_digit(cell) or bool(_FAILED_READING.fullmatch(cell))


@dataclass(frozen=True)
class Shape:
    typical: Row  # the first of the longest run of like rows
    numeric: tuple[int, ...]  # the columns of numbers
    length: int  # the usual count of cells
    extent: int  # the same, less empty ones at the end
    longest: int
    first: int  # the first column that is not empty
    labelled: bool  # whether that column holds words

    def values(self, row: Row) -> list[Any]:
        return [row.cell(i) for i in self.numeric]

    def words(self, row: Row) -> int:
        return sum(map(is_word, self.values(row)))

    def matches(self, row: Row) -> bool:
        return not row.comment and row.numeric == self.numeric and self.extent <= len(row.cells) <= self.longest

    def fits(self, header: Row) -> bool:
        """A cell for each column. Delimiters at the end of a line are not counted against it."""
        return len(header.cells) == self.length or self.extent <= header.extent <= self.longest

    def key(self, row: Row) -> str:
        """The word that a row starts with, where the table's rows start with a number or a time."""
        cell = next(iter(Row(0, row.cells[: self.first + 1]).filled), "")
        return cell if not self.labelled and is_word(cell) and not starts_with_digit(cell) else ""

    def could_hold(self, row: Row) -> bool:
        """Whether a line next to the table is one of its rows. One with a gap or a slip is, so that it is reported."""
        values = self.values(row)
        numbers, slips = sum(map(is_number, values)), sum(map(_is_slip, values))
        words = self.words(row) - slips
        whole = "" not in values and row.extent <= self.longest
        if is_rule(row) or (len(row.filled) == 1 < self.extent and is_word(row.filled[0])):
            return False
        if (key := self.key(row)) and not _is_slip(key):
            rest_are_numbers = whole and numbers > 0 and words <= (self.first in self.numeric)
            is_setting = key.endswith(":") or STATISTIC.fullmatch(key) or (numbers == 1 and not re.search(r"\d", key))
            return rest_are_numbers and not is_setting
        if self.labelled and str(row.cell(self.first)).endswith(":") > str(self.typical.cell(self.first)).endswith(":"):
            return False
        if self.labelled and numbers < min(2, len(values)) and len(row.cells) < self.extent:
            return False
        if not words:
            return numbers > 0 or not slips or len(row.cells) <= self.longest
        starts_right = is_number(values[0]) and len(row.cells) == self.length
        is_gapped = numbers > 1 and row.extent <= self.longest
        return self._is_shifted(row) or (numbers + slips >= words and (whole or starts_right or is_gapped))

    def _is_shifted(self, row: Row) -> bool:
        """All its numbers are there, but further along, as when a label holds the delimiter."""
        shift = row.extent - self.extent
        return shift > 0 and len(self.numeric) > 1 and all(is_number(row.cell(i + shift)) for i in self.numeric)

    def is_units(self, row: Row) -> bool:
        """Below a header, a line with no reading in it. A 1 among units is a unit too."""
        values = self.values(row)
        words = set(filter(is_word, values))
        if any(is_number(cell) and cell not in (1, "1") for cell in values) or self._is_shifted(row):
            return False
        if not words:
            is_timed = not self.labelled and is_word(row.cell(self.first)) and not self.key(row)
            has_dash = any(is_unit(cell) and cell != "" and not is_number(cell) for cell in values)
            return all(map(is_unit, values)) and (has_dash or not any(map(is_number, values))) and not is_timed
        if not any(map(is_number, values)):
            return not all(map(_is_slip, values))
        # Beside a 1, one plain word could be a failed reading.
        words = {word for word in words if not _is_slip(word)}
        return len(words) > 1 or any(is_unit(word) or not re.fullmatch("[A-Za-z ]+", word) for word in words)


def survey(rows: list[Row], names: Collection[str]) -> Shape:
    """The commonest shape among rows of numbers, favouring those below a line with the names in it."""
    sample = [row for row in rows[:_SURVEYED] if not row.comment]
    header = next((row.line for row in rows[:_SURVEYED] if all(name in map(folded, row.cells) for name in names)), 0)
    patterns = [row.numeric for row in sample]
    weights: dict[tuple[int, ...], float] = defaultdict(float)
    for row, pattern in zip(sample, patterns, strict=True):
        weights[pattern] += row.weight * (0.2 if row.line < header else 1)
    if not any(weights):
        raise ValueError("it holds no rows of numbers")
    numeric = max(weights, key=weights.__getitem__)
    runs = [
        [row for row, _ in run]
        for alike, run in groupby(zip(sample, patterns, strict=True), lambda pair: pair[1] == numeric)
        if alike
    ]
    run = max(runs, key=lambda run: (run[-1].line >= header, len(run)))
    alike = [row for other in runs for row in other if row.line >= min(header, run[0].line)]
    length = Counter(len(row.cells) for row in alike).most_common(1)[0][0]
    extent = Counter(row.extent for row in alike).most_common(1)[0][0]
    longer = (row for row in rows if len(row.cells) > length and row.line >= min(header, run[0].line))
    longest = max(
        (len(row.cells) for row in longer if not row.comment and all(is_number(row.cell(i)) for i in numeric)),
        default=length,
    )
    first = next(i for i in range(numeric[0] + 1) if any(row.cell(i) != "" for row in alike))
    labelled = 2 * sum(starts_with_digit(row.cell(first)) for row in alike) <= len(alike)
    return Shape(run[0], numeric, length, extent, longest, first, labelled)
