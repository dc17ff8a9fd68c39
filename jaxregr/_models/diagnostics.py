"""Tests of the assumptions behind least squares: Gaussian, independent residuals of constant variance."""

from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.neighbours import agreement, chance_agreement


class Diagnostics(NamedTuple):
    """A small p-value is evidence against the assumption. NaN means too few rows, or no residual to test."""

    normality_p: float  # Shapiro–Wilk; Jarque–Bera past 5,000 rows
    durbin_watson: float  # near 2 when neighbouring rows are independent
    autocorrelation_p: float  # Ljung–Box, in the order of the rows
    constant_variance_p: float  # Koenker's Breusch–Pagan, against the variables


def diagnose(residuals: np.ndarray, columns: np.ndarray) -> Diagnostics:
    from scipy import stats  # slow to import

    rows = len(residuals)
    if rows < 4 or not 0 < np.ptp(residuals) < np.inf:
        return Diagnostics(np.nan, np.nan, np.nan, np.nan)
    residuals = residuals / np.abs(residuals).max()
    normality = (stats.shapiro if rows <= 5000 else stats.jarque_bera)(residuals).pvalue

    centred, lags = residuals - residuals.mean(), np.arange(1, max(1, min(10, rows // 5)) + 1)
    correlations = np.array([centred[lag:] @ centred[:-lag] for lag in lags]) / (centred @ centred)
    autocorrelation = stats.chi2.sf(rows * (rows + 2) * np.sum(correlations**2 / (rows - lags)), len(lags))

    squares = residuals**2 - np.mean(residuals**2)
    design = (columns - columns.mean(axis=1, keepdims=True)).T / np.maximum(np.ptp(columns, axis=1), 1e-300)
    slopes, _, rank, _ = np.linalg.lstsq(design, squares)
    explained = np.sum((design @ slopes) ** 2) / (squares @ squares or 1)
    durbin_watson = np.sum(np.diff(residuals) ** 2) / np.sum(residuals**2)
    return Diagnostics(*map(float, (normality, durbin_watson, autocorrelation, stats.chi2.sf(rows * explained, rank))))


def has_structure(residuals: np.ndarray, data: Dataset) -> bool:
    """Whether neighbouring rows' residuals agree, by more than chance gives one data set in a thousand."""
    if len(data) < 8:
        return False
    ranks = np.argsort(np.argsort(residuals)) - (len(data) - 1) / 2
    return bool(agreement(ranks, data.neighbours) > chance_agreement(len(data)))
