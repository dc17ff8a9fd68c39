"""Gauss–Newton on one function, with QR steps that do not square the condition number."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from .._core.arrays import Array
from .gauss_newton import Linearisation, Stopping, gauss_newton
from .linear import back_substitute, triangle
from .solution import Solution

_FADING = 0.5  # of a column's remembered size, at each step


class Factored(NamedTuple):
    loss: Array
    upper: Array  # R of [J r], with J's columns divided by `scale`
    scale: Array


class Outcome(NamedTuple):
    solution: Solution
    independent: Array  # how much of each Jacobian column was independent of the earlier ones, at the last step
    idle: Array  # whether each column was zero there


class _System(NamedTuple):
    upper: Array
    scale: Array
    norms: Array  # the largest that each column has been, so that a parameter cannot run off as its effect fades


class _Seen(NamedTuple):
    loss: Array
    norms: Array
    independent: Array
    idle: Array


def factor_by_jax(loss: jax.Array, residuals: jax.Array, jacobian: jax.Array, unrolled: bool) -> Factored:
    jacobian = jnp.where(jnp.isfinite(jacobian), jacobian, 0)
    scale = jnp.max(jnp.abs(jacobian), axis=1)
    scale = jnp.where(scale > 0, scale, 1)
    return Factored(loss, triangle(jnp.vstack([jacobian / scale[:, None], residuals]).T, unrolled), scale)


def minimise(
    factor: Callable[[Array], Factored],
    start: Array,
    stopping: Stopping,
    bounds: tuple[Array, Array] | None = None,
    unrolled: bool = False,
    damping: float = 0.1,  # less lets a first step leap over a pole, into another basin
    close_enough: Callable[[Array, Array], Array] | None = None,
) -> Outcome:
    """In JAX or NumPy, as `start` is. `close_enough(params, undamped step)` may end it sooner."""
    xp, n = start.__array_namespace__(), len(start)

    def inside(params: Array) -> Array:
        return params if bounds is None else xp.minimum(xp.maximum(params, bounds[0]), bounds[1])

    def linearise(params: Array, seen: _Seen) -> tuple[Linearisation, _Seen]:
        loss, upper, scale = factor(params)
        independent, idle = upper.diagonal()[:n] * scale, ~upper[:, :n].any(axis=0)
        if bounds is not None:
            # A parameter that is pressed against its bound takes no part in the step.
            slope = (upper[:, :n] * upper[:, n:]).sum(axis=0)
            pressed = ((params <= bounds[0]) & (slope > 0)) | ((params >= bounds[1]) & (slope <= 0))
            upper = xp.where(xp.append(pressed, False)[None], 0, upper)
        norms = xp.maximum(xp.sqrt((upper[:, :n] ** 2).sum(axis=0)) * scale, _FADING * seen.norms)
        better = loss < seen.loss
        seen = _Seen(xp.where(better, loss, seen.loss), xp.where(better, norms, seen.norms), independent, idle)
        return Linearisation(loss, loss, _System(upper, scale, norms)), seen

    def solve(system: _System, damping: Array) -> tuple[Array, Array]:
        norms = xp.minimum(system.norms / system.scale, 1e15)
        penalty = xp.sqrt(damping) * xp.where(norms > 1e-30, norms, 1)
        stacked = xp.concatenate([system.upper[:n], xp.eye(n, n + 1, dtype=start.dtype) * penalty[:, None]])
        damped = triangle(stacked, unrolled)
        step = back_substitute(damped[:n, :n], damped[:n, n], unrolled)
        return step / system.scale, (damped[:n, n] ** 2 + (penalty * step) ** 2).sum()

    blank = _System(xp.zeros((n + 1, n + 1), start.dtype), start, start)
    seen = _Seen(xp.asarray(xp.inf, start.dtype), xp.zeros_like(start), start, start != start)
    eps = xp.finfo(start.dtype).eps
    stopping = stopping._replace(max_damping=float(eps) ** 0.5, roundings=16)
    if close_enough:
        stopping = stopping._replace(is_close=lambda params, system: close_enough(params, solve(system, eps**2)[0]))
    solution, seen = gauss_newton(linearise, solve, inside(start), blank, seen, stopping, False, inside, damping)
    return Outcome(solution, seen.independent, seen.idle)
