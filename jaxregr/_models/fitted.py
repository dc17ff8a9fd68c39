"""A fitted formula and the figures that follow from it."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._core.checks import numbers, require_between
from .._core.data import Dataset, columns_for
from .._core.derivatives import jacobian
from .._core.expression import Expr, columns_used, evaluate, listing_order, parameters
from .._core.names import Variables
from .._core.printer import node_count, to_text
from .description import Language, describe
from .diagnostics import Diagnostics, diagnose
from .objective import Objective
from .records import Reported, Scores
from .uncertainty import Uncertainty, uncertainty_of


class Interval(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray


class Fitted:
    """A formula with fitted parameters, and the data that it was fitted to."""

    def __init__(
        self,
        expression: Expr,
        data: Dataset,
        status: str,
        scores: Scores = Scores(),  # noqa: B008
        uncertainty: Uncertainty | None = None,
        reported: Reported | None = None,
    ) -> None:
        """Made by the fitting functions. Scores and uncertainty that are left out follow from least squares."""
        self._expression, self._data, self._scores, self._reported = expression, data, scores, reported
        self._given_uncertainty, self.status = uncertainty, status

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
    def params(self) -> np.ndarray:
        return np.array([node.value for node in parameters(self._parametrised)], np.float64)[self._order]

    @property
    def param_names(self) -> list[str]:
        leaves = parameters(self._parametrised)
        return [leaves[i].name for i in self._order]

    @cached_property
    def _order(self) -> list[int]:
        return listing_order([node.name for node in parameters(self._parametrised)])

    @property
    def _parametrised(self) -> Expr:
        return self._reported.expression if self._reported else self._expression

    def predict(self, X: Any) -> np.ndarray:
        """Float64 predictions. Named columns are matched by name."""
        return evaluate(self._expression, self._columns(X))

    @property
    def _labels(self) -> list[str]:
        return [key if isinstance(key, str) else name for name, key in self._data.variables.items()]

    def _columns(self, X: Any) -> np.ndarray:
        return columns_for(X, self._data.variables, columns_used(self._expression))

    # The quality of the fit

    @property
    def fitted(self) -> np.ndarray:
        return evaluate(self._expression, self._data.columns)

    @property
    def residuals(self) -> np.ndarray:
        return self._data.y - self.fitted

    @cached_property
    def sse(self) -> float:
        """The sum of squared residuals; χ² if sigma was given."""
        return self._data.sse(self.fitted)

    @property
    def loss(self) -> float:
        """What was minimised: `sse`, unless another loss was chosen."""
        return self.sse if self._scores.loss is None else self._scores.loss

    @property
    def r_squared(self) -> float:
        """1 − SSE / (the SSE of the best constant)."""
        ones, y = self._data.whiten(np.ones(len(self._data))), self._data.whiten(self._data.y)
        total = float(np.sum((y - ones * (ones @ y) / (ones @ ones)) ** 2))
        return 1 - self.sse / total if np.ptp(self._data.y) > 0 and total > 0 else math.nan

    @property
    def log_likelihood(self) -> float:
        """Under Gaussian noise, whose variance is estimated unless sigma was given."""
        rows, sigma = len(self._data), self._data.sigma
        scales = 0.0 if sigma is None else np.log(sigma if sigma.ndim == 1 else np.diag(sigma)).sum()
        with np.errstate(divide="ignore"):
            misfit = self.sse if self._data.noise_is_known else rows * (np.log(self.sse / rows) + 1)
        return float(-(misfit + rows * math.log(math.tau)) / 2 - scales)

    @property
    def aic(self) -> float:
        return 2 * self.rank - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.rank * math.log(len(self._data)) - 2 * self.log_likelihood

    @property
    def complexity(self) -> float:
        """The nodes of the formula, or the measure that the search was given."""
        return node_count(self._expression) if self._scores.complexity is None else self._scores.complexity

    @cached_property
    def description_length(self) -> float:
        """In nats; see docs/method.md."""
        given = self._scores.description_length
        return describe(self._expression, Objective(self._data), Language()).length if given is None else given

    def diagnostics(self) -> Diagnostics:
        """Tests of whether the residuals are Gaussian, independent and of constant variance."""
        exact = self.sse <= Objective(self._data).floor
        return diagnose(self._data.whiten(self.residuals) * (not exact), self._data.columns)

    # Uncertainty

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return self._given_uncertainty or uncertainty_of(self._expression, Objective(self._data))

    @property
    def _root(self) -> np.ndarray:
        return (self._reported or self._uncertainty).root[self._order]

    @property
    def rank(self) -> int:
        """How many independent parameters the data determine."""
        return self._uncertainty.rank

    @property
    def condition_number(self) -> float:
        """Of the design matrix or Jacobian, with its columns scaled to one size."""
        return self._uncertainty.condition

    @property
    def covariance(self) -> np.ndarray:
        return self._root @ self._root.T

    @property
    def stderr(self) -> np.ndarray:
        """Zero for a fixed parameter, and infinite for one that the data leave open."""
        return np.where(
            self._uncertainty.undetermined[self._order], np.inf, np.hypot.reduce(self._root, axis=1, initial=0)
        )

    def param_intervals(self, level: float = 0.95) -> Interval:
        return self._interval(self.params, self.stderr, level)

    def confidence_interval(self, X: Any, level: float = 0.95) -> Interval:
        """For the curve itself at X, to first order in the parameters."""
        return self._interval(self.predict(X), self._curve_error(X), level)

    def prediction_interval(self, X: Any, level: float = 0.95, sigma: Any = None) -> Interval:
        """For a new observation at X. A fit with sigma or weights needs the new rows' `sigma` too."""
        if sigma is None and self._data.sigma is not None:
            raise ValueError("this model was fitted with sigma or weights: pass the sigma of the new rows")
        noise = self._uncertainty.noise if sigma is None else numbers(sigma, "sigma")
        return self._interval(self.predict(X), np.hypot(self._curve_error(X), noise), level)

    def _curve_error(self, X: Any) -> np.ndarray:
        return np.hypot.reduce(self._uncertainty.root.T @ jacobian(self._expression, self._columns(X)), initial=0)

    def _interval(self, centre: np.ndarray, error: np.ndarray, level: float) -> Interval:
        from scipy.special import ndtri, stdtrit  # slow to import

        tail = (1 + require_between(level, "level", 0, 1)) / 2
        width = error * (ndtri(tail) if self._data.noise_is_known else stdtrit(len(self._data) - self.rank, tail))
        return Interval(centre - width, centre + width)
