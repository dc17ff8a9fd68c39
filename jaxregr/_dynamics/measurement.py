"""The noise in each variable's measurements, as its residuals about a smooth path show it."""

from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.data import Dataset
from .._noise import inference
from .._noise.base import Noise
from .series import Series

FINEST = 1e-5  # of a variable's spread: the least noise, which simulations are accurate to
_UNMEASURED = 30.0  # times the usual noise: how far a value that is missing or wild may lie from the path so far
_NARROWEST = 0.03  # of the root mean square noise, so that a few rows near zero do not pin every system


class Measurements(NamedTuple):
    """(variables, rows). Where a value is missing or wild, the path so far stands in, with a large sigma."""

    y: np.ndarray
    sigma: np.ndarray
    measured: np.ndarray

    @staticmethod
    def of_one_size(series: Series, sizes: np.ndarray) -> Measurements:
        measured = ~np.isnan(series.values)
        return Measurements(series.filled(), np.where(measured, 1, _UNMEASURED) * sizes[:, None], measured)

    @staticmethod
    @np.errstate(all="ignore")
    def about(series: Series, paths: np.ndarray, ranks: Array) -> Measurements:
        """With the noise that the residuals show. `ranks` count the numbers that were fitted to give each path."""
        sigma = np.full(paths.shape, np.inf)
        for i, (values, path, rank) in enumerate(zip(series.values, paths, ranks + np.zeros(len(paths)), strict=True)):
            data, known = _rows_of(values)
            own = _noise_about(values, path).screening_sigma(data, path[known])
            usable = np.isfinite(own) & (own > 0)
            # Only the noise's shape is taken from the model, since some kinds leave its size open.
            size = np.sqrt(np.sum(((data.y - path[known]) / own)[usable] ** 2) / max(usable.sum() - rank, 2))
            sigma[i, known] = np.where(usable, size * own, np.inf) if usable.any() else 0
        measured = np.isfinite(sigma)
        usual = np.sqrt(np.mean(sigma**2, axis=1, where=measured))
        least = np.maximum(_NARROWEST * usual, FINEST * series.spreads)[:, None]
        sigma = np.where(
            measured, np.maximum(sigma, least), _UNMEASURED * np.maximum(usual, 1e-3 * series.spreads)[:, None]
        )
        return Measurements(np.where(measured, series.values, paths), sigma, measured)


def _rows_of(values: np.ndarray) -> tuple[Dataset, np.ndarray]:
    known = np.flatnonzero(~np.isnan(values))
    return Dataset(known[None] * 1.0, values[known], None, {"row": 0}, "vector"), known


@np.errstate(all="ignore")
def _noise_about(values: np.ndarray, path: np.ndarray) -> Noise:
    data = _rows_of(values)[0].sample(inference.INFERENCE_ROWS)
    return inference.inferred(data, path[data.columns[0].astype(int)], along=[]).noise


def noise_in_words(values: np.ndarray, path: np.ndarray, rank: int) -> str:
    (data, known), noise = _rows_of(values), _noise_about(values, path)
    if np.std(data.y - path[known]) <= FINEST * np.std(data.y):
        return "none beyond the accuracy of the simulation"
    wild = len(noise.wild_rows(data, path[known]))
    return noise.words(data, path[known], rank) + f"; {wild} wild rows" * bool(wild)


def is_exact(series: Series, paths: np.ndarray) -> bool:
    return bool(np.nanmean(((series.values - paths) / series.spreads[:, None]) ** 2) <= FINEST**2)


def leave_structure(series: Series, seen: Measurements, paths: np.ndarray) -> bool:
    """Whether some variable's residuals agree from row to row, by more than chance gives once in a thousand."""
    residuals, origins = np.clip((seen.y - paths) / seen.sigma * seen.measured, -4, 4), series.origins
    products = residuals[:, origins] * residuals[:, origins + 1]
    return not is_exact(series, paths) and bool(np.any(products.sum(axis=1) > 3.3 * np.linalg.norm(products, axis=1)))
