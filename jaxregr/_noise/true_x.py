"""Errors in x, by marginalised normal regression (Bartlett and Desmond 2023).

The true x are taken as drawn from a Gaussian, whose mean may follow the exact columns and the groups. Given what was
measured, each is then a narrower Gaussian. A formula is fitted at its centre, and its width adds to the noise of y.
Where x is plainly not Gaussian, a mixture corrects both: otherwise a straight line would seem to be bent.
"""

import math
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .._core.arrays import Array
from .._core.data import Dataset
from .._core.expression import Expr, columns_used, evaluate

_MOST_STEPS = 300
_COMPONENTS, _MIXTURE_NATS, _MIXTURE_ROWS = 40, 6.0, 4096  # the nats are what it must gain over one Gaussian


class _Population(NamedTuple):
    blurred: np.ndarray  # columns
    means: np.ndarray  # (rows, blurred), and like the covariance in units of `sizes`
    covariance: np.ndarray
    sizes: np.ndarray
    corrections: np.ndarray | None = None  # by a mixture: what to add to the centres, and factors on the variances


_populations = WeakKeyDictionary[Dataset, _Population]()


def _population(data: Dataset) -> _Population:
    """By expectation and maximisation, from x alone."""
    if data in _populations:
        return _populations[data]
    assert data.sigma_x is not None
    is_blurred = data.sigma_x.any(axis=1)
    blurred, sizes = np.flatnonzero(is_blurred), np.maximum(data.columns[is_blurred].std(axis=1), 1e-300)

    def centred(columns: np.ndarray) -> np.ndarray:
        groups = data.groups
        means = [groups.means(column)[groups.codes] if groups else column.mean() for column in columns.T]
        return np.array([column - mean for column, mean in zip(columns.T, means, strict=True)]).reshape(-1, len(data)).T

    exact = centred(data.columns[~is_blurred].T)
    exact = exact[:, : exact.shape[1] * (5 * exact.shape[1] < len(data))]
    basis = np.linalg.qr(exact[:, exact.any(axis=0)])[0]
    spare = len(data) - basis.shape[1] - data.n_groups

    def unexplained(values: np.ndarray) -> np.ndarray:
        return centred(values) - basis @ (basis.T @ centred(values))

    rest = unexplained(x := data.columns[blurred].T / sizes)
    found = _Population(blurred, x - rest, rest.T @ rest / max(spare, 1) + 1e-12 * np.eye(len(blurred)), sizes)
    for _ in range(_MOST_STEPS):
        centres, variances, _ = _given_x(data, found)
        rest, before = unexplained(centres), found.covariance
        # Fitted means take up some of the scatter, which matters where they are many.
        share = len(data) / max(spare, 1) if spare < len(data) - 1 else 1
        found = found._replace(
            means=centres - rest, covariance=share * rest.T @ rest / len(data) + variances.mean(axis=0)
        )
        if np.abs(found.covariance.diagonal() / before.diagonal() - 1).max() < 1e-6:
            break
    errors = np.median(data.sigma_x[blurred], axis=1) / sizes
    if len(lost := blurred[found.covariance.diagonal() < 0.02 * errors**2]):
        raise ValueError(f"sigma_x explains all the spread of {data.names[lost[0]]}, so its true values are unknown")
    parts = (x - found.means).T, data.sigma_x[blurred] / sizes[:, None], found.covariance.diagonal()
    corrections = np.array(list(map(_by_mixture, *parts, strict=True))).transpose(1, 2, 0)
    _populations[data] = found._replace(corrections=corrections if corrections[0].any() else None)
    return _populations[data]


