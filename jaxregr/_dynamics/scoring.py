"""The score of a fitted system, in the parts of an ordinary search's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core.expression import Expr, without_names
from .._core.operators import VARIABLE
from .._core.rounding import weighted_squares
from .._core.simplify import normal_form
from .._fitting.host import host_triangle
from .._noise.base import Gaussian
from .._scoring.precision import PARAMETER_NATS, faintness, number_prices
from .._scoring.shape import POLE_NATS
from .._search.problem import Problem
from .equations import Equation
from .measurement import FINEST
from .shooting import Equations, Fit, Shooting

# Rates are more often sums of products than other laws are: of mass action, or the first terms of a series.
_POLYNOMIAL_SHARE = 0.5
_TERMS = (0.02, 0.25, 0.35, 0.22, 0.1)  # the chance of so many; each further one has 0.4 of the last
_DEGREES = (0.15, 0.45, 0.27, 0.1)  # the same for a term's degree, with 0.2
_UNIT_COEFFICIENT_NATS = 3.0  # for being exactly 1 or −1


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
        nats += _UNIT_COEFFICIENT_NATS * (not coefficient.free)
        degree = int(sum(power.value for _, power in factors))
        nats -= math.log(_chance(_DEGREES, degree, 0.2) / math.comb(width + degree - 1, degree))
    return nats


class Judge:
    def __init__(self, shooting: Shooting, problems: Sequence[Problem]) -> None:
        """`problems` are those of each variable's slope."""
        self.shooting, self._problems = shooting, problems
        self._forms: dict[tuple[int, str], tuple[float, bool]] = {}
        series, seen = shooting.series, shooting.seen
        self._counts = np.maximum(seen.measured.sum(axis=1) - series.n_starts, 1)
        self._floor = float(np.mean((FINEST * series.spreads[:, None] / seen.sigma) ** 2))
        self._spreads = np.sqrt(list(map(weighted_squares, seen.y, 1 / seen.sigma, strict=True)))
        self._offsets = series.n_starts * np.log(series.spreads) - np.log(seen.sigma).sum(axis=1)
        self._units = np.log(seen.sigma * math.sqrt(math.tau * math.e)).sum(axis=1, where=seen.measured)

    def count(self, variables: list[int] | slice = slice(None)) -> int:
        """Of the measurements, less the runs' starts."""
        return int(self._counts[variables].sum())

    def _form(self, variable: int, equation: Equation) -> tuple[float, bool]:
        """Its price, and whether it is a polynomial."""
        if (key := (variable, equation.key)) not in self._forms:
            expr = without_names(equation.expr)
            nats = [_polynomial_nats(expr, len(self._problems)), self._problems[variable].score.form(expr)]
            either = -np.logaddexp(*(np.log([_POLYNOMIAL_SHARE, 1 - _POLYNOMIAL_SHARE]) - nats))
            self._forms[key] = either, math.isfinite(nats[0])
        return self._forms[key]

    def _prices(self, variable: int, equation: Equation) -> np.ndarray:
        problem, expr = self._problems[variable], without_names(equation.expr)
        form, is_polynomial = self._form(variable, equation)
        # Polynomials are too few for a coefficient of one to be a coincidence of the units.
        is_plain = problem.units or is_polynomial
        units = problem.score.dimensions(expr) if is_plain else number_prices(expr, problem.data, Gaussian()).units
        return np.array([form, units, POLE_NATS * problem.domain.has_pole(expr)])

    @np.errstate(all="ignore")
    def judged(
        self, equations: Equations, states: np.ndarray | None = None, rival: float = math.inf, steps: int = 10
    ) -> Judged | None:
        """Fitted and scored; or None, as soon as its score cannot come below the `rival`."""
        given = {i: equation for i, equation in enumerate(equations) if equation}
        exact = list(given)
        count, units = self.count(exact), self._units[exact].sum()
        least = sum(self._form(i, own)[0] + 2 * PARAMETER_NATS * len(own.values) for i, own in given.items())
        ceiling = count * (np.exp(2 * (rival - least - units) / count) - self._floor)
        if not ceiling > 0 or not (fit := self.shooting.fit(equations, states, ceiling, steps)):
            return None
        variance, sizes = fit.loss / count + self._floor, np.concatenate([[], *fit.values.values()])
        effects = (fit.linear.design * sizes).T
        precisions = host_triangle(effects).diagonal() if len(sizes) else sizes
        numbers = np.log(np.hypot(1, precisions / math.sqrt(variance))).sum() + PARAMETER_NATS * len(sizes)
        numbers += faintness(effects, self._spreads[exact].min())
        # Each run's start is fitted too, and the determinant of the gaps' covariance holds how precisely.
        starts = np.log(fit.linear.factor[0]).sum() + self._offsets[exact].sum()
        form, dimensions, shape = np.sum([self._prices(i, own) for i, own in enumerate(fit.equations) if own], axis=0)
        parts = {"fit": count / 2 * math.log(variance) + units, "form": form, "parameters": numbers + starts}
        parts = {name: float(nats) for name, nats in (parts | {"units": dimensions, "shape": shape}).items()}
        return Judged(fit, parts) if math.isfinite(sum(parts.values())) else None
