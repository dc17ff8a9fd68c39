"""Lets a search see what only many rows show, at the cost of few.

The rows are put in cells, along the columns in which a formula's residuals have structure. Each cell becomes one row:
the formula's value there, plus the cell's mean residual. That keeps nearly all the signal, and averages the noise away.
"""

import math

import numpy as np

from .._core.data import Dataset
from .._core.derivatives import jacobian
from .._core.expression import Expr, columns_used, evaluate
from .._fitting.engine import spread_order
from .settings import WORKING_ROWS

_BINS = (6, 24, 96)  # for features of each width
_SIGNIFICANT = 4.0  # standard deviations
_MOST_COLUMNS = 4


def _cells(columns: np.ndarray, count: float) -> np.ndarray:
    """Each row's, among at most `count`. A column of few values leaves more cells to the others."""
    cells = np.zeros(columns.shape[1], np.int64)
    samples = [column[:: 1 + len(column) // 20_000] for column in columns]
    for place, i in enumerate(np.argsort([len(np.unique(sample)) for sample in samples], kind="stable")):
        bins = int(count ** (1 / (len(columns) - place)) + 1e-9)
        edges = np.unique(np.quantile(samples[i], np.arange(1, bins) / bins, method="lower"))
        cells, count = cells * (len(edges) + 1) + np.searchsorted(edges, columns[i]), count / (len(edges) + 1)
    return cells


def _significance(cells: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> float:
    """Of the cells' mean residuals. Each is judged by its own rows' scatter, which need not be the others'."""
    terms = residuals * weights
    sums, squares = np.bincount(cells, terms), np.bincount(cells, terms**2)
    filled = int(np.count_nonzero(squares))
    mean_square = np.sum(sums[squares > 0] ** 2 / squares[squares > 0]) / max(filled, 1)
    return (mean_square ** (1 / 3) - 1) * math.sqrt(4.5 * filled)  # Wilson and Hilferty's form of χ²


def structured_columns(expr: Expr, data: Dataset) -> list[int]:
    """Those along which the residuals have structure that refitting would not remove, the plainest first."""
    weights, slopes = data.whiten(np.ones(len(data))), data.whiten(jacobian(expr, data.columns).T)
    residuals = np.nan_to_num(data.residuals(evaluate(expr, data.columns)), posinf=0, neginf=0)
    slopes /= np.maximum(np.abs(slopes).max(axis=0), 1e-300)
    residuals -= slopes @ np.linalg.lstsq(slopes.T @ slopes, slopes.T @ residuals, rcond=1e-14)[0]
    residuals, weights = residuals / (np.abs(residuals).max() or 1), weights / weights.max()

    def significance(some: list[int]) -> float:
        return max(
            _significance(_cells(data.columns[some], bins ** len(some[:2])), residuals, weights)
            for bins in _BINS[: 4 - len(some[:2])]
        )

    alone = np.array([significance([i]) for i in range(len(data.columns))])
    found = [i for i in np.argsort(-alone).tolist() if alone[i] > _SIGNIFICANT][:_MOST_COLUMNS]
    used = sorted(columns_used(expr))[:_MOST_COLUMNS]
    return found or (used if len(used) > 1 and significance(used) > _SIGNIFICANT else [])


def averaged(expr: Expr, data: Dataset, along: list[int]) -> Dataset:
    """At most `WORKING_ROWS` rows, in an order in which every prefix covers the data. Only sigma's ratios count."""
    weights = data.whiten(np.ones(len(data)))
    residuals = data.y - evaluate(expr, data.columns)
    usable = (weights > 0) & np.isfinite(residuals)
    columns, residuals, weights = data.columns[:, usable], residuals[usable], (weights[usable] / weights.max()) ** 2
    _, firsts, cells = np.unique(_cells(columns[along], WORKING_ROWS), return_index=True, return_inverse=True)
    totals = np.bincount(cells, weights)
    # The other columns keep one row's values, so that their terms are still fitted.
    centres = columns[:, firsts]
    centres[along] = [np.bincount(cells, weights * column) / totals for column in columns[along]]
    y = evaluate(expr, centres) + np.bincount(cells, weights * residuals) / totals
    order = np.flatnonzero(np.isfinite(y))
    order = order[spread_order(centres[along][:, order], y[order])]
    return as_averages(data, centres[:, order], y[order], totals[order] ** -0.5)


def as_averages(data: Dataset, columns: np.ndarray, y: np.ndarray, sigma: np.ndarray) -> Dataset:
    return Dataset(np.ascontiguousarray(columns), y, sigma, data.variables, data.layout, relative=True)
