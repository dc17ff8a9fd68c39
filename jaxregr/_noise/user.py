"""What can be said of the noise under a user's own loss, which need not be any likelihood."""

from dataclasses import dataclass

import numpy as np

from .._core.data import Dataset
from .._fitting.user_loss import UserLoss
from .base import Gaussian, Information, unbiased
from .objective import Objective
from .tails import bandwidth


@dataclass(frozen=True)
class Unnamed(Gaussian):
    """What is left of a loss that a file does not hold. Beside the parameters' errors, all is as for Gaussian noise."""

    saved_size: float | None = None  # of the noise, in files of format 1

    @property
    def is_least_squares(self) -> bool:
        return False

    def is_known(self, data: Dataset) -> bool:
        return self.saved_size is not None and data.noise_is_known

    def size(self, data: Dataset, prediction: np.ndarray, rank: int = 0) -> float:
        return self.saved_size if rank and self.saved_size is not None else super().size(data, prediction, rank)

    def words(self, data: Dataset, prediction: np.ndarray, rank: int) -> str:
        return "not modelled: the loss was the user's own, or was not recorded"


@dataclass(frozen=True, kw_only=True)
class OwnLoss(Unnamed):
    """The standard errors are a sandwich estimate, so the loss's scale does not matter."""

    loss: UserLoss

    @property
    def is_users(self) -> bool:
        return True

    def objective(self, data: Dataset, prediction: np.ndarray | None = None) -> Objective:
        return Objective(data, self.loss)

    def minimised(self, data: Dataset, prediction: np.ndarray) -> float:
        return float(self.objective(data).total(prediction))

    def information(self, data: Dataset, prediction: np.ndarray, rank: int) -> Information:
        y, own = data.whiten(data.y), data.whiten(prediction)
        slopes, scale = self.loss.slope(y, own), unbiased(len(y), rank)
        with np.errstate(all="ignore"):
            if self.loss.likelihood_like:
                mean, bends, rate = self.loss.curvature(own)
                if np.isin(y, (0, 1)).all() and np.all((mean >= 0) & (mean <= 1)):
                    squares, scale = rate**2 * mean * (1 - mean), 1.0
                else:
                    squares = bends * np.nanmean(slopes**2 / bends)
            else:
                # The loss may have a kink, and may weigh some rows more. Beside that, all rows are taken as alike.
                step = bandwidth(y - own)
                sizes = np.abs(self.loss.slope(y, y + 3 * step)) + np.abs(self.loss.slope(y, y - 3 * step))
                sizes = sizes if np.all(sizes > 0) else np.ones(len(y))
                rises = self.loss.slope(y, own + step) - self.loss.slope(y, own - step)
                bends = sizes * np.nanmean(rises / sizes) / (2 * step)
                squares = sizes**2 * np.nanmean((slopes / sizes) ** 2)
            sigma = np.where(bends > 0, bends**-0.5, np.inf) / data.whiten(np.ones(len(y)))
            return Information(data.with_noise(sigma, known=True), scale, np.nan_to_num(np.sqrt(squares / bends)))
