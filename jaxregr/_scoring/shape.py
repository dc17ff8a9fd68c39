"""The price of how a curve behaves across the data's range, where the rows alone do not show it."""

import math

import numpy as np

from .._core.expression import Expr, columns_used, evaluate
from .domain import Domain

POLE_NATS = 25.0  # no swing costs more, so data that plainly show a pole can have one
_TURN_NATS = 5.0  # for the first maximum or minimum; further ones cost less and less
_SWING_NATS, _SMALL_SWING = 2.0, 0.05  # for each factor of e in a swing's square, as a share of y's range
_MARGIN = 0.15  # of y's range, by which noise may well leave the extreme rows short of the curve
_OUTSIDE_NATS = 20.0  # for leaving the values that y can have, beside a nat for each row's share of the range
_LINES, _STEPS = 6, 33  # along each variable, where there are several


def bounds_of(y: np.ndarray) -> tuple[float, float]:
    """What y can be, to judge by what it is: of one sign, or a proportion."""
    if y.min() >= 0:
        return 0, 1 if 0.5 < y.max() <= 1 else math.inf
    return -math.inf, 0 if y.max() <= 0 else math.inf


class Shape:
    def __init__(self, domain: Domain) -> None:
        data = domain.data
        self._domain, self._rows, self._bounds = domain, len(data), bounds_of(data.y)
        self._tolerance = float(np.median(data.rounding))
        if len(data.columns) == 1:
            self._on_row = np.isin(domain.points[0], data.columns[0])
        else:
            anchors = data.columns[:, np.random.default_rng(0).integers(len(data), size=_LINES)]
            self._anchors, self._steps = anchors, np.quantile(data.columns, np.linspace(0, 1, _STEPS), axis=1).T

    def nats(self, expr: Expr) -> float:
        values = evaluate(expr, self._domain.points)
        if not np.isfinite(values).all():
            return POLE_NATS + _OUTSIDE_NATS * self._is_bounded
        outside = np.mean((values < self._bounds[0] - self._tolerance) | (values > self._bounds[1] + self._tolerance))
        swing = _SWING_NATS * 2 * math.log(math.hypot(1, self._swing(values) / (_SMALL_SWING * self._domain.spread)))
        return (
            (POLE_NATS if self._domain.has_pole(expr) else min(swing, POLE_NATS))
            + _TURN_NATS * math.log2(1 + self._turns(expr, values))
            + float(_OUTSIDE_NATS + outside * self._rows if outside else 0)
        )

    @property
    def _is_bounded(self) -> bool:
        return bool(np.isfinite(self._bounds).any())

    def _swing(self, values: np.ndarray) -> float:
        """How much further the curve travels between the rows than it must, and well beyond any y."""
        y, margin = self._domain.data.y, _MARGIN * self._domain.spread
        beyond = max(values.max() - y.max() - margin, 0) + max(y.min() - margin - values.min(), 0)
        if len(self._domain.points) == 1:
            return float(beyond + np.abs(np.diff(values)).sum() - np.abs(np.diff(values[self._on_row])).sum())
        on_rows = values[: self._rows]
        return float(max(beyond, np.ptp(values) - np.ptp(on_rows)))

    def _turns(self, expr: Expr, values: np.ndarray) -> float:
        """Along the one variable, or summed over several, on average over a few lines through the data."""
        if len(self._domain.points) == 1:
            return _reversals(values, 1e-10 * self._domain.spread)
        total = 0
        for column in columns_used(expr):
            points = np.repeat(self._anchors[..., None], _STEPS, axis=2)
            points[column] = self._steps[column]
            total += sum(_reversals(line, 1e-10 * self._domain.spread) for line in evaluate(expr, points))
        return total / _LINES


def _reversals(values: np.ndarray, tolerance: float) -> int:
    steps = np.diff(values[np.isfinite(values)])
    return int(np.count_nonzero(np.diff(np.sign(steps[np.abs(steps) > tolerance]))))
