"""The end of a search for dynamics: the leaders are fitted to all rows, and told apart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._core.expression import map_parameters, parameter, parameters, sum_of, with_names
from .._fitting.host import host_triangle, power_of_two_sizes
from .._models.uncertainty import invert
from .._scoring.criteria import SAME_SCORE
from .._search.problem import Problem
from .equations import Equation
from .league import League
from .measurement import Measurements, leave_structure, noise_in_words
from .scoring import Judge, Judged
from .series import Series
from .shooting import Shooting, values_of
from .system import System

_FINALISTS, _WORK = 10, 2e5  # systems; and values in all their fits
_REACH = 10.0  # nats behind the best, within which a system is kept as its rival
_SAME_PATH = 0.1  # in χ²
_OPEN = 3.0  # χ² of the gaps between simulations, beyond which they are not one trajectory


class Finals:
    def __init__(self, series: Series, problems: Sequence[Problem]) -> None:
        self._series, self._problems = series, problems
        self._count = int(np.clip(_WORK / series.values.size, 2, _FINALISTS))
        self.seconds = 0.5 + 1e-5 * self._count * series.values.size  # to set aside

    def system(self, league: League, guesses: list[Judged], stopped: str, count: int = 0) -> System:
        ranked, series, sample = league.ranked(), self._series, league.judge.shooting.series
        chosen = [*guesses, *(j for j in ranked[: count or self._count] if j.score < ranked[0].score + _REACH)]
        is_whole = np.array_equal(sample.runs, series.runs)
        judge = league.judge if is_whole else self._on_all_rows(league.judge, ranked[0])
        again = (judge.judged(fit.equations, fit.states if is_whole else None, steps=25) for fit, _ in chosen)
        fits = [(i, judged) for i, judged in enumerate(again) if judged]
        # A guess stands for the same system as it was found, since it has its user's names.
        fits.sort(key=lambda pair: pair[1].score - SAME_SCORE * (pair[0] < len(guesses)))
        if not fits:
            raise ValueError("no system could be simulated through every row: they may be too far apart for the motion")
        leader, kept = fits[0][1], dict[int, Judged]()
        for i, new in fits:
            twins = (self._are_twins(new, old, judge) for old in kept.values())
            if i < len(guesses) or (new.score < leader.score + _REACH and not any(twins)):
                kept[i] = new
        rank = leader.fit.linear.design.shape[1] // len(series.values) + series.n_starts
        words = [noise_in_words(*pair, rank) for pair in zip(series.values, leader.fit.states, strict=True)]
        systems = {i: self._system(judged, judge, words, stopped) for i, judged in kept.items()}
        best, *rivals = systems.values()
        return replace(best, rivals=rivals, guesses=[systems[i] for i in sorted(systems) if i < len(guesses)])

    def _on_all_rows(self, old: Judge, leader: Judged) -> Judge:
        """The leader's first fit, with one size of noise, gives the paths about which the noise is inferred."""
        series, seen = self._series, old.shooting.seen
        even = Measurements.of_one_size(series, np.sqrt(np.mean(seen.sigma**2, axis=1, where=seen.measured)))
        judge = Judge(Shooting(series, even, even.y), self._problems)
        if not (first := judge.judged(leader.fit.equations)):
            return judge
        return Judge(
            Shooting(series, Measurements.about(series, first.fit.states, 0), first.fit.states), self._problems
        )

    def _are_twins(self, first: Judged, second: Judged, judge: Judge) -> bool:
        """One system, written in two ways. Others may share its path, so its rates must agree off the path too."""
        gaps = (first.fit.states - second.fit.states) / judge.shooting.seen.sigma
        if np.sum(gaps**2) > _SAME_PATH or first.fit.linear.design.shape != second.fit.linear.design.shape:
            return False
        points = np.random.default_rng(0).permuted(first.fit.states[:, judge.shooting.series.origins], axis=1)
        ours, theirs = (judge.shooting.field(fit.equations, fit.values).rates(points) for fit, _ in (first, second))
        return bool(np.all(np.median(np.abs(ours - theirs), axis=1) <= 0.02 * np.median(np.abs(ours), axis=1)))

    def _system(self, judged: Judged, judge: Judge, noise: list[str], stopped: str) -> System:
        fit, series = judged.fit, self._series
        equations = _renamed([equation for equation in fit.equations if equation], series.names)
        design, root = fit.linear.design.T, np.zeros((0, 0))
        if len(design):
            sizes = power_of_two_sizes(design)
            found = invert(host_triangle(design / sizes[:, None]), sizes, design.shape[1])
            root = found.root / sizes[:, None] * np.sqrt(fit.loss / max(judge.count() - found.rank, 1))
            root[found.undetermined] = np.inf
        pairs = zip(self._problems, equations, strict=True)
        units = {name: unit for p, own in pairs if p.units for name, unit in p.units.by_name(own.expr).items()}
        structured = leave_structure(series, judge.shooting.seen, fit.states) or fit.linear.openness > _OPEN
        noises = dict(zip(series.names, noise, strict=True))
        return System(series, equations, fit.states, root, judged.parts, noises, units, structured, stopped)


def _renamed(equations: list[Equation], taken: list[str]) -> list[Equation]:
    """Parameters that no user named are numbered through the whole system."""
    whole, values = sum_of([equation.form for equation in equations]), values_of(equations)
    stems = [name.partition("#")[0] for name in values]
    kept = {
        name: stem for name, stem in zip(values, stems, strict=True) if stem.isidentifier() and stems.count(stem) == 1
    }
    named = with_names(
        map_parameters(whole, lambda _, leaf: leaf._replace(name=kept.get(leaf.name, leaf.name))), taken, kept.values()
    )
    new = {old.name: leaf.name for old, leaf in zip(parameters(whole), parameters(named), strict=True)}
    return [
        Equation(
            map_parameters(equation.form, lambda _, leaf: parameter(leaf.value, new[leaf.name])),
            {new[name]: values[name] for name in equation.values},
        )
        for equation in equations
    ]
