"""Linear least squares to the last digit: a float64 QR solve, refined with residuals in double-double."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._models.objective import Objective
from .._models.uncertainty import Uncertainty, host_triangle, invert, power_of_two_sizes, residual_noise
from .extended import Extended, add, multiply, total

# Refining a large problem takes longer than solving it, and gains little when it is this well conditioned.
_LARGE, _WELL_CONDITIONED = 1_000_000, 100
_CACHE_ENTRIES = 30_000


class LinearFit(NamedTuple):
    params: Extended
    uncertainty: Uncertainty


def _whitened(values: Extended, data: Dataset) -> Extended:
    if data.sigma is None:
        return values
    return (
        multiply(values, Extended(1 / data.sigma)) if data.sigma.ndim == 1 else Extended(data.whiten(values.high.T).T)
    )


def _blocks(design: Extended) -> Iterator[slice]:
    step = max(64, _CACHE_ENTRIES // len(design.high))
    return (slice(begin, begin + step) for begin in range(0, design.high.shape[1], step))


def _combination(design: Extended, params: Extended) -> Extended:
    return total(multiply(design, params.at((slice(None), None))), axis=0)


def solve(design: Extended, responses: list[Dataset]) -> list[LinearFit]:
    """`design` is (columns, rows). The responses share it and their sigma, and so one factorisation."""
    n, rows = design.high.shape
    both = Extended(np.vstack([design.high, *(data.y for data in responses)]))
    if np.ndim(design.low):
        both = both._replace(low=np.pad(design.low, ((0, len(responses)), (0, 0))))
    both = _whitened(both, responses[0])
    sizes = power_of_two_sizes(both.high)
    for part in both[: 1 + bool(np.ndim(both.low))]:
        part /= sizes[:, None]
    design, upper = both.at(slice(n)), host_triangle(both.high)
    found = invert(upper[:n, :n], sizes[:n], rows)
    root = _polished(design, found.root) if 1e4 < found.condition < np.inf else found.root
    fits = []
    for j, data in enumerate(responses, n):
        params, misfit = Extended(found.root @ upper[:n, j], np.zeros(n)), np.sum(upper[n:, j] ** 2)
        if n * rows < _LARGE or found.condition > _WELL_CONDITIONED:
            params, misfit = _refined(design, both.at(j), params, root)
        noise = 1.0 if data.noise_is_known else residual_noise(misfit, Objective(data), found.rank) * sizes[j]
        scale = sizes[j] / sizes[:n]
        uncertainty = found._replace(root=root * (noise / sizes[:n, None]), noise=float(noise))
        fits.append(LinearFit(Extended(params.high * scale, params.low * scale), uncertainty))
    return fits


def _refined(design: Extended, y: Extended, params: Extended, root: np.ndarray) -> tuple[Extended, float]:
    """Steps on the normal equations, whose right side A'(y − Ax) is exact enough to bear the squared condition."""
    for _ in range(6):
        gradient, misfit = Extended(0.0), 0.0
        for block in _blocks(design):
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
    for block in _blocks(design):
        nearly = np.array([_combination(design.at((slice(None), block)), Extended(column)).high for column in root.T])
        gram += nearly @ nearly.T
    return np.linalg.solve(np.linalg.cholesky(gram), root.T).T
