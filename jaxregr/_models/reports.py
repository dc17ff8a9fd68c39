"""What is reported of one model, and of several side by side."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from .._core.groups import Groups
from .fitted import Fitted
from .tables import Table

_MOST_CORRELATED = 10  # parameters
_UNLIKELY = 0.005  # in each tail of χ²


class Report(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def parameter_table(model: Fitted) -> Table:
    columns = model.param_names, *(array.tolist() for array in (model.params, model.stderr, *model.param_intervals()))
    names = "parameter", "value", "stderr", "lower 95%", "upper 95%"
    return Table([dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]).with_units(
        model.param_units
    )


def headings(model: Fitted) -> dict[str, str]:
    return {"sse": "χ²"} if model._data.noise_is_known else {}


def _correlations(model: Fitted) -> Table:
    """Below the diagonal."""
    names = model.param_names
    if not 1 < len(names) <= _MOST_CORRELATED:
        return Table([])
    cells = [
        [f"{value:6.3f}" if j < i else "" for j, value in enumerate(row)] for i, row in enumerate(model.correlation)
    ]
    return Table(
        [
            {"correlation of": name} | dict(zip(names[:-1], row, strict=False))
            for name, row in zip(names, cells, strict=True)
        ][1:]
    )


def _chi_squared(model: Fitted) -> list[str]:
    """Scatter and errors in x are meant to take it beyond one."""
    from scipy.special import chdtrc  # slow to import

    if math.isnan(ratio := model.reduced_chi_squared) or model._data.has_more_noise:
        return []
    chance, text = chdtrc(len(model._data) - model.rank, model.sse), f"χ² per degree of freedom is {ratio:.3g}"
    if chance < _UNLIKELY:
        return [f"{text}, far above one: the formula misses something, or sigma is too small."]
    return [f"{text}, far below one: sigma may be too large." if chance > 1 - _UNLIKELY else f"{text}."]


def on_groups(groups: Groups, own: Sequence[str]) -> str:
    origin = f" of {', '.join(map(repr, groups.keys))}" * bool(groups.keys)
    verdict = f"Each has its own {', '.join(own)}" if own else "They share every parameter"
    return f"There are {len(groups.labels)} groups{origin}. {verdict}."


def facts(model: Fitted) -> list[str]:
    """What its formula does not show: how χ² came out, which parameters vary, and which have units."""
    found = _chi_squared(model)
    if groups := model._data.groups:
        own = [name for name in model._data.names if name not in model.variables]
        found.append(on_groups(groups, own))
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
        f"{model.target} = {model.template}",
        parameter_table(model),
        _correlations(model),
        "\n".join([f"Noise: {model.noise}.", *facts(model)]),
        Table([fit]),
        Table([_quality(model)], headings(model)),
        Table([_assumptions(model)]),
    )
    return Report("\n\n".join(filter(None, map(str, parts))))


def compare(models: Sequence[Fitted] | Mapping[str, Fitted]) -> Table:
    """The quality and the residual tests of `models` of the same data, which come as a list or a dict by name."""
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
        ],
        headings(next(iter(named.values()))),
    )
