"""Jacobians of JAX functions, in whichever mode they allow, as (parameters, values)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

Function = Callable[[jax.Array], jax.Array]


def raw_slopes(function: Function, params: jax.Array, backward: bool = False) -> tuple[jax.Array, jax.Array]:
    """The values too. `backward` is for vectors only."""
    if backward:
        values, pullback = jax.vjp(function, params)
        rows = jnp.arange(len(values))
        return values, lax.map(lambda row: pullback((rows == row).astype(values.dtype))[0], rows, batch_size=256).T
    identity = jnp.eye(len(params), dtype=params.dtype)
    return jax.vmap(lambda change: jax.jvp(function, (params,), (change,)), out_axes=(None, 0))(identity)


def mended(function: Function, params: jax.Array, slopes: jax.Array) -> jax.Array:
    """With differences in place of the slopes that are not finite.

    A finite value can have an undefined slope, as sqrt(w*x) has at x = 0, and the chain rule spreads that to the
    row's other slopes. Taking them all as zero would move the minimum.
    """
    size = jnp.abs(lax.stop_gradient(params))
    steps = jnp.diag(jnp.where(size > 0, size, 1) * jnp.finfo(params.dtype).eps ** (1 / 3))
    values = jax.vmap(function)(params[None] + jnp.vstack([jnp.zeros_like(params), steps, -steps]))
    ahead, behind = jnp.split(values[1:] - values[0], 2)
    sides = jnp.isfinite(ahead).astype(params.dtype) + jnp.isfinite(behind)
    rise = jnp.where(jnp.isfinite(ahead), ahead, 0) - jnp.where(jnp.isfinite(behind), behind, 0)
    widths = steps.diagonal().reshape(-1, *[1] * (rise.ndim - 1))
    return jnp.where(jnp.isfinite(slopes), slopes, rise / jnp.maximum(sides, 1) / widths)


def finite_slopes(function: Function, params: jax.Array, backward: bool) -> tuple[jax.Array, jax.Array]:
    """The values and their mended slopes, which cannot be differentiated again."""
    values, slopes = raw_slopes(function, params, backward)

    def mend(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # Without a use of the state, XLA would move all this out of the loop, and always run it.
        return jnp.bool(False), mended(function, jnp.where(state[0], params, 0), state[1])

    # Under vmap a cond would run both branches, but this loop runs only if some problem needs it.
    needed = jnp.isfinite(values).all() & ~jnp.isfinite(slopes).all()
    return values, lax.while_loop(lambda state: state[0], mend, (needed, slopes))[1]
