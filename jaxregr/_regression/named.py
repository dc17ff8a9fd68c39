"""`fit`: a formula or JAX function that the user names."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core.checks import numbers, require_count, require_finite
from .._core.data import Dataset, prepare
from .._core.expression import (
    Expr,
    custom_operators,
    evaluate,
    listing_order,
    parameter,
    parameters,
    with_names,
    with_values,
)
from .._core.names import usable_name
from .._core.parser import parse
from .._core.trees import Tree
from .._fitting.engine import MAX_PARAMS
from .._fitting.first_order import GAUSS_NEWTON, resolve_optimizers
from .._fitting.losses import ROBUST, Loss, robust_scale
from .._fitting.solution import Solution, Status
from .._models.model import Model
from .._models.objective import Objective
from .._models.scoring import scored_model
from .callables import expression_of
from .direct import Limits, fit_directly
from .multistart import distance, promising_starts, random_starts


def written_out(formula: str | Tree, names: list[str]) -> Expr:
    return with_names(formula.expression(names), names) if isinstance(formula, Tree) else parse(formula, names)


def fit(
    formula: str | Tree | Callable[[Any, Any], Any],
    X: Any,
    y: Any,
    start: Mapping[str, float] | Sequence[float] | None = None,
    *,
    sigma: Any = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, float] | Sequence[str] = (),
    loss: str | Loss = "squared",
    optimizer: Any = "gauss-newton",
    max_iter: int | None = None,
    seed: int = 0,
    dropna: bool = False,
) -> Model:
    """Fit a formula, or a JAX function `f(params, X)`. Starts that are not given are searched for.

    `bounds` maps names to (lower, upper). `fixed` maps names to values, or lists names to hold at their start.

    >>> x = np.linspace(0, 4, 20)
    >>> fit("a*exp(-k*x)", x, 3 * np.exp(-x / 2)).params.round(9).tolist()
    [3.0, 0.5]
    """
    objective = Objective.of(prepare(X, y, sigma, dropna, covariance=True), loss)
    data, optimizers = objective.data, resolve_optimizers(optimizer)
    expr = _of_function(formula, start, data) if callable(formula) else written_out(formula, data.names)
    names = [leaf.name for leaf in parameters(expr)]
    if len(names) > MAX_PARAMS:
        raise ValueError(f"the formula has {len(names)} parameters; the limit is {MAX_PARAMS}")
    given, limits = _starts_and_limits(names, start, bounds or {}, fixed)
    free = limits.lower < limits.upper
    steps = None if max_iter is None else require_count(max_iter, "max_iter", 0)

    def polish(objective: Objective, starts: np.ndarray) -> tuple[Solution, bool]:
        for stage in optimizers:
            default = 2000 if stage == GAUSS_NEWTON else 5000
            found, flat = fit_directly(expr, objective, starts, limits, stage, default if steps is None else steps)
            starts = found.params
        return found, flat

    best = Solution(given, np.inf, Status.INVALID if free.any() else Status.CONVERGED, 0)
    for starts in (
        _attempts(expr, objective, given, limits, seed, persist=steps is None and optimizers[-1] == GAUSS_NEWTON)
        if free.any()
        else ()
    ):
        sound = False
        for found, flat in sorted(
            (polish(objective, start) for start in starts), key=lambda pair: distance(pair[0].params, given)
        ):
            margin = 1e-9 if best.status == Status.CONVERGED else -1e-9
            if found.sse * (1 + np.sign(found.sse) * margin) < best.sse:
                best, sound = found, found.status == Status.CONVERGED and not flat
        if sound:
            break
    if objective.loss in ROBUST and data.sigma is None and free.any() and best.status != Status.INVALID:
        # The scale of the noise and the fit each depend on the other.
        for _ in range(20):
            scale = max(robust_scale(data.y - evaluate(expr, data.columns, best.params)), data.rounding)
            settled, objective = abs(scale / objective.scale - 1) < 1e-4, replace(objective, scale=scale)
            best, _ = polish(objective, best.params)
            if settled:
                break
    return _checked_model(with_values(expr, best.params), objective, Status(int(best.status)), free)


def _attempts(
    expr: Expr, objective: Objective, given: np.ndarray, limits: Limits, seed: int, persist: bool
) -> Iterator[Any]:
    """Lists of starts, for as long as none has given a sound fit: the user's own, and then ones further afield."""
    rng, complete = np.random.default_rng(seed), not np.isnan(given).any()
    unknown = np.where(limits.lower < limits.upper, np.nan, given)
    if complete:
        yield [given]
    for guide in [given, unknown][: 2 if persist else int(not complete)]:
        if not custom_operators(expr):
            starts = list(promising_starts(expr, objective, guide, limits, seed, near=given))
            clipped = any(np.any(start != np.clip(start, *limits)) for start in starts)
            yield starts + list(random_starts(guide, limits, 32 * clipped, rng, anywhere=True))
        elif np.isnan(guide).any():
            yield [random_starts(guide, limits, int(np.clip(1e6 / len(objective.data), 8, 128)), rng, anywhere=True)]
        if np.array_equal(guide, unknown, equal_nan=True):
            return


def _checked_model(expr: Expr, objective: Objective, status: Status, free: np.ndarray) -> Model:
    advice = ", from every start that was tried" if free.any() else ""
    if not np.isnan([leaf.value for leaf in parameters(expr)]).any():
        require_finite(evaluate(expr, objective.data.columns), "the formula", advice)
    if status == Status.INVALID:
        raise ValueError("no start makes the formula and its loss finite on every row: check its domain, or give start")
    if status != Status.CONVERGED:
        warnings.warn(f"the fit did not converge: its status is {status.label!r}", RuntimeWarning, 3)
    return scored_model(expr, objective, status, free=None if free.all() else free)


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


def _count_params(function: Callable, data: Dataset) -> int:
    """The shortest tuple that it accepts: unlike a JAX array, a tuple reports an index that is out of range."""
    for count in range(1, 33):
        try:
            jax.eval_shape(function, (1.0,) * count, data.as_given(list(data.columns.astype(np.float32))))
        except (IndexError, ValueError):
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
    limits = Limits(np.full(len(names), -np.inf), np.full(len(names), np.inf))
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
