"""Steps from the Gram matrix of [J r], by a Cholesky factorisation over scalars that fuses with its neighbours.

The matrix is packed: the rows of its lower triangle, end to end. With k parameters, row k holds J'r and then r'r.
The linear parameters come first.
"""

import jax
import jax.numpy as jnp
from jax import lax

from .._core.arrays import Array
from .slots import Slots, blank, get, loop, packed, put


def entry(i: Array, j: Array) -> Array:
    return ((i * (i + 1)) >> 1) + j


def add_products(gram: jax.Array, columns: Slots, k: Array) -> jax.Array:
    """Add the products of the first k + 1 columns, summed over their rows."""
    if isinstance(k, int):
        # One reduction with many results reads each column once.
        products = [columns[i] * columns[j] for i in range(k + 1) for j in range(i + 1)]
        zeros = [jnp.zeros((), gram.dtype)] * len(products)
        return gram + jnp.stack(lax.reduce(products, zeros, lambda a, b: list(map(jnp.add, a, b, strict=True)), (0,)))

    def row(i: Array, gram: jax.Array) -> jax.Array:
        def add(j: Array, gram: jax.Array) -> jax.Array:
            return put(gram, entry(i, j), get(gram, entry(i, j)) + jnp.sum(get(columns, i) * get(columns, j)))

        return loop(0, i + 1, add, gram)

    return loop(0, k + 1, row, gram)


def _factor(gram: jax.Array, size: Array, k: Array, n_linear: Array, damping: Array) -> Slots:
    """The first `size` columns of the factor, in their own rows and in row k. Diagonals are stored as reciprocals."""
    eps, zero = jnp.finfo(gram.dtype).eps, jnp.zeros((), gram.dtype)

    def remainder(lower: Slots, i: Array, j: Array) -> jax.Array:
        inner = loop(0, j, lambda t, total: total + get(lower, entry(i, t)) * get(lower, entry(j, t)), zero)
        return get(gram, entry(i, j)) - inner

    def column(j: Array, lower: Slots) -> Slots:
        diagonal = get(gram, entry(j, j))
        pivot = remainder(lower, j, j) + diagonal * (jnp.where(j < n_linear, 0, damping) + 4 * eps)
        # A column that is zero, or that rounding has made negative, sits this step out.
        scale = jnp.where(pivot > 0, 1 / jnp.sqrt(pivot), 0)

        def below(i: Array, lower: Slots) -> Slots:
            row = i + (i == size) * (k - size)
            return put(lower, entry(row, j), remainder(lower, row, j) * scale)

        return loop(j + 1, size + 1, below, put(lower, entry(j, j), scale))

    return loop(0, size, column, blank(len(gram), zero, isinstance(k, int)))


def linear_gain(gram: jax.Array, k: Array, n_linear: Array) -> jax.Array:
    """How far r'r would fall if the linear parameters alone were solved for, less what rounding might fake."""
    size = k if isinstance(k, int) else n_linear
    lower = _factor(gram, size, k, n_linear, 0.0)
    zero = jnp.zeros((), gram.dtype)
    gain = loop(0, size, lambda j, total: total + jnp.where(j < n_linear, get(lower, entry(k, j)) ** 2, 0), zero)
    return jnp.minimum(gain, get(gram, entry(k, k))) * (1 - jnp.sqrt(jnp.finfo(gram.dtype).eps))


def damped_step(
    gram: jax.Array, k: Array, n_linear: Array, damping: jax.Array, width: int
) -> tuple[jax.Array, jax.Array]:
    """The step, padded to `width`, and the fall in r'r that it predicts."""
    lower, zero = _factor(gram, k, k, n_linear, damping), jnp.zeros((), gram.dtype)

    def substitute(t: Array, state: tuple[Slots, jax.Array]) -> tuple[Slots, jax.Array]:
        (step, fall), i = state, k - 1 - t
        known = loop(i + 1, k, lambda u, total: total + get(lower, entry(u, i)) * get(step, u), zero)
        value = (get(lower, entry(k, i)) - known) * get(lower, entry(i, i))
        penalty = jnp.where(i < n_linear, 0, damping) * value * get(gram, entry(i, i)) * value
        return put(step, i, value), fall + get(lower, entry(k, i)) ** 2 + penalty

    step, fall = loop(0, k, substitute, (blank(width, zero, isinstance(k, int)), zero))
    return packed(step, gram.dtype), fall


def gradient(gram: jax.Array, k: Array, width: int) -> jax.Array:
    """Of r'r."""
    slots = blank(width, gram[0], isinstance(k, int))
    return packed(loop(0, k, lambda j, slots: put(slots, j, 2 * get(gram, entry(k, j))), slots), gram.dtype)
