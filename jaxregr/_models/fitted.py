"""A fitted formula and the figures that follow from it."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._core.checks import numbers, require_between
from .._core.data import Dataset
from .._core.expression import Expr, columns_used, evaluate, listing_order, parameters
from .._core.inputs import Inputs, columns_for
from .._core.names import Variables
from .._core.printer import node_count, to_text
from .._core.rounding import root_mean_square
from .._noise.base import Forecast, Gaussian, Interval, Noise
from .._noise.true_x import calibrated, seen_by
from .._scoring.description import Language, describe
from .diagnostics import Diagnostics, diagnose, has_structure
from .records import Parts
from .uncertainty import Uncertainty, curve_errors, loosened, uncertainty_given

_LISTED_WILD = 12  # rows


class Fitted:
    """A formula with fitted parameters, and the data that it was fitted to."""

    # For pickles of releases that lacked them.
    _noise: Noise = Gaussian()
    _rounded = False

    def __init__(self, parts: Parts) -> None:
        """Made by the fitting functions."""
        self._expression, self._data, self.status = parts.expression, parts.data, parts.status
        self._scores, self._given_uncertainty = parts.scores, parts.uncertainty
        self._reported, self._noise, self._rounded = parts.reported, parts.noise, parts.rounded

    # The formula

    @property
    def formula(self) -> str:
        """A Python expression in NumPy's bare function names; evaluating it gives `predict`."""
        return to_text(self._expression)

    @property
    def template(self) -> str:
        """The formula with its parameters by name."""
        return to_text(self._parametrised, names=True)

    @property
    def variables(self) -> Variables:
        return dict(self._data.variables)

    @property
    def target(self) -> str:
        """The name of y, if it came with one."""
        return self._data.target

    @property
    def params(self) -> np.ndarray:
        return np.array([node.value for node in parameters(self._parametrised)], np.float64)[self._order]

    @property
    def param_names(self) -> list[str]:
        leaves = parameters(self._parametrised)
        return [leaves[i].name for i in self._order]

    @property
    def param_units(self) -> dict[str, str]:
        """By name, if the search was given units. A pure number's is empty."""
        return dict(self._scores.param_units or {})

    @cached_property
    def _order(self) -> list[int]:
        return listing_order([node.name for node in parameters(self._parametrised)])

    @property
    def _parametrised(self) -> Expr:
        return self._reported.expression if self._reported else self._expression

    def predict(self, X: Inputs) -> np.ndarray:
        """Float64 predictions. Named columns are matched by name."""
        return evaluate(self._expression, self._columns(X))

    @property
    def _labels(self) -> list[str]:
        return [key if isinstance(key, str) else name for name, key in self._data.variables.items()]

    def _columns(self, X: Inputs) -> np.ndarray:
        return columns_for(X, self._data.variables, columns_used(self._expression))

    # The quality of the fit

    @property
    def fitted(self) -> np.ndarray:
        return evaluate(self._expression, self._data.columns)

    @property
    def residuals(self) -> np.ndarray:
        return self._data.y - self.fitted

    @cached_property
    def _calibrated(self) -> Dataset:
        return calibrated(self._data)

    @property
    def _seen(self) -> tuple[Dataset, np.ndarray]:
        """The rows as the noise model sees them, and the formula's values there."""
        return seen_by(self._expression, self._calibrated)

    @cached_property
    def sse(self) -> float:
        """The sum of squared residuals; χ² if sigma was given."""
        return self._data.sse(self.fitted)

    @property
    def reduced_chi_squared(self) -> float:
        """χ² per degree of freedom. It is NaN without sigma."""
        spare = len(self._data) - self.rank
        return self.sse / spare if self._data.noise_is_known and spare > 0 else math.nan

    @cached_property
    def loss(self) -> float:
        """What was minimised: `sse` under least squares, and −2 log likelihood where the noise has a fitted shape."""
        return self._noise.minimised(*self._seen) if self._scores.loss is None else self._scores.loss

    @property
    def r_squared(self) -> float:
        """1 − SSE / (the SSE of the best constant)."""
        ones, y = self._data.whiten(np.ones(len(self._data))), self._data.whiten(self._data.y)
        ones /= np.abs(ones).max()
        spread = root_mean_square(y - ones * (ones @ y) / (ones @ ones))
        misfit = root_mean_square(self._data.residuals(self.fitted))
        return 1 - (misfit / spread) * (misfit / spread) if np.ptp(self._data.y) > 0 and spread > 0 else math.nan

    @property
    def noise(self) -> str:
        """The noise model in words, with its fitted parameters and any wild rows."""
        words, wild = self._noise.words(*self._seen, self.rank), self.wild_rows.tolist()
        listed = ", ".join(map(str, wild[:_LISTED_WILD])) + f", … ({len(wild)} in all)" * (len(wild) > _LISTED_WILD)
        return f"{words}; wild rows: {listed}" if wild else words

    @property
    def scatter(self) -> float:
        """The standard deviation of the constant noise that was fitted beside sigma and sigma_x; else zero."""
        return self._noise.intrinsic_scatter if self._data.noise_is_known or self._data.has_more_noise else 0.0

    @property
    def wild_rows(self) -> np.ndarray:
        """The positions, from 0 among the rows that were passed, of those that the noise model sets aside."""
        return self._data.row_numbers[self._noise.wild_rows(*self._seen)]

    @property
    def log_likelihood(self) -> float:
        """Under the model's `noise`."""
        return self._noise.log_likelihood(*self._seen)

    @property
    def aic(self) -> float:
        return 2 * (self.rank + self._noise.extra_params) - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return (self.rank + self._noise.extra_params) * math.log(len(self._data)) - 2 * self.log_likelihood

    @property
    def complexity(self) -> float:
        """The nodes of the formula, or the measure that the search was given."""
        return node_count(self._expression) if self._scores.complexity is None else self._scores.complexity

    @cached_property
    def description_length(self) -> float:
        """In nats; see docs/method.md."""
        if self._scores.description_length is not None:
            return self._scores.description_length
        return describe(self._expression, self._noise.objective(*self._seen), Language()).length

    @property
    def score_parts(self) -> dict[str, float]:
        """The terms of `score`, by name."""
        return dict(self._scores.score_parts or {"description length": self.description_length})

    @property
    def score(self) -> float:
        """What a search ranked by; less is better. A model that no search ranked gives its description length."""
        return sum(self.score_parts.values())

    @property
    def _standardised(self) -> np.ndarray:
        return self._noise.standardised(*self._seen)

    @property
    def _leaves_structure(self) -> bool:
        sample = self._calibrated.sample(4096)
        return has_structure(self._noise.standardised(*seen_by(self._expression, sample)), sample)

    def diagnostics(self) -> Diagnostics:
        """Tests of whether the residuals, as the noise model sees them, are Gaussian, independent and of one size.
        Wild rows are left out."""
        data, fitted = self._seen
        tame = np.delete(np.arange(len(data)), self._noise.wild_rows(data, fitted))
        return diagnose(self._standardised[tame] * (not data.is_matched_by(fitted)), data.columns[:, tame])

    # Uncertainty

    @cached_property
    def _loosened(self) -> Expr:
        return loosened(self._expression, self._data) if self._rounded else self._expression

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        """Of the loosened formula's parameters."""
        return self._given_uncertainty or uncertainty_given(self._loosened, self._data, self._noise)

    @cached_property
    def _places(self) -> list[int]:
        """Of `params` among those."""
        names = [leaf.name for leaf in parameters(self._loosened)]
        return [names.index(name) for name in self.param_names] if self._rounded else self._order

    @property
    def _root(self) -> np.ndarray:
        return (self._reported or self._uncertainty).root[self._places]

    @property
    def rank(self) -> int:
        """How many independent parameters the data determine."""
        return self._uncertainty.rank - len(self._uncertainty.root) + len(self._order)

    @property
    def condition_number(self) -> float:
        """Of the design matrix or Jacobian, with its columns scaled to one size."""
        return self._uncertainty.condition

    @property
    def covariance(self) -> np.ndarray:
        """Infinite in the row and column of a parameter that the data leave open."""
        vague = self._uncertainty.undetermined[self._places]
        return np.where(vague | vague[:, None], np.inf, self._root @ self._root.T)

    @property
    def stderr(self) -> np.ndarray:
        """Zero for a fixed parameter, and infinite for one that the data leave open."""
        errors = np.hypot.reduce(self._root, axis=1, initial=0)
        return np.where(self._uncertainty.undetermined[self._places], np.inf, errors)

    @property
    def correlation(self) -> np.ndarray:
        """Between the parameters. It is NaN for one that is fixed, or that the data leave open."""
        with np.errstate(all="ignore"):
            return np.clip(self.covariance / self.stderr / self.stderr[:, None], -1, 1)

    def param_intervals(self, level: float = 0.95) -> Interval:
        """The `lower` and `upper` ends that hold each parameter with this probability."""
        width = self.stderr * self._quantile(level)
        return Interval(self.params - width, self.params + width)

    def confidence_interval(self, X: Inputs, level: float = 0.95) -> Interval:
        """For the curve itself at X, to first order in the parameters."""
        return self._noise.band(self._forecast(X, level))

    def prediction_interval(
        self, X: Inputs, level: float = 0.95, sigma: ArrayLike | None = None, trials: ArrayLike | None = None
    ) -> Interval:
        """For a new observation at X. A fit with sigma or weights needs the new rows' `sigma` too, and one with
        unequal trials their `trials`. For Poisson rates that were weighted by exposure, `trials` is the exposure."""
        given = {
            name: numbers(value, name) for name, value in (("sigma", sigma), ("trials", trials)) if value is not None
        }
        new = self._forecast(X, level)._replace(sigma=given.get("sigma"), trials=given.get("trials"))
        if needed := set(map(self._data.names.index, self._noise.columns)):
            new = new._replace(columns=columns_for(X, self._data.variables, needed))
        return self._noise.scatter(*self._seen, new)

    def _forecast(self, X: Inputs, level: float) -> Forecast:
        errors = curve_errors(self._loosened, self._uncertainty, self._columns(X), self._data)
        return Forecast(self.predict(X), errors, level, self._quantile(level), self._uncertainty.rank)

    def _quantile(self, level: float) -> float:
        from scipy.special import ndtri, stdtrit  # slow to import

        tail, spare = (1 + require_between(level, "level", 0, 1)) / 2, len(self._data) - self._uncertainty.rank
        return float(ndtri(tail) if self._noise.is_known(self._data) else stdtrit(spare, tail))
