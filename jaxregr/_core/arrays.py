"""What code that runs on both NumPy's and JAX's arrays shares."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# An array of either library, or a number. Their stubs do not type arithmetic on a union of the two.
type Array = Any
type PyTree = Any


def product(a: Array, b: Array) -> Array:
    return a @ b if isinstance(a, np.ndarray) else jnp.matmul(a, b, precision="highest")  # or recent GPUs use TF32


def as_floats(*arrays: Array) -> list[jax.Array]:
    converted = [jnp.asarray(array) for array in arrays]
    if any(jnp.iscomplexobj(array) for array in converted):
        raise TypeError("complex numbers are not supported: fit their real and imaginary parts as separate rows")
    floats = [array.dtype for array in converted if jnp.issubdtype(array.dtype, jnp.floating)]
    dtype = max([*floats, jnp.dtype("float32")], key=lambda dtype: dtype.itemsize) if floats else jnp.result_type(float)
    return [array.astype(dtype) for array in converted]


def usual_promotion[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """A caller's strict settings are for its own code."""

    @wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            return function(*args, **kwargs)

    return wrapped
