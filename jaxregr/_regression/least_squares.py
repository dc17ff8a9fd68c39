"""Linear least squares to the last digit: a float64 QR solve, refined with residuals in double-double."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._fitting.host import host_triangle, power_of_two_sizes, row_blocks
from .._models.uncertainty import Uncertainty, invert
from .._noise.base import Gaussian, Noise, unbiased
from .extended import Extended, add, multiply, total

# Refining a large problem takes longer than solving it, and gains little when it is this well conditioned.
_LARGE, _WELL_CONDITIONED = 200_000, 300


class LinearFit(NamedTuple):
    params: Extended
    uncertainty: Uncertainty
    noise: Noise = Gaussian()


def _whitened(values: Extended, data: Dataset) -> Extended:
    if data.sigma is None:
        return values
    return (
        multiply(values, Extended(1 / data.sigma)) if data.sigma.ndim == 1 else Extended(data.whiten(values.high.T).T)
    )


def _combination(design: Extended, params: Extended) -> Extended:
    return total(multiply(design, params.at((slice(None), None))), axis=0)


def solve(design: Callable[[bool], list[Extended]], n: int, responses: list[Dataset]) -> list[LinearFit]:
    """`design(precise)` gives the n columns. The responses share them and their sigma, and so one factorisation."""
    if n * len(responses[0]) >= _LARGE:
        fits = _solve(design(False), responses, refine=False)
        if fits[0].uncertainty.condition <= _WELL_CONDITIONED:
            return fits
    return _solve(design(True), responses, refine=True)


def _solve(columns: list[Extended], responses: list[Dataset], refine: bool) -> list[LinearFit]:
    n, rows = len(columns), len(responses[0])
    both = Extended(np.array([*(column.high for column in columns), *(data.y for data in responses)]))
    if any(np.ndim(column.low) for column in columns):
        both = both._replace(low=np.zeros_like(both.high))
        for low, column in zip(both.low, columns, strict=False):
            np.copyto(low, column.low, where=np.isfinite(column.low))
    both = _whitened(both, responses[0])
    sizes = power_of_two_sizes(both.high)
    for part in both[: 1 + bool(np.ndim(both.low))]:
        part /= sizes[:, None]
    design, upper = both.at(slice(n)), host_triangle(both.high)
    found = invert(upper[:n, :n], sizes[:n], rows)
    root = _polished(design, found.root) if refine and 1e4 < found.condition < np.inf else found.root
    fits = []
    for j, data in enumerate(responses, n):
        params, misfit = Extended(found.root @ upper[:n, j], np.zeros(n)), np.sum(upper[n:, j] ** 2)
        if refine:
            params, misfit = _refined(design, both.at(j), params, root)
        noise = 1.0 if data.noise_is_known else np.sqrt(misfit / rows) * unbiased(rows, found.rank) * sizes[j]
        scale = sizes[j] / sizes[:n]
        uncertainty = found._replace(root=root * (noise / sizes[:n, None]), noise=float(noise))
        fits.append(LinearFit(Extended(params.high * scale, params.low * scale), uncertainty))
    return fits


def _refined(design: Extended, y: Extended, params: Extended, root: np.ndarray) -> tuple[Extended, float]:
    """Steps on the normal equations, whose right side A'(y − Ax) is exact enough to bear the squared condition."""
    for _ in range(6):
        gradient, misfit = Extended(0.0), 0.0
        for block in row_blocks(*design.high.shape):
            part = design.at((slice(None), block))
            residuals = add(y.at(block), _combination(part, params).negated())
            gradient, misfit = (
                add(gradient, total(multiply(part, residuals), axis=1)),
                misfit + np.sum(residuals.high**2),
            )
        correction = root.T @ gradient.high
        step = root @ correction
        params = add(params, Extended(step))
        if np.all(np.abs(step) <= 1e-12 * np.abs(params.high) + 1e-28):
            break
    return params, max(misfit - correction @ correction, 0.0)


def _polished(design: Extended, root: np.ndarray) -> np.ndarray:
    """A·root is nearly orthonormal. Formed exactly, it shows what is wrong with `root`."""
    gram = np.zeros((len(root), len(root)))
    for block in row_blocks(*design.high.shape):
        nearly = np.array([_combination(design.at((slice(None), block)), Extended(column)).high for column in root.T])
        gram += nearly @ nearly.T
    return np.linalg.solve(np.linalg.cholesky(gram), root.T).T
