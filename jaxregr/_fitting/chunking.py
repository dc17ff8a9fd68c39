"""Makes `vmap` work through a large batch a few problems at a time on a CPU."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

_CHUNK = 128


def in_chunks[T](compute: Callable[[], T]) -> T:
    """`compute()`, which must not be differentiated. A chunk stays in cache, and its loops end when its own
    problems are done."""
    if jax.default_backend() != "cpu":
        return compute()
    traced, shapes = jax.make_jaxpr(compute, return_shape=True)()

    def one(*captured: Any) -> list[jax.Array]:
        return jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, captured))()

    def many(size: int, batched: list[bool], *captured: Any) -> tuple[list[jax.Array], list[bool]]:
        width = min(_CHUNK, size)
        together = jax.vmap(one, [0 if flag else None for flag in batched], axis_size=width)

        def step(i: jax.Array, outputs: list[jax.Array]) -> list[jax.Array]:
            # The slices of a last, partial chunk are moved back to fit, so it overlaps the one before.
            parts = [
                lax.dynamic_slice_in_dim(x, i * width, width) if flag else x
                for x, flag in zip(captured, batched, strict=True)
            ]
            return [
                lax.dynamic_update_slice_in_dim(*pair, i * width, 0)
                for pair in zip(outputs, together(*parts), strict=True)
            ]

        outputs = [jnp.zeros((size, *shape.shape), shape.dtype) for shape in jax.tree.leaves(shapes)]
        return lax.fori_loop(0, -(-size // width), step, outputs) if size else outputs, [True] * len(outputs)

    function = custom_vmap(one)
    function.def_vmap(many)
    return jax.tree.unflatten(jax.tree.structure(shapes), function(*traced.consts))
