"""One formula fitted in float64, with bounds, fixed parameters and any loss."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from .._core.data import Dataset
from .._core.derivatives import linearised
from .._core.expression import Expr, custom_operators, trace, with_values
from .._core.slopes import finite_slopes
from .._fitting.first_order import GAUSS_NEWTON, descend
from .._fitting.gauss_newton import Stopping
from .._fitting.host import power_of_two_sizes, row_blocks, triangle_of_blocks
from .._fitting.losses import Loss, excess, reweighted, squared
from .._fitting.nonlinear import Factored, factor_by_jax, minimise
from .._fitting.solution import Solution, Status
from .._models.objective import Objective

_TOLERANCE = 1e-22
_SAMPLE_ROWS = 8192


class Limits(NamedTuple):
    """For each parameter. A fixed one has equal limits."""

    lower: np.ndarray
    upper: np.ndarray


class _Rows(NamedTuple):
    columns: Any
    y: Any
    weights: Any  # zero on padding; a matrix is the Cholesky factor of y's covariance


def _fit(expr: Expr, loss: Loss, optimizer: Any, start: jax.Array, rows: _Rows, limits: Limits, max_iter: Any) -> Any:
    def whiten(values: jax.Array) -> jax.Array:
        return solve_triangular(rows.weights, values, lower=True) if rows.weights.ndim == 2 else values * rows.weights

    def residuals(params: jax.Array) -> jax.Array:
        return whiten(trace(expr, rows.columns, params) - rows.y)

    def factor(params: jax.Array) -> Factored:
        values, jacobian = finite_slopes(residuals, params, backward)
        if loss is squared:
            return factor_by_jax(jnp.sum(values**2), values, jacobian, False)
        losses, weights, working = (jnp.where(real, part, 0) for part in reweighted(loss, y, y + values))
        return factor_by_jax(losses.sum(), working, jacobian * weights[None], False)

    y, real = whiten(rows.y), (rows.weights > 0 if rows.weights.ndim == 1 else True)
    if optimizer == GAUSS_NEWTON:
        backward = False
        return minimise(factor, start, Stopping(max_iter, _TOLERANCE, jnp.linalg.norm(y)), limits)[:2]

    def total(params: jax.Array) -> jax.Array:
        return jnp.sum(jnp.where(real, excess(loss, y, y + residuals(params)), 0))

    def inside(params: jax.Array) -> jax.Array:
        return jnp.clip(params, *limits)

    def loss_and_gradient(params: jax.Array, scratch: Any) -> Any:
        value, gradient = jax.value_and_grad(total)(params)
        return value, jnp.nan_to_num(gradient, posinf=0, neginf=0), scratch

    return descend(loss_and_gradient, optimizer, inside(start), (), max_iter, 1e-10, inside)[0], jnp.full_like(
        start, jnp.inf
    )


@partial(jax.jit, static_argnums=(0, 1, 2))
def _fit_each(expr: Expr, loss: Loss, optimizer: Any, starts: jax.Array, *shared: Any) -> Any:
    def fit(start: jax.Array) -> Any:
        return _fit(expr, loss, optimizer, start, *shared)

    return jax.vmap(fit)(starts) if starts.ndim == 2 else fit(starts)


def _fit_compiled(
    expr: Expr, objective: Objective, unit: float, starts: np.ndarray, limits: Limits, optimizer: Any, max_iter: int
) -> tuple[Solution, np.ndarray]:
    data, count, noise = objective.data, len(objective.data), objective.noise * unit
    correlated = np.ndim(noise) == 2
    rows = _Rows(data.columns, data.y, noise if correlated else np.ones(count) / noise)
    if not correlated and not custom_operators(expr) and count < 4096:
        # A few sizes, so that a new number of rows seldom compiles.
        repeated = np.arange(next(size for size in (256, 1024, 4096) if size >= count)) % count
        rows = _Rows(data.columns[:, repeated], data.y[repeated], np.pad(rows.weights, (0, len(repeated) - count)))
    with jax.enable_x64(True):
        blank = with_values(expr, np.zeros(starts.shape[-1]))
        found, independent = jax.device_get(_fit_each(blank, objective.loss, optimizer, starts, rows, limits, max_iter))
    if starts.ndim == 1:
        return found, independent
    best = np.argmin(found.sse)
    return Solution(*(field[best] for field in found)), independent[best]


def _factor_on_host(expr: Expr, parts: list[Dataset], unit: float, params: np.ndarray) -> Factored:
    losses = []

    def block(part: Dataset) -> np.ndarray:
        both = linearised(expr, part.columns, params)
        both[-1] -= part.y
        both = part.whiten(both.T).T
        losses.append(np.square(both[-1] / unit).sum())
        return both

    upper = triangle_of_blocks(map(block, parts)) / unit
    sizes = power_of_two_sizes(upper[:, :-1].T)
    upper[:, :-1] /= sizes
    return Factored(sum(losses), upper, sizes)


def _fit_on_host(
    expr: Expr, data: Dataset, unit: float, start: np.ndarray, limits: Limits, stopping: Stopping
) -> tuple[Solution, np.ndarray]:
    bounds = limits if np.isfinite(limits).any() else None
    correlated = data.sigma is not None and data.sigma.ndim == 2
    correlated |= not all(op.rowwise for op in custom_operators(expr))
    parts = [data] if correlated else list(map(data.rows, row_blocks(len(start) + 1, len(data))))
    factor = partial(_factor_on_host, expr, parts, unit)
    if len(data) > 4 * _SAMPLE_ROWS and not correlated and stopping.max_iter >= 100:
        sample = data.rows(np.random.default_rng(0).integers(len(data), size=_SAMPLE_ROWS))
        rough, independent = _fit_on_host(expr, sample, unit, start, limits, stopping._replace(tolerance=1e-7))
        # A sample that leaves some parameter vague may have missed a narrow feature, and so is no guide.
        noise = np.sqrt(rough.sse / _SAMPLE_ROWS)
        if rough.status == Status.CONVERGED and np.all(np.abs(independent * rough.params) > 20 * noise):
            return minimise(factor, rough.params, stopping, bounds, damping=1e-9)[:2]
    return minimise(factor, start, stopping, bounds)[:2]


def fit_directly(
    expr: Expr, objective: Objective, starts: np.ndarray, limits: Limits, optimizer: Any, max_iter: int
) -> tuple[Solution, bool]:
    """From one start, or the best of a row of each. Also says whether some parameter has lost its effect there."""
    data, whitened = objective.data, objective.data.whiten(objective.data.y / objective.scale)
    # Squares are summed at unit scale, where they cannot overflow.
    unit = (np.abs(whitened).max() or 1.0) if objective.loss is squared and isinstance(optimizer, str) else 1.0
    y_norm = np.sqrt(np.square(whitened / unit).sum())
    with np.errstate(all="ignore"):
        if objective.loss is squared and optimizer == GAUSS_NEWTON and starts.ndim == 1:
            found, independent = _fit_on_host(expr, data, unit, starts, limits, Stopping(max_iter, _TOLERANCE, y_norm))
        else:
            found, independent = _fit_compiled(expr, objective, unit, starts, limits, optimizer, max_iter)
        movable = (found.params > limits.lower) & (found.params < limits.upper)
        effect = np.abs(independent) * np.maximum(np.abs(found.params), np.abs(np.atleast_2d(starts)).max(axis=0))
        return found._replace(sse=found.sse * unit * unit), bool(np.any(movable & (effect < 1e-7 * y_norm)))
