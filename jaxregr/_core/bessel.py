"""Bessel functions of the first kind in JAX, which has none that is accurate for every argument."""

import math

import jax
import jax.numpy as jnp

# Either side of this, these many nodes or terms reach float64's precision.
_SWITCH, _NODES, _TERMS = 25, 16, 18


def bessel_j(order: int, x: jax.Array) -> jax.Array:
    """Of order 0 or 1: Bessel's integral by the midpoint rule, and Hankel's expansion for large arguments."""
    far = jnp.abs(x) > _SWITCH
    sines = [math.sin((node + 0.5) * math.pi / (2 * _NODES)) for node in range(_NODES)]
    near = sum(sine * jnp.sin(sine * x) if order else jnp.cos(sine * x) for sine in sines) / _NODES
    size = jnp.where(far, jnp.abs(x), _SWITCH)  # or the unused branch would spoil the slope at zero
    term, series = jnp.ones_like(size), [jnp.ones_like(size), jnp.zeros_like(size)]
    for k in range(1, _TERMS):
        term *= (4 * order**2 - (2 * k - 1) ** 2) / (8 * k) / size
        series[k % 2] += term if k % 4 < 2 else -term
    phase = size - (2 * order + 1) * math.pi / 4
    wave = jnp.sqrt(2 / math.pi / size) * (series[0] * jnp.cos(phase) - series[1] * jnp.sin(phase))
    return jnp.where(far, wave * jnp.sign(x) if order else wave, near)
