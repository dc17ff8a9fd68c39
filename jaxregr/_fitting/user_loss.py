"""A user's JAX function of y and the prediction, as a loss."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, PyTree, usual_promotion
from .._core.devices import float64_on_cpu
from .._core.staging import identity_of, remembered
from .losses import Loss, Reweighted

LossFunction = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class UserLoss(Loss):
    """Two are equal if they compute the same, so that they share what has been compiled.

    A loss whose slope is linear in y is `likelihood_like`, as those of generalised linear models are, and any loss of
    outcomes 0 and 1. Its prediction need not be on y's scale, but its expected curvature is known.
    """

    function: LossFunction = field(compare=False)
    identity: Hashable
    likelihood_like: bool = False

    @classmethod
    @usual_promotion
    def of(cls, function: LossFunction, y: np.ndarray) -> UserLoss:
        with float64_on_cpu():
            loss = cls(function, identity_of(partial(_scalar, function), 1.0, 1.0))
        y, trials = np.meshgrid(y[:64], [0.2, 0.7, *np.quantile(y, [0.3, 0.7])])
        own, at_zero, at_one = (loss.slope(value, trials) for value in (y, 0 * y, 0 * y + 1))
        with np.errstate(all="ignore"):
            error, defined = np.abs(at_zero + y * (at_one - at_zero) - own), np.isfinite(own + at_zero + at_one)
            linear = np.all((error <= 1e-6 * (np.abs(own) + np.abs(at_zero)))[defined])
        return replace(loss, likelihood_like=bool(linear and np.any(loss.curvature(trials).expected > 0)))

    def rows(self, y: Array, prediction: Array, weight: Array) -> Array:
        return self._elementwise(UserLoss._value, y * weight, prediction * weight)

    def slope(self, y: Array, prediction: Array) -> Array:
        return self._elementwise(UserLoss._slope, y, prediction)

    def curvature(self, prediction: Array) -> Curvature:
        return self._elementwise(UserLoss._curvature, prediction)

    def secant(self, y: Array, prediction: Array, weight: Array) -> Array:
        return self.reweighted(y, prediction, weight).factor

    def reweighted(self, y: Array, prediction: Array, weight: Array) -> Reweighted:
        found = self._elementwise(UserLoss._reweighted, y * weight, prediction * weight)
        return found._replace(factor=found.factor * weight)

    def least(self, y: Array, weight: Array) -> Array:
        return self._elementwise(UserLoss._least, y * weight)

    def _value(self, y: jax.Array, prediction: jax.Array) -> jax.Array:
        return _scalar(self.function, y, prediction).astype(prediction.dtype)

    def _slope(self, y: jax.Array, prediction: jax.Array) -> jax.Array:
        return jax.grad(self._value, 1)(y, prediction)

    def _curvature(self, prediction: jax.Array) -> Curvature:
        (zero, zero_bend), (one, one_bend) = (
            jax.value_and_grad(self._slope, 1)(jnp.full_like(prediction, y), prediction) for y in (0, 1)
        )
        mean = zero / (zero - one)
        return Curvature(mean, zero_bend + mean * (one_bend - zero_bend), zero - one)

    def _reweighted(self, y: jax.Array, prediction: jax.Array) -> Reweighted:
        value, slope = jax.value_and_grad(self._value, 1)(y, prediction)
        slope = jnp.where(jnp.isfinite(slope), slope, 0)
        if self.likelihood_like:
            square = self._curvature(prediction).expected / 2
        else:
            tiny = 100 * jnp.finfo(y.dtype).eps * (jnp.abs(y) + jnp.abs(prediction))
            square = jnp.abs(slope) / (2 * jnp.maximum(jnp.abs(prediction - y), tiny))
        factor = jnp.sqrt(jnp.where((square > 0) & jnp.isfinite(square), square, jnp.abs(slope)))
        return Reweighted(value, factor, jnp.where(factor > 0, slope / (2 * factor), 0))

    def _least(self, y: jax.Array) -> jax.Array:
        """The best prediction need not be y: it may be a logit, say. So a grid is searched, ever more finely."""

        def best_of(points: jax.Array) -> tuple[jax.Array, jax.Array]:
            values = jax.vmap(partial(self._value, y))(points)
            values = jnp.where(jnp.isfinite(values), values, jnp.inf)
            return points[jnp.argmin(values)], values.min()

        def refine(step: jax.Array, best: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            return best_of(best[0] * 4.0 ** (jnp.arange(-4, 5) / 4.0 ** (step + 1)))

        at_y = jnp.nan_to_num(self._value(y, y), posinf=0, neginf=0)
        if not self.likelihood_like:
            return at_y
        grid = 4.0 ** jnp.arange(-20.0, 21)
        best, least = jax.lax.fori_loop(0, 14, refine, best_of(jnp.concatenate([y[None], grid, -grid])))
        # −ln p falls for ever past p = 1, where it is no longer meant.
        bottomless = self._value(y, 4 * best) < least - 1e-3 * jnp.abs(least) - 1e-6
        return jnp.where(jnp.isfinite(least) & ~bottomless, least, at_y)

    @usual_promotion
    def _elementwise(self, method: Callable[..., PyTree], *arrays: Array) -> PyTree:
        function = jax.vmap(partial(method, self))
        if isinstance(arrays[-1], jax.Array):
            return function(*arrays)
        arrays = np.broadcast_arrays(*arrays)
        shape, size = arrays[0].shape, arrays[0].size
        padded = 256 * 4 ** max(0, -(-(size - 1).bit_length() // 2) - 4)  # few sizes, so that few are compiled
        with float64_on_cpu():
            found = remembered((self, method, padded), function)(*(np.resize(array, padded) * 1.0 for array in arrays))
        return jax.tree.map(lambda array: np.asarray(array)[:size].reshape(shape), found)


class Curvature(NamedTuple):
    """Of a loss whose slope is `rate`·(`mean` − y)."""

    mean: Array
    expected: Array
    rate: Array


def _scalar(function: LossFunction, y: jax.Array, prediction: jax.Array) -> jax.Array:
    return jnp.sum(function(jnp.atleast_1d(y), jnp.atleast_1d(prediction)))
