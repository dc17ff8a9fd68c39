"""A loss on a data set, and the likelihood that it stands for."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from .._core.data import Dataset
from .._fitting.losses import ROBUST, Loss, excess, neighbour_noise, poisson, resolve_loss, squared

_row_losses = jax.jit(excess, static_argnums=0)


@dataclass(frozen=True, eq=False)
class Objective:
    data: Dataset
    loss: Loss = squared
    scale: float = 1.0  # the noise that a robust loss measures residuals in, when sigma does not give it

    @classmethod
    def of(cls, data: Dataset, loss: str | Loss) -> "Objective":
        function = resolve_loss(loss, data.y)
        if function is not squared and data.sigma is not None and (data.sigma.ndim == 2 or function is poisson):
            raise ValueError(
                "this loss cannot take this sigma: Poisson takes none, and only 'squared' takes a covariance"
            )
        needs_scale = function in ROBUST and data.sigma is None
        return cls(data, function, max(neighbour_noise(data.columns, data.y), data.rounding) if needs_scale else 1.0)

    def on_rows(self, chosen: np.ndarray) -> "Objective":
        return replace(self, data=self.data.rows(chosen))

    @property
    def noise(self) -> Any:
        """What y and the prediction are divided by."""
        return self.scale if self.data.sigma is None else self.data.sigma

    @property
    def noise_is_known(self) -> bool:
        return self.data.noise_is_known or self.loss is poisson

    @cached_property
    def floor(self) -> float:
        """The loss that the rounding of y alone would give."""
        rounding = self.data.whiten(np.full(len(self.data), self.data.rounding / self.scale))
        return max(float(np.sum(rounding**2)), 1e-300)

    @cached_property
    def signal(self) -> float:
        """The sum of squares of y, in units of the noise."""
        return float(np.sum(self.data.whiten(self.data.y / self.scale) ** 2))

    def total(self, predictions: np.ndarray) -> Any:
        """The loss of each row of `predictions`, or inf where it is not finite."""
        with np.errstate(all="ignore"):
            if self.loss is squared:
                losses = self.data.whiten((predictions - self.data.y).T).T ** 2
            else:
                y, scaled = np.broadcast_arrays(self.data.y / self.noise, predictions / self.noise)
                padded = partial(np.resize, new_shape=4 ** math.ceil(math.log(y.size, 4)) + 1)
                with jax.enable_x64(True):
                    losses = np.asarray(_row_losses(self.loss, padded(y), padded(scaled)))[: y.size].reshape(y.shape)
            total = losses.sum(axis=-1)
        return np.where(np.isfinite(total), total, np.inf)

    def variance(self, total: Any) -> Any:
        """Of the noise, in the loss's units: given, or else estimated from this model's own loss."""
        return 1.0 if self.noise_is_known else np.maximum(total, self.floor) / len(self.data)

    def neg_log_likelihood(self, total: Any) -> Any:
        """Up to a constant that is the same for every model."""
        return total / 2 if self.noise_is_known else len(self.data) / 2 * np.log(self.variance(total))
