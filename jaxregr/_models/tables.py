"""Tables for the terminal, notebooks and pandas."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._core.expression import evaluate, parameters, with_values
from .._core.optional import optional
from .._core.printer import to_text
from . import latex
from .fitted import Fitted


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of named cells. A cell that holds a model shows its formula."""

    rows: Sequence[Mapping[str, Any]]
    shown_as: Mapping[str, str] = field(default_factory=dict)  # headings for people, where programs have others

    @property
    def _headings(self) -> list[str]:
        return [self.shown_as.get(name, name) for row in self.rows[:1] for name in row]

    def __str__(self) -> str:
        lines = [self._headings, *([_text(value) for value in row.values()] for row in self.rows)] if self.rows else []
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligners = [
            str.rjust if isinstance(value, int | float) else str.ljust
            for row in self.rows[:1]
            for value in row.values()
        ]
        return "\n".join(
            "  ".join(align(cell, width) for align, cell, width in zip(aligners, line, widths, strict=True)).rstrip()
            for line in lines
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        # Browsers draw MathML themselves, also in Colab's frames, which have no MathJax.
        from latex2mathml.converter import convert

        def cell(value: Any) -> str:
            if isinstance(value, Fitted):
                text = latex.formula(value._expression, value._labels, _digits_needed(value))
                return f'<td style="text-align:left">{convert(text)}</td>'
            return f'<td style="padding-right:1em">{html.escape(_text(value))}</td>'

        head = "".join(f'<th style="text-align:left">{html.escape(name)}</th>' for name in self._headings)
        body = "".join(f"<tr>{''.join(map(cell, row.values()))}</tr>" for row in self.rows)
        # The classes stop MathJax from reading a column's name as TeX.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
        )

    def with_units(self, units: Mapping[str, str]) -> Table:
        """For a table of parameters."""
        return (
            Table([{**row, "unit": units[row["parameter"].partition("[")[0]]} for row in self.rows]) if units else self
        )

    def to_pandas(self, index: str | None = None) -> Any:
        plain = [
            {name: value.formula if isinstance(value, Fitted) else value for name, value in row.items()}
            for row in self.rows
        ]
        frame = optional("pandas", "export").DataFrame(plain)
        return frame.set_index(index) if index and plain else frame


def _digits_needed(model: Fitted, digits: int = 5) -> int:
    """Formulas are rounded for reading, but never so far that they stop fitting."""
    values, fitted, data = [node.value for node in parameters(model._expression)], model.fitted, model._data
    allowed = max(1.02 * model.sse, 1e-7 * data.sse(fitted * 0 + data.y.mean()))
    while digits < 17:
        rounded = with_values(model._expression, [float(f"{value:.{digits}g}") for value in values])
        if data.sse(evaluate(rounded, data.columns)) <= allowed or not fitted.std():
            break
        digits += 1
    return digits


def short_formula(model: Fitted) -> str:
    return to_text(model._expression, _digits_needed(model))


def _text(value: Any) -> str:
    if isinstance(value, Fitted):
        return short_formula(value)
    return f"{value:.6g}" if isinstance(value, float) else str(value)
