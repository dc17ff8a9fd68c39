"""`fit`: a formula or JAX function that the user names."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import usual_promotion
from .._core.checks import numbers, require_count, require_finite
from .._core.data import Dataset
from .._core.expression import (
    Expr,
    custom_operators,
    listing_order,
    parameter,
    parameters,
    with_names,
    with_values,
)
from .._core.groups import Groups, split_groups
from .._core.inputs import Inputs, prepare
from .._core.names import usable_name
from .._core.parser import parse, unused_by
from .._core.staging import stage
from .._core.trees import Tree
from .._fitting.engine import MAX_PARAMS
from .._fitting.first_order import GAUSS_NEWTON, Optimizer, resolve_optimizers
from .._fitting.solution import Solution, Status
from .._fitting.user_loss import LossFunction
from .._models.model import Model
from .._models.scoring import scored_model
from .._noise.choice import AUTO, loss_or_default, noise_named
from .._noise.true_x import calibrated, seen_by
from .attempts import Attempts
from .callables import expression_of
from .direct import Limits
from .grouped import GroupFit, grouped_model
from .marginal import marginalised
from .with_noise import with_its_noise


def written_out(formula: str | Tree, names: list[str]) -> Expr:
    return with_names(formula.expression(names), names) if isinstance(formula, Tree) else parse(formula, names)


def fit(
    formula: str | Tree | Callable[[Any, Any], Any],
    X: Inputs,
    y: ArrayLike,
    start: Mapping[str, float] | Sequence[float] | None = None,
    *,
    sigma: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    sigma_x: Any = None,
    scatter: bool = False,
    groups: Any = None,
    shared: Sequence[str] = (),
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, float] | Sequence[str] = (),
    loss: str | LossFunction | None = None,
    optimizer: Optimizer = "gauss-newton",
    max_iter: int | None = None,
    seed: int = 0,
    dropna: bool = False,
) -> Model:
    """Fit a formula to y. Starts that are not given are searched for.

    Args:
        formula: Text such as "a*exp(-k*x)", in which each name that is no variable is a parameter; a `Tree`; or a JAX
            function `f(params, X)`.
        X: An array of shape (rows,) or (rows, variables), a dict of columns, or a DataFrame.
        y: The target.
        start: {name: value} for some or all of the parameters, or a list of all.
        sigma: Each y's standard deviation, taken as absolute; or their covariance matrix.
        weights: Relative weights, like 1/sigma². A zero leaves its row out.
        trials: The number of trials, of which y is the share that succeeded.
        sigma_x: The errors of X: a number, an array like X or like one row, or a dict by column.
        scatter: Whether to fit an intrinsic scatter beside `sigma`.
        groups: A column's name, or a label for each row. Each group gets its own value of every parameter.
        shared: The parameters that have one value for all groups.
        bounds: {name: (lower, upper)}; either may be None.
        fixed: {name: value}, or names to hold at their start.
        loss: The noise: "squared" (the default), "auto" to infer it, "log", "student", "poisson", "binomial", "huber",
            "soft_l1", "cauchy", "absolute", or a JAX function of one row's y and prediction.
        optimizer: "gauss-newton", "adam", an optax transformation, or a list of these to run in turn.
        max_iter: The most iterations. With it, only the given start is tried.
        seed: Of the random starts.
        dropna: Whether to leave out rows with a NaN or an infinity, which are otherwise an error.

    >>> x = np.linspace(0, 4, 20)
    >>> fit("a*exp(-k*x)", x, 3 * np.exp(-x / 2)).params.round(9).tolist()
    [3.0, 0.5]
    """
    X, labels = split_groups(X, groups)
    given = prepare(X, y, sigma, dropna, True, weights, trials, unused_by([formula]), labels, sigma_x, scatter)
    loss, data = loss_or_default(loss, given), calibrated(given)
    noise, optimizers = noise_named(loss, data), resolve_optimizers(optimizer)
    expr = _of_function(formula, start, data) if callable(formula) else written_out(formula, data.names)
    names = [leaf.name for leaf in parameters(expr)]
    if len(names) > MAX_PARAMS:
        raise ValueError(f"the formula has {len(names)} parameters; the limit is {MAX_PARAMS}")
    starts, limits = _starts_and_limits(names, start, bounds or {}, fixed)
    steps, free = None if max_iter is None else require_count(max_iter, "max_iter", 0), limits.lower < limits.upper
    varying, remark = _varying(expr, shared, labels) & free, ""
    if labels:
        if list(optimizers) != [GAUSS_NEWTON] or steps is not None:
            raise ValueError("a fit with groups takes no other optimizer, and no max_iter")
        if not names or not all(op.rowwise for op in custom_operators(expr)):
            raise ValueError("a fit with groups needs parameters, and a formula that NumPy's functions can express")
        together = GroupFit(expr, noise.objective(data), varying, limits)
        best, polish = together.best(starts, seed), together.polish
    else:
        attempts = Attempts(expr, noise.objective(data), starts, limits, optimizers, steps)
        best, remark = attempts.best(seed) if free.any() else (Solution(starts, np.inf, Status.CONVERGED, 0), "")
        polish = attempts.polish
    if not np.isnan(best.params).any():
        advice = ", from every start that was tried" if free.any() else ""
        require_finite(seen_by(expr, data, best.params)[1], "the formula", advice)
    if best.status == Status.INVALID:
        raise ValueError("no start makes the formula and its loss finite on every row: check its domain, or give start")
    if remark:
        warnings.warn(remark, RuntimeWarning, 2)
    best, noise = with_its_noise(expr, data, noise, loss == AUTO, best, polish)
    if (status := Status(int(best.status))) != Status.CONVERGED:
        warnings.warn(f"the fit did not converge: its status is {status.label!r}", RuntimeWarning, 2)
    if labels:
        return grouped_model(expr, given, noise, best, varying, free)
    expr, noise = marginalised(with_values(expr, best.params), given, noise, limits)
    return scored_model(expr, given, noise, status, free=None if free.all() else free)


def _varying(expr: Expr, shared: Sequence[str], groups: Groups | None) -> np.ndarray:
    names, listed = [leaf.name for leaf in parameters(expr)], [shared] if isinstance(shared, str) else list(shared)
    if listed and not groups:
        raise ValueError("shared needs groups")
    if unknown := [name for name in listed if name not in names]:
        raise ValueError(f"shared names {unknown[0]!r}, but the parameters are {', '.join(names) or 'none'}")
    if groups and (used := [key for key in groups.keys if key in names]):
        raise ValueError(f"the formula uses {used[0]!r}, which holds the groups' labels and is no variable")
    return ~np.isin(names, listed) if listed else np.ones(len(names), bool)


def _of_function(function: Callable, start: Any, data: Dataset) -> Expr:
    name = getattr(function, "__name__", "f").replace("<lambda>", "f")
    if isinstance(start, Mapping):
        if bad := [key for key in start if not usable_name(key) or key in data.names]:
            raise ValueError(
                f"start has the key {bad[0]!r}; each must be an identifier that names no variable or function"
            )
        weights = [parameter(name=key) for key in start]
        return expression_of(lambda values, X: function(dict(zip(start, values, strict=True)), X), name, weights, data)
    stem = next(
        stem
        for stem in ("p", "w", "param")
        if not any(label.rstrip("0123456789") == stem != label for label in data.names)
    )
    weights = [
        parameter(name=f"{stem}{i}") for i in range(_count_params(function, data) if start is None else np.size(start))
    ]
    return expression_of(lambda values, X: function(jnp.stack(values), X), name, weights, data)


@usual_promotion
def _count_params(function: Callable, data: Dataset) -> int:
    """The shortest tuple that it accepts: unlike a JAX array, a tuple reports an index that is out of range."""
    for count in range(1, 33):
        try:
            stage(function, (1.0,) * count, data.as_given(list(data.columns.astype(np.float32))))
        except IndexError, ValueError:
            continue
        except TypeError as error:
            raise TypeError(
                f"give start, to show what `params` is in the JAX function f(params, X): {error}"
            ) from error
        return count
    raise TypeError("give start, to show what `params` is in the JAX function f(params, X)")


def _starts_and_limits(names: list[str], start: Any, bounds: Mapping, fixed: Any) -> tuple[np.ndarray, Limits]:
    listed = [names[i] for i in listing_order(names)]
    if start is not None and not isinstance(start, Mapping):
        if np.size(start) != len(names):
            raise ValueError(f"start has {np.size(start)} values, but the parameters are {', '.join(listed)}")
        start = dict(zip(listed, np.ravel(start), strict=True))
    fixed = [fixed] if isinstance(fixed, str) else fixed or ()
    if not isinstance(bounds, Mapping):
        raise TypeError("bounds must map names of parameters to (lower, upper)")
    for label, keys in (("start", start or ()), ("bounds", bounds), ("fixed", fixed)):
        if unknown := [key for key in keys if key not in names]:
            raise ValueError(f"{label} names {unknown[0]!r}, but the parameters are {', '.join(listed) or 'none'}")
    values = {**(start or {}), **(fixed if isinstance(fixed, Mapping) else {})}
    given = numbers([values.get(name) for name in names], "start")
    if given.ndim != 1 or np.isinf(given).any():
        raise ValueError("start and fixed must give one finite number for each name")
    limits = Limits.unbounded(len(names))
    for name, pair in bounds.items():
        i, ends = names.index(name), numbers(pair, f"the bounds of {name}")
        if ends.shape != (2,) or ends[0] > ends[1]:
            raise ValueError(f"the bounds of {name} must be (lower, upper), not {pair!r}")
        limits.lower[i], limits.upper[i] = np.where(np.isnan(ends), [-np.inf, np.inf], ends)
        if given[i] < ends[0] or given[i] > ends[1]:
            raise ValueError(f"the start of {name}, {given[i]}, is outside its bounds {pair!r}")
    for i in map(names.index, fixed):
        if np.isnan(given[i]):
            raise ValueError(f"{names[i]} is fixed, but has no value in fixed or start")
        limits.lower[i] = limits.upper[i] = given[i]
    return np.where(limits.lower == limits.upper, limits.lower, given), limits
