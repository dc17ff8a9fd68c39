"""Linear least squares in JAX: a QR factorisation of [A y], then a solve on the small triangle."""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular

from .chunking import in_chunks
from .host import powers_of_two, triangle_of_blocks
from .solution import Solution, Status

_UNROLLED_COLUMNS = 9


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision="highest")  # or recent GPUs use TF32


def column_sizes(matrix: jax.Array) -> jax.Array:
    return powers_of_two(jnp.max(jnp.abs(matrix), axis=0))


def triangle(matrix: Any, unrolled: bool) -> Any:
    """The square R of a QR factorisation."""
    if isinstance(matrix, np.ndarray):
        return triangle_of_blocks([matrix.T])
    rows, n = matrix.shape
    if not unrolled:
        return jnp.pad(jnp.linalg.qr(matrix, mode="r"), ((0, max(n - rows, 0)), (0, 0)))
    # Modified Gram–Schmidt gives as good an R, and under vmap it is plain array arithmetic.
    columns, entries = list(matrix.T), []
    for i in range(n):
        products = [jnp.sum(columns[i] * other) for other in columns[i:]]
        inverse = jnp.where(products[0] > 0, 1 / jnp.sqrt(products[0]), 0)
        entries.append(jnp.stack([jnp.zeros_like(inverse)] * i + [value * inverse for value in products]))
        for j in range(i + 1, n):
            columns[j] -= products[j - i] * inverse * inverse * columns[i]
    return jnp.stack(entries)


def back_substitute(upper: Any, right: Any, unrolled: bool) -> Any:
    if not unrolled:
        return (np.linalg.solve if isinstance(upper, np.ndarray) else solve_triangular)(upper, right)
    found: list[jax.Array] = []
    for i in reversed(range(len(upper))):
        found.insert(0, (right[i] - sum(upper[i, j] * value for j, value in enumerate(found, i + 1))) / upper[i, i])
    return jnp.stack(found)


def rank_cutoff(rows: int, n: int, dtype: Any) -> float:
    """What rounding leaves of a dependent column, when all columns have the same size."""
    return 2 * float(np.finfo(dtype).eps) * max(n, rows**0.5, 4)


def scaled_inverse(upper: Any, cutoff: Any) -> tuple[Any, Any, Any]:
    """The pseudo-inverse of a triangle whose columns have been scaled, its rank and its singular values."""
    xp = upper.__array_namespace__()
    inverse, _, rank, singular = xp.linalg.lstsq(upper, xp.eye(len(upper), dtype=upper.dtype), rcond=cutoff)
    return inverse, rank, singular


