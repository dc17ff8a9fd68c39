"""A fitted formula, with what the archive needs to know of it."""

import math
from dataclasses import dataclass, replace

from .._core.expression import Expr, columns_used, evaluate, parameters
from .._core.printer import node_count
from .._core.programs import encode
from .._core.trees import Tree
from .._noise.objective import Objective
from .._scoring.criteria import Guide
from .problem import Problem
from .skyline import frontier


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


def appraise(problem: Problem, expr: Expr, status: int, tree: Tree | None) -> Candidate | None:
    """A fitted formula in its shortest form, with its scores; None if it is undefined or forbidden."""
    template, working = problem.template, problem.working
    raw = problem.without_abs(expr)
    problem.meter.work += problem.settings.costs.admission * node_count(raw)
    try:
        forms = [form for form in (template.simplified(raw), raw) if problem.constraints.allow(template.inner(form))]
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


def with_fit(old: Candidate, expr: Expr, loss: float, objective: Objective, guide: Guide) -> Candidate:
    """The same formula, fitted to other rows or weights."""
    loss = max(loss, objective.floor)
    rough = float(objective.neg_log_likelihood(loss)) + guide.rough_price(expr, old.regular, objective, loss)
    return replace(old, expr=expr, loss=loss, rough=rough, score=None)


def front_of(candidates: list[Candidate]) -> list[Candidate]:
    return frontier(candidates, lambda c: (c.complexity, c.loss))
