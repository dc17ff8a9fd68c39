"""The end of a search for dynamics: the leaders are fitted to all rows, and told apart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._core.expression import map_parameters, parameter, parameters, sum_of, with_names
from .._fitting.host import host_triangle, power_of_two_sizes
from .._models.uncertainty import invert
from .._search.problem import Problem
from .equations import Equation
from .league import League
from .measurement import leave_structure, measurements, noise_about, noise_in_words
from .scoring import Judge, Judged
from .series import Series
from .shooting import Shooting, values_of
from .system import System

_FINALISTS, _WORK = 10, 2e5  # systems; and values in all their fits
_REACH = 10.0  # nats behind the best, within which a system is kept as its rival


class Finals:
    def __init__(self, series: Series, sample: np.ndarray, problems: Sequence[Problem]) -> None:
        """`sample` holds the rows on which systems were compared."""
        self._series, self._is_whole, self._problems = series, len(sample) == len(series), problems
        self._sample, self._count = sample, int(np.clip(_WORK / series.values.size, 2, _FINALISTS))
        self.seconds = 0.5 + 1e-5 * self._count * series.values.size  # to set aside

    def system(self, league: League, guesses: list[Judged], stopped: str) -> System:
        ranked, judge = league.ranked(), league.judge
        chosen = [*guesses, *(j for j in ranked[: self._count] if j.score < ranked[0].score + _REACH)]
        if not self._is_whole or len(judge.shooting.series.slices) > len(self._series.slices):
            judge, chosen = (
                self._on_all_rows(judge, ranked[0]),
                [j._replace(fit=j.fit._replace(states=None)) for j in chosen],
            )  # type: ignore[arg-type]
        fits = [judge.judged(judged.fit.equations, judged.fit.states, steps=25) for judged in chosen]
        order = sorted((i for i, judged in enumerate(fits) if judged), key=lambda i: fits[i].score)  # type: ignore[union-attr]
        if not order:
            raise ValueError("no system could be simulated through every row: they may be too far apart for the motion")
        kept: dict[int, Judged] = {}
        for i, new in ((i, fits[i]) for i in order):
            assert new
            twins = (old for old in kept.values() if self._are_twins(new, old, judge))
            if i < len(guesses) or (new.score < fits[order[0]].score + _REACH and not any(twins)):  # type: ignore[union-attr]
                kept[i] = new
        paths = kept[order[0]].fit.states
        noises = list(map(noise_about, self._series.values, paths, strict=True))
        rank = kept[order[0]].fit.linear.design.shape[1] // len(paths) + len(self._series.slices)
        words = [noise_in_words(*some, rank) for some in zip(noises, self._series.values, paths, strict=True)]
        systems = {i: self._system(judged, judge, words, stopped) for i, judged in kept.items()}
        best, *rivals = systems.values()
        return replace(best, rivals=rivals, guesses=[systems[i] for i in sorted(systems) if i < len(guesses)])

    def _on_all_rows(self, old: Judge, leader: Judged) -> Judge:
        series, seen = self._series, old.shooting.seen
        paths, rows = series.filled(), np.arange(len(series))
        even = np.sqrt(np.mean(seen.sigma**2, axis=1, where=seen.measured))[:, None] + 0 * rows
        known = ~np.isnan(series.values)
        judge = Judge(
            Shooting(series, seen._make((paths, np.where(known, 1, 30) * even, known)), paths), self._problems
        )
        if first := judge.judged(leader.fit.equations):
            paths = first.fit.states
            seen = measurements(
                series, list(map(noise_about, series.values, paths, strict=True)), paths, np.zeros(len(paths))
            )
            return Judge(Shooting(series, seen, paths), self._problems)
        return judge

    def _are_twins(self, first: Judged, second: Judged, judge: Judge) -> bool:
        """One system, written in two ways."""
        gaps = (first.fit.states - second.fit.states) / judge.shooting.seen.sigma
        return bool(np.sum(gaps**2) < 0.02 and first.fit.linear.design.shape == second.fit.linear.design.shape)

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
        structured = leave_structure(series, judge.shooting.seen, fit.states)
        noises = dict(zip(series.names, noise, strict=True))
        return System(series, equations, fit.states, root, judged.parts, noises, units, structured, stopped)


def _renamed(equations: list[Equation], taken: list[str]) -> list[Equation]:
    """Parameters that no user named are numbered through the whole system."""
    whole, values = sum_of([equation.form for equation in equations]), values_of(equations)
    named = with_names(whole, taken, [name for name in values if name.isidentifier()])
    new = {old.name: leaf.name for old, leaf in zip(parameters(whole), parameters(named), strict=True)}
    return [
        Equation(
            map_parameters(equation.form, lambda _, leaf: parameter(leaf.value, new[leaf.name])),
            {new[name]: values[name] for name in equation.values},
        )
        for equation in equations
    ]
