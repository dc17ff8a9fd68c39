"""The way to one formula's best fit: from the user's start, and then from ones further afield until a fit is sound."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core.expression import Expr, custom_operators, evaluate
from .._core.neighbours import nearest_rows
from .._fitting.first_order import GAUSS_NEWTON, Optimizer
from .._fitting.solution import Solution, Status
from .._noise.objective import Objective
from .aliases import slower_waves
from .direct import Fit, Limits, fit_directly
from .multistart import distance, nudged, promising_starts, random_starts

_LITTLE = 0.1  # of the loss of a constant: a fit that removes no more may be in a side lobe
_CLEAR_GAIN = 8  # nats, for which a minimum near the user's start is given up; chance gives a wave about half


class Best(NamedTuple):
    solution: Solution
    remark: str  # for the user, if their start was given up


@dataclass(frozen=True)
class Attempts:
    expr: Expr
    objective: Objective
    given: np.ndarray  # NaN where no start was
    limits: Limits
    optimizers: Sequence[Optimizer]
    max_iter: int | None

    def best(self, seed: int) -> Best:
        complete = not np.isnan(self.given).any()
        own = self._from_own_start() if complete else Fit(Solution(self.given, np.inf, Status.INVALID, 0), True)
        best, settled = own.solution, own.solution.status == Status.CONVERGED and not own.flat
        if settled and self._explains_much(best):
            return Best(best, "")
        for starts in self._other_starts(seed):
            sound = False
            for fit in sorted(map(self._from, starts), key=lambda fit: distance(fit.solution.params, self.given)):
                if fit.solution.sse * (1 + (1e-9 if best.status == Status.CONVERGED else -1e-9)) < best.sse:
                    best, sound = fit.solution, fit.solution.status == Status.CONVERGED and not fit.flat
            if sound and self._explains_much(best):
                break
        with np.errstate(all="ignore"):
            gain = self.objective.neg_log_likelihood(own.solution.sse) - self.objective.neg_log_likelihood(best.sse)
        if best is own.solution or (settled and not gain > _CLEAR_GAIN):
            return Best(own.solution, "")
        remark = ""
        invalid = own.solution.status == Status.INVALID
        if complete and (invalid or (gain > _CLEAR_GAIN and not self._explains_much(own.solution))):
            fault = "the formula or its loss is not finite there" if invalid else "its fit explains little of y"
            remark = f"the start was given up, since {fault}. This fit is from another"
        return Best(self.slowest_alias(best), remark)

    def polish(self, objective: Objective, start: np.ndarray) -> Solution:
        return self._from(start, objective).solution

    def _from(self, starts: np.ndarray, near: Objective | None = None) -> Fit:
        for stage in self.optimizers:
            steps = (2000 if stage == GAUSS_NEWTON else 5000) if self.max_iter is None else self.max_iter
            fit = fit_directly(self.expr, near or self.objective, starts, self.limits, stage, steps, near=bool(near))
            starts = fit.solution.params
        return fit

    def _from_own_start(self) -> Fit:
        fit = self._from(self.given)
        if fit.solution.status == Status.INVALID and self.max_iter != 0:
            return self._from(np.clip(nudged(self.given, self.objective.data.columns), *self.limits))
        return fit

    def _explains_much(self, found: Solution) -> bool:
        """Beside a constant, and beside each row's neighbour, which shows how much there is to explain."""
        objective, y = self.objective, self.objective.data.y
        weights = (objective.weights / objective.weights.max()) ** 2
        constant = float(objective.total(np.full(len(y), weights @ y / weights.sum())))
        if found.sse <= constant / 2 or len(y) < 8 or not np.isfinite(constant):
            return True
        sample = objective.on_rows(
            slice(None, None, -(-len(y) // 1024)) if not objective.data.is_correlated else slice(None)
        )
        noise = (
            float(sample.total(sample.data.y[nearest_rows(sample.data.columns, 1)[:, 0]]))
            * len(y)
            / len(sample.data)
            / 2
        )
        return bool(constant - found.sse > max(_LITTLE * constant, (constant - noise) / 2))

    def _other_starts(self, seed: int) -> Iterator[list[np.ndarray]]:
        """Lists of starts: those that keep the values given, and then those that keep none."""
        expr, given, limits, rng = self.expr, self.given, self.limits, np.random.default_rng(seed)
        unknown = np.where(limits.lower < limits.upper, np.nan, given)
        persists = self.max_iter is None and self.optimizers[-1] == GAUSS_NEWTON
        for guide in [given, unknown][: 2 if persists else int(np.isnan(given).any())]:
            if not custom_operators(expr):
                starts = list(promising_starts(expr, self.objective, guide, limits, seed, near=given))
                clipped = any(np.any(start != np.clip(start, *limits)) for start in starts)
                yield starts + list(random_starts(guide, limits, 32 * clipped, rng, anywhere=True))
            elif np.isnan(guide).any():
                count = int(np.clip(1e6 / len(self.objective.data), 8, 128))
                yield [random_starts(guide, limits, count, rng, anywhere=True)]
            if np.array_equal(guide, unknown, equal_nan=True):
                return

    def slowest_alias(self, best: Solution) -> Solution:
        if best.status == Status.INVALID or custom_operators(self.expr) or self.objective.data.is_correlated:
            return best
        data = self.objective.data
        for _ in range(np.size(best.params)):  # one wave at a time
            values = evaluate(self.expr, data.columns, best.params)
            alike = 1e-4 * data.sse(values) + 1e-12 * self.objective.signal
            fits = (self._from(start).solution for start in slower_waves(self.expr, data, best.params, self.limits))
            same = (
                fit
                for fit in fits
                if np.sum(data.whiten(evaluate(self.expr, data.columns, fit.params) - values) ** 2) < alike
            )
            if (slower := next(same, None)) is None:
                break
            best = slower
        return best
