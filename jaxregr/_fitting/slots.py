"""Storage and loops in the two forms that the kernel takes, so that its logic is written once.

On a CPU slots are one array and loops have run-time bounds: a fit costs what its own tree costs. For short programs
on a GPU they are a tuple and loops are unrolled: a run-time index becomes a chain of selects, which fuses where a
gather does not.
In a tuple, None is a slot that is not in use.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

Slots = Any


def loop[State](begin: Any, end: Any, body: Callable[[Any, State], State], state: State) -> State:
    if not (isinstance(begin, int) and isinstance(end, int)):
        return lax.fori_loop(jnp.int32(begin), jnp.int32(end), body, state)
    for i in range(begin, end):
        state = body(i, state)
    return state


def blank(size: int, like: Any, unrolled: bool) -> Slots:
    return (None,) * size if unrolled else jnp.zeros((size, *like.shape), like.dtype)


def get(slots: Slots, index: Any) -> Any:
    if isinstance(index, int):
        return slots[index]
    if not isinstance(slots, tuple):
        return lax.dynamic_index_in_dim(slots, index, keepdims=False, allow_negative_indices=False)
    value = None
    for i, slot in enumerate(slots):
        if slot is not None:
            value = slot if value is None else jnp.where(index == i, slot, value)
    return value


def put(slots: Slots, index: Any, value: Any) -> Slots:
    if isinstance(slots, tuple):
        return (*slots[:index], value, *slots[index + 1 :])
    return lax.dynamic_update_index_in_dim(slots, value, index, 0, allow_negative_indices=False)


def update(slots: Slots, index: Any, change: Callable[[Any], Any]) -> Slots:
    if isinstance(slots, tuple):
        return tuple(None if old is None else jnp.where(index == i, change(old), old) for i, old in enumerate(slots))
    return put(slots, index, change(get(slots, index)))


def release(slots: Slots, index: Any) -> Slots:
    """Be done with a slot: a tuple stops selecting from it."""
    return put(slots, index, None) if isinstance(slots, tuple) else slots


def packed(slots: Slots, dtype: Any) -> Any:
    if isinstance(slots, tuple):
        return jnp.stack([jnp.zeros((), dtype) if slot is None else slot for slot in slots])
    return slots
