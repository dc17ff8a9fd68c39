"""Losses of y and the prediction, both in units of the noise, scaled so that they are like a squared residual."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Loss = Callable[[Any, Any], Any]


def squared(y: Any, prediction: Any) -> Any:
    return (prediction - y) ** 2


def absolute(y: Any, prediction: Any) -> Any:
    return 2 * jnp.abs(prediction - y)


# The thresholds keep 95% of the efficiency of least squares when the noise is Gaussian.
def huber(y: Any, prediction: Any) -> Any:
    size = jnp.abs(prediction - y)
    return jnp.where(size < 1.345, size**2, 1.345 * (2 * size - 1.345))


def soft_l1(y: Any, prediction: Any) -> Any:
    square = (prediction - y) ** 2
    return 2 * square / (jnp.sqrt(1 + square / 1.287**2) + 1)


def cauchy(y: Any, prediction: Any) -> Any:
    return 2.385**2 * jnp.log1p(((prediction - y) / 2.385) ** 2)


def poisson(y: Any, prediction: Any) -> Any:
    """The deviance; the prediction is the mean count."""
    ratio = jnp.where(y > 0, prediction / jnp.where(y > 0, y, 1), 1)
    return jnp.where(prediction > 0, 2 * (prediction - y - y * jnp.log(ratio)), jnp.nan)


ROBUST = (absolute, huber, soft_l1, cauchy)
_NAMED = {loss.__name__: loss for loss in (squared, *ROBUST, poisson)}


def resolve_loss(loss: str | Loss, y: np.ndarray) -> Loss:
    found = _NAMED.get(loss) if isinstance(loss, str) else loss
    if not callable(found):
        raise ValueError(f"loss must be a JAX function of (y, prediction) or one of {', '.join(_NAMED)}; got {loss!r}")
    if found is poisson and np.any(y < 0):
        raise ValueError(f"the Poisson loss needs counts, but y is negative at row {np.argmax(y < 0)}")
    return found


def excess(loss: Loss, y: jax.Array, prediction: jax.Array) -> jax.Array:
    """Each row's loss beyond that of a perfect prediction. A user's function is applied row by row."""
    if loss in _NAMED.values():
        return loss(y, prediction)
    rowwise = jax.vmap(lambda y, prediction: jnp.sum(loss(y[None], prediction[None])))
    perfect = rowwise(y, y)
    return rowwise(y, prediction) - jnp.where(jnp.isfinite(perfect), perfect, 0)


def reweighted(loss: Loss, y: jax.Array, prediction: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each row's loss, and the weight and residual of a least-squares problem that has the same gradient."""
    value, slope = jax.jvp(lambda p: excess(loss, y, p), (prediction,), (jnp.ones_like(prediction),))
    tiny = 100 * jnp.finfo(y.dtype).eps * (jnp.abs(y) + jnp.abs(prediction))
    weight = jnp.sqrt(jnp.abs(slope) / (2 * jnp.maximum(jnp.abs(prediction - y), tiny)))
    weight = jnp.where(weight > 0, weight, 1)
    return value, weight, slope / (2 * weight)


def robust_scale(residuals: np.ndarray) -> float:
    """The standard deviation of the bulk of the residuals."""
    size = np.abs(residuals)
    return float(1.4826 * np.median(size) or 1e-3 * np.mean(size) or 1.0)


def neighbour_noise(columns: np.ndarray, y: np.ndarray) -> float:
    """The noise in y judged with no model, from each row's nearest neighbour."""
    from scipy.spatial import KDTree  # slow to import

    if len(y) < 3:
        return 1.0
    spread = columns.std(axis=1, keepdims=True)
    points = (columns / np.where(spread > 0, spread, 1)).T[:10_000]
    nearest = KDTree(points).query(points, 2)[1]
    return robust_scale(y[nearest[:, 0]] - y[nearest[:, 1]]) / np.sqrt(2)
