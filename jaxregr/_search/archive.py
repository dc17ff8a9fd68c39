"""The best models so far: those that few others beat at once in loss, nodes and parameters."""

import math
from dataclasses import replace

import numpy as np

from .._core.expression import Expr, with_values, without_names
from .._core.normal_form import skeleton
from .._core.printer import node_count
from .._core.programs import encode
from .._core.trees import Tree
from .._fitting.engine import Effort
from .._fitting.solution import Status
from .candidates import Candidate, appraise, with_fit
from .problem import Problem
from .rivals import Rivals, entries_of
from .skyline import skyline

_MOST_BEYOND = 40  # a shortlist's length, that are scored in full


class Archive:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.depth, self.admitted = problem, problem.settings.archive_depth, 0
        self.by_key: dict[str, Candidate] = {}
        self.trimmed_size = 100

    @property
    def members(self) -> list[Candidate]:
        return list(self.by_key.values())

    def rivals(self) -> Rivals:
        problem, eligible = self.problem, [c for c in self.members if c.eligible]
        lead = self.leader.estimate if problem.settings.any_formula and self.by_key else -math.inf
        return Rivals(entries_of(eligible, False), entries_of(eligible if problem.complexity else [], True), lead)

    def guesses(self) -> dict[str, Candidate]:
        """As their user wrote them, but for those that no start makes finite. Their lineages are negative."""
        found = {}
        for i, (expr, status) in enumerate(self.problem.fitted_guesses):
            if status != Status.INVALID and (tidy := appraise(self.problem, without_names(expr), status, None)):
                size = node_count(inner := self.problem.template.inner(expr))
                complexity = self.problem.complexity(inner, None) if self.problem.complexity else size
                text = self.problem.guesses[i]
                found[text] = replace(tidy, expr=expr, nodes=size, complexity=complexity, lineage=-1 - i)
        return found

    def admit_guesses(self) -> None:
        for guess in self.guesses().values():
            self.admit(without_names(guess.expr), guess.status)

    def admit(self, expr: Expr, status: int, tree: Tree | None = None) -> None:
        if new := appraise(self.problem, expr, status, tree):
            self.offer(new)

    def offer(self, new: Candidate) -> None:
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
        return None if expr is None or expr is new.expr else appraise(self.problem, expr, new.status, new.tree)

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
            entries = entries_of(self.members, by_measure)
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
