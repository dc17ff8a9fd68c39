"""`solve_nonlinear`: one function's least-squares fit, as a pure JAX function."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree

from .._core.arrays import Array, PyTree, as_floats, usual_promotion
from .._core.slopes import finite_slopes
from .._core.staging import Staged, identity_of, remembered, stage
from .chunking import in_chunks
from .gauss_newton import Stopping
from .implicit import Curve, Question, misfits, solution_of, unit_of
from .nonlinear import Factored, factor_by_jax, minimise
from .solution import Solution, Status


@usual_promotion
def solve_nonlinear(
    f: Callable[[PyTree, PyTree], Array],
    start: PyTree,
    X: PyTree,
    y: Array,
    max_iter: int = 200,
    *,
    weights: Array | None = None,
    bounds: PyTree | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Solution:
    """Minimise Σ weights·(y − f(params, X))², for use under `jit`, `vmap` and `grad`.

    It computes in its arguments' dtype. Derivatives of the solution come from the implicit function theorem.

    Args:
        f: A JAX function `f(params, X)`.
        start: The first `params`: any pytree.
        X: Whatever `f` takes.
        y: The target.
        max_iter: The most iterations.
        weights: A zero leaves its row out, whatever it holds.
        bounds: (lower, upper), each None, a number or a pytree like `start`. For a dict of parameters it may be
            {name: (lower, upper)}.
        rtol: With `atol`, ends the fit once no parameter has further to go than atol + rtol·|value|.
        atol: With neither, the fit goes on to the dtype's precision.

    >>> x = jnp.linspace(0, 2, 9)
    >>> round(float(solve_nonlinear(lambda k, x: jnp.exp(-k * x), 1.0, x, jnp.exp(-3 * x)).params), 3)
    3.0
    """
    leaves, structure = jax.tree.flatten(start)
    y, *leaves = as_floats(y, *leaves)
    if not leaves:
        raise ValueError("start holds no parameters")
    start = jax.tree.unflatten(structure, leaves)
    if weights is not None:
        (weights,) = as_floats(weights)
        if weights.size != 1 and _extent(weights) != _extent(y) and weights.shape != y.shape[:1] + (1,) * (y.ndim - 1):
            raise ValueError(f"weights has shape {weights.shape}, but y has shape {y.shape}")
    staged, captured = stage(f, start, X)
    rules = identity_of(lambda start: f(start, X), start) if staged.uses("custom_") else None
    tolerances = None if rtol is None and atol is None else tuple(0.0 if tol is None else tol for tol in (rtol, atol))
    solve = remembered((staged, rules), partial(_solve, staged))
    return solve(captured, start, X, y, weights, _limits(bounds, start), max_iter, tolerances)


def _extent(array: jax.Array) -> list[int]:
    return [length for length in array.shape if length != 1]


def _limits(bounds: PyTree | None, start: PyTree) -> tuple[PyTree, ...] | None:
    if isinstance(bounds, Mapping) and isinstance(start, Mapping):
        if unknown := [name for name in bounds if name not in start]:
            raise ValueError(f"bounds names {unknown[0]!r}, but the parameters are {', '.join(map(str, start))}")
        bounds = [{name: bounds.get(name, (None, None))[end] for name in start} for end in (0, 1)]
    if bounds is not None and not (isinstance(bounds, list | tuple) and len(bounds) == 2):
        raise ValueError("bounds must be (lower, upper), or {name: (lower, upper)} for a dict of parameters")
    return None if bounds is None else tuple(bounds)


def _flat_limit(limit: PyTree, start: PyTree, default: float) -> jax.Array:
    def is_leaf(node: PyTree) -> bool:
        return node is None or (isinstance(start, jax.Array) and isinstance(node, list | tuple))

    def spread(value: Array, part: PyTree) -> PyTree:
        value = [default if entry is None else entry for entry in value] if isinstance(value, list | tuple) else value
        value = jnp.asarray(default if value is None else value)
        return jax.tree.map(lambda leaf: jnp.broadcast_to(value.astype(leaf.dtype), leaf.shape), part)

    try:
        return ravel_pytree(jax.tree.map(spread, limit, start, is_leaf=is_leaf))[0]
    except ValueError as error:
        raise ValueError(f"each of the bounds must be None, a number or shaped like start: {error}") from None


def _solve(
    staged: Staged,
    captured: list[Array],
    start: PyTree,
    X: PyTree,
    y: jax.Array,
    weights: jax.Array | None,
    bounds: tuple[PyTree, PyTree] | None,
    max_iter: jax.Array,
    tolerances: tuple[jax.Array, jax.Array] | None,
) -> Solution:
    (flat, unflatten), (inputs, layout), shape = ravel_pytree(start), jax.tree.flatten((captured, X)), y.shape

    def predict(params: jax.Array, *inputs: Array) -> jax.Array:
        captured, X = jax.tree.unflatten(layout, inputs)
        (prediction,) = as_floats(staged(captured, unflatten(params), X))
        if prediction.ndim and _extent(prediction) != [length for length in shape if length != 1]:
            raise ValueError(f"f returns shape {prediction.shape}, but y has shape {shape}")
        return jnp.broadcast_to(prediction.ravel(), (math.prod(shape),)).astype(params.dtype)

    weights = jnp.ones(()) if weights is None else weights.reshape(shape) if weights.size == y.size else weights
    lower, upper = map(_flat_limit, bounds or (None, None), (start, start), (-jnp.inf, jnp.inf), strict=True)
    question = Question(flat, lower, upper, y.ravel(), jnp.broadcast_to(weights, shape).ravel().astype(y.dtype), inputs)
    curve, fixed = Curve(predict, staged.uses("custom_vjp")), lax.stop_gradient((question, tolerances))
    found = in_chunks(lambda: _minimum(curve, *fixed, bounds is not None, max_iter))
    params, sse = solution_of(curve, found.params, question)
    return found._replace(params=unflatten(params), sse=sse)


def _minimum(
    curve: Curve, question: Question, tolerances: tuple[jax.Array, jax.Array] | None, bounded: bool, max_iter: jax.Array
) -> Solution:
    factors, unrolled = jnp.sqrt(question.weights) / unit_of(question), len(question.start) <= 6

    def residuals(params: jax.Array) -> jax.Array:
        return misfits(curve.predict(params, *question.inputs), question) * factors

    def factor(params: jax.Array) -> Factored:
        values, jacobian = finite_slopes(residuals, params, curve.backward)
        return factor_by_jax(jnp.sum(values**2), values, jacobian, unrolled)

    def close_enough(params: jax.Array, step: jax.Array) -> jax.Array:
        rtol, atol = tolerances or (0, 0)
        return jnp.all(jnp.abs(step) <= atol + rtol * jnp.abs(params))

    y_norm = jnp.linalg.norm(jnp.where(factors == 0, 0, question.y * factors))
    stopping = Stopping(max_iter, float(jnp.finfo(y_norm.dtype).eps), y_norm)
    limits = (question.lower, question.upper) if bounded else None
    test = close_enough if tolerances else None
    found, _, idle = minimise(factor, question.start, stopping, limits, unrolled, close_enough=test)
    # A parameter with no effect may be at a saddle or on a plateau, which is no minimum unless the fit is exact.
    vague = idle.any() & (found.status == Status.CONVERGED) & (found.sse > (stopping.tolerance * y_norm) ** 2)
    status = jnp.where(vague, Status.RANK_DEFICIENT.value, found.status)
    return found._replace(status=jnp.where((question.lower <= question.upper).all(), status, Status.INVALID.value))
