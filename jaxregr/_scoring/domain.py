"""How a formula behaves between the data points: where its arguments change sign, and whether it has poles."""

from collections.abc import Iterator

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, call, evaluate, is_number, nodes
from .._core.operators import ABS, COS, DIV, LOG, MUL, NEG, POW, SQRT, TAN

_PROBES = 512


class Domain:
    """The data's range: an interval for one variable, and the segments between rows for several."""

    def __init__(
        self, data: Dataset, width: int | None = None, predicts_y: bool = True, beyond: np.ndarray | None = None
    ) -> None:
        """`width` counts the columns that those of `data` were chosen from. Unless a formula `predicts_y`, the range
        of y says nothing of its values. A formula must be regular out to the points `beyond` too."""
        self.predicts_y = predicts_y
        self.data, self.width, columns = data, width or len(data.columns), data.columns
        if len(columns) == 1:
            x = np.sort(columns[0])
            between = np.concatenate([np.linspace(x[0], x[-1], _PROBES), (x[1:] + x[:-1]) / 2])[None]
            self.points = np.unique(np.hstack([columns, between]))[None]
        else:
            rng = np.random.default_rng(0)
            first, second = rng.integers(len(data), size=(2, _PROBES))
            between = columns[:, first] + rng.uniform(size=_PROBES) * (columns[:, second] - columns[:, first])
            self.points = np.hstack([columns, between])
        self._probes = self.points if beyond is None else np.hstack([self.points, beyond])
        self._probes = np.sort(self._probes) if len(columns) == 1 else self._probes
        self._centre, self.spread = float(np.median(data.y)), float(np.ptp(data.y) or np.abs(data.y).max() or 1)

    def is_regular(self, expr: Expr) -> bool:
        """Whether the formula is finite, with no wild spike, over the whole range."""
        reach = 10 * self.spread if self.predicts_y else np.inf
        if not np.all(np.abs(evaluate(expr, self._probes) - self._centre) < reach):
            return False
        return not self.has_pole(expr)

    def has_pole(self, expr: Expr) -> bool:
        return any(self._blows_up(expr, guard) for node in nodes(expr) for guard in _guards(node))

    def _blows_up(self, expr: Expr, guard: Expr) -> bool:
        """Close in on where `guard` crosses zero, and see whether the formula grows there: sin(u)/u does not."""
        negative = evaluate(guard, self._probes) < 0
        crossings = np.flatnonzero(negative[1:] != negative[:-1])[:4]
        for begin, end in zip(self._probes.T[crossings], self._probes.T[crossings + 1], strict=True):
            seen = []
            for _ in range(3):
                line = np.linspace(begin, end, 65).T
                signs = evaluate(guard, line) < 0
                step = int(np.argmax(signs[1:] != signs[:-1]))
                begin, end = line[:, step], line[:, step + 1]
                seen.append(np.column_stack([2 * begin - end, 2 * end - begin]))
            values = evaluate(expr, np.hstack(seen[1:])).reshape(2, 2)
            if not np.isfinite(values).all() or not np.all(np.abs(values[1] - values[0]) < 0.003 * self.spread):
                return True
        return False


def without_abs(expr: Expr, points: np.ndarray) -> Expr:
    """Drop each abs whose argument keeps its sign on these points."""
    if not expr.args:
        return expr
    args = tuple([without_abs(arg, points) for arg in expr.args])
    if expr.op is ABS:
        values = evaluate(args[0], points)
        if values.min() >= 0 or values.max() <= 0:
            return args[0] if values.min() >= 0 else call(NEG, args[0])
    return Expr(expr.op, args)


def _guards(node: Expr) -> Iterator[Expr]:
    """The expressions at whose zeros this node is infinite."""
    if node.op is DIV or node.op is LOG:
        yield from _factors(node.args[-1])
    elif node.op is POW and not (is_number(node.args[1]) and node.args[1].value >= 0):
        yield from _factors(node.args[0])
    elif node.op is TAN:
        yield call(COS, node.args[0])


def _factors(expr: Expr) -> Iterator[Expr]:
    if expr.op in (MUL, ABS, NEG, SQRT, POW, DIV):
        for arg in expr.args if expr.op is MUL else expr.args[:1]:
            yield from _factors(arg)
    elif not is_number(expr):
        yield expr
