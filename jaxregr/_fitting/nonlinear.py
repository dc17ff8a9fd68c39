"""Gauss–Newton on one function, with QR steps that do not square the condition number."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree

from .chunking import in_chunks
from .gauss_newton import Linearisation, Stopping, gauss_newton
from .linear import as_floats, back_substitute, triangle
from .solution import Solution

Residuals = Callable[[jax.Array], jax.Array]
Reweight = Callable[[jax.Array], tuple[jax.Array, jax.Array, jax.Array]]

_FADING = 0.5  # of a column's remembered size, at each step


class Factored(NamedTuple):
    loss: Any
    upper: Any  # R of [J r], with J's columns divided by `scale`
    scale: Any


class _System(NamedTuple):
    upper: Any
    scale: Any
    norms: Any  # the largest that each column has been, so that a parameter cannot run off as its effect fades


class _Seen(NamedTuple):
    loss: Any
    norms: Any
    independent: Any


def factor_by_jax(residuals: Residuals, reweight: Reweight | None, unrolled: bool, params: jax.Array) -> Factored:
    """`reweight` turns plain residuals into a loss, row weights and working residuals."""
    values, push = jax.linearize(residuals, params)
    jacobian = jax.vmap(push)(jnp.eye(len(params), dtype=params.dtype))
    loss = jnp.sum(values**2)
    if reweight is not None:
        loss, weights, values = reweight(values)
        jacobian *= weights[None]
    jacobian = jnp.where(jnp.isfinite(jacobian), jacobian, 0)
    scale = jnp.max(jnp.abs(jacobian), axis=1)
    scale = jnp.where(scale > 0, scale, 1)
    return Factored(loss, triangle(jnp.vstack([jacobian / scale[:, None], values]).T, unrolled), scale)


def minimise(
    factor: Callable[[Any], Factored],
    start: Any,
    stopping: Stopping,
    bounds: tuple[Any, Any] | None = None,
    unrolled: bool = False,
    damping: float = 0.1,  # less lets a first step leap over a pole, into another basin
) -> tuple[Solution, Any]:
    """In JAX or NumPy, as `start` is. Also returns how much of each Jacobian column was independent of the earlier
    ones, at the last step."""
    xp, n = start.__array_namespace__(), len(start)

    def inside(params: Any) -> Any:
        return params if bounds is None else xp.minimum(xp.maximum(params, bounds[0]), bounds[1])

    def linearise(params: Any, seen: _Seen) -> tuple[Linearisation, _Seen]:
        loss, upper, scale = factor(params)
        independent = upper.diagonal()[:n] * scale
        if bounds is not None:
            # A parameter that is pressed against its bound takes no part in the step.
            slope = (upper[:, :n] * upper[:, n:]).sum(axis=0)
            pressed = ((params <= bounds[0]) & (slope > 0)) | ((params >= bounds[1]) & (slope <= 0))
            upper = xp.where(xp.append(pressed, False)[None], 0, upper)
        norms = xp.maximum(xp.sqrt((upper[:, :n] ** 2).sum(axis=0)) * scale, _FADING * seen.norms)
        better = loss < seen.loss
        seen = _Seen(xp.where(better, loss, seen.loss), xp.where(better, norms, seen.norms), independent)
        return Linearisation(loss, loss, _System(upper, scale, norms)), seen

    def solve(system: _System, damping: Any) -> tuple[Any, Any]:
        norms = xp.minimum(system.norms / system.scale, 1e15)
        penalty = xp.sqrt(damping) * xp.where(norms > 1e-30, norms, 1)
        stacked = xp.concatenate([system.upper[:n], xp.eye(n, n + 1, dtype=start.dtype) * penalty[:, None]])
        damped = triangle(stacked, unrolled)
        step = back_substitute(damped[:n, :n], damped[:n, n], unrolled)
        return step / system.scale, (damped[:n, n] ** 2 + (penalty * step) ** 2).sum()

    blank = _System(xp.zeros((n + 1, n + 1), start.dtype), start, start)
    seen = _Seen(xp.asarray(xp.inf, start.dtype), xp.zeros_like(start), start)
    stopping = stopping._replace(max_damping=float(xp.finfo(start.dtype).eps) ** 0.5, roundings=16)
    solution, seen = gauss_newton(linearise, solve, inside(start), blank, seen, stopping, False, inside, damping)
    return solution, seen.independent


def solve_nonlinear(f: Callable[[Any, Any], Any], start: Any, X: Any, y: Any, max_iter: int = 200) -> Solution:
    """Minimise ‖y − f(params, X)‖² from `start`, any pytree, for use under `jit`, `vmap` and `grad`.

    It computes in its arguments' dtype. Derivatives of the solution come from the implicit function theorem.

    >>> x = jnp.linspace(0, 2, 9)
    >>> round(float(solve_nonlinear(lambda k, x: jnp.exp(-k * x), 1.0, x, jnp.exp(-3 * x)).params), 3)
    3.0
    """
    leaves, structure = jax.tree.flatten(start)
    y, *leaves = as_floats(y, *leaves)
    if not leaves:
        raise ValueError("start holds no parameters")
    return _solve_nonlinear(jax.tree_util.Partial(f), jax.tree.unflatten(structure, leaves), X, y, max_iter)


@jax.jit
def _solve_nonlinear(f: Any, start: Any, X: Any, y: jax.Array, max_iter: Any) -> Solution:
    flat, unflatten = ravel_pytree(start)
    # Squares are summed at unit scale, where they cannot overflow.
    unit = lax.stop_gradient(jnp.max(jnp.abs(y)))
    unit = jnp.where(unit > 0, unit, 1)

    def residuals(params: jax.Array) -> jax.Array:
        prediction = jnp.asarray(f(unflatten(params), X))
        if prediction.ndim and jnp.squeeze(prediction).shape != jnp.squeeze(y).shape:
            raise ValueError(f"f returns shape {prediction.shape}, but y has shape {y.shape}")
        return ((prediction.ravel() - y.ravel()) / unit).astype(flat.dtype)

    def search(_: Any, guess: jax.Array) -> tuple[jax.Array, jax.Array]:
        tolerance = float(jnp.finfo(flat.dtype).eps)
        stopping = Stopping(max_iter, tolerance, jnp.linalg.norm(y / unit))
        factor = partial(factor_by_jax, residuals, None, unrolled := len(flat) <= 6)
        found, _ = in_chunks(lambda: minimise(factor, guess, stopping, unrolled=unrolled))
        # As floats, since custom_root cannot give integer outputs a tangent.
        return found.params, jnp.stack([found.status, found.iterations]).astype(flat.dtype)

    slope = jax.grad(lambda params: jnp.sum(residuals(params) ** 2))
    params, report = lax.custom_root(slope, flat, search, partial(_solve_hessian, flat), has_aux=True)
    status, iterations = lax.stop_gradient(report).astype(jnp.int32)
    return Solution(unflatten(params), jnp.sum((residuals(params) * unit) ** 2), status, iterations)


def _solve_hessian(like: jax.Array, hessian_times: Callable[[jax.Array], jax.Array], vector: jax.Array) -> jax.Array:
    hessian = jax.vmap(hessian_times)(jnp.eye(len(like), dtype=like.dtype))
    diagonal = jnp.abs(jnp.diag(lax.stop_gradient(hessian)))
    scale = jnp.where(diagonal > 0, lax.rsqrt(diagonal), 1)
    # A parameter that has no effect stays where it is.
    balanced = hessian * jnp.outer(scale, scale) + jnp.diag(diagonal == 0).astype(like.dtype)
    return scale * jnp.linalg.solve(balanced, scale * vector)
