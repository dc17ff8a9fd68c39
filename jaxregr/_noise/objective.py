"""A loss on a data set, with every row's noise held fixed: what one fit minimises."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .._core.data import Dataset
from .._fitting.losses import SQUARED, Loss


@dataclass(frozen=True, eq=False)
class Objective:
    data: Dataset
    loss: Loss = SQUARED
    offset: float = 0.0  # what the −log likelihood has beside the loss

    @classmethod
    def of_squares(cls, data: Dataset) -> Objective:
        """Measured in y's own size, where its squares would overflow."""
        size = float(np.abs(data.y).max())
        if data.sigma is not None or size == 0 or 1e-100 < size < 1e100:
            return cls(data)
        return cls(data.with_noise(np.full(len(data), size), known=False), offset=len(data) * np.log(size))

    def on_rows(self, chosen: np.ndarray | slice) -> Objective:
        return replace(self, data=self.data.rows(chosen))

    @property
    def is_least_squares(self) -> bool:
        return self.loss == SQUARED

    @cached_property
    def weights(self) -> np.ndarray:
        """One over each row's noise, whatever its correlation with the others."""
        sigma = self.data.sigma
        return (
            np.ones(len(self.data)) if sigma is None else 1 / (sigma if sigma.ndim == 1 else np.hypot.reduce(sigma, 1))
        )

    @cached_property
    def floor(self) -> float:
        """The loss that the rounding of y alone would give. It never excuses more than a known noise does."""
        data = self.data
        with np.errstate(all="ignore"):
            nearby = self.loss.rows(data.y, data.y + data.rounding, self.weights) - self._at_y
        losses = np.nan_to_num(np.abs(nearby), posinf=0)
        return max(float(np.sum(np.minimum(losses, 1) if data.noise_is_known else losses)), 1e-300)

    @cached_property
    def signal(self) -> float:
        """The sum of squares of y, in units of the noise."""
        return float(np.sum(self.loss.sizes(self.data.y, self.weights) ** 2))

    @cached_property
    def _at_y(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.nan_to_num(self.loss.rows(self.data.y, self.data.y, self.weights), posinf=0, neginf=0)

    @property
    def predicts_y(self) -> bool:
        """Whether the best prediction is y itself, and not, say, its logit."""
        return np.allclose(self._at_y, self.least, rtol=1e-6, atol=1e-6)

    @cached_property
    def least(self) -> np.ndarray:
        return self.loss.least(self.data.y, self.weights)

    def total(self, predictions: np.ndarray) -> Array:
        """The loss of each row of `predictions` beyond that of a perfect one, or inf where it is not finite."""
        with np.errstate(all="ignore"):
            if self.is_least_squares:
                losses = self.data.whiten((predictions - self.data.y).T).T ** 2
            else:
                losses = self.loss.rows(self.data.y, predictions, self.weights) - self.least
            total = losses.sum(axis=-1)
        return np.where(np.isfinite(total), total, np.inf)

    def variance(self, total: Array) -> Array:
        """Of the noise, in the loss's units: given, or else estimated from this model's own loss."""
        return 1.0 if self.data.noise_is_known else np.maximum(total, self.floor) / len(self.data)

    def worse_by(self, total: float, nats: float) -> float:
        """The loss whose −log likelihood is so much higher."""
        return (
            total + 2 * nats if self.data.noise_is_known else total * float(np.exp(min(2 * nats / len(self.data), 700)))
        )

    def neg_log_likelihood(self, total: Array) -> Array:
        """Up to a constant that is the same for every model."""
        misfit = total if self.data.noise_is_known else len(self.data) * np.log(self.variance(total))
        return misfit / 2 + self.offset
