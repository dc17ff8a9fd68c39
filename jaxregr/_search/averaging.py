"""Lets a search see what only many rows show, at the cost of few.

The rows are put in cells, along the columns in which a formula's residuals have structure. Each cell becomes one row:
the formula's value there, plus the cell's mean residual. That keeps nearly all the signal, and averages the noise away.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.derivatives import jacobian
from .._core.expression import Expr, columns_used, evaluate
from .._fitting.engine import spread_order
from .settings import WORKING_ROWS

_BINS = (6, 24, 96)  # for features of each width
_SIGNIFICANT = 4.0  # standard deviations
_MOST_COLUMNS = 4


def as_averages(data: Dataset, columns: np.ndarray, y: np.ndarray, sigma: np.ndarray) -> Dataset:
    return Dataset(np.ascontiguousarray(columns), y, sigma, data.variables, data.layout, relative=True)


def _cells(columns: np.ndarray, count: float) -> np.ndarray:
    """Each row's, among at most `count`. A column of few values leaves more cells to the others."""
    cells = np.zeros(columns.shape[1], np.int64)
    samples = [column[:: 1 + len(column) // 20_000] for column in columns]
    for place, i in enumerate(np.argsort([len(np.unique(sample)) for sample in samples], kind="stable")):
        bins = int(count ** (1 / (len(columns) - place)) + 1e-9)
        if len(edges := np.unique(samples[i])[:-1]) >= bins:
            edges = np.unique(np.quantile(samples[i], np.arange(1, bins) / bins, method="lower"))
        cells, count = cells * (len(edges) + 1) + np.searchsorted(edges, columns[i]), count / (len(edges) + 1)
    return cells


class Structure(NamedTuple):
    along: list[int]  # columns, the plainest first
    share: float  # of the residuals' variance


class Residuals:
    """A formula's, on rows whose sigma is known up to a factor."""

    def __init__(self, expr: Expr, data: Dataset) -> None:
        weights, errors = data.whiten(np.ones(len(data))), data.y - evaluate(expr, data.columns)
        usable = (weights > 0) & np.isfinite(weights * errors)
        self._expr, self._data = expr, data if usable.all() else data.rows(usable)
        self._weights = weights[usable] / weights[usable].max()
        self._unit = float(np.abs(errors[usable] * self._weights).max() or 1)
        self._values = errors[usable] * self._weights / self._unit

    def _means(self, cells: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With their variances. One that a few rare events decide is no surer than its own rows' scatter makes it."""
        terms, totals = values * self._weights, np.bincount(cells, self._weights**2)
        variances = np.maximum(totals * np.mean(values**2), np.bincount(cells, terms**2) / 2)
        return np.bincount(cells, terms) / totals, variances / totals**2

    def structure(self) -> Structure:
        """That which refitting would not remove."""
        columns = self._data.columns
        slopes = np.nan_to_num(jacobian(self._expr, columns) * self._weights, posinf=0, neginf=0)
        slopes /= np.maximum(np.abs(slopes).max(axis=1, keepdims=True), 1e-300)
        values = self._values - np.linalg.lstsq(slopes @ slopes.T, slopes @ self._values, rcond=1e-14)[0] @ slopes

        def test(some: list[int], counts: Iterable[int]) -> tuple[float, float]:
            """Its significance and share, in the cells that show it best."""
            found = [(0.0, 0.0)]
            for count in counts:
                means, variances = self._means(_cells(columns[some], count), values)
                if len(squares := (means**2 / variances)[variances > 0]):
                    # Wilson and Hilferty's form of χ²
                    significance = (squares.mean() ** (1 / 3) - 1) * math.sqrt(4.5 * len(squares))
                    found.append((significance, np.sum(squares - 1) / len(values)))
            return max(found)

        alone = np.array([test([i], _BINS) for i in range(len(columns))])
        found = [i for i in np.argsort(-alone[:, 0]).tolist() if alone[i, 0] > _SIGNIFICANT]
        used = sorted(columns_used(self._expr))[:_MOST_COLUMNS]
        significance, share = test(used, [bins**2 for bins in _BINS[:2]]) if len(used) > 1 else (0, 0)
        together = Structure(used, share) if significance > _SIGNIFICANT else Structure([], 0)
        return Structure(found[:_MOST_COLUMNS] or together.along, max(alone[found, 1].sum(), together.share))

    def averaged(self, along: list[int]) -> Dataset:
        """At most `WORKING_ROWS` rows, in an order in which every prefix covers the data."""
        columns, weights = self._data.columns, self._weights**2
        cells = _cells(columns[along], WORKING_ROWS)
        parts = WORKING_ROWS // len(np.unique(cells))  # a few cells would leave too few rows to fit or to show noise
        cells = cells * parts + np.random.default_rng(0).integers(parts, size=len(cells))
        _, firsts, cells = np.unique(cells, return_index=True, return_inverse=True)
        # The other columns keep one row's values, so that their terms are still fitted.
        centres = columns[:, firsts]
        centres[along] = [np.bincount(cells, weights * columns[i]) / np.bincount(cells, weights) for i in along]
        means, variances = self._means(cells, self._values)
        # A cell of nothing but zeros is no surer than one more count would make it, whatever the formula expects.
        variances += 6 * np.bincount(cells, (self._data.resolution / self._unit) ** 2) / np.bincount(cells) ** 3
        y = evaluate(self._expr, centres) + self._unit * means
        order = np.flatnonzero(np.isfinite(y + variances))
        order = order[spread_order(centres[along][:, order], y[order])]
        return as_averages(self._data, centres[:, order], y[order], np.sqrt(variances[order]))
