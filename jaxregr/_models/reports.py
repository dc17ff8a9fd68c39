"""What is reported of one model, and of several side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from .fitted import Fitted
from .tables import Table


class Report(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def parameter_table(model: Fitted) -> Table:
    columns = model.param_names, *(array.tolist() for array in (model.params, model.stderr, *model.param_intervals()))
    names = "parameter", "value", "stderr", "lower 95%", "upper 95%"
    return Table([dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)])


def _quality(model: Fitted) -> dict[str, float]:
    return {
        "sse": model.sse,
        "R²": model.r_squared,
        "AIC": model.aic,
        "BIC": model.bic,
        "description length": model.description_length,
    }


def _assumptions(model: Fitted) -> dict[str, float]:
    names = "normality p", "Durbin-Watson", "autocorrelation p", "constant variance p"
    return dict(zip(names, model.diagnostics(), strict=True))


def summary(model: Fitted) -> Report:
    fit = {
        "rows": len(model._data),
        "rank": model.rank,
        "condition number": model.condition_number,
        "status": model.status,
    }
    parts = (
        f"y = {model.template}",
        parameter_table(model),
        f"Noise: {model.noise}.",
        Table([fit]),
        Table([_quality(model)]),
        Table([_assumptions(model)]),
    )
    return Report("\n\n".join(filter(None, map(str, parts))))


def compare(models: Sequence[Fitted] | Mapping[str, Fitted]) -> Table:
    """Models of the same data side by side: their quality, and how their residuals behave."""
    named: dict[Any, Fitted] = dict(models.items() if isinstance(models, Mapping) else enumerate(models))
    if not named or not all(isinstance(model, Fitted) for model in named.values()):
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