def least_norm(upper: jax.Array, inverse: jax.Array, rank: jax.Array, sizes: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`inverse` changed so that solutions are shortest before scaling, and which unknowns the data leave open."""
    null = jnp.linalg.svd(upper)[2].T
    # Rounding in the null vectors would be magnified by the scales, so it is cleared first.
    null = jnp.where(
        (jnp.arange(len(upper)) >= rank)[None] & (jnp.abs(null) > 1e3 * jnp.finfo(upper.dtype).eps), null, 0
    )
    unscaled = null / sizes[:, None]
    lengths = column_sizes(unscaled)[None]
    return inverse - product(
        null / lengths, jnp.linalg.lstsq(unscaled / lengths, inverse / sizes[:, None])[0]
    ), null.any(axis=1)


def as_floats(*arrays: Any) -> list[jax.Array]:
    converted = [jnp.asarray(array) for array in arrays]
    floats = [array.dtype for array in converted if jnp.issubdtype(array.dtype, jnp.floating)]
    dtype = max([*floats, jnp.dtype("float32")], key=lambda dtype: dtype.itemsize) if floats else jnp.result_type(float)
    return [array.astype(dtype) for array in converted]


def solve_linear(A: Any, y: Any) -> Solution:
    """Minimise ‖y − A·params‖², for use under `jit`, `vmap` and `grad`. It computes in its arguments' dtype.

    Dependent columns give the minimum-norm solution and `Status.RANK_DEFICIENT`.

    >>> solve_linear(jnp.array([[1.0, 0], [1, 1], [1, 2]]), jnp.array([1.0, 3, 5])).params.round(3).tolist()
    [1.0, 2.0]
    """
    A, y = as_floats(A, y)
    if A.ndim != 2 or y.shape not in ((len(A),), (len(A), 1)) or 0 in A.shape:
        raise ValueError(f"A must have shape (rows, columns) and y (rows,), not {A.shape} and {y.shape}")
    return _solve_linear(A, y.reshape(-1))


def _times(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    if len(vector) > _UNROLLED_COLUMNS:
        return jnp.sum(matrix * vector[None], axis=1)
    return reduce(jnp.add, (column * value for column, value in zip(matrix.T, vector, strict=True)))


def _factor_and_solve(A: jax.Array, y: jax.Array) -> tuple[jax.Array, ...]:
    """The sizes of [A y]'s columns; then, for the scaled problem, its solution, the inverse of R, and a status."""
    (rows, n), both = A.shape, jnp.column_stack([A, y])
    sizes, cutoff = column_sizes(both), rank_cutoff(rows, n, A.dtype)
    both *= 1 / sizes[None]
    full = triangle(both, unrolled=n < _UNROLLED_COLUMNS)
    upper, finite = full[:n, :n], jnp.isfinite(full).all()
    inverse = back_substitute(upper, jnp.eye(n, dtype=A.dtype), unrolled=n < _UNROLLED_COLUMNS)

    def repair(state: Any) -> Any:
        # Without a use of the state, XLA would move all this out of the loop, and always run it.
        needed = jnp.where(state[0], upper, 0)
        inverse, rank, _ = scaled_inverse(needed, cutoff)
        return False, least_norm(needed, inverse, rank, sizes[:n])[0], rank.astype(jnp.int32)

    # Under vmap a cond would run both branches, but this loop runs only if some problem needs it.
    doubtful = finite & ~(jnp.linalg.norm(upper) * jnp.linalg.norm(inverse) * cutoff < 1)
    _, inverse, rank = lax.while_loop(lambda state: state[0], repair, (doubtful, inverse, jnp.int32(n)))
    params = _times(inverse, full[:n, n])
    if rows > 1000:  # long sums gather rounding errors, which one step of refinement removes
        params -= _times(inverse, _times(inverse.T, _times(both[:, :n].T, _times(both[:, :n], params) - both[:, n])))
    status = jnp.where(rank < n, Status.RANK_DEFICIENT.value, Status.CONVERGED.value)
    return sizes, params, inverse, jnp.where(finite, status, Status.INVALID.value)


@jax.jit
def _solve_linear(A: jax.Array, y: jax.Array) -> Solution:
    (rows, n), plain = A.shape, lax.stop_gradient((A, y))
    sizes, params, inverse, status = in_chunks(lambda: _factor_and_solve(*plain))
    A, y = A * (1 / sizes[None, :n]), y * (1 / sizes[n])

    def gram_inverse(_: Any, vector: jax.Array) -> jax.Array:
        return _times(inverse, _times(inverse.T, vector))

    params = lax.custom_root(
        lambda params: _times(A.T, _times(A, params) - y),
        params,
        lambda _, solved: solved,
        lambda gram, vector: lax.custom_linear_solve(gram, vector, gram_inverse, symmetric=True),
    )
    if rows < n:
        # A wide matrix's null space turns as it changes. This term is zero, but has that derivative.
        fixed, weights = lax.stop_gradient(A), sizes[:n] ** 2
        multipliers = lax.stop_gradient(_times(fixed, gram_inverse(None, params / weights)))
        turn = weights * _times((A - fixed).T, multipliers)
        params += turn - gram_inverse(None, _times(fixed.T, _times(fixed, turn)))
    sse = jnp.sum(((_times(A, params) - y) * sizes[n]) ** 2)
    return Solution(params * sizes[n] / sizes[:n], sse, status, jnp.int32(1))
