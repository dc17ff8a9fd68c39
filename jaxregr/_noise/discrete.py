"""The noise of counts, and of successes among trials. Either may be wider than chance alone makes it."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.data import Dataset
from .._fitting.losses import BinomialDeviance, Loss, PoissonDeviance
from .base import TOLERANCE, Forecast, Information, Interval, Noise, positive_band, unbiased
from .objective import Objective

_USUAL_DEVIANCE = 9  # of a row that is three standard deviations out
_SEED = 0x5EED_D1CE  # not one that simulated data might share
_PRESSED = 1e-7  # of the usual value


@dataclass(frozen=True)
class Discrete(Noise):
    dispersion: float = 0.0  # fitted, unless it is zero

    @property
    @abstractmethod
    def _loss(self) -> Loss: ...

    @abstractmethod
    def _log_chances(self, data: Dataset, prediction: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _widening(self, prediction: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """The variance over that of chance alone."""

    @abstractmethod
    def _distribution(self, prediction: np.ndarray, trials: np.ndarray) -> Any:
        """SciPy's, of the whole numbers behind y."""

    @property
    def is_settled(self) -> bool:
        return not self.dispersion

    @property
    def extra_params(self) -> int:
        return int(self.dispersion > 0)

    def is_known(self, data: Dataset) -> bool:
        return not self.dispersion

    def _trials(self, data: Dataset) -> np.ndarray:
        return np.ones(len(data)) if data.trials is None else data.trials

    def objective(self, data: Dataset, prediction: np.ndarray | None = None) -> Objective:
        trials = self._trials(data)
        variance = self._widening(data.y if prediction is None else prediction, trials) / trials
        found = Objective(data.with_noise(np.sqrt(variance) / data.whiten(np.ones(len(data))), known=True), self._loss)
        if self.is_settled or prediction is None:
            return found
        return replace(found, offset=-self.log_likelihood(data, prediction) - float(found.total(prediction)) / 2)

    def log_likelihood(self, data: Dataset, prediction: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            total = np.sum(data.whiten(data.whiten(self._log_chances(data, prediction))))
            valid = np.isfinite(self._loss.rows(data.y, prediction, 1.0)).all()
        return float(total) if valid and np.isfinite(total) else -math.inf

    def refitted(self, data: Dataset, prediction: np.ndarray, tolerance: float = TOLERANCE) -> Discrete:
        if self.is_settled:
            return self
        centre, span = math.log(1e-2), math.log(1e4)
        while span**2 > 10 * tolerance:
            trials = [replace(self, dispersion=math.exp(centre + step * span)) for step in np.linspace(-1, 1, 7)]
            best = max(trials, key=lambda trial: trial.log_likelihood(data, prediction))
            centre, span = math.log(best.dispersion), span / 3
        return best

    def information(self, data: Dataset, prediction: np.ndarray, rank: int) -> Information:
        sigma = self.secant_sigma(data, prediction)
        # A curve that is pressed against zero or one would seem to be known exactly there.
        pressed = (np.abs(data.y - prediction) < _PRESSED * data.y.mean()) & (sigma**2 < _PRESSED * np.mean(sigma**2))
        rows = data.with_noise(np.where(pressed, np.inf, sigma), known=True)
        return Information(rows, unbiased(len(data), rank) if self.dispersion else 1.0)

    def _tempered_sigma(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        """A rare outcome would cost far more in squares than in deviance, and so would draw spikes."""
        objective = self.objective(data, prediction)
        deviance = self._loss.rows(data.y, prediction, objective.weights)
        capped = np.abs(data.y - prediction) / np.sqrt(np.fmax(deviance, _USUAL_DEVIANCE))
        return np.fmax(self.secant_sigma(data, prediction), capped)

    def standardised(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        """Dunn and Smyth's quantile residuals, with a fixed draw within each step of the distribution."""
        from scipy.special import ndtri  # slow to import

        trials, draws = self._trials(data), np.random.default_rng(_SEED).uniform(size=len(data))
        distribution, counts = self._distribution(prediction, trials), np.round(data.y * trials)
        below = distribution.cdf(counts - 1) + draws * distribution.pmf(counts)
        return ndtri(np.clip(below, 1e-15, 1 - 1e-15))

    def scatter(self, data: Dataset, prediction: np.ndarray, new: Forecast) -> Interval:
        trials = self._trials(data)[0] if new.trials is None else new.trials
        if new.sigma is not None:
            raise ValueError("counts and successes take no sigma: their noise follows from the prediction")
        if not np.all((trials > 0) & ((trials % 1 == 0) | isinstance(self, Counts))):
            raise ValueError("trials must be positive whole numbers")
        if new.trials is None and data.sigma is not None and np.any(data.sigma != 1):
            raise ValueError(
                "this model was fitted with weights: pass the exposure or trials of the new rows as trials"
            )
        if new.trials is None and np.ptp(self._trials(data)):
            raise ValueError("this model's rows had different numbers of trials: pass the trials of the new rows")
        distribution = self._distribution(new.prediction, trials)
        lower, upper = distribution.interval(new.level)
        # Whole numbers overshoot the level, so an end that is not needed goes.
        spare = distribution.cdf(upper) - distribution.cdf(lower - 1) - new.level
        first, last = distribution.pmf(lower), distribution.pmf(upper)
        lower, upper = lower + (first <= np.minimum(spare, last)), upper - ((last <= spare) & (last < first))
        with np.errstate(all="ignore"):
            mean, stretch = distribution.mean(), np.sqrt(1 + (new.error * trials) ** 2 / distribution.var())
            ends = (np.round(mean + (end - mean) * np.where(new.error == 0, 1, stretch)) for end in (lower, upper))
            return Interval(*(np.clip(end, *distribution.support()) / trials for end in ends))


@dataclass(frozen=True)
class Counts(Discrete):
    """Poisson's distribution, or with a dispersion the negative binomial, whose variance is f + dispersion·f²."""

    @property
    def _loss(self) -> Loss:
        return PoissonDeviance()

    def _widening(self, prediction: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return 1 + self.dispersion * np.abs(prediction)

    def _log_chances(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        from scipy.special import gammaln, xlogy  # slow to import

        y, common = data.y, xlogy(data.y, prediction) - gammaln(data.y + 1)
        if not self.dispersion:
            return common - prediction
        size = 1 / self.dispersion
        return common + gammaln(y + size) - gammaln(size) - y * np.log(size) - (y + size) * np.log1p(prediction / size)

    def _distribution(self, prediction: np.ndarray, trials: np.ndarray) -> Any:
        from scipy import stats  # slow to import

        if not self.dispersion:
            return stats.poisson(prediction * trials)
        return stats.nbinom(1 / self.dispersion, 1 / self._widening(prediction * trials, trials))

    def screening_sigma(self, data: Dataset, prediction: np.ndarray | None = None) -> np.ndarray:
        # A mean near zero would pin every other formula to this one.
        prediction = (data.y + data.y.mean()) / 2 if prediction is None else prediction
        return self._tempered_sigma(data, np.abs(prediction) + min(0.25, data.y.mean() / 4 + 1e-9))

    def band(self, new: Forecast) -> Interval:
        return positive_band(new)

    def words(self, data: Dataset, prediction: np.ndarray, rank: int) -> str:
        if not self.dispersion:
            return "counts, with Poisson noise"
        return f"counts, overdispersed (negative binomial), with variance y + {self.dispersion:.3g}·y²"


@dataclass(frozen=True)
class Successes(Discrete):
    """The binomial distribution, or with a dispersion the beta-binomial. y is the share of the trials."""

    @property
    def _loss(self) -> Loss:
        return BinomialDeviance()

    def _widening(self, prediction: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return 1 + (trials - 1) * self.dispersion / (1 + self.dispersion)

    def _beta(self, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inside = np.clip(prediction, 1e-15, 1 - 1e-15)
        return inside / self.dispersion, (1 - inside) / self.dispersion

    def _log_chances(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        from scipy.special import betaln, xlogy  # slow to import

        trials = self._trials(data)
        wins, losses = data.y * trials, (1 - data.y) * trials
        orders = -np.log(trials + 1) - betaln(wins + 1, losses + 1)
        if not self.dispersion:
            return orders + xlogy(wins, prediction) + xlogy(losses, 1 - prediction)
        a, b = self._beta(prediction)
        return orders + betaln(wins + a, losses + b) - betaln(a, b)

    def _distribution(self, prediction: np.ndarray, trials: np.ndarray) -> Any:
        from scipy import stats  # slow to import

        return stats.betabinom(trials, *self._beta(prediction)) if self.dispersion else stats.binom(trials, prediction)

    def screening_sigma(self, data: Dataset, prediction: np.ndarray | None = None) -> np.ndarray:
        # A certain outcome would pin every other formula to this one.
        prediction = np.full(len(data), data.y.mean()) if prediction is None else prediction
        margin = min(0.03, 0.25 / self._trials(data).mean(), min(data.y.mean(), 1 - data.y.mean()) / 4 + 1e-9)
        return self._tempered_sigma(data, np.clip(prediction, margin, 1 - margin))

    def band(self, new: Forecast) -> Interval:
        """Even in the logarithm of the odds."""
        with np.errstate(all="ignore"):
            chance = new.prediction
            odds = positive_band(new._replace(prediction=chance / (1 - chance), error=new.error / (1 - chance) ** 2))
            return Interval(*(np.where(chance == 1, 1, 1 / (1 + 1 / end)) for end in odds))

    def words(self, data: Dataset, prediction: np.ndarray, rank: int) -> str:
        if self.dispersion:
            correlation = self.dispersion / (1 + self.dispersion)
            return f"successes among trials, overdispersed (beta-binomial), with correlation {correlation:.3g}"
        return f"{'outcomes of 0 and 1' if data.trials is None else 'successes among trials'}, with binomial noise"
