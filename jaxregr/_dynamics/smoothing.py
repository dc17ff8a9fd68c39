"""Paths and slopes without differencing: penalised splines, whose stiffness follows the data along each run."""

from typing import NamedTuple

import numpy as np

from .measurement import FINEST, Measurements
from .series import Series

_DEGREE, _ORDER = 5, 3  # of the spline, and of the differences that are penalised
_MOST_KNOTS = 200
_REACH = 8.0  # knots, over which the stiffness is about the same
_MOST_SPREADS = 20.0
_STEPS = (12, 8, 4)  # of the stiffness, under each estimate of the noise


class Smooth(NamedTuple):
    """(variables, rows)."""

    paths: np.ndarray
    slopes: np.ndarray
    slope_errors: np.ndarray
    leverages: np.ndarray


class _Spline:
    def __init__(self, t: np.ndarray) -> None:
        from scipy.interpolate import BSpline  # slow to import

        span, degree = t[-1] - t[0], min(_DEGREE, len(t) - 1)
        t = (t - t[0]) / span
        inner = np.quantile(t, np.linspace(0, 1, int(np.clip(len(t) - degree + 1, 2, _MOST_KNOTS))))
        knots = np.concatenate([np.zeros(degree), inner, np.ones(degree)])
        basis = BSpline(knots, np.eye(len(knots) - degree - 1), degree)
        self._basis, self._slopes = basis(t), basis(t, 1) / span
        # The coefficients of a derivative, each weighted by the stretch that it covers.
        order = min(_ORDER, degree)
        rough = basis.derivative(order)
        count = len(knots) - degree - 1 - order
        widths = rough.t[rough.k + 1 :][:count] - rough.t[:count]
        self._roughness = rough.c[:count] * np.sqrt(widths)[:, None]
        self._window = np.exp(-np.abs(np.subtract.outer(*[np.arange(count)] * 2)) / _REACH * 2)
        self._stiffness: np.ndarray | None = None

    def fitted(self, y: np.ndarray, sigma: np.ndarray, steps: int) -> np.ndarray:
        """A `Smooth`'s fields. The stiffness moves towards that of greatest marginal likelihood, by MacKay's steps."""
        design, rough = self._basis / sigma[:, None], self._roughness
        gram, right = design.T @ design, design.T @ (y / sigma)
        even = np.median(gram.diagonal()) / np.median(np.sum(rough**2, axis=0))
        stiffness = np.full(len(rough), even) if self._stiffness is None else self._stiffness
        for _ in range(steps):
            stiffness = np.clip(
                stiffness, 1e-6 * even, 1e9 * gram.diagonal().min() / np.sum(rough**2, axis=1) + 1e-6 * even
            )
            covariance = np.linalg.inv(
                gram + rough.T * stiffness @ rough + 1e-13 * np.diag(gram.diagonal() + gram.diagonal().mean())
            )
            weights = covariance @ right
            used = np.clip(1 - stiffness * np.sum(rough @ covariance * rough, axis=1), 1e-9, 1)
            seen = stiffness * (rough @ weights) ** 2
            stiffness = stiffness * np.clip(self._window @ used / (self._window @ seen + 1e-300), 0.02, 20)
        self._stiffness = stiffness
        variances = [np.abs(np.sum(rows @ covariance * rows, axis=1)) for rows in (self._slopes, design)]
        return np.array([self._basis @ weights, self._slopes @ weights, np.sqrt(variances[0]), variances[1]])


def _first_measurements(series: Series) -> Measurements:
    """With one size of noise, from how far each value lies from the line through its neighbours."""
    y, t = series.filled(), series.t
    inner = np.intersect1d(series.origins, series.origins + 1)
    share = (t[inner] - t[inner - 1]) / (t[inner + 1] - t[inner - 1])
    gaps = y[:, inner] - (1 - share) * y[:, inner - 1] - share * y[:, inner + 1]
    return Measurements.of_one_size(
        series, np.maximum(np.sqrt(np.mean(gaps**2, axis=1) / 1.5), FINEST * series.spreads)
    )


def longest_interval(series: Series, smooth: Smooth) -> float:
    """That is worth simulating across: in it the fastest motion would cover the states' spread many times over."""
    speed = np.max(np.quantile(np.abs(smooth.slopes), 0.95, axis=1) / series.spreads)
    return float(max(_MOST_SPREADS / (speed + 1e-300), 4 * np.median(np.diff(series.t)[series.origins])))


def smoothed(series: Series) -> tuple[Smooth, Measurements]:
    splines = [[_Spline(series.t[part]) for part in series.slices] for _ in series.values]
    seen, fields = _first_measurements(series), np.zeros((4, *series.values.shape))
    for steps in _STEPS:
        for i, own in enumerate(splines):
            centre, spread = seen.y[i].mean(), series.spreads[i]
            for spline, part in zip(own, series.slices, strict=True):
                fields[:, i, part] = spline.fitted(
                    (seen.y[i, part] - centre) / spread, seen.sigma[i, part] / spread, steps
                )
            fields[:3, i] *= spread
            fields[0, i] += centre
        found = Smooth(*fields)
        seen = Measurements.about(series, found.paths, np.sum(found.leverages * seen.measured, axis=1))
    return found, seen
