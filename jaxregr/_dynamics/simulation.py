"""One long simulation, which ends with a status however the system behaves."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MOST_STEPS = 100_000  # beside a few for each time that is asked for
_TOLERANCE = 1e-9


class Simulation(NamedTuple):
    states: np.ndarray  # (times, variables), and NaN beyond `reached`
    status: str  # "complete", "blew_up", "undefined" or "max_steps"
    reached: float  # the time


def simulated(
    rates: Callable[[np.ndarray], np.ndarray], start: np.ndarray, t: np.ndarray, sizes: np.ndarray
) -> Simulation:
    """By LSODA, which suits stiff systems and others, and needs no compilation. `sizes` are the states' usual ones."""
    from scipy.integrate import LSODA  # slow to import

    states, elapsed, done = np.full((len(t), len(start)), np.nan), t - t[0], 1
    states[0], status, reached, last = start, "max_steps", 0.0, start
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        solver = LSODA(lambda _, x: rates(x), 0.0, start, elapsed[-1], rtol=_TOLERANCE, atol=1e-3 * _TOLERANCE * sizes)
        for _ in range(_MOST_STEPS + 10 * len(t)):
            if done == len(t):
                return Simulation(states, "complete", float(t[-1]))
            solver.step()
            if solver.status == "failed" or not np.isfinite(solver.y).all() or not solver.t > reached * (1 + 1e-14):
                status = "blew_up" if np.any(np.abs(last) > 1e3 * np.maximum(sizes, np.abs(start))) else "undefined"
                break
            reached, last, passed = solver.t, solver.y, int(elapsed.searchsorted(solver.t, "right"))
            if passed > done:
                states[done:passed], done = solver.dense_output()(elapsed[done:passed]).T, passed
    return Simulation(states, status, float(t[0] + reached))
