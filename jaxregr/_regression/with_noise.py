"""Fits a formula's parameters together with those of its noise."""

from collections.abc import Callable

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, columns_used
from .._fitting.first_order import GAUSS_NEWTON
from .._fitting.solution import Solution
from .._noise.base import Noise
from .._noise.inference import INFERENCE_ROWS, inferred, simplest_form, with_rare_wild_rows
from .._noise.objective import Objective
from .._noise.true_x import seen_by
from .direct import Limits, fit_directly

Polish = Callable[[Objective, np.ndarray], Solution]  # from a start that is near the minimum
_ROUNDS = 60


def polished(
    expr: Expr, objective: Objective, start: np.ndarray, max_iter: int = 100, tolerance: float = 1e-12
) -> Solution:
    unbounded = Limits.unbounded(len(start))
    return fit_directly(expr, objective, start, unbounded, GAUSS_NEWTON, max_iter, tolerance, near=True).solution


def fit_with_noise(
    expr: Expr,
    data: Dataset,
    noise: Noise,
    found: Solution,
    polish: Polish,
    rounds: int = _ROUNDS,
    tolerance: float = 1e-9,
) -> tuple[Solution, Noise]:
    """The parameters and the noise each depend on the other, so they are fitted in turn until the likelihood rests."""
    before = np.nan
    for remaining in reversed(range(rounds + 1)):
        seen, prediction = seen_by(expr, data, found.params)
        noise = noise.refitted(seen, prediction, max(tolerance, 1e-7))
        now = noise.log_likelihood(seen, prediction)
        if not remaining or not np.isfinite(now) or abs(now - before) < tolerance or not found.params.size:
            break
        found, before = polish(noise.objective(seen, prediction), found.params), now
    return found, noise


def with_its_noise(
    expr: Expr, data: Dataset, noise: Noise, infer: bool, found: Solution, polish: Polish
) -> tuple[Solution, Noise]:
    """`found` minimises the objective that `noise` has before any fit."""
    if not infer:
        if noise.is_least_squares:
            return found, noise
        return fit_with_noise(expr, data, noise, found, polish, _ROUNDS * (not noise.is_settled))
    sample = data.sample(INFERENCE_ROWS)
    for _ in range(2):  # wild rows pull the first fit, and so hide how the rest's noise goes
        # A column that the formula does not use may be y itself.
        noise = inferred(*seen_by(expr, sample, found.params), along=sorted(columns_used(expr))).noise
        noise = noise if sample is data else with_rare_wild_rows(noise, *seen_by(expr, data, found.params))
        found, noise = fit_with_noise(expr, data, noise, found, polish)
    noise = simplest_form(noise, *seen_by(expr, data, found.params))
    return polish(noise.objective(data), found.params) if noise.is_least_squares and found.params.size else found, noise
