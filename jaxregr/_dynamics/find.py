"""`find_dynamics`: checks the request, runs rounds of screening and refinement, and makes the result."""

import math
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.checks import require_between, require_count
from .._core.expression import parameters
from .._core.names import by_column
from .._core.parser import parse
from .._core.primitives import PrimitiveSet, resolve_primitives
from .._core.printer import to_text
from .._core.units import Units
from .._search.problem import Problem
from .._search.progress import Progress
from .._search.settings import PatienceSettings
from .equations import Equation
from .finals import Finals
from .league import League
from .sampling import sampled
from .scouts import Scout, problem_of, slopes_of
from .series import Series, prepare_series
from .smoothing import longest_interval, smoothed
from .system import System

_ROUNDS = 5  # with no time limit
_SCOUTING, _GROWTH = 400, 1.6  # units of work for each scout in the first round, and the factor from round to round
_LEAST_SHARE = 0.25  # of a time limit, which is used even if only noise is left


def find_dynamics(
    t: Any,
    states: Any,
    time_limit: float | None = None,
    *,
    groups: Any = None,
    guesses: Any = (),
    forbid: Sequence[str | tuple[str, str]] = (),
    primitives: PrimitiveSet = "parametric",
    x_units: Any = None,
    t_units: Any = None,
    seed: int = 0,
    progress: bool | None = None,
) -> System:
    """Find the differential equations, d(states)/dt = f(states), behind noisy time series. Time itself is no variable.

    Args:
        t: Increasing times, which may be uneven; or a list of them, one for each run.
        states: An array of shape (rows,) or (rows, variables), a dict of columns or a DataFrame; or a list of them,
            one for each run. NaN marks a missing value. Each variable's noise is inferred.
        time_limit: Seconds. Without one it ends when a round of work brings no gain, and repeats exactly. An interrupt
            returns what was found so far.
        groups: A label for each run. The search decides which parameters differ between the groups. Without it, all
            runs share every parameter.
        guesses: Systems to fit and rank beside those found. Each is a list of right-hand sides, or a dict of some by
            variable. A parameter's name stands for one value in all its equations.
        forbid: Functions to ban, by name, and (outer, inner) pairs not to nest.
        primitives: A list of primitives limits the equations to the functions in them.
        x_units: The unit of each variable, as a dict or a list. Every equation is then consistent.
        t_units: The unit of time.
        seed: Of the random starts.
        progress: Whether to show a bar. By default one appears after 2 s, in a terminal or notebook.

    >>> t = np.linspace(0, 4, 40)
    >>> find_dynamics(t, 5 * np.exp(-0.37 * t)).params.round(4).tolist()
    [-0.37]
    """
    began, series = time.monotonic(), prepare_series(t, states, groups)
    seconds = math.inf if time_limit is None else require_between(time_limit, "time_limit", 0, math.inf)
    options = resolve_primitives(primitives), forbid, _units(x_units, t_units, series), require_count(seed, "seed", 0)
    search = _Search(series, _guesses(guesses, series), *options)
    with closing(Progress(search, progress, math.inf, time_limit)) as bar:
        stopped, deadline = "budget", began + seconds - min(seconds / 2, search.finals.seconds)
        try:
            for ending in search.steps(deadline, _ROUNDS if time_limit is None else 1000):
                bar.show()
                patient = time_limit and ending != "exact" and time.monotonic() < began + _LEAST_SHARE * seconds
                if (ending and not patient) or (
                    time.monotonic() >= deadline and search.has_begun and search.league.ranked()
                ):
                    stopped = ending or "time_limit"
                    break
        except KeyboardInterrupt:
            if not search.league.ranked():
                raise
            stopped = "interrupted"
    try:
        return search.result(stopped)
    except KeyboardInterrupt:
        return search.finals.system(search.league, [], "interrupted", count=1)


def _units(x_units: Any, t_units: Any, series: Series) -> list[Units | None]:
    """Of each equation."""
    if (x_units is None) != (t_units is None):
        raise ValueError("give both x_units and t_units; write '' for a pure number")
    units = Units.of(x_units, t_units, series.variables)
    return [units and replace(units, y=units.columns[i] - units.y) for i in range(len(series.names))]


