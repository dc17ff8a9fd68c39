"""One long simulation, which ends with a status however the system behaves."""

import math
import operator
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.expression import Expr
from .._core.operators import ADD, DIV, MUL, POW, SUB, VARIABLE, Operator

_MOST_STEPS = 100_000  # beside a few for each time that is asked for
_TOLERANCE = 1e-9
_ARITHMETIC: dict[Operator, Callable] = {
    ADD: operator.add,
    SUB: operator.sub,
    MUL: operator.mul,
    DIV: operator.truediv,
    POW: operator.pow,
}


class Simulation(NamedTuple):
    states: np.ndarray  # (times, variables), and NaN beyond `reached`
    status: str  # "complete", "blew_up", "undefined" or "max_steps"
    reached: float  # the time


def rates_of(exprs: list[Expr]) -> Callable[[np.ndarray], list[float]]:
    """A solver asks for one state at a time, where walking the trees would take ten times as long as the sums."""

    def function(node: Expr) -> Callable[[np.ndarray], float]:
        if not node.args:
            number = np.float64(node.value)
            return operator.itemgetter(int(number)) if node.op is VARIABLE else lambda x: number
        (first, *rest), apply = map(function, node.args), _ARITHMETIC.get(node.op, node.op.on_host)
        if len(rest) == 1:
            return lambda x, second=rest[0]: apply(first(x), second(x))
        return lambda x: apply(first(x), *[other(x) for other in rest])

    functions = list(map(function, exprs))
    return lambda x: [each(x) for each in functions]


def simulated(rates: Callable[[np.ndarray], Array], start: np.ndarray, t: np.ndarray, sizes: np.ndarray) -> Simulation:
    """By LSODA, which suits stiff systems and others, and needs no compilation. `sizes` are the states' usual ones."""
    from scipy.integrate import LSODA  # slow to import

    states, elapsed, done = np.full((len(t), len(start)), np.nan), t - t[0], 1
    states[0], status, reached = start, "max_steps", 0.0
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        solver = LSODA(lambda _, x: rates(x), 0.0, start, elapsed[-1], rtol=_TOLERANCE, atol=1e-3 * _TOLERANCE * sizes)
        for _ in range(_MOST_STEPS + 10 * len(t)):
            if done == len(t):
                return Simulation(states, "complete", float(t[-1]))
            last = solver.y
            solver.step()
            if (
                solver.status == "failed"
                or not math.isfinite(sum(solver.y.tolist()))
                or not solver.t > reached * (1 + 1e-14)
            ):
                status = "blew_up" if np.any(np.abs(last) > 1e3 * np.maximum(sizes, np.abs(start))) else "undefined"
                break
            if (reached := solver.t) >= elapsed[done]:
                passed = int(elapsed.searchsorted(reached, "right"))
                states[done:passed], done = solver.dense_output()(elapsed[done:passed]).T, passed
    return Simulation(states, status, float(t[0] + reached))
