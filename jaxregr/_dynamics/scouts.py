"""Ordinary searches for each variable's smoothed slope, which supply forms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr
from .._core.primitives import PARAMETRIC, Primitive
from .._core.template import Template
from .._core.units import Units
from .._fitting.first_order import GAUSS_NEWTON
from .._noise.base import Gaussian
from .._scoring.criteria import SCORE
from .._search.candidates import front_of
from .._search.constraints import Constraints
from .._search.driver import Driver
from .._search.guesses import checked_guesses
from .._search.pipeline import Hosts
from .._search.problem import Problem
from .._search.settings import SplittingSettings, budgeted
from .series import Series
from .smoothing import Smooth

_FEWEST_ROWS, _MOST_ROWS = 64, 256
_OFFERED = 24  # of the best, beside the fronts


def slopes_of(series: Series, smooth: Smooth, variable: int, among: np.ndarray) -> Dataset:
    """On rows that are closer where the paths turn more. Neighbours share their errors, so these are widened until
    all together say only as much as the smoother's degrees of freedom do."""
    rows = np.flatnonzero(among)
    shares = np.cumsum(smooth.leverages[:, rows].max(axis=0) + 1e-9)
    count = int(np.clip(2 * shares[-1], _FEWEST_ROWS, _MOST_ROWS))
    chosen = rows[np.unique(shares.searchsorted((np.arange(count) + 0.5) * shares[-1] / count))]
    excess = math.sqrt(max(1, len(chosen) / max(smooth.leverages[variable, rows].sum(), 2)))
    slopes = smooth.slopes[variable, chosen]
    errors = np.maximum(excess * smooth.slope_errors[variable, chosen], 1e-5 * np.abs(slopes).max() + 1e-100)
    return Dataset(smooth.paths[:, chosen], slopes, errors, series.variables, "named")


def problem_of(
    data: Dataset, units: Units | None, guesses: list[str], primitives: Sequence[Primitive], forbid: Any, seed: int
) -> Problem:
    only = None if set(PARAMETRIC) <= set(primitives) else primitives
    constraints = Constraints.of(data, (), forbid, None, only, units)
    return Problem(
        table=data,
        noise=Gaussian(),
        infers_noise=False,
        primitives=constraints.usable(primitives),
        template=Template(),
        complexity=None,
        criterion=SCORE,
        constraints=constraints,
        optimizers=[GAUSS_NEWTON],
        max_size=None,
        seed=seed,
        settings=replace(
            budgeted(), splitting=SplittingSettings(most_variables=0, most_merged=0)
        ),  # a path does not fill a box
        guesses=checked_guesses(guesses, data, Template(), constraints, may_be_constant=True),
    )


class Scout:
    def __init__(self, problem: Problem) -> None:
        self._driver, self._has_ended = Driver(problem, Hosts()), False

    def forms(self, work: int, time_left: Callable[[], float]) -> list[Expr]:
        """After so much more work. The likeliest come first."""
        self._has_ended = self._has_ended or not self._driver.advance(work, math.inf, time_left)
        archive = self._driver.archive
        members = [c for c in archive.members if c.regular]
        if not members:
            return []
        found = [*archive.shortlist(_OFFERED), *front_of([c for c in members if c.plain]), *front_of(members)]
        return [c.expr for c in dict.fromkeys(found)]
