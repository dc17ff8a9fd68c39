"""The price of how a curve behaves across the data's range, where the rows alone do not show it."""

import math
from functools import cache

import numpy as np

from .._core.expression import Expr, columns_used, evaluate
from .domain import Domain

POLE_NATS = 25.0  # no swing costs more, so data that plainly show a pole can have one
_TURN_NATS = 5.0  # for having a maximum or minimum at all
_UNSEEN_TURN_NATS = 2.0  # for each that falls between rows which do not show it
_MARGIN = 0.15  # of y's range, by which noise or a gap may well leave the rows short of the curve
_SWING_NATS, _SWING_UNIT = 4.0, 0.05  # for each factor of e in a swing beyond that, in this share of the range
_OUTSIDE_NATS = 20.0  # for leaving the values that y can have, beside a nat for each row's share of the range
_LINES, _STEPS = 6, 33  # along each variable, where there are several
_BEYOND = 0.5 ** np.arange(0, 9.25, 0.25)  # shares of the usual gap between rows, at which to look past the last one


def bounds_of(y: np.ndarray) -> tuple[float, float]:
    """What y can be, to judge by what it is: of one sign, or a proportion."""
    if y.min() >= 0:
        return 0, 1 if 0.5 < y.max() <= 1 else math.inf
    return -math.inf, 0 if y.max() <= 0 else math.inf


class Shape:
    def __init__(self, domain: Domain) -> None:
        data = domain.data
        self._domain, self._bounds, self._single = domain, bounds_of(data.y), len(data.columns) == 1
        self._tolerance = float(np.median(data.rounding))
        self._on_rows = (
            np.flatnonzero(np.isin(domain.points[0], data.columns[0])) if self._single else np.arange(len(data))
        )
        self._anchors = data.columns[:, np.random.default_rng(0).integers(len(data), size=_LINES)]
        self._steps = np.quantile(data.columns, np.linspace(0, 1, _STEPS), axis=1).T
        self._outskirts = cache(self._outskirts_of)

    @np.errstate(all="ignore")
    def nats(self, expr: Expr) -> float:
        values = evaluate(expr, self._domain.points)
        if not np.isfinite(values).all():
            return POLE_NATS + _OUTSIDE_NATS
        inside = self._turns(expr, values) + self._swings(expr, values)
        return inside + self._cliffs(expr, values) + self._outside(values) * self._domain.predicts_y

    def _outskirts_of(self, column: int) -> np.ndarray:
        """(variables, ends, steps): outward from the extreme rows, which come last. Many laws end at zero."""
        columns = self._domain.data.columns
        x, outward = columns[column], np.array([-1, 1])
        points = np.repeat(columns[:, [x.argmin(), x.argmax()], None], len(_BEYOND) + 1, axis=2)
        ends, gap = points[column, :, 0], np.ptp(x) / len(x)
        reach = np.where(ends * outward <= 0, np.minimum(gap, np.abs(ends) / 2), gap)
        points[column, :, :-1] += np.outer(outward * reach, _BEYOND)
        return points

    def _cliffs(self, expr: Expr, values: np.ndarray) -> float:
        """By how soon past the last row the curve has moved by y's whole range. So does a term that is there for that
        row alone, and the next measurement may well fall there."""
        if not (used := columns_used(expr)):
            return 0.0
        beyond = evaluate(expr, np.hstack([self._outskirts(column) for column in used]))
        spread = self._domain.spread if self._domain.predicts_y else max(self._domain.spread, np.ptp(values))
        gone = (np.abs(beyond[:, :-1] - beyond[:, -1:]) > spread).any(axis=0)
        return -_SWING_NATS * math.log(_BEYOND[gone].min()) if gone[1:].any() else 0.0

    def _outside(self, values: np.ndarray) -> float:
        share = np.mean((values < self._bounds[0] - self._tolerance) | (values > self._bounds[1] + self._tolerance))
        return float(_OUTSIDE_NATS + share * len(self._domain.data)) if share else 0.0

    def _swings(self, expr: Expr, values: np.ndarray) -> float:
        """By how far the curve goes beyond the rows on either side, or beyond any y."""
        on_rows = values[self._on_rows]
        y = self._domain.data.y if self._domain.predicts_y else on_rows
        spread = max(self._domain.spread, np.ptp(y))
        excesses = [values.max() - y.max(), y.min() - values.min()]
        excesses += [values.max() - on_rows.max(), on_rows.min() - values.min()]
        unseen = 0
        if self._single and len(on_rows) > 1:
            for sign in (1, -1):
                ends = np.maximum(sign * on_rows[:-1], sign * on_rows[1:])
                excesses.append(np.max(np.maximum.reduceat(sign * values, self._on_rows)[:-1] - ends))
            unseen = max(self._reversals(values) - self._reversals(on_rows), 0)
        swing = _SWING_NATS * math.log(math.hypot(1, max(max(excesses) / spread - _MARGIN, 0) / _SWING_UNIT))
        return (POLE_NATS if self._domain.has_pole(expr) else min(swing, POLE_NATS)) + _UNSEEN_TURN_NATS * unseen

    def _turns(self, expr: Expr, values: np.ndarray) -> float:
        """Along the one variable, or along each of several, on average over a few lines through the data."""
        count = self._doubt(values, values[self._on_rows]) if self._single else 0
        for column in () if self._single else sorted(columns_used(expr)):
            points = np.repeat(self._anchors[..., None], _STEPS, axis=2)
            points[column] = self._steps[column]
            count += sum(map(self._reversals, evaluate(expr, points))) / _LINES
        return _TURN_NATS * min(count, 1)

    def _doubt(self, values: np.ndarray, on_rows: np.ndarray) -> float:
        """A shallow turn is how a formula bends to noise. One that spans y's range is the point of the data."""
        fall, rise = (np.max(np.maximum.accumulate(side) - side) for side in (on_rows, -on_rows))
        return max(1 - min(fall, rise) / self._domain.spread, 0) if self._reversals(values) else 0

    def _reversals(self, values: np.ndarray) -> int:
        steps = np.diff(values[np.isfinite(values)])
        return int(np.count_nonzero(np.diff(np.sign(steps[np.abs(steps) > 1e-10 * self._domain.spread]))))
