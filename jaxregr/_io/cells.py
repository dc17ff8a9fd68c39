"""The rows of a data file, and what their cells can be: numbers, gaps, words or units."""

import re
from typing import Any, NamedTuple

MISSING = re.compile(r"|[-+]?(nan|inf|infinity)|n/?a|null|none|-+|\.|\?|#\S+", re.IGNORECASE)
NUMBER = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{groups} ']\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)([eEdD][-+]?\d+)?", re.ASCII
    )
    for mark, groups in ((".", ","), (",", "."))
}
TYPOGRAPHY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'", "\ufeff": "", "\u200b": ""}
)
UNCALCULATED = object()  # a spreadsheet's formula with no stored value, which stands for a number

_SYMBOL = (
    r"([pnuµμmcdhkMG]?(m|s|g|A|K|V|W|N|J|C|F|S|T|L|l|M|Ω|Pa|Hz|eV|mol|bar|rad|[Oo]hm|Ah|Wh)|[°º][CFK]?|deg ?[CF]?|Å"
    r"|h|hr|min|(sec|second|minute|hour|day|count|[Vv]olt|[Aa]mp)s?|in|ft|lbf?|psi|atm|rpm|pp[mb]|dB|cps|OD|R[FL]U"
    r"|a\.?u\.?|AU|Abs|strain|kgf|px|%|#|1)(\^?-?[1-4]|[²³])?"
)
_UNIT = re.compile(rf"|-+|—|\[.*\]|\(.*\)|([x×]?10\^\S+|1/\D).*|{_SYMBOL}([ */·.]{_SYMBOL}){{0,4}}")


def is_number(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(NUMBER["."].fullmatch(cell) or NUMBER[","].fullmatch(cell))


def is_word(cell: Any) -> bool:
    return not is_number(cell) and not MISSING.fullmatch(cell)


def is_unit(cell: Any) -> bool:
    """A common unit, anything in brackets, or a way of saying that there is none."""
    return bool(_UNIT.fullmatch(str(cell)))


def starts_with_digit(cell: Any) -> bool:
    """Numbers do, and so do dates, times and numbers with units."""
    return is_number(cell) or bool(re.match(r"\W*\d", cell))


def folded(name: Any) -> str:
    return " ".join(str(name).split()).casefold()


class Row(NamedTuple):
    line: int
    cells: list[Any]  # text, or a spreadsheet's own numbers
    comment: bool = False
    text: str = ""  # the line as it was written

    def cell(self, position: int) -> Any:
        return self.cells[position] if position < len(self.cells) else ""

    @property
    def filled(self) -> list[Any]:
        return [cell for cell in self.cells if cell != ""]

    @property
    def extent(self) -> int:
        """The count of cells, less the empty ones at the end."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell != ""), default=0)

    @property
    def numeric(self) -> tuple[int, ...]:
        return tuple(i for i, cell in enumerate(self.cells) if is_number(cell))

    @property
    def weight(self) -> float:
        """As evidence of where the table is. Prose and settings count for little, as they can outnumber its rows."""
        numbers, filled = len(self.numeric), len(self.filled)
        return min(numbers, 4) * (numbers / max(filled, 1)) ** 2 * (0.1 if numbers == 1 < filled else 1)
