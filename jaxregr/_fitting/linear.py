"""Linear least squares in JAX: a QR factorisation of [A y], then a solve on the small triangle."""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular

from .._core.arrays import Array, as_floats, product, usual_promotion
from .chunking import in_chunks
from .host import powers_of_two, triangle_of_blocks
from .pseudo_inverse import pseudo_inverse, rank_cutoff
from .solution import Solution, Status

_UNROLLED_COLUMNS = 9


class Solved(NamedTuple):
    """For scaled columns. The derivatives of the first three follow from those three, and so to any order."""

    params: jax.Array  # (columns, right-hand sides)
    gram_inverse: jax.Array
    null: jax.Array
    metric: jax.Array
    status: jax.Array  # as a float, since it is given a tangent


def column_sizes(matrix: jax.Array) -> jax.Array:
    return powers_of_two(jnp.max(jnp.abs(lax.stop_gradient(matrix)), axis=0))


def triangle(matrix: Array, unrolled: bool, height: int | None = None) -> Array:
    """The square R of a QR factorisation, or in JAX its first `height` rows."""
    if isinstance(matrix, np.ndarray):
        return triangle_of_blocks([matrix.T])
    rows, n = matrix.shape
    height = height or n
    if not unrolled:
        if n > 2 * height:  # many right-hand sides need not be factored against each other
            q, upper = jnp.linalg.qr(matrix[:, :height])
            upper = jnp.hstack([upper, product(q.T, matrix[:, height:])])
        else:
            upper = jnp.linalg.qr(matrix, mode="r")[:height]
        return jnp.pad(upper, ((0, height - len(upper)), (0, 0)))
    # Modified Gram–Schmidt gives as good an R, and under vmap it is plain array arithmetic.
    columns, entries = list(matrix.T), []
    for i in range(height):
        products = [jnp.sum(columns[i] * other) for other in columns[i:]]
        inverse = jnp.where(products[0] > 0, 1 / jnp.sqrt(products[0]), 0)
        entries.append(jnp.stack([jnp.zeros_like(inverse)] * i + [value * inverse for value in products]))
        for j in range(i + 1, n):
            columns[j] -= products[j - i] * inverse * inverse * columns[i]
    return jnp.stack(entries)


def back_substitute(upper: Array, right: Array, unrolled: bool) -> Array:
    if not unrolled:
        return (np.linalg.solve if isinstance(upper, np.ndarray) else solve_triangular)(upper, right)
    found: list[jax.Array] = []
    for i in reversed(range(len(upper))):
        found.insert(0, (right[i] - sum(upper[i, j] * value for j, value in enumerate(found, i + 1))) / upper[i, i])
    return jnp.stack(found)


@usual_promotion
def solve_linear(A: Array, y: Array) -> Solution:
    """Minimise ‖y − A·params‖², for use under `jit`, `vmap` and `grad`. It computes in its arguments' dtype.

    `A` has a column for each parameter. A `y` of shape (rows, k), with k above one, gives `params` of shape
    (columns, k) and k values of `sse`. Dependent columns give `Status.RANK_DEFICIENT`, and the solution of least norm
    where rounding allows that.

    >>> solve_linear(jnp.array([[1.0, 0], [1, 1], [1, 2]]), jnp.array([1.0, 3, 5])).params.round(3).tolist()
    [1.0, 2.0]
    """
    A, y = as_floats(A, y)
    if A.ndim != 2 or y.ndim not in (1, 2) or len(y) != len(A) or 0 in A.shape + y.shape:
        raise ValueError(f"A must have shape (rows, columns) and y (rows,) or (rows, k), not {A.shape} and {y.shape}")
    return _solve_linear(A, y)


@jax.jit
def _solve_linear(A: jax.Array, y: jax.Array) -> Solution:
    y = y.reshape(len(A), -1)
    sizes, units = column_sizes(A), column_sizes(y)
    A, y = A * (1 / sizes), y * (1 / units)
    solved = solve_scaled(A, y, sizes)
    params, sse = solved.params * units / sizes[:, None], jnp.sum(((_times(A, solved.params) - y) * units) ** 2, axis=0)
    params, sse = (params[:, 0], sse[0]) if len(units) == 1 else (params, sse)
    return Solution(params, sse, solved.status.astype(jnp.int32), jnp.int32(1))


