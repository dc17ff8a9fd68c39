"""What every noise model answers, and the plain one of least squares."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.rounding import root_mean_square
from .objective import Objective

TOLERANCE = 1e-7  # of a noise model's own parameters


class Interval(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray


class Information(NamedTuple):
    """The parameters' covariance is A⁻¹·B·A⁻¹·`scale`², where A is the Gram matrix of the Jacobian in units of
    `rows.sigma`. B is A, unless `spread` multiplies its rows."""

    rows: Dataset
    scale: float = 1.0
    spread: np.ndarray | None = None


class Forecast(NamedTuple):
    """New rows, for which an interval is wanted."""

    prediction: np.ndarray
    error: np.ndarray  # of the prediction
    level: float
    quantile: float  # the errors that make half an interval
    rank: int
    sigma: np.ndarray | None = None
    trials: np.ndarray | None = None
    groups: np.ndarray | None = None
    columns: np.ndarray | None = None


@dataclass(frozen=True)
class Noise(ABC):
    """A family of distributions for y about a formula's prediction, with the values of its own parameters."""

    @abstractmethod
    def objective(self, data: Dataset, prediction: np.ndarray | None = None) -> Objective:
        """What to minimise next, from this prediction or before there is any."""

    @abstractmethod
    def log_likelihood(self, data: Dataset, prediction: np.ndarray) -> float: ...

    @abstractmethod
    def information(self, data: Dataset, prediction: np.ndarray, rank: int) -> Information: ...

    @abstractmethod
    def standardised(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        """Residuals that are Gaussian and of one size if this model is right."""

    @abstractmethod
    def scatter(self, data: Dataset, prediction: np.ndarray, new: Forecast) -> Interval:
        """For new observations."""

    @abstractmethod
    def words(self, data: Dataset, prediction: np.ndarray, rank: int) -> str: ...

    @property
    def is_least_squares(self) -> bool:
        return False

    @property
    def is_users(self) -> bool:
        """Whether its loss is the user's own, whose prediction need not be of y itself."""
        return False

    @property
    def is_settled(self) -> bool:
        """Whether its objective is the same from any prediction."""
        return True

    @property
    def extra_params(self) -> int:
        """Its own fitted parameters beyond a scale, which AIC and BIC count."""
        return 0

    @property
    def intrinsic_scatter(self) -> float:
        return 0.0

    @property
    def columns(self) -> tuple[str, ...]:
        """Those along which its size changes."""
        return ()

    def of_group(self, group: int) -> Noise:
        return self

    def is_known(self, data: Dataset) -> bool:
        """Whether its size is given, and not estimated."""
        return data.noise_is_known

    def refitted(self, data: Dataset, prediction: np.ndarray, tolerance: float = TOLERANCE) -> Noise:
        """With the parameters of its own that suit these residuals."""
        return self

    def minimised(self, data: Dataset, prediction: np.ndarray) -> float:
        """A figure that fitting lowers, and that compares among formulas."""
        if self.is_settled:
            return float(self.objective(data, prediction).total(prediction))
        return -2 * self.log_likelihood(data, prediction)

    def misfit(self, data: Dataset, prediction: np.ndarray) -> float:
        """−log likelihood, in which all fits to y's rounding are equal."""
        return -self.log_likelihood(data, prediction)

    def comparable_loss(self, data: Dataset, prediction: np.ndarray) -> float:
        """In the order of `minimised`, without overflow, and equal for all fits to y's rounding."""
        if not self.is_settled:
            return 2 * self.misfit(data, prediction)
        objective = self.objective(data)
        return max(float(objective.total(prediction)), objective.floor)

    def screening_sigma(self, data: Dataset, prediction: np.ndarray | None = None) -> np.ndarray:
        """Under which least squares stands in for this model, for formulas that predict about so; by default, y.
        It is infinite on rows that should be left out."""
        return self.secant_sigma(data, data.y if prediction is None else prediction)

    def secant_sigma(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        """Under which least squares has this model's slope at the prediction."""
        objective = self.objective(data, prediction)
        return 1 / objective.loss.secant(data.y, prediction, objective.weights)

    def wild_rows(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        return np.zeros(0, int)

    def band(self, new: Forecast) -> Interval:
        """For the curve itself."""
        return Interval(new.prediction - new.quantile * new.error, new.prediction + new.quantile * new.error)


def positive_band(new: Forecast, spread: np.ndarray | float = 0.0) -> Interval:
    """Even in the logarithm, and wider there by `spread`."""
    with np.errstate(all="ignore"):
        factor = np.exp(np.hypot(np.where(new.error == 0, 0, new.quantile * new.error / new.prediction), spread))
        centre = np.where(new.prediction < 0, np.nan, new.prediction)
        return Interval(centre / factor, centre * factor)


def sigma_of(new: Forecast) -> np.ndarray:
    if new.sigma is None:
        raise ValueError("this model was fitted with sigma or weights: pass the sigma of the new rows")
    return new.sigma


def unbiased(rows: int, rank: int) -> float:
    """What a standard deviation from residuals lacks, since the parameters were fitted to them."""
    return math.sqrt(rows / (rows - rank)) if rows > rank else math.nan


@dataclass(frozen=True)
class Gaussian(Noise):
    """Of the size that sigma gives, or else of one size, which each formula's residuals give."""

    @property
    def is_least_squares(self) -> bool:
        return True

    def objective(self, data: Dataset, prediction: np.ndarray | None = None) -> Objective:
        return Objective.of_squares(data)

    def minimised(self, data: Dataset, prediction: np.ndarray) -> float:
        return data.sse(prediction)

    def misfit(self, data: Dataset, prediction: np.ndarray) -> float:
        objective = self.objective(data)
        constant = (
            len(data) * (math.log(math.tau) + (not data.noise_is_known)) / 2 - np.log(Objective(data).weights).sum()
        )
        return float(objective.neg_log_likelihood(objective.total(prediction)) + constant)

    def size(self, data: Dataset, prediction: np.ndarray, rank: int = 0) -> float:
        """As a multiple of sigma, if there is one."""
        if data.noise_is_known:
            return 1.0
        return root_mean_square(data.residuals(prediction)) * unbiased(len(data), rank)

    def log_likelihood(self, data: Dataset, prediction: np.ndarray) -> float:
        rows, sigma = len(data), data.sigma
        scales = 0.0 if sigma is None else np.log(sigma if sigma.ndim == 1 else np.diag(sigma)).sum()
        with np.errstate(all="ignore"):
            misfit = (
                data.sse(prediction) if data.noise_is_known else rows * (2 * np.log(self.size(data, prediction)) + 1)
            )
        return float(-(misfit + rows * math.log(math.tau)) / 2 - scales)

    def information(self, data: Dataset, prediction: np.ndarray, rank: int) -> Information:
        return Information(data, self.size(data, prediction, rank))

    def standardised(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        return data.residuals(prediction)

    def scatter(self, data: Dataset, prediction: np.ndarray, new: Forecast) -> Interval:
        size = self.size(data, prediction, new.rank) if data.sigma is None and new.sigma is None else sigma_of(new)
        return self.band(new._replace(error=np.hypot(new.error, size)))

    def words(self, data: Dataset, prediction: np.ndarray, rank: int) -> str:
        if data.noise_is_known:
            spare = len(data) - rank
            return f"Gaussian, as sigma gives it: χ² is {data.sse(prediction):.4g} on {spare} degrees of freedom"
        if data.is_matched_by(prediction):
            return "none beyond the rounding of y"
        weighted = "constant, with standard deviation" if data.sigma is None else "as weighted, and at weight one"
        return f"Gaussian, {weighted} {self.size(data, prediction, rank):.3g}"