def _guesses(given: Any, series: Series) -> list[dict[int, str]]:
    listed = [given] if isinstance(given, str | Mapping) else list(given)
    if len(series.names) > 1 and listed and all(isinstance(entry, str) for entry in listed):
        listed = [listed]
    guesses = [by_column(entry, series.variables, "a guess") for entry in listed]
    for text in (text for guess in guesses for text in guess.values()):
        if {series.time, "t"} & {leaf.name for leaf in parameters(parse(text, series.names))}:
            raise ValueError(
                f"the guess {text!r} uses the time, but rates may depend only on {', '.join(series.names)}"
            )
    return guesses


class _Search:
    work = 0  # which is not counted: the bar follows the clock

    def __init__(
        self, whole: Series, guesses: list[dict[int, str]], primitives: Any, forbid: Any, units: list, seed: int
    ) -> None:
        series, self._guesses = sampled(whole), guesses
        (smooth, seen), self._n_groups = smoothed(series), series.n_groups
        series, self.has_begun = replace(series, longest=longest_interval(series, smooth)), False

        def problems(among: np.ndarray) -> list[Problem]:
            texts = ([guess[i] for guess in guesses if i in guess] for i in range(len(units)))
            tables = (slopes_of(series, smooth, i, among) for i in range(len(units)))
            return [problem_of(*some, primitives, forbid, seed) for some in zip(tables, units, texts, strict=True)]

        # Groups whose parameters differ may together follow no one law, so the first has scouts of its own.
        self._problems = problems(series.codes >= 0)
        sets = [self._problems, *([problems(series.codes == series.codes[0])] if series.n_groups > 1 else [])]
        self._scouts = [(i, Scout(problem)) for some in sets for i, problem in enumerate(some)]
        self._for_guesses = sets[-1]
        self.league = League(series, seen, smooth.paths, self._problems)
        self.finals = Finals(replace(whole, longest=series.longest), self._problems)

    def status(self, seconds: float) -> tuple[float, str]:
        best = (equation for judged in self.league.ranked()[:1] for equation in judged.fit.equations if equation)
        return 0.0, "; ".join(to_text(equation.expr, 3) for equation in best)

    def _guessed(self, number: int) -> list[Equation | None]:
        """With the values that suit the smoothed slopes."""
        found: list[Equation | None] = [None] * len(self._problems)
        for i, text in self._guesses[number].items():
            problem = self._for_guesses[i]
            found[i] = Equation.of_guess(
                problem.fitted_guesses[problem.guesses.index(text)].expr, number, self._n_groups
            )
        return found

    def steps(self, deadline: float, rounds: int) -> Iterator[str | None]:
        """Yields after each short step; at the end of a round, with a reason to end if there is one."""
        league, count = self.league, len(self._problems)
        for variable in range(count):
            yield from league.begin(variable)
        yield from league.assemble()
        for number in range(len(self._guesses)):
            yield from league.enter(self._guessed(number))
        self.has_begun = True
        for turn in range(rounds):
            before = league.ranked()[0].score if league.ranked() else math.inf
            work = _SCOUTING * _GROWTH ** min(turn, 4)
            for variable, scout in self._scouts:
                yield from league.offer(variable, scout.forms(int(work), lambda: deadline - time.monotonic()))
                yield from league.improve(variable)
                yield from league.assemble()
            yield from league.improve(None, among=2)
            if not league.ranked():
                raise ValueError("no system could be simulated: the rows may be too far apart for the motion")
            gain = before - league.ranked()[0].score
            league.revise_noise()
            if league.is_exact:
                yield "exact"
            elif turn and gain < PatienceSettings.clear_gain and not league.leaves_structure:
                yield "explained"

    def result(self, stopped: str) -> System:
        league, guesses = self.league, []
        for number, guess in enumerate(self._guesses):
            best = league.ranked()[0].fit
            whole = [own or found for own, found in zip(self._guessed(number), best.equations, strict=True)]
            guesses.append(league.with_best_scopes(whole))
            if guesses[-1] is None:
                warnings.warn(f"the guess {[*guess.values()]} is left out: it cannot be simulated", RuntimeWarning, 3)
        return self.finals.system(league, list(filter(None, guesses)), stopped)
