"""Models as tables, for the terminal, notebooks and pandas."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._core.expression import evaluate, parameters, with_values
from .._core.optional import optional
from .._core.printer import to_text

if TYPE_CHECKING:
    from .model import Model


class Report(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of named cells. A cell that holds a `Model` shows its formula."""

    rows: Sequence[Mapping[str, Any]]

    def __str__(self) -> str:
        lines = (
            [list(self.rows[0]), *([_text(value) for value in row.values()] for row in self.rows)] if self.rows else []
        )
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
            if _is_model(value):
                return f'<td style="text-align:left">{convert(value.to_latex(_digits_needed(value)))}</td>'
            return f'<td style="padding-right:1em">{html.escape(_text(value))}</td>'

        head = "".join(
            f'<th style="text-align:left">{html.escape(name)}</th>' for name in (self.rows[0] if self.rows else ())
        )
        body = "".join(f"<tr>{''.join(map(cell, row.values()))}</tr>" for row in self.rows)
        # The classes stop MathJax from reading a column's name as TeX.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
        )

    def to_pandas(self) -> Any:
        plain = [
            {name: value.formula if _is_model(value) else value for name, value in row.items()} for row in self.rows
        ]
        return optional("pandas", "export").DataFrame(plain)


def _is_model(value: Any) -> bool:
    return hasattr(value, "formula")


def _digits_needed(model: "Model", digits: int = 5) -> int:
    """Formulas are rounded for reading, but never so far that they stop fitting."""
    values, fitted, data = [node.value for node in parameters(model._expression)], model.fitted, model._data
    allowed = max(1.02 * model.sse, 1e-7 * data.sse(fitted * 0 + data.y.mean()))
    while digits < 17:
        rounded = with_values(model._expression, [float(f"{value:.{digits}g}") for value in values])
        if data.sse(evaluate(rounded, data.columns)) <= allowed or not fitted.std():
            break
        digits += 1
    return digits


def _text(value: Any) -> str:
    if _is_model(value):
        return to_text(value._expression, _digits_needed(value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def parameter_table(model: "Model") -> Table:
    columns = model.param_names, *(array.tolist() for array in (model.params, model.stderr, *model.param_intervals()))
    names = "parameter", "value", "stderr", "lower 95%", "upper 95%"
    return Table([dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)])


def _quality(model: "Model") -> dict[str, float]:
    return {
        "sse": model.sse,
        "R²": model.r_squared,
        "AIC": model.aic,
        "BIC": model.bic,
        "description length": model.description_length,
    }


def _assumptions(model: "Model") -> dict[str, float]:
    names = "normality p", "Durbin-Watson", "autocorrelation p", "constant variance p"
    return dict(zip(names, model.diagnostics(), strict=True))


def summary(model: "Model", rows: int) -> Report:
    fit = {"rows": rows, "rank": model.rank, "condition number": model.condition_number, "status": model.status}
    parts = (
        f"y = {model.template}",
        parameter_table(model),
        Table([fit]),
        Table([_quality(model)]),
        Table([_assumptions(model)]),
    )
    return Report("\n\n".join(filter(None, map(str, parts))))


def compare(models: "Sequence[Model] | Mapping[str, Model]") -> Table:
    """Models of the same data side by side: their quality, and how their residuals behave."""
    named: dict[Any, Model] = dict(models.items() if isinstance(models, Mapping) else enumerate(models))
    if not named or not all(map(_is_model, named.values())):
        raise TypeError("models must be a list or dict of one or more fitted models")
    first = next(iter(named.values()))._data
    for name, model in named.items():
        data = model._data
        if len(data) != len(first) or (data.whiten(data.y) != first.whiten(first.y)).any():
            raise ValueError(
                f"model {name!r} was fitted to another y or sigma than the first, so their figures do not compare"
            )
    return Table(
        [
            {
                "model": name,
                "parameters": model.rank,
                **_quality(model),
                "largest residual": float(abs(model.residuals).max()),
            }
            | _assumptions(model)
            | {"formula": model}
            for name, model in named.items()
        ]
    )
