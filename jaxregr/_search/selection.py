"""The end of a search: the pool's best are fitted to all rows in float64, scored, ranked and told apart."""

from typing import NamedTuple

import numpy as np

from .._core.expression import Expr, evaluate, with_names, with_values
from .._core.programs import encode
from .._fitting.engine import Effort
from .._fitting.solution import Status
from .._models.description import description_length
from .._models.model import Model
from .._models.objective import Objective
from .._models.records import Scores
from .._models.scoring import scored_model
from .pool import Candidate, Pool
from .problem import Problem
from .race import optimise

CRITERIA = ("description_length", "aic", "bic", "holdout")
KEPT = 30  # models by the criterion, beside those on the front


class Selection(NamedTuple):
    front: list[Model]
    ranked: list[Model]  # best first


class _Finalist(NamedTuple):
    model: Model
    candidate: Candidate
    score: float
    sample: np.ndarray  # its predictions on the working rows


def _penalised(criterion: str, objective: Objective, loss: float, n_params: int) -> float:
    return 2 * float(objective.neg_log_likelihood(loss)) + n_params * (2 if criterion == "aic" else np.log(len(objective.data)))


def select(pool: Pool, final: Objective, criterion: str, held_out: Objective | None, refit: bool) -> Selection:
    """`final` has all the rows, those in `held_out` too."""
    problem = pool.problem
    members = [c for c in pool.members if c.complete]
    if not members:
        raise ValueError("no model that was tried meets require and max_params: allow a larger size or more time")
    eligible = [c for c in members if c.regular] or members

    def early_score(c: Candidate) -> float:
        if held_out is not None:
            return max(float(held_out.total(evaluate(c.expr, held_out.data.columns))), held_out.floor)
        return c.rough_length if criterion == CRITERIA[0] else _penalised(criterion, problem.working, c.loss, c.n_params)

    # Many rows make each finalist dear.
    count = int(np.clip(2e6 / len(final.data), 8, 2 * KEPT))
    favourites = sorted(eligible, key=lambda c: (early_score(c), c.nodes))[:count]
    chosen = list(dict.fromkeys([*favourites, *pool.front(members), *pool.front(eligible)]))
    finalists = []
    for candidate, expr, status in zip(chosen, *_refitted(problem, final, chosen, refit), strict=True):
        loss = float(final.total(evaluate(expr, final.data.columns)))
        if np.isfinite(loss):
            model = _model(problem, final, candidate, expr, status)
            score = model.description_length if criterion == CRITERIA[0] else _penalised(criterion, final, loss, candidate.n_params)
            regular = candidate in eligible and (pool.domain.is_regular(expr) or not candidate.regular)
            score = (early_score(candidate) if held_out else score) if regular else np.inf
            finalists.append(_Finalist(model, candidate, score, evaluate(expr, problem.working.data.columns)))
    finalists.sort(key=lambda f: (round(f.score, 6), f.model.description_length, f.model.complexity))
    distinct = _distinct(finalists, problem.working)
    front: list[Model] = []
    for model in sorted((f.model for f in distinct), key=lambda model: (model.complexity, model.loss)):
        if not front or (model.loss < front[-1].loss * (1 - 1e-9) and front[-1].loss > final.floor):
            front.append(model)
    ranked = [f.model for rank, f in enumerate(distinct) if rank < KEPT or f.model in front]
    return Selection(front, ranked)


def _refitted(problem: Problem, final: Objective, chosen: list[Candidate], refit: bool) -> tuple[list[Expr], list[int]]:
    expressions, statuses = [c.expr for c in chosen], [c.status for c in chosen]
    if not refit:
        return expressions, statuses
    effort = Effort(int(np.clip(1e6 / len(final.data), 6, 200)), 1e-13)
    found = optimise(problem.fitter_for(final), encode(expressions), effort, problem.optimizers[-1:])
    return list(map(with_values, expressions, found.params)), found.status.tolist()


def _model(problem: Problem, final: Objective, candidate: Candidate, expr: Expr, status: int) -> Model:
    length = description_length(expr, final, problem.language)
    shown = with_names(problem.outer.written_out(expr) if problem.outer else expr, final.data.names)
    return scored_model(shown, final, Status(status), Scores(candidate.complexity, length))


def _distinct(finalists: list[_Finalist], working: Objective) -> list[_Finalist]:
    """Of models that predict the same, only one."""
    kept: list[_Finalist] = []
    for new in finalists:
        tolerance = 1e-8 * working.data.sse(new.sample) + 4 * working.floor * working.scale**2
        twins = [old for old in kept if np.sum(working.data.whiten(old.sample - new.sample) ** 2) <= tolerance]
        if not twins:
            kept.append(new)
        elif new.model.complexity < twins[0].model.complexity and twins[0] is not kept[0]:
            # The front must show the simplest way to write it.
            kept = [old for old in kept if old is not twins[0]] + [new]
    return kept
