"""The search with groups. Ordinary searches of all rows, and of single groups, supply forms; a panel of groups ranks
and grows them; and the best are then fitted to every group."""

import itertools
import math
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core.data import Dataset
from ..._core.expression import parameters
from ..._core.groups import Groups
from ..._core.printer import node_count, to_text
from ..._fitting.engine import Meter
from ..._fitting.solution import Solution, Status
from ..._models.model import Model
from ..._models.records import Scores
from ..._noise.true_x import seen_by
from ..._regression.grouped import grouped_model, typical_values
from ..._scoring.criteria import SCORE
from ..candidates import front_of
from ..driver import Driver
from ..guesses import guessed
from ..pipeline import Hosts
from ..problem import Problem
from ..result import SearchResult
from ..settings import WORK_PER_UNIT
from ..skyline import frontier
from .league import League, judge_of, noise_around
from .scopes import Judge, Judged

_PANEL, _PANEL_ROWS = 12, 400  # groups, and the rows of each
_SCOUTS = 2  # single groups
_SCOUTING = 350  # units of work for each scout in the first round, which each round adds to
_STEP = 100  # units, between looks at the clock
_MOST_FINALISTS = 12
_SAME_SCORE = 0.5  # nats, within which a guess stands for the same curve that was found


class Allowance(NamedTuple):
    budget: float
    least: float  # the work before which it does not end for lack of progress
    deadline: float  # on the monotonic clock


