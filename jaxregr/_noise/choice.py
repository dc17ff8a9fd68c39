"""The noise model that `loss=` names."""

import numpy as np

from .._core.data import Dataset
from .._fitting.user_loss import LossFunction, UserLoss
from .base import Gaussian, Noise
from .continuous import Continuous
from .discrete import Counts, Successes
from .inference import first_guess
from .tails import ROBUST, Normal, Resistant, Student
from .user import OwnLoss

AUTO = "auto"
LOSSES = (AUTO, "squared", "log", "student", "poisson", "binomial", *ROBUST)


def loss_or_default(loss: str | LossFunction | None, data: Dataset) -> str | LossFunction:
    return loss if loss is not None else "squared" if data.trials is None else "binomial"


def noise_named(loss: str | LossFunction, data: Dataset) -> Noise:
    """For "auto", the guess to begin with."""
    if not callable(loss) and (not isinstance(loss, str) or loss not in LOSSES):
        raise ValueError(f"loss must be a JAX function of (y, prediction) or one of {', '.join(LOSSES)}; got {loss!r}")
    if loss != "squared" and data.is_correlated:
        raise ValueError("sigma may be a covariance matrix only with loss='squared'")
    if data.trials is not None and loss not in (AUTO, "binomial"):
        raise ValueError("trials goes with loss='binomial'")
    if data.scatter and (callable(loss) or loss in ("poisson", "binomial") or data.trials is not None):
        raise ValueError("scatter is for measured quantities; for counts and successes, loss='auto' fits a dispersion")
    if callable(loss):
        return OwnLoss(loss=UserLoss.of(loss, data.whiten(data.y)))
    if loss == "poisson":
        _require(data.y >= 0, data, "the Poisson loss needs counts")
        return _without_sigma(Counts(), data)
    if loss == "binomial" or data.trials is not None:
        _require((data.y >= 0) & (data.y <= 1), data, "the binomial loss needs y from 0 to 1: successes over trials")
        if data.trials is None:
            _require(np.isin(data.y, (0, 1)), data, "the binomial loss needs trials= unless y is 0 or 1")
        return _without_sigma(Successes(), data)
    if loss == "log":
        _require(data.y > 0, data, "the log loss needs a positive y")
        return Continuous.named(data, Normal(), logarithmic=True)
    if loss == "student" or loss in ROBUST:
        return Continuous.named(data, Resistant(loss) if loss in ROBUST else Student())
    if loss == AUTO:
        return first_guess(data)
    return Continuous.named(data, Normal()) if data.has_more_noise else Gaussian()


def _require(holds: np.ndarray, data: Dataset, need: str) -> None:
    if not holds.all():
        row = int(np.argmin(holds))
        raise ValueError(f"{need}, but y is {data.y[row]:g} at row {data.row_numbers[row]}")


def _without_sigma(noise: Noise, data: Dataset) -> Noise:
    if data.noise_is_known:
        raise ValueError("the Poisson and binomial losses take no sigma: their noise follows from the prediction")
    return noise
