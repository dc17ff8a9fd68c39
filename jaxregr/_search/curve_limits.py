"""Shapes and a range that a model must keep over the whole box of the data, and fits that keep them.

They are tested on lines through the box. A fit that breaks one is repeated with a growing penalty where it did.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._core.checks import numbers
from .._core.data import Dataset
from .._core.derivatives import linearised
from .._core.expression import Expr, columns_used, evaluate, parameters, with_values
from .._core.names import by_column
from .._core.printer import node_count
from .._fitting.engine import Meter
from .._fitting.first_order import GAUSS_NEWTON
from .._noise.objective import Objective
from .._regression.direct import Limits, fit_directly
from .settings import Costs

# The order of the difference, and the sign that it must have.
SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
_MARGIN = 1e-3  # of y's range, across the box: what a fit aims to have to spare, for the points between those tested
_ROUNDS, _WORST = 7, 24  # of penalties; and the places that each adds
_ZOOMS = (0.3, 0.08, 0.02)  # shares of the box, around the lines that come nearest to breaking a limit


@dataclass(frozen=True)
class CurveLimits:
    shapes: tuple[tuple[str, str], ...]  # variable and shape
    low: float
    high: float
    box: tuple[tuple[str, float, float], ...]  # each variable's ends

    @classmethod
    def of(cls, shape: Any, y_range: Any, data: Dataset) -> CurveLimits | None:
        if shape is not None and not isinstance(shape, Mapping) and len(data.columns) == 1:
            shape = [shape]
        shapes = []
        for column, some in ({} if shape is None else by_column(shape, data.variables, "shape")).items():
            name, listed = data.names[column], list(some) if isinstance(some, list | tuple) else [some]
            if unknown := [word for word in listed if not isinstance(word, str) or word not in SHAPES]:
                raise ValueError(f"the shape of {name} must be among {', '.join(SHAPES)}, not {unknown[0]!r}")
            if len({SHAPES[word][0] for word in listed}) < len(set(listed)):
                raise ValueError(f"the shapes of {name} contradict each other: {', '.join(listed)}")
            shapes += [(name, word) for word in dict.fromkeys(listed)]
        ends = numbers((None, None) if y_range is None else y_range, "y_range")
        if ends.shape != (2,) or ends[0] >= ends[1]:
            raise ValueError(f"y_range must be (lower, upper), either of which may be None; got {y_range!r}")
        low, high = np.where(np.isnan(ends), [-np.inf, np.inf], ends).tolist()
        if data.y.min() > high or data.y.max() < low:
            raise ValueError(f"every y is outside y_range: they go from {data.y.min():g} to {data.y.max():g}")
        box = zip(data.names, data.columns.min(axis=1).tolist(), data.columns.max(axis=1).tolist(), strict=True)
        return cls(tuple(shapes), low, high, tuple(box)) if shapes or np.isfinite([low, high]).any() else None


class _Places(NamedTuple):
    """At each, a weighted sum of the model's values at three points, plus a number, must not be negative."""

    points: np.ndarray  # (variables, places, 3)
    weights: np.ndarray  # (places, 3)
    offsets: np.ndarray


class _Test(NamedTuple):
    column: int  # along which its lines run
    order: int
    sign: int
    offset: float = 0.0