def _times(left: jax.Array, right: jax.Array) -> jax.Array:
    """Under vmap, small products are faster as plain arithmetic."""
    if len(right) <= _UNROLLED_COLUMNS:
        return reduce(jnp.add, (column[:, None] * row for column, row in zip(left.T, right, strict=True)))
    return jnp.sum(left * right.T, axis=1, keepdims=True) if right.shape[1] == 1 else product(left, right)


@jax.custom_jvp
def solve_scaled(A: jax.Array, y: jax.Array, sizes: jax.Array) -> Solved:
    """The columns of A have been divided by `sizes`."""
    return in_chunks(lambda: _factor_and_solve(A, y, sizes))


@solve_scaled.defjvp
@usual_promotion
def _tangents(primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]) -> tuple[Solved, Solved]:
    """Golub and Pereyra's derivative of the pseudo-inverse at constant rank."""
    (A, y, _), (dA, dy, _) = primals, tangents
    params, inverse, null, metric, status = solved = solve_scaled(*primals)
    change = _times(A.T, dA)
    gradient = _times(A.T, dy) - _times(change, params) + _times(dA.T, y - _times(A, params))
    # The null space turns as A changes.
    turn = _times(_times(null * metric**2, change.T), inverse / metric**2)
    half = _times(turn - _times(inverse, change), inverse)
    d_params = _times(inverse, gradient) + _times(turn, params)
    d_null = -turn - _times(inverse, _times(change, null))
    return solved, Solved(d_params, half + half.T, d_null, jnp.zeros_like(metric), jnp.zeros_like(status))


def _factor_and_solve(A: jax.Array, y: jax.Array, sizes: jax.Array) -> Solved:
    (rows, n), cutoff = A.shape, rank_cutoff(len(A), len(sizes), A.dtype)
    unrolled = n + y.shape[1] <= _UNROLLED_COLUMNS
    full = triangle(jnp.column_stack([A, y]), unrolled, n)
    upper, right, eps = full[:, :n], full[:, n:], jnp.finfo(A.dtype).eps
    both = back_substitute(upper, jnp.hstack([jnp.eye(n, dtype=A.dtype), right]), unrolled)
    inverse, plain = both[:, :n], both[:, n:]

    def misfit(params: jax.Array) -> jax.Array:
        return jnp.linalg.norm(_times(A, params) - y, axis=0)

    def repair(state: tuple[Array, ...]) -> tuple[Array, ...]:
        # Without a use of the state, XLA would move all this out of the loop, and always run it.
        found = pseudo_inverse(jnp.where(state[0], upper, 0), sizes, cutoff)
        params = _times(found.inverse, right)
        for _ in range(2):  # an explicit inverse leaves a residual of the rounding times the condition number
            params -= _times(found.inverse, _times(upper, params) - right)
        # A smooth y may need directions that are too faint to count in the rank.
        rounding = 2 * eps * jnp.linalg.norm(_times(jnp.abs(A), jnp.abs(state[1])), axis=0)
        params = jnp.where(misfit(state[1]) + rounding < misfit(params) / 2, state[1], params)
        return False, params, found.inverse, found.null, found.metric, found.rank.astype(jnp.int32)

    # Under vmap a cond would run both branches, but this loop runs only if some problem needs it.
    doubtful = jnp.isfinite(upper).all() & ~(jnp.linalg.norm(upper) * jnp.linalg.norm(inverse) * cutoff < 1)
    sound = doubtful, plain, inverse, jnp.zeros_like(upper), jnp.ones_like(sizes), jnp.int32(n)
    _, params, inverse, null, metric, rank = lax.while_loop(lambda state: state[0], repair, sound)
    if rows > 1000:  # long sums gather rounding errors, which one step of refinement removes
        refined = params - _times(inverse, _times(inverse.T, _times(A.T, _times(A, params) - y)))
        params = jnp.where(misfit(refined) <= misfit(params) * (1 + cutoff), refined, params)
    status = jnp.where(rank < n, Status.RANK_DEFICIENT.value, Status.CONVERGED.value)
    status = jnp.where(jnp.isfinite(full).all(), status, Status.INVALID.value)
    return Solved(params, _times(inverse, inverse.T), null, metric, status.astype(A.dtype))
