"""One formula compiled for itself and fitted in float64, with bounds, fixed parameters and any loss."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from .._core.expression import Expr, custom_operators, trace, with_values
from .._fitting.first_order import GAUSS_NEWTON, descend
from .._fitting.gauss_newton import Stopping
from .._fitting.losses import Loss, excess, reweighted, squared
from .._fitting.nonlinear import minimise
from .._fitting.solution import Solution
from .._models.objective import Objective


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

    def reweight(values: jax.Array) -> Any:
        losses, weights, working = (jnp.where(real, part, 0) for part in reweighted(loss, y, y + values))
        return losses.sum(), weights, working

    y, real = whiten(rows.y), (rows.weights > 0 if rows.weights.ndim == 1 else True)
    if optimizer == GAUSS_NEWTON:
        stopping = Stopping(max_iter, 1e-22, jnp.linalg.norm(y))
        return minimise(residuals, start, stopping, limits, None if loss is squared else reweight)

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


def fit_directly(
    expr: Expr, objective: Objective, starts: np.ndarray, limits: Limits, optimizer: Any, max_iter: int
) -> tuple[Solution, bool]:
    """From one start, or the best of a row of each. Also says whether some parameter has lost its effect there."""
    data, count = objective.data, len(objective.data)
    correlated = np.ndim(objective.noise) == 2
    whitened = data.whiten(data.y / objective.scale)
    # Squares are summed at unit scale, where they cannot overflow.
    unit = (np.abs(whitened).max() or 1.0) if objective.loss is squared and isinstance(optimizer, str) else 1.0
    rows = _Rows(
        data.columns, data.y, objective.noise * unit if correlated else np.ones(count) / (objective.noise * unit)
    )
    if not correlated and not custom_operators(expr) and count < 4096:
        # A few sizes, so that a new number of rows seldom compiles.
        repeated = np.arange(next(size for size in (256, 1024, 4096) if size >= count)) % count
        rows = _Rows(data.columns[:, repeated], data.y[repeated], np.pad(rows.weights, (0, len(repeated) - count)))
    with jax.enable_x64(True):
        blank = with_values(expr, np.zeros(starts.shape[-1]))
        found, independent = jax.device_get(_fit_each(blank, objective.loss, optimizer, starts, rows, limits, max_iter))
    if starts.ndim == 2:
        best = np.argmin(found.sse)
        found, independent = Solution(*(field[best] for field in found)), independent[best]
    movable = (found.params > limits.lower) & (found.params < limits.upper)
    with np.errstate(all="ignore"):
        effect = np.abs(independent) * np.maximum(np.abs(found.params), np.abs(np.atleast_2d(starts)).max(axis=0))
        return found._replace(sse=found.sse * unit * unit), bool(
            np.any(movable & (effect < 1e-7 * np.linalg.norm(whitened / unit)))
        )
