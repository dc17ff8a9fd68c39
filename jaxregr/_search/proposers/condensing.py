"""A few rows that stand for all, for screening the neighbours of one model."""

import numpy as np

from ..._core.expression import Expr, evaluate
from ..._fitting.engine import BLOCK, Fitter
from ..._fitting.losses import SQUARED
from ..race import Screening
from ..views import View


class CondensedRows:
    """A small sample cannot see a gain of a few percent through its noise. With one or two variables, each cluster
    of rows is replaced by the model's value at its centre plus its mean residual, which keeps nearly all the signal."""

    def __init__(self, view: View) -> None:
        self._problem = problem = view.problem
        data = problem.working.data
        self._size = BLOCK if len(data.columns) == 1 else 2 * BLOCK
        self._clusters = None
        if len(data.columns) <= 2 and len(data) > self._size and problem.working.is_least_squares:
            # Half by rank and half by value, so that sparse tails keep their own clusters.
            ranks = np.array([np.searchsorted(np.sort(column), column) for column in data.columns]) / len(data)
            points = ranks + data.columns / np.maximum(np.ptp(data.columns, axis=1, keepdims=True), 1e-300)
            distances, self._clusters = np.full(len(data), np.inf), np.zeros(len(data), int)
            for cluster in range(self._size):
                to_new = np.sum((points - points[:, [np.argmax(distances)]]) ** 2, axis=0)
                self._clusters[to_new < distances] = cluster
                distances = np.minimum(distances, to_new)

    def around(self, expr: Expr) -> Screening:
        problem, data, clusters = self._problem, self._problem.working.data, self._clusters
        if clusters is not None:
            relative = data.whiten(np.ones(len(data)))
            weights = (relative / relative.max()) ** 2
            totals = np.bincount(clusters, weights)

            def means(values: np.ndarray) -> np.ndarray:
                return np.bincount(clusters, weights * values) / totals

            centres = np.array([means(column) for column in data.columns])
            y = evaluate(expr, centres) + means(data.y - evaluate(expr, data.columns))
            if np.isfinite(y).all():
                return Screening(Fitter(centres, y, totals**0.5, SQUARED, problem.amplitude, problem.meter), self._size)
        return Screening(problem.fitter, 2 * BLOCK)
