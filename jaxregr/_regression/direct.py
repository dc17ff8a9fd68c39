"""One formula fitted in float64, with bounds, fixed parameters and any loss."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from .._core.arrays import Array, usual_promotion
from .._core.custom import CustomOperator
from .._core.derivatives import linearised
from .._core.devices import float64_on_cpu
from .._core.expression import Expr, custom_operators, trace, with_values
from .._core.slopes import finite_slopes
from .._core.staging import remembered
from .._fitting.first_order import GAUSS_NEWTON, Optimizer, descend
from .._fitting.gauss_newton import Stopping
from .._fitting.host import power_of_two_sizes, row_blocks, triangle_of_blocks
from .._fitting.losses import Loss, Reweighted
from .._fitting.nonlinear import Factored, Outcome, factor_by_jax, minimise
from .._fitting.solution import Solution, Status
from .._noise.objective import Objective

_TOLERANCE = 1e-22
_SAMPLE_ROWS = 8192

Penalty = Callable[[np.ndarray], np.ndarray]  # more rows for a fit on the host: their slopes, and last their residuals


class Limits(NamedTuple):
    """For each parameter. A fixed one has equal limits."""

    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def unbounded(cls, count: int) -> Limits:
        return cls(np.full(count, -np.inf), np.full(count, np.inf))


class _Rows(NamedTuple):
    columns: Array
    y: Array
    weights: Array  # zero on padding; a matrix is the Cholesky factor of y's covariance
    y_norm: float


def _fit(
    expr: Expr, loss: Loss, optimizer: Optimizer, rows: _Rows, limits: Limits, max_iter: int, start: jax.Array
) -> Outcome:
    backward = any(isinstance(op, CustomOperator) and op.backward for op in custom_operators(expr))

    def predict(params: jax.Array) -> jax.Array:
        return jnp.broadcast_to(trace(expr, rows.columns, params), rows.y.shape)

    def linearise(params: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        values, slopes = finite_slopes(predict, params, backward)
        if rows.weights.ndim == 2:
            both = solve_triangular(rows.weights, jnp.vstack([slopes, values - rows.y]).T, lower=True).T
            return jnp.sum(both[-1] ** 2), both[-1], both[:-1]
        parts = loss.reweighted(rows.y, values, rows.weights)
        found = Reweighted(*(jnp.where(rows.weights > 0, part, 0) for part in parts))
        return found.loss.sum(), found.residual, slopes * found.factor

    if optimizer == GAUSS_NEWTON:
        stopping = Stopping(max_iter, _TOLERANCE, rows.y_norm)
        return minimise(lambda params: factor_by_jax(*linearise(params), False), start, stopping, limits)

    def inside(params: jax.Array) -> jax.Array:
        return jnp.clip(params, *limits)

    def loss_and_gradient(params: jax.Array, scratch: tuple[()]) -> tuple[jax.Array, jax.Array, tuple[()]]:
        value, residuals, slopes = linearise(params)
        return value, jnp.nan_to_num(2 * slopes @ residuals, posinf=0, neginf=0), scratch

    solution, _ = descend(loss_and_gradient, optimizer, inside(start), (), max_iter, 1e-10, inside)
    return Outcome(solution, jnp.full_like(start, jnp.inf), start != start)


@usual_promotion
def _fit_compiled(
    expr: Expr,
    objective: Objective,
    unit: float,
    starts: np.ndarray,
    limits: Limits,
    optimizer: Optimizer,
    stopping: Stopping,
) -> Outcome:
    data, count, starts = objective.data, len(objective.data), np.atleast_2d(starts)
    weights = data.sigma * unit if data.sigma is not None and data.sigma.ndim == 2 else objective.weights / unit
    rows = data.columns, data.y, weights
    if weights.ndim == 1 and not custom_operators(expr) and count < 4096:
        # A few sizes, so that a new number of rows seldom compiles.
        repeated = np.arange(next(size for size in (256, 1024, 4096) if size >= count)) % count
        rows = data.columns[:, repeated], data.y[repeated], np.pad(weights, (0, len(repeated) - count))
    fixed = with_values(expr, np.zeros(starts.shape[-1])), objective.loss, optimizer
    each = jax.vmap(partial(_fit, *fixed), (None, None, None, 0))
    with float64_on_cpu():
        compiled = remembered((fixed, starts.shape, *(array.shape for array in rows)), each)
        found = jax.device_get(compiled(_Rows(*rows, stopping.y_norm), limits, stopping.max_iter, starts))
    best = np.argmin(found.solution.sse)
    return jax.tree.map(lambda field: field[best], found)


def _factor_on_host(
    expr: Expr, parts: list[Objective], unit: float, penalty: Penalty | None, params: np.ndarray
) -> Factored:
    losses = []

    def block(part: Objective) -> np.ndarray:
        both = linearised(expr, part.data.columns, params)
        if part.is_least_squares:
            both[-1] -= part.data.y
            both = part.data.whiten(both.T).T
            losses.append(np.square(both[-1] / unit).sum())
        else:
            rows, factor, both[-1] = part.loss.reweighted(part.data.y, both[-1], part.weights)
            both[:-1] *= factor
            losses.append(rows.sum())
        return both

    extra = [penalty(params)] if penalty else []
    losses += [np.square(both[-1] / unit).sum() for both in extra]
    upper = triangle_of_blocks(itertools.chain(map(block, parts), extra)) / unit
    sizes = power_of_two_sizes(upper[:, :-1].T)
    upper[:, :-1] /= sizes
    return Factored(sum(losses), upper, sizes)


def _fit_on_host(
    expr: Expr,
    objective: Objective,
    unit: float,
    start: np.ndarray,
    limits: Limits | None,
    stopping: Stopping,
    near: bool,
    penalty: Penalty | None = None,
) -> Outcome:
    rows = len(objective.data)
    whole = objective.data.is_correlated or not all(op.rowwise for op in custom_operators(expr))
    blocks = [] if whole else list(row_blocks(len(start) + 1, rows))
    factor = partial(
        _factor_on_host, expr, list(map(objective.on_rows, blocks)) if blocks[1:] else [objective], unit, penalty
    )
    if rows > 4 * _SAMPLE_ROWS and not whole and not near and stopping.max_iter >= 100:
        sample = objective.on_rows(np.random.default_rng(0).integers(rows, size=_SAMPLE_ROWS))
        rough, independent, _ = _fit_on_host(
            expr, sample, unit, start, limits, stopping._replace(tolerance=1e-7), False
        )
        # A sample that leaves some parameter vague may have missed a narrow feature, and so is no guide.
        noise = np.sqrt(abs(rough.sse) / _SAMPLE_ROWS)
        if rough.status == Status.CONVERGED and np.all(np.abs(independent * rough.params) > 20 * noise):
            start, near = rough.params, True
    return (
        minimise(factor, start, stopping, limits, damping=1e-9) if near else minimise(factor, start, stopping, limits)
    )


class Fit(NamedTuple):
    solution: Solution  # whose `sse` is the objective's total
    flat: bool  # some parameter has lost its effect there


def fit_directly(
    expr: Expr,
    objective: Objective,
    starts: np.ndarray,
    limits: Limits,
    optimizer: Optimizer,
    max_iter: int,
    tolerance: float = _TOLERANCE,
    near: bool = False,
    penalty: Penalty | None = None,
) -> Fit:
    """From one start, which may be known to be `near` the minimum, or the best of a row of each."""
    sizes = objective.loss.sizes(objective.data.y, objective.weights)
    # Squares are summed at unit scale, where they cannot overflow.
    unit = (np.abs(sizes).max() or 1.0) if objective.is_least_squares and isinstance(optimizer, str) else 1.0
    stopping = Stopping(max_iter, tolerance, np.sqrt(np.square(sizes / unit).sum()))
    with np.errstate(all="ignore"):
        if optimizer == GAUSS_NEWTON and starts.ndim == 1:
            bounds = limits if np.isfinite(np.array(limits)).any() else None
            found, independent, _ = _fit_on_host(expr, objective, unit, starts, bounds, stopping, near, penalty)
        else:
            found, independent, _ = _fit_compiled(expr, objective, unit, starts, limits, optimizer, stopping)
        movable = (found.params > limits.lower) & (found.params < limits.upper)
        effect = np.abs(independent) * np.maximum(np.abs(found.params), np.abs(np.atleast_2d(starts)).max(axis=0))
        total = found.sse * unit * unit - objective.least.sum() if np.isfinite(found.sse) else np.inf
        return Fit(found._replace(sse=total), bool(np.any(movable & (effect < 1e-7 * stopping.y_norm))))
