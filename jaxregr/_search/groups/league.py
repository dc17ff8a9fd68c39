"""The forms that have been fitted to a panel of groups, and the work that improves them."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ..._core.data import Dataset
from ..._core.expression import Expr, columns_used, parameters, with_values
from ..._core.factoring import with_a_coefficient_outside
from ..._core.normal_form import skeleton
from ..._core.printer import node_count
from ..._fitting.draws import Counts
from ..._noise import inference
from ..._noise.base import Noise
from ..._noise.continuous import Continuous
from ..._noise.objective import Objective
from ..._noise.true_x import seen_by
from ..archive import Archive
from ..problem import Problem
from ..proposers.moves import Moves, short_fillings
from ..proposers.tidying import simpler_models
from ..settings import MAX_NODES
from ..views import views_of
from .panel import Panel, PanelFit
from .scopes import Judge, Judged

_JUDGED_AT_A_TIME, _TAKEN = 5, 30  # forms
_ROUGH_REACH = 12.0  # nats, and one more for each group: how far behind a form may seem and yet be judged


@dataclass(eq=False)
class Entry:
    form: PanelFit
    nodes: int
    rough: float
    judged: Judged | None = None
    used: set[str] = field(default_factory=set)  # by which kinds of step


class League:
    def __init__(self, problem: Problem, data: Dataset) -> None:
        """`data` are the panel's rows."""
        self.problem, self.entries, self._steps = problem, dict[str, Entry](), itertools.count(problem.seed * 1000)
        self._begin(data, problem.noise, None)

    def _begin(self, data: Dataset, noise: Noise, leader: Judged | None) -> None:
        self.judge = judge_of(self.problem, data, noise, leader)
        self.panel = Panel(self.problem, self.judge.objective)

    @property
    def ranked(self) -> list[Judged]:
        found = (entry.judged for entry in self.entries.values())
        return sorted((judged for judged in found if judged and math.isfinite(judged.score)), key=lambda j: j.score)

    def take(self, forms: Iterable[Expr]) -> None:
        """Fit those that are new, in their shortest forms."""
        problem, template, new = self.problem, self.problem.template, {}
        for expr in forms:
            problem.meter.work += problem.settings.costs.admission * node_count(expr) / 2
            with suppress(ArithmeticError):
                expr = template.simplified(problem.without_abs(expr))
                if self._is_allowed(expr):
                    new.setdefault(skeleton(expr), expr)
        self._enter(list(new.values()))

    def _enter(self, forms: list[Expr]) -> None:
        template, new = self.problem.template, [expr for expr in forms if skeleton(expr) not in self.entries]
        for form in self.panel.fitted(new, None, 12, next(self._steps)):
            self.entries[skeleton(form.expr)] = Entry(form, node_count(template.inner(form.expr)), self._rough(form))
        self._judge_best()

    def _is_allowed(self, expr: Expr) -> bool:
        problem = self.problem
        complete = problem.required <= columns_used(expr) and len(parameters(expr)) <= problem.param_limit
        consistent = problem.units is None or math.isfinite(problem.units.count(expr))
        return complete and consistent and problem.constraints.allow(problem.template.inner(expr))

    def _rough(self, form: PanelFit) -> float:
        groups, count = form.values.shape
        return form.misfit + self.problem.score.form(form.expr) + count * (3 + groups)

    def _judge_best(self) -> None:
        """Sharing may save most of a parameter's price, so each number of parameters has its turn."""
        entries = sorted(self.entries.values(), key=lambda entry: entry.rough)
        waiting, seen = [], Counter[int]()
        for entry in entries:
            groups, count = entry.form.values.shape
            seen[count] += 1
            near = entry.rough < entries[0].rough + _ROUGH_REACH + groups
            waiting += [entry] * (entry.judged is None and (seen[count] == 1 or (near and seen[count] <= 6)))
        for entry in waiting[:_JUDGED_AT_A_TIME] or [e for e in entries if not e.judged and not self.ranked][:_TAKEN]:
            rival = min((judged.score for judged in self.ranked), default=math.inf)
            entry.judged = self.judge.decided(entry.form.expr, entry.form.values, rival=rival)

    def _parent(self, step: str, among: int) -> PanelFit | None:
        """The best that has not had this step, among so many."""
        judged = [
            (entry.judged.score, entry, entry.judged.fit.params) for entry in self.entries.values() if entry.judged
        ]
        for _, entry, values in sorted(judged, key=lambda found: found[0])[:among]:
            if step not in entry.used and entry.nodes < MAX_NODES:
                entry.used.add(step)
                return PanelFit(with_values(entry.form.expr, values[0]), values, 0.0)
        return None

    def tidy(self) -> bool:
        """False if there was nothing left to tidy."""
        if parent := self._parent("tidying", 2):
            self._offer([form for form, _ in simpler_models(parent.expr, self.problem)], parent, 3)
            for slot in self.problem.template.slots:
                self._enter(
                    [slot.filled(parent.expr, form) for form in with_a_coefficient_outside(slot.filling(parent.expr))]
                )
        return parent is not None

    def grow(self, scout: Archive) -> None:
        """`scout` is a search of the panel's first group."""
        if parent := self._parent("growth", len(self.entries)):
            moves = [
                move
                for view in views_of(scout.problem)
                for move in Moves(view).neighbours(parent.expr, short_fillings(view, scout, parent.expr))
            ]
            most = self.problem.settings.growth.most_nodes_proposed // (node_count(parent.expr) + 4)
            moves = [moves[i] for i in np.random.default_rng(next(self._steps)).permutation(len(moves))[:most]]
            self._offer([move.expr for move in moves], parent, np.array([move.n_starts for move in moves]))

    def _offer(self, forms: list[Expr], parent: PanelFit, n_starts: Counts) -> None:
        found = self.panel.fitted(forms, parent, n_starts, next(self._steps))
        # Unsimplified forms may have a parameter or two to spare, so size counts for less than it will.
        found.sort(key=lambda form: form.misfit + node_count(form.expr) + form.values.size / 2)
        self.take(form.expr for form in found[:_TAKEN])

    def revise_noise(self) -> None:
        """From the leader. If the noise is of another kind, all are judged afresh."""
        if not self.problem.reweights or not (ranked := self.ranked):
            return
        data, old, leader = self.judge.data, self.judge.noise, ranked[0]
        noise = noise_around(self.problem, data, leader)
        self._begin(data, noise, leader)
        if not inference.same_family(noise, old):
            entries, self.entries = sorted(self.entries.values(), key=lambda entry: entry.rough), {}
            self.take([*(judged.expr for judged in ranked[:10]), *(entry.form.expr for entry in entries[:_TAKEN])])


def noise_around(problem: Problem, data: Dataset, leader: Judged) -> Noise:
    seen, prediction = seen_by(leader.expr, data, leader.fit.params)
    if not problem.infers_noise:
        return problem.noise.refitted(seen, prediction, 1e-2)
    noise = inference.with_rare_wild_rows(inference.inferred(seen, prediction).noise, seen, prediction)
    return inference.simplest_form(noise, seen, prediction)


@np.errstate(all="ignore")
def judge_of(problem: Problem, data: Dataset, noise: Noise, leader: Judged | None) -> Judge:
    """Least squares stands in for continuous noise, with the weights that it gives the rows about the leader."""
    if not isinstance(noise, Continuous):
        return Judge(problem, data, noise, noise.objective(data))
    seen, prediction = seen_by(leader.expr, data, leader.fit.params) if leader else (data, None)
    return Judge(problem, data, noise, Objective(seen.with_noise(noise.screening_sigma(seen, prediction), known=False)))