class GroupSearch:
    def __init__(self, problem: Problem, given: Dataset) -> None:
        """`given` is the data as the user gave them."""
        assert problem.table.groups
        self._problem, self._given, groups = problem, given, problem.table.groups
        rng = np.random.default_rng(problem.seed)
        self._chosen = np.lexsort((rng.permutation(len(groups.labels)), -np.minimum(groups.sizes, _PANEL_ROWS)))[
            :_PANEL
        ]
        rows = [np.sort(rng.permutation(np.flatnonzero(groups.codes == i))[:_PANEL_ROWS]) for i in self._chosen]
        codes = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        panel = Groups(tuple(groups.labels[i] for i in self._chosen), codes)
        self._league = League(problem, replace(problem.data.rows(np.concatenate(rows)), groups=panel))
        tables = [problem.table.rows(some) for some in rows[:_SCOUTS]] + [problem.table]
        # A scout keeps the columns that all the rows chose.
        settings = replace(problem.settings, evidence=replace(problem.settings.evidence, columns_at_a_time=0))
        alone = replace(problem, settings=settings)
        self._scouts = [Driver(replace(alone, table=replace(t, groups=None), meter=Meter()), Hosts()) for t in tables]

    @property
    def work(self) -> int:
        return int(self._problem.meter.work / WORK_PER_UNIT) + sum(scout.work for scout in self._scouts)

    def status(self, seconds: float) -> tuple[float, str]:
        return 0.0, "".join(f"best {to_text(judged.expr, 4)}" for judged in self._league.ranked[:1])

    def run(self, allowance: Allowance, after_step: Callable[[], None]) -> SearchResult:
        stopped, reserve = "budget", 0.3 + 4e-5 * len(self._given) * self._n_finalists
        try:
            for ending in self._steps():
                after_step()
                if ending and (ending == "exact" or self.work >= allowance.least):
                    stopped = ending
                elif time.monotonic() + reserve >= allowance.deadline:
                    stopped = "time_limit"
                elif self.work < allowance.budget:
                    continue
                break
        except KeyboardInterrupt:
            stopped = "interrupted"
        work = self.work
        try:
            if stopped in ("budget", "time_limit") or not self._league.ranked:
                self._gather()
            return self._result(stopped, work, self._n_finalists)
        except KeyboardInterrupt:
            return self._result("interrupted", work, 1)

    def _steps(self) -> Iterator[str | None]:
        """Yields after each short step; at the end of a round, with a reason to end if there is one."""
        league, scouting, before = self._league, list(self._scouts), math.inf
        for turn in itertools.count(1):
            for scout in list(scouting):
                while scout in scouting and scout.work < _SCOUTING * turn:
                    scouting = scouting if scout.advance(_STEP) else [other for other in scouting if other is not scout]
                    yield None
            self._gather()
            league.revise_noise()
            for _ in range(2):
                while league.tidy():
                    yield None
                league.grow(self._scouts[0].archive)
                yield None
            while league.tidy():
                yield None
            ending = None
            for leader in league.ranked[:1]:
                data, prediction = seen_by(leader.expr, league.judge.data, leader.fit.params)
                if leader.score > before - self._problem.settings.patience.clear_gain:
                    noisy = not league.panel.shows_structure(leader.expr, leader.fit.params)
                    ending = "exact" if data.is_matched_by(prediction) else "explained" if noisy else None
                before = leader.score
            yield ending

    def _gather(self) -> None:
        forms = []
        for archive in (scout.archive for scout in self._scouts if scout.archive.members):
            plain = [c for c in archive.members if c.plain and c.nodes <= self._problem.settings.growth.readable]
            forms += [c.expr for c in [*archive.shortlist(20), *front_of(archive.members), *plain]]
        self._league.take([self._problem.template.constant(1.0), *forms])

    @property
    def _n_finalists(self) -> int:
        return int(np.clip(1e5 / len(self._given), 3, _MOST_FINALISTS))

    def _on_all_groups(self, judge: Judge, found: Judged, leads: bool) -> Judged:
        """Only one that `leads` has starts searched for the groups that fit badly, and its scopes decided again."""
        fitter, few = judge.fitter(found.expr, found.varying), found.fit.params
        values = np.tile(typical := typical_values(few), (judge.data.n_groups, 1))
        values[self._chosen] = few
        if len(values) > len(few) and found.varying.any():
            values = fitter.from_starts(typical, [values, *few[:3]])
        if not leads:
            return found._replace(fit=found.fit._replace(params=values), noise=judge.noise)
        return judge.decided(found.expr, fitter.repaired(values, self._problem.seed), found.varying)

    def _guess(self, judge: Judge, text: str) -> Judged:
        expr = guessed(text, self._problem.template, self._problem.data.names)
        count, groups = len(parameters(expr)), judge.data.n_groups
        fitter = judge.fitter(expr, np.ones(count, bool))
        values = fitter.best(np.full(count, np.nan), self._problem.seed).params if count else np.zeros((groups, 0))
        if len(values) < groups:
            return Judged(
                expr, Solution(values, np.inf, Status.INVALID, 0), np.ones(count, bool), judge.noise, {"fit": math.inf}
            )
        return judge.finished(judge.decided(expr, values))

    def _result(self, stopped: str, work: int, count: int) -> SearchResult:
        problem, ranked = self._problem, self._league.ranked
        if not ranked:
            raise ValueError("no model that was tried suits every group, and meets what was required of it")
        judge = judge_of(problem, problem.data, problem.noise, None)
        leader = self._on_all_groups(judge, ranked[0], leads=True)
        if problem.reweights and math.isfinite(leader.score):
            judge = judge_of(problem, problem.data, noise_around(problem, problem.data, leader), leader)
        front = frontier(ranked, lambda judged: (node_count(judged.expr), judged.parts["fit"]))
        chosen = {id(judged): judged for judged in [*ranked[:count], *front[-count:]]}
        finalists = [
            judge.finished(self._on_all_groups(judge, found, i < 2)) for i, found in enumerate(chosen.values())
        ]
        guesses = {text: self._guess(judge, text) for text in problem.guesses}
        for text in [text for text, judged in guesses.items() if not math.isfinite(judged.score)]:
            warnings.warn(f"the guess {text!r} is left out: no fit of it suits every group", RuntimeWarning, 5)
            del guesses[text]
        models = [self._model(judged, is_guess=True) for judged in guesses.values()]
        own = list(models)
        for judged in sorted((judged for judged in finalists if math.isfinite(judged.score)), key=lambda j: j.score):
            new = self._model(judged, is_guess=False)
            spread = 1e-3 * np.sum(new.residuals**2) / len(self._given) + np.sum(self._given.rounding**2)
            better = (old for old in models if old.score < new.score + _SAME_SCORE)
            models += [new] * all(np.sum((new.fitted - old.fitted) ** 2) > spread for old in better)
        if not models:
            raise ValueError("no model that was tried is finite, and a value that y can have, on every group")
        models.sort(key=lambda model: model.score)
        simplest_first = frontier(models, lambda model: (model.complexity, model.loss))
        return SearchResult(
            simplest_first, models, self._scouts[-1].sweep.coverage.of_a_part(), stopped, work, SCORE, own
        )

    def _model(self, judged: Judged, is_guess: bool) -> Model:
        problem, expr = self._problem, judged.expr
        expr = expr if is_guess and problem.template.is_plain else problem.template.with_names(expr, self._given.names)
        inner, units = problem.template.inner(expr), problem.units.by_name(expr) if problem.units else None
        complexity = problem.complexity(inner, None) if problem.complexity else node_count(inner)
        scores, free = Scores(complexity, None, None, judged.parts, units), np.ones(len(judged.varying), bool)
        return grouped_model(
            problem.in_table(expr), self._given, judged.noise, judged.fit, judged.varying, free, scores
        )
