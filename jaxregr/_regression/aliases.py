"""On evenly spaced rows many frequencies give the same values. Of those, the lowest is what people mean."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, call, columns_used, evaluate, nodes, parameter, parameters
from .._core.operators import ADD, COS, SIN, TAN
from .._fitting.first_order import GAUSS_NEWTON
from .._noise.objective import Objective
from .direct import Limits, fit_directly


def slower_waves(expr: Expr, data: Dataset, params: np.ndarray, limits: Limits) -> Iterator[np.ndarray]:
    """Parameters under which a wave takes the same values on the rows, but with fewer turns between them."""
    names = [leaf.name for leaf in parameters(expr)]
    for phase in dict.fromkeys(node.args[0] for node in nodes(expr) if node.op in (SIN, COS, TAN)):
        own = [names.index(leaf.name) for leaf in parameters(phase)]
        # The square of a wave repeats in half a turn.
        for column, period in itertools.product(sorted(columns_used(phase)) if own else (), (math.pi, math.tau)):
            rows = data.rows(np.argsort(data.columns[column], kind="stable"))
            angles = evaluate(phase, rows.columns, params[own])
            slow = np.unwrap(angles, period=period)
            if not np.ptp(slow) < 0.99 * np.ptp(angles):
                continue
            for target in (-slow, slow) if np.dot(np.diff(slow), np.diff(angles)) < 0 else (slow,):
                values = _matched(phase, replace(rows, y=target, sigma=None), params[own], limits, own, period)
                if values is not None:
                    changed = params.copy()
                    changed[own] = values
                    yield changed


def _matched(
    phase: Expr, target: Dataset, start: np.ndarray, limits: Limits, own: list[int], period: float
) -> np.ndarray | None:
    """The values that make `phase` the target's y, give or take whole periods."""
    lower, upper = limits.lower[own], limits.upper[own]
    shifted, wider = call(ADD, phase, parameter()), Limits(np.append(lower, -np.inf), np.append(upper, np.inf))
    target = replace(target, y=target.y - period * round(target.y[0] / period))
    found = fit_directly(shifted, Objective(target), np.append(start, 0), wider, GAUSS_NEWTON, 300).solution
    if not found.sse < 1e-6 * len(target):
        return None
    target = replace(target, y=target.y - period * round(found.params[-1] / period))
    return fit_directly(
        phase, Objective(target), found.params[:-1], Limits(lower, upper), GAUSS_NEWTON, 50
    ).solution.params
