"""Adam, or any optax transformation, on the gradients that the Gauss–Newton linearisation gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from .solution import RUNNING, Solution, Status

type Optimizer = Any  # a name, or an optax transformation
GAUSS_NEWTON, ADAM = "gauss-newton", "adam"
FIRST_ORDER_ITERATIONS = 1000
_PATIENCE = 200


def resolve_optimizers(optimizer: Optimizer) -> tuple[Optimizer, ...]:
    """The optimisers to run, one after the other."""
    stages = tuple(optimizer) if type(optimizer) in (list, tuple) else (optimizer,)
    for stage in stages or (optimizer,):
        if not (stage in (GAUSS_NEWTON, ADAM) if isinstance(stage, str) else hasattr(stage, "update")):
            raise ValueError(
                f"optimizer must be 'gauss-newton', 'adam', an optax transformation or a list of these, not {stage!r}"
            )
    return stages


class _State(NamedTuple):
    params: jax.Array
    inner: Any
    best: Solution
    last_gain: jax.Array
    scratch: Any


def descend(
    loss_and_gradient: Callable[[jax.Array, Any], tuple[jax.Array, jax.Array, Any]],
    optimizer: Optimizer,
    start: jax.Array,
    scratch: Any,
    max_iter: Any,
    tolerance: Any,
    project: Callable[[jax.Array], jax.Array] = lambda params: params,
) -> tuple[Solution, Any]:
    """The best point visited. The built-in Adam steps in proportion to each start, so that units do not matter."""
    import optax  # slow to import

    built_in = isinstance(optimizer, str)
    transformation = optax.scale_by_adam(b2=0.99, eps=1e-30) if built_in else optimizer
    size = jnp.where(start == 0, 1, jnp.abs(start))

    def iterate(state: _State) -> _State:
        loss, gradient, scratch = loss_and_gradient(state.params, state.scratch)
        best, step = state.best, state.best.iterations
        valid = jnp.isfinite(loss)
        updates, inner = transformation.update(jnp.where(valid, gradient, 0), state.inner, state.params)
        if built_in:
            remaining = 1 - step.astype(start.dtype) / jnp.maximum(max_iter, 1).astype(start.dtype)
            updates = -0.05 * remaining**2 * jnp.maximum(size, jnp.abs(state.params)) * updates
        better = valid & (loss < best.sse)
        last_gain = jnp.where(valid & (loss + tolerance * jnp.abs(loss) < best.sse), step, state.last_gain)
        status = jnp.where(step >= max_iter, Status.MAX_ITER.value, RUNNING)
        # A high rate can hover far from the minimum, so a lack of progress alone is not convergence.
        still = (step - last_gain > _PATIENCE) & (loss - best.sse <= tolerance * jnp.abs(loss))
        status = jnp.where(still, Status.CONVERGED.value, status)
        status = jnp.where((step == 0) & ~valid, Status.INVALID.value, status)
        params = jnp.where(better, state.params, best.params)
        best = Solution(params, jnp.where(better, loss, best.sse), status.astype(jnp.int32), step + 1)
        moved = jnp.where(valid, state.params + updates, (state.params + params) / 2)
        return _State(project(moved).astype(start.dtype), inner, best, last_gain, scratch)

    unseen = Solution(start, jnp.asarray(jnp.inf, start.dtype), jnp.int32(RUNNING), jnp.int32(0))
    state = _State(start, transformation.init(start), unseen, jnp.int32(0), scratch)
    state = lax.while_loop(lambda state: state.best.status == RUNNING, iterate, state)
    return state.best._replace(iterations=state.best.iterations - 1), state.scratch
