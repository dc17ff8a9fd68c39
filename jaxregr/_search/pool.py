"""The best models so far: those that few others beat at once in loss, nodes and parameters."""

import math
from dataclasses import dataclass, field

import numpy as np

from .._core.expression import Expr, columns_used, evaluate, parameters
from .._core.normal_form import skeleton
from .._core.printer import node_count
from .._core.trees import Tree
from .._models.description import description_length, structure_nats
from .domain import Domain
from .problem import Problem

ADMISSION_WORK = 500  # for each node, in the fitter's units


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
    rough_length: float
    length: float | None = None
    done: set[str] = field(default_factory=set)  # the proposers that have started from it

    @property
    def eligible(self) -> bool:
        return self.complete and self.regular


def skyline(first: np.ndarray, second: np.ndarray, loss: np.ndarray, depth: int, rivals: np.ndarray) -> np.ndarray:
    """Which entries have fewer than `depth` of the `rivals` ahead of them in all of `first`, `second` and `loss`."""
    order = np.lexsort((second, first, loss))
    order = order[np.isfinite(loss[order])]
    first, second, rivals, kept = first[order], second[order], rivals[order], np.zeros(len(loss), bool)
    keys, groups = np.unique(first + 1j * second, return_inverse=True)
    for group, key in enumerate(keys):
        ahead = np.flatnonzero(rivals & (first <= key.real) & (second <= key.imag))
        end = ahead[depth - 1] + 1 if len(ahead) >= depth else len(order)
        kept[order[:end][groups[:end] == group]] = True
    return kept


class Pool:
    def __init__(self, problem: Problem, depth: int) -> None:
        self.problem, self.depth = problem, depth
        self.domain = Domain(problem.working.data)
        self._members: dict[str, Candidate] = {}
        self._trimmed_size = 100
        working = problem.working
        self._signal = float(np.sum((working.data.y / working.noise) ** 2))

    @property
    def members(self) -> list[Candidate]:
        return list(self._members.values())

    def would_keep(self, first: np.ndarray, second: np.ndarray, loss: np.ndarray, depth: int, by_measure: bool = False) -> np.ndarray:
        """Which of these fits, with their (nodes, parameters) or else their complexity, are near enough the front."""
        rivals = [(c.complexity, 0, c.loss) if by_measure else (c.nodes, c.n_params, c.loss) for c in self.members if c.eligible]
        old = np.array(rivals).reshape(-1, 3).T
        both = (np.concatenate(pair) for pair in zip(old, (first, second, np.maximum(loss, self.problem.working.floor)), strict=True))
        # New fits may yet prove ineligible or alike, so only every third one counts against the others.
        counted = np.concatenate([np.ones(len(rivals), bool), np.argsort(np.argsort(loss)) % 3 == 2])
        return skyline(*both, depth, counted)[len(rivals) :]  # type: ignore[call-arg]

    def admit(self, expr: Expr, status: int, tree: Tree | None = None) -> None:
        problem, language = self.problem, self.problem.language
        raw = language.with_inner(expr, self.domain.without_abs(language.inner(expr)))
        self.problem.meter.work += ADMISSION_WORK * node_count(raw)
        try:
            forms = [language.simplified(raw), raw]
        except ArithmeticError:
            return
        sizes = [(len(parameters(form)), node_count(language.inner(form))) for form in forms]
        (n_params, size), expr = min(zip(sizes, forms, strict=True), key=lambda pair: pair[0])
        inner = language.inner(expr)
        loss = max(float(problem.working.total(evaluate(expr, problem.working.data.columns))), problem.working.floor)
        key = skeleton(expr) + (f" {problem.complexity(inner, tree)}" if problem.complexity else "")
        old = self._members.get(key)
        if not math.isfinite(loss) or (old and old.loss <= loss * (1 + 1e-9)) or not problem.constraints.nests_legally(inner):
            return
        complexity = problem.complexity(inner, tree) if problem.complexity else size
        complete = problem.constraints.required <= columns_used(inner) and n_params <= problem.param_limit
        # Each parameter is priced as if it were an amplitude, which is near enough to choose what to price in full.
        precision = math.log(max(self._signal / problem.working.variance(loss) / 3, 4)) / 2
        rough = float(problem.working.neg_log_likelihood(loss)) + structure_nats(expr, language) + n_params * precision
        regular = self.domain.is_regular(expr)
        if old and old.regular and not regular:
            key += " with a pole"
            if key in self._members and self._members[key].loss <= loss:
                return
        new = Candidate(expr, loss, status, tree, size, n_params, complexity, complete, regular, rough)
        if old and old.loss < 1.01 * loss:
            new.done = set(old.done)
        if self._displaces_twins(new):
            self._members[key] = new
        if len(self._members) > 1.3 * self._trimmed_size:
            self._trim()

    def _displaces_twins(self, new: Candidate) -> bool:
        """Equal losses mean one model written in two ways. False if the way already here is no worse."""

        def covers(a: Candidate, b: Candidate) -> bool:
            simpler = a.nodes <= b.nodes and a.complexity <= b.complexity and a.n_params <= b.n_params
            return simpler and a.rough_length <= b.rough_length + 1e-3 and a.eligible >= b.eligible

        twins = {key: old for key, old in self._members.items() if abs(old.loss - new.loss) <= 1e-7 * new.loss}
        if any(covers(old, new) for old in twins.values()):
            return False
        for key, old in twins.items():
            if covers(new, old):
                del self._members[key]
        return True

    def _trim(self) -> None:
        table = np.array([(c.nodes, c.n_params, c.loss, c.complexity, c.eligible) for c in self.members], float).T
        size, n_params, loss, complexity, eligible = table
        kept = np.zeros(len(loss), bool)
        for axes in [(size, n_params), (complexity, 0 * size)]:
            near = skyline(*axes, loss, self.depth, eligible > 0) & (eligible > 0)
            kept |= near | skyline(*axes, loss, self.depth // 4, np.ones(len(loss), bool))
        self._members = {key: c for (key, c), keep in zip(self._members.items(), kept, strict=True) if keep}
        self._trimmed_size = max(len(self._members), 100)

    def front(self, members: list[Candidate] | None = None) -> list[Candidate]:
        found: list[Candidate] = []
        for candidate in sorted(self.members if members is None else members, key=lambda c: (c.complexity, c.loss)):
            if not found or candidate.loss < found[-1].loss:
                found.append(candidate)
        return found

    def leaders(self, count: int) -> list[Candidate]:
        """The eligible members of least description length."""
        eligible = [c for c in self.members if c.eligible] or self.members
        shortlist = sorted(eligible, key=lambda c: c.rough_length)[: count + 2]
        for candidate in shortlist:
            if candidate.length is None:
                candidate.length = description_length(candidate.expr, self.problem.working, self.problem.language)
                self.problem.meter.work += 2 * ADMISSION_WORK * candidate.nodes
        return sorted(shortlist, key=lambda c: (c.length, c.nodes))[:count]
