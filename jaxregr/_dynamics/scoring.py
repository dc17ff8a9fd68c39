"""The score of a fitted system, in the parts of an ordinary search's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core.expression import Expr
from .._core.operators import VARIABLE
from .._core.simplify import normal_form
from .._fitting.host import host_triangle
from .._scoring.precision import PARAMETER_NATS
from .._scoring.shape import POLE_NATS
from .._search.problem import Problem
from .equations import Equation
from .measurement import FINEST
from .shooting import Equations, Fit, Shooting

# Rates are more often sums of products than other laws are: of mass action, or the first terms of a series.
_POLYNOMIAL_SHARE = 0.5
_TERMS = (0.02, 0.25, 0.35, 0.22, 0.1)  # the chance of so many; each further one has 0.4 of the last
_DEGREES = (0.15, 0.45, 0.27, 0.1)  # the same for a term's degree, with 0.2


class Judged(NamedTuple):
    fit: Fit
    parts: dict[str, float]

    @property
    def score(self) -> float:
        return sum(self.parts.values())


def _chance(table: Sequence[float], outcome: int, decay: float) -> float:
    return table[min(outcome, len(table) - 1)] * decay ** max(outcome - len(table) + 1, 0)


def _polynomial_nats(expr: Expr, width: int) -> float:
    """Infinite if it is none."""
    terms = normal_form(expr).terms
    nats = -math.log(_chance(_TERMS, len(terms), 0.4) * math.factorial(len(terms)))
    for coefficient, factors in terms:
        plain = all(isinstance(base, Expr) and base.op is VARIABLE for base, _ in factors)
        whole = all(not power.free and power.value in range(1, 10) for _, power in factors)
        if not (plain and whole and (coefficient.free or abs(coefficient.value) == 1)):
            return math.inf
        degree = int(sum(power.value for _, power in factors))
        nats -= math.log(_chance(_DEGREES, degree, 0.2) / math.comb(width + degree - 1, degree))
    return nats


class Judge:
    def __init__(self, shooting: Shooting, problems: Sequence[Problem]) -> None:
        """`problems` are those of each variable's slope."""
        self.shooting, self._problems = shooting, problems
        series, seen = shooting.series, shooting.seen
        self._counts = np.maximum(seen.measured.sum(axis=1) - len(series.slices), 1)
        self._floor = float(np.mean((FINEST * series.spreads[:, None] / seen.sigma) ** 2))
        self._offsets = len(series.slices) * np.log(series.spreads) - np.log(seen.sigma).sum(axis=1)
        self._units = np.log(seen.sigma * math.sqrt(math.tau * math.e)).sum(axis=1, where=seen.measured)

    def count(self, variables: list[int] | slice = slice(None)) -> int:
        """Of the measurements, less the runs' starts."""
        return int(self._counts[variables].sum())

    def _prices(self, variable: int, equation: Equation) -> np.ndarray:
        problem, expr = self._problems[variable], equation.expr
        forms = np.array([_polynomial_nats(expr, len(self._problems)), problem.score.form(expr)])
        form = -np.logaddexp(*(np.log([_POLYNOMIAL_SHARE, 1 - _POLYNOMIAL_SHARE]) - forms))
        return np.array([form, problem.score.dimensions(expr), POLE_NATS * problem.domain.has_pole(expr)])

    @np.errstate(all="ignore")
    def judged(
        self, equations: Equations, states: np.ndarray | None = None, rival: float = math.inf, steps: int = 10
    ) -> Judged | None:
        """Fitted and scored; or None, as soon as its score cannot come below the `rival`."""
        exact = [i for i, equation in enumerate(equations) if equation]
        count, units = self.count(exact), self._units[exact].sum()

        def prices(some: Equations) -> np.ndarray:
            return np.sum([self._prices(i, equation) for i, equation in enumerate(some) if equation], axis=0)

        least = prices(equations)[0] + sum(2 * PARAMETER_NATS * len(own.values) for own in filter(None, equations))
        ceiling = count * (np.exp(2 * (rival - least - units) / count) - self._floor)
        if not ceiling > 0 or not (fit := self.shooting.fit(equations, states, ceiling, steps)):
            return None
        variance, sizes = fit.loss / count + self._floor, np.concatenate([[], *fit.values.values()])
        precisions = host_triangle((fit.linear.design * sizes).T).diagonal() if len(sizes) else sizes
        numbers = np.log(np.hypot(1, precisions / math.sqrt(variance))).sum() + PARAMETER_NATS * len(sizes)
        # Each run's start is fitted too, and the determinant of the gaps' covariance holds how precisely.
        starts = np.log(fit.linear.factor[0]).sum() + self._offsets[exact].sum()
        form, dimensions, shape = prices(fit.equations)
        parts = {"fit": count / 2 * math.log(variance) + units, "form": form, "parameters": numbers + starts}
        parts = {name: float(nats) for name, nats in (parts | {"units": dimensions, "shape": shape}).items()}
        return Judged(fit, parts) if math.isfinite(sum(parts.values())) else None
