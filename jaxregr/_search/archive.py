"""The best models so far: those that few others beat at once in loss, nodes and parameters."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._core.expression import Expr, columns_used, evaluate, parameters
from .._core.normal_form import skeleton
from .._core.printer import node_count
from .._core.programs import encode
from .._core.trees import Tree
from .._models.description import describe, structure_nats
from .._noise.objective import Objective
from .domain import Domain
from .problem import Problem
from .rivals import PRICE_SHARE, wave_surcharge
from .skyline import Entries, skyline
from .units import MAX_CHARGE, unit_charge


@dataclass(eq=False)
class Candidate:
    expr: Expr
    loss: float  # on the working rows, and no lower than the data's rounding allows
    status: int
    tree: Tree | None
    nodes: int
    n_params: int
    complexity: float
    complete: bool  # it has the required variables and few enough parameters; others may still lead to one that does
    regular: bool  # it has no pole in the data's range
    plain: bool  # it has no function inside another
    rough_length: float
    length: float | None = None
    unit_charge: float | None = None
    lineage: int = 0  # a slightly better fit of the same formula keeps it, and so is no new parent

    @property
    def eligible(self) -> bool:
        return self.complete and self.regular

    @cached_property
    def surcharge(self) -> float:
        return wave_surcharge(self.expr)


class Archive:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.depth, self.admitted = problem, problem.settings.archive_depth, 0
        self.domain = Domain(problem.working.data)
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
        """Which few of these fits could be the law, however far behind a front that coincidences have filled."""
        lengths = _data_nats(self.problem.working, new.loss, new.n_params) + new.size * np.log(np.minimum(new.size, 6))
        leader = self.shortlist(1)[0]
        return (lengths < self.charged_length(leader) + 2) & (np.argsort(np.argsort(lengths)) < 12)

    def rough_length(self, expr: Expr, loss: float, objective: Objective) -> float:
        return float(_data_nats(objective, loss, len(parameters(expr)))) + structure_nats(expr, self.problem.language)

    def appraise(self, expr: Expr, status: int, tree: Tree | None) -> Candidate | None:
        """A fitted formula in its shortest form, with its scores; None if it is undefined or forbidden."""
        problem, language, working = self.problem, self.problem.language, self.problem.working
        raw = language.with_inner(expr, self.domain.without_abs(language.inner(expr)))
        problem.meter.work += self.problem.settings.costs.admission * node_count(raw)
        try:
            forms = [language.simplified(raw), raw]
        except ArithmeticError:
            return None
        sizes = [(len(parameters(form)), node_count(language.inner(form))) for form in forms]
        (n_params, size), expr = min(zip(sizes, forms, strict=True), key=lambda pair: pair[0])
        inner = language.inner(expr)
        loss = max(float(working.total(evaluate(expr, working.data.columns))), working.floor)
        if not math.isfinite(loss) or not problem.constraints.nests_legally(inner):
            return None
        complexity = problem.complexity(inner, tree) if problem.complexity else size
        complete = problem.constraints.required <= columns_used(inner) and n_params <= problem.param_limit
        rough = self.rough_length(expr, loss, working)
        regular, plain = self.domain.is_regular(expr), bool(encode([inner]).plain[0])
        return Candidate(expr, loss, status, tree, size, n_params, complexity, complete, regular, plain, rough)

    def admit(self, expr: Expr, status: int, tree: Tree | None = None) -> None:
        if (new := self.appraise(expr, status, tree)) is None:
            return
        key = f"{skeleton(new.expr)} {new.complexity} {new.regular}"
        self.admitted += 1
        new.lineage = self.admitted
        if old := self.by_key.get(key):
            if old.loss <= new.loss * (1 + 1e-9):
                return
            new.lineage = old.lineage if old.loss < 1.01 * new.loss else new.lineage
        if self._displaces_twins(new):
            self.by_key[key] = new
        if len(self.by_key) > 1.3 * self.trimmed_size:
            self._trim()

    def _displaces_twins(self, new: Candidate) -> bool:
        """Equal losses mean one model written in two ways. False if the way already here is no worse."""

        def covers(a: Candidate, b: Candidate) -> bool:
            simpler = a.nodes <= b.nodes and a.complexity <= b.complexity and a.n_params <= b.n_params
            return simpler and a.rough_length <= b.rough_length + 1e-3 and a.eligible >= b.eligible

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

    def charge(self, candidate: Candidate) -> float:
        """What it owes to the data's units, in a search that should not depend on them."""
        problem = self.problem
        if candidate.unit_charge is None and problem.ignores_units:
            candidate.unit_charge = unit_charge(candidate.expr, problem.working, candidate.loss, problem.language)
            problem.meter.work += self.problem.settings.costs.admission * (4 + candidate.nodes / 4)
        return candidate.unit_charge or 0.0

    def charged_length(self, candidate: Candidate) -> float:
        return candidate.rough_length + self.charge(candidate)

    def rough_outlook(self, candidate: Candidate) -> float:
        """Its score as a rival, near enough to choose which to score in full."""
        error = float(self.problem.working.neg_log_likelihood(candidate.loss))
        return error + PRICE_SHARE * (candidate.rough_length - error) + candidate.surcharge

    def shortlist(self, count: int, members: list[Candidate] | None = None) -> list[Candidate]:
        """The best by rough length and charge; by default, of the eligible members."""
        members = members or [c for c in self.members if c.eligible] or self.members
        ordered = sorted(members, key=lambda c: (c.rough_length, c.nodes))
        reach = ordered[:count][-1].rough_length + MAX_CHARGE
        near = [c for c in ordered if c.rough_length <= reach]
        return sorted(near, key=self.charged_length)[:count]

    def leaders(self, count: int) -> list[Candidate]:
        """The eligible members of least description length and charge."""
        shortlist = self.shortlist(count + 2)
        for candidate in shortlist:
            if candidate.length is None:
                candidate.length = describe(candidate.expr, self.problem.working, self.problem.language).length
                self.problem.meter.work += 2 * self.problem.settings.costs.admission * candidate.nodes
        return sorted(shortlist, key=lambda c: ((c.length or 0) + self.charge(c), c.nodes))[:count]


def front_of(candidates: list[Candidate]) -> list[Candidate]:
    found: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda c: (c.complexity, c.loss)):
        if not found or candidate.loss < found[-1].loss:
            found.append(candidate)
    return found


def _data_nats(objective: Objective, loss: Any, n_params: Any) -> Any:
    """Each parameter is priced as if it were an amplitude, which is near enough to choose what to price in full."""
    precision = np.log(np.maximum(objective.signal / objective.variance(loss) / 3, 4)) / 2
    return objective.neg_log_likelihood(loss) + n_params * precision
