"""The damped Gauss–Newton (Levenberg–Marquardt) loop, for any way to linearise and any way to solve a step."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._core.arrays import Array, PyTree
from .solution import RUNNING, Solution, Status


class Linearisation(NamedTuple):
    loss: Array
    # The loss once the linear parameters are solved for. Judging steps by it is variable projection.
    merit: Array
    system: PyTree  # whatever the step solver needs


# (params, scratch) -> (linearisation, scratch)
Linearise = Callable[[Array, PyTree], tuple[Linearisation, PyTree]]
# (system, damping) -> (step to subtract, the fall in loss that it predicts)
Solve = Callable[[PyTree, Array], tuple[Array, Array]]

_FROZEN = 1e18  # damping under which only the linear parameters, which are never damped, still move
_MAX_BLIND_STEPS = 30


class Stopping(NamedTuple):
    max_iter: Array
    tolerance: Array  # on the predicted fall in loss, relative to the loss
    y_norm: Array  # sets the rounding error of the residuals
    # Damping hides the fall along a narrow valley, so a small fall ends the fit only under less damping than this.
    max_damping: float = 1.0
    roundings: float = 1.0  # that a prediction may be off by
    is_close: Callable[[Array, PyTree], Array] | None = None  # a caller's own test, of the parameters and their system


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
    scratch: PyTree


def gauss_newton(
    linearise: Linearise,
    solve: Solve,
    start: Array,
    blank_system: PyTree,
    scratch: PyTree,
    stopping: Stopping,
    linear_unset: Array = False,
    project: Callable[[Array], Array] = lambda params: params,
    damping: float = 1e-2,
) -> tuple[Solution, PyTree]:
    """Minimise from `start`, linearising once an iteration. Returns the scratch space too, for the next fit.

    It is traced if `start` is a JAX array, and runs at once if it is a NumPy array. There, separate problems may
    lie along the last axis of every array.
    """
    xp = start.__array_namespace__()
    eps = xp.finfo(start.dtype).eps
    rounding = eps * stopping.y_norm

    def iterate(state: _State) -> _State:
        new, scratch = linearise(state.trial, state.scratch)
        old, first = state.point, state.iteration == 0
        noise = 16 * eps * old.loss + stopping.roundings * rounding * xp.sqrt(abs(old.loss))
        # Near the minimum the loss cannot show a step's gain, but the gradient is still accurate.
        blind = ~first & (state.predicted < noise) & (state.damping < 1)
        exempt = first | state.frozen
        better = xp.where(exempt, new.loss < old.loss + noise, new.merit < old.merit + xp.where(blind, noise, 0))
        better = (better | first) & xp.isfinite(new.loss)
        gain = xp.where(blind, 1, (old.merit - new.merit) / state.predicted)
        factor = xp.where(better, xp.maximum(0.1, 1 - (2 * xp.minimum(gain, 1) - 1) ** 3), state.growth)
        damping = xp.where(exempt, state.damping, xp.maximum(state.damping * factor, eps**2))
        params, point = jax.tree.map(lambda a, b: xp.where(better, a, b), (state.trial, new), (state.params, old))

        # A step in the linear parameters alone makes the other derivatives meaningful at the start,
        # and brings the loss down to the merit at the end.
        slack = xp.where(first, 0.1, xp.where(state.iteration + 1 == stopping.max_iter, 1e-3, xp.inf))
        frozen = (point.loss - point.merit > slack * abs(point.loss)) | (first & linear_unset)
        step, fall = solve(point.system, xp.where(frozen, _FROZEN, damping))
        promise = xp.where(better, fall, state.promise)
        negligible = stopping.tolerance * abs(point.loss) + rounding**2
        blind_steps = state.blind_steps + (blind & ~exempt)
        settled = ~frozen & (fall <= negligible) & (~better | (damping < stopping.max_damping) | (fall == 0))
        settled |= (blind_steps > _MAX_BLIND_STEPS) | (damping > 1 / eps)
        stalled = ~better & ~(promise <= 1e3 * (negligible + noise) + 1e-6 * point.loss)
        status = xp.where(state.iteration >= stopping.max_iter, Status.MAX_ITER.value, RUNNING)
        status = xp.where(settled, xp.where(stalled, Status.STALLED.value, Status.CONVERGED.value), status)
        if stopping.is_close:
            status = xp.where(stopping.is_close(params, point.system), Status.CONVERGED.value, status)
        status = xp.where(first & ~better, Status.INVALID.value, status)
        return _State(
            params=params,
            point=point,
            trial=project(params - step),
            predicted=fall - (point.loss - point.merit),
            promise=promise,
            frozen=frozen,
            damping=damping,
            growth=xp.where(better, 3, 2 * state.growth),
            blind_steps=blind_steps,
            iteration=state.iteration + 1,
            status=status.astype(xp.int32),
            scratch=scratch,
        )

    def number(value: float) -> jax.Array:
        return xp.asarray(value, start.dtype)

    inf, zero = number(xp.inf), xp.int32(0)
    unseen = Linearisation(inf, inf, blank_system)
    state = _State(
        start,
        unseen,
        start,
        inf,
        inf,
        xp.bool(False),
        number(damping),
        number(3),
        zero,
        zero,
        xp.int32(RUNNING),
        scratch,
    )
    if xp is jnp:
        state = lax.while_loop(lambda state: state.status == RUNNING, iterate, state)
    else:
        while (running := state.status == RUNNING).any():
            new = iterate(state)
            state = new if running.all() else jax.tree.map(partial(np.where, running), new, state)
    return Solution(state.params, state.point.loss, state.status, state.iteration - 1), state.scratch
