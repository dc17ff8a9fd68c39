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
    rows, units = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)], model.param_units
    return Table([row | {"unit": units[row["parameter"].partition("[")[0]]} for row in rows] if units else rows)


def facts(model: Fitted) -> list[str]:
    """What its formula does not show: which parameters vary, and which have units."""
    found = []
    if groups := model._data.groups:
        own = [name for name in model._data.names if name not in model.variables]
        origin = f" of {', '.join(map(repr, groups.keys))}" * bool(groups.keys)
        verdict = f"Each has its own {', '.join(own)}" if own else "They share every parameter"
        found.append(f"There are {len(groups.labels)} groups{origin}. {verdict}.")
    if units := [f"{name} in {unit}" for name, unit in model.param_units.items() if unit]:
        found.append(f"In {model.template}, the parameters have units: {', '.join(units)}.")
    return found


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
