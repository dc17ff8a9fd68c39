"""The last step of a fit with errors in x: the formula, its noise and the population of x, all at once."""

from dataclasses import replace

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, evaluate, parameters, with_values
from .._models.uncertainty import uncertainty_of
from .._noise.base import Noise
from .._noise.continuous import GIVEN, Continuous
from .._noise.tails import Resistant
from .._noise.true_x import adjustment_errors, calibrated, has_gaussian_population, likelihood_of_x, seen_by
from .direct import Limits

_MOST_ROWS = 20_000  # beyond which the earlier steps, which have no bias either, are precise enough


@np.errstate(all="ignore")
def marginalised(expr: Expr, data: Dataset, noise: Noise, limits: Limits | None = None) -> tuple[Expr, Noise]:
    """From a fit to the calibrated rows. That ignores what y says of the population, and what the size of the
    residuals says of the slope."""
    params = np.array([leaf.value for leaf in parameters(expr)])
    limits = limits or Limits.unbounded(len(params))
    has_likelihood = isinstance(noise, Continuous) and not isinstance(noise.tail, Resistant)
    if data.sigma_x is None or not has_likelihood or len(data) > _MOST_ROWS:
        return expr, noise
    if not has_gaussian_population(data) and not _is_straight(expr, data):
        return expr, noise
    assert isinstance(noise, Continuous)
    from scipy.optimize import minimize  # slow to import

    free = (params > limits.lower) & (params < limits.upper)
    root = np.nan_to_num(uncertainty_of(expr, seen_by(expr, calibrated(data))[0], noise, free).root)
    errors, fitted_sizes = adjustment_errors(data), np.array(noise.parts) != GIVEN
    ends = np.cumsum([root.shape[1], errors.size])

    def moved(steps: np.ndarray) -> tuple[Expr, Noise]:
        """Each step is about a standard error."""
        own, _, growth = np.split(steps, ends)
        sizes = noise.sizes * np.exp(fitted_sizes * growth / len(data) ** 0.5)
        return with_values(expr, np.clip(params + root @ own, *limits)), replace(noise, sizes=tuple(sizes.tolist()))

    def misfit(steps: np.ndarray) -> float:
        (form, own), adjustment = moved(steps), errors * np.split(steps, ends)[1].reshape(2, -1)
        total = own.log_likelihood(*seen_by(form, calibrated(data, adjustment))) + likelihood_of_x(data, adjustment)
        return min(-total, 1e300)

    start = np.zeros(ends[-1] + len(noise.sizes))
    found = minimize(misfit, start, method="BFGS", options={"eps": 1e-6, "gtol": 1e-3, "maxiter": 100})
    return moved(found.x) if found.fun < misfit(start) else (expr, noise)


def _is_straight(expr: Expr, data: Dataset) -> bool:
    """In each column that has errors. Then a Gaussian population gives no bias, whatever the true one is."""
    assert data.sigma_x is not None
    values = evaluate(expr, data.columns)
    for column in np.flatnonzero(data.sigma_x.any(axis=1)):
        step = np.outer(np.arange(len(data.columns)) == column, data.sigma_x[column])
        bends = evaluate(expr, data.columns + step) + evaluate(expr, data.columns - step) - 2 * values
        if not np.abs(bends).max() <= 1e-10 * np.abs(values).max():
            return False
    return True
