"""The damped Gauss–Newton (Levenberg–Marquardt) loop, for any way to linearise and any way to solve a step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from .solution import RUNNING, Solution, Status


class Linearisation(NamedTuple):
    loss: jax.Array
    # The loss once the linear parameters are solved for. Judging steps by it is variable projection.
    merit: jax.Array
    system: Any  # whatever the step solver needs


# (params, scratch) -> (linearisation, scratch)
Linearise = Callable[[jax.Array, Any], tuple[Linearisation, Any]]
# (system, damping) -> (step to subtract, the fall in loss that it predicts)
Solve = Callable[[Any, jax.Array], tuple[jax.Array, jax.Array]]

_FROZEN = 1e18  # damping under which only the linear parameters, which are never damped, still move
_MAX_BLIND_STEPS = 30


class Stopping(NamedTuple):
    max_iter: Any
    tolerance: Any  # on the predicted fall in loss, relative to the loss
    y_norm: Any  # sets the rounding error of the residuals


class _State(NamedTuple):
    params: jax.Array
    point: Linearisation
    trial: jax.Array
    predicted: jax.Array  # the fall in merit that `trial` promises
    promise: jax.Array  # what the first step from `params` promised
    frozen: jax.Array  # only the linear parameters moved to `trial`
    damping: jax.Array
    growth: jax.Array
    blind_steps: jax.Array
    iteration: jax.Array
    status: jax.Array
    scratch: Any


def gauss_newton(
    linearise: Linearise,
    solve: Solve,
    start: jax.Array,
    blank_system: Any,
    scratch: Any,
    stopping: Stopping,
    linear_unset: Any = False,
    project: Callable[[jax.Array], jax.Array] = lambda params: params,
    damping: float = 1e-2,
) -> tuple[Solution, Any]:
    """Minimise from `start`, linearising once an iteration. Returns the scratch space too, for the next fit."""
    eps = jnp.finfo(start.dtype).eps
    rounding = eps * stopping.y_norm

    def iterate(state: _State) -> _State:
        new, scratch = linearise(state.trial, state.scratch)
        old, first = state.point, state.iteration == 0
        noise = 16 * eps * old.loss + rounding * jnp.sqrt(jnp.abs(old.loss))
        # Near the minimum the loss cannot show a step's gain, but the gradient is still accurate.
        blind = ~first & (state.predicted < noise) & (state.damping < 1)
        exempt = first | state.frozen
        better = jnp.where(exempt, new.loss < old.loss + noise, new.merit < old.merit + jnp.where(blind, noise, 0))
        better = (better | first) & jnp.isfinite(new.loss)
        gain = jnp.where(blind, 1, (old.merit - new.merit) / state.predicted)
        factor = jnp.where(better, jnp.maximum(0.1, 1 - (2 * jnp.minimum(gain, 1) - 1) ** 3), state.growth)
        damping = jnp.where(exempt, state.damping, jnp.maximum(state.damping * factor, eps**2))
        params, point = jax.tree.map(lambda a, b: jnp.where(better, a, b), (state.trial, new), (state.params, old))

        # A step in the linear parameters alone makes the other derivatives meaningful at the start,
        # and brings the loss down to the merit at the end.
        slack = jnp.where(first, 0.1, jnp.where(state.iteration + 1 == stopping.max_iter, 1e-3, jnp.inf))
        frozen = (point.loss - point.merit > slack * point.loss) | (first & linear_unset)
        step, fall = solve(point.system, jnp.where(frozen, _FROZEN, damping))
        promise = jnp.where(better, fall, state.promise)
        negligible = stopping.tolerance * jnp.abs(point.loss) + rounding**2
        blind_steps = state.blind_steps + (blind & ~exempt)
        settled = ~frozen & (fall <= negligible) & (~better | (damping < 1) | (fall == 0))
        settled |= (blind_steps > _MAX_BLIND_STEPS) | (damping > 1 / eps)
        stalled = ~better & ~(promise <= 1e3 * (negligible + noise) + 1e-6 * point.loss)
        status = jnp.where(state.iteration >= stopping.max_iter, Status.MAX_ITER.value, RUNNING)
        status = jnp.where(settled, jnp.where(stalled, Status.STALLED.value, Status.CONVERGED.value), status)
        status = jnp.where(first & ~better, Status.INVALID.value, status)
        return _State(
            params=params,
            point=point,
            trial=project(params - step),
            predicted=fall - (point.loss - point.merit),
            promise=promise,
            frozen=frozen,
            damping=damping,
            growth=jnp.where(better, 3, 2 * state.growth),
            blind_steps=blind_steps,
            iteration=state.iteration + 1,
            status=status.astype(jnp.int32),
            scratch=scratch,
        )

    def number(value: float) -> jax.Array:
        return jnp.asarray(value, start.dtype)

    inf, zero = number(jnp.inf), jnp.int32(0)
    unseen = Linearisation(inf, inf, blank_system)
    state = _State(
        start,
        unseen,
        start,
        inf,
        inf,
        jnp.bool(False),
        number(damping),
        number(3),
        zero,
        zero,
        jnp.int32(RUNNING),
        scratch,
    )
    state = lax.while_loop(lambda state: state.status == RUNNING, iterate, state)
    return Solution(state.params, state.point.loss, state.status, state.iteration - 1), state.scratch