def _by_mixture(offsets: np.ndarray, errors: np.ndarray, variance: float) -> np.ndarray:
    """One column's corrections, if many narrow Gaussians in a row explain it much better than one does."""
    some = slice(None, None, 1 + len(offsets) // _MIXTURE_ROWS)
    means = np.quantile(offsets, np.linspace(0, 1, _COMPONENTS))
    widths = (
        np.maximum(
            np.gradient(means), 1e-6 + np.interp(means, *np.array([offsets, errors])[:, np.argsort(offsets)]) / 4
        )
        ** 2
    )

    def densities(rows: slice, means: Array, widths: Array) -> np.ndarray:
        total = widths + errors[rows, None] ** 2
        return np.exp(-((offsets[rows, None] - means) ** 2) / total / 2) / np.sqrt(total) + 1e-300

    each, weights = densities(some, means, widths), np.full(_COMPONENTS, 1 / _COMPONENTS)
    for _ in range(40):  # more would fit the accidents of the sample
        weights = weights * (each / (each @ weights)[:, None]).mean(axis=0)
    if np.log(each @ weights / densities(some, 0, variance)[:, 0]).sum() < _MIXTURE_NATS + math.log(len(each)):
        return np.array([0 * offsets, 1 + 0 * offsets])
    chances, trust = densities(slice(None), means, widths) * weights, widths / (widths + errors[:, None] ** 2)
    centres, chances = means + trust * (offsets[:, None] - means), chances / chances.sum(axis=1, keepdims=True)
    centre = np.sum(chances * centres, axis=1)
    spread = np.sum(chances * (trust * errors[:, None] ** 2 + (centres - centre[:, None]) ** 2), axis=1)
    plain = variance / (variance + errors**2)
    return np.array([centre - plain * offsets, spread / np.maximum(plain * errors**2, 1e-30)])


def has_gaussian_population(data: Dataset) -> bool:
    return _population(data).corrections is None


def _given_x(data: Dataset, population: _Population) -> tuple[np.ndarray, np.ndarray, float]:
    """The true values' means and covariances, and the log likelihood of the measured ones."""
    assert data.sigma_x is not None
    blurred, means, covariance, sizes, _ = population
    errors = (data.sigma_x[blurred].T / sizes)[..., None] ** 2 * np.eye(len(blurred))
    offsets, inverse = data.columns[blurred].T / sizes - means, np.linalg.inv(covariance + errors)
    pulls = (inverse @ offsets[..., None])[..., 0]
    likelihood = (np.linalg.slogdet(inverse)[1].sum() - np.sum(offsets * pulls)) / 2
    return means + pulls @ covariance, covariance @ inverse @ errors, float(likelihood)


def _adjusted(data: Dataset, adjustment: np.ndarray | None) -> _Population:
    found = _population(data)
    if adjustment is None:
        return found
    shift, stretch = adjustment[0], np.exp(adjustment[1])
    return _Population(found.blurred, found.means + shift, found.covariance * np.outer(stretch, stretch), found.sizes)


def calibrated(data: Dataset, adjustment: np.ndarray | None = None) -> Dataset:
    """With the centres and widths of the true x in place of the measured ones and their errors. An `adjustment`
    holds shifts of a Gaussian population's means, and then the logarithms of factors on its widths."""
    if data.sigma_x is None:
        return data
    population, columns, widths = _adjusted(data, adjustment), data.columns.copy(), np.zeros_like(data.sigma_x)
    centres, variances, _ = _given_x(data, population)
    shifts, factors = (0, 1) if population.corrections is None else population.corrections
    columns[population.blurred] = ((centres + shifts) * population.sizes).T
    widths[population.blurred] = (np.sqrt(np.abs(factors * variances.diagonal(axis1=1, axis2=2))) * population.sizes).T
    return replace(data, columns=columns, sigma_x=widths)


def likelihood_of_x(data: Dataset, adjustment: np.ndarray) -> float:
    """Its logarithm, up to a constant."""
    return _given_x(data, _adjusted(data, adjustment))[2]


def adjustment_errors(data: Dataset) -> np.ndarray:
    """The standard errors that x alone leaves in an adjustment."""
    assert data.sigma_x is not None
    blurred, _, covariance, sizes, _ = _population(data)
    precisions = 1 / (covariance.diagonal() + (data.sigma_x[blurred].T / sizes) ** 2)
    return np.array([precisions.sum(axis=0), 2 * np.sum((covariance.diagonal() * precisions) ** 2, axis=0)]) ** -0.5


@np.errstate(all="ignore")
def seen_by(expr: Expr, data: Dataset, params: np.ndarray | None = None) -> tuple[Dataset, np.ndarray]:
    """The rows that a noise model should judge a formula on, and its values there. Calibrated rows get the noise that
    its slope makes of the widths of x, and lose from y what its curvature adds.

    `params` may have a row for each group.
    """
    values = params[data.groups.codes].T if params is not None and data.groups and params.ndim == 2 else params
    prediction = evaluate(expr, data.columns, values)
    if data.sigma_x is None:
        return data, prediction
    blur, excess = np.zeros(len(data)), np.zeros(len(data))
    for column in columns_used(expr).intersection(np.flatnonzero(data.sigma_x.any(axis=1)).tolist()):
        # Differences stay within the data's range, beyond which the formula may be undefined.
        x, width, points = data.columns[column], data.sigma_x[column], data.columns.copy()
        step = np.minimum(width, np.ptp(x) / 2)
        middle, sides = np.clip(x, x.min() + step, x.max() - step), []
        for side in (-1, 0, 1):
            points[column] = np.clip(middle + side * step, x.min(), x.max())
            sides.append(evaluate(expr, points, values))
        slope = np.nan_to_num((sides[2] - sides[0]) / 2 * width / step, posinf=0, neginf=0)
        bend = np.nan_to_num(((sides[2] + sides[0]) / 2 - sides[1]) * (width / step) ** 2, posinf=0, neginf=0)
        blur, excess = np.hypot(blur, np.hypot(slope, 2**0.5 * bend)), excess + bend
    if data.trials is not None or np.all(data.y == np.round(data.y)):  # which may be counts
        excess[:] = 0
    return data.blurred(data.y - (np.minimum(excess, data.y / 2) if data.y.min() > 0 else excess), blur), prediction
