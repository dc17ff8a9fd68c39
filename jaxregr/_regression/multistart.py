"""Starts for a named formula: many drawn from the data and fitted in one batch, then redrawn around the best."""

import numpy as np

from .._core.expression import Expr, call, constant, map_parameters, parameters
from .._core.operators import DIV, MUL, NEG, PARAMETER, Operator
from .._core.programs import encode
from .._fitting.engine import Effort, Fitter
from .._fitting.kernel import Jobs
from .._fitting.starts import analyse
from .._noise.objective import Objective
from .direct import Limits

_SCREENING_ROWS = 256


def random_starts(
    given: np.ndarray, limits: Limits, count: int, rng: np.random.Generator, anywhere: bool
) -> np.ndarray:
    """Each NaN drawn between its limits, if it has two. The others stay NaN, unless they may be drawn `anywhere`."""
    u, bounded = rng.uniform(size=(count, len(given))), np.isfinite(limits.lower) & np.isfinite(limits.upper)
    low, high = (np.where(bounded, limit, 0) for limit in limits)
    size = 10 ** rng.normal(0, 1.2, u.shape)
    unbounded = np.where(
        np.isfinite(limits.lower),
        limits.lower + size,
        np.where(np.isfinite(limits.upper), limits.upper - size, np.where(u < 0.25, -size, size)),
    )
    return np.where(
        np.isnan(given), np.where(bounded, low + u * (high - low), unbounded if anywhere else np.nan), given
    )


def distance(params: np.ndarray, near: np.ndarray) -> np.ndarray:
    """In orders of magnitude, with a change of sign counting as five. NaNs in `near` do not count."""
    with np.errstate(all="ignore"):
        apart = np.abs(np.log10(np.abs(params / near))) + 5 * (params * near < 0)
    return np.nan_to_num(apart, posinf=0).sum(axis=-1)


def nudged(starts: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Off a point where some row is 0/0, as when a shift equals one of the x."""
    size = min(1.0, float(np.abs(columns).max()) or 1.0)
    return np.where(starts == 0, 1e-6 * size, starts * (1 + 1e-8 * np.arange(1, starts.shape[-1] + 1)))


def _with_parameters_last(expr: Expr) -> Expr:
    """A start is drawn to suit what its parameter multiplies, so x*L/1.55e-6 becomes (x/1.55e-6)*L."""

    def factors(node: Expr, op: Operator) -> list[tuple[Operator, Expr]]:
        if node.op is NEG:
            return [(MUL, constant(-1)), *factors(node.args[0], op)]
        if node.op not in (MUL, DIV):
            return [(op, _with_parameters_last(node))]
        return factors(node.args[0], op) + factors(node.args[1], op if node.op is MUL else DIV if op is MUL else MUL)

    if expr.op not in (MUL, DIV) or len(listed := factors(expr, MUL)) > 100:
        return expr._replace(args=tuple(map(_with_parameters_last, expr.args)))
    listed.sort(key=lambda pair: (pair[1].op is PARAMETER, pair[0] is DIV))
    result = listed.pop(0)[1] if listed[0][0] is MUL else constant(1)
    for op, factor in listed:
        result = call(op, result, factor)
    return result


def promising_starts(
    expr: Expr, objective: Objective, given: np.ndarray, limits: Limits, seed: int, near: np.ndarray
) -> np.ndarray:
    """A few starts, best first. The values in `given` are kept as starts, and each NaN is found.

    Of minima that are equally good, as when two terms trade places, the one nearest to `near` is kept.
    """
    data, free, rng = objective.data, limits.lower < limits.upper, np.random.default_rng(seed)
    form = _with_parameters_last(map_parameters(expr, lambda i, leaf: leaf if free[i] else constant(given[i])))
    names, programs = [leaf.name for leaf in parameters(expr)], encode([form])
    free = np.array([names.index(leaf.name) for leaf in parameters(form)])
    fitter = Fitter(data.columns, data.y, objective.weights, objective.loss)
    own_limits, linear = Limits(limits.lower[free], limits.upper[free]), analyse(programs)[1][0]
    missing = np.isnan(given[free])
    count = int(min(4096, 64 * 3.0 ** np.sum(missing & ~linear))) if missing.any() else 1

    def ranked(starts: np.ndarray, effort: Effort, keep: int) -> np.ndarray:
        jobs = Jobs(np.zeros(len(starts), int), starts, rng.integers(2**32, size=len(starts)))
        found = fitter.fit(programs, effort, jobs)
        outside = ((found.params < own_limits.lower) | (found.params > own_limits.upper)).any(axis=1)
        # Equal losses are one minimum, reached again.
        nearest = np.argsort(distance(found.params, near[free]), kind="stable")
        order = nearest[np.unique(np.round(np.log(np.abs(found.sse[nearest]) + 1e-300), 7), return_index=True)[1]]
        order = order[np.isfinite(found.sse[order])]
        return found.params[np.concatenate([order[~outside[order]][:keep], order[outside[order]][:keep]])]

    starts = random_starts(given[free], own_limits, count, rng, anywhere=False)
    starts[1::4] = random_starts(given[free], own_limits, count, rng, anywhere=True)[1::4]
    starts[:, missing & linear] = np.nan
    starts[1::2] = nudged(starts[1::2], data.columns)
    leaders = np.zeros((0, len(free)))
    for _ in range(4 if np.sum(missing & ~linear) > 1 else 1):
        survivors = ranked(starts, Effort(25, 1e-5, rows=_SCREENING_ROWS), keep=48)
        if not len(survivors := np.vstack([leaders, survivors])):
            break
        leaders = ranked(survivors, Effort(400, 1e-10, rows=16 * _SCREENING_ROWS), keep=4)
        starts = leaders[rng.integers(len(leaders), size=count // 4)] if len(leaders) else starts
        starts = np.where(missing & (linear | (rng.uniform(size=starts.shape) < 0.35)), np.nan, starts)
    found = np.tile(given, (len(leaders), 1))
    found[:, free] = leaders
    return found