class Enforcer:
    def __init__(self, limits: CurveLimits, data: Dataset, meter: Meter, costs: Costs) -> None:
        self._meter, self._costs = meter, costs
        ends = {name: (low, high - low) for name, low, high in limits.box}
        self._low, self._span = np.array([ends[name] for name in data.names]).T
        self._unit = float(np.ptp(data.y) or np.abs(data.y).max() or 1)
        self._tests = [
            _Test(data.names.index(name), *SHAPES[word]) for name, word in limits.shapes if name in data.names
        ]
        self._tests = [test for test in self._tests if self._span[test.column] > 0]
        for sign, end in ((1, limits.low), (-1, limits.high)):
            self._tests += [_Test(i, 0, sign, -sign * end) for i in range(len(self._span)) if math.isfinite(end)]

    def hold(self, expr: Expr, thorough: bool = False) -> bool:
        places = self._broken(expr, thorough)
        return places is not None and not len(places.offsets)

    @np.errstate(all="ignore")
    def steered(
        self, expr: Expr, objective: Objective, thorough: bool = False, ceiling: float = math.inf
    ) -> Expr | None:
        """`expr` itself if it keeps the limits; else its best fit that does, or None if none is below the ceiling."""
        params = np.array([leaf.value for leaf in parameters(expr)])
        pressed, free = list[_Places](), Limits.unbounded(len(params))
        # An exact fit has no loss for a penalty to be measured against.
        least = 1e-4 * float(objective.total(np.full(len(objective.data), objective.data.y.mean()))) + objective.floor
        loss = max(float(objective.total(evaluate(expr, objective.data.columns))), least)
        for turn in range(_ROUNDS + 1):
            if (places := self._broken(expr, thorough)) is not None and not len(places.offsets):
                return expr
            if places is None or not len(params) or turn == _ROUNDS or not math.isfinite(loss):
                break
            pressed.append(places)
            penalty = partial(_shortfalls, expr, _joined(pressed), math.sqrt(loss) * 3 * 8.0**turn)
            effort = (20, 1e-7) if thorough else (8, 1e-3 / len(objective.data))
            found = fit_directly(expr, objective, params, free, GAUSS_NEWTON, *effort, penalty=penalty).solution
            self._meter.work += self._costs.steering * (int(found.iterations) + 1) * node_count(expr)
            expr = with_values(expr, params := found.params)
            if objective.total(evaluate(expr, objective.data.columns)) > ceiling:  # a larger penalty only raises it
                break
        return None

    @np.errstate(all="ignore")
    def _broken(self, expr: Expr, thorough: bool) -> _Places | None:
        """The worst places. None if the model is not finite all over the box."""
        used, rng = columns_used(expr), np.random.default_rng(0)
        found = [_Places(np.zeros((len(self._span), 0, 3)), np.zeros((0, 3)), np.zeros(0))]
        several = len(used) > 1
        steps = _steps((129 if several else 4097) if thorough else 33 if several else 257)
        for test in self._tests:
            if test.column not in used and (test.order or used or test.column):
                continue
            anchors = _anchors(len(self._span), (384 if thorough else 48) if several else 1)
            for zoom in (*_ZOOMS[: 3 * (thorough and several)], 0):
                places, least = self._along(expr, test, anchors, steps)
                if places is None:
                    return None
                found.append(places)
                nearest = np.repeat(anchors[:, np.argsort(least)[:6]], 16, axis=1)
                anchors = np.clip(nearest + zoom * rng.uniform(-1, 1, nearest.shape), 0, 1)
        return _joined(found)

    def _along(
        self, expr: Expr, test: _Test, anchors: np.ndarray, steps: np.ndarray
    ) -> tuple[_Places | None, np.ndarray]:
        """The worst places on lines through the anchors, and the least that each line has to spare."""
        shares = np.repeat(anchors[..., None], len(steps), axis=2)
        shares[test.column] = steps
        points = self._low[:, None, None] + self._span[:, None, None] * shares
        values = evaluate(expr, points.reshape(len(points), -1)).reshape(points.shape[1:])
        if not np.isfinite(values).all():
            return None, values
        at = np.minimum(np.arange(len(steps) - test.order)[:, None] + np.arange(3), len(steps) - 1)
        weights, offset = test.sign * _differences(steps[at], test.order) / self._unit, test.offset / self._unit
        terms = values[:, at] * weights
        spare = terms.sum(axis=2) + offset + 1e-14 * np.abs(terms).sum(axis=2)
        broken = np.flatnonzero(spare < 0)
        broken = broken[np.argsort(spare.ravel()[broken])[:: 1 + len(broken) // _WORST]]
        line, place = np.unravel_index(broken, spare.shape)
        places = _Places(points[:, line[:, None], at[place]], weights[place], np.full(len(line), offset))
        return places, spare.min(axis=1)


def _joined(some: list[_Places]) -> _Places:
    points, weights, offsets = zip(*some, strict=True)
    return _Places(np.concatenate(points, axis=1), np.concatenate(weights), np.concatenate(offsets))


def _shortfalls(expr: Expr, places: _Places, weight: float, params: np.ndarray) -> np.ndarray:
    """As rows of a least-squares problem: their slopes, and then themselves."""
    both = linearised(expr, places.points.reshape(len(places.points), -1), params)
    both = np.sum(both.reshape(len(both), -1, 3) * places.weights, axis=2)
    both[-1] += places.offsets - _MARGIN
    return weight * both * (both[-1] < 0)


def _differences(x: np.ndarray, order: int) -> np.ndarray:
    """The weights that give a value, a slope or a curvature from the values at each three x."""
    first, second = x[:, 1] - x[:, 0], x[:, 2] - x[:, 1]
    if order == 2:
        return np.column_stack([1 / first, -1 / first - 1 / second, 1 / second]) * (2 / (first + second))[:, None]
    return np.outer(1 / first, [-1, 1, 0]) if order else np.outer(np.ones(len(x)), [1, 0, 0])


@cache
def _steps(count: int) -> np.ndarray:
    """From 0 to 1, and closer towards the ends, where curves are steepest."""
    near = 0.5 ** np.arange(1, 7) / (count - 1)
    return np.sort(np.concatenate([np.linspace(0, 1, count), near, 1 - near]))


@cache
def _anchors(width: int, count: int) -> np.ndarray:
    """In the unit box: a third at its corners, a third on its faces and edges, and the rest inside."""
    rng = np.random.default_rng(0)
    inside = rng.uniform(size=(width, count))
    return np.where(rng.uniform(size=inside.shape) < np.resize([1, 0.5, 0], count), inside.round(), inside)
