"""The fitted model that every route returns."""

import math
import os
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from .._core.data import Dataset, Variables, columns_for, keys_in, numbers, require_between
from .._core.derivatives import jacobian
from .._core.expression import Expr, columns_used, evaluate, listing_order, parameters, trace
from .._core.printer import node_count, to_text
from .._fitting.linear import as_floats
from .._io.documents import write_document
from . import exports, plots, records, tables
from .description import Language, describe
from .diagnostics import Diagnostics, diagnose
from .objective import Objective
from .records import Reported, Scores
from .uncertainty import Uncertainty, uncertainty_of


class Interval(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray


class Model:
    """A formula with fitted parameters, and the data that it was fitted to. See docs/interface.md for its members."""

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

    @cached_property
    def function(self) -> Callable[[Any, Any], Any]:
        """A pure `f(params, X)` for `jit`, `vmap` and `grad`. It computes in its arguments' dtype."""
        return partial(_pure_function, self._parametrised, tuple(self._data.variables.items()))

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

    # Showing and exporting

    def summary(self) -> tables.Report:
        """The formula, the parameters with their errors, the quality of the fit and the residual diagnostics."""
        return tables.summary(self, len(self._data))

    def __repr__(self) -> str:
        return f"Model({to_text(self._expression, 6)}, sse={self.sse:.6g})"

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.to_latex()}$"

    def to_latex(self, digits: int | None = 4) -> str:
        return exports.to_latex(self._expression, self._labels, digits)

    def to_sympy(self) -> Any:
        """Over real symbols named as in `variables`."""
        return exports.to_sympy(self._expression)

    def to_python(self, name: str = "predict") -> str:
        """The source of a function of the variables that needs only NumPy."""
        return exports.to_python(self._expression, self._data.variables, name)

    def to_pandas(self) -> Any:
        """The parameters with their errors and 95% intervals."""
        return tables.parameter_table(self).to_pandas().set_index("parameter")

    @property
    def _labels(self) -> list[str]:
        return [key if isinstance(key, str) else name for name, key in self._data.variables.items()]

    def plot(self, *others: "Model", level: float | None = 0.95, ax: Any = None) -> Any:
        """The data with this fit, any others, and their confidence bands; for several variables, predicted
        against observed. Like every plot, it returns the matplotlib axes."""
        return plots.fits([self, *others], level, ax)

    def plot_residuals(self, *others: "Model", ax: Any = None) -> Any:
        return plots.residuals([self, *others], ax)

    def plot_tree(self, ax: Any = None) -> Any:
        return plots.tree(self._expression, ax)

    def save(self, path: str | os.PathLike) -> None:
        """Write the model and its training data as JSON, for `jaxregr.load`."""
        write_document(path, "model", {"data": records.of_data(self._data), "model": self._record()})

    def _record(self) -> dict[str, Any]:
        scores = self._scores._replace(complexity=self.complexity)
        parts = self._expression, self._data, self.status, scores, self._given_uncertainty, self._reported
        return records.of_model(*parts) | {"sse": self.sse}


def _pure_function(expr: Expr, variables: tuple[tuple[str, Hashable], ...], params: Any, X: Any) -> Any:
    names = [node.name for node in parameters(expr)]
    if not isinstance(params, dict):
        listed = [names[i] for i in listing_order(names)]
        if len(params) != len(names):
            raise ValueError(f"params must hold {len(names)} value(s) ({', '.join(listed)}), not {len(params)}")
        params = dict(zip(listed, params, strict=True))
    if hasattr(X, "keys"):
        keys = keys_in(X, dict(variables), columns_used(expr)) or {0: next(iter(X))}
        columns = {i: jnp.asarray(getattr(X[key], "values", X[key])) for i, key in keys.items()}
    else:
        X = jnp.asarray(X)
        single = len(variables) == 1 and X.ndim < 2
        if not single and X.shape[-1:] != (len(variables),):
            raise ValueError(f"X must have {len(variables)} column(s), but has shape {X.shape}")
        columns = {i: X if single else X[..., i] for i in range(len(variables))}
    arrays = as_floats(*columns.values(), *(params[name] for name in names))
    result = trace(expr, dict(zip(columns, arrays, strict=False)), arrays[len(columns) :])
    return jnp.broadcast_to(jnp.asarray(result, arrays[0].dtype), arrays[0].shape)
