"""The best models so far: those that few others beat at once in loss, nodes and parameters."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._core.expression import Expr, columns_used, evaluate, parameters, with_values, without_names
from .._core.normal_form import skeleton
from .._core.printer import node_count
from .._core.programs import encode
from .._core.trees import Tree
from .._fitting.engine import Effort
from .._fitting.solution import Status
from .._noise.objective import Objective
from .._scoring.criteria import Guide
from .problem import Problem
from .skyline import Entries, frontier, skyline

_MOST_BEYOND = 40  # a shortlist's length, that are scored in full
_SURPRISES = 12  # in one batch: fits that are far behind the front, yet might lead


@dataclass(eq=False)
class Candidate:
    expr: Expr
    loss: float  # on the working rows, and no lower than the data's rounding allows
    status: int
    tree: Tree | None
    nodes: int
    n_params: int
    complexity: float
    complete: bool  # it has the required variables, shapes and few parameters; others may still lead to one that does
    regular: bool  # it has no pole in the data's range
    ranks: bool  # it may be the best
    plain: bool  # it has no function inside another
    rough: float  # a quick estimate of its score
    score: float | None = None  # by the search's guide, on the working rows; worked out when it might lead
    lineage: int = 0  # a slightly better fit of the same formula keeps it, and so is no new parent
    dimensional: int = 0  # numbers that need units, if the data have any

    @property
    def eligible(self) -> bool:
        """Whether it may hold others back from the front."""
        return self.complete and self.regular

    @property
    def is_guess(self) -> bool:
        return self.lineage < 0

    @property
    def estimate(self) -> float:
        return self.rough if self.score is None else self.score


class Archive:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.depth, self.admitted = problem, problem.settings.archive_depth, 0
        self.by_key: dict[str, Candidate] = {}
        self.trimmed_size = 100

    @property
    def members(self) -> list[Candidate]:
        return list(self.by_key.values())

    def _entries(self, members: list[Candidate], by_measure: bool) -> Entries:
        rows = [(c.complexity, 0, c.loss, 0) if by_measure else (c.nodes, c.n_params, c.loss, c.plain) for c in members]
        return Entries(*np.array(rows, float).reshape(-1, 4).T)

    def would_keep(self, new: Entries, depth: int, by_measure: bool = False) -> np.ndarray:
        """Which of these fits are near enough the front. With `by_measure` their size is the user's complexity."""
        old = self._entries([c for c in self.members if c.eligible], by_measure)
        new = new._replace(loss=np.maximum(new.loss, self.problem.working.floor))
        # New fits may yet prove ineligible or alike, so only every third one counts against the others.
        counted = np.concatenate([np.ones(len(old.loss), bool), np.argsort(np.argsort(new.loss)) % 3 == 2])
        return skyline(Entries(*map(np.concatenate, zip(old, new, strict=True))), depth, counted, len(old.loss))

    def might_lead(self, new: Entries) -> np.ndarray:
        """Which few of these fits could be the best, however far behind a front that coincidences have filled."""
        working = self.problem.working
        least = self.problem.guide.least_price(new.size, new.n_params, working, new.loss) + working.neg_log_likelihood(
            new.loss
        )
        return (least < self.leader.estimate) & (np.argsort(np.argsort(least)) < _SURPRISES)

    def appraise(self, expr: Expr, status: int, tree: Tree | None) -> Candidate | None:
        """A fitted formula in its shortest form, with its scores; None if it is undefined or forbidden."""
        problem, template, working = self.problem, self.problem.template, self.problem.working
        raw = problem.without_abs(expr)
        problem.meter.work += self.problem.settings.costs.admission * node_count(raw)
        try:
            forms = [
                form for form in (template.simplified(raw), raw) if problem.constraints.allow(template.inner(form))
            ]
        except ArithmeticError:
            return None
        if not forms:
            return None
        sizes = [(len(parameters(form)), node_count(template.inner(form))) for form in forms]
        (n_params, size), expr = min(zip(sizes, forms, strict=True), key=lambda pair: pair[0])
        inner, dimensional = template.inner(expr), problem.units.count(expr) if problem.units else 0
        loss = max(float(working.total(evaluate(expr, working.data.columns))), working.floor)
        if not math.isfinite(loss + dimensional):
            return None
        complexity = problem.complexity(inner, tree) if problem.complexity else size
        complete = problem.required <= columns_used(expr) and n_params <= problem.param_limit
        complete = complete and (problem.limits is None or problem.limits.hold(expr))
        regular, plain = problem.domain.is_regular(expr), bool(encode([inner]).plain[0])
        rough = float(working.neg_log_likelihood(loss)) + problem.guide.rough_price(expr, regular, working, loss)
        ranks = complete and problem.guide.ranks(regular)
        figures = size, n_params, complexity, complete, regular, ranks, plain, rough
        return Candidate(expr, loss, status, tree, *figures, dimensional=int(dimensional))

    def guesses(self) -> dict[str, Candidate]:
        """As their user wrote them, but for those that no start makes finite. Their lineages are negative."""
        found = {}
        for i, (expr, status) in enumerate(self.problem.fitted_guesses):
            if status != Status.INVALID and (tidy := self.appraise(without_names(expr), status, None)):
                size = node_count(inner := self.problem.template.inner(expr))
                complexity = self.problem.complexity(inner, None) if self.problem.complexity else size
                text = self.problem.guesses[i]
                found[text] = replace(tidy, expr=expr, nodes=size, complexity=complexity, lineage=-1 - i)
        return found

    def admit_guesses(self) -> None:
        for guess in self.guesses().values():
            self.admit(without_names(guess.expr), guess.status)

    def admit(self, expr: Expr, status: int, tree: Tree | None = None) -> None:
        if (new := self.appraise(expr, status, tree)) is None:
            return
        if self._keep(new) and (steered := self._within_limits(new)):
            self._keep(steered)

    def _within_limits(self, new: Candidate) -> Candidate | None:
        """Fitted again under the shapes and the range that it breaks, if it could then come near the lead."""
        problem, limits = self.problem, self.problem.limits
        if limits is None or new.complete or not new.regular:
            return None
        lead = min((c.rough for c in self.members if c.ranks), default=math.inf)
        if (spare := lead + problem.settings.steering_reach - new.rough) < 0:
            return None
        expr = limits.steered(new.expr, problem.working, ceiling=problem.working.worse_by(new.loss, spare))
        return None if expr is None or expr is new.expr else self.appraise(expr, new.status, new.tree)

    def _keep(self, new: Candidate) -> bool:
        """Whether it is news."""
        key = f"{skeleton(new.expr)} {new.complexity} {new.regular}"
        key += " outside" * bool(self.problem.limits and not new.complete)
        self.admitted += 1
        new.lineage = self.admitted
        if old := self.by_key.get(key):
            if old.loss <= new.loss * (1 + 1e-9):
                return False
            new.lineage = old.lineage if old.loss < 1.01 * new.loss else new.lineage
        if kept := self._displaces_twins(new):
            self.by_key[key] = new
        if len(self.by_key) > 1.3 * self.trimmed_size:
            self._trim()
        return kept and new.lineage == self.admitted

    def _displaces_twins(self, new: Candidate) -> bool:
        """Equal losses mean one model written in two ways. False if the way already here is no worse."""

        def covers(a: Candidate, b: Candidate) -> bool:
            simpler = a.nodes <= b.nodes and a.complexity <= b.complexity and a.n_params <= b.n_params
            return simpler and a.rough <= b.rough + 1e-3 and a.eligible >= b.eligible

        twins = {key: old for key, old in self.by_key.items() if abs(old.loss - new.loss) <= 1e-7 * new.loss}
        if any(covers(old, new) for old in twins.values()):
            return False
        for key, old in twins.items():
            if covers(new, old):
                del self.by_key[key]
        return True

    def _trim(self) -> None:
        eligible, kept = np.array([c.eligible for c in self.members]), np.zeros(len(self.by_key), bool)
        for by_measure in (False, True):
            entries = self._entries(self.members, by_measure)
            kept |= (skyline(entries, self.depth, eligible) & eligible) | skyline(entries, self.depth // 4)
        short = set(self.shortlist(self.depth))
        self.by_key = {key: c for (key, c), keep in zip(self.by_key.items(), kept, strict=True) if keep or c in short}
        self.trimmed_size = max(len(self.by_key), 100)

    def _score(self, candidate: Candidate) -> float:
        if candidate.score is None:
            problem, costs = self.problem, self.problem.settings.costs
            price = problem.guide.price(candidate.expr, problem.working, problem.working_noise)
            candidate.score = float(problem.working.neg_log_likelihood(candidate.loss)) + price
            problem.meter.work += costs.scoring + costs.admission * candidate.nodes / 2
        return candidate.score

    def shortlist(self, count: int, members: list[Candidate] | None = None) -> list[Candidate]:
        """The best by score, among those whose rough score is near enough; by default, of the members that rank."""
        members = members or [c for c in self.members if c.ranks] or self.members
        ordered = sorted(members, key=lambda c: (c.rough, c.nodes))
        reach = ordered[: count + 2][-1].rough + self.problem.guide.reach
        near = [c for c in ordered[: count + _MOST_BEYOND] if c.rough <= reach]
        return sorted(near, key=lambda c: (self._score(c), c.nodes))[:count]

    @property
    def leader(self) -> Candidate:
        return self.shortlist(1)[0]

    def refitted(self, problem: Problem) -> Archive:
        """The same formulas under other weights."""
        new, working = Archive(problem), problem.working
        new.admitted, new.trimmed_size = self.admitted, self.trimmed_size
        effort = Effort(problem.settings.noise.refit_iterations, 1e-6)
        found = problem.fitter.fit_best(encode(c.expr for c in self.members), effort)
        for (key, old), values, loss in zip(self.by_key.items(), found.params, found.sse.tolist(), strict=True):
            if math.isfinite(loss) and problem.limits:  # which the new fit may keep or break
                new.admit(with_values(old.expr, values), old.status, old.tree)
            elif math.isfinite(loss):
                new.by_key[key] = with_fit(old, with_values(old.expr, values), loss, working, problem.guide)
        problem.meter.work += problem.settings.costs.admission * sum(c.nodes for c in self.members) / 4
        return new


def with_fit(old: Candidate, expr: Expr, loss: float, objective: Objective, guide: Guide) -> Candidate:
    """The same formula, fitted to other rows or weights."""
    loss = max(loss, objective.floor)
    rough = float(objective.neg_log_likelihood(loss)) + guide.rough_price(expr, old.regular, objective, loss)
    return replace(old, expr=expr, loss=loss, rough=rough, score=None)


def front_of(candidates: list[Candidate]) -> list[Candidate]:
    return frontier(candidates, lambda c: (c.complexity, c.loss))
